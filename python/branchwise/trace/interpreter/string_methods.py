"""The methods of a string, real or made at run time."""

from __future__ import annotations

from collections.abc import Callable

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
