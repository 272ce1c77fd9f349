"""Generator functions. One that only hands out items pushes them, so that run-time tests can surround it."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from branchwise import convert
from branchwise.trace import calls, flags, iteration, numbers, places, sites
from branchwise.trace.context import Trace, plainly
from branchwise.trace.iteration import Body, Stream
from branchwise.trace.symbolic import Choice


def wrap(trace: Trace, generator: Any, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return what stands for the generator that `function(*args, **kwargs)` has just made."""
    iteration.own(trace, generator)
    is_managed = sites.is_standard_library(trace.site[0].co_filename)  # As by `contextmanager`.
    if is_managed or iteration.must_pull(trace, trace.site):
        return generator
    pushing = convert.convert_to_push(function, trace.runtime)
    if pushing is None:
        return generator

    def push(body: Body, _: Any) -> Any:
        ending = places.scratch(trace, "the loop's exit", None)
        consumers_caller = trace.caller

        def receive(item: Any) -> Any:
            site, caller = trace.site, trace.caller
            trace.caller = consumers_caller
            try:
                outcome = body(item)
            finally:
                trace.caller = caller
            trace.site = site
            trace.journal.write(ending, outcome)
            goes_on = outcome.flag_of(None) if type(outcome) is Choice else outcome is None
            return numbers.number(flags.negate(trace, goes_on))

        with calls.CallFrame(trace, function.__code__):
            plainly(pushing, *args, **kwargs, **{convert.RECEIVER: receive})
        return ending.get()

    return Stream(trace, lambda: generator, push)
