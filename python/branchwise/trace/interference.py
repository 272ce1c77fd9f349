"""Notices when a callback or another thread changes state that the graph goes on to use as it was.

The trace records its reads. Each callback then learns which of them may follow it, and compares that state
before and after it runs.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from branchwise._engine import Template
from branchwise.errors import TraceError
from branchwise.trace import sites, structures
from branchwise.trace.call_state import real_object, state_of
from branchwise.trace.hints import Retry
from branchwise.trace.host_traits import Traits
from branchwise.trace.journal import Fact, exclude_each_other
from branchwise.trace.symbolic import ABSENT, Symbolic
from branchwise.trace.tensor import Tensor

if TYPE_CHECKING:
    from branchwise.trace.context import Trace

Reader = Callable[[], Any]
VARIABLES = ("attribute", "class", "item", "cell")  # The kinds of read that give one value.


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

    def __init__(self, trace: Trace, copies: tuple[Any, ...], culprit: str, traits: Traits | None) -> None:
        self.site = trace.site
        self.culprit = culprit
        self.traits = traits  # Of a host call.
        self.path = trace.journal.path
        self.loop_starts = tuple(trace.loop_starts)
        self.time = trace.clock
        self.copies = copies  # What the function made, of which the callback gets writable copies.
        self.captured: list[tuple[Read, Reader]] = []
        self.found_by_origin: list[tuple[Read, Template]] = []
        self.copies_in_use: list[tuple[Read, int]] = []
        self.since_the_start: list[tuple[Read, Reader]] = []  # What other threads must leave alone too.

    def precedes(self, read: Read) -> bool:
        if any(read.since < start <= read.time for start in self.loop_starts):
            return True
        return read.since < self.time <= read.time and not exclude_each_other(self.path, read.path)

    def run(self, action: Callable[[], Any], objects: list[Any], copies: Sequence[Any]) -> Any:
        """Return `action()`, unless it changes what is watched."""
        holders = [(read, real_object(objects, origin)) for read, origin in self.found_by_origin]
        holders += [(read, copies[position]) for read, position in self.copies_in_use]
        watched = self.captured + [(read, _reader(read, real)) for read, real in holders if real is not None]
        before = [reader() for _, reader in watched]
        result = action()
        self._compare(watched, before)
        self.poll(objects)
        return result

    def poll(self, objects: list[Any]) -> None:
        if self.since_the_start:
            self._compare(self.since_the_start, state_of(objects).baselines[self])

    def _compare(self, watched: list[tuple[Read, Reader]], before: list[Any]) -> None:
        for (read, reader), old in zip(watched, before, strict=True):
            if (new := reader()) is not old and not _is_same(old, new):
                raise self._refusal(read)

    def _refusal(self, read: Read) -> TraceError:
        place = sites.label(self.site)
        if self.traits is None:
            cause = f"the callback at {place} has changed"
            fix = (
                "Return the new value from the callback, or keep it in an array that the callback writes to."
            )
        elif self.traits.waits:
            cause = f"had been changed from outside when the call reached {place}"
            fix = "Share numbers, arrays, a `threading.Event` or a `queue.Queue` between threads."
        else:
            cause = f"`{self.culprit}` at {place} has changed"
            fix = "Make that call outside the function."
        return TraceError(
            f"{sites.label(read.site)}: this uses `{read.name}`, which {cause}, and a graph cannot see that."
            f"{sites.quote(read.site)}\n{fix}"
        )


def _reader(read: Read, holder: Any, volatile_keys: Collection[Any] = ()) -> Reader:
    if read.kind == "call":
        return holder  # type: ignore[no-any-return]
    if read.kind == "contents" and volatile_keys:
        return functools.partial(_snapshot_without, holder, volatile_keys)
    if read.kind == "contents":
        return functools.partial(_snapshot, holder)
    return functools.partial(structures.read, read.kind, holder, read.key)


def _snapshot(container: Any) -> tuple[Any, ...]:
    if isinstance(container, np.ndarray):
        return (container.tobytes(),)
    if not isinstance(container, structures.MUTABLE_CONTAINERS):
        container = structures.attributes_of(container)
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def values_of(kind: str, holder: Any, key: Any) -> list[Any]:
    """Return what a variable holds, and then its class's default if it is an attribute that is not set."""
    value = structures.read(kind, holder, key)
    is_unset = kind == "attribute" and value is ABSENT
    return [value, structures.read("class", type(holder), key)] if is_unset else [value]


def keys_of(container: Any) -> Collection[Any]:
    return list(container) if isinstance(container, dict) else range(len(container))


def _snapshot_without(container: Any, ignored: Collection[Any]) -> tuple[Any, ...]:
    keys = keys_of(container)
    return (*keys, *(structures.read("item", container, key) for key in keys if key not in ignored))


def _is_same(old: Any, new: Any) -> bool:
    are_alike = type(old) is tuple and type(new) is tuple and len(old) == len(new)
    return (are_alike and all(map(operator.is_, old, new))) or structures.same_constant(old, new)


class Baselines:
    """The host that notes, as a call begins, what other threads must leave alone."""

    def __init__(self, watches: list[Watch]) -> None:
        self.watches = watches

    def __call__(self, objects: list[Any]) -> None:
        baselines = state_of(objects).baselines
        for watch in self.watches:
            baselines[watch] = [reader() for _, reader in watch.since_the_start]


class Interference:
    """The callbacks of one trace, and its reads and writes from the first on."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.watches: list[Watch] = []
        self.flags: list[Read] | None = None  # Where to note the bools that a loop's test reads.
        self._is_paused = False
        self._reads: dict[Hashable, Read] = {}
        self._writes: dict[Hashable, tuple[int, int]] = {}  # The last one's time, and its region's.

    def note_read(self, kind: str, holder: Any, key: Any = None, name: str = "") -> None:
        trace = self.trace
        if self.flags is not None and not self._is_paused:
            self._note_flag(kind, self._real(holder), key, name)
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

    def _note_flag(self, kind: str, holder: Any, key: Any, name: str) -> None:
        trace = self.trace
        is_outside = kind in VARIABLES and trace.outside.is_outside(holder)
        if not is_outside or trace.site[0].co_filename.startswith(sites.PACKAGE) or self.flags is None:
            return
        if type(values_of(kind, holder, key)[-1]) is bool:
            self.flags.append(self._named(Read(kind, holder, key, name, 0, trace.clock, None, trace.site)))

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

    def watch(self, args: tuple[Any, ...], culprit: str = "", traits: Traits | None = None) -> Watch:
        """Begin a callback with these arguments. Call `start` once it is emitted."""
        trace = self.trace
        was_noting, trace.hints.calls_back = trace.hints.calls_back, True
        if trace.loop_starts and not was_noting:
            raise Retry  # The reads so far come again in the next pass.
        if traits is not None and traits.waits and not trace.hints.waits:
            trace.hints.waits = True
            raise Retry
        return Watch(trace, tuple(self._copies_among(args, set())), culprit, traits)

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

    def reads_after(self, watch: Watch) -> list[Read]:
        later = {key[0]: read for key, read in self._reads.items() if watch.precedes(read)}  # type: ignore[index]
        return list(map(self._named, later.values()))

    def _is_written(self, read: Read) -> bool:
        """Whether the function itself changes what it reads here."""
        life = self.trace.life_of(self.trace.outside.canonical(read.holder))
        is_container_written = life is not None and id(read.holder) in self.trace.replayed
        return is_container_written or (read.kind, id(read.holder), read.key) in self._writes

    def finish(self, volatile: Sequence[Read]) -> None:
        """Tell each callback what is read after it. A host call reads what is `volatile` again."""
        outside = self.trace.outside
        for watch in self.watches:
            refreshed = volatile if watch.traits else ()
            for read in self.reads_after(watch):
                keys = [each.key for each in refreshed if each.holder is read.holder]
                if read.kind in VARIABLES and read.key in keys:
                    continue
                if outside.is_outside(read.holder) or read.kind == "call":
                    is_lasting = watch.traits and watch.traits.waits and not self._is_written(read)
                    watched = watch.since_the_start if is_lasting else watch.captured
                    watched.append((read, _reader(read, read.holder, keys)))
                elif origin := outside.origins.get(id(read.holder)):
                    watch.found_by_origin.append((read, origin))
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

    def _named(self, read: Read) -> Read:
        if read.name:
            return read
        suffix = {"attribute": f".{read.key}", "item": f"[{read.key!r}]"}.get(read.kind, "")
        return read._replace(name=self._name_of(read.holder) + suffix)

    def _name_of(self, holder: Any) -> str:
        variables = (str(cell.name) for cell in self.trace.cells.values() if cell.get() is holder)
        return next(variables, None) or self.trace.outside.name_of(holder)
