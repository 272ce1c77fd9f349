"""Iteration step by step, as `next` does it. Unlike pushing, it needs to know each item's presence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from branchwise.trace import (
    attributes,
    calls,
    exceptions,
    flags,
    host_calls,
    iteration,
    loops,
    mappings,
    native,
    overruns,
    sites,
)
from branchwise.trace.adopting import adopt
from branchwise.trace.context import Trace, plainly
from branchwise.trace.hints import Retry
from branchwise.trace.numbers import Number
from branchwise.trace.symbolic import ABSENT, Choice, Mismatch, Text, is_ragged, needs_value
from branchwise.trace.tensor import Tensor


def iterator_of(trace: Trace, iterable: Any) -> Any:
    """Return `iter(iterable)`, which yields no item that may be absent."""
    if host_calls.is_host(iterable):
        return host_calls.stream_over(trace, iterable)
    iterable = iteration.source_of(trace, iterable)
    kind = type(iterable)
    if kind is iteration.Stream:
        return iterable
    if kind is Mismatch:
        raise iterable.error()
    if kind is Number:
        raise TypeError(f"'{iterable.type.__name__}' object is not iterable")
    if kind in (Choice, Text, iteration.Range):
        raise needs_value(iterable.description, "iterating step by step")
    if method := attributes.python_method(trace, iterable, "__iter__"):
        return calls.call(trace, method, (), {})
    if kind is Tensor:
        return iteration.own(trace, pull_indexed(iteration.as_indexed(trace, iterable)))  # type: ignore[arg-type]
    if cursor := mappings.cursor_over(trace, iterable):
        return iteration.own(trace, _pull_entries(trace, cursor))
    if (slots := iteration.stored_slots(trace, iterable)) is not None:
        return iteration.own(trace, _pull_slots(trace, slots))
    if not hasattr(kind, "__iter__") and (method := attributes.python_method(trace, iterable, "__getitem__")):
        return iteration.own(trace, _pull_by_index(trace, method))
    trace.outside.guard_items(iterable)
    iterator = plainly(iter, iterable)
    return iterator if iterator is iterable else iteration.own(trace, iterator)


def pull_indexed(indexed: iteration.Indexed) -> Iterator[Any]:
    position = 0
    while True:
        size = indexed.length()
        if type(size) is Number:
            raise needs_value("the number of items", "iterating step by step")
        if position >= size:
            return
        yield indexed.item(position)
        position += 1


def _pull_slots(trace: Trace, slots: Sequence[Any]) -> Iterator[Any]:
    for stored in slots:
        trace.note_step_over(slots)
        slot = flags.narrow(trace, stored)
        if is_ragged((slot,)):
            raise needs_value("the number of items", "iterating step by step")
        if slot is not ABSENT:
            yield slot
    trace.note_step_over(slots)


def _pull_entries(trace: Trace, cursor: mappings.Cursor) -> Iterator[Any]:
    yield from map(cursor.item, _pull_slots(trace, cursor.pairs))
    cursor.check()


def _pull_by_index(trace: Trace, method: Any) -> Iterator[Any]:
    for position in range(loops.MAX_TRIPS + 1):
        try:
            yield calls.call(trace, method, (position,), {})
        except IndexError:
            return


def advance(trace: Trace, iterator: Any) -> Any:
    """Return an iterator's next item, or `ABSENT`."""
    overruns.require_usable(trace, iterator)
    try:
        if method := attributes.python_method(trace, iterator, "__next__"):
            return _call_next(trace, method)
        if type(iterator) is not iteration.Stream and hasattr(iterator, "__next__"):
            life = trace.life_of(iterator)
            native.require_own_iterator(trace, iterator, life.born if life else None)
        with calls.CallFrame(trace, iterator), exceptions.stepping(trace, iterator):
            return adopt(trace, [plainly(next, iterator)])
    except StopIteration:
        return ABSENT


def _call_next(trace: Trace, method: Any) -> Any:
    """Call a `__next__`, which must not end under a run-time test."""
    site, known = trace.site, len(trace.deferred_errors)
    item = calls.call(trace, method, (), {})
    if not any(isinstance(error, StopIteration) for _, error in trace.deferred_errors[known:]):
        return item
    if sites.key_of(site) not in trace.hints.endless:  # A loop or a `next` can catch it instead.
        trace.hints.endless.add(sites.key_of(site))
        raise Retry
    trace.site = site
    raise needs_value("where this iterator ends", "iterating step by step")


def pull(trace: Trace, iterable: Any) -> Iterator[Any]:
    """Yield the items to code that is not converted."""
    iterator = iterator_of(trace, iterable)
    while (item := advance(trace, iterator)) is not ABSENT:
        yield item
