"""Builds the real sets, dicts and lists for those in a store, when a run hands them to Python."""

from __future__ import annotations

from typing import Any

from branchwise import _engine
from branchwise.base.dtypes import RealArray
from branchwise.polyfills.sets import FrozenSet
from branchwise.polyfills.stores import Stored
from branchwise.trace.state.call_state import Objects, state_of


def _span(index: memoryview, handle: int) -> slice:
    """Return a container's part of what follows the index, as `row_contents` or `table_contents` gives it."""
    return slice(index[handle], index[handle] + index[handle + 1])


def _after_index(contents: RealArray) -> RealArray:
    return contents[contents[0] if len(contents) else 0 :]


class Export:
    """The items of one store, container by container, and the layouts of its sets."""

    def __init__(
        self,
        is_kept: bool,
        keys: list[object],
        values: list[object],
        contents: RealArray,
        layouts: RealArray | None = None,
    ) -> None:
        self.is_kept = is_kept  # Whether Python holds on to its containers, which then change no more.
        self.built: dict[int, object] = {}
        slots = _after_index(contents).tolist()
        self._keys, self._values = (items and [items[slot] for slot in slots] for items in (keys, values))
        self._index = contents.data
        self._layouts = None if layouts is None else (layouts.data, _after_index(layouts).data)

    def make(self, kind: type[Stored], handle: int, settings: tuple[object, ...]) -> object:
        span = _span(self._index, handle)
        if not issubclass(kind, FrozenSet):
            return kind.real(self._keys[span], self._values[span], *settings)
        assert self._layouts is not None
        index, words = self._layouts
        layout = words[_span(index, handle)].tobytes()
        return _engine.arranged_set(self._keys[span], layout, kind.real_type is frozenset)


def register(objects: Objects, key: int, *parts: Any) -> int:
    made = state_of(objects).made
    if key not in made or not made[key].is_kept:
        made[key] = Export(*parts)
    return key


def build(kind: type[Stored], objects: Objects, key: int, handle: int, *settings: object) -> object:
    """Return the real container for a handle into the store that is registered under `key`."""
    export: Export = objects[-1].made[key]  # type: ignore[attr-defined]
    if handle not in export.built:
        export.built[handle] = export.make(kind, handle, settings)
    return export.built[handle]


def last(*built: object) -> object:
    return built[-1]
