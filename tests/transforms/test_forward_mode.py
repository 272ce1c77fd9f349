"""`jvp` and `linearize`: control flow, memory, the interface and its refusals."""

import collections
import copy
import inspect
import os

import in_place
import numpy as np
import pytest
from differences import assert_close, numeric_gradient, weighted_sum, with_any_sizes
from generator import generate
from program_support import compile_program, draw_arguments, load
from scipy import linalg, special

import branchwise as bw
from branchwise import _engine

X, T = np.array([0.5, -1.0, 2.0]), np.array([0.3, 0.7, -0.2])
COUNT = int(24 * float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1")))
Pair = collections.namedtuple("Pair", "first second")


def along(function):
    """The function's derivative by its first argument."""
    return lambda x, t, *rest: bw.jvp(lambda x: function(x, *rest), (x,), (t,))[1]


def linearized(function):
    return bw.function(lambda x, t, *rest: bw.linearize(lambda x: function(x, *rest), x)[1](t))


def difference(function, x, t, *rest):
    ahead, behind = (function(x + step * t, *copy.deepcopy(rest)) for step in (1e-6, -1e-6))
    return (ahead - behind) / 2e-6


def branches_in_loops(x):
    total = 0.0
    while abs(x).max() > 0.2:
        for item in x:
            total = total + item**2 if item > 0 else total * np.cos(item)
        x = 0.5 * np.sin(x)
    return x * total


def grows(x):
    while x.sum() < 9:
        x = np.concatenate([x, np.exp(x[x > 0] / 4)])
    return np.sort(x)[-3:]


def lists(x):
    rows = [np.ones(3)]
    while len(rows) < x[2] + 2.5:
        rows.append(rows[0] + 1)
    for _ in range(len(rows)):
        rows.append(np.sin(rows[-1] * x) + rows.pop(0))
    return np.stack(rows).prod(axis=0)


def swapped_buffers(x):
    u, v, count = x.copy(), np.zeros(3), 0
    while count < x[2] + 2.5:
        v[1:] = u[1:] + np.sin(u[:-1])
        v[0] += 0.1 * v[1]
        u, v, count = v, u, count + 1
    return u * v


def writes_through_an_alias(x):
    y, z = x * 2, x * 3
    before = y + 1
    (y if x[0] > 0 else z)[0] = x[1] ** 2
    y.reshape(3, 1)[1] *= x[2]
    return y * z * before


def recurses(x, depth=0):
    if x.sum() < 0.01 or depth > 60:
        return x * x
    return np.sin(recurses(x * 0.9, depth + 1)) + x[0]


def uses_a_dict(x):
    totals = {}
    for at in range(int(x[2]) + 3):
        totals[at % 2] = totals.get(at % 2, 1.0) * np.sin(x[at % 3])
    return totals[0] + totals[1] * x


def catches(x):
    try:
        return np.linalg.cholesky(np.diag(x))[0]
    except np.linalg.LinAlgError:
        return np.linalg.solve(np.diag(x) + 0.1, x)


PROGRAMS = [
    branches_in_loops,
    grows,
    lists,
    swapped_buffers,
    writes_through_an_alias,
    recurses,
    uses_a_dict,
    catches,
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_tangents_match_differences(function):
    point = X + 0.05
    expected = difference(function, point, T)
    result, tangent = bw.jvp(function, (point,), (T,))
    assert_close(result, function(point))
    assert_close(tangent, expected)
    assert_close(with_any_sizes(linearized(function), [point, T])(point, T), expected)
    assert_close(along(along(function))(point, X, T), difference(along(function), point, X, T), 1e-4)


def test_each_mode_passes_over_the_other():
    def loss(x):
        return weighted_sum(branches_in_loops(x))

    expected = difference(bw.grad(loss), X, T)
    assert_close(along(bw.grad(loss))(X, T), expected)
    assert_close(bw.grad(along(loss))(X, T), expected)
    assert_close(bw.grad(along(loss), 1)(X, T), numeric_gradient(loss, [X]))


def test_vmap_and_jvp_in_both_orders():
    points = np.stack([X, -X, X / 9])
    expected = np.stack([difference(branches_in_loops, x, T) for x in points])
    assert_close(bw.vmap(along(branches_in_loops), (0, None))(points, T), expected)
    assert_close(along(bw.vmap(branches_in_loops))(points, np.tile(T, (3, 1))), expected)


def test_an_inner_direction_is_not_confused_with_an_outer_one():
    assert along(lambda x: x * along(lambda y: x + y)(x, 1.0))(2.0, 1.0) == 1


@pytest.mark.parametrize("seed", range(COUNT))
def test_jvp_is_the_transpose_of_vjp_in_random_programs(seed):
    main = load(compile_program(generate(500 + seed, smooth=True)))["main"]
    x, *rest = draw_arguments(main, seed, smooth=True)
    t = np.random.default_rng(seed).normal(size=np.shape(x))
    try:
        expected = np.sum(bw.grad(main)(x, *copy.deepcopy(rest)) * t)
    except RuntimeError as error:  # The program may add a key to a dict that it loops over.
        with pytest.raises(RuntimeError, match=str(error)):
            along(main)(x, t, *rest)
        return
    assert_close(along(main)(x, t, *rest), expected, 1e-9)


@pytest.mark.parametrize("name", in_place.PROGRAMS)
def test_writes_to_arrays_with_several_names(name):
    function, n = in_place.PROGRAMS[name], np.int64(5)
    x, t, spare = np.r_[X, T] / 2, np.r_[T, X], np.r_[-T, X]
    written, expected = spare.copy(), spare.copy()
    slope = difference(function, x, t, spare, n)
    assert_close(along(function)(x, t, written, n), slope)
    function(x.copy(), expected, n)
    assert_close(written, expected, 1e-12)
    if name != "through_a_reshape_of_an_argument":
        assert_close(linearized(function)(x, t, spare.copy(), n), slope)
    curvature = bw.grad(along(function))(x, t, spare.copy(), n)
    assert_close(along(bw.grad(function))(x, t, spare.copy(), n), curvature, 1e-9)


def test_a_variable_is_differentiated_by_identity_and_may_be_written():
    weight, scale = bw.Variable(X), bw.Variable(2.0)

    def f(_):
        weight.assign(weight * scale)
        return weight**2

    assert_close(bw.jvp(f, ([weight, scale],), ([T, 0.5],))[1], 4 * X * (2 * T + 0.5 * X))
    assert weight.numpy().tolist() == (2 * X).tolist()


def test_memory_that_the_tangents_cannot_mirror_is_refused():
    def overlapping(x, written, read):
        written[0] = x[0]
        return x * read

    def flattened(x, table):
        table.reshape(-1)[1] = x[0]
        return table * 1

    memory = np.ones(6)
    assert along(overlapping)(X, T, memory[:3], memory[3:]).tolist() == T.tolist()
    assert along(flattened)(X, T, np.ones((2, 2))).tolist() == [[0, T[0]], [0, 0]]
    with pytest.raises(bw.TraceError, match="Pass a copy"):
        along(overlapping)(X, T, memory[:3], memory[:3])
    with pytest.raises(bw.TraceError, match="Pass a copy"):
        along(flattened)(X, T, np.ones((2, 2), order="F"))


def test_a_loop_keeps_no_tape():
    counts = []

    def f(x, trips):
        for _ in range(trips):
            x = np.sin(x)
        bw.callback(lambda: counts.append(_engine.live_allocations()), None)
        return x

    derivative = bw.function(along(f))
    for trips in (1, 2, 300):
        derivative(X, T, np.int64(trips))
    assert counts[2] - counts[1] < 20
    assert "list_record" not in derivative.trace(X, T, np.int64(1)).ops()


def test_effects_happen_once(capsys):
    generator, reference = np.random.default_rng(0), np.random.default_rng(0)

    def f(x):
        x = x * generator.random()
        while x.sum() < 9:
            print("step")
            x = x * 100
        return x

    @bw.function
    def twice(x, t):
        pushforward = bw.linearize(f, x)[1]
        return pushforward(t), pushforward(-t)

    assert_close(bw.jvp(f, (X,), (T,))[1], 100 * reference.random() * T)
    assert_close(twice(X, T), np.outer([100, -100], reference.random() * T))
    assert capsys.readouterr().out == "step\n" * 2


def test_structures_kinds_and_aux():
    def f(p, n):
        return {"pair": Pair(p["a"] * p["b"], p["b"] ** n), "count": (p["a"] > 0).sum()}, "aux"

    primals = {"a": X.astype(np.float32), "b": 2.0, "name": "x"}, 3
    for run in (bw.jvp, bw.function(bw.jvp)):
        result, tangent, aux = run(f, primals, ({"name": None, "b": 1.0, "a": T}, 0), has_aux=True)
        assert (result["count"], tangent["count"], aux) == (2, None, "aux")
        first, second = tangent["pair"]
        assert (first.dtype, type(second), second) == (np.float32, float, 12)
        assert_close(first, 2 * T + X)
    assert bw.jvp(lambda a, b: a * b, [X, X], [None, T])[1].tolist() == (X * T).tolist()


def test_a_tangent_shares_no_memory():
    direction = T.copy()
    first, second = bw.jvp(lambda x: (x + 1, x), (X,), (direction,))[1]
    first += 1
    assert second.tolist() == direction.tolist() == T.tolist()


def test_a_pushforward_keeps_its_point():
    @bw.function
    def power_iteration(x, scale):
        pushforward = bw.linearize(lambda y: np.sin(y) * scale if y[0] > 0 else y, x)[1]
        x[:], v = 0, np.ones(3)
        while abs(v).max() > 0.5:
            scale[:] = 7
            v = pushforward(v)
        return v

    assert_close(power_iteration(X.copy(), np.ones(3)), np.cos(X) ** 6)

    x, scale = X.copy(), X.copy()
    result, pushforward, aux = bw.linearize(lambda y: (y * y * scale, 5), x, has_aux=True)
    x[:] = 0
    assert (result.tolist(), aux, pushforward(T).tolist()) == ((X**3).tolist(), 5, (2 * X * X * T).tolist())
    scale[0] = 7
    with pytest.raises(bw.TraceError, match="has changed since"):
        pushforward(T)


MATRIX = np.array([[2.0, 0.3, -0.5], [0.1, -1.2, 0.7], [0.9, -0.8, 0.4]])
Z = MATRIX + 1j * MATRIX.T[::-1]


def hermitian(z):
    return z @ z.conj().T


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda z: np.sign(z) * abs(z) ** 3 + np.angle(z) * np.arcsin(z).imag + abs(z) ** 2 / z.conj(), Z),
        (lambda z: complex(z[0, 0]) ** 2 * abs(complex(z[1, 0])) / complex(z[0, 1]), Z),
        (lambda z: np.linalg.eigh(hermitian(z))[1] + np.linalg.cholesky(hermitian(z)), Z),
        (lambda z: np.linalg.svd(z)[0] + np.linalg.qr(z)[0] * np.linalg.slogdet(z)[0] * np.linalg.det(z), Z),
        (lambda z: np.multiply(*np.linalg.eig(z)), Z),
        (lambda z: np.fft.irfft(z, 5) + np.fft.ifft(z, 5), Z),
        (lambda x: np.fft.rfft(np.exp(1j * x).real + x.astype(complex).imag, 4), MATRIX),
        (
            lambda x: special.gammaln(x) * special.erf(x) + special.xlogy(x, x * x) + special.log_ndtr(x),
            MATRIX,
        ),
        (
            lambda x: linalg.expm(x) + linalg.lu_solve(linalg.lu_factor(x), x.T) + linalg.eigh(x @ x.T)[0],
            MATRIX,
        ),
    ],
)
def test_complex_numbers_and_scipy(function, point):
    direction = point[::-1] * point.T
    assert_close(along(function)(point, direction), difference(function, point, direction))


def test_half_floats():
    found = along(lambda x: np.tanh(x) @ x)(X.astype(np.float16), T)
    assert (found.dtype, found) == (
        np.float16,
        pytest.approx(difference(lambda x: np.tanh(x) @ x, X, T), 0.01),
    )


def differentiates_itself(x):
    return x if x.sum() < 0.1 else along(differentiates_itself)(x / 2, x)


def test_a_recursion_through_jvp_is_refused():
    with pytest.raises(bw.TraceError):
        bw.function(differentiates_itself)(X)


def through_a_callback(x):
    return bw.callback(np.sin, bw.TensorSpec((3,), "float64"), x)


def draws_in_a_loop(x, generator=np.random.default_rng(0)):  # noqa: B008
    while x.sum() < 9 * generator.random():
        x = x * 2
    return x


@pytest.mark.parametrize(
    ("transform", "function", "message"),
    [
        (along, through_a_callback, "`callback`"),
        (linearized, draws_in_a_loop, "repeat this side effect"),
    ],
)
def test_a_refusal_names_the_cause_and_the_line(transform, function, message):
    with pytest.raises(bw.TraceError, match=message) as caught:
        transform(function)(X, T)
    assert f"{__file__}:{inspect.getsourcelines(function)[1] + 1}:" in str(caught.value)


@pytest.mark.parametrize(
    ("primals", "tangents", "kind", "message"),
    [
        (X, T, TypeError, "tuples or lists"),
        ((X,), (T, T), TypeError, "a tuple with 1 item"),
        (({"a": X},), ({"b": T},), TypeError, r"`tangents\[0\]` must .* \['a'\]"),
        ((X,), (T[:2],), bw.TraceError, r"`tangents\[0\]` is float64\[2\]"),
        ((X,), (T * 1j,), TypeError, "is complex"),
        (([X, 2],), ([T, 1],), ValueError, "None or zero"),
        ((2,), (0,), bw.TraceError, "needs floats"),
    ],
)
def test_bad_input(primals, tangents, kind, message):
    with pytest.raises(kind, match=message):
        bw.jvp(lambda x: x, primals, tangents)
