"""Reference counts, Python's heap and the engine's stay flat over calls, errors and traces."""

import gc
import itertools
import sys
import tracemalloc
import weakref

import exercises
import numpy as np
import pytest
from exercises import BUILDERS, decorated

import branchwise as bw
from branchwise import _engine
from branchwise.jit import decorator, explaining

pytestmark = pytest.mark.filterwarnings("ignore:.*has been traced")

X = exercises.sample(3)
# The engine hands these out often. Too few references would free one in time, and too many are a leak.
SHARED = [
    X,
    _engine.MISSING,
    _engine.NO_MATCH,
    _engine.Entry,
    _engine.Program,
    _engine.Value,
    _engine.Builder,
]
SHARED += [np.dtype(name) for name in ("bool", "int64", "float32", "float64")]
SHARED += [bw.FeedError, bw.TraceError, IndexError, ValueError, None, True, False]
SMALLEST_OBJECT_BYTES = 16


@pytest.fixture(autouse=True)
def only_the_vm(monkeypatch):
    monkeypatch.setenv("BRANCHWISE_NATIVE", "0")


def assert_flat(action, watched=(), rounds=200):
    """A leak shows in every stretch of rounds. A cache that fills or a table that grows does not."""

    def measure():
        gc.collect()
        # The cache of types holds thousands of names.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        references = list(map(sys.getrefcount, [*watched, *SHARED]))
        return np.array([_engine.live_allocations(), tracemalloc.get_traced_memory()[0], *references])

    action()
    exercises.settled_allocations()
    tracemalloc.start()
    try:
        after = measure()
        for _ in range(6):
            for _ in range(rounds):
                action()
            before, after = after, measure()
            blocks, heap, *references = (after - before).tolist()
            if (
                blocks <= 0
                and heap < 1000 + rounds * SMALLEST_OBJECT_BYTES / 2
                and max(map(abs, references)) < rounds / 2
            ):
                return
    finally:
        tracemalloc.stop()
    pytest.fail(f"{rounds} rounds added {blocks} blocks, {heap} bytes, and the references {references}")


@pytest.mark.parametrize("builder", BUILDERS)
def test_calls(builder):
    function, args = decorated(builder)
    assert_flat(lambda: function(*args), [function, *args])
    graph = function.trace(*args)
    assert_flat(lambda: graph(*args), [graph, *args])


@pytest.mark.parametrize("builder", [exercises.lists, exercises.gradients, exercises.callbacks])
def test_calls_on_native_code(builder, monkeypatch):
    function, args = decorated(builder)
    with monkeypatch.context() as patch:
        patch.setenv("BRANCHWISE_NATIVE", "always")
        function(*args)
    assert_flat(lambda: function(*args), [function, *args])


def test_results_that_alias_and_writes_to_state():
    variable, state = bw.Variable(X), {"calls": 0}

    @bw.function
    def f(x):
        variable.assign(variable + x)
        state["last"] = x * 2
        return x, x[1:], state

    assert_flat(lambda: f(X), [variable, state])


def out_of_range(x):
    rows = [x * 2 for _ in range(x.argmax() + 2)]
    return rows[0][x.argmax() + 5]


def raises(x):
    if x.sum() < 100:
        raise ValueError(f"{x * 2} is too small")
    return x


def callback_raises(x):
    return bw.callback(lambda x: x[7], bw.TensorSpec((), "float64"), x * 2)


def callback_misfits(x):
    return bw.callback(lambda x: x, bw.TensorSpec((2,), "float64"), x * 2)


def refused_at_run_time(x):
    return (int(x.argmax()) + 1) << 70


def refused_while_tracing(x):
    return np.bmat([[x * 2]])


def mismatched_branches(x):
    return x if x.sum() > 0 else x.astype(np.int32)


def raises_while_tracing(x):
    return x + x[:2]


def expecting(kind, function, *args):
    def action():
        try:
            function(*args)
        except kind:
            return
        pytest.fail(f"no {kind.__name__}")

    return action


@pytest.mark.parametrize("tier", ["0", "always"])
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (out_of_range, IndexError),
        (raises, ValueError),
        (callback_raises, IndexError),
        (callback_misfits, ValueError),
        (refused_at_run_time, bw.TraceError),
    ],
)
def test_errors_while_running(function, kind, tier, monkeypatch):
    action = expecting(kind, bw.function(function), X)
    with monkeypatch.context() as patch:
        patch.setenv("BRANCHWISE_NATIVE", tier)
        action()
    assert_flat(action, [function])


@pytest.mark.parametrize("bad", [X, [[1, 2]], [1, [2]], ["a"], np.ones((2, 2), np.int64), [2**70], object()])
def test_errors_in_feeds(bad):
    signature = [bw.TensorSpec((None,), "float32"), bw.TensorSpec((None,), "int64")]
    function = bw.function(lambda x, ids: x[ids], signature=signature)
    function(X, [0])
    assert_flat(expecting(bw.FeedError, function, X, bad), [bad])


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (refused_while_tracing, bw.TraceError),
        (mismatched_branches, bw.SignatureError),
        (raises_while_tracing, ValueError),
    ],
)
def test_errors_while_tracing(function, kind):
    assert_flat(lambda: expecting(kind, bw.function(function), X)(), [function], rounds=30)


@pytest.mark.parametrize(
    "builder", [exercises.lists, exercises.gradients, exercises.callbacks, exercises.feeds]
)
def test_dropped_functions(builder):
    def trace_and_drop():
        function, args = decorated(builder)
        function(*args)

    assert_flat(trace_and_drop, rounds=15)


def test_evicted_traces(monkeypatch):
    monkeypatch.setattr(decorator, "CACHE_SIZE", 4)
    monkeypatch.setattr(explaining, "_REASONS_KEPT", 4)
    function, numbers = bw.function(lambda x, label: x * len(label)), itertools.count(1000)
    assert_flat(lambda: function(X, str(next(numbers))), [function], rounds=50)
    assert function.trace_count > 50


def test_loading(tmp_path):
    function, args = decorated(exercises.lists)
    bw.save(function.trace(*args), tmp_path / "graph")
    assert_flat(lambda: bw.load(tmp_path / "graph")(*args), args, rounds=30)


def test_a_dropped_function_frees_what_it_captured_and_a_kept_one_frees_its_arguments():
    def make():
        table, variable = np.ones(3), bw.Variable(X)
        function = bw.function(lambda x: x * table + variable if x.sum() > 0 else x)
        return function, [weakref.ref(held) for held in (function, table, variable)]

    function, references = make()
    x = np.ones(3)
    argument, result = weakref.ref(x), function(x)
    del x
    gc.collect()
    assert argument() is None
    del function
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    np.testing.assert_array_equal(result, X + 1)
