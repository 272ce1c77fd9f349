"""Decides when a set, deque, dict or list must be traced as one of `polyfills`, and iterates over those.

A real one serves until the function does what it cannot follow. The trace then starts again, and the line
that made the container makes a polyfill.
"""

from __future__ import annotations

import collections
import functools
from typing import Any

from branchwise.base.errors import TraceError
from branchwise.core import context, numbers, operands, samples, sites, structures
from branchwise.core.context import refuse
from branchwise.core.hints import retry_with
from branchwise.core.numbers import Integer
from branchwise.core.symbolic import Thunk
from branchwise.polyfills import StandIn, deques, dicts, lists, registry, sets, stores
from branchwise.polyfills.stores import Stored, View
from branchwise.trace.flow import branches, runs, sharing
from branchwise.trace.objects import sequences
from branchwise.trace.objects.iterators import Indexed, Stream
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import access, fixed

_SETS: dict[type, type[sets.FrozenSet]] = {set: sets.Set, frozenset: sets.FrozenSet}
_VERY_LONG = 20_000
_STEPS = 8  # The work of following a new container, beside that of naming its origin.
CONTAINERS = frozenset({list, *_SETS, *structures.DICTS})


def is_wanted(trace: Tracer) -> bool:
    """Whether the container that the current line makes should be a polyfill."""
    hints = trace.hints
    is_shared = bool(hints.shared) and sharing.origin_of(trace.site) in hints.shared
    return is_shared or sites.key_of(trace.site) in hints.polyfilled


def retry_for(trace: Tracer, container: object) -> None:
    """Start again if a polyfill of this container is still untried."""
    life = trace.life_of(container)
    if life is None or id(container) in trace.outside.origins:
        return
    if sharing.prefers_unrolling(trace) and type(container) is not collections.deque:
        return  # Unrolling may make the keys known, which saves searching for them.
    sharing.polyfill(trace, [life])


def retry_as_run(trace: Tracer, slots: list[object]) -> None:
    """Start again with a run in the place of a very long list, which a loop would scan in every attempt."""
    life = trace.life_of(slots)
    if life and life.origins and len(slots) > _VERY_LONG and not trace.hints.unroll_up_to:
        retry_with(trace.hints.listed, *life.origins)


def as_wanted(trace: Tracer, made: Any, site: sites.Site, since: int) -> object:
    """Return the result of the expression at `site`, or a polyfill if that new container needs one."""
    life = trace.life_of(made)
    if life is None or life.born <= since or life.origins:
        return made
    if any(source.born <= since for source, _ in trace.aliasing.ancestry(life)):  # A join of new ones is new.
        return made
    trace.folding.overhead += _STEPS + 4 * len(trace.call_stack)
    origin = sharing.origin_of(site)
    life.origins = frozenset({origin})
    trace.site = site
    if type(made) is not list:
        return _polyfill_of(trace, made) if is_wanted(trace) else made
    if origin not in trace.hints.shared:
        if origin in trace.hints.listed and samples.of(made) is not made:
            made[:] = [runs.as_run(trace, made)]
            trace.rolled = True
        return made
    row = context.own(trace, object.__new__(lists.List))
    access.open_row(trace, row, origin, sequences.slots_of(trace, made), sequences.length(trace, made))
    return row


def call_factory(trace: Tracer, factory: object, *args: object) -> object:
    """Return `factory(*args)`, for a container that keeps the result."""
    site, since = trace.site, trace.clock
    made = trace.call(factory, args, {})
    return as_wanted(trace, made, site, since) if type(made) in CONTAINERS else made


def _polyfill_of(trace: Tracer, real: Any) -> Any:
    kind = type(real)
    if kind in _SETS:
        contents = fixed.contents_of(trace, real)
        table = trace.call(_SETS[kind], (tuple(contents),), {})
        if trace.hints.numbers_strings and not all(map(numbers.is_number, contents)):
            access.change(trace, table, "table_set_order", stores.UNKNOWN)
        else:
            access.change(trace, table, "table_arrange", operands.constant(fixed.layout_of(contents)), 1)
        return table
    settings = (real.default_factory,) if kind is collections.defaultdict else ()
    return trace.call(dicts.BY_REAL_TYPE[kind], (*settings, real), {})


def as_table(trace: Tracer, value: object) -> object:
    """Return a set as a polyfill, which is only read if the set is real."""

    def convert(real: object) -> object:
        if isinstance(real, Stored):
            return real
        if type(real) not in _SETS:
            raise refuse(
                f"a graph cannot combine {structures.kind_of(real)} with a set that changes at run time.",
                "Make a plain `set` of it.",
            )
        table = fixed.table_of(trace, real)
        return _polyfill_of(trace, real) if table is None else table

    return branches.split(trace, value, convert)


def members_of(trace: Tracer, value: object, *, in_order: bool = True) -> object:
    """Return what iteration over a polyfill visits, and any other value unchanged."""
    if not isinstance(value, StandIn):
        return value
    if not isinstance(value, (Stored, View)):
        context.plainly(iter, value.example())  # Not all can be iterated over.
        return members_of(trace, trace.call(registry.members_of, (value,), {}))
    indexed = as_indexed(trace, value, in_order=in_order)
    return Stream(trace, indexed.pull, indexed=indexed)


def as_indexed(trace: Tracer, value: Any, *, in_order: bool = True) -> Indexed:
    """Return a view by position of a container in a store, or of its `View`."""
    if type(value) is lists.List:
        return Indexed(
            lambda: access.field(trace, value, stores.COUNT),
            lambda at: access.item_at(trace, value, "values", access.ask(trace, value, "row_slot", at)),
        )
    table, part = (value.table, value.part) if isinstance(value, View) else (value, "keys")
    if isinstance(table, sets.FrozenSet) and in_order and getattr(value, "in_order", True):
        access.require_order(trace, table)
    count, version = (access.field(trace, table, field) for field in (stores.COUNT, stores.VERSION))
    slots = access.ask(trace, table, "table_slots")

    def length() -> Integer:
        _require_same(access.field(trace, table, stores.COUNT), count, RuntimeError, table.complaint)
        problem = "{}: the keys of a dict or a set changed during a loop over it. Loop over a list of them."
        now = access.field(trace, table, stores.VERSION)
        _require_same(now, version, TraceError, problem, sites.label(trace.site))
        return count  # type: ignore[no-any-return]

    def item(position: Integer) -> object:
        # So that `next(iter(table))` does not list all the slots.
        is_first = type(position) is int and position == 0
        slot = access.ask(trace, table, "table_end", 0) if is_first else slots[position]
        if part == "items":
            return access.item_at(trace, table, "keys", slot), access.item_at(trace, table, "values", slot)
        return access.item_at(trace, table, part, slot)

    return Indexed(length, item)


def _require_same(now: Any, before: Any, kind: type[Exception], message: str, *values: object) -> None:
    trace = context.current()
    if numbers.value_of(trace, now) is not numbers.value_of(trace, before):
        operands.check(now == before, kind, message, *values)


def resize_check(trace: Tracer, iterable: object) -> Thunk | None:
    """Return a function that raises what a step of an iteration that starts now would, if there is such."""
    if isinstance(iterable, (set, collections.deque)):
        container = trace.outside.contents(iterable)
        return functools.partial(_require_unchanged, container, tuple(container))
    if type(iterable) is not deques.Deque:
        return None

    def changes() -> object:
        return trace.call(deques.count_changes, (iterable,), {})

    before = changes()
    return lambda: _require_same(changes(), before, RuntimeError, iterable.complaint)


def _require_unchanged(container: set[object] | collections.deque[object], items: tuple[object, ...]) -> None:
    is_resized = len(container) != len(items)
    if isinstance(container, set):
        if is_resized:
            raise RuntimeError(sets.Set.complaint)
    elif is_resized or (items and container[0] is not items[0] and container[-1] is not items[-1]):
        raise RuntimeError(deques.Deque.complaint)


def unsupported(container: StandIn, use: str) -> TraceError:
    name = type(container.example()).__name__
    return refuse(
        f"a graph does not support {use} for a {name} that changes at run time.",
        "Use a new list or an array instead.",
    )
