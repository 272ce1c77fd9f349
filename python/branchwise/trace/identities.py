"""Keeps track of which real object a joined container is.

A join turns several containers into one copy. If Python code outside the graph holds one of them, the copy
carries a *handle*: an integer that names the real object in this run, or 0 if there is none.
"""

from __future__ import annotations

from typing import Any

from branchwise._engine import Template, Value
from branchwise.trace import numbers, templates
from branchwise.trace.context import INT64, Trace
from branchwise.trace.forms import PUBLISHED, real_objects

_HELD = 0  # Among the objects that a call has made, the list that positive handles index.


def handle_of(trace: Trace, container: Any) -> Value:
    real = real_objects(trace, container)
    if PUBLISHED in real:
        before = [("objects",), trace.outside.origins[id(container)]]
        return templates.call_later(trace, _hold, (), [(INT64, ())], before=before)[0]
    if id(container) in trace.handles:
        return trace.handles[id(container)][0]
    return trace.constant(_argument_handle(*real) if real else 0)


def attach(trace: Trace, container: Any, handle: Value, real: frozenset[int]) -> None:
    """Make a joined container stand for the object that `handle` names."""
    if PUBLISHED not in real:
        trace.handles[id(container)] = (handle, real)
        return
    before = [("objects",), ("static", id(container))]
    templates.call_later(trace, _bind, (numbers.number(handle),), before=before)
    trace.lives[id(container)][1].is_published = True
    trace.outside.origins[id(container)] = templates.made_origin(id(container))


def arguments_behind(trace: Trace, container: Any) -> list[tuple[Value, Template]]:
    """Return each argument that a joined container may be, after the test of whether it is."""
    if id(container) not in trace.handles:
        return []
    handle, real = trace.handles[id(container)]
    return [
        (trace.emit("equal", (handle, trace.constant(_argument_handle(number)))), ("object", number))
        for number in sorted(real)
    ]


def forget_published(trace: Trace, start: int) -> None:
    """End a pass of a loop. The next one makes new objects, and may not store them outside."""
    lives = ((key, trace.lives.get(key)) for key in trace.outside.origins)
    keys = tuple(key for key, entry in lives if entry and entry[1].is_published and entry[1].born > start)
    if keys:
        templates.call_later(trace, _forget, (), before=[("objects",), ("static", keys)])


def _forget(objects: list[Any], keys: tuple[int, ...]) -> None:
    for key in keys:
        templates.made_objects(objects).pop(key, None)


def _argument_handle(number: int) -> int:
    return ~number


def _hold(objects: list[Any], real: Any) -> tuple[int]:
    if real is None:
        return (0,)
    held = templates.made_objects(objects).setdefault(_HELD, [None])
    held.append(real)
    return (len(held) - 1,)


def _bind(objects: list[Any], key: int, handle: int) -> None:
    made = templates.made_objects(objects)
    if handle:
        made[key] = objects[~handle] if handle < 0 else made[_HELD][handle]
    else:
        made.pop(key, None)
