"""Functions that join arrays along an axis, and `unstack`."""

from __future__ import annotations

import numpy as np

from branchwise.core.context import current
from branchwise.core.numbers import is_number
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import shapes
from branchwise.numpy_api.common import as_tensor, convert, implements
from branchwise.numpy_api.common.parameters import ArrayLike, Axis, DTypeLike, IntLike, Operand
from branchwise.numpy_api.common.registry import check_casting


def _items(arrays: ArrayLike) -> list[Operand]:
    """Read a sequence of arrays, which may itself be an array."""
    if shapes.is_tensor_like(arrays):
        return list(as_tensor(arrays))
    if not isinstance(arrays, (list, tuple, range)):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple.')
    return [convert.as_operand(item) for item in arrays]


@implements(np.concatenate, creates=True)
def concatenate(
    arrays: ArrayLike, axis: Axis = 0, *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Tensor:
    """Return `np.concatenate(arrays, axis)`."""
    items = _items(arrays)
    if not items:
        raise ValueError("need at least one array to concatenate")
    dtype = convert.result_dtype(*items) if dtype is None else convert.as_dtype(dtype)
    tensors = [as_tensor(x, convert.result_dtype(x, dtype) if is_number(x) else None) for x in items]
    if axis is None:
        tensors, axis = [shapes.flattened(tensor) for tensor in tensors], 0
    rank = tensors[0].ndim
    if not rank:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = convert.as_axis(axis, rank)
    for position, tensor in enumerate(tensors):
        if tensor.ndim != rank:
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at index 0 has "
                f"{rank} dimension(s) and the array at index {position} has {tensor.ndim} dimension(s)"
            )
    trace = current()
    value = trace.emit("concatenate", [trace.cast(tensor.value, dtype) for tensor in tensors], (axis,))
    for tensor in tensors:
        check_casting(tensor.dtype, dtype, casting)
    return Tensor.array(value)


@implements(np.stack, creates=True)
def stack(
    arrays: ArrayLike, axis: IntLike = 0, *, dtype: DTypeLike = None, casting: str = "same_kind"
) -> Tensor:
    """Return `np.stack(arrays, axis)`."""
    tensors = [as_tensor(item) for item in _items(arrays)]
    if not tensors:
        raise ValueError("need at least one array to stack")
    first = tensors[0]
    for tensor in tensors:
        if tensor.dims != first.dims:
            message = "all input arrays must have the same shape"
            check(tensor.ndim == first.ndim, ValueError, message)
            for sizes in zip(tensor.shape, first.shape, strict=True):
                check(convert.same_size(*sizes), ValueError, message)
    axis = convert.as_axis(axis, first.ndim + 1)
    slices = [shapes.with_new_axes(tensor, (axis,)) for tensor in tensors]
    return concatenate(slices, axis, dtype=dtype, casting=casting)


@implements(np.hstack, creates=True)
def hstack(tup: ArrayLike, *, dtype: DTypeLike = None, casting: str = "same_kind") -> Tensor:
    """Return `np.hstack(tup)`."""
    arrays = [shapes.at_least(item, 1) for item in _items(tup)]
    axis = 1 if arrays and arrays[0].ndim > 1 else 0
    return concatenate(arrays, axis, dtype=dtype, casting=casting)


@implements(np.vstack, creates=True)
def vstack(tup: ArrayLike, *, dtype: DTypeLike = None, casting: str = "same_kind") -> Tensor:
    """Return `np.vstack(tup)`."""
    return concatenate([shapes.at_least(item, 2) for item in _items(tup)], dtype=dtype, casting=casting)


@implements(np.dstack, creates=True)
def _dstack(tup: ArrayLike) -> Tensor:
    return concatenate([shapes.at_least(item, 3) for item in _items(tup)], 2)


@implements(np.column_stack, creates=True)
def _column_stack(tup: ArrayLike) -> Tensor:
    arrays = [shapes.at_least(item, 1) for item in _items(tup)]
    return concatenate([shapes.with_new_axes(a, (1,)) if a.ndim == 1 else a for a in arrays], 1)


def _unstack(x: ArrayLike, *, axis: IntLike = 0) -> tuple[Tensor, ...]:
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(shapes.moveaxis(x, axis, 0))


if hasattr(np, "unstack"):  # New in NumPy 2.1.
    implements(np.unstack, views=True)(_unstack)
