"""Functions that repeat, rotate, cut and join arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import TypeGuard

import numpy as np

from branchwise.base.dtypes import BOOL, INT64
from branchwise.core.context import plainly
from branchwise.core.operands import check, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Axis, IntLike, ShapeLike, Size
from branchwise.numpy_api.common.registry import array_method, check_casting

_NEGATIVE_SIZE = "negative dimensions are not allowed"
_OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"


def _is_sequence(value: object) -> TypeGuard[Iterable[object]]:
    return isinstance(value, (list, tuple, range)) or (isinstance(value, Tensor) and value.ndim > 0)


def _target(a: ArrayLike, axis: Axis) -> tuple[Tensor, int]:
    """Return the array and the axis to work along. No axis means the flattened array."""
    if axis is None:
        return composing.flat(a), 0
    a = as_tensor(a)
    return a, convert.as_axis(axis, a.ndim)


def _stretched(x: Tensor, axis: int, count: Size, *, each: bool) -> Tensor:
    """Repeat along an axis: each item in turn, or else the whole run of them."""
    check(count >= 0, ValueError, _NEGATIVE_SIZE)
    if type(count) is int and count == 1:
        return x
    shape, new_axis = x.shape, axis + each
    single = x[composing.along(new_axis, None)]
    copies = tnp.broadcast_to(single, (*shape[:new_axis], count, *shape[new_axis:]))
    return copies.copy().reshape((*shape[:axis], shape[axis] * count, *shape[axis + 1 :]))


@implements(np.tile)
def _tile(A: ArrayLike, reps: ShapeLike) -> Tensor:  # noqa: N803
    counts = convert.as_shape(reps)
    x = composing.with_rank(convert.as_array(A), len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _stretched(x, axis, count, each=False)
    return x


@implements(np.repeat, method="repeat")
def _repeat(a: ArrayLike, repeats: ArrayLike, axis: Axis = None) -> Tensor:
    x, axis = _target(composing.with_rank(as_tensor(a), 1), axis)
    repeats = lift(repeats)
    if isinstance(repeats, Tensor) and repeats.is_array:
        check_casting(repeats.dtype, INT64, "safe")
    counts = as_tensor(repeats, INT64)
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    if counts.dims in ((), (1,)):
        return _stretched(x, axis, convert.as_index(composing.flat(counts)[0]), each=True)
    sources = composing.run_op("repeat_indices", tnp.broadcast_to(counts, (x.shape[axis],)))
    return x[composing.along(axis, sources)]


@implements(np.resize, creates=True)
def _resize(a: ArrayLike, new_shape: ShapeLike) -> Tensor:
    x, sizes = composing.flat(a), convert.as_shape(new_shape)
    for size in sizes:
        check(size >= 0, ValueError, "all elements of `new_shape` must be non-negative")
    if x.dims[0] <= 0:  # Nothing is repeated as zeros.
        x = tnp.concatenate([x, composing.filled((1 * (x.size == 0),), 0, x.dtype)])
    return x[composing.positions(convert.size_product(sizes)) % x.size].reshape(sizes)


@implements(np.roll)
def _roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Tensor:
    x = convert.as_array(a)
    if axis is None:
        return _roll(composing.flat(x), shift, 0).reshape(x.shape)
    shift = lift(shift)
    shifts = list(shift) if _is_sequence(shift) else [shift]
    axes = [convert.as_axis(item, x.ndim) for item in (axis if _is_sequence(axis) else [axis])]
    if any(as_tensor(item).ndim or as_tensor(item).dtype.kind in "fc" for item in shifts):
        raise unsupported("a `shift` that is not an integer or a sequence of them", "Pass integers.")
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    elif len(shifts) != len(axes):
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    for distance, position in zip(shifts, axes, strict=True):
        x = _rolled(x, convert.as_index(distance), position)
    return x


def _rolled(x: Tensor, distance: Size, axis: int) -> Tensor:
    size = x.shape[axis]
    cut = size - distance % composing.larger(size, 1)
    if type(cut) is int:
        return tnp.concatenate([x[composing.along(axis, part)] for part in (np.s_[cut:], np.s_[:cut])], axis)
    # Slices at a run-time position would lose the size of the axis.
    return x[composing.along(axis, composing.positions(size) + (cut - size))]


@implements(np.rot90, views=True)
def _rot90(m: ArrayLike, k: IntLike = 1, axes: Iterable[IntLike] = (0, 1)) -> Tensor:
    x = as_tensor(m)
    plane = [convert.fixed_index(axis) for axis in axes]
    if len(plane) != 2:
        raise ValueError("len(axes) must be 2.")
    if plane[0] == plane[1] or abs(plane[0] - plane[1]) == x.ndim:
        raise ValueError("Axes must be different.")
    if not all(-x.ndim <= axis < x.ndim for axis in plane):
        raise ValueError(f"Axes={tuple(plane)} out of range for array of ndim={x.ndim}.")
    x = x[...]
    for _ in range(convert.fixed_index(k) % 4):
        x = tnp.flip(x, plane[1]).swapaxes(*plane)
    return x


@implements(np.append)
def _append(arr: ArrayLike, values: ArrayLike, axis: Axis = None) -> Tensor:
    if axis is None:
        return tnp.concatenate([composing.flat(arr), composing.flat(values)])
    return tnp.concatenate([convert.as_array(arr), convert.as_array(values)], axis)


def _as_positions(obj: ArrayLike) -> Tensor:
    """Read the places at which to insert or delete. An empty list holds integers."""
    return as_tensor(obj, INT64 if isinstance(obj, (list, tuple)) and not obj else None)


@implements(np.delete)
def _delete(arr: ArrayLike, obj: ArrayLike | slice, axis: Axis = None) -> Tensor:
    x, axis = _target(arr, axis)
    size = x.shape[axis]
    if not isinstance(obj, slice):
        obj = _as_positions(obj)
        if obj.dtype == BOOL:
            message = (
                "boolean array argument obj to delete must be one dimensional and match the axis length of {}"
            )
            check(obj.ndim == 1 and convert.same_size(obj.shape[0], size), ValueError, message, size)
        elif obj.dtype.kind in "iu" and set(obj.dims) <= {1}:
            place = convert.as_index(composing.flat(obj)[0])
            check((place >= -size) & (place < size), IndexError, _OUT_OF_BOUNDS, place, axis, size)
            kept = composing.positions(size - 1)
            return x[composing.along(axis, kept + (kept >= place % size))]
    keep = composing.filled((size,), True, BOOL)
    keep[obj] = False
    return x[composing.along(axis, keep)]


@implements(np.insert)
def _insert(arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: Axis = None) -> Tensor:
    x, axis = _target(arr, axis)
    size = x.shape[axis]
    places = composing.positions(size)[obj] if isinstance(obj, slice) else _as_positions(obj)
    if places.dtype.kind != "i":
        raise unsupported("`numpy.insert` at places that are not signed integers", "Pass int64 positions.")
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if places.dims in ((), (1,)):
        block = composing.with_rank(convert.as_array(values, x.dtype), x.ndim)
        block = block if places.ndim else tnp.moveaxis(block, 0, axis)
        place = convert.as_index(composing.flat(places)[0])
        check((place >= -size) & (place <= size), IndexError, _OUT_OF_BOUNDS, place, axis, size)
        targets = composing.positions(block.shape[axis]) + (place + (place < 0) * size)
        return _interleaved(x, axis, targets, block)
    # NumPy reads `values` another way if there is one place.
    if places.dims[0] < 0 and as_tensor(values).ndim:
        raise unsupported("`numpy.insert` of several values at a run-time number of places")
    places = cast(places, INT64)
    places = places + (places < 0) * size
    return _interleaved(x, axis, places + places.argsort().argsort(), values)


def _interleaved(x: Tensor, axis: int, targets: Tensor, values: ArrayLike) -> Tensor:
    """Return `values` at the positions `targets`, and the items of `x` in all the others."""
    shape = list(x.shape)
    shape[axis] = shape[axis] + targets.shape[0]
    is_old = composing.filled((shape[axis],), True, BOOL)
    is_old[targets] = False
    result = composing.filled(shape, 0, x.dtype, like=x)
    result[composing.along(axis, targets)] = values
    result[composing.along(axis, is_old)] = x
    return result


@implements(np.array_split, views=True)
def _array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: IntLike = 0) -> list[Tensor]:
    x, axis = _split_target(ary, axis)
    cuts = lift(indices_or_sections)
    if _is_sequence(cuts):
        bounds = [None, *cuts, None]
    else:
        sections = _section_count(cuts)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = x.shape[axis] // sections, x.shape[axis] % sections
        bounds = [each * part + composing.smaller(part, extra) for part in range(sections + 1)]
    return [x[composing.along(axis, slice(start, stop))] for start, stop in itertools.pairwise(bounds)]


def _split_target(
    ary: ArrayLike, axis: IntLike, split: Callable[..., object] = np.array_split
) -> tuple[Tensor, int]:
    x, axis = as_tensor(ary), convert.fixed_index(axis)
    if not -x.ndim <= axis < x.ndim:
        plainly(split, np.empty((0,) * x.ndim), 1, axis)  # Its error depends on the version.
    return x, axis % x.ndim


def _section_count(sections: object) -> int:
    if type(sections) is float and sections.is_integer():
        return int(sections)
    return convert.fixed_index(sections)


@implements(np.split, views=True)
def _split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: IntLike = 0) -> list[Tensor]:
    cuts = lift(indices_or_sections)
    x, axis = _split_target(ary, axis, np.array_split if _is_sequence(cuts) else np.split)
    if not _is_sequence(cuts):
        sections = _section_count(cuts)
        plainly(operator.mod, 1, sections)  # Raises for zero, in the running Python's words.
        check(x.shape[axis] % sections == 0, ValueError, "array split does not result in an equal division")
    return _array_split(x, cuts, axis)


@implements(np.hsplit, views=True)
def _hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    x = as_tensor(ary)
    if not x.ndim:
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return _split(x, indices_or_sections, min(x.ndim - 1, 1))


@implements(np.vsplit, views=True)
def _vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tensor]:
    x = as_tensor(ary)
    if x.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return _split(x, indices_or_sections, 0)


@implements(np.select)
def _select(condlist: ArrayLike, choicelist: ArrayLike, default: ArrayLike = 0) -> Tensor:
    tests = [as_tensor(test) for test in lift(condlist)]
    choices = [convert.as_operand(x) for x in (*lift(choicelist), default)]
    if len(tests) != len(choices) - 1:
        raise ValueError("list of cases must be same length as list of conditions")
    if not tests:
        raise ValueError("select with an empty condition list is not possible")
    for position, test in enumerate(tests):
        if test.dtype != BOOL:
            raise TypeError(f"invalid entry {position} in condlist: should be boolean ndarray")
    dtype = convert.result_dtype(*choices)
    result = cast(as_tensor(choices.pop()), dtype)
    for test, choice in zip(reversed(tests), reversed(choices), strict=True):
        check_casting(as_tensor(choice).dtype, dtype, "same_kind")
        result = tnp.where(test, cast(as_tensor(choice), dtype), result)
    return result


@implements(np.block)
def _block(arrays: ArrayLike) -> Tensor:
    depth, rank = _depth_and_rank(arrays)
    return _assembled(arrays, depth, max(depth, rank))


def _depth_and_rank(nest: ArrayLike) -> tuple[int, int]:
    """Return how deeply the lists of blocks nest, and the highest rank of a block."""
    if isinstance(nest, tuple):
        raise TypeError("Only lists can be used to arrange blocks, and not tuples.")
    if not isinstance(nest, list):
        return 0, as_tensor(nest).ndim
    if not nest:
        raise ValueError("A list of blocks cannot be empty")
    depths, ranks = zip(*map(_depth_and_rank, nest), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched.")
    return depths[0] + 1, max(ranks)


def _assembled(nest: ArrayLike, depth: int, rank: int) -> Tensor:
    if not isinstance(nest, list):
        return composing.with_rank(convert.as_array(nest), rank)
    return tnp.concatenate([_assembled(item, depth - 1, rank) for item in nest], -depth)


@implements(np.compress)
def _compress(condition: ArrayLike, a: ArrayLike, axis: Axis = None) -> Tensor:
    keep = as_tensor(condition)
    if keep.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return tnp.take(convert.as_array(a), tnp.nonzero(keep)[0], axis)


@array_method("compress")
def _compress_method(a: Tensor, condition: ArrayLike, axis: Axis = None) -> Tensor:
    return _compress(condition, a, axis)


@implements(np.extract)
def _extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    return _compress(composing.flat(condition), arr)
