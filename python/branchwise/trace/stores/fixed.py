"""Lays out a container whose items are known while tracing, so that a run-time key or index can read it.

Numbers become constant arrays, and hash tables are built at once. Containers from outside that it holds are
laid out too, in stores that nothing may change.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.base.dtypes import INT64, RealArray
from branchwise.base.index_items import INTEGER, START_TO_STOP
from branchwise.core import context, samples, scalar_schemas, schemas, structures
from branchwise.core.hints import Retry
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Many, Record, Run, Same, Schema, is_ragged
from branchwise.core.storage import Contents, Sharing
from branchwise.core.structures import Blueprint
from branchwise.core.symbolic import Symbolic, needs_value
from branchwise.polyfills import dicts, lists, sets, stores
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.flow import runs, sharing
from branchwise.trace.state.handles import of_arguments
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import keys, rosters, words

FEW = 8  # Up to this many items are told apart by branches.
_MOST_OPTIONS = 4
_STEPS_PER_OBJECT = 120  # To lay out an item that is no constant.
_STAND_INS: dict[type, type[Stored]] = {
    list: lists.List,
    set: sets.Set,
    frozenset: sets.FrozenSet,
    **dicts.BY_REAL_TYPE,
}


class Column:
    """Items that a run-time index can read. They are `arrays`, one for each leaf, if they are constants."""

    def __init__(
        self, schema: Schema | None, arrays: list[RealArray] | None, items: Sequence[object] = ()
    ) -> None:
        self.schema = schema
        self.arrays = arrays
        self.items = items
        self._constants: list[Value] = []

    def constants(self, trace: Tracer) -> list[Value]:
        self._constants = self._constants or [
            trace.constant(array, array.dtype) for array in self.arrays or ()
        ]
        return self._constants

    def as_run(self, trace: Tracer) -> Run:
        """The engine lifts the making of these lists out of loops."""
        if self.arrays is None:
            return runs.as_run(trace, self.items)
        made = [trace.emit("list_split", (constant,)) for constant in self.constants(trace)]
        return runs.new_run(trace, self.schema, made, list(self.items))


class FixedStore(Store):
    def __init__(self, pool: Value, columns: dict[str, Column], is_table: bool) -> None:
        self.pool = [Contents(pool, Sharing.NEVER)]
        self.columns = columns
        self.is_table = is_table


def give_up(trace: Tracer) -> NoReturn:
    """Start again without fixed stores, since the function needs the real containers."""
    trace.hints.lays_out_nests = False
    raise Retry


def require_unchanged(trace: Tracer) -> None:
    is_replayed = not trace.outside.in_bulk.isdisjoint(trace.replayed)
    if is_replayed or any(life.last_write >= 0 for life in trace.laid_out):
        give_up(trace)


def _remembered(trace: Tracer, holder: Any, use: str, make: Callable[[], Any]) -> Any:
    """Return `make()`, or what it gave when the container last held these very objects."""
    _, known, made = trace.layouts.get((id(holder), use), (None, (), None))
    parts = (*holder, *holder.values()) if isinstance(holder, dict) else tuple(holder)
    if made is None or len(known) != len(parts) or not all(map(operator.is_, known, parts)):
        made = make()
        trace.layouts[id(holder), use] = (holder, parts, made)
    return made


def is_elastic(item: object) -> bool:
    """Whether this is a container whose size depends on the run. A branch for each such takes many ops."""
    return isinstance(item, Stored) or (type(item) is list and Run in map(type, item))


def column_of(trace: Tracer, slots: Sequence[object]) -> Column | None:
    """Lay out the slots of a sequence, unless they differ too much."""
    if not slots or is_ragged(slots):
        return None
    return _remembered(trace, slots, "column", lambda: _column(trace, slots))  # type: ignore[no-any-return]


def table_of(trace: Tracer, real: Any) -> Stored | None:
    """Return a stand-in for a real dict or set, if its keys are numbers or tuples of them, all alike."""
    kind = _STAND_INS.get(type(real))
    contents = contents_of(trace, real)
    if kind is None or not contents:
        return None

    def make() -> Stored | None:
        laid_out = _store_of(trace, kind, [contents])
        return laid_out and _stand_in(trace, kind, laid_out[0], int(laid_out[1][0]))

    return _remembered(trace, contents, "table", make)  # type: ignore[no-any-return]


def values_of(trace: Tracer, table: dict[Any, object]) -> tuple[object, ...]:
    """Return a dict's values as one and the same tuple, so that they are laid out once."""
    return _remembered(trace, table, "values", lambda: tuple(table.values()))  # type: ignore[no-any-return]


def contents_of(trace: Tracer, real: Any) -> Any:
    """Like `Outside.contents`. But a copy of a set may have another order, so the set itself is better."""
    contents = trace.outside.contents(real)
    if type(real) is not set:
        return contents
    life = trace.lives[id(contents)][1]
    if life in trace.reordered:
        sharing.polyfill(trace, [life])
    return trace.outside.original_sets.get(id(contents), contents) if life.last_write < 0 else contents


def layout_of(items: set[Any] | frozenset[Any]) -> RealArray:
    return np.frombuffer(_engine.set_layout(items), np.int64)


def _stand_in(trace: Tracer, kind: type[Stored], store: Store, handle: int) -> Stored:
    made = object.__new__(kind)
    made.store, made.handle = store, handle
    trace.register(made, born=1)
    return made


def _column(trace: Tracer, items: Sequence[Any]) -> Column | None:
    if (constants := _constants(trace, items)) is not None:
        return constants
    if len(items) > samples.LONG and (records := _records(trace, items)) is not None:
        return records
    if samples.of(items) is items and len(items) * _STEPS_PER_OBJECT > trace.folding.at_stake:
        raise needs_value("which item this is", "a long sequence of objects")
    lives = [life for item in items if type(item) is list and (life := trace.life_of(item)) and life.born]
    sharing.share(trace, [origin for life in lives for origin in life.origins])
    many = runs.schema_for(trace, items)
    if type(many) is schemas.Broken and many.mismatch.remedy is not None:
        many.mismatch.remedy()
    if type(many) is not Many or _has_many_options(many.item):
        return None
    return Column(many.item, None, tuple(items))


def _records(trace: Tracer, items: Sequence[Any]) -> Column | None:
    """Lay out, field by field, passed dicts or dataclasses that hold constants under the same keys."""
    lives = [life for life in map(trace.life_of, items) if life and not life.born and life.last_write < 0]
    parts = list(filter(None, map(structures.take_apart, items))) if len(lives) == len(items) else []
    if len(parts) < len(items) or not trace.hints.lays_out_nests:
        return None
    blueprint = parts[0][0]
    if not blueprint.is_keyed or any(other != blueprint for other, _ in parts):
        return None
    fields = list(zip(*(values for _, values in parts), strict=True))
    if not all(structures.ATOMS.issuperset(map(type, field)) for field in fields):
        return None
    columns = [column for field in fields if (column := _constants(trace, field))]
    passed = of_arguments(trace, items)
    if len(columns) < len(fields) or passed is None:
        return None
    trace.laid_out += lives
    schema = Record(blueprint, tuple(column.schema for column in columns), real=passed[0])
    return Column(schema, [*(array for column in columns for array in column.arrays or ()), passed[1]], items)


def _holds_words(schema: Schema | None) -> bool:
    return type(schema) is Record and (
        schema.blueprint.kind == "text" or any(map(_holds_words, schema.items))
    )


def _has_many_options(schema: Schema | None) -> bool:
    is_wide = len(schemas.options_of(schema)) > _MOST_OPTIONS
    return is_wide or any(map(_has_many_options, schemas.children(schema)))


def _constants(trace: Tracer, items: Sequence[Any]) -> Column | None:
    """Lay out items that are all of one type: numbers, tuples of such items, or containers from outside."""
    kind, *others = kinds = set(map(type, items))
    if not kinds.isdisjoint(trace.hints.rosters):
        return _members(trace, items)
    if others or issubclass(kind, Symbolic):
        return None
    if (scalar := scalar_schemas.scalar_schema(items[0])) is not None:
        try:
            return Column(scalar, [np.array(items, scalar.dtype)])
        except OverflowError:
            return None
    if kind is str and words.are_wanted(trace, len(items)):
        word, positions = words.encoded(trace, items)
        return Column(word, [positions])
    if kind is tuple or structures.is_namedtuple(items[0]):
        if len(set(map(len, items))) > 1 or not items[0]:
            return None
        fields = [_constants(trace, field) for field in zip(*items, strict=True)]
        schema = Record(Blueprint("tuple", kind), tuple(field.schema for field in fields if field))
        arrays = [array for field in fields if field for array in field.arrays or ()]
        return Column(schema, arrays) if all(fields) else None
    return _nested(trace, kind, items) if kind in _STAND_INS and trace.hints.lays_out_nests else None


def _members(trace: Tracer, items: Sequence[Any]) -> Column | None:
    """Lay out objects that are all in rosters, and perhaps `None`."""
    if not all(item is None or rosters.is_listed(trace, item) for item in items):
        return None
    options: list[Schema] = []
    tests, positions = [], []
    for kind in dict.fromkeys(map(type, items)):
        tests.append(np.array([type(item) is kind for item in items]))
        roster = trace.hints.rosters.get(kind)
        options.append(Same(None) if roster is None else schemas.member_of(roster))
        if roster is not None:
            positions.append(np.array([roster.positions.get(id(item), 0) for item in items], INT64))
    return Column(
        schemas.Options(tuple(options)) if len(options) > 1 else options[0], [*tests[:-1], *positions]
    )


def _nested(trace: Tracer, real_type: type, containers: Sequence[Any]) -> Column | None:
    kind = _STAND_INS[real_type]
    ids = list(map(id, containers))
    distinct = dict(zip(ids, containers, strict=True))
    lives = [entry[1] for entry in map(trace.lives.get, distinct) if entry]
    if (real_type is not frozenset and any(life.born for life in lives)) or kind is dicts.DefaultDict:
        return None
    if real_type is dict and str in map(type, containers[0]):  # A table cannot be built of those.
        return None
    guarded = trace.outside.guard_in_bulk(tuple(distinct.values())) if len(lives) < len(distinct) else set()
    laid_out = _store_of(
        trace, kind, [each if key in guarded else contents_of(trace, each) for key, each in distinct.items()]
    )
    if laid_out is None:
        return None
    store, handles = laid_out
    shadows = (shadow for key, shadow in trace.outside.shadows.items() if key in distinct)
    trace.laid_out += [*lives, *(trace.lives[id(shadow)][1] for shadow in shadows)]
    positions = dict(zip(distinct, itertools.count()))
    schema = Record(Blueprint("object", kind, ("store", "handle")), (Same(store), Scalar(INT64, True)))
    return Column(schema, [handles[list(map(positions.__getitem__, ids))]])


def _store_of(trace: Tracer, kind: type[Stored], containers: list[Any]) -> tuple[Store, RealArray] | None:
    """Return a store of these containers, and their handles."""
    is_table, is_set = kind is not lists.List, issubclass(kind, sets.FrozenSet)
    if any(id(each) in trace.key_ranks for each in containers):
        return None
    parts = {"keys" if is_table else "values": list(itertools.chain.from_iterable(containers))}
    if is_table and not is_set:
        parts["values"] = [value for each in containers for value in each.values()]
    columns = {}
    for part, items in parts.items():
        if not items:
            continue
        column = None if is_ragged(items) else (_constants if part == "keys" else _column)(trace, items)
        if column is None:
            return None
        columns[part] = column
    numbers: list[RealArray] = []
    attributes: list[int] = []
    if "keys" in columns:
        if _holds_words(columns["keys"].schema):
            return None
        for array in columns["keys"].arrays or ():
            halves = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
            numbers += [half.astype(keys.widest(half.dtype)) for half in halves]
        key = keys.Key(trace, parts["keys"][0], set)
        is_alike = [each.dtype for each in key.inputs] == [array.dtype for array in numbers]
        if not is_alike or any(np.isnan(array).any() for array in numbers):
            return None
        attributes = key.attributes
    layouts = list(map(layout_of, containers)) if is_set else []
    pool, handles = _build(list(map(len, containers)), is_table, numbers, attributes, layouts)
    return FixedStore(trace.constant(pool), columns, is_table), handles


def _build(
    sizes: list[int],
    is_table: bool,
    numbers: list[RealArray],
    attributes: list[int],
    layouts: list[RealArray],
) -> tuple[RealArray, RealArray]:
    """Run a graph that makes containers of these sizes. Tables get keys, and sets their layouts too."""
    builder = _engine.Builder()
    emit, zero = builder.emit, builder.constant(0, INT64)
    bounds = builder.constant(np.cumsum([0, *sizes]), INT64)
    layout_bounds = builder.constant(np.cumsum([0, *map(len, layouts)]), INT64)
    order = builder.constant(stores.BY_CELL if layouts else stores.BY_ARRIVAL, INT64)
    columns = [builder.constant(array, array.dtype) for array in numbers]

    def item(vector: Value, position: Value) -> Any:
        return emit("index", (vector, position), (INTEGER,))

    def following(position: Value) -> Any:
        return emit("add", (position, builder.constant(1, INT64)))

    def repeat(
        start: Value, stop: Value, state: list[Value], step: Callable[..., list[Value]]
    ) -> list[Value]:
        body, first_test = builder.new_region(), emit("less", (start, stop))
        builder.enter(body)
        position = builder.carried(INT64, (), False)
        carried = [builder.carried(INT64, () if each.is_list else (-1,), each.is_list) for each in state]
        results = [following(position), *step(position, *carried)]
        next_test = emit("less", (results[0], stop))
        builder.leave()
        return list(builder.loop(body, first_test, [start, *state], next_test, results)[1:])

    def add_container(number: Value, pool: Value, handles: Value) -> list[Value]:
        start, stop = item(bounds, number), item(bounds, following(number))
        if not is_table:
            pool, handle = emit("row_new", (pool, emit("subtract", (stop, start))))
            return [pool, emit("list_append", (handles, handle))]

        def add_key(position: Value, pool: Value) -> list[Value]:
            key = [item(column, position) for column in columns]
            return [emit("table_insert", (pool, handle, *key), attributes)[0]]

        pool, handle = emit("table_new", (pool, order))
        if columns:
            (pool,) = repeat(start, stop, [pool], add_key)
        if layouts:
            ends = item(layout_bounds, number), item(layout_bounds, following(number))
            layout = emit(
                "index", (builder.constant(np.concatenate(layouts), INT64), *ends), (START_TO_STOP,)
            )
            pool = emit("table_arrange", (pool, handle, layout, builder.constant(1, INT64)))
        return [pool, emit("list_append", (handles, handle))]

    empty = [builder.constant(np.zeros(0, np.int64), INT64), builder.empty_list(INT64, ())]
    pool, handles = repeat(zero, builder.constant(len(sizes), INT64), empty, add_container)
    program = builder.finish([pool, emit("list_stack", (handles,), (True,))])
    result = ("tuple", [("array", 0), ("array", 1)])
    entry = _engine.Entry(program, ("call", [], (), ()), [], result, [], lambda error, *_: error)
    words, made = context.plainly(entry.call, (), {})
    return words[: words[0]], made
