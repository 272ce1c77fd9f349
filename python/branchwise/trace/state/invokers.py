"""Makes host calls from synthetic frames, so that a logger or a warning finds the user's line."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, TracebackType

from branchwise.core import sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.trace.state.tracer import Tracer

Invoker = Callable[[Callable[..., object], Args, Kwargs], object]


# On one line, which is therefore the line of every instruction.
_INVOKE = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


def invoker(trace: Tracer, stacklevel: int) -> Invoker:
    """Return a function that makes a call as if from the current line, or from one of its callers."""
    # The calls that plain Python would have frames for.
    chain = [site for site in trace.site.chain() if not sites.is_ours(site.code.co_filename)] or [trace.site]
    if stacklevel > len(chain):
        return functools.partial(_from_callers_frame, stacklevel - len(chain))
    site = chain[max(stacklevel, 1) - 1]
    code = site.code
    synthetic = _INVOKE.replace(
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=sites.line_of(site),
    )
    return FunctionType(synthetic, trace.namespaces.get(code.co_filename, {}))


def _from_callers_frame(levels: int, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    """Call a function that takes `stacklevel`, for a frame above the decorated function's."""
    frame, ours = sys._getframe(), 1
    while frame.f_back is not None and sites.is_ours(frame.f_back.f_code.co_filename):
        frame, ours = frame.f_back, ours + 1
    return function(*args, **kwargs, stacklevel=ours + levels)


def callees_part(error: BaseException) -> TracebackType | None:
    """Return an error's traceback without our frames, or the synthetic ones for the user's, at its start."""
    traceback = error.__traceback__
    while traceback is not None and _is_ours(traceback.tb_frame.f_code):
        traceback = traceback.tb_next
    return traceback


def _is_ours(code: CodeType) -> bool:
    is_invoker = code.co_varnames == _INVOKE.co_varnames and code.co_code == _INVOKE.co_code
    return is_invoker or sites.is_ours(code.co_filename) or sites.is_synthetic(code)
