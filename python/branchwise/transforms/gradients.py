"""`grad` and `value_and_grad`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base import public
from branchwise.core import numbers
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor, type_name
from branchwise.trace.flow import branches, retyped
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer, current, running
from branchwise.transforms import floats
from branchwise.transforms.recording import Recording
from branchwise.transforms.staging import derive

Argnums = int | Sequence[int]


@trace_aware
def grad(
    fun: Callable[..., object],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the gradient of `fun`, which must return a float scalar.

    `argnums` is the position of the argument to differentiate, or several. Each gradient has its argument's
    structure, with `None` for leaves that are not floats. With `has_aux`, `fun` returns `(loss, aux)` and the
    new function `(gradient, aux)`. The gradient by `x + iy` is `df/dx - i df/dy`. `holomorphic` promises a
    complex-differentiable function of complex arguments, and gives its derivative. With `allow_int`, the
    arguments may have no floats at all.
    """
    if holomorphic or allow_int:
        return derive_by(_grad_with_options, fun, argnums, has_aux, bool(holomorphic), bool(allow_int))
    return derive_by(_grad, fun, argnums, has_aux)


@trace_aware
def value_and_grad(
    fun: Callable[..., object],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `(loss, gradient)`, or `((loss, aux), gradient)`."""
    if holomorphic or allow_int:
        options = bool(holomorphic), bool(allow_int)
        return derive_by(_value_and_grad_with_options, fun, argnums, has_aux, *options)
    return derive_by(_value_and_grad, fun, argnums, has_aux)


def derive_by(
    transform: Callable[..., object], fun: Callable[..., object], argnums: Any, has_aux: bool, *options: bool
) -> Callable[..., Any]:
    """Like `derive`, for a transform that takes `argnums` and `has_aux` before its other options."""
    if not callable(fun):
        raise TypeError(f"only a callable can be differentiated, not {type(fun).__name__}")
    if running.trace is not None:
        argnums = constness.expose(running.trace, argnums)
    is_several = isinstance(argnums, (Sequence, np.ndarray))
    chosen = tuple(map(operator.index, argnums)) if is_several else operator.index(argnums)
    return derive(transform, fun, chosen, bool(has_aux), *options)


def record(
    fun: Callable[..., object],
    argnums: Argnums,
    args: Sequence[object],
    kwargs: dict[str, object],
    *,
    allow_int: bool = False,
) -> Recording:
    """Trace a call whose arguments at `argnums` are differentiated."""
    chosen = [argnums] if isinstance(argnums, int) else argnums
    count = len(args)
    if not all(-count <= position < count for position in chosen):
        raise TypeError(
            f"argnums={argnums} needs more than the {count} positional argument{'s' * (count != 1)} given"
        )
    positions = [position % count for position in chosen]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return Recording(current(), fun, args, kwargs, positions, allow_int=allow_int)


def as_asked(gradients: tuple[object, ...], argnums: Argnums) -> Any:
    """Return the one gradient by itself if `argnums` is one position."""
    return gradients[0] if isinstance(argnums, int) else gradients


def _checked_loss(trace: Tracer, loss: object) -> Any:
    if type(loss) is int:  # As in `return 0`.
        return float(loss)
    if floats.is_float(loss) and not floats.value_of(trace, loss).shape:
        return loss
    if isinstance(loss, (Tensor, np.ndarray, np.generic)):
        value = floats.value_of(trace, loss)
        found = type_name(value.dtype, value.shape)
    else:
        found = (numbers.type_of(loss)).__name__
    raise refuse(
        f"a gradient needs a function that returns a float scalar, but this one returns {found}.",
        "Reduce the result with `.sum()` or `.mean()`, pass `has_aux=True` for a pair, or use `bw.jacobian`.",
    )


def _check_kinds(recording: Recording, output: Value, holomorphic: bool) -> None:
    if not holomorphic and output.dtype.kind == "c":
        raise refuse(
            f"a gradient needs a real result, but this one is {output.dtype}.",
            "Take `.real` or `abs` of it, pass `holomorphic=True`, or use `bw.vjp`.",
        )
    if holomorphic and any(value.dtype.kind != "c" for value in (output, *recording.watched)):
        raise refuse(
            "with `holomorphic=True`, the arguments and the result must be complex.",
            "Convert them with `.astype(complex)`.",
        )


def _value_and_gradient(recording: Recording, argnums: Argnums, has_aux: bool, *, holomorphic: bool) -> Any:
    trace = recording.trace
    loss, aux = recording.split_aux(has_aux)
    scalar = branches.split(trace, loss, lambda option: _checked_loss(trace, option), Mode.STRICT)
    if type(scalar) is Choice:  # A Python float that the other side's dtype cannot hold.
        is_complex = any(floats.is_complex(option) for _, option in scalar.options)
        scalar = retyped.cast(trace, scalar, np.dtype(complex if is_complex else float))
    output = floats.value_of(trace, scalar)
    _check_kinds(recording, output, holomorphic)
    adjoints = recording.sweep([output], [trace.constant(1, output.dtype)])
    return ((loss, aux) if has_aux else loss), as_asked(recording.gradients(adjoints), argnums)


@trace_aware
def _value_and_grad(
    fun: Callable[..., object], argnums: Argnums, has_aux: bool, /, *args: object, **kwargs: object
) -> Any:
    return _value_and_gradient(record(fun, argnums, args, kwargs), argnums, has_aux, holomorphic=False)


@trace_aware
def _value_and_grad_with_options(
    fun: Callable[..., object],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    recording = record(fun, argnums, args, kwargs, allow_int=allow_int)
    return _value_and_gradient(recording, argnums, has_aux, holomorphic=holomorphic)


@trace_aware
def _grad_with_options(
    fun: Callable[..., object],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    options = has_aux, holomorphic, allow_int
    value, gradient = _value_and_grad_with_options(fun, argnums, *options, *args, **kwargs)
    return (gradient, value[1]) if has_aux else gradient


@trace_aware
def _grad(
    fun: Callable[..., object], argnums: Argnums, has_aux: bool, /, *args: object, **kwargs: object
) -> Any:
    value, gradient = _value_and_grad(fun, argnums, has_aux, *args, **kwargs)
    return (gradient, value[1]) if has_aux else gradient


public.name_helpers(grad=_grad, value_and_grad=_value_and_grad)
public.name_helpers(
    grad_with_options=_grad_with_options, value_and_grad_with_options=_value_and_grad_with_options
)
