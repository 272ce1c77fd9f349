"""Calls: decides whether a callee is converted, handled by the tracer, or run as it is."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import inspect
import operator
import types
from types import FunctionType
from typing import Any

import numpy as np

from branchwise import _engine, convert, numpy_api
from branchwise.core import registry, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly, refuse
from branchwise.core.host_objects import HostObject
from branchwise.core.registry import handler_of
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, UNDECIDED, Symbolic, needs_value
from branchwise.polyfills import dicts, polyfill_of
from branchwise.polyfills.stores import Stored
from branchwise.trace.compiled import trees
from branchwise.trace.flow import branches, recursion
from branchwise.trace.interpreter import (
    assignment,
    attributes,
    instances,
    known_calls,
    numpy_calls,
    opaque,
    sourceless,
    string_methods,
)
from branchwise.trace.objects import (
    array_attributes,
    array_protocols,
    constness,
    dict_methods,
    float_errors,
    generators,
    host_calls,
    iterators,
    list_methods,
    lookups,
    polyfilled,
)
from branchwise.trace.state import host_traits, mutation, purity
from branchwise.trace.state.frames import CallFrame
from branchwise.trace.state.tracer import Tracer

_BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_ADDITIONS = ((collections.deque, "append"), (collections.deque, "appendleft"), (set, "add"))
_SET_QUERIES = frozenset(
    "__contains__ difference intersection isdisjoint issubset issuperset symmetric_difference union".split()
)
_QUERIES = frozenset(
    map(id, (callable, copy.copy, copy.deepcopy, getattr, hasattr, id, isinstance, next, round, type, vars))
)


def call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> Any:
    kind = type(function)
    if (entry := trees.entry_of(function)) and trees.needs_a_run(trace, entry, args, kwargs):
        return trees.call(trace, entry, args, kwargs)
    if type(function) is HostObject:
        return host_calls.call(trace, function, args, kwargs)
    if kind in _DESCRIPTORS and args and isinstance(args[0], Stored) and function.__objclass__ is not object:
        plainly(function.__get__, args[0].example())
        return call(trace, trace.get_attribute(args[0], function.__name__), args[1:], kwargs)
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
    if type(function) is array_attributes.TensorMethod:
        return numpy_calls.call_method(trace, function, args, kwargs)
    if type(function) in UNDECIDED:
        return branches.split(trace, function, lambda option: call(trace, option, args, kwargs), Mode.LOOSE)
    if family_handler := _family_handler(trace, function):
        return family_handler(trace, function, args, kwargs)
    if (known := known_calls.evaluate(trace, function, args, kwargs)) is not ABSENT:
        return known
    if source := numpy_calls.source_of(function):
        return _call_numpy_source(trace, function, source, args, kwargs)
    if type(function) is types.FunctionType:
        return call_function(trace, function, args, kwargs)
    if type(function) is types.MethodType or isinstance(function, _engine.Bound):
        is_opaque = purity.is_opaque(type(function.__self__)) and not isinstance(function.__self__, type)
        if is_opaque and not handler_of(function.__func__):
            return opaque.call(trace, function, args, kwargs)
        return call(trace, function.__func__, (function.__self__, *args), kwargs)
    if kind is functools.partial:
        return call(
            trace, function.func, (*function.args, *args), {**_keywords_of(trace, function), **kwargs}
        )
    if function is operator.length_hint and args and type(args[0]) is iterators.Stream:
        raise needs_value("the length of this iterator", "`operator.length_hint`")
    if isinstance(function, _engine.Dispatcher):
        return plainly(function._call_unstaged, args, kwargs)
    if isinstance(function, type):
        return instances.instantiate(trace, function, args, kwargs)
    if kind in _DESCRIPTORS and args and isinstance(args[0], function.__objclass__):
        return _call_builtin_method(trace, function.__get__(args[0]), args[1:], kwargs)
    if kind in _BUILTIN_METHODS:
        return _call_builtin_method(trace, function, args, kwargs)
    if isinstance(function, Symbolic):
        return plainly(iterators.example_of(function))
    if method := lookups.python_method(trace, function, "__call__"):
        return call(trace, method, args, kwargs)
    if kind in (operator.itemgetter, operator.attrgetter) and len(args) == 1:
        return _call_getter(trace, function, args[0])
    return opaque.call(trace, function, args, kwargs)


def _family_handler(trace: Tracer, function: object) -> registry.FamilyHandler | None:
    is_python = type(function) is types.FunctionType
    if is_python and function in trace.ordinary_functions:
        return None
    for is_member, handler in registry.FAMILIES:
        if is_member(function):
            return handler
    if is_python:
        trace.ordinary_functions.add(function)
    return None


def _ask(trace: Tracer, function: object, first: object, rest: tuple[object, ...], kwargs: Kwargs) -> object:
    """Apply a built-in to what may be a host object."""
    if not host_calls.is_host(first):
        return call(trace, function, (first, *rest), kwargs)
    if function is next:
        return branches.require_present(trace, host_calls.next_of(trace, first, *rest), StopIteration)
    return host_calls.call(
        trace, function, (first, *rest), kwargs, host_traits.of_pure(purity.name_of(function))
    )


def _keywords_of(trace: Tracer, partial: functools.partial[object]) -> Any:
    is_outside = trace.outside.is_outside(partial)
    return trace.outside.contents(partial.keywords) if is_outside else partial.keywords


def _call_getter(trace: Tracer, getter: object, target: object) -> object:
    def get(key: Any) -> object:
        if type(getter) is operator.itemgetter:
            return trace.get_item(target, key)
        return functools.reduce(trace.get_attribute, key.split("."), target)

    found = tuple(map(get, getter.__reduce__()[1]))
    return found[0] if len(found) == 1 else found


def _call_numpy_source(
    trace: Tracer, function: object, source: FunctionType, args: Args, kwargs: Kwargs
) -> object:
    """Call a function that NumPy has written in Python, and that has no rule."""
    if source is not function and array_protocols.is_overridden(trace, args, kwargs):
        answer = array_protocols.dispatch(trace, function, args, kwargs)
        if answer is not NotImplemented:
            return answer
    return call_function(trace, polyfill_of(purity.name_of(function)) or source, args, kwargs)


def call_function(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    code = function.__code__
    if sites.is_machinery(code.co_filename):
        return function(*args, **kwargs)
    # A library's context manager is a function of `contextlib` around the library's own.
    is_managers = function.__globals__ is vars(contextlib) and purity.is_opaque(inspect.unwrap(function))
    if purity.is_opaque(function) or is_managers:
        if (manager := _errstate_around(function)) is not None:
            with float_errors.within(trace, manager):
                return call(trace, function.__wrapped__, args, kwargs)
        return opaque.call(trace, function, args, kwargs)
    known_calls.check_solver(trace, function)
    trace.namespaces[code.co_filename] = function.__globals__
    guard_function(trace, function)
    try:
        converted: Any = convert.convert(function, trace.runtime)
    except convert.NoSource as reason:
        return sourceless.call(trace, function, args, kwargs, str(reason))
    except convert.Unsupported as error:
        raise refuse(
            f"`{code.co_name}` cannot be traced: {error}.", "Call it through `bw.callback`."
        ) from None
    if recursion.may_recurse(function):
        return recursion.call(trace, function, converted, args, kwargs)
    with CallFrame(trace, code):
        result = plainly(converted, *args, **kwargs)
    if code.co_flags & inspect.CO_GENERATOR:
        return generators.wrap(trace, result, function, args, kwargs)
    return result


def _errstate_around(function: FunctionType) -> np.errstate | None:
    """Return the `np.errstate` that made this function, if one was used as a decorator."""
    held = map(structures.cell_contents, function.__closure__ or ())
    return next((value for value in held if isinstance(value, np.errstate)), None)


def guard_function(trace: Tracer, function: FunctionType) -> None:
    """Notice when a function is changed in place, as `%autoreload` does."""
    outside, filename = trace.outside, function.__code__.co_filename
    is_library = sites.is_ours(filename) or sites.is_standard_library(filename)
    if is_library or not outside.is_outside(function) or (id(function), "__code__") in outside.overlay:
        return
    outside.overlay[id(function), "__code__"] = function.__code__
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if (value := getattr(function, name)) is not None:
            outside.guard("attribute", function, name, ("static", value), f"the function {function.__name__}")
    for name, value in (function.__kwdefaults__ or {}).items():
        outside.guard("item", function.__kwdefaults__, name, ("static", value), f"the default of {name}")


def _call_builtin_method(trace: Tracer, method: Any, args: tuple[Any, ...], kwargs: Kwargs) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, list) and name in list_methods.LIST_METHODS:
        return plainly(list_methods.LIST_METHODS[name], trace, owner, *args, **kwargs)
    if isinstance(owner, list) and name == "sort":
        return list_methods.set_item(trace, owner, slice(None), call(trace, sorted, (owner, *args), kwargs))
    if isinstance(owner, dict) and name in dict_methods.DICT_METHODS:
        return plainly(dict_methods.DICT_METHODS[name], trace, owner, *args, **kwargs)
    if type(owner) in (set, frozenset) and name in _SET_QUERIES and not constness.is_fixed(trace, args):
        return call(trace, trace.get_attribute(polyfilled.as_table(trace, owner), name), args, kwargs)
    makes_dict = name == "fromkeys" and (owner is dict or owner is collections.OrderedDict)
    if makes_dict and (polyfilled.is_wanted(trace) or not constness.is_fixed(trace, args[:1])):
        return call(trace, dicts.from_keys, (dicts.BY_REAL_TYPE[owner], *args), kwargs)
    is_addition = (type(owner), name) in _ADDITIONS and len(args) == 1 and not kwargs
    if is_addition and mutation.may_skip_reading(trace, owner):
        return mutation.replay(trace, owner, getattr(type(owner), name), *args)
    if isinstance(owner, str):
        return string_methods.call(trace, owner, name, args, kwargs)
    if isinstance(owner, np.generic) and not constness.is_fixed(trace, (args, tuple(kwargs.values()))):
        return call(trace, trace.get_attribute(numpy_api.as_tensor(owner), name), args, kwargs)
    if structures.is_python_class(type(owner)) and not isinstance(owner, type):
        if name == "__setattr__":
            return plainly(assignment.generic_set_attribute, trace, owner, *args)
        if name == "__delattr__":
            return plainly(assignment.generic_set_attribute, trace, owner, *args, ABSENT)
        if name == "__getattribute__":
            return attributes.generic_attribute(trace, owner, args[0], lambda: plainly(method, *args))
        if name == "__init__" and (
            isinstance(owner, BaseException) or structures.is_record_type(type(owner))
        ):
            return plainly(method, *args, **kwargs)
    return opaque.call(trace, method, args, kwargs)
