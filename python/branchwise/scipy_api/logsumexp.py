"""`scipy.special.logsumexp`. SciPy's own source makes many passes, and its derivatives are wrong at ties."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from branchwise.scipy_api.derivatives import held, is_differentiated, with_derivatives_of
from branchwise.scipy_api.lapack import Array, are_plain
from branchwise.scipy_api.registry import restates

Axes = int | tuple[int, ...] | None


def _largest(a: Array, axis: Axes) -> Array:
    largest: Array = held(a.real).max(axis=axis, keepdims=True, initial=-np.inf)
    return largest


def _unweighted(a: Array, axis: Axes) -> Array:
    largest = _largest(a, axis)
    shift = np.where(largest == -np.inf, 0, largest)
    terms = np.exp(a - shift)
    # The largest terms are summed apart, so that a result near zero keeps its digits.
    ones = np.where(terms == 1, terms, 0).sum(axis=axis, keepdims=True)
    rest = np.where(terms == 1, 0, terms).sum(axis=axis, keepdims=True)
    result: Array = np.where(np.isfinite(largest), np.log1p(rest + (ones - 1)) + largest, largest)
    if is_differentiated(a):
        result = with_derivatives_of(result, np.log(terms.sum(axis=axis, keepdims=True)) + shift)
    return result


def _weighted(a: Array, b: Array, axis: Axes, return_sign: bool) -> tuple[Array, Array]:
    largest = _largest(np.where(b == 0, -np.inf, a), axis)
    shift = np.where(np.isfinite(largest), largest, 0)
    terms = np.exp(a - shift)
    total = (b * np.where((b == 0) & ~np.isfinite(terms), 0, terms)).sum(axis=axis, keepdims=True)
    return np.log(abs(total) if return_sign else total) + shift, np.sign(total)


@restates("scipy.special")
def logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> object:
    if not are_plain(keepdims, return_sign):
        return NotImplemented
    weights = 1 if b is None else b if isinstance(b, (int, float, complex)) else np.asarray(b)
    dtype = np.result_type(a if isinstance(a, (int, float, complex)) else np.asarray(a), weights, 1.0)
    x = np.atleast_1d(np.asarray(a, dtype))
    if are_plain(*x.shape) and not x.size:
        return NotImplemented
    if b is None and dtype.kind == "f" and not return_sign:
        results: tuple[Array, ...] = (_unweighted(x, axis),)
    elif is_differentiated(x):
        x, factors = np.broadcast_arrays(x, np.asarray(weights, dtype))
        results = _weighted(x, factors, axis, return_sign)
    else:
        return NotImplemented
    if not keepdims:
        results = tuple(
            result.squeeze(tuple(range(x.ndim)) if axis is None else axis)[()] for result in results
        )
    return results if return_sign else results[0]
