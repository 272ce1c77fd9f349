"""The table of restatements, by the names of SciPy's functions."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., object])

_RESTATEMENTS: dict[str, tuple[str, Callable[..., object]]] = {}


def restates(module: str) -> Callable[[_Function], _Function]:
    """Register a function in the place of the one of the same name in a public module of SciPy's."""

    def register(function: _Function) -> _Function:
        _RESTATEMENTS[function.__name__] = module, function
        return function

    return register


def restatement_of(function: object) -> Callable[..., object] | None:
    """Return what stands for a function of SciPy's, or for the one that its batching decorator wraps."""
    if type(function) is not FunctionType or function.__name__ not in _RESTATEMENTS:
        return None
    module, restatement = _RESTATEMENTS[function.__name__]
    public: Any = getattr(sys.modules.get(module), function.__name__, None)
    is_scipys = public is not None and function.__globals__.get("__name__", "").startswith("scipy.")
    return restatement if is_scipys and function in (public, inspect.unwrap(public)) else None
