"""Ctrl-C stops a graph within 0.1 s. A timer of CPU time stands for the key, so load does not matter."""

import contextlib
import gc
import os
import random
import signal
import sys
import threading
import time
import types

import numpy as np
import pytest
import scipy.special
from compilers import count
from isolation import passes_alone, unsanitized
from tiers import needs_compiler, tier

import branchwise as bw

PATIENCE = 0.1
TIERS = ["0", pytest.param("always", marks=needs_compiler)]


@contextlib.contextmanager
def signal_after(seconds, handler=signal.default_int_handler):
    previous = signal.signal(signal.SIGPROF, handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def delay_of(graph, *args, after=0.03):
    """The CPU time that this thread takes from the signal to the exception."""
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt), signal_after(after):
        graph(*args)
    return time.thread_time() - start - after


def scalar_loop(x):
    total = 0
    while x[0] != total:
        total += 1
    return total


def element_loop(x):
    i = 0
    while x[0] > 0:
        x[1 + i % 3] += 1
        i += 1


def array_loop(x):
    while x.sum() > -1e9:
        x = np.tanh(x @ x)
    return x


def list_loop(x):
    items = [x]
    while len(items) > 0:
        items.append(items.pop() + 1)
    return items


def insertion_loop(x):
    items = np.arange(x[0]).tolist()
    while len(items) > 0:
        items.insert(len(items) // 2, items.pop())
    return items


def two_calls(x, depth=0):
    return x[0] if depth > 100 * x[0] else two_calls(x, depth + 1) + two_calls(x, depth + 1)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


GENERATORS = np.random.default_rng(0), np.random.RandomState(0)
LOOPS = {
    "scalars": (scalar_loop, noise(4)),
    "elements": (element_loop, noise(4)),
    "small arrays": (array_loop, noise(4, 4)),
    "large arrays": (array_loop, noise(300, 300)),
    "list": (list_loop, noise(4)),
    "long list": (insertion_loop, np.array([10**6])),
    "recursion": (two_calls, np.ones(1)),
    "one fused group": (lambda x: np.exp(x[:, None] - x).sum(), noise(300_000)),
}
# Each takes a second or more. Untouched zeros and broadcasts take no memory.
OPS = {
    "large product": (lambda a: a @ a, lambda: np.zeros((6000, 6000), np.float32)),
    "deep product": (lambda a: a @ a.T, lambda: np.broadcast_to(noise(10**6), (500, 10**6))),
    "wide product": (lambda a: a[:, :12].T @ a, lambda: np.broadcast_to(noise(10**7), (256, 10**7))),
    "integer product": (lambda a: a @ a, lambda: np.ones((2000, 2000), np.int64)),
    "vector by matrix": (lambda a: a[0] @ a, lambda: np.broadcast_to(noise(10**6), (10**6, 10**6))),
    "matrix by vector": (lambda a: a @ a[0], lambda: np.broadcast_to(noise(10**6), (10**6, 10**6))),
    "many products": (lambda a: a @ a, lambda: np.broadcast_to(noise(700, 700), (200, 700, 700))),
    "sort": (lambda x: np.sort(x), lambda: noise(20_000_000)),
    "argsort": (lambda x: np.argsort(x), lambda: noise(20_000_000)),
    "sort with no good pivot": (lambda x: np.sort(x), lambda: np.zeros(50_000_000, np.float32)),
    "many sorts": (lambda x: np.argsort(x), lambda: np.broadcast_to(noise(100), (10**6, 100))),
    "searchsorted": (lambda x: np.searchsorted(x, x), lambda: noise(10_000_000)),
    "reduction": (lambda a: a.sum(), lambda: np.broadcast_to(noise(1000), (10**9, 1000))),
    "attention": (lambda a: bw.nn.attention(a, a, a), lambda: noise(8, 10_000, 64)),
    "convolution": (lambda a: bw.nn.conv(a, a[0, :300, :300, :, None]), lambda: noise(1, 1000, 1000, 1)),
    "max pooling": (lambda a: bw.nn.max_pool(a, 300, 1), lambda: noise(1, 1000, 1000, 1)),
    "many inverses": (lambda a: np.linalg.inv(a), lambda: np.broadcast_to(noise(200, 200), (2000, 200, 200))),
    "narrow pooling": (lambda a: bw.nn.max_pool(a, 4000, 1), lambda: noise(1, 200_000, 1)),
    "fourier transform": (lambda x: np.fft.fft(x, 127**3 * 8), lambda: noise(9)),
    "slow ufunc": (lambda x: scipy.special.nctdtrit(5.0, 2.0, x), lambda: noise(15_000).astype(float)),
    "repeat": (lambda n: np.repeat([1, 2], n), lambda: np.array([10**8, 5])),
    "draws": (lambda n: GENERATORS[0].gamma(2.0, size=n), lambda: np.int64(50_000_000)),
    "narrow draws": (lambda n: GENERATORS[0].integers(100, size=n, dtype="i1"), lambda: np.int64(10**9)),
    "draws by parameters": (
        lambda a: GENERATORS[1].normal(0, 1 + a[:, None], (a.size, a.size)),
        lambda: np.ones(7000),
    ),
    "shuffle": (lambda n: GENERATORS[0].permutation(n), lambda: np.int64(30_000_000)),
}


@unsanitized
@pytest.mark.parametrize("setting", TIERS)
@pytest.mark.parametrize("name", LOOPS)
def test_loops_stop_in_either_tier(name, setting, set_threads):
    set_threads(1)
    function, x = LOOPS[name]
    with tier(setting):
        graph = bw.function(function).trace(x)
    assert graph.compile() == (setting == "always")
    assert delay_of(graph, x) < PATIENCE


@unsanitized
@pytest.mark.parametrize("name", OPS)
def test_one_long_op_stops(name, set_threads):
    set_threads(1)
    function, x = OPS[name][0], OPS[name][1]()
    with tier("0"):
        graph = bw.function(function).trace(x)
    assert delay_of(graph, x) < PATIENCE


@pytest.mark.parametrize("name", ["deep product", "reduction", "attention"])
def test_helpers_stop_too_and_nothing_leaks(name, set_threads):
    set_threads(3)
    function, x = OPS[name][0], OPS[name][1]()
    with tier("0"):
        f = bw.function(function)
        graph = f.trace(x)
        gc.collect()
        before = bw._engine.live_allocations()
        delay_of(graph, x)
        assert bw._engine.live_allocations() <= before
        small = x[..., :20, :20].copy()
        np.testing.assert_allclose(f(small), function(small), rtol=1e-4)


def test_a_write_to_an_argument_is_never_left_half_done():
    def age(x):
        while x[0] >= 0:
            x += np.cos(x) * 0 + 1

    x = np.zeros(3_000_000)
    with tier("0"):
        graph = bw.function(age).trace(x)
    for _ in range(3):
        delay_of(graph, x)
        assert x.min() == x.max()


def test_a_handler_that_returns_may_use_the_engine_and_changes_nothing(set_threads):
    set_threads(3)
    x, seen = np.linspace(0, 1, 20_000), []
    f = bw.function(lambda x: np.exp(x[:, None] - x).sum())
    graph = f.trace(x)
    with signal_after(0.01, lambda *_: seen.append(f(x[:2000]))):
        total = graph(x)
    expected = [np.exp(part).sum() * np.exp(-part).sum() for part in (x, x[:2000])]
    np.testing.assert_allclose([total, *seen], expected)


def in_parts(x, picks, generator, legacy, python):
    drawn = (
        generator.normal(size=300_001),
        legacy.normal(size=300_001),
        generator.integers(9, size=9999, dtype="u1"),
        generator.integers(-9, 40_000 - 2**15, size=9999, dtype="i2"),
        generator.integers(2, size=9999, dtype=bool),
        legacy.randint(3, 150, size=9999, dtype="u1"),
        legacy.randint(2**16, size=9999, dtype="u2"),
    )
    positions = (
        generator.permutation(300_000),
        python.sample(range(10**6), 9999)[-1],
        legacy.gamma(x[:9999] + 1),
    )
    passes = np.cumsum(x), np.bincount(picks, x[:600_000]), np.flatnonzero(picks == 1)
    return *drawn, *positions, *passes, np.fft.rfft(x, 2**13 * 3 * 5 * 7)


def test_work_that_is_cut_into_parts_for_polls_gives_the_same_results():
    def arguments():
        x = noise(4_300_000).astype(float)
        return (
            x,
            (x[:600_000] * 9).astype(int),
            np.random.default_rng(0),
            np.random.RandomState(0),
            random.Random(0),
        )

    *got, spectrum = bw.function(in_parts)(*arguments())
    *expected, expected_spectrum = in_parts(*arguments())
    np.testing.assert_equal(got, expected)
    np.testing.assert_allclose(spectrum, expected_spectrum, atol=1e-8)


def test_an_interrupted_trace_leaves_no_mark():
    state = {"total": 0.0}

    def long_to_trace(x, steps):
        for step in steps:
            if x[0] > step.limit:
                state["total"] += x[1]
        return x

    f, settings = bw.function(long_to_trace), (gc.isenabled(), sys.getrecursionlimit())
    steps = [types.SimpleNamespace(limit=limit) for limit in range(5000)]  # A loop over objects is unrolled.
    for after in (0.002, 0.01, 0.03):
        delay_of(f, np.ones(2), steps, after=after)
        assert (gc.isenabled(), sys.getrecursionlimit(), state) == (*settings, {"total": 0})
    f(np.ones(2), steps[:2])
    assert (state, f.trace_count) == ({"total": 1}, 1)


def press_ctrl_c(activity):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    graph = count.trace(np.int64(1))
    if activity == "native":
        assert graph.compile()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        graph.compile() if activity == "waiting" else graph(np.int64(-1))
    assert count(np.int64(3)) == 3


@pytest.mark.parametrize("activity", ["vm", "waiting", pytest.param("native", marks=needs_compiler)])
def test_the_real_signal(folder, stuck_compiler, activity):
    if activity == "native":
        stuck_compiler.touch()
    passes_alone(press_ctrl_c, activity)
