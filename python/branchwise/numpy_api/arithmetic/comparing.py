"""Comparisons of whole arrays, and tests for special values."""

from __future__ import annotations

from typing import Any

import numpy as np

from branchwise.core.numbers import is_number, number
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.arrays.creation import array
from branchwise.numpy_api.common.composing import inexact, pick, same_shape, smaller
from branchwise.numpy_api.common.convert import as_operand, as_tensor, copied
from branchwise.numpy_api.common.registry import implements


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    x, y = as_operand(a), b * 1.0 if is_number(b) else inexact(b)
    allowed = as_operand(atol) + as_operand(rtol) * abs(y)
    is_near = ufuncs.apply(np.less_equal, abs(x - y), allowed) & np.isfinite(as_tensor(y))
    result = is_near | (x == y)
    return result | (np.isnan(as_tensor(x)) & np.isnan(as_tensor(y))) if equal_nan else result


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return number(_isclose(a, b, rtol, atol, equal_nan).all().value)


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    try:
        x, y = as_tensor(a1), as_tensor(a2)
    except ValueError:  # A ragged list equals nothing.
        return False
    shapes_agree = same_shape(x.shape, y.shape)
    if shapes_agree is False:
        return False
    if shapes_agree is not True:  # Shapes that turn out to differ must not fail to broadcast.
        overlap = tuple(slice(smaller(*sizes)) for sizes in zip(x.shape, y.shape, strict=True))
        x, y = x[overlap], y[overlap]
    equal = x == y
    if equal_nan:
        equal = equal | (np.isnan(x) & np.isnan(y))
    return number((equal.all() & shapes_agree).value)


@implements(np.isposinf)
def _isposinf(x: Any) -> Any:
    return as_tensor(x) == np.inf


@implements(np.isneginf)
def _isneginf(x: Any) -> Any:
    return as_tensor(x) == -np.inf


@implements(np.nan_to_num, views=True)
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = result = as_tensor(x) if copy else array(x, copy=copy)
    if x.dtype.kind != "f":
        if not x.ndim:
            return x[()]
        return copied(x) if copy else x
    limits = np.finfo(x.dtype)
    for test, replacement in (
        (np.isnan(x), nan),
        (_isposinf(x), limits.max if posinf is None else posinf),
        (_isneginf(x), limits.min if neginf is None else neginf),
    ):
        result = pick(test, as_tensor(replacement, x.dtype), result)
    if copy:
        return result
    x[...] = result
    return x if x.ndim else result
