"""Stand-ins for what a host call returns or raises, which only Python looks into."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from branchwise._engine import Value
from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.core.context import Trace, refuse
from branchwise.core.hints import retry_with
from branchwise.core.numbers import Integer
from branchwise.core.symbolic import Symbolic

_Error = TypeVar("_Error", bound=BaseException | None)

_MOST_INPUTS = 16


class Origin(NamedTuple):
    """Where a host object comes from: a function, then perhaps some methods and attributes."""

    maker: str
    package: str
    attribute: str = ""  # By which it was read, if it was.


class HostObject(Symbolic):
    """An object that exists only while the graph runs. The graph has its `handle`, a run-time int."""

    __slots__ = ("handle", "origin")

    def __init__(self, handle: Integer, origin: Origin) -> None:
        self.handle = handle
        self.origin = origin

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"the result of `{self.origin.maker}`"

    def refusal(self, use: str) -> TraceError:
        if self.origin.maker.startswith("numba.typed."):
            return refuse(
                f"what one of Numba's typed containers holds has no type while tracing, and {use} needs one.",
                "Pass `list(items)` for a `typed.List`, and `dict(table)` for a `typed.Dict`.",
            )
        if self.origin.package == "numba":
            return refuse(
                f"Numba compiles `{self.origin.maker}`, so that its result has no type while tracing, "
                f"and {use} needs one.",
                "Remove its `@njit`, or call its `.py_func`, and it is compiled with the rest. "
                "To keep Numba's code, declare the result with `bw.callback(fn, result_spec, *args)`.",
            )
        return refuse(
            f"`{self.origin.maker}` runs in Python on every call, so that its result has no type while "
            f"tracing, and {use} needs one.",
            "Convert it with `float()`, `int()` or `bool()`, declare it with "
            "`bw.callback(fn, result_spec, *args)`, or make the call outside the function.",
        )

    def __repr__(self) -> str:
        return f"<{self.description}>"


class HostError(Exception):
    """Carries, through the tracer, an exception whose type only the run will know."""

    def __init__(self, raised: HostObject) -> None:
        self.raised = raised


def users_view(error: _Error) -> _Error | HostObject:
    """Return what the program sees of an exception."""
    return error.raised if isinstance(error, HostError) else error


def as_raisable(value: object) -> Any:
    """Undo `users_view`."""
    return HostError(value) if type(value) is HostObject else value


class _Scope(NamedTuple):
    """A differentiated call, or one that has a rule of its own."""

    sources: list[Value]  # All that varies inside is made from these.
    given: list[Value]  # The floats that host calls have got.
    reads: dict[Hashable, int]  # When each line last made floats of a host object.
    start: int = 0  # Of the innermost call with a rule.
    older: tuple[Value, ...] = ()  # What a host object from before that may depend on.


class Exposure:
    """Keeps a derivative from being lost in a host object, which is an integer to the engine.

    A call that makes floats of one gets, as further inputs, the floats that host calls have been given. The
    engine then refuses it if it lies between an argument and the result.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._scope = _Scope([], [], {})

    @contextlib.contextmanager
    def watching(self, sources: Sequence[Value], *, has_rule: bool = False) -> Iterator[None]:
        """Around a differentiated call, or one whose own rule accounts for all that happens inside."""
        outer = self._scope
        if has_rule or not outer.sources:
            self._scope = _Scope([*sources], [], {}, self.trace.tick(), (*outer.older, *self._exposed()))
        else:
            self._scope = outer._replace(sources=[*outer.sources, *sources])
        try:
            yield
        finally:
            self._scope = outer

    def give(self, values: Sequence[Value]) -> None:
        """Note the inputs of a host call that may keep them, or return something that is made of them."""
        scope, loop_starts = self._scope, self.trace.loop_starts
        floats = [value for value in values if value.dtype.kind in "fc" and not value.is_constant]
        if not floats or not scope.sources:
            return
        scope.given.extend(floats)
        if loop_starts:  # The next pass may read these on an earlier line.
            earlier = (line for line, time in scope.reads.items() if time > loop_starts[0])
            retry_with(self.trace.hints.exposed_reads, *earlier)

    def behind(self, born: int) -> list[Value]:
        """Return values that vary if a host object of this age may, for a call that makes floats of it."""
        trace, scope, line = self.trace, self._scope, sites.key_of(self.trace.site)
        scope.reads[line] = trace.tick()
        own = scope.sources if line in trace.hints.exposed_reads else self._exposed()
        return [*own, *(scope.older if born < scope.start else ())]

    def _exposed(self) -> list[Value]:
        given = self._scope.given
        is_exact = len(given) <= _MOST_INPUTS and all(map(self.trace.builder.is_visible, given))
        return given if is_exact else self._scope.sources
