"""The form of a value: all that is fixed about it while tracing."""

from __future__ import annotations

import enum
import operator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from branchwise.trace import sites, structures
from branchwise.trace.context import Trace
from branchwise.trace.numbers import Number
from branchwise.trace.places import Items
from branchwise.trace.scalar_forms import Scalar as Scalar
from branchwise.trace.scalar_forms import are_alike
from branchwise.trace.scalar_forms import scalar_form as scalar_form
from branchwise.trace.storage import Sharing
from branchwise.trace.structures import ATOMS, Blueprint
from branchwise.trace.symbolic import ABSENT, Mismatch, Text
from branchwise.trace.tensor import Tensor, type_name

# Beside the numbers of the arguments that a container may be: an object that the call stored outside, and
# one that it made and may return twice.
PUBLISHED, NUMBERED = -1, -2


class Same:
    """Always this object, which is a constant or is older than the join."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Array:
    def __init__(
        self,
        dtype: np.dtype[Any],
        dims: tuple[int, ...],
        sharing: Sharing,
        layout: int = 0,
        read_only: bool = False,
        is_storage: bool = False,
    ) -> None:
        self.dtype = dtype
        self.dims = dims
        self.sharing = sharing
        self.layout = layout
        self.read_only = read_only
        self.is_storage = is_storage  # The contents of an existing storage, and not a new array.


class Record:
    def __init__(
        self,
        blueprint: Blueprint,
        items: tuple[Form | None, ...],
        is_ordered: bool = True,
        real: frozenset[int] = frozenset(),
    ) -> None:
        self.blueprint = blueprint
        self.items = items
        self.is_ordered = is_ordered  # If not, it has a leaf for each key's rank.
        self.real = real  # The outside objects that it may be. If any, it has a handle.


class Many:
    """The form of a `Run`."""

    def __init__(self, item: Form | None) -> None:
        self.item = item


class Options:
    def __init__(self, forms: tuple[Form, ...]) -> None:
        self.forms = forms


class Broken:
    def __init__(self, mismatch: Mismatch) -> None:
        self.mismatch = mismatch


# `None` is the form of a dead value, and merges with anything.
Form: TypeAlias = Same | Scalar | Array | Record | Many | Options | Broken
_Altered = TypeVar("_Altered", Array, Record)

LIST_CONTENTS = Blueprint("contents", list)


class Mode(enum.Enum):
    STRICT = enum.auto()  # The user's join: signatures must match, and a number takes the other side's type.
    LOOSE = enum.auto()  # Signatures that differ stay options.
    WIDENING = enum.auto()  # And a NumPy scalar takes a wider one's type, as a number does.
    EXACT = enum.auto()  # As `LOOSE`, but numbers and containers stay what they are.


def altered(form: _Altered, **changes: Any) -> _Altered:
    """Return a copy of a form with some of its fields changed."""
    return type(form)(**vars(form) | changes)


def parts_of(value: Any) -> tuple[Blueprint, tuple[Any, ...]] | None:
    if type(value) is not Items:
        return structures.take_apart(value)
    return (LIST_CONTENTS if value.keys is None else Blueprint("contents", dict, value.keys)), value


def real_objects(trace: Trace, container: Any) -> frozenset[int]:
    """Return the real objects that a container of the trace may be."""
    life = trace.life_of(container)
    if life is not None and life.is_published:
        return frozenset({PUBLISHED})
    origin = trace.outside.origins.get(id(container))
    if origin is not None and origin[0] == "object":
        return frozenset({origin[1]})
    if id(container) in trace.handles:
        return trace.handles[id(container)][1]
    is_numbered = life is not None and sites.key_of(life.site) in trace.hints.numbered
    return frozenset({NUMBERED} if is_numbered else ())


def is_keyed(blueprint: Blueprint) -> bool:
    return blueprint.is_keyed or blueprint.type is dict


def same_kind(first: Blueprint, second: Blueprint) -> bool:
    return first.kind == second.kind and first.type is second.type and first.extra == second.extra


def options_of(form: Form | None) -> tuple[Form, ...]:
    if form is None:
        return ()
    return form.forms if type(form) is Options else (form,)


def may_be_absent(form: Form | None) -> bool:
    return any(type(option) is Same and option.value is ABSENT for option in options_of(form))


def describe(form: Form | None) -> str:
    """Return a form as an error message shows it."""
    if isinstance(form, Same):
        value = form.value
        if isinstance(value, (Tensor, np.ndarray, np.generic)):
            return type_name(value.dtype, value.dims if isinstance(value, Tensor) else value.shape)
        if isinstance(value, Number):
            return f"a Python {value.type.__name__}"
        if value is ABSENT:
            return "absent"
        return repr(value)[:40] if type(value) in ATOMS else f"a {type(value).__name__}"
    if isinstance(form, Scalar):
        return f"a Python {form.type.__name__}" if form.is_weak else type_name(form.dtype, ())
    if isinstance(form, Array):
        return type_name(form.dtype, form.dims)
    if isinstance(form, Record):
        if form.blueprint.type is Text:
            return "a str"
        items = ", ".join(map(describe, form.items[:4])) + (", ..." if len(form.items) > 4 else "")
        return f"a {form.blueprint.type.__name__} of ({items})"
    if isinstance(form, Options):
        return " or ".join(map(describe, form.forms))
    return f"any number of {describe(form.item)}" if isinstance(form, Many) else "unknown"


def children(form: Form | None) -> tuple[Form | None, ...]:
    if type(form) is Record:
        return form.items
    if type(form) is Options:
        return form.forms
    return (form.item,) if type(form) is Many else ()


def rewrite(form: Any, on_child: Any, on_array: Any) -> Any:
    """Map a form's children, or the form itself if it is an array. An unchanged form is returned as it is."""
    if type(form) is Array:
        return on_array(form)
    changed = tuple(map(on_child, children(form)))
    if all(map(operator.is_, changed, children(form))):
        return form
    if type(form) is Record:
        return altered(form, items=changed)
    return Options(changed) if type(form) is Options else Many(changed[0])


def find(form: Form | None, kind: type) -> Any:
    if type(form) is kind:
        return form
    return next((found for child in children(form) if (found := find(child, kind))), None)


def is_broken(form: Form | None) -> bool:
    return find(form, Broken) is not None


def same_leaves(first: Any, second: Any, on_children: Any = None) -> bool:
    """Whether values of the two forms flatten alike, sizes aside."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if kind is Same:
        return structures.same_constant(first.value, second.value)
    if kind is Scalar:
        mine, theirs = (first, *first.flagged), (second, *second.flagged)
        return len(mine) == len(theirs) and all(map(are_alike, mine, theirs))
    if kind is Array:
        return bool(first.dtype == second.dtype and len(first.dims) == len(second.dims))
    if kind is Record and vars(first) | {"items": ()} != vars(second) | {"items": ()}:
        return False
    parts, others = children(first), children(second)
    return len(parts) == len(others) and all(map(on_children or same_leaves, parts, others))
