"""Calls of the functions that `functools.lru_cache` wraps."""

from __future__ import annotations

import functools
from typing import Any

from branchwise.equivalents import iterables
from branchwise.trace import calls, iteration, native
from branchwise.trace.context import Trace, plainly, refuse


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    size = function.cache_parameters()["maxsize"]
    if size == 0 or not native.is_fixed(trace, (args, tuple(kwargs.values()))):
        return calls.call(trace, function.__wrapped__, args, kwargs)
    life = trace.life_of(function)
    if life is None:
        ask = functools.partial(function, *args, **kwargs)
        with native.suspended(trace):
            answer = plainly(ask)
        trace.outside.guard_by_repeating(ask, native.name_of(function))  # The cache may be cleared.
        return answer

    # A cache that the function made lasts for one call, and may hold traced values.
    if id(function) not in trace.memories:
        trace.register(trace.memories.setdefault(id(function), {}), life.born)
    memory = trace.memories[id(function)]
    compute = iteration.own(trace, functools.partial(function.__wrapped__, *args, **kwargs))
    answer = calls.call(trace, iterables.memoized, (memory, _key(function, args, kwargs), compute), {})
    if size is not None and len(memory) > size:
        raise refuse("this cache is full, and a graph does not evict.", "Use `functools.cache`.")
    return answer


def _key(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = (*args, *kwargs.values())
    is_lone_integer = (
        not kwargs and len(args) == 1 and type(args[0]) is int
    )  # Python keeps it apart from 1.0.
    types = tuple(map(type, values)) if is_lone_integer or function.cache_parameters()["typed"] else ()
    return values, tuple(kwargs), types
