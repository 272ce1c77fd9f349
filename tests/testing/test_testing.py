"""`bw.testing` finds real differences, and allows those of the contract."""

import itertools
import time

import numpy as np
import pytest
from oracle import load_cases

import branchwise as bw
from branchwise.testing import assert_matches_eager, assert_traces, check_grads

X = np.array([1.0, -2.0, 3.0])
CASES = {name: build for name, build in load_cases().items() if ".case_" in name}


def optional(x, a, b):
    outputs = (x, None if a else x * 2)
    if a:
        outputs += ({"sum": x.sum()},)
    if b:
        outputs += ((x[:0], x + 1),)
    return outputs, {"b": x} if b else {}


@pytest.mark.parametrize("absent", ["pad", "omit"])
def test_padding_is_no_difference(absent):
    f = bw.function(optional, absent=absent)
    for a, b in itertools.product([np.True_, np.False_], repeat=2):
        assert len(assert_matches_eager(f, X, a, b=b)[0]) == (4 if absent == "pad" else 2 + int(a) + int(b))


@pytest.mark.parametrize("name", CASES)
def test_ordinary_programs_pass(name):
    function, calls = CASES[name]()
    f = bw.function(function)
    for call in calls:
        try:
            call() if callable(call) else assert_matches_eager(f, *call)
        except AssertionError as error:
            assert "differs from plain Python" not in str(error)
        except (ValueError, IndexError, ZeroDivisionError, UnboundLocalError):
            pass


def _when_traced(x, traced, plain):
    return traced if isinstance(x, bw.Tensor) else plain


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"y": x * [1, _when_traced(x, 2, 1), 1]}, r"result\['y'\]\[1\]: .*-4.0.*-2.0 \(1 of 3"),
        (lambda x: x.astype(_when_traced(x, "f4", "f8")), "dtype float32, and Python float64"),
        (lambda x: x[: _when_traced(x, 1, 2)], r"shape \(1,\), and Python \(2,\)"),
        (lambda x: _when_traced(x, (x, x), (x,)), "2 items, and Python 1"),
        (lambda x: _when_traced(x, x[:0], 1.0), "shape"),
        (lambda x: _when_traced(x, "a", "b"), "'a', and Python 'b'"),
        (lambda x: x[_when_traced(x, 7, 0)], "the graph raises IndexError.*Python returns"),
        (lambda x: x.fill(_when_traced(x, 1, 2)), r"x\[0\]: the graph gives 1.0, and Python 2.0"),
        (lambda x: x + time.perf_counter(), "3 of 3 elements differ"),
    ],
)
def test_a_difference_is_shown(function, message):
    with pytest.raises(AssertionError, match=message):
        assert_matches_eager(function, X.copy(), rtol=1e-15)


def test_state_changes_once_and_is_compared():
    class Sampler:
        def __init__(self):
            self.rng, self.calls, self.log, self.total = np.random.default_rng(0), 0, [], bw.Variable(0.0)

        @bw.function
        def draw(self, x, skew=0):
            self.calls += 1 + _when_traced(x, skew, 0)
            self.log.append(self.rng.random())
            self.total += x.sum()
            x[0] += np.random.random()

    sampler = Sampler()
    assert_matches_eager(sampler.draw, X.copy())
    assert (sampler.calls, sampler.log, sampler.total) == (1, [np.random.default_rng(0).random()], 2)
    with pytest.raises(AssertionError, match=r"self\.calls: the graph gives 3, and Python 2"):
        assert_matches_eager(sampler.draw, X.copy(), skew=1)


def test_assert_traces_counts_within_its_block_and_explains():
    f = bw.function(lambda x: x + 1)
    f(X)
    with assert_traces(f, 0):
        f(X * 2)
    with (
        pytest.raises(AssertionError, match=r"expected 0 traces.*saw 1(.|\n)*`x` is float32"),
        assert_traces(f, 0),
    ):
        f(np.float32(X))


def test_check_grads_accepts_right_gradients_to_second_order():
    def f(params, steps):
        y = params["x"]
        while steps > 0:
            y = np.sin(y) * params["scale"] if y[0] > 0 else y**2
            steps -= 1
        return y, y.sum()

    check_grads(f, ({"x": X, "scale": 0.7}, np.int64(3)), order=2)
    check_grads(np.tanh, (np.float32(X),))
    check_grads(lambda z, x: z * np.fft.fft(x).conj(), (1 + 2j, X), order=2)
    with pytest.raises(AssertionError, match="finite differences"):
        check_grads(lambda z: z.real + 1j * bw.stop_gradient(z.imag), (X + 1j,))


def test_check_grads_names_the_argument_with_a_wrong_gradient():
    with pytest.raises(AssertionError, match=r"derivative 1 .* in args\[1\]"):
        check_grads(lambda a, b: a * bw.stop_gradient(b), (X, X))


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-3), ("f8", 1e-7)])
@pytest.mark.parametrize("share", [0, 0.5])
def test_check_grads_sees_a_small_gradient(dtype, scale, share):
    def f(x):
        return 0.7 + scale * (share * x + (1 - share) * bw.stop_gradient(x)).sum()

    with pytest.raises(AssertionError, match="finite differences"):
        check_grads(f, (np.ones(3, dtype),))
    check_grads(f, (np.ones(3, dtype),), atol=0.1)


def test_check_grads_sees_the_gradient_of_a_mean_of_many():
    with pytest.raises(AssertionError, match="finite differences"):
        check_grads(lambda x: 1 + bw.stop_gradient(x).mean(), (np.zeros(2000, "f4"),))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.tanh(x + 10) - 1,
        lambda x: (x - np.float32(X)) ** 3,
        lambda x: bw.nn.softmax(x).sum(),
        lambda x: 1000 + x / 1000,
        np.sign,
    ],
)
def test_check_grads_allows_for_the_error_of_the_differences(f):
    check_grads(f, (np.float32(X),))


def test_check_grads_moves_variables_however_they_are_reached():
    weight = bw.Variable(X)
    check_grads(lambda _: np.sin(weight) * weight, ([weight],), order=2)
    with pytest.raises(AssertionError, match=r"args\[0\]\[0\] is 0,"):
        check_grads(lambda _: bw.stop_gradient(np.sin(weight)), ([weight],))
    assert weight.numpy().tolist() == X.tolist()


def test_a_widened_float_has_the_tolerance_of_its_source():
    def f(x, scale):
        return float((x * _when_traced(x, scale, 1)).sum())

    def widened_first(x):
        return f(x.astype(float), 1 + 1e-6)

    assert_matches_eager(f, np.float32(X), 1 + 1e-6)
    for call in ((f, np.float32(X), 1.01), (f, X, 1 + 1e-6), (widened_first, np.float32(X))):
        with pytest.raises(AssertionError, match="differs"):
            assert_matches_eager(*call)
