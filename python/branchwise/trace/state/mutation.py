"""Writes to Python objects: journaled if the object is the trace's, and replayed on each call if not."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from branchwise.base.errors import TraceError
from branchwise.core import places, sites, structures
from branchwise.core.context import own, refuse
from branchwise.core.hints import Group, Retry
from branchwise.core.symbolic import ABSENT, Thunk, alternatives
from branchwise.trace.state import settings, tracer
from branchwise.trace.state.call_state import Objects
from branchwise.trace.state.outside import NOTHING, WHOLE, item_location
from branchwise.trace.state.tracer import Tracer

_Write = Callable[..., object]


def writable(trace: Tracer, container: object, *, is_read: bool = True) -> Any:
    """Return the container to change in the place of this one. Call `replay` after the change."""
    container = trace.outside.contents(container, WHOLE if is_read else NOTHING)
    if id(container) in trace.outside.frozen:
        raise refuse(
            "this changes an object through its `__dict__`.", "Use `setattr`, or assign the attribute."
        )
    life = trace.lives[id(container)][1]
    if life.is_item and type(container) is list and not life.origins <= trace.hints.shared.keys():
        trace.hints.shared.update(dict.fromkeys(life.origins - trace.hints.shared.keys(), Group(None)))
        raise Retry
    trace.journal.touch(places.ContainerPlace(trace, container, life.born))
    trace.aliasing.note_write(life, trace.tick(), trace.site)
    return container


def may_skip_reading(trace: Tracer, container: object) -> bool:
    """Whether a write can go straight to an outside container, so that its contents need no guard.

    A log that grows with every call would otherwise be traced again every time.
    """
    outside, key = trace.outside, id(container)
    is_unread = outside.is_outside(container) and key not in outside.shadows and key not in outside.keyed
    if not is_unread or key in trace.hints.tracked:
        return False
    outside.blind.add(key)
    return True


class _Replay:
    """Applies one write to the real object, on every call."""

    def __init__(self, trace: Tracer, write: _Write, is_argument: bool) -> None:
        self.write = write
        self.is_argument = is_argument
        self.site = trace.site
        self.captured = trace.outside.names

    def __call__(self, objects: Objects, target: object, *args: object) -> None:
        if target is None:  # This run never handed the object out.
            return
        count = sum(candidate is target for candidate in objects)
        if count > 1 or (count and (not self.is_argument or id(target) in self.captured)):
            raise TraceError(
                f"{sites.label(self.site)}: this changes a {type(target).__name__} that the function "
                f"reaches by two roads.{sites.quote(self.site)}\nPass it once, and do not capture it as well."
            )
        self.write(target, *args)


def replay(trace: Tracer, target: object, write: _Write, *args: object) -> None:
    """Make every call do `write(target, *args)` on the real object, if Python can see `target`."""
    outside = trace.outside
    origin = ("static", target) if outside.is_outside(target) else outside.origins.get(id(target))
    if origin is not None:
        real = origin[1] if origin[0] == "static" else target
        trace.replayed.add(id(real))
        if len(args) == 2 and isinstance(real, (list, dict)) and type(args[0]) in structures.ATOMS:
            _note_assignment(trace, item_location(real, args[0]), args[1])
        host = _Replay(trace, write, origin[0] != "static")
        trace.call_later(
            host,
            args,
            purpose=tracer.Purpose.STORE,
            before=[("objects",), origin],
            why="a write to a Python object",
        )


def replay_assignment(
    trace: Tracer, target: object, assign: _Write, delete: _Write, key: object, value: object
) -> None:
    """Replay an assignment, or a deletion if `value` is `ABSENT`."""
    replay(trace, target, *((delete, key) if value is ABSENT else (assign, key, value)))


def _note_assignment(trace: Tracer, location: Hashable, value: object) -> None:
    """Record what the function puts in an outside variable, as it may in other threads too."""
    trace.assigned.setdefault(location, []).extend(alternatives(value))


def replay_contents(trace: Tracer, container: Any) -> None:
    """Replay a change of any kind, by replacing all the contents."""
    if id(container) in trace.outside.origins:
        snapshot = dict(container) if isinstance(container, dict) else list(container)
        replay(trace, container, structures.replace_contents, own(trace, snapshot))


def note_rewritten(trace: Tracer, location: Hashable, value: object) -> None:
    """Start again if the function changes a value that this trace took for a constant."""
    outside, hints = trace.outside, trace.hints
    is_settled = location in hints.rewritten or location in hints.frozen
    if location in outside.constants and not is_settled and outside.overlay.get(location) is not value:
        hints.rewritten.add(location)
        raise Retry


def set_outside(
    trace: Tracer, kind: str, holder: object, key: object, value: object, name: str, read: Thunk
) -> None:
    """Assign an outside attribute, global or cell, or delete it if `value` is `ABSENT`."""
    outside = trace.outside
    location = (kind, id(holder), key) if kind == "field" else (id(holder), key)
    place = places.ItemPlace(outside.overlay, location, name)
    is_known = location in outside.overlay and location not in outside.blind
    put = functools.partial(trace.journal.write, place)
    if is_known and settings.withhold(
        trace, settings.Variable(kind, ("static", holder), key, place.get, put), value
    ):
        read()  # So that a callback which changes it is noticed, as this write would undo that.
        return
    _note_assignment(trace, location, value)
    is_unread = location not in outside.overlay and bool(trace.journal.levels)
    if is_unread and location not in trace.hints.tracked and value is not ABSENT:
        outside.blind.add(location)
    else:
        if is_unread:
            with trace.reads.paused():
                read()
        trace.reads.note_write(kind, holder, key)
        outside.blind.discard(location)
        note_rewritten(trace, location, value)
        trace.journal.write(place, value)
    assign, delete = settings.writers(kind, holder)
    replay_assignment(trace, holder, assign, delete, "cell_contents" if kind == "cell" else key, value)
