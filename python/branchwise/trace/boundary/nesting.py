"""Room on Python's stack for graphs whose regions nest deeply, as a long chain of `elif`s does."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from branchwise.trace.boundary import attempts

_FRAMES_FOR_NESTING = 10_000  # The engine's regions nest up to 1,000 deep, and each takes a few calls.


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raise the recursion limit for a while."""
    with attempts.LOCK:  # A trace changes the limit too.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES_FOR_NESTING)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
