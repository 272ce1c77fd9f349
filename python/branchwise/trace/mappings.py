"""Dicts. Each is a real one, in which the value of a key that may be missing is a `Choice` with `ABSENT`."""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Callable
from typing import Any

from branchwise.trace import (
    attributes,
    branches,
    calls,
    flags,
    iteration,
    leaves,
    mutation,
    native,
    numbers,
    operators,
    places,
    sequences,
    stand_ins,
    templates,
)
from branchwise.trace.context import Flag, Trace, plainly
from branchwise.trace.forms import Mode
from branchwise.trace.numbers import Number
from branchwise.trace.outside import item_location
from branchwise.trace.symbolic import ABSENT, Choice, Symbolic, is_ragged, may_be_absent, needs_value
from branchwise.trace.tensor import Tensor


def find(trace: Trace, mapping: Any, key: Any) -> Any:
    """Return what a dict holds for a fixed key, which may be absent."""
    outside = trace.outside
    if outside.is_outside(mapping) and id(mapping) not in outside.shadows:
        outside.require_known(id(mapping))
        outside.keyed.add(id(mapping))
        found = plainly(dict.get, mapping, key, ABSENT)
        return outside.read("item", mapping, key, found, f"{outside.name_of(mapping)}[{key!r}]")
    return flags.narrow(trace, plainly(dict.get, outside.contents(mapping), key, ABSENT))


def _with_fixed_key(trace: Trace, key: Any, action: Callable[[Any], Any]) -> Any:
    if type(key) is tuple:
        return branches.split_all(trace, key, lambda *parts: action(parts))
    return branches.split(trace, key, action)


def look_up(
    trace: Trace, mapping: Any, key: Any, found: Callable[[Any], Any], missing: Callable[[Any], Any]
) -> Any:
    """Return `found(mapping[key])`, or `missing(key)` where there is no such key."""

    def one_key(fixed: Any) -> Any:
        if type(fixed) is tuple and not native.is_fixed(trace, fixed):
            stand_ins.retry_for(trace, mapping)
        value = (
            _find_by_value(trace, mapping, fixed)
            if type(fixed) in (Number, Tensor)
            else find(trace, mapping, fixed)
        )
        if type(value) is Choice and not may_be_absent(value):
            return found(value)
        return branches.split(
            trace, value, lambda item: missing(fixed) if item is ABSENT else found(item), Mode.LOOSE
        )

    return _with_fixed_key(trace, key, one_key)


def _find_by_value(trace: Trace, mapping: Any, key: Any) -> Any:
    if type(key) is Tensor and key.is_array:
        raise TypeError("unhashable type: 'numpy.ndarray'")
    if trace.speculating:
        raise needs_value("this key", "a dict")
    options: list[tuple[Flag, Any]] = [
        (operators.truth(trace, operators.compare(trace, "eq", key, candidate)), value)
        for candidate, value in trace.outside.contents(mapping).items()
        if operators.is_numeric(candidate)
    ]
    return branches.select(trace, [*options, (True, ABSENT)], lambda value: value, Mode.EXACT)


def get_item(trace: Trace, mapping: Any, key: Any) -> Any:
    def missing(fixed: Any) -> Any:
        if isinstance(mapping, collections.defaultdict) and mapping.default_factory is not None:
            value = calls.call(trace, mapping.default_factory, (), {})
            set_item(trace, mapping, fixed, value)
            return value
        if hook := attributes.python_method(trace, mapping, "__missing__"):
            return calls.call(trace, hook, (fixed,), {})
        raise KeyError(fixed)

    return look_up(trace, mapping, key, lambda value: value, missing)


def contains(trace: Trace, mapping: Any, key: Any) -> Any:
    if not isinstance(key, (Symbolic, tuple)) and may_be_absent(value := find(trace, mapping, key)):
        return numbers.number(flags.negate(trace, value.flag_of(ABSENT)))
    return look_up(trace, mapping, key, lambda _: True, lambda _: False)


def store(trace: Trace, table: Any, key: Any, value: Any) -> None:
    """Write to a dict of the trace's own, or delete from it if `value` is `ABSENT`."""
    old = plainly(dict.get, table, key, ABSENT)
    if value is ABSENT:
        table.pop(key, None)
        return
    absent = (
        True
        if old is ABSENT
        else flags.simplify(trace, old.flag_of(ABSENT))
        if type(old) is Choice
        else False
    )
    if absent is not False:
        _note_insertion(trace, table, key, absent)
        if old is not ABSENT and key != next(reversed(table)):
            trace.unordered.add(id(table))
    base = collections.OrderedDict if isinstance(table, collections.OrderedDict) else dict
    base.__setitem__(table, key, value)


def _note_insertion(trace: Trace, table: Any, key: Any, is_new: Flag) -> None:
    """Number the insertions that depend on a test, since they decide the order of the keys."""
    born = trace.lives[id(table)][1].born
    ranks = trace.dict_orders.get(id(table))
    if ranks is None:
        if is_new is True and not trace.predates_region(born):
            return
        ranks = trace.dict_orders[id(table)] = {}
    if trace.counter is None:
        trace.counter = places.scratch(trace, "the count of insertions", 0)
        trace.counter.born = 0
    now = trace.emit("add", (numbers.value_of(trace, trace.counter.get()), trace.constant(1)))
    trace.journal.write(trace.counter, numbers.number(now))
    place = places.ItemPlace(trace.dict_orders[id(table)], key, "a key's position", default=0)
    place.born = born
    before = numbers.value_of(trace, place.get())
    trace.journal.write(
        place, numbers.number(trace.emit("where", (flags.as_value(trace, is_new), now, before)))
    )


def set_item(trace: Trace, mapping: Any, key: Any, value: Any) -> None:
    """Assign to a key, or delete it if `value` is `ABSENT`."""

    def one_key(fixed: Any) -> None:
        if value is ABSENT:
            branches.require_present(trace, find(trace, mapping, fixed), lambda: KeyError(fixed))
        target = mapping
        if not mutation.may_skip_reading(trace, mapping):
            if isinstance(fixed, (Symbolic, tuple)) and not native.is_fixed(trace, fixed):
                stand_ins.retry_for(trace, mapping)
                raise needs_value("this key", "a write to a dict")
            target = mutation.writable(trace, mapping)
            origin = trace.outside.origins.get(id(target), ("", None))
            if origin[0] == "static":
                mutation.note_rewritten(trace, item_location(origin[1], fixed), value)
            store(trace, target, fixed, value)
        if value is ABSENT:
            mutation.replay(trace, target, _delete, fixed)
        else:
            mutation.replay(trace, target, _assign, fixed, value)

    _with_fixed_key(trace, key, one_key)


def _assign(table: Any, key: Any, value: Any) -> None:
    (operator.setitem if isinstance(table, collections.OrderedDict) else dict.__setitem__)(table, key, value)


def _delete(table: Any, key: Any) -> None:
    (operator.delitem if isinstance(table, collections.OrderedDict) else dict.__delitem__)(table, key)


def entries(trace: Trace, mapping: Any, kind: str, *, in_order: bool = True) -> list[Any]:
    """Return the slots of `mapping.keys()`, `.values()` or `.items()`."""
    table = trace.outside.contents(mapping)
    if in_order and id(table) in trace.unordered:
        raise templates.unknown_order()
    slots = []
    for key, stored in table.items():
        value = flags.narrow(trace, stored)
        absent = True if value is ABSENT else value.flag_of(ABSENT) if type(value) is Choice else False
        if absent is False or kind == "values":
            slot = key if kind == "keys" else value if kind == "values" else (key, value)
        else:
            item = key if kind == "keys" or absent is True else (key, leaves.present_part(value))
            slot = flags.choice(trace, [(absent, ABSENT), (flags.negate(trace, absent), item)])
        if slot is not ABSENT:
            slots.append(slot)
    return slots


def length(trace: Trace, mapping: Any) -> Any:
    return sequences.length(trace, tuple(trace.outside.contents(mapping).values()))


def get(trace: Trace, mapping: Any, key: Any, default: Any = None, /) -> Any:
    return look_up(trace, mapping, key, lambda value: value, lambda _: default)


def setdefault(trace: Trace, mapping: Any, key: Any, default: Any = None, /) -> Any:
    def missing(fixed: Any) -> Any:
        set_item(trace, mapping, fixed, default)
        return default

    return look_up(trace, mapping, key, lambda value: value, missing)


def pop(trace: Trace, mapping: Any, key: Any, default: Any = ABSENT, /) -> Any:
    def found(value: Any) -> Any:
        set_item(trace, mapping, key, ABSENT)
        return value

    def missing(fixed: Any) -> Any:
        if default is ABSENT:
            raise KeyError(fixed)
        return default

    return look_up(trace, mapping, key, found, missing)


def update(trace: Trace, mapping: Any, source: Any = (), /, **more: Any) -> None:
    def add(pair: Any) -> None:
        set_item(trace, mapping, *sequences.unpack(trace, pair, 2, None))

    iteration.for_each(trace, tuple(pairs_of(trace, source)), add, can_roll=False)
    for key, value in more.items():
        set_item(trace, mapping, key, value)


def pairs_of(trace: Trace, source: Any) -> list[Any]:
    """Return the slots of the (key, value) pairs that `dict(source)` would take."""
    if type(source) is Choice:
        return list(branches.split(trace, source, lambda option: tuple(pairs_of(trace, option))))
    if isinstance(source, dict):
        return entries(trace, source, "items")
    if not isinstance(source, Symbolic) and hasattr(type(source), "keys"):
        keys = calls.call(trace, attributes.get_attribute(trace, source, "keys"), (), {})
        return [(key, operators.get_item(trace, source, key)) for key in iteration.fixed_items(trace, keys)]
    return iteration.collect(trace, source)


def copied(trace: Trace, mapping: Any, /) -> Any:
    table = trace.outside.contents(mapping)
    result = copy.copy(table)
    trace.register(result)
    if id(table) in trace.unordered:
        trace.unordered.add(id(result))
    if id(table) in trace.dict_orders:
        trace.dict_orders[id(result)] = dict(trace.dict_orders[id(table)])
    return result


def from_pairs(trace: Trace, pairs: Any) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    trace.register(result)
    if is_ragged(pairs) or any(isinstance(key, (Symbolic, tuple)) for key, _ in pairs):
        update(trace, result, tuple(pairs))
    else:
        plainly(result.update, pairs)
    return result


def _view(kind: str) -> Callable[..., Any]:
    def method(trace: Trace, mapping: Any, /) -> Any:
        view = getattr(trace.outside.contents(mapping), kind)()
        trace.dict_views[id(view)] = (view, trace.outside.contents(mapping), kind)
        return iteration.own(trace, view)

    return method


def clear(trace: Trace, mapping: Any, /) -> None:
    table = mutation.writable(trace, mapping)
    table.clear()
    mutation.replay_contents(trace, table)


DICT_METHODS: dict[str, Callable[..., Any]] = {
    **{method.__name__: method for method in (get, setdefault, pop, update, clear)},
    **{kind: _view(kind) for kind in ("keys", "values", "items")},
    "copy": copied,
    "__getitem__": get_item,
    "__setitem__": set_item,
    "__contains__": contains,
}
