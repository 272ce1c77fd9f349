"""`bw.top_k` and `bw.scatter_nd_update`."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import eager_ops
from branchwise.nn.types import Array
from branchwise.numpy_api.common.composing import run_op_several
from branchwise.numpy_api.common.convert import as_index, as_tensor
from branchwise.numpy_api.common.parameters import ArrayLike as TensorLike


def _top_k(x: TensorLike, k: SupportsIndex) -> tuple[Tensor, ...]:
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("top_k needs at least one axis")
    return run_op_several("top_k", x, as_tensor(as_index(k), np.int64))


@trace_aware
def top_k(x: ArrayLike, k: SupportsIndex) -> tuple[Array, Array]:
    """Return the `k` largest values along the last axis, largest first, and their int64 indices.

    Ties go to the earlier position, and NaN counts as the largest.
    """
    found: tuple[Array, Array] = eager_ops.run(_top_k, (x, k))
    return found


def scatter_nd_update(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Array:
    """Return a copy of `tensor` with `updates[i]` at the position `indices[i]`, as TensorFlow's does.

    The last axis of `indices` holds positions along the leading axes of `tensor`, and `updates` has the shape
    `indices.shape[:-1] + tensor.shape[depth:]`. The last duplicate wins. Negative indices are out of range.
    """
    result, indices, updates = np.array(tensor), np.asarray(indices), np.asarray(updates)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    if indices.ndim == 0 or not 1 <= indices.shape[-1] <= result.ndim:
        raise ValueError(
            f"the last axis of indices must have a size from 1 to the tensor's rank, {result.ndim}, "
            f"but their shape is {indices.shape}"
        )
    depth = indices.shape[-1]
    expected = indices.shape[:-1] + result.shape[depth:]
    if updates.shape != expected:
        raise ValueError(f"updates must have the shape {expected}, but have the shape {updates.shape}")
    is_outside = (indices < 0) | (indices >= np.array(result.shape[:depth]))
    if is_outside.any():
        position = indices[is_outside.any(axis=-1)][0]
        raise IndexError(f"the position {position} is out of range for a tensor of shape {result.shape}")
    result[tuple(indices[..., axis] for axis in range(depth))] = updates
    return result
