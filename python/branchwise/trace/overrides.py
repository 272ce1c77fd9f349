"""The callables that the tracer runs in its own way, and never converts."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

from branchwise import loading
from branchwise.trace.context import plainly

Function = TypeVar("Function", bound=Callable[..., Any])

# By the id of the callable. A handler takes the trace, then the call's arguments.
HANDLERS: dict[int, tuple[object, Callable[..., Any]]] = {}

# For each library whose handlers load on first need, the module of `branchwise.trace` that has them.
LATE_HANDLERS = {"math": "math_calls", "dataclasses": "dataclass_calls"}


def handler_of(function: object) -> Callable[..., Any] | None:
    """Return the handler of a callable, if it has one."""
    key = id(function)
    if key not in HANDLERS:
        is_function = type(function) in (BuiltinFunctionType, FunctionType)
        module = LATE_HANDLERS.get(function.__module__) if is_function else None
        if module is None or not loading.load_until(__package__, [module], lambda: key in HANDLERS):
            return None
    return HANDLERS[key][1]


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
