"""A callback calls back in."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isolation import passes_alone
from tiers import needs_compiler, tier

import branchwise as bw
from branchwise.jit import decorator

VECTOR = bw.TensorSpec((None,), np.float64)
X = np.arange(4.0)


@pytest.fixture(autouse=True, params=["0", pytest.param("always", marks=needs_compiler)])
def each_tier(request):
    with tier(request.param):
        yield


def test_into_the_same_graph():
    @bw.function
    def descend(x, depth):
        kept = x * 2
        if depth > 0:
            x = bw.callback(descend, VECTOR, x + 1, depth - 1)
        return x + kept

    with bw.eager():
        expected = descend(X, np.int64(20))
    np.testing.assert_array_equal(descend(X, np.int64(20)), expected)
    assert descend.trace_count == 1
    with pytest.raises(RecursionError):
        descend(X, np.int64(10**6))
    np.testing.assert_array_equal(descend(X, np.int64(20)), expected)


def test_into_a_new_trace_that_evicts_the_running_one(monkeypatch):
    monkeypatch.setattr(decorator, "CACHE_SIZE", 1)

    @bw.function
    def spell(x, word):
        if not word:
            return x
        return bw.callback(lambda x: spell(x, word[1:]), VECTOR, x + 1) * 2

    np.testing.assert_array_equal(spell(X, "ab"), (X + 2) * 4)


def test_into_another_function_on_another_thread():
    inner = bw.function(lambda x: bw.grad(lambda x: (x * x).sum())(x))

    def elsewhere(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inner, x).result(timeout=300)

    np.testing.assert_array_equal(bw.function(lambda x: bw.callback(elsewhere, VECTOR, x) + 1)(X), 2 * X + 1)


def test_into_functions_that_pack_and_assign_the_weight_in_use():
    weight, x = bw.Variable(np.ones((384, 384), np.float32)), np.ones((2, 384), np.float32)
    multiply = bw.function(lambda x: x @ weight)

    def meddle():
        weight.assign(weight + 1)
        for _ in range(3):
            multiply(x)

    @bw.function
    def around(x):
        before = x @ weight
        bw.callback(meddle, None)
        return before[0, 0], (x @ weight)[1, -1]

    for count in range(1, 5):
        assert around(x) == (384 * count, 384 * (count + 1))


def evict_a_loss_whose_finalizer_takes_a_gradient():
    slopes = []

    class Loss:
        def __call__(self, x):
            return x

        def __del__(self):
            slopes.append(bw.grad(lambda x: x * x)(np.float64(3)))

    signal.alarm(60)
    bw.grad(Loss())
    for loss in [lambda x, scale=scale: x * scale for scale in range(100)]:
        bw.grad(loss)
    assert slopes == [6]


def test_a_finalizer_may_take_a_gradient():
    passes_alone(evict_a_loss_whose_finalizer_takes_a_gradient)
