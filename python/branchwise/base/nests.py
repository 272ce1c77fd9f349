"""Tuples, lists and dicts of tensors, as layers and optimizers take them. This code can be traced."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def flatten(nest: object) -> list[Any]:
    """Return the leaves, in order."""
    if isinstance(nest, dict):
        return flatten(list(nest.values()))
    if isinstance(nest, (tuple, list)):
        return [leaf for item in nest for leaf in flatten(item)]
    return [nest]


def map_leaves(function: Callable[[Any], Any], nest: object) -> Any:
    """Return the same structure, with `function(leaf)` for each leaf."""
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if not isinstance(nest, (tuple, list)):
        return function(nest)
    items = [map_leaves(function, item) for item in nest]
    if isinstance(nest, list):
        return items
    return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)


def pack(like: object, leaves: Iterable[object]) -> Any:
    """Undo `flatten`."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), like)


def is_literal(value: object) -> bool:
    """Whether this is one array that is written as nested lists, and not a list of arrays."""
    if not isinstance(value, (tuple, list)):
        return False
    while isinstance(value, (tuple, list)) and value:
        value = value[0]
    return isinstance(value, (int, float, str, np.generic))
