"""The kinds of place that the journal can undo and a join can merge."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from types import CellType, MemberDescriptorType
from typing import Any, TypeVar

from branchwise import _engine
from branchwise.core import structures
from branchwise.core.context import Ranks, Trace
from branchwise.core.journal import Place
from branchwise.core.symbolic import ABSENT

T = TypeVar("T")


class CellPlace(Place):
    """A local variable of converted code."""

    __slots__ = ("cell",)

    def __init__(self, cell: CellType, name: str, born: int) -> None:
        self.cell = cell
        self.key = id(cell)
        self.name = name
        self.born = born

    def get(self) -> Any:
        return structures.cell_contents(self.cell)

    def set(self, value: object) -> None:
        self.cell.cell_contents = value


def scratch(trace: Trace, name: str, value: object) -> CellPlace:
    """Return a variable of the tracer's own, which branches and loops carry like the user's."""
    return CellPlace(CellType(value), name, trace.tick())


class ItemPlace(Place):
    """One entry of a table of the tracer's own."""

    __slots__ = ("default", "entry", "table")

    def __init__(
        self, table: dict[Hashable, object], entry: Hashable, name: str, default: object = ABSENT
    ) -> None:
        self.table = table
        self.entry = entry
        self.default = default
        self.key = (id(table), entry)
        self.name = name
        self.born = 0

    def get(self) -> object:
        return self.table.get(self.entry, self.default)

    def set(self, value: object) -> None:
        self.table[self.entry] = value


class SlotPlace(Place):
    __slots__ = ("instance", "member")

    def __init__(self, instance: object, member: MemberDescriptorType, born: int) -> None:
        self.instance = instance
        self.member = member
        self.key = (id(instance), member.__name__)
        self.name = f"{type(instance).__name__}.{member.__name__}"
        self.born = born

    def get(self) -> object:
        return structures.read_slot(self.member, self.instance)

    def set(self, value: object) -> None:
        if value is not ABSENT:
            self.member.__set__(self.instance, value)
        elif self.get() is not ABSENT:
            self.member.__delete__(self.instance)


class Items(tuple[Any, ...]):
    """A container's contents at one time: a list's items, or a dict's values beside its `keys`."""

    keys: tuple[Hashable, ...] | None = None
    ranks: Ranks | None = None  # The order of the keys, if it depends on the run.
    layout = b""  # Of a set.


class ContainerPlace(Place):
    """All the contents of a list, dict, set or deque."""

    __slots__ = ("container", "trace")

    def __init__(self, trace: Trace, container: Any, born: int) -> None:
        self.trace = trace
        self.container = container
        self.key = id(container)
        self.name = f"a {type(container).__name__}"
        self.born = born

    def get(self) -> Items:
        self.trace.folding.scan(len(self.container))
        if not isinstance(self.container, dict):
            items = Items(self.container)
            if isinstance(self.container, set):
                items.layout = _engine.set_layout(self.container)
            return items
        items = Items(self.container.values())
        items.keys = tuple(self.container)
        items.ranks = self.trace.key_ranks.get(id(self.container))
        return items

    def set(self, value: Items) -> None:
        container = self.container
        if isinstance(container, set):
            self._set_members(value)
            return
        container.clear()
        self.trace.item_types.pop(id(container), None)
        if value.keys is not None:
            for key, item in zip(value.keys, value, strict=True):
                if item is not ABSENT:
                    container[key] = item
            if value.ranks is None:
                self.trace.key_ranks.pop(id(container), None)
            else:
                self.trace.key_ranks[id(container)] = value.ranks
        else:
            container.extend([item for item in value if item is not ABSENT])

    def _set_members(self, value: Items) -> None:
        members = self.container
        if _engine.set_layout(members) == value.layout and all(map(operator.is_, members, value)):
            return
        members.clear()
        members.update(value)
        if _engine.set_layout(members) != value.layout:
            self.trace.reordered.add(self.trace.lives[id(members)][1])


def key_ranks(trace: Trace, mapping: object) -> Ranks | None:
    """Return numbers that rise in the order of a dict's keys, or `None` if that order is the dict's own."""
    return mapping.ranks if type(mapping) is Items else trace.key_ranks.get(id(mapping))


def run_block(trace: Trace, block: Callable[..., T], *args: object) -> T:
    """Run a block of converted code, which assigns to its function's variables without telling us."""
    journal = trace.journal
    if journal.levels:
        cells = trace.cells
        for cell in getattr(block, "__closure__", None) or ():
            place = cells.get(id(cell))
            if place is not None:
                journal.touch(place)
    return block(*args)
