"""What Python holds for one call of a graph, while that runs."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, TypeAlias

from branchwise._engine import Template

# What a call keeps for its hosts: the arguments that patterns keep, then its `CallState`.
Objects: TypeAlias = list[object]

_BUFFERED = (io.BufferedWriter, io.BufferedRandom)


class CallState:
    """Last in the call's list of objects (`docs/internals/binding.md`)."""

    def __init__(self) -> None:
        self.made: dict[int, Any] = {}  # What the call has made and stored outside, by the tracer's key.
        self.host_objects: dict[int, object] = {}  # By handle.
        self.latest: dict[object, int] = {}  # The handle of each host call's last result.
        self.open_files: dict[int, io.IOBase] = {}  # Those of the host objects that may hold unwritten data.
        self.exits: list[Callable[..., Any]] = []  # Of the `with` statements that the run is in.
        self.baselines: dict[object, list[object]] = {}  # What each watch saw when the call began.
        self.set_aside: list[dict[int, object]] = []  # Parts of `made`, for each recursive call under way.
        self._handles = 0

    def hold(self, made: Any) -> int:
        """Keep a host object, and return its handle, which is never zero."""
        self._handles += 1
        self.host_objects[self._handles] = made
        if isinstance(getattr(made, "buffer", None) if type(made) is io.TextIOWrapper else made, _BUFFERED):
            self.open_files[self._handles] = made
        return self._handles

    def release(self, handle: int) -> None:
        self.host_objects.pop(handle, None)
        file = self.open_files.pop(handle, None)
        if file is not None and not file.closed:  # One of its methods may keep it open a little longer.
            file.flush()

    def flush_files(self) -> None:
        """Python closes a file when its last name goes, which a graph cannot see. Flushing shows the same."""
        for handle, file in list(self.open_files.items()):
            if file.closed:
                del self.open_files[handle]
            else:
                file.flush()


def state_of(objects: Objects) -> CallState:
    if objects and type(state := objects[-1]) is CallState:
        return state
    objects.append(state := CallState())
    return state


def real_object(objects: Objects, origin: Template) -> object:
    """Return what the origin of an argument, or one from `templates.made_origin`, builds in this call."""
    return objects[origin[1]] if origin[0] == "object" else state_of(objects).made.get(origin[2][1][1])


def host_object(objects: Objects, handle: int) -> object:
    return state_of(objects).host_objects[handle]


def _recall(objects: Objects, key: int) -> object:
    return state_of(objects).made.get(key)


def set_aside(objects: Objects, keys: tuple[int, ...]) -> None:
    """Keep what one level of a recursion has made, since the next makes its own under the same keys."""
    state = state_of(objects)
    state.set_aside.append({key: state.made.get(key) for key in keys})


def take_back(objects: Objects) -> None:
    state = state_of(objects)
    state.made.update(state.set_aside.pop())


def made_origin(key: int) -> Template:
    """Return the origin of an object that the call itself makes. It builds `None` until then."""
    return ("call", _recall, [("objects",), ("static", key)])
