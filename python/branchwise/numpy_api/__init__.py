"""NumPy's functions, operators and methods on tensors, composed from the engine's ops."""

from collections.abc import Callable

import numpy as np

from branchwise.core import sites
from branchwise.numpy_api import algebra, arithmetic, arrays, reducing, structured
from branchwise.numpy_api.arithmetic.operators import (
    apply_in_place,
    apply_unary,
    ufunc_of_operator,
)
from branchwise.numpy_api.common.convert import as_index, as_tensor
from branchwise.numpy_api.common.registry import is_creator, lookup, supported
from branchwise.numpy_api.structured.functions import apply_operator

__all__ = [
    "algebra",
    "apply_in_place",
    "apply_operator",
    "apply_unary",
    "arithmetic",
    "arrays",
    "as_index",
    "as_tensor",
    "is_creator",
    "lookup",
    "reducing",
    "structured",
    "subscript",
    "supported",
    "ufunc_of_operator",
]

sites.add_machinery(__file__)

_SUBSCRIPTED = {id(getattr(np, name)): build for name, build in arrays.grids.SUBSCRIPTS.items()}


def subscript(target: object) -> Callable[[object], object] | None:
    """Return the function of `key` that gives `target[key]`, if `target` is `np.mgrid` or one of its kin."""
    return _SUBSCRIPTED.get(id(target))
