"""Tells what opaque code has made anew, which each call must then have its own of, from what it shares."""

from __future__ import annotations

import collections
import sys
from types import FunctionType
from typing import Any

import numpy as np

from branchwise.base.dtypes import DTYPE_CODES
from branchwise.core import operands, structures
from branchwise.core.structures import ATOMS
from branchwise.core.symbolic import Symbolic
from branchwise.trace.state.tracer import Tracer


def _count_references(items: list[object], position: int) -> int:
    # Never through a variable: whether reading one adds a reference depends on the version of Python.
    return sys.getrefcount(items[position])


_ONLY_IN_LIST = _count_references([object()], 0)


def _other_references(items: list[object], position: int) -> int:
    """Count the references to an item of a list, apart from the list's."""
    return _count_references(items, position) - _ONLY_IN_LIST


def adopt(trace: Tracer, box: list[object], *owners: object) -> Any:
    """Take the one object in `box` as the trace's own if nothing else refers to it, and return it."""
    is_shared = _other_references(box, 0) > 0
    value = trace.outside.as_made(box.pop())
    if type(value) in ATOMS or isinstance(value, (Symbolic, type, np.generic, np.dtype)):
        return value
    if id(value) in trace.lives or is_shared:
        return value
    if is_supported_array(value):
        return operands.constant(value) if value.flags.owndata or not owners else value
    if isinstance(value, tuple) and not structures.has_items_and_attributes(value):
        kind, box = type(value), list(value)
        if kind is not tuple and not structures.is_namedtuple(value):
            return value
        del value
        items = [adopt(trace, [box.pop(0)]) for _ in range(len(box))]
        rebuilt = tuple.__new__(kind, items)
        if kind.__dictoffset__:
            trace.register(rebuilt)
        return rebuilt
    trace.register(value)
    _adopt_held_arrays(trace, value)
    if type(value) in (list, dict):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            if type(value[key]) not in ATOMS:
                box, value[key] = [value[key]], None
                value[key] = adopt(trace, box)
    return value


def is_supported_array(value: object) -> bool:
    return type(value) is np.ndarray and value.dtype in DTYPE_CODES


def _adopt_held_arrays(trace: Tracer, made: object) -> None:
    """Give a tensor to each array that only this new object leads to, such as a solver's `result.x`."""
    references: collections.Counter[int] = collections.Counter()
    pending = [made]
    while pending:
        held = _held_by(pending.pop())
        references.update(map(id, held))
        held = list({id(item): item for item in held}.values())
        counts = [_other_references(held, position) for position in range(len(held))]
        for item, count in zip(held, counts, strict=True):
            if count > references[id(item)]:
                continue
            if is_supported_array(item):
                trace.outside.made[id(item)] = (item, operands.constant(item))
            else:
                pending.append(item)


def _held_by(holder: object) -> list[object]:
    if isinstance(holder, (Symbolic, type, FunctionType)):
        return []
    items = list(holder) if isinstance(holder, (list, tuple)) else []
    table = structures.instance_dict(holder)
    for mapping in (holder, None if table is holder else table):
        if isinstance(mapping, dict):
            items += dict.values(mapping)
    return [item for item in items if type(item) not in ATOMS]
