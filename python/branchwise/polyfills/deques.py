"""A deque that a branch or loop can change. It is made of an engine list, which is quick at both ends."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Self

from branchwise.polyfills.iterables import NAMES_THE_ITEM, count, position_of
from branchwise.polyfills.registry import Collection


def _missing(item: object, method: str) -> ValueError:
    return ValueError(f"{item!r} is not in deque" if NAMES_THE_ITEM else f"deque.{method}(x): x not in deque")


def count_changes(queue: Deque) -> int:
    return queue.changes[0]


class Deque(Collection):
    real_type = collections.deque
    complaint = "deque mutated during iteration"

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self.members: list[object] = []
        self.maxlen = maxlen
        self.changes = [0]  # In a list, which can be shared as `members` can.
        self.extend(iterable)

    def to_real(self) -> object:
        return collections.deque(self.members, self.maxlen)

    def clear(self) -> None:
        if self.members:
            self.changes[0] += 1
        self.members.clear()

    def append(self, item: object, /) -> None:
        self.members.append(item)
        self._drop_excess(0)

    def appendleft(self, item: object, /) -> None:
        self.members.insert(0, item)
        self._drop_excess(-1)

    def _drop_excess(self, end: int) -> None:
        self.changes[0] += 1
        if self.maxlen is not None and len(self.members) > self.maxlen:
            del self.members[end]

    def extend(self, iterable: Iterable[object], /) -> None:
        for item in list(iterable):
            self.append(item)

    def extendleft(self, iterable: Iterable[object], /) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def pop(self) -> object:
        return self._take(-1)

    def popleft(self) -> object:
        return self._take(0)

    def _take(self, end: int) -> object:
        if not self.members:
            raise IndexError("pop from an empty deque")
        self.changes[0] += 1
        return self.members.pop(end)

    def _checked(self, index: int) -> int:
        if not -len(self.members) <= index < len(self.members):
            raise IndexError("deque index out of range")
        return index

    def __getitem__(self, index: int) -> object:
        return self.members[self._checked(index)]

    def __setitem__(self, index: int, item: object) -> None:
        self.members[self._checked(index)] = item

    def __delitem__(self, index: int) -> None:
        del self.members[self._checked(index)]
        self.changes[0] += 1

    def insert(self, index: int, item: object, /) -> None:
        if len(self.members) == self.maxlen:
            raise IndexError("deque already at its maximum size")
        self.members.insert(index, item)
        self.changes[0] += 1

    def index(self, item: object, start: int = 0, stop: int | None = None, /) -> int:
        position = position_of(self.members[start:stop], item)
        if position < 0:
            raise _missing(item, "index")
        return position + len(self.members[:start])

    def remove(self, item: object, /) -> None:
        position = position_of(self.members, item)
        if position < 0:
            raise _missing(item, "remove")
        del self[position]

    def __iadd__(self, iterable: Iterable[object]) -> Self:
        self.extend(iterable)
        return self

    def __eq__(self, other: object) -> bool:
        return self.members == list(other) if isinstance(other, collections.deque) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other if isinstance(other, collections.deque) else NotImplemented

    def count(self, item: object, /) -> int:
        return count(self.members, item)

    def reverse(self) -> None:
        self.members.reverse()

    def rotate(self, steps: int = 1, /) -> None:
        size = len(self.members)
        self.changes[0] += size > 1
        rightwards = steps % max(size, 1)
        if 2 * rightwards <= size:
            for _ in range(rightwards):
                self.members.insert(0, self.members.pop())
        else:
            for _ in range(size - rightwards):
                self.members.append(self.members.pop(0))
