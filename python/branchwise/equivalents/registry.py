"""Which function stands for which. The originals go by name, so that none has to be imported."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

EQUIVALENTS: dict[str, Callable[..., Any]] = {}


def instead_of(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        EQUIVALENTS.update(dict.fromkeys(names, function))
        return function

    return register
