"""Lets an `except` catch what is raised under a run-time test, by moving that test around the whole `try`.

The block is traced up to the test, undone, and traced again once for each outcome. The test is then decided
while tracing, so that the `raise` is an ordinary one. What came before the test is computed twice, and so
must have no effects.
"""

from __future__ import annotations

from collections.abc import Callable

from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, operands, sites
from branchwise.core.context import Flag
from branchwise.trace.state.tracer import Tracer


def cond(trace: Tracer, test: Flag, branch: Callable[[Flag], object]) -> object:
    """Return `branch(test)` inside a `try`, with the test decided if it has been moved out."""
    catchers = [catcher for catcher in trace.catchers if catcher.depth == len(trace.region_starts)]
    place = sites.key_of(trace.site)
    keys = {catcher: (place, catcher.tests_seen[place]) for catcher in catchers}
    for catcher, key in keys.items():
        catcher.tests_seen[place] += 1
        if key in catcher.decisions:
            test = _decided(trace, test, catcher.decisions[key])
    if isinstance(test, bool):
        return branch(test)
    effects = trace.builder.effect_count
    try:
        return branch(test)
    except TraceError as error:
        for catcher, key in keys.items():
            # A test that only precedes the one that raises has an outcome by now.
            is_open = not isinstance(flags.simplify(trace, test), bool)
            if error is catcher.refusal and is_open and effects == catcher.effects:
                catcher.open_test = key, test
        raise


def _decided(trace: Tracer, test: Flag, outcome: bool) -> bool:
    holds = numbers.boolean(test if outcome else flags.negate(trace, test))
    message = "this test has no settled outcome inside `try`. Test for the condition before the block."
    operands.require(holds, message)
    if not isinstance(test, bool):
        flags.assume(trace, test, outcome)
    return outcome
