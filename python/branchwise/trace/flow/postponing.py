"""Lets a refusal wait for a run that reaches it, if it lies on one side of a library's test.

Libraries provide for much that a given program never meets: NaNs, empty input, masked arrays. Their users
cannot rewrite those lines, so refusing the whole function for them would leave no way out.
"""

from __future__ import annotations

from collections.abc import Callable

from branchwise.base.errors import TraceError
from branchwise.core import operands
from branchwise.trace.flow import sides
from branchwise.trace.flow.sides import Side
from branchwise.trace.state.tracer import Tracer


def side_or_refusal(trace: Tracer, trace_side: Callable[[], Side]) -> Side:
    """Return `trace_side()`, or if that is refused, a side that does nothing but raise the refusal."""
    start, earlier, source = trace.tick(), trace.refusal, trace.missing_source
    deferred, raised, postponed = len(trace.deferred_errors), len(trace.raised_types), len(trace.postponed)
    try:
        side = trace_side()
        if trace.refusal is earlier:
            return side
        refusal = trace.refusal  # The library has caught it.
    except TraceError as error:
        if trace.is_for_a_try(error) or trace.hints.is_exhausted:
            raise
        refusal = error
    assert refusal is not None
    trace.refusal, trace.missing_source = earlier, source
    trace.aliasing.forget_writes(start)
    del trace.deferred_errors[deferred:], trace.raised_types[raised:], trace.postponed[postponed:]
    trace.postponed.append((refusal.with_traceback(None), trace.site))
    side = Side(trace)
    with sides.inside(trace, side.region):
        side.path = trace.journal.path
        operands.emit_refusal(trace, str(refusal), type(refusal))
    return side
