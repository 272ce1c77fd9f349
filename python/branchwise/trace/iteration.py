"""Iteration. An iterable *pushes* its items into the loop's body, so that it can wrap that in branches."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from branchwise.equivalents import iterables
from branchwise.trace import (
    attributes,
    branches,
    calls,
    carrying,
    flags,
    host_calls,
    leaves,
    loops,
    mappings,
    native,
    numbers,
    operands,
    operators,
    overruns,
    places,
    pulling,
    sequences,
    sites,
    stand_ins,
)
from branchwise.trace.context import Trace, current, plainly, refuse
from branchwise.trace.foreign import Foreign
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
from branchwise.trace.host_objects import HostObject
from branchwise.trace.numbers import Number
from branchwise.trace.structures import is_python_class
from branchwise.trace.symbolic import (
    ABSENT,
    BREAK,
    Choice,
    Mismatch,
    Run,
    Symbolic,
    is_ragged,
    may_be_absent,
    needs_value,
)
from branchwise.trace.tensor import Tensor

# Takes an item. Returns `None` to go on, and otherwise `BREAK`, a `Return`, or a choice of those.
Body = Callable[[Any], Any]
MAX_UNCERTAIN_PASSES = 2000


class Indexed:
    """A sequence whose items can be computed from a position that is known only at run time."""

    def __init__(
        self, length: Callable[[], Any], item: Callable[[Any], Any], *, prefers_rolling: bool = False
    ) -> None:
        self.length = length
        self.item = item
        self.prefers_rolling = prefers_rolling


class Range(Symbolic):
    """A `range` with a run-time bound."""

    __slots__ = ("length", "start", "step", "stop")
    description = "this range"

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        operands.check(step != 0, ValueError, "range() arg 3 must not be zero")
        span = stop if type(start) is int and start == 0 else stop - start
        count = span if type(step) is int and step == 1 else -(-span // step)
        trace = current()
        trace.register(self)
        self.length = numbers.number(
            trace.emit("maximum", (numbers.value_of(trace, count), trace.constant(0)))
        )

    def __iter__(self) -> Any:
        raise self.refusal("this use")


def range_item(trace: Trace, bounds: Any, position: Any) -> Any:
    if Number not in (type(bounds.start), type(bounds.step), type(position)):
        return bounds.start + bounds.step * position
    value = numbers.value_of(trace, position)
    if type(bounds.step) is Number or bounds.step != 1:
        value = trace.emit("multiply", (value, numbers.value_of(trace, bounds.step)))
    if type(bounds.start) is Number or bounds.start != 0:
        value = trace.emit("add", (value, numbers.value_of(trace, bounds.start)))
    return numbers.number(value)


class Stream(Symbolic):
    """An iterator: what `zip`, `map` or a generator expression gives.

    It can push all its items, once, or be pulled item by item if no run-time test is in the way.
    One with a `step` keeps its position in the journal, and so can do both any number of times.
    """

    __slots__ = ("_pull", "_push", "indexed", "pulling", "site", "state", "step")
    description = "what this iterator yields"

    def __init__(
        self,
        trace: Trace,
        pull: Callable[[], Iterator[Any]],
        push: Callable[[Body, Any], Any] | None = None,
        indexed: Indexed | None = None,
        step: Callable[[], Any] | None = None,
    ) -> None:
        self._pull, self._push, self.indexed, self.step = pull, push, indexed, step
        self.pulling: Iterator[Any] | None = None
        self.site = trace.site
        trace.register(self)
        self.state = places.scratch(trace, "an iterator's state", "new")
        trace.register(self)

    def can_push(self, trace: Trace) -> bool:
        if self.step is not None:
            return True
        is_able = self._push is not None or self.indexed is not None
        return is_able and self.pulling is None and not must_pull(trace, self.site)

    def retry_pulling(self, trace: Trace) -> None:
        """Start the trace again, unless it pulls this iterator already."""
        if not must_pull(trace, self.site):
            trace.hints.tracked.add(("pulled", sites.key_of(self.site)))
            raise Retry

    def take(self, trace: Trace) -> None:
        """Use the iterator up. If it is used again, the trace starts over and pulls instead."""
        if self.state.get() is not _NEW:
            self.retry_pulling(trace)
        trace.journal.write(self.state, "used")

    def push(self, trace: Trace, body: Body, options: Any) -> Any:
        if self.step is None:
            self.take(trace)
        if self._push is not None:
            return self._push(body, options)
        assert self.indexed is not None
        return _push_indexed(trace, self.indexed, body, options)

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        trace = current()
        if self.step is not None:
            return next(self._pull())
        overruns.require_usable(trace, self)
        if self.pulling is None:
            if self.state.get() is not _NEW:
                self.take(trace)
            self.pulling = self._pull()
        native.require_own_iterator(trace, self, self.state.born)
        return next(self.pulling)


def must_pull(trace: Trace, made_at: sites.Site) -> bool:
    return ("pulled", sites.key_of(made_at)) in trace.hints.tracked


_NEW = "new"
Options = collections.namedtuple("Options", "variables can_roll unrolls_short")


def source_of(trace: Trace, iterable: Any) -> Any:
    """Return what holds an iterable's items."""
    if type(iterable) is Foreign:
        raise iterable.refusal("iteration")
    return operands.lift(stand_ins.members_of(trace, iterable))


def as_indexed(trace: Trace, iterable: Any) -> Indexed | None:
    """Return a view by position of an iterable that has one. A stream is not yet taken."""
    kind = type(iterable)
    if kind is Tensor:
        if not iterable.ndim:
            raise TypeError(
                "iteration over a 0-d array"
                if iterable.is_array
                else f"'numpy.{iterable.dtype}' object is not iterable"
            )
        size = iterable.shape[0]
        is_data = not iterable.value.is_constant
        return Indexed(lambda: size, lambda at: operators.settled(iterable[at]), prefers_rolling=is_data)
    if kind is range or kind is Range:
        size = iterable.length if kind is Range else plainly(len, iterable)
        return Indexed(lambda: size, functools.partial(range_item, trace, iterable))
    if kind is Stream:
        return iterable.indexed if iterable.can_push(trace) else None
    if kind in (list, tuple):
        return Indexed(
            lambda: sequences.length(trace, iterable), functools.partial(sequences.get_item, trace, iterable)
        )
    return None


def _push_indexed(trace: Trace, indexed: Indexed, body: Body, options: Options) -> Any:
    return loops.counted_loop(
        trace,
        indexed.length,
        lambda position: body(indexed.item(position)),
        options.variables,
        prefers_rolling=indexed.prefers_rolling and not options.unrolls_short,
        can_roll=options.can_roll,
    )


def for_each(
    trace: Trace,
    iterable: Any,
    body: Body,
    variables: Sequence[Any] = (),
    *,
    can_roll: bool = True,
    unrolls_short: bool = True,
) -> Any:
    """Call `body` on each item until it exits, and return that exit or `None`."""
    return push(trace, iterable, body, Options(list(variables), can_roll, unrolls_short))


def _checked(trace: Trace, body: Body, check: Callable[[], Any], item: Any) -> Any:
    site = trace.site

    def go_on() -> None:
        trace.site = site
        check()

    return loops.unless_exited(trace, body(item), go_on)


def push(trace: Trace, iterable: Any, body: Body, options: Options) -> Any:
    if host_calls.is_host(iterable):
        iterable = host_calls.stream_over(trace, iterable)
    if check := stand_ins.resize_check(trace, iterable):
        body = functools.partial(_checked, trace, body, check)
    iterable = source_of(trace, iterable)
    kind = type(iterable)
    if kind is Choice or kind is Mismatch:
        return branches.split(trace, iterable, lambda option: push(trace, option, body, options), Mode.STRICT)
    if kind is Stream and iterable.can_push(trace):
        return iterable.push(trace, body, options)
    if kind in (Tensor, range, Range):
        return _push_indexed(trace, as_indexed(trace, iterable), body, options)  # type: ignore[arg-type]
    if cursor := mappings.cursor_over(trace, iterable):
        outcome = _push_slots(trace, cursor.pairs, lambda pair: body(cursor.item(pair)), options)
        return loops.unless_exited(trace, outcome, cursor.check) if cursor.has_changed() else outcome
    slots = stored_slots(trace, iterable)
    if slots is not None:
        return _push_slots(trace, slots, body, options)
    site = trace.site
    iterator = pulling.iterator_of(trace, iterable)
    trace.site = site
    if sites.key_of(site) in trace.hints.endless:
        iterator = calls.call(trace, iterables.items_of, (iterator,), {})
    if type(iterator) is Stream and iterator.can_push(trace):
        return iterator.push(trace, body, options)
    return _push_pulled(trace, iterator, body)


def stored_slots(trace: Trace, iterable: Any) -> Sequence[Any] | None:
    if is_python_class(type(iterable)) and attributes.python_method(trace, iterable, "__iter__"):
        return None
    if isinstance(iterable, (list, tuple)):
        return trace.outside.contents(iterable)  # type: ignore[no-any-return]
    if isinstance(iterable, dict):
        return mappings.entries(trace, iterable, "keys")
    if view := trace.dict_views.get(id(iterable)):
        return mappings.entries(trace, view[1], view[2])
    if isinstance(iterable, (set, collections.deque)):
        return list(trace.outside.contents(iterable))
    return None


def _push_slots(trace: Trace, slots: Sequence[Any], body: Body, options: Options) -> Any:
    """Visit a sequence that the body may still be adding to."""
    unrolling = loops.Unrolling(trace)

    def visit(slot: Any) -> Any:
        if not may_be_absent(slot := flags.narrow(trace, slot)):
            return None if slot is ABSENT else body(slot)
        return branches.cond(
            trace, slot.flag_of(ABSENT), lambda: None, lambda: body(leaves.present_part(slot))
        )

    def visit_from(done: Any) -> Any:
        rest = Indexed(
            lambda: sequences.length(trace, slots) - done,
            lambda at: sequences.get_item(trace, slots, at + done),
        )
        return _push_indexed(trace, rest, body, options)

    life, start = trace.life_of(slots), trace.tick()
    outcome = None
    visited: list[Any] = []
    while loops.goes_on(outcome):
        trace.site = unrolling.site
        has_changed = life is not None and life.last_write > start
        trace.note_step_over(slots)
        following = slots[len(visited) : len(visited) + 1]
        # Slots stand for positions only while they stay as they were.
        if Run in map(type, following) or (has_changed and (is_ragged(slots) or is_ragged(visited))):
            done = sequences.length(trace, tuple(visited))
            return loops.unless_exited(trace, outcome, functools.partial(visit_from, done))
        if not following:
            break
        visited += following
        step = functools.partial(loops.unless_exited, trace, outcome, functools.partial(visit, *following))
        outcome = unrolling.run(min(len(slots), loops.SHORT), step)
    return outcome


def _push_pulled(trace: Trace, iterator: Any, body: Body) -> Any:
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
            4, functools.partial(loops.unless_exited, trace, outcome, functools.partial(body, item))
        )
    trace.site = unrolling.site
    overrun.finish()
    return outcome


def _limit_uncertain_passes(trace: Trace, iterator: Any, count: int, site: sites.Site) -> None:
    """Stop unrolling a loop that ends at run time, since its iterator may be endless."""
    key = sites.key_of(site)
    if (
        count > loops.SHORT
        and key not in trace.hints.endless
        and attributes.python_method(trace, iterator, "__next__")
    ):
        trace.hints.endless.add(key)
        raise Retry
    if count > MAX_UNCERTAIN_PASSES:
        raise refuse(
            f"this loop ends at run time, and its iterator has more than {MAX_UNCERTAIN_PASSES:,} items.",
            "Loop over a `range`, an array or `itertools.count()`, or write a `while` loop.",
            site=site,
        )


def own(trace: Trace, made: Any) -> Any:
    trace.register(made)
    return made


def collect(
    trace: Trace, iterable: Any, limit: int | None = None, complaint: str = "", *, can_roll: bool = True
) -> list[Any]:
    """Return the slots of `list(iterable)`, or of its first `limit` items at least."""
    iterable = source_of(trace, iterable)
    kind = type(iterable)
    if (slots := None if isinstance(iterable, Symbolic) else stored_slots(trace, iterable)) is not None:
        return list(slots)
    if kind in (range, str):
        return list(iterable[:limit])
    python_type = iterable.type if kind is Number else kind
    if (
        complaint
        and not hasattr(python_type, "__iter__")
        and not hasattr(python_type, "__getitem__")
        and kind not in (Range, Choice, Mismatch, HostObject)
    ):
        raise TypeError(complaint.format(python_type.__name__))
    if limit is not None and not isinstance(iterable, Symbolic):
        return [item for _, item in zip(range(limit), pulling.pull(trace, iterable), strict=False)]
    result: list[Any] = own(trace, [])

    def add(item: Any) -> Any:
        sequences.append(trace, result, item)
        is_full = limit is not None and len(result) >= limit and not is_ragged(result)
        return BREAK if is_full else None

    for_each(trace, iterable, add, can_roll=can_roll and limit is None)
    return list(result)


def fixed_items(trace: Trace, iterable: Any, use: str = "this use") -> list[Any]:
    """Return the items of an iterable whose length must be known while tracing."""
    if type(iterable) is Stream and iterable.step is not None:  # Its taker may want only some of them.
        iterable.retry_pulling(trace)
    if type(iterable) in (Tensor, Stream):
        return list(pulling.pull(trace, iterable))
    slots = sequences.slots_of(trace, tuple(collect(trace, iterable)))
    if is_ragged(slots):
        raise needs_value("the number of items", use)
    return list(slots)


def fold(
    trace: Trace, iterable: Any, name: str, initial: Any, step: Callable[[Any, Any], tuple[Any, Any]]
) -> Any:
    """Thread a value through the items. `step(value, item)` gives the next value, and a flag that stops."""
    total = places.scratch(trace, name, initial)

    def body(item: Any) -> Any:
        value, stop = step(total.get(), item)
        trace.journal.write(total, value)
        return flags.choice(trace, [(stop, BREAK), (flags.negate(trace, stop), None)])

    for_each(trace, iterable, body, [total])
    return total.get()


def for_loop(trace: Trace, iterable: Any, body: Any, orelse: Any) -> Any:
    site = trace.site
    variables = carrying.variables_of(trace, body)
    one_pass = functools.partial(trace.loop_log.run_pass, functools.partial(loops.run_body, trace, body))
    outcome = for_each(trace, iterable, one_pass, variables, unrolls_short=False)
    trace.site = site
    return loops.finish(trace, outcome, orelse)
