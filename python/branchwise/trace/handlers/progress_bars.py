"""`tqdm` bars. The loop stays in the graph, which counts its passes and tells the real bar now and then."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any, NoReturn

from branchwise.base.errors import TraceError
from branchwise.core import places
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import refuse
from branchwise.core.host_objects import HostObject, Origin
from branchwise.core.registry import handler_for_host_calls
from branchwise.core.symbolic import Choice, Exit
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import operators
from branchwise.trace.objects import host_calls, iterators, lookups, pulling
from branchwise.trace.state import host_traits, tracer
from branchwise.trace.state.tracer import Tracer

_ORIGIN = Origin("tqdm", "tqdm")
_TICK = host_traits.REPORT._replace(result=int)
_UPDATES_PER_REFRESH = 10
_MAX_STRIDE = 1 << 16  # Passes.


class _Elsewhere:
    """The iterable of a real bar whose items are in the graph."""

    def __iter__(self) -> _Elsewhere:
        return self

    def __next__(self) -> NoReturn:
        raise TraceError(
            "a progress bar that a decorated function makes can be looped over only there, and not after "
            "a branch or loop has chosen it.\nMake the bar in the `for` statement."
        )


@handler_for_host_calls("tqdm")
def call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Trace a call of anything in the `tqdm` package."""
    if function.__name__ == "trange":
        function, args = function.__globals__["tqdm"], (trace.call(range, args, {}),)
    if not isinstance(function, type) or not hasattr(function, "format_meter"):
        return host_calls.call(trace, function, args, kwargs)
    kwargs = dict(kwargs)
    iterable = args[0] if args else kwargs.pop("iterable", None)
    if type(iterable) is Choice:
        raise refuse("what this bar loops over depends on a branch.", "Make the bar where the loop is.")
    if iterable is not None and len(args) < 3 and kwargs.get("total") is None and _has_length(iterable):
        kwargs["total"] = operators.length(trace, iterable)
    bar = host_calls.call(trace, function, (None if iterable is None else _Elsewhere(), *args[1:]), kwargs)
    if iterable is not None:
        trace.bars[id(bar)] = (bar, iterable)
    return bar


def _has_length(iterable: object) -> bool:
    return type(iterable) is not HostObject and hasattr(type(iterators.example_of(iterable)), "__len__")


def stream_over(trace: Tracer, bar: object) -> iterators.Stream:
    """Return what a loop over a bar visits."""
    iterable = trace.bars[id(bar)][1] if id(bar) in trace.bars else lookups.get_own(trace, bar, "iterable")

    def tell(function: Callable[..., object], traits: host_traits.Traits, *args: object) -> object:
        host = host_calls.HostCall(trace, "tqdm", traits)
        return host_calls.emit(trace, host, _ORIGIN, function, bar, *args)

    def push(body: tracer.Body, options: tracer.LoopOptions) -> Exit:
        count, due = (places.scratch(trace, "a bar's count", start) for start in (0, 1))

        def report() -> None:
            trace.journal.write(due, tell(_advance, _TICK, count.get()))
            trace.journal.write(count, 0)

        def after_pass() -> None:
            trace.journal.write(count, trace.binary("add", count.get(), 1))
            is_due = trace.truth(trace.compare("ge", count.get(), due.get()))
            branches.cond(trace, is_due, report, lambda: None)

        options = options._replace(variables=[*options.variables, count, due])
        outcome = trace.iterate(
            iterable, lambda item: branches.proceed(trace, body(item), after_pass), options
        )
        tell(_finish, host_traits.REPORT._replace(result=NoneType), count.get())
        return outcome

    def pull() -> Iterator[object]:
        for item in pulling.pull(trace, iterable):
            yield item
            tell(_advance, _TICK, 1)
        tell(_finish, host_traits.REPORT._replace(result=NoneType), 0)

    return iterators.Stream(trace, pull, push)


def _advance(bar: Any, passes: int) -> int:
    """Update a bar, and return how many passes may go by until the next update."""
    if bar.disable:
        return _MAX_STRIDE
    bar.update(passes)
    rate = (bar.n - bar.initial) / max(time.time() - bar.start_t, 1e-9)
    return max(1, min(int(rate * bar.mininterval / _UPDATES_PER_REFRESH), 2 * passes, _MAX_STRIDE))


def _finish(bar: Any, passes: int) -> None:
    if not bar.disable:
        bar.n += passes
    bar.close()
