"""The `copy` module."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from branchwise.core import context, operands, structures
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Run
from branchwise.core.symbolic import ABSENT, Choice, Symbolic, alternatives
from branchwise.core.tensor import Tensor
from branchwise.polyfills import lists, sets
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import identity, opaque
from branchwise.trace.objects import iteration, iterators, lookups
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import boxes


class _Memo:
    """What a deep copy has met."""

    def __init__(self, handles: sets.Set | None, enclosing: tuple[Store, ...] = ()) -> None:
        self.seen: dict[int, tuple[object, object]] = {}
        self.handles = handles  # Of the containers in shared stores, which only a run can tell apart.
        self.enclosing = enclosing  # The stores of the containers that are being copied.


@handler_for(copy.copy)
def _copy(trace: Tracer, x: object) -> object:
    return _copied(trace, x, None)


@handler_for(copy.deepcopy)
def _deepcopy(trace: Tracer, x: object, memo: object = None) -> object:
    met = _Memo(trace.call(sets.Set, (), {}) if trace.shared_stores or trace.layouts else None)
    result = _copied(trace, x, met)
    arrays = [original for original, _ in met.seen.values() if isinstance(original, (Tensor, np.ndarray))]
    identity.require_distinct(trace, arrays, "`copy.deepcopy`")
    return result


def _copied(trace: Tracer, value: object, memo: _Memo | None) -> object:
    """Copy a value: all of it with a `memo`, else its top level."""
    if type(value) is Choice:
        return branches.split(trace, value, lambda option: _copied(trace, option, memo))
    if type(value) is Foreign:
        raise value.refusal("copying")
    if type(value) is iterators.Stream:
        raise refuse("an iterator cannot be copied.", "Make a list of its items.")
    if memo is not None and id(value) in memo.seen:
        return memo.seen[id(value)][1]
    if isinstance(value, np.ndarray) or (type(value) is Tensor and value.is_array):
        result = trace.call(np.copy, (value,), {})
    elif type(value) is Run and memo is not None:
        stream = trace.call(map, (_item_copier(trace, memo, ()), (value,)), {})
        (result,) = iteration.collect(trace, stream)
    elif isinstance(value, Stored) and memo is not None:
        result = trace.call(value._deep_copy, (_item_copier(trace, memo, _enter(trace, value, memo)),), {})
    elif (
        isinstance(value, Symbolic)
        or type(value) in structures.ATOMS
        or (callable(value) and not hasattr(value, "__dict__"))
    ):
        return value
    else:
        result = _copied_object(trace, value, memo)
    if memo is not None:
        memo.seen[id(value)] = (value, result)
    return result


def _item_copier(trace: Tracer, memo: _Memo, stores: tuple[Store, ...]) -> Any:
    return lambda item: _copied(trace, item, _Memo(memo.handles, (*memo.enclosing, *stores)))


def _enter(trace: Tracer, container: Stored, memo: _Memo) -> tuple[Store, ...]:
    """Refuse the runs that meet a container twice, where Python would copy it once. Return its stores."""
    stores: tuple[Any, ...] = tuple(alternatives(container.store))
    if any(store in memo.enclosing for store in stores):
        raise refuse("a graph cannot copy a nest whose depth is known only at run time.", "Build a new one.")

    def note(store: Store) -> None:
        if memo.handles is None or type(store) is Store:
            return
        key = (store, container.handle)
        is_new = trace.compare("not_in", key, memo.handles)
        operands.require(is_new, "`copy.deepcopy` met one container twice. Copy each one, in a loop.")
        trace.call(memo.handles.add, (key,), {})

    branches.split(trace, container.store, note)
    return stores


def _copied_object(trace: Tracer, value: object, memo: _Memo | None) -> object:
    if hook := lookups.python_method(trace, value, "__copy__" if memo is None else "__deepcopy__"):
        return trace.call(hook, () if memo is None else (context.own(trace, {}),), {})
    parts = structures.take_apart(
        trace.outside.contents(value) if not structures.hides_items(type(value)) else value
    )
    if parts is None or any(
        lookups.python_method(trace, value, name) for name in ("__getstate__", "__reduce__")
    ):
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
