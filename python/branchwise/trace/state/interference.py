"""Notices when a callback or another thread changes state that the graph goes on to use as it was.

The trace records its reads. Each callback then learns which of them may follow it, and compares that state
before and after it runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from branchwise.core import structures
from branchwise.core.arguments import Args
from branchwise.core.hints import Read, Retry
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor
from branchwise.trace.state import watches
from branchwise.trace.state.host_traits import Traits
from branchwise.trace.state.reads import VARIABLES
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.state.watches import Watch


def watch(trace: Tracer, args: Args, culprit: str = "", traits: Traits | None = None) -> Watch:
    """Begin a callback with these arguments. Call `start` once it is emitted."""
    was_noting, trace.hints.calls_back = trace.hints.calls_back, True
    if trace.loop_starts and not was_noting:
        raise Retry  # The reads so far come again in the next pass.
    if traits is not None and traits.waits and not trace.hints.waits:
        trace.hints.waits = True
        raise Retry
    return Watch(trace, tuple(_copies_among(trace, args, set())), culprit, traits)


def start(trace: Tracer, watch: Watch) -> None:
    watch.time = trace.tick()
    trace.watches.append(watch)


def _copies_among(
    trace: Tracer, value: object, seen: set[int], *, is_writable: bool = False
) -> Iterator[object]:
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
        yield from _copies_among(trace, item, seen, is_writable=is_writable)


def reads_after(trace: Tracer, watch: Watch) -> list[Read]:
    later = {key[0]: read for key, read in trace.reads.latest.items() if watch.precedes(read)}
    return list(later.values())


def name_reads(trace: Tracer) -> None:
    """Name what has been read, once for all the callbacks that it may follow."""
    latest = trace.reads.latest
    if trace.watches:
        latest.update({key: named(trace, read) for key, read in latest.items()})


def _is_written(trace: Tracer, read: Read) -> bool:
    """Whether the function itself changes what it reads here."""
    life = trace.life_of(trace.outside.canonical(read.holder))
    is_container_written = life is not None and id(read.holder) in trace.replayed
    return is_container_written or (read.kind, id(read.holder), read.key) in trace.reads.writes


def finish(trace: Tracer, volatile: Sequence[Read]) -> None:
    """Tell each callback what is read after it. A host call reads what is `volatile` again."""
    outside = trace.outside
    for watch in trace.watches:
        refreshed = volatile if watch.traits else ()
        for read in reads_after(trace, watch):
            keys = [each.key for each in refreshed if each.holder is read.holder]
            if read.kind in VARIABLES and read.key in keys:
                continue
            if outside.is_outside(read.holder) or read.kind == "call":
                is_lasting = watch.traits and watch.traits.waits and not _is_written(trace, read)
                watched = watch.since_the_start if is_lasting else watch.captured
                watched.append((read, watches.reader_of(read, read.holder, keys)))
            elif origin := outside.origins.get(id(read.holder)):
                watch.found_by_origin.append((read, origin))
        for position, made in enumerate(watch.copies):
            if use := _later_use(trace, watch, made):
                watch.copies_in_use.append((use, position))
        watch.copies = ()


def _later_use(trace: Tracer, watch: Watch, made: object) -> Read | None:
    life = made.storage.life if type(made) is Tensor and made.storage else trace.lives[id(made)][1]
    name = _name_of(trace, made)
    uses = (
        Read("contents", None, None, name, life.born, time, path, watch.site)
        for path, time in life.reads.items()
    )
    return next(filter(watch.precedes, uses), None)


def named(trace: Tracer, read: Read) -> Read:
    if read.name:
        return read
    suffix = {"attribute": f".{read.key}", "item": f"[{read.key!r}]"}.get(read.kind, "")
    return read._replace(name=_name_of(trace, read.holder) + suffix)


def _name_of(trace: Tracer, holder: object) -> str:
    variables = (str(cell.name) for cell in trace.cells.values() if cell.get() is holder)
    return next(variables, None) or trace.outside.name_of(holder)
