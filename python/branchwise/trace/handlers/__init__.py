"""Handlers: the built-ins and library functions that the tracer runs in its own way.

Importing a module registers what it defines.
"""

from branchwise.trace.handlers import (  # noqa: F401
    array_objects,
    builtin_calls,
    caches,
    container_calls,
    context_variables,
    dataclass_calls,
    dtype_metadata,
    flat_iterators,
    introspection,
    iterator_calls,
    math_calls,
    numpy_polyfills,
    ordering,
    partitions,
    progress_bars,
    randomness,
    reports,
    scipy_calls,
    sparse_calls,
    store_calls,
    ufunc_calls,
    warning_filters,
)
