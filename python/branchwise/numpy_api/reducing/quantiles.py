"""Medians, quantiles and percentiles. `overwrite_input` allows a change that these have no need of."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import INT64, DType, RealArray
from branchwise.core.numbers import type_of
from branchwise.core.operands import check, require
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays.sorting import take_along_axis
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Operand, Size
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of

_ROUNDINGS = {"lower": tnp.floor, "higher": tnp.ceil, "nearest": tnp.rint}
# Hyndman and Fan's plotting positions: sample k of n lies at (k - alpha) / (n + 1 - alpha - beta).
_ALPHA_AND_BETA = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _samples(x: Tensor, axis: Axes) -> tuple[Tensor, tuple[int, ...]]:
    """Return the samples of each result along the last axis, and the axes that they came from."""
    axes = convert.as_axes(axis, x.ndim)
    samples = composing.merged_last(x, axes)
    if axis is not None and len(axes) != 1:
        check(convert.size_product(samples.shape[:-1]) != 0, ValueError, "cannot reshape array of size 0")
    return samples, axes


def _ranked(samples: Tensor, *ranks: Tensor) -> list[Tensor]:
    """Return the samples that sorting would put at each array of ranks. It sorts no further than that needs.

    The ranks are a vector for all rows, or else have a row for each.
    """
    ordered = composing.run_op("sort", samples, tnp.concatenate([composing.flat(each) for each in ranks]))
    return [ordered[..., each] if each.ndim == 1 else take_along_axis(ordered, each) for each in ranks]


def _has_nan(samples: Tensor, *, keepdims: bool = False) -> Tensor:
    return tnp.isnan(samples).any(axis=-1, keepdims=keepdims)


@implements(np.median)
def _median(
    a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    samples, axes = _samples(as_tensor(a), axis)
    count = samples.shape[-1]
    lower, upper = (count - 1) // 2, count // 2
    ordered = composing.run_op("sort", samples, as_tensor([lower, upper]))
    result = ordered[..., lower : upper + 1].mean(axis=-1)
    if samples.dtype.kind in "fc":
        result = composing.pick(_has_nan(samples), np.nan, result)
    return composing.with_kept_axes(result, axes) if keepdims else result


@implements(np.nanmedian)
def _nanmedian(
    a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    samples, axes = _samples(composing.inexact(a), axis)
    count = (~tnp.isnan(samples)).sum(axis=-1, keepdims=True)
    samples = tnp.concatenate([samples, tnp.full_like(count, np.nan, samples.dtype)], -1)  # For empty slices.
    lower, upper = _ranked(samples, (count - 1) // 2, count // 2)
    result = composing.pick(count % 2 == 1, lower, (lower + upper) / 2).sum(axis=-1)
    return composing.with_kept_axes(result, axes) if keepdims else result


def _register_quantiles(function: Callable[..., RealArray], whole: int, *, skips_nan: bool) -> None:
    @implements(function)
    def quantiles(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        x, q = as_tensor(a), convert.as_operand(q)
        fractions = as_tensor(q) if whole == 1 else as_tensor(q) / whole
        message = f"{'Quantiles' if whole == 1 else 'Percentiles'} must be in the range [0, {whole}]"
        check(((fractions >= 0) & (fractions <= 1)).all(), ValueError, message)
        dtype = _result_dtype(function, x, q, method)
        if skips_nan:
            require(
                x.size > 0, f"`np.{function.__name__}` of an empty array has another shape. Test for that."
            )
        samples, axes = _samples(x, axis)
        result = _quantiles(samples, composing.flat(fractions), method, dtype, skips_nan=skips_nan)
        result = convert.copied(composing.last_moved_to(cast(result, dtype), 0))
        result = result.reshape((*fractions.shape, *samples.shape[:-1]))
        if keepdims:
            return composing.with_kept_axes(result, [fractions.ndim + position for position in axes])
        return result if result.ndim else result[()]


_register_quantiles(np.quantile, 1, skips_nan=False)
_register_quantiles(np.percentile, 100, skips_nan=False)
_register_quantiles(np.nanquantile, 1, skips_nan=True)
_register_quantiles(np.nanpercentile, 100, skips_nan=True)


def _result_dtype(function: Callable[..., RealArray], x: Tensor, q: Operand, method: str) -> DType:
    """Ask NumPy, whose rules here change from release to release."""
    stand_in = np.zeros((1,) * q.ndim, q.dtype) if isinstance(q, Tensor) else type_of(q)(0)
    dtype: DType = convert.ask_numpy(function, np.zeros(2, x.dtype), stand_in, method=method).dtype
    return dtype


def _quantiles(samples: Tensor, fractions: Tensor, method: str, dtype: DType, *, skips_nan: bool) -> Tensor:
    """Return the quantiles of the samples, along the last axis."""
    is_whole, may_have_nan = fractions.dtype.kind != "f", samples.dtype.kind == "f"
    fractions = composing.inexact(fractions)
    count: Size | Tensor = samples.shape[-1]
    size = count
    if skips_nan and may_have_nan:  # A slice that has only NaN gets its first sample.
        count = tnp.maximum((~tnp.isnan(samples)).sum(axis=-1, keepdims=True), 1)
        size = cast(count, fractions.dtype)
    places = _places(fractions, size, method)
    if method in (*_ROUNDINGS, "inverted_cdf", "closest_observation") or (is_whole and method == "linear"):
        (result,) = _ranked(samples, tnp.maximum(cast(places, INT64), 0))
    else:
        result = _interpolated(samples, places, count - 1, method, dtype)
    if may_have_nan and not skips_nan:
        return composing.pick(_has_nan(samples, keepdims=True), np.nan, result)
    return result


def _places(fractions: Tensor, size: Size | Tensor, method: str) -> Tensor:
    """Return where the quantiles lie among the samples, counting from zero."""
    if method in _ALPHA_AND_BETA:
        alpha, beta = _ALPHA_AND_BETA[method]
        return fractions * size + (fractions * (1 - alpha - beta) + alpha) - 1
    if method == "closest_observation":  # A tie goes to the even one, counting from one.
        return tnp.rint(fractions * size) - 1
    if method.endswith("inverted_cdf"):
        places = fractions * size - 1
        return tnp.ceil(places) if method == "inverted_cdf" else places
    places = fractions * (size - 1)
    return _ROUNDINGS[method](places) if method in _ROUNDINGS else places


def _interpolated(samples: Tensor, places: Tensor, last: Size | Tensor, method: str, dtype: DType) -> Tensor:
    whole = tnp.floor(places)
    weight = places - whole
    if method in ("midpoint", "averaged_inverted_cdf"):
        at_sample, between = (0.0, 0.5) if method == "midpoint" else (0.5, 1.0)
        weight = composing.pick(weight == 0, at_sample, between)
    weight, before = cast(weight, dtype), cast(whole, INT64)
    ranks = [tnp.minimum(tnp.maximum(at, 0), last) for at in (before, before + 1)]
    lower, upper = _ranked(samples, *ranks)
    gap = upper - lower
    # Starting from the nearer sample keeps the result monotonic, and exact at both ends.
    result = composing.pick(weight < 0.5, lower + gap * weight, upper - gap * (1 - weight))
    if method != "linear" or not is_differentiated(result):
        return result
    # The last sample has no gap above it, so its slope by `q` is that of the gap below.
    gap_below = lower - _ranked(samples, tnp.maximum(before - 1, 0))[0]
    rise = composing.pick(before == last, gap_below * weight, 0)
    return with_derivatives_of(result, result + rise)
