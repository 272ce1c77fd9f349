"""What the containers that live in the engine's pools are made of (`docs/internals/containers.md`)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from branchwise.polyfills.registry import StandIn, unconverted

# Fields of a container's record, as in `csrc/ops/containers`.
COUNT, ORDER, FILL, VERSION = 0, 5, 6, 7

# What decides a table's order: a dict's, a set's, or nothing that we know.
BY_ARRIVAL, BY_CELL, UNKNOWN = range(3)


class Store:
    """A pool, and the lists whose slots it hands out. One container owns it, unless it is a `SharedStore`."""

    is_table: bool
    pool: list[Any]  # Of one item, which is replaced with each change.
    keys: list[Any]
    values: list[Any]


class Stored(StandIn):
    """A container in a store. The tracer has a handler for each method that only raises."""

    store: Store
    handle: int

    @classmethod
    def real(cls, keys: list[Any], values: list[Any], *settings: Any) -> object:
        """Return the dict or list that the caller gets. `settings` are attributes that a subclass adds."""
        raise NotImplementedError

    def _deep_copy(self, copied: Callable[[Any], Any]) -> object:
        raise NotImplementedError

    def __len__(self) -> int:
        raise unconverted()

    def __iter__(self) -> Iterator[Any]:
        raise unconverted()

    def _open_table(self, order: int) -> None:
        """Begin as an empty table."""
        raise unconverted()

    def _field(self, field: int) -> int:
        raise unconverted()

    def _ask(self, op: str, *operands: object) -> Any:
        """Return `op(pool, handle, *operands)`."""
        raise unconverted()

    def _change(self, op: str, *operands: object) -> int:
        """Likewise for an op that changes the pool. Return the slot that it gives, if any."""
        raise unconverted()

    def _find(self, key: object) -> int:
        """Return a key's slot, or -1."""
        raise unconverted()

    def _insert(self, key: object) -> int:
        """Add a key that is not there, and return its slot."""
        raise unconverted()

    def _add(self, key: object) -> None:
        """Add a key unless it is there."""
        raise unconverted()

    def _remove(self, key: object) -> int:
        """Return the slot that a key had, or -1. It keeps its item until something is added."""
        raise unconverted()

    def _key_at(self, slot: int) -> Any:
        raise unconverted()

    def _value_at(self, slot: int) -> Any:
        raise unconverted()

    def _put_value(self, slot: int, value: object) -> None:
        raise unconverted()

    def _is(self, other: Stored) -> bool:
        """Whether the two are known to be one container."""
        raise unconverted()


class View(StandIn):
    """The `keys`, `values` or `items` of a table."""

    def __init__(self, table: Stored, part: str, *, in_order: bool = True) -> None:
        self.table = table
        self.part = part
        self.in_order = in_order  # If not, the order is ours, and nothing may depend on it.

    def example(self) -> object:
        return getattr(self.table.example(), self.part)()

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        raise unconverted()


def as_table(real: Any) -> Any:
    """Return a stand-in to read a set through, which may be real."""
    raise unconverted()
