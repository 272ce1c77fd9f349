"""NumPy's functions, operators and methods on tensors, composed from the engine's ops."""

from branchwise.numpy_api import (  # noqa: F401
    attributes,
    comparing,
    einsum,
    nan_reductions,
    norms,
    numerical,
    padding,
    polynomials,
    quantiles,
    rearranging,
    selection,
    sets,
    statistics,
    ufunc_methods,
)
from branchwise.numpy_api.convert import as_index, as_tensor
from branchwise.numpy_api.grids import subscript
from branchwise.numpy_api.operators import apply_in_place, apply_operator, apply_unary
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
]
