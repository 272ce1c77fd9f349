"""Attributes that change in objects which may have several names, such as the items of a run.

Joins and runs copy such an object. So the trace starts again, and each object of that class holds the
attribute in a row of one item, whose handle the copies share.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from branchwise.core import context
from branchwise.core.symbolic import ABSENT, Choice
from branchwise.polyfills.lists import Box
from branchwise.trace.flow import branches, sharing
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import access


def is_wanted(trace: Tracer, kind: type, name: str) -> bool:
    return sharing.attribute_origin(kind, name) in trace.hints.shared


def retry_for(trace: Tracer, attributes: Iterable[tuple[type, str]]) -> None:
    """Start again if boxes are still untried for some of these."""
    sharing.share_each(trace, [[sharing.attribute_origin(kind, name)] for kind, name in attributes])


def new(trace: Tracer, kind: type, name: str, value: object) -> Box:
    box = context.own(trace, object.__new__(Box))
    access.open_row(trace, box, sharing.attribute_origin(kind, name), [value], 1)
    return box


def contents(trace: Tracer, stored: Any) -> Any:
    """Return what an attribute holds, whether or not it is in a box."""
    if type(stored) is Choice and any(type(option) is Box for _, option in stored.options):
        return branches.split(trace, stored, lambda option: contents(trace, option))
    if type(stored) is not Box:
        return stored
    return access.item_at(trace, stored, "values", access.ask(trace, stored, "row_slot", 0))


def assign(trace: Tracer, stored: object, value: object) -> bool:
    """Put a value in an attribute's box. Return whether it has one."""
    if type(stored) is not Box or value is ABSENT:
        return False
    access.put(trace, stored, "values", access.ask(trace, stored, "row_slot", 0), value)
    return True
