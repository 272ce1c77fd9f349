"""Handlers: the built-ins and library functions that the tracer runs in its own way.

Importing a module registers what it defines.
"""

from branchwise.trace.handlers import (
    builtin_calls,
    caches,
    container_calls,
    dataclass_calls,
    iterator_calls,
    math_calls,
    ordering,
    progress_bars,
    randomness,
    reports,
)

__all__ = [
    "builtin_calls",
    "caches",
    "container_calls",
    "dataclass_calls",
    "iterator_calls",
    "math_calls",
    "ordering",
    "progress_bars",
    "randomness",
    "reports",
]
