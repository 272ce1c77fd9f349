"""What libraries ask about their arguments before they compute: signatures, types, and their own frame."""

from __future__ import annotations

import collections
import functools
import inspect
import types
import typing
from typing import Any

import numpy as np

from branchwise.core import context, operands, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.registry import handler_for, handler_for_family
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import attributes, calls, opaque
from branchwise.trace.objects import constness, host_calls, iterators, lookups
from branchwise.trace.state import purity
from branchwise.trace.state.adopting import adopt
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer

handler_for(typing.cast)(lambda trace, /, typ, val: val)
handler_for(typing.assert_type)(lambda trace, val, typ, /: val)


def _describe(describe: Any, trace: Tracer, /, *args: object, **kwargs: object) -> object:
    """Read the signature of a callable, whatever state it has."""

    def read(function: object) -> object:
        if isinstance(function, Symbolic) or not constness.is_fixed(trace, tuple(kwargs.values())):
            return opaque.call(trace, describe, (function,), kwargs)
        if type(plain := getattr(function, "__func__", function)) is types.FunctionType:
            calls.guard_function(trace, plain)
        return adopt(trace, [plainly(describe, function, **kwargs)])

    return (
        branches.split(trace, args[0], read) if len(args) == 1 else opaque.call(trace, describe, args, kwargs)
    )


for _function in (inspect.signature, inspect.getfullargspec):
    handler_for(_function)(functools.partial(_describe, _function))


@handler_for(inspect.Signature.bind)
def _bind(trace: Tracer, signature: inspect.Signature, /, *args: object, **kwargs: object) -> object:
    return _owned(trace, plainly(signature.bind, *args, **kwargs))


@handler_for(inspect.Signature.bind_partial)
def _bind_partial(trace: Tracer, signature: inspect.Signature, /, *args: object, **kwargs: object) -> object:
    return _owned(trace, plainly(signature.bind_partial, *args, **kwargs))


def _owned(trace: Tracer, bound: inspect.BoundArguments) -> object:
    context.own(trace, bound.arguments)
    for name, value in bound.arguments.items():
        if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            context.own(trace, value)
    return context.own(trace, bound)


@handler_for(inspect.getcallargs)
def _getcallargs(trace: Tracer, function: Any, /, *args: object, **kwargs: object) -> object:
    arguments = plainly(inspect.getcallargs, function, *args, **kwargs)
    if keywords := inspect.getfullargspec(function).varkw:
        context.own(trace, arguments[keywords])
    return context.own(trace, arguments)


@handler_for(inspect.getattr_static)
def _getattr_static(trace: Tracer, /, obj: object, attr: object, default: object = ABSENT) -> object:
    def missing() -> object:
        if default is ABSENT:
            raise AttributeError(attr)
        return default

    def find(value: object) -> object:
        if type(attr) is not str or host_calls.is_host(value):
            return opaque.call(trace, inspect.getattr_static, (value, attr, default), {})
        value = operands.lift(value) if isinstance(value, np.ndarray) else value
        trace.outside.refuse_for_subclass(value, lambda array: hasattr(array, attr), f"`.{attr}`")
        real = iterators.example_of(value)
        if real is not value or isinstance(value, type) or not purity.is_converted_class(type(value)):
            return lookups.or_else(trace, inspect.getattr_static(real, attr, ABSENT), missing)
        inherited = lookups.class_attribute(trace, type(value), attr)
        if attributes.is_data_descriptor(inherited):
            return inherited
        own = lookups.get_own(trace, value, attr)
        return lookups.or_else(trace, own, lambda: lookups.or_else(trace, inherited, missing))

    return branches.split(trace, retyped.revealed(trace, obj), find)


@handler_for_family(purity.is_probe)
def _probe(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    def answer(value: object) -> object:
        is_masked = purity.package_of(function) == "numpy" and _is_masked_array(value)
        if host_calls.is_host(value) or is_masked:
            return opaque.call(trace, function, (value,), {})
        return plainly(function, iterators.example_of(value))

    values = (*args, *kwargs.values())
    if len(values) != 1:
        return opaque.call(trace, function, args, kwargs)
    if kwargs:
        plainly(function, **dict.fromkeys(kwargs))  # It may be misnamed.
    return branches.split(trace, retyped.revealed(trace, values[0]), answer)


def _is_masked_array(value: object) -> bool:
    """Whether an object has a mask, which is more than its type tells."""
    real = value.real if type(value) is Foreign else value
    return not isinstance(real, Symbolic) and hasattr(real, "_mask")


@handler_for(locals)
def _locals(trace: Tracer, /) -> object:
    """Give a library a snapshot to read, unless comprehensions or free variables would add to it."""
    code, *scopes = trace.scopes
    is_plain = (
        type(code) is types.CodeType and not code.co_freevars and code.co_name == trace.site.code.co_name
    )
    if not is_plain or len(scopes) != 1 or not sites.in_library(trace.site):
        return opaque.call(trace, locals, (), {})
    cells = dict(zip(scopes[0].__code__.co_freevars, scopes[0].__closure__ or (), strict=True))
    names = (name for name in (*code.co_varnames, *code.co_cellvars) if name in cells)
    values = {name: structures.cell_contents(cells[name]) for name in names}
    snapshot = context.own(trace, {name: value for name, value in values.items() if value is not ABSENT})
    trace.outside.frozen.add(id(snapshot))
    return snapshot


@handler_for(collections.namedtuple)
def _namedtuple(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    if not constness.is_fixed(trace, (args, tuple(kwargs.values()))):
        return opaque.call(trace, collections.namedtuple, args, kwargs)
    if kwargs.get("module") is None:
        kwargs["module"] = trace.namespaces.get(trace.site.code.co_filename, {}).get("__name__", "__main__")
    named = {name: constness.expose(trace, value) for name, value in kwargs.items()}
    return context.own(trace, plainly(collections.namedtuple, *constness.expose(trace, args), **named))
