"""`scipy.linalg.expm`, by scaling and squaring (Al-Mohy and Higham, SIAM J. Matrix Anal. Appl. 31, 2009)."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from branchwise.scipy_api.derivatives import is_differentiated, with_derivatives_of
from branchwise.scipy_api.lapack import Array, are_regular, one_norm
from branchwise.scipy_api.registry import restates


def _pade_coefficients(degree: int) -> tuple[float, ...]:
    return tuple(math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1))


_LOW, _HIGH = _pade_coefficients(7), _pade_coefficients(13)
_LOW_REACH, _HIGH_REACH = 0.95, 4.25  # The norms up to which each is exact to rounding.
# The first term of the higher one's error, in units of float64's rounding.
_HIGH_ERROR = math.factorial(13) ** 2 / (math.factorial(26) * math.factorial(27)) * 2.0**53


def _halvings(a: Array, fourth: Array, sixth: Array) -> int:
    """Return how often to halve a matrix, which its powers tell better than its norm."""
    norm = one_norm(a)
    if not np.isfinite(norm):
        return 0
    size = np.fmin(norm, np.maximum(one_norm(fourth) ** (1 / 4), one_norm(sixth) ** (1 / 6)))
    count = int(np.ceil(np.log2(np.maximum(size / _HIGH_REACH, 1))))
    # Where the powers are small by cancellation, rounding needs more.
    magnitudes, growth = np.abs(a) * 0.5**count, np.ones(len(a))
    for _ in range(27):
        growth = growth @ magnitudes
    error = _HIGH_ERROR * growth.max() / (norm * 0.5**count)
    return count + int(np.ceil(np.log2(error) / 26)) if 1 < error < np.inf else count


def _pade(a: Array, c: tuple[float, ...]) -> Array:
    second = a @ a
    fourth = second @ second
    sixth, identity = fourth @ second, np.eye(len(a))
    even = c[0] * identity + c[2] * second + c[4] * fourth + c[6] * sixth
    odd = c[1] * identity + c[3] * second + c[5] * fourth + c[7] * sixth
    if len(c) > 8:
        even += sixth @ (c[8] * second + c[10] * fourth + c[12] * sixth)
        odd += sixth @ (c[9] * second + c[11] * fourth + c[13] * sixth)
    odd = a @ odd
    return np.linalg.solve(even - odd, even + odd)


def _exponential(a: Array) -> Array:
    is_lower, is_upper = not np.triu(a, 1).any(), not np.tril(a, -1).any()
    result = _of_structure(a, is_lower, is_upper)
    if is_differentiated(a) and (is_lower or is_upper):
        result = with_derivatives_of(result, _of_structure(a, False, False))
    return result


def _of_structure(a: Array, is_lower: bool, is_upper: bool) -> Array:
    if is_lower and is_upper:
        return np.diag(np.exp(np.diagonal(a)))
    if one_norm(a) <= _LOW_REACH:
        result = _pade(a, _LOW)
    else:
        second = a @ a
        count = _halvings(a, second @ second, second @ second @ second)
        result = _pade(a * 0.5**count, _HIGH)
        for left in range(count, -1, -1):
            if is_lower or is_upper:  # The diagonal is known, and squaring would lose its small entries.
                result = np.where(np.eye(len(a), dtype=bool), np.exp(np.diagonal(a) * 0.5**left), result)
            if left:
                result = result @ result
    return np.tril(result) if is_lower else np.triu(result) if is_upper else result


@restates("scipy.linalg")
def expm(A: ArrayLike) -> object:  # noqa: N803
    a = np.asarray(A)
    if a.ndim < 2 or not are_regular(np.empty(a.shape[-2:], a.dtype)):
        return NotImplemented
    precise = a.astype(np.promote_types(a.dtype, np.float64))
    result = _exponential(precise) if a.ndim == 2 else _of_stack(precise)
    return result.astype(a.dtype, copy=False) if a.dtype.kind in "fc" else result


def _of_stack(stack: Array) -> Array:
    result = np.zeros_like(stack)
    for at in range(len(stack)):
        result[at] = _exponential(stack[at]) if stack.ndim == 3 else _of_stack(stack[at])
    return result
