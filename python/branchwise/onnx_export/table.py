"""The table of converters, which each family of ops fills."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_Converter = TypeVar("_Converter", bound=Callable[..., Any])

CONVERTERS: dict[str, Callable[..., Any]] = {}
"""Each takes the op's inputs as terms, and `attrs` if the op has any. It returns the result or results."""

DTYPES = [
    np.dtype(name)
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()
]
"""A dtype attribute is a position in this list."""


def converts(*ops: str) -> Callable[[_Converter], _Converter]:
    def add(converter: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return add
