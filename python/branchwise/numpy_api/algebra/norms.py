"""Norms of vectors and matrices."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import FACTS, FLOAT16
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.algebra.linalg import singular_values
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Operand
from branchwise.numpy_api.common.surrogates import as_length, is_differentiated, with_derivatives_of

# Before NumPy 2.3, the largest magnitude among no items was an error.
_LARGEST_OF_NONE = {"initial": 0} if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else {}


@implements(np.linalg.norm)
def _norm(
    x: ArrayLike, ord: Operand | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    x = composing.inexact(x)
    if axis is None:
        axes = tuple(range(x.ndim))
    else:
        axes = tuple(convert.as_axis(item, x.ndim) for item in (axis if isinstance(axis, tuple) else (axis,)))
    if (
        x.dtype == FLOAT16 and axis is None and ord is None
    ):  # NumPy takes a dot product, which adds in float32.
        result = tnp.sqrt(composing.flat(x) @ composing.flat(x))
    elif len(axes) == 1 or (axis is None and ord is None):
        result = _of_vectors(x, ord, axes)
    elif len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    elif axes[0] == axes[1]:
        raise ValueError("Duplicate axes given.")
    else:
        result = _of_matrices(composing.moved_last(x, *axes), ord)
    return composing.with_kept_axes(result, axes) if keepdims and x.ndim else result


@implements(np.linalg.vector_norm)
def _vector_norm(
    x: ArrayLike, *, axis: Axes = None, keepdims: bool = False, ord: Operand | str = 2
) -> Tensor:
    x = composing.inexact(x)
    axes = convert.as_axes(axis, x.ndim)
    result = _of_vectors(x, ord, axes)
    return composing.with_kept_axes(result, axes) if keepdims and x.ndim else result


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: ArrayLike, *, keepdims: bool = False, ord: Operand | str = "fro") -> Tensor:
    return _norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def _cond(x: ArrayLike) -> Tensor:
    values = singular_values(x)
    message = "cond is not defined on empty arrays"
    check(values.shape[-1] > 0, np.linalg.LinAlgError, message)
    ratio = values[..., 0] / values[..., -1]
    return composing.pick(tnp.isnan(ratio) & ~tnp.isnan(as_tensor(x)).any(axis=(-2, -1)), np.inf, ratio)


def _of_vectors(x: Tensor, order: Operand | str | None, axes: tuple[int, ...]) -> Tensor:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    order = 2 if order is None else convert.as_operand(order)
    if order == 2:
        length = tnp.sqrt(composing.squared_magnitude(x).sum(axis=axes))
        return as_length(length, x, axes) if is_differentiated(x) else length
    if order == 1:
        return abs(x).sum(axis=axes)
    if order == 0:
        return (x != 0).sum(axis=axes, dtype=FACTS[x.dtype].part)
    if order == np.inf:
        return abs(x).max(axis=axes, **_LARGEST_OF_NONE)
    if order == -np.inf:
        return abs(x).min(axis=axes)
    power = cast(as_tensor(order), FACTS[x.dtype].part)
    result = _root_of_powers(x, power, axes)
    if not is_differentiated(x) or not x.ndim:
        return result
    largest = abs(composing.run_op("stop_gradient", x)).max(axis=axes, keepdims=True, initial=0)
    # In this unit the powers stay in range.
    unit = composing.pick((largest > 0) & (largest < np.inf), largest, 1)
    return with_derivatives_of(result, _root_of_powers(x / unit, power, axes) * unit.sum(axis=axes))


def _root_of_powers(x: Tensor, power: Tensor, axes: tuple[int, ...]) -> Tensor:
    return (abs(x) ** power).sum(axis=axes) ** (1 / power)


def _of_matrices(x: Tensor, order: Operand | str | None) -> Tensor:
    if order is None or (isinstance(order, str) and order in ("fro", "f")):
        return _of_vectors(x, 2, (-2, -1))
    if isinstance(order, str) and order == "nuc":
        return singular_values(x).sum(axis=-1)
    if isinstance(order, str) or abs(order) not in (1, 2, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    gains = singular_values(x) if abs(order) == 2 else abs(x).sum(axis=-2 if abs(order) == 1 else -1)
    return gains.max(axis=-1, **_LARGEST_OF_NONE) if order > 0 else gains.min(axis=-1)
