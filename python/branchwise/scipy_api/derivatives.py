"""Lets a restatement take its derivatives from another formula.

It must where it takes a short cut at special matrices, such as triangular ones, and where its op has no rule.
"""

from __future__ import annotations

from typing import Any

from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.numpy_api import as_tensor
from branchwise.numpy_api.common import surrogates
from branchwise.scipy_api.lapack import Array


@trace_aware
def is_differentiated(x: Array) -> bool:
    """Whether a gradient may pass through `x`."""
    return surrogates.is_differentiated(as_tensor(x))


@trace_aware
def held(x: Array) -> Any:
    """Return `x` as a constant."""
    return Tensor.of(surrogates.held(as_tensor(x).value)) if is_differentiated(x) else x


@trace_aware
def with_derivatives_of(result: Array, formula: Array) -> Any:
    """Return `result`, with the derivatives of an equal value."""
    return surrogates.with_derivatives_of(as_tensor(result), as_tensor(formula))
