"""Variables of converted code: local, free and global."""

from __future__ import annotations

import builtins
import sys
import types
from types import CellType, FunctionType

from branchwise.core import places, structures
from branchwise.core.context import plainly
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.trace.flow import branches
from branchwise.trace.state import mutation
from branchwise.trace.state.tracer import Tracer

_TRUSTED = frozenset("numpy math branchwise collections contextlib dataclasses functools operator".split())
_UNREAD = object()


def declare(trace: Tracer, thunk: FunctionType, kept: tuple[str, ...]) -> frozenset[int]:
    """Adopt a new frame's variables. Return the ids of those that nothing reads after a `return`."""
    born = trace.tick()
    trace.scopes.append(thunk)
    private = []
    for name, cell in zip(thunk.__code__.co_freevars, thunk.__closure__ or (), strict=True):
        trace.cells[id(cell)] = places.CellPlace(cell, name, born)
        if name not in kept:
            private.append(id(cell))
    return frozenset(private)


def local(trace: Tracer, value: object, name: str) -> object:
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    return branches.require_present(trace, value, lambda: UnboundLocalError(message))


def read_cell(trace: Tracer, cell: CellType, name: str) -> object:
    value = structures.cell_contents(cell)
    return value if id(cell) in trace.cells else trace.outside.read("cell", cell, None, value, name)


def free(trace: Tracer, cell: CellType, name: str) -> object:
    message = (
        f"cannot access free variable '{name}' where it is not associated with a value in enclosing scope"
    )
    return branches.require_present(trace, read_cell(trace, cell, name), lambda: NameError(message))


def set_free(trace: Tracer, cell: CellType, name: str, value: object) -> None:
    place = trace.cells.get(id(cell))
    if place is not None:
        trace.journal.write(place, value)
        return
    mutation.set_outside(trace, "cell", cell, None, value, name, lambda: read_cell(trace, cell, name))


def is_trusted(namespace: dict[str, object]) -> bool:
    """Whether a module is a library whose own code reads its globals without guards."""
    return str(namespace.get("__name__")).partition(".")[0] in _TRUSTED


def _look_up(namespace: dict[str, object], name: str) -> object:
    """Return what a module holds. As in Python, the first read carries out a `lazy import`."""
    value = namespace.get(name, ABSENT)
    if sys.version_info >= (3, 15) and type(value) is types.LazyImportType:
        value = namespace[name] = plainly(namespace[name].resolve)
    return value


def read_global(trace: Tracer, namespace: dict[str, object], name: str) -> object:
    """Return a module's variable, which may be absent."""
    known = trace.outside.overlay.get((id(namespace), name), _UNREAD)
    if known is not _UNREAD:
        trace.reads.note_read("item", namespace, name, name)
        return known
    value = _look_up(namespace, name)
    if is_trusted(namespace):
        return value
    return trace.outside.read("item", namespace, name, value, name)


def get_global(trace: Tracer, namespace: dict[str, object], name: str) -> object:
    value = read_global(trace, namespace, name)
    if value is ABSENT:
        value = vars(builtins).get(name, ABSENT)
    if value is not ABSENT and not isinstance(value, Symbolic):
        return value
    return branches.require_present(trace, value, lambda: NameError(f"name '{name}' is not defined"))


def set_global(trace: Tracer, namespace: dict[str, object], name: str, value: object) -> None:
    mutation.set_outside(
        trace, "item", namespace, name, value, name, lambda: read_global(trace, namespace, name)
    )
