"""Builds the real sets, dicts and lists for those in a store, when a run hands them to Python."""

from __future__ import annotations

from typing import Any

from branchwise.base.dtypes import RealArray
from branchwise.polyfills.stores import Stored
from branchwise.trace.state.call_state import Objects, state_of


class _Listing:
    """The items of a store, container by container, by what `row_contents` or `table_contents` gives."""

    def __init__(self, contents: RealArray, keys: list[object], values: list[object]) -> None:
        self.index = contents.data
        slots = contents[contents[0] if len(contents) else 0 :].tolist()
        self.keys, self.values = (items and [items[slot] for slot in slots] for items in (keys, values))


class Export:
    """One store. Its contents come by arrival, and then in the order of sets if that is to be shown."""

    def __init__(self, is_kept: bool, keys: list[object], values: list[object], *contents: RealArray) -> None:
        self.is_kept = is_kept  # Whether Python holds on to its containers, which then change no more.
        self.listing, *self.shown = (_Listing(each, keys, values) for each in contents)
        self.built: dict[int, object] = {}


def register(objects: Objects, key: int, *parts: Any) -> int:
    made = state_of(objects).made
    if key not in made or not made[key].is_kept:
        made[key] = Export(*parts)
    return key


def build(kind: type[Stored], objects: Objects, key: int, handle: int, *settings: object) -> object:
    """Return the real container for a handle into the store that is registered under `key`."""
    export: Export = objects[-1].made[key]  # type: ignore[attr-defined]
    made: Any = export.built.get(handle)
    if made is None:
        listing = export.listing
        start = listing.index[handle]
        stop = start + listing.index[handle + 1]
        made = kind.real(listing.keys[start:stop], listing.values[start:stop], *settings)
        if export.shown and isinstance(made, (set, frozenset)):
            order = export.shown[0].keys[start:stop]
            made = made if list(made) == order else _ordered(type(made), order)
        export.built[handle] = made
    return made


def _ordered(kind: Any, order: list[object]) -> object:
    """Return a set that shows its items in this order, which Python has no way to ask for."""
    text = f"{{{repr(order)[1:-1]}}}"
    text = text if kind is set else f"frozenset({text})"
    methods = {"__iter__": lambda _: iter(order), "__repr__": lambda _: text, "__hash__": kind.__hash__}
    return type(kind.__name__, (kind,), methods)(order)


def last(*built: object) -> object:
    return built[-1]
