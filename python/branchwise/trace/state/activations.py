"""The calls of the user's functions that are being traced, by which a recursion is recognised."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from branchwise.core.aliasing import Life
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.folding import Mark
from branchwise.core.journal import Fact


class Arguments(NamedTuple):
    """A call's arguments with the defaults filled in: those that can go by position, and then the others."""

    values: tuple[object, ...]
    names: tuple[str, ...]
    positional: int
    key: Hashable  # What two calls must agree in to share a body.


@dataclass(eq=False, slots=True)
class Descent:
    """An outermost call, and all that repeat it from within."""

    emitted: int  # How many ops came before it.
    start: Mark
    calls: int = 1
    deepest: int = 0


@dataclass(eq=False, slots=True)
class Activation:
    """One call. Most are never repeated, and need only the first seven fields."""

    args: Args
    kwargs: Kwargs
    setting: Hashable  # What its body depends on besides its arguments, such as NumPy's error modes.
    regions: int
    path: Fact | None
    emitted: int
    start: Mark
    signature: inspect.Signature | None = None
    arguments: Arguments | None = None
    outer: Activation | None = None  # The nearest call that it repeats.
    descent: Descent | None = None
    inner_calls: int = 0  # Of its function, if it is the outermost.
    last_call: int = -1  # The trace's work at the latest of those.
    depth: int = 0
    tested_depth: int = 0  # How many of those levels a run-time test decides.
    call_again: Callable[[Sequence[object]], object] | None = None  # If it is a `function` op.


@dataclass(eq=False)
class Activations:
    by_function: dict[int, list[Activation]] = field(default_factory=dict)
    frames: int = 0  # How many Python would have for them.
    room: tuple[object, int] | None = None  # The calls left on entering the innermost, and `frames` then.
    unlinked: set[Life] = field(default_factory=set)  # Results of calls whose function is unfinished.
    bodies: int = 0  # How many `function` ops enclose this point.
    has_guessed: bool = False  # Whether a `function` op stands for a recursion that may have a known end.
    has_run_away: bool = False  # Whether a recursion was refused as too deep or too long.

    def have_recursed(self, start: Mark) -> bool:
        """Whether a function that is still running has called itself since then."""
        return any(stack[0].last_call > start.work for stack in self.by_function.values() if stack)
