"""Writing to elements by their positions in C order."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from branchwise.base.dtypes import BOOL, INT64
from branchwise.core.operands import check, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import indexing
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Size
from branchwise.numpy_api.common.registry import array_method, check_casting

Positions = TypeVar("Positions", bound=Tensor | Size)


def coordinates(a: Tensor, positions: Positions) -> tuple[Positions, ...]:
    """Return the key that reaches these positions, each of which is from 0 to below the size."""
    if not a.ndim:
        return ()
    rest: Any = positions
    inner = []
    for size in a.shape[:0:-1]:
        divisor = composing.larger(size, 1)
        inner.append(rest % divisor)
        rest = rest // divisor
    return (rest, *reversed(inner))


def write_in_turn(a: Tensor, positions: Tensor, values: Tensor) -> None:
    """Write a vector of values to a vector of positions, starting over when they run out."""
    count = values.shape[0]
    if (count > 0) is not True:
        positions = positions[: positions.shape[0] * (count > 0)]
    if values.dims == (1,):
        values = values[0]
    elif convert.same_size(count, positions.shape[0]) is not True:
        values = values[composing.positions(positions.shape[0]) % composing.larger(count, 1)]
    target = composing.with_rank(a, 1)
    indexing.setitem(target, coordinates(target, positions), values)


def within(indices: Tensor, size: Size, mode: str) -> Tensor:
    """Bring indices into range by the modes `wrap` and `clip`. With `raise` they stay as they are."""
    if mode not in ("raise", "wrap", "clip", None):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if mode == "wrap":
        return indices % size
    return tnp.minimum(tnp.maximum(indices, 0), size - 1) if mode == "clip" else indices


def _target(a: ArrayLike, message: str) -> Tensor:
    a = lift(a)
    if not isinstance(a, Tensor) or not a.is_array:
        raise TypeError(message)
    return a


def _values_for(a: Tensor, values: ArrayLike, casting: str = "unsafe") -> Tensor:
    values = lift(values)
    if isinstance(values, Tensor) and values.is_array:
        check_casting(values.dtype, a.dtype, casting)
    return composing.flat(as_tensor(values, a.dtype))


@implements(np.put)
def _put(a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    x, ind = _target(a, "argument 1 must be numpy.ndarray"), lift(ind)
    if isinstance(ind, Tensor) and ind.is_array:
        check_casting(ind.dtype, INT64, "safe")
    indices, values = composing.flat(as_tensor(ind, INT64)), _values_for(x, v)
    check((x.size > 0) | (indices.size == 0), IndexError, "cannot replace elements of an empty array")
    indices = within(indices, x.size, mode)[: indices.size * (values.size > 0)]
    if mode not in ("wrap", "clip"):
        is_outside = (indices < -x.size) | (indices >= x.size)
        culprit = composing.first_where(indices, is_outside)
        message = "index {} is out of bounds for axis 0 with size {}"
        check(~is_outside.any(), IndexError, message, culprit, x.size)
        indices = indices + (indices < 0) * x.size
    write_in_turn(x, indices, values)


@array_method("put")
def _put_method(a: Tensor, indices: ArrayLike, values: ArrayLike, mode: str = "raise") -> None:
    _put(a, indices, values, mode)


def _mask_for(a: Tensor, mask: ArrayLike, name: str) -> Tensor:
    chosen = as_tensor(mask, BOOL)
    check(convert.same_size(chosen.size, a.size), ValueError, f"{name}: mask and data must be the same size")
    return chosen.reshape(a.shape)


def _cycled(values: Tensor, turns: Tensor) -> Tensor:
    """Return the values at these positions, starting over when they run out. Zeros if there are none."""
    if values.dims[0] <= 0:
        values = tnp.concatenate([values, composing.filled((1 * (values.size == 0),), 0, values.dtype)])
    return values[turns % values.size]


@implements(np.putmask)
def _putmask(a: ArrayLike, /, mask: ArrayLike, values: ArrayLike) -> None:
    x = _target(a, "putmask: first argument must be an array")
    chosen, table = _mask_for(x, mask, "putmask"), _values_for(x, values, "safe")
    if table.dims == (1,):
        table = table[0]
    elif convert.same_size(table.size, x.size) is True:
        table = table.reshape(x.shape)
    else:
        chosen = chosen & (table.size > 0)
        table = _cycled(table, composing.positions(x.size)).reshape(x.shape)
    x[...] = tnp.where(chosen, table, x)


@implements(np.place)
def _place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike) -> None:
    x = _target(arr, "argument 1 must be numpy.ndarray")
    chosen, values = _mask_for(x, mask, "place"), _values_for(x, vals, "safe")
    if values.dims[0] <= 0:
        check(~chosen.any() | (values.size > 0), ValueError, "Cannot insert from an empty array!")
    table = values[0] if values.dims == (1,) else _cycled(values, chosen.cumsum() - 1).reshape(x.shape)
    x[...] = tnp.where(chosen, table, x)
