"""The signatures of the user's callables."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable

if sys.version_info >= (3, 14):
    import annotationlib


def of(function: Callable[..., object], *, follow_wrapped: bool = True) -> inspect.Signature:
    """Return a signature without evaluating its annotations, whose names need not be defined."""
    if sys.version_info >= (3, 14):
        as_text = annotationlib.Format.STRING
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=as_text)
    return inspect.signature(function, follow_wrapped=follow_wrapped)
