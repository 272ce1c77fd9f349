"""Generator functions. One that only hands out items pushes them, so that run-time tests can surround it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from branchwise import convert
from branchwise.core import context, flags, numbers, operands, places, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.numbers import Boolean
from branchwise.core.symbolic import ABSENT, BREAK, Exit, Symbolic, flag_of
from branchwise.polyfills import StandIn, iterables
from branchwise.trace.flow import branches, recursion
from branchwise.trace.objects import iterators, lookups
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

    call = _Call(function, pushing, args, kwargs)

    def push(body: Body, _: LoopOptions) -> Exit:
        ending = places.scratch(trace, "the loop's exit", None)
        consumers_caller = trace.caller

        def has_ended() -> Boolean:
            return numbers.boolean(flags.negate(trace, flag_of(ending.get(), None)))

        def receive(item: object) -> Boolean:
            site, caller = trace.site, trace.caller
            trace.caller = consumers_caller
            try:
                outcome = body(item)
            finally:
                trace.caller = caller
            trace.site = site
            trace.journal.write(ending, outcome)
            return has_ended()

        _Consumer(trace, receive, has_ended).run(call)
        outcome: Exit = ending.get()
        return outcome

    stream = Stream(trace, lambda: generator, push)
    stream.generator = call
    return stream


class _Call(NamedTuple):
    function: Any  # A function, which a type checker would take for a method.
    pushing: Callable[..., object]
    args: Args
    kwargs: Kwargs


class _Consumer:
    """What takes a generator's items. Those that it passes on come straight here, so that it may recurse."""

    def __init__(
        self, trace: Tracer, receive: Callable[[object], Boolean], has_ended: Callable[[], Boolean]
    ) -> None:
        self.trace = trace
        self.receive = receive
        self.has_ended = has_ended
        self.key = sites.path_of(trace.site)

    def run(self, call: _Call) -> None:
        def pushing(*args: object, **kwargs: object) -> None:
            takers = {convert.RECEIVER: self.receive, convert.FORWARDER: self.forward}
            plainly(call.pushing, *args, **kwargs, **takers)

        if sites.is_ours(call.function.__code__.co_filename):
            with frames.CallFrame(self.trace, call.function.__code__):
                pushing(*call.args, **call.kwargs)
        else:
            recursion.call(self.trace, call.function, pushing, call.args, call.kwargs, self.key)

    def forward(self, items: object) -> Boolean:
        branches.split(self.trace, items, self._forward_from)
        return self.has_ended()

    def _forward_from(self, items: object) -> None:
        trace = self.trace
        if not isinstance(items, (Symbolic, StandIn)) and lookups.python_method(trace, items, "__iter__"):
            items = trace.call(iter, (items,), {})
        if type(items) is Stream and items.generator is not None and items.can_push(trace):
            items.take(trace)
            self.run(items.generator)
        else:
            one_pass = functools.partial(trace.loop_log.run_pass, self._hand_over)
            iterators.for_each(trace, items, one_pass, unrolls_short=False)

    def _hand_over(self, item: object) -> Exit:
        return branches.cond_exit(
            self.trace, self.trace.truth(self.receive(item)), lambda: BREAK, lambda: None
        )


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
        _Consumer(trace, receive, lambda: False).run(_Call(function, pushing, args, kwargs))
        operands.check(has_yielded.get(), RuntimeError, "generator didn't yield")
        outcome: Exit = ending.get()
        return outcome

    return run
