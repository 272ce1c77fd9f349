"""Reductions that skip NaN."""

from __future__ import annotations

import numpy as np

from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import UNSET, ArrayLike, Axes, Axis, DTypeLike, Operand, Unset
from branchwise.numpy_api.reducing.reductions import reduce, root_of_variance


def _replaced(a: ArrayLike, stand_in: complex) -> Tensor:
    x = as_tensor(a)
    return composing.pick(tnp.isnan(x), stand_in, x) if x.dtype.kind in "fc" else x


@implements(np.nansum)
def _nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: ArrayLike | Unset = UNSET,
    where: ArrayLike = True,
) -> Tensor:
    return reduce(np.add, _replaced(a, 0), axis, dtype, keepdims, initial, where)


@implements(np.nanprod)
def _nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: ArrayLike | Unset = UNSET,
    where: ArrayLike = True,
) -> Tensor:
    return reduce(np.multiply, _replaced(a, 1), axis, dtype, keepdims, initial, where)


@implements(np.nancumsum)
def _nancumsum(a: ArrayLike, axis: Axis = None, dtype: DTypeLike = None) -> Tensor:
    return _replaced(a, 0).cumsum(axis=axis, dtype=dtype)


@implements(np.nancumprod)
def _nancumprod(a: ArrayLike, axis: Axis = None, dtype: DTypeLike = None) -> Tensor:
    return _replaced(a, 1).cumprod(axis=axis, dtype=dtype)


def _unless_all_nan(result: Tensor, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if x.dtype.kind not in "fc":
        return result
    return composing.pick(tnp.isnan(x).all(axis=axis, keepdims=keepdims), np.nan, result)


@implements(np.nanmax)
def _nanmax(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(a)
    return _unless_all_nan(
        _replaced(x, composing.extreme(x, -np.inf)).max(axis=axis, keepdims=keepdims), x, axis, keepdims
    )


@implements(np.nanmin)
def _nanmin(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(a)
    return _unless_all_nan(
        _replaced(x, composing.extreme(x, np.inf)).min(axis=axis, keepdims=keepdims), x, axis, keepdims
    )


def _with_candidates(a: ArrayLike, axis: Axis, stand_in: float) -> Tensor:
    x = as_tensor(a)
    if x.dtype.kind in "fc":
        check(~tnp.isnan(x).all(axis=axis).any() | (x.size == 0), ValueError, "All-NaN slice encountered")
    return _replaced(x, stand_in)


@implements(np.nanargmax)
def _nanargmax(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return _with_candidates(a, axis, -np.inf).argmax(axis=axis, keepdims=keepdims)


@implements(np.nanargmin)
def _nanargmin(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return _with_candidates(a, axis, np.inf).argmin(axis=axis, keepdims=keepdims)


def _count(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return (~tnp.isnan(x)).sum(axis=axis, keepdims=keepdims)


@implements(np.nanmean)
def _nanmean(a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(a)
    if x.dtype.kind not in "fc":
        return x.mean(axis=axis, dtype=dtype, keepdims=keepdims)
    if dtype is not None and convert.as_dtype(dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    total = _nansum(x, axis, dtype, keepdims)
    return cast(total / _count(x, axis, keepdims), total.dtype)


@implements(np.nanvar)
def _nanvar(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, ddof: Operand = 0, keepdims: bool = False
) -> Tensor:
    x = as_tensor(a)
    if x.dtype.kind not in "fc":
        return x.var(axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims)
    deviations = composing.pick(tnp.isnan(x), 0, cast(x - _nanmean(x, axis, dtype, True), x.dtype))
    total = composing.squared_magnitude(deviations).sum(axis=axis, dtype=dtype, keepdims=keepdims)
    freedom = _count(x, axis, keepdims) - ddof
    return composing.pick(freedom > 0, cast(total / freedom, total.dtype), np.nan)


@implements(np.nanstd)
def _nanstd(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike = None, ddof: Operand = 0, keepdims: bool = False
) -> Tensor:
    variance = _nanvar(a, axis, dtype, ddof, keepdims)
    if variance.dtype.kind in "fc":
        return root_of_variance(variance)
    return cast(tnp.sqrt(variance), variance.dtype)
