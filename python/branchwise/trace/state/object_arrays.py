"""Arrays of `None` or of strings that the function makes from constants.

Libraries convert an optional argument before they know whether they need it. Such an array stays a real one,
which can be converted again, and asked for its shape. Any other use of it is refused for its dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import own, plainly
from branchwise.trace.state.tracer import Tracer

_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.atleast_1d, np.atleast_2d)


def is_one(trace: Tracer, value: object) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "OU" and trace.life_of(value) is not None


def call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Return what a function of NumPy's gives, if it makes or takes such an array, else `NotImplemented`."""
    if function is np.result_type and any(is_one(trace, value) for value in args):
        return trace.call(function, tuple(_dtype_if_one(trace, value) for value in args), kwargs)
    if function is np.empty and (shape := _empty_shape(trace, args, kwargs)) is not None:
        return own(trace, plainly(np.empty, shape, object))
    if args and _is_conversion(trace, function, (*args, *kwargs.values())):
        made = plainly(function, *args, **kwargs)
        return made if made is args[0] else own(trace, made)
    return NotImplemented


def _dtype_if_one(trace: Tracer, value: object) -> object:
    return value.dtype if isinstance(value, np.ndarray) and is_one(trace, value) else value


def _is_conversion(trace: Tracer, function: object, values: Sequence[object]) -> bool:
    """Whether a call may make one, from such an array or a constant, and options that are constants too."""
    if not any(function is each for each in _CONVERSIONS):
        return False
    first, *options = values
    if not (first is None or type(first) is str or is_one(trace, first)):
        return False
    return all(option is None or isinstance(option, (bool, np._CopyMode)) for option in options)


def _empty_shape(trace: Tracer, args: Args, kwargs: Kwargs) -> object:
    """Return the shape in `np.empty(shape, dtype=object)`, or `None` for any other call."""
    dtype = kwargs.get("dtype")
    if len(args) != 1 or len(kwargs) != 1 or not isinstance(dtype, np.dtype) or dtype.kind != "O":
        return None
    sizes = trace.outside.contents(args[0]) if type(args[0]) in (list, tuple) else args
    return tuple(sizes) if all(isinstance(size, (int, np.integer)) for size in sizes) else None
