"""The callables that the tracer runs in its own way, and never converts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from branchwise.core.context import plainly

Function = TypeVar("Function", bound=Callable[..., object])

# Takes the trace, the callable, its arguments and its keywords.
FamilyHandler: TypeAlias = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], object]

# By the id of the callable. A handler takes the trace, then the call's arguments.
HANDLERS: dict[int, tuple[object, Callable[..., object]]] = {}

# For the callables that have no identity to go by, such as a generator's methods.
FAMILIES: list[tuple[Callable[[object], bool], FamilyHandler]] = []

# For the libraries whose host calls have rules of their own, by package.
HOST_HANDLERS: dict[str, FamilyHandler] = {}


def handler_of(function: object) -> Callable[..., object] | None:
    """Return the handler of a callable, if it has one."""
    entry = HANDLERS.get(id(function))
    return entry[1] if entry else None


def handler_for_family(is_member: Callable[[object], bool]) -> Callable[[FamilyHandler], FamilyHandler]:
    """Trace calls of each callable that `is_member` accepts with the decorated handler."""

    def register(handler: FamilyHandler) -> FamilyHandler:
        FAMILIES.append((is_member, handler))
        return handler

    return register


def handler_for_host_calls(package: str) -> Callable[[FamilyHandler], FamilyHandler]:
    """Trace the calls into a library that are not pure with the decorated handler."""

    def register(handler: FamilyHandler) -> FamilyHandler:
        HOST_HANDLERS[package] = handler
        return handler

    return register


def handler_for(*targets: object) -> Callable[[Function], Function]:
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
