"""The undo log. A side of a branch is traced, its writes are collected, and then they are rolled back."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any


class Place:
    """Something that traced code can assign to. Its value is never changed in place."""

    __slots__ = ("born", "key", "name")
    born: int
    key: Hashable
    name: str

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Level:
    """What happened since one point in time."""

    __slots__ = ("facts", "irreversible", "old", "start")

    def __init__(self, start: int) -> None:
        self.start = start
        self.old: dict[Hashable, tuple[Place, Any]] = {}
        self.facts: list[int] = []
        self.irreversible = False


class Journal:
    """A stack of levels, and the tests whose outcome is known at this point of the trace."""

    def __init__(self) -> None:
        self.levels: list[Level] = []
        self.facts: dict[int, tuple[object, bool]] = {}

    def open(self, now: int) -> Level:
        self.levels.append(Level(now))
        return self.levels[-1]

    def touch(self, place: Place) -> None:
        """Remember a place's value before a write. One that is younger than the level needs no undoing."""
        if self.levels:
            level = self.levels[-1]
            if place.born < level.start and place.key not in level.old:
                level.old[place.key] = (place, place.get())

    def write(self, place: Place, value: Any) -> None:
        self.touch(place)
        place.set(value)

    def assume(self, flag: object, outcome: bool) -> None:
        if id(flag) not in self.facts:
            self.facts[id(flag)] = (flag, outcome)
            if self.levels:
                self.levels[-1].facts.append(id(flag))

    def roll_back(self) -> None:
        """Close the top level and undo it."""
        level = self.levels.pop()
        for place, value in level.old.values():
            place.set(value)
        for key in level.facts:
            del self.facts[key]

    def commit(self) -> None:
        """Close the top level and keep what it did."""
        level = self.levels.pop()
        if self.levels:
            parent = self.levels[-1]
            parent.facts += level.facts
            for key, entry in level.old.items():
                if entry[0].born < parent.start:
                    parent.old.setdefault(key, entry)

    def mark_irreversible(self, born: int) -> None:
        """Note a change that cannot be undone, to an object of that age."""
        for level in self.levels:
            if born < level.start:
                level.irreversible = True
