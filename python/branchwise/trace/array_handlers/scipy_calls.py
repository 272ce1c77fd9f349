"""Calls of the functions that `scipy_api` restates."""

from __future__ import annotations

import inspect
from typing import Any

from branchwise import scipy_api
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.registry import handler_for_family
from branchwise.core.schemas import Mode
from branchwise.scipy_api import covariances
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import calls
from branchwise.trace.state.tracer import Tracer


@handler_for_family(lambda function: scipy_api.restatement_of(function) is not None)
def _call(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    restatement: Any = scipy_api.restatement_of(function)
    try:
        inspect.signature(restatement).bind(*args, **kwargs)
    except TypeError:
        return calls.call_function(trace, function, args, kwargs)

    def run(args: Args, kwargs: Kwargs) -> object:
        result = trace.call(restatement, args, kwargs)
        return calls.call_function(trace, function, args, kwargs) if result is NotImplemented else result

    return branches.split_arguments(trace, args, kwargs, run, Mode.LOOSE)


@handler_for_family(covariances.is_decomposing)
def _decompose_covariance(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> None:
    if not trace.derivative_order:
        calls.call_function(trace, function, args, kwargs)
        return

    def initialize(*args: object, **kwargs: object) -> None:
        calls.call_function(trace, function, args, kwargs)

    trace.call(covariances.decompose, (initialize, *args), kwargs)
