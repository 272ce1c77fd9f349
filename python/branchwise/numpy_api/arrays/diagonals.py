"""Diagonals and triangles of matrices."""

from __future__ import annotations

import numpy as np

from branchwise.core.operands import check, lift
from branchwise.core.storage import Diagonal
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, DTypeLike, IntLike


@implements(np.diagonal, method="diagonal", views=True)
def diagonal(a: ArrayLike, offset: IntLike = 0, axis1: IntLike = 0, axis2: IntLike = 1) -> Tensor:
    """Return `np.diagonal`'s read-only view."""
    x = as_tensor(a)
    if x.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    rows, columns = convert.as_axis(axis1, x.ndim, "axis1"), convert.as_axis(axis2, x.ndim, "axis2")
    if rows == columns:
        raise ValueError("axis1 and axis2 cannot be the same")
    x, offset = composing.moved_last(x, rows, columns), convert.as_index(offset)
    if type(offset) is not int or offset:
        x = x[..., composing.larger(-offset, 0) :, composing.larger(offset, 0) :]
    result = x.view(Diagonal())
    result.read_only = True
    return result


@implements(np.trace, method="trace")
def trace(
    a: ArrayLike, offset: IntLike = 0, axis1: IntLike = 0, axis2: IntLike = 1, dtype: DTypeLike = None
) -> Tensor:
    """Return `np.trace`'s sums."""
    return diagonal(a, offset, axis1, axis2).sum(axis=-1, dtype=dtype)


@implements(np.diag, views=True)
def _diag(v: ArrayLike, k: IntLike = 0) -> Tensor:
    x = as_tensor(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal(x, k) if x.ndim == 2 else _diagflat(x, k)


@implements(np.diagflat)
def _diagflat(v: ArrayLike, k: IntLike = 0) -> Tensor:
    x, offset = composing.flat(v), convert.as_index(k)
    side = x.shape[0] + abs(offset) if type(offset) is not int or offset else x.shape[0]
    steps = composing.positions(x.shape[0])
    result = composing.filled((side, side), 0, x.dtype)
    result[steps + composing.larger(-offset, 0), steps + composing.larger(offset, 0)] = x
    return result


@implements(np.fill_diagonal)
def _fill_diagonal(a: ArrayLike, val: ArrayLike) -> None:
    x = lift(a)
    if not isinstance(x, Tensor):
        raise unsupported("`numpy.fill_diagonal` on something that is not an array", "Pass an array.")
    if x.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if x.ndim > 2:
        message = "All dimensions of input must be of equal length"
        check(composing.same_shape(x.shape[1:], x.shape[:-1]), ValueError, message)
    values = as_tensor(val, x.dtype)
    if not values.ndim:
        x[(composing.positions(composing.smaller(*x.shape[:2])),) * x.ndim] = values
        return
    values = composing.flat(values)
    steps = composing.positions(composing.smaller(*x.shape[:2]) * (values.shape[0] > 0))
    x[(steps,) * x.ndim] = values[steps % values.shape[0]]


def _at_or_below(rows: IntLike, columns: IntLike | None, offset: IntLike) -> Tensor:
    """Return the mask of a diagonal and all that lies under it."""
    columns = rows if columns is None else columns
    crossings = composing.positions(convert.as_index(rows))[:, None] + convert.as_index(offset)
    return crossings >= composing.positions(convert.as_index(columns))


def _lower_mask(x: Tensor, offset: IntLike) -> Tensor:
    if not x.ndim:
        raise TypeError("tri() missing 1 required positional argument: 'N'")
    return _at_or_below(x.shape[-2:][0], x.shape[-1], offset)


@implements(np.tri, creates=True)
def _tri(N: IntLike, M: IntLike | None = None, k: IntLike = 0, dtype: DTypeLike = float) -> Tensor:  # noqa: N803
    return cast(_at_or_below(N, M, k), convert.as_dtype(dtype))


@implements(np.tril)
def _tril(m: ArrayLike, k: IntLike = 0) -> Tensor:
    x = as_tensor(m)
    return tnp.where(_lower_mask(x, k), x, as_tensor(0, x.dtype))


@implements(np.triu)
def _triu(m: ArrayLike, k: IntLike = 0) -> Tensor:
    x = as_tensor(m)
    return tnp.where(_lower_mask(x, convert.as_index(k) - 1), as_tensor(0, x.dtype), x)


@implements(np.tril_indices, creates=True)
def _tril_indices(n: IntLike, k: IntLike = 0, m: IntLike | None = None) -> tuple[Tensor, ...]:
    return tnp.nonzero(_at_or_below(n, m, k))


@implements(np.triu_indices, creates=True)
def _triu_indices(n: IntLike, k: IntLike = 0, m: IntLike | None = None) -> tuple[Tensor, ...]:
    return tnp.nonzero(~_at_or_below(n, m, convert.as_index(k) - 1))


@implements(np.diag_indices, creates=True, views=True)
def _diag_indices(n: IntLike, ndim: int = 2) -> tuple[Tensor, ...]:
    return (composing.positions(convert.as_index(n)),) * ndim
