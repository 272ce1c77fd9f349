"""`scipy.linalg`'s eigenvalues and eigenvectors. Its `eigvals` and `eigvalsh` call these."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from branchwise.scipy_api.derivatives import held, is_differentiated, with_derivatives_of
from branchwise.scipy_api.lapack import (
    Array,
    are_plain,
    are_regular,
    hermitian,
    prepared,
    real_where_all_are,
    run,
)
from branchwise.scipy_api.registry import restates


@restates("scipy.linalg")
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> object:
    matrices = [np.asarray(x) for x in ([a] if b is None else [a, b])]
    if not (
        are_plain(lower, eigvals_only, overwrite_a, overwrite_b, type, driver) and are_regular(*matrices)
    ):
        return NotImplemented
    if overwrite_a or overwrite_b or subset_by_value is not None:
        return NotImplemented
    if b is not None:
        if subset_by_index is not None or driver not in (None, "gvd") or type not in (1, 2, 3):
            return NotImplemented
        if not are_regular(matrices[1]):
            return NotImplemented
        matrix, metric = prepared(check_finite, *matrices)
        results = run("eigh_pair", matrix, metric, attrs=(not eigvals_only, lower, type))
        if is_differentiated(matrix):
            results = _matched(results, _of_pair(matrix, metric, lower, type), eigvals_only)
        return results[0] if eigvals_only else results
    if driver not in (None, "evr"):
        return NotImplemented
    (matrix,) = prepared(check_finite, *matrices)
    subset = () if subset_by_index is None else _subset(subset_by_index, len(matrix))
    results = run("eigh_range", matrix, *subset, attrs=(not eigvals_only, lower))
    if is_differentiated(matrix):
        values, vectors = np.linalg.eigh(matrix, "L" if lower else "U")
        if subset:
            values, vectors = values[subset[0] : sum(subset)], vectors[:, subset[0] : sum(subset)]
        results = _matched(results, (values, vectors), eigvals_only)
    return results[0] if eigvals_only else results


def _of_pair(a: Array, b: Array, lower: bool, kind: int) -> tuple[Array, Array]:
    """Solve a generalised problem as LAPACK does, by ops that have gradients."""
    factor = np.linalg.cholesky(hermitian(b, lower))
    basis = np.linalg.inv(factor).conj().T
    side = basis if kind == 1 else factor
    values, vectors = np.linalg.eigh(side.conj().T @ hermitian(a, lower) @ side, "L" if lower else "U")
    return values, (factor if kind == 3 else basis) @ vectors


def _matched(
    results: tuple[Array, Array], formula: tuple[Array, Array], values_only: bool
) -> tuple[Array, Array]:
    """Give values and vectors the derivatives of another driver's, whose vectors may have other signs."""
    values = with_derivatives_of(results[0], formula[0])
    if values_only:
        return values, results[1]
    overlaps = held((formula[1].conj() * results[1]).sum(axis=0))
    return values, with_derivatives_of(results[1], formula[1] * np.where(overlaps == 0, 1, np.sign(overlaps)))


def _subset(bounds: Sequence[int], size: int) -> tuple[int, int]:
    first, last = map(int, bounds)
    if not 0 <= first <= last < size:
        raise ValueError(
            f"Requested eigenvalue indices are not valid. Valid range is [0, {size - 1}] and start <= end, "
            f"but start={first}, end={last} is given"
        )
    return first, last - first + 1


@restates("scipy.linalg")
def eig(
    a: ArrayLike,
    b: ArrayLike | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> object:
    a = np.asarray(a)
    if b is not None or not (are_plain(left, right, overwrite_a, homogeneous_eigvals) and are_regular(a)):
        return NotImplemented
    if left or overwrite_a or homogeneous_eigvals:
        return NotImplemented
    values, vectors = run("eig", *prepared(check_finite, a), attrs=(right or is_differentiated(a),))
    if not right:
        return values
    return values, vectors if a.dtype.kind == "c" else real_where_all_are(values, vectors)
