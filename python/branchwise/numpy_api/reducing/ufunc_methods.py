"""The ufunc methods `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import AT_TAKES_WEAK_NUMBERS, BOOL, INT64
from branchwise.core.numbers import Number
from branchwise.core.operands import lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.arrays import creation, indexing, shapes
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import UNSET, ArrayLike, Axes, DTypeLike
from branchwise.numpy_api.common.registry import IMPLEMENTATIONS
from branchwise.numpy_api.reducing import reductions
from branchwise.numpy_api.reducing.reductions import FOLDS

_WITHOUT_NAN = {np.fmax: (np.maximum, -math.inf), np.fmin: (np.minimum, math.inf)}
_ON_BOOLS = {np.bitwise_or: np.logical_or, np.bitwise_and: np.logical_and}


def _fold(ufunc: np.ufunc, array: ArrayLike, fold: Callable[..., Tensor], dtype: DTypeLike) -> Tensor:
    """Reduce or accumulate by `fold(ufunc, array, dtype=...)`, which knows only the ufuncs of `FOLDS`."""
    array = as_tensor(array)
    if ufunc in FOLDS:
        return fold(ufunc, array, dtype=dtype)
    array = as_tensor(array, dtype)
    if ufunc in _ON_BOOLS and array.dtype == BOOL:
        return fold(_ON_BOOLS[ufunc], array, dtype=None)
    if ufunc is np.logical_xor or (ufunc is np.bitwise_xor and array.dtype == BOOL):
        return fold(np.add, cast(array, BOOL), dtype=np.uint8) % 2 == 1
    if ufunc not in _WITHOUT_NAN:
        raise unsupported(f"folding {array.dtype} with `numpy.{ufunc.__name__}`", "Write it as a loop.")
    extreme, harmless = _WITHOUT_NAN[ufunc]
    if array.dtype.kind not in "fc":
        return fold(extreme, array, dtype=None)
    is_number = ~tnp.isnan(array)
    extremes = fold(extreme, tnp.where(is_number, array, composing.extreme(array, harmless)), dtype=None)
    return tnp.where(fold(np.logical_or, is_number, dtype=None), extremes, math.nan)[()]


def _register_folds(ufunc: np.ufunc) -> None:
    @implements(ufunc.reduce)
    def reduce(
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        *,
        keepdims: bool = False,
        **options: ArrayLike,
    ) -> Tensor:
        if options and (ufunc not in FOLDS or options.keys() - {"initial", "where"}):
            raise unsupported(f"the argument `{next(iter(options))}` of `numpy.{ufunc.__name__}.reduce`")
        initial, where = options.get("initial", UNSET), options.get("where", True)
        fold = functools.partial(
            reductions.reduce, axis=axis, keepdims=keepdims, initial=initial, where=where
        )
        return _fold(ufunc, array, fold, dtype)

    @implements(ufunc.accumulate)
    def accumulate(array: ArrayLike, axis: Axes = 0, dtype: DTypeLike = None) -> Tensor:
        array = as_tensor(array)
        if not array.ndim:
            raise TypeError("cannot accumulate on a scalar")
        axes = shapes.reduced_axes(axis, array.ndim)
        if len(axes) != 1:
            raise ValueError("accumulate does not allow multiple axes")
        fold = functools.partial(reductions.accumulate, axis=axes[0])
        return _fold(ufunc, array, fold, dtype)


def _register_reduceat(ufunc: np.ufunc) -> None:
    @implements(ufunc.reduceat)
    def reduceat(array: ArrayLike, indices: ArrayLike, axis: Axes = 0, dtype: DTypeLike = None) -> Tensor:
        x, starts = as_tensor(array), as_tensor(indices)
        if not x.ndim or starts.ndim != 1 or not np.can_cast(starts.dtype, INT64) or type(axis) is not int:
            raise unsupported(
                f"this way of calling `numpy.{ufunc.__name__}.reduceat`"
            )  # The polyfill takes it.
        axis = convert.as_axis(axis, x.ndim)
        dtype = reductions.fold_dtype(ufunc, x.dtype, None if dtype is None else convert.as_dtype(dtype))
        rows = tnp.moveaxis(cast(x, dtype), axis, 0)
        totals = composing.run_op("reduce_segments", rows, cast(starts, INT64), attrs=(FOLDS[ufunc][1],))
        return convert.copied(tnp.moveaxis(totals, 0, axis)) if axis else totals


def _register_at(ufunc: np.ufunc) -> None:
    @implements(ufunc.at)
    def at(a: ArrayLike, indices: object, b: ArrayLike | None = None, /) -> None:
        a = lift(a)
        if not isinstance(a, Tensor) or not a.is_array:
            raise TypeError("first operand must be array")
        if b is None:
            raise ValueError("second operand needed for ufunc")
        if AT_TAKES_WEAK_NUMBERS and isinstance(b, (int, float, Number)):
            b = convert.as_array(b, convert.result_dtype(a, b))
        b = as_tensor(b)
        working = ufuncs.resolve(ufunc, (a.dtype, b.dtype), (a.dtype,), None, "unsafe")[-1]
        # NumPy converts back after each element. Converting `b` first is the same only within a kind.
        is_exact = working == a.dtype or (
            working.kind in "iu" and a.dtype.kind in "iu" and ufunc not in (np.maximum, np.minimum)
        )
        if not is_exact and not (working.kind == a.dtype.kind and working.kind in "fc"):
            raise unsupported(
                f"`numpy.{ufunc.__name__}.at` with {b.dtype} values for an array of {a.dtype}",
                f"Convert the values first: `.astype(np.{a.dtype})`.",
            )
        b = cast(b, a.dtype)
        key = indexing.parse(a, indices)
        if not key.arrays:
            view = a.view(key.view)
            creation.assign(view, ufunc(view, shapes.broadcast_to(b, view.shape)))
            return
        if ufunc is np.multiply and a.dtype.kind in "fc" and a.trace.derivative_order:
            # The polyfill then multiplies one by one, which has the right slopes at zeros.
            raise unsupported("`numpy.multiply.at` in a differentiated function", "Multiply in a loop.")
        selection = indexing.Selection(a, key)
        if b.ndim > selection.rank:
            raise ValueError("array is not broadcastable to correct shape")
        if ufunc is np.subtract:
            selection.write(-b, FOLDS[np.add][1])
        else:
            selection.write(b, FOLDS[ufunc][1])


for _ufunc in (*FOLDS, *_WITHOUT_NAN, *_ON_BOOLS, np.logical_xor, np.bitwise_xor):
    _register_folds(_ufunc)
for _ufunc in (np.add, np.maximum, np.minimum):
    _register_reduceat(_ufunc)
for _ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum):
    _register_at(_ufunc)
IMPLEMENTATIONS.update(
    {ufunc.outer: functools.partial(ufuncs.outer, ufunc) for ufunc in ufuncs.ELEMENTWISE if ufunc.nin == 2}
)
