"""`class` statements in a traced function. A body is not converted, so it sees outside names as proxies."""

from __future__ import annotations

import builtins
import dis
import types

from branchwise.core import structures
from branchwise.core.context import plainly, refuse
from branchwise.core.symbolic import ABSENT
from branchwise.trace.interpreter import names, sourceless
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer

_READS = ("LOAD_NAME", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
# What classes are made with. These only wrap or describe their arguments.
_DECLARING = frozenset("abc contextlib dataclasses enum functools typing".split())


class _Namespace:
    """The variables of a class's body, in front of the class's real namespace."""

    def __init__(self, trace: Tracer, real: dict[str, object], outer: dict[str, object]) -> None:
        self.trace = trace
        self.real = real
        self.outer = outer
        self.is_plain = all(map(_is_declaring, outer.values()))

    def __getitem__(self, name: str) -> object:
        value = self.real[name] if name in self.real else self.outer[name]
        return value if self.is_plain else sourceless.wrap(self.trace, value)

    def __setitem__(self, name: str, value: object) -> None:
        self.real[name] = value if self.is_plain else sourceless.unwrap(self.trace, value)

    def __delitem__(self, name: str) -> None:
        del self.real[name]


def _is_declaring(value: object) -> bool:
    """Whether a body can have no effect through this value, and learn nothing that changes."""
    if type(value) in structures.ATOMS:
        return True
    if isinstance(value, types.ModuleType):
        return value.__name__ in _DECLARING
    is_builtin_class = isinstance(value, type) and value.__module__ == "builtins"
    is_function = isinstance(value, (type, types.FunctionType)) or type(value).__module__ == "typing"
    return is_builtin_class or (is_function and purity.package_of(value) in _DECLARING)


def _outer_values(trace: Tracer, body: types.FunctionType) -> dict[str, object]:
    """Return the variables that a body may read from the scopes around it, guarded."""
    code = body.__code__
    cells = dict(zip(code.co_freevars, body.__closure__ or (), strict=True))
    found = {}
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise refuse(f"the body of this class changes the global `{name}`.", "Do that after it.")
        if instruction.opname not in _READS or name in ("__name__", "__annotations__"):
            continue
        if instruction.opname != "LOAD_NAME" and name in cells:
            value = names.read_cell(trace, cells[name], name)
        elif (value := names.read_global(trace, body.__globals__, name)) is ABSENT:
            value = vars(builtins).get(name, ABSENT)
        if value is not ABSENT:
            found[name] = value
    return found


def build(trace: Tracer, body: types.FunctionType, name: str, /, *bases: object, **keywords: object) -> type:
    """Do what `__build_class__` does."""
    outer = _outer_values(trace, body)

    def fill(real: dict[str, object]) -> None:
        namespace: object = _Namespace(trace, real, outer)
        formats = any(each.opname.startswith("FORMAT_") for each in dis.get_instructions(body))
        formatted, trace.formats_unconverted = trace.formats_unconverted, formats
        try:
            plainly(exec, body.__code__, body.__globals__, namespace, closure=body.__closure__)
        finally:
            trace.formats_unconverted = formatted

    return plainly(types.new_class, name, bases, keywords, fill)
