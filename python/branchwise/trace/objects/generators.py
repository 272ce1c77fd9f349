"""Generator functions. One that only hands out items pushes them, so that run-time tests can surround it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from branchwise import convert
from branchwise.core import context, flags, numbers, operands, places, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.numbers import Boolean
from branchwise.core.symbolic import ABSENT, Exit, flag_of
from branchwise.polyfills import iterables
from branchwise.trace.objects import iterators
from branchwise.trace.objects.iterators import Stream
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer


def wrap(
    trace: Tracer, generator: Iterator[object], function: FunctionType, args: Args, kwargs: Kwargs
) -> object:
    """Return what stands for the generator that `function(*args, **kwargs)` has just made."""
    context.own(trace, generator)
    is_managed = sites.is_standard_library(trace.site.code.co_filename)  # As by `contextmanager`.
    is_managed &= function.__module__ != iterables.__name__
    if is_managed or iterators.must_pull(trace, trace.site):
        return generator
    pushing = convert.convert_to_push(function, trace.runtime)
    if pushing is None:
        return generator

    def push(body: Body, _: LoopOptions) -> Exit:
        ending = places.scratch(trace, "the loop's exit", None)
        consumers_caller = trace.caller

        def receive(item: object) -> Boolean:
            site, caller = trace.site, trace.caller
            trace.caller = consumers_caller
            try:
                outcome = body(item)
            finally:
                trace.caller = caller
            trace.site = site
            trace.journal.write(ending, outcome)
            goes_on = flag_of(outcome, None)
            return numbers.boolean(flags.negate(trace, goes_on))

        with frames.CallFrame(trace, function.__code__):
            plainly(pushing, *args, **kwargs, **{convert.RECEIVER: receive})
        outcome: Exit = ending.get()
        return outcome

    return Stream(trace, lambda: generator, push)


def as_manager(trace: Tracer, manager: Any) -> Callable[[Body], Exit] | None:
    """Return what traces a `with` on a new `contextmanager`, with its body in the place of the `yield`."""
    is_new = type(manager) is contextlib._GeneratorContextManager and trace.life_of(manager) is not None
    function: object = vars(manager).get("func") if is_new else None
    if type(function) is not FunctionType or not function.__code__.co_flags & inspect.CO_GENERATOR:
        return None
    pushing = convert.convert_to_push(function, trace.runtime, as_manager=True)
    if pushing is None:
        return None

    def run(body: Body) -> Exit:
        ending = places.scratch(trace, "the exit of the `with`", None)
        has_yielded = places.scratch(trace, "whether it has yielded", False)
        users_site, users_caller = trace.site, trace.caller

        def receive(item: object) -> bool:
            site, caller = trace.site, trace.caller
            operands.check(
                numbers.boolean(flags.negate(trace, trace.truth(has_yielded.get()))),
                RuntimeError,
                "generator didn't stop",
            )
            trace.journal.write(has_yielded, True)
            trace.site, trace.caller = users_site, users_caller
            try:
                trace.journal.write(ending, body(item))
            finally:
                trace.caller = caller
            trace.site = site
            return False

        args, kwargs = manager.args, manager.kwds
        for name in ("args", "kwds", "func"):  # As its `__enter__` does, since it serves only once.
            trace.set_attribute(manager, name, ABSENT)
        with frames.CallFrame(trace, function.__code__):
            plainly(pushing, *args, **kwargs, **{convert.RECEIVER: receive})
        operands.check(has_yielded.get(), RuntimeError, "generator didn't yield")
        outcome: Exit = ending.get()
        return outcome

    return run
