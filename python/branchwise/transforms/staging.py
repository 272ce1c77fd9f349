"""Runs a differentiated function as a cached graph when it is called outside any trace."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from branchwise import _engine
from branchwise.base import public, signatures
from branchwise.core import sites
from branchwise.core.arguments import Args
from branchwise.jit.decorator import Function, site_of
from branchwise.trace.boundary.attempts import SourceNeededError
from branchwise.trace.state.tracer import running

_CACHE_SIZE = 32

_cache: collections.OrderedDict[Hashable, Derivative] = collections.OrderedDict()
_cache_lock = threading.RLock()  # An eviction may run a finalizer, which may ask for a gradient.


def _renew_lock() -> None:
    """Free a forked child from a lock whose holder it lacks. The cache is sound after each step."""
    global _cache_lock
    _cache_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class Derivative(Function):
    """A function that exists only as a graph, and so cannot run eagerly."""

    __wrapped__: functools.partial[object]
    _cache_key: Hashable = None

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return derive, (self.__wrapped__.func, *self.__wrapped__.args)

    def _leave_cache(self) -> None:
        """The collector calls this once nobody can ask for the function again, so it waits for no lock."""
        if _cache_lock.acquire(blocking=False):
            try:
                self._cached_for = None
                if _cache.get(self._cache_key) is self:
                    del _cache[self._cache_key]
            finally:
                _cache_lock.release()

    def _miss(self, slots: Args, keywords: dict[str, object]) -> Any:
        try:
            return self._call_staged(slots, keywords)
        except SourceNeededError as error:
            raise error.as_refusal() from None

    def _call_unstaged(self, args: Args, kwargs: dict[str, object]) -> Any:
        if running.trace is not None:
            # Not `super()`: what cloudpickle wrote for 0.1.0 lends this method to a copy of the class.
            return Function._call_unstaged(self, args, kwargs)
        return self._miss(*self._normalize(args, kwargs))


def _identity(function: object) -> tuple[Any, ...]:
    """Return what two callables share if they do the same, like a `lambda` that a loop makes anew."""
    if isinstance(function, (MethodType, _engine.Bound)):
        return function.__self__, *_identity(function.__func__)
    if type(function) is not FunctionType or function.__defaults__ or function.__kwdefaults__:
        return (function,)
    return function.__code__, function.__globals__, *(function.__closure__ or ())


def derive(
    transform: Callable[..., object], function: Callable[..., object], *options: Hashable
) -> Callable[..., Any]:
    """Return `transform` with `function` and the options as its first arguments, to call anywhere."""
    target = functools.partial(transform, function, *options)
    if running.trace is not None:
        return target
    identity = _identity(function)
    key = (transform, tuple(map(id, identity)), options)
    with _cache_lock:
        # An entry keeps its function alive, so the ids in its key stay taken.
        derivative = _cache.pop(key, None) or _stage(target, function)
        _cache[key] = derivative
        derivative._cache_key, derivative._cached_for = key, identity
        if len(_cache) > _CACHE_SIZE:
            _cache.popitem(last=False)
    return derivative


def _stage(target: functools.partial[object], function: Callable[..., object]) -> Derivative:
    name = target.func.__name__.lstrip("_").removesuffix("_with_options")
    label = f"{name}({getattr(function, '__name__', type(function).__name__)})"
    vars(target).update(__name__=label, __qualname__=label)
    with contextlib.suppress(ValueError):  # Some compiled callables have no signature.
        # The names are for messages alone: a keyword must not become an argument that `argnums` counts.
        parameters = signatures.of(function).parameters.values()
        named = [p.replace(kind=p.POSITIONAL_ONLY) for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        vars(target)["__signature__"] = inspect.Signature(named)
    derivative = Derivative(target, None, "pad")
    site = function._site if isinstance(function, Function) else site_of(function)
    derivative._site = sites.of_caller() if sites.is_ours(site.code.co_filename) else site
    return derivative


public.name_helpers(derive=derive)
