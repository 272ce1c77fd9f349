"""What leads to the polyfills of NumPy that no name does, and what those ask of the tracer."""

from __future__ import annotations

import types
from typing import Any, NoReturn

import numpy as np
from numpy._core._multiarray_umath import _array_converter  # type: ignore[import-not-found]

from branchwise.core import operands, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.numbers import Number, number
from branchwise.core.registry import handler_for, handler_for_family
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory, shapes
from branchwise.numpy_api.common import convert
from branchwise.polyfills import arrays, polyfill_of, registry
from branchwise.trace.state.tracer import Tracer


@handler_for(registry.unsupported)
def _unsupported(trace: Tracer, what: str) -> NoReturn:
    if not trace.region_starts:
        raise convert.unsupported(what)
    place, line = sites.label(trace.site), sites.quote(trace.site)
    operands.refuse_if_reached(f"{place}: {what} is not supported in a graph.{line}\n{convert.CALLBACK_FIX}")


@handler_for(_array_converter)
def _converter(trace: Tracer, /, *array_likes: object) -> object:
    return trace.call(arrays.ArrayConverter, array_likes, {})


@handler_for(arrays.by_falling_stride)
def _by_falling_stride(trace: Tracer, a: Tensor) -> Tensor:
    strides = memory.strides_of(a)
    if Number not in map(type, strides) and 0 not in strides:
        return shapes.permuted(a, sorted(range(a.ndim), key=lambda axis: -abs(strides[axis])))
    is_ordered = number(trace.emit("is_c_ordered", (memory.exposed(a),)))
    operands.require(is_ordered, "`order='K'` needs an array in C or Fortran order. Pass 'C' or 'F'.")
    return a


def _is_ufunc_method(function: object) -> bool:
    if type(function) is not types.BuiltinMethodType or not isinstance(function.__self__, np.ufunc):
        return False
    return polyfill_of(f"ufunc.{function.__name__}") is not None


@handler_for_family(_is_ufunc_method)
def _ufunc_method(trace: Tracer, method: Any, args: Args, kwargs: Kwargs) -> object:
    return trace.call(polyfill_of(f"ufunc.{method.__name__}"), (method.__self__, *args), kwargs)
