"""The functions that look at the frame of their caller."""

from __future__ import annotations

import collections
from types import CodeType

from branchwise.core import context, sites, structures
from branchwise.core.context import plainly
from branchwise.core.registry import handler_for
from branchwise.core.symbolic import ABSENT
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer


@handler_for(locals)
def _locals(trace: Tracer, /) -> object:
    """Give a library a snapshot to read, unless comprehensions or free variables would add to it."""
    code, *scopes = trace.scopes
    is_plain = type(code) is CodeType and not code.co_freevars and code.co_name == trace.site.code.co_name
    if not is_plain or len(scopes) != 1 or not sites.in_library(trace.site):
        return opaque.call(trace, locals, (), {})
    cells = dict(zip(scopes[0].__code__.co_freevars, scopes[0].__closure__ or (), strict=True))
    names = (name for name in (*code.co_varnames, *code.co_cellvars) if name in cells)
    values = {name: structures.cell_contents(cells[name]) for name in names}
    snapshot = context.own(trace, {name: value for name, value in values.items() if value is not ABSENT})
    trace.outside.frozen.add(id(snapshot))
    return snapshot


@handler_for(collections.namedtuple)
def _namedtuple(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    if not constness.is_fixed(trace, (args, tuple(kwargs.values()))):
        return opaque.call(trace, collections.namedtuple, args, kwargs)
    if kwargs.get("module") is None:
        kwargs["module"] = trace.namespaces.get(trace.site.code.co_filename, {}).get("__name__", "__main__")
    named = {name: constness.expose(trace, value) for name, value in kwargs.items()}
    return context.own(trace, plainly(collections.namedtuple, *constness.expose(trace, args), **named))
