"""`scipy.linalg`'s solvers of linear systems."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from branchwise.scipy_api import bands
from branchwise.scipy_api.derivatives import is_differentiated, with_derivatives_of
from branchwise.scipy_api.lapack import (
    Array,
    are_plain,
    are_regular,
    as_columns,
    hermitian,
    one_norm,
    prepared,
    run,
    shaped_like,
    warning_type,
)
from branchwise.scipy_api.registry import restates

_PLAIN, _TRANSPOSED, _ADJOINT = 0, 1, 2
_TRANSPOSES: dict[object, int] = {0: _PLAIN, 1: _TRANSPOSED, 2: _ADJOINT, "N": _PLAIN, "T": 1, "C": 2}
_GENERAL = (None, "general", "gen")
_DEFINITE = ("pos", "positive definite")
_SYMMETRIC = ("sym", "symmetric")
_SELF_ADJOINT = (*_DEFINITE, *_SYMMETRIC, "her", "hermitian")


def _triangular(a: Array, b: Array, *, lower: bool, transpose: int = _PLAIN, unit: bool = False) -> Array:
    x: Array = run("triangular_solve", a, b, attrs=(lower, transpose, unit))
    return x


def _with_cholesky(factor: Array, b: Array, lower: bool) -> Array:
    first, second = (_PLAIN, _ADJOINT) if lower else (_ADJOINT, _PLAIN)
    halfway = _triangular(factor, b, lower=lower, transpose=first)
    return _triangular(factor, halfway, lower=lower, transpose=second)


def _with_lu(factors: Array, pivots: Array, b: Array, transpose: int) -> Array:
    order = run("pivot_order", pivots, len(b))
    if transpose == _PLAIN:
        return _triangular(factors, _triangular(factors, b[order], lower=True, unit=True), lower=False)
    halfway = _triangular(factors, b, lower=False, transpose=transpose)
    permuted = _triangular(factors, halfway, lower=True, transpose=transpose, unit=True)
    x = np.zeros_like(permuted)
    x[order] = permuted
    return x


@restates("scipy.linalg")
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> object:
    a, b = np.asarray(a), np.asarray(b)
    if not (are_plain(trans, lower, unit_diagonal, overwrite_b) and are_regular(a, b)):
        return NotImplemented
    if overwrite_b or trans not in _TRANSPOSES:
        return NotImplemented
    a, b = prepared(check_finite, a, b)
    x = _triangular(a, as_columns(b), lower=lower, transpose=_TRANSPOSES[trans], unit=unit_diagonal)
    if not unit_diagonal and b.size and not np.diagonal(a).all():
        raise LinAlgError(f"singular matrix: resolution failed at diagonal {np.argmax(np.diagonal(a) == 0)}")
    return shaped_like(x, b)


@restates("scipy.linalg")
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> object:
    factor, lower = c_and_lower
    factor, b = np.asarray(factor), np.asarray(b)
    if not (are_plain(lower, overwrite_b) and are_regular(factor, b)) or overwrite_b:
        return NotImplemented
    factor, b = prepared(check_finite, factor, b)
    return shaped_like(_with_cholesky(factor, as_columns(b), lower), b)


@restates("scipy.linalg")
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> object:
    factors, pivots = lu_and_piv
    factors, pivots, b = np.asarray(factors), np.asarray(pivots), np.asarray(b)
    if not (are_plain(trans, overwrite_b) and are_regular(factors, b, pivots)):
        return NotImplemented
    if overwrite_b or trans not in (_PLAIN, _TRANSPOSED, _ADJOINT) or pivots.ndim != 1:
        return NotImplemented
    factors, b = prepared(False, factors, *prepared(check_finite, b))
    return shaped_like(_with_lu(factors, pivots.astype(np.int32), as_columns(b), trans), b)


def _checked_solution(a: Array, b: Array, structure: str | None, lower: bool) -> Array:
    """Solve as `solve` and `inv` do, with their error and their warning."""
    if structure in _SYMMETRIC:
        a = np.tril(a) + np.tril(a, -1).T if lower else np.triu(a) + np.triu(a, 1).T
    elif structure in _SELF_ADJOINT:
        a = hermitian(a, lower)
    # Pivoting would blur an exact zero on the diagonal of a lower triangle.
    is_flipped = structure is None and not np.triu(a, 1).any()
    factors, pivots, zero_at = run("lu_factor", a.T if is_flipped else a)
    if zero_at or (structure in _DEFINITE and run("cholesky_factor", a, attrs=(lower,))[1]):
        raise LinAlgError("A singular matrix detected: slice(s) [0] are singular.")
    condition = run("lu_condition", factors, one_norm(a.T if is_flipped else a))
    if not condition >= np.finfo(condition.dtype).eps:
        message = f"An ill-conditioned matrix detected: slice 0 has rcond = {float(condition)}."
        warnings.warn(message, warning_type(), stacklevel=1)
    x = _triangular(a, b, lower=True) if is_flipped else _with_lu(factors, pivots, b, _PLAIN)
    return with_derivatives_of(x, np.linalg.solve(a, b)) if is_differentiated(a) else x


@restates("scipy.linalg")
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> object:
    a, b = np.asarray(a), np.asarray(b)
    if not (are_plain(lower, overwrite_a, overwrite_b, assume_a, transposed) and are_regular(a, b)):
        return NotImplemented
    if overwrite_a or overwrite_b or transposed or assume_a not in (*_GENERAL, *_SELF_ADJOINT):
        return NotImplemented
    a, b = prepared(check_finite, a, b)
    return shaped_like(_checked_solution(a, as_columns(b), assume_a, lower), b) if b.size else b.copy()


@restates("scipy.linalg")
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> object:
    a = np.asarray(a)
    if not (are_plain(overwrite_a) and are_regular(a)) or overwrite_a:
        return NotImplemented
    (a,) = prepared(check_finite, a)
    return _checked_solution(a, np.eye(len(a), dtype=a.dtype), None, False)


@restates("scipy.linalg")
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> object:
    below, above = l_and_u
    ab, b = np.asarray(ab), np.asarray(b)
    if not (are_plain(overwrite_ab, overwrite_b) and are_regular(ab, b, square=False)):
        return NotImplemented
    if overwrite_ab or overwrite_b or np.ndim(below) or np.ndim(above):
        return NotImplemented
    ab, b = prepared(check_finite, ab, b)
    if below + above + 1 != len(ab):
        raise ValueError(
            "invalid values for the number of lower and upper diagonals: "
            f"l+u+1 ({below + above + 1}) does not equal ab.shape[0] ({len(ab)})"
        )
    x, zero_at = run("banded_solve", ab, as_columns(b), int(below))
    if zero_at and len(b) == 1:
        return b / ab[above, 0]
    if zero_at:
        raise LinAlgError("singular matrix")
    return shaped_like(x, b)


@restates("scipy.linalg")
def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> object:
    ab, b = np.asarray(ab), np.asarray(b)
    if not (are_plain(overwrite_ab, overwrite_b, lower) and are_regular(ab, b, square=False)):
        return NotImplemented
    if overwrite_ab or overwrite_b:
        return NotImplemented
    ab, b = prepared(check_finite, ab, b)
    factor, failed_at = run("banded_cholesky", ab, attrs=(lower,))
    if failed_at and b.size:
        raise LinAlgError(f"{failed_at}th leading minor not positive definite")
    x = run("banded_cholesky_solve", factor, as_columns(b), attrs=(lower,))
    if is_differentiated(x):
        x = with_derivatives_of(x, bands.solve_hermitian(ab, as_columns(b), lower))
    return shaped_like(x, b)


@restates("scipy.linalg")
def cho_solve_banded(
    cb_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> object:
    factor, lower = cb_and_lower
    factor, b = np.asarray(factor), np.asarray(b)
    if not (are_plain(lower, overwrite_b) and are_regular(factor, b, square=False)) or overwrite_b:
        return NotImplemented
    factor, b = prepared(check_finite, factor, b)
    x = run("banded_cholesky_solve", factor, as_columns(b), attrs=(lower,))
    if is_differentiated(x):
        x = with_derivatives_of(x, bands.solve_factored(factor, as_columns(b), lower))
    return shaped_like(x, b)
