"""Rewrite a function so that its every operation goes through a runtime: docs/internals/conversion.md."""

import builtins
import gc
import inspect
import weakref
from types import CellType, CodeType, FunctionType

from .assembly import assemble, is_block
from .errors import NoSource, Unsupported
from .pushing import FORWARDER, RECEIVER, as_pushing
from .source import find_definition

__all__ = ["FORWARDER", "RECEIVER", "NoSource", "Unsupported", "convert", "convert_to_push", "is_block"]

_BUILTINS_CELL = CellType(builtins)

# Keyed by identity: code objects hash slowly, and those of different files can be equal.
_converted: dict[tuple[int, bool, bool], tuple[CodeType | None, weakref.ref[CodeType]]] = {}


def convert(function: FunctionType, rt: object) -> FunctionType:
    """Return `function` converted to call `rt`, sharing its globals, cells and defaults.

    Raises `NoSource` if its text is missing or stale, and `Unsupported` for syntax that has no
    converted form.
    """
    code = _code_of(function, pushes=False)
    assert code is not None
    return _with_code(function, code, rt)


def convert_to_push(function: FunctionType, rt: object, *, as_manager: bool = False) -> FunctionType | None:
    """Return a generator function converted to call its `RECEIVER` argument in the place of each `yield`."""
    code = _code_of(function, pushes=True, as_manager=as_manager)
    return code and _with_code(function, code, rt)


def _with_code(function: FunctionType, code: CodeType, rt: object) -> FunctionType:
    closure = (_BUILTINS_CELL, CellType(rt), *(function.__closure__ or ()))
    converted = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    converted.__kwdefaults__ = function.__kwdefaults__
    converted.__qualname__ = function.__qualname__
    return converted


def _code_of(function: FunctionType, *, pushes: bool, as_manager: bool = False) -> CodeType | None:
    original = function.__code__
    key = id(original), pushes, as_manager
    if entry := _converted.get(key):
        return entry[0]
    where = original.co_filename, original.co_firstlineno
    if original.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported("an async function cannot be converted", *where)
    # Syntax trees have no cycles, yet collecting among their many nodes takes a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        definition = find_definition(original, function.__globals__)
        if not pushes:
            code = assemble(definition, original)
        elif rewritten := as_pushing(definition, as_manager=as_manager):
            code = assemble(rewritten, original.replace(co_flags=original.co_flags & ~inspect.CO_GENERATOR))
        else:
            code = None
    except RecursionError:
        message = f"`{original.co_name}` nests too deeply for Python's recursion limit"
        raise Unsupported(message, *where) from None
    finally:
        if was_collecting:
            gc.enable()
    forget = _converted.pop  # bound now: module globals may be gone when the callback runs
    _converted[key] = code, weakref.ref(original, lambda _: forget(key, None))
    return code
