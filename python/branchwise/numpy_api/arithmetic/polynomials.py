"""Evaluating and fitting polynomials, whose coefficients start at the highest power."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import INT64
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, IntLike


@implements(np.polyval)
def _polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    coefficients, x = as_tensor(p), as_tensor(x)
    result = composing.filled(x.shape, 0, x.dtype)
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@implements(np.vander)
def _vander(x: ArrayLike, N: IntLike | None = None, increasing: bool = False) -> Tensor:  # noqa: N803
    points = as_tensor(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count = points.shape[0]
    columns = count if N is None else convert.as_index(N)
    factors = composing.filled((count, columns), 1, convert.result_dtype(points, INT64))
    factors[:, 1:] = points[:, None]
    powers = factors.cumprod(axis=1)
    return powers if increasing else powers[:, ::-1].copy()


@implements(np.polyfit)
def _polyfit(x: ArrayLike, y: ArrayLike, deg: IntLike) -> Tensor:
    points, targets, degree = as_tensor(x) + 0.0, as_tensor(y), convert.as_index(deg)
    check(degree >= 0, ValueError, "expected deg >= 0")
    if points.ndim != 1:
        raise TypeError("expected 1D vector for x")
    check(points.size > 0, TypeError, "expected non-empty vector for x")
    if targets.ndim not in (1, 2):
        raise TypeError("expected 1D or 2D array for y")
    check(convert.same_size(points.size, targets.shape[0]), TypeError, "expected x and y to have same length")
    powers = _vander(points, degree + 1)
    lengths = tnp.linalg.norm(powers, axis=0)  # Columns of one length condition the problem better.
    cutoff = points.size * float(np.finfo(points.dtype).eps)
    scaled = tnp.linalg.lstsq(powers / lengths, targets, cutoff)[0]
    return scaled / (lengths if targets.ndim == 1 else lengths[:, None])
