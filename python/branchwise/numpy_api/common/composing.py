"""Small steps from which the larger NumPy functions are composed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from branchwise.base.dtypes import FACTS, FLOAT64, INT64, DType
from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.core.context import current
from branchwise.core.numbers import Boolean, Number
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common.convert import (
    as_tensor,
    cast,
    check_rank,
    same_size,
    size_of,
    size_product,
    size_values,
)
from branchwise.numpy_api.common.dispatch import tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Size

_ADD = 1


def run_op(op: str, *inputs: Tensor, attrs: Sequence[float] = ()) -> Tensor:
    """Apply an op that makes a new array."""
    return Tensor.of(current().emit(op, [x.value for x in inputs], attrs))


def run_op_several(op: str, *inputs: Tensor, attrs: Sequence[float] = ()) -> tuple[Tensor, ...]:
    """Apply an op that may make several new arrays."""
    return tuple(map(Tensor.of, current().emit_several(op, [x.value for x in inputs], attrs)))


def positions(size: Size) -> Tensor:
    """Return `np.arange(size)`. A negative size gives no elements."""
    return Tensor.array(current().emit("iota", size_values((size,))))


def filled(shape: Sequence[Size], value: ArrayLike, dtype: DType, *, like: Tensor | None = None) -> Tensor:
    """Return a new array that repeats one scalar: in C order, or in the memory order of `like`."""
    check_rank(len(shape))
    trace, scalar = current(), as_tensor(value, dtype).value
    contents = trace.emit("full", (scalar, *size_values(shape))) if shape else scalar
    if like is not None:
        trace.layout = max(trace.layout, like.layout)
    return Tensor.array(contents, c_ordered=like is None)


def totals_by_slot(size: Size, slots: Tensor, amounts: Tensor) -> Tensor:
    """Return a vector whose item `i` is the sum of the amounts whose slot is `i`."""
    return run_op("scatter", filled((size,), 0, amounts.dtype), amounts, slots, attrs=(_ADD, 0))


def looped(count: Size, initial: Tensor, step: Callable[[Size, Tensor], Tensor]) -> Tensor:
    """Return what `x = step(turn, x)` leaves after so many turns. `step` must keep the shape of `x`."""
    trace = current()
    builder, start, zero, (stop,) = trace.builder, initial.value, trace.constant(0), size_values((count,))
    first_test = trace.emit("less", (zero, stop))
    body = builder.new_region()
    builder.enter(body)
    try:
        turn, carried = builder.carried(INT64, (), False), builder.carried(start.dtype, start.shape, False)
        result = step(Number(turn), Tensor.array(carried)).value
        next_turn = trace.emit("add", (turn, trace.constant(1)))
        following = (next_turn, trace.emit("reshape", (result, *size_values(initial.shape))))
        next_test = trace.emit("less", (next_turn, stop))
    finally:
        builder.leave()
    return Tensor.array(trace.stamp().loop(body, first_test, (zero, start), next_test, following)[1])


def along(axis: int, key: object) -> tuple[object, ...]:
    """Return the index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def on_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    """Return a view of a vector that lies along one axis, and has size 1 on the others."""
    return vector[tuple(slice(None) if position == axis else None for position in range(rank))]


def with_rank(x: Tensor, rank: int) -> Tensor:
    """Prepend axes of size 1 until there are at least `rank`."""
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


def flat(x: ArrayLike) -> Tensor:
    """Return an array-like as a vector."""
    x = as_tensor(x)
    return x if x.ndim == 1 else x.reshape((size_product(x.shape),))


def permuted(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return `x` with its axes in this order."""
    return x if list(axes) == list(range(x.ndim)) else x.transpose(tuple(axes))


def moved_last(x: Tensor, *axes: int) -> Tensor:
    """Return `x` with these axes at the end."""
    return permuted(x, [*(axis for axis in range(x.ndim) if axis not in axes), *axes])


def last_moved_to(x: Tensor, axis: int) -> Tensor:
    """Undo `moved_last` for one axis."""
    return permuted(x, [*range(axis), x.ndim - 1, *range(axis, x.ndim - 1)])


def merged_last(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return `x` with these axes merged into one, at the end."""
    x = moved_last(x, *axes)
    if len(axes) == 1:
        return x
    kept = x.ndim - len(axes)
    return x.reshape((*x.shape[:kept], size_product(x.shape[kept:])))


def with_kept_axes(reduced: Tensor, axes: Sequence[int]) -> Tensor:
    """Put back the axes that a reduction dropped, as `keepdims` does."""
    rank = reduced.ndim + len(axes)
    return reduced[(..., *(None if axis in axes else slice(None) for axis in range(rank)))]


def pick(test: ArrayLike, if_true: ArrayLike, if_false: ArrayLike) -> Tensor:
    """Return `np.where`'s result, but as a scalar at rank 0."""
    result = tnp.where(as_tensor(test), if_true, if_false)
    return result if result.ndim else result[()]


def inexact(x: ArrayLike) -> Tensor:
    """Return an array-like as floats or complex numbers: its own, or float64."""
    x = as_tensor(x)
    return x if x.dtype.kind in "fc" else cast(x, FLOAT64)


def first_where(values: Tensor, test: Tensor) -> Tensor:
    """Return the first element for which a test holds, or zero, as a message about a bad index needs."""
    return tnp.append(flat(values), 0)[tnp.append(flat(test), True).argmax()]


def widened(x: Tensor) -> Tensor:
    """Return float16 as float32, in which NumPy adds up its products, and any other array as it is."""
    return cast(x, FACTS[x.dtype].compute)


def conjugated(x: Tensor) -> Tensor:
    """Return the complex conjugate, or `x` itself if it is real."""
    return run_op("conjugate", x) if x.dtype.kind == "c" else x


def squared_magnitude(x: Tensor) -> Tensor:
    """Return `abs(x) ** 2`, without the root."""
    if x.dtype.kind != "c":
        return x * x
    real, imag = run_op("real", x), run_op("imag", x)
    return real * real + imag * imag


def by_parts(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function of real arrays to `x`, or to each of its parts if it is complex."""
    if x.dtype.kind != "c":
        return function(x)
    return run_op("complex", function(run_op("real", x)), function(run_op("imag", x)))


def extreme(x: Tensor, infinity: float) -> complex:
    """Return the number that sorts before, or after, all others of the dtype of `x`."""
    return complex(infinity, infinity) if x.dtype.kind == "c" else infinity


def larger(first: Size, second: Size) -> Size:
    """Return `max` of two sizes."""
    if Number not in (type(first), type(second)):
        return max(first, second)
    return size_of(current().emit("maximum", size_values((first, second))))


def smaller(first: Size, second: Size) -> Size:
    """Return `min` of two sizes."""
    if Number not in (type(first), type(second)):
        return min(first, second)
    return size_of(current().emit("minimum", size_values((first, second))))


def refuse_if_empty(size: Size, what: str) -> None:
    """Refuse the runs in which a size is 0, since NumPy's result then has another dtype than the graph's."""
    site = current().site
    message = (
        f"{sites.label(site)}: {what} is empty, and NumPy then gives integers where a graph has floats."
        f"{sites.quote(site)}\nTest for an empty array with `if` first."
    )
    check(size > 0, TraceError, "{}", message)


def same_shape(first: Sequence[Size], second: Sequence[Size]) -> Boolean:
    """Return whether two shapes are equal, which may be known only at run time."""
    same: Boolean = len(first) == len(second)
    for sizes in zip(first, second, strict=False):
        equal = same_size(*sizes)
        if same is False or equal is False:
            return False
        same = equal if same is True else same & equal
    return same
