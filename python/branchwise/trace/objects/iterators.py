"""Stand-ins for ranges and iterators."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CellType, GeneratorType
from typing import Any, NoReturn

import numpy as np

from branchwise.core import flags, numbers, operands, places, sites, structures
from branchwise.core.context import Flag, refuse
from branchwise.core.hints import retry_with
from branchwise.core.host_objects import HostObject
from branchwise.core.journal import Place
from branchwise.core.numbers import Boolean, Integer, Number
from branchwise.core.symbolic import BREAK, Exit, Symbolic, Text, Thunk, needs_value
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import loops
from branchwise.trace.objects import lookups
from branchwise.trace.state.array_likes import Foreign, Strings
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer, current

_NEW = "new"


@dataclass(eq=False)
class Indexed:
    """A sequence whose items can be computed from a position that is known only at run time."""

    length: Callable[[], Integer]
    item: Callable[[Integer], object]
    prefers_rolling: bool = False

    def pull(self) -> Iterator[object]:
        position = 0
        while True:
            size = self.length()
            if type(size) is Number:
                raise needs_value("the number of items", "iterating step by step")
            if position >= size:
                return
            yield self.item(position)
            position += 1


class Range(Symbolic):
    """A `range` with a run-time bound."""

    __slots__ = ("length", "start", "step", "stop")
    description = "this range"

    def __init__(self, start: Integer, stop: Integer, step: Integer) -> None:
        self.start, self.stop, self.step = start, stop, step
        operands.check(step != 0, ValueError, "range() arg 3 must not be zero")
        span = stop if type(start) is int and start == 0 else stop - start
        count = span if type(step) is int and step == 1 else -(-span // step)
        trace = current()
        trace.register(self)
        self.length = numbers.integer(
            trace.emit("maximum", (numbers.value_of(trace, count), trace.constant(0)))
        )

    def __iter__(self) -> NoReturn:
        raise self.refusal("this use")


def range_item(trace: Tracer, bounds: range | Range | slice, position: Integer) -> Integer:
    if Number not in (type(bounds.start), type(bounds.step), type(position)):
        return bounds.start + bounds.step * position
    value = numbers.value_of(trace, position)
    if type(bounds.step) is Number or bounds.step != 1:
        value = trace.emit("multiply", (value, numbers.value_of(trace, bounds.step)))
    if type(bounds.start) is Number or bounds.start != 0:
        value = trace.emit("add", (value, numbers.value_of(trace, bounds.start)))
    return numbers.integer(value)


class Stream(Symbolic):
    """An iterator: what `zip`, `map` or a generator expression gives.

    It can push all its items, once, or be pulled item by item if no run-time test is in the way.
    One with a `step` keeps its position in the journal, and so can do both any number of times.
    """

    __slots__ = ("_pull", "_push", "generator", "indexed", "pulling", "site", "state", "step")
    description = "what this iterator yields"

    def __init__(
        self,
        trace: Tracer,
        pull: Callable[[], Iterator[object]],
        push: Callable[[Body, LoopOptions], Exit] | None = None,
        indexed: Indexed | None = None,
        step: Thunk | None = None,
    ) -> None:
        self._pull, self._push, self.indexed, self.step = pull, push, indexed, step
        self.pulling: Iterator[Any] | None = None
        self.generator: Any = None  # The call of a generator function that it stands for, if any.
        self.site = trace.site
        self.state = places.scratch(trace, "an iterator's state", _NEW)
        trace.register(self)

    def can_push(self, trace: Tracer) -> bool:
        if self.step is not None:
            return True
        is_able = self._push is not None or self.indexed is not None
        return is_able and self.pulling is None and not must_pull(trace, self.site)

    def retry_pulling(self, trace: Tracer) -> None:
        """Start the trace again, unless it pulls this iterator already."""
        retry_with(trace.hints.tracked, ("pulled", sites.key_of(self.site)))

    def take(self, trace: Tracer) -> None:
        """Use the iterator up. If it is used again, the trace starts over and pulls instead."""
        if self.state.get() is not _NEW:
            self.retry_pulling(trace)
        trace.journal.write(self.state, "used")

    def push(self, trace: Tracer, body: Body, options: LoopOptions) -> Exit:
        if self.step is None:
            self.take(trace)
        if self._push is not None:
            return self._push(body, options)
        assert self.indexed is not None
        return push_indexed(trace, self.indexed, body, options)

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> object:
        trace = current()
        if self.step is not None:
            return next(self._pull())
        require_usable(trace, self)
        if self.pulling is None:
            if self.state.get() is not _NEW:
                self.take(trace)
            self.pulling = self._pull()
        require_own_iterator(trace, self, self.state.born)
        return next(self.pulling)


def must_pull(trace: Tracer, made_at: sites.Site) -> bool:
    return ("pulled", sites.key_of(made_at)) in trace.hints.tracked


def push_indexed(trace: Tracer, indexed: Indexed, body: Body, options: LoopOptions) -> Exit:
    return loops.counted_loop(
        trace,
        indexed.length,
        lambda position: body(indexed.item(position)),
        options.variables,
        prefers_rolling=indexed.prefers_rolling and not options.unrolls_short,
        can_roll=options.can_roll,
    )


def for_each(
    trace: Tracer,
    iterable: object,
    body: Body,
    variables: Sequence[Place] = (),
    *,
    can_roll: bool = True,
    unrolls_short: bool = True,
) -> Exit:
    """Call `body` on each item until it exits, and return that exit or `None`."""
    return trace.iterate(iterable, body, LoopOptions(list(variables), can_roll, unrolls_short))


def fold(
    trace: Tracer,
    iterable: object,
    name: str,
    initial: object,
    step: Callable[[Any, Any], tuple[object, Flag]],
) -> object:
    """Thread a value through the items. `step(value, item)` gives the next value, and a flag that stops."""
    running = places.scratch(trace, name, initial)

    def body(item: object) -> Exit:
        value, stop = step(running.get(), item)
        trace.journal.write(running, value)
        outcome: Exit = flags.choice(trace, [(stop, BREAK), (flags.negate(trace, stop), None)])
        return outcome

    for_each(trace, iterable, body, [running])
    return running.get()


def total(trace: Tracer, iterable: object, name: str, operator: str, start: object) -> object:
    """Combine the items by a binary operator."""
    return fold(trace, iterable, name, start, lambda left, item: (trace.binary(operator, left, item), False))


def search(trace: Tracer, iterable: object, test: Callable[[object], Flag]) -> object:
    """Return whether some item passes a test, and stop at the first that does."""

    def step(_: object, item: object) -> tuple[Boolean, Flag]:
        found = test(item)
        return numbers.boolean(found), found

    return fold(trace, iterable, "the answer", False, step)


def known(flag: Flag, use: str) -> bool:
    if not isinstance(flag, bool):
        raise needs_value("this test", use)
    return flag


def require_own_iterator(trace: Tracer, iterator: object, born: int | None) -> None:
    """Refuse to advance an iterator if a run might advance it differently."""
    if born is None:
        name = trace.outside.name_of(iterator)
        raise refuse(
            f"this advances the iterator `{name}`, which outlives the call.",
            "Pass its next item as an argument.",
        )
    if trace.predates_region(born):
        raise refuse(
            "this advances an iterator under a run-time test, and the iterator was made before that test.",
            "Make a list or an array of its items, and keep an index into that.",
        )
    require_usable(trace, iterator)
    trace.journal.mark_irreversible(born)


def behind(trace: Tracer, iterator: object) -> Iterator[tuple[object, bool]]:
    """Yield an iterator and those that it draws on, and whether the journal holds the state of each."""
    pending, seen = [(iterator, True)], set()
    while pending:
        value, is_converted = pending.pop()  # Whether converted code is what advances it.
        if id(value) in seen:
            continue
        seen.add(id(value))
        held: Iterable[object] = ()
        if type(value) is Stream:
            yield value, value.step is not None
            held, is_converted = [value.pulling], True
        elif type(value) in (tuple, list, CellType):
            held = gc.get_referents(value)
            if set(map(type, held)) <= structures.ATOMS:  # A long list is met again at every pass.
                continue
        elif hasattr(type(value), "__next__"):
            if lookups.python_method(trace, value, "__next__"):
                yield value, is_converted
                held = structures.attributes_of(value).values()
            else:
                yield value, False
                held, is_converted = gc.get_referents(value), type(value) is GeneratorType
        pending += [(each, is_converted) for each in held]


def require_usable(trace: Tracer, iterator: object) -> None:
    if trace.overrun and any(id(each) in trace.overrun for each, _ in behind(trace, iterator)):
        raise needs_value("how far an earlier loop took this iterator", "using it again")


def example_of(value: object) -> Any:
    """Return a real object of the type that a traced one stands for."""
    if type(value) is Tensor:
        example = np.ones((1,) * value.ndim, value.dtype)
        return example if value.is_array else example[()]
    if type(value) is Number:
        return value.type(1)
    if type(value) is Text:
        return ""
    if type(value) is HostObject:
        raise value.refusal("this use")
    if type(value) is Foreign:
        return value.real
    if type(value) is Strings:
        return value.array
    if type(value) is Range:
        return range(0)
    if type(value) is Stream:
        return (item for item in "")
    return value.example() if isinstance(value, StandIn) else value
