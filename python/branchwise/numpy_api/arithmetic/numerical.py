"""Differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math

import numpy as np
from numpy._core import multiarray

from branchwise.base.dtypes import BOOL, COMPLEX128, FLOAT64, INT64
from branchwise.core.numbers import Boolean, is_number
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays.sorting import searchsorted
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import UNSET, ArrayLike, Axes, IntLike, Operand, Size, Unset
from branchwise.numpy_api.common.registry import check_casting
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of

_SINC_TERMS = 12  # Enough for float64 below an angle of 1.


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[composing.along(axis, slice(start, stop))]


@implements(np.diff, views=True)
def _diff(
    a: ArrayLike,
    n: IntLike = 1,
    axis: IntLike = -1,
    prepend: ArrayLike | Unset = UNSET,
    append: ArrayLike | Unset = UNSET,
) -> ArrayLike:
    order = convert.fixed_index(n)
    if not order:
        return a
    if order < 0:
        raise ValueError(f"order must be non-negative but got {order}")
    x = as_tensor(a)
    if not x.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = convert.as_axis(axis, x.ndim)
    if prepend is not UNSET or append is not UNSET:
        end_shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [as_tensor(part) for part in (prepend, x, append) if part is not UNSET]
        x = tnp.concatenate(
            [part if part.ndim else tnp.broadcast_to(part, end_shape) for part in parts], axis
        )
    difference = tnp.not_equal if x.dtype == BOOL else tnp.subtract
    for _ in range(order):
        x = difference(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x


@implements(np.gradient)
def _gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: IntLike = 1
) -> Tensor | tuple[Tensor, ...]:
    x = as_tensor(f)
    x = x if x.dtype == BOOL else composing.inexact(x)
    axes = convert.as_axes(axis, x.ndim)
    spacings = [convert.as_operand(spacing) for spacing in varargs] or [1.0]
    if len(spacings) == 1 and not as_tensor(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if any(as_tensor(spacing).ndim for spacing in spacings):
        raise unsupported("`numpy.gradient` with coordinates", "Pass the distance between samples.")
    order = convert.fixed_index(edge_order)
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [_slope(x, position, step, order) for position, step in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(x: Tensor, axis: int, step: Operand, edge_order: int) -> Tensor:
    message = (
        "Shape of array too small to calculate a numerical gradient, "
        "at least (edge_order + 1) elements are required."
    )
    check(x.shape[axis] > edge_order, ValueError, message)
    result = composing.filled(x.shape, 0, convert.result_dtype(x, 1.0), like=x)
    central = (_part(x, axis, 2, None) - _part(x, axis, None, -2)) / (2.0 * step)
    result[composing.along(axis, slice(1, -1))] = central
    for end, inward in ((0, 1), (-1, -1)):
        edge, near = x[composing.along(axis, end)], x[composing.along(axis, end + inward)]
        if edge_order == 1:
            rise = near - edge
        else:
            rise = 2.0 * near - 1.5 * edge - 0.5 * x[composing.along(axis, end + 2 * inward)]
        result[composing.along(axis, end)] = inward * rise / step
    return result


@implements(np.trapezoid)
def _trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: IntLike = -1) -> Tensor:
    heights, axis = as_tensor(y), convert.fixed_index(axis)
    if x is None:
        widths = convert.as_operand(dx)
    else:
        widths = as_tensor(_diff(x, axis=-1 if as_tensor(x).ndim == 1 else axis))
    if not -heights.ndim <= axis < heights.ndim:
        raise IndexError("list assignment index out of range")
    position = axis % heights.ndim
    if x is not None and isinstance(widths, Tensor) and widths.ndim == 1:
        widths = composing.on_axis(widths, position, heights.ndim)
    sides = _part(heights, position, 1, None) + _part(heights, position, None, -1)
    return (widths * sides / 2.0).sum(axis=axis)


@implements(np.interp, multiarray.interp)  # With a period, the first is traced down to the second.
def _interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike | None = None, right: ArrayLike | None = None
) -> Tensor:
    x, knots = _as_real(x), _as_real(xp)
    if as_tensor(fp).dtype.kind != "c":
        return _interpolated(x, knots, as_tensor(fp, FLOAT64), left, right)
    given = [None if item is None else as_tensor(item, COMPLEX128) for item in (fp, left, right)]
    parts = [
        [None if item is None else composing.run_op(part, item) for item in given]
        for part in ("real", "imag")
    ]
    real, imag = (_interpolated(x, knots, as_tensor(levels), *ends) for levels, *ends in parts)
    return composing.run_op("complex", real, composing.pick(tnp.isnan(x) & (knots.size > 1), 0.0, imag))


def _as_real(values: ArrayLike) -> Tensor:
    x = as_tensor(values)
    if x.is_array:
        check_casting(x.dtype, FLOAT64, "safe")
    return as_tensor(values if is_number(values) else x, FLOAT64)


def _interpolated(
    x: Tensor, knots: Tensor, levels: Tensor, left: ArrayLike | None, right: ArrayLike | None
) -> Tensor:
    for table in (knots, levels):
        if table.ndim != 1:
            raise ValueError(f"object {'too deep' if table.ndim else 'of too small depth'} for desired array")
    count = knots.shape[0]
    check(convert.same_size(count, levels.shape[0]), ValueError, "fp and xp are not of the same length.")
    check(count > 0, ValueError, "array of sample points is empty")
    before = tnp.maximum(searchsorted(knots, x, "right") - 1, 0)
    after = tnp.minimum(before + 1, count - 1)
    x0, x1, y0, y1 = knots[before], knots[after], levels[before], levels[after]
    slope = (y1 - y0) / composing.pick(before == after, 1.0, x1 - x0)
    result = slope * (x - x0) + y0
    # An infinite level gives NaN from one end of its interval, but may not from the other.
    result = composing.pick(tnp.isnan(result), slope * (x - x1) + y1, result)
    result = composing.pick((tnp.isnan(result) & (y0 == y1)) | (x == x0), y0, result)
    if is_differentiated(result):  # A knot has the slope of the interval on its right, or of the last one.
        start = tnp.maximum(after - 1, 0)
        width = knots[after] - knots[start]
        fraction = (x - knots[start]) / composing.pick(width == 0, 1.0, width)
        line = (levels[after] - levels[start]) * fraction + levels[start]
        result = with_derivatives_of(result, composing.pick(width == 0, y0, line))
    result = composing.pick(x < knots[0], levels[0] if left is None else as_tensor(left, FLOAT64), result)
    result = composing.pick(x > knots[-1], levels[-1] if right is None else as_tensor(right, FLOAT64), result)
    return composing.pick(tnp.isnan(x) & (count > 1), x, result)


@implements(np.sinc)
def _sinc(x: ArrayLike) -> Tensor:
    angle = np.pi * as_tensor(x)
    safe = composing.pick(angle == 0, 1, angle)
    result = composing.pick(angle == 0, 1, tnp.sin(safe) / safe)
    if not is_differentiated(result):
        return result
    # The quotient's derivatives cancel near zero, and those of the series do not.
    is_near = abs(angle) < 1
    squared, series = tnp.square(composing.pick(is_near, angle, 0)), 0.0
    for term in reversed(range(_SINC_TERMS)):
        series = series * squared + (-1) ** term / math.factorial(2 * term + 1)
    return with_derivatives_of(result, composing.pick(is_near, series, result))


@implements(np.convolve)
def _convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    signal, kernel = (composing.with_rank(as_tensor(x), 1) for x in (a, v))
    signal, kernel = _signals(signal, kernel, mode)
    return _trimmed(signal, kernel[::-1], mode, False)


@implements(np.correlate)
def _correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    signal, kernel = _signals(as_tensor(a), as_tensor(v), mode)
    return _trimmed(signal, composing.conjugated(kernel), mode, kernel.shape[0] > signal.shape[0])


def _signals(signal: Tensor, kernel: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    convert.ask_numpy(np.correlate, np.zeros((1,) * signal.ndim), np.zeros((1,) * kernel.ndim), mode)
    if mode not in ("full", "same", "valid", 0, 1, 2):
        raise unsupported(f"the mode {mode!r}", 'Pass "full", "same" or "valid".')
    check(signal.shape[0] > 0, ValueError, "a cannot be empty")
    check(kernel.shape[0] > 0, ValueError, "v cannot be empty")
    dtype = convert.result_dtype(signal, kernel)
    return cast(signal, dtype), cast(kernel, dtype)


def _trimmed(signal: Tensor, kernel: Tensor, mode: str, leans_right: Boolean) -> Tensor:
    """Return the part of the full correlation that `mode` asks for."""
    sizes = (signal.shape[0], kernel.shape[0])
    shorter, longer = composing.smaller(*sizes), composing.larger(*sizes)
    skipped: Size
    if mode in ("full", 2):
        skipped, count = 0, longer + shorter - 1
    elif mode in ("valid", 0):
        skipped, count = shorter - 1, longer - shorter + 1
    else:
        skipped, count = (shorter - 1 + leans_right) // 2, longer
    return _correlated(signal, kernel, skipped + 1 - kernel.shape[0], count)


def _correlated(signal: Tensor, kernel: Tensor, start: Size, count: Size) -> Tensor:
    """Apply the op `correlate`, which takes only floats and the wider signed integers, to any dtype."""
    dtype = signal.dtype
    if dtype.kind == "c":
        parts = [[composing.run_op(part, x) for part in ("real", "imag")] for x in (signal, kernel)]
        rr, ri, ir, ii = (_correlated(a, b, start, count) for a in parts[0] for b in parts[1])
        return composing.run_op("complex", rr - ii, ri + ir)
    if dtype.kind != "f":  # Sums wrap to the same low bits, and a count of true products cannot wrap.
        working = INT64 if dtype.itemsize == 8 or dtype == BOOL else np.dtype(np.int32)
        signal, kernel = cast(signal, working), cast(kernel, working)
    return cast(composing.run_op("correlate", signal, kernel, as_tensor(start), as_tensor(count)), dtype)
