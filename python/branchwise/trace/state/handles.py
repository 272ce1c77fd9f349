"""Keeps track of which real object a joined container is.

A join turns several containers into one copy. If Python code outside the graph holds one of them, or may
get it twice, the copy carries a *handle*: an integer that names the real object in this run, or 0.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import INT64, RealArray
from branchwise.core import numbers, places, sites
from branchwise.core.aliasing import Aliasing, Life
from branchwise.core.hints import retry_with
from branchwise.core.schemas import NUMBERED, PUBLISHED
from branchwise.trace.state import call_state
from branchwise.trace.state.call_state import Objects, state_of
from branchwise.trace.state.tracer import Tracer

_HELD = 0  # Among the objects that a call has made, the list that positive handles index.
_PASS_BITS = 36


def handle_of(trace: Tracer, container: object) -> Value:
    real = real_objects(trace, container)
    if PUBLISHED in real:
        before = [("objects",), trace.outside.origins[id(container)]]
        return trace.call_later(_hold, (), [(INT64, ())], before=before)[0]
    if id(container) in trace.handles:
        return trace.handles[id(container)][0]
    if NUMBERED in real:
        return _serial_handle(trace, trace.lives[id(container)][1].born)
    return trace.constant(_argument_handle(*real) if real else 0)


def of_arguments(trace: Tracer, containers: Sequence[object]) -> tuple[frozenset[int], RealArray] | None:
    """Return the real objects behind all these and the handle of each, if they are all plain arguments."""
    origins = [trace.outside.origins.get(id(each), ("static",)) for each in containers]
    if any(origin[0] != "object" for origin in origins):
        return None
    kept = [origin[1] for origin in origins]
    return frozenset(kept), np.array(list(map(_argument_handle, kept)), INT64)


def _serial_handle(trace: Tracer, born: int) -> Value:
    """Return a handle that no argument has, nor the object that the same line makes in another pass."""
    depth = sum(start < born for start in trace.loop_starts)
    passes = numbers.value_of(trace, trace.passes.get(depth, 0))
    return trace.emit("subtract", (trace.constant(-born << _PASS_BITS), passes))


def count_pass(trace: Tracer) -> None:
    """Begin a pass of a loop, or a level of a recursion."""
    if trace.hints.numbered:
        place = places.ItemPlace(trace.passes, "all", "a count of passes", default=0)
        count = trace.emit("add", (numbers.value_of(trace, place.get()), trace.constant(1)))
        trace.journal.write(place, numbers.integer(count))
        trace.passes[len(trace.loop_starts)] = place.get()  # A recursive call leaves this as it is.


def number_the_shared(trace: Tracer, results: Sequence[Life]) -> None:
    """Start again with handles, if these containers and runs may hold one container twice."""
    aliasing = trace.aliasing
    if not any(life in aliasing.sources for life in results):
        return
    seen = collections.Counter(
        root for life in results for root in {root for root, _ in aliasing.roots(life)}
    )
    shared = {root for root, count in seen.items() if count > 1}
    for run in filter(operator.attrgetter("is_run"), results):
        for life, _ in aliasing.ancestry(run):
            shared.update(_maybe_repeated(aliasing, life))
    unnamed = (life for life in shared if not (life.is_array or life.is_run or life.is_named))
    keys = {sites.key_of(life.site) for life in unnamed if life.born}
    retry_with(trace.hints.numbered, *keys)


def _maybe_repeated(aliasing: Aliasing, life: Life) -> Iterator[Life]:
    """Yield the originals behind a run's items, but for those that are made and added once in each pass."""
    links = aliasing.sources.get(life, ())
    counts = collections.Counter(link.source for link in links)
    for source, _, _, loop_start in links:
        is_older = loop_start is not None and source.born < loop_start
        if not source.is_run and (counts[source] > 1 or is_older or source in aliasing.sources):
            yield from (root for root, _ in aliasing.roots(source))


def attach(trace: Tracer, container: object, handle: Value, real: frozenset[int]) -> None:
    """Make a joined container stand for the object that `handle` names."""
    if PUBLISHED not in real:
        trace.handles[id(container)] = (handle, real)
        return
    before = [("objects",), ("static", id(container))]
    trace.call_later(_bind, (numbers.integer(handle),), before=before)
    trace.lives[id(container)][1].is_published = True
    trace.outside.origins[id(container)] = call_state.made_origin(id(container))


def forget_published(trace: Tracer, start: int) -> None:
    """End a pass of a loop. The next one makes new objects, and may not store them outside."""
    made = (key for key, origin in trace.outside.origins.items() if origin[0] not in ("object", "static"))
    lives = ((key, trace.lives.get(key)) for key in made)
    keys = tuple(key for key, entry in lives if entry and entry[1].is_published and entry[1].born > start)
    if keys:
        trace.call_later(_forget, (), before=[("objects",), ("static", keys)])


def _forget(objects: Objects, keys: tuple[int, ...]) -> None:
    for key in keys:
        state_of(objects).made.pop(key, None)


def _argument_handle(number: int) -> int:
    return ~number


def _hold(objects: Objects, real: object) -> tuple[int]:
    if real is None:
        return (0,)
    held = state_of(objects).made.setdefault(_HELD, [None])
    held.append(real)
    return (len(held) - 1,)


def by_handle(objects: Objects, handle: int, built: object) -> object:
    """Return the object that this call has already given the handle, or else `built`."""
    made = state_of(objects).made
    if handle > 0:
        return made[_HELD][handle]
    return made.setdefault(handle, built) if handle else built


def _bind(objects: Objects, key: int, handle: int) -> None:
    made = state_of(objects).made
    if handle and ~handle < len(objects):
        made[key] = objects[~handle] if handle < 0 else made[_HELD][handle]
    elif handle < 0 and handle in made:
        made[key] = made[handle]
    else:
        made.pop(key, None)


def real_objects(trace: Tracer, container: object) -> frozenset[int]:
    """Return the real objects that a container of the trace may be."""
    life = trace.life_of(container)
    if life is not None and life.is_published:
        return frozenset({PUBLISHED})
    origin = trace.outside.origins.get(id(container))
    if origin is not None and origin[0] == "object":
        return frozenset({origin[1]})
    if id(container) in trace.handles:
        return trace.handles[id(container)][1]
    is_numbered = life is not None and sites.key_of(life.site) in trace.hints.numbered
    return frozenset({NUMBERED} if is_numbered else ())
