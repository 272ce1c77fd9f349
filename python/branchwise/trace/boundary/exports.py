"""Builds the real sets, dicts and lists for those in a store, when a run hands them to Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from branchwise.base.dtypes import RealArray
from branchwise.core import schemas
from branchwise.polyfills.stores import Store, Stored
from branchwise.trace.state.call_state import Objects, state_of


class Export:
    """One store. Each listing is what the op `row_contents` or `table_contents` gives."""

    def __init__(self, keys: list[object], values: list[object], *listings: RealArray) -> None:
        self.keys = keys
        self.values = values
        self.listings = listings  # By arrival. Then by the order of sets, if that is to be shown.
        self.built: dict[int, object] = {}

    def _items(self, items: list[object], handle: int, listing: int = 0) -> Iterator[object]:
        start, count = self.listings[listing][handle : handle + 2]
        return map(items.__getitem__, self.listings[listing][start : start + count].tolist())

    def build(self, kind: type[Stored], handle: int, settings: Sequence[object]) -> object:
        if handle not in self.built:
            made: Any = kind.real(self._items(self.keys, handle), self._items(self.values, handle), *settings)
            if len(self.listings) > 1 and isinstance(made, (set, frozenset)):
                order = list(self._items(self.keys, handle, 1))
                made = made if list(made) == order else _ordered(type(made), order)
            self.built[handle] = made
        return self.built[handle]


def _ordered(kind: Any, order: list[object]) -> object:
    """Return a set that shows its items in this order, which Python has no way to ask for."""
    text = f"{{{repr(order)[1:-1]}}}"
    text = text if kind is set else f"frozenset({text})"
    methods = {"__iter__": lambda _: iter(order), "__repr__": lambda _: text, "__hash__": kind.__hash__}
    return type(kind.__name__, (kind,), methods)(order)


def register(objects: Objects, key: int, *parts: Any) -> int:
    state_of(objects).made[key] = Export(*parts)
    return key


def build(kind: type[Stored], names: Sequence[str], objects: Objects, *attributes: Any) -> object:
    """Return the real container for a stand-in's attributes, with the key of an export for its store."""
    settings = dict(zip(names, attributes, strict=True))
    export: Export = state_of(objects).made[settings.pop("store")]
    return export.build(kind, settings.pop("handle"), list(settings.values()))


def last(*built: object) -> object:
    return built[-1]


def stores_in(schema: schemas.Schema | None) -> Iterator[Store]:
    if type(schema) is schemas.Same and isinstance(schema.value, Store):
        yield schema.value
    for child in schemas.children(schema):
        yield from stores_in(child)
