"""A loop that ends at run time is traced to its iterator's end, which is further than a run may take it."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from functools import partial
from types import CellType, GeneratorType
from typing import Any

from branchwise.trace import attributes, branches, exceptions, iteration, loops, pulling, structures
from branchwise.trace.context import Trace, refuse
from branchwise.trace.journal import Place
from branchwise.trace.symbolic import ABSENT, needs_value


class Overrun:
    """Advances an iterator after its loop may have ended, and afterwards takes that back where it had."""

    def __init__(self, trace: Trace, iterator: Any) -> None:
        self.trace = trace
        self.iterator = iterator
        self.site, self.start = trace.site, trace.tick()
        self.spoiled: dict[int, object] = {}
        self.writes: list[tuple[Any, list[tuple[Place, Any]]]] = []

    def advance(self, outcome: Any) -> Any:
        """Return the next item, or `ABSENT`. `outcome` says where the loop has ended already."""
        trace = self.trace
        behind = _behind(trace, self.iterator)
        self.spoiled |= {id(each): each for each, is_journaled in behind if not is_journaled}
        effects = trace.builder.effect_count
        failure: BaseException | None = None
        with loops.Checkpoint(trace) as checkpoint:
            try:
                item = pulling.advance(trace, self.iterator)
            except BaseException as error:
                if not exceptions.belongs_to_program(trace, error):
                    raise
                item, failure = ABSENT, error
            changed = [checkpoint.level.old[key] for key in branches.changes(checkpoint.level)]
        self.writes.append((outcome, [(place, old) for place, old in changed if place.born < self.start]))
        if trace.builder.effect_count > effects:
            raise refuse(
                "this loop ends at run time, and its iterator has side effects.",
                "Make a list of the items first.",
                site=self.site,
            )
        if failure is not None:
            loops.unless_exited(trace, outcome, partial(exceptions.reraise, failure))
        return item

    def finish(self) -> None:
        """Undo what the steps wrote where the loop had ended. What cannot be undone is not used again."""
        trace = self.trace
        for outcome, writes in reversed(self.writes):
            if writes:
                branches.split(trace, outcome, partial(self._undo, writes))
        trace.overrun.update(self.spoiled)

    def _undo(self, writes: list[tuple[Place, Any]], ending: Any) -> None:
        for place, old in writes if ending is not None else ():
            self.trace.journal.write(place, old)


def _behind(trace: Trace, iterator: Any) -> Iterator[tuple[Any, bool]]:
    """Yield an iterator and those that it draws on, and whether the journal holds the state of each."""
    pending, seen = [(iterator, True)], set()
    while pending:
        value, is_converted = pending.pop()  # Whether converted code is what advances it.
        if id(value) in seen:
            continue
        seen.add(id(value))
        held: Iterable[Any] = ()
        if type(value) is iteration.Stream:
            yield value, value.step is not None
            held, is_converted = [value.pulling], True
        elif type(value) in (tuple, list, CellType):
            held = gc.get_referents(value)
        elif hasattr(type(value), "__next__"):
            if attributes.python_method(trace, value, "__next__"):
                yield value, is_converted
                held = structures.attributes_of(value).values()
            else:
                yield value, False
                held, is_converted = gc.get_referents(value), type(value) is GeneratorType
        pending += [(each, is_converted) for each in held]


def require_usable(trace: Trace, iterator: Any) -> None:
    if trace.overrun and any(id(each) in trace.overrun for each, _ in _behind(trace, iterator)):
        raise needs_value("how far an earlier loop took this iterator", "using it again")
