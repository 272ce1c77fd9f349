"""What libraries ask about their arguments before they compute: signatures, and tests of a type."""

from __future__ import annotations

import inspect
import typing
from typing import Any

from branchwise.core import context
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.registry import handler_for, handler_for_family
from branchwise.core.symbolic import Symbolic
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import host_calls, iterators
from branchwise.trace.state import purity
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer

handler_for(typing.cast)(lambda trace, /, typ, val: val)
handler_for(typing.assert_type)(lambda trace, val, typ, /: val)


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
