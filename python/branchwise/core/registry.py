"""The handlers: functions that trace a call in the place of a callable, which is then never converted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, Protocol, TypeAlias, TypeVar

from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly

# Takes the tracer, then the call's arguments.
Handler: TypeAlias = Callable[Concatenate[Any, ...], object]


class FamilyHandler(Protocol):
    """A handler of many callables, which is told which one is called."""

    def __call__(self, trace: Any, function: Any, args: Args, kwargs: Kwargs, /) -> object: ...


_Handler = TypeVar("_Handler", bound=Handler)
_Function = TypeVar("_Function", bound=Callable[..., object])

# By the id of the callable.
HANDLERS: dict[int, tuple[object, Handler]] = {}

# For the callables that have no identity to go by, such as a generator's methods.
FAMILIES: list[tuple[Callable[[object], bool], FamilyHandler]] = []

# For the libraries whose host calls have rules of their own, by package.
HOST_HANDLERS: dict[str, FamilyHandler] = {}


def handler_of(function: object) -> Handler | None:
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


def handler_for(*targets: object) -> Callable[[_Handler], _Handler]:
    """Trace calls of `targets` with the decorated handler."""

    def register(handler: _Handler) -> _Handler:
        for target in targets:
            HANDLERS[id(target)] = (target, handler)
        return handler

    return register


def trace_aware(function: _Function) -> _Function:
    """Mark a function of ours that handles traced values itself, so that it runs unconverted."""
    HANDLERS[id(function)] = (function, lambda _, /, *args, **kwargs: plainly(function, *args, **kwargs))
    return function
