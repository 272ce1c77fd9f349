"""Weighted averages, covariances and histograms."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import BOOL, FLOAT64, INT64
from branchwise.core.operands import check, lift, require
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays.creation import evenly_spaced
from branchwise.numpy_api.arrays.diagonals import diagonal
from branchwise.numpy_api.arrays.sorting import searchsorted
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, DTypeLike, IntLike, Operand, Size
from branchwise.numpy_api.common.registry import check_casting
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of


@implements(np.ptp)
def _ptp(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(a)
    return x.max(axis=axis, keepdims=keepdims) - x.min(axis=axis, keepdims=keepdims)


@implements(np.average)
def _average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    x = as_tensor(a)
    axes = convert.as_axes(axis, x.ndim, "axis")
    if weights is None:
        mean = x.mean(axis=axes, keepdims=keepdims)
        check(mean.size != 0, ZeroDivisionError, "division by zero")
        total = as_tensor(convert.size_product(x.shape[position] for position in axes), mean.dtype)
    else:
        weights = _aligned_weights(as_tensor(weights), x, None if axis is None else axes)
        dtype = convert.result_dtype(x, weights, *([] if x.dtype.kind in "fc" else [FLOAT64]))
        total = weights.sum(axis=axes, dtype=dtype, keepdims=keepdims)
        check((total != 0).all(), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = (cast(x, dtype) * cast(weights, dtype)).sum(axis=axes, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, tnp.broadcast_to(total, mean.shape) if mean.ndim else total


def _aligned_weights(weights: Tensor, x: Tensor, axes: tuple[int, ...] | None) -> Tensor:
    """Return weights of the shape of `x`, or of the shape of its reduced axes, ready to broadcast."""
    fits_whole = composing.same_shape(weights.shape, x.shape)
    if axes is None:
        check(fits_whole, TypeError, "Axis must be specified when shapes of a and weights differ.")
        return weights
    message = "Shape of weights must be consistent with shape of a along specified axis."
    if weights.ndim == x.ndim and (fits_whole is not False or len(axes) < x.ndim):
        check(fits_whole, ValueError, message)
        return weights
    check(composing.same_shape(weights.shape, [x.shape[axis] for axis in axes]), ValueError, message)
    weights = composing.permuted(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return composing.with_kept_axes(weights, [axis for axis in range(x.ndim) if axis not in axes])


@implements(np.cov)
def _cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: IntLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    samples = [as_tensor(item) for item in (m, y) if item is not None]
    dtype = convert.result_dtype(FLOAT64, *samples) if dtype is None else convert.as_dtype(dtype)
    if dtype.kind not in "fc":
        raise unsupported("a covariance in a dtype that is not a float", "Leave `dtype` out.")
    x = _variables(as_tensor(m, dtype), "m", rowvar)
    if not convert.fixed_index(x.shape[0]):
        return composing.filled((0, 0), 0, FLOAT64)
    if y is not None:
        x = tnp.concatenate([x, _variables(as_tensor(y, dtype), "y", rowvar)])
    freedom = composing.larger(x.shape[1] - (int(not bias) if ddof is None else convert.as_index(ddof)), 0)
    centered = x - x.mean(axis=1, keepdims=True)
    result = cast(centered @ composing.conjugated(centered).T * (1 / as_tensor(freedom)), dtype)
    return result.reshape(()) if convert.fixed_index(x.shape[0]) == 1 else result


def _variables(x: Tensor, name: str, rowvar: bool) -> Tensor:
    """Return a matrix with one variable in each row."""
    if x.ndim > 2:
        raise ValueError(f"{name} has more than 2 dimensions")
    if rowvar or x.ndim < 2:
        return composing.with_rank(x, 2)
    if x.dims[0] == 1:
        raise unsupported(
            "a covariance of one observation with `rowvar=False`", "Transpose the data instead."
        )
    return x.T


@implements(np.corrcoef)
def _corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> Tensor:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = tnp.sqrt(diagonal(covariance).real)
    ratios = covariance / spread[:, None] / spread
    clipped = composing.by_parts(lambda part: tnp.clip(part, -1, 1), ratios)
    # That only undoes rounding, so it must not flatten the derivatives.
    return with_derivatives_of(clipped, ratios) if is_differentiated(ratios) else clipped


@implements(np.bincount)
def _bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: IntLike = 0) -> Tensor:
    x = lift(x)
    slots = as_tensor(x) if isinstance(x, Tensor) or x else as_tensor(x, INT64)
    convert.ask_numpy(np.bincount, np.zeros((1,) * slots.ndim, slots.dtype))  # Checks the rank and the dtype.
    is_unsigned = slots.dtype.kind in "bu" and slots.dtype.itemsize < INT64.itemsize
    slots, minlength = cast(slots, INT64), convert.as_index(minlength)
    check(minlength >= 0, ValueError, "'minlength' must not be negative")
    if slots.dims == (0,):
        return composing.filled((minlength,), 0, INT64)
    check(
        is_unsigned or slots.min(initial=0) >= 0, ValueError, "'list' argument must have no negative elements"
    )
    if weights is not None:
        check_casting(as_tensor(weights).dtype, FLOAT64, "safe")
    amounts = as_tensor(1) if weights is None else as_tensor(weights, FLOAT64)
    if weights is not None:
        message = "The weights and list don't have the same length."
        check(composing.same_shape(amounts.shape, slots.shape), ValueError, message)
        composing.refuse_if_empty(slots.shape[0], "the array that `np.bincount` weighs")
    length = composing.larger(convert.as_index(slots.max(initial=-1)) + 1, minlength)
    return composing.totals_by_slot(length, slots, amounts)


@implements(np.histogram, views=True)
def _histogram(
    a: ArrayLike,
    bins: ArrayLike | str = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor]:
    x = as_tensor(a)
    if weights is not None:
        weights = as_tensor(weights)
        message = "weights should have the same shape as a."
        check(composing.same_shape(weights.shape, x.shape), ValueError, message)
        weights = composing.flat(weights)
    x = composing.flat(cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x)
    if isinstance(bins, str):
        raise unsupported("a histogram whose `bins` names an estimator", "Pass a count, or the edges.")
    edges = as_tensor(bins)
    if "c" in (x.dtype.kind, edges.dtype.kind):
        raise unsupported("a histogram of complex numbers", "Pass `.real`, `abs` or `np.angle` of them.")
    if edges.ndim > 1:
        raise ValueError("`bins` must be 1d, when an array")
    if edges.ndim:
        check(
            ~(edges[:-1] > edges[1:]).any(), ValueError, "`bins` must increase monotonically, when an array"
        )
        counts = _counts_between(x, edges, weights)
    else:
        edges = _even_edges(x, convert.as_index(bins), range)
        counts = _counts_by_searching(x, edges, weights)
    if density:
        counts = counts / tnp.diff(edges).astype(FLOAT64) / counts.sum()
    return counts, edges


def _even_edges(x: Tensor, count: Size, limits: ArrayLike | None) -> Tensor:
    check(count >= 1, ValueError, "`bins` must be positive, when an integer")
    if limits is None:
        low, high = _extremes(x)
    else:
        limits = [convert.as_operand(limit) for limit in lift(limits)]
        if len(limits) != 2:
            raise ValueError(f"`range` must have 2 values, but has {len(limits)}")
        low, high = limits
        check(~as_tensor(low > high), ValueError, "max must be larger than min in range parameter.")
    message = ("autodetected" if limits is None else "supplied") + " range of [{}, {}] is not finite"
    check(tnp.isfinite(as_tensor(low)) & tnp.isfinite(as_tensor(high)), ValueError, message, low, high)
    dtype = convert.result_dtype(low, high, x)
    dtype = dtype if dtype.kind == "f" else FLOAT64
    margin = (low == high) * 0.5
    if isinstance(margin, Tensor):
        margin = cast(margin, convert.result_dtype(low, high, 0.5))
    edges = cast(evenly_spaced(low - margin, high + margin, count + 1, True)[0], dtype)
    message = "Too many bins for data range. Cannot create {} finite-sized bins."
    check(~(edges[:-1] >= edges[1:]).any(), ValueError, message, count)
    return edges


def _extremes(x: Tensor) -> tuple[Operand, Operand]:
    """Return the least and the greatest item, or 0 and 1 if there are none."""
    if x.dims == (0,):
        return 0, 1
    if x.dims[0] < 0:
        x = tnp.concatenate([x, as_tensor([0, 1], x.dtype)[: 2 * (x.size == 0)]])
    return x.min(), x.max()


def _counts_by_searching(x: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
    """Compare each value with the edges as floats."""
    dtype = convert.result_dtype(x, edges, np.dtype(np.float32))
    operands = cast(x, dtype), cast(edges, dtype)
    if weights is None:
        return composing.run_op("histogram", *operands)
    amounts = cast(weights, convert.result_dtype(weights, FLOAT64))
    totals = composing.by_parts(lambda part: composing.run_op("histogram", *operands, part), amounts)
    return cast(totals, weights.dtype)


def _counts_between(x: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
    """NumPy takes differences of running totals here, so one weight that is not finite spoils later bins."""
    outgrows_floats = convert.result_dtype(x, edges).kind != "f" and x.dtype.itemsize == FLOAT64.itemsize
    if weights is not None or outgrows_floats:
        return _counts_by_sorting(x, edges, weights)
    is_nan = tnp.isnan(edges)
    require(~(is_nan[:-1] & ~is_nan[1:]).any(), "an edge of this histogram is NaN. Leave it out.")
    return _counts_by_searching(x, edges, None)


def _counts_by_sorting(x: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
    ordered = composing.run_op("sort", x)
    below = tnp.concatenate([searchsorted(ordered, edges[:-1]), searchsorted(ordered, edges[-1:], "right")])
    if weights is None:
        return tnp.diff(below)
    running = weights[composing.run_op("argsort", x)].cumsum(dtype=weights.dtype)
    return tnp.diff(tnp.concatenate([composing.filled((1,), 0, weights.dtype), running])[below])
