"""Functions that pick elements, bound them or round them."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from branchwise.base.dtypes import BOOL, FLOAT64, INT64, DType
from branchwise.core.context import current
from branchwise.core.numbers import Number, is_number, type_of
from branchwise.core.operands import check, constant, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.arrays import creation, indexing, joining, putting, shapes, sorting
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import UNSET, ArrayLike, Axis, DTypeLike, IntLike, Operand, Unset
from branchwise.numpy_api.common.registry import array_method, as_output, check_casting
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of

# Whether `where`, unlike a ufunc, wraps a Python integer that does not fit.
_WHERE_WRAPS = np.lib.NumpyVersion(np.__version__) < "2.5.0"
_Bound: TypeAlias = "ArrayLike | None"


@implements(np.nonzero, method="nonzero")
def nonzero(a: ArrayLike) -> tuple[Tensor, ...]:
    """Return `np.nonzero(a)`."""
    a = as_tensor(a)
    if not a.ndim:
        raise ValueError(
            "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead."
        )
    return tuple(Tensor.array(row) for row in indexing.nonzero_values(a))


@implements(np.where, creates=True)
def where(
    condition: ArrayLike, x: ArrayLike | Unset = UNSET, y: ArrayLike | Unset = UNSET, /
) -> Tensor | tuple[Tensor, ...]:
    """Return `np.where(condition, x, y)`."""
    if y is UNSET:
        if x is not UNSET:
            raise ValueError("either both or neither of x and y should be given")
        return nonzero(condition)
    trace = current()
    test = convert.value_as(trace, convert.as_operand(condition), BOOL)
    sides = convert.as_operand(x), convert.as_operand(y)
    dtype = convert.result_dtype(*sides)
    wraps = _WHERE_WRAPS and dtype.kind in "iu"
    values = [convert.value_as(trace, as_tensor(side) if wraps else side, dtype) for side in sides]
    return Tensor.array(trace.emit("where", (test, *values)))


@implements(np.clip, views=True)
def clip(
    a: ArrayLike,
    a_min: _Bound | Unset = UNSET,
    a_max: _Bound | Unset = UNSET,
    out: Tensor | None = None,
    *,
    min: _Bound | Unset = UNSET,
    max: _Bound | Unset = UNSET,
    dtype: DTypeLike = None,
    where: ArrayLike = True,
) -> Tensor:
    """Return `np.clip(a, a_min, a_max)`."""
    if a_min is UNSET and a_max is UNSET:
        a_min, a_max = (None if bound is UNSET else bound for bound in (min, max))
    elif a_min is UNSET or a_max is UNSET:
        missing = "a_min" if a_min is UNSET else "a_max"
        raise TypeError(f"clip() missing 1 required positional argument: '{missing}'")
    elif min is not UNSET or max is not UNSET:
        raise ValueError(
            "Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden."
        )
    return _clip_method(as_tensor(a), a_min, a_max, out, dtype=dtype, where=where)


@array_method("clip", views=True)
def _clip_method(
    a: Tensor,
    min: _Bound = None,
    max: _Bound = None,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike = None,
    where: ArrayLike = True,
) -> Tensor:
    if where is not True:
        return ufuncs.call(np.positive, _clip_method(a, min, max, dtype=dtype), out=out, where=where)[0]
    low, high = _bound(a.dtype, min, is_low=True), _bound(a.dtype, max, is_low=False)
    if low is None and high is None:
        return ufuncs.call(np.positive, a, out=out, dtype=dtype)[0]
    if low is None or high is None:
        ufunc, bound = (np.minimum, high) if low is None else (np.maximum, low)
        return _limited(ufunc, a, bound, out, dtype)
    dtype = convert.result_dtype(a, low, high) if dtype is None else convert.as_dtype(dtype)
    if dtype.kind == "c":
        x, floor, ceiling = (as_tensor(item, dtype) for item in (a, low, high))
        x = composing.pick(tnp.isnan(x) | _exceeds(x, floor), x, floor)
        x = composing.pick(tnp.isnan(x) | _exceeds(ceiling, x), x, ceiling)
        return ufuncs.call(np.positive, x, out=out)[0]
    return _limited(np.minimum, _limited(np.maximum, a, low, None, dtype), high, out, dtype)


def _exceeds(first: Tensor, second: Tensor) -> Tensor:
    """Order complex numbers as `clip` does, which overlooks a NaN in a part that it does not need."""
    return composing.pick(first.real == second.real, first.imag > second.imag, first.real > second.real)


def _limited(ufunc: np.ufunc, a: Tensor, bound: Operand, out: Tensor | None, dtype: DTypeLike) -> Tensor:
    if not is_differentiated(a):
        return ufuncs.call(ufunc, a, bound, out=out, dtype=dtype)[0]
    # An element that is at its bound keeps all of its gradient, where `maximum` would give it half.
    limited = ufuncs.call(ufunc, a, bound, dtype=dtype)[0]
    if is_differentiated(limited):
        free, limit = cast(a, limited.dtype), as_tensor(bound, limited.dtype)
        is_beyond = free < limit if ufunc is np.maximum else free > limit
        limited = with_derivatives_of(limited, composing.pick(is_beyond, limit, free))
    return ufuncs.call(np.positive, limited, out=out)[0]


def _bound(dtype: DType, bound: _Bound, *, is_low: bool) -> Operand | None:
    """Read a bound of `clip`. A Python integer beyond the dtype's range, on its own side, has no effect."""
    if bound is None:
        return None
    bound = convert.as_operand(bound)
    if dtype.kind not in "iu" or not is_number(bound) or type_of(bound) is not int:
        return bound
    limits = ufuncs.integer_range(dtype)
    if not isinstance(bound, Number):
        return None if (bound <= limits[0] if is_low else bound >= limits[-1]) else bound
    limit = limits[0] if is_low else limits[-1]
    if limit not in ufuncs.integer_range(INT64)[1:-1]:
        return bound
    return Number(op("maximum" if is_low else "minimum", bound.value, limit))


def _rounding_returns_integers_uncopied() -> bool:
    """Whether this is one of the older versions of NumPy that do."""
    integers = np.zeros(1, INT64)
    return integers.round() is integers


@implements(np.round, np.around, method="round", views=_rounding_returns_integers_uncopied())
def round_(a: ArrayLike, decimals: IntLike = 0) -> Tensor:
    """Return `np.round(a, decimals)`."""
    x, decimals = as_tensor(a), convert.as_index(decimals)
    if type(decimals) is Number and x.dtype.kind in "fiu":
        return _round_to_run_time_digits(x, decimals)
    decimals = convert.fixed_index(decimals)
    trace = current()
    if x.dtype.kind in "iu" and decimals >= 0:
        return x if x.ndim else Tensor(x.value)
    if x.dtype == BOOL and decimals:
        raise TypeError("bools cannot be rounded to decimals")
    if x.dtype.kind == "c":
        return composing.by_parts(lambda part: round_(part, decimals), x)
    if not decimals:
        return ufuncs.apply(np.rint, x)
    working = x.dtype if x.dtype.kind == "f" else FLOAT64
    scale = convert.value_as(trace, 10.0 ** abs(decimals) if abs(decimals) < 309 else np.inf, working)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    rounded = op(back, op("rint", op(there, trace.cast(x.value, working), scale)), scale)
    return Tensor.of(trace.cast(rounded, x.dtype))


def _round_to_run_time_digits(x: Tensor, decimals: Number) -> Tensor:
    powers = constant(np.array([*(10.0**digits for digits in range(309)), np.inf]))
    scale = cast(
        powers[tnp.minimum(as_tensor(abs(decimals)), 309)], x.dtype if x.dtype.kind == "f" else FLOAT64
    )
    finer = tnp.rint(x * scale) / scale if x.dtype.kind == "f" else x
    coarser = cast(tnp.rint(x / scale) * scale, x.dtype)
    return Tensor.of(tnp.where(as_tensor(decimals >= 0), finer, coarser).value)


@implements(np.take, method="take")
def take(a: ArrayLike, indices: ArrayLike, axis: Axis = None, mode: str = "raise") -> Tensor:
    """Return `np.take(a, indices, axis)`."""
    a, axis = shapes.along_one_axis(a, axis)
    indices = lift(indices)
    if isinstance(indices, Tensor) and indices.is_array:
        check_casting(indices.dtype, INT64, "same_kind")
    indices = as_tensor(indices, INT64)
    size = a.shape[axis]
    indices = putting.within(indices, size, mode)
    if a.dims[axis] <= 0:
        check((size > 0) | (indices.size == 0), IndexError, "cannot do a non-empty take from an empty axes.")
    result = indexing.getitem(a, (*[slice(None)] * axis, indices))
    return result if result.ndim else Tensor(result.value)


@implements(np.choose, method="choose")
def _choose(a: ArrayLike, choices: ArrayLike, *, mode: str = "raise") -> Tensor:
    picks = as_tensor(a)
    check_casting(picks.dtype, INT64, "safe")
    if shapes.is_tensor_like(choices):
        table = as_tensor(choices)
    else:
        options = [convert.as_operand(choice) for choice in lift(choices)]
        if not options:
            raise ValueError("0-length sequence.")
        dtype = convert.result_dtype(*options)
        table = joining.stack(shapes.broadcast_arrays(*(cast(as_tensor(each), dtype) for each in options)))
    count, rank = table.shape[0], max(table.ndim - 1, picks.ndim)
    shapes.broadcast_shapes(picks.shape, table.shape[1:])
    picks = putting.within(cast(picks, INT64), count, mode)
    is_valid = ((picks >= 0) & (picks < count)).all() | (table.size == 0) & (count > 0)
    check(is_valid, ValueError, "invalid entry in choice array")
    table = shapes.with_new_axes(table, range(1, rank + 2 - table.ndim))
    return sorting.take_along_axis(table, composing.with_rank(picks, rank + 1), 0)[0]


@implements(np.copyto)
def copyto(dst: ArrayLike, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """Do `np.copyto(dst, src)`."""
    dst, src = as_output(dst), convert.as_operand(src)
    if not isinstance(src, Tensor):
        src = as_tensor(src, convert.result_dtype(src, dst))
    check_casting(src.dtype, dst.dtype, casting)
    mask = ufuncs.as_mask(where)
    value = creation.without_leading_ones(cast(src, dst.dtype), dst.ndim)
    if mask is not None:
        value = op("where", shapes.broadcast_to(mask, dst.shape).value, value, dst.value)
    dst.write("update", (value,))
