"""Code that the tracer cannot see into. What is pure runs once, while tracing, and the rest on every run."""

from __future__ import annotations

import contextvars
import functools
import inspect
import math
import operator
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core import registry
from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.context import CALLBACK_FIX, plainly, refuse
from branchwise.core.numbers import NUMBER_DTYPES
from branchwise.core.structures import MUTABLE_CONTAINERS
from branchwise.core.symbolic import ABSENT
from branchwise.polyfills import polyfill_of
from branchwise.trace.compiled import table, typed_calls
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter.evaluation import Evaluation
from branchwise.trace.objects import constness, host_calls, special_methods
from branchwise.trace.state import host_traits, purity
from branchwise.trace.state.adopting import adopt
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import words

# What these do depends on the frame that calls them, or changes how the tracer must read the program.
_REFUSED = frozenset(
    "breakpoint eval exec globals locals sys._getframe inspect.currentframe inspect.stack numpy.printoptions "
    "numpy.set_printoptions numpy.seterrcall posix.fork scipy.special.errstate "
    "scipy.special.seterr".split()
)
_OUTGROWING = ("factorial", "comb", "perm")
# These give numbers, and need none of an evaluation's checks when they are given numbers.
_ARITHMETIC = frozenset(
    map(id, (divmod, float, int, max, min, pow, round, *filter(inspect.isbuiltin, vars(math).values())))
)


def call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Trace a call of code that is not converted: by a rule, by evaluating it, or as a host call."""
    if not callable(function):
        return plainly(function)  # Raises.
    if not kwargs and id(function) in _ARITHMETIC and all(type(arg) in NUMBER_DTYPES for arg in args):
        return trace.folding.noted(plainly(function, *args))
    package, dotted = purity.package_of(function), purity.name_of(function)
    name = getattr(function, "__name__", "")
    if dotted in _REFUSED or package == "branchwise":
        raise refuse(f"`{dotted}` cannot be traced, nor be called from a graph.", CALLBACK_FIX)
    if polyfill := polyfill_of(dotted):
        owner = getattr(function, "__self__", None)
        given = args if isinstance(owner, (type, types.ModuleType, type(None))) else (owner, *args)
        if _needs_tracing(trace, package, name, (*given, *kwargs.values())):
            if name in _OUTGROWING:
                trace.take_risk()
            return trace.call(polyfill, given, kwargs)
    if _reads_settings(function, args) and constness.is_fixed(trace, args[_is_environment(args) :]):
        read = functools.partial(function, *args, **kwargs)
        trace.outside.guard_by_repeating(read, dotted)
        return adopt(trace, [plainly(read)])
    if entry := table.find(function):
        return _call_leaf(trace, entry, args, kwargs)
    if not purity.is_pure(function, args, kwargs):
        return registry.HOST_HANDLERS.get(package, host_calls.call)(trace, function, args, kwargs)
    trace.outside.guard_items(function)

    def run(*values: object) -> object:
        may_tabulate = not kwargs and words.only_reads(function)
        if may_tabulate and (answer := words.apply(trace, function, *values)) is not ABSENT:
            return answer
        if _needs_a_run(trace, function, values):
            return host_calls.call(trace, function, *unflatten(kwargs, values), host_traits.of_pure(dotted))
        return Evaluation(trace, function, dotted).run(*unflatten(kwargs, values))

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _call_leaf(trace: Tracer, entry: table.Entry, args: Args, kwargs: Kwargs) -> object:
    def run(*values: object) -> object:
        if constness.is_known(trace, values):
            return Evaluation(trace, entry.function, entry.name).run(*unflatten(kwargs, values))
        if entry.leaf.restate and not kwargs and (restated := entry.leaf.restate(*values)):
            return trace.call(*restated, {})
        return typed_calls.call(trace, entry, *unflatten(kwargs, values))

    args = entry.leaf.prepare(args, kwargs) if entry.leaf.prepare else args
    values = [retyped.revealed(trace, value) for value in (*args, *kwargs.values())]
    return branches.split_all(trace, values, run)


def _needs_a_run(trace: Tracer, function: Callable[..., object], values: tuple[object, ...]) -> bool:
    """Whether a pure function can do its work only in a host call, because of its arguments."""
    owner, package = getattr(function, "__self__", None), purity.package_of(function)
    if isinstance(owner, MUTABLE_CONTAINERS) or package in ("itertools", "_heapq", "_bisect"):
        return False  # It only moves them about.
    if any(map(host_calls.is_host, values)):
        return package not in ("numpy", "scipy", "math")
    is_path = any(isinstance(value, os.PathLike) for value in (owner, *values))
    is_path |= isinstance(function, type) and hasattr(function, "__fspath__")
    is_text = is_path or purity.is_formatting(function) or package == "datetime"
    is_text |= function is np.ndarray.tobytes or function is np.generic.tobytes
    return is_text and not constness.is_fixed(
        trace, values, (*special_methods.VALUES, *special_methods.TEXTS)
    )


def _needs_tracing(trace: Tracer, package: str, name: str, arguments: tuple[object, ...]) -> bool:
    """Whether a call may depend on the run: by its arguments, by what they compute, or by where it is."""
    may_be_written = bool(trace.region_starts) and package in ("builtins", "_heapq")
    may_be_written |= bool(trace.region_starts) and name.startswith("insort")
    feeds_loop = package == "itertools" or name == "ndindex"
    takes_function = any(map(purity.is_converted, arguments))
    return may_be_written or feeds_loop or takes_function or not constness.is_fixed(trace, arguments)


def _is_environment(args: Args) -> bool:
    return bool(args) and args[0] is os.environ


def _reads_settings(function: Any, args: Args) -> bool:
    """Whether a call reads a setting that is cheap to guard, such as an environment variable."""
    owner = getattr(function, "__self__", None)
    if owner is os.environ or isinstance(owner, contextvars.ContextVar):
        if function.__name__ != "get":
            raise refuse(f"a graph cannot call `{purity.name_of(function)}`.", CALLBACK_FIX)
        return True
    if _is_environment(args):
        return function in (operator.getitem, operator.contains, len)
    return function is os.getenv or function is sys.getrecursionlimit
