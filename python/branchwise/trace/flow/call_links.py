"""Tells `core/aliasing.py` which objects the arguments and results of a `function` op and its calls may be.

A body is traced once and runs at many levels. So each call is made to stand for what the body does: it
writes to the arguments that the body writes to, and its results come from what the body's come from.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from branchwise.core.aliasing import Life
from branchwise.core.context import refuse
from branchwise.core.journal import Fact, exclude_each_other
from branchwise.core.sites import Site
from branchwise.trace.flow import leaves
from branchwise.trace.state.tracer import Tracer

Sources = Sequence[list[object]]  # For each mutable object that is passed, those that it may be.


@dataclass(eq=False)
class Call:
    arguments: list[list[Life]]
    time: int  # When it reads them. It writes one tick later.
    path: Fact | None
    site: Site
    loop_start: int  # Of the outermost loop around it in the body, or else `time`.
    published: list[Life]  # What the body had made and stored outside by then.
    results: list[Life] = field(default_factory=list)


class CallLinks:
    """The links of one trace of a body, which began at `start`."""

    def __init__(self, trace: Tracer, start: int) -> None:
        self.trace = trace
        self.aliasing = trace.aliasing
        self.start = start
        self.loop_depth = len(trace.loop_starts)
        self.parameters: list[Life] = []
        self.calls: list[Call] = []
        self._positions: dict[Life, int] = {}
        self._made_by: dict[Life, tuple[Call, int]] = {}
        self._origins: list[set[Life]] = []  # Of each result: parameters, older objects and the body's own.
        self._entry: Call | None = None

    def begin_body(self, parameters: list[Life]) -> None:
        self.parameters = parameters
        self._positions = {life: position for position, life in enumerate(parameters)}
        self._mark_as_derived(parameters)

    def begin_call(self, sources: Sources, written: Iterable[Life]) -> Call:
        trace = self.trace
        call = self._call(sources)
        for life in written:
            self.aliasing.note_write(life, trace.tick(), trace.site)
        self.calls.append(call)
        return call

    def end_call(self, call: Call, results: list[Life]) -> None:
        call.results = results
        self._made_by.update((life, (call, position)) for position, life in enumerate(results))
        self.trace.activations.unlinked.update(results)
        self._mark_as_derived(results)

    def older_written(self) -> frozenset[Life]:
        return frozenset(life for life in self._writers() if life.born < self.start)

    def finish_body(self, returned: Sources) -> None:
        self._require_apart_outside()
        lives = [leaves.lives_of(self.trace, sources) for sources in returned]
        for life in itertools.chain(*lives):  # No link says so, since the results skip to their origins.
            self.trace.note_read(life)
        self._find_origins(lives)
        for call in self.calls:
            self._link_results(call)
            self._link_parameters(call, self.start)
        self.trace.activations.unlinked.difference_update(self._made_by)
        written: dict[tuple[int, bool], list[Life]] = collections.defaultdict(list)
        for writer in self._writers():
            for source, _ in self.aliasing.ancestry(writer):
                if source in self._positions:
                    written[self._positions[source], writer.is_array].append(writer)
        for call in self.calls:
            for (position, _), writers in written.items():
                self._write_through(call, call.arguments[position], writers)

    def begin_entry(self, sources: Sources) -> None:
        self._entry = entry = self._call(sources)
        self.aliasing.loops.append((self.start, entry.time))
        entry.time = self.start - 1
        self._link_parameters(entry, None)

    def finish_entry(self, results: list[Life]) -> None:
        assert self._entry is not None
        self._entry.results = results
        self._link_results(self._entry)

    def _call(self, sources: Sources) -> Call:
        trace = self.trace
        arguments = [leaves.lives_of(trace, each) for each in sources]
        time = trace.tick()
        trace.tick()
        trace.tick()
        loop_start = min(trace.loop_starts[self.loop_depth :], default=time)
        return Call(arguments, time, trace.journal.path, trace.site, loop_start, self._published())

    def _mark_as_derived(self, lives: list[Life]) -> None:
        """Keep an array whose links come later from passing for a new one. Shared memory is no original."""
        for life in lives:
            if life.is_array:
                self.aliasing.link(life, Life(1, life.site, is_array=True, is_shared=True), life.born)

    def _writers(self) -> list[Life]:
        return [life for life in self.aliasing.writes if life.last_write > self.start]

    def _published(self) -> list[Life]:
        entries = (self.trace.lives.get(key) for key in self.trace.outside.origins)
        return [
            entry[1] for entry in entries if entry and entry[1].is_published and entry[1].born > self.start
        ]

    def _require_apart_outside(self) -> None:
        """A run knows one real object for each that the trace stored outside, and a call replaces it."""
        for life in self._published():
            writes = ((write.path, write.time) for write in self.aliasing.writes.get(life, ()))
            uses = [*life.reads.items(), *writes]
            for call in self.calls:
                times = (time for path, time in uses if not exclude_each_other(path, call.path))
                last_use = max(times, default=-1)
                spans_loop = life.born < call.loop_start < min(call.time, last_use)
                if spans_loop or (life in call.published and last_use > call.time):
                    raise refuse(
                        "the container that is made here is stored in an outside object, "
                        "and is still in use after a recursive call.",
                        "Store it after the call, or store a copy.",
                        site=life.site,
                    )

    def _find_origins(self, returned: list[list[Life]]) -> None:
        self._origins = [set() for _ in returned]
        while (found := list(map(self._origins_of, returned))) != self._origins:
            self._origins = found

    def _origins_of(self, lives: list[Life]) -> set[Life]:
        found: set[Life] = set()
        pending, seen = list(lives), set(lives)
        while pending:
            life = pending.pop()
            sources: list[Life] = []
            if life in self._made_by:
                call, position = self._made_by[life]
                for origin in self._origins[position]:
                    if origin in self._positions:
                        sources += call.arguments[self._positions[origin]]
                    else:
                        found.add(origin)
            elif life in self._positions or self._is_foreign(life) or life not in self.aliasing.sources:
                found.add(life)
            else:
                sources = [link.source for link in self.aliasing.sources[life]]
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        return found

    def _is_foreign(self, life: Life) -> bool:
        """Whether it is older than the body, or comes from a call of an outer function."""
        return life.born < self.start or life in self.trace.activations.unlinked

    def _link_parameters(self, call: Call, loop_start: int | None) -> None:
        with self.trace.journal.revisiting(call.path):
            for parameter, sources in zip(self.parameters, call.arguments, strict=True):
                for source in sources:
                    self.aliasing.link(parameter, source, call.time, loop_start)

    def _link_results(self, call: Call) -> None:
        fresh: dict[Life, Life] = {}  # Each call makes containers of its own.
        with self.trace.journal.revisiting(call.path):
            for result, origins in zip(call.results, self._origins, strict=True):
                for origin in origins:
                    if origin in self._positions:
                        for source in call.arguments[self._positions[origin]]:
                            self.aliasing.link(result, source, call.time)
                    elif origin.is_array or origin.is_published or self._is_foreign(origin):
                        self.aliasing.link(result, origin, result.born, self.start)
                    else:
                        own = fresh.setdefault(origin, _like(origin, result.born))
                        self.aliasing.link(result, own, result.born)

    def _write_through(self, call: Call, sources: list[Life], writers: list[Life]) -> None:
        """Let a call do to its argument what these do in the body."""
        alias = Life(call.time, call.site, is_array=writers[0].is_array)
        attributes = self.trace.attribute_writes
        attributes[alias] = {each for writer in writers for each in attributes.get(writer, ())}
        with self.trace.journal.revisiting(call.path):
            for source in sources:
                self.aliasing.link(alias, source, call.time)
            if sources:
                self.aliasing.note_write(alias, call.time + 1, call.site)


def _like(original: Life, born: int) -> Life:
    return replace(original, born=born, reads={}, last_write=-1)
