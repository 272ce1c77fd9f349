"""Typed host calls: the compiled leaves of numerical libraries, whose results a graph computes with."""

from branchwise.trace.compiled import selectors  # noqa: F401  (It registers its handlers.)
