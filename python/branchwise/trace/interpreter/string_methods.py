"""The methods of a string, real or made at run time."""

from __future__ import annotations

import _string  # type: ignore[import-not-found]
import itertools
from collections.abc import Callable
from string import Formatter

from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.symbolic import ABSENT, Text, needs_value
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import host_calls, text
from branchwise.trace.state import host_traits
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import words


def call(trace: Tracer, string: str | Text, name: str, args: Args, kwargs: Kwargs) -> object:
    """Call a method of a string, real or not."""
    if name == "encode" and type(string) is Text:
        return host_calls.call(trace, str.encode, (string, *args), kwargs, host_traits.FORMAT)
    if name in ("startswith", "endswith") and type(string) is Text and not kwargs:
        return text.test(trace, f"`.{name}`", getattr(str, name), string, *args)
    if name in ("format", "format_map") and isinstance(string, str) and _has_paths(string):
        if name == "format":
            return _format(trace, string, args, kwargs)
        if len(args) == 1 and not kwargs:
            return _format_map(trace, string, args[0])
    if name not in text.STRING_METHODS:
        if type(string) is Text:
            plainly(getattr, "", name)
            answer = ABSENT if kwargs else words.apply(trace, getattr(str, name), string, *args)
            if answer is not ABSENT:
                return answer
            raise needs_value(string.description, f"`.{name}`")
        return opaque.call(trace, getattr(string, name), args, kwargs)
    if name == "join" and len(args) == 1 and not host_calls.is_host(args[0]):
        args = (trace.call(tuple, args, {}),)
    return text.apply(trace, text.method(name, tuple(kwargs)), string, *args, *kwargs.values())


def get(trace: Tracer, string: Text, name: str) -> Callable[..., object]:
    plainly(getattr, "", name)
    return lambda *args, **kwargs: call(trace, string, name, args, kwargs)


def _has_paths(template: str) -> bool:
    """Whether a field reads an attribute or an item of its argument. Python would guard neither."""
    try:
        fields = [(name, spec or "") for _, name, spec, _ in Formatter().parse(template) if name is not None]
    except ValueError:  # The real call raises it.
        return False
    return any("." in name or "[" in name or _has_paths(spec) for name, spec in fields)


def _format(trace: Tracer, template: str, args: Args, kwargs: Kwargs) -> object:
    """Return `template.format(*args, **kwargs)`."""
    numbers = itertools.count()
    numberings: set[type] = set()

    def argument(key: int | str) -> object:
        if isinstance(key, str) and key:
            return plainly(kwargs.__getitem__, key)
        numberings.add(type(key))
        if len(numberings) > 1:
            plainly(("{}{0}" if isinstance(key, int) else "{0}{}").format, "")  # Raises.
        index = key if isinstance(key, int) else next(numbers)
        if index >= len(args):
            raise IndexError(f"Replacement index {index} out of range for positional args tuple")
        return args[index]

    return _filled(trace, template, argument)


def _format_map(trace: Tracer, template: str, mapping: object) -> object:
    """Return `template.format_map(mapping)`."""

    def argument(key: int | str) -> object:
        if isinstance(key, int) or not key:
            raise ValueError("Format string contains positional fields")
        return trace.get_item(mapping, key)

    return _filled(trace, template, argument)


def _filled(trace: Tracer, template: str, argument: Callable[[int | str], object]) -> object:
    pieces: list[object] = []
    fields: list[tuple[str, str | None, str | None, str | None]] = plainly(list, Formatter().parse(template))
    for literal, name, spec, conversion in fields:
        pieces.append(literal)
        if name is None:
            continue
        key, path = plainly(_string.formatter_field_name_split, name)
        value = argument(key)
        steps: list[tuple[bool, int | str]] = plainly(list, path)
        for is_attribute, step in steps:
            value = trace.get_attribute(value, str(step)) if is_attribute else trace.get_item(value, step)
        if conversion not in (None, "a", "r", "s"):
            raise ValueError(f"Unknown conversion specifier {conversion}")
        pieces.append(text.format_field(trace, value, conversion, _filled(trace, spec or "", argument)))
    return text.join_text(trace, *pieces)
