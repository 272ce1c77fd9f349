"""The fast paths for lists and tapes give the VM's bits."""

import heapq

import numpy as np
import pytest
from tiers import needs_compiler

import branchwise as bw


def cell(xs, w):
    states = [xs[0]]
    for t in range(xs.shape[0]):
        ignored = np.log(states[-1]) @ w
        states.append(np.tanh(states[-1] @ w * xs[t, 0] + (ignored if states[-1].min() > 0 else xs[t])))
    return np.stack(states).sum()


@needs_compiler
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gradient_through_a_loop(dtype):
    rng = np.random.default_rng(0)
    args = rng.normal(size=(40, 3)).astype(dtype), rng.normal(size=(3, 3)).astype(dtype)
    graph = bw.grad(lambda xs, w: cell(xs.astype(dtype), w), (0, 1)).trace(*args)
    assert graph.ops()["while"] == 2
    on_the_vm = graph(*args)
    assert graph.compile()
    for actual, expected in zip(graph(*args), on_the_vm, strict=True):
        assert np.isfinite(actual).all() and actual.tobytes() == expected.tobytes()


def through_a_heap(x):
    heap, total = [(0.0, 0)], 0.0
    for t in range(len(x)):
        heapq.heappush(heap, (float(x[t] * (t + 2)), t + 1))
        if t % 3 == 0:
            total = np.sin(total) + heapq.heappop(heap)[0] ** 2
    return total


def roots_by_element(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = np.sqrt(x[i]) * x[i]
    return np.where(x > 0, out, 0).sum()


@needs_compiler
@pytest.mark.parametrize("loss", [through_a_heap, roots_by_element])
def test_adjoints_of_lists_and_of_masked_elements(loss):
    x = np.random.default_rng(0).integers(-1, 4, 203) * 0.37
    graph = bw.grad(loss).trace(x)
    on_the_vm = graph(x)
    assert graph.compile()
    assert np.isfinite(on_the_vm).all() and on_the_vm.any() and graph(x).tobytes() == on_the_vm.tobytes()
