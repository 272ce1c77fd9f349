"""`custom_jvp` in both modes, and `custom_gradient` in forward mode."""

import functools
import pickle

import numpy as np
import pytest
from differences import assert_close, check_gradients

import branchwise as bw

X, T = np.array([0.5, -1.0, 2.0]), np.array([0.3, 0.7, -0.2])
calls = []


@bw.custom_jvp
def exponential(x):
    return bw.callback(lambda x: calls.append(x) or np.exp(x), bw.TensorSpec(x.shape, x.dtype), x)


exponential.defjvps(lambda t, result, x: t * result)


@bw.custom_jvp
def sine(x):
    return bw.stop_gradient(np.sin(x))


@bw.custom_jvp
def cosine(x):
    return bw.stop_gradient(np.cos(x))


sine.defjvp(lambda primals, tangents: (sine(*primals), cosine(*primals) * tangents[0]))
cosine.defjvp(lambda primals, tangents: (cosine(*primals), -sine(*primals) * tangents[0]))


@pytest.mark.parametrize("outer", [bw.jacfwd, bw.jacrev])
@pytest.mark.parametrize("inner", [bw.jacfwd, bw.jacrev])
def test_a_rule_serves_both_modes_to_any_order(outer, inner):
    def f(x):
        return exponential(x[None])[0] + sine(2 * x)

    calls.clear()
    assert outer(inner(outer(f)))(np.float64(0.5)) == pytest.approx(np.exp(0.5) - 8 * np.cos(1))
    assert len(calls) == 1


def test_a_rule_in_a_loop_and_in_batches():
    def f(x):
        while x.sum() > -3:
            x = x - 2 * sine(x) ** 2 - 1
        return (x * x).sum()

    x = np.linspace(-1, 1, 10)
    check_gradients(f, x)
    assert_close(bw.jacfwd(f)(x), bw.grad(f)(x))
    assert_close(bw.grad(lambda x: bw.jacfwd(sine)(x).sum())(x), -np.sin(x))
    assert_close(bw.grad(lambda x: bw.vmap(sine)(x).sum())(x), np.cos(x))
    assert_close(bw.jvp(bw.vmap(sine), (X,), (T,))[1], np.cos(X) * T)


@functools.partial(bw.custom_jvp, nondiff_argnums=(0,), nondiff_argnames=("tolerance",))
def fixed_point(step, a, tolerance=1e-12):
    x = np.ones_like(a["value"])
    while abs(step(x, a) - x).max() > tolerance:
        x = step(x, a)
    return {"root": x, "size": x.size}


@fixed_point.defjvp
def _(step, tolerance, primals, tangents):
    result = fixed_point(step, *primals, tolerance)
    by_x = bw.jacfwd(step)(result["root"], *primals)
    moved = bw.jvp(lambda a: step(result["root"], a), primals, tangents)[1]
    return result, {"size": None, "root": np.linalg.solve(np.eye(len(by_x)) - by_x, moved)}


def test_implicit_derivatives_with_nests_and_arguments_that_are_not_differentiated():
    def root(value):
        return fixed_point(lambda x, a: (x + a["value"] / x) / a["parts"], a={"value": value, "parts": 2})[
            "root"
        ]

    def total(value):
        return root(value).sum()

    assert_close(root(X + 2), np.sqrt(X + 2))
    assert_close(bw.jvp(root, (X + 2,), (T,))[1], T / 2 / np.sqrt(X + 2))
    assert_close(bw.hessian(total)(X + 2), np.diag(-0.25 * (X + 2) ** -1.5))
    assert bw.grad(total).trace(X + 2).ops()["while"] == 1


def test_defjvps_adds_its_terms_also_if_it_is_called_while_tracing():
    def f(x, y):
        product = bw.custom_jvp(lambda a, b, c, d: a * b * c * d)
        product.defjvps(
            lambda t, _, a, *rest: 10 * t, lambda t, result, *_: t * result, None, lambda t, *_: t
        )
        return product(x, y, x, 2.0)

    assert bw.grad(f, (0, 1))(2.0, 3.0) == (10, 24)
    assert bw.jvp(f, (2.0, 3.0), (1.0, 2.0)) == (24, 58)


def test_only_the_other_mode_needs_a_linear_rule():
    limited = bw.custom_jvp(lambda x: x)
    limited.defjvps(lambda t, *_: np.clip(t, -0.25, 0.25))
    assert bw.jvp(limited, (X,), (T,))[1].tolist() == [0.25, 0.25, -0.2]
    with pytest.raises(bw.TraceError, match="linear in its tangents"):
        bw.grad(lambda x: limited(x).sum())(X)

    @bw.custom_gradient
    def halved(x, is_linear):
        def gradient(upstream):
            while not is_linear and abs(upstream).max() > 1:
                upstream = upstream / 2
            return np.cumsum(upstream) / 2, None

        return x * 1, gradient

    assert_close(bw.jvp(lambda x: halved(x, True), (X,), (T,))[1], np.cumsum(T[::-1])[::-1] / 2)
    with pytest.raises(bw.TraceError, match="linear in the gradients"):
        bw.jvp(lambda x: halved(x, False), (X,), (T,))
    lower = np.tril(np.ones((3, 3))) / 2
    assert_close(bw.hessian(lambda x: (halved(x, False) ** 2).sum())(X / 9), 2 * lower @ lower.T)


def with_rule(function, rule):
    decorated = bw.custom_jvp(function)
    decorated.defjvp(rule)
    return decorated


def test_a_rule_sees_arrays_as_they_were_at_the_call():
    weights = np.ones(3)
    forward = with_rule(lambda x, at: x[at] * weights, lambda p, t: (None, t[0][p[1]] * weights))
    reverse = bw.custom_gradient(
        lambda x, at: (x[at] * weights, lambda upstream: (np.bincount(at, upstream * weights, 3), None))
    )

    def loss(x, at, function):
        weights[:] = 1
        total = function(x, at).sum()
        at[:], weights[:] = 2, 5
        return total

    for function in (forward, reverse, bw.checkpoint(reverse)):
        assert bw.grad(loss)(X, np.array([0, 0, 1]), function).tolist() == [2, 1, 0]


def test_a_gradient_of_a_batch_of_tangents():
    def loss(xs, function):
        return bw.vmap(lambda x: bw.jvp(lambda y: function(y * y) ** 2, (x,), (T,))[1])(xs).sum()

    xs = np.stack([X, T])
    assert_close(bw.grad(loss)(xs, sine), bw.grad(loss)(xs, np.sin))


def test_a_rule_may_swap_buffers_and_recurse():
    def relaxed(b, n):
        u, v = b.copy(), b.copy()
        for _ in range(n):
            v[1:] = 0.5 * u[:-1] + b[1:]
            u, v = v, u
        return u

    def power(x, n):
        return x**0 if n == 0 else x * power(x, n - 1)

    ruled = (
        with_rule(relaxed, lambda p, t: (None, relaxed(t[0], p[1]))),
        with_rule(power, lambda p, t: (None, t[0] * p[1] * power(p[0], p[1] - 1))),
    )
    for plain, custom in zip((relaxed, power), ruled, strict=True):
        for transform in (bw.grad, bw.jacfwd, bw.hessian):
            got, expected = (
                transform(lambda x, n, f: np.sin(f(x, n)).sum())(X, np.int64(3), f) for f in (custom, plain)
            )
            assert_close(got, expected)


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: bw.custom_jvp(np.sin)(x), AttributeError, "no rule"),
        (lambda x: with_rule(lambda y: y, lambda p, t: t[0])(x), bw.TraceError, "the result and its tangent"),
        (lambda x: with_rule(lambda y: y, lambda p, t: (p[0], t[0][:2]))(x), bw.TraceError, r"float64\[2\]"),
        (lambda x: with_rule(lambda y: (y, y), lambda p, t: (p, t))(x), TypeError, "a tuple with 2 items"),
        (lambda x: with_rule(lambda y: y * x, lambda p, t: (p[0], t[0]))(T), bw.TraceError, "its arguments"),
        (
            lambda x: with_rule(lambda y: np.sin(y, out=y), lambda p, t: (p, t))(x),
            bw.TraceError,
            "cannot write",
        ),
        (
            lambda x: with_rule(lambda y: y, lambda p, t: (p[0], np.negative(t[0], out=T)))(x),
            bw.TraceError,
            "cannot change what is outside",
        ),
        (lambda x: with_rule(lambda y, *, z: y, lambda p, t: (p, t))(x, z=1), TypeError, "positions"),
        (
            lambda x: bw.custom_jvp(np.sin).defjvp(np.sin, symbolic_zeros=True),
            NotImplementedError,
            "symbolic",
        ),
        (lambda x: bw.custom_jvp(np.sin, (0,)).defjvps(None), TypeError, "nondiff_argnums"),
        (lambda x: bw.custom_jvp(lambda y: y, (), ("z",)), ValueError, "'z'"),
    ],
)
def test_bad_input(function, kind, message):
    with pytest.raises(kind, match=message):
        bw.jvp(function, (X,), (T,))


def test_it_is_the_function_for_all_else():
    assert pickle.loads(pickle.dumps(sine)) is sine
    assert (sine.__name__, sine(X).tolist()) == ("sine", np.sin(X).tolist())
    assert "cos" not in bw.function(sine).trace(X).ops()
