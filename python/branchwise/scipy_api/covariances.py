"""The derivatives of the covariances in `scipy.stats`, which it takes apart with `eigh`.

Eigenvectors have no derivative at ties, as of the identity. But the densities use only `U @ U.T`.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from branchwise.scipy_api.derivatives import held, with_derivatives_of
from branchwise.scipy_api.lapack import Array, hermitian


class Decomposition(Protocol):
    """What SciPy's private `_PSD` holds."""

    _M: Array
    U: Array
    log_pdet: Array
    rank: int


def is_decomposing(function: object) -> bool:
    """Whether this is the initialiser of that class."""
    if type(function) is not FunctionType or function.__qualname__ != "_PSD.__init__":
        return False
    return function.__module__ == "scipy.stats._multivariate"


def decompose(
    initialize: Callable[..., None],
    made: Decomposition,
    M: ArrayLike,  # noqa: N803
    cond: object = None,
    rcond: object = None,
    lower: bool = True,
    check_finite: bool = True,
    allow_singular: bool = True,
) -> None:
    """Run the initialiser, but at full rank take the derivatives from a Cholesky factor.

    Even a zero that passed back through tied eigenvectors would have a tangent of NaN.
    """
    given = np.asarray(M)
    initialize(made, held(given), cond, rcond, lower, check_finite, allow_singular)
    made._M = given
    matrix = hermitian(np.asarray(given, made.U.dtype), lower)
    if not allow_singular or made.rank == len(matrix):
        upper = np.linalg.cholesky(matrix, upper=True)
        made.U = with_derivatives_of(made.U, np.linalg.solve(upper, held(upper @ made.U)))
        made.log_pdet = with_derivatives_of(made.log_pdet, 2 * np.log(np.diagonal(upper).real).sum())
    else:
        initialize(made, given, cond, rcond, lower, check_finite, allow_singular)
