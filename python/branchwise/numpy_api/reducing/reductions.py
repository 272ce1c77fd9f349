"""Sums, products, extremes and moments along axes, and their running forms."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, FLOAT64, INT64, DType
from branchwise.core.context import checked_dtype, current
from branchwise.core.numbers import Number
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic.ufuncs import as_mask
from branchwise.numpy_api.arrays import creation, shapes
from branchwise.numpy_api.arrays.indexing import as_element
from branchwise.numpy_api.common.convert import (
    as_axes,
    as_axis,
    as_dtype,
    as_operand,
    as_tensor,
    ask_numpy,
    cast,
    copied,
    size_product,
    unsupported,
    value_as,
)
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.registry import implements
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
_UNSET: Any = object()


@functools.cache
def fold_dtype(ufunc: np.ufunc, source: DType, requested: DType | None) -> DType:
    """Return the dtype in which NumPy reduces or accumulates."""
    return checked_dtype(ask_numpy(ufunc.reduce, np.zeros(1, source), dtype=requested).dtype)


def _folded_input(ufunc: np.ufunc, a: Tensor, dtype: Any) -> Value:
    dtype = fold_dtype(ufunc, a.dtype, None if dtype is None else as_dtype(dtype))
    return current().cast(a.value, dtype)


def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Tensor:
    """Return `ufunc.reduce(a, ...)` for a ufunc of `FOLDS`."""
    trace = current()
    a, mask = as_tensor(a), as_mask(where)
    axes = shapes.reduced_axes(axis, a.ndim)
    value = _folded_input(ufunc, a, dtype)
    name = FOLDS[ufunc][0]
    if initial is None and ufunc.identity is not None:
        raise unsupported("`initial=None`", "Leave `initial` out.")
    start = None if initial is _UNSET or initial is None else as_element(initial, value.dtype)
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
    if axes:
        value = trace.emit(name, (value,), (bool(keepdims), *axes))
    if start is not None:
        value = op({"reduce_sum": "add", "reduce_prod": "multiply"}.get(name, ufunc.__name__), value, start)
    result = Tensor.of(value)
    return result if axes else copied(result)


def _padded_if_empty(value: Value, axes: tuple[int, ...], padding: Value) -> Value:
    """Lengthen each of these axes that may have no elements, since an extreme of nothing is an error."""
    for axis in axes:
        if value.shape[axis] <= 0:
            tensor = Tensor.array(value)
            sizes = (*tensor.shape[:axis], 1, *tensor.shape[axis + 1 :])
            value = as_tensor(np.concatenate([tensor, creation.full(sizes, Tensor(padding))], axis)).value
    return value


@implements(np.sum, method="sum")
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Tensor:
    """Return `np.sum(a, ...)`."""
    return reduce(np.add, a, axis, dtype, keepdims, initial, where)


@implements(np.prod, method="prod")
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Tensor:
    """Return `np.prod(a, ...)`."""
    return reduce(np.multiply, a, axis, dtype, keepdims, initial, where)


@implements(np.max, np.amax, method="max")
def max_(a: Any, axis: Any = None, keepdims: Any = False, initial: Any = _UNSET, where: Any = True) -> Tensor:
    """Return `np.max(a, ...)`."""
    return reduce(np.maximum, a, axis, None, keepdims, initial, where)


@implements(np.min, np.amin, method="min")
def min_(a: Any, axis: Any = None, keepdims: Any = False, initial: Any = _UNSET, where: Any = True) -> Tensor:
    """Return `np.min(a, ...)`."""
    return reduce(np.minimum, a, axis, None, keepdims, initial, where)


@implements(np.any, method="any")
def any_(a: Any, axis: Any = None, keepdims: Any = False, *, where: Any = True) -> Tensor:
    """Return `np.any(a, ...)`."""
    return reduce(np.logical_or, a, axis, None, keepdims, where=where)


@implements(np.all, method="all")
def all_(a: Any, axis: Any = None, keepdims: Any = False, *, where: Any = True) -> Tensor:
    """Return `np.all(a, ...)`."""
    return reduce(np.logical_and, a, axis, None, keepdims, where=where)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """Return `np.count_nonzero(a, ...)`."""
    count = sum_(as_tensor(as_tensor(a), BOOL), axis, INT64, keepdims)
    is_python_int = (
        axis is None and not keepdims and isinstance(np.count_nonzero(0), int)
    )  # Before NumPy 2.3.
    return Number(count.value) if is_python_int else count


def _counted(a: Tensor, axis: Any, keepdims: Any, where: Any) -> Any:
    """Return how many elements each result of a reduction covers."""
    mask = as_mask(where)
    if mask is not None:
        return sum_(shapes.broadcast_to(mask, a.shape), axis, INT64, keepdims)
    axes = as_axes(axis, a.ndim)
    return size_product(size for place, size in enumerate(a.shape) if place in axes)


def _divided(total: Tensor, count: Any) -> Tensor:
    """Divide, and keep the dtype of `total`."""
    trace = current()
    working = total.dtype if total.dtype.kind == "f" else FLOAT64
    quotient = op("divide", trace.cast(total.value, working), value_as(trace, count, working))
    return Tensor.of(trace.cast(quotient, total.dtype))


def _moment_dtype(a: Tensor, dtype: Any) -> Any:
    return FLOAT64 if dtype is None and a.dtype.kind != "f" else dtype


@implements(np.mean, method="mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False, *, where: Any = True) -> Tensor:
    """Return `np.mean(a, ...)`."""
    a = as_tensor(a)
    count = _counted(a, axis, keepdims, where)
    return _divided(sum_(a, axis, _moment_dtype(a, dtype), keepdims, where=where), count)


_mean_of = mean  # `var` has a parameter of that name.


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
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
        freedom = np.maximum(as_tensor(freedom) - as_operand(ddof), 0)
    deviations = a - (_mean_of(a, axis, dtype, True, where=where) if mean is None else as_operand(mean))
    return _divided(sum_(deviations * deviations, axis, dtype, keepdims, where=where), freedom)


@implements(np.std, method="std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tensor:
    """Return `np.std(a, ...)`."""
    variance = var(a, axis, dtype, ddof, keepdims, where=where, mean=mean, correction=correction)
    if variance.dtype.kind != "f":
        raise unsupported("`std` in an integer dtype", "Use a float dtype, and convert the result.")
    return root_of_variance(variance)


def root_of_variance(variance: Tensor) -> Tensor:
    """Return the standard deviation."""
    root = op("sqrt", variance.value)
    if is_differentiated(variance):  # If the variance overflowed, the root's slope must be NaN and not zero.
        still = held(variance.value)
        root = substitute(root, op("sqrt", op("add", variance.value, op("subtract", still, still))))
    return Tensor.of(root)


def _along_one_axis(a: Any, axis: Any) -> tuple[Tensor, int]:
    """Return an array of rank one or more, and an axis of it. `None` means all elements in a row."""
    a = as_tensor(a)
    if axis is None or not a.ndim:
        a = shapes.flattened(a)
    return a, 0 if axis is None else as_axis(axis, a.ndim)


def _arg_extreme(name: str, a: Any, axis: Any, keepdims: Any) -> Tensor:
    a = as_tensor(a)
    source, along = _along_one_axis(a, axis)
    result = Tensor.of(current().emit(name, (source.value,), (along,)))
    if keepdims and a.ndim:
        return shapes.with_new_axes(result, range(a.ndim) if axis is None else (along,))
    return result


@implements(np.argmax, method="argmax")
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    """Return `np.argmax(a, axis)`."""
    return _arg_extreme("argmax", a, axis, keepdims)


@implements(np.argmin, method="argmin")
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    """Return `np.argmin(a, axis)`."""
    return _arg_extreme("argmin", a, axis, keepdims)


def accumulate(ufunc: np.ufunc, a: Any, axis: Any, dtype: Any) -> Tensor:
    """Return the running results of a ufunc of `FOLDS`."""
    a, axis = _along_one_axis(a, axis)
    value = _folded_input(ufunc, a, dtype)
    return Tensor.array(current().emit("accumulate", (value,), (axis, FOLDS[ufunc][1])))


@implements(np.cumsum, method="cumsum", creates=True)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Return `np.cumsum(a, axis)`."""
    return accumulate(np.add, a, axis, dtype)


@implements(np.cumprod, method="cumprod", creates=True)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """Return `np.cumprod(a, axis)`."""
    return accumulate(np.multiply, a, axis, dtype)


def _register_cumulative(function: Any, ufunc: np.ufunc) -> None:
    @implements(function, creates=True)
    def cumulative(x: Any, *, axis: Any = None, dtype: Any = None, include_initial: Any = False) -> Tensor:
        x = shapes.at_least(x, 1)
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        axis = as_axis(0 if axis is None else axis, x.ndim)
        result = accumulate(ufunc, x, axis, dtype)
        if not include_initial:
            return result
        first = creation.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), ufunc.identity)
        return as_tensor(np.concatenate([cast(first, result.dtype), result], axis))


if hasattr(np, "cumulative_sum"):  # New in NumPy 2.1.
    _register_cumulative(np.cumulative_sum, np.add)
    _register_cumulative(np.cumulative_prod, np.multiply)
