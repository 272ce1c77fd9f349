"""Stand-in frames, so that a logger or a warning that looks at its caller finds the user's line."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, TracebackType
from typing import Any

from branchwise import _engine
from branchwise.core import context, sites
from branchwise.core.context import refuse, require_stack
from branchwise.trace.state.tracer import Tracer, running

Invoker = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

# On one line, which is therefore the line of every instruction.
_INVOKE = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


def _users_sites(site: sites.Site) -> list[sites.Site]:
    """Return the calls that plain Python would have frames for, innermost first."""
    found = []
    current: sites.Site | None = site
    while current is not None:
        if not sites.is_ours(current.code.co_filename):
            found.append(current)
        current = current.caller
    return found


def invoker(trace: Tracer, stacklevel: int) -> Invoker:
    """Return a function that makes a call as if from the current line, or from one of its callers."""
    chain = _users_sites(trace.site) or [trace.site]
    if stacklevel > len(chain):
        return functools.partial(_from_callers_frame, stacklevel - len(chain))
    site = chain[max(stacklevel, 1) - 1]
    code = site.code
    stand_in = _INVOKE.replace(
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=sites.line_of(site),
    )
    return FunctionType(stand_in, trace.namespaces.get(code.co_filename, {}))


def _from_callers_frame(levels: int, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function that takes `stacklevel`, for a frame above the decorated function's."""
    frame, ours = sys._getframe(), 1
    while frame.f_back is not None and sites.is_ours(frame.f_back.f_code.co_filename):
        frame, ours = frame.f_back, ours + 1
    return function(*args, **kwargs, stacklevel=ours + levels)


def callees_part(error: BaseException) -> TracebackType | None:
    """Return an error's traceback without our frames, or the stand-ins for the user's, at its start."""
    traceback = error.__traceback__
    while traceback is not None and _is_ours(traceback.tb_frame.f_code):
        traceback = traceback.tb_next
    return traceback


def _is_ours(code: CodeType) -> bool:
    is_invoker = code.co_varnames == _INVOKE.co_varnames and code.co_code == _INVOKE.co_code
    return is_invoker or sites.is_ours(code.co_filename) or sites.is_synthetic(code)


@contextlib.contextmanager
def suspended(trace: Tracer) -> Iterator[None]:
    """Run code as if no trace were running."""
    running.trace, bypassed = None, _engine.set_bypass(False)
    try:
        yield
    finally:
        running.trace = trace
        _engine.set_bypass(bypassed)


MAX_DEPTH = 1000

MAX_RUN_TIME_RECURSION = 32


class CallFrame:
    """Makes the current site the caller of whatever is traced inside."""

    __slots__ = ("outer", "site", "trace")

    def __init__(self, trace: Tracer, callee: object) -> None:
        self.trace = trace
        self.site = trace.site
        entry = (id(callee), len(trace.region_starts))
        stack = trace.call_stack
        if len(stack) >= MAX_RUN_TIME_RECURSION:
            depths = {depth for other, depth in stack if other == entry[0]}
            if len(stack) >= MAX_DEPTH or len(depths) >= MAX_RUN_TIME_RECURSION:
                cause = "depends on a run-time value" if len(stack) < MAX_DEPTH else f"exceeds {MAX_DEPTH}"
                raise refuse(f"the depth of this recursion {cause}.", "Rewrite it as a `while` loop.")
        if trace.emitted > context.MAX_OPS:
            raise refuse(
                f"the calls up to here make more than {context.MAX_OPS:,} ops.",
                "Repeat the work in a loop over a `range` or an array, which is traced once.",
            )
        require_stack(len(stack))
        stack.append(entry)

    def __enter__(self) -> None:
        # The decorated function's own definition is where a trace starts, and is no call.
        self.outer = self.trace.caller
        self.trace.caller = self.site if self.site.offset >= 0 or self.site.caller else None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        trace = self.trace
        trace.call_stack.pop()
        trace.caller = self.outer
        if kind is None or kind is StopIteration:
            trace.site = self.site
