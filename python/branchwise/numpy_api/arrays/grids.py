"""Coordinate grids, and the objects that build arrays from a subscript: `mgrid`, `ogrid`, `r_` and `c_`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from branchwise.base.dtypes import BOOL, INT64, DType
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import putting, shapes
from branchwise.numpy_api.arrays.creation import arange, evenly_spaced
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import (
    ArrayLike,
    DTypeLike,
    IntLike,
    Operand,
    Order,
    ShapeLike,
    Size,
)


def _sparse(vectors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    convert.check_rank(len(vectors))
    return tuple(composing.on_axis(vector, axis, len(vectors)) for axis, vector in enumerate(vectors))


def _dense(vectors: Sequence[Tensor]) -> list[Tensor]:
    shape = tuple(vector.shape[0] for vector in vectors)
    return [tnp.broadcast_to(line, shape) for line in _sparse(vectors)]


def _stacked(vectors: Sequence[Tensor]) -> Tensor:
    return Tensor.array(tnp.stack(_dense(vectors)).value, c_ordered=True)


@implements(np.meshgrid)
def _meshgrid(*xi: ArrayLike, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    order = list(range(len(xi)))
    if indexing == "xy":
        order[:2] = reversed(order[:2])
    vectors = [composing.flat(xi[position]) for position in order]
    grids = _sparse(vectors) if sparse else _dense(vectors)
    return tuple(convert.copied(grids[position], c_ordered=True) for position in order)


@implements(np.indices, creates=True)
def _indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False
) -> Tensor | tuple[Tensor, ...]:
    dtype = convert.as_dtype(dtype)
    sizes = convert.as_shape(dimensions)
    vectors = [cast(composing.positions(size), dtype) for size in sizes]
    for size in sizes:
        check(size >= 0, ValueError, "negative dimensions are not allowed")
    if sparse:
        return _sparse(vectors)
    return _stacked(vectors) if vectors else composing.filled((0,), 0, dtype)


@implements(np.ix_, views=True)
def _ix(*args: ArrayLike) -> tuple[Tensor, ...]:
    vectors = []
    for item in args:
        vector = as_tensor(item, INT64 if isinstance(item, (list, tuple, range)) and not item else None)
        if vector.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        vectors.append(tnp.nonzero(vector)[0] if vector.dtype == BOOL else vector)
    return _sparse(vectors)


def _as_coordinates(indices: ArrayLike) -> Tensor:
    x = as_tensor(indices)
    if x.dtype.kind in "fc":
        raise TypeError("only int indices permitted")
    return cast(x, INT64)


@implements(np.unravel_index)
def _unravel_index(indices: ArrayLike, shape: ShapeLike, order: Order = "C") -> tuple[Tensor, ...]:
    rest, sizes = _as_coordinates(indices), convert.as_shape(shape)
    if shapes.asks_for_fortran(order):
        return _unravel_index(indices, sizes[::-1])[::-1]
    if not sizes:
        raise unsupported("`numpy.unravel_index` with an empty shape")
    total = convert.size_product(sizes)
    is_outside = (rest < 0) | (rest >= total)
    culprit = composing.first_where(rest, is_outside)
    check(~is_outside.any(), ValueError, "index {} is out of bounds for array with size {}", culprit, total)
    coordinates = []
    for size in reversed(sizes):
        coordinates.append(rest % size)
        rest = rest // size
    if not rest.ndim:
        return tuple(reversed(coordinates))
    table = tnp.stack(coordinates[::-1], axis=-1)  # NumPy's results are strided views too.
    return tuple(table[..., axis] for axis in range(len(sizes)))


@implements(np.ravel_multi_index)
def _ravel_multi_index(
    multi_index: Iterable[ArrayLike], dims: ShapeLike, mode: str | Sequence[str] = "raise", order: Order = "C"
) -> Tensor:
    sizes, coordinates = convert.as_shape(dims), [_as_coordinates(item) for item in multi_index]
    if len(coordinates) != len(sizes):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(sizes)}")
    modes = [mode] * len(sizes) if isinstance(mode, str) else list(mode)
    if len(modes) != len(sizes):
        raise ValueError(f"list of clipmodes has wrong length ({len(modes)} instead of {len(sizes)})")
    axes = list(zip(coordinates, sizes, modes, strict=True))
    result = as_tensor(0)
    for given, size, way in reversed(axes) if shapes.asks_for_fortran(order) else axes:
        coordinate = putting.within(given, size, way)
        check(
            ((coordinate >= 0) & (coordinate < size)).all(), ValueError, "invalid entry in coordinates array"
        )
        result = result * size + coordinate
    return result


@implements(np.logspace, creates=True)
def _logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: IntLike = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
) -> Tensor:
    if as_tensor(base).ndim:
        raise unsupported("`numpy.logspace` with an array as its base", "Write `base ** np.linspace(...)`.")
    return as_tensor(tnp.power(convert.as_operand(base), evenly_spaced(start, stop, num, endpoint)[0]), dtype)


def _bounds(item: object) -> tuple[Operand, Operand, Operand]:
    """Return a slice's start, stop and step. An imaginary step is a number of points."""
    if not isinstance(item, slice) or item.stop is None:
        raise unsupported("a grid whose subscript is not made of `start:stop:step`", "Use `np.meshgrid`.")
    step = 1 if item.step is None else item.step
    start = 0 if item.start is None else item.start
    start, stop = convert.as_operand(start), convert.as_operand(item.stop)
    return start, stop, convert.as_operand(step)


def _is_imaginary(step: Operand) -> bool:
    return convert.result_dtype(step).kind == "c"


def _point_count(step: Operand) -> Size:
    return convert.as_index(as_tensor(abs(step)).astype(INT64))


def _grid_line(start: Operand, stop: Operand, step: Operand, dtype: DType) -> Tensor:
    if _is_imaginary(step):
        count = _point_count(step)
        step = (stop - start) / (count - 1 + (count == 1))
    else:
        check(step != 0, ZeroDivisionError, "division by zero")
        count = convert.as_index(tnp.ceil(as_tensor((stop - start) / step)).astype(INT64))
        check(count >= 0, ValueError, "negative dimensions are not allowed")
    return cast(cast(composing.positions(count), dtype) * step + start, dtype)


def _grid(key: object, *, sparse: bool) -> Tensor | tuple[Tensor, ...]:
    key = tuple(key) if isinstance(key, list) else key
    ranges = [_bounds(item) for item in (key if isinstance(key, tuple) else (key,))]
    numbers = [x for *ends, step in ranges for x in (*ends, abs(step) if _is_imaginary(step) else step)]
    dtype = convert.result_dtype(0, *numbers)
    if not isinstance(key, tuple):
        start, stop, step = ranges[0]
        return _grid_line(start, stop, step, dtype) if _is_imaginary(step) else arange(start, stop, step)
    vectors = [_grid_line(*bounds, dtype) for bounds in ranges]
    return _sparse(vectors) if sparse else _stacked(vectors)


def _directed(directive: str, layout: tuple[int, int, int]) -> tuple[int, int, int]:
    if directive in ("r", "c"):
        raise unsupported("a directive that makes an `np.matrix`", "Use `np.atleast_2d`.")
    try:
        given = [int(number) for number in directive.split(",")]
    except ValueError:
        raise ValueError(f"unknown special directive {directive!r}") from None
    axis, rank, place = *given[:3], *layout[len(given) :]
    return axis, rank, place


def _joined(key: object, layout: tuple[int, int, int]) -> Tensor:
    """`layout` is the axis to join along, the least rank, and where a part of less rank has its own axes."""
    items = list(key) if isinstance(key, tuple) else [key]
    if items and isinstance(items[0], str):
        layout, items = _directed(items[0], layout), items[1:]
    axis, rank, place = layout
    parts = []
    for item in items:
        if isinstance(item, str):
            raise ValueError("special directives must be the first entry.")
        if isinstance(item, slice):
            start, stop, step = _bounds(item)
            item = (
                evenly_spaced(start, stop, _point_count(step), True)[0]
                if _is_imaginary(step)
                else arange(start, stop, step)
            )
        parts.append(convert.as_operand(item))
    dtype = convert.result_dtype(*parts)
    arrays = []
    for part in parts:
        x = convert.as_array(part, dtype)
        added = max(rank - x.ndim, 0)
        before = place if place >= 0 else place + added + 1
        if added and not 0 <= before <= added:
            raise unsupported(f"a directive that puts a part's axes at {place}", "Use `np.concatenate`.")
        after = added - before if added else 0
        arrays.append(composing.with_rank(x[(..., *[None] * after)], rank))
    return tnp.concatenate(arrays, axis)


SUBSCRIPTS: dict[str, Callable[[object], object]] = {
    "mgrid": functools.partial(_grid, sparse=False),
    "ogrid": functools.partial(_grid, sparse=True),
    "r_": functools.partial(_joined, layout=(0, 1, -1)),
    "c_": functools.partial(_joined, layout=(-1, 2, 0)),
}
