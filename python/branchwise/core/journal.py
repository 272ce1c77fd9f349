"""The undo log. A side of a branch is traced, its writes are collected, and then they are rolled back."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol


class Place(Protocol):
    """Something that traced code can assign to. Its value is never changed in place."""

    __slots__ = ("born", "key", "name")
    born: int
    key: Hashable
    name: str

    def get(self) -> Any: ...

    def set(self, value: Any, /) -> None: ...


@dataclass(eq=False, slots=True)
class Fact:
    """A test's known outcome. With those before it, it describes a path through the program."""

    flag: object
    outcome: bool
    before: Fact | None


def exclude_each_other(first: Fact | None, second: Fact | None) -> bool:
    """Whether no run takes both paths."""
    outcomes = {}
    while first is not None:
        outcomes[id(first.flag)], first = first.outcome, first.before
    while second is not None:
        if outcomes.get(id(second.flag), second.outcome) != second.outcome:
            return True
        second = second.before
    return False


@dataclass(eq=False, slots=True)
class Level:
    """What happened since one point in time."""

    start: int
    path: Fact | None
    old: dict[Hashable, tuple[Place, object]] = field(default_factory=dict)
    irreversible: bool = False


class Journal:
    """A stack of levels, and the tests whose outcome is known at this point of the trace."""

    def __init__(self) -> None:
        self.levels: list[Level] = []
        self.facts: dict[int, bool] = {}  # By the flag's id.
        self.path: Fact | None = None

    def open(self, now: int) -> Level:
        self.levels.append(Level(now, self.path))
        return self.levels[-1]

    def touch(self, place: Place) -> None:
        """Remember a place's value before a write. One that is younger than the level needs no undoing."""
        if self.levels:
            level = self.levels[-1]
            if place.born < level.start and place.key not in level.old:
                level.old[place.key] = (place, place.get())

    def write(self, place: Place, value: object) -> None:
        self.touch(place)
        place.set(value)

    def assume(self, flag: object, outcome: bool) -> None:
        if id(flag) not in self.facts:
            self.facts[id(flag)] = outcome
            self.path = Fact(flag, outcome, self.path)

    @contextlib.contextmanager
    def revisiting(self, path: Fact | None) -> Iterator[None]:
        """Let what happens meanwhile count as part of a path that has been left."""
        current, self.path = self.path, path
        try:
            yield
        finally:
            self.path = current

    def roll_back(self) -> None:
        """Close the top level and undo it."""
        level = self.levels.pop()
        for place, value in level.old.values():
            place.set(value)
        while self.path is not None and self.path is not level.path:
            del self.facts[id(self.path.flag)]
            self.path = self.path.before

    def commit(self) -> None:
        """Close the top level and keep what it did."""
        level = self.levels.pop()
        if self.levels:
            parent = self.levels[-1]
            for key, entry in level.old.items():
                if entry[0].born < parent.start:
                    parent.old.setdefault(key, entry)

    def mark_irreversible(self, born: int) -> None:
        """Note a change that cannot be undone, to an object of that age."""
        for level in self.levels:
            if born < level.start:
                level.irreversible = True
