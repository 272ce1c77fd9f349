"""Dicts. Each is a real one, in which the value of a key that may be missing is a `Choice` with `ABSENT`."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from typing import Any, SupportsIndex

from branchwise._engine import Template
from branchwise.base.dtypes import INT64
from branchwise.core import flags, numbers, operands, samples, structures
from branchwise.core.context import Flag, plainly, refuse
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Mode, is_ragged
from branchwise.core.symbolic import ABSENT, Choice, Text, flag_of, may_be_absent, needs_value
from branchwise.core.tensor import Numeric, Tensor
from branchwise.polyfills.stores import Stored
from branchwise.trace.flow import branches, leaves, sharing
from branchwise.trace.objects import constness, lookups, polyfilled, sequences
from branchwise.trace.state import mutation, settings
from branchwise.trace.state.outside import item_location
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import access, hosted, words
from branchwise.trace.stores import fixed as layouts

_MAX_SORTED = 16  # Keys whose order depends on the run. Sorting them takes ops in the square of that.


def find(trace: Tracer, mapping: object, key: object) -> object:
    """Return what a dict holds for a fixed key, which may be absent."""
    constness.require_pure_key(trace, key)
    return lookups.stored_item(trace, mapping, key)


def _with_fixed_key(trace: Tracer, key: object, action: Callable[[Any], object]) -> object:
    if type(key) is tuple:
        return branches.split_all(trace, key, lambda *parts: action(parts))
    return branches.split(trace, key, action)


def look_up(
    trace: Tracer,
    mapping: object,
    key: object,
    found: Callable[[Any], object],
    missing: Callable[[Any], object],
) -> object:
    """Return `found(mapping[key])`, or `missing(key)` where there is no such key."""

    def in_table(table: Stored, sought: object) -> object:
        slot = access.find(trace, table, sought)
        return branches.cond(
            trace,
            trace.truth(trace.compare("lt", slot, 0)),
            lambda: missing(sought),
            lambda: found(access.item_at(trace, table, "values", slot)),
            Mode.LOOSE,
        )

    def by_word(word: Text, values: tuple[object, ...]) -> object:
        position = words.position_among(trace, word, list(trace.outside.contents(mapping))) if values else -1
        return branches.cond(
            trace,
            trace.truth(position < 0),
            lambda: missing(word),
            lambda: found(sequences.get_item(trace, values, position)),
            Mode.LOOSE,
        )

    def one_key(fixed: Any) -> object:
        if hosted.is_hosted(trace, mapping):
            return hosted.look_up(trace, mapping, fixed, found, missing)
        if words.is_word(fixed) and not is_ragged(
            values := layouts.values_of(trace, trace.outside.contents(mapping))
        ):
            return by_word(fixed, values)
        if (table := _table_for(trace, mapping, fixed)) is not None:
            return in_table(table, fixed)
        if isinstance(fixed, tuple) and not constness.is_fixed(trace, fixed):
            hosted.retry_for(trace, mapping)
        is_traced = type(fixed) in (Number, Tensor)
        value = _find_by_value(trace, mapping, fixed) if is_traced else find(trace, mapping, fixed)
        if type(value) is Choice and not may_be_absent(value):
            return found(value)
        return branches.split(
            trace, value, lambda item: missing(fixed) if item is ABSENT else found(item), Mode.LOOSE
        )

    if type(key) is Choice and trace.hints.long_loops and not hosted.is_hosted(trace, mapping):
        is_long = len(trace.outside.contents(mapping)) > samples.LONG
        key = words.gathered(trace, key) if is_long else key
    return _with_fixed_key(trace, key, one_key)


def _table_for(trace: Tracer, mapping: Any, key: object) -> Stored | None:
    """Return a hash table of a real dict, if a run-time key needs one."""
    is_number = type(key) in (Number, Tensor)
    if not constness.is_run_time_key(trace, key) or (
        is_number and _is_small(trace.outside.contents(mapping))
    ):
        return None
    table = None if sharing.prefers_unrolling(trace) else layouts.table_of(trace, mapping)
    if table is None and (not is_number or _holds_own_containers(trace, mapping)):
        polyfilled.retry_for(trace, mapping)
    return table


def _is_small(table: dict[Hashable, object]) -> bool:
    """Whether a branch for each key will do."""
    return len(table) <= layouts.FEW and sum(map(layouts.is_elastic, table.values())) <= 2


def _holds_own_containers(trace: Tracer, mapping: object) -> bool:
    values = trace.outside.contents(mapping).values()
    containers = (
        value for value in values if type(value) in polyfilled.CONTAINERS or isinstance(value, Stored)
    )
    return any((life := trace.life_of(each)) and life.born for each in containers)


def _find_by_value(trace: Tracer, mapping: object, key: Numeric) -> object:
    if type(key) is Tensor and key.is_array:
        raise TypeError("unhashable type: 'numpy.ndarray'")
    if sharing.prefers_unrolling(trace):
        raise needs_value("this key", "a dict")
    options: list[tuple[Flag, object]] = [
        (trace.truth(trace.compare("eq", key, candidate)), value)
        for candidate, value in trace.outside.contents(mapping).items()
        if operands.is_numeric(candidate)
    ]
    return branches.select(trace, [*options, (True, ABSENT)], lambda value: value, Mode.EXACT)


def get_item(trace: Tracer, mapping: object, key: object) -> object:
    def missing(fixed: object) -> object:
        if hook := lookups.python_method(trace, mapping, "__missing__"):
            return trace.call(hook, (fixed,), {})
        if isinstance(mapping, collections.defaultdict) and mapping.default_factory is not None:
            value = polyfilled.call_factory(trace, mapping.default_factory)
            trace.set_item(mapping, fixed, value)
            return value
        raise KeyError(fixed)

    return look_up(trace, mapping, key, lambda value: value, missing)


def contains(trace: Tracer, mapping: object, key: object) -> object:
    is_known = not constness.may_vary(key) and not hosted.is_hosted(trace, mapping)
    if is_known and may_be_absent(value := find(trace, mapping, key)):
        return numbers.boolean(flags.negate(trace, value.flag_of(ABSENT)))
    return look_up(trace, mapping, key, lambda _: True, lambda _: False)


def _absence(trace: Tracer, value: object) -> Flag:
    return flags.simplify(trace, flag_of(value, ABSENT))


def store(trace: Tracer, table: dict[Hashable, object], key: object, value: object) -> None:
    """Write to a dict of the trace's own, or delete from it if `value` is `ABSENT`."""
    constness.require_pure_key(trace, key)
    old = plainly(dict.get, table, key, ABSENT)
    if value is ABSENT:
        table.pop(key, None)
        return
    absent = _absence(trace, old)
    if absent is True:
        table.pop(key, None)
    may_move = not isinstance(absent, bool) and key != next(reversed(table))
    if may_move or (absent is not False and id(table) in trace.key_ranks):
        _rank_last(trace, table, key, absent)
    base = collections.OrderedDict if isinstance(table, collections.OrderedDict) else dict
    base.__setitem__(table, key, value)


def _rank_last(trace: Tracer, table: dict[Hashable, object], key: object, is_new: Flag) -> None:
    """Put a key after all the others, in the runs in which it is new."""
    ranks = trace.key_ranks.get(id(table)) or {known: at for at, known in enumerate(table)}
    highest = trace.constant(0)
    for known in table:
        highest = trace.emit("maximum", (highest, numbers.value_of(trace, ranks[known])))
    last = trace.emit("add", (highest, trace.constant(1)))
    before = numbers.value_of(trace, ranks.get(key, 0))
    rank = trace.emit("where", (flags.as_value(trace, is_new), last, before))
    trace.key_ranks[id(table)] = {**ranks, key: numbers.integer(rank)}


def set_item(trace: Tracer, mapping: object, key: object, value: object) -> None:
    """Assign to a key, or delete it if `value` is `ABSENT`."""

    def one_key(fixed: object) -> None:
        if value is ABSENT:
            _require_fixed(trace, mapping, fixed)
            branches.require_present(trace, find(trace, mapping, fixed), lambda: KeyError(fixed))
        elif hosted.is_hosted(trace, mapping):
            hosted.note_stored(trace, mapping, value)
        target = mapping
        if not mutation.may_skip_reading(trace, mapping):
            _require_fixed(trace, mapping, fixed)
            target = mutation.writable(trace, mapping, is_read=False)
            origin = trace.outside.origins.get(id(target), ("", None))
            if origin[0] in ("static", "object") and _is_withheld(trace, target, origin, fixed, value):
                trace.reads.note_read("item", target, fixed)  # This would undo a callback's change.
                return
            trace.reads.note_write("item", target, fixed)
            if origin[0] == "static":
                mutation.note_rewritten(trace, item_location(origin[1], fixed), value)
            store(trace, target, fixed, value)
        mutation.replay_assignment(trace, target, _assign, _delete, fixed, value)

    _with_fixed_key(trace, key, one_key)


def _require_fixed(trace: Tracer, mapping: object, key: object) -> None:
    """Refuse a write to a real dict by a run-time key, unless another attempt can do without a real one."""
    if not constness.is_run_time_key(trace, key):
        return
    polyfilled.retry_for(trace, mapping)
    hosted.retry_for(trace, mapping, is_written=True)
    if trace.outside.is_outside(mapping) or id(mapping) in trace.outside.origins:
        raise refuse(
            "this key is known only at run time, and the function also reads this dict, which outlives "
            "the call.",
            "Change a copy that the function makes, with `dict(...)`, and return that.",
        )
    raise needs_value("this key", "a write to a dict")


def _is_withheld(trace: Tracer, table: Any, origin: Template, key: object, value: object) -> bool:
    def get() -> object:
        return dict.get(table, key, ABSENT)

    def put(new: object) -> None:
        store(trace, mutation.writable(trace, table, is_read=False), key, new)

    is_there = get() is not ABSENT and not may_be_absent(get())
    return is_there and settings.withhold(trace, settings.Variable("item", origin, key, get, put), value)


def _assign(table: object, key: object, value: object) -> None:
    structures.base_of(table).__setitem__(table, key, value)


def _delete(table: object, key: object) -> None:
    structures.base_of(table).__delitem__(table, key)


def entries(trace: Tracer, mapping: object, kind: str, *, in_order: bool = True) -> list[object]:
    """Return the slots of `mapping.keys()`, `.values()` or `.items()`."""
    table = trace.outside.contents(mapping)
    slots = {}
    for key, stored in table.items():
        value = flags.narrow(trace, stored)
        absent = _absence(trace, value)
        if absent is False or kind == "values":
            slot = {"keys": key, "values": value}.get(kind, (key, value))
        else:
            item = key if kind == "keys" or absent is True else (key, leaves.present_part(value))
            slot = flags.choice(trace, [(absent, ABSENT), (flags.negate(trace, absent), item)])
        if slot is not ABSENT:
            slots[key] = slot
    ranks = trace.key_ranks.get(id(table))
    if ranks is None or not in_order:
        return list(slots.values())
    return _sorted_by_rank(trace, [(ranks[key], slot) for key, slot in slots.items()])


def _sorted_by_rank(trace: Tracer, ranked: list[tuple[SupportsIndex, object]]) -> list[object]:
    """Return the slots in the order of their run-time ranks."""
    if len(ranked) > _MAX_SORTED:
        raise constness.unknown_order()
    ranks = [numbers.value_of(trace, rank) for rank, _ in ranked]
    options: list[list[tuple[Flag, object]]] = [[] for _ in ranked]
    for mine, (_, slot) in enumerate(ranked):
        position = trace.constant(0)
        for other, rank in enumerate(ranks):  # Missing keys may tie, and then keep their places.
            is_before = trace.emit("less_equal" if other < mine else "less", (rank, ranks[mine]))
            position = trace.emit("add", (position, trace.cast(is_before, INT64)))
        for at, candidates in enumerate(options):
            candidates.append((trace.emit("equal", (position, trace.constant(at))), slot))
    slots = (branches.select(trace, candidates, lambda slot: slot, Mode.EXACT) for candidates in options)
    return [slot for slot in slots if slot is not ABSENT]


class Cursor:
    """Follows a dict that may change while it is being iterated over."""

    def __init__(self, trace: Tracer, mapping: object, kind: str) -> None:
        self.trace = trace
        self.table = trace.outside.contents(mapping)
        self.kind = kind
        self.start = trace.tick()
        self.before = dict(self.table)
        self.pairs = entries(trace, mapping, "items")

    def has_changed(self) -> bool:
        self.trace.note_step_over(self.table)
        return self.trace.lives[id(self.table)][1].last_write > self.start

    def check(self) -> None:
        """Raise what asking for another item would, if the keys have changed."""
        if not self.has_changed():
            return
        trace = self.trace
        keys = self.before | self.table
        pairs = [
            [_absence(trace, table.get(key, ABSENT)) for table in (self.before, self.table)] for key in keys
        ]
        moved = [[numbers.boolean(flag) for flag in pair] for pair in pairs if pair[0] is not pair[1]]
        growth = sum(was - now for was, now in moved)
        operands.check(growth == 0, RuntimeError, "dictionary changed size during iteration")
        message = "a dict's keys were replaced during a loop over it. Loop over `list(...)` of it."
        for was, now in moved:
            operands.require(was == now, message)

    def item(self, pair: tuple[Hashable, object]) -> Any:
        """Return what the iteration yields now for one of `pairs`."""
        self.check()
        key, value = pair
        if self.kind == "keys":
            return key
        if self.has_changed():
            value = get_item(self.trace, self.table, key)
        return value if self.kind == "values" else (key, value)


def cursor_over(trace: Tracer, iterable: object) -> Cursor | None:
    """Return a cursor if this is a dict, or a view of one, that iterates in the ordinary way."""
    if view := trace.dict_views.get(id(iterable)):
        return Cursor(trace, view.table, view.kind)
    is_plain = isinstance(iterable, dict) and not lookups.python_method(trace, iterable, "__iter__")
    return Cursor(trace, iterable, "keys") if is_plain else None


def length(trace: Tracer, mapping: object) -> Integer:
    return sequences.length(trace, tuple(trace.outside.contents(mapping).values()))
