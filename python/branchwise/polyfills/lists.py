"""Lists that may have several names at run time, such as the items of a list of run-time length."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

from branchwise.polyfills import iterables
from branchwise.polyfills.stores import Stored

_END = sys.maxsize


class List(Stored):
    """What takes time in the length anyway is done on an ordinary list of the items."""

    real_type = list

    @classmethod
    def real(cls, keys: list[Any], values: list[Any], *settings: Any) -> object:
        return values

    def _slot(self, index: Any, complaint: str) -> int:
        slot: int = self._ask("row_slot", operator.index(index))
        if slot < 0:
            raise IndexError(complaint)
        return slot

    def _replace(self, items: list[object]) -> None:
        self.clear()
        for item in items:
            self.append(item)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._value_at(slot) for slot in self._ask("row_slots")[index]]
        return self._value_at(self._slot(index, "list index out of range"))

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            items = list(self)
            items[index] = value
            self._replace(items)
        else:
            self._put_value(self._slot(index, "list assignment index out of range"), value)

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            items = list(self)
            del items[index]
            self._replace(items)
        else:
            self._slot(index, "list assignment index out of range")
            self._change("row_delete", operator.index(index))

    def __contains__(self, item: object) -> bool:
        return not iterables.position_of(self, item) < 0

    def append(self, item: object, /) -> None:
        self._put_value(self._change("row_insert", _END), item)

    def insert(self, index: int, item: object, /) -> None:
        self._put_value(self._change("row_insert", operator.index(index)), item)

    def extend(self, iterable: Iterable[object], /) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self, index: int = -1, /) -> object:
        if not len(self):
            raise IndexError("pop from empty list")
        item = self._value_at(self._slot(index, "pop index out of range"))
        self._change("row_delete", operator.index(index))
        return item

    def remove(self, item: object, /) -> None:
        position = iterables.position_of(self, item)
        if position < 0:
            raise ValueError("list.remove(x): x not in list")
        self._change("row_delete", position)

    def clear(self) -> None:
        self._change("row_clear")

    def index(self, item: object, /, *bounds: int) -> int:
        return iterables.index(self, item, *bounds)  # type: ignore[arg-type]

    def count(self, item: object, /) -> int:
        return iterables.count(self, item)

    def reverse(self) -> None:
        self._replace(self[::-1])

    def sort(self, *, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
        self._replace(sorted(self, key=key, reverse=reverse))

    def copy(self) -> list[object]:
        return list(self)

    __copy__ = copy

    def _deep_copy(self, copied: Callable[[Any], Any]) -> list[object]:
        return [copied(item) for item in self]

    def __iadd__(self, other: Any) -> Self:
        self.extend(other)
        return self

    def __imul__(self, count: Any) -> Self:
        self._replace(list(self) * count)
        return self

    def __add__(self, other: Any) -> Any:
        return list(self) + _plain(other)

    def __radd__(self, other: Any) -> Any:
        return other + list(self)

    def __mul__(self, other: Any) -> Any:
        return list(self) * other

    def __rmul__(self, other: Any) -> Any:
        return other * list(self)

    def __eq__(self, other: Any) -> Any:
        return list(self) == _plain(other)

    def __ne__(self, other: Any) -> Any:
        return list(self) != _plain(other)

    def __lt__(self, other: Any) -> Any:
        return list(self) < _plain(other)

    def __le__(self, other: Any) -> Any:
        return list(self) <= _plain(other)

    def __gt__(self, other: Any) -> Any:
        return list(self) > _plain(other)

    def __ge__(self, other: Any) -> Any:
        return list(self) >= _plain(other)


class Box(Stored):
    """Holds an attribute of an object that may have several names. The copies that joins make share it."""

    real_type = object

    @classmethod
    def real(cls, keys: list[Any], values: list[Any], *settings: Any) -> object:
        return values[0]


def _plain(other: Any) -> Any:
    return list(other) if type(other) is list else other


def assign_slice(
    items: list[Any], start: int | None, stop: int | None, step: int | None, new: tuple[Any, ...]
) -> None:
    """Do `items[start:stop:step] = new`."""
    size, step = len(items), 1 if step is None else step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(bound: int | None, default: int) -> int:
        return default if bound is None else min(max(bound + size if bound < 0 else bound, low), high)

    first, last = clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
    count = len(range(first, last, step))
    if count == len(new):
        for position in range(count):
            items[first + position * step] = new[position]
    elif step == 1:
        items[:] = [*items[:first], *new, *items[first + count :]]
    else:
        raise ValueError(f"attempt to assign sequence of size {len(new)} to extended slice of size {count}")
