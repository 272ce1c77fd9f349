"""Functions that rearrange an array's axes. Their results are views wherever NumPy's are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from branchwise.base.index_items import HAS_STEP, INTEGER, NEW_AXIS, SLICE, WHOLE_AXIS
from branchwise.core.context import current, refuse
from branchwise.core.numbers import Number
from branchwise.core.operands import check, lift
from branchwise.core.storage import Index, ReadOnlyView, Transpose
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, unsupported
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Axis, IntLike, Order, ShapeLike, Size
from branchwise.numpy_api.common.registry import array_method, array_property


def as_order(order: Order, default: str) -> str:
    """Read an `order=` argument."""
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if order.upper() not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order.upper()


def asks_for_fortran(order: Order) -> bool:
    """Read an `order=` argument where there is no array whose order could be kept."""
    letter = as_order(order, "C")
    if letter in "AK":
        raise ValueError("only 'C' or 'F' order is permitted")
    return letter == "F"


def is_fortran(order: Order, a: Tensor) -> bool:
    """Whether elements are taken in Fortran's order. An order that depends on memory is refused."""
    letter = as_order(order, "C")
    if letter in "AK" and a.ndim > 1:
        raise unsupported(f"`order={order!r}`, which depends on the layout in memory,", "Use 'C' or 'F'.")
    return letter == "F"


def permuted(a: Tensor, axes: Iterable[int]) -> Tensor:
    """Return a view with these axes, in this order."""
    axes = tuple(axes)
    if axes == tuple(range(a.ndim)):
        return a.view(Index(())) if a.is_array else a
    return a.view(Transpose(axes))


def with_new_axes(a: Tensor, positions: Iterable[int]) -> Tensor:
    """Return a view that has axes of size one at these positions of the result."""
    positions = set(positions)
    convert.check_rank(a.ndim + len(positions))
    count = max(positions, default=-1) + 1
    return a.view(Index(tuple(NEW_AXIS if axis in positions else WHOLE_AXIS for axis in range(count))))


@implements(np.reshape, views=True, creates=True)
def reshape(
    a: ArrayLike,
    shape: ShapeLike | Sequence[ShapeLike] | None = None,
    order: Order = "C",
    *,
    newshape: ShapeLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Return `np.reshape(a, shape)`."""
    stays_scalar = isinstance(a, (Tensor, np.generic))
    x, sizes = as_tensor(a), convert.as_shape(newshape if shape is None else shape)
    if copy is not None and not copy:
        raise unsupported("`reshape(copy=False)`", "Leave `copy` out.")
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if is_fortran(order, x):
        return transpose(reshape(transpose(x), sizes[::-1], copy=copy))
    if stays_scalar and not x.is_array and not sizes:
        return x
    if copy:
        x = convert.copied(x, c_ordered=True)
    return x.reshaped(convert.size_values(-1 if type(size) is int and size < 0 else size for size in sizes))


@array_method("reshape", views=True)
def _reshape_method(a: Tensor, /, *shape: ShapeLike, order: Order = "C", copy: bool | None = None) -> Tensor:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, method="ravel", views=True, creates=True)
def ravel(a: ArrayLike, order: Order = "C") -> Tensor:
    """Return `np.ravel(a)`: a view of a contiguous array, and a copy of any other."""
    x = as_tensor(a)
    if is_fortran(order, x):
        x = transpose(x)
    return x.reshaped(convert.size_values((x.size,)), contiguous=True)


def flattened(a: Tensor) -> Tensor:
    """Return the elements along one axis, for reading only."""
    if a.ndim == 1:
        return a
    if a.is_structured:
        return a.reshaped(convert.size_values((a.size,)))
    return Tensor.array(current().emit("reshape", (a.value, *convert.size_values((a.size,)))))


def along_one_axis(a: ArrayLike, axis: Axis) -> tuple[Tensor, int]:
    """Return an array of rank one or more, and an axis of it. `None` means all elements in a row."""
    a = as_tensor(a)
    if axis is None or not a.ndim:
        a = flattened(a)
    return a, 0 if axis is None else convert.as_axis(axis, a.ndim)


@array_method("flatten")
def _flatten(a: Tensor, order: Order = "C") -> Tensor:
    return convert.copied(flattened(transpose(a) if is_fortran(order, a) else a))


@array_property("T")
@implements(np.transpose, views=True, creates=True)
def transpose(a: ArrayLike, axes: Axes | Sequence[Axes] = None) -> Tensor:
    """Return `np.transpose(a, axes)`."""
    a = _own_or_array(a)
    if axes is None:
        return permuted(a, reversed(range(a.ndim)))
    axes = convert.as_shape(axes)
    if len(axes) != a.ndim:
        raise ValueError("axes don't match array")
    axes = [convert.as_axis(axis, a.ndim) for axis in axes]
    if len(set(axes)) < a.ndim:
        raise ValueError("repeated axis in transpose")
    return permuted(a, axes)


def _own_or_array(a: ArrayLike) -> Tensor:
    """Convert an argument of a function that calls a method: NumPy's scalars have it, and Python's do not."""
    return as_tensor(a) if isinstance(a, (Tensor, np.generic)) else convert.as_array(a)


@array_method("transpose", views=True)
def _transpose_method(a: Tensor, /, *axes: Axes) -> Tensor:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes", views=True)
def swapaxes(a: ArrayLike, axis1: IntLike, axis2: IntLike) -> Tensor:
    """Return `np.swapaxes(a, axis1, axis2)`."""
    a = as_tensor(a)
    first, second = convert.as_axis(axis1, a.ndim, "axis1"), convert.as_axis(axis2, a.ndim, "axis2")
    return permuted(a, ({first: second, second: first}.get(axis, axis) for axis in range(a.ndim)))


@array_property("mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose, views=True)
def matrix_transpose(x: ArrayLike) -> Tensor:
    """Return `x.mT`."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, views=True)
def moveaxis(a: ArrayLike, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """Return `np.moveaxis(a, source, destination)`."""
    a = as_tensor(a)
    sources = convert.as_axes(convert.as_shape(source), a.ndim, "source")
    destinations = convert.as_axes(convert.as_shape(destination), a.ndim, "destination")
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved = dict(zip(destinations, sources, strict=True))
    staying = (axis for axis in range(a.ndim) if axis not in sources)
    return permuted(a, [moved[place] if place in moved else next(staying) for place in range(a.ndim)])


@implements(np.rollaxis, views=True)
def _rollaxis(a: ArrayLike, axis: IntLike, start: IntLike = 0) -> Tensor:
    a = as_tensor(a)
    axis = convert.as_axis(axis, a.ndim)
    before = a.ndim if start == a.ndim else convert.as_axis(start, a.ndim, "start")
    return moveaxis(a, axis, before - 1 if axis < before else before)


@implements(np.expand_dims, views=True, creates=True)
def expand_dims(a: ArrayLike, axis: ShapeLike) -> Tensor:
    """Return `np.expand_dims(a, axis)`."""
    a, axes = convert.as_array(a), axis if isinstance(axis, (tuple, list)) else (axis,)
    return with_new_axes(a, convert.as_axes(axes, a.ndim + len(axes)))


@implements(np.squeeze, method="squeeze", views=True, creates=True)
def squeeze(a: ArrayLike, axis: Axes = None) -> Tensor:
    """Return `np.squeeze(a, axis)`."""
    x = _own_or_array(a)
    if axis is None:
        if min(x.dims, default=0) < 0:
            raise refuse(
                "the rank that `squeeze` gives depends on a size that is known only at run time.",
                "Name the axes to remove: `squeeze(axis=...)`.",
            )
        axes = tuple(place for place, size in enumerate(x.dims) if size == 1)
    else:
        axes = reduced_axes(axis, x.ndim)
    for place in axes:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        check(x.shape[place] == 1, ValueError, message)
    if not axes:
        return x
    items = tuple(INTEGER if place in axes else WHOLE_AXIS for place in range(x.ndim))
    return x.view(Index(items, (current().constant(0),) * len(axes)))


def reduced_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    """Read the `axis` of a reduction: `None`, an integer or a tuple. At rank 0, 0 and -1 are no axis."""
    if axis is None:
        return tuple(range(rank))
    if not isinstance(axis, tuple):
        if type(axis) is bool:
            raise TypeError("an integer is required")
        return () if not rank and axis in (0, -1) else (convert.as_axis(axis, rank),)
    axes = [convert.as_axis(item, rank) for item in axis]
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return tuple(sorted(axes))


@implements(np.flip, views=True)
def flip(m: ArrayLike, axis: Axes = None) -> Tensor:
    """Return `np.flip(m, axis)`."""
    x = as_tensor(m)
    axes = convert.as_axes(axis, x.ndim)
    if not x.ndim:
        return Tensor(x.value)
    items = tuple(SLICE + HAS_STEP if place in axes else WHOLE_AXIS for place in range(x.ndim))
    return x.view(Index(items, (current().constant(-1),) * len(axes)))


@implements(np.flipud, views=True)
def _flipud(m: ArrayLike) -> Tensor:
    return _flip_axis(as_tensor(m), 0)


@implements(np.fliplr, views=True)
def _fliplr(m: ArrayLike) -> Tensor:
    return _flip_axis(as_tensor(m), 1)


def _flip_axis(m: Tensor, axis: int) -> Tensor:
    if m.ndim <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


@implements(np.broadcast_to, views=True, creates=True)
def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Tensor:
    """Return `np.broadcast_to(array, shape)`, a read-only view."""
    x, sizes = convert.as_array(array), convert.as_shape(shape)
    if x.ndim > len(sizes):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    return x.view(ReadOnlyView("broadcast", tuple(convert.size_values(sizes))))


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: ShapeLike) -> tuple[Size, ...]:
    """Return `np.broadcast_shapes(*args)`, for sizes that may be known only at run time."""
    shapes = [convert.as_shape(shape) for shape in args]
    if any(type(size) is int and size < 0 for shape in shapes for size in shape):
        raise ValueError("negative dimensions are not allowed")
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = _broadcast_size(result[axis], shape[axis], shapes)
    return tuple(result)


def _broadcast_size(first: Size, second: Size, shapes: Sequence[tuple[Size, ...]]) -> Size:
    if (first == 1) is True or convert.same_size(first, second) is True:
        return second
    if (second == 1) is True:
        return first
    message = "shape mismatch: objects cannot be broadcast to a single shape: {}"
    check((first == second) | (first == 1) | (second == 1), ValueError, message, tuple(shapes))
    if type(first) is not Number or type(second) is not Number:
        return second if type(first) is Number else first
    return convert.size_of(op("where", op("equal", first.value, 1), second.value, first.value))


@implements(np.broadcast_arrays, views=True, creates=True)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Tensor, ...]:
    """Return `np.broadcast_arrays(*args)`."""
    arrays = [convert.as_array(item) for item in args]
    shape = broadcast_shapes(*(array.shape for array in arrays))
    broadcast = ReadOnlyView("broadcast", tuple(convert.size_values(shape)), numpy_writes=True)
    views = [array.view(broadcast) for array in arrays]
    return tuple(
        array if array.dims == view.dims else view for array, view in zip(arrays, views, strict=True)
    )


def at_least(a: ArrayLike, rank: int) -> Tensor:
    """Return what `np.atleast_1d`, `2d` or `3d` would for one array."""
    a = convert.as_array(a)
    if rank == 3 and a.ndim in (1, 2):
        return with_new_axes(a, (0, 2) if a.ndim == 1 else (2,))
    return composing.with_rank(a, rank)


def _register_at_least(function: Callable[..., object], rank: int) -> None:
    @implements(function, views=True, creates=True)
    def implementation(*arys: ArrayLike) -> Tensor | tuple[Tensor, ...]:
        results = tuple(at_least(a, rank) for a in arys)
        return results[0] if len(results) == 1 else results


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    _register_at_least(_function, _rank)


def is_tensor_like(x: object) -> bool:
    """Whether this is an array or a NumPy scalar, real or traced, as opposed to a nest or a number."""
    return isinstance(lift(x), (Tensor, np.generic))
