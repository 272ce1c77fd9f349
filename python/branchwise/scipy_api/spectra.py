"""`scipy.linalg`'s eigenvalues and eigenvectors. Its `eigvals` and `eigvalsh` call these."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from branchwise.scipy_api.lapack import are_plain, are_regular, prepared, real_where_all_are, run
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
        results = run("eigh_pair", *prepared(check_finite, *matrices), attrs=(not eigvals_only, lower, type))
        return results[0] if eigvals_only else results
    if driver not in (None, "evr"):
        return NotImplemented
    (matrix,) = prepared(check_finite, *matrices)
    subset = () if subset_by_index is None else _subset(subset_by_index, len(matrix))
    results = run("eigh_range", matrix, *subset, attrs=(not eigvals_only, lower))
    return results[0] if eigvals_only else results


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
    values, vectors = run("eig", *prepared(check_finite, a), attrs=(right,))
    if not right:
        return values
    return values, vectors if a.dtype.kind == "c" else real_where_all_are(values, vectors)
