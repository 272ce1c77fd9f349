"""Flattens a value of a given schema into the graph's values, and builds one from them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from branchwise._engine import Region, Value
from branchwise.base.dtypes import BOOL, INT64, DType, RealArray
from branchwise.base.records import BYTE
from branchwise.core import flags, numbers, places, samples, scalar_schemas, schemas, structures
from branchwise.core.aliasing import Life
from branchwise.core.context import Flag
from branchwise.core.operands import lift
from branchwise.core.places import Items
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Array, Broken, Many, Options, Record, Run, Same, Schema
from branchwise.core.storage import Contents, Storage, to_bytes
from branchwise.core.symbolic import ABSENT, DEAD, Choice, Marker
from branchwise.core.tensor import Tensor, life_of, unbox
from branchwise.trace.state import handles
from branchwise.trace.state.tracer import Tracer

_FEW = 4  # Up to this many items are appended one by one.


class LeafType(NamedTuple):
    dtype: DType
    dims: tuple[int, ...] = ()
    is_list: bool = False


def leaf_types(schema: Schema | None) -> list[LeafType]:
    if type(schema) is Scalar:
        return [LeafType(schema.dtype)] + [LeafType(BOOL)] * len(schema.flagged)
    if type(schema) is Array:
        lock = [LeafType(BOOL)] * schema.has_lock_leaf
        if schema.packing:
            return [LeafType(BYTE, (*schema.dims, schema.dtype.itemsize)), *lock]
        return [LeafType(schema.dtype, schema.dims or (1,)), *lock]
    if type(schema) is Many:
        # A run keeps at least one list, for its length. A run inside it is held as vectors.
        held = leaf_types(schema.item) or [LeafType(BOOL)]
        return [LeafType(leaf.dtype, (-1,) if leaf.is_list else leaf.dims, True) for leaf in held]
    found = [LeafType(BOOL)] * (len(schema.schemas) - 1) if type(schema) is Options else []
    for child in schemas.children(schema):
        found += leaf_types(child)
    if type(schema) is Record:
        found += [LeafType(INT64)] * ((0 if schema.is_ordered else len(schema.items)) + bool(schema.real))
    return found


class Flattener:
    """Collects leaves, `None` for a dead one, and for each mutable object the objects that it may be."""

    def __init__(self, trace: Tracer) -> None:
        self.trace = trace
        self.values: list[Value | None] = []
        self.sources: list[list[Any]] = []

    def add(self, schema: Schema | None, value: object) -> None:
        if schema is None or type(schema) is Same or type(schema) is Broken:
            return
        if type(schema) is Options:
            self._add_options(schema, value)
        elif type(value) is Choice:
            self._add_one_of(schema, list(value.options))
        elif type(schema) is Scalar:
            self._add_scalar(schema, value)
        elif type(schema) is Array:
            self._add_array(schema, value)
        elif type(schema) is Record:
            self._add_record(schema, value)
        elif type(schema) is Many:
            self._add_run(schema, DEAD if value is DEAD else (value,))

    def _add_scalar(self, schema: Scalar, value: object) -> None:
        trace = self.trace
        if value is DEAD:
            self.values += [None] * (1 + len(schema.flagged))
            return
        self.values.append(scalar_leaf(trace, schema, value))
        self.values += [flags.as_value(trace, _has_type(trace, value, each)) for each in schema.flagged]

    def _add_array(self, schema: Array, value: Any) -> None:
        if schema.is_storage:
            self.values.append(None if value is DEAD else value.value)
        elif value is DEAD:
            self.values += [None] * (1 + schema.has_lock_leaf)
            self.sources.append([])
        else:
            tensor = lift(value)
            leaf = tensor.through_views(tensor.storage.peek(self.trace), boxed=True)
            if schema.packing and not tensor.packing:
                leaf = to_bytes(self.trace, leaf, as_view=True)
                leaf = leaf if schema.dims else unbox(self.trace).apply(self.trace, leaf)
            self.values.append(leaf)
            if schema.has_lock_leaf:
                self.values.append(flags.as_value(self.trace, tensor.lock))
            tensor.may_have_alias = True
            self.sources.append([tensor])

    def _add_record(self, schema: Record, value: object) -> None:
        value = self.trace.outside.canonical(value)
        parts = None if value is DEAD else schemas.parts_as(schema, value)
        if parts is None:
            for item in schema.items:
                self.add(item, DEAD)
        elif schemas.is_keyed(schema.blueprint):
            present = dict(zip(parts[0].keys, parts[1], strict=True))
            for key, item in zip(schema.blueprint.keys, schema.items, strict=True):
                self.add(item, present.get(key, ABSENT))
        elif schema.items and type(schema.items[0]) is Many and _is_one_run(schema, parts[1]):
            self._add_run(schema.items[0], parts[1])
            for item in schema.items[1:]:
                self.add(item, ABSENT)
        else:
            for position, item in enumerate(schema.items):
                self.add(item, parts[1][position] if position < len(parts[1]) else ABSENT)
        if not schema.is_ordered:
            self._add_ranks(schema, value, parts[0].keys if parts else ())
        if schema.real:
            self.values.append(None if value is DEAD else handles.handle_of(self.trace, value))
        if schema.blueprint.is_mutable:
            self.sources.append([] if value is DEAD else [value])

    def _add_ranks(self, schema: Record, value: object, keys: tuple[Hashable, ...]) -> None:
        ranks = places.key_ranks(self.trace, value) or {key: at for at, key in enumerate(keys)}
        self.values += [numbers.value_of(self.trace, ranks.get(key, 0)) for key in schema.blueprint.keys]

    def _add_run(self, schema: Many, slots: Any) -> None:
        if slots is DEAD:
            self.values += [None] * len(leaf_types(schema))
            self.sources.append([])
        else:
            lists, sources = pack(self.trace, schema, slots)
            self.values += lists
            self.sources.append(sources)

    def _add_options(self, schema: Options, value: object) -> None:
        trace = self.trace
        given = value.options if type(value) is Choice else [(True, value)]
        groups: list[list[tuple[Flag, object]]] = [[] for _ in schema.schemas]
        by_id = {id(each.value): at for at, each in enumerate(schema.schemas) if type(each) is Same}
        for flag, option in given:
            if option is not DEAD:
                is_listed = len(given) > _FEW and type(option) not in structures.ATOMS and id(option) in by_id
                position = by_id[id(option)] if is_listed else self._position(schema, option)
                groups[position].append((flag, option))
        for group in groups[:-1]:
            chosen = flags.any_of(trace, (flag for flag, _ in group))
            self.values.append(None if value is DEAD else flags.as_value(trace, chosen))
        for option_schema, group in zip(schema.schemas, groups, strict=True):
            self._add_one_of(option_schema, group)

    def _position(self, schema: Options, value: object) -> int:
        value = self.trace.outside.canonical(value)
        for fits in (_is_exactly, _is_like):
            for position, option in enumerate(schema.schemas):
                if fits(option, value):
                    return position
        raise AssertionError(f"{value!r} is none of {schemas.describe(schema)}")

    def _add_one_of(self, schema: Schema, group: Sequence[tuple[Any, Any]]) -> None:
        """Flatten whichever of several values of one schema has its flag set."""
        if len(group) < 2:
            self.add(schema, group[0][1] if group else DEAD)
            return
        chosen = Flattener(self.trace)
        chosen.add(schema, group[-1][1])
        builder = self.trace.builder
        for flag, value in group[:-1]:
            other = Flattener(self.trace)
            other.add(schema, value)
            regions = builder.new_region(), builder.new_region()
            chosen.values = emit_cond(self.trace, flag, regions, other.values, chosen.values)
            chosen.sources = [a + b for a, b in zip(chosen.sources, other.sources, strict=True)]
        self.values += chosen.values
        self.sources += chosen.sources


def _is_one_run(schema: Record, items: Sequence[object]) -> bool:
    """Whether a join made all these items the first run. A later one may have added slots after that."""
    pairs = itertools.zip_longest(schema.items, items)
    return len(schema.items) == 1 or any((type(slot) is Many) != (type(item) is Run) for slot, item in pairs)


def scalar_leaf(trace: Tracer, schema: Scalar, value: object) -> Value:
    if type(value) is Tensor or type(value) is numbers.Number:
        return trace.cast(value.value, schema.dtype)
    return trace.constant(value, schema.dtype)


def with_originals(
    trace: Tracer, schema: Scalar, value: Value, originals: Sequence[tuple[Flag | None, Scalar]]
) -> Any:
    """Wrap a scalar of the graph that may really have other types, each with its flag if those are kept."""
    settled = ((flag and flags.simplify(trace, flag, 0), original) for flag, original in originals)
    possible = tuple((flag, original) for flag, original in settled if flag is not False)
    if not possible:
        return numbers.number(value) if schema.is_weak else Tensor(value)
    made = numbers.Number(value) if schema.is_weak else Tensor(value)
    made.originals = possible
    return made


def has_own_type(trace: Tracer, scalar: object) -> Flag:
    """Return whether a scalar really has the type that it shows."""
    is_other = flags.any_of(trace, (flag for flag, _ in getattr(scalar, "originals", ())))
    return flags.negate(trace, is_other)


def _has_type(trace: Tracer, scalar: object, schema: Scalar) -> Flag:
    own = scalar_schemas.scalar_schema(scalar)
    if own is not None and scalar_schemas.are_alike(own, schema):
        return has_own_type(trace, scalar)
    originals = getattr(scalar, "originals", ())
    return next((flag for flag, original in originals if scalar_schemas.are_alike(original, schema)), False)


def _is_exactly(schema: Schema, value: object) -> bool:
    if type(schema) is Same:
        return structures.same_constant(schema.value, value)
    if type(schema) is not Scalar or (scalar := scalar_schemas.narrowest_schema(value)) is None:
        return False
    return scalar_schemas.are_alike(schema, scalar) and scalar_schemas.holds(schema, scalar)


def _is_like(schema: Schema, value: Any) -> bool:
    if type(schema) is Scalar:
        scalar = scalar_schemas.narrowest_schema(value)
        return scalar is not None and scalar_schemas.holds(schema, scalar)
    if type(schema) is Array:
        if schema.packing and schema.packing.is_record:
            return type(value) is Tensor and value.packing == schema.packing
        is_array = isinstance(value, np.ndarray) or (type(value) is Tensor and value.is_array)
        return is_array and value.dtype == schema.dtype and value.ndim == len(schema.dims)
    parts = schemas.parts_as(schema, value) if type(schema) is Record else None
    return type(schema) is Record and parts is not None and schemas.same_kind(schema.blueprint, parts[0])


def _only_leaf(a: Value | None, b: Value | None) -> Value | None:
    """Return the leaf that serves both sides, if there is one."""
    if a is None:
        return b
    return a if b is None or a is b else None


def emit_cond(
    trace: Tracer,
    test: Value,
    regions: Sequence[Region],
    if_true: list[Value | None],
    if_false: list[Value | None],
) -> list[Value | None]:
    """Emit a `cond`, passing through it only the leaves that need it. Return all the joined leaves."""
    builder = trace.stamp()
    joined: list[Value | None] = []
    pending: dict[tuple[int, int], list[int]] = {}
    for position, (a, b) in enumerate(zip(if_true, if_false, strict=True)):
        only = _only_leaf(a, b)
        joined.append(only)
        if (a is not b and only is None) or (only is not None and not builder.is_visible(only)):
            pending.setdefault((id(a), id(b)), []).append(position)
    firsts = [positions[0] for positions in pending.values()]
    results = builder.cond(
        test, regions[0], [if_true[at] for at in firsts], regions[1], [if_false[at] for at in firsts]
    )
    for positions, result in zip(pending.values(), results, strict=True):
        a, b = if_true[positions[0]], if_false[positions[0]]
        if result.dtype == BOOL and not result.shape and not result.is_list:
            if a is not None and b is not None:
                result = _joined_flag(trace, test, result, a, b)
            elif only := a or b:
                flags.define(trace, result, True, only, only)
        for position in positions:
            joined[position] = result
    return joined


def _joined_flag(trace: Tracer, test: Value, result: Value, if_true: Value, if_false: Value) -> Value:
    sides = [bool(side.constant()) if side.is_constant else side for side in (if_true, if_false)]
    if isinstance(sides[0], bool) and isinstance(sides[1], bool):
        return test if sides[0] else flags.as_value(trace, flags.negate(trace, test))
    flags.define(trace, result, test, *sides)
    return result


def link(
    trace: Tracer,
    lives: Sequence[Life],
    sources: Sequence[list[object]],
    time: int | None = None,
    *,
    loop_start: int | None = None,
) -> None:
    for life, candidates in zip(lives, sources, strict=True):
        for origin in lives_of(trace, candidates):
            trace.aliasing.link(life, origin, time or trace.clock, loop_start)


def lives_of(trace: Tracer, sources: Sequence[object]) -> list[Life]:
    lives = []
    for source in sources:
        life = source.life if type(source) is Run else life_of(trace, source)
        assert life is not None
        lives.append(life)
    return lives


class Assembler:
    """Builds values from leaves. `lives` lines up with a `Flattener`'s sources."""

    def __init__(
        self, trace: Tracer, values: Sequence[Value | None], identities: Sequence[Hashable] = ()
    ) -> None:
        self.trace = trace
        self.lives: list[Life] = []
        self._values: Iterator[Any] = iter(values)
        self._identities = identities  # Mutable objects with equal identities become one object.
        self._built: dict[Hashable, tuple[object, Life]] = {}

    def build(self, schema: Schema | None) -> Any:
        if schema is None:
            return DEAD
        if type(schema) is Same:
            return schema.value
        if type(schema) is Broken:
            return schema.mismatch
        if type(schema) is Scalar:
            return self._scalar(schema)
        if type(schema) is Array:
            return self._array(schema)
        if type(schema) is Record:
            return self._record(schema)
        if type(schema) is Options:
            return self._options(schema)
        assert type(schema) is Many
        lists = tuple(next(self._values) for _ in leaf_types(schema))
        self.lives.append(Life(self.trace.tick(), self.trace.site, is_run=True))
        return Run(schema.item, lists, self.lives[-1])

    def _scalar(self, schema: Scalar) -> object:
        value = next(self._values)
        tests = [next(self._values) for _ in schema.flagged] or [None] * len(schema.originals)
        if value is None:
            return DEAD
        if schema.constant is not None:
            return schema.constant
        return with_originals(self.trace, schema, value, list(zip(tests, schema.originals, strict=True)))

    def _unique(self, made: object, life: Life) -> object:
        if self._identities:
            made, life = self._built.setdefault(self._identities[len(self.lives)], (made, life))
        self.lives.append(life)
        return made

    def _array(self, schema: Array) -> object:
        contents = Contents(next(self._values), schema.sharing)
        if schema.is_storage:
            return contents
        storage = Storage(self.trace, contents, schema.layout)
        storage.lock = (next(self._values) or False) if schema.has_lock_leaf else schema.lock
        zero_rank = not schema.dims and not schema.packing
        tensor = Tensor.over(self.trace, storage, zero_rank=zero_rank, read_only=schema.read_only)
        tensor = tensor.packed(schema.packing) if schema.packing else tensor
        tensor.may_have_alias = True
        return self._unique(tensor, storage.life)

    def _record(self, schema: Record) -> object:
        items = [self.build(item) for item in schema.items]
        ranks = None
        if not schema.is_ordered:
            ranks = {key: numbers.number(next(self._values)) for key in schema.blueprint.keys}
        if schema.blueprint.kind == "contents":
            contents = Items(items)
            contents.keys = schema.blueprint.keys if schemas.is_keyed(schema.blueprint) else None
            contents.ranks = ranks
            return contents
        if schema.blueprint.is_sequence:
            items = [item for item in items if item is not ABSENT]
        made = structures.put_together(schema.blueprint, items)
        if not schema.blueprint.is_mutable:
            return made
        life = self.trace.register(made)
        life.origins = schema.origins
        if ranks is not None:
            self.trace.key_ranks[id(made)] = ranks
        if schema.real and (handle := next(self._values)) is not None:
            handles.attach(self.trace, made, handle, schema.real)
        return self._unique(made, life)

    def _options(self, schema: Options) -> object:
        trace = self.trace
        tests: list[Flag] = [flags.simplify(trace, next(self._values), 0) for _ in schema.schemas[1:]]
        taken = flags.any_of(trace, tests)
        tests.append(flags.negate(trace, taken))
        options = [(test, self.build(option)) for test, option in zip(tests, schema.schemas, strict=True)]
        return flags.choice(trace, options)


def pack(trace: Tracer, schema: Many, slots: Sequence[object]) -> tuple[list[Value], list[object]]:
    """Put the slots of a sequence into engine lists. Return those, and the mutable objects that they hold."""
    lists: list[Value] | None = None
    sources: list[object] = []
    if len(slots) > _FEW and not schemas.is_ragged(slots):
        return _listed(trace, schema, slots, sources), sources

    def extended(more: Sequence[Value]) -> list[Value]:
        if lists is None:
            return list(more)
        return [trace.emit("list_extend", pair) for pair in zip(lists, more, strict=False)]

    for is_uncertain, alike in itertools.groupby(slots, lambda slot: type(slot) in (Run, Choice, Marker)):
        stretch = tuple(alike)
        if not is_uncertain and len(stretch) > samples.LONG:
            lists = extended(_listed(trace, schema, stretch, sources))
            continue
        for slot in stretch:
            if type(slot) is Run:
                fits = schemas.same_leaves(slot.schema, schema.item)
                lists = extended(slot.lists if fits else _converted(trace, slot, schema))
                sources.append(slot)
            elif slot is not ABSENT:
                lists = _appended(trace, schema, lists or empty_lists(trace, schema), slot, sources)
    return lists or empty_lists(trace, schema), sources


def _listed(trace: Tracer, schema: Many, items: Sequence[object], sources: list[object]) -> list[Value]:
    """Make each list of a run with one op, which the engine can lift out of a loop."""
    if arrays := _constant_leaves(schema.item, items):
        return [trace.emit("list_split", (trace.constant(array, array.dtype),)) for array in arrays]
    made = []
    for column in zip(*(item_leaves(trace, schema, each, sources) for each in items), strict=True):
        if all(leaf.is_constant and not leaf.shape for leaf in column):
            array = np.array([leaf.constant() for leaf in column])
            made.append(trace.emit("list_split", (trace.constant(array, array.dtype),)))
        else:
            made.append(trace.emit("list_of", column))
    return made


def _constant_leaves(schema: Schema | None, items: Sequence[Any]) -> list[RealArray] | None:
    """Flatten known numbers, or tuples of them, all at once. Return an array for each leaf."""
    kinds = set(map(type, items))
    if int in kinds and any(type(item) is int and item not in numbers.INT64_RANGE for item in items):
        return None
    if type(schema) is Scalar and kinds <= numbers.NUMBER_DTYPES.keys():
        return [np.array(items, schema.dtype), *(_are_of(each.type, items) for each in schema.flagged)]
    if type(schema) is Options and kinds <= {*numbers.NUMBER_DTYPES, str, type(None)}:
        return _constant_options(schema, items)
    if type(schema) is not Record or kinds != {tuple} or set(map(len, items)) != {len(schema.items)}:
        return None
    fields = list(map(_constant_leaves, schema.items, zip(*items, strict=True)))
    return [array for field in fields if field for array in field] if all(fields) else None


def _constant_options(schema: Options, items: Sequence[Any]) -> list[RealArray] | None:
    """Likewise for items that differ in type, if each type has an option of its own."""
    tests, values = [], []
    for option in schema.schemas:
        if type(option) is Same and type(option.value) in (str, type(None)):
            tests.append(np.array([item == option.value for item in items], BOOL))
        elif type(option) is Scalar and not option.originals:
            tests.append(_are_of(option.type, items))
            values.append(np.zeros(len(items), option.dtype))
            values[-1][tests[-1]] = list(itertools.compress(items, tests[-1]))
        else:
            return None
    return [*tests[:-1], *values] if (np.sum(tests, axis=0) == 1).all() else None


def _are_of(kind: type, items: Sequence[object]) -> RealArray:
    return np.array([type(item) is kind for item in items], BOOL)


def empty_lists(trace: Tracer, schema: Many) -> list[Value]:
    return [trace.builder.empty_list(leaf.dtype, leaf.dims) for leaf in leaf_types(schema)]


def item_leaves(trace: Tracer, schema: Many, item: object, sources: list[object]) -> list[Value]:
    """Return what each list of a run holds for one item."""
    flattener = Flattener(trace)
    flattener.add(schema.item, item)
    sources += [source for group in flattener.sources for source in group]
    values = []
    for value, leaf in zip(flattener.values or [None], leaf_types(schema), strict=True):
        sizes = [trace.constant(max(size, 0)) for size in leaf.dims]
        if value is not None and value.is_list:
            value = trace.emit("list_stack", (value,), (True,))
        values.append(value or trace.emit("broadcast", (trace.constant(0, leaf.dtype), *sizes)))
    return values


def _appended(trace: Tracer, schema: Many, lists: list[Value], slot: Any, sources: list[Any]) -> list[Any]:
    absent = slot.flag_of(ABSENT) if type(slot) is Choice else False
    if absent is False:
        pairs = zip(lists, item_leaves(trace, schema, slot, sources), strict=True)
        return [trace.emit("list_append", pair) for pair in pairs]
    builder = trace.builder
    regions = builder.new_region(), builder.new_region()
    builder.enter(regions[1])
    try:
        longer = _appended(trace, schema, lists, present_part(slot), sources)
    finally:
        builder.leave()
    return emit_cond(trace, absent, regions, list(lists), longer)  # type: ignore[arg-type]


def present_part(slot: Choice) -> object:
    """Return what a slot holds where it is not absent."""
    options = [(flag, value) for flag, value in slot.options if value is not ABSENT]
    return options[0][1] if len(options) == 1 else Choice(options)


def item_at(trace: Tracer, run: Run, index: Value) -> object:
    """Read one item of a run."""
    trace.note_read(run.life)
    values = [trace.emit("list_get", (items, index)) for items in run.lists]
    for position, leaf in enumerate(leaf_types(run.schema)):
        if leaf.is_list:
            values[position] = trace.emit("list_split", (values[position],))
    assembler = Assembler(trace, values)
    item = assembler.build(run.schema)
    link(trace, assembler.lives, [[run]] * len(assembler.lives))
    for life in assembler.lives:
        life.is_item = True
    return item


def _converted(trace: Tracer, run: Run, schema: Many) -> Sequence[Value]:
    """Emit a loop that rewrites a run's items in a wider schema."""
    initial = empty_lists(trace, schema)
    if run.schema is None:
        return initial
    builder = trace.builder
    zero, length = trace.constant(0), trace.emit("list_length", run.lists[:1])
    first_test = trace.emit("less", (zero, length))
    body = builder.new_region()
    builder.enter(body)
    try:
        index = builder.carried(INT64, (), False)
        lists = [builder.carried(*leaf) for leaf in leaf_types(schema)]
        lists = _appended(trace, schema, lists, item_at(trace, run, index), [])
        index = trace.emit("add", (index, trace.constant(1)))
        next_test = trace.emit("less", (index, length))
    finally:
        builder.leave()
    site, trace.site = trace.site, trace.site._replace()  # A number of its own, by which `explain` knows it.
    trace.conversions.add(trace.stamp().site)
    trace.site = site
    return builder.loop(body, first_test, [zero, *initial], next_test, [index, *lists])[1:]
