"""The table of converters, which each family of ops fills."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Converter = TypeVar("_Converter", bound=Callable[..., object])

CONVERTERS: dict[str, Callable[..., Any]] = {}
"""Each takes the op's inputs as terms, and `attrs` if the op has any. It returns the result or results."""


def converts(*ops: str) -> Callable[[_Converter], _Converter]:
    def add(converter: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return add
