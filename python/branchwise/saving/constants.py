"""Python's values, types and string functions as JSON. A file can name only what the tables here hold."""

from __future__ import annotations

import builtins
import collections
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from branchwise import _engine
from branchwise.base import errors, messages
from branchwise.base.dtypes import DTYPE_CODES, DTYPES
from branchwise.base.specs import TensorSpec
from branchwise.core import structures
from branchwise.core.operands import Complaint, failure_message
from branchwise.core.structures import Blueprint
from branchwise.jit import feeds
from branchwise.trace.boundary import templates
from branchwise.trace.handlers import builtin_calls
from branchwise.trace.objects import text

Json: TypeAlias = bool | int | str | Sequence["Json"] | Mapping[str, "Json"] | None


class UnsavableError(Exception):
    """Names something that a file cannot hold."""


DTYPES_BY_NAME = {dtype.name: dtype for dtype in DTYPES}
_EXCEPTIONS: dict[str, type] = {
    **{k: v for k, v in vars(builtins).items() if isinstance(v, type) and issubclass(v, BaseException)},
    **{name: getattr(errors, name) for name in errors.__all__},
    "LinAlgError": np.linalg.LinAlgError,
}
_TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, tuple, list, slice, SimpleNamespace)},
    **{kind.__name__: kind for kind in structures.DICTS},
    **{f"numpy.{name}": dtype.type for name, dtype in DTYPES_BY_NAME.items()},
    **_EXCEPTIONS,
}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    **{function.__name__: function for function in (str, repr, ascii, format, set, collections.deque)},
    **{function.__name__: function for function in (operator.add, operator.mul, operator.mod)},
    "concatenate": text.concatenate,
    "join_pieces": text.join_pieces,
    "failure_message": failure_message,
    "raise": templates.itself,
    "arranged_set": _engine.arranged_set,
    "locked": templates.locked,
    "outside_range": messages.outside_range,
    "not_a_probability": messages.not_a_probability,
    "feed_complaint": feeds.complaint,
}
# These take constants first, through `functools.partial`.
_PARTIALS: dict[str, Callable[..., object]] = {
    "construct": templates.construct,
    "from_items": structures.from_items,
    "in_order": templates.in_order,
    "string_method": text.call_string_method,
    "print": builtin_calls.print_now,
}


def _name_in(table: Mapping[str, object], wanted: object) -> str | None:
    return next((name for name, item in table.items() if item is wanted), None)


def encode(value: Any) -> Any:
    """Return a constant as JSON: itself, or a list that starts with a tag."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return ["float", value.hex()]
    if kind is complex:
        return ["complex", value.real.hex(), value.imag.hex()]
    if kind in (tuple, list):
        return [kind.__name__, *map(encode, value)]
    if kind in (range, slice):
        return [kind.__name__, *map(encode, (value.start, value.stop, value.step))]
    if kind is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, np.dtype) and value in DTYPE_CODES:
        return ["dtype", value.name]
    if isinstance(value, np.generic) and value.dtype in DTYPE_CODES:
        return ["scalar", value.dtype.name, encode(value.item())]
    if kind is TensorSpec:
        return ["spec", list(value.shape), value.dtype.name, value.name]
    if kind is Blueprint:
        return ["blueprint", value.kind, _encode_record_type(value.type), encode(value.keys)]
    if name := _name_in(_TYPES, value):
        return ["type", name]
    raise UnsavableError(f"a {kind.__name__} object")


def _encode_record_type(kind: type) -> Json:
    """Describe a class of the user's by its name and its nearest known base, since its code stays behind."""
    if name := _name_in(_TYPES, kind):
        return ["type", name]
    if fields := getattr(kind, "_fields", None):
        return ["namedtuple", kind.__name__, list(fields)]
    bases = (_name_in(_EXCEPTIONS, base) for base in kind.__mro__)
    return ["class", kind.__name__, next(filter(None, bases), "SimpleNamespace")]


@functools.lru_cache(maxsize=1024)
def _stand_in_type(name: str, base: str | tuple[str, ...]) -> type:
    if isinstance(base, tuple):
        return collections.namedtuple(name, base, rename=True)
    return type(name, (SimpleNamespace if base == "SimpleNamespace" else _EXCEPTIONS[base],), {})


@functools.lru_cache(maxsize=1024)
def _fit_for(kind: str, made: type) -> type:
    """Give a class that stands in for a library's result the attributes or the items that it lacks."""
    if kind == "object" and issubclass(made, tuple):
        return type(made.__name__, (made,), {})
    if kind == "dict" and not issubclass(made, dict):
        return type(made.__name__, (dict,), {"__getattr__": _item_as_attribute})
    return made


def _item_as_attribute(result: dict[str, object], name: str) -> object:
    if name not in result:
        raise AttributeError(name)
    return result[name]


_DECODERS: dict[str, Callable[..., object]] = {
    "float": float.fromhex,
    "complex": lambda real, imag: complex(float.fromhex(real), float.fromhex(imag)),
    "tuple": lambda *items: tuple(map(decode, items)),
    "list": lambda *items: list(map(decode, items)),
    "range": range,
    "slice": lambda *bounds: slice(*map(decode, bounds)),
    "bytes": bytes.fromhex,
    "dtype": DTYPES_BY_NAME.__getitem__,
    "scalar": lambda dtype, value: DTYPES_BY_NAME[dtype].type(decode(value)),
    "spec": lambda shape, dtype, name: TensorSpec(shape, DTYPES_BY_NAME[dtype], name),
    "blueprint": lambda kind, made, keys: Blueprint(kind, _fit_for(kind, decode(made)), decode(keys)),
    "type": _TYPES.__getitem__,
    "namedtuple": lambda name, fields: _stand_in_type(name, tuple(fields)),
    "class": _stand_in_type,
}


def decode(data: object) -> Any:
    """Undo `encode`."""
    return _DECODERS[data[0]](*data[1:]) if isinstance(data, list) else data


def encode_function(function: Any) -> Json:
    """Return one of the functions that build results and messages as JSON."""
    if name := _name_in(_FUNCTIONS, function):
        return [name]
    if type(function) is functools.partial and (name := _name_in(_PARTIALS, function.func)):
        return [name, *map(encode, function.args)]
    if type(owner := getattr(function, "__self__", None)) is str and function.__name__ == "format":
        return ["message", owner]
    if type(function) is Complaint:
        return ["complaint", _encode_record_type(function.kind), encode_function(function.message)]
    raise UnsavableError("a call back into Python")


def decode_function(data: Any) -> Any:
    """Undo `encode_function`."""
    name, *arguments = data
    if name == "message":
        return str(*arguments).format
    if name == "complaint":
        return Complaint(decode(arguments[0]), decode_function(arguments[1]))
    if name == "string_method" and arguments[0] not in text.STRING_METHODS:
        raise KeyError(arguments[0])
    return functools.partial(_PARTIALS[name], *map(decode, arguments)) if arguments else _FUNCTIONS[name]
