"""Stand-ins for Python values that are known only at run time, tensors and numbers aside."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias, TypeGuard, final

from numpy.typing import DTypeLike

from branchwise._engine import Value
from branchwise.base.dtypes import RealArray
from branchwise.base.errors import SignatureError, TraceError
from branchwise.core.context import Flag, refuse
from branchwise.core.sites import Site


class Marker(enum.Enum):
    ABSENT = "absent"  # No value: an unbound name, a missing key or attribute, an empty slot of a sequence.
    DEAD = "dead"  # A value that nothing will read.
    BREAK = "break"
    CONTINUE = "continue"


ABSENT, DEAD, BREAK, CONTINUE = Marker


def needs_value(what: str, use: str) -> TraceError:
    return refuse(
        f"{what} is known only at run time, but {use} needs it while tracing.",
        "Compute it from Python values or fixed shapes, or move this step into `bw.callback`.",
    )


class Symbolic:
    """The base of every stand-in. Whatever would treat one as an ordinary object is refused."""

    __slots__ = ()
    description = "this value"

    def refusal(self, use: str) -> TraceError:
        return needs_value(self.description, use)

    def __bool__(self) -> bool:
        raise self.refusal("a truth test in code that is not converted")

    def __eq__(self, other: object) -> Any:
        raise self.refusal("a comparison in code that is not converted")

    def __hash__(self) -> int:
        raise self.refusal("a dict key or a set item")

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> RealArray:
        raise self.refusal("a NumPy call in code that is not converted")

    def __reduce__(self) -> NoReturn:
        raise self.refusal("pickling")


@final
class Choice(Symbolic):
    """One of several values. Exactly one option's flag holds at run time."""

    __slots__ = ("options",)
    description = "which value a branch left here"

    def __init__(self, options: list[tuple[Value, object]]) -> None:
        self.options = options

    def flag_of(self, wanted: object) -> Flag:
        return next((flag for flag, value in self.options if value is wanted), False)

    def __repr__(self) -> str:
        return "<" + " or ".join(repr(value) for _, value in self.options) + ">"


class Text(Symbolic):
    """The string `function(*parts)`, made when the graph hands it to Python."""

    __slots__ = ("function", "parts")
    description = "this string"

    def __init__(self, function: Callable[..., str], parts: tuple[object, ...]) -> None:
        self.function = function
        self.parts = parts

    def __repr__(self) -> str:
        return "<a string made at run time>"


class Roster:
    """The outside objects of one class among which a run picks (`trace/stores/rosters.py`)."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.members: list[object] = []
        self.positions: dict[int, int] = {}  # By their ids.

    def add(self, instance: object) -> None:
        if id(instance) not in self.positions:
            self.positions[id(instance)] = len(self.members)
            self.members.append(instance)


@final
class Member(Symbolic):
    """The object at a position in a roster. An operation that does not know of it branches on that."""

    __slots__ = ("position", "roster")
    description = "which object this is"

    def __init__(self, roster: Roster, position: Any) -> None:
        self.roster = roster
        self.position = position  # A Python int, real or not.

    def __repr__(self) -> str:
        return f"<one of {len(self.roster.members)} {self.roster.kind.__name__} objects>"


class Mismatch(Symbolic):
    """What a join leaves where the signatures differ. It is an error only once it is read."""

    __slots__ = ("fix", "problem", "remedy", "site")

    def __init__(self, site: Site, problem: str, fix: str, remedy: Thunk | None = None) -> None:
        self.remedy = remedy  # Starts the trace again, if another attempt can avoid the mismatch.
        self.site = site
        self.problem = problem
        self.fix = fix

    def error(self) -> TraceError:
        if self.remedy is not None:
            self.remedy()
        return refuse(self.problem, self.fix, kind=SignatureError, site=self.site)

    def refusal(self, use: str) -> TraceError:
        return self.error()


class Return:
    """A block's exit by `return`. `frame` holds the ids of the cells that nothing reads afterwards."""

    __slots__ = ("frame", "value")

    def __init__(self, value: object, frame: frozenset[int]) -> None:
        self.value = value
        self.frame = frame


# How a block ends: `None` to go on, else `BREAK`, `CONTINUE`, `DEAD`, a `Return`, or a choice of those.
Exit: TypeAlias = Marker | Return | Choice | Mismatch | None
Block: TypeAlias = Callable[[], Exit]
Thunk: TypeAlias = Callable[[], object]  # An expression that has yet to be traced.


def alternatives(value: object) -> list[object]:
    """Return each thing that a value may be."""
    return [option for _, option in value.options] if type(value) is Choice else [value]


def class_of(value: object) -> type:
    return value.roster.kind if type(value) is Member else type(value)


def any_instance(value: object) -> object:
    """Return one of the objects that a member may be, for a question about its class."""
    return value.roster.members[0] if type(value) is Member else value


def flag_of(value: object, wanted: object) -> Flag:
    """Return whether a value, which may be a choice, is `wanted`."""
    return value.flag_of(wanted) if type(value) is Choice else value is wanted


def may_be_absent(value: object) -> TypeGuard[Choice]:
    return type(value) is Choice and value.flag_of(ABSENT) is not False


UNDECIDED = (Choice, Member, Mismatch)
