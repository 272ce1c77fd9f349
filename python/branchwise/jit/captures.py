"""Reads the captured arrays and numbers that a graph takes as inputs, for saving and exporting it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from branchwise._engine import Guard, Pattern
from branchwise.base.errors import TraceError
from branchwise.core import structures
from branchwise.core.symbolic import ABSENT
from branchwise.trace.boundary.attempts import Traced


def current_values(traced: Traced, name: str) -> dict[int, tuple[str, Any]]:
    """Map the position of each captured parameter to its pattern's kind, and to what a call would feed it."""
    if stale := traced.entry().failed_guards():
        raise TraceError(
            f"`{traced.guard_names[stale[0]]}` has changed since {name} was traced. Trace it again."
        )
    return {position: found for guard in traced.guards for position, found in _fed(guard[3], _read(guard))}


def _read(guard: Guard) -> Any:
    kind, holder, key, pattern = guard
    if pattern[0] in ("static", "missing", "test"):
        return ABSENT
    return structures.read(kind, holder, key)


def _fed(pattern: Pattern, value: Any) -> Iterator[tuple[int, tuple[str, Any]]]:
    kind = pattern[0]
    if kind in ("array", "scalar", "number", "variable"):
        yield pattern[1], (kind, value)
    elif kind == "foreign":
        yield pattern[1], ("array", pattern[5](value))
    elif kind == "keep":
        yield from _fed(pattern[2], value)
    elif kind in ("sequence", "dict", "fields"):
        items = (
            value
            if kind == "sequence"
            else [value[key] if kind == "dict" else getattr(value, key) for key in pattern[2]]
        )
        for child, item in zip(pattern[-1], items, strict=True):
            yield from _fed(child, item)
