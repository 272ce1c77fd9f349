"""Calls of the functions that `functools.lru_cache` wraps."""

from __future__ import annotations

import collections
import enum
import functools
import gc
import itertools
import sys
import types
from collections.abc import Hashable
from typing import Any

from branchwise.core import context, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly, refuse
from branchwise.core.hints import Retry
from branchwise.core.registry import handler_for, handler_for_family
from branchwise.core.symbolic import ABSENT
from branchwise.polyfills import dicts, memories
from branchwise.trace.compiled import table
from branchwise.trace.flow import landing, loops, recursion
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import constness
from branchwise.trace.state import frames, purity
from branchwise.trace.state.tracer import Tracer


def begin(trace: Tracer) -> None:
    """Make the tables of the outside caches that need one. They last for one call."""
    site = trace.site
    for function in filter(None, trace.hints.tabled.values()):
        trace.site = sites.Site(function.__wrapped__.__code__, 0)
        _make_table(trace, function, dict)
    trace.site = site


@handler_for(functools._lru_cache_wrapper)
def _make(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    function = opaque.call(trace, functools._lru_cache_wrapper, args, kwargs)
    if sites.path_of(trace.site) in trace.hints.tabled:
        _make_table(trace, function, dict if args[1] is None else collections.OrderedDict)
    return function


def _make_table(trace: Tracer, function: object, kind: type) -> None:
    trace.cache_tables[id(function)] = trace.call(dicts.BY_REAL_TYPE[kind], (), {})


@handler_for_family(lambda function: type(function) is functools._lru_cache_wrapper)
def call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    size = function.cache_parameters()["maxsize"]
    if size == 0:
        return trace.call(function.__wrapped__, args, kwargs)
    life = trace.life_of(function)
    is_fixed = constness.is_fixed(trace, (args, tuple(kwargs.values())))
    if not is_fixed and _is_librarys_own(function):
        return trace.call(function.__wrapped__, args, kwargs)
    if not is_fixed or (id(function) in trace.cache_tables and (life or _recurses(trace, function))):
        return _with_run_time_key(trace, function, args, kwargs)
    if life is None:
        return _from_outside_cache(trace, function, args, kwargs)

    # A cache that the function made lasts for one call, and may hold traced values.
    if id(function) not in trace.memories:
        trace.register(trace.memories.setdefault(id(function), {}), life.born)
    memory = trace.memories[id(function)]
    compute = context.own(trace, functools.partial(function.__wrapped__, *args, **kwargs))
    answer = trace.call(memories.memoized, (memory, _key(function, args, kwargs), compute), {})
    if size is not None and len(memory) > size:
        raise refuse("this cache is full, and a graph does not evict.", "Use `functools.cache`.")
    return answer


def _is_librarys_own(function: Any) -> bool:
    """Whether a library has put this cache around its compiled leaf, only to save time."""
    home = sys.modules.get("scipy.fft")
    return table.find(function.__wrapped__) is not None and getattr(home, function.__name__, None) is function


def _recurses(trace: Tracer, function: Any) -> bool:
    return recursion.is_active(trace, function.__wrapped__)


def _with_run_time_key(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Look the call up in a hash table. An outside cache has one only if it keeps a recursion short."""
    life, table = trace.life_of(function), trace.cache_tables.get(id(function))
    if table is None and (life or _recurses(trace, function)):
        key = sites.path_of(life.site) if life else id(function)
        if key not in trace.hints.tabled:
            trace.hints.tabled[key] = None if life else function
            raise Retry
    effects, site = trace.builder.effect_count, trace.site
    if table is None:
        answer = trace.call(function.__wrapped__, args, kwargs)
    else:
        size, is_typed = function.cache_parameters().values()
        settings = function.__wrapped__, table, size if life else None, is_typed
        answer = trace.call(memories.recalled, (*settings, *args), kwargs)
    if life is None and trace.builder.effect_count > effects and not _is_librarys(function):
        raise refuse(
            f"`{function.__name__}` has effects, which its cache lets happen only once for each key.",
            "Define it inside the decorated function, so that each call has its own cache.",
            site=site,
        )
    return answer


def _from_outside_cache(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    peek = functools.partial(_stored_answer, function, args, kwargs)
    answer = plainly(peek)
    if answer is ABSENT:
        # A miss runs the function once and for all. That is right if Python would run it just now too.
        is_next = not (trace.region_starts or trace.journal.path or trace.builder.effect_count)
        if not is_next:
            _require_no_effects(trace, function, args, kwargs)
        with frames.suspended(trace):
            answer = plainly(function, *args, **kwargs)
    location = ("cached", id(function), _key(function, args, kwargs))
    is_lasting = sites.in_library(trace.site) and _is_librarys(function) and _is_immutable(answer)
    if not is_lasting and (location not in trace.outside.overlay or trace.hints.calls_back):
        trace.outside.overlay[location] = None
        trace.outside.guard_by_repeating(peek, purity.name_of(function))  # The cache may be cleared.
    return answer


def _is_librarys(function: Any) -> bool:
    code = getattr(function.__wrapped__, "__code__", None)
    return code is not None and sites.is_library(code.co_filename)


def _is_immutable(answer: object) -> bool:
    """Whether a library would come to the same answer again, as far as any program could tell."""
    if isinstance(answer, tuple):
        return all(map(_is_immutable, tuple.__iter__(answer)))
    return type(answer) in structures.ATOMS or isinstance(answer, (type, types.ModuleType, enum.Enum))


def _stored_answer(function: Any, args: Args, kwargs: Kwargs) -> object:
    """Return what the cache holds for a call, or `ABSENT`, without running the function."""
    held = gc.get_referents(function)  # There is no other way to its table.
    mark = next(item for item in reversed(held) if type(item) is object)
    table = next(item for item in reversed(held) if type(item) is dict and item is not vars(function))
    values = (*args, *kwargs.values())
    key: Any = (*args, mark, *itertools.chain(*kwargs.items())) if kwargs else args
    if function.cache_parameters()["typed"]:
        key = (*key, *map(type, values))
    elif len(key) == 1 and type(key[0]) in (int, str):
        key = key[0]
    return function(*args, **kwargs) if key in table else ABSENT


def _require_no_effects(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> None:
    """Trace a cached function on trial."""
    effects = trace.builder.effect_count
    with loops.Checkpoint(trace) as checkpoint:
        landing.closed(trace, lambda: trace.call(function.__wrapped__, args, kwargs))
        has_effects = trace.builder.effect_count > effects
        if checkpoint.restore() and not has_effects:
            return
    raise refuse(
        f"`{function.__name__}` has effects, which its cache lets happen only once.",
        "Call it once before the decorated function, with these arguments.",
    )


def _key(function: Any, args: Args, kwargs: Kwargs) -> Hashable:
    values = (*args, *kwargs.values())
    # Python keeps a lone 1 apart from 1.0.
    is_lone_integer = not kwargs and len(args) == 1 and type(args[0]) is int
    types = tuple(map(type, values)) if is_lone_integer or function.cache_parameters()["typed"] else ()
    return values, tuple(kwargs), types
