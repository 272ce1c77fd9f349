"""`jacfwd`, `jacrev`, `hessian`, and the mode that `jacobian` picks."""

import numpy as np
import pytest
from differences import assert_close, numeric_gradient, with_any_sizes

import branchwise as bw

rng = np.random.default_rng(0)


def differences(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(function(x + step) - function(x - step)) / 2e-6 for step in steps]
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + x.shape)


def relax(x):
    u, v = x.copy(), np.zeros_like(x)
    while abs(u).max() > 0.3:
        v[:] = 0.5 * np.sin(u + u[::-1] / 4)
        u, v = v, u
    return np.outer(u, x[:2])


def shrink(x):
    while abs(x).max() > 0.3:
        x = 0.5 * np.sin(x + x[::-1] / 4)
    return np.outer(x, x[:2])


@pytest.mark.parametrize("size", [3, 12, 70])  # Unrolled, one batch, and several with some to spare.
@pytest.mark.parametrize(("transform", "function"), [(bw.jacfwd, relax), (bw.jacrev, shrink)])
def test_both_modes_match_differences(transform, function, size):
    x = rng.normal(size=size)
    assert_close(transform(function)(x), differences(function, x))


@pytest.mark.parametrize("transform", [bw.jacfwd, bw.jacrev, bw.jacobian])
@pytest.mark.parametrize("size", [2, 9])
def test_blocks_are_nested_like_the_result_and_then_the_arguments(transform, size):
    def f(p, scale, power):
        return {"rows": np.outer(p["x"], p["x"]) * scale, "total": scale**power, "count": p["n"]}, "aux"

    x = np.arange(1.0, size + 1)
    blocks, aux = transform(f, (0, 1), has_aux=True)({"x": x, "n": 2, "none": x[:0]}, 3.0, power=2)
    assert (blocks["count"], blocks["rows"][0]["n"], aux) == (None, None, "aux")
    assert_close(blocks["rows"][0]["x"], differences(lambda x: 3 * np.outer(x, x), x))
    assert_close(blocks["rows"][1], np.outer(x, x))
    assert blocks["rows"][0]["none"].shape == (size, size, 0)
    assert (blocks["total"][1], type(blocks["total"][1])) == (6, float)


def test_a_block_has_the_dtype_that_jax_gives_it():
    def widened(x):
        return np.tile(x, 2).astype(np.float64)

    found = [
        transform(widened)(np.ones(2, np.float32)).dtype for transform in (bw.jacfwd, bw.jacrev, bw.jacobian)
    ]
    assert found == [np.float64, np.float32, np.float32]


def decays(p, t):
    while p[0] > 1:
        p = np.sin(p)
    return np.exp(-t[:, None] * p).sum(axis=1)


def test_jacobian_picks_the_cheaper_mode():
    def tapes(parameters, times):
        return "list_record" in bw.jacobian(decays).trace(np.ones(parameters), np.ones(times)).ops()

    assert [tapes(2, 50), tapes(20, 50), tapes(50, 2)] == [False, False, True]


def test_each_run_picks_the_mode_if_sizes_vary():
    jacobian = with_any_sizes(bw.jacobian(decays), [np.ones(1), np.ones(1)])
    for parameters, times in [
        (2, 100_000),
        (100_000, 2),
        (70, 80),
        (1, 0),
    ]:  # The other mode would take hours.
        p, t = rng.random(parameters), rng.random(times)
        assert_close(jacobian(p, t), -t[:, None] * np.exp(-t[:, None] * p))


@pytest.mark.parametrize("size", [2, 12])
def test_the_function_runs_once_whatever_it_does(size, capsys):
    generator, reference = np.random.default_rng(0), np.random.default_rng(0)

    def f(x, log):
        print("start")
        for at in range(40):
            x = x * (0.5 + generator.random())
            log[at] = x[0]
        return np.tile(x, 2)

    for transform in (bw.jacfwd, bw.jacobian):
        log, factors = np.zeros(40), np.cumprod(0.5 + reference.random(40))
        assert_close(transform(f)(np.ones(size), log), np.tile(np.eye(size), (2, 1)) * factors[-1])
        assert_close(log, factors)
    assert capsys.readouterr().out == "start\n" * 2


def test_jacobian_stays_in_reverse_mode_where_that_knows_more():
    def rotated(a):
        u, _, vt = np.linalg.svd(a)
        return np.arange(12.0).reshape(6, 2) @ (u @ vt)

    assert_close(bw.jacobian(rotated)(np.eye(2)), differences(rotated, np.eye(2)))


@pytest.mark.parametrize("size", [3, 10])
def test_hessian_and_its_derivative(size):
    def energy(x):
        return np.cos(shrink(x)).sum() * x[0]

    def curvature(x):
        return (bw.hessian(energy)(x) ** 2).sum()

    x = rng.normal(size=size)
    assert_close(bw.hessian(energy)(x), differences(bw.grad(energy), x))
    assert_close(bw.grad(curvature)(x), numeric_gradient(curvature, [x]))


def test_hessian_by_several_arguments():
    (by_a, by_b), aux = bw.hessian(lambda a, b: ((a**2).sum() * b**3, b), (0, 1), has_aux=True)(
        np.ones(2), 2.0
    )
    assert (by_a[0].tolist(), by_a[1].tolist(), by_b[1], aux) == ([[16, 0], [0, 16]], [24, 24], 24, 2)


def test_jacobians_of_each_item():
    points = rng.normal(size=(3, 10))
    assert_close(bw.vmap(bw.jacfwd(shrink))(points), np.stack([differences(shrink, x) for x in points]))


def test_integers_alone_need_allow_int():
    assert bw.jacrev(lambda n: n * 2.0, allow_int=True)(3) is None
    with pytest.raises(bw.TraceError, match="needs floats"):
        bw.jacrev(lambda n: n * 2.0)(3)


@pytest.mark.parametrize("transform", [bw.jacfwd, bw.jacrev, bw.hessian])
def test_holomorphic_needs_complex_numbers(transform):
    with pytest.raises(TypeError, match="must be complex"):
        transform(np.sin, holomorphic=True)(1.0)


@pytest.mark.parametrize("size", [2, 9])
def test_complex_jacobians(size):
    x = rng.normal(size=size)
    z = x + 1j * x[::-1]
    for transform in (bw.jacfwd, bw.jacrev, bw.jacobian):
        assert_close(transform(np.sin, holomorphic=True)(z), np.diag(np.cos(z)))
    assert_close(bw.hessian(lambda z: np.sin(z).sum(), holomorphic=True)(z), np.diag(-np.sin(z)))
    assert_close(bw.jacfwd(np.fft.fft)(x), np.fft.fft(np.eye(size)))
    assert_close(bw.jacrev(np.abs)(z), np.diag(z.conj() / abs(z)))
    for call in (lambda: bw.jacfwd(np.abs)(z), lambda: bw.jacrev(np.fft.fft)(x)):
        with pytest.raises(TypeError, match="must be real"):
            call()


def test_a_complex_result_of_real_arguments_takes_forward_mode():
    x = np.array([0.5, -1.0])
    assert_close(bw.jacobian(lambda x: np.exp(1j * x).sum())(x), 1j * np.exp(1j * x))


def test_a_hessian_ignores_a_nan_that_a_where_drops():
    hessian = bw.hessian(lambda x: np.where(x > 0, np.cos(np.sqrt(x)), x * x).sum())
    assert hessian(np.array([-2.0, -1.0])).tolist() == [[2, 0], [0, 2]]
