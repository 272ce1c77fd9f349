"""NumPy's setting for floating-point errors, as the traced program has it at the current line."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from branchwise.core import flags, places
from branchwise.core.context import Trace, plainly, refuse
from branchwise.core.symbolic import Choice, alternatives

Modes: TypeAlias = dict[str, Any]

KINDS = ("divide", "over", "under", "invalid")


def setting() -> tuple[object, ...]:
    return tuple(np.geterr().values())


def raising_now() -> tuple[str, ...]:
    """Return the kinds of error on which NumPy really raises at this moment."""
    modes = np.geterr()
    _refuse_calls(modes)
    return tuple(kind for kind, mode in modes.items() if mode == "raise")


def _refuse_calls(modes: Mapping[str, object]) -> None:
    if "call" in modes.values():
        raise refuse(
            "NumPy is set to call a function on floating-point errors, and a graph cannot do that.",
            'Use "raise" with `except FloatingPointError`, or run under `bw.eager()`.',
        )


def under(raising: tuple[str, ...], function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Call a function with NumPy set to raise on these kinds of error, and to ignore the others."""
    with errstate(raising):
        return plainly(function, *args, **kwargs)


def errstate(raising: tuple[str, ...]) -> np.errstate:
    modes: Modes = dict.fromkeys(raising, "raise")
    return np.errstate(all="ignore", **modes)


class FloatModes:
    """The changes to the setting that the call found. They are one string, or a choice of strings."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.at_start: tuple[str, ...] = ()  # The kinds that raise.
        self.outermost = self.place = places.scratch(trace, "NumPy's error setting", "")

    def raising(self) -> tuple[str, ...]:
        """Return the kinds of error that raise here."""
        text = self.place.get()
        if type(text) is str and not text:
            return self.at_start
        found = set(map(self._raising_after, alternatives(flags.narrow(self.trace, text))))
        if len(found) > 1:
            raise refuse(
                "whether NumPy raises on floating-point errors depends on a run-time test here.",
                "Use `with np.errstate(...)` in the place of `np.seterr`.",
            )
        return found.pop()

    def _raising_after(self, text: Any) -> tuple[str, ...]:
        modes = dict.fromkeys(self.at_start, "raise") | as_changes(text)
        return tuple(kind for kind in KINDS if modes.get(kind) == "raise")

    def applied_to(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function for the host to call, which raises as it would at the current line."""
        if self.place is self.outermost:  # The real setting is kept in step, or set around each host call.
            return function
        return functools.partial(under, self.raising(), function)

    def enter(self, manager: np.errstate) -> places.CellPlace:
        """Begin a `with` block, and return what to put back in `place` at its end."""
        given = {kind: getattr(manager, f"_{kind}") for kind in ("all", *KINDS)}
        outer = self.place
        texts = outer.get()
        options = texts.options if type(texts) is Choice else [(True, texts)]
        inner = [(flag, _as_text(_after(text, given))) for flag, text in options]
        self.place = places.scratch(self.trace, outer.name, flags.choice(self.trace, list(inner)))
        return outer

    def change(self, text: str, given: Modes, start: Mapping[str, object]) -> None:
        """Do what `np.seterr` does after the changes `text`, if the call began with the modes `start`."""
        changes = {kind: mode for kind, mode in _after(text, given).items() if mode != start[kind]}
        self.trace.journal.write(self.place, _as_text(changes))


def _after(text: Any, given: Modes) -> Modes:
    with plainly(np.errstate, **given):  # For NumPy's complaints.
        pass
    named = {kind: given.get(kind) or given.get("all") for kind in KINDS}
    changes = as_changes(text) | {kind: mode for kind, mode in named.items() if mode}
    _refuse_calls(changes)
    return changes


def as_changes(text: str) -> Modes:
    return dict(change.split("=") for change in text.split())


def _as_text(changes: Modes) -> str:
    return " ".join(f"{kind}={changes[kind]}" for kind in KINDS if kind in changes)
