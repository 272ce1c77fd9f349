"""Comparisons of whole arrays, and tests for special values."""

from __future__ import annotations

import numpy as np

from branchwise.core.numbers import Boolean, number, type_of
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.arrays.creation import array
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike


def _as_bool(test: Tensor) -> Boolean:
    truth: Boolean = number(test.value)
    return truth


@implements(np.isclose)
def _isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Tensor:
    x, y = convert.as_operand(a), convert.as_operand(b)
    if type_of(y) is not complex:
        y = composing.inexact(y) if isinstance(y, Tensor) else y * 1.0
    allowed = convert.as_operand(atol) + convert.as_operand(rtol) * abs(y)
    is_near = ufuncs.apply(np.less_equal, abs(x - y), allowed) & tnp.isfinite(as_tensor(y))
    result = is_near | (x == y)
    return result | (tnp.isnan(as_tensor(x)) & tnp.isnan(as_tensor(y))) if equal_nan else result


@implements(np.allclose)
def _allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Boolean:
    return _as_bool(_isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def _array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Boolean:
    try:
        x, y = as_tensor(a1), as_tensor(a2)
    except ValueError:  # A ragged list equals nothing.
        return False
    shapes_agree = composing.same_shape(x.shape, y.shape)
    if shapes_agree is False:
        return False
    if shapes_agree is not True:  # Shapes that turn out to differ must not fail to broadcast.
        overlap = tuple(slice(composing.smaller(*sizes)) for sizes in zip(x.shape, y.shape, strict=True))
        x, y = x[overlap], y[overlap]
    equal = x == y
    if equal_nan:
        equal = equal | (tnp.isnan(x) & tnp.isnan(y))
    return _as_bool(equal.all() & shapes_agree)


@implements(np.isposinf)
def _isposinf(x: ArrayLike) -> Tensor:
    return _signed(x) == np.inf


@implements(np.isneginf)
def _isneginf(x: ArrayLike) -> Tensor:
    return _signed(x) == -np.inf


def _signed(x: ArrayLike) -> Tensor:
    x = as_tensor(x)
    if x.dtype.kind == "c":
        raise TypeError(
            f"This operation is not supported for {x.dtype} values because it would be ambiguous."
        )
    return x


@implements(np.nan_to_num, views=True)
def _nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    x = as_tensor(x) if copy else array(x, copy=copy)
    if x.dtype.kind not in "fc":
        if not x.ndim:
            return x[()]
        return convert.copied(x) if copy else x
    limits = np.finfo(x.dtype)

    def replaced(part: Tensor) -> Tensor:
        result = part
        for test, replacement in (
            (tnp.isnan(part), nan),
            (_isposinf(part), limits.max if posinf is None else posinf),
            (_isneginf(part), limits.min if neginf is None else neginf),
        ):
            result = composing.pick(test, as_tensor(replacement, part.dtype), result)
        return result

    result = composing.by_parts(replaced, x)
    if copy:
        return result
    x[...] = result
    return x if x.ndim else result
