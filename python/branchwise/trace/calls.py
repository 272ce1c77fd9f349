"""Calls: decides whether a callee is converted, handled by the tracer, or run as it is."""

from __future__ import annotations

import collections
import copy
import functools
import inspect
import operator
import sys
import types
from typing import Any

import numpy as np

from branchwise import _engine, convert, numpy_api
from branchwise.equivalents import containers
from branchwise.trace import (
    attributes,
    branches,
    caches,
    context,
    dataclass_calls,
    exceptions,
    generators,
    host_calls,
    host_traits,
    iteration,
    mappings,
    mutation,
    native,
    numpy_calls,
    operators,
    purity,
    randomness,
    sequences,
    sites,
    sourceless,
    stand_ins,
    structures,
    subscripts,
    text,
)
from branchwise.trace.context import Trace, plainly, refuse, require_stack
from branchwise.trace.forms import Mode
from branchwise.trace.host_objects import HostObject
from branchwise.trace.overrides import handler_of
from branchwise.trace.symbolic import ABSENT, Choice, Mismatch, Symbolic, needs_value

MAX_DEPTH = 1000
MAX_RUN_TIME_RECURSION = 32

_BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_ADDITIONS = ((collections.deque, "append"), (collections.deque, "appendleft"), (set, "add"))
_GENERATOR_FACTORIES = frozenset(
    "default_rng Generator RandomState MT19937 PCG64 PCG64DXSM Philox SFC64".split()
)
_QUERIES = frozenset(
    map(
        id,
        (callable, copy.copy, copy.deepcopy, getattr, hasattr, id, isinstance, iter, next, round, type, vars),
    )
)
_OUR_CODE = (sites.PACKAGE + "trace", sites.PACKAGE + "numpy_api")


class CallFrame:
    """Makes the current site the caller of whatever is traced inside."""

    __slots__ = ("outer", "site", "trace")

    def __init__(self, trace: Trace, callee: object) -> None:
        self.trace = trace
        self.site = trace.site
        entry = (id(callee), len(trace.region_starts))
        stack = trace.call_stack
        if len(stack) >= MAX_RUN_TIME_RECURSION:
            depths = {depth for other, depth in stack if other == entry[0]}
            if len(stack) >= MAX_DEPTH or len(depths) >= MAX_RUN_TIME_RECURSION:
                cause = "depends on a run-time value" if len(stack) < MAX_DEPTH else f"exceeds {MAX_DEPTH}"
                raise refuse(f"the depth of this recursion {cause}.", "Rewrite it as a `while` loop.")
        if trace.emitted > context.MAX_OPS:
            raise refuse(
                f"the calls up to here make more than {context.MAX_OPS:,} ops.",
                "Repeat the work in a loop over a `range` or an array, which is traced once.",
            )
        require_stack(len(stack))
        stack.append(entry)

    def __enter__(self) -> None:
        # The decorated function's own definition is where a trace starts, and is no call.
        self.outer = self.trace.caller
        self.trace.caller = self.site if self.site[1] >= 0 or self.site[2] else None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        trace = self.trace
        trace.call_stack.pop()
        trace.caller = self.outer
        if kind is None or kind is StopIteration:
            trace.site = self.site


def is_converted(function: Any) -> bool:
    function = getattr(function, "__func__", function)
    return type(function) is types.FunctionType and not native.runs_at_trace_time(function)


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type(function)
    if kind is HostObject:
        return host_calls.call(trace, function, args, kwargs)
    if handler := handler_of(function):
        if function is next and args and purity.is_host_resource(args[0]):
            return _ask(trace, function, args[0], args[1:], kwargs)
        if args and id(function) in _QUERIES and host_calls.may_be_host_object(args[0]):
            return branches.split(
                trace, args[0], lambda first: _ask(trace, function, first, args[1:], kwargs)
            )
        return plainly(handler, trace, *args, **kwargs)
    if implementation := None if isinstance(function, Symbolic) else numpy_api.lookup(function):
        return numpy_calls.call(trace, function, implementation, args, kwargs)
    if kind is attributes.TensorMethod:
        return numpy_calls.call(trace, None, function, args, kwargs)
    if kind is Choice or kind is Mismatch:
        return branches.split(trace, function, lambda option: call(trace, option, args, kwargs), Mode.LOOSE)
    if _is_draw(function):
        return randomness.draw(trace, function, args, kwargs)
    if _makes_generator(function):
        return randomness.make_generator(trace, function, args, kwargs)
    if kind is types.FunctionType:
        return _call_function(trace, function, args, kwargs)
    if kind is types.MethodType or isinstance(function, _engine.Bound):
        if native.runs_at_trace_time(type(function.__self__)) and not isinstance(function.__self__, type):
            return native.call(trace, function, args, kwargs)
        return call(trace, function.__func__, (function.__self__, *args), kwargs)
    if kind is functools.partial:
        return call(
            trace, function.func, (*function.args, *args), {**_keywords_of(trace, function), **kwargs}
        )
    if function is operator.length_hint and args and type(args[0]) is iteration.Stream:
        raise needs_value("the length of this iterator", "`operator.length_hint`")
    if isinstance(function, _engine.Dispatcher):
        return plainly(function._call_unstaged, args, kwargs)
    if isinstance(function, type):
        return _instantiate(trace, function, args, kwargs)
    if kind in _DESCRIPTORS and args and isinstance(args[0], function.__objclass__):
        return _call_builtin_method(trace, function.__get__(args[0]), args[1:], kwargs)
    if kind in _BUILTIN_METHODS:
        return _call_builtin_method(trace, function, args, kwargs)
    if isinstance(function, Symbolic):
        return plainly(operators.example_of(function))
    if method := attributes.python_method(trace, function, "__call__"):
        return call(trace, method, args, kwargs)
    if kind in (operator.itemgetter, operator.attrgetter) and len(args) == 1:
        return _call_getter(trace, function, args[0])
    if hasattr(function, "cache_info"):
        return caches.call(trace, function, args, kwargs)
    return native.call(trace, function, args, kwargs)


def _ask(trace: Trace, function: Any, first: Any, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Apply a built-in to what may be a host object."""
    if not host_calls.is_host(first):
        return call(trace, function, (first, *rest), kwargs)
    if function is next:
        return branches.require_present(trace, host_calls.next_of(trace, first, *rest), StopIteration)
    return host_calls.call(
        trace, function, (first, *rest), kwargs, host_traits.of_pure(native.name_of(function))
    )


def _is_draw(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return structures.is_generator(owner) or _numpy_random_name(function) == "seed"


def _makes_generator(function: Any) -> bool:
    is_pythons = "random" in sys.modules and function is sys.modules["random"].Random
    return is_pythons or _numpy_random_name(function) in _GENERATOR_FACTORIES


def _numpy_random_name(function: Any) -> str | None:
    """Recognise `numpy.random`'s callables without importing it, which is slow."""
    module = getattr(function, "__module__", None)
    return getattr(function, "__name__", None) if str(module).startswith("numpy.random") else None


def _keywords_of(trace: Trace, partial: functools.partial[Any]) -> Any:
    is_outside = trace.outside.is_outside(partial)
    return trace.outside.contents(partial.keywords) if is_outside else partial.keywords


def _call_getter(trace: Trace, getter: Any, target: Any) -> Any:
    def get(key: Any) -> Any:
        if type(getter) is operator.itemgetter:
            return subscripts.get_item(trace, target, key)
        return functools.reduce(functools.partial(attributes.get_attribute, trace), key.split("."), target)

    found = tuple(map(get, getter.__reduce__()[1]))
    return found[0] if len(found) == 1 else found


def _call_function(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    code = function.__code__
    if code.co_filename.startswith(_OUR_CODE):
        return function(*args, **kwargs)
    if native.runs_at_trace_time(function):
        if (manager := _errstate_around(function)) is not None:
            exceptions.check_manager(manager)
            return call(trace, function.__wrapped__, args, kwargs)
        return native.call(trace, function, args, kwargs)
    trace.namespaces[code.co_filename] = function.__globals__
    _guard_function(trace, function)
    try:
        converted: Any = convert.convert(function, trace.runtime)
    except convert.NoSource as reason:
        return sourceless.call(trace, function, args, kwargs, str(reason))
    except convert.Unsupported as error:
        raise refuse(
            f"`{code.co_name}` cannot be traced: {error}.", "Call it through `bw.callback`."
        ) from None
    with CallFrame(trace, code):
        result = plainly(converted, *args, **kwargs)
    if code.co_flags & inspect.CO_GENERATOR:
        return generators.wrap(trace, result, function, args, kwargs)
    return result


def _errstate_around(function: Any) -> np.errstate | None:
    """Return the `np.errstate` that made this function, if one was used as a decorator."""
    held = map(structures.cell_contents, function.__closure__ or ())
    return next((value for value in held if isinstance(value, np.errstate)), None)


def _guard_function(trace: Trace, function: Any) -> None:
    """Notice when a function is changed in place, as `%autoreload` does."""
    outside, filename = trace.outside, function.__code__.co_filename
    is_library = filename.startswith(sites.PACKAGE) or sites.is_standard_library(filename)
    if is_library or not outside.is_outside(function) or (id(function), "__code__") in outside.overlay:
        return
    outside.overlay[id(function), "__code__"] = function.__code__
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if (value := getattr(function, name)) is not None:
            outside.guard("attribute", function, name, ("static", value), f"the function {function.__name__}")
    for name, value in (function.__kwdefaults__ or {}).items():
        outside.guard("item", function.__kwdefaults__, name, ("static", value), f"the default of {name}")


def _call_builtin_method(trace: Trace, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, list) and name in sequences.LIST_METHODS:
        return plainly(sequences.LIST_METHODS[name], trace, owner, *args, **kwargs)
    if isinstance(owner, list) and name == "sort":
        return sequences.set_item(trace, owner, slice(None), call(trace, sorted, (owner, *args), kwargs))
    if isinstance(owner, dict) and name in mappings.DICT_METHODS:
        return plainly(mappings.DICT_METHODS[name], trace, owner, *args, **kwargs)
    is_addition = (type(owner), name) in _ADDITIONS and len(args) == 1 and not kwargs
    if is_addition and mutation.may_skip_reading(trace, owner):
        return mutation.replay(trace, owner, getattr(type(owner), name), *args)
    if isinstance(owner, str):
        return text.call_method(trace, owner, name, args, kwargs)
    if isinstance(owner, np.generic) and not native.is_fixed(trace, (args, tuple(kwargs.values()))):
        return call(trace, attributes.get_attribute(trace, numpy_api.as_tensor(owner), name), args, kwargs)
    if structures.is_python_class(type(owner)) and not isinstance(owner, type):
        if name == "__setattr__":
            return plainly(attributes.generic_set_attribute, trace, owner, *args)
        if name == "__delattr__":
            return plainly(attributes.generic_set_attribute, trace, owner, *args, ABSENT)
        if name == "__getattribute__":
            return attributes.generic_attribute(trace, owner, args[0], lambda: plainly(method, *args))
        if name == "__init__" and (
            isinstance(owner, BaseException) or structures.is_record_type(type(owner))
        ):
            return plainly(method, *args, **kwargs)
    return native.call(trace, method, args, kwargs)


def _instantiate(trace: Trace, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if hasattr(kind, "_fields") and issubclass(kind, tuple) and not native.has_source(kind.__new__):
        return plainly(kind, *args, **kwargs)
    if kind in _RECORDS or (issubclass(kind, BaseException) and not structures.is_python_class(kind)):
        return iteration.own(trace, plainly(kind, *args, **kwargs))
    if kind is collections.defaultdict and stand_ins.is_wanted(trace):
        return construct(trace, containers.DefaultDict, args, kwargs)
    if kind is collections.Counter and (stand_ins.is_wanted(trace) or not native.is_fixed(trace, args)):
        return construct(trace, containers.Counter, args, kwargs)
    if kind in (collections.OrderedDict, collections.defaultdict):
        factory, args = (args[:1], args[1:]) if kind is collections.defaultdict else ((), args)
        table = iteration.own(trace, plainly(kind, *factory))
        plainly(mappings.update, trace, table, *args, **kwargs)
        return table
    if not structures.is_python_class(kind) or native.runs_at_trace_time(kind):
        return native.call(trace, kind, args, kwargs)
    if type(type(kind).__call__) is types.FunctionType:
        return call(trace, type(kind).__call__, (kind, *args), kwargs)
    return construct(trace, kind, args, kwargs)


_RECORDS = (types.SimpleNamespace, slice, functools.partial, super, property, staticmethod, classmethod)


def construct(trace: Trace, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Do what `type.__call__` does."""
    if type(kind.__new__) is types.FunctionType:
        instance = call(trace, kind.__new__, (kind, *args), kwargs)
    elif kind.__new__ is object.__new__:
        instance = iteration.own(trace, plainly(object.__new__, kind))
    else:
        instance = iteration.own(trace, plainly(kind.__new__, kind, *args, **kwargs))
    if isinstance(instance, kind):
        initialize = attributes.class_attribute(trace, kind, "__init__")
        if (
            structures.is_dataclass_instance(instance)
            and type(initialize) is types.FunctionType
            and not native.has_source(initialize)
        ):
            dataclass_calls.run_init(trace, instance, initialize, args, kwargs)
        elif initialize is not object.__init__:
            call(trace, initialize, (instance, *args), kwargs)
        elif (args or kwargs) and kind.__new__ is object.__new__:
            raise TypeError(f"{kind.__name__}() takes no arguments")
    return instance
