"""Messages of the libraries' run-time checks, which a saved graph names and finds without the libraries."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import RealArray


def outside_range(x: RealArray, count: int, what: str) -> str:
    """Name the first index that is out of range."""
    position = np.argwhere((x < 0) | (x >= count))[0].tolist()
    return f"input '{what}' has {x[tuple(position)]} at {position}, which is outside the range [0, {count})"


def not_a_probability(labels: RealArray) -> str:
    """Name the first label that is out of range."""
    return f"the label {labels[~((labels >= 0) & (labels <= 1))][0]} is outside the range [0, 1]"
