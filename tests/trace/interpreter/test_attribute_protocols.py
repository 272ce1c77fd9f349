"""Descriptors, metaclasses, modules and subclasses of containers are read as Python reads them."""

import collections
import copy
import ctypes
import dataclasses
import types

import numpy as np
import pytest
from oracle import assert_matches, assert_same, check

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])


class SetOnly:
    def __set__(self, instance, value):
        instance.__dict__["set_only"] = value * 2


class DeleteOnly:
    def __delete__(self, instance):
        pass


class GetAndDelete(DeleteOnly):
    def __get__(self, instance, owner):
        return 7


class Doubling(property):
    def __get__(self, instance, owner=None):
        return self.fget(instance) * 2

    def __set__(self, instance, value):
        instance.stored = value + 1


class Described:
    set_only, delete_only, get_and_delete = SetOnly(), DeleteOnly(), GetAndDelete()
    doubled = Doubling(lambda self: self.stored)

    def __init__(self, x):
        self.__dict__.update(delete_only=x, get_and_delete=x)
        self.set_only = self.doubled = x

    @property
    def positive(self):
        if self.stored[0] < 0:
            raise AttributeError("positive")
        return self.stored


class WithFallback(Described):
    def __getattr__(self, name):
        return self.stored * 0


def assign(instance, name):
    try:
        setattr(instance, name, 1)
    except AttributeError:
        return "cannot"
    return "done"


def delete(instance, name):
    try:
        delattr(instance, name)
    except AttributeError:
        return "cannot"
    return "done"


@pytest.mark.parametrize("name", ["set_only", "delete_only", "get_and_delete", "doubled", "positive"])
@pytest.mark.parametrize("use", [assign, delete, hasattr, lambda o, name: getattr(o, name, -X)])
@pytest.mark.parametrize("kind", [Described, WithFallback])
def test_descriptors(kind, use, name):
    check(lambda x: use(kind(x), name), (X,), (-X * 5,))


def test_a_dataclass_argument_with_a_descriptor_field():
    class Scaled:
        def __get__(self, instance, owner):
            return 0 if instance is None else instance.__dict__["x"] * 2

        def __set__(self, instance, value):
            instance.__dict__["x"] = value

    @dataclasses.dataclass
    class Record:
        x: Scaled = Scaled()  # noqa: RUF009

    assert_same(bw.function(lambda record: record.x + 1)(Record(X)), X * 2 + 1)


def metaclass_property(state):
    return type("Meta", (type,), {"scale": property(lambda cls: state[0])})("Config", (), {"scale": 0})


def metaclass_getattr(state):
    def look_up(cls, name):
        if name != "scale":
            raise AttributeError(name)
        return state[0]

    return type("Meta", (type,), {"__getattr__": look_up})("Config", (), {})


def metaclass_attribute(state):
    class Reader:
        def __get__(self, instance, owner):
            return state[0]

    return type("Meta", (type,), {"scale": Reader()})("Config", (), {})


def module_getattr(state):
    def look_up(name):
        if name != "scale":
            raise AttributeError(name)
        return state[0]

    module = types.ModuleType("config")
    module.__getattr__ = look_up
    return module


def module_property(state):
    return type("Module", (types.ModuleType,), {"scale": property(lambda module: state[0])})("config")


@pytest.mark.parametrize(
    "make", [metaclass_property, metaclass_getattr, metaclass_attribute, module_getattr, module_property]
)
def test_computed_attributes_of_classes_and_modules_are_fresh(make):
    def build():
        state = [2.0]
        config = make(state)
        return lambda x: x * config.scale, [(X,), lambda: state.__setitem__(0, 3.0), (X,)]

    assert_matches(build)


def test_a_metaclass_that_intercepts_a_write_is_refused():
    config = type("Meta", (type,), {"scale": property(lambda cls: 1, lambda cls, value: None)})(
        "Config", (), {}
    )
    with pytest.raises(bw.TraceError, match="Meta"):
        bw.function(lambda x: setattr(config, "scale", x))(X)


class Point(ctypes.Structure):
    _fields_ = (("value", ctypes.c_double),)


@pytest.mark.parametrize("kind", [ctypes.c_double, ctypes.c_int, Point])
def test_a_compiled_field_is_read_on_every_call(kind):
    holder = kind()
    f = bw.function(lambda x: x * holder.value)
    for value in range(12):
        holder.value = value
        assert_same(f(X), X * value)
    assert f.trace_count <= 4


class Backwards:
    def __iter__(self):
        return iter([self[at] for at in (2, 1, 0)])


class Tenfold:
    def __getitem__(self, key):
        return 10


class Short:
    def __len__(self):
        return 1


def summed(items):
    total = 0
    for item in items:
        total = total * 2 + item
    return total


def unpacked(items):
    first, _, last = items
    return first - last


SEQUENCE_USES = [
    summed,
    unpacked,
    len,
    list,
    sum,
    np.array,
    lambda items: items[1],
    lambda items: [*items],
    lambda items: list(zip(items, "abc", strict=False)),
    lambda items: (3 in items, 10 in items),
    lambda items: items + items,
    lambda items: items * 2,
    lambda items: (items == [1, 2, 3], items == (1, 2, 3)),
]


@pytest.mark.parametrize("use", SEQUENCE_USES)
@pytest.mark.parametrize("mixin", [Backwards, Tenfold, Short])
@pytest.mark.parametrize("base", [tuple, list])
def test_subclasses_of_sequences(base, mixin, use):
    kind = type("Custom", (mixin, base), {})
    given = kind((1, 2, 3))
    assert_same(
        bw.function(use if isinstance(use, types.FunctionType) else lambda s: use(s))(given), use(given)
    )
    assert_same(bw.function(lambda: use(kind((1, 2, 3))))(), use(given))


class Storing:
    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


class Reading:
    def __getitem__(self, key):
        return super().__getitem__(key) + 1


class Listing:
    def keys(self):
        return ["b"]

    def __iter__(self):
        return iter(["b"])


def written(table):
    table["a"] = X
    if X[0] > 0:
        table["b"] = table["b"] + 1
    table.update(c=5)
    return table["a"], table["b"], table["c"]


@pytest.mark.parametrize(
    "use",
    [
        written,
        lambda table: (table["a"], table.get("a"), len(table), "a" in table),
        lambda table: dict(table),
        lambda table: {**table},
        lambda table: list(table),
        lambda table: list(table.items()),
        lambda table: list(table.values()),
    ],
)
@pytest.mark.parametrize("mixin", [Storing, Reading, Listing])
@pytest.mark.parametrize("base", [dict, collections.OrderedDict])
def test_subclasses_of_dicts(base, mixin, use):
    kind = type("Custom", (mixin, base), {})

    def make():
        table = kind()
        table["a"], table["b"] = 1, 2
        return table

    given, plain = make(), make()
    assert_same(bw.function(use)(given), use(plain))
    assert_same(dict(dict.items(given)), dict(dict.items(plain)))
    assert_same(bw.function(lambda: use(make()))(), use(make()))


def test_the_copy_method_of_a_dict_subclass_gives_a_dict():
    table = type("Custom", (dict,), {})(a=1)
    assert_same(bw.function(lambda: table.copy())(), table.copy())


def test_a_deep_copy_of_a_namedtuple_that_hides_its_items():
    kind = type("Custom", (Tenfold, collections.namedtuple("Pair", "a b")), {})
    assert_same(bw.function(lambda pair: copy.deepcopy(pair).a + pair[0])(kind(X, -X)), X + 10)


def test_an_object_that_is_two_numbers_is_not_taken_for_the_wrong_one():
    class Count:
        def __init__(self, exact):
            self.exact = exact

        def __index__(self):
            return 3

        def __float__(self):
            return self.exact

    f = bw.function(lambda x, exact: np.zeros(Count(exact)) + np.float64(Count(exact)))
    assert f(np.ones(1), 3.0).tolist() == [3, 3, 3]
    with pytest.raises(bw.TraceError, match="`__index__` and `__float__` differ"):
        f(np.ones(1), 2.5)


def test_a_descriptor_binds_a_method_to_an_object_that_holds_traced_values():
    class Binding:
        def __get__(self, instance, owner):
            return types.MethodType(lambda bound, factor: bound.x * factor, instance)

    class Holder:
        scaled = Binding()

        def __init__(self, x):
            self.x = x

    check(lambda x: Holder(x + 1).scaled(x[0]), (X,), (-X,))


class Cell:
    def __init__(self):
        self.level, self.width, self.parts = 1, 4, {"a": [2, 3]}

    def __getitem__(self, key):
        return self.level + key


class FullCell(Cell):
    pass


@pytest.mark.parametrize(
    "template",
    [
        "{0.level} and {{{cell.level!r:>3}}}",
        "{.level:{.width}}|{.parts[a][1]}",
        "{0[5]} {1.shape} {1[0]:.2f}",
        "{0.level} {}",
        "{2.level}",
        "{other.level}",
        "{0.missing}",
        "{0.level!x}",
        "{0..level}",
    ],
)
def test_the_fields_of_a_format_see_present_attributes(template):
    def build():
        cell = Cell()

        def f(x):
            args = (cell, cell, cell) if template.startswith("{.") else (cell, x)
            before = template.format(*args, cell=cell)
            cell.level += int(x[0])
            return before, template.format(*args, cell=cell)

        return f, [(X,), lambda: setattr(cell, "width", 7), (-X,)]

    assert_matches(build)


def test_the_fields_of_format_map_see_present_attributes():
    def build():
        cell = Cell()
        calls = [(), lambda: setattr(cell, "level", 7), ()]
        return lambda: "{cell.level}".format_map({"cell": cell}), calls

    assert_matches(build)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [(Cell, "__class__", FullCell), (Cell, "__dict__", {"level": 5}), (ValueError, "args", (5,))],
)
def test_a_write_that_only_tracing_would_make_is_refused(make, name, value):
    def change(target):
        setattr(target, name, copy.copy(value))

    def under_a_test(x):
        target = make()
        if x[0] < 0:
            change(target)

    outside = make()
    for f in (under_a_test, lambda x: change(outside)):
        with pytest.raises(bw.TraceError, match=rf"protocols\.py:\d+: .* cannot change `.{name}`"):
            bw.function(f)(X)
    assert getattr(outside, name) != value


def test_a_new_object_may_change_its_class_and_a_caught_error_its_arguments():
    def f(x):
        cell = Cell()
        cell.__class__ = FullCell
        try:
            for value in x:
                if value < 0:
                    raise ValueError("negative")
        except ValueError as error:
            error.args = ("in f", *error.args)
            return str(error)
        return type(cell).__name__

    check(f, (X,), (X * X,), (-np.ones(50),))


def test_a_caught_errors_arguments_cannot_change_under_a_run_time_test():
    def describe(x):
        try:
            int("a")
        except ValueError as error:
            if x > 0:
                error.args = ("changed",)
            return str(error)

    with pytest.raises(bw.TraceError, match=r"cannot change `\.args`"):
        bw.function(describe)(np.int64(-1))
