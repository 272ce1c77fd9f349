"""Logic on tests, decided while tracing wherever the enclosing branches decide it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL
from branchwise.core.context import Flag, Trace
from branchwise.core.symbolic import DEAD, Choice

_LOOKUP_DEPTH = 8


def simplify(trace: Trace, flag: Flag, depth: int = _LOOKUP_DEPTH) -> Flag:
    """Return a bool if the outcome is known at this point of the trace, else `flag`."""
    if isinstance(flag, bool):
        return flag
    if flag.is_constant:
        return bool(flag.constant())
    fact = trace.journal.facts.get(id(flag))
    if fact is not None:
        return fact
    definition = trace.flag_definitions.get(id(flag))
    if definition is not None and depth:
        _, test, if_true, if_false = definition
        outcome = simplify(trace, test, depth - 1)
        if isinstance(outcome, bool):
            chosen = simplify(trace, if_true if outcome else if_false, depth - 1)
            if isinstance(chosen, bool):
                return chosen
    return flag


def define(trace: Trace, flag: Value, test: Flag, if_true: Flag, if_false: Flag) -> None:
    """Record that `flag` equals `if_true if test else if_false`."""
    trace.flag_definitions.setdefault(id(flag), (flag, test, if_true, if_false))


def assume(trace: Trace, flag: Value, outcome: bool, depth: int = _LOOKUP_DEPTH) -> None:
    """Take an outcome, and what follows from it, as known for the rest of the current region."""
    trace.journal.assume(flag, outcome)
    definition = trace.flag_definitions.get(id(flag))
    if definition is None or not depth:
        return
    _, test, if_true, if_false = definition
    for test_outcome, taken, other in ((True, if_true, if_false), (False, if_false, if_true)):
        if other is (not outcome):
            for implied, value in ((test, test_outcome), (taken, outcome)):
                if not isinstance(implied, bool):
                    assume(trace, implied, value, depth - 1)


def negate(trace: Trace, flag: Flag) -> Flag:
    if isinstance(flag, bool):
        return not flag
    definition = trace.flag_definitions.get(id(flag))
    if definition is not None and definition[2] is False and definition[3] is True:
        return definition[1]
    result = trace.emit("invert", (flag,))
    define(trace, result, flag, False, True)
    return result


def both(trace: Trace, first: Flag, second: Flag) -> Flag:
    if isinstance(first, bool):
        return second if first else False
    if isinstance(second, bool) or first is second:
        return first if second is not False else False
    result = trace.emit("bitwise_and", (first, second))
    define(trace, result, first, second, False)
    return result


def either(trace: Trace, first: Flag, second: Flag) -> Flag:
    if isinstance(first, bool):
        return True if first else second
    if isinstance(second, bool) or first is second:
        return first if second is not True else True
    result = trace.emit("bitwise_or", (first, second))
    define(trace, result, first, True, second)
    return result


def any_of(trace: Trace, tests: Iterable[Flag]) -> Flag:
    result: Flag = False
    for test in tests:
        result = either(trace, result, test)
    return result


def as_value(trace: Trace, flag: Flag) -> Value:
    return trace.constant(flag, BOOL) if isinstance(flag, bool) else flag


def choice(trace: Trace, options: list[tuple[Flag, object]]) -> Any:
    """Return the value that is one of `options`, without those that are ruled out here."""
    possible: list[tuple[Value, object]] = []
    for flag, value in options:
        outcome = simplify(trace, flag)
        if outcome is True:
            return value
        if outcome is not False:
            possible.append((outcome, value))
    if len(possible) > 1:
        return Choice(possible)
    return possible[0][1] if possible else DEAD


def narrow(trace: Trace, value: object) -> Any:
    """Drop the options of a `Choice` that the enclosing branches rule out."""
    if type(value) is not Choice:
        return value
    narrowed = choice(trace, list(value.options))
    if narrowed is DEAD:  # The enclosing tests contradict each other, so any option will do.
        return value.options[-1][1]
    unchanged = type(narrowed) is Choice and len(narrowed.options) == len(value.options)
    return value if unchanged else narrowed
