"""Pickles a decorated function for another process: by its name where that can import it, else by value."""

from __future__ import annotations

import functools
import linecache
import sys
import types
from collections.abc import Callable
from typing import Any

from branchwise.base import public
from branchwise.convert.source import pickled_texts


def reduce_function(decorated: Any) -> str | tuple[object, ...]:
    """Return what `Function.__reduce__` does."""
    target = decorated.__wrapped__
    is_named = isinstance(target, types.FunctionType) and _look_up(target) is decorated
    if is_named and target.__module__ != "__main__":
        return str(target.__qualname__)
    if is_named:
        # The function's name now leads to its decorator. pickle needs a name that leads to the function, and
        # cloudpickle, whose workers have another `__main__`, needs the function itself.
        target = decorated._named_twin
    options = decorated._signature, decorated._absent
    return _rebuild, (type(decorated), target, *options, _main_texts(target), decorated._host_calls)


def _look_up(function: types.FunctionType) -> Any:
    module = sys.modules.get(function.__module__)
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None), function.__qualname__.split("."), module
    )


def renamed(function: types.FunctionType, qualname: str) -> types.FunctionType:
    """Return a copy of a function under another name."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, qualname
    return copy


def _main_texts(target: object) -> set[tuple[str, ...]]:
    """Return the lines of the main script or of the notebook's cells, which a worker cannot import."""
    if getattr(target, "__module__", None) != "__main__":
        return set()
    cells = [entry[2] for entry in list(linecache.cache.values()) if len(entry) == 4 and entry[1] is None]
    script = linecache.getlines(getattr(sys.modules["__main__"], "__file__", ""))
    return {*map(tuple, cells), tuple(script), *pickled_texts}


def _rebuild(
    kind: Callable[..., object],
    target: object,
    signature: object,
    absent: str,
    texts: set[tuple[str, ...]],
    host_calls: bool = True,
) -> Any:
    pickled_texts.update(texts)
    return kind(target, signature, absent, host_calls)


public.name_helpers(rebuild_function=_rebuild)
