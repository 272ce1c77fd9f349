"""Calls of classes."""

from __future__ import annotations

import collections
import dataclasses
import functools
import types
from types import FunctionType
from typing import Any

from branchwise import convert
from branchwise.base import signatures
from branchwise.core import context, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.polyfills import dicts
from branchwise.trace.flow import branches, recursion
from branchwise.trace.interpreter import assignment, opaque
from branchwise.trace.objects import constness, dict_methods, lookups, polyfilled
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer

_RECORDS = (types.SimpleNamespace, slice, functools.partial, super, property, staticmethod, classmethod)


def run_init(trace: Tracer, instance: Any, initialize: FunctionType, args: Args, kwargs: Kwargs) -> None:
    """Do what the generated `__init__` does, which has no source to convert."""
    given = plainly(signatures.of(initialize).bind, instance, *args, **kwargs).arguments
    fields = dataclasses.fields(instance)
    is_frozen = instance.__dataclass_params__.frozen
    assign = assignment.generic_set_attribute if is_frozen else assignment.set_attribute
    for field in fields:
        if field.name in given:
            assign(trace, instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            assign(trace, instance, field.name, polyfilled.call_factory(trace, field.default_factory))
        elif field.default is not dataclasses.MISSING:
            assign(trace, instance, field.name, field.default)
    if finish := lookups.special_method(trace, instance, "__post_init__"):
        parameters = list(signatures.of(initialize).parameters.values())[1:]
        stored = {field.name for field in fields}
        trace.call(
            finish, tuple(given.get(p.name, p.default) for p in parameters if p.name not in stored), {}
        )


def instantiate(trace: Tracer, kind: type, args: Args, kwargs: Kwargs) -> object:
    if hasattr(kind, "_fields") and issubclass(kind, tuple) and not purity.has_source(kind.__new__):
        return _make_named_tuple(trace, kind, args, kwargs)
    if kind in _RECORDS or (issubclass(kind, BaseException) and not structures.is_python_class(kind)):
        return context.own(trace, plainly(kind, *args, **kwargs))
    if kind is types.MethodType and not kwargs:  # As a descriptor's `__get__` makes one.
        return branches.split_all(trace, args, functools.partial(plainly, kind))
    if kind in dicts.BY_REAL_TYPE and (
        polyfilled.is_wanted(trace) or (kind is collections.Counter and not constness.is_fixed(trace, args))
    ):
        return construct(trace, dicts.BY_REAL_TYPE[kind], args, kwargs)
    if kind in (collections.OrderedDict, collections.defaultdict):
        factory, args = (args[:1], args[1:]) if kind is collections.defaultdict else ((), args)
        table = context.own(trace, plainly(kind, *factory))
        plainly(dict_methods.update, trace, table, *args, **kwargs)
        return table
    if not purity.is_converted_class(kind):
        if issubclass(kind, BaseException) and not _has_python_constructor(kind):
            return context.own(trace, plainly(kind, *args, **kwargs))
        return opaque.call(trace, kind, args, kwargs)
    if type(type(kind).__call__) is types.FunctionType:
        return trace.call(type(kind).__call__, (kind, *args), kwargs)
    return construct(trace, kind, args, kwargs)


def _has_python_constructor(kind: Any) -> bool:
    return types.FunctionType in map(type, (type(kind).__call__, kind.__new__, kind.__init__))


def _make_named_tuple(trace: Tracer, kind: Any, args: Args, kwargs: Kwargs) -> object:
    """Call a tuple's class whose generated `__new__` only arranges the arguments."""
    instance = plainly(kind.__new__, kind, *args, **kwargs)
    if kind.__dictoffset__:
        trace.register(instance)
    if (initialize := lookups.class_attribute(trace, kind, "__init__")) is not object.__init__:
        trace.call(initialize, (instance, *args), kwargs)
    return instance


def construct(trace: Tracer, kind: Any, args: Args, kwargs: Kwargs) -> object:
    """Do what `type.__call__` does."""
    if kind.__new__ is object.__new__ and recursion.is_active(trace, kind.__init__):
        return _construct_again(trace, kind, args, kwargs)
    if type(kind.__new__) is types.FunctionType:
        instance = trace.call(kind.__new__, (kind, *args), kwargs)
    elif kind.__new__ is object.__new__:
        instance = context.own(trace, plainly(object.__new__, kind))
    else:
        instance = context.own(trace, plainly(kind.__new__, kind, *args, **kwargs))
    if isinstance(instance, kind):
        kind = type(instance)  # `__new__` may have chosen a subclass.
        initialize = lookups.class_attribute(trace, kind, "__init__")
        if (
            structures.is_dataclass_instance(instance)
            and type(initialize) is types.FunctionType
            and not purity.has_source(initialize)
        ):
            run_init(trace, instance, initialize, args, kwargs)
        elif initialize is not object.__init__:
            trace.call(initialize, (instance, *args), kwargs)
        elif (args or kwargs) and kind.__new__ is object.__new__:
            raise TypeError(f"{kind.__name__}() takes no arguments")
    return instance


def _construct_again(trace: Tracer, kind: Any, args: Args, kwargs: Kwargs) -> object:
    """Make an object inside its class's `__init__`. What recurs is the whole, which returns the object."""
    initialize: Any = lookups.class_attribute(trace, kind, "__init__")
    converted = convert.convert(initialize, trace.runtime)

    def new(which: type) -> object:
        return context.own(trace, plainly(object.__new__, which))

    def make(which: object, /, *args: object, **kwargs: object) -> object:
        instance = branches.split(trace, which, new)
        plainly(converted, instance, *args, **kwargs)
        return instance

    return recursion.call(trace, initialize, make, (kind, *args), kwargs, role="constructor")
