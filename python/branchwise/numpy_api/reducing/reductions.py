"""Sums, products, extremes and moments along axes, and their running totals."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from branchwise.core.context import checked_dtype, current
from branchwise.core.numbers import Number
from branchwise.core.storage import Layout
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic.ufuncs import as_mask
from branchwise.numpy_api.arrays import creation, shapes
from branchwise.numpy_api.arrays.indexing import as_element
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import (
    UNSET,
    ArrayLike,
    Axes,
    Axis,
    DTypeLike,
    Operand,
    Size,
    Unset,
)
from branchwise.numpy_api.common.surrogates import held, is_differentiated, substitute

# For each ufunc that the engine can fold: its reduction op, and its number as a combiner.
FOLDS: dict[np.ufunc, tuple[str, int]] = {
    np.add: ("reduce_sum", 1),
    np.multiply: ("reduce_prod", 2),
    np.maximum: ("reduce_max", 3),
    np.minimum: ("reduce_min", 4),
    np.logical_or: ("reduce_sum", 1),
    np.logical_and: ("reduce_prod", 2),
}


@functools.cache
def fold_dtype(ufunc: np.ufunc, source: DType, requested: DType | None) -> DType:
    """Return the dtype in which NumPy reduces or accumulates."""
    return checked_dtype(convert.ask_numpy(ufunc.reduce, np.zeros(1, source), dtype=requested).dtype)


def _folded_input(ufunc: np.ufunc, a: Tensor, dtype: DTypeLike) -> Value:
    dtype = fold_dtype(ufunc, a.dtype, None if dtype is None else convert.as_dtype(dtype))
    return current().cast(a.value, dtype)


def reduce(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: ArrayLike | Unset | None = UNSET,
    where: ArrayLike = True,
) -> Tensor:
    """Return `ufunc.reduce(a, ...)` for a ufunc of `FOLDS`."""
    trace = current()
    a, mask = as_tensor(a), as_mask(where)
    axes = shapes.reduced_axes(axis, a.ndim)
    value = _folded_input(ufunc, a, dtype)
    name = FOLDS[ufunc][0]
    if initial is None and ufunc.identity is not None:
        raise unsupported("`initial=None`", "Leave `initial` out.")
    start = None if initial is UNSET or initial is None else as_element(initial, value.dtype)
    neutral = start if ufunc.identity is None else trace.constant(ufunc.identity, value.dtype)
    if mask is not None:
        if neutral is None:
            raise ValueError(
                f"reduction operation '{ufunc.__name__}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        value = op("where", shapes.broadcast_to(mask, a.shape).value, value, neutral)
    if start is not None and ufunc.identity is None:
        value = _padded_if_empty(value, axes, start)
    if axes and value.dtype == FLOAT16 and ufunc is np.add:
        total = _float16_sum(Tensor.array(value), axes, a.layout)
        value = (composing.with_kept_axes(total, axes) if keepdims else total).value
    elif axes:
        value = trace.emit(name, (value,), (bool(keepdims), *axes))
    if start is not None:
        value = op({"reduce_sum": "add", "reduce_prod": "multiply"}.get(name, ufunc.__name__), value, start)
    result = Tensor.of(value)
    return result if axes else convert.copied(result)


def _float16_sum(x: Tensor, axes: tuple[int, ...], layout: int) -> Tensor:
    """Add as NumPy does in C order: in float32 along the last axes, and rounding each step along others."""
    wide = composing.run_op("reduce_sum", x, attrs=(False, *axes))
    last_kept = max((axis for axis, size in enumerate(x.dims) if axis not in axes and size != 1), default=-1)
    outer = [axis for axis in axes if axis < last_kept]
    if not outer or layout == Layout.UNKNOWN:
        return wide
    rows = composing.run_op("reduce_sum", x, attrs=(False, *axes[len(outer) :]))
    running = accumulate(np.add, composing.merged_last(rows, outer), -1)
    result = composing.run_op("reduce_sum", running[..., -1:], attrs=(False, running.ndim - 1))
    trace = current()
    for matrix in trace.matrix_inputs if layout == Layout.C_IF_INPUTS_ARE else ():
        result = composing.pick(Tensor(trace.emit("is_c_ordered", (matrix,))), result, wide)
    return result


def _padded_if_empty(value: Value, axes: tuple[int, ...], padding: Value) -> Value:
    """Lengthen each of these axes that may have no elements, since an extreme of nothing is an error."""
    for axis in axes:
        if value.shape[axis] <= 0:
            tensor = Tensor.array(value)
            sizes = (*tensor.shape[:axis], 1, *tensor.shape[axis + 1 :])
            value = as_tensor(tnp.concatenate([tensor, creation.full(sizes, Tensor(padding))], axis)).value
    return value


def _extreme(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    keepdims: bool = False,
    initial: ArrayLike | Unset = UNSET,
    where: ArrayLike = True,
) -> Tensor:
    return reduce(ufunc, a, axis, None, keepdims, initial, where)


def _logical(
    ufunc: np.ufunc, a: ArrayLike, axis: Axes = None, keepdims: bool = False, *, where: ArrayLike = True
) -> Tensor:
    return reduce(ufunc, a, axis, None, keepdims, where=where)


sum_ = functools.partial(reduce, np.add)
implements(np.sum, method="sum")(sum_)
implements(np.prod, method="prod")(functools.partial(reduce, np.multiply))
implements(np.max, np.amax, method="max")(functools.partial(_extreme, np.maximum))
implements(np.min, np.amin, method="min")(functools.partial(_extreme, np.minimum))
implements(np.any, method="any")(functools.partial(_logical, np.logical_or))
implements(np.all, method="all")(functools.partial(_logical, np.logical_and))


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor | Number:
    """Return `np.count_nonzero(a, ...)`."""
    count = sum_(as_tensor(as_tensor(a), BOOL), axis, INT64, keepdims)
    # Before NumPy 2.3.
    is_python_int = axis is None and not keepdims and isinstance(np.count_nonzero(0), int)
    return Number(count.value) if is_python_int else count


def _counted(a: Tensor, axis: Axes, keepdims: bool, where: ArrayLike) -> Tensor | Size:
    """Return how many elements each result of a reduction covers."""
    mask = as_mask(where)
    if mask is not None:
        return sum_(shapes.broadcast_to(mask, a.shape), axis, INT64, keepdims)
    axes = convert.as_axes(axis, a.ndim)
    return convert.size_product(size for place, size in enumerate(a.shape) if place in axes)


def _divided(total: Tensor, count: Operand) -> Tensor:
    """Divide, and keep the dtype of `total`."""
    trace = current()
    working = total.dtype if total.dtype.kind in "fc" and total.dtype != FLOAT16 else FLOAT64
    quotient = op("divide", trace.cast(total.value, working), convert.value_as(trace, count, working))
    return Tensor.of(trace.cast(quotient, total.dtype))


def _moment_dtype(a: Tensor, dtype: DTypeLike) -> DTypeLike:
    return FLOAT64 if dtype is None and a.dtype.kind not in "fc" else dtype


@implements(np.mean, method="mean")
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """Return `np.mean(a, ...)`."""
    a = as_tensor(a)
    if dtype is None and a.dtype == FLOAT16:
        return cast(_mean(a, axis, FLOAT32, keepdims, where), FLOAT16)
    return _mean(a, axis, _moment_dtype(a, dtype), keepdims, where)


def _mean(a: Tensor, axis: Axes, dtype: DTypeLike, keepdims: bool, where: ArrayLike) -> Tensor:
    count = _counted(a, axis, keepdims, where)
    return _divided(sum_(a, axis, dtype, keepdims, where=where), count)


@implements(np.var, method="var")
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    ddof: Operand = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: Operand | None = None,
) -> Tensor:
    """Return `np.var(a, ...)`."""
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    a = as_tensor(a)
    dtype = _moment_dtype(a, dtype)
    freedom = _counted(a, axis, keepdims, where)
    if type(ddof) is not int or ddof:
        freedom = tnp.maximum(as_tensor(freedom) - convert.as_operand(ddof), 0)
    center = _mean(a, axis, dtype, True, where) if mean is None else convert.as_operand(mean)
    return _divided(
        sum_(composing.squared_magnitude(a - center), axis, dtype, keepdims, where=where), freedom
    )


@implements(np.std, method="std")
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    ddof: Operand = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: Operand | None = None,
) -> Tensor:
    """Return `np.std(a, ...)`."""
    variance = var(a, axis, dtype, ddof, keepdims, where=where, mean=mean, correction=correction)
    if variance.dtype.kind not in "fc":
        raise unsupported("`std` in an integer dtype", "Use a float dtype, and convert the result.")
    return root_of_variance(variance)


def root_of_variance(variance: Tensor) -> Tensor:
    """Return the standard deviation."""
    root = op("sqrt", variance.value)
    if is_differentiated(variance):  # If the variance overflowed, the root's slope must be NaN and not zero.
        still = held(variance.value)
        root = substitute(root, op("sqrt", op("add", variance.value, op("subtract", still, still))))
    return Tensor.of(root)


def _arg_extreme(name: str, a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    a = as_tensor(a)
    source, along = shapes.along_one_axis(a, axis)
    result = Tensor.of(current().emit(name, (source.value,), (along,)))
    if keepdims and a.ndim:
        return shapes.with_new_axes(result, range(a.ndim) if axis is None else (along,))
    return result


implements(np.argmax, method="argmax")(functools.partial(_arg_extreme, "argmax"))
implements(np.argmin, method="argmin")(functools.partial(_arg_extreme, "argmin"))


def accumulate(ufunc: np.ufunc, a: ArrayLike, axis: Axis = None, dtype: DTypeLike = None) -> Tensor:
    """Return the running results of a ufunc of `FOLDS`."""
    a, axis = shapes.along_one_axis(a, axis)
    value = _folded_input(ufunc, a, dtype)
    return Tensor.array(current().emit("accumulate", (value,), (axis, FOLDS[ufunc][1])))


implements(np.cumsum, method="cumsum", creates=True)(functools.partial(accumulate, np.add))
implements(np.cumprod, method="cumprod", creates=True)(functools.partial(accumulate, np.multiply))


def _register_cumulative(function: Callable[..., object], ufunc: np.ufunc) -> None:
    @implements(function, creates=True)
    def cumulative(
        x: ArrayLike, *, axis: Axis = None, dtype: DTypeLike = None, include_initial: bool = False
    ) -> Tensor:
        x = shapes.at_least(x, 1)
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        axis = convert.as_axis(0 if axis is None else axis, x.ndim)
        result = accumulate(ufunc, x, axis, dtype)
        if not include_initial:
            return result
        first = creation.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), ufunc.identity)
        return as_tensor(tnp.concatenate([cast(first, result.dtype), result], axis))


if hasattr(np, "cumulative_sum"):  # New in NumPy 2.1.
    _register_cumulative(np.cumulative_sum, np.add)
    _register_cumulative(np.cumulative_prod, np.multiply)
