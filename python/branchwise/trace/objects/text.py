"""Strings that hold run-time values. They can be printed, raised and returned."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

from branchwise import _engine
from branchwise.core import operands, sites, structures
from branchwise.core.arguments import call_flat
from branchwise.core.context import own, plainly
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode
from branchwise.core.storage import Sharing
from branchwise.core.symbolic import (
    ABSENT,
    Choice,
    Member,
    Mismatch,
    Symbolic,
    Text,
    alternatives,
    any_instance,
    needs_value,
)
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, host_calls, lookups, special_methods
from branchwise.trace.state import host_traits, purity
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import words

_CONVERSIONS: dict[str, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}
_MAX_STRINGS = 16  # A string that may be more than this many is made at run time.

# Those that give a string.
STRING_METHODS = frozenset(
    "capitalize center format join ljust lower lstrip replace rjust rstrip strip title upper zfill".split()
)


def apply(trace: Tracer, function: Callable[..., str], *parts: object) -> object:
    """Return the string `function(*parts)`: now if the parts are known, else as a `Text`."""
    if constness.is_fixed(trace, parts, special_methods.TEXTS):
        return plainly(function, *(constness.expose(trace, part) for part in parts))
    if (word := words.apply(trace, function, *parts)) is not ABSENT:
        return word
    has_host_object = any(map(host_calls.is_host, constness.walk(trace, parts, guards=False)))
    if has_host_object or constness.is_fixed(trace, parts, ()):  # Its text may change, so ask now.
        return Text(str, (host_calls.call(trace, function, parts, {}, host_traits.FORMAT),))
    are_strings = all(type(part) is str or _is_one_of_strings(part) for part in parts)
    if are_strings and math.prod(len(part.options) for part in parts if type(part) is Choice) <= _MAX_STRINGS:
        return branches.split_all(trace, parts, lambda *fixed: plainly(function, *fixed))
    return Text(function, tuple(_snapshot(trace, part) for part in parts))


def _is_one_of_strings(value: object) -> bool:
    return type(value) is Choice and all(type(option) is str for _, option in value.options)


def is_string(value: object) -> bool:
    """Whether this is a string on every path."""
    return all(type(option) in (str, Text) for option in alternatives(value))


def is_growing(value: object) -> bool:
    """Whether this is a string with too many possible values to trace each."""
    if type(value) is not Choice:
        return type(value) is Text
    has_text = any(type(option) is Text for _, option in value.options)
    return is_string(value) and (has_text or len(value.options) > _MAX_STRINGS)


def extended(trace: Tracer, string: object, tail: Any) -> object:
    """Return `string + tail` as a flat tuple of pieces, which a loop can lengthen."""

    def extend(option: Any) -> Text:
        is_pieces = type(option) is Text and option.function is join_pieces
        return Text(join_pieces, ((*(option.parts[0] if is_pieces else [option]), tail),))

    return branches.split(trace, string, extend)


def join_pieces(pieces: tuple[str, ...]) -> str:
    return "".join(pieces)


def _snapshot(trace: Tracer, value: object) -> object:
    """Return a copy that later writes do not reach."""
    value = operands.lift(value)
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is Tensor and value.packing:
        return Tensor.of_bytes(trace.emit("copy", (value.as_bytes().value,)), value.packing)
    if type(value) is Tensor and value.storage is not None:
        is_shared = value.storage.contents.sharing is not Sharing.NEVER
        return Tensor.array(trace.emit("copy", (value.value,)) if is_shared and value.ndim else value.value)
    if type(value) is Member:
        return branches.split(trace, value, lambda option: _snapshot(trace, option), Mode.LOOSE)
    if type(value) is Choice:
        return Choice([(flag, _snapshot(trace, option)) for flag, option in value.options])
    value = trace.outside.contents(value)
    if trace.outside.is_outside(value) and structures.shows_attributes(type(value)):
        value = trace.call(copy.copy, (value,), {})
    is_copied = isinstance(value, tuple) or trace.life_of(value) is not None
    parts = structures.take_apart(value) if is_copied else None
    if parts is None:
        return value
    result = structures.put_together(parts[0], [_snapshot(trace, item) for item in parts[1]])
    return own(trace, result) if parts[0].is_mutable else result


def concatenate(*parts: str) -> str:
    return "".join(parts)


def join_text(trace: Tracer, *parts: object) -> object:
    return apply(trace, concatenate, *parts)


def format_field(trace: Tracer, value: object, conversion: str | None, specification: object) -> object:
    if conversion is not None:
        value = convert(trace, _CONVERSIONS[conversion], value)
    return _format(trace, value, specification)


@handler_for(format)
def _format(trace: Tracer, value: object, specification: object = "", /) -> object:
    if not isinstance(value, _engine.VariableBase) and (
        method := lookups.python_method(trace, value, "__format__")
    ):
        return trace.call(method, (specification,), {})
    if type(specification) is str and not specification and _has_default_format(value):
        return convert(trace, str, value)
    return apply(trace, format, value, specification)


def _has_default_format(value: object) -> bool:
    return not any("__format__" in vars(base) for base in type(value).__mro__[:-1])


def convert(trace: Tracer, function: Callable[[Any], str], value: object) -> object:
    """Return `str(value)` or `repr(value)`."""
    if type(value) is Member and not structures.is_dataclass_instance(any_instance(value)):
        for name in ("__str__", "__repr__") if function is str else ("__repr__",):
            if purity.is_converted(method := lookups.class_attribute(trace, value.roster.kind, name)):
                return trace.call(method, (value,), {})
    if not isinstance(value, (Symbolic, _engine.VariableBase)):
        for name in ("__str__", "__repr__") if function is str else ("__repr__",):
            method = lookups.python_method(trace, value, name)
            if purity.is_converted(method) and not structures.is_dataclass_instance(value):
                return trace.call(method, (), {})
    return apply(trace, function, value)


def test(trace: Tracer, use: str, function: Callable[..., bool], *args: object) -> object:
    """Trace a test of a string that is made at run time, as an `except` clause makes of a message."""
    if (answer := words.apply(trace, function, *args)) is not ABSENT:
        return answer
    if trace.speculating or not (trace.handling or sites.in_library(trace.site)):
        raise needs_value(Text.description, use)
    return host_calls.call(
        trace, function, args, {}, host_traits.FORMAT._replace(result=bool, may_raise=False)
    )


def call_string_method(name: str, keywords: tuple[str, ...], string: str, *args: object) -> str:
    result: str = call_flat(getattr(string, name), keywords, args)
    return result


@functools.cache
def method(name: str, keywords: tuple[str, ...]) -> Callable[..., str]:
    return functools.partial(call_string_method, name, keywords)
