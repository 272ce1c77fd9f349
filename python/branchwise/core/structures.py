"""Takes containers and records apart and puts them together, for joins, arguments and results."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from branchwise.core import sites
from branchwise.core.host_objects import HostObject, as_raisable, users_view
from branchwise.core.numbers import Number
from branchwise.core.symbolic import ABSENT, Marker, Member, Return, Symbolic, Text, needs_value

# Immutable, and holding nothing that could be traced.
ATOMS = frozenset({int, float, bool, str, bytes, complex, type(None), type(Ellipsis), range, Marker})
DICTS = frozenset({dict, collections.OrderedDict, collections.defaultdict, collections.Counter})
MUTABLE_CONTAINERS = (list, dict, set, collections.deque)
BOUND_METHODS = (MethodType, BuiltinMethodType)

ITEMS = "<items>"  # The key of a tuple's items, among its attributes.
HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8


Answer = TypeVar("Answer")


def cached_by_class(function: Callable[[type], Answer]) -> Callable[[type], Answer]:
    return functools.lru_cache(maxsize=1024)(function)


class Blueprint(NamedTuple):
    """All of a structure but its items. `keys` names them in a dict or an object."""

    kind: str
    type: type
    keys: tuple[Any, ...] = ()
    extra: Any = None

    @property
    def is_mutable(self) -> bool:
        return self.kind in ("list", "dict", "object")

    @property
    def is_keyed(self) -> bool:
        return self.kind in ("dict", "object")

    @property
    def is_sequence(self) -> bool:
        """Whether its length may vary."""
        return self.type in (tuple, list)


def is_python_class(kind: type) -> bool:
    return bool(kind.__flags__ & HEAP_TYPE) and not kind.__flags__ & _IMMUTABLE_TYPE


def is_c_data(value: object) -> bool:
    """Whether this is an object of `ctypes`, which is slow to import."""
    return any(base.__module__ == "_ctypes" for base in type(value).__mro__)


@cached_by_class
def is_machinery(kind: type) -> bool:
    """Whether a class is one of the tracer's own."""
    return sites.is_machinery(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def is_namedtuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(type(value), "_fields")


def has_items_and_attributes(value: object) -> bool:
    """Whether this is a named tuple with attributes beside its fields, as libraries' results often are."""
    return type(value) is not tuple and is_namedtuple(value) and bool(instance_dict(value))


def is_dataclass_instance(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


@cached_by_class
def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: member
        for base in kind.__mro__
        if is_python_class(base)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    }


@cached_by_class
def is_record_type(kind: type) -> bool:
    """Whether an instance is nothing but its attributes."""
    compiled = {base for base in kind.__mro__ if not is_python_class(base) or _allocates_in_c(base)}
    return kind is not object and compiled <= {object, SimpleNamespace}


def _allocates_in_c(kind: type) -> bool:
    return type(vars(kind).get("__new__")) is BuiltinMethodType


def is_generator(value: object) -> bool:
    """Whether this is a random generator, Python's or NumPy's."""
    return _is_generator_type(type(value))


@cached_by_class
def _is_generator_type(kind: type) -> bool:
    return any(
        base.__module__.startswith(("numpy.random", "_random"))
        and base.__name__ in ("Generator", "RandomState", "Random")
        for base in kind.__mro__
    )


# What compiled code calls on an object that it is handed.
_PROTOCOLS = frozenset(
    f"__{name}__" for name in "eq lt gt hash add radd mul rmul float int index round bool fspath".split()
)


@cached_by_class
def shows_attributes(kind: type) -> bool:
    """Whether compiled code that is handed an instance may come to depend on its attributes."""
    if not is_record_type(kind) or kind.__module__.startswith("branchwise"):
        return False
    return any(not _PROTOCOLS.isdisjoint(vars(base)) for base in kind.__mro__[:-1])


_STORES = (collections.OrderedDict, collections.defaultdict, dict, list, tuple)
_ITEM_METHODS = frozenset(
    "__getitem__ __setitem__ __delitem__ __iter__ __reversed__ __len__ __contains__ keys values items get "
    "pop clear append extend".split()
)


@cached_by_class
def hides_items(kind: type) -> bool:
    """Whether a subclass of a built-in container has its own methods for reaching the items."""
    if not issubclass(kind, (tuple, *MUTABLE_CONTAINERS)):
        return False
    added = (base for base in kind.__mro__ if is_python_class(base) and base not in DICTS)
    names = _ITEM_METHODS if issubclass(kind, _STORES) else ("__iter__", "__len__")
    return any(
        name in vars(base) and read("class", kind, name) is vars(base)[name]
        for base in added
        for name in names
    )


def base_of(container: object) -> Any:
    """Return the built-in class that stores a container's items."""
    return next((store for store in _STORES if isinstance(container, store)), type(container))


def stored_items(container: object) -> Any:
    """Return a plain copy of a tuple, list or dict of any subclass, without running its methods."""
    base = base_of(container)
    if not isinstance(container, dict):
        return base(base.__iter__(container))
    pairs = [(key, dict.__getitem__(container, key)) for key in base.__iter__(container)]
    if isinstance(container, collections.defaultdict):
        return collections.defaultdict(container.default_factory, pairs)
    return base(pairs)


def reads_plainly(instance: object) -> bool:
    """Whether `getattr` gives each of an object's attributes as it is stored."""
    kind = type(instance)
    if type(kind.__getattribute__) is FunctionType:
        return False
    inherited = (type(read("class", kind, name)) for name in instance_dict(instance) or ())
    return not any(hasattr(found, "__get__") and hasattr(found, "__set__") for found in inherited)


def read_slot(member: MemberDescriptorType, instance: object) -> object:
    try:
        return member.__get__(instance)
    except AttributeError:
        return ABSENT


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def instance_dict(instance: object) -> dict[str, Any] | None:
    if not type(instance).__dictoffset__:
        return None
    found: dict[str, object] = object.__getattribute__(instance, "__dict__")
    return found


def attributes_of(instance: object) -> dict[str, Any]:
    found = {name: read_slot(member, instance) for name, member in slots_of(type(instance)).items()}
    return {name: value for name, value in found.items() if value is not ABSENT} | (
        instance_dict(instance) or {}
    )


def may_have(instance: object, name: str) -> bool:
    """Whether an object may have an attribute that `object` does not give it, without running its code."""
    tables = [*map(vars, type(instance).__mro__[:-1]), instance_dict(instance) or ()]
    is_special = name.startswith("__")
    return any(name in table or ("__getattr__" in table and not is_special) for table in tables)


def read(kind: str, holder: Any, key: Any) -> Any:
    """Return what a guard of this kind reads (`docs/internals/binding.md`), or `ABSENT`."""
    if kind == "item":
        if isinstance(holder, dict):
            return dict.get(holder, key, ABSENT)
        size = list.__len__(holder)
        return list.__getitem__(holder, key) if -size <= key < size else ABSENT
    if kind == "attribute":
        member = slots_of(type(holder)).get(key)
        return read_slot(member, holder) if member else (instance_dict(holder) or {}).get(key, ABSENT)
    if kind == "class":
        return next((vars(base)[key] for base in holder.__mro__ if key in vars(base)), ABSENT)
    return cell_contents(holder) if kind == "cell" else holder


def _is_only_its_items(value: object) -> bool:
    """Whether this is of a subclass of `dict` that adds no state, as solvers' results are."""
    kind = type(value)
    if not isinstance(value, dict) or hides_items(kind) or attributes_of(value):
        return False
    return all(is_python_class(base) for base in kind.__mro__[:-2] if base is not dict) and not is_machinery(
        kind
    )


def take_apart(value: Any) -> tuple[Blueprint, tuple[Any, ...]] | None:
    """Return a structure's blueprint and items, or `None` for any other object."""
    kind = type(value)
    if has_items_and_attributes(value):
        attributes = {ITEMS: stored_items(value), **attributes_of(value)}
        return Blueprint("object", kind, tuple(attributes)), tuple(attributes.values())
    if type(value) is tuple or is_namedtuple(value):
        return Blueprint("tuple", kind), value if type(value) is tuple else stored_items(value)
    if type(value) is list:
        return Blueprint("list", list), tuple(value)
    if kind in DICTS:
        factory = getattr(value, "default_factory", None)
        return Blueprint("dict", kind, tuple(value), factory), tuple(value.values())
    if _is_only_its_items(value):
        return Blueprint("dict", kind, tuple(dict.keys(value))), tuple(dict.values(value))
    if type(value) is Return:
        return Blueprint("return", Return, extra=value.frame), (value.value,)
    if type(value) is Text:
        return Blueprint("text", Text, extra=(value.function, len(value.parts))), value.parts
    if type(value) is HostObject:
        return Blueprint("host", HostObject, extra=value.origin), (value.handle,)
    if type(value) is Member:
        return Blueprint("member", Member, extra=value.roster), (value.position,)
    if type(value) is slice:
        return Blueprint("slice", slice), (value.start, value.stop, value.step)
    if isinstance(value, BaseException):
        args = OSError.__reduce__(value)[1] if isinstance(value, OSError) else value.args  # With file names.
        attributes = {"args": args, "__cause__": value.__cause__ and users_view(value.__cause__)}
        if value.__context__ is not None:
            attributes["__context__"] = users_view(value.__context__)
            attributes["__suppress_context__"] = value.__suppress_context__
        attributes |= attributes_of(value)
        return Blueprint("object", kind, tuple(attributes)), tuple(attributes.values())
    if is_machinery(kind) or isinstance(value, type) or not is_record_type(kind):
        return None
    attributes = attributes_of(value)
    return Blueprint("object", kind, tuple(attributes)), tuple(attributes.values())


def put_together(blueprint: Blueprint, items: Sequence[Any]) -> Any:
    """Undo `take_apart`, without running the type's own constructor. Absent keys are left out."""
    kind: Any = blueprint.type
    if blueprint.kind == "tuple":
        return tuple.__new__(kind, items)
    if blueprint.kind == "list":
        return list(items)
    if blueprint.kind == "return":
        return Return(items[0], blueprint.extra)
    if blueprint.kind == "text":
        return Text(blueprint.extra[0], tuple(items))
    if blueprint.kind == "host":
        return HostObject(items[0], blueprint.extra)
    if blueprint.kind == "member":
        if type(items[0]) not in (int, Number):  # A transform has taken its position for data.
            raise needs_value(Member.description, "this use")
        return (
            Member(blueprint.extra, items[0])
            if type(items[0]) is Number
            else blueprint.extra.members[items[0]]
        )
    if blueprint.kind == "slice":
        return slice(*items)
    present = {key: item for key, item in zip(blueprint.keys, items, strict=True) if item is not ABSENT}
    return from_items(blueprint, present)


def from_items(blueprint: Blueprint, items: dict[Any, Any]) -> Any:
    """Make a dict or an object of the blueprint's type."""
    kind: Any = blueprint.type
    if blueprint.kind == "dict" and kind not in DICTS:
        made = dict.__new__(kind)
        dict.update(made, items)
        return made
    if blueprint.kind == "dict":
        return kind(blueprint.extra, items) if kind is collections.defaultdict else kind(items)
    compiled: Any = next(base for base in kind.__mro__ if not is_python_class(base))
    if issubclass(kind, BaseException):
        instance = compiled.__new__(kind, *items["args"])
        compiled.__init__(instance, *items.pop("args"))
        if (cause := items.pop("__cause__")) is not None:
            instance.__cause__ = as_raisable(cause)
        instance.__context__ = as_raisable(items.pop("__context__", None))
        instance.__suppress_context__ = items.pop("__suppress_context__", cause is not None)
    elif compiled is tuple:
        instance = tuple.__new__(kind, items.pop(ITEMS))
    else:
        instance = compiled.__new__(kind)
    slots = slots_of(kind)
    for name, item in items.items():
        if name in slots:
            slots[name].__set__(instance, item)
        else:
            object.__getattribute__(instance, "__dict__")[name] = item
    return instance


def replace_contents(target: object, contents: Any) -> None:
    base = base_of(target)
    base.clear(target)
    if isinstance(target, dict):
        for key, value in contents.items():
            base.__setitem__(target, key, value)
    else:
        (base.update if isinstance(target, set) else base.extend)(target, contents)


def kind_of(value: object) -> str:
    """Name an object's type as the user knows it, with an article."""
    if hasattr(type(value), "__next__"):
        return "an iterator"
    name = type(value).__name__
    name = name.lower() if isinstance(value, Symbolic) else name
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def child_name(name: str, blueprint: Blueprint, position: int) -> str:
    """Return how the user would write one item of the structure called `name`."""
    if blueprint.kind == "dict":
        return f"{name}[{blueprint.keys[position]!r}]"
    if blueprint.kind == "object":
        return f"{name}.{blueprint.keys[position]}"
    if blueprint.kind == "return":
        return "return value"
    fields = getattr(blueprint.type, "_fields", None)
    return f"{name}.{fields[position]}" if fields else f"{name}[{position}]"


def same_constant(first: Any, second: Any) -> bool:
    """Whether no program could tell the two apart, `is` aside."""
    if first is second:
        return True
    kind = type(first)
    if kind is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same_constant, first, second))
    if kind is float or kind is complex:
        return repr(first) == repr(second)
    if isinstance(first, np.generic):
        return bool(first.tobytes() == second.tobytes())
    return (kind in ATOMS or kind in BOUND_METHODS or isinstance(first, np.dtype)) and bool(first == second)
