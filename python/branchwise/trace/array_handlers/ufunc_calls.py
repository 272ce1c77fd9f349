"""Ufuncs that have no rule: SciPy's, Numba's and any other library's."""

from __future__ import annotations

from typing import Any

import numpy as np

from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.numbers import is_number, type_of
from branchwise.core.registry import handler_for_family
from branchwise.numpy_api.arithmetic import foreign
from branchwise.numpy_api.common import as_tensor, foreign_loops
from branchwise.trace.interpreter import numpy_calls, opaque
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer


def _has_loops(function: object) -> bool:
    is_candidate = type(function) is np.ufunc or type(function) is type(np.add.outer)
    return is_candidate and foreign.rule_for(function) is not None


@handler_for_family(_has_loops)
def _call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    is_pure = foreign_loops.home_of(getattr(function, "__self__", function)) is not None
    if is_pure and constness.is_known(trace, (*args, *kwargs.values())):
        return opaque.call(trace, function, args, kwargs)
    rule = foreign.rule_for(function)
    assert rule is not None
    return numpy_calls.call(trace, function, rule, args, kwargs)


def _is_numbas(function: Any) -> bool:
    kind = type(function)
    if kind.__name__ not in ("DUFunc", "GUFunc") or not kind.__module__.startswith("numba."):
        return False
    return not getattr(function, "is_dynamic", False)


@handler_for_family(_is_numbas)
def _call_numbas(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Numba wraps a ufunc, to which it may add a loop when it first meets some dtypes."""

    def rule(*values: Any, **options: object) -> object:
        if function.signature is None and len(values) >= function.nin:
            plainly(function, *_without_elements(values[: function.nin]))
        return foreign.call(function.ufunc, *values, **options)

    return numpy_calls.call(trace, function, rule, args, kwargs)


def _without_elements(inputs: Args) -> list[object]:
    """Return arguments that choose the same loop, and give it nothing to do."""
    keeps_numbers = not all(map(is_number, inputs))
    return [
        type_of(item)() if keeps_numbers and is_number(item) else np.empty(0, as_tensor(item).dtype)
        for item in inputs
    ]
