"""Handlers for the parts of NumPy and SciPy that need the tracer, and so cannot be rules.

Importing a module registers what it defines.
"""

from branchwise.trace.array_handlers import (  # noqa: F401
    array_objects,
    dtype_metadata,
    flat_iterators,
    numpy_polyfills,
    partitions,
    scipy_calls,
    sparse_calls,
    string_arrays,
    ufunc_calls,
)
