"""Iteration step by step, as `next` does it. Unlike pushing, it needs to know each item's presence."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from branchwise.core import context, flags, operands, sites, tensor
from branchwise.core.context import plainly
from branchwise.core.hints import retry_with
from branchwise.core.numbers import Number
from branchwise.core.schemas import is_ragged
from branchwise.core.structures import is_python_class
from branchwise.core.symbolic import ABSENT, Choice, Mismatch, Text, needs_value
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import loops, raising
from branchwise.trace.objects import host_calls, iterators, lookups, mappings, polyfilled, sequences
from branchwise.trace.objects.iterators import Indexed, Range, Stream
from branchwise.trace.state import frames
from branchwise.trace.state.adopting import adopt
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import fixed, words


def iterator_of(trace: Tracer, iterable: Any) -> object:
    """Return `iter(iterable)`, which yields no item that may be absent."""
    if host_calls.is_host(iterable):
        return trace.call(iter, (iterable,), {})
    iterable = source_of(trace, iterable)
    if type(iterable) is iterators.Stream:
        return iterable
    if type(iterable) is Mismatch:
        raise iterable.error()
    if type(iterable) is Number:
        raise TypeError(f"'{iterable.type.__name__}' object is not iterable")
    if type(iterable) in (Choice, Text, iterators.Range):
        raise needs_value(iterable.description, "iterating step by step")
    if method := lookups.python_method(trace, iterable, "__iter__"):
        return trace.call(method, (), {})
    if type(iterable) is Tensor and (indexed := as_indexed(trace, iterable)):
        return context.own(trace, indexed.pull())
    if cursor := mappings.cursor_over(trace, iterable):
        return context.own(trace, _pull_entries(trace, cursor))
    if (slots := stored_slots(trace, iterable)) is not None:
        return context.own(trace, _pull_slots(trace, slots))
    if not hasattr(type(iterable), "__iter__") and (
        method := lookups.python_method(trace, iterable, "__getitem__")
    ):
        return context.own(trace, _pull_by_index(trace, method))
    trace.outside.guard_items(iterable)
    iterator = plainly(iter, iterable)
    return iterator if iterator is iterable else context.own(trace, iterator)


def _pull_slots(trace: Tracer, slots: Sequence[object]) -> Iterator[Any]:
    for stored in slots:
        trace.note_step_over(slots)
        slot = flags.narrow(trace, stored)
        if is_ragged((slot,)):
            raise needs_value("the number of items", "iterating step by step")
        if slot is not ABSENT:
            yield slot
    trace.note_step_over(slots)


def _pull_entries(trace: Tracer, cursor: mappings.Cursor) -> Iterator[object]:
    yield from map(cursor.item, _pull_slots(trace, cursor.pairs))
    cursor.check()


def _pull_by_index(trace: Tracer, method: object) -> Iterator[object]:
    for position in range(loops.MAX_TRIPS + 1):
        try:
            yield trace.call(method, (position,), {})
        except IndexError:
            return


def advance(trace: Tracer, iterator: object) -> object:
    """Return an iterator's next item, or `ABSENT`."""
    iterators.require_usable(trace, iterator)
    try:
        if method := lookups.python_method(trace, iterator, "__next__"):
            return _call_next(trace, method)
        if type(iterator) is not iterators.Stream and hasattr(iterator, "__next__"):
            life = trace.life_of(iterator)
            iterators.require_own_iterator(trace, iterator, life.born if life else None)
        with frames.CallFrame(trace, iterator), raising.stepping(trace, iterator):
            return adopt(trace, [plainly(next, iterator)])
    except StopIteration:
        return ABSENT


def _call_next(trace: Tracer, method: object) -> object:
    """Call a `__next__`, which must not end under a run-time test."""
    site, known = trace.site, len(trace.deferred_errors)
    item = trace.call(method, (), {})
    if not any(isinstance(error, StopIteration) for _, error in trace.deferred_errors[known:]):
        return item
    retry_with(trace.hints.endless, sites.key_of(site))  # A loop or a `next` can catch it instead.
    trace.site = site
    raise needs_value("where this iterator ends", "iterating step by step")


def pull(trace: Tracer, iterable: object) -> Iterator[object]:
    """Yield the items to code that is not converted."""
    iterator = iterator_of(trace, iterable)
    while (item := advance(trace, iterator)) is not ABSENT:
        yield item


def source_of(trace: Tracer, iterable: object) -> object:
    """Return what holds an iterable's items."""
    if type(iterable) is Foreign:
        raise iterable.refusal("iteration")
    return operands.lift(polyfilled.members_of(trace, iterable))


def as_indexed(trace: Tracer, iterable: object) -> Indexed | None:
    """Return a view by position of an iterable that has one. A stream is not yet taken."""
    if type(iterable) is Tensor:
        if iterable.is_record:
            return Indexed(lambda: len(iterable), iterable.__getitem__)
        if not iterable.ndim:
            raise TypeError(
                "iteration over a 0-d array"
                if iterable.is_array
                else f"'numpy.{iterable.dtype}' object is not iterable"
            )
        size = iterable.shape[0]
        is_data = iterable.is_structured or not iterable.value.is_constant
        return Indexed(lambda: size, lambda at: tensor.settled(iterable[at]), prefers_rolling=is_data)
    if type(iterable) is range or type(iterable) is Range:
        size = iterable.length if type(iterable) is Range else plainly(len, iterable)
        return Indexed(lambda: size, functools.partial(iterators.range_item, trace, iterable))
    if type(iterable) is Stream:
        return iterable.indexed if iterable.can_push(trace) else None
    if is_indexed_string(trace, iterable):
        size = trace.call(len, (iterable,), {})
        return Indexed(lambda: size, functools.partial(trace.get_item, iterable))
    if type(iterable) in (list, tuple):
        return Indexed(
            lambda: sequences.length(trace, iterable), functools.partial(sequences.get_item, trace, iterable)
        )
    return None


def is_indexed_string(trace: Tracer, value: object) -> bool:
    """Whether a loop over this string may be rolled."""
    if type(value) is str:
        return len(value) > loops.SHORT and not trace.hints.unroll_up_to
    return words.is_word(value)


def stored_slots(trace: Tracer, iterable: object) -> Sequence[object] | None:
    if is_python_class(type(iterable)) and lookups.python_method(trace, iterable, "__iter__"):
        return None
    if isinstance(iterable, (list, tuple)):
        return trace.outside.contents(iterable)  # type: ignore[no-any-return]
    if isinstance(iterable, dict):
        return mappings.entries(trace, iterable, "keys")
    if view := trace.dict_views.get(id(iterable)):
        return mappings.entries(trace, view.table, view.kind)
    if isinstance(iterable, (set, collections.deque)):
        return list(fixed.contents_of(trace, iterable))
    return None
