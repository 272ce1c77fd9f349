"""Tells an error that NumPy would raise from a gap in our rule for it, which no `except` may see."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise.base.dtypes import RealArray
from branchwise.base.errors import TraceError
from branchwise.core.context import refuse
from branchwise.core.numbers import Number
from branchwise.core.structures import ATOMS
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor
from branchwise.trace.state.tracer import Tracer

DOUBTED = (AttributeError, TypeError, ValueError, LookupError)
# An error of the trace holds for all contents and run-time sizes, so it must hold for each of these.
_VARIED = 2  # In the place of a value to fill with: a rising vector, or identity matrices.
_TRIALS = ((_VARIED, 2), (1, 2), (0, 1), (1, 1), (1, 3))


class _NoExampleError(Exception):
    """No real object can take an argument's place without running the user's code."""


def verify(
    trace: Tracer, error: Exception, name: str, real: Callable[..., object], args: Sequence[object]
) -> None:
    """Refuse, unless `real` raises the like of `error` on examples of the arguments."""
    if isinstance(error, TraceError) or id(error) in trace.error_sites:
        return
    raised = []
    for fill, size in _TRIALS:
        try:
            examples = [_example(arg, fill, size) for arg in args]
        except _NoExampleError:
            break
        if (theirs := _error_of(real, examples)) is None:
            break
        raised.append(theirs)
    else:
        if any(_family(theirs) is _family(error) for theirs in raised):
            # The program raises this. Without the tracer's frames it cannot be taken for a bug of ours.
            trace.error_sites[id(error)] = (error, trace.site)
            return
        if all(isinstance(theirs, TypeError) for theirs in raised):  # No value is to blame for that.
            raise raised[0].with_traceback(None) from None
    raise refuse(
        f"this use of {name} is not supported in a graph ({type(error).__name__}: {error}).",
        "Run that step in Python with `bw.callback(fn, result_spec, *args)`.",
    ) from None


def _family(error: Exception) -> type[Exception] | None:
    return next((kind for kind in DOUBTED if isinstance(error, kind)), None)


def _error_of(real: Callable[..., object], examples: list[object]) -> Exception | None:
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        contextlib.suppress(MemoryError),
    ):
        try:
            real(*examples)
        except (*DOUBTED, ArithmeticError, RuntimeError) as error:
            return error
    return None


def _example(value: object, fill: int, size: int) -> Any:
    kind = type(value)
    if type(value) is Tensor:
        return _example_of_tensor(value, fill, size)
    if type(value) is Number:
        return value.type(fill)
    if isinstance(value, np.ndarray):
        return _like(value.copy(), is_writable=value.flags.writeable)
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(_example(item, fill, size) for item in value)
    if type(value) is slice:
        return slice(*_example((value.start, value.stop, value.step), fill, size))
    if type(value) is dict:
        return {key: _example(item, fill, size) for key, item in value.items()}
    if hasattr(kind, "__next__"):
        return (item for item in (1, 1))
    if kind in ATOMS or isinstance(value, (type, np.generic, np.dtype)):
        return value
    if isinstance(value, Symbolic) or callable(value) or hasattr(kind, "__array__"):
        raise _NoExampleError
    return value


def _example_of_tensor(tensor: Tensor, fill: int, size: int) -> RealArray | np.generic:
    known = tensor.known()
    if known is None:
        known = np.full([dim if dim >= 0 else size for dim in tensor.dims], fill, tensor.dtype)
        if fill == _VARIED and known.ndim:
            known[...] = np.arange(known.size) if known.ndim == 1 else np.eye(*known.shape[-2:])
    return _like(np.array(known), is_writable=not tensor.read_only) if tensor.is_array else known[()]


def _like(array: RealArray, *, is_writable: bool) -> RealArray:
    array.flags.writeable = is_writable
    return array
