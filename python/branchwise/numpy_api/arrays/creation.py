"""Functions that make arrays: from other data, filled with one value, or counting."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, DTYPES, FACTS, FLOAT64, INT64, DType
from branchwise.base.index_items import INTEGER
from branchwise.core import operands
from branchwise.core.context import current
from branchwise.core.numbers import Number, is_number, number, type_of
from branchwise.core.storage import Index, Layout
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory, shapes
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import (
    ArrayLike,
    DTypeLike,
    IntLike,
    Operand,
    Order,
    ShapeLike,
    Size,
)
from branchwise.numpy_api.common.registry import array_method, check_casting

_LONGEST_CONSTANT_RANGE = 256


def _copy_in_order(a: Tensor, order: str) -> Tensor:
    if order == "F" and a.ndim > 1:
        return memory.as_owner(shapes.transpose(convert.copied(shapes.transpose(a), c_ordered=True)))
    return convert.copied(a, c_ordered=order == "C")


def _contiguous(a: Tensor, order: str) -> Tensor:
    """Return `a` if it is laid out in this order, else a copy that is."""
    if order in "AK" or memory.is_known_contiguous(a, order):
        return a
    if order == "F":
        result = shapes.transpose(_contiguous(shapes.transpose(a), "C"))
    else:
        result = a.reshaped(convert.size_values(a.shape), contiguous=True)
    a.may_have_alias = result.may_have_alias = True
    current().contiguous_of[id(result)] = (result, a, order)
    return result


@implements(np.array, views=True, creates=True)
def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | np._CopyMode | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: IntLike = 0,
    ndmax: IntLike = 0,
) -> Tensor:
    """Return `np.array(object, dtype)`."""
    source, order = operands.lift(object), shapes.as_order(order, "K")
    result = convert.as_array(source, dtype)
    if 0 != convert.fixed_index(ndmax) < max(result.ndim, convert.fixed_index(ndmin)):
        raise unsupported("an `ndmax` below the array's rank", "Leave it out.")
    if copy is np._CopyMode.IF_NEEDED:
        copy = None
    if copy is not None and not copy:
        fits = result is source and (order in "AK" or memory.is_contiguous(result, order))
        memory.check_layout(fits, "Unable to avoid copy while creating an array as requested.")
        order = "K"
    if result is source:
        result = _copy_in_order(result, order) if copy else _contiguous(result, order)
    elif order in "CF" and not memory.is_known_contiguous(result, order):
        result = _copy_in_order(result, order)
    return composing.with_rank(result, convert.fixed_index(ndmin))


@implements(np.asarray, np.asanyarray, views=True, creates=True)
def asarray(
    a: ArrayLike, dtype: DTypeLike = None, order: Order = None, *, copy: bool | None = None
) -> Tensor:
    """Return `np.asarray(a, dtype)`."""
    return array(a, dtype, copy=copy, order=order)


@implements(np.from_dlpack, views=True)
def _from_dlpack(x: ArrayLike, /, *, copy: bool | None = None) -> Tensor:
    x = operands.lift(x)
    if type(x) in (list, tuple):
        raise AttributeError(f"'{type(x).__name__}' object has no attribute '__dlpack__'")
    if not isinstance(x, Tensor) or not x.is_array:
        raise unsupported("`from_dlpack` of anything but an array", "Pass the object as an argument.")
    return convert.copied(x) if copy else x.view(Index(()))


@implements(np.ascontiguousarray, views=True, creates=True)
def _ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> Tensor:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, views=True, creates=True)
def _asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> Tensor:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy, creates=True)
def _copy(a: ArrayLike, order: Order = "K", subok: bool = False) -> Tensor:
    return array(a, order=order)


@array_method("copy")
def _copy_method(a: Tensor, order: Order = "C") -> Tensor:
    return _copy_in_order(a, shapes.as_order(order, "C"))


@array_method("astype", views=True)
def astype(
    a: Tensor,
    dtype: DTypeLike,
    order: Order = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tensor:
    """Return `a.astype(dtype)`."""
    dtype = convert.as_dtype(dtype)
    if casting == "same_value":
        convert.ask_numpy(np.zeros(1, a.dtype).astype, dtype, casting=casting)
        _check_same_values(a, cast(a, dtype))
    else:
        check_casting(a.dtype, dtype, casting)
    if not a.is_array:
        return cast(a, dtype)
    return array(a, dtype, copy=bool(copy) or None, order=order)


def _check_same_values(a: Tensor, converted: Tensor) -> None:
    is_kept = (cast(converted, a.dtype) == a) & (converted == a) | tnp.isnan(a) & tnp.isnan(converted)
    message = f"could not cast 'same_value' {a.dtype} to {converted.dtype}"
    operands.check((is_kept | (converted.dtype == BOOL)).all(), ValueError, message)


@implements(np.astype, views=True)
def _astype_function(x: ArrayLike, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
    if not shapes.is_tensor_like(x):
        raise TypeError("Input should be a NumPy array or scalar.")
    return astype(as_tensor(x), dtype, copy=copy)


def _register_scalar_type(kind: type[np.generic]) -> None:
    @implements(kind, views=True)
    def construct(value: ArrayLike = 0, imag: ArrayLike | None = None, /) -> Tensor:
        if imag is not None:
            convert.ask_numpy(kind, 0, 0)  # Only a complex type may take two.
            sides = [as_tensor(side) for side in (value, imag)]
            if any(side.ndim or side.dtype.kind == "c" for side in sides):
                raise unsupported(f"`numpy.{kind.__name__}` of two values that are not real scalars")
            value = composing.run_op("complex", *(cast(side, FLOAT64) for side in sides))
        result = as_tensor(value, kind)
        return result if result.ndim else Tensor(result.value)


for _dtype in DTYPES:
    _register_scalar_type(_dtype.type)


@implements(np.full, creates=True)
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike = None, order: Order = "C") -> Tensor:
    """Return `np.full(shape, fill_value, dtype)`."""
    return _in_new_order(_filled(convert.as_shape(shape), fill_value, dtype, Layout.C), order)


def _in_new_order(made: Tensor, order: Order) -> Tensor:
    return _copy_in_order(made, "F") if shapes.asks_for_fortran(order) else made


def _filled(sizes: tuple[Size, ...], fill_value: ArrayLike, dtype: DTypeLike, layout: int) -> Tensor:
    if any(type(size) is int and size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    trace = current()
    is_weak = is_number(fill_value) and type_of(fill_value) is int
    fill = as_tensor(fill_value if is_weak else as_tensor(fill_value), dtype)
    value = trace.emit(
        "full", (trace.constant(0, fill.dtype) if fill.ndim else fill.value, *convert.size_values(sizes))
    )
    if fill.ndim:
        value = trace.emit("update", (value, without_leading_ones(fill, len(sizes))))
    if layout:
        trace.layout = max(trace.layout, layout)
    return Tensor.array(value, c_ordered=not layout)


def assign(target: Tensor, source: Tensor) -> None:
    """Do `target[...] = source`, for tensors of one dtype."""
    target.write("update", (without_leading_ones(source, target.ndim),))


def without_leading_ones(source: Tensor, rank: int) -> Value:
    """Return the value of something being assigned, which may have extra leading axes of size one."""
    extra = source.ndim - rank
    if extra <= 0:
        return source.value
    for size in source.shape[:extra]:
        message = "could not broadcast input array from shape {} into an array of {} dimensions"
        operands.check(size == 1, ValueError, message, source.shape, rank)
    trace = current()
    return trace.emit("index", (source.value, *[trace.constant(0)] * extra), [INTEGER] * extra)


@implements(np.zeros, np.empty, creates=True)
def zeros(shape: ShapeLike, dtype: DTypeLike = None, order: Order = "C") -> Tensor:
    """Return `np.zeros(shape, dtype)`."""
    return full(shape, 0, convert.as_dtype(dtype), order)


@implements(np.ndarray, creates=True)
def _ndarray(shape: ShapeLike, dtype: DTypeLike = None, *, order: Order = None) -> Tensor:
    return zeros(shape, dtype, order)


@implements(np.ones, creates=True)
def ones(shape: ShapeLike, dtype: DTypeLike = None, order: Order = "C") -> Tensor:
    """Return `np.ones(shape, dtype)`."""
    return full(shape, 1, convert.as_dtype(dtype), order)


@implements(np.full_like, creates=True)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Tensor:
    """Return `np.full_like(a, fill_value)`."""
    a, order = as_tensor(a), shapes.as_order(order, "K")
    sizes = a.shape if shape is None else convert.as_shape(shape)
    dtype = a.dtype if dtype is None else dtype
    if order in "CF":
        return full(sizes, fill_value, dtype, order)
    return _filled(sizes, fill_value, dtype, a.layout)


def _constant_like(
    value: int,
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Tensor:
    return full_like(a, value, dtype, order, subok, shape)


implements(np.zeros_like, np.empty_like, creates=True)(functools.partial(_constant_like, 0))
implements(np.ones_like, creates=True)(functools.partial(_constant_like, 1))


@implements(np.eye, creates=True)
def eye(
    N: IntLike,  # noqa: N803
    M: IntLike | None = None,  # noqa: N803
    k: IntLike = 0,
    dtype: DTypeLike = None,
    order: Order = "C",
) -> Tensor:
    """Return `np.eye(N, M, k)`."""
    rows, columns = convert.as_shape((N, N if M is None else M))
    operands.check((rows >= 0) & (columns >= 0), ValueError, "negative dimensions are not allowed")
    crossings = shapes.with_new_axes(composing.positions(rows) + convert.as_index(k), (1,))
    on_diagonal = crossings == composing.positions(columns)
    result = Tensor.array(current().cast(on_diagonal.value, convert.as_dtype(dtype)), c_ordered=True)
    return _in_new_order(result, order)


@implements(np.identity, creates=True)
def _identity(n: IntLike, dtype: DTypeLike = None) -> Tensor:
    return eye(n, dtype=dtype)


@implements(np.arange, creates=True)
def arange(
    *bounds: Any,
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DTypeLike = None,
) -> Tensor:
    """Return `np.arange(start, stop, step)`."""
    given: list[Any] = [start, stop, step, dtype]
    if len(bounds) > len(given) or any(item is not None for item in given[: len(bounds)]):
        raise TypeError("arange() got too many arguments, or one of them twice")
    start, stop, step, dtype = *bounds, *given[len(bounds) :]
    if stop is None:
        if not bounds:
            raise TypeError("arange() requires stop to be specified.")
        start, stop = None, start
    start, step = 0 if start is None else start, 1 if step is None else step
    items = [convert.as_operand(item) for item in (start, stop, step)]
    if any(isinstance(item, Tensor) and item.ndim for item in items):
        raise unsupported("`arange` with an array for a bound", "Pass a scalar, such as `x[0]`.")
    if any(convert.result_dtype(item).kind == "c" for item in items):
        if not any(isinstance(item, (Tensor, Number)) for item in items):
            return operands.constant(convert.ask_numpy(np.arange, *items, dtype=dtype))
        raise unsupported("`arange` with a complex bound or step", "Use `np.linspace`.")
    if dtype is None:
        dtype = functools.reduce(np.promote_types, map(convert.result_dtype, items), INT64)
    dtype = convert.as_dtype(dtype)
    if dtype == BOOL:
        raise unsupported("`arange` of bools", "Write the array out: `np.array([False, True])`.")
    # An int64 has the arithmetic of a Python int, whose ops keep track of sizes, but for division by zero.
    if all(convert.result_dtype(item) == INT64 for item in items):
        if not all(map(is_number, items)):
            operands.check(items[2] != 0, ValueError, "arange: cannot compute length")
        items = [convert.as_index(item) for item in items]
    count = _range_length(*items)
    if not any(isinstance(item, (Tensor, Number)) for item in items) and count <= _LONGEST_CONSTANT_RANGE:
        return operands.constant(convert.ask_numpy(np.arange, *items, dtype=dtype))
    return _progression(items[0], items[2], count, dtype)


def _is_int(item: Operand, value: int) -> bool:
    return type(item) is int and item == value


def _range_length(start: Operand, stop: Operand, step: Operand) -> Size:
    span = stop if _is_int(start, 0) else stop - start
    if is_number(span) and is_number(step):
        operands.check(step != 0, ZeroDivisionError, "division by zero")
    if all(is_number(item) and type_of(item) is int for item in (span, step)):
        count = convert.as_index(span if _is_int(step, 1) else -(-span // step))
    elif not isinstance(span / step, (Tensor, Number)):
        operands.check(math.isfinite(span / step), ValueError, "arange: cannot compute length")
        count = math.ceil(span / step)
    else:
        steps = op("ceil", convert.value_as(current(), span / step, FLOAT64))
        operands.check(op("isfinite", steps), ValueError, "arange: cannot compute length")
        count = number(current().emit("py_int", (steps,)))
    return count if type(count) is Number else max(count, 0)


def _progression(start: Operand, step: Operand, count: Size, dtype: DType) -> Tensor:
    """Fill as NumPy does: the step is the difference of the first two elements, in their dtype."""
    trace = current()
    working = FACTS[dtype].compute
    values = trace.cast(composing.positions(count).value, working)
    first = trace.cast(convert.element_value(trace, start, dtype), working)
    if dtype == INT64 and all(is_number(item) and type_of(item) is int for item in (start, step)):
        if not _is_int(step, 1):
            values = op("multiply", values, convert.element_value(trace, step, dtype))
    else:
        second = trace.cast(trace.cast(as_tensor(start + step).value, dtype), working)
        values = op("multiply", values, op("subtract", second, first))
    return Tensor.array(trace.cast(values if _is_int(start, 0) else op("add", values, first), dtype))


@implements(np.linspace, creates=True)
def _linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: IntLike = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: IntLike = 0,
) -> Tensor | tuple[Tensor, Tensor | float]:
    samples, step, intervals = evenly_spaced(start, stop, num, endpoint)
    samples = shapes.moveaxis(samples, 0, axis)
    if dtype is not None:
        dtype = convert.as_dtype(dtype)
        samples = as_tensor(tnp.floor(samples) if dtype.kind in "iu" else samples, dtype)
    if not retstep:
        return samples
    if type(intervals) is not Number:
        return samples, step if intervals > 0 else math.nan
    if step.ndim:
        operands.require(intervals > 0, "`np.linspace` of arrays has no step here. Test `num` with `if`.")
    return samples, composing.pick(intervals > 0, step, math.nan)


def evenly_spaced(
    start: ArrayLike, stop: ArrayLike, num: IntLike, endpoint: bool
) -> tuple[Tensor, Tensor, Size]:
    """Return the samples of `np.linspace`, the step between them, and the number of steps."""
    num = convert.as_index(num)
    operands.check(num >= 0, ValueError, "Number of samples, {}, must be non-negative.", num)
    start, stop = convert.as_operand(start), convert.as_operand(stop)
    working = convert.result_dtype(start, stop, 0.0)
    start, stop = as_tensor(start, working), as_tensor(stop, working)
    span = stop - start
    intervals = num - 1 if endpoint else num
    step = span / (intervals * (intervals > 0) + (intervals <= 0))
    places = shapes.with_new_axes(composing.positions(num), range(1, span.ndim + 1))
    samples = cast(places, working) * step + start
    if endpoint:
        is_end = (places == intervals) & (intervals > 0)
        samples = Tensor.array(op("where", is_end.value, stop.value, samples.value))
    return samples, step, intervals
