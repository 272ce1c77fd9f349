"""`scipy.linalg`'s Cholesky and LU factors, of dense and of banded matrices."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from branchwise.scipy_api import bands
from branchwise.scipy_api.derivatives import is_differentiated, with_derivatives_of
from branchwise.scipy_api.lapack import Array, are_plain, are_regular, prepared, run, warning_type
from branchwise.scipy_api.registry import restates


def _cholesky(a: Array, lower: bool, check_finite: bool) -> Array:
    factored: tuple[Array, int] = run("cholesky_factor", *prepared(check_finite, a), attrs=(lower,))
    factor, failed_at = factored
    if failed_at:
        raise LinAlgError(f"{failed_at}-th leading minor of the array is not positive definite")
    return factor


@restates("scipy.linalg")
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> object:
    a = np.asarray(a)
    if not (are_plain(lower, overwrite_a) and are_regular(a)) or overwrite_a:
        return NotImplemented
    factor = _cholesky(a, lower, check_finite)
    return np.tril(factor) if lower else np.triu(factor)


@restates("scipy.linalg")
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> object:
    a = np.asarray(a)
    if not (are_plain(lower, overwrite_a) and are_regular(a)) or overwrite_a:
        return NotImplemented
    return _cholesky(a, lower, check_finite), lower


@restates("scipy.linalg")
def cholesky_banded(
    ab: ArrayLike, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> object:
    ab = np.asarray(ab)
    if not (are_plain(lower, overwrite_ab) and are_regular(ab, square=False)) or overwrite_ab:
        return NotImplemented
    (ab,) = prepared(check_finite, ab)
    factor, failed_at = run("banded_cholesky", ab, attrs=(lower,))
    if failed_at:
        raise LinAlgError(f"{failed_at}-th leading minor not positive definite")
    return with_derivatives_of(factor, bands.cholesky(ab, lower)) if is_differentiated(ab) else factor


@restates("scipy.linalg")
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> object:
    a = np.asarray(a)
    if not (are_plain(overwrite_a) and are_regular(a, square=False)) or overwrite_a:
        return NotImplemented
    factors, pivots, zero_at = run("lu_factor", *prepared(check_finite, a))
    if zero_at:
        message = f"Diagonal number {zero_at} is exactly zero. Singular matrix."
        warnings.warn(message, warning_type(), stacklevel=1)
    return factors, pivots


@restates("scipy.linalg")
def lu(
    a: ArrayLike,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> object:
    a = np.asarray(a)
    if not (are_plain(permute_l, overwrite_a, p_indices) and are_regular(a, square=False)) or overwrite_a:
        return NotImplemented
    if (p_indices or a.dtype.kind == "c") and not are_plain(*a.shape):  # Size 1 gives another dtype.
        return NotImplemented
    factors, pivots, _ = run("lu_factor", *prepared(check_finite, a))
    rows, inner = len(a), len(pivots)
    lower = np.tril(factors[:, :inner], -1) + np.eye(rows, inner, dtype=factors.dtype)
    upper = np.triu(factors[:inner])
    order = np.argsort(run("pivot_order", pivots, rows))
    if permute_l:
        return lower[order], upper
    return (
        order.astype(np.int32) if p_indices else np.eye(rows, dtype=factors.real.dtype)[order],
        lower,
        upper,
    )


@restates("scipy.linalg")
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> object:
    a = np.asarray(a)
    if not (are_plain(overwrite_a) and are_regular(a)) or overwrite_a:
        return NotImplemented
    factors, pivots, zero_at = run("lu_factor", *prepared(check_finite, a))
    swaps = np.count_nonzero(pivots != np.arange(len(a)))
    product = np.diagonal(factors).astype(np.promote_types(factors.dtype, np.float64)).prod()
    result = product.dtype.type(0) if zero_at else -product if swaps % 2 else product
    return with_derivatives_of(result, np.linalg.det(a)) if is_differentiated(a) else result
