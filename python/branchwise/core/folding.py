"""The budget for *folding*: tracing that computes Python values and emits nothing.

That is a hundred times slower than Python, so a loop or a recursion that folds for long becomes an op. Work
is counted in steps and not in seconds, so that a call gives the same graph on every machine.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

from branchwise.core.hints import Hints

T = TypeVar("T")

BUDGET = 20_000  # Steps of one loop or recursion, which take about a tenth of a second.
LIMIT = 1_500_000  # Of one that cannot be an op.
PATIENCE = 15 * BUDGET  # After this many, its pace is taken to tell whether it will keep to the limit.
ROLLING = 100_000  # Of an attempt to roll one whose length is unknown.
_GENEROUS = 3  # Budgets. Once a trace has spent so many, each further loop gets a tenth of one.
_ITEMS_PER_STEP = 64


class Mark(NamedTuple):
    """How far a trace had come."""

    work: int
    folded: int
    large_integers: int


class Folding:
    """What one attempt has spent."""

    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self.overhead = 0  # Work beside the steps of converted code, in their unit.
        self.folded = 0  # All work in the passes and calls that emitted nothing.
        self.large_integers = 0  # How many results did not fit int64.
        self.at_stake = math.inf  # The steps that the loop which is being rolled would take to fold.
        self.deadline = math.inf  # The step at which that attempt is given up.

    def begin_rolling(self, steps: int, rest: float) -> None:
        """Note an attempt to roll a loop, which must not cost more than folding the rest of it would."""
        self.at_stake = rest
        self.deadline = steps + (ROLLING if rest == math.inf else min(max(rest, ROLLING), LIMIT))

    def scan(self, count: int) -> None:
        """Count a look at each item of a container."""
        self.overhead += count // _ITEMS_PER_STEP

    def noted(self, result: T) -> T:
        """Return what Python has computed from known numbers."""
        if isinstance(result, int) and result.bit_length() > 63:
            self.large_integers += 1
        return result

    def mark(self, steps: int) -> Mark:
        return Mark(steps + self.overhead, self.folded, self.large_integers)

    def settle(self, start: Mark, steps: int) -> None:
        """Count all the work since `start` as folded."""
        self.folded = start.folded + steps + self.overhead - start.work

    def since(self, start: Mark) -> int:
        return self.folded - start.folded

    def is_over_budget(self, start: Mark) -> bool:
        """Whether what began at `start` should be an op. Only Python can compute with large integers."""
        if self.hints.unroll_up_to or self.large_integers > start.large_integers:
            return False
        return self.since(start) > (BUDGET if start.folded < _GENEROUS * BUDGET else BUDGET // 10)

    def is_over_limit(self, start: Mark, share: float = 1.0) -> bool:
        """Whether what began at `start`, and has done this share of its work, must be given up."""
        spent = self.since(start)
        return spent > PATIENCE and (self.hints.has_a_graph or spent > LIMIT or spent > 2 * LIMIT * share)
