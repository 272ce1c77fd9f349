"""`heapq` and `bisect.insort`. A heap's arrangement can be seen, so these compare as Python's do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from branchwise.polyfills import iterables
from branchwise.polyfills.registry import instead_of, unconverted

Order = Callable[[Any, Any], Any]


def open_length(items: list[Any], *more: object) -> int:
    """Return a list's length as a run-time number, and make room for such items as `more` at any position."""
    raise unconverted()


def _descending(first: Any, second: Any) -> Any:
    return second < first


def _raise(heap: list[Any], hole: int, top: int, item: object, precedes: Order) -> None:
    """Fill a hole with `item`, or with the parents that it precedes, as far up as `top`."""
    while hole > top:
        above = (hole - 1) >> 1
        parent = heap[above]
        if not precedes(item, parent):
            break
        heap[hole] = parent
        hole = above
    heap[hole] = item


def _sink(heap: list[Any], top: int, item: object, precedes: Order) -> None:
    """Replace the item at `top`. The hole goes down to a leaf, and `item` rises from there."""
    size, hole = len(heap), top
    while (child := 2 * hole + 1) < size:
        if child + 1 < size and not precedes(heap[child], heap[child + 1]):
            child += 1
        heap[hole] = heap[child]
        hole = child
    _raise(heap, hole, top, item, precedes)


def _require_list(heap: object, name: str, argument: str) -> None:
    if not isinstance(heap, list):
        raise TypeError(f"{name}() {argument} must be list, not {type(heap).__name__}")


def _define(suffix: str, precedes: Order) -> None:
    def names(stem: str) -> tuple[str, ...]:
        return f"heapq.{stem}{suffix}", f"heapq._{stem}{suffix}"

    @instead_of(*names("heappush"))
    def push(heap: list[Any], item: object, /) -> None:
        _require_list(heap, f"heappush{suffix}", "argument 1")
        heap.append(item)
        _raise(heap, open_length(heap) - 1, 0, item, precedes)

    @instead_of(*names("heappop"))
    def pop(heap: list[Any], /) -> object:
        _require_list(heap, f"heappop{suffix}", "argument")
        if not heap:
            raise IndexError("index out of range")
        open_length(heap)
        first, last = heap[0], heap.pop()
        if heap:
            _sink(heap, 0, last, precedes)
        return first

    @instead_of(*names("heapreplace"))
    def replace(heap: list[Any], item: object, /) -> object:
        _require_list(heap, f"heapreplace{suffix}", "argument 1")
        if not heap:
            raise IndexError("index out of range")
        open_length(heap, item)
        first = heap[0]
        _sink(heap, 0, item, precedes)
        return first

    @instead_of(*names("heappushpop"))
    def push_and_pop(heap: list[Any], item: object, /) -> object:
        _require_list(heap, f"heappushpop{suffix}", "argument 1")
        return replace(heap, item) if heap and precedes(heap[0], item) else item

    @instead_of(*names("heapify"))
    def arrange(heap: list[Any], /) -> None:
        _require_list(heap, f"heapify{suffix}", "argument")
        if heap:
            for top in range(open_length(heap) // 2 - 1, -1, -1):
                _sink(heap, top, heap[top], precedes)


_define("", operator.lt)
_define("_max", _descending)


def smallest(n: int, iterable: Iterable[Any], key: Callable[[Any], Any] | None = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


def largest(n: int, iterable: Iterable[Any], key: Callable[[Any], Any] | None = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def merge(sources: Any, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> Iterator[Any]:
    """Do what `heapq.merge(*sources)` does, for sources that end."""
    items: list[Any] = []
    heads = []  # Each is a key, the rank that breaks its ties, and a position among the items.
    ends: list[int] = []
    for source in sources:
        start = len(items)
        items.extend(source)
        if len(items) > start:
            first = items[start]
            heads.append((first if key is None else key(first), -len(ends) if reverse else len(ends), start))
            ends.append(len(items))
    precedes = _descending if reverse else operator.lt
    if heads:
        open_length(items)
        for top in range(open_length(heads) // 2 - 1, -1, -1):
            _sink(heads, top, heads[top], precedes)
    while heads:
        _, rank, position = heads[0]
        yield items[position]
        if position + 1 < ends[abs(rank)]:
            following = items[position + 1]
            head = (following if key is None else key(following), rank, position + 1)
        else:
            head = heads.pop()
        if heads:
            _sink(heads, 0, head, precedes)


@instead_of("bisect.insort_left")
def insort_left(
    a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Callable[[Any], object] | None = None
) -> None:
    a.insert(iterables.bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


@instead_of("bisect.insort_right")
def insort_right(
    a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Callable[[Any], object] | None = None
) -> None:
    a.insert(iterables.bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
