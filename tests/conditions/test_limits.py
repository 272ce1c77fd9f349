"""The limits of docs/reference/limits.md hold what they promise. Past one, the refusal is quick and clear."""

import functools
import gc
import importlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from isolation import capped, linux_only, passes_alone, unsanitized
from oracle import assert_same
from tiers import assert_tiers_agree, needs_compiler, tier

import branchwise as bw
from branchwise.core import context
from branchwise.trace.flow import loops
from branchwise.trace.objects import iteration

ONE = np.int64(1)
quickly = capped(seconds=20, megabytes=500)


def refused(words):
    return pytest.raises(bw.TraceError, match=rf"(?s)\.py:\d+: .*{words}")


def apply_gate(state, gate):
    turned = np.moveaxis(np.tensordot(gate, state, (1, 0)), 0, -1)
    turned[..., 0] *= gate[0, 0]
    mixed = turned[::-1] * 2 + np.exp(state)
    corner = mixed[(0,) * state.ndim]
    return mixed.T.copy(), mixed.sum(-1), mixed.max((0, 31)), np.sort(mixed), mixed.argmax(-1), corner


@needs_compiler
def test_32_axes_work_in_both_tiers_and_in_gradients():
    rng = np.random.default_rng(0)
    state, gate = rng.normal(size=(2, 2, 2) + (1,) * 26 + (2, 2, 2)), rng.normal(size=(2, 2))
    assert_tiers_agree(apply_gate, [(state, gate)])
    assert_same(bw.function(apply_gate)(state, gate), apply_gate(state, gate))
    gradient = bw.grad(lambda state: np.tanh(state.T * 2).sum(-1).sum())(state)
    np.testing.assert_allclose(gradient, 2 / np.cosh(2 * state) ** 2)


@quickly
def test_more_axes():
    for f, x in [(lambda x: x + 1, np.ones((1,) * 33)), (lambda x: x[..., None], np.ones((1,) * 32))]:
        with refused("33 .* the limit is 32"):
            bw.function(f)(x)


def nested_branches(folder, depth):
    tests = "".join(f"    elif x == {i}:\n        y = x * {i}\n" for i in range(1, depth))
    source = f"def f(x):\n    y = -x\n    if x == 0:\n        y = x\n{tests}    return y\n"
    (folder / f"nested_{depth}.py").write_text(source)
    sys.path.insert(0, str(folder))
    return importlib.import_module(f"nested_{depth}").f


def recurse(x, depth):
    return x if depth == 0 else recurse(x + 1, depth - 1)


@quickly
def test_nested_branches(tmp_path):
    last = 299 if sys.version_info[:2] == (3, 12) else 499  # Its own limit on C recursion comes first.
    f = nested_branches(tmp_path, last + 1)
    assert bw.function(f)(np.int64(last)) == last * last
    assert bw.grad(f)(np.float64(last)) == last
    with refused("(nested more than 500 deep|nest too deeply)"):
        bw.function(nested_branches(tmp_path, 501))(ONE)


@quickly
def test_nested_calls():
    assert bw.function(recurse)(ONE, 990) == 991
    with pytest.raises(RecursionError):
        bw.function(recurse)(ONE, -1)


@quickly
def test_a_small_stack_is_refused_before_it_overflows(tmp_path):
    branchy = nested_branches(tmp_path, 300)
    threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as pool:
        for f, args in [(recurse, (ONE, 900)), (branchy, (ONE,))]:
            decorated = bw.function(f)
            if f is branchy or sys.version_info < (3, 12):  # Later, a call takes none of the thread's stack.
                with refused("too deeply for (this thread's stack|Python's recursion limit)"):
                    pool.submit(decorated, *args).result()
                decorated(*args)  # Once it is traced, any thread can run it.
            assert pool.submit(decorated, *args).result() == f(*args)


def kernels_with_large_frames(x, w):
    weights = np.exp(x[:, :64] @ x[:, :64].T / 64)
    return (
        np.tanh(x @ w + 1),
        np.tanh(w[:, :9].T @ w[:, :40]) + x[:9, :40],
        weights / weights.sum(axis=1, keepdims=True) @ x[:, :64],
        ((x.T * 2 + w[:, :200]) ** 2).sum(axis=0),
        x.T + 1,
        x[0, ::2] @ w[::2, 0],
        np.sort(x.ravel()),
        np.argsort(x.ravel()),
    )


@quickly
@pytest.mark.parametrize("setting", ["0", pytest.param("always", marks=needs_compiler)])
def test_a_graph_runs_on_the_least_stack(setting):
    rng = np.random.default_rng(0)
    args = rng.standard_normal((200, 3000)), rng.standard_normal((3000, 300))
    decorated = bw.function(kernels_with_large_frames)
    with tier(setting):
        decorated(*args)
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(decorated, *args).result()
    for got, want in zip(results, kernels_with_large_frames(*args), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-9)


@quickly
def test_nested_arguments_and_results():
    def wrap(x, depth):
        for _ in [None] * depth:
            x = [x]
        return x

    identity, endless = bw.function(lambda x: x), []
    endless.append(endless)
    assert identity(wrap(ONE, 64)) == wrap(ONE, 64)
    for argument in (wrap(ONE, 66), wrap(ONE, 100_000), endless):
        with refused("nested more than 64 deep, or contains itself"):
            identity(argument)
    # Python 3.12's own limit on C recursion comes first.
    with refused("nest too deeply" if sys.version_info[:2] == (3, 12) else "nested more than 200 deep"):
        bw.function(wrap)(ONE, 5000)


def by_name(x, count):
    table = {}
    for i in range(count):
        table[f"item {i}"] = getattr(x, ("real", "T")[i % 2]) + 1
    return len(table)


def never_ends(x):
    for _ in itertools.groupby(itertools.count()):
        x = x + 1


def doubling(x, depth):
    """Each level is a function of its own, so this is no recursion that an op could stand for."""

    def twice(inner):
        return lambda y: inner(inner(y))

    return functools.reduce(lambda inner, _: twice(inner), range(depth), lambda y: y + 1)(x)


@quickly
def test_unrolling():
    with refused("too long to unroll"):
        bw.function(by_name)(ONE, 10**9)
    loops.MAX_TRIPS = 3000  # The real limit takes some seconds to reach.
    with refused("too long to unroll"):
        bw.function(never_ends)(ONE)


@quickly
def test_an_iterator_that_may_have_ended():
    iteration.MAX_UNCERTAIN_PASSES = 200  # Only in this child.

    def first_above(x):
        for i in iter(set(range(5000))):
            if x < i:
                return i

    with refused("more than 200 items"):
        bw.function(first_above)(ONE)


@quickly
def test_graph_size():
    context.MAX_OPS = 5000  # Likewise.
    assert bw.function(doubling)(ONE, 10) == 1025
    with refused("5,000 ops"):
        bw.function(doubling)(ONE, 60)


@quickly
def test_the_cache_keeps_the_128_traces_that_were_used_last():
    f = bw.function(lambda x, name: x + len(name))
    with pytest.warns(UserWarning, match="has been traced 24 times"):
        for number in range(200):
            f(ONE, "favourite")
            f(ONE, str(number))
    for number in range(73, 200):
        f(ONE, str(number))
    assert f.trace_count == 201
    f(ONE, "72")
    assert f.trace_count == 202


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@capped(seconds=20, megabytes=1500)
def test_the_pool_retains_at_most_320_megabytes():
    f = bw.function(lambda n: np.full(n, 1, np.int8))
    f(ONE)
    before = resident_megabytes()
    results = [f(np.int64(40 << 20)) for _ in range(15)]
    del results
    assert resident_megabytes() - before < 330


@capped(seconds=20, megabytes=750)
def test_a_giant_array_is_not_kept_under_a_limit():
    bw.set_num_threads(1)  # Each thread reserves address space too.
    f = bw.function(lambda n: np.full(n, 1, np.int8)[-1])
    assert f(np.int64(260 << 20)) == 1
    assert np.empty(500 << 20, np.int8).size == 500 << 20


@capped(seconds=20, megabytes=400)
def run_out_of_memory(setting):
    def square(n):
        return np.zeros((n, n))

    def hoard(n):
        items = []
        while len(items) != n:
            items.append(np.full(1000, len(items)))
        return np.stack(items)

    with tier(setting):
        square, hoard = bw.function(square), bw.function(hoard)
        for _ in range(2):
            with pytest.raises(MemoryError, match="Unable to allocate"):
                square(np.int64(10**6))
            with pytest.raises(ValueError, match="too big"):
                square(np.int64(10**10))
            with pytest.raises(MemoryError):
                hoard(-ONE)
            assert square(np.int64(5000)).shape == (5000, 5000)
            assert hoard(np.int64(3))[2, 0] == 2


@linux_only
@unsanitized
@pytest.mark.parametrize("setting", ["0", pytest.param("always", marks=needs_compiler)])
def test_running_out_of_memory_leaves_the_function_usable(setting):
    """Alone, since what `malloc` can give back depends on the heap that earlier tests have left."""
    # After a failure glibc tries another arena, and each reserves 64 MB of the capped addresses for good.
    passes_alone(run_out_of_memory, setting, MALLOC_ARENA_MAX="1")


@quickly
def test_an_absurd_size_that_is_known_while_tracing():
    with pytest.raises(MemoryError):
        bw.function(lambda x: np.zeros((10**6, 10**6)) + x)(ONE)
