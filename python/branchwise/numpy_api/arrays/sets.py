"""Unique values, and membership."""

from __future__ import annotations

import functools
import operator

import numpy as np
from numpy.lib._arraysetops_impl import UniqueAllResult, UniqueCountsResult, UniqueInverseResult

from branchwise.base.dtypes import BOOL, INT64
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays.sorting import order_by_rows, searchsorted
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Axis

_MOST_DIRECT_COMPARISONS = 16


@implements(np.unique)
def _unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,  # Without it, NumPy promises no order.
) -> Tensor | tuple[Tensor, ...]:
    x = as_tensor(ar)
    axis = None if axis is None else convert.as_axis(axis, x.ndim)
    if axis is None or x.ndim == 1:
        order, is_first, values = _distinct_items(composing.flat(x), equal_nan)
    else:
        order, is_first, values = _distinct_slices(x, axis)
    results = [values]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        inverse = composing.filled(order.shape, 0, INT64)
        inverse[order] = is_first.cumsum() - 1
        results.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        starts = tnp.nonzero(is_first)[0]
        counts = composing.filled(starts.shape, is_first.shape[0], INT64)
        counts[:-1] = starts[1:]
        results.append(counts - starts)
    return tuple(results) if len(results) > 1 else values


def _values(ar: ArrayLike, *, equal_nan: bool = True) -> Tensor:
    return _distinct_items(composing.flat(ar), equal_nan)[2]


def _distinct_items(x: Tensor, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the sorting order, which sorted items start a run of equal ones, and those items."""
    ordered = composing.run_op("sort", x)
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and x.dtype.kind in "fc":
        differs = differs & ~tnp.isnan(ordered[:-1])
    is_first = composing.filled(x.shape, True, BOOL)
    is_first[1:] = differs
    return composing.run_op("argsort", x), is_first, ordered[is_first]


def _distinct_slices(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Do as `_distinct_items`, for the slices along an axis."""
    rows = composing.merged_last(x, [other for other in range(x.ndim) if other != axis])
    order = order_by_rows(rows.T[::-1])
    ordered = rows[order]
    is_first = composing.filled(order.shape, True, BOOL)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return order, is_first, x[composing.along(axis, order[is_first])]


@implements(np.unique_values)
def _unique_values(x: ArrayLike) -> Tensor:
    return _values(x, equal_nan=False)


@implements(np.unique_counts)
def _unique_counts(x: ArrayLike) -> tuple[object, ...]:
    return UniqueCountsResult._make(_unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def _unique_inverse(x: ArrayLike) -> tuple[object, ...]:
    return UniqueInverseResult._make(_unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_all)
def _unique_all(x: ArrayLike) -> tuple[object, ...]:
    return UniqueAllResult._make(_unique(x, True, True, True, equal_nan=False))


@implements(np.isin)
def _isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    x, members = as_tensor(element), composing.flat(test_elements)
    dtype = convert.result_dtype(x, members)
    loses_digits = dtype.kind == "f" and "f" not in (x.dtype.kind, members.dtype.kind)
    if 0 < members.dims[0] <= _MOST_DIRECT_COMPARISONS:
        found = functools.reduce(operator.or_, (x == member for member in members))
    elif loses_digits or not members.dims[0]:
        found = (x[..., None] == members).any(axis=-1)
    else:
        table = composing.run_op("sort", cast(members, dtype))
        places = searchsorted(table, x)
        padded = tnp.concatenate([table, composing.filled((1,), 0, dtype)])
        found = (padded[places] == x) & (places < table.shape[0])
    return convert.as_array(~found if invert else found)


@implements(np.union1d)
def _union1d(ar1: ArrayLike, ar2: ArrayLike) -> Tensor:
    return _values(tnp.concatenate([composing.flat(ar1), composing.flat(ar2)]))


@implements(np.intersect1d)
def _intersect1d(ar1: ArrayLike, ar2: ArrayLike) -> Tensor:
    both = composing.run_op("sort", tnp.concatenate([_values(ar1), _values(ar2)]))
    return both[:-1][both[:-1] == both[1:]]


@implements(np.setdiff1d)
def _setdiff1d(ar1: ArrayLike, ar2: ArrayLike) -> Tensor:
    values = _values(ar1)
    return values[_isin(values, ar2, invert=True)]
