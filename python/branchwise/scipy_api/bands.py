"""Hermitian bands by ops that have gradients. A band has a row for each diagonal, as in SciPy."""

from __future__ import annotations

import numpy as np

from branchwise.scipy_api.lapack import Array, run


def _adjoint(band: Array, lower: bool) -> Array:
    """Return the band of a triangle's conjugate transpose. Its unused corner holds copies."""
    rows, size = np.arange(len(band))[:, None], band.shape[1]
    columns = np.arange(size) + rows - (len(band) - 1 if lower else 0)
    mirrored: Array = band[::-1][rows, np.clip(columns, 0, size - 1)].conj()
    return mirrored


def _lower_and_upper(band: Array, lower: bool) -> tuple[Array, Array]:
    return (band, _adjoint(band, True)) if lower else (_adjoint(band, False), band)


def solve_hermitian(band: Array, b: Array, lower: bool) -> Array:
    """Solve with the matrix of which this is one triangle."""
    below, above = _lower_and_upper(band, lower)
    x: Array = run("banded_solve", np.concatenate([above[:-1], below[:1].real, below[1:]]), b, len(band) - 1)[
        0
    ]
    return x


def solve_factored(factor: Array, b: Array, lower: bool) -> Array:
    """Solve with the matrix of which this is a Cholesky factor."""
    below, above = _lower_and_upper(factor, lower)
    x: Array = run("banded_solve", above, run("banded_solve", below, b, len(factor) - 1)[0], 0)[0]
    return x


def cholesky(band: Array, lower: bool) -> Array:
    """Return the factor, a column at a time. The unused corner stays as it was."""
    width, size = band.shape
    steps = np.arange(width)
    is_used = steps[:, None] + np.arange(size) < size
    columns = np.where(is_used, _lower_and_upper(band, lower)[0], 0).T
    pending = np.zeros((width, width), band.dtype)  # What the columns so far take from the next ones.
    found = []
    for column in columns:
        rest = column - pending[:, 0]
        root = np.sqrt(rest[0].real)
        found.append(np.where(steps == 0, root, rest / root))
        pending = np.pad((pending + np.outer(found[-1], found[-1].conj()))[1:, 1:], (0, 1))
    factor = np.stack(found, axis=1)
    return (
        np.where(is_used, factor, band)
        if lower
        else np.where(is_used[::-1, ::-1], _adjoint(factor, True), band)
    )
