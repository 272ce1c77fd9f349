"""Nothing goes stale, and writes to objects that outlive the call happen on every call."""

import collections
import copy
import dataclasses
import functools
import itertools
import json
import os
import threading
import types

import numpy as np
import pytest
from oracle import assert_matches, assert_same

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])
SCALE = 2.0
TABLE = {"gain": 2.0, "rows": [np.ones(3), np.zeros(3)]}


class Holder:
    factor = 2

    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def _same_array(state, _):
    state.w[...] += 1


# Each is: the state, how the function reads it, and a change between calls.
READS = {
    "attribute": (Holder(a=1), lambda s, x: x * s.a, lambda s, n: setattr(s, "a", n)),
    "new attribute": (Holder(), lambda s, x: x * getattr(s, "a", 7), lambda s, n: setattr(s, "a", n)),
    "shadowed class attribute": (Holder(), lambda s, x: x * s.factor, lambda s, n: setattr(s, "factor", n)),
    "slot": (Slotted(1), lambda s, x: x * s.value, lambda s, n: setattr(s, "value", n)),
    "namespace": (types.SimpleNamespace(a=1), lambda s, x: x * s.a, lambda s, n: setattr(s, "a", n)),
    "thread-local": (threading.local, lambda s, x: x * getattr(s, "a", 7), lambda s, n: setattr(s, "a", n)),
    "environment": (None, lambda s, x: os.environ.get("GAIN"), lambda s, n: os.environ.update(GAIN=str(n))),
    "vars": (Holder(a=1), lambda s, x: x * sum(vars(s).values()), lambda s, n: setattr(s, f"b{n}", n)),
    "array contents": (Holder(w=np.ones(3)), lambda s, x: x * np.sort(s.w) / s.w.sum(), _same_array),
    "array replaced": (Holder(w=np.ones(3)), lambda s, x: x * s.w, lambda s, n: setattr(s, "w", X * n)),
    "array resized": (
        Holder(w=np.ones(3)),
        lambda s, x: x * len(s.w),
        lambda s, n: setattr(s, "w", np.ones(n)),
    ),
    "dict item": ({"a": 1}, lambda s, x: x * s["a"], lambda s, n: s.update(a=n)),
    "dict get": ({}, lambda s, x: x * s.get("a", 7), lambda s, n: s.update(a=n)),
    "dict keys": ({}, lambda s, x: x * len(s), lambda s, n: s.update({n: n})),
    "dict as keywords": ({"axis": 0}, lambda s, x: np.sum([x, x], **s), lambda s, n: s.update(axis=n % 2)),
    "nested list": ([[1], [2]], lambda s, x: x * np.array(s).sum(), lambda s, n: s[0].__setitem__(0, n)),
    "list through sum": ([1], lambda s, x: x * sum(s), lambda s, n: s.append(n)),
    "list through json": ([[1]], lambda s, x: x * len(json.dumps(s)), lambda s, n: s[0].append(n)),
    "list through chain": (
        [[np.ones(3)]],
        lambda s, x: x * sum(itertools.chain.from_iterable(s)),
        lambda s, n: s[0].__setitem__(0, X * n),
    ),
    "list in a tuple": (([1],), lambda s, x: x * s[0][-1], lambda s, n: s[0].append(n)),
    "set": ({1}, lambda s, x: x * (3 in s), lambda s, n: s.add(n)),
    "deque": (collections.deque([1]), lambda s, x: x * s[-1], lambda s, n: s.append(n)),
    "partial": (Holder(w=np.ones(3)), lambda s, x: functools.partial(np.multiply, s.w)(x), _same_array),
    "text": (Holder(a=1), lambda s, x: f"{s.a:03d} {[s.a]}", lambda s, n: setattr(s, "a", n)),
    "array as text": (Holder(w=np.ones(3)), lambda s, x: f"{s.w}", _same_array),
    "copy": (Holder(w=np.ones(3)), lambda s, x: copy.deepcopy(s).w * x, _same_array),
    "function": (Holder(f=np.sin), lambda s, x: s.f(x), lambda s, n: setattr(s, "f", lambda v: v * n)),
}


@pytest.mark.parametrize("name", READS)
def test_a_change_between_calls_is_seen(name, monkeypatch):
    initial, read, change = READS[name]

    def build():
        monkeypatch.setenv("GAIN", "1")
        state = initial() if initial is threading.local else copy.deepcopy(initial)
        calls = [step for n in range(2, 9) for step in ((X,), functools.partial(change, state, n))]
        return lambda x: read(state, x), calls

    assert_matches(build)


def test_globals_class_attributes_and_redefined_helpers_are_seen(monkeypatch):
    def helper(x, by=1):
        return x + by

    f = bw.function(lambda x: helper(x * SCALE * Holder.factor * TABLE["gain"]) + TABLE["rows"][0])
    changes = [
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: monkeypatch.setattr(Holder, "factor", 5),
        lambda: monkeypatch.setitem(TABLE, "rows", [X]),
        lambda: setattr(helper, "__defaults__", (4,)),
        lambda: setattr(helper, "__code__", (lambda x, by=0: x - by).__code__),
    ]
    for change in changes:
        f(X)
        change()
        assert_same(f(X), f.__wrapped__(X))
    assert "`SCALE` changed" in f.explain()


def _count(s, x):
    s.count += 1
    return x * s.count


def _track_best(s, x):
    if x.sum() > s.best:
        s.best, s.where = x.sum(), x.copy()


def _log(s, x):
    if x[0] > 0:
        s.log.append(x.sum())


def _log_and_read(s, x):
    s.log.append(x.sum())
    return len(s.log)


def _moving_average(s, x):
    s.w = 0.9 * s.w + 0.1 * x
    return s.w


def _store_then_change(s, x):
    s.w = y = x * 2
    s.table = table = {"a": 1}
    y[0] = 9
    table["b"] = x.sum()


def _write_then_fail(s, x):
    s.count += 1
    s.w[0] += 1
    return x[int(x[0] * 2)]


def _write_in_a_loop(s, x):
    while x.sum() < 40:
        x = x + 3
        s.count += 1
        s.table["last"] = x


def _change_containers(s, x):
    s.table.setdefault("n", 0)
    s.table["n"] += 1
    s.log.insert(0, x[0])
    if len(s.log) > 2:
        s.log.pop()


def _replace_a_list(s, x):
    s.log = [x * 2, *s.log[:1]]


def _delete(s, x):
    if hasattr(s, "extra"):
        del s.extra
    else:
        s.extra = x


WRITES = [
    _count,
    _track_best,
    _log,
    _log_and_read,
    _moving_average,
    _store_then_change,
    _write_then_fail,
    _write_in_a_loop,
    _change_containers,
    _replace_a_list,
    _delete,
]


@dataclasses.dataclass
class State:
    count: int = 0
    best: float = 0.0
    where: object = None
    w: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(3))
    log: list = dataclasses.field(default_factory=list)
    table: dict = dataclasses.field(default_factory=dict)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("road", ["closure", "object argument", "dataclass argument"])
def test_writes_happen_on_every_call(write, road):
    def run(decorate):
        state = Holder(**vars(State())) if road == "object argument" else State()
        function = decorate((lambda _, x: write(state, x)) if road == "closure" else write)
        for x in (X, -X, X * 2, X / 2, X, X * 3, -X):
            try:
                result = function(None if road == "closure" else state, x.copy())
            except IndexError as error:
                result = str(error)
            yield copy.deepcopy((result, vars(state)))

    for got, want in zip(run(functools.partial(bw.function, absent="omit")), run(lambda f: f), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("write", [_count, _log, _moving_average, _write_then_fail])
def test_state_that_the_function_changes_does_not_cause_retracing(write):
    state = Holder(**vars(State()))
    f = bw.function(write)
    for _ in range(30):
        f(state, np.ones(3))
    assert f.trace_count == 1


def test_a_stored_array_is_the_returned_one():
    state = Holder(w=np.ones(3))
    result = bw.function(_moving_average)(state, X)
    assert np.shares_memory(result, state.w)


def test_tracing_alone_changes_nothing():
    state = Holder(**vars(State()))
    for write in WRITES:
        bw.function(write).trace(state, X)
    assert_same(vars(state), vars(State()))


def test_a_global_counter_and_a_mutable_default():
    def f(x, seen=[]):  # noqa: B006
        global SCALE
        SCALE += 1
        seen.append(x[0])
        return x * SCALE

    before, g = SCALE, bw.function(f)
    try:
        assert [g(X)[0] - before for _ in range(3)] == [1, 2, 3]
        assert f.__defaults__ == ([1, 1, 1],)
    finally:
        globals()["SCALE"] = before


def test_cached_properties_and_cached_functions():
    class Lazy:
        @functools.cached_property
        def table(self):
            return np.arange(3.0)

    @functools.cache
    def weights(n):
        return np.ones(n)

    lazy = Lazy()
    f = bw.function(lambda x: x * lazy.table * weights(3))
    assert f(X).tolist() == [0, -2, 6]
    lazy.table[0] = weights(3)[1] = 5
    assert f(X).tolist() == [5, -10, 6]


def _advance(iterator, x):
    return x * next(iterator)


def _discard(items, x):
    if x[0] > 0:
        items.discard(3)


@pytest.mark.parametrize(
    ("use", "state"), [(_advance, itertools.count()), (_advance, iter([1, 2])), (_discard, {3})]
)
def test_state_that_a_graph_cannot_follow_is_refused(use, state):
    before = repr(state)
    with pytest.raises(bw.TraceError, match=r"test_captures\.py:\d+"):
        bw.function(lambda x: use(state, x))(X)
    assert repr(state) == before


def test_a_container_that_is_passed_twice_and_changed_is_refused():
    def f(first, second):
        first["a"] = 2
        return second["a"]

    table, g = {"a": 1}, bw.function(f)
    assert g({"a": 1}, {"a": 1}) == 1
    with pytest.raises(bw.TraceError, match="two roads"):
        g(table, table)


def test_results_alias_what_numpy_would_and_nothing_else():
    captured = np.ones(3)

    @bw.function
    def f(x):
        y = x + 1
        return x, x[1:], captured, x.copy(), x + 0, y, y[:2], x + 1, np.zeros(2), np.zeros(2)

    def sharing(arrays):
        return [np.shares_memory(a, b) for a, b in itertools.combinations((X, captured, *arrays), 2)]

    results = f(X)
    assert sharing(results) == sharing(f.__wrapped__(X))
    assert results[0] is X
    assert results[2] is captured
    results[-1][0] = 5
    assert f(X)[-1].tolist() == [0, 0]
