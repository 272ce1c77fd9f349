"""A deque that a branch or loop can change. It is made of an engine list, which is quick at both ends."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from branchwise.polyfills.iterables import count
from branchwise.polyfills.registry import Collection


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

    def __reversed__(self) -> object:
        return reversed(self.members)

    def count(self, item: object, /) -> int:
        return count(self.members, item)

    def reverse(self) -> None:
        self.members.reverse()

    def rotate(self, steps: int = 1, /) -> None:
        self.changes[0] += len(self.members) > 1
        for _ in range(steps % max(len(self.members), 1)):
            self.members.insert(0, self.members.pop())
