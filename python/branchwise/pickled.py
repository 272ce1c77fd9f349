"""Lasting names by which pickles know the inner parts of functions, graphs and models. Not for calling."""

import importlib

from branchwise.base import public

__all__: list[str] = []


def __getattr__(name: str) -> object:
    for library in ("saving", "models"):  # The last library loads the others.
        if name not in public.HELPERS and not name.startswith("_"):
            importlib.import_module(f"branchwise.{library}")
    if name not in public.HELPERS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return public.HELPERS[name]
