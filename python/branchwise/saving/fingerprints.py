"""Digests of the objects that a file cannot hold, by which a loaded graph knows them again."""

from __future__ import annotations

import contextlib
import copyreg
import enum
import hashlib
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.core import sites

_METHODS = (FunctionType, staticmethod, classmethod, property, _engine.Dispatcher)
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)

StandIn = Callable[[object], str | None]  # Gives the text that counts in the place of a part, if any does.


def of(value: object, stand_in: StandIn = lambda _: None) -> str | None:
    """Return a digest of an object's class and state that holds in any process, if it can be read."""
    try:
        return _Digester(stand_in).digest(value).hex()
    except Exception:  # From the object's own `__reduce__`, or from one that nests too deeply.
        return None


def _is_library(module_name: str) -> bool:
    filename = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return (
        module_name in sys.builtin_module_names
        or "-packages" in filename
        or sites.is_ours(filename)
        or sites.is_standard_library(filename)
    )


def _settings(namespace: object) -> dict[str, object]:
    """Return the data and the functions of a class or a module, without Python's own records."""
    return {
        name: value
        for name, value in vars(namespace).items()
        if not name.startswith(("__annotate", "_abc_"))
        and (isinstance(value, _METHODS) or not (name.startswith("__") or hasattr(type(value), "__get__")))
    }


def _cell_contents(cell: CellType) -> list[object]:
    with contextlib.suppress(ValueError):
        return [cell.cell_contents]
    return []


def _parts(value: Any) -> list[object]:
    """Return all that tells an object from others."""
    if type(value) in (tuple, list):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, type):
        if _is_library(value.__module__):
            return [value.__module__.partition(".")[0], value.__qualname__]
        if issubclass(value, enum.Enum):
            return [value.__name__]
        return [value.__name__, value.__bases__, _settings(value)]
    if isinstance(value, ModuleType):
        return [value.__name__, None if _is_library(value.__name__) else _settings(value)]
    if isinstance(value, FunctionType):
        is_named = _is_library(value.__module__) and value.__name__ != "<lambda>"
        code = (value.__module__, value.__qualname__) if is_named else value.__code__
        cells = list(map(_cell_contents, value.__closure__ or ()))
        return [code, value.__defaults__, value.__kwdefaults__, cells, vars(value)]
    if isinstance(value, (staticmethod, classmethod)):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, (MethodType, _engine.Bound)):
        return [value.__func__, value.__self__]
    if isinstance(value, _engine.Dispatcher):
        return [vars(value)["__wrapped__"]]
    if isinstance(value, _engine.VariableBase):
        return [np.asarray(value)]
    if isinstance(value, np.ufunc):
        return [value.__name__]
    reduce = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced]
    # The fourth and fifth parts are iterators.
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


class _Digester:
    def __init__(self, stand_in: StandIn) -> None:
        self.stand_in = stand_in
        self.digests: dict[int, tuple[object, bytes]] = {}  # Holding the objects keeps their ids apart.
        self.depth = 0

    def digest(self, value: object) -> bytes:
        kind = type(value)
        if kind in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if (text := self.stand_in(value)) is not None:
            return self.digest(text)
        if id(value) not in self.digests:
            # What leads back to the object finds how deep it lies.
            self.digests[id(value)] = value, self.digest(f"cycle {self.depth}")
            self.depth += 1
            self.digests[id(value)] = value, self._digest_parts(value)
            self.depth -= 1
        return self.digests[id(value)][1]

    def _digest_parts(self, value: Any) -> bytes:
        kind = type(value)
        result = hashlib.sha256(f"<{kind.__name__}>".encode())
        if kind is np.ndarray and not value.dtype.hasobject:
            result.update(f"{value.dtype} {value.shape}".encode())
            result.update(value.tobytes())
        elif kind in (set, frozenset):
            result.update(b"".join(sorted(map(self.digest, value))))
        else:
            result.update(b"".join(map(self.digest, _parts(value))))
        return result.digest()
