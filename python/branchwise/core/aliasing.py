"""Finds the writes that value semantics would hide.

A join or a reshape makes a new mutable object that, in Python, may be the same as one of its sources. The
trace treats the two as separate. That is exact unless one is written and the other is read afterwards,
which this module detects once the trace is complete. The tracer then starts again, with the arrays
concerned in shared memory.
"""

from __future__ import annotations

import bisect
import collections
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from branchwise.core.journal import Fact, Journal, exclude_each_other
from branchwise.core.sites import Site

# The expression that makes a container, and the calls that lead to it.
Origin: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(eq=False, slots=True, repr=False)
class Life:
    """When one mutable object was made, read and written, on the trace's clock."""

    born: int
    site: Site
    is_array: bool = False
    is_run: bool = False  # The items of a list of run-time length.
    is_item: bool = False  # A copy of one of those.
    is_named: bool = False  # In a shared store, where a handle tells it from all others.
    is_shared: bool = False
    is_published: bool = False  # Handed to an object outside the trace, which sees later writes.
    reads: dict[Fact | None, int] = field(default_factory=dict)  # The last one on each path.
    last_write: int = -1
    origins: frozenset[Origin] = frozenset()  # Of a container that could be made in a store instead.

    @property
    def is_outside(self) -> bool:
        """Whether Python code outside the graph holds the real object."""
        return self.is_published or self.born == 0


# An original object, and the start of the outermost loop from an earlier pass of which it comes, or -1.
Root: TypeAlias = tuple[Life, int]


class Link(NamedTuple):
    source: Life
    time: int
    path: Fact | None
    loop_start: int | None  # Set for a loop's back edge.


class Write(NamedTuple):
    time: int
    site: Site
    path: Fact | None


class Aliasing:
    """The links, writes and loops of one trace."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.sources: dict[Life, list[Link]] = {}
        self.writes: dict[Life, list[Write]] = {}
        self.loops: list[tuple[int, int]] = []
        self._forwarding: set[tuple[Life, Life]] = set()  # Links along which a write reaches the real object.
        self._writers: list[Life] = []  # In the order of their writes.

    def link(self, derived: Life, source: Life, now: int, loop_start: int | None = None) -> None:
        self.sources.setdefault(derived, []).append(Link(source, now, self._journal.path, loop_start))
        if derived.is_published and source.is_outside:
            self._forwarding.add((derived, source))

    def note_write(self, life: Life, now: int, site: Site) -> None:
        life.last_write = now
        self.writes.setdefault(life, []).append(Write(now, site, self._journal.path))
        self._writers.append(life)

    def read_for_ever(self, life: Life) -> None:
        """Note that Python code outside the graph may look at this at any time from now on."""
        life.reads[Fact(life, True, self._journal.path)] = sys.maxsize

    def forget_writes(self, since: int) -> None:
        """Drop the writes of code whose ops have been thrown away."""
        while self._writers and self._writers[-1].last_write > since:
            life = self._writers.pop()
            writes = self.writes[life]
            writes.pop()
            life.last_write = writes[-1].time if writes else -1
            if not writes:
                del self.writes[life]

    def has_container_writes(self, since: int) -> bool:
        """Whether a container that is older than that time has been written after it."""
        recent = itertools.takewhile(lambda life: life.last_write > since, reversed(self._writers))
        return any(not life.is_array and life.born <= since for life in recent)

    def has_array_writes(self, since: int) -> bool:
        """Whether an array that may be older than that time has been written after it."""
        recent = itertools.takewhile(lambda life: life.last_write > since, reversed(self._writers))
        sources = (source for life in set(recent) for source, _ in self.ancestry(life))
        return any(source.is_array and source.born <= since for source in sources)

    def ancestry(self, life: Life) -> set[Root]:
        """Return `life` and all that it may have come from."""
        seen = {(life, -1)}
        pending = [(life, -1)]
        while pending:
            current, crossed = pending.pop()
            for source, _, _, loop_start in self.sources.get(current, ()):
                outermost = crossed
                if loop_start is not None and (crossed < 0 or loop_start < crossed):
                    outermost = loop_start
                if (source, outermost) not in seen:
                    seen.add((source, outermost))
                    pending.append((source, outermost))
        return {(found, crossed if crossed < found.born else -1) for found, crossed in seen}

    def roots(self, life: Life) -> set[Root]:
        """Return the originals that `life` may be, leaving out those in shared memory."""
        return {root for root in self.ancestry(life) if root[0] not in self.sources and not root[0].is_shared}

    def conflicts(self) -> Iterator[tuple[Life, Life, Site, list[Life]]]:
        """Yield (writer, reader, the write's site, their common originals)."""
        linked = set(self.sources)
        linked.update(link.source for links in self.sources.values() for link in links)
        writers = [life for life in self.writes if life in linked]
        if not writers:
            return
        uses = self._uses(linked)
        roots: dict[Life, set[Root]] = {}

        def roots_of(life: Life) -> set[Root]:
            if life not in roots:
                roots[life] = self.roots(life)
            return roots[life]

        overlaps = self._overlaps(writers, {life: max(times.values()) for life, times in uses.items()})
        for writer in writers:
            if not writer.is_array:
                for source in self._unreached(writer):
                    yield writer, source, self.writes[writer][0].site, [source]
            for reader, writes in overlaps[writer].items():
                common = [root for root, _ in roots_of(writer) & roots_of(reader)]
                common = [root for root in common if root.is_array == writer.is_array]
                if common and (seen := _first_seen(writes, uses[reader])):
                    yield writer, reader, seen.site, common

    def _overlaps(
        self, writers: list[Life], last_use: dict[Life, int]
    ) -> dict[Life, dict[Life, list[Write]]]:
        """For each writer, return its relatives that are in use during some of its writes, with those."""
        family_of = self._families()
        by_family: dict[Life, list[tuple[Write, Life]]] = collections.defaultdict(list)
        for writer in writers:
            by_family[family_of[writer]] += [(write, writer) for write in self.writes[writer]]
        for writes in by_family.values():
            writes.sort(key=_time_of)
        overlaps: dict[Life, dict[Life, list[Write]]] = {writer: {} for writer in writers}
        for reader, end in last_use.items():
            writes = by_family[family_of[reader]]
            first, stop = (bisect.bisect_right(writes, time, key=_time_of) for time in (reader.born, end))
            for write, writer in writes[first:stop]:
                if writer is not reader:
                    overlaps[writer].setdefault(reader, []).append(write)
        return overlaps

    def _families(self) -> dict[Life, Life]:
        """Give each linked object one member that stands for all that links connect it with."""
        neighbours: dict[Life, list[Life]] = collections.defaultdict(list)
        for derived, links in self.sources.items():
            for link in links:
                neighbours[derived].append(link.source)
                neighbours[link.source].append(derived)
        family_of: dict[Life, Life] = {}
        for first in neighbours:
            pending = [first]
            while pending:
                if (life := pending.pop()) not in family_of:
                    family_of[life] = first
                    pending += neighbours[life]
        return family_of

    def _unreached(self, writer: Life) -> Iterator[Life]:
        """Yield the outside containers that `writer` may be, and that its writes do not get to."""
        for derived, _ in self.ancestry(writer):
            for source, *_ in self.sources.get(derived, ()):
                is_container = not source.is_array and source is not writer
                if is_container and source.is_outside and (derived, source) not in self._forwarding:
                    yield source

    def _uses(self, linked: set[Life]) -> dict[Life, dict[Fact | None, int]]:
        """Return when each object is last needed, by path. A link counts only if its result is needed."""
        uses = {life: dict(life.reads) for life in linked if life.reads}
        pending = list(uses)
        while pending:
            for source, time, path, _ in self.sources.get(pending.pop(), ()):
                if source not in uses:
                    pending.append(source)
                times = uses.setdefault(source, {})
                times[path] = max(times.get(path, -1), time)
        loops = _LoopTree(self.loops)
        for life, times in uses.items():
            # A use in a loop comes again in the next pass, whichever path this pass takes.
            ends = [end for time in times.values() for start, end in loops.around(time) if life.born < start]
            if ends:
                times[None] = max(times.get(None, -1), *ends)
        return uses


class _LoopTree:
    """Stretches of time, of which any two are apart or nested."""

    def __init__(self, loops: list[tuple[int, int]]) -> None:
        self._loops = sorted(loops)
        self._parents: list[int] = []
        for position, (start, _) in enumerate(self._loops):
            parent = position - 1
            while parent >= 0 and self._loops[parent][1] <= start:
                parent = self._parents[parent]
            self._parents.append(parent)

    def around(self, time: int) -> Iterator[tuple[int, int]]:
        position = bisect.bisect_right(self._loops, (time, sys.maxsize)) - 1
        while position >= 0:
            if time < self._loops[position][1]:
                yield self._loops[position]
            position = self._parents[position]


def _time_of(entry: tuple[Write, Life]) -> int:
    return entry[0].time


def _first_seen(writes: list[Write], uses: dict[Fact | None, int]) -> Write | None:
    """Return the first write that one of these uses may follow in a run."""
    for write in writes:
        if any(
            write.time <= time and not exclude_each_other(write.path, path) for path, time in uses.items()
        ):
            return write
    return None
