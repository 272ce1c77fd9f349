"""Decides when a set, deque or dict must be traced as one of `polyfills.containers`.

A real one serves until the function does what it cannot follow. The trace then starts again, and the line
that made the container makes a polyfill.
"""

from __future__ import annotations

import collections
import functools

from branchwise.base.errors import TraceError
from branchwise.core import operands, sites
from branchwise.core.context import refuse
from branchwise.core.hints import retry_with
from branchwise.core.symbolic import Thunk
from branchwise.polyfills import StandIn, containers
from branchwise.trace.state.tracer import Tracer


def is_wanted(trace: Tracer) -> bool:
    """Whether the container that the current line makes should be a polyfill."""
    return sites.key_of(trace.site) in trace.hints.polyfilled


def retry_for(trace: Tracer, container: object) -> None:
    """Start again if a polyfill of this container is still untried."""
    life = trace.life_of(container)
    if life is None or id(container) in trace.outside.origins:
        return
    if trace.speculating and type(container) is not collections.deque:
        return  # Unrolling may make the keys known, which saves searching for them.
    retry_with(trace.hints.polyfilled, sites.key_of(life.site))


def members_of(trace: Tracer, value: object, *, in_order: bool = True) -> object:
    """Return what iteration over a polyfill visits, and any other value unchanged."""
    if not isinstance(value, StandIn):
        return value
    if type(value) is containers.Set and in_order:
        raise refuse(
            "this needs the order of a set whose items are known only at run time.",
            "Use `sorted()` of it, or keep a list.",
        )
    return members_of(trace, trace.get_attribute(value, "members"))


def resize_check(trace: Tracer, iterable: object) -> Thunk | None:
    """Return a function that raises what a step of an iteration that starts now would, if there is such."""
    if isinstance(iterable, (set, collections.deque)):
        container = trace.outside.contents(iterable)
        return functools.partial(_require_unchanged, container, tuple(container))
    if not isinstance(iterable, StandIn) or not iterable.complaint:
        return None
    stamp = functools.partial(trace.call, iterable.stamp, (), {})
    before = stamp()

    def check() -> None:
        now = stamp()
        if getattr(now, "value", now) is not getattr(before, "value", before):
            operands.check(now == before, RuntimeError, iterable.complaint)

    return check


def _require_unchanged(container: set[object] | collections.deque[object], items: tuple[object, ...]) -> None:
    is_resized = len(container) != len(items)
    if isinstance(container, set):
        if is_resized:
            raise RuntimeError("Set changed size during iteration")
    elif is_resized or (items and container[0] is not items[0] and container[-1] is not items[-1]):
        raise RuntimeError(containers.Deque.complaint)


def unsupported(container: StandIn, use: str) -> TraceError:
    return refuse(
        f"a graph does not support {use} for a {container.real_type.__name__} that changes at run time.",
        "Use a list or an array instead.",
    )
