"""Sorting, searching, and indexing along an axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from branchwise.base.dtypes import FLOAT64
from branchwise.core.operands import check, lift, require
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axis, IntLike, Size
from branchwise.numpy_api.common.registry import array_method, check_casting

_MOST_UNROLLED_KEYS = 8


def _ordered(
    op: str, x: Tensor, axis: Axis, kind: str | None, stable: bool | None, descending: bool | None = None
) -> Tensor:
    # Every valid choice gets the stable sort.
    direction = {} if descending is None else {"descending": descending}  # New in NumPy 2.5.
    convert.ask_numpy(np.sort, np.zeros(1), kind=kind, stable=stable, **direction)
    if descending:  # NaNs still come last.
        mirror = operator.neg if x.dtype.kind in "fc" else operator.invert
        result = _ordered(op, convert.as_array(mirror(x)), axis, kind, stable)
        return mirror(result) if op == "sort" else result
    if axis is None:
        return composing.run_op(op, composing.flat(x))
    axis = convert.as_axis(axis, x.ndim)
    return _moved_back(composing.run_op(op, composing.moved_last(x, axis)), axis)


def _moved_back(x: Tensor, axis: int) -> Tensor:
    return x if axis == x.ndim - 1 else convert.copied(composing.last_moved_to(x, axis))


@implements(np.sort)
def _sort(
    a: ArrayLike,
    axis: Axis = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Tensor:
    return _ordered("sort", as_tensor(a), axis, kind, stable, descending)


@array_method("sort")
def _sort_in_place(
    a: Tensor,
    axis: IntLike = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> None:
    a[...] = _ordered("sort", a, convert.as_axis(axis, a.ndim), kind, stable, descending)


@implements(np.argsort, method="argsort")
def _argsort(
    a: ArrayLike,
    axis: Axis = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Tensor:
    return _ordered("argsort", composing.with_rank(as_tensor(a), 1), axis, kind, stable, descending)


def order_by_rows(keys: Tensor) -> Tensor:
    """Do as `order_by_keys` with the rows of a matrix, of which there may be many, or a run-time number."""
    if 0 < keys.dims[0] <= _MOST_UNROLLED_KEYS:
        return order_by_keys(list(keys))

    def refined(row: Size, order: Tensor) -> Tensor:
        return order[composing.run_op("argsort", keys[row][order])]

    return composing.looped(keys.shape[0], composing.positions(keys.shape[1]), refined)


def order_by_keys(keys: Sequence[Tensor]) -> Tensor:
    """Return the order along the last axis by the last key, with ties broken by the keys before it."""
    order = composing.run_op("argsort", keys[0])
    for key in keys[1:]:
        order = take_along_axis(order, composing.run_op("argsort", take_along_axis(key, order)))
    return order


@implements(np.lexsort)
def _lexsort(keys: ArrayLike, axis: IntLike = -1) -> Tensor:
    keys = lift(keys)
    if isinstance(keys, Tensor) and keys.ndim == 2:
        convert.as_axis(axis, 1)
        check(keys.shape[0] > 0, TypeError, "need sequence of keys with len > 0 in lexsort")
        return order_by_rows(keys)
    columns = [as_tensor(key) for key in keys]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    for column in columns[1:]:
        message = "all keys need to be the same shape"
        check(composing.same_shape(column.shape, columns[0].shape), ValueError, message)
    if not columns[0].ndim:
        raise unsupported("`numpy.lexsort` with scalars as keys", "Pass a tuple of arrays.")
    axis = convert.as_axis(axis, columns[0].ndim)
    return _moved_back(order_by_keys([composing.moved_last(column, axis) for column in columns]), axis)


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Tensor:
    """Return `np.searchsorted(a, v, side, sorter)`."""
    convert.ask_numpy(np.searchsorted, np.zeros(1), 0, side)
    table, wanted = as_tensor(a), as_tensor(v)
    if sorter is not None and table.ndim == 1:
        order = as_tensor(sorter)
        if order.ndim != 1 or order.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        check(composing.same_shape(order.shape, table.shape), ValueError, "sorter.size must equal a.size")
        check(((order >= 0) & (order < table.size)).all(), ValueError, "Sorter index out of range.")
        table = table[order]
    dtype = convert.result_dtype(table, wanted)
    return composing.run_op("searchsorted", cast(table, dtype), cast(wanted, dtype), attrs=(side == "right",))


@implements(np.digitize)
def _digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    x, edges = as_tensor(x), as_tensor(bins)
    if x.dtype.kind == "c":
        raise TypeError("x may not be complex")
    check_casting(edges.dtype, FLOAT64, "safe")
    if edges.ndim != 1:
        raise ValueError(f"object {'too deep' if edges.ndim else 'of too small depth'} for desired array")
    levels = cast(edges, FLOAT64)
    rises = ~(levels[:-1] > levels[1:]).any()
    falls = ~(levels[:-1] < levels[1:]).any()
    check(rises | falls, ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(composing.pick(rises, edges, edges[::-1]), x, "left" if right else "right")
    return composing.pick(rises, found, edges.shape[0] - found)


def _key_along_axis(x: Tensor, indices: ArrayLike, axis: int) -> tuple[Tensor, ...]:
    indices = as_tensor(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if position == axis else composing.on_axis(composing.positions(size), position, x.ndim)
        for position, size in enumerate(x.shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis = -1) -> Tensor:
    """Return `np.take_along_axis(arr, indices, axis)`."""
    x = composing.flat(arr) if axis is None else as_tensor(arr)
    return x[_key_along_axis(x, indices, 0 if axis is None else convert.as_axis(axis, x.ndim))]


@implements(np.put_along_axis)
def _put_along_axis(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: Axis) -> None:
    x = lift(arr)
    if not isinstance(x, Tensor):
        raise unsupported("`numpy.put_along_axis` without an array", "Pass one.")
    if axis is None:
        problem = "`np.put_along_axis` without an axis needs a contiguous array. Use `np.put`."
        require(memory.is_contiguous(x, "C"), problem)
        x, axis = x.reshape(-1), 0
    x[_key_along_axis(x, indices, convert.as_axis(axis, x.ndim))] = values


@implements(np.flatnonzero)
def _flatnonzero(a: ArrayLike) -> Tensor:
    return tnp.nonzero(composing.flat(a))[0]


@implements(np.argwhere)
def _argwhere(a: ArrayLike) -> Tensor:
    x = as_tensor(a)
    return composing.run_op("nonzero", composing.with_rank(x, 1))[: x.ndim].T
