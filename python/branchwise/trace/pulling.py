"""Iteration step by step, as `next` does it. Unlike pushing, it needs to know each item's presence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from branchwise.trace import attributes, calls, flags, iteration, loops, mappings, native
from branchwise.trace.adopting import adopt
from branchwise.trace.context import Trace, plainly
from branchwise.trace.numbers import Number
from branchwise.trace.symbolic import ABSENT, Choice, Mismatch, Text, is_ragged, needs_value
from branchwise.trace.tensor import Tensor


def iterator_of(trace: Trace, iterable: Any) -> Any:
    """Return `iter(iterable)`, which yields no item that may be absent."""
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


def advance(trace: Trace, iterator: Any, *, may_overrun: bool = False) -> Any:
    """Return an iterator's next item, or `ABSENT`."""
    if id(iterator) in trace.overrun and not may_overrun:
        raise needs_value("how far an earlier loop took this iterator", "using it again")
    try:
        if method := attributes.python_method(trace, iterator, "__next__"):
            return calls.call(trace, method, (), {})
        if type(iterator) is not iteration.Stream and hasattr(iterator, "__next__"):
            life = trace.life_of(iterator)
            native.require_own_iterator(trace, iterator, life.born if life else None)
        with calls.CallFrame(trace, iterator):
            return adopt(trace, [plainly(next, iterator)])
    except StopIteration:
        return ABSENT


def pull(trace: Trace, iterable: Any) -> Iterator[Any]:
    """Yield the items to code that is not converted."""
    iterator = iterator_of(trace, iterable)
    if id(iterator) in trace.overrun:
        advance(trace, iterator)
    while (item := advance(trace, iterator)) is not ABSENT:
        yield item
