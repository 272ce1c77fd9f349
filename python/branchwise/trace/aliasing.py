"""Finds the writes that value semantics would hide.

A join or a reshape makes a new mutable object that, in Python, may be the same as one of its sources. The
trace treats the two as separate. That is exact unless one is written and the other is read afterwards,
which this module detects once the trace is complete. The tracer then starts again, with the arrays
concerned in shared memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from branchwise.trace.sites import Site


class Life:
    """When one mutable object was made, read and written, on the trace's clock."""

    __slots__ = ("born", "is_array", "is_published", "is_shared", "last_read", "last_write", "site")

    def __init__(self, born: int, site: Site, *, is_array: bool = False, is_shared: bool = False) -> None:
        self.born = born
        self.site = site
        self.is_array = is_array
        self.is_shared = is_shared
        self.is_published = False  # Handed to an object outside the trace, which sees later writes.
        self.last_read = -1
        self.last_write = -1

    @property
    def is_outside(self) -> bool:
        """Whether Python code outside the graph holds the real object."""
        return self.is_published or self.born == 0


# An original object, and the start of the outermost loop from an earlier pass of which it comes, or -1.
Root: TypeAlias = tuple[Life, int]


class Aliasing:
    """The links, writes and loops of one trace."""

    def __init__(self) -> None:
        # Each source comes with the time of the link and, for a loop's back edge, the loop's start.
        self.sources: dict[Life, list[tuple[Life, int, int | None]]] = {}
        self.writes: dict[Life, list[tuple[int, Site]]] = {}
        self.loops: list[tuple[int, int]] = []
        self._forwarding: set[tuple[Life, Life]] = set()  # Links along which a write reaches the real object.
        self._writers: list[Life] = []  # In the order of their writes.

    def link(self, derived: Life, source: Life, now: int, loop_start: int | None = None) -> None:
        self.sources.setdefault(derived, []).append((source, now, loop_start))
        if derived.is_published and source.is_outside:
            self._forwarding.add((derived, source))

    def note_write(self, life: Life, now: int, site: Site) -> None:
        life.last_write = now
        self.writes.setdefault(life, []).append((now, site))
        self._writers.append(life)

    def forget_writes(self, since: int) -> None:
        """Drop the writes of code whose ops have been thrown away."""
        while self._writers and self._writers[-1].last_write > since:
            life = self._writers.pop()
            writes = self.writes[life]
            writes.pop()
            life.last_write = writes[-1][0] if writes else -1
            if not writes:
                del self.writes[life]

    def ancestry(self, life: Life) -> set[Root]:
        """Return `life` and all that it may have come from."""
        seen = {(life, -1)}
        pending = [(life, -1)]
        while pending:
            current, crossed = pending.pop()
            for source, _, loop_start in self.sources.get(current, ()):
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
        linked.update(source for links in self.sources.values() for source, _, _ in links)
        writers = [life for life in self.writes if life in linked]
        if not writers:
            return
        last_use = self._last_uses(linked)
        roots: dict[Life, set[Root]] = {}

        def roots_of(life: Life) -> set[Root]:
            if life not in roots:
                roots[life] = self.roots(life)
            return roots[life]

        for writer in writers:
            if not writer.is_array:
                for source in self._unreached(writer):
                    yield writer, source, self.writes[writer][0][1], [source]
            for reader, end in last_use.items():
                if reader is writer or end < self.writes[writer][0][0] or writer.last_write < reader.born:
                    continue
                site = next((site for time, site in self.writes[writer] if reader.born < time <= end), None)
                if site is None:
                    continue
                common = [root for root, _ in roots_of(writer) & roots_of(reader)]
                common = [root for root in common if root.is_array == writer.is_array]
                if common:
                    yield writer, reader, site, common

    def _unreached(self, writer: Life) -> Iterator[Life]:
        """Yield the outside containers that `writer` may be, and that its writes do not get to."""
        for derived, _ in self.ancestry(writer):
            for source, _, _ in self.sources.get(derived, ()):
                is_container = not source.is_array and source is not writer
                if is_container and source.is_outside and (derived, source) not in self._forwarding:
                    yield source

    def _last_uses(self, linked: set[Life]) -> dict[Life, int]:
        """Return when each object is last needed. A link counts as a read only if its result is needed."""
        last = {life: life.last_read for life in linked if life.last_read >= 0}
        pending = list(last)
        while pending:
            for source, time, _ in self.sources.get(pending.pop(), ()):
                if source not in last:
                    pending.append(source)
                last[source] = max(last.get(source, -1), time)
        for life, time in last.items():
            ends = [end for start, end in self.loops if life.born < start <= time < end]
            last[life] = max(ends, default=time)
        return last
