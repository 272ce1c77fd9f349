"""The `copy` module."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core import context, operands, structures
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Run
from branchwise.core.symbolic import ABSENT, Choice, Member, Symbolic, alternatives
from branchwise.core.tensor import Tensor
from branchwise.polyfills import lists, sets
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import identity, opaque
from branchwise.trace.objects import iteration, iterators, lookups
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import boxes

_PICKLING_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


class _Memo:
    """What a deep copy has met."""

    def __init__(self, handles: sets.Set | None, enclosing: tuple[Store, ...] = ()) -> None:
        self.seen: dict[int, tuple[object, object]] = {}
        self.handles = handles  # Of the containers in shared stores, which only a run can tell apart.
        self.enclosing = enclosing  # The stores of the containers that are being copied.
        self.table: dict[object, object] | None = None  # The `memo` that the user's code sees.

    def shown(self, trace: Tracer) -> dict[object, object]:
        """Return the dict to give a `__deepcopy__`, by which a nested `deepcopy` finds this again."""
        if self.table is None:
            self.table = context.own(trace, {})
        trace.copy_memos[id(self.table)] = self
        return self.table


@handler_for(copy.copy)
def _copy(trace: Tracer, x: object) -> object:
    return _copied(trace, x, None)


@handler_for(copy.deepcopy)
def _deepcopy(trace: Tracer, x: object, memo: object = None) -> object:
    met = trace.copy_memos.get(id(memo)) or _new_memo(trace, memo)
    result = _copied(trace, x, met)
    arrays = [original for original, _ in met.seen.values() if isinstance(original, (Tensor, np.ndarray))]
    identity.require_distinct(trace, arrays, "`copy.deepcopy`")
    return result


def _new_memo(trace: Tracer, table: object) -> _Memo:
    memo = _Memo(trace.call(sets.Set, (), {}) if trace.shared_stores or trace.layouts else None)
    if table is None:
        return memo
    if type(table) is not dict or trace.life_of(table) is None or id(table) in trace.outside.origins:
        raise refuse("a graph cannot use this `memo` of `copy.deepcopy`.", "Make a new dict in the function.")
    memo.table = table
    memo.shown(trace)
    return memo


def _copied(trace: Tracer, value: object, memo: _Memo | None) -> object:
    """Copy a value: all of it with a `memo`, else its top level."""
    if type(value) in (Choice, Member):
        return branches.split(trace, value, lambda option: _copied(trace, option, memo))
    if memo is not None and memo.table and memo.table.get(id(value), ABSENT) is not ABSENT:
        return trace.get_item(memo.table, id(value))
    if type(value) is Foreign:
        raise value.refusal("copying")
    if type(value) is iterators.Stream:
        raise refuse("an iterator cannot be copied.", "Make a list of its items.")
    if memo is not None and id(value) in memo.seen:
        return memo.seen[id(value)][1]
    if isinstance(value, np.ndarray) or (type(value) is Tensor and value.is_array):
        result = trace.call(np.copy, (value,), {})
    elif type(value) is Tensor and value.is_record:
        result = trace.call(trace.get_attribute(value, "copy"), (), {})
    elif type(value) is Run and memo is not None:
        stream = trace.call(map, (_item_copier(trace, memo, ()), (value,)), {})
        (result,) = iteration.collect(trace, stream)
    elif isinstance(value, Stored) and memo is not None:
        result = trace.call(value._deep_copy, (_item_copier(trace, memo, _enter(trace, value, memo)),), {})
    elif isinstance(value, Symbolic) or type(value) in structures.ATOMS or _is_compiled_function(value):
        return value
    else:
        result = _copied_object(trace, value, memo)
    if memo is not None:
        memo.seen[id(value)] = (value, result)
    return result


def _is_compiled_function(value: object) -> bool:
    return callable(value) and not hasattr(value, "__dict__") and not purity.is_converted_class(type(value))


def _item_copier(trace: Tracer, memo: _Memo, stores: tuple[Store, ...]) -> Callable[[object], object]:
    def copy_item(item: object) -> object:
        inner = _Memo(memo.handles, (*memo.enclosing, *stores))
        inner.table = context.own(trace, dict(memo.table)) if memo.table else None
        return _copied(trace, item, inner)

    return copy_item


def _enter(trace: Tracer, container: Stored, memo: _Memo) -> tuple[Store, ...]:
    """Refuse the runs that meet a container twice, where Python would copy it once. Return its stores."""
    stores: tuple[Any, ...] = tuple(alternatives(container.store))
    if any(store in memo.enclosing for store in stores):
        raise refuse("a graph cannot copy a nest whose depth is known only at run time.", "Build a new one.")

    def note(store: Store) -> None:
        if memo.handles is None or type(store) is Store:
            return
        key = (store, container.handle)
        is_new = trace.compare("not in", key, memo.handles)
        operands.require(is_new, "`copy.deepcopy` met one container twice. Copy each one, in a loop.")
        trace.call(memo.handles.add, (key,), {})

    branches.split(trace, container.store, note)
    return stores


def _copied_object(trace: Tracer, value: object, memo: _Memo | None) -> object:
    if hook := lookups.python_method(trace, value, "__copy__" if memo is None else "__deepcopy__"):
        return trace.call(hook, () if memo is None else (memo.shown(trace),), {})
    parts = structures.take_apart(
        trace.outside.contents(value) if not structures.hides_items(type(value)) else value
    )
    if parts is None or any(lookups.python_method(trace, value, name) for name in _PICKLING_HOOKS):
        return opaque.call(trace, copy.copy if memo is None else copy.deepcopy, (value,), {})
    blueprint, items = parts
    if blueprint.kind == "object" and trace.outside.is_outside(value):
        found = lookups.all_of(trace, value)
        blueprint, items = blueprint._replace(keys=tuple(found)), tuple(found.values())

    def copied(position: int, item: object) -> object:
        if type(item) is not lists.Box:
            return item if item is ABSENT or memo is None else _copied(trace, item, memo)
        held = boxes.contents(trace, item)
        held = held if memo is None else _item_copier(trace, memo, _enter(trace, item, memo))(held)
        return boxes.new(trace, blueprint.type, blueprint.keys[position], held)

    result = structures.put_together(blueprint, list(map(copied, range(len(items)), items)))
    if ranks := trace.key_ranks.get(id(trace.outside.canonical(value))):
        trace.key_ranks[id(result)] = ranks
    return context.own(trace, result) if blueprint.is_mutable else result
