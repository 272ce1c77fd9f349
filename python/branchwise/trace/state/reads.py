"""Records which outside state is read and written, and when, from the first callback on."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Hashable, Iterator

from branchwise._engine import Template
from branchwise.core import sites, structures
from branchwise.core.context import Trace
from branchwise.core.hints import Read
from branchwise.core.journal import Fact
from branchwise.core.symbolic import ABSENT

VARIABLES = ("attribute", "class", "item", "cell")  # The kinds of read that give one value.


def values_of(kind: str, holder: object, key: object) -> list[object]:
    """Return what a variable holds, and then its class's default if it is an attribute that is not set."""
    value = structures.read(kind, holder, key)
    is_unset = kind == "attribute" and value is ABSENT
    return [value, structures.read("class", type(holder), key)] if is_unset else [value]


def keys_of(container: Collection[object]) -> Collection[object]:
    return list(container) if isinstance(container, dict) else range(len(container))


class ReadLog:
    def __init__(self, trace: Trace, origins: dict[int, Template]) -> None:
        self.trace = trace
        self._origins = origins
        self.flags: list[Read] | None = None  # Where to note the bools that a loop's test reads.
        self._is_paused = False
        self.latest: dict[tuple[Hashable, int, Fact | None], Read] = {}
        self.writes: dict[Hashable, tuple[int, int]] = {}  # The last one's time, and its region's.

    def note_read(self, kind: str, holder: object, key: object = None, name: str = "") -> None:
        trace = self.trace
        if self.flags is not None and not self._is_paused:
            self._note_flag(kind, self._real(holder), key, name)
        if not trace.hints.calls_back or self._is_paused:
            return
        holder = self._real(holder)
        location = (kind, id(holder), key)
        since, region = self.writes.get(location, (0, 0))
        if region and region not in trace.region_starts:
            since = 0
        path = trace.journal.path
        read = Read(kind, holder, key, name, since, trace.clock, path, trace.site)
        self.latest[location, since, path] = read

    def _note_flag(self, kind: str, holder: object, key: object, name: str) -> None:
        trace = self.trace
        is_outside = kind in VARIABLES and trace.life_of(holder) is None
        if not is_outside or sites.is_ours(trace.site.code.co_filename) or self.flags is None:
            return
        if type(values_of(kind, holder, key)[-1]) is bool:
            self.flags.append(Read(kind, holder, key, name, 0, trace.clock, None, trace.site))

    def note_write(self, kind: str, holder: object, key: object) -> None:
        trace = self.trace
        if trace.hints.calls_back:
            region = trace.region_starts[-1] if trace.region_starts else 0
            self.writes[kind, id(self._real(holder)), key] = (trace.tick(), region)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the reads that the tracer makes for itself."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def _real(self, holder: object) -> object:
        origin = self._origins.get(id(holder))
        return origin[1] if origin and origin[0] == "static" else holder
