"""Containers made of lists, which a branch or loop can change. Searching one takes linear time."""

from __future__ import annotations

import collections
import collections.abc
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from branchwise.polyfills.iterables import count, position_of
from branchwise.polyfills.registry import StandIn

_RESIZED = "dictionary changed size during iteration"


class Collection(StandIn):
    """A stand-in that can leave the graph."""

    def to_real(self) -> object:
        """Return the object that the caller gets."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.members)

    def __contains__(self, item: object) -> bool:
        return item in self.members

    def clear(self) -> None:
        self.members.clear()

    def __copy__(self) -> Self:
        duplicate = object.__new__(self.__class__)  # `type` would answer with the real type.
        for name, value in vars(self).items():
            setattr(duplicate, name, value.copy() if isinstance(value, list) else value)
        return duplicate

    copy = __copy__


class Deque(Collection):
    real_type = collections.deque
    complaint = "deque mutated during iteration"

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self.members = []
        self.maxlen = maxlen
        self.changes = 0
        self.extend(iterable)

    def to_real(self) -> object:
        return collections.deque(self.members, self.maxlen)

    def stamp(self) -> int:
        return self.changes

    def clear(self) -> None:
        if self.members:
            self.changes += 1
        self.members.clear()

    def append(self, item: object, /) -> None:
        self.members.append(item)
        self._drop_excess(0)

    def appendleft(self, item: object, /) -> None:
        self.members.insert(0, item)
        self._drop_excess(-1)

    def _drop_excess(self, end: int) -> None:
        self.changes += 1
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
        self.changes += 1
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
        self.changes += len(self.members) > 1
        for _ in range(steps % max(len(self.members), 1)):
            self.members.insert(0, self.members.pop())


def _find_key(keys: list[object], key: object) -> int:
    if isinstance(key, (np.ndarray, list, dict, set)):
        name = "numpy.ndarray" if isinstance(key, np.ndarray) else type(key).__name__
        raise TypeError(f"unhashable type: '{name}'")
    return position_of(keys, key)


class Set(Collection):
    """A set. Its members are in the order of their arrival, which a real set's are not."""

    real_type = set

    def __init__(self, iterable: Iterable[object] = (), /) -> None:
        self.members = []
        self.update(iterable)

    def to_real(self) -> object:
        return set(self.members)

    def __contains__(self, item: object) -> bool:
        return _find_key(self.members, item) >= 0

    def add(self, item: object, /) -> None:
        if item not in self:
            self.members.append(item)

    def update(self, iterable: Iterable[object], /) -> None:
        for item in iterable:
            self.add(item)

    def discard(self, item: object, /) -> None:
        position = _find_key(self.members, item)
        if position >= 0:
            del self.members[position]

    def remove(self, item: object, /) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)


class Dict(Collection):
    """A dict, whose keys are its members."""

    real_type: type = dict
    complaint = _RESIZED

    def __init__(self, source: Any = (), /, **more: object) -> None:
        self.members = []
        self.held: list[Any] = []
        self.update(source, **more)

    def to_real(self) -> dict[object, object]:
        return dict(zip(self.members, self.held, strict=True))

    def stamp(self) -> int:
        return len(self.members)

    def __contains__(self, key: object) -> bool:
        return _find_key(self.members, key) >= 0

    def __getitem__(self, key: object) -> Any:
        position = _find_key(self.members, key)
        return self.held[position] if position >= 0 else self._missing(key)

    def _missing(self, key: object) -> object:
        raise KeyError(key)

    def __setitem__(self, key: object, value: object) -> None:
        position = _find_key(self.members, key)
        if position >= 0:
            self.held[position] = value
        else:
            self.members.append(key)
            self.held.append(value)

    def __delitem__(self, key: object) -> None:
        self.pop(key)

    def pop(self, key: object, /, *default: object) -> object:
        position = _find_key(self.members, key)
        if position >= 0:
            del self.members[position]
            return self.held.pop(position)
        if not default:
            raise KeyError(key)
        return default[0]

    def get(self, key: object, default: object = None, /) -> object:
        position = _find_key(self.members, key)
        return self.held[position] if position >= 0 else default

    def setdefault(self, key: object, default: object = None, /) -> object:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, source: Any = (), /, **more: object) -> None:
        for key, value in [*(source.items() if isinstance(source, dict) else source), *more.items()]:
            self[key] = value

    def clear(self) -> None:
        self.members.clear()
        self.held.clear()

    def keys(self) -> _View:
        return _View(self.members)

    def values(self) -> _View:
        return _View(self.held)

    def items(self) -> _View:
        return _Items(self.members, self.held)


class _View(StandIn):
    real_type = collections.abc.MappingView
    complaint = _RESIZED

    def __init__(self, members: list[object]) -> None:
        self.members = members

    def example(self) -> object:
        return {}.values()

    def __len__(self) -> int:
        return len(self.members)

    stamp = __len__


class _Items(_View):
    def __init__(self, keys: list[object], held: list[object]) -> None:
        self._keys = keys
        self._held = held

    @property
    def members(self) -> object:
        return zip(self._keys, self._held, strict=False)

    def __len__(self) -> int:
        return len(self._keys)

    stamp = __len__


class DefaultDict(Dict):
    real_type = collections.defaultdict

    def __init__(
        self, default_factory: Callable[[], object] | None = None, source: Any = (), /, **more: object
    ) -> None:
        self.default_factory = default_factory
        super().__init__(source, **more)

    def to_real(self) -> dict[object, object]:
        return collections.defaultdict(self.default_factory, super().to_real())

    def _missing(self, key: object) -> object:
        if self.default_factory is None:
            raise KeyError(key)
        value = self[key] = self.default_factory()
        return value


class Counter(Dict):
    real_type = collections.Counter

    def to_real(self) -> Any:
        return collections.Counter(super().to_real())

    def _missing(self, key: object) -> int:
        return 0

    def __delitem__(self, key: object) -> None:
        self.pop(key, 0)

    def update(self, source: Any = (), /, **more: object) -> None:
        pairs = source.items() if isinstance(source, dict) else [(key, 1) for key in source]
        for key, amount in [*pairs, *more.items()]:
            self[key] = self[key] + amount

    def total(self) -> object:
        return sum(self.held)

    def most_common(self, n: int | None = None) -> list[tuple[object, object]]:
        ranked = sorted(zip(self.members, self.held, strict=True), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]
