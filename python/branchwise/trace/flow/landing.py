"""Lets an `except` catch what is raised at run time, wherever that is: in a loop, or after an effect.

The exception goes into a variable of the `try` statement, its *landing*. All that is traced from there to the
end of the block then goes into one side of a `cond` on that variable. Python gives no way to get hold of "all
that follows", so that side is left open, and is closed where the scope that it began in ends.
"""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

from branchwise._engine import Value
from branchwise.core import flags
from branchwise.core.context import Unreachable
from branchwise.core.hints import Retry
from branchwise.core.host_objects import users_view
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import DEAD, Block, Exit, Thunk, flag_of
from branchwise.trace.flow import raising, sides
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.flow.raising import Thrown
from branchwise.trace.state import settings, tracer
from branchwise.trace.state.tracer import Landing, Tracer

_CELLS_PER_STEP = 20  # Saving and restoring this many variables is about as much work as one operation.


def catches(trace: Tracer, kind: type[BaseException]) -> bool:
    """Whether an `except` clause around the current line takes exceptions of this type."""
    return any(cleanup.catches(kind) for cleanup in raising.cleanups_of(trace.cleanup))


def awaits_host_errors(trace: Tracer) -> bool:
    """Whether the graph must test for the failure of a host call here, since traced code would see it."""
    if not trace.hints.may_land or not any(map(_is_traced, raising.cleanups_of(trace.cleanup))):
        return False
    require(trace)
    return True


def _is_traced(cleanup: tracer.Cleanup) -> bool:
    return cleanup.unwind is not None and not cleanup.is_sure and not cleanup.ignores_hosts()


def require(trace: Tracer) -> None:
    """Start the trace again with landings, unless it has them or they have failed."""
    if trace.hints.may_land and not trace.hints.lands:
        trace.hints.lands = True
        raise Retry


def scope(trace: Tracer, block: Thunk, skipped: object = DEAD, *, defers: bool) -> Any:
    """Return `block()`, or `skipped` where it throws, and close the sides that it leaves open.

    With `defers`, the block is a region, so that what it raises is raised at run time.
    """
    depth, outer_level = len(trace.open_sides), trace.scope_level
    trace.scope_level = len(trace.journal.levels) - depth
    try:
        ending = _ending(trace, block, skipped, defers)
        trace.scope_level = -1
        while len(trace.open_sides) > depth:
            ending = trace.open_sides.pop().close(ending, skipped)
    finally:
        trace.scope_level = outer_level
        abandon(trace, depth)
    if ending is _Raises:
        raise Unreachable
    return ending


def is_in_scope(trace: Tracer) -> bool:
    """Whether a side that is left open here would be closed before the journal's level is."""
    return trace.scope_level == len(trace.journal.levels) - len(trace.open_sides)


def abandon(trace: Tracer, depth: int) -> None:
    while len(trace.open_sides) > depth:
        trace.open_sides.pop().abandon()


class _Raises:
    """In the place of a block's result, if it never has one."""


def _ending(trace: Tracer, block: Thunk, skipped: object, defers: bool) -> object:
    depth = len(trace.open_sides)
    try:
        try:
            return block()
        except BaseException as error:
            is_conditional = defers or len(trace.open_sides) > depth
            if not is_conditional or not raising.belongs_to_program(trace, error):
                raise
            raising.defer(trace, error)
    except Thrown:
        return skipped
    except Unreachable:
        pass
    return _Raises


def is_clear(trace: Tracer) -> Value | bool:
    """Return the flag of there being no exception in any landing."""
    clear: Value | bool = True
    for landing in trace.landings:
        waiting = flags.narrow(trace, landing.place.get())
        clear = flags.both(trace, clear, flag_of(waiting, None))
    return flags.simplify(trace, clear)


def resume(trace: Tracer) -> None:
    """After a scope, let what follows run only if that has not thrown."""
    clear = is_clear(trace)
    if clear is False:
        raise Thrown
    if clear is not True:
        trace.open_sides.append(OpenSide(trace, clear))
    for landing in trace.landings:
        if landing.place.get() is not None:
            trace.journal.write(landing.place, None)
    if trace.landings:
        settings.show(trace)


def closed(trace: Tracer, block: Thunk, skipped: Exit = DEAD) -> Any:
    """Trace a block inside a level of the journal, which no side may outlast. Call `resume` afterwards."""
    return scope(trace, block, skipped, defers=False) if trace.landings else block()


class OpenSide:
    """The side of a `cond` on which nothing has been thrown."""

    def __init__(self, trace: Tracer, test: Value) -> None:
        trace.spend(len(trace.cells) // _CELLS_PER_STEP)
        self.trace = trace
        self.test = test
        self.site = trace.site
        self.start = trace.tick()
        self.side = sides.Side(trace)
        self._stack = contextlib.ExitStack()
        self._level = self._stack.enter_context(self.side.entered(trace, test, True))
        for cell in trace.cells.values():  # The blocks that are running now assign without telling us.
            trace.journal.touch(cell)

    def abandon(self) -> None:
        self._stack.close()

    def close(self, ending: object, skipped: object) -> object:
        trace, site = self.trace, self.trace.site
        if ending is not _Raises:
            self.side.finish(ending, self._level)
        self._stack.close()
        trace.site = self.site
        other = sides.Side(trace)
        with other.entered(trace, self.test, False) as level:
            settings.forget(trace)
            other.finish(skipped, level)
        joiner = Joiner(trace, trace.site, self.start, Mode.STRICT)
        result = sides.join_sides(joiner, self.test, (self.side, other), "the result")
        trace.site = site
        return result


def throw(trace: Tracer, waiting: Landing, error: BaseException) -> NoReturn:
    if trace.loop_starts and trace.life_of(error) is None and id(error) not in trace.outside.names:
        trace.register(error)  # Python made it, and would make another for each trace of the body.
    trace.journal.write(waiting.place, users_view(error))
    waiting.site = trace.error_sites[id(error)][1]
    settings.leave_for(trace, waiting)
    raise Thrown


def run(trace: Tracer, waiting: Landing, block: Block) -> Exit:
    """Trace the block of a statement that has a landing, and return its exit."""
    trace.landings.append(waiting)
    trace.awaiting += 1
    try:
        outcome: Exit = scope(trace, block, defers=False)
        settings.land(trace, waiting)
        return outcome
    finally:
        trace.awaiting -= 1
        trace.landings.pop()
