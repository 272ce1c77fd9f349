"""Lets an `except` catch what is raised at run time, wherever that is: in a loop, or after an effect.

The exception goes into a variable of the `try` statement, its *landing*. All that is traced from there to the
end of the block then goes into one side of a `cond` on that variable. Python gives no way to get hold of "all
that follows", so that side is left open, and is closed where the scope that it began in ends.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from branchwise._engine import Value
from branchwise.trace import branches, exceptions, flags, places
from branchwise.trace.context import Trace, Unreachable
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
from branchwise.trace.host_objects import users_view
from branchwise.trace.symbolic import DEAD, Choice


class Thrown(Unreachable):
    """Every way to this point has put an exception in a landing."""


class Landing:
    """Where the exceptions that one `try` or `with` statement handles wait for the end of its block."""

    def __init__(self, trace: Trace) -> None:
        self.place = places.scratch(trace, "the exception", None)
        self.site = trace.site  # Of the last `raise`.

    def throw(self, trace: Trace, error: BaseException) -> NoReturn:
        trace.journal.write(self.place, users_view(error))
        self.site = trace.error_sites[id(error)][1]
        raise Thrown

    def run(self, trace: Trace, block: Callable[[], Any]) -> Any:
        """Trace the block, and return its exit. Call `finish` once the statement no longer catches."""
        trace.landings.append(self)
        try:
            return scope(trace, block, None, defers=False)
        finally:
            trace.landings.pop()

    def finish(self, trace: Trace, outcome: Any, then: Callable[[Any, Any], Any]) -> Any:
        """Return `then(outcome, error)`, in which the error is `None` wherever there is none."""
        resume(trace)
        return branches.split(trace, self.place.get(), lambda error: then(outcome, error), Mode.STRICT)


def catches(trace: Trace, kind: type[BaseException]) -> bool:
    """Whether an `except` clause around the current line takes exceptions of this type."""
    return any(cleanup.handles(kind) for cleanup in exceptions.cleanups_of(trace.cleanup))


def awaits_host_errors(trace: Trace) -> bool:
    """Whether the graph must test for the failure of a host call here, since traced code would see it."""
    hints = trace.hints
    if not hints.may_land or not any(map(_is_traced, exceptions.cleanups_of(trace.cleanup))):
        return False
    require(trace)
    return True


def _is_traced(cleanup: exceptions.Cleanup) -> bool:
    return cleanup.unwind is not None and not cleanup.is_sure and not cleanup.ignores_hosts()


def require(trace: Trace) -> None:
    """Start the trace again with landings, unless it has them or they have failed."""
    if trace.hints.may_land and not trace.hints.lands:
        trace.hints.lands = True
        raise Retry


def scope(trace: Trace, block: Callable[[], Any], skipped: Any = DEAD, *, defers: bool) -> Any:
    """Return `block()`, or `skipped` where it throws, and close the sides that it leaves open.

    With `defers`, the block is a region, so that what it raises is raised at run time.
    """
    depth = len(trace.open_sides)
    ending: Any = _Raises
    try:
        with _ending(trace, depth, defers) as was_thrown:
            ending = block()
        ending = skipped if was_thrown else ending
        while len(trace.open_sides) > depth:
            ending = trace.open_sides.pop().close(ending, skipped)
    finally:
        abandon(trace, depth)
    if ending is _Raises:
        raise Unreachable
    return ending


def abandon(trace: Trace, depth: int) -> None:
    while len(trace.open_sides) > depth:
        trace.open_sides.pop().abandon()


class _Raises:
    """In the place of a block's result, if it never has one."""


@contextlib.contextmanager
def _ending(trace: Trace, depth: int, defers: bool) -> Iterator[list[bool]]:
    was_thrown: list[bool] = []
    try:
        try:
            yield was_thrown
        except BaseException as error:
            is_conditional = defers or len(trace.open_sides) > depth
            if not is_conditional or not exceptions.belongs_to_program(trace, error):
                raise
            exceptions.defer(trace, error)
    except Thrown:
        was_thrown.append(True)
    except Unreachable:
        pass


def is_clear(trace: Trace) -> Value | bool:
    """Return the flag of there being no exception in any landing."""
    clear: Value | bool = True
    for landing in trace.landings:
        waiting = flags.narrow(trace, landing.place.get())
        clear = flags.both(
            trace, clear, waiting.flag_of(None) if type(waiting) is Choice else waiting is None
        )
    return flags.simplify(trace, clear)


def resume(trace: Trace) -> None:
    """After a scope, let what follows run only if that has not thrown."""
    clear = is_clear(trace)
    if clear is False:
        raise Thrown
    if clear is not True:
        trace.open_sides.append(OpenSide(trace, clear))
    for landing in trace.landings:
        if landing.place.get() is not None:
            trace.journal.write(landing.place, None)


def closed(trace: Trace, block: Callable[[], Any], skipped: Any = DEAD) -> Any:
    """Trace a block inside a level of the journal, which no side may outlast. Call `resume` afterwards."""
    return scope(trace, block, skipped, defers=False) if trace.landings else block()


class OpenSide:
    """The side of a `cond` on which nothing has been thrown."""

    def __init__(self, trace: Trace, test: Value) -> None:
        self.trace = trace
        self.test = test
        self.site = trace.site
        self.start = trace.tick()
        self.side = branches.Side(trace)
        self._stack = contextlib.ExitStack()
        self._level = self._stack.enter_context(self.side.entered(trace, test, True))
        for cell in trace.cells.values():  # The blocks that are running now assign without telling us.
            trace.journal.touch(cell)

    def abandon(self) -> None:
        self._stack.close()

    def close(self, ending: Any, skipped: Any) -> Any:
        trace, site = self.trace, self.trace.site
        if ending is not _Raises:
            self.side.finish(ending, self._level)
        self._stack.close()
        trace.site = self.site
        other = branches.Side(trace)
        with other.entered(trace, self.test, False) as level:
            other.finish(skipped, level)
        result = branches.join(trace, self.start, self.test, (self.side, other))
        trace.site = site
        return result
