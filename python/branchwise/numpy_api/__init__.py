"""NumPy's functions, operators and methods on tensors, composed from the engine's ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.numpy_api import indexing, reductions  # noqa: F401
from branchwise.numpy_api.convert import as_index, as_tensor
from branchwise.numpy_api.operators import apply_in_place, apply_operator, apply_unary, ufunc_of_operator
from branchwise.numpy_api.registry import is_creator, lookup, supported

__all__ = [
    "apply_in_place",
    "apply_operator",
    "apply_unary",
    "as_index",
    "as_tensor",
    "is_creator",
    "lookup",
    "subscript",
    "supported",
    "ufunc_of_operator",
]

_SUBSCRIPTED = {id(target) for target in (np.mgrid, np.ogrid, np.r_, np.c_)}


def subscript(target: object) -> Callable[[Any], Any] | None:
    """Return the function of `key` that gives `target[key]`, if `target` is `np.mgrid` or one of its kin."""
    if id(target) not in _SUBSCRIPTED:
        return None
    from branchwise.numpy_api.grids import SUBSCRIPTS

    return next(build for name, build in SUBSCRIPTS.items() if getattr(np, name) is target)
