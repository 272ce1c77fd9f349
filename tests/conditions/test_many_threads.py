"""Eight threads share one function."""

import contextlib
import gc
import itertools
import os
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isolation import run_python

import branchwise as bw
from branchwise.core.context import running
from branchwise.jit import decorator, explaining

THREADS = 8
X = np.arange(6.0) - 2

pytestmark = pytest.mark.filterwarnings("ignore:.*has been traced")


def on_each_thread(work):
    """Start `work(number)` on all threads at once, and switch between them as often as Python can."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    settings = gc.isenabled(), sys.getrecursionlimit()

    def run(number):
        start.wait()
        work(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(run, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)
    assert (gc.isenabled(), sys.getrecursionlimit()) == settings


@contextlib.contextmanager
def between_lines(intrude):
    """Call `intrude` before each line of the decorator, as a switch of threads may."""

    def on_event(frame, event, _):
        if frame.f_code.co_filename not in (decorator.__file__, explaining.__file__):
            return None
        if event == "line" and running.trace is None:
            intrude()
        return on_event

    previous = sys.gettrace()
    sys.settrace(on_event)
    try:
        yield
    finally:
        sys.settrace(previous)


def shrink(x, label):
    while np.abs(x).max() > len(label):
        x = x / 2
    return x, label


def test_each_kind_of_call_is_traced_once():
    f = bw.function(shrink)

    def work(number):
        label = "a" * (number % 3 + 1)
        for scale in range(200):
            np.testing.assert_equal(f(X * scale, label), shrink(X * scale, label))

    on_each_thread(work)
    assert f.trace_count == 3


def test_traces_are_evicted_while_they_run_and_are_inspected(monkeypatch):
    monkeypatch.setattr(decorator, "CACHE_SIZE", 2)
    f = bw.function(shrink)

    def work(number):
        for turn in range(25):
            label = "a" * ((number + turn) % 5 + 1)
            run = f.trace(X, label) if number == 0 else f
            np.testing.assert_equal(run(X * 1e300, label), shrink(X * 1e300, label))
            assert "has been traced" in f.explain()

    on_each_thread(work)
    assert f.trace_count > 5


@pytest.mark.parametrize("period", [1, 2, 3, 5])
def test_warm_calls_reorder_the_cache_while_a_trace_is_added(period):
    f = bw.function(shrink)
    labels = ["a" * length for length in range(1, 7)]
    for label in labels[:3]:
        f(X, label)
    lines, warm = itertools.count(), itertools.cycle(labels[:3])

    def call_a_cached_trace():
        if next(lines) % period == 0:
            f(X, next(warm))

    with between_lines(call_a_cached_trace):
        for label in labels[3:]:
            f(X, label)
    for label in labels:
        np.testing.assert_equal(f.trace(X, label)(X * 9, label), shrink(X * 9, label))
    assert f.trace_count == len(labels)


def outgrows_int64(x):
    factorial = 1
    for factor in range(1, 100):
        factorial *= factor
        x = x + 1
    return x * (factorial % 101)


@pytest.mark.parametrize("is_traced_first", [False, True])
def test_no_thread_is_left_with_a_rolled_loop_that_overflows(is_traced_first):
    f = bw.function(outgrows_int64)
    if is_traced_first:
        f.trace(X)
    on_each_thread(lambda _: np.testing.assert_equal(f(X), outgrows_int64(X)))
    assert f.trace_count == 1
    assert "Its graph runs" in f.explain()


def test_a_rolled_loop_that_has_run_is_served_without_python(monkeypatch):
    @bw.function
    def count_up(x):
        for step in range(100):
            x = x + step
        return x

    assert "while" in count_up.trace(X).ops()
    count_up(X)
    monkeypatch.setattr(decorator.Function, "_miss", None)
    np.testing.assert_equal(count_up(X), X + 4950)


def test_a_trace_that_is_evicted_before_its_first_run_is_still_unrolled():
    f = bw.function(outgrows_int64)

    def evict():
        f._entries = ()

    with between_lines(evict):
        np.testing.assert_equal(f(X), outgrows_int64(X))


@pytest.mark.parametrize("stagger", [0, 0.01])
def test_a_layer_is_built_once_and_wholly_before_any_call(stagger):
    class SlowToBuild(bw.layers.Dense):
        def build(self, shape):
            time.sleep(0.02)  # Lets the other threads arrive.
            super().build(shape)
            time.sleep(0.02)
            self.gain = self.add_weight(name="gain", shape=(3,))

        def call(self, x):
            return super().call(x) * self.gain

    layer, x = SlowToBuild(3), np.ones((2, 4), np.float32)
    traced, results = bw.function(layer), []

    def work(number):
        time.sleep(stagger * number)
        results.append((traced if number == 5 else layer)(x))

    on_each_thread(work)
    assert len(layer.weights) == 3
    np.testing.assert_allclose(results, [layer(x)] * THREADS, atol=1e-6)


def test_a_capture_changes_while_others_trace_and_run():
    settings = {"scale": "a"}
    f = bw.function(lambda x: x * len(settings["scale"]))

    def work(number):
        for turn in range(100):
            if number == 0 and turn in (1, 2, 3):
                settings["scale"] += "a"
            assert 1 <= f(np.int64(1)) <= 4

    on_each_thread(work)
    assert f(np.int64(1)) == len(settings["scale"])


def test_errors_and_eager_mode_stay_with_their_thread():
    @bw.function
    def pick(x, i):
        if i < 0:
            raise KeyError(f"bad {i}")
        return x[i], (x if i > 100 else None)

    def work(number):
        for _ in range(50):
            with pytest.raises(KeyError, match=f"bad {-1 - number}"):
                pick(X, np.int64(-1 - number))
            with pytest.raises(IndexError, match=f"index {6 + number} "):
                pick(X, np.int64(6 + number))
            with bw.eager():
                assert pick(X, np.int64(1))[1] is None
            assert pick(X, np.int64(1))[1].shape == (0,)

    on_each_thread(work)


@pytest.mark.skipif("libtsan" in os.environ.get("LD_PRELOAD", ""), reason="its writes race on purpose")
def test_a_weight_is_packed_read_and_assigned_at_once(set_threads):
    set_threads(3)
    contents = np.random.default_rng(0).integers(-3, 4, (384, 384)).astype(np.float32)
    x, weight = contents[:4].copy(), bw.Variable(contents)
    forward, backward = bw.function(lambda x: x @ weight), bw.function(lambda x: x @ weight.T)
    keep = bw.function(lambda one: weight.assign(weight * one)[0, 0])
    # Each write stores what was there, so every answer is known.
    others = [
        lambda: weight.assign(contents),
        lambda: keep(np.float32(1)),
        lambda: np.testing.assert_array_equal(weight.numpy(), contents),
        lambda: np.testing.assert_array_equal(backward(x), x @ contents.T),
    ]
    product = x @ contents

    def work(number):
        for turn in range(60):
            np.testing.assert_array_equal(forward(x), product)
            if turn % 20 == 2 * number:
                others[number % 4]()

    on_each_thread(work)
    weight.assign(2 * contents)
    np.testing.assert_array_equal(forward(x), 2 * product)


def test_gradients_and_library_calls_share_the_pool(set_threads):
    set_threads(3)
    a = np.random.default_rng(0).normal(size=(150, 150)) + 20 * np.eye(150)

    def loss(a):
        return np.sort(np.tanh(np.linalg.solve(a, a.T @ a)), axis=-1)[:, ::2].sum()

    expected, shared = bw.grad(loss)(a), bw.grad(loss)
    on_each_thread(lambda _: [np.testing.assert_array_equal(shared(a), expected) for _ in range(4)])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_the_gil_is_turned_on_or_the_import_fails():
    code = "import branchwise, sys; print(sys._is_gil_enabled())"
    assert run_python("-c", code, PYTHON_GIL="").stdout == "True\n"
    assert "ImportError: branchwise needs the GIL" in run_python("-c", code, PYTHON_GIL="0").stderr
