"""Iteration. An iterable *pushes* its items into the loop's body, so that it can wrap that in branches."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from branchwise.core import context, flags, numbers, operands, sites
from branchwise.core.context import refuse
from branchwise.core.hints import retry_with
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Run, is_ragged
from branchwise.core.symbolic import (
    ABSENT,
    BREAK,
    UNDECIDED,
    Block,
    Choice,
    Exit,
    Mismatch,
    Symbolic,
    Thunk,
    may_be_absent,
    needs_value,
)
from branchwise.core.tensor import Tensor
from branchwise.polyfills import iterables
from branchwise.trace.flow import branches, carrying, leaves, loops, sharing
from branchwise.trace.objects import (
    host_calls,
    iterators,
    lookups,
    mappings,
    overruns,
    polyfilled,
    pulling,
    sequences,
)
from branchwise.trace.objects.iterators import Indexed, Range, Stream
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer
from branchwise.trace.stores import fixed

MAX_UNCERTAIN_PASSES = 2000
_FEW_MEMBERS = 4
_SETS = (set, frozenset)


def _checked(trace: Tracer, body: Body, check: Thunk, item: object) -> Exit:
    site = trace.site

    def go_on() -> None:
        trace.site = site
        check()

    return branches.proceed(trace, body(item), go_on)


def push(trace: Tracer, iterable: object, body: Body, options: LoopOptions) -> Exit:
    if host_calls.is_host(iterable):
        iterable = trace.call(iter, (iterable,), {})
    if check := polyfilled.resize_check(trace, iterable):
        body = functools.partial(_checked, trace, body, check)
    iterable = pulling.source_of(trace, iterable)
    if type(iterable) in UNDECIDED:
        return branches.split_exit(trace, iterable, lambda option: push(trace, option, body, options))
    if type(iterable) is Stream and iterable.can_push(trace):
        return iterable.push(trace, body, options)
    is_indexed = type(iterable) in (Tensor, range, Range) or pulling.is_indexed_string(trace, iterable)
    if is_indexed and (indexed := pulling.as_indexed(trace, iterable)):
        return iterators.push_indexed(trace, indexed, body, options)
    if cursor := mappings.cursor_over(trace, iterable):
        pairs: list[Any] = cursor.pairs
        if cursor.kind == "keys" and len(pairs) > loops.SHORT and not is_ragged(pairs):
            pairs = [(key, 0) for key, _ in pairs]
        outcome = _push_slots(trace, pairs, lambda pair: body(cursor.item(pair)), options, cursor.table)
        return branches.proceed(trace, outcome, cursor.check) if cursor.has_changed() else outcome
    slots = pulling.stored_slots(trace, iterable)
    if slots is not None:
        return _push_slots(trace, slots, body, options, trace.outside.contents(iterable))
    site = trace.site
    iterator = pulling.iterator_of(trace, iterable)
    trace.site = site
    if sites.key_of(site) in trace.hints.endless:
        iterator = trace.call(iterables.items_of, (iterator,), {})
    if type(iterator) is Stream and iterator.can_push(trace):
        return iterator.push(trace, body, options)
    return _push_pulled(trace, iterator, body)


def _is_worth_rolling(trace: Tracer, slots: Sequence[object], holder: object) -> bool:
    if len(slots) <= max(_FEW_MEMBERS, trace.hints.unroll_up_to):
        return False
    if type(holder) in _SETS:
        return True
    is_long = len(slots) > loops.SHORT and not isinstance(slots[0], operands.ARRAYS)
    return is_long or len(slots) > sharing.WORTH_UNROLLING


def _push_slots(
    trace: Tracer, slots: Sequence[object], body: Body, options: LoopOptions, holder: object
) -> Exit:
    """Visit a sequence that the body may still be adding to."""
    unrolling = loops.Unrolling(trace)

    def visit(slot: object) -> Exit:
        if not may_be_absent(slot := flags.narrow(trace, slot)):
            return None if slot is ABSENT else body(slot)
        return branches.cond_exit(
            trace, slot.flag_of(ABSENT), lambda: None, lambda: body(leaves.present_part(slot))
        )

    def rest_from(done: Integer) -> Indexed:
        return Indexed(
            lambda: sequences.length(trace, slots) - done,
            lambda at: sequences.get_item(trace, slots, at + done),
        )

    def visit_from(done: Integer) -> Exit:
        return iterators.push_indexed(trace, rest_from(done), body, options)

    def roll_from(done: int) -> Exit:
        column = fixed.column_of(trace, slots)
        if column is None:
            raise needs_value("which item this is", "a sequence of objects that differ")
        run = column.as_run(trace)

        def visit_at(position: Integer) -> Exit:
            ending = body(leaves.item_at(trace, run, numbers.value_of(trace, position + done)))
            if (held := trace.life_of(holder)) and held.last_write > start:
                raise needs_value("which item this is", "a container that the loop changes")
            return ending

        count = Number(trace.constant(len(slots) - done))
        return loops.counted_loop(trace, lambda: count, visit_at, options.variables)

    def follow_from(done: int) -> Exit:
        """Roll a loop that may change its list."""
        rest = rest_from(done)
        uncounted = Indexed(lambda: Number(numbers.value_of(trace, rest.length())), rest.item)
        return iterators.push_indexed(trace, uncounted, body, options)

    life, start, emitted = trace.life_of(slots), trace.tick(), trace.emitted
    may_roll = options.can_roll and _is_worth_rolling(trace, slots, holder)
    outcome = None
    visited: list[object] = []
    while loops.goes_on(outcome):
        trace.site = unrolling.site
        has_changed = life is not None and life.last_write > start
        trace.note_step_over(slots)
        if has_changed:
            trace.folding.scan(2 * len(slots))
        following = slots[len(visited) : len(visited) + 1]
        # Slots stand for positions only while they stay as they were.
        if Run in map(type, following) or (has_changed and (is_ragged(slots) or is_ragged(visited))):
            done = sequences.length(trace, tuple(visited))
            return branches.proceed(trace, outcome, functools.partial(visit_from, done))
        if not following:
            break
        # It is rolled on speculation, unless it is all Python values and is traced only once.
        is_costly = trace.emitted > emitted or (bool(trace.loop_starts) and len(slots) > loops.SHORT)
        is_long = unrolling.folds_too_long(None if has_changed else len(slots))
        unrolling.reconsider(len(slots) - len(visited))
        if unrolling.chances and (is_long or (may_roll and is_costly and not has_changed)):
            go_on = follow_from if is_long and life and type(holder) is list else roll_from
            rest = functools.partial(branches.proceed, trace, outcome, functools.partial(go_on, len(visited)))
            worked, ending = unrolling.speculate(rest, loops.LONG if type(holder) in _SETS else len(slots))
            if worked:
                return ending
        visited += following
        step = functools.partial(branches.proceed, trace, outcome, functools.partial(visit, *following))
        outcome = unrolling.run(min(len(slots), loops.SHORT), step, None if has_changed else len(slots))
    return outcome


def _push_pulled(trace: Tracer, iterator: object, body: Body) -> Exit:
    unrolling = loops.Unrolling(trace)
    overrun = overruns.Overrun(trace, iterator)
    outcome, uncertain = None, 0
    while loops.goes_on(outcome):
        if outcome is None:
            item = pulling.advance(trace, iterator)
        else:
            item = overrun.advance(outcome)
            uncertain += 1
            _limit_uncertain_passes(trace, iterator, uncertain, unrolling.site)
        if item is ABSENT:
            break
        trace.site = unrolling.site
        outcome = unrolling.run(
            4, functools.partial(branches.proceed, trace, outcome, functools.partial(body, item))
        )
    trace.site = unrolling.site
    overrun.finish()
    return outcome


def _limit_uncertain_passes(trace: Tracer, iterator: object, count: int, site: sites.Site) -> None:
    """Stop unrolling a loop that ends at run time, since its iterator may be endless."""
    if count > loops.SHORT and lookups.python_method(trace, iterator, "__next__"):
        retry_with(trace.hints.endless, sites.key_of(site))
    if count > MAX_UNCERTAIN_PASSES:
        raise refuse(
            f"this loop ends at run time, and its iterator has more than {MAX_UNCERTAIN_PASSES:,} items.",
            "Loop over a `range`, an array or `itertools.count()`, or write a `while` loop.",
            site=site,
        )


def collect(
    trace: Tracer, iterable: Any, limit: int | None = None, complaint: str = "", *, can_roll: bool = True
) -> list[object]:
    """Return the slots of `list(iterable)`, or of its first `limit` items at least."""
    iterable = pulling.source_of(trace, iterable)
    kind = type(iterable)
    slots = None if isinstance(iterable, Symbolic) else pulling.stored_slots(trace, iterable)
    if slots is not None:
        return list(slots)
    if kind in (range, str):
        return list(iterable[:limit])
    python_type = iterable.type if type(iterable) is Number else kind
    if (
        complaint
        and not hasattr(python_type, "__iter__")
        and not hasattr(python_type, "__getitem__")
        and kind not in (Range, Choice, Mismatch, HostObject)
    ):
        raise TypeError(complaint.format(python_type.__name__))
    if limit is not None and not isinstance(iterable, Symbolic):
        return [item for _, item in zip(range(limit), pulling.pull(trace, iterable), strict=False)]
    result: list[object] = context.own(trace, [])

    def add(item: object) -> Exit:
        sequences.append(trace, result, item)
        is_full = limit is not None and len(result) >= limit and not is_ragged(result)
        return BREAK if is_full else None

    iterators.for_each(trace, iterable, add, can_roll=can_roll and limit is None)
    return list(result)


def fixed_items(trace: Tracer, iterable: object, use: str = "this use") -> list[Any]:
    """Return the items of an iterable whose length must be known while tracing."""
    if type(iterable) is Stream and iterable.step is not None:  # Its taker may want only some of them.
        iterable.retry_pulling(trace)
    if type(iterable) in (Tensor, Stream):
        return list(pulling.pull(trace, iterable))
    slots = sequences.slots_of(trace, tuple(collect(trace, iterable)))
    if is_ragged(slots):
        raise needs_value("the number of items", use)
    return list(slots)


def for_loop(trace: Tracer, iterable: object, body: Body, orelse: Block | None) -> Exit:
    site = trace.site
    variables = carrying.variables_of(trace, body)
    one_pass = functools.partial(trace.loop_log.run_pass, functools.partial(loops.run_body, trace, body))
    outcome = iterators.for_each(trace, iterable, one_pass, variables, unrolls_short=False)
    trace.site = site
    return loops.finish(trace, outcome, orelse)
