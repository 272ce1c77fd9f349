"""Stand-ins for what a host call returns or raises, which only Python looks into."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

from branchwise.base.errors import TraceError
from branchwise.core.context import refuse
from branchwise.core.numbers import Integer
from branchwise.core.symbolic import Symbolic

_Error = TypeVar("_Error", bound=BaseException | None)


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
