"""Functions without source text. They run unconverted, on proxies that call the tracer."""

from __future__ import annotations

import builtins
import dis
import functools
import types
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from branchwise.core import context, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly, refuse
from branchwise.core.host_objects import HostObject
from branchwise.core.sites import Site
from branchwise.core.symbolic import ABSENT, Choice, Member, Symbolic, Text
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import names, operators
from branchwise.trace.objects import pulling
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import Tracer

_WRITES_OUTSIDE = ("STORE_GLOBAL", "DELETE_GLOBAL")
# What converted code does differently, and a proxy cannot.
_CATCHES = ("CHECK_EXC_MATCH", "PUSH_EXC_INFO", "IMPORT_NAME")
_STATEMENT_ENDS = ("RAISE_", "RETURN_", "JUMP", "STORE_", "POP_TOP", "YIELD_")


class _Proxy:
    """A module, function or outside object, as unconverted code sees it."""

    __slots__ = ("_target", "_trace")
    _target: object
    _trace: Tracer

    def __init__(self, trace: Tracer, target: object) -> None:
        object.__setattr__(self, "_trace", trace)
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name: str) -> object:
        return wrap(self._trace, self._trace.get_attribute(self._target, name))

    def __setattr__(self, name: str, value: object) -> None:
        self._trace.set_attribute(self._target, name, unwrap(self._trace, value))

    def __getitem__(self, key: object) -> object:
        return wrap(self._trace, self._trace.get_item(self._target, unwrap(self._trace, key)))

    def __setitem__(self, key: object, value: object) -> None:
        self._trace.set_item(self._target, *unwrap(self._trace, (key, value)))

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        trace = self._trace
        keywords = {name: unwrap(trace, value) for name, value in kwargs.items()}
        return wrap(trace, trace.call(self._target, unwrap(trace, args), keywords))

    def __mro_entries__(self, _: object) -> tuple[object, ...]:  # As the base of a class in a class's body.
        return types.resolve_bases((self._target,))

    def __iter__(self) -> Any:
        return (wrap(self._trace, item) for item in pulling.pull(self._trace, self._target))

    def __bool__(self) -> bool:
        return bool(operators.not_(self._trace, operators.not_(self._trace, self._target)))

    def __eq__(self, other: object) -> Any:
        return self._trace.binary("eq", self._target, unwrap(self._trace, other))

    def __hash__(self) -> int:
        return hash(self._target)

    def __format__(self, specification: str) -> str:
        return self._known(format, specification)

    def __str__(self) -> str:
        return self._known(str)

    def __repr__(self) -> str:
        return self._known(repr)

    def __contains__(self, item: object) -> bool:
        return bool(operators.contains(self._trace, self._target, unwrap(self._trace, item)))

    def _known(self, function: Callable[..., str], *args: object) -> str:
        known: str = wrap(self._trace, self._trace.call(function, (self._target, *args), {}))
        return known

    @property
    def dtype(self) -> Any:  # Lets a scalar type serve as a dtype.
        return np.dtype(self._target) if isinstance(self._target, type) else self.__getattr__("dtype")


def _operator(name: str, *, is_reflected: bool) -> Callable[[_Proxy, object], object]:
    def apply(self: _Proxy, other: object) -> object:
        pair = self._target, unwrap(self._trace, other)
        return wrap(self._trace, self._trace.binary(name, *(pair[::-1] if is_reflected else pair)))

    return apply


for _name in "add sub mul truediv floordiv mod pow matmul and_ or_ xor".split():
    setattr(_Proxy, f"__{_name.rstrip('_')}__", _operator(_name, is_reflected=False))
    setattr(_Proxy, f"__r{_name.rstrip('_')}__", _operator(_name, is_reflected=True))
for _name in ("lt", "le", "gt", "ge"):
    setattr(_Proxy, f"__{_name}__", _operator(_name, is_reflected=False))


def wrap(trace: Tracer, value: Any) -> Any:
    if trace.formats_unconverted and isinstance(value, (Symbolic, np.ndarray)):
        raise refuse(
            "the body of this class has an f-string, and uses a value that is known only at run time.",
            "Make the string before the `class` statement.",
        )
    if isinstance(value, np.ndarray):
        return trace.outside.by_reference(value)
    if type(value) is tuple:
        return tuple(wrap(trace, item) for item in value)
    if type(value) in structures.ATOMS or isinstance(value, (np.generic, np.dtype, Symbolic)):
        if type(value) in (Choice, Member, Text, HostObject):
            raise value.refusal("code without source")
        return value
    if issubclass(value if isinstance(value, type) else type(value), BaseException):
        return value
    return trace.proxies.setdefault(id(value), _Proxy(trace, value))  # One each, for the sake of `is`.


def unwrap(trace: Tracer, value: Any) -> Any:
    kind = type(value)
    if kind is _Proxy:
        return value._target
    if type(value) is tuple:
        return tuple(unwrap(trace, item) for item in value)
    if type(value) is list:
        return context.own(trace, [unwrap(trace, item) for item in value])
    if kind in (set, frozenset):
        return context.own(trace, kind(unwrap(trace, item) for item in value))
    if type(value) is dict:
        return context.own(trace, dict(unwrap(trace, tuple(value.items()))))
    if type(value) is types.FunctionType and type(value.__globals__) is _Globals:
        return lambda *args, **kwargs: unwrap(trace, value(*wrap(trace, args), **kwargs))
    if type(value) is types.GeneratorType:
        return context.own(trace, (unwrap(trace, item) for item in value))
    return value


class _Globals(dict[str, Any]):
    """The globals of the copy of a function that runs on proxies."""


@functools.lru_cache(maxsize=256)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    nested = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*dis.get_instructions(code), *(found for inner in nested for found in _instructions(inner))]


def _only_raises(instructions: list[dis.Instruction]) -> bool:
    """Whether these lead to a `raise`, with no jump and no assignment before it."""
    ends = (each.opname for each in instructions if any(word in each.opname for word in _STATEMENT_ENDS))
    return next(ends, "") == "RAISE_VARARGS"


def _is_librarys_method(function: FunctionType, args: Args) -> bool:
    bases = type(args[0]).__mro__ if args else ()
    return any(
        vars(base).get(function.__name__) is function and not sites.is_users_class(base) for base in bases
    )


def call(trace: Tracer, function: FunctionType, args: Args, kwargs: Kwargs, reason: str) -> object:
    action = functools.partial(_call, trace, function, reason=reason)
    return branches.split_arguments(trace, args, kwargs, action)


def _call(trace: Tracer, function: FunctionType, args: Args, kwargs: Kwargs, reason: str) -> object:
    code = function.__code__
    problem = f"`{code.co_name}` has no source text ({reason})"
    is_generated = sites.in_library(trace.site) or _is_librarys_method(function, args)
    if not is_generated:  # Else the user has no file to put it in.
        trace.missing_source = problem
    instructions = _instructions(code)
    for position, instruction in enumerate(instructions):
        formats = instruction.opname.startswith(("FORMAT_", "BUILD_INTERPOLATION"))
        formats = formats and not (is_generated and _only_raises(instructions[position:]))
        writes_cell = instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars
        if writes_cell or formats or instruction.opname in _WRITES_OUTSIDE + _CATCHES:
            raise refuse(f"{problem}, and is more than straight-line code.")

    namespace = _Globals(__builtins__=builtins, __name__=function.__globals__.get("__name__"))
    for instruction in instructions:
        if instruction.opname == "LOAD_GLOBAL":
            value = names.read_global(trace, function.__globals__, instruction.argval)
            value = vars(builtins).get(instruction.argval, ABSENT) if value is ABSENT else value
            if value is not ABSENT:
                namespace[instruction.argval] = wrap(trace, value)
    cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
    closure = tuple(types.CellType(wrap(trace, names.read_cell(trace, cell, name))) for cell, name in cells)
    proxied = types.FunctionType(code, namespace, code.co_name, wrap(trace, function.__defaults__), closure)
    proxied.__kwdefaults__ = {
        name: wrap(trace, value) for name, value in (function.__kwdefaults__ or {}).items()
    }
    with frames.CallFrame(trace, code):
        trace.site = Site(code, -1, trace.caller, trace.cleanup)
        keywords = {name: wrap(trace, value) for name, value in kwargs.items()}
        return unwrap(trace, plainly(proxied, *wrap(trace, args), **keywords))
