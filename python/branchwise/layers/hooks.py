"""Finds the hooks that a user's class defines, so that each is either called or refused."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


def overridden(instance: object, base: type, names: Iterable[str]) -> list[str]:
    """Return the names that mean something else for this object than in its base class."""
    own, kind = vars(instance), type(instance)
    return [name for name in names if name in own or getattr(kind, name) is not getattr(base, name)]


def refuse_hooks(instance: object, names: Iterable[str], advice: str) -> None:
    """Raise if the object's class has a method or property that Keras would use, and nothing here does."""
    for name in names:
        member = getattr(type(instance), name, None)
        if isinstance(member, Replaceable):
            continue
        if isinstance(member, property) or inspect.isroutine(member) or hasattr(member, "__wrapped__"):
            raise NotImplementedError(
                f"{type(instance).__name__} defines `{name}`, which branchwise would never call. {advice}"
            )


class Replaceable(Generic[Value]):
    """A property that gives way to an attribute of the same name, which a subclass is free to have."""

    def __init__(self, read: Callable[[Any], Value]) -> None:
        self.read = read
        self.__doc__ = read.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | Value:
        return self if instance is None else self.read(instance)
