"""Rewrite a function so that its every operation goes through a runtime: docs/conversion.md."""

import builtins
import gc
import inspect
import weakref
from types import CellType, CodeType, FunctionType

from .assembly import assemble, is_block
from .errors import NoSource, Unsupported
from .source import find_definition

__all__ = ["NoSource", "Unsupported", "convert", "is_block"]

_BUILTINS_CELL = CellType(builtins)

# Keyed by identity: code objects hash slowly, and those of different files can be equal.
_converted: dict[int, tuple[CodeType, weakref.ref[CodeType]]] = {}


def convert(function: FunctionType, rt: object) -> FunctionType:
    """Return the twin of `function` that calls `rt`, sharing its globals, cells and defaults.

    Raises `NoSource` if its text is missing or stale, and `Unsupported` for syntax that has no
    converted form.
    """
    entry = _converted.get(id(function.__code__))
    code = entry[0] if entry else _convert_code(function)
    closure = (_BUILTINS_CELL, CellType(rt), *(function.__closure__ or ()))
    twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__qualname__ = function.__qualname__
    return twin


def _convert_code(function: FunctionType) -> CodeType:
    original = function.__code__
    where = original.co_filename, original.co_firstlineno
    if original.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported("an async function cannot be converted", *where)
    # Syntax trees have no cycles, yet collecting among their many nodes takes a quarter of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        code = assemble(find_definition(original, function.__globals__), original)
    except RecursionError:
        message = f"`{original.co_name}` nests too deeply for Python's recursion limit"
        raise Unsupported(message, *where) from None
    finally:
        if was_collecting:
            gc.enable()
    key = id(original)
    forget = _converted.pop  # bound now: module globals may be gone when the callback runs
    _converted[key] = code, weakref.ref(original, lambda _: forget(key, None))
    return code
