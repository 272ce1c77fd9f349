"""Library functions and containers, written again in plain Python so that the tracer can convert them.

The originals are compiled, and need real values. These take their place on run-time values.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from branchwise import loading

Function = TypeVar("Function", bound=Callable[..., Any])

# The originals go by name, so that none has to be imported.
_EQUIVALENTS: dict[str, Callable[..., Any]] = {}
_FUNCTION_MODULES = ("iterables", "arithmetic")

loading.defer(__name__, ("containers", *_FUNCTION_MODULES))


def instead_of(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _EQUIVALENTS.update(dict.fromkeys(names, function))
        return function

    return register


def equivalent_of(name: str) -> Any:
    """Return the function that stands for the one of this name, or `None`."""
    loading.load_until(__name__, _FUNCTION_MODULES, lambda: name in _EQUIVALENTS)
    return _EQUIVALENTS.get(name)


class StandIn:
    """Takes the place of a real object while tracing. Iteration visits `members`."""

    real_type: type
    members: Any

    def example(self) -> Any:
        """Return a real object of the type that this stands for."""
        return self.real_type()

    def stamp(self) -> Any:
        """Return a number that must not change during an iteration."""
        return 0

    complaint = ""  # Python's, if it does.
