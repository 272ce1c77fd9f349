"""Penalties on weights and outputs, which `fit` and `evaluate` add to the loss. Any function is one too."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from branchwise.configs.configurable import Configurable
from branchwise.nn import checks
from branchwise.nn.types import Array

__all__ = ["L1", "L1L2", "L2", "Regularizer", "get", "l1", "l1_l2", "l2"]


class Penalty(Protocol):
    """A regularizer, of any class."""

    def __call__(self, x: Array, /) -> Array | float:
        """Return the penalty, a scalar."""


RegularizerLike = str | Penalty | None  # A `regularizer` argument.


def _factor(value: object, default: float, name: str) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, (int, float, np.number)) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


class Regularizer(Configurable):
    """Subclass it, and return the penalty of an array from `__call__`."""

    def __call__(self, x: ArrayLike) -> Array | float:
        """Return the penalty, a scalar."""
        return 0.0


class L1(Regularizer):
    """`l1` times the sum of the absolute values."""

    def __init__(self, l1: float | None = 0.01) -> None:
        self.l1 = _factor(l1, 0.01, "l1")

    def __call__(self, x: ArrayLike) -> Array:
        """Return the penalty, a scalar."""
        penalty: Array = self.l1 * np.abs(x).sum()
        return penalty


class L2(Regularizer):
    """`l2` times the sum of the squares."""

    def __init__(self, l2: float | None = 0.01) -> None:
        self.l2 = _factor(l2, 0.01, "l2")

    def __call__(self, x: ArrayLike) -> Array:
        """Return the penalty, a scalar."""
        penalty: Array = self.l2 * np.square(x).sum()
        return penalty


class L1L2(Regularizer):
    """The sum of an `L1` and an `L2` penalty."""

    def __init__(self, l1: float | None = 0.0, l2: float | None = 0.0) -> None:
        self.l1 = _factor(l1, 0.0, "l1")
        self.l2 = _factor(l2, 0.0, "l2")

    def __call__(self, x: ArrayLike) -> Array:
        """Return the penalty, a scalar."""
        penalty: Array = self.l1 * np.abs(x).sum() + self.l2 * np.square(x).sum()
        return penalty


l1, l2, l1_l2 = L1, L2, L1L2

_BY_NAME: dict[str, type[Regularizer]] = {"l1": L1, "l2": L2, "l1l2": L1L2, "L1": L1, "L2": L2, "L1L2": L1L2}


def get(identifier: RegularizerLike) -> Penalty | None:
    """Return the function for a `regularizer` argument: `None`, a name such as `"l2"`, or a callable."""
    if identifier is None:
        return None
    found = identifier if callable(identifier) else checks.look_up(identifier, _BY_NAME, "regularizer")
    penalty: Penalty = found() if isinstance(found, type) else found
    return penalty
