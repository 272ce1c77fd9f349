"""The table of polyfills, and the base of those that are classes."""

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

from branchwise.base.errors import TraceError

Function = TypeVar("Function", bound=Callable[..., object])

# The originals go by name, so that none has to be imported.
_POLYFILLS: dict[str, Callable[..., object]] = {}


def instead_of(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _POLYFILLS.update(dict.fromkeys(names, function))
        return function

    return register


def polyfill_of(name: str) -> Any:
    """Return the function that stands for the one of this name, or `None`."""
    return _POLYFILLS.get(name)


def unsupported(what: str) -> NoReturn:
    """Refuse the runs that get here. The tracer has a handler for this."""
    raise NotImplementedError(what)


def unconverted() -> TraceError:
    """Return the error of a step that only its handler can take."""
    return TraceError(
        "code that is not converted uses a set, dict or list that changes at run time.\n"
        "Define the function in a file or a notebook cell, or hand it an array."
    )


class StandIn:
    """Takes the place of a real object while tracing. Iteration visits `members`, unless it is in a store."""

    real_type: type
    members: Any
    complaint = ""  # Python's, if it changes during an iteration.

    def example(self) -> object:
        """Return a real object of the type that this stands for."""
        return self.real_type()


def members_of(stand_in: StandIn) -> object:
    """Read `members` as a polyfill does. From the user's line, a stand-in has no attributes of its own."""
    return stand_in.members


class Collection(StandIn):
    """A stand-in that can leave the graph."""

    def to_real(self) -> object:
        """Return the object that the caller gets."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.members)

    def __contains__(self, item: object) -> bool:
        return item in self.members

    def __copy__(self) -> Self:
        duplicate = object.__new__(self.__class__)  # `type` would answer with the real type.
        for name, value in vars(self).items():
            setattr(duplicate, name, value.copy() if isinstance(value, list) else value)
        return duplicate

    copy = __copy__
