"""Compares, around a callback, the state that the graph goes on to use."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from branchwise._engine import Template
from branchwise.base.errors import TraceError
from branchwise.core import sites, structures
from branchwise.core.context import Trace
from branchwise.core.hints import Read
from branchwise.core.journal import exclude_each_other
from branchwise.trace.state import reads
from branchwise.trace.state.call_state import Objects, real_object, state_of
from branchwise.trace.state.host_traits import Traits

Reader = Callable[[], object]


class Watch:
    """One callback of the graph, and the state that it must leave alone."""

    def __init__(self, trace: Trace, copies: tuple[object, ...], culprit: str, traits: Traits | None) -> None:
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

    def run(self, action: Callable[[], object], objects: Objects, copies: Sequence[object]) -> Any:
        """Return `action()`, unless it changes what is watched."""
        holders = [(read, real_object(objects, origin)) for read, origin in self.found_by_origin]
        holders += [(read, copies[position]) for read, position in self.copies_in_use]
        watched = self.captured + [
            (read, reader_of(read, real)) for read, real in holders if real is not None
        ]
        before = [reader() for _, reader in watched]
        result = action()
        self._compare(watched, before)
        self.poll(objects)
        return result

    def poll(self, objects: Objects) -> None:
        if self.since_the_start:
            self._compare(self.since_the_start, state_of(objects).baselines[self])

    def _compare(self, watched: list[tuple[Read, Reader]], before: list[object]) -> None:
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


def reader_of(read: Read, holder: Any, volatile_keys: Collection[object] = ()) -> Reader:
    if read.kind == "call":
        return holder  # type: ignore[no-any-return]
    if read.kind == "contents" and volatile_keys:
        return functools.partial(_snapshot_without, holder, volatile_keys)
    if read.kind == "contents":
        return functools.partial(_snapshot, holder)
    return functools.partial(structures.read, read.kind, holder, read.key)


def _snapshot(container: object) -> tuple[object, ...]:
    if isinstance(container, np.ndarray):
        return (container.tobytes(),)
    if not isinstance(container, structures.MUTABLE_CONTAINERS):
        container = structures.attributes_of(container)
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _snapshot_without(container: Collection[object], ignored: Collection[object]) -> tuple[object, ...]:
    keys = reads.keys_of(container)
    return (*keys, *(structures.read("item", container, key) for key in keys if key not in ignored))


def _is_same(old: Any, new: Any) -> bool:
    are_alike = type(old) is tuple and type(new) is tuple and len(old) == len(new)
    return (are_alike and all(map(operator.is_, old, new))) or structures.same_constant(old, new)


def note_baselines(watches: list[Watch], objects: Objects) -> None:
    """The host that notes, as a call begins, what other threads must leave alone."""
    baselines = state_of(objects).baselines
    for watch in watches:
        baselines[watch] = [reader() for _, reader in watch.since_the_start]
