"""Gives classes and functions the paths that pickles know them by, which stay when their source moves."""

from __future__ import annotations

import sys
from collections.abc import Callable

from branchwise.base import moved

# What `branchwise.pickled` holds.
HELPERS: dict[str, Callable[..., object]] = {}


def publish(package: str, /, **helpers: Callable[..., object]) -> None:
    """Make a package the home of all that it exports, and `name_helpers` for its objects' private parts."""
    namespace = vars(sys.modules[package])
    for name in namespace.get("__all__", ()):
        if callable(value := namespace.get(name)):
            value.__module__ = package
    name_helpers(**helpers)
    moved.forward(sys.modules[package])


def name_helpers(**helpers: Callable[..., object]) -> None:
    """Put private classes and functions in `branchwise.pickled`, under keywords that must never change."""
    for name, helper in helpers.items():
        helper.__module__, helper.__qualname__ = "branchwise.pickled", name
        HELPERS[name] = helper
