"""The warm call: dispatch, errors, threads, signals, and what it leaves behind."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import Graph, make_entry

from branchwise import _engine
from branchwise._engine import MISSING

F64 = np.dtype(np.float64)
I64 = np.dtype(np.int64)
VECTOR = ("array", 0, F64, (-1,))
NO_ARGUMENTS = ("tuple", [])
HAVE_VECTORCALL = 1 << 11


class Function(_engine.Dispatcher):
    def __init__(self, *entries, names=()):
        super().__init__(names)
        self._entries = entries

    def _miss(self, slots, keywords):
        return "miss", slots, keywords

    def _call_unstaged(self, args, kwargs):
        return "unstaged", args, kwargs


class Method(_engine.Bound):
    pass


@contextlib.contextmanager
def bypass():
    before = _engine.set_bypass(True)
    try:
        yield
    finally:
        _engine.set_bypass(before)


def answers(value):
    return make_entry(_engine.Builder().finish([]), [("static", value)], ("static", value))


def doubles_after(host, slots=(VECTOR,), guards=()):
    """An entry that calls `host`, and then doubles its parameter."""
    builder = _engine.Builder()
    x = builder.parameter(F64, (-1,), "x")
    builder.callback(0, [], [])
    loaded = builder.emit("load", [x])
    program = builder.finish([builder.emit("add", [loaded, loaded])])
    return make_entry(program, slots, ("array", 0), guards=guards, hosts=[(host, NO_ARGUMENTS)])


def spins_while_positive(host):
    """An entry that calls its host once, and then loops while its argument's first element is positive."""
    builder = _engine.Builder()
    x = builder.parameter(F64, (-1,), "x")
    builder.callback(0, [], [])
    body = builder.new_region()
    builder.enter(body)
    first = builder.emit("index", [builder.emit("load", [x]), builder.constant(0, I64)], [0])
    builder.emit("store", [x, first, builder.constant(1, I64)], [0])
    again = builder.emit("greater", [first, builder.constant(0, F64)])
    builder.leave()
    builder.loop(body, builder.constant(True, np.dtype(bool)), [], again, [])
    return make_entry(builder.finish([]), [VECTOR], hosts=[(host, NO_ARGUMENTS)])


@pytest.mark.parametrize(
    ("args", "kwargs", "slots", "keywords"),
    [
        ((), {}, (), {}),
        ((1, 2, 3, 4), {"z": 5}, (1, 2, 3, 4), {"z": 5}),
        ((1,), {"c": 3, "b": 2}, (1, 2, 3), {}),
        ((), {"z": 0, "c": 3, "y": 1}, (MISSING, MISSING, 3), {"z": 0, "y": 1}),
        ((1, 2), {"b": 3}, (1, 2), {"b": 3}),
        (tuple(range(40)), dict.fromkeys("defghijklmn"), tuple(range(40)), dict.fromkeys("defghijklmn")),
    ],
)
def test_keywords_move_into_their_slots(args, kwargs, slots, keywords):
    function = Function(names=(None, "b", "c"))
    assert function._normalize(args, kwargs) == (slots, keywords)
    assert function(*args, **kwargs) == ("miss", slots, keywords)


def test_a_hit_moves_to_the_front():
    one, two, three = answers(1), answers(2), answers(3)
    function = Function(one, two, three, names=("value",))
    before = function._entries
    assert function(**{"".join("value"): 3}) == 3
    assert (before, function._entries) == ((one, two, three), (three, one, two))
    assert function(4) == ("miss", (4,), {})


def test_entries_must_be_entries():
    with pytest.raises(TypeError):
        Function(None)
    with pytest.raises(TypeError):
        Function()._entries = [answers(1)]


def test_bypass_belongs_to_one_thread_and_is_off_in_hosts():
    function = Function(answers(1), names=("value",))
    seen = []
    with bypass(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(function, 1).result() == 1
        doubles_after(lambda: seen.append(function(1))).call((np.ones(1),), {})
        assert function(value=1) == ("unstaged", (), {"value": 1})
    assert seen == [1]


def test_a_warm_call_runs_no_python():
    function = Method(Function(answers(1)), 1)
    function()  # The first call under each `np.errstate` asks NumPy for its modes.
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    result = function()
    sys.setprofile(None)
    assert (result, events.count("call")) == (1, 0)
    assert Function.__flags__ & Method.__flags__ & HAVE_VECTORCALL


@pytest.mark.parametrize(("base", "args"), [(Function, ()), (Method, (Function(), 1))])
def test_a_subclass_may_override_call_at_any_time(base, args):
    class Late(base):
        pass

    instance = Late(*args)
    before = instance()
    Late.__call__ = lambda self: ["overridden", base.__call__(self)]
    assert instance() == ["overridden", before]


def test_bound_passes_its_instance_first():
    function = Function()
    method = Method(function, "self")
    assert (method.__func__, method.__self__) == (function, "self")
    assert method(1, k=2) == ("miss", ("self", 1), {"k": 2})
    assert method(*range(40)) == ("miss", ("self", *range(40)), {})
    with pytest.raises(TypeError):
        Method.__new__(Method)()


@pytest.mark.parametrize(
    ("op", "inputs", "error"),
    [
        ("py_floor_divide", [1, 0], ZeroDivisionError),
        ("py_multiply", [2**62, 2], OverflowError),
        ("py_power", [2, -1], NotImplementedError),
        ("add", [np.ones(2), np.ones(3)], ValueError),
    ],
)
def test_an_error_goes_through_on_error_with_its_site(op, inputs, error):
    def build(builder, *values):
        builder.site = 7
        result = builder.emit(op, values)
        is_pythons = error is not OverflowError  # Only such errors are recorded, for an `except` to await.
        assert (builder.raised >> _engine.ERROR_TYPES.index(error) & 1) == is_pythons
        return result

    graph = Graph(
        build, inputs, dynamic=True, on_error=lambda exception, site, _: KeyError(type(exception), site)
    )
    with pytest.raises(KeyError) as caught:
        graph(*inputs)
    assert caught.value.args == (error, 7)


def test_a_callback_s_exception_keeps_its_traceback():
    def fails():
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as caught:
        doubles_after(fails).call((np.ones(1),), {})
    assert caught.traceback[-1].name == "fails"


@pytest.mark.parametrize(("hosts", "error"), [([KeyError], KeyError), ([str], TypeError), ([], ValueError)])
def test_a_check_raises_what_its_host_returns(hosts, error):
    def build(builder, ok):
        builder.check(ok, 0, [ok])
        return ok

    graph = Graph(build, [True], hosts=[(host, ("tuple", [("number", 0)])) for host in hosts])
    assert graph(True)
    with pytest.raises(error):
        graph(False)


def test_a_run_survives_the_loss_of_its_entry_and_its_captures():
    function, table = Function(), {"w": np.ones(100_000)}

    def forget():
        function._entries = ()
        table.clear()
        gc.collect()

    function._entries = (doubles_after(forget, (), [("item", table, "w", VECTOR)]),)
    np.testing.assert_array_equal(function(), np.full(100_000, 2))


def test_a_callback_may_call_back_in():
    function, results, depth = Function(), [], itertools.count(1)

    def recurse():
        if (n := next(depth)) < 4:
            results.append(function(np.full(1, float(n))).item())

    function._entries = (doubles_after(recurse),)
    assert (function(np.zeros(1)).item(), results) == (0, [6, 4, 2])


def test_many_threads_share_one_function():
    function = Function(doubles_after(lambda: None), answers(1))

    def work(seed):
        x = np.full(1000, float(seed))
        return all((function(x) == 2 * seed).all() and function(1) == 1 for _ in range(100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_other_threads_run_during_a_long_call():
    flag = np.ones(2)
    stopper = threading.Timer(0.02, flag.fill, [0])
    assert Function(spins_while_positive(stopper.start))(flag) is None
    stopper.join()


def test_ctrl_c_stops_a_run(ctrl_c_works):
    flag = np.ones(2)
    interrupter = threading.Timer(0.02, signal.raise_signal, [signal.SIGINT])
    watchdog = threading.Timer(10, flag.fill, [0])
    watchdog.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            Function(spins_while_positive(interrupter.start))(flag)
    finally:
        watchdog.cancel()
    assert flag[0] == 1


def test_cycles_are_collected():
    function = Function()
    function.method = Method(function, function)
    function._entries = (
        doubles_after(function.method, guards=[("value", function, None, ("static", function))]),
    )
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


def test_values_outlive_their_builder_but_serve_no_other():
    builder = _engine.Builder()
    value, region = builder.constant([1, 2], F64), builder.new_region()
    assert builder.constant(1, I64) is builder.constant(1, I64)
    other = _engine.Builder()
    misuses = [
        lambda: other.emit("negative", [value]),
        lambda: other.enter(region),
        lambda: other.emit("?", []),
    ]
    builder.finish([])
    for misuse in [
        *misuses,
        builder.mark,
        builder.new_region,
        lambda: builder.finish([]),
        lambda: builder.enter(region),
    ]:
        with pytest.raises(RuntimeError):
            misuse()
    assert not other.is_visible(value)
    assert (value.dtype, value.shape, value.constant().tolist()) == (F64, (2,), [1, 2])


def exercise(x, variable, token):
    """Build and call an entry that uses every road in and out, and check the answer."""
    builder = _engine.Builder()
    a, b, c = (builder.parameter(F64, (-1,), name) for name in "abc")
    total = builder.emit("add", [builder.emit("add", [a, b]), c])
    (echoed,) = builder.callback(0, [total], [(F64, (-1,))])
    items = builder.emit("list_append", [builder.empty_list(F64, (-1,)), echoed])
    entry = make_entry(
        builder.finish([a, b, items]),
        [VECTOR, ("feed", 2, "c", F64, (-1,)), ("keep", 0, ("dict", dict, [token], [("static", token)]))],
        ("tuple", [("array", 0), ("once", 0, ("array", 1)), ("object", 0), ("items", [2], ("array", 0))]),
        guards=[("value", variable, None, ("variable", 1, F64, (-1,)))],
        hosts=[(lambda array: [array], ("tuple", [("array", 0)]))],
    )
    function = Function(answers(token), entry, names=("x", "c", "table"))
    assert function(x, table={token: token}, c=[1, 2])[3].tolist() == [3, 4]
    assert function(x)[0] == "miss"
    for bad, error in [([1, 2, 3], ValueError), ("ab", _engine.FeedError)]:
        try:
            function(x, bad, {token: token})
        except error:
            continue
        raise AssertionError(bad)


def test_references_and_memory_stay_flat():
    arguments = np.ones(2), _engine.VariableBase(np.ones(2)), object()

    def measure_after(rounds):
        for _ in range(rounds):
            exercise(*arguments)
        gc.collect()
        watched = [*arguments, F64, MISSING, _engine.Entry, _engine.Value, _engine.Program, Function]
        return [_engine.live_allocations(), *map(sys.getrefcount, watched)], sys.getallocatedblocks()

    counts_before, blocks_before = measure_after(100)
    counts_after, blocks_after = measure_after(500)
    assert counts_after == counts_before
    assert blocks_after - blocks_before < 250


def test_each_failed_allocation_is_a_memory_error_and_leaks_nothing():
    arguments = np.ones(2), _engine.VariableBase(np.ones(2)), object()
    exercise(*arguments)
    gc.collect()
    live = _engine.live_allocations()
    for nth in itertools.count(1):
        _engine.fail_nth_allocation(nth)
        try:
            with contextlib.suppress(MemoryError):
                exercise(*arguments)
        finally:
            unspent = _engine.fail_nth_allocation(0)
        if unspent:
            break
    gc.collect()
    assert nth > 10
    assert _engine.live_allocations() == live
