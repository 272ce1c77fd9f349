"""The methods of a `ContextVar`. A function may set one, provided that it resets it."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Hashable, Iterator
from typing import Any

from branchwise.core import context, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for_family
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import constness
from branchwise.trace.state import settings
from branchwise.trace.state.tracer import Tracer


class Token:
    """Stands for what `set` returns."""

    __slots__ = ("earlier", "variable")

    def __init__(self, variable: object, earlier: settings.Change | None) -> None:
        self.variable = variable
        self.earlier = earlier


def _is_method(function: object) -> bool:
    is_bound = type(function) in structures.BOUND_METHODS
    return is_bound and type(getattr(function, "__self__", None)) is contextvars.ContextVar


@handler_for_family(_is_method)
def _call(trace: Tracer, method: Any, args: Args, kwargs: Kwargs) -> object:
    variable, name = method.__self__, method.__name__
    setting = ("context variable", id(variable))
    change = settings.in_force(trace, setting)
    if name == "get" and change is not None and len(args) < 2 and not kwargs:
        return change.detail
    if name == "set" and len(args) == 1 and not kwargs:
        return _set(trace, variable, setting, args[0])
    if name == "reset" and len(args) == 1 and type(token := args[0]) is Token and token.variable is variable:
        settings.end(trace, setting, token.earlier)
        return None
    return opaque.call(trace, method, args, kwargs)


def _set(trace: Tracer, variable: Any, setting: Hashable, value: object) -> Token:
    key = sites.key_of(trace.site)
    if not settings.may_withhold(trace, key):
        raise refuse(
            f"a graph cannot leave the context variable `{variable.name}` changed.",
            "Reset it in a `finally` block, or set it outside the function.",
        )
    if constness.holds_own_state(trace, value):
        raise refuse(
            f"a graph cannot put a value of its own in the context variable `{variable.name}`.",
            "Pass it as an argument.",
        )
    apply = functools.partial(_holding, variable, value)
    token = context.own(trace, Token(variable, settings.in_force(trace, setting)))
    settings.put_in_force(trace, setting, settings.Change(trace, key, apply, value))
    return token


@contextlib.contextmanager
def _holding(variable: contextvars.ContextVar[object], value: object, _: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
