"""A loop that ends at run time is traced to its iterator's end, which is further than a run may take it."""

from __future__ import annotations

from functools import partial

from branchwise.core.context import refuse
from branchwise.core.journal import Place
from branchwise.core.symbolic import ABSENT, Exit
from branchwise.trace.flow import branches, loops, raising, sides
from branchwise.trace.objects import iterators, pulling
from branchwise.trace.state.tracer import Tracer


class Overrun:
    """Advances an iterator after its loop may have ended, and afterwards takes that back where it had."""

    def __init__(self, trace: Tracer, iterator: object) -> None:
        self.trace = trace
        self.iterator = iterator
        self.site, self.start = trace.site, trace.tick()
        self.spoiled: dict[int, object] = {}
        self.writes: list[tuple[Exit, list[tuple[Place, object]]]] = []

    def advance(self, outcome: Exit) -> object:
        """Return the next item, or `ABSENT`. `outcome` says where the loop has ended already."""
        trace = self.trace
        behind = iterators.behind(trace, self.iterator)
        self.spoiled |= {id(each): each for each, is_journaled in behind if not is_journaled}
        effects = trace.builder.effect_count
        failure: BaseException | None = None
        with loops.Checkpoint(trace) as checkpoint:
            try:
                item = pulling.advance(trace, self.iterator)
            except BaseException as error:
                if not raising.belongs_to_program(trace, error):
                    raise
                item, failure = ABSENT, error
            changed = [checkpoint.level.old[key] for key in sides.changes(checkpoint.level)]
        self.writes.append((outcome, [(place, old) for place, old in changed if place.born < self.start]))
        if trace.builder.effect_count > effects:
            raise refuse(
                "this loop ends at run time, and its iterator has side effects.",
                "Make a list of the items first.",
                site=self.site,
            )
        if failure is not None:
            branches.proceed(trace, outcome, partial(raising.reraise, failure))
        return item

    def finish(self) -> None:
        """Undo what the steps wrote where the loop had ended. What cannot be undone is not used again."""
        trace = self.trace
        for outcome, writes in reversed(self.writes):
            if writes:
                branches.split(trace, outcome, partial(self._undo, writes))
        trace.overrun.update(self.spoiled)

    def _undo(self, writes: list[tuple[Place, object]], ending: Exit) -> None:
        for place, old in writes if ending is not None else ():
            self.trace.journal.write(place, old)
