"""Rules for ufuncs, operators and what is composed from them.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.arithmetic import (
    comparing,
    complex_parts,
    foreign,
    fourier,
    matmul,
    numerical,
    operators,
    polynomials,
    selection,
    ufuncs,
)

__all__ = [
    "comparing",
    "complex_parts",
    "foreign",
    "fourier",
    "matmul",
    "numerical",
    "operators",
    "polynomials",
    "selection",
    "ufuncs",
]
