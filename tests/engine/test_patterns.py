"""Patterns and guards: what they match, what they feed, and what they refuse to compile."""

import collections
import dataclasses
import enum
import types

import numpy as np
import pytest
from graphs import DTYPES, make_entry

from branchwise import _engine
from branchwise._engine import MISSING, NO_MATCH

F32 = np.dtype(np.float32)
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Box:
    content: object


class Slotted:
    __slots__ = ("content",)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Tagged(np.ndarray):
    tag = "harmless"


class Variable(_engine.VariableBase):
    pass


def unused_parameter():
    builder = _engine.Builder()
    builder.parameter(F32, (-1,), "x")
    return builder.finish([])


def matches(pattern, value):
    return make_entry(unused_parameter(), [pattern]).accepts((value,), {})


def identity(dtype, shape, pattern, leaf="array"):
    builder = _engine.Builder()
    return make_entry(builder.finish([builder.parameter(dtype, shape, "x")]), [pattern], (leaf, 0))


def guarded(*guards):
    return make_entry(unused_parameter(), guards=guards)


def holds(entry):
    passed = entry.call((), {}) is not NO_MATCH
    assert passed == (entry.failed_guards() == [])
    return passed


def reordered():
    ordered = collections.OrderedDict(a=1, b=1)
    ordered.move_to_end("a")
    return ordered


ONE = ("static", 1)
BOX = Box(1)
ITEMS = [1]
VECTOR = np.zeros(3, F32)

# Each pattern, with objects that it matches and objects that it does not.
CASES = [
    (
        ("array", 0, F32, (3,)),
        [VECTOR, np.zeros(6, F32)[::-2], VECTOR.astype(">f4")],
        [np.zeros(3), np.zeros(4, F32), VECTOR[None], [0.0] * 3, VECTOR.view(Tagged), VECTOR.astype("f2")],
    ),
    (("array", 0, F32, (-1, 2)), [np.zeros((0, 2), F32), np.zeros((5, 2), F32)], [np.zeros((2, 5), F32)]),
    (("array", 0, np.dtype("l"), ()), [np.array(1), np.array(1, "q")], [np.int64(1), np.array([1])]),
    (("scalar", 0, np.dtype("l")), [np.int64(1), np.longlong(1)], [1, np.int32(1), np.array(1)]),
    (("number", 0, int), [0, 2**63 - 1, -(2**63)], [2**63, -(2**63) - 1, True, 1.0, np.int64(1)]),
    (("number", 0, float), [1.5], [1, np.float64(1.5)]),
    (("number", 0, bool), [True, False], [1, np.True_]),
    (
        ("variable", 0, F32, (3,)),
        [Variable(VECTOR.copy())],
        [VECTOR, Variable(np.zeros(3)), Variable(np.zeros(2, F32)), Variable.__new__(Variable)],
    ),
    (("variable", 0, F32, ()), [Variable(np.zeros((), F32))], [Variable(np.zeros(1, F32))]),
    (
        ("foreign", 0, Box, F32, (3,), lambda box: box.content),
        [Box(VECTOR)],
        [Box(np.zeros(3)), Box(1), VECTOR],
    ),
    (("feed", 0, "x", F32, (3,)), [VECTOR, "anything", None], []),
    (("static", 10**30), [int("1" + "0" * 30)], [1e30, 10**30 + 1]),
    (ONE, [1], [True, 1.0, np.int64(1)]),
    (("static", 0.0), [float("0")], [-0.0, 0, np.float64(0)]),
    (("static", float("nan")), [float("nan")], [0.0]),
    (("static", 1j), [complex(0, 1)], [complex(-0.0, 1), 2j]),
    (("static", "ab"), ["".join("ab")], ["a", b"ab"]),
    (("static", b"ab"), [bytes([97, 98])], [bytearray(b"ab")]),
    (("static", range(0)), [range(0)], [range(1, 1), range(0, 0, 2)]),
    (("static", np.float32(0)), [np.float32(0)], [np.float32(-0.0), np.int32(0)]),
    (("static", np.timedelta64(1, "s")), [np.timedelta64(1, "s")], [np.timedelta64(1, "ms")]),
    (("static", np.dtype(">f4")), [np.dtype(">f4")], [F32, ">f4"]),
    (("static", BOX.__repr__), [BOX.__repr__], [Box(1).__repr__, BOX.__eq__]),
    (("static", ITEMS.append), [ITEMS.append], [[1].append, ITEMS.pop]),
    (("static", ITEMS.__len__), [ITEMS.__len__], [[1].__len__]),
    (("static", BOX), [BOX], [Box(1)]),
    (("instance", object), [object()], [1]),
    (("sequence", tuple, [ONE, ONE]), [(1, 1)], [[1, 1], (1,), (1, 1, 1), (1, 2), Point(1, 1)]),
    (("sequence", Point, [ONE, ONE]), [Point(1, 1)], [(1, 1)]),
    (("sequence", list, []), [[]], [[1], ()]),
    (
        ("dict", dict, ("a", (1, 0.0)), [ONE, ONE]),
        [{"a": 1, (1, float("0")): 1}],
        [{(1, 0.0): 1, "a": 1}, {"a": 1, (True, 0.0): 1}, {"a": 1, (1, 0.0): 2}, {"a": 1}],
    ),
    (("dict", collections.OrderedDict, "ba", [ONE, ONE]), [reordered()], [collections.OrderedDict(a=1, b=1)]),
    (("fields", Box, ["content"], [ONE]), [Box(1)], [Box(2), types.SimpleNamespace(content=1)]),
    (("fields", Slotted, ["content"], [("missing",)]), [Slotted()], []),
    (("keep", 0, ONE), [1], [2]),
    (("test", bool), [1, "a"], [0, ""]),
]


@pytest.mark.parametrize(("pattern", "fitting", "unfitting"), CASES, ids=[case[0][0] for case in CASES])
def test_what_a_pattern_matches(pattern, fitting, unfitting):
    assert [value for value in fitting if not matches(pattern, value)] == []
    assert [value for value in [*unfitting, MISSING] if matches(pattern, value)] == []


def test_a_call_pattern_takes_gaps_and_ordered_keywords():
    arguments = ("call", [("missing",), ONE, ("missing",)], ("a", "b"), [ONE, ("static", 2)])
    entry = _engine.Entry(unused_parameter(), arguments, [], ONE, [], print)
    assert entry.accepts((MISSING, 1), {"a": 1, "b": 2})
    assert not entry.accepts((MISSING, 1), {"b": 2, "a": 1})
    assert not entry.accepts((MISSING, 1), {"a": 1})
    assert not entry.accepts((MISSING,), {"a": 1, "b": 2})
    assert not entry.accepts((MISSING, 1, MISSING, 1), {"a": 1, "b": 2})


@pytest.mark.parametrize(
    "name", ["__array_ufunc__", "__array_function__", "__getitem__", "__rmul__", "__lt__"]
)
def test_a_subclass_is_plain_until_it_overrides_arithmetic(name):
    class Parent(np.ndarray):
        pass

    array = VECTOR.view(type("Child", (Parent,), {}))
    assert _engine.is_plain_array(array)
    setattr(Parent, name, lambda *args: None)
    assert not _engine.is_plain_array(array)


def test_numpy_s_own_subclasses(tmp_path):
    assert _engine.is_plain_array(np.memmap(tmp_path / "data", F32, "w+", shape=3))
    assert not any(
        map(_engine.is_plain_array, [np.ma.array([1]), np.eye(2).view(np.matrix), [1], np.int8(1)])
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scalars_are_fed_exactly(dtype):
    value = np.array(-3).astype(dtype)[()]
    result = identity(dtype, (), ("scalar", 0, dtype), "scalar").call((value,), {})
    assert (type(result), result) == (type(value), value)


@pytest.mark.parametrize("value", [True, False, -(2**63), 0.1])
def test_numbers_are_fed_exactly(value):
    result = identity(np.dtype(type(value)), (), ("number", 0, type(value)), "number").call((value,), {})
    assert (type(result), result) == (type(value), value)


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    array[...] = values
    return array


@pytest.mark.parametrize("disguise", [unaligned, lambda values: values.astype(">f4")])
def test_an_array_that_the_engine_cannot_read_is_copied_and_refuses_stores(disguise):
    values = np.arange(3, dtype=F32)
    pattern = ("array", 0, F32, (3,))
    array = disguise(values)
    assert identity(F32, (3,), pattern).call((array,), {}) is array

    builder = _engine.Builder()
    builder.emit("store", [builder.parameter(F32, (3,), "x"), builder.constant(7, F32)])
    with pytest.raises(NotImplementedError, match="byte-swapped or unaligned"):
        make_entry(builder.finish([]), [pattern]).call((disguise(values),), {})


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (("array", 0, F32, (-1,)), np.zeros(4, F32)),
        (("array", 0, F32, (3, 1)), np.zeros((3, 1), F32)),
        (("array", 0, np.dtype(np.int8), (3,)), np.zeros(3, np.int8)),
        (("number", 0, int), 3),
        (ONE, 1),
    ],
)
def test_a_pattern_that_does_not_fit_its_parameter_is_an_error(pattern, value):
    with pytest.raises(TypeError, match="parameter 0"):
        identity(F32, (3,), pattern).call((value,), {})


def test_a_container_may_shrink_while_it_is_matched():
    items = [object(), 1]
    assert not matches(("sequence", list, [("test", lambda _: not items.clear()), ONE]), items)
    table = {"a": object(), "b": 1}
    assert not matches(("dict", dict, "ab", [("test", lambda _: not table.clear()), ONE]), table)


def test_an_error_in_a_test_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        matches(("test", lambda value: 1 / value), 0)


@pytest.mark.parametrize(
    "pattern",
    [
        None,
        (),
        ("unknown",),
        ["missing"],
        ("static",),
        ("array", 1, F32, ()),
        ("array", -1, F32, ()),
        ("array", 0, np.dtype(object), ()),
        ("array", 0, F32, ("a",)),
        ("array", 0, F32, (1,) * (_engine.MAX_RANK + 1)),
        ("number", 0, str),
        ("feed", 0, None, F32, ()),
        ("instance", 1),
        ("sequence", dict, []),
        ("sequence", list, 1),
        ("dict", list, (), []),
        ("dict", dict, ("a",), []),
        ("keep", -1, ONE),
        ("test", 1),
    ],
)
def test_a_malformed_pattern_is_an_error(pattern):
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        matches(pattern, 1)


def test_nesting_is_bounded():
    children = []
    children.append(("sequence", list, children))
    with pytest.raises(RecursionError):
        matches(children[0], [])


def test_an_item_guard_follows_a_dict_through_its_changes():
    table = {"before": 0, "key": 1}
    entry = guarded(("item", table, "key", ONE), ("item", table, "other", ("missing",)))
    assert holds(entry)
    assert holds(entry)
    table["key"] = 2
    assert entry.failed_guards() == [0]
    table.clear()
    table.update(first=1, other=1)
    assert entry.failed_guards() == [0, 1]
    del table["other"]
    table.update(dict.fromkeys(range(100)))
    table["".join("key")] = 1
    assert holds(entry)


def test_an_item_guard_on_other_keys():
    table, items = {Colour.RED: 1}, [0, 1]
    entry = guarded(("item", table, Colour.RED, ONE), ("item", items, 1, ONE), ("item", items, -1, ONE))
    assert holds(entry)
    items.append(2)
    assert entry.failed_guards() == [2]
    items.clear()
    table[Colour.BLUE] = table.pop(Colour.RED)
    assert entry.failed_guards() == [0, 1, 2]


@pytest.mark.parametrize(
    "make",
    [lambda: Box(1), Slotted, lambda: types.ModuleType("m"), lambda: type("T", (), {}), lambda: lambda: 0],
)
def test_an_attribute_guard_sees_each_write(make):
    holder = make()
    present = guarded(("attribute", holder, "content", ONE))
    absent = guarded(("attribute", holder, "content", ("missing",)))
    for _ in range(50):  # Often enough for the interpreter to specialise these writes.
        holder.content = 1
        assert (holds(present), holds(absent)) == (True, False)
        holder.content = 2
        assert (holds(present), holds(absent)) == (False, False)
        del holder.content
        assert (holds(present), holds(absent)) == (False, True)


def test_an_attribute_guard_ignores_the_class_and_runs_no_python():
    class Holder:
        shared = 1
        computed = property(lambda self: 1 / 0)

        def __getattr__(self, name):
            raise AssertionError(name)

    names = ["shared", "computed", "unknown"]
    assert holds(guarded(*[("attribute", Holder(), name, ("missing",)) for name in names]))
    assert holds(guarded(("attribute", 1, "unknown", ("missing",)), ("attribute", int, "x", ("missing",))))


def test_an_attribute_guard_sees_a_new_dict_and_new_code():
    def function():
        pass

    box = Box(1)
    entry = guarded(
        ("attribute", box, "content", ONE), ("attribute", function, "__code__", ("static", function.__code__))
    )
    assert holds(entry)
    box.__dict__ = {"content": 2}
    function.__code__ = reordered.__code__
    assert entry.failed_guards() == [0, 1]


def test_a_class_guard_follows_the_mro():
    class Parent:
        value = 1

    class Child(Parent):
        pass

    entry = guarded(("class", Child, "value", ONE))
    assert holds(entry)
    Parent.value = 2
    assert not holds(entry)
    Child.value = 1
    assert holds(entry)
    del Child.value, Parent.value
    assert not holds(entry)


def test_cell_and_value_guards():
    cell, items = types.CellType(1), [1]
    entry = guarded(("cell", cell, None, ONE), ("value", items, None, ("sequence", list, [ONE])))
    assert holds(entry)
    del cell.cell_contents
    items.append(1)
    assert entry.failed_guards() == [0, 1]
    assert holds(guarded(("cell", cell, None, ("missing",))))


def test_a_guard_feeds_the_array_that_is_there_now():
    table = {"w": np.zeros(3, F32)}
    builder = _engine.Builder()
    program = builder.finish([builder.parameter(F32, (3,), "w")])
    entry = make_entry(program, [], ("array", 0), guards=[("item", table, "w", ("array", 0, F32, (3,)))])
    table["w"] = np.ones(3, F32)
    assert entry.call((), {}) is table["w"]


@pytest.mark.parametrize(
    "guard",
    [
        ("item", {}, "key"),
        ("item", 1, 0, ONE),
        ("item", [], "key", ONE),
        ("attribute", BOX, 1, ONE),
        ("class", BOX, "content", ONE),
        ("cell", BOX, None, ONE),
        ("value", BOX, None, None),
    ],
)
def test_a_malformed_guard_is_an_error(guard):
    with pytest.raises((TypeError, ValueError)):
        guarded(guard)
