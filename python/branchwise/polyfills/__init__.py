"""Library functions and containers, written again in plain Python so that the tracer can convert them.

The originals are compiled, and need real values. These take their place on run-time values.
"""

from branchwise.polyfills import (
    arithmetic,
    array_iterators,
    arrays,
    complex_math,
    heaps,
    iterables,
    matrices,
    polynomials,
    solvers,
    sparse,
    ufuncs,
)
from branchwise.polyfills.registry import StandIn, polyfill_of

__all__ = [
    "StandIn",
    "arithmetic",
    "array_iterators",
    "arrays",
    "complex_math",
    "heaps",
    "iterables",
    "matrices",
    "polyfill_of",
    "polynomials",
    "solvers",
    "sparse",
    "ufuncs",
]
