"""The order in which a layer lists its weights and the layers inside it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from branchwise.core.registry import trace_aware

Item = TypeVar("Item")

_serials = itertools.count(time.time_ns())  # So that a new layer comes after one from an earlier process.


@trace_aware
def next_serial() -> int:
    """Return a number that is larger than those of all layers so far."""
    return next(_serials)


def sorted_in_place(items: Sequence[Item], ranks: Sequence[int | None]) -> list[Item]:
    """Return the items with those that have a rank in its order. The others keep their places."""
    ranked = sorted((rank, place) for place, rank in enumerate(ranks) if rank is not None)
    places = iter(place for _, place in ranked)
    return [item if rank is None else items[next(places)] for item, rank in zip(items, ranks, strict=True)]


def depth_first(root: Item, children: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Return the root and all below it, each once, parents first."""
    found: dict[int, Item] = {}
    pending = [root]
    while pending:
        item = pending.pop()
        if id(item) not in found:
            found[id(item)] = item
            pending.extend(list(children(item))[::-1])
    return list(found.values())
