"""The callables that the tracer runs in its own way, and never converts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from branchwise.trace.context import plainly

Function = TypeVar("Function", bound=Callable[..., Any])

# By the id of the callable. A handler takes the trace, then the call's arguments.
HANDLERS: dict[int, tuple[object, Callable[..., Any]]] = {}


def override(*targets: object) -> Callable[[Function], Function]:
    """Trace calls of `targets` with the decorated handler."""

    def register(handler: Function) -> Function:
        for target in targets:
            HANDLERS[id(target)] = (target, handler)
        return handler

    return register


def trace_aware(function: Function) -> Function:
    """Mark a function of ours that handles traced values itself, so that it runs unconverted."""
    HANDLERS[id(function)] = (function, lambda _, /, *args, **kwargs: plainly(function, *args, **kwargs))
    return function
