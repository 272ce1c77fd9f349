"""Handlers: the built-ins and library functions that the tracer runs in its own way.

Importing a module registers what it defines.
"""

from branchwise.trace.handlers import (
    builtin_bases,
    builtin_calls,
    caches,
    dataclass_calls,
    math_calls,
    ordering,
    progress_bars,
    randomness,
    reports,
    streams,
)

__all__ = [
    "builtin_bases",
    "builtin_calls",
    "caches",
    "dataclass_calls",
    "math_calls",
    "ordering",
    "progress_bars",
    "randomness",
    "reports",
    "streams",
]
