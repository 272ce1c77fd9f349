"""Saves and restores all the state that a call can reach, so that the call can be made twice."""

from __future__ import annotations

import collections
import functools
import random
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from branchwise import _engine
from branchwise.core import places, sites, structures
from branchwise.core.symbolic import ABSENT
from branchwise.jit.variable import Variable
from branchwise.trace.state import purity


class Cell(NamedTuple):
    """One piece of mutable state. `read` returns a shallow copy, which `write` puts back."""

    name: str
    read: Callable[[], object]
    write: Callable[[Any], object]


def reachable_state(roots: dict[str, object]) -> list[Cell]:
    """Return the state that some named objects lead to, nearest first."""
    cells: list[Cell] = []
    seen: dict[object, object] = {}
    pending = collections.deque(roots.items())
    while pending:
        name, value = pending.popleft()
        key = value.key if type(value) is _Global else id(value)
        if type(value) in structures.ATOMS or key in seen:
            continue
        seen[key] = value
        if cell := _cell_of(name, value):
            cells.append(cell)
        pending.extend(_neighbours(name, value))
    return cells


class _Global:
    def __init__(self, namespace: dict[str, object], name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.key = (id(namespace), name)

    def read(self) -> Any:
        return self.namespace.get(self.name, ABSENT)

    def write(self, value: object) -> None:
        if value is ABSENT:
            self.namespace.pop(self.name, None)
        else:
            self.namespace[self.name] = value


def _is_record(value: object) -> bool:
    kind = type(value)
    return structures.is_record_type(kind) and not purity.is_opaque(kind) and not _is_test_tool(kind)


def _is_test_tool(kind: type) -> bool:
    return kind.__module__.startswith(("_pytest", "pluggy")) or structures.is_machinery(kind)


def _cell_of(name: str, value: object) -> Cell | None:
    if type(value) is _Global:
        return Cell(name, value.read, value.write)
    if isinstance(value, Variable):
        return Cell(name, value.numpy, value.assign)
    if isinstance(value, np.ndarray):
        return Cell(name, value.copy, functools.partial(np.copyto, value)) if value.flags.writeable else None
    if structures.is_generator(value):
        return _generator_cell(name, value)
    if isinstance(value, structures.MUTABLE_CONTAINERS):
        copy = next((kind for kind in (dict, set) if isinstance(value, kind)), list)
        return Cell(
            name, functools.partial(copy, value), functools.partial(structures.replace_contents, value)
        )
    if type(value) is types.CellType:
        return Cell(name, functools.partial(structures.cell_contents, value), functools.partial(_fill, value))
    if _is_record(value):
        return Cell(
            name,
            lambda: types.SimpleNamespace(**structures.attributes_of(value)),
            functools.partial(_set_attributes, value),
        )
    return None


def _generator_cell(name: str, generator: Any) -> Cell:
    name = f"the state of {name}"
    if isinstance(generator, random.Random):
        return Cell(name, generator.getstate, generator.setstate)
    if isinstance(generator, np.random.RandomState):
        return Cell(name, generator.get_state, generator.set_state)
    bits = generator.bit_generator
    return Cell(name, lambda: bits.state, functools.partial(setattr, bits, "state"))


def _fill(cell: types.CellType, value: object) -> None:
    if value is not ABSENT:
        cell.cell_contents = value
    elif structures.cell_contents(cell) is not ABSENT:
        del cell.cell_contents


def _set_attributes(instance: object, saved: types.SimpleNamespace) -> None:
    slots, table = structures.slots_of(type(instance)), structures.instance_dict(instance)
    for name, member in slots.items():
        places.SlotPlace(instance, member, 0).set(vars(saved).get(name, ABSENT))
    if table is not None:
        structures.replace_contents(table, {k: v for k, v in vars(saved).items() if k not in slots})


def _neighbours(name: str, value: object) -> Iterator[tuple[str, object]]:
    if type(value) is _Global:
        yield name, value.read()
    elif type(value) is types.CellType:
        yield name, structures.cell_contents(value)
    elif isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, (list, tuple, collections.deque)):
        yield from ((f"{name}[{at}]", item) for at, item in enumerate(value))
    elif isinstance(value, functools.partial):
        yield from ((name, part) for part in (value.func, value.args, value.keywords))
    elif isinstance(value, (types.MethodType, types.BuiltinMethodType, _engine.Bound)):
        yield "self", value.__self__
        yield name, getattr(value, "__func__", None)
    elif isinstance(value, _engine.Dispatcher):
        yield name, getattr(value, "__wrapped__", None)
    elif isinstance(value, property):
        yield name, (value.fget, value.fset)
    elif isinstance(value, types.FunctionType):
        yield from _captures(value)
    elif _is_record(value) and not isinstance(value, Variable):
        yield from ((f"{name}.{key}", item) for key, item in structures.attributes_of(value).items())
        for base in type(value).__mro__[:-1]:
            yield from (
                (f"{base.__name__}.{key}", item)
                for key, item in vars(base).items()
                if key != "__annotations__"
            )


def _captures(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    yield from zip(code.co_freevars, function.__closure__ or (), strict=True)
    is_library = sites.is_ours(code.co_filename) or sites.is_standard_library(code.co_filename)
    if is_library or purity.is_opaque(function):
        return
    yield f"the defaults of {code.co_name}", (function.__defaults__, function.__kwdefaults__)
    names = _names(code)
    for name in names:
        yield name, _Global(function.__globals__, name)
        module = function.__globals__.get(name)
        if isinstance(module, types.ModuleType) and module.__name__.partition(".")[0] not in ("numpy", "sys"):
            yield from (
                (f"{name}.{inner}", _Global(vars(module), inner)) for inner in names & vars(module).keys()
            )


def _names(code: types.CodeType) -> set[str]:
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*nested)
