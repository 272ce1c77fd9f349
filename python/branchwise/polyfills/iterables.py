"""Functions that search, combine or visit items."""

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise.base.dtypes import RealArray
from branchwise.polyfills.registry import instead_of

T = TypeVar("T")
Result = TypeVar("Result")

NAMES_THE_ITEM = sys.version_info < (3, 14)  # In the error for one that is not there.


def position_of(items: Iterable[object], wanted: object) -> int:
    """Return where `wanted` first is, or -1."""
    for position, item in enumerate(items):
        if wanted in (item,):
            return position
    return -1


@instead_of("list.index", "tuple.index")
def index(items: Sequence[object], wanted: object, start: int = 0, stop: int | None = None, /) -> int:
    position = position_of(items[start:stop], wanted)
    if position < 0:
        if isinstance(items, tuple):
            raise ValueError("tuple.index(x): x not in tuple")
        raise ValueError(f"{wanted!r} is not in list" if NAMES_THE_ITEM else "list.index(x): x not in list")
    return position + len(items[:start])


@instead_of("list.count", "tuple.count")
def count(items: Iterable[object], wanted: object, /) -> int:
    return sum(wanted in (item,) for item in items)


@instead_of("list.remove")
def remove(items: list[T], wanted: T, /) -> None:
    position = position_of(items, wanted)
    if position < 0:
        raise ValueError("list.remove(x): x not in list")
    del items[position]


def _partition_point(items: Sequence[T], low: int, high: int | None, is_before: Callable[[T], bool]) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    end = len(items) if high is None else high
    while low < end:
        middle = (low + end) // 2
        if is_before(items[middle]):
            low = middle + 1
        else:
            end = middle
    return low


@instead_of("bisect.bisect_left")
def bisect_left(
    a: Sequence[T], x: Any, lo: int = 0, hi: int | None = None, *, key: Callable[[T], object] | None = None
) -> int:
    return _partition_point(a, lo, hi, lambda item: (item if key is None else key(item)) < x)


@instead_of("bisect.bisect_right")
def bisect_right(
    a: Sequence[T], x: Any, lo: int = 0, hi: int | None = None, *, key: Callable[[T], object] | None = None
) -> int:
    return _partition_point(a, lo, hi, lambda item: not x < (item if key is None else key(item)))


def sort_by_insertion(items: Sequence[T], keys: Sequence[Any], is_reversed: bool) -> list[T]:
    """Sort stably, by keys that need only `<`."""
    order: list[int] = []

    def insert(position: int, key: Any) -> None:
        def stays_before(other: int) -> bool:
            return not (keys[other] < key if is_reversed else key < keys[other])

        order.insert(_partition_point(order, 0, None, stays_before), position)

    for position, key in enumerate(keys):
        insert(position, key)
    return [items[position] for position in order]


@instead_of("itertools.chain")
def chain(*iterables: Iterable[T]) -> Iterator[T]:
    for iterable in iterables:
        yield from iterable


@instead_of("chain.from_iterable")
def chain_from_iterable(iterables: Iterable[Iterable[T]], /) -> Iterator[T]:
    for iterable in iterables:
        yield from iterable


@instead_of("itertools.accumulate")
def accumulate(
    iterable: Iterable[T], func: Callable[[T, T], T] | None = None, *, initial: Any = None
) -> Iterator[T]:
    total, has_started = initial, initial is not None
    if has_started:
        yield initial
    for item in iterable:
        total = (func or operator.add)(total, item) if has_started else item
        has_started = True
        yield total


@instead_of("itertools.takewhile")
def takewhile(predicate: Callable[[T], object], iterable: Iterable[T], /) -> Iterator[T]:
    for item in iterable:
        if not predicate(item):
            break
        yield item


@instead_of("itertools.dropwhile")
def dropwhile(predicate: Callable[[T], object], iterable: Iterable[T], /) -> Iterator[T]:
    has_started = False
    for item in iterable:
        has_started = has_started or not predicate(item)
        if has_started:
            yield item


@instead_of("itertools.compress")
def compress(data: Iterable[T], selectors: Iterable[object]) -> Iterator[T]:
    return (item for item, is_selected in zip(data, selectors, strict=False) if is_selected)


@instead_of("itertools.starmap")
def starmap(function: Callable[..., T], iterable: Iterable[Iterable[object]], /) -> Iterator[T]:
    return (function(*arguments) for arguments in iterable)


@instead_of("itertools.pairwise")
def pairwise(iterable: Iterable[T], /) -> Iterator[tuple[T | None, T]]:
    previous, has_started = None, False
    for item in iterable:
        if has_started:
            yield previous, item
        previous, has_started = item, True


@instead_of("itertools.repeat")
def repeat(object: T, times: int | None = None) -> Iterator[T]:
    for _ in itertools.count() if times is None else range(times):
        yield object


@instead_of("itertools.cycle")
def cycle(iterable: Iterable[object], /) -> Iterator[object]:
    if isinstance(iterable, (list, tuple, range, str)):
        items = _pool(iterable)
    else:
        items = []
        for item in iterable:
            items.append(item)
            yield item
    while items:
        yield from items


def _pool(iterable: Iterable[object]) -> Sequence[object]:
    """Return the items as a sequence. A range stays one, so that a loop over it can be rolled."""
    return iterable if isinstance(iterable, range) else tuple(iterable)


@instead_of("itertools.product")
def product(*iterables: Iterable[object], repeat: int = 1) -> Iterator[tuple[object, ...]]:
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    return _product(tuple(_pool(iterable) for iterable in iterables) * repeat, ())


def _product(pools: tuple[Sequence[T], ...], chosen: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    if not pools:
        yield chosen
        return
    for item in pools[0]:
        yield from _product(pools[1:], (*chosen, item))


@instead_of("itertools.combinations")
def combinations(iterable: Iterable[object], r: int) -> Iterator[tuple[object, ...]]:
    if r < 0:
        raise ValueError("r must be non-negative")
    return _combinations(_pool(iterable), r, 0, ())


def _combinations(pool: Sequence[T], r: int, start: int, chosen: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    if r == 0:
        yield chosen
        return
    for position in range(start, len(pool) - r + 1):
        yield from _combinations(pool, r - 1, position + 1, (*chosen, pool[position]))


def items_of(iterator: Iterator[T]) -> Iterator[T]:
    """Yield what an iterator's own `__next__` returns."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def host_items(iterator: Iterator[object], end: object) -> Iterator[object]:
    """Yield the items of an iterator that exists only at run time."""
    while (item := next(iterator, end)) is not end:
        yield item


@instead_of("numpy.ndindex")
def ndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if any(size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return _indices(sizes)


def _indices(sizes: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return _product(tuple(range(size) for size in sizes), ())


@instead_of("numpy.ndenumerate")
def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], object]]:
    array = np.asarray(arr)
    return ((at, array[at]) for at in _indices(array.shape))


@instead_of("numpy.fromiter")
def fromiter(iter: Iterable[object], dtype: DTypeLike, count: int = -1) -> RealArray:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(items)} items.")
    return np.array(items, dtype)


@instead_of("numpy.apply_along_axis")
def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> RealArray:
    lanes = np.moveaxis(np.asarray(arr), axis, -1)
    if 0 in lanes.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    outer = lanes.shape[:-1]  # One loop over these, so that `func1d` is traced few times.
    places = (
        np.unravel_index(at, outer) if len(outer) > 1 else (at,) * len(outer)
        for at in range(math.prod(outer))
    )
    results = np.stack([np.array(func1d(lanes[at], *args, **kwargs)) for at in places])
    results = results.reshape((*lanes.shape[:-1], *results.shape[1:]))
    kept, before = lanes.ndim - 1, axis % lanes.ndim
    return results.transpose((*range(before), *range(kept, results.ndim), *range(before, kept)))


@instead_of("numpy.iterable")
def is_iterable(y: object) -> bool:
    if isinstance(y, (np.ndarray, np.generic)):
        return y.ndim > 0
    return hasattr(y, "__iter__") or hasattr(y, "__getitem__")


def have_one_length(rows: Sequence[Sequence[object]]) -> bool:
    return all(len(row) == len(rows[0]) for row in rows)


def columns_of(rows: Sequence[Sequence[T]]) -> Iterator[tuple[T, ...]]:
    """Do what `zip(*rows)` does, for rows of one length."""
    if rows:
        for position in range(len(rows[0])):
            yield tuple(row[position] for row in rows)


def to_list(array: Any) -> object:
    """Return `array.tolist()`."""
    return [to_list(row) for row in array] if array.ndim else array.item()


def set_of_pairs(rows: RealArray) -> set[tuple[int, int]]:
    """Return the rows of an array of integers, added to a set in their order."""
    return {(int(first), int(second)) for first, second in rows}


def call_each(tasks: Iterable[tuple[Callable[..., T], Any, Any]]) -> list[T]:
    """Return the result of each function on its positional and keyword arguments."""
    return [function(*args, **kwargs) for function, args, kwargs in tasks]


def calls_until(function: Callable[[], T], sentinel: object) -> Iterator[T]:
    """`iter(function, sentinel)`."""
    while True:
        try:
            item = function()
        except StopIteration:
            return
        if item in (sentinel,):
            return
        yield item


def structured_array(rows: Sequence[object], dtype: DTypeLike) -> RealArray:
    """Return `np.array(rows, dtype)`, for a list of tuples or records."""
    result = np.zeros(len(rows), dtype)
    for position, row in enumerate(rows):
        result[position] = row
    return result
