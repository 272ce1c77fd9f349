"""Merges the schemas of two values into one that both fit, which is how a join is typed."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Hashable, Iterable
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from branchwise.base.dtypes import DTYPE_CODES
from branchwise.base.records import is_structured
from branchwise.core import places, samples, scalar_schemas, sites, structures
from branchwise.core.aliasing import Life
from branchwise.core.numbers import Number
from branchwise.core.operands import lift
from branchwise.core.scalar_schemas import Scalar, scalar_schema
from branchwise.core.schemas import (
    Array,
    Broken,
    Many,
    Mode,
    Options,
    Record,
    Run,
    Same,
    Schema,
    constants_in,
    describe,
    find,
    is_keyed,
    may_be_absent,
    member_of,
    options_of,
    parts_of,
    rewrite,
    same_kind,
    same_leaves,
)
from branchwise.core.storage import Contents, Sharing
from branchwise.core.structures import ATOMS, Blueprint
from branchwise.core.symbolic import ABSENT, DEAD, Choice, Mismatch, Text, Thunk, alternatives
from branchwise.core.tensor import Numeric, Tensor
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.flow import sharing
from branchwise.trace.state.handles import real_objects
from branchwise.trace.state.tracer import Tracer

_MAX_DEPTH = 64
_FEW_OPTIONS = 8
_ABSENT = Same(ABSENT)
_LISTABLE = frozenset({bool, int, float, str, type(None), tuple, Number, Run})


class Joiner:
    """Merges schemas for one branch or loop, which began at `start`."""

    turn = "pass of this loop"

    def __init__(
        self, trace: Tracer, site: sites.Site, start: int, mode: Mode, *, is_loop: bool = False
    ) -> None:
        self.trace = trace
        self.site = site
        self.start = start
        # A library's users cannot make its sides match. A loop that is rolled on trial may yet settle.
        is_lenient = mode is Mode.STRICT and sites.in_library(site) and not (is_loop and trace.speculating)
        self.mode = Mode.LOOSE if is_lenient else mode
        self.is_loop = is_loop
        self.keeps_identity = mode is Mode.EXACT or sites.key_of(site) in trace.hints.distinct
        self.keeps_arrays = sites.key_of(site) in trace.hints.unmerged

    def schema_of(self, value: object, depth: int = 0) -> Schema | None:
        if value is DEAD:
            return None
        if type(value) in ATOMS:
            return Same(value)
        if type(value) is Tensor or type(value) is Number:
            return Same(value) if value.born < self.start else self._open_tensor(value)
        if type(value) is Contents:
            return Array(value.value.dtype, value.value.shape, value.sharing, is_storage=True)
        if type(value) is Run:
            return Many(self._lasting(value.schema) if self.is_loop else value.schema)
        if type(value) is Mismatch:
            return Broken(value)
        if depth > _MAX_DEPTH:
            return self.broken(
                "a structure made here is too deep, or contains itself.", "Make it beforehand."
            )
        if type(value) is Choice:
            merged: Schema | None = None
            for each in self._batched([self.schema_of(option, depth + 1) for _, option in value.options]):
                merged = self._merge_options(merged, each, "", check=False)
            return merged
        if isinstance(value, np.ndarray):
            return Same(value)
        life = self.trace.life_of(value)
        parts = parts_of(value) if life is None or life.born >= self.start else None
        if parts is None and self.is_loop and self._is_of_this_pass(value):
            return self.broken(
                f"{structures.kind_of(value)} that one {self.turn} makes is used outside it.",
                "Make it beforehand, or again where it is used.",
                functools.partial(self._outlive_pass, value),
            )
        if parts is None or (life is None and parts[0].is_mutable):
            return Same(self.trace.outside.canonical(value))
        return self._record(value, *parts, depth)

    def _record(self, value: object, blueprint: Blueprint, items: tuple[object, ...], depth: int) -> Record:
        record = Record(blueprint, self._item_schemas(blueprint, items, depth))
        record.is_ordered = places.key_ranks(self.trace, value) is None
        if blueprint.is_mutable:
            record.real = real_objects(self.trace, value)
            record.origins = life.origins if (life := self.trace.life_of(value)) else frozenset()
        return record

    def _item_schemas(
        self, blueprint: Blueprint, items: tuple[object, ...], depth: int
    ) -> tuple[Schema | None, ...]:
        """In a loop, a long sequence of known numbers becomes a run, and not a value for each."""
        if blueprint.is_sequence and (self.is_loop or self.trace.loop_starts):
            chosen = samples.of(items)
            if chosen is not items and all(type(each) in _LISTABLE for each in chosen):
                many = self.many([self.schema_of(each, depth + 1) for each in chosen], "a list")
                if type(many) is Many:
                    return (many,)
        self.trace.spend(1 + len(items))
        return tuple(self.schema_of(item, depth + 1) for item in items)

    def _lasting(self, item: Schema | None) -> Schema | None:
        """Return the schema of a run's items, unless it names an object that ends with this pass."""
        for value in constants_in(item):
            if type(schema := self.schema_of(value)) is Broken:
                return schema
            if type(value) is list and (life := self.trace.life_of(value)) and life.born >= self.start:
                return self.broken(
                    "a list of run-time length holds an object that has another name too.",
                    "Add a copy of it.",
                    functools.partial(sharing.share, self.trace, life.origins),
                )
        return item

    def _outlive_pass(self, value: object) -> None:
        life = self.trace.life_of(value)
        if type(value) is sharing.SharedStore:
            sharing.outlive_pass(self.trace, value)
        elif life is not None and type(value) in (set, frozenset, collections.deque):
            sharing.polyfill(self.trace, [life])

    def _is_of_this_pass(self, value: Any) -> bool:
        """Whether each pass makes this object anew, or the one whose method it is."""
        owner = value.__self__ if type(value) in structures.BOUND_METHODS else value
        return any(life and life.born >= self.start for life in map(self.trace.life_of, (value, owner)))

    def _open_tensor(self, value: Numeric) -> Schema | None:
        if type(value) is Number or (storage := value.storage) is None:
            return scalar_schema(value)
        shared = Sharing.MAYBE if storage.may_be_shared else Sharing.NEVER
        shared = Sharing.ALWAYS if storage.life.is_shared else shared
        schema = Array(value.dtype, value.dims, shared, value.layout, value.read_only, packing=value.packing)
        schema.lock = lock if isinstance(lock := value.lock, bool) else None
        schema.flags_lock = self.trace.hints.flags_locks
        return schema

    def must_keep(self, life: Life) -> bool:
        """Whether this join is to keep a container apart from others."""
        return self.keeps_identity

    def may_copy(self, value: object) -> bool:
        """Whether a container from before the join may be merged into a copy, giving up its identity."""
        if isinstance(value, Stored):
            return all(
                type(store) is not Store or self.may_copy(store) for store in alternatives(value.store)
            )
        if type(value) is Store:
            return all(map(self.may_copy, (value.pool, value.keys, value.values)))
        life = self.trace.life_of(value)
        if life is None or self.must_keep(life) or life.last_write >= self.start or life.is_published:
            return False
        if self.trace.outside.origins.get(id(value), ("object",))[0] != "object":
            return False
        return isinstance(value, (list, dict)) or structures.is_dataclass_instance(value)

    def opened(self, schema: Schema) -> Schema:
        """Return a schema that other values of the same type fit, where there is one."""
        if type(schema) is not Same:
            return schema
        value = schema.value
        if isinstance(value, np.ndarray) and (value.dtype in DTYPE_CODES or is_structured(value.dtype)):
            value = lift(value)
        if type(value) is Tensor:
            return schema if self.keeps_arrays and value.is_array else self._open_tensor(value) or schema
        if (roster := self.trace.hints.rosters.get(type(value))) and self.trace.outside.is_outside(value):
            self.trace.enlist([value])
            return member_of(roster)
        if self.may_copy(value) and (parts := parts_of(value)):
            is_linked = parts[0].kind == "object" and type(value) in map(type, parts[1])
            if is_linked and len(self.trace.outside.argument_locations) > sharing.MOST_TOLD_APART:
                self.trace.enlist([value])  # A copy would be as large as all that it leads to.
            return self._record(value, *parts, 0)
        return scalar_schemas.narrowest_schema(value) or schema

    def broken(self, problem: str, fix: str, remedy: Thunk | None = None) -> Broken:
        return Broken(Mismatch(self.site, problem, fix, remedy))

    def merge(self, first: Schema | None, second: Schema | None, name: str) -> Schema | None:
        """Return a schema that both fit: `first` itself if it will do."""
        if second is None or first is second or type(first) is Broken:
            return first
        if first is None:
            return self._outlasting(second)
        if type(first) is Scalar and type(second) is Scalar and scalar_schemas.are_alike(first, second):
            return scalar_schemas.widened(first, second)  # The commonest case by far.
        # In a recursion the base case often differs, and its test may have been known until it was rolled.
        is_strict = self.mode is Mode.STRICT and not self.trace.activations.bodies
        return self._merge_options(first, second, name, check=is_strict)

    def _merge_options(
        self, first: Schema | None, second: Schema | None, name: str, *, check: bool
    ) -> Schema | None:
        merged = list(options_of(first))
        # Many objects that merge with nothing but themselves are found by their ids, and not pair by pair.
        is_wide = len(merged) + len(options_of(second)) > _FEW_OPTIONS
        apart = {key for each in merged if (key := self._identity(each))} if is_wide else set()
        if apart:
            self.trace.spend(len(apart))
        positions = [at for at, each in enumerate(merged) if not apart or not self._identity(each)]
        for option in options_of(second):
            if type(option) is Broken:
                return option
            key = self._identity(option) if is_wide else None
            if key in apart:
                continue
            for position in () if key else self._likeliest_first(merged, positions, option):
                existing = merged[position]
                result = self._merge_alike(existing, option, name, exact=not name)
                if result is not None:
                    merged[position] = result
                    break
            else:
                if check and (clash := self._clash(first, second, option, name)):
                    return clash
                if key:
                    apart.add(key)
                else:
                    positions.append(len(merged))
                merged.append(self._outlasting(option) if name else option)
        if len(merged) > sharing.MOST_TOLD_APART:
            self.trace.enlist(each.value for each in merged if type(each) is Same)
            sharing.require_few_objects(len(apart))
        merged = self._without_duplicates(merged, name)
        if broken := next((schema for schema in merged if type(schema) is Broken), None):
            return broken
        if len(merged) == len(options_of(first)) and all(map(operator.is_, merged, options_of(first))):
            return first
        return merged[0] if len(merged) == 1 else Options(tuple(merged))

    def _identity(self, schema: Schema) -> int | None:
        """Return the id of the object that a schema always is, if no other object could merge with it."""
        if type(schema) is not Same:
            return None
        kind = type(schema.value)
        has_identity = kind in (list, dict, FunctionType) or structures.is_record_type(kind)
        return id(schema.value) if has_identity and self.opened(schema) is schema else None

    def _batched(self, schemas: list[Schema | None]) -> list[Schema | None]:
        """Gather the objects that merge with nothing. Added one by one, they take quadratic time."""
        if len(schemas) <= _FEW_OPTIONS:
            return schemas
        apart = {key: each for each in schemas if each and (key := self._identity(each))}
        if len(apart) <= _FEW_OPTIONS:
            return schemas
        others = [each for each in schemas if type(each) is not Same or id(each.value) not in apart]
        return [*others, Options(tuple(apart.values()))]

    def _likeliest_first(self, schemas: list[Schema], positions: list[int], option: Schema) -> list[int]:
        """Order some schemas' positions. A scalar goes with one of its own type rather than change a type."""
        if len(positions) > 1 and (scalar := _as_scalar(option)):
            return sorted(positions, key=lambda at: not _has_type_of(schemas[at], scalar))
        return positions

    def _without_duplicates(self, options: list[Schema], name: str) -> list[Schema]:
        """Merge the options that opening has made alike, since a value could not tell which is its own."""
        kept: list[Schema] = []
        for option in options:
            for position, existing in enumerate(kept) if type(option) in (Array, Record) else ():
                if type(option) is type(existing) and (
                    merged := self._merge_alike(existing, option, name, exact=False)
                ):
                    kept[position] = merged
                    break
            else:
                kept.append(option)
        return kept

    def _merge_alike(self, first: Schema, second: Schema, name: str, *, exact: bool) -> Schema | None:
        """Merge two schemas into one that is no `Options`, or return `None` if they are too different."""
        self.trace.spend(1)
        if type(first) is Broken or (type(first) is Same and same_leaves(first, second)):
            return first
        if exact and (
            type(first) is Same and not scalar_schema(first.value) and type(first.value) is not Tensor
        ):
            return None
        first, second = self.opened(first), self.opened(second)
        if type(first) is Scalar and type(second) is Scalar:
            return self._merge_scalars(first, second, exact=exact)
        if type(first) is Array and type(second) is Array:
            return _merge_arrays(first, second)
        if type(first) is Many and type(second) is Many:
            item = self.merge(first.item, second.item, name or "an item")
            return first if item is first.item else self.many([item], name)
        if type(first) is Record and type(second) is Record and same_kind(first.blueprint, second.blueprint):
            merge = self._merge_keyed if is_keyed(first.blueprint) else self._merge_sequences
            merged = merge(first, second, name or "a value")
            merged.origins = first.origins | second.origins
            real = first.real | second.real
            return merged if merged.real == real else replace(merged, real=real)
        return None

    def _merge_scalars(self, first: Scalar, second: Scalar, *, exact: bool) -> Scalar | None:
        if scalar_schemas.are_alike(first, second):
            return scalar_schemas.widened(first, second)
        if exact or self.mode is Mode.EXACT:
            return None
        for kept, other in ((first, second), (second, first)):
            if scalar_schemas.adopts(other, kept, even_if_strong=self.mode is Mode.WIDENING):
                return scalar_schemas.widened(kept, other)
        return None

    def _merge_keyed(self, first: Record, second: Record, name: str) -> Record:
        mine = dict(zip(first.blueprint.keys, first.items, strict=True))
        theirs = dict(zip(second.blueprint.keys, second.items, strict=True))
        keys = _interleaved(first.blueprint.keys, second.blueprint.keys)
        blueprint = first.blueprint._replace(keys=keys)
        naming = blueprint._replace(kind="dict") if blueprint.kind == "contents" else blueprint
        items = tuple(
            self.merge(
                mine.get(key, _ABSENT), theirs.get(key, _ABSENT), structures.child_name(name, naming, at)
            )
            for at, key in enumerate(keys)
        )
        in_order = blueprint.kind == "object" or [key for key in keys if key in theirs] == list(theirs)
        is_ordered = first.is_ordered and second.is_ordered and in_order
        if (
            is_ordered == first.is_ordered
            and len(items) == len(mine)
            and all(map(operator.is_, items, first.items))
        ):
            return first
        return Record(blueprint, items, is_ordered)

    def _merge_sequences(self, first: Record, second: Record, name: str) -> Record:
        length = max(len(first.items), len(second.items))
        mine = first.items + (_ABSENT,) * (length - len(first.items))
        theirs = second.items + (_ABSENT,) * (length - len(second.items))
        for item in first.items:
            if type(item) is Many and type(item.item) is Broken:
                return first if len(first.items) == 1 else Record(first.blueprint, (item,))
        runs_align = all((type(a) is Many) == (type(b) is Many) for a, b in zip(mine, theirs, strict=True))
        if not runs_align or (self.is_loop and len(first.items) != len(second.items)):
            many = self.many(first.items + second.items, name)
            if type(many) is Many:
                if (
                    len(first.items) == 1
                    and type(only := first.items[0]) is Many
                    and _equal(only.item, many.item)
                ):
                    return first
                return Record(first.blueprint, (many,))
            has_grown = len(second.items) > len(first.items) and any(map(may_be_absent, first.items))
            if not runs_align or has_grown:
                return Record(first.blueprint, (Many(many),))  # Its length can still be known.
        items = tuple(
            self.merge(a, b, structures.child_name(name, first.blueprint, at))
            for at, (a, b) in enumerate(zip(mine, theirs, strict=True))
        )
        if length == len(first.items) and all(map(operator.is_, items, first.items)):
            return first
        return Record(first.blueprint, items)

    def many(self, slots: Iterable[Schema | None], name: str) -> Many | Broken:
        """Return the schema of a `Run` that can hold the items of all these slots."""
        merged: Schema | None = None
        was_loop, self.is_loop = self.is_loop, False
        for slot in self._batched(list(slots)):
            item: Schema | None = None  # What one slot may be has been joined already, and so cannot clash.
            options = options_of(slot.item if type(slot) is Many else slot)
            for option in self._batched(
                [self._storable(each) for each in options if not may_be_absent(each)]
            ):
                item = self._merge_options(item, option, f"{name}[i]", check=False)
            merged = self.merge(merged, item, f"{name}[i]")
            if type(slot) is Many and _equal(merged, slot.item):
                merged = slot.item
        self.is_loop = was_loop
        if broken := find(merged, Broken):
            return broken
        if sharing.is_nested(merged):
            return self.broken(
                f"`{name}` has a run-time length, and so does a sequence among its items.",
                "Make the inner ones with `list(...)`, or turn them into arrays, before adding them.",
                functools.partial(self._share_items, merged),
            )
        sharing.polyfill_items(self.trace, merged)
        if self.trace.hints.shared:
            sharing.share_items(self.trace, merged, if_nested=False)
        return Many(merged)

    def _share_items(self, item: Schema | None) -> None:
        if not sharing.prefers_unrolling(self.trace):
            sharing.share_items(self.trace, item, if_nested=True)

    def _storable(self, schema: Any) -> Any:
        """Open every level, since each item of a run has values of its own."""
        schema = schema and self.opened(schema)
        is_tuple = type(schema) is Record and schema.blueprint.type is tuple
        if is_tuple and len(schema.items) > 1 and Many in map(type, schema.items):
            schema = Record(schema.blueprint, (self.many(schema.items, "a tuple"),))
        return rewrite(schema, self._storable, _without_symbols)

    def _outlasting(self, schema: Schema) -> Schema:
        """Forget the sizes that belong to one pass of a loop."""
        result: Schema = rewrite(schema, self._outlasting, _without_symbols) if self.is_loop else schema
        return result

    def _clash(self, first: Schema | None, second: Schema | None, option: Schema, name: str) -> Broken | None:
        option = self.opened(option)
        if not _family(option):
            return None
        mine, theirs = (
            list(itertools.islice(filter(_family, map(self.opened, options_of(side))), 2))
            for side in (first, second)
        )
        if len(mine) != 1 or len(theirs) != 1 or _may_coexist(mine[0], option):
            return None
        before, after = describe(mine[0]), describe(option)
        if self.is_loop:
            problem = f"`{name}` is {before} when a pass of this loop starts, and {after} when it ends."
        elif name.endswith("[i]"):
            problem = f"`{name[:-3]}` has a run-time length, and items that differ: {before} and {after}."
        else:
            problem = f"`{name}` is {before} if this test holds, and {after} if it does not."
        kinds = [getattr(schema, "dtype", None) for schema in (mine[0], option)]
        if kinds[0] is None or kinds[1] is None:
            fix = "Give both the same nesting, or use two variables. `None` may stand for a missing value."
        elif kinds[0] != kinds[1]:
            fix = f"Give both one dtype, for example with `.astype(np.{np.result_type(*kinds)})`."
        else:
            fix = "Give both one rank, for example with `keepdims=True`, `[None]` or `np.broadcast_to`."
        return self.broken(problem, fix)


def _interleaved(first: tuple[Hashable, ...], second: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """Return all the keys in `first`'s order, with each new one where `second` has it."""
    known = set(first)
    before: dict[Hashable, list[Hashable]] = {}
    new: list[Hashable] = []
    for key in second:
        if key in known:
            before[key], new = new, []
        else:
            new.append(key)
    return (*(key for anchor in first for key in (*before.get(anchor, ()), anchor)), *new)


def _merge_arrays(first: Array, second: Array) -> Array | None:
    if first.dtype != second.dtype or len(first.dims) != len(second.dims):
        return None
    if first.packing and second.packing and first.packing != second.packing:
        return None
    merged = Array(
        first.dtype,
        tuple(a if a == b else -1 for a, b in zip(first.dims, second.dims, strict=True)),
        first.sharing if first.sharing is second.sharing else Sharing.MAYBE,
        max(first.layout, second.layout),
        first.read_only or second.read_only,
        first.is_storage,
        first.packing or second.packing,
        first.lock if first.lock is second.lock else None,
        first.flags_lock,
    )
    return first if _equal(first, merged) else merged


def _as_scalar(schema: Schema) -> Scalar | None:
    if type(schema) is Same:
        return scalar_schema(schema.value)
    return schema if type(schema) is Scalar else None


def _has_type_of(schema: Schema, scalar: Scalar) -> bool:
    own = _as_scalar(schema)
    return own is not None and scalar_schemas.are_alike(own, scalar)


def _without_symbols(schema: Array) -> Array:
    if min(schema.dims, default=0) >= -1:
        return schema
    return replace(schema, dims=tuple(max(size, -1) for size in schema.dims))


def _equal(first: Schema | None, second: Schema | None) -> bool:
    if type(first) is Array and type(second) is Array:
        return vars(first) == vars(second)
    if type(first) is Scalar and type(second) is Scalar:
        return scalar_schemas.are_equal(first, second)
    return same_leaves(first, second, _equal)


def _family(schema: Schema) -> str | type | None:
    """Return what kind of thing the signature rule takes a schema for, or `None` if it goes with anything."""
    if type(schema) is Scalar:
        return "number" if schema.is_weak else "tensor"
    if type(schema) is Array:
        return "tensor"
    if type(schema) is Record:
        kind = schema.blueprint.type
    elif type(schema) is Same:
        kind = type(schema.value)
    else:
        return None
    if kind is str or kind is Text:
        return str
    return kind if issubclass(kind, (tuple, list, dict)) else None


def _may_coexist(first: Schema, second: Schema) -> bool:
    families = {_family(first), _family(second)}
    if families == {"tensor"}:
        dtypes = {getattr(schema, "dtype", None) for schema in (first, second)}
        return len(dtypes) == 1 and not any(getattr(schema, "dims", ()) for schema in (first, second))
    if len(families) == 1 or families == {"tensor", "number"}:
        return True
    return "tensor" in families and any(map(_is_empty_sequence, (first, second)))


def _is_empty_sequence(schema: Schema) -> bool:
    if type(schema) is Same:
        return type(schema.value) is list and not schema.value
    return type(schema) is Record and schema.blueprint.is_sequence and not schema.items
