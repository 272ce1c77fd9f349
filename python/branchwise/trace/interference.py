"""Notices when a `bw.callback` changes Python state that the graph goes on to use as it was.

The trace records its reads. Each callback then learns which of them may follow it, and compares that state
before and after it runs.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from branchwise._engine import Template
from branchwise.errors import TraceError
from branchwise.trace import sites, structures
from branchwise.trace.hints import Retry
from branchwise.trace.journal import Fact, exclude_each_other
from branchwise.trace.symbolic import Symbolic
from branchwise.trace.tensor import Tensor

if TYPE_CHECKING:
    from branchwise.trace.context import Trace

Reader = Callable[[], Any]


class Read(NamedTuple):
    """One read, by the kinds of `structures.read`. If the function itself wrote there before, at `since`."""

    kind: str
    holder: Any
    key: Any
    name: str
    since: int
    time: int
    path: Fact | None
    site: sites.Site


class Watch:
    """One callback of the graph, and the state that it must leave alone."""

    def __init__(self, trace: Trace, copies: tuple[Any, ...]) -> None:
        self.site = trace.site
        self.path = trace.journal.path
        self.loop_starts = tuple(trace.loop_starts)
        self.time = trace.clock
        self.copies = copies  # What the function made, of which the callback gets writable copies.
        self.captured: list[tuple[Read, Reader]] = []
        self.found_by_origin: list[tuple[Read, Template]] = []
        self.copies_in_use: list[tuple[Read, int]] = []

    def precedes(self, read: Read) -> bool:
        if any(read.since < start <= read.time for start in self.loop_starts):
            return True
        return read.since < self.time <= read.time and not exclude_each_other(self.path, read.path)

    def run(self, action: Callable[[], Any], find: Callable[[Template], Any], copies: Sequence[Any]) -> Any:
        """Return `action()`, unless it changes what is watched. `find` gives the object of an origin."""
        holders = [(read, find(origin)) for read, origin in self.found_by_origin]
        holders += [(read, copies[position]) for read, position in self.copies_in_use]
        watched = self.captured + [(read, _reader(read, real)) for read, real in holders if real is not None]
        before = [reader() for _, reader in watched]
        result = action()
        for (read, reader), old in zip(watched, before, strict=True):
            if (new := reader()) is not old and not _is_same(old, new):
                raise self._refusal(read)
        return result

    def _refusal(self, read: Read) -> TraceError:
        return TraceError(
            f"{sites.label(read.site)}: this uses `{read.name}`, which the callback at "
            f"{sites.label(self.site)} has changed, and a graph cannot see that.{sites.quote(read.site)}\n"
            "Return the new value from the callback, or keep it in an array that the callback writes to."
        )


def _reader(read: Read, holder: Any) -> Reader:
    if read.kind == "call":
        return holder  # type: ignore[no-any-return]
    if read.kind == "contents":
        return functools.partial(_snapshot, holder)
    return functools.partial(structures.read, read.kind, holder, read.key)


def _snapshot(container: Any) -> tuple[Any, ...]:
    if isinstance(container, np.ndarray):
        return (container.tobytes(),)
    if not isinstance(container, structures.MUTABLE_CONTAINERS):
        container = structures.attributes_of(container)
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _is_same(old: Any, new: Any) -> bool:
    are_alike = type(old) is tuple and type(new) is tuple and len(old) == len(new)
    return (are_alike and all(map(operator.is_, old, new))) or structures.same_constant(old, new)


class Interference:
    """The callbacks of one trace, and its reads and writes from the first on."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.watches: list[Watch] = []
        self._is_paused = False
        self._reads: dict[Hashable, Read] = {}
        self._writes: dict[Hashable, tuple[int, int]] = {}  # The last one's time, and its region's.

    def note_read(self, kind: str, holder: Any, key: Any = None, name: str = "") -> None:
        trace = self.trace
        if not trace.hints.calls_back or self._is_paused:
            return
        holder = self._real(holder)
        location = (kind, id(holder), key)
        since, region = self._writes.get(location, (0, 0))
        if region and region not in trace.region_starts:
            since = 0
        path = trace.journal.path
        read = Read(kind, holder, key, name, since, trace.clock, path, trace.site)
        self._reads[location, since, path] = read

    def note_write(self, kind: str, holder: Any, key: Any) -> None:
        trace = self.trace
        if trace.hints.calls_back:
            region = trace.region_starts[-1] if trace.region_starts else 0
            self._writes[kind, id(self._real(holder)), key] = (trace.tick(), region)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the reads that the tracer makes for itself."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def _real(self, holder: Any) -> Any:
        origin = self.trace.outside.origins.get(id(holder))
        return origin[1] if origin and origin[0] == "static" else holder

    def watch(self, args: tuple[Any, ...]) -> Watch:
        """Begin a callback with these arguments. Call `start` once it is emitted."""
        trace = self.trace
        was_noting, trace.hints.calls_back = trace.hints.calls_back, True
        if trace.loop_starts and not was_noting:
            raise Retry  # The reads so far come again in the next pass.
        return Watch(trace, tuple(self._copies_among(args, set())))

    def start(self, watch: Watch) -> None:
        watch.time = self.trace.tick()
        self.watches.append(watch)

    def _copies_among(self, value: Any, seen: set[int], *, is_writable: bool = False) -> Iterator[Any]:
        trace = self.trace
        if is_writable and type(value) is Tensor and value.storage and not value.storage.may_be_shared:
            yield value
        if id(value) in seen or id(value) in trace.outside.origins or isinstance(value, Symbolic):
            return
        seen.add(id(value))
        parts = structures.take_apart(value)
        if trace.life_of(value) is not None and (parts or isinstance(value, structures.MUTABLE_CONTAINERS)):
            is_writable = True
            yield value
        elif not isinstance(value, tuple):
            return
        for item in parts[1] if parts and not hasattr(value, "to_real") else ():
            yield from self._copies_among(item, seen, is_writable=is_writable)

    def finish(self) -> None:
        """Tell each callback what is read after it."""
        outside = self.trace.outside
        for watch in self.watches:
            later = {key[0]: read for key, read in self._reads.items() if watch.precedes(read)}  # type: ignore[index]
            for read in later.values():
                named = read._replace(name=read.name or self._name(read))
                if outside.is_outside(read.holder) or read.kind == "call":
                    watch.captured.append((named, _reader(read, read.holder)))
                elif origin := outside.origins.get(id(read.holder)):
                    watch.found_by_origin.append((named, origin))
            for position, made in enumerate(watch.copies):
                if use := self._later_use(watch, made):
                    watch.copies_in_use.append((use, position))
            watch.copies = ()

    def _later_use(self, watch: Watch, made: Any) -> Read | None:
        life = made.storage.life if type(made) is Tensor and made.storage else self.trace.lives[id(made)][1]
        name = self._name_of(made)
        uses = (
            Read("contents", None, None, name, life.born, time, path, watch.site)
            for path, time in life.reads.items()
        )
        return next(filter(watch.precedes, uses), None)

    def _name(self, read: Read) -> str:
        name = self._name_of(read.holder)
        if read.kind == "attribute":
            return f"{name}.{read.key}"
        return f"{name}[{read.key!r}]" if read.kind == "item" else name

    def _name_of(self, holder: Any) -> str:
        variables = (str(cell.name) for cell in self.trace.cells.values() if cell.get() is holder)
        return next(variables, None) or self.trace.outside.name_of(holder)
