"""Lets an `except` catch what is raised under a run-time test, by moving that test around the whole `try`.

The block is traced up to the test, undone, and traced again once for each outcome. The test is then decided
while tracing, so that the `raise` is an ordinary one. What came before the test is computed twice, and so
must have no effects.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from branchwise._engine import Value
from branchwise.errors import TraceError
from branchwise.trace import branches, flags, landing, numbers, operands, sites, text
from branchwise.trace.context import INT64, Flag, Trace

_MAX_DECISIONS = 32
_MAX_TRACES = 256


class Catcher:
    """One trace of a `try` statement, with the outcomes that it takes for granted."""

    def __init__(
        self, trace: Trace, handles: Callable[[type[BaseException]], Any], decisions: dict[Hashable, bool]
    ) -> None:
        self.handles = handles
        self.decisions = decisions
        self.depth = len(trace.region_starts)
        self.effects = trace.builder.effect_count
        self.tests_seen: collections.Counter[Hashable] = collections.Counter()
        self.refusal: TraceError | None = None  # Raised where a handler is needed, to get back to the `try`.
        self.open_test: tuple[Hashable, Value] | None = None  # The outermost one, if it can be moved.

    @contextlib.contextmanager
    def active(self, trace: Trace) -> Iterator[None]:
        trace.catchers.append(self)
        try:
            yield
        finally:
            trace.catchers.pop()

    def check(
        self, trace: Trace, ok: Flag, kind: type[Exception], message: Callable[..., str], values: Any
    ) -> None:
        """Do what `operands.check` does, as a branch that raises, which a handler can follow."""

        def fail() -> None:
            raise kind(text.apply(trace, message, *values))

        branches.cond(trace, ok, lambda: None, fail)


def try_statement(trace: Trace, handles: Any, run: Callable[[Catcher], Any]) -> Any:
    """Return `run(catcher)`, traced for each outcome of the tests that decide whether a handler runs."""
    site, traces = trace.site, 0

    def attempt(decisions: dict[Hashable, bool]) -> Any:
        nonlocal traces
        traces += 1
        trace.site = site
        catcher = Catcher(trace, handles, decisions)
        earlier_refusal, level = trace.refusal, trace.journal.open(trace.tick())
        try:
            return run(catcher)
        except TraceError as error:
            has_budget = len(decisions) < _MAX_DECISIONS and traces < _MAX_TRACES
            if error is not catcher.refusal:
                raise
            if not catcher.open_test or level.irreversible or not has_budget:
                landing.require(trace)
                raise
            trace.journal.roll_back()
        finally:
            if trace.journal.levels and trace.journal.levels[-1] is level:
                trace.journal.commit()
        trace.refusal, trace.site = earlier_refusal, site
        key, test = catcher.open_test
        # The next traces must not know the outcome until they reach the test, or they would take other ways.
        disguised = numbers.truth(trace, trace.cast(test, INT64))
        return branches.cond(
            trace,
            disguised,
            lambda: attempt(decisions | {key: True}),
            lambda: attempt(decisions | {key: False}),
        )

    return attempt({})


def cond(trace: Trace, test: Flag, branch: Callable[[Flag], Any]) -> Any:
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


def _decided(trace: Trace, test: Flag, outcome: bool) -> bool:
    holds = numbers.number(test if outcome else flags.negate(trace, test))
    message = "{}: this test has no settled outcome inside `try`. Test for the condition before the block."
    operands.check(holds, TraceError, message, sites.label(trace.site))
    if not isinstance(test, bool):
        flags.assume(trace, test, outcome)
    return outcome
