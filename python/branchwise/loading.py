"""Loads modules on first need. Most programs use a third of the package, and each module takes time."""

import contextlib
import functools
import gc
import importlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType
from typing import Any

import numpy as np

_load = functools.cache(importlib.import_module)

# The libraries whose functions get their handlers late, as they were at the start.
_LIBRARIES = {library: dict(vars(library)) for library in (np, np.linalg, math)}
_ORIGINALS = {id(value) for names in _LIBRARIES.values() for value in names.values()}


class _Deferred:
    """Stands for a module, and loads it when an attribute is first read."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> Any:
        module = importlib.import_module(self.__name__)
        self.__dict__ = vars(module)
        return getattr(module, attribute)


def defer(package: str, modules: Iterable[str]) -> None:
    """Let `from package import module` leave these modules unloaded until they are used."""
    for module in modules:
        setattr(sys.modules[package], module, _Deferred(f"{package}.{module}"))


def load_until(package: str, modules: Iterable[str], is_enough: Callable[[], bool]) -> bool:
    """Load modules that fill a table, in order, until it has what is wanted. Return whether it has."""
    for module in modules:
        if is_enough():
            return True
        _load(f"{package}.{module}")
    return is_enough()


def unpatched(function: Any) -> Any:
    """Return the library's own function for a mock that has its place at the moment when a module loads."""
    if id(function) not in _ORIGINALS and type(function) is not BuiltinFunctionType:
        for library, names in _LIBRARIES.items():
            for name, value in vars(library).items():
                if value is function:
                    return names.get(name, function)
    return function


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Save the collector from searching, again and again, among objects of which none is garbage."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
