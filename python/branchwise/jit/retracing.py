"""Keeps traces few: notices the numbers and sizes that keep changing, and says why each trace happened."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from branchwise._engine import Pattern
from branchwise.base import records
from branchwise.base.errors import TraceError
from branchwise.core import samples
from branchwise.core.hints import Hints
from branchwise.core.tensor import type_name
from branchwise.trace.boundary.attempts import SourceNeededError, Traced

PATIENCE = 3  # How many different values get a trace each.
_MAX_LOCATIONS = 100_000
_MAX_TRIALS = 16


class History:
    """The values that one function's traces have seen, by where they came from."""

    def __init__(self) -> None:
        self.seen: dict[int, set[Hashable]] = {}  # By hash, since a location may hold an object as a key.
        self.frozen: set[Hashable] = set()

    def _keeps_changing(self, location: Hashable, value: Hashable) -> bool:
        if len(self.seen) > _MAX_LOCATIONS:
            self.seen.clear()
        values = self.seen.setdefault(hash(location), set())
        if len(values) <= PATIENCE:
            values.add(value)
        return len(values) > PATIENCE

    def trace(self, run: Callable[[Hints], Traced], unroll_up_to: int = 0) -> Traced:
        """Return a trace in which what keeps changing is a run-time value, unless the code needs it fixed."""

        def attempt(frozen: set[Hashable]) -> tuple[Traced | Exception, list[Hashable]]:
            hints = Hints(self._keeps_changing)
            hints.frozen = self.frozen | frozen
            hints.unroll_up_to = unroll_up_to
            try:
                return run(hints), list(hints.varying)
            except (TraceError, SourceNeededError) as error:
                return error, list(hints.varying)

        general, varying = attempt(set())
        if not varying or _is_as_exact(general, padded=0, risks=0):
            return _unwrap(general)
        frozen: set[Hashable] = set()
        while varying:  # An attempt may reach locations that the one before did not.
            candidates = [*frozen, *varying]
            frozen.update(varying)
            fixed, varying = attempt(frozen)
        best = _unwrap(fixed)
        if best.always_raises:
            return best

        def is_faithful(outcome: Traced | Exception) -> bool:
            return _is_as_exact(outcome, padded=len(best.padded), risks=best.risks)

        if is_faithful(general):
            return _unwrap(general)
        for location in candidates[:_MAX_TRIALS] if len(candidates) > 1 else ():
            trial, _ = attempt(frozen - {location})
            if is_faithful(trial):
                best = _unwrap(trial)
                frozen.remove(location)
        self.frozen |= frozen
        return best


def trace_fixed(run: Callable[[Hints], Traced], unroll_up_to: int) -> Traced:
    """Return a trace in which Python computes with every number and size, as on a first call."""
    hints = Hints(lambda location, value: False)
    hints.unroll_up_to = unroll_up_to
    return run(hints)


def _is_as_exact(outcome: Traced | Exception, *, padded: int, risks: int) -> bool:
    if not isinstance(outcome, Traced) or outcome.always_raises:
        return False
    return len(outcome.padded) <= padded and outcome.risks <= risks


def _unwrap(outcome: Traced | Exception) -> Traced:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def describe(pattern: Pattern, name: str) -> Iterator[tuple[str, str]]:
    """Yield the name and a description of each leaf of an argument's pattern."""
    kind = pattern[0]
    if kind == "keep":
        yield from describe(pattern[2], name)
    elif kind == "constants":
        yield (
            name,
            f"a {pattern[1].__name__} of {len(pattern[2])}, with the hash {hash(pattern[2]) % 16**6:06x}",
        )
    elif kind in ("sequence", "dict") and len(pattern[-1]) > samples.LONG:
        yield name, f"a {pattern[1].__name__} of {len(pattern[-1])}"
    elif kind == "sequence":
        yield name, f"a {pattern[1].__name__} of {len(pattern[2])}"
        for position, item in enumerate(pattern[2]):
            yield from describe(item, f"{name}[{position}]")
    elif kind in ("dict", "fields"):
        items = {key: item for key, item in zip(pattern[2], pattern[3], strict=True) if key != "__dict__"}
        yield name, f"a {pattern[1].__name__} with {', '.join(map(str, items))}"
        for key, item in items.items():
            yield from describe(item, f"{name}[{key!r}]" if kind == "dict" else f"{name}.{key}")
    elif kind != "missing":
        yield name, _describe_leaf(pattern)


def _describe_leaf(pattern: Pattern) -> str:
    kind = pattern[0]
    if kind in ("array", "variable"):
        return type_name(pattern[2], pattern[3])
    if kind == "foreign" and pattern[2] in (list, tuple):
        return f"any {pattern[2].__name__} of such numbers"
    if kind == "foreign" and records.is_feed(pattern[5]):
        return type_name(pattern[5].args[0], pattern[4][:-1])
    if kind in ("foreign", "feed"):
        return type_name(pattern[3], pattern[4])
    if kind == "scalar":
        return f"a {pattern[2]} scalar"
    if kind in ("number", "instance"):
        return f"any {pattern[-1].__name__}"
    if kind == "test":
        return str(pattern[1])
    value: Any = pattern[1]
    if value is None or isinstance(value, (int, float, str)):
        return repr(value)[:60]
    return f"the {type(value).__name__} at {id(value):#x}"


def differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Say how two descriptions of the arguments differ."""
    return [
        f"`{name}` is {new.get(name, 'left out')}, and was {old.get(name, 'left out')}"
        for name in new | old
        if old.get(name) != new.get(name)
    ]
