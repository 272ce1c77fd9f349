"""Makes the built-in containers, for a display, a comprehension or a call of their class."""

from __future__ import annotations

from typing import Any

from branchwise.core import context
from branchwise.core.context import plainly
from branchwise.core.symbolic import Symbolic, needs_value
from branchwise.polyfills import containers
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, dict_methods, iteration, polyfilled
from branchwise.trace.state.tracer import Tracer


def make_tuple(trace: Tracer, iterable: object = (), /) -> object:
    return branches.split(trace, iterable, lambda option: tuple(iteration.collect(trace, option)))


def make_list(trace: Tracer, iterable: object = (), /) -> object:
    return branches.split(
        trace, iterable, lambda option: context.own(trace, iteration.collect(trace, option))
    )


def make_set(trace: Tracer, iterable: object = (), /) -> object:
    site, is_wanted = trace.site, polyfilled.is_wanted(trace)
    items = tuple(iteration.collect(trace, polyfilled.members_of(trace, iterable, in_order=False)))
    trace.site = site
    if is_wanted or any(
        isinstance(item, (Symbolic, tuple)) and not constness.is_fixed(trace, item) for item in items
    ):
        if trace.speculating and not is_wanted:
            raise needs_value("an item", "a set")
        return trace.call(containers.Set, (items,), {})
    constness.require_pure_key(trace, items)
    return context.own(trace, plainly(set, items))


def make_dict(trace: Tracer, pairs: Any) -> object:
    """Trace a dict display."""
    if polyfilled.is_wanted(trace):
        return trace.call(containers.Dict, (tuple(pairs),), {})
    return dict_methods.from_pairs(trace, pairs)
