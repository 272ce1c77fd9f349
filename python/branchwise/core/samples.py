"""Picks a few items of a long sequence that have, between them, the schema of all."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise.core.numbers import INT64_RANGE

LONG = 256  # Items. The tracer takes a longer sequence as a whole where it can.
_FEW_STRINGS = 8


def of(items: Sequence[Any]) -> Sequence[Any]:
    """Return the samples in their order, or `items` itself if that is short or has too many."""
    if len(items) <= LONG:
        return items
    positions = _positions(items)
    return items if len(positions) > LONG else [items[at] for at in sorted(positions)]


def _positions(items: Sequence[Any]) -> set[int]:
    kinds = set(map(type, items))
    if len(kinds) == 1:
        return _among_alike(kinds.pop(), items)
    positions: set[int] = set()
    for kind in kinds:
        own = [at for at, item in enumerate(items) if type(item) is kind]
        positions.update(own[at] for at in _among_alike(kind, [items[at] for at in own]))
    return positions


def _among_alike(kind: type, items: Sequence[Any]) -> set[int]:
    if not any(map(functools.partial(operator.is_not, items[0]), items)):
        return {0}
    if kind is int or kind is bool:  # What holds the extremes holds all.
        extremes = min(items), max(items)
        if all(extreme in INT64_RANGE for extreme in extremes):
            return set(map(items.index, extremes))
    elif kind is float:
        bits = np.array(items).view(np.int64)
        return {0, int(np.argmax(bits != bits[0]))}
    elif kind is str and len(distinct := set(items)) <= _FEW_STRINGS:
        return set(map(items.index, distinct))
    elif kind is tuple and len(set(map(len, items))) == 1:
        return {0, *itertools.chain.from_iterable(map(_positions, zip(*items, strict=True)))}
    return set(range(len(items)))
