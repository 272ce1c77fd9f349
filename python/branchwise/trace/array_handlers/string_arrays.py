"""Arrays of strings, such as a classifier's labels. Like lists of strings, they are constants of the trace.

So NumPy itself does what is asked of one, while tracing. Only picking from it by run-time indices is left to
a host call.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core import context, operands
from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.context import plainly, refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, host_calls, sequences
from branchwise.trace.state import host_traits, purity
from branchwise.trace.state.array_likes import Strings
from branchwise.trace.state.tracer import Tracer, current

_PICKING = ("getitem", "take", "where")
_WRITING = frozenset(
    "copyto fill partition place put put_along_axis putmask resize setfield setflags".split()
)
_FIX = "Encode the strings as integers before the call, for example with `np.unique`."


class _UnknownError(Exception):
    """An argument depends on the run."""


@handler_for(Strings.apply)
def _apply(trace: Tracer, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    action = functools.partial(_evaluate, trace, function)
    return branches.split_arguments(trace, args, kwargs, action, Mode.LOOSE)


def _evaluate(trace: Tracer, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    name = function.__name__
    if name in _WRITING or function is np.ndarray.sort or kwargs.get("out") is not None:
        raise _read_only()
    try:
        values = [_real(trace, value) for value in (*args, *kwargs.values())]
    except _UnknownError:
        if name in _PICKING:
            return host_calls.call(trace, function, args, kwargs, host_traits.FORMAT)
        problem = f"`{purity.name_of(function)}` cannot mix an array of strings with run-time values."
        raise refuse(problem, _FIX) from None
    positional, keywords = unflatten(kwargs, values)
    result = plainly(function, *positional, **keywords)
    if args and result is values[0]:
        return args[0]
    return _traced(trace, result)


def _real(trace: Tracer, value: object) -> Any:
    if type(value) is Strings:
        return value.array
    value = operands.lift(value)
    if type(value) is Tensor and (known := value.known()) is not None:
        return known
    if type(value) in (list, tuple):
        return type(value)(_real(trace, item) for item in sequences.slots_of(trace, value))
    if isinstance(value, Symbolic) or not constness.is_fixed(trace, value):
        raise _UnknownError
    return value


def _traced(trace: Tracer, result: Any) -> object:
    if type(result) is np.ndarray:
        return context.own(trace, Strings(result)) if result.dtype.kind == "U" else operands.constant(result)
    if type(result) is list:
        return context.own(trace, [_traced(trace, item) for item in result])
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [_traced(trace, item) for item in result])
    return result


def _read_only() -> Exception:
    return refuse("a graph cannot write to an array of strings.", "Use a list.")


def _write(*_: object) -> None:
    raise _read_only()


def _method(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *args: _apply(current(), function, *args)


_METHODS = {
    "__getitem__": _method(operator.getitem),
    "__contains__": _method(operator.contains),
    "__len__": _method(len),
    "__bool__": _method(bool),
    "__copy__": _method(np.copy),
    "__deepcopy__": lambda self, _: _apply(current(), np.copy, self),
    "__iter__": lambda self: current().call(iter, (_apply(current(), list, self),), {}),
    **dict.fromkeys(("__setitem__", "__iadd__", "__imul__"), _write),
}
for _name, _function in _METHODS.items():
    setattr(Strings, _name, _function)
