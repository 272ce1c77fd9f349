"""The public functions: structures, kinds of leaf, caching, and what they refuse."""

import collections
import dataclasses
import inspect

import numpy as np
import pytest
from differences import assert_close, check_gradients

import branchwise as bw

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Settings:
    rate: float
    steps: int


def cube(x):
    return (x**3).sum()


@pytest.fixture(params=["outside", "inside", "eager"])
def run(request):
    """Calls a function as it is, decorated, or under `bw.eager()`."""

    def call(function, *args):
        if request.param == "eager":
            with bw.eager():
                return bw.function(function)(*args)
        return (bw.function(function) if request.param == "inside" else function)(*args)

    return call


def test_a_gradient_has_the_structure_and_the_kinds_of_its_argument(run):
    def f(p):
        scale = p["pair"].first * p["settings"].rate * p["settings"].steps
        return scale * p["list"][0][p["pair"].second].sum() + p["list"][1] * 2

    argument = {
        "pair": Pair(np.float32(2), np.array([0, 0, 2])),
        "list": [X.astype(np.float32), np.array(1.0), None, "name"],
        "settings": Settings(0.5, 3),
    }
    gradient = run(lambda p: bw.grad(f)(p), argument)
    assert gradient["pair"] == Pair(4.5, None) and type(gradient["pair"].first) is np.float32
    assert gradient["settings"] == Settings(18.0, None) and type(gradient["settings"].rate) is float
    vector, zero_rank, *others = gradient["list"]
    assert (vector.tolist(), vector.dtype) == ([6, 0, 3], np.float32)
    assert (type(zero_rank), zero_rank.shape, zero_rank, others) == (np.ndarray, (), 2, [None, None])


def test_argnums_aux_and_keywords(run):
    def f(a, b, scale=1):
        return scale * (a * b).sum(), {"largest": a.max()}

    (loss, aux), (by_b, by_a) = run(lambda a, b: bw.value_and_grad(f, (1, 0), True)(a, b, scale=2), X, X + 1)
    assert (loss, aux) == (2 * (X * (X + 1)).sum(), {"largest": 2})
    assert (by_b.tolist(), by_a.tolist()) == ((2 * X).tolist(), (2 * X + 2).tolist())
    assert run(lambda a: bw.grad(f, -1, has_aux=True)(a, a + 1, scale=1), X)[0].tolist() == X.tolist()


def test_gradients_share_no_memory(run):
    by_a, by_b, unused = run(bw.grad(lambda a, b, c: (a + b).sum(), (0, 1, 2)), X, X, X)
    by_a += 1
    assert (by_a.tolist(), by_b.tolist(), unused.tolist()) == ([2] * 3, [1] * 3, [0] * 3)


def test_a_closure_over_the_same_value_is_a_constant(run):
    def outer(x):
        square = x * x
        return bw.grad(lambda y: x * y + y * y + square)(x)

    assert run(outer, np.float64(3)) == 9
    assert run(bw.grad(lambda x: x * bw.grad(lambda y: x + y)(x)), 2.0) == 1


def test_an_argument_that_may_be_absent():
    @bw.function(absent="omit")
    def f(x):
        params = {"x": x, "extra": x[:2] if x[0] > 0 else None}
        return bw.grad(lambda p: cube(p["x"]) + (0.0 if p["extra"] is None else p["extra"].sum()))(params)

    assert f(X)["extra"].tolist() == [1, 1]
    assert f(-X)["extra"] is None


class Model:
    def __init__(self):
        self.weight, self.bias = bw.Variable(X), bw.Variable(2.0)

    def loss(self, weights):
        return (self.weight * weights[0]).sum() * self.bias


def test_variables_are_differentiated_by_identity(run):
    model, other = Model(), bw.Variable(X + 1)

    def gradients(weights):
        return bw.grad(model.loss)(weights)

    for _ in range(2):
        by_weight, by_bias = run(gradients, [model.weight, model.bias])
        assert (by_weight.tolist(), by_bias, by_bias.shape) == ((4 * X).tolist(), (X * X).sum(), ())
        assert run(gradients, [other])[0].tolist() == (2 * X).tolist()


def test_a_variable_argument_that_is_not_itself_differentiated():
    variable = bw.Variable(X)
    f = bw.function(lambda other: bw.grad(lambda v: (v * other).sum())(variable))
    assert f(bw.Variable(X)).tolist() == X.tolist()
    assert f(variable).tolist() == (2 * X).tolist()


def test_second_derivative_by_a_variable():
    variable = bw.Variable(X)
    second = bw.grad(lambda _: bw.grad(lambda _: cube(variable))(variable).sum())
    assert second(variable).tolist() == (6 * X).tolist()


def test_traces_are_cached_across_calls_of_grad():
    def f(x):
        return (x * scale).sum()

    model, made = Model(), set()
    for step in range(20):
        scale = np.full(3, float(step))
        assert bw.grad(f)(X)[0] == step
        fresh = bw.grad(lambda x: f(x) * 2)
        assert fresh(X)[0] == 2 * step
        made.update((fresh, bw.grad(model.loss)))
    assert (bw.grad(f).trace_count, fresh.trace_count, len(made)) == (1, 1, 2)
    assert "grad(f)" in bw.grad(f).explain()


def test_jacobian(run):
    def f(x, scale):
        while abs(x).max() > 1:
            x = x / 2
        return {"outer": np.outer(x[:2], x) * scale, "sum": x.sum(), "count": (x > 0).sum()}

    blocks = run(bw.jacobian(f, (0, 1)), X, 3.0)
    expected = 0.75 * (np.einsum("ik,j->ijk", np.eye(3)[:2], X) + np.einsum("i,jk->ijk", X[:2], np.eye(3)))
    assert_close(blocks["outer"][0], expected)
    assert_close(blocks["outer"][1], np.outer(X[:2], X) / 4)
    assert (blocks["sum"][0].tolist(), blocks["sum"][1], blocks["count"]) == ([0.5] * 3, 0, None)
    assert_close(run(bw.jacobian(bw.grad(cube)), X), np.diag(6 * X))
    assert run(bw.jacobian(lambda x: x[x > 9]), X).shape == (0, 3)
    check_gradients(lambda x: (bw.jacobian(np.cumprod)(x) ** 2).sum(), X)


def test_vjp(run):
    def both(x):
        result, pullback, aux = bw.vjp(lambda a, n: ((a**n, a.sum()), n), x, 2, has_aux=True)
        return result[0], aux, pullback((x, 0.0)), pullback((None, 1.0))

    result, aux, (first, no_gradient), (second, _) = run(both, X)
    assert (result.tolist(), aux, no_gradient) == ((X * X).tolist(), 2, None)
    assert (first.tolist(), second.tolist()) == ((2 * X * X).tolist(), [1] * 3)


def test_a_pullback_in_a_loop():
    def power_iteration(x):
        _, pullback = bw.vjp(lambda y: np.sin(y) if y[0] > 0 else y, x)
        v = np.ones(3)
        while abs(v).max() > 0.5:
            (v,) = pullback(v)
        return v

    assert_close(bw.function(power_iteration)(X), np.cos(X) ** 6)


def test_a_pullback_outside_a_trace_keeps_its_point_or_refuses():
    x, weights = X.copy(), X.copy()
    _, pullback = bw.vjp(lambda y: y * y * weights, x)
    x[:] = 0
    assert pullback(np.ones(3))[0].tolist() == (2 * X * X).tolist()
    weights[0] = 7
    with pytest.raises(bw.TraceError, match="has changed since"):
        pullback(np.ones(3))
    with pytest.raises(bw.TraceError, match="side effects"):
        bw.vjp(lambda y: print(y) or y, x)


def test_vmap_of_derivatives_that_were_made_outside(run):
    weights = X.copy()

    def f(params):
        return np.sin(params["x"]) * weights * params["scale"]

    params, expected = {"x": X, "scale": 2.0}, np.diag(2 * np.cos(X) * X)
    pullback, pushforward = bw.vjp(f, params)[1], bw.linearize(f, params)[1]
    rows, directions = bw.vmap(pullback), {"x": np.eye(3), "scale": np.zeros(3)}
    assert_close(run(rows, np.eye(3))[0]["x"], expected)
    assert_close(run(bw.vmap(pushforward), directions), expected)
    assert "callback" not in rows.trace(np.eye(3)).ops()
    with pytest.raises(bw.TraceError, match=r"test_interface\.py.*cotangent is"):
        run(rows, np.eye(2))
    weights[0] = 7
    with pytest.raises(bw.TraceError, match=r"test_interface\.py.*has changed since"):
        run(rows, np.eye(3))


def test_a_pullback_from_outside_refuses_after_its_caller_changes_what_it_reads():
    weights = X.copy()
    pullback = bw.vjp(lambda y: y * weights, X)[1]

    @bw.function
    def repeated(v, steps):
        for step in steps:
            (v,) = pullback(v)
            weights[0] += step
        return v

    assert_close(repeated(np.ones(3), np.zeros(2)), X * X)
    with pytest.raises(bw.TraceError, match="has changed since"):
        repeated(np.ones(3), np.ones(2))


def test_a_pullback_notices_a_change_in_a_container_that_keeps_being_replaced():
    def f(y):
        return y * params["w"]

    for scale in range(6):
        params = {"w": X * scale}
        pullback = bw.vjp(f, X)[1]
        assert_close(pullback(np.ones(3))[0], X * scale)
    params["w"][0] = 7
    with pytest.raises(bw.TraceError, match="has changed since"):
        pullback(np.ones(3))


def test_allow_int(run):
    assert run(bw.grad(lambda n: n * 0.5, allow_int=True), 3) is None
    assert run(bw.value_and_grad(lambda n, x: n * x, (0, 1), allow_int=True), 3, 2.0) == (6, (None, 3))


def test_stop_gradient(run):
    def f(x):
        frozen = bw.stop_gradient({"x": x, "n": 2})
        return (x * frozen["x"] ** frozen["n"]).sum()

    assert run(bw.grad(f), X).tolist() == (X * X).tolist()
    assert run(bw.grad(lambda x: bw.grad(f)(x).sum()), X).tolist() == [0] * 3
    assert run(f, X) == cube(X)


@bw.custom_gradient
def clipped(x, limit):
    def gradient(upstream):
        while abs(upstream).max() > limit:
            upstream = upstream / 2
        return upstream if x[0] > 0 else -upstream, None

    return x * 1, gradient


@bw.custom_gradient
def exponential(x):
    spec = bw.TensorSpec(x.shape, x.dtype)
    return bw.callback(np.exp, spec, x), lambda upstream: upstream * exponential(x)


def test_custom_gradient(run):
    assert run(lambda x: clipped(x, 1.0), X).tolist() == X.tolist()
    assert run(bw.grad(lambda x: 12 * clipped(x, 2.0).sum()), X).tolist() == [1.5] * 3
    assert run(bw.grad(lambda x: 12 * clipped(x, 4.0).sum()), -X).tolist() == [-3] * 3


def test_custom_gradient_of_a_callback_in_a_loop_to_third_order():
    def f(x):
        while x.sum() > -3:
            x = x - exponential(x)
        return (x * x).sum()

    check_gradients(f, X / 4, orders=3)


def test_custom_gradient_of_a_method_with_two_results(capsys):
    class Layer:
        @bw.custom_gradient
        def split(self, x):
            def gradient(by_first, by_second):
                print("upstream", by_second)
                return by_first + 10 * by_second

            return (x, x.sum()), gradient

    layer = Layer()
    assert bw.grad(lambda x: 2 * layer.split(x)[1])(X).tolist() == [20] * 3
    assert capsys.readouterr().out == "upstream 2.0\n"


def test_dicts_are_matched_by_their_keys(run):
    @bw.custom_gradient
    def weighted(p):
        return p["a"] + 10 * p["b"], lambda upstream: {"b": 10 * upstream, "a": upstream}

    def pulled(x):
        pullback = bw.vjp(lambda x: [{"a": x, "b": 10 * x}, {"a": 100 * x}], x)[1]
        return pullback([{"b": 1.0, "a": 2.0}, {"a": 3.0}])

    def pushed(x):
        primal, tangent = ({"a": x, "b": x}, {"b": 1.0, "a": 0.0}) if x > 0 else (None, None)
        return bw.jvp(lambda p: 0.0 if p is None else p["a"] + 10 * p["b"], (primal,), (tangent,))[1]

    assert run(bw.grad(weighted), {"a": 1.0, "b": 1.0}) == {"a": 1, "b": 10}
    assert run(pulled, 1.0) == (312,)
    assert run(pushed, np.float64(1)) == 10


def through_a_callback(x):
    return bw.callback(np.sin, bw.TensorSpec((3,), "float64"), x).sum()


def through_a_wide_qr(x):
    return np.linalg.qr(np.outer(x[:2], x))[1].sum()


def custom_gradient_with_a_closure(x):
    return bw.custom_gradient(lambda y: (y * x, lambda g: g))(np.ones(3)).sum()


def custom_gradient_that_writes(x):
    return bw.custom_gradient(lambda y: (np.sin(y, out=y), lambda g: g))(x).sum()


def custom_gradient_of_the_wrong_shape(x):
    return bw.custom_gradient(lambda y: (y, lambda g: g[:2]))(x).sum()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (through_a_callback, "`callback`"),
        (through_a_wide_qr, "qr"),
        (custom_gradient_with_a_closure, "not one of its arguments"),
        (custom_gradient_that_writes, "cannot write to its arguments"),
        (custom_gradient_of_the_wrong_shape, r"float64\[2\]"),
    ],
)
def test_a_refusal_names_the_cause_and_the_line(function, message, run):
    with pytest.raises(bw.TraceError, match=message) as caught:
        run(bw.grad(function), X)
    assert f"{__file__}:{inspect.getsourcelines(function)[1] + 1}:" in str(caught.value)


def test_what_has_no_rule_is_fine_off_the_path():
    def f(x):
        return cube(x) + bw.stop_gradient(through_a_callback(x)) * (through_a_wide_qr(x) > 0), x

    assert bw.grad(f, has_aux=True)(X)[0].tolist() == (3 * X * X).tolist()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: bw.grad(np.sin)(X), bw.TraceError, r"float scalar, but this one returns float64\[3\]"),
        (lambda: bw.grad(np.argmax)(X), bw.TraceError, r"returns int64\[\]"),
        (lambda: bw.grad(lambda x: (x.sum(), x))(X), bw.TraceError, "returns tuple"),
        (lambda: bw.grad(lambda x: x.sum() if x[0] > 0 else None)(X), bw.TraceError, "returns NoneType"),
        (lambda: bw.grad(cube, has_aux=True)(X), bw.TraceError, "a pair"),
        (lambda: bw.grad(cube)(Model()), bw.TraceError, "a Model cannot be differentiated"),
        (lambda: bw.grad(cube, 1)(X), TypeError, "argnums=1"),
        (lambda: bw.grad(cube, (0, -1))(X), ValueError, "twice"),
        (lambda: bw.grad(cube, 0.5), TypeError, "integer"),
        (lambda: bw.grad(X), TypeError, "callable"),
        (lambda: bw.vjp(np.sin, X)[1](np.ones(2)), bw.TraceError, r"cotangent is float64\[2\]"),
        (lambda: bw.vjp(np.sin, X)[1]((X, X)), bw.TraceError, "2 leaves"),
        (lambda: bw.vjp(lambda x: {"a": x}, X)[1]({"b": X}), bw.TraceError, "other keys"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("later", [np.exp, lambda y: np.sin(y) * 2])
def test_a_pullback_notices_that_a_function_was_replaced(later):
    def activation(y):
        return np.sin(y) * 1

    pullback = bw.vjp(lambda y: activation(y), X)[1]
    assert_close(pullback(np.ones(3))[0], np.cos(X))
    activation = later  # noqa: F811
    with pytest.raises(bw.TraceError, match="has changed since"):
        pullback(np.ones(3))
