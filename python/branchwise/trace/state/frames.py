"""Entering a traced call, and stepping out of the trace."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CodeType

from branchwise import _engine
from branchwise.core import context, sites
from branchwise.core.context import refuse, require_stack
from branchwise.trace.state.tracer import Tracer, running

MAX_DEPTH = 1000
MAX_LIBRARY_STEPS = 250_000  # For one call in the user's code, over all attempts. That is some seconds.
MAX_RUN_TIME_RECURSION = 100  # Levels, of one that `flow/recursion.py` cannot make an op of.
_STEPS_PER_CALL = 20
RECURSION_FIX = "Recurse through an ordinary function on numbers and arrays, or use a `while` loop."


@contextlib.contextmanager
def suspended(trace: Tracer) -> Iterator[None]:
    """Run code as if no trace were running."""
    running.trace, bypassed = None, _engine.set_bypass(False)
    try:
        yield
    finally:
        running.trace = trace
        _engine.set_bypass(bypassed)


class CallFrame:
    """Makes the current site the caller of whatever is traced inside."""

    __slots__ = ("first_step", "outer", "scopes", "site", "trace")

    def __init__(self, trace: Tracer, callee: object) -> None:
        self.trace = trace
        self.site = trace.site
        entry = (id(callee), len(trace.region_starts))
        stack = trace.call_stack
        if len(stack) >= MAX_RUN_TIME_RECURSION:
            depths = {depth for other, depth in stack if other == entry[0]}
            if len(stack) >= MAX_DEPTH or len(depths) >= MAX_RUN_TIME_RECURSION:
                cause = "depends on a run-time value" if len(stack) < MAX_DEPTH else f"exceeds {MAX_DEPTH}"
                trace.activations.has_run_away = True
                raise refuse(
                    f"the depth of this recursion {cause}, and it has a new generator, function "
                    "or outside object at every level.",
                    RECURSION_FIX,
                )
        if trace.emitted > context.MAX_OPS:
            raise refuse(
                f"the calls up to here make more than {context.MAX_OPS:,} ops.",
                "Repeat the work in a loop over a `range` or an array, which is traced once.",
            )
        require_stack(len(stack))
        trace.folding.overhead += _STEPS_PER_CALL
        stack.append(entry)
        self.scopes, trace.scopes = trace.scopes, [callee]
        self.first_step: int | None = None
        if trace.step_limit is None and type(callee) is CodeType and sites.is_library(callee.co_filename):
            spent = trace.hints.library_steps.get(sites.key_of(self.site), 0)
            self.first_step, trace.step_limit = trace.steps, trace.steps + MAX_LIBRARY_STEPS - spent

    def __enter__(self) -> None:
        # The decorated function's own definition is where a trace starts, and is no call.
        self.outer = self.trace.caller
        self.trace.caller = self.site if self.site.offset >= 0 or self.site.caller else None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        trace = self.trace
        trace.call_stack.pop()
        trace.caller, trace.scopes = self.outer, self.scopes
        if self.first_step is not None:
            key, steps = sites.key_of(self.site), trace.steps - self.first_step
            trace.hints.library_steps[key] = trace.hints.library_steps.get(key, 0) + steps
            trace.library_steps += steps
            trace.step_limit = None
        if kind is None or kind is StopIteration:
            trace.site = self.site
