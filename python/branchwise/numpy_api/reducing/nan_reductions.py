"""Reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from branchwise.core.operands import check
from branchwise.numpy_api.common.composing import pick
from branchwise.numpy_api.common.convert import as_dtype, as_tensor, cast
from branchwise.numpy_api.common.registry import implements
from branchwise.numpy_api.reducing.reductions import root_of_variance


def _replaced(a: Any, stand_in: float) -> Any:
    x = as_tensor(a)
    return pick(np.isnan(x), stand_in, x) if x.dtype.kind == "f" else x


@implements(np.nansum)
def _nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    return _replaced(a, 0).sum(axis=axis, dtype=dtype, keepdims=keepdims)


@implements(np.nanprod)
def _nanprod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    return _replaced(a, 1).prod(axis=axis, dtype=dtype, keepdims=keepdims)


@implements(np.nancumsum)
def _nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _replaced(a, 0).cumsum(axis=axis, dtype=dtype)


def _unless_all_nan(result: Any, x: Any, axis: Any, keepdims: Any) -> Any:
    if x.dtype.kind != "f":
        return result
    return pick(np.isnan(x).all(axis=axis, keepdims=keepdims), np.nan, result)


@implements(np.nanmax)
def _nanmax(a: Any, axis: Any = None, keepdims: Any = False) -> Any:
    x = as_tensor(a)
    return _unless_all_nan(_replaced(x, -np.inf).max(axis=axis, keepdims=keepdims), x, axis, keepdims)


@implements(np.nanmin)
def _nanmin(a: Any, axis: Any = None, keepdims: Any = False) -> Any:
    x = as_tensor(a)
    return _unless_all_nan(_replaced(x, np.inf).min(axis=axis, keepdims=keepdims), x, axis, keepdims)


def _with_candidates(a: Any, axis: Any, stand_in: float) -> Any:
    x: Any = as_tensor(a)
    if x.dtype.kind == "f":
        check(~np.isnan(x).all(axis=axis).any() | (x.size == 0), ValueError, "All-NaN slice encountered")
    return _replaced(x, stand_in)


@implements(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _with_candidates(a, axis, -np.inf).argmax(axis=axis, keepdims=keepdims)


@implements(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _with_candidates(a, axis, np.inf).argmin(axis=axis, keepdims=keepdims)


def _count(x: Any, axis: Any, keepdims: Any) -> Any:
    return (~np.isnan(x)).sum(axis=axis, keepdims=keepdims)


@implements(np.nanmean)
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    x = as_tensor(a)
    if x.dtype.kind != "f":
        return x.mean(axis=axis, dtype=dtype, keepdims=keepdims)
    if dtype is not None and as_dtype(dtype).kind != "f":
        raise TypeError("If a is inexact, then dtype must be inexact")
    total = _nansum(x, axis, dtype, keepdims)
    return cast(total / _count(x, axis, keepdims), total.dtype)


@implements(np.nanvar)
def _nanvar(a: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    x = as_tensor(a)
    if x.dtype.kind != "f":
        return x.var(axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims)
    deviations = pick(np.isnan(x), 0, cast(x - _nanmean(x, axis, dtype, True), x.dtype))
    total = (deviations * deviations).sum(axis=axis, dtype=dtype, keepdims=keepdims)
    freedom = _count(x, axis, keepdims) - ddof
    return pick(freedom > 0, cast(total / freedom, total.dtype), np.nan)


@implements(np.nanstd)
def _nanstd(a: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    variance = _nanvar(a, axis, dtype, ddof, keepdims)
    if variance.dtype.kind == "f":
        return root_of_variance(variance)
    return cast(np.sqrt(variance), variance.dtype)
