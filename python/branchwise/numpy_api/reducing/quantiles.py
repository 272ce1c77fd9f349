"""Medians, quantiles and percentiles."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import INT64, DType, RealArray
from branchwise.core.numbers import type_of
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays.sorting import take_along_axis
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Operand
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of

_ROUNDINGS = {"lower": tnp.floor, "higher": tnp.ceil, "nearest": tnp.rint}
_METHODS = ("linear", "midpoint", *_ROUNDINGS)


def _sorted_samples(x: Tensor, axis: Axes) -> tuple[Tensor, tuple[int, ...]]:
    """Return the samples of each result, sorted along the last axis, and the axes that they came from."""
    axes = convert.as_axes(axis, x.ndim)
    samples = composing.merged_last(x, axes)
    if axis is not None and len(axes) != 1:
        check(convert.size_product(samples.shape[:-1]) != 0, ValueError, "cannot reshape array of size 0")
    return composing.run_op("sort", samples), axes


@implements(np.median)
def _median(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    samples, axes = _sorted_samples(as_tensor(a), axis)
    count = samples.shape[-1]
    result = samples[..., (count - 1) // 2 : count // 2 + 1].mean(axis=-1)
    if samples.dtype.kind == "f":
        result = composing.pick(tnp.isnan(samples[..., -1:]).any(axis=-1), np.nan, result)
    return composing.with_kept_axes(result, axes) if keepdims else result


@implements(np.nanmedian)
def _nanmedian(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    samples, axes = _sorted_samples(composing.inexact(a), axis)
    count = (~tnp.isnan(samples)).sum(axis=-1, keepdims=True)
    samples = tnp.concatenate([samples, tnp.full_like(count, np.nan, samples.dtype)], -1)  # For empty slices.
    lower, upper = (take_along_axis(samples, place) for place in ((count - 1) // 2, count // 2))
    result = composing.pick(count % 2 == 1, lower, (lower + upper) / 2).sum(axis=-1)
    return composing.with_kept_axes(result, axes) if keepdims else result


@implements(np.quantile)
def _quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    x, q = as_tensor(a), convert.as_operand(q)
    fractions = as_tensor(q)
    check(((fractions >= 0) & (fractions <= 1)).all(), ValueError, "Quantiles must be in the range [0, 1]")
    return _quantiles(x, fractions, axis, method, keepdims, _result_dtype(np.quantile, x, q, method))


@implements(np.percentile)
def _percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    x, q = as_tensor(a), convert.as_operand(q)
    fractions = as_tensor(q) / 100
    check(
        ((fractions >= 0) & (fractions <= 1)).all(), ValueError, "Percentiles must be in the range [0, 100]"
    )
    return _quantiles(x, fractions, axis, method, keepdims, _result_dtype(np.percentile, x, q, method))


def _result_dtype(function: Callable[..., RealArray], x: Tensor, q: Operand, method: str) -> DType:
    """Ask NumPy, whose rules here change from release to release."""
    stand_in = np.zeros((1,) * q.ndim, q.dtype) if isinstance(q, Tensor) else type_of(q)(0)
    dtype: DType = convert.ask_numpy(function, np.zeros(2, x.dtype), stand_in, method=method).dtype
    if method not in _METHODS:
        raise unsupported(f"the quantile method {method!r} (the methods are {', '.join(_METHODS)})")
    return dtype


def _quantiles(x: Tensor, fractions: Tensor, axis: Axes, method: str, keepdims: bool, dtype: DType) -> Tensor:
    samples, axes = _sorted_samples(x, axis)
    last = samples.shape[-1] - 1
    is_whole = fractions.dtype.kind != "f"
    places = (cast(composing.flat(fractions), INT64) if is_whole else composing.flat(fractions)) * last
    if method in _ROUNDINGS or (is_whole and method == "linear"):
        result = samples[..., places if is_whole else cast(_ROUNDINGS[method](places), INT64)]
    else:
        result = _interpolated(samples, composing.inexact(places), method, dtype)
    if samples.dtype.kind == "f":
        result = composing.pick(tnp.isnan(samples[..., -1, None]), np.nan, result)
    result = convert.copied(composing.last_moved_to(cast(result, dtype), 0))
    result = result.reshape((*fractions.shape, *samples.shape[:-1]))
    if keepdims:
        return composing.with_kept_axes(result, [fractions.ndim + position for position in axes])
    return result if result.ndim else result[()]


def _interpolated(samples: Tensor, places: Tensor, method: str, dtype: DType) -> Tensor:
    whole = tnp.floor(places)
    weight = cast(places - whole if method == "linear" else (places != whole) * 0.5, dtype)
    before = cast(whole, INT64)
    lower, upper = samples[..., before], samples[..., tnp.minimum(before + 1, samples.shape[-1] - 1)]
    gap = upper - lower
    # Starting from the nearer sample keeps the result monotonic, and exact at both ends.
    result = composing.pick(weight < 0.5, lower + gap * weight, upper - gap * (1 - weight))
    if method != "linear" or not is_differentiated(result):
        return result
    # The last sample has no gap above it, so its slope by `q` is that of the gap below.
    gap_below = lower - samples[..., tnp.maximum(before - 1, 0)]
    rise = composing.pick(before == samples.shape[-1] - 1, gap_below * weight, 0)
    return with_derivatives_of(result, result + rise)
