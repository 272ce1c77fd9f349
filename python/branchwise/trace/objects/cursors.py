"""Iterators over what can be indexed. Their position is a variable, which branches and loops carry."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from branchwise.core import places
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, Exit, Marker, needs_value
from branchwise.trace.flow import branches, loops
from branchwise.trace.flow.loops import ENDLESS
from branchwise.trace.objects.iterators import Indexed, Stream
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer


def over(trace: Tracer, indexed: Indexed) -> Stream:
    """Return an iterator that can be left and resumed at run time."""
    cursor = _Cursor(trace, indexed)
    return Stream(trace, cursor.__iter__, cursor.push, step=cursor.step)


class _Cursor:
    def __init__(self, trace: Tracer, indexed: Indexed) -> None:
        self.trace = trace
        self.indexed = indexed
        self.position = places.scratch(trace, "an iterator's position", 0)

    def step(self) -> Any:
        """Return the next item, or `ABSENT` where there is none."""
        trace, position = self.trace, self.position.get()

        def take() -> object:
            trace.journal.write(self.position, position + 1)
            return self.indexed.item(position)

        def end() -> Marker:
            self._exhaust()
            return ABSENT

        return branches.cond(trace, trace.truth(position < self.indexed.length()), take, end, Mode.EXACT)

    def _exhaust(self) -> None:
        """End for good, as Python's iterators do even if their list then grows."""
        self.trace.journal.write(self.position, ENDLESS)

    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        if Number in (type(self.position.get()), type(self.indexed.length())):
            raise needs_value("the number of items that this iterator has left", "iterating step by step")
        item = self.step()
        if item is ABSENT:
            raise StopIteration
        return item

    def push(self, body: Body, options: LoopOptions) -> Exit:
        trace, indexed = self.trace, self.indexed
        # The position less the passes made. It stays known unless the body advances the iterator too.
        offset = places.scratch(trace, "an iterator's position", self.position.get())

        def one_pass(count: Integer) -> Exit:
            position = _plus(count, offset.get())
            following = position + 1
            trace.journal.write(self.position, following)
            outcome = body(indexed.item(position))
            if self.position.get() is not following:
                trace.journal.write(offset, self.position.get() - count - 1)
            return outcome

        outcome = loops.counted_loop(
            trace,
            lambda: _plus(indexed.length(), -offset.get()),
            one_pass,
            [*options.variables, self.position, offset],
            prefers_rolling=indexed.prefers_rolling and not options.unrolls_short,
            can_roll=options.can_roll,
        )
        return branches.proceed(trace, outcome, self._exhaust)


def _plus(number: Integer, offset: Integer) -> Integer:
    return number if type(offset) is int and not offset else number + offset
