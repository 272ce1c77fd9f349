"""Says how a graph's result differs from plain Python's, leaving out what the contract allows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from branchwise.base import listing
from branchwise.core import structures
from branchwise.core.structures import Blueprint

Parts = tuple[Blueprint, tuple[object, ...]]  # A container, taken apart.

_NUMBERS = (np.ndarray, np.generic, bool, int, float, complex)
# Relative to the largest element, since a sum's rounding does not shrink with its result.
_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9, "complex64": 1e-4, "complex128": 1e-9}
_MAX_DEPTH = 50


def _short(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}{list(value.shape)}"
    shown = " ".join(repr(value).split())
    return shown if len(shown) <= 60 else f"a {type(value).__name__}"


def is_padding(value: object) -> bool:
    """Whether a value is what an absent one is padded to."""
    if isinstance(value, np.ndarray):
        return bool(value.ndim and not len(value))
    parts = structures.take_apart(value)
    return value is None or (parts is not None and all(map(is_padding, parts[1])))


def inherited_tolerance(graph: listing.Region) -> float:
    """Return the tolerance of the least precise floats that a graph computes and then widens, or 0."""
    nodes, loosest = list(graph.walk()), 0.0
    computed = {result.id for node in nodes for result in node.results}
    for node in nodes:
        if node.regions:  # Its inputs and results need have nothing to do with each other.
            continue
        made = min((_TOLERANCES.get(result.dtype.name, 1.0) for result in node.results), default=1.0)
        taken = [_TOLERANCES.get(value.dtype.name, 0.0) for value in node.inputs if value.id in computed]
        loosest = max([loosest, *(tolerance for tolerance in taken if tolerance > made)])
    return loosest


class Comparison(NamedTuple):
    """Compares values. `None` for a tolerance is the default for the dtype.

    `least_rtol` raises the defaults, for values that were computed in less precision than they have.
    """

    allows_padding: bool
    rtol: float | None = None
    atol: float | None = None
    least_rtol: float = 0.0

    def differences(self, got: object, want: object, name: str, depth: int = 0) -> Iterator[str]:
        """Yield one line for each part of the graph's value, `got`, that is not Python's."""
        if got is want or depth > _MAX_DEPTH or (self.allows_padding and want is None and is_padding(got)):
            return
        if isinstance(want, _NUMBERS) and isinstance(got, _NUMBERS):
            yield from self._numbers(got, want, name)
            return
        if type(want) is list and not want and isinstance(got, np.ndarray) and not got.size:
            return
        mine, theirs = structures.take_apart(got), structures.take_apart(want)
        if mine is None or theirs is None or mine[0].type.__name__ != theirs[0].type.__name__:
            if not _are_equal_objects(got, want):
                yield f"{name}: the graph gives {_short(got)}, and Python {_short(want)}"
        elif mine[0].is_keyed:
            yield from self._keyed(mine, theirs, name, depth)
        else:
            yield from self._sequences(mine, theirs, name, depth)

    def _keyed(self, mine: Parts, theirs: Parts, name: str, depth: int) -> Iterator[str]:
        blueprint = mine[0]
        got, want = (dict(zip(parts[0].keys, parts[1], strict=True)) for parts in (mine, theirs))
        keys = [key for key in got if key in want or not (self.allows_padding and is_padding(got[key]))]
        is_ordered = blueprint.kind == "dict" and not self.allows_padding
        if keys != list(want) if is_ordered else set(keys) != set(want):
            yield f"{name}: the graph gives the keys {keys}, and Python {list(want)}"
            return
        for position, key in enumerate(got):
            if key in want:
                child = structures.child_name(name, blueprint, position)
                yield from self.differences(got[key], want[key], child, depth + 1)

    def _sequences(self, mine: Parts, theirs: Parts, name: str, depth: int) -> Iterator[str]:
        (blueprint, got), (_, want) = mine, theirs
        spare = len(got) - len(want) if self.allows_padding else 0
        found, matched = [], 0
        for position, item in enumerate(got):
            child = structures.child_name(name, blueprint, position)
            wrong = (
                list(self.differences(item, want[matched], child, depth + 1)) if matched < len(want) else [""]
            )
            if wrong and spare > 0 and is_padding(item):
                spare -= 1
            else:
                found += wrong
                matched += 1
        if matched != len(want):
            found = [f"{name}: the graph gives {matched} items, and Python {len(want)}"]
        yield from found

    def _numbers(self, got: object, want: object, name: str) -> Iterator[str]:
        mine, theirs = np.asarray(got), np.asarray(want)
        if not isinstance(want, (np.ndarray, np.generic)):  # A number may take another type at a join.
            theirs = np.broadcast_to(theirs, mine.shape if mine.size else ())
        elif not mine.size and not theirs.size and theirs.shape == (0,):  # And so may an empty list.
            return
        elif mine.dtype != theirs.dtype:
            yield f"{name}: the graph gives the dtype {mine.dtype}, and Python {theirs.dtype}"
            return
        if mine.shape != theirs.shape:
            yield f"{name}: the graph gives the shape {mine.shape}, and Python {theirs.shape}"
            return
        if theirs.dtype.names:
            for field in theirs.dtype.names:
                yield from self._numbers(mine[field], theirs[field], f"{name}[{field!r}]")
            return
        wrong = mine != theirs
        if mine.dtype.name in _TOLERANCES:
            rtol = max(_TOLERANCES[mine.dtype.name], self.least_rtol) if self.rtol is None else self.rtol
            scale = float(np.abs(theirs[np.isfinite(theirs)].astype(complex)).max(initial=0))
            atol = rtol * max(scale, 1e-3) if self.atol is None else self.atol
            wrong = ~np.isclose(mine, theirs, rtol=rtol, atol=atol, equal_nan=True)
        if np.any(wrong):
            first = tuple(map(int, np.argwhere(wrong)[0]))
            where = f"{name}{list(first) or ''}"
            share = f" ({np.count_nonzero(wrong)} of {mine.size} elements differ)" if mine.ndim else ""
            yield f"{where}: the graph gives {mine[first]}, and Python {theirs[first]}{share}"


def _are_equal_objects(got: object, want: object) -> bool:
    if type(got) is not type(want):
        return False
    # Two runs make two objects, and only a type that defines equality can call them different.
    defines_equality = any("__eq__" in vars(base) for base in type(got).__mro__[:-1])
    return not defines_equality or bool(got == want)
