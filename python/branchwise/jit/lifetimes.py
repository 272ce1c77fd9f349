"""Lets go of the traces, and so of the objects, that no call can use again."""

from __future__ import annotations

import functools
import gc
import weakref

from branchwise import _engine

_functions: set[weakref.ref[_engine.Dispatcher]] = set()

gc.callbacks.append(functools.partial(_engine.evict_at_collection, _functions))


def watch(function: _engine.Dispatcher) -> None:
    """Include a function's traces in the evictions, for as long as it lives."""
    _functions.add(weakref.ref(function, _functions.discard))


def note_trace(*, is_first: bool = False) -> None:
    """Evict if that is due, since a program that makes only arrays seldom starts the collector.

    A function's first call does not wait for the search, which is long if its arguments are large.
    """
    _engine.evict_after_trace(set() if is_first else _functions)
