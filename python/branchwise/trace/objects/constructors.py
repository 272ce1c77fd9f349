"""Makes the built-in containers, for a display, a comprehension or a call of their class."""

from __future__ import annotations

from typing import Any

from branchwise.core import context
from branchwise.core.context import plainly
from branchwise.core.symbolic import UNDECIDED, needs_value
from branchwise.polyfills import StandIn, dicts, sets
from branchwise.trace.flow import branches, sharing
from branchwise.trace.objects import constness, dict_methods, iteration, polyfilled
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import fixed


def make_tuple(trace: Tracer, iterable: object = (), /) -> object:
    return branches.split(trace, iterable, lambda option: tuple(iteration.collect(trace, option)))


def make_list(trace: Tracer, iterable: object = (), /) -> object:
    return branches.split(
        trace, iterable, lambda option: context.own(trace, iteration.collect(trace, option))
    )


def make_set(trace: Tracer, iterable: object = (), /) -> object:
    return _make_set(trace, sets.Set, iterable)


def make_frozenset(trace: Tracer, iterable: object = (), /) -> object:
    if type(iterable) in (frozenset, sets.FrozenSet):
        return iterable
    return _make_set(trace, sets.FrozenSet, iterable)


def _make_set(trace: Tracer, kind: type[sets.FrozenSet], iterable: Any) -> object:
    site = trace.site
    if type(iterable) in UNDECIDED:
        return branches.split(trace, iterable, lambda option: _make_set(trace, kind, option))
    if isinstance(iterable, (set, frozenset)):  # A copy's order depends on the cells, which Python has.
        return context.own(trace, plainly(kind.real_type, fixed.contents_of(trace, iterable)))
    if polyfilled.is_wanted(trace) or isinstance(iterable, StandIn):
        return trace.call(kind, (iterable,), {})
    items = tuple(iteration.collect(trace, iterable))
    trace.site = site
    if any(constness.is_run_time_key(trace, item) for item in items):
        if sharing.prefers_unrolling(trace):
            raise needs_value("an item", "a set")
        return trace.call(kind, (iterable if type(iterable) is dict else items,), {})
    constness.require_pure_key(trace, items)
    source = dict.fromkeys(items) if type(iterable) is dict else items
    return context.own(trace, plainly(kind.real_type, source))


def make_dict(trace: Tracer, pairs: Any) -> object:
    """Trace a dict display."""
    if polyfilled.is_wanted(trace):
        return trace.call(dicts.Dict, (tuple(pairs),), {})
    return dict_methods.from_pairs(trace, pairs)
