"""Handlers: the built-ins and library functions that the tracer runs in its own way.

Importing a module registers what it defines.
"""

from branchwise.trace.handlers import (  # noqa: F401
    builtin_calls,
    caches,
    container_calls,
    context_variables,
    copying,
    dataclass_calls,
    introspection,
    iterator_calls,
    math_calls,
    ordering,
    parallel_calls,
    progress_bars,
    randomness,
    reports,
    store_calls,
    warning_filters,
)
