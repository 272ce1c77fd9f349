"""The table of polyfills, and the base of those that are classes."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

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


class StandIn:
    """Takes the place of a real object while tracing. Iteration visits `members`."""

    real_type: type
    members: Any
    complaint = ""  # Python's, if `stamp` changes during an iteration.

    def example(self) -> object:
        """Return a real object of the type that this stands for."""
        return self.real_type()

    def stamp(self) -> int:
        """Return a number that must not change during an iteration."""
        return 0
