"""The names that layers, losses and metrics get when they are given none."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Container, Iterator

from branchwise.core.registry import trace_aware

_counts: collections.Counter[str] = collections.Counter()


@trace_aware
def snake_case(name: str) -> str:
    """Return `mlp_block` for `MLPBlock`, and `lambda` for `<lambda>`."""
    letters = re.sub(r"\W", "", name)
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])", "_", letters).lower()


@trace_aware
def unique_name(kind: str) -> str:
    """Return `layer_normalization` for `LayerNormalization`, then `layer_normalization_1`, and so on."""
    name = snake_case(kind)
    count = _counts[name]
    _counts[name] += 1
    return f"{name}_{count}" if count else name


@contextlib.contextmanager
def unchanged() -> Iterator[None]:
    """Make the names that are given out meanwhile free again afterwards."""
    before = _counts.copy()
    try:
        yield
    finally:
        _counts.clear()
        _counts.update(before)


def name_of(function: object) -> str:
    """Return the name under which the results of a callable are logged."""
    given: str | None = getattr(function, "name", None)
    return given or snake_case(getattr(function, "__name__", type(function).__name__))


def unused(name: str, taken: Container[str]) -> str:
    """Return `name`, or the first of `name_1`, `name_2` and so on that is not taken."""
    candidate, count = name, 0
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    return candidate
