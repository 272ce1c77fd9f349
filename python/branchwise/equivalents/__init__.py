"""Library functions and containers, written again in plain Python so that the tracer can convert them.

The originals are compiled, and need real values. These take their place on run-time values.
"""

from branchwise.equivalents import arithmetic, iterables  # noqa: F401
from branchwise.equivalents.registry import EQUIVALENTS

__all__ = ["EQUIVALENTS"]
