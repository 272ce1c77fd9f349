"""Rare programs, in which a graph could easily differ from Python without a word."""

import collections
import configparser
import dataclasses
import functools
import math
import pickle
import types
import warnings
import weakref

import numpy as np
import pytest
from oracle import assert_matches, assert_same, check

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])
SIGNS = [(X,), (-X,)]


class World:
    def __init__(self):
        self.steps = 0
        self.state = np.zeros(3)
        self.log = []
        self.table = {"a": 1, "b": 2}

    def advance(self):
        self.steps += 1
        self.state = self.state + 1
        self.log.append(1)
        self.table["a"] += 1


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (lambda world: world.steps, "world.steps"),
        (lambda world: world.state, "world.state"),
        (lambda world: len(world.log), "world.log"),
        (lambda world: world.table["a"], r"world.table\['a'\]"),
        (lambda world: sum(world.table.values()), "world.table"),
    ],
)
@pytest.mark.parametrize("is_in_loop", [False, True])
def test_reading_what_a_callback_changed_is_refused(read, name, is_in_loop):
    def after(x, world):
        bw.callback(world.advance, None)
        return x + read(world)

    def in_the_next_pass(x, world):
        while x[0] < 9:
            x = x + read(world) + 1
            bw.callback(world.advance, None)
        return x

    with pytest.raises(bw.TraceError, match=rf"test_corners.py:\d+: this uses `{name}`, which the callback"):
        bw.function(in_the_next_pass if is_in_loop else after)(X, World())


def test_a_callback_may_change_what_is_not_read_after_it():
    def build():
        world = World()

        def f(x):
            y = x + world.steps + world.state + len(world.log) + sum(world.table.values())
            if x[0] < 0:
                return y + world.steps
            bw.callback(world.advance, None)
            world.steps = 7
            world.table["a"] = 3
            world.log.append(2)
            return y + world.steps + world.table["a"] + world.table["b"]

        return f, SIGNS * 2

    assert_matches(build)


def test_a_callback_is_refused_only_in_the_calls_in_which_it_makes_a_change():
    scale = 2

    def update(x):
        nonlocal scale
        scale += int(x[0] < 0)

    f = bw.function(lambda x: bw.callback(update, None, x) or x * scale)
    assert_same(f(X), X * 2)
    with pytest.raises(bw.TraceError, match="`scale`"):
        f(-X)
    assert_same(f(X), X * 3)


def test_containers_that_a_callback_is_handed_and_changes():
    def grow(items):
        items.append(1)

    def argument(items):
        bw.callback(grow, None, items)
        return len(items)

    def own(x):
        items = [x]
        bw.callback(grow, None, items)
        return items

    def array(x):
        items = x * 2
        bw.callback(lambda table: table["x"].fill(0), None, {"x": items})
        return items

    for f, given in ((argument, [X]), (own, X), (array, X)):
        with pytest.raises(bw.TraceError, match="`items`"):
            bw.function(f)(given)
    check(lambda items: bw.callback(grow, None, items) or items, ([X],))
    check(lambda x: bw.callback(grow, None, [x]), (X,))


@pytest.mark.skipif(not np.signbit(np.power(-0.0, 0.5)), reason="this NumPy takes no square root")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("power", [lambda x, y: x**y, np.power, lambda x, y: [x[0] ** y, x[1] ** y]])
def test_a_run_time_power_of_one_half(dtype, power):
    x = np.array([-np.inf, -0.0, 0.0, -4, 4, np.inf], dtype)
    f = bw.function(lambda x, y: np.array(power(x, y)))
    for y in (1.0, 2.5, 3.0, 1.5, 0.5, dtype(0.5), dtype(3), np.array(0.5, dtype)):
        with np.errstate(all="ignore"):
            got, want = f(x, y), f.__wrapped__(x, y)
        assert_same(got, want)
        assert np.signbit(got[1]) == np.signbit(want[1])


def test_powers_of_scalars_have_the_c_librarys_bits():
    def f(x):
        return x ** (1 / 3), math.pow(x, 1 / 3), float(x) ** (1 / 3), np.float_power(x, 1 / 3), x ** (x / 1e3)

    decorated = bw.function(f)
    for x in np.arange(1.0, 2000):
        assert decorated(x) == f(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ldexp_rounds_once(dtype):
    info = np.finfo(dtype)
    x = np.append(np.arange(40, dtype=dtype) * info.smallest_subnormal, [dtype(1.3), info.max])[:, None]
    shifts = np.append(np.arange(-2200, 2200), [-(2**31), 2**31 - 1]).astype(np.int32)
    with np.errstate(over="ignore"):
        expected = np.ldexp(x, shifts)
    np.testing.assert_array_equal(bw.function(lambda x, n: np.ldexp(x, n))(x, shifts), expected, strict=True)


def test_writing_to_a_result_of_broadcast_arrays_is_refused():
    def f(x):
        np.broadcast_arrays(x, x[:, None])[0][0] = 1

    with pytest.raises(bw.TraceError, match=r"Write to a `\.copy"):
        bw.function(f)(X.copy())


def _packed_field():
    records = np.zeros((4, 6), [("tag", "u1"), ("value", "f8")])
    records["value"] = np.arange(24).reshape(4, 6)
    return records["value"]


SWAPPED = np.arange(96).astype(">f8").reshape(8, 12)


@pytest.mark.parametrize(
    "x", [SWAPPED, SWAPPED.T, SWAPPED[::2, 1:7], SWAPPED[::-2, ::-3], SWAPPED[:, ::2], _packed_field()]
)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[1:, ::-2],
        lambda x: x.T[2],
        lambda x: x[:0],
        lambda x: x[1, 2, ...],
        lambda x: x.reshape(-1),
        lambda x: x.ravel(),
        lambda x: x.reshape(2, -1, x.shape[1])[1],
        np.diagonal,
    ],
)
def test_views_of_arrays_that_the_engine_must_copy(x, view):
    got, want = bw.function(view)(x), view(x)
    np.testing.assert_array_equal(got, want)
    assert (np.shares_memory(got, x), got is x) >= (np.shares_memory(want, x), want is x)
    assert np.shares_memory(got, x) == np.shares_memory(want, x)
    assert got.dtype == want.dtype or not np.shares_memory(want, x)


def test_writing_to_a_byte_swapped_array_is_refused():
    with pytest.raises(bw.TraceError, match=r"test_corners.py:\d+: .*byte-swapped"):
        bw.function(lambda x: x.fill(0))(SWAPPED.copy())


def counts_of(x):
    counts = {}
    for item in x:
        counts[int(item)] = 1
    return counts


def keys_grow(x):
    counts = counts_of(x)
    for key in counts:
        if key == 1:
            counts[9] = 0
    return counts


def items_shrink(x):
    counts = counts_of(x)
    for _, (key, _) in enumerate(counts.items()):
        if key == 3:
            del counts[key]
    return counts


def later_values_change(x):
    counts = counts_of(x)
    total = 0
    for _, count in counts.items():
        counts[int(x[-1])] += 5
        total += count
    return total


def a_deque_turns(x):
    queue = collections.deque([0.0])
    for item in x:
        queue.append(item)
    for item in queue:
        if item == 1:
            queue.append(queue.popleft())
    return len(queue)


def a_change_before_a_break(x):
    counts = counts_of(x)
    for key in counts:
        if key == 1:
            del counts[key]
            break
    return counts


def a_fixed_deque_grows(x):
    queue = collections.deque([x])
    for item in queue:
        queue.append(item)


def a_fixed_set_grows(x):
    seen = {1}
    for item in seen:
        seen.add(item + 1)


@pytest.mark.parametrize(
    "f",
    [
        keys_grow,
        items_shrink,
        later_values_change,
        a_deque_turns,
        a_change_before_a_break,
        a_fixed_deque_grows,
        a_fixed_set_grows,
    ],
)
def test_changing_a_container_during_a_loop_over_it(f):
    check(f, *SIGNS)


def one_of_two(x, given):
    first = [x]
    return first, first if x[0] > 0 else [x]


def made_on_both_sides(x, given):
    if x[0] > 0:
        first = second = {"x": x}
    else:
        first, second = {"x": x}, {"x": x}
    return first, second


def the_best_state(x, given):
    state = best = {"loss": x[0] * 9}
    for item in x:
        state = {"loss": item}
        if state["loss"] < best["loss"]:
            best = state
    return state, best


def the_last_of_a_history(x, given):
    state = given
    history = [state]
    for item in x:
        if item > 0:
            state = {"x": x * item}
        history.append(state)
    return state, *history


def one_row_many_times(x, given):
    rows = []
    for item in x:
        row = [item]
        for _ in range(int(abs(item))):
            rows.append(row)
    return rows


@pytest.mark.parametrize(
    "f", [one_of_two, made_on_both_sides, the_best_state, the_last_of_a_history, one_row_many_times]
)
def test_results_are_one_container_exactly_where_pythons_are(f):
    given = {"x": X}
    decorated = bw.function(f)
    loaded = pickle.loads(pickle.dumps(decorated.trace(X, given)))
    for run, arguments in ((decorated, [given]), (loaded, [])):
        for x in (X, -X):
            got, want = run(x, given), f(x, given)
            assert_same(got, want)
            identities = [[a is b for a in items for b in (*items, *arguments)] for items in (got, want)]
            assert identities[0] == identities[1]


class Signal:
    def __init__(self, data, rate):
        self.data = data
        self.rate = rate

    def __array__(self, dtype=None, copy=None):
        return self.data

    def mean(self):
        return np.sum(self) * self.rate

    def __getitem__(self, seconds):
        return self.data[seconds * self.rate % 3]

    def __add__(self, other):
        return self.data * self.rate + other


@dataclasses.dataclass
class Record:
    data: np.ndarray

    def __array__(self, dtype=None, copy=None):
        return self.data


@pytest.mark.parametrize(
    "f",
    [
        lambda signal: np.asarray(signal) * signal.rate,
        lambda signal: signal.mean(),
        lambda signal: signal + 1,
        lambda signal: signal[1],
        lambda signal: X + signal + signal.data,
        lambda signal: (hasattr(signal, "rate"), getattr(signal, "name", None)),
        lambda signal: isinstance(signal, Signal),
        lambda signal: type(signal) is Signal,
        lambda signal: np.exp(Signal(signal.data * 2, 1)) + np.exp(Record(signal.data)),
    ],
)
def test_an_object_with_an_array_keeps_its_other_attributes(f):
    signal, decorated = Signal(X, 2), bw.function(f)
    assert_same(decorated(signal), f(signal))
    signal.data, signal.rate = -X, 3
    assert_same(decorated(signal), f(signal))
    assert_same(decorated(Signal(X * 2, 5)), f(Signal(X * 2, 5)))


def test_a_list_that_is_read_and_grown_is_right_and_warns_of_its_traces():
    seen = []
    f = bw.function(lambda x: seen.append(x.sum()) or sum(seen) / len(seen))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [f(X * n) for n in range(26)] == list(range(26))
    assert ["`seen` changed" in str(warning.message) for warning in caught] == [True]


def test_wrappers_that_are_used_only_as_arrays_share_a_trace():
    f = bw.function(
        lambda signal: np.asarray(signal)[1:].mean() + np.asarray(signal).mean() + np.asarray(signal).shape[0]
    )
    assert [f(Signal(X * 0 + n, n)) for n in range(3)] == [3, 5, 7]
    assert f.trace_count == 1


def test_an_array_subclass_with_a_reduction_of_its_own_is_refused():
    class Weighted(np.ndarray):
        def sum(self):
            return 0

    f = bw.function(lambda x: x.sum())
    assert f(X) == 2
    with pytest.raises(bw.TraceError, match="Weighted"):
        f(X.view(Weighted))


def test_a_class_variable_that_a_subclass_comes_to_hide():
    def build():
        class Base:
            count = 0

            def __init__(self):
                type(self).count += 1

        class Derived(Base):
            pass

        def f(x):
            Base()
            if x[0] < 0:
                Derived()
            return Base.count, Derived.count

        return f, [(X,), *SIGNS * 3, lambda: delattr(Derived, "count"), *SIGNS]

    assert_matches(build)


def test_the_state_of_a_librarys_objects_does_not_go_stale():
    def build():
        settings, line, old, new = configparser.ConfigParser(), np.poly1d([1.0, 2.0]), World(), World()
        settings["train"] = {"rate": "1"}
        worlds = weakref.WeakValueDictionary(current=old)
        new.steps = 5

        def f():
            return (
                settings.getint("train", "rate"),
                settings["train"]["rate"],
                line(2.0),
                worlds["current"].steps,
            )

        changes = [
            lambda: settings.set("train", "rate", "4"),
            lambda: line.__setitem__(0, 7.0),
            lambda: worlds.update(current=new, previous=old),
        ]
        return f, [(), *(step for change in changes for step in (change, ()))]

    assert_matches(build)


def test_single_dispatch_fills_its_cache_while_tracing():
    double = functools.singledispatch(lambda x: x)
    double.register(np.ndarray, lambda x: x * 2)
    assert_same(bw.function(lambda x: double(x))(X), X * 2)


def test_a_patched_library_function_is_seen(monkeypatch):
    f = bw.function(lambda x: np.tanh(x) + math.pi)
    f(X)
    with monkeypatch.context() as patch:
        patch.setattr(np, "tanh", np.negative)
        first = f(X)
        patch.setattr(math, "pi", 3)
        second = f(X)
    assert_same((first, second), (math.pi - X, 3 - X))


def test_an_os_error_keeps_its_file_name():
    def f(x):
        if x[0] > 0:
            raise FileNotFoundError(2, "No such file", "weights.npy")

    check(f, *SIGNS)


def test_objects_that_hold_tensors_compare_by_identity():
    def f(x):
        first, second = World(), Signal(x, 1)
        seen = {second}
        return second in seen, Signal(x, 1) in seen, second != Signal(x, 1), first == second

    check(f, (X,))


def test_questions_about_run_time_strings_and_ranges():
    check(lambda x: (np.isscalar(f"{x[0]}"), hasattr(range(int(x[0])), "__len__")), (X,))


PICKLES = [
    pickle.dumps(holder)
    for holder in ([X] * 2, collections.OrderedDict(a=X), types.SimpleNamespace(a=types.SimpleNamespace(b=X)))
]


@pytest.mark.parametrize(
    "make",
    [
        lambda: dict.fromkeys("ab", np.zeros(3))["a"],
        lambda: np.polynomial.Polynomial([1.0, 2.0, 3.0]).coef,
        lambda: np.fromfunction(lambda i: i, (3,)),
        lambda: pickle.loads(PICKLES[0])[0],
        lambda: pickle.loads(PICKLES[1])["a"],
        lambda: pickle.loads(PICKLES[2]).a.b,
    ],
)
def test_arrays_that_compiled_code_makes_are_new_in_each_call(make):
    def f(x):
        total = make()
        if x[0] > 0:
            total += x
        return total

    check(f, *SIGNS * 2)
    fresh = bw.function(make, absent="omit")
    fresh().fill(7)
    assert_same(fresh(), make())


def _set_under_one_test_and_used_under_another(use):
    def f(x, is_set, is_used, row):
        z = None
        if is_set:
            z = np.outer(x, x)
        return use(z, x, row) if is_used else None

    return f


YES, NO, ROW = np.True_, np.False_, np.int64(1)


@pytest.mark.parametrize(
    "use",
    [
        lambda z, x, row: z[row],
        lambda z, x, row: z[row:],
        lambda z, x, row: z @ x,
        lambda z, x, row: x @ z,
        lambda z, x, row: np.dot(z, x),
        lambda z, x, row: np.exp(z),
        lambda z, x, row: np.maximum(x, z),
    ],
)
def test_an_array_that_may_be_none_fails_only_where_it_is_none(use):
    f = _set_under_one_test_and_used_under_another(use)
    check(f, (X, YES, YES, ROW), (X, NO, NO, ROW), (X, NO, YES, ROW))


def test_none_that_numpy_would_accept_is_refused_only_when_it_is_used():
    f = bw.function(_set_under_one_test_and_used_under_another(lambda z, x, row: np.where(x > 0, z, x)))
    assert_same(f(X, YES, YES, ROW), f.__wrapped__(X, YES, YES, ROW))
    with pytest.raises(bw.TraceError, match=r"test_corners.py:\d+: a branch left `None`"):
        f(X, NO, YES, ROW)


@pytest.mark.parametrize("transform", [bw.function, bw.grad])
def test_calling_a_graph_while_tracing_is_refused_at_the_users_line(transform):
    graph = bw.function(lambda x: x * 2).trace(X)
    with pytest.raises(bw.TraceError, match=r"test_corners.py:\d+: a `Graph` cannot be called"):
        transform(lambda x: graph(x).sum())(X)
