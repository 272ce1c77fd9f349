"""The schema of a value: all that is fixed about it while tracing."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar, final

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import INT64, DType
from branchwise.core import structures, symbolic
from branchwise.core.aliasing import Life, Origin
from branchwise.core.numbers import Number
from branchwise.core.places import Items
from branchwise.core.scalar_schemas import Scalar, are_alike
from branchwise.core.storage import Packing, Sharing
from branchwise.core.structures import ATOMS, Blueprint
from branchwise.core.symbolic import ABSENT, Choice, Member, Mismatch, Roster, Symbolic, Text
from branchwise.core.tensor import Tensor, type_name

# Beside the numbers of the arguments that a container may be: an object that the call stored outside, and
# one that it made and may return twice.
PUBLISHED, NUMBERED = -1, -2


class Same:
    """Always this object, which is a constant or is older than the join."""

    def __init__(self, value: object) -> None:
        self.value = value


@dataclass(eq=False)
class Array:
    dtype: DType
    dims: tuple[int, ...]
    sharing: Sharing
    layout: int = 0
    read_only: bool = False
    is_storage: bool = False  # The contents of an existing storage, and not a new array.
    packing: Packing | None = None  # If set, the leaf holds the elements' bytes.
    lock: bool | None = False  # As `Tensor.lock`.
    flags_lock: bool = False  # Whether a second leaf tells that, where it is `None`.

    @property
    def has_lock_leaf(self) -> bool:
        return self.lock is None and self.flags_lock


@dataclass(eq=False)
class Record:
    blueprint: Blueprint
    items: tuple[Schema | None, ...]
    is_ordered: bool = True  # If not, it has a leaf for each key's rank.
    real: frozenset[int] = frozenset()  # The outside objects that it may be. If any, it has a handle.
    origins: frozenset[Origin] = frozenset()  # Only a hint for another attempt, so it may grow in place.


@final
class Many:
    """The schema of a `Run`."""

    def __init__(self, item: Schema | None) -> None:
        self.item = item


class Options:
    def __init__(self, schemas: tuple[Schema, ...]) -> None:
        self.schemas = schemas


class Broken:
    def __init__(self, mismatch: Mismatch) -> None:
        self.mismatch = mismatch


# `None` is the schema of a dead value, and merges with anything.
Schema: TypeAlias = Same | Scalar | Array | Record | Many | Options | Broken
_Comparison: TypeAlias = Callable[[Schema | None, Schema | None], bool]
_Found = TypeVar("_Found")

LIST_CONTENTS = Blueprint("contents", list)
_IGNORED = {"items": (), "origins": ()}


class Mode(enum.Enum):
    STRICT = enum.auto()  # The user's join: signatures must match, and a number takes the other side's type.
    LOOSE = enum.auto()  # Signatures that differ stay options.
    WIDENING = enum.auto()  # And a NumPy scalar takes a wider one's type, as a number does.
    EXACT = enum.auto()  # As `LOOSE`, but numbers and containers stay what they are.


def parts_of(value: object) -> tuple[Blueprint, tuple[object, ...]] | None:
    if type(value) is not Items:
        return structures.take_apart(value)
    return (LIST_CONTENTS if value.keys is None else Blueprint("contents", dict, value.keys)), value


def parts_as(schema: Record, value: object) -> tuple[Blueprint, tuple[object, ...]] | None:
    """Like `parts_of`, but an object is its position in the schema's roster, if it has one there."""
    if schema.blueprint.kind == "member" and id(value) in schema.blueprint.extra.positions:
        return schema.blueprint, (schema.blueprint.extra.positions[id(value)],)
    return parts_of(value)


def member_of(roster: Roster) -> Record:
    return Record(Blueprint("member", Member, extra=roster), (Scalar(INT64, True),))


def is_keyed(blueprint: Blueprint) -> bool:
    return blueprint.is_keyed or blueprint.type is dict


def same_kind(first: Blueprint, second: Blueprint) -> bool:
    return first.kind == second.kind and first.type is second.type and first.extra == second.extra


def options_of(schema: Schema | None) -> tuple[Schema, ...]:
    if schema is None:
        return ()
    return schema.schemas if type(schema) is Options else (schema,)


def may_be_absent(schema: Schema | None) -> bool:
    return any(type(option) is Same and option.value is ABSENT for option in options_of(schema))


def describe(schema: Schema | None) -> str:
    """Return a schema as an error message shows it."""
    if isinstance(schema, Same):
        value = schema.value
        if isinstance(value, (Tensor, np.ndarray, np.generic)):
            return type_name(value.dtype, value.dims if isinstance(value, Tensor) else value.shape)
        if isinstance(value, Number):
            return f"a Python {value.type.__name__}"
        if value is ABSENT:
            return "absent"
        return repr(value)[:40] if type(value) in ATOMS else f"a {type(value).__name__}"
    if isinstance(schema, Scalar):
        return f"a Python {schema.type.__name__}" if schema.is_weak else type_name(schema.dtype, ())
    if isinstance(schema, Array):
        return type_name(schema.dtype, schema.dims)
    if isinstance(schema, Record):
        if schema.blueprint.type is Text:
            return "a str"
        if schema.blueprint.type is Member:
            return f"a {schema.blueprint.extra.kind.__name__}"
        items = ", ".join(map(describe, schema.items[:4])) + (", ..." if len(schema.items) > 4 else "")
        return f"a {schema.blueprint.type.__name__} of ({items})"
    if isinstance(schema, Options):
        return " or ".join(map(describe, schema.schemas))
    return f"any number of {describe(schema.item)}" if isinstance(schema, Many) else "unknown"


def children(schema: Schema | None) -> tuple[Schema | None, ...]:
    if type(schema) is Record:
        return schema.items
    if type(schema) is Options:
        return schema.schemas
    return (schema.item,) if type(schema) is Many else ()


def rewrite(schema: Schema | None, on_child: Callable[[Any], Any], on_array: Callable[[Array], Array]) -> Any:
    """Map a schema's children, or the schema itself if it is an array. One that does not change is kept."""
    if type(schema) is Array:
        return on_array(schema)
    changed = tuple(map(on_child, children(schema)))
    if all(map(operator.is_, changed, children(schema))):
        return schema
    if type(schema) is Record:
        return replace(schema, items=changed)
    return Options(changed) if type(schema) is Options else Many(changed[0])


def find(schema: Schema | None, kind: type[_Found]) -> _Found | None:
    if isinstance(schema, kind):
        return schema
    return next((found for child in children(schema) if (found := find(child, kind))), None)


def constants_in(schema: Schema | None) -> Iterator[object]:
    if type(schema) is Same:
        yield schema.value
    for child in children(schema):
        yield from constants_in(child)


def is_broken(schema: Schema | None) -> bool:
    return find(schema, Broken) is not None


def same_leaves(first: Schema | None, second: Schema | None, on_children: _Comparison | None = None) -> bool:
    """Whether values of the two schemas flatten alike, sizes aside."""
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is Same and type(second) is Same:
        return structures.same_constant(first.value, second.value)
    if type(first) is Scalar and type(second) is Scalar:
        mine, theirs = (first, *first.flagged), (second, *second.flagged)
        return len(mine) == len(theirs) and all(map(are_alike, mine, theirs))
    if type(first) is Array and type(second) is Array:
        is_alike = first.packing == second.packing and first.has_lock_leaf == second.has_lock_leaf
        return is_alike and (first.dtype, len(first.dims)) == (second.dtype, len(second.dims))
    if type(first) is Record and vars(first) | _IGNORED != vars(second) | _IGNORED:
        return False
    parts, others = children(first), children(second)
    return len(parts) == len(others) and all(map(on_children or same_leaves, parts, others))


class Run(Symbolic):
    """Inside a list or tuple: any number of items of one schema, as one engine list per leaf."""

    __slots__ = ("life", "lists", "schema")
    description = "the length of this list"

    def __init__(self, schema: Schema | None, lists: tuple[Value, ...], life: Life) -> None:
        self.schema = schema
        self.lists = lists
        self.life = life

    def __repr__(self) -> str:
        return "<any number of items>"


def is_ragged(items: Iterable[object]) -> bool:
    """Whether it takes a run to know how many of these items there are."""
    kinds = set(map(type, items))
    return Run in kinds or (Choice in kinds and any(map(symbolic.may_be_absent, items)))
