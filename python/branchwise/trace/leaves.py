"""Flattens a value of a given form into the graph's values, and builds one from them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from branchwise._engine import Value
from branchwise.trace import flags, forms, identities, numbers, places, scalar_forms, structures
from branchwise.trace.aliasing import Life
from branchwise.trace.context import BOOL, INT64, Flag, Trace
from branchwise.trace.forms import Array, Broken, Form, Many, Options, Record, Same, Scalar
from branchwise.trace.operands import lift
from branchwise.trace.places import Items
from branchwise.trace.storage import Contents, Storage
from branchwise.trace.symbolic import ABSENT, DEAD, Choice, Run
from branchwise.trace.tensor import Tensor


class LeafType(NamedTuple):
    dtype: np.dtype[Any]
    dims: tuple[int, ...] = ()
    is_list: bool = False


def leaf_types(form: Form | None) -> list[LeafType]:
    if type(form) is Scalar:
        return [LeafType(form.dtype)] + [LeafType(BOOL)] * len(form.flagged)
    if type(form) is Array:
        return [LeafType(form.dtype, form.dims or (1,))]
    if type(form) is Many:
        # A run keeps at least one list, for its length.
        return [leaf._replace(is_list=True) for leaf in leaf_types(form.item) or [LeafType(BOOL)]]
    found = [LeafType(BOOL)] * (len(form.forms) - 1) if type(form) is Options else []
    for child in forms.children(form):
        found += leaf_types(child)
    if type(form) is Record:
        found += [LeafType(INT64)] * ((0 if form.is_ordered else len(form.items)) + bool(form.real))
    return found


class Flattener:
    """Collects leaves, `None` for a dead one, and for each mutable object the objects that it may be."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.values: list[Value | None] = []
        self.sources: list[list[Any]] = []

    def add(self, form: Form | None, value: Any) -> None:
        kind = type(form)
        if form is None or kind is Same or kind is Broken:
            return
        if type(form) is Options:
            self._add_options(form, value)
        elif type(value) is Choice:
            self._add_one_of(form, list(value.options))
        elif type(form) is Scalar:
            self._add_scalar(form, value)
        elif type(form) is Array:
            self._add_array(form, value)
        elif type(form) is Record:
            self._add_record(form, value)
        elif type(form) is Many:
            self._add_run(form, DEAD if value is DEAD else (value,))

    def _add_scalar(self, form: Scalar, value: Any) -> None:
        trace = self.trace
        if value is DEAD:
            self.values += [None] * (1 + len(form.flagged))
            return
        self.values.append(scalar_leaf(trace, form, value))
        self.values += [flags.as_value(trace, _has_type(trace, value, each)) for each in form.flagged]

    def _add_array(self, form: Array, value: Any) -> None:
        if form.is_storage:
            self.values.append(None if value is DEAD else value.value)
        elif value is DEAD:
            self.values.append(None)
            self.sources.append([])
        else:
            tensor = lift(value)
            self.values.append(tensor.through_views(tensor.storage.peek(self.trace), boxed=True))
            self.sources.append([tensor])

    def _add_record(self, form: Record, value: Any) -> None:
        value = self.trace.outside.canonical(value)
        parts = None if value is DEAD else forms.parts_of(value)
        if parts is None:
            for item in form.items:
                self.add(item, DEAD)
        elif forms.is_keyed(form.blueprint):
            present = dict(zip(parts[0].keys, parts[1], strict=True))
            for key, item in zip(form.blueprint.keys, form.items, strict=True):
                self.add(item, present.get(key, ABSENT))
        elif len(form.items) == 1 and type(form.items[0]) is Many:
            self._add_run(form.items[0], parts[1])
        else:
            for position, item in enumerate(form.items):
                self.add(item, parts[1][position] if position < len(parts[1]) else ABSENT)
        if not form.is_ordered:
            self._add_ranks(form, value, parts[0].keys if parts else ())
        if form.real:
            self.values.append(None if value is DEAD else identities.handle_of(self.trace, value))
        if form.blueprint.is_mutable:
            self.sources.append([] if value is DEAD else [value])

    def _add_ranks(self, form: Record, value: Any, keys: tuple[Any, ...]) -> None:
        ranks = places.key_ranks(self.trace, value) or {key: at for at, key in enumerate(keys)}
        self.values += [numbers.value_of(self.trace, ranks.get(key, 0)) for key in form.blueprint.keys]

    def _add_run(self, form: Many, slots: Any) -> None:
        if slots is DEAD:
            self.values += [None] * len(leaf_types(form))
            self.sources.append([])
        else:
            lists, sources = pack(self.trace, form, slots)
            self.values += lists
            self.sources.append(sources)

    def _add_options(self, form: Options, value: Any) -> None:
        trace = self.trace
        given = value.options if type(value) is Choice else [(True, value)]
        groups: list[list[tuple[Flag, Any]]] = [[] for _ in form.forms]
        for flag, option in given:
            if option is not DEAD:
                groups[self._position(form, option)].append((flag, option))
        for group in groups[:-1]:
            chosen: Flag = False
            for flag, _ in group:
                chosen = flags.either(trace, chosen, flag)
            self.values.append(None if value is DEAD else flags.as_value(trace, chosen))
        for option_form, group in zip(form.forms, groups, strict=True):
            self._add_one_of(option_form, group)

    def _position(self, form: Options, value: Any) -> int:
        value = self.trace.outside.canonical(value)
        for fits in (_is_exactly, _is_like):
            for position, option in enumerate(form.forms):
                if fits(option, value):
                    return position
        raise AssertionError(f"{value!r} is none of {forms.describe(form)}")

    def _add_one_of(self, form: Form, group: Sequence[tuple[Any, Any]]) -> None:
        """Flatten whichever of several values of one form has its flag set."""
        if len(group) < 2:
            self.add(form, group[0][1] if group else DEAD)
            return
        chosen = Flattener(self.trace)
        chosen.add(form, group[-1][1])
        builder = self.trace.builder
        for flag, value in group[:-1]:
            other = Flattener(self.trace)
            other.add(form, value)
            regions = builder.new_region(), builder.new_region()
            chosen.values = emit_cond(self.trace, flag, regions, other.values, chosen.values)
            chosen.sources = [a + b for a, b in zip(chosen.sources, other.sources, strict=True)]
        self.values += chosen.values
        self.sources += chosen.sources


def scalar_leaf(trace: Trace, form: Scalar, value: Any) -> Value:
    if type(value) is Tensor or type(value) is numbers.Number:
        return trace.cast(value.value, form.dtype)
    return trace.constant(value, form.dtype)


def with_originals(
    trace: Trace, form: Scalar, value: Value, originals: Sequence[tuple[Flag | None, Scalar]]
) -> Any:
    """Wrap a scalar of the graph that may really have other types, each with its flag if those are kept."""
    settled = ((flag and flags.simplify(trace, flag, 0), original) for flag, original in originals)
    possible = tuple((flag, original) for flag, original in settled if flag is not False)
    if not possible:
        return numbers.number(value) if form.is_weak else Tensor(value)
    made = numbers.Number(value) if form.is_weak else Tensor(value)
    made.originals = possible
    return made


def has_own_type(trace: Trace, scalar: Any) -> Flag:
    """Return whether a scalar really has the type that it shows."""
    is_other: Flag = False
    for flag, _ in getattr(scalar, "originals", ()):
        is_other = flags.either(trace, is_other, flag)
    return flags.negate(trace, is_other)


def _has_type(trace: Trace, scalar: Any, form: Scalar) -> Flag:
    own = forms.scalar_form(scalar)
    if own is not None and scalar_forms.are_alike(own, form):
        return has_own_type(trace, scalar)
    originals = getattr(scalar, "originals", ())
    return next((flag for flag, original in originals if scalar_forms.are_alike(original, form)), False)


def _is_exactly(form: Form, value: Any) -> bool:
    if type(form) is Same:
        return structures.same_constant(form.value, value)
    if type(form) is not Scalar or (scalar := scalar_forms.narrowest_form(value)) is None:
        return False
    return scalar_forms.are_alike(form, scalar) and scalar_forms.holds(form, scalar)


def _is_like(form: Form, value: Any) -> bool:
    if type(form) is Scalar:
        scalar = scalar_forms.narrowest_form(value)
        return scalar is not None and scalar_forms.holds(form, scalar)
    if type(form) is Array:
        is_array = isinstance(value, np.ndarray) or (type(value) is Tensor and value.is_array)
        return is_array and value.dtype == form.dtype and value.ndim == len(form.dims)
    parts = forms.parts_of(value) if type(form) is Record else None
    return type(form) is Record and parts is not None and forms.same_kind(form.blueprint, parts[0])


def _only_leaf(a: Value | None, b: Value | None) -> Value | None:
    """Return the leaf that serves both sides, if there is one."""
    if a is None:
        return b
    return a if b is None or a is b else None


def emit_cond(
    trace: Trace, test: Value, regions: Any, if_true: list[Value | None], if_false: list[Value | None]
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


def _joined_flag(trace: Trace, test: Value, result: Value, if_true: Value, if_false: Value) -> Value:
    sides = [bool(side.constant()) if side.is_constant else side for side in (if_true, if_false)]
    if isinstance(sides[0], bool) and isinstance(sides[1], bool):
        return test if sides[0] else flags.as_value(trace, flags.negate(trace, test))
    flags.define(trace, result, test, *sides)
    return result


def life_of(trace: Trace, source: Any) -> Life:
    if type(source) is Tensor:
        assert source.storage is not None
        return source.storage.life
    life = source.life if type(source) is Run else trace.life_of(source)
    assert life is not None
    return life


def link(
    trace: Trace,
    lives: Sequence[Life],
    sources: Sequence[list[Any]],
    time: int | None = None,
    *,
    loop_start: int | None = None,
) -> None:
    for life, candidates in zip(lives, sources, strict=True):
        for source in candidates:
            trace.aliasing.link(life, life_of(trace, source), time or trace.clock, loop_start)


class Assembler:
    """Builds values from leaves. `lives` lines up with a `Flattener`'s sources."""

    def __init__(self, trace: Trace, values: Sequence[Value | None], identities: Sequence[Any] = ()) -> None:
        self.trace = trace
        self.lives: list[Life] = []
        self._values: Iterator[Any] = iter(values)
        self._identities = identities  # Mutable objects with equal identities become one object.
        self._built: dict[Any, Any] = {}

    def build(self, form: Form | None) -> Any:
        if form is None:
            return DEAD
        if type(form) is Same:
            return form.value
        if type(form) is Broken:
            return form.mismatch
        if type(form) is Scalar:
            return self._scalar(form)
        if type(form) is Array:
            return self._array(form)
        if type(form) is Record:
            return self._record(form)
        if type(form) is Options:
            return self._options(form)
        assert type(form) is Many
        lists = tuple(next(self._values) for _ in leaf_types(form))
        self.lives.append(Life(self.trace.tick(), self.trace.site, is_run=True))
        return Run(form.item, lists, self.lives[-1])

    def _scalar(self, form: Scalar) -> Any:
        value = next(self._values)
        tests = [next(self._values) for _ in form.flagged] or [None] * len(form.originals)
        if value is None:
            return DEAD
        if form.constant is not None:
            return form.constant
        return with_originals(self.trace, form, value, list(zip(tests, form.originals, strict=True)))

    def _unique(self, made: Any, life: Life) -> Any:
        if self._identities:
            made, life = self._built.setdefault(self._identities[len(self.lives)], (made, life))
        self.lives.append(life)
        return made

    def _array(self, form: Array) -> Any:
        contents = Contents(next(self._values), form.sharing)
        if form.is_storage:
            return contents
        storage = Storage(self.trace, contents, form.layout)
        tensor = Tensor.over(self.trace, storage, zero_rank=not form.dims, read_only=form.read_only)
        return self._unique(tensor, storage.life)

    def _record(self, form: Record) -> Any:
        items = [self.build(item) for item in form.items]
        ranks = None
        if not form.is_ordered:
            ranks = {key: numbers.number(next(self._values)) for key in form.blueprint.keys}
        if form.blueprint.kind == "contents":
            contents = Items(items)
            contents.keys = form.blueprint.keys if forms.is_keyed(form.blueprint) else None
            contents.ranks = ranks
            return contents
        if form.blueprint.is_sequence:
            items = [item for item in items if item is not ABSENT]
        made = structures.put_together(form.blueprint, items)
        if not form.blueprint.is_mutable:
            return made
        life = self.trace.register(made)
        if ranks is not None:
            self.trace.key_ranks[id(made)] = ranks
        if form.real and (handle := next(self._values)) is not None:
            identities.attach(self.trace, made, handle, form.real)
        return self._unique(made, life)

    def _options(self, form: Options) -> Any:
        trace = self.trace
        tests: list[Flag] = [flags.simplify(trace, next(self._values), 0) for _ in form.forms[1:]]
        taken: Flag = False
        for test in tests:
            taken = flags.either(trace, taken, test)
        tests.append(flags.negate(trace, taken))
        options = [(test, self.build(option)) for test, option in zip(tests, form.forms, strict=True)]
        return flags.choice(trace, options)


def pack(trace: Trace, form: Many, slots: Sequence[Any]) -> tuple[list[Value], list[Any]]:
    """Put the slots of a sequence into engine lists. Return those, and the mutable objects that they hold."""
    lists: list[Value] | None = None
    sources: list[Any] = []
    for slot in slots:
        if type(slot) is Run:
            more = slot.lists if forms.same_leaves(slot.form, form.item) else _converted(trace, slot, form)
            pairs = zip(lists or (), more, strict=False)
            lists = list(more) if lists is None else [trace.emit("list_extend", pair) for pair in pairs]
            sources.append(slot)
        elif slot is not ABSENT:
            lists = _appended(trace, form, lists or empty_lists(trace, form), slot, sources)
    return lists or empty_lists(trace, form), sources


def empty_lists(trace: Trace, form: Many) -> list[Value]:
    return [trace.builder.empty_list(leaf.dtype, leaf.dims) for leaf in leaf_types(form)]


def item_leaves(trace: Trace, form: Many, item: Any, sources: list[Any]) -> list[Value]:
    """Return what each list of a run holds for one item."""
    flattener = Flattener(trace)
    flattener.add(form.item, item)
    sources += [source for group in flattener.sources for source in group]
    values = []
    for value, leaf in zip(flattener.values or [None], leaf_types(form), strict=True):
        sizes = [trace.constant(max(size, 0)) for size in leaf.dims]
        values.append(value or trace.emit("broadcast", (trace.constant(0, leaf.dtype), *sizes)))
    return values


def _appended(trace: Trace, form: Many, lists: list[Value], slot: Any, sources: list[Any]) -> list[Any]:
    absent = slot.flag_of(ABSENT) if type(slot) is Choice else False
    if absent is False:
        pairs = zip(lists, item_leaves(trace, form, slot, sources), strict=True)
        return [trace.emit("list_append", pair) for pair in pairs]
    builder = trace.builder
    regions = builder.new_region(), builder.new_region()
    builder.enter(regions[1])
    try:
        longer = _appended(trace, form, lists, present_part(slot), sources)
    finally:
        builder.leave()
    return emit_cond(trace, absent, regions, list(lists), longer)  # type: ignore[arg-type]


def present_part(slot: Choice) -> Any:
    """Return what a slot holds where it is not absent."""
    options = [(flag, value) for flag, value in slot.options if value is not ABSENT]
    return options[0][1] if len(options) == 1 else Choice(options)


def item_at(trace: Trace, run: Run, index: Value) -> Any:
    """Read one item of a run."""
    trace.note_read(run.life)
    assembler = Assembler(trace, [trace.emit("list_get", (items, index)) for items in run.lists])
    item = assembler.build(run.form)
    link(trace, assembler.lives, [[run]] * len(assembler.lives))
    return item


def _converted(trace: Trace, run: Run, form: Many) -> Sequence[Value]:
    """Emit a loop that rewrites a run's items in a wider form."""
    initial = empty_lists(trace, form)
    if run.form is None:
        return initial
    builder = trace.builder
    zero, length = trace.constant(0), trace.emit("list_length", run.lists[:1])
    first_test = trace.emit("less", (zero, length))
    body = builder.new_region()
    builder.enter(body)
    try:
        index = builder.carried(INT64, (), False)
        lists = [builder.carried(*leaf) for leaf in leaf_types(form)]
        lists = _appended(trace, form, lists, item_at(trace, run, index), [])
        index = trace.emit("add", (index, trace.constant(1)))
        next_test = trace.emit("less", (index, length))
    finally:
        builder.leave()
    return builder.loop(body, first_test, [zero, *initial], next_test, [index, *lists])[1:]
