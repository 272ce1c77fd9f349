"""Inner, outer, tensor and cross products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Axis, IntLike, ShapeLike


def contract(a: Tensor, b: Tensor, a_axes: Sequence[int], b_axes: Sequence[int], batch: int = 0) -> Tensor:
    """Sum products over pairs of axes of equal size, by one `matmul`.

    The result has the `batch` leading axes that both share, then what is left of `a`, then of `b`.
    """
    a_free = [axis for axis in range(batch, a.ndim) if axis not in a_axes]
    b_free = [axis for axis in range(batch, b.ndim) if axis not in b_axes]
    leading = a.shape[:batch]
    rows, columns = [a.shape[axis] for axis in a_free], [b.shape[axis] for axis in b_free]
    depth = convert.size_product(a.shape[axis] for axis in a_axes)
    height, width = convert.size_product(rows), convert.size_product(columns)
    left = composing.permuted(a, [*range(batch), *a_free, *a_axes]).reshape((*leading, height, depth))
    right = composing.permuted(b, [*range(batch), *b_axes, *b_free]).reshape((*leading, depth, width))
    product = left @ right if a_axes else left * right
    return product.reshape((*leading, *rows, *columns))


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: ArrayLike, b: ArrayLike, axes: IntLike | Sequence[ShapeLike] = 2) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if not isinstance(axes, (tuple, list)):
        count = convert.fixed_index(axes)
        axes = (range(-count, 0), range(count))
    if len(axes) != 2:
        raise ValueError(f"`axes` must have 2 values, but has {len(axes)}")
    a_axes, b_axes = _summed_axes(axes[0], a.ndim), _summed_axes(axes[1], b.ndim)
    if len(a_axes) != len(b_axes):
        raise ValueError("shape-mismatch for sum")
    for first, second in zip(a_axes, b_axes, strict=True):
        check(convert.same_size(a.shape[first], b.shape[second]), ValueError, "shape-mismatch for sum")
    return convert.as_array(contract(a, b, a_axes, b_axes))


def _summed_axes(given: ShapeLike, rank: int) -> list[int]:
    axes = list(map(convert.fixed_index, given if isinstance(given, (tuple, list, range)) else [given]))
    if not all(-rank <= axis < rank for axis in axes):
        raise IndexError("tuple index out of range")
    axes = [axis % rank for axis in axes]
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate axes are not allowed in tensordot")
    return axes


@implements(np.inner)
def _inner(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    return tnp.dot(a, b.swapaxes(-1, -2) if a.ndim and b.ndim > 1 else b)


@implements(np.vdot)
def _vdot(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = composing.flat(a), composing.flat(b)
    message = "cannot reshape array of size {} into shape ({},)"
    check(convert.same_size(a.size, b.size), ValueError, message, b.size, a.size)
    return composing.conjugated(a) @ b


def _at_least(operand: ArrayLike, rank: int) -> Tensor:
    x = as_tensor(operand)
    if x.ndim < rank:
        raise ValueError(f"an input operand does not have enough dimensions (has {x.ndim}, requires {rank})")
    return x


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: IntLike = -1) -> Tensor:
    a, b = _at_least(x1, 1), _at_least(x2, 1)
    a, b = (composing.moved_last(x, convert.as_axis(axis, x.ndim)) for x in (a, b))
    message = "vecdot: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    check(convert.same_size(a.shape[-1], b.shape[-1]), ValueError, message, b.shape[-1], a.shape[-1])
    dtype = convert.result_dtype(a, b)
    products = composing.conjugated(composing.widened(cast(a, dtype))) * b
    return cast(products.sum(axis=-1, dtype=products.dtype), dtype)


def _matvec(x1: Tensor, x2: Tensor) -> Tensor:
    return (_at_least(x1, 2) @ _at_least(x2, 1)[..., None])[..., 0]


def _vecmat(x1: Tensor, x2: Tensor) -> Tensor:
    return (composing.conjugated(_at_least(x1, 1))[..., None, :] @ _at_least(x2, 2))[..., 0, :]


if hasattr(np, "matvec"):  # New in NumPy 2.2.
    implements(np.matvec)(_matvec)
    implements(np.vecmat)(_vecmat)


@implements(np.outer)
def _outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    return composing.flat(a)[:, None] * composing.flat(b)


@implements(np.linalg.outer)
def _outer_of_vectors(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    a, b = as_tensor(x1), as_tensor(x2)
    convert.ask_numpy(np.linalg.outer, np.zeros((1,) * a.ndim), np.zeros((1,) * b.ndim))
    return _outer(a, b)


@implements(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if not a.ndim or not b.ndim:
        return a * b
    rank = max(a.ndim, b.ndim)
    a, b = composing.with_rank(a, rank), composing.with_rank(b, rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape(tuple(outer * inner for outer, inner in zip(a.shape, b.shape, strict=True)))


@implements(np.cross)
def _cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: IntLike = -1,
    axisb: IntLike = -1,
    axisc: IntLike = -1,
    axis: Axis = None,
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_tensor(a), as_tensor(b)
    if not a.ndim or not b.ndim:
        raise ValueError("At least one array has zero dimension")
    dtype = convert.result_dtype(a, b)
    a = cast(composing.moved_last(a, convert.as_axis(axisa, a.ndim, "axisa")), dtype)
    b = cast(composing.moved_last(b, convert.as_axis(axisb, b.ndim, "axisb")), dtype)
    lengths = [convert.fixed_index(x.shape[-1]) for x in (a, b)]
    # NumPy checks the lengths.
    convert.ask_numpy(np.cross, *(np.zeros(min(length, 4), dtype) for length in lengths))

    def component(i: int, j: int) -> Tensor:
        """Return `a[i] * b[j] - a[j] * b[i]`, without the terms that a plane vector lacks."""
        if i >= lengths[0] or j >= lengths[1]:
            return -(a[..., j] * b[..., i])
        if j >= lengths[0] or i >= lengths[1]:
            return a[..., i] * b[..., j]
        return a[..., i] * b[..., j] - a[..., j] * b[..., i]

    if lengths == [2, 2]:
        return convert.as_array(component(0, 1))
    result = tnp.stack([component(1, 2), component(2, 0), component(0, 1)], axis=-1)
    return composing.last_moved_to(result, convert.as_axis(axisc, result.ndim, "axisc"))


@implements(np.linalg.cross)
def _cross_in_space(x1: ArrayLike, x2: ArrayLike, *, axis: IntLike = -1) -> Tensor:
    a, b = as_tensor(x1), as_tensor(x2)
    for x in (a, b):
        message = "Both input arrays must be (arrays of) 3-dimensional vectors"
        check(x.shape[convert.as_axis(axis, x.ndim)] == 3, ValueError, message)
    return _cross(a, b, axis=axis)
