"""`joblib.Parallel` with one job, which is a plain loop behind clocks, locks and generators."""

from __future__ import annotations

import types
from typing import Any

from branchwise.core.arguments import Args, Kwargs
from branchwise.core.registry import handler_for_family
from branchwise.polyfills import iterables
from branchwise.trace.interpreter import calls
from branchwise.trace.state.tracer import Tracer

# The attributes of a `Parallel` that calls its tasks one by one, prints nothing and returns a list.
_PLAIN = {"n_jobs": 1, "batch_size": "auto", "verbose": 0, "return_generator": False}


def _is_parallel_call(function: object) -> bool:
    is_call = type(function) is types.FunctionType and function.__qualname__ == "Parallel.__call__"
    return is_call and function.__module__ == "joblib.parallel"


def _is_plain_loop(trace: Tracer, parallel: object) -> bool:
    found = {name: trace.get_attribute(parallel, name) for name in _PLAIN}
    if not all(type(value) in (bool, int, str) for value in found.values()) or found != _PLAIN:
        return False
    return type(trace.get_attribute(parallel, "_backend")).__module__ == "joblib._parallel_backends"


@handler_for_family(_is_parallel_call)
def _call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    if len(args) == 2 and not kwargs and _is_plain_loop(trace, args[0]):
        return trace.call(iterables.call_each, args[1:], {})
    return calls.call_function(trace, function, args, kwargs)
