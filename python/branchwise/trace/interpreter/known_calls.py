"""Evaluates the pure functions of a converted library whole, where all their arguments are known.

That gives the library's own bits, and is quicker than tracing it.
"""

from __future__ import annotations

import functools
import os
import pickle
import sys
import types
from typing import Any

import numpy as np

from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import CALLBACK_FIX, refuse
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, Choice, Symbolic, alternatives
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches, landing, loops
from branchwise.trace.interpreter import opaque
from branchwise.trace.objects import constness
from branchwise.trace.state import pure_functions, purity
from branchwise.trace.state.tracer import Tracer


def evaluate(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Return the result of a call, or `ABSENT` if it must be traced."""
    if not purity.may_evaluate(function, args, kwargs):
        return ABSENT
    given = (*args, *kwargs.values())
    if Choice in map(type, given) and all(constness.is_fixed(trace, tuple(alternatives(x))) for x in given):
        action = functools.partial(trace.call, function)
        return branches.split_arguments(trace, args, kwargs, action, Mode.LOOSE)
    owner = function.__self__ if type(function) is types.MethodType else function
    own_parts = () if trace.outside.is_outside(owner) else (owner,)
    values = constness.walk(trace, (own_parts, args, tuple(kwargs.values())))
    if not all(_is_known(trace, value) for value in values):
        return ABSENT
    if _holds_arrays(trace, (args, tuple(kwargs.values()))):
        return ABSENT
    with loops.Checkpoint(trace) as checkpoint, _SharedStream() as stream:
        try:
            result = landing.closed(trace, lambda: opaque.call(trace, function, args, kwargs))
        except Exception as error:  # A callback may give a traced value, which the library cannot take.
            is_refused = isinstance(error, TraceError) or trace.refusal is not checkpoint.refusal
            if not is_refused or not checkpoint.restore():
                raise
            return ABSENT
        is_unfit = trace.refusal is not checkpoint.refusal or stream.has_moved() or stream.has_rival(result)
        if is_unfit and checkpoint.restore():
            return ABSENT
    landing.resume(trace)
    return result


class _SharedStream:
    """NumPy's global generator, which an evaluated call must leave as it was. Some integrate by sampling."""

    def __enter__(self) -> _SharedStream:
        self.generator = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
        self.state = self._state()
        return self

    def __exit__(self, *_: object) -> None:
        if self.generator is not None and self.has_moved():
            self.generator.set_state(self.state)

    def _state(self) -> object:
        return self.generator and self.generator.get_state(legacy=False)

    def has_moved(self) -> bool:
        return pickle.dumps(self._state()) != pickle.dumps(self.state)

    def has_rival(self, result: Any) -> bool:
        """Whether a result has a generator of its own, which each call would have to seed again."""
        has_one = isinstance(getattr(type(result), "random_state", None), property)
        return has_one and result.random_state is not self.generator


def _holds_arrays(trace: Tracer, values: object) -> bool:
    """Whether these are or hold real arrays, which a method may get only as parts of its own object."""
    return any(isinstance(value, np.ndarray) for value in constness.walk(trace, values))


def _is_known(trace: Tracer, value: object) -> bool:
    if type(value) is Tensor:
        return value.known() is not None
    if isinstance(value, np.ndarray):  # If an evaluated call made it, it may have been written since.
        tensor = trace.outside.as_made(value)
        known = tensor.known() if type(tensor) is Tensor else None
        return known is not None and bool(known.tobytes() == value.tobytes())
    if isinstance(value, Symbolic):
        return False
    return not (trace.outside.is_outside(value) and purity.is_unlisted_instance(value))


def check_solver(trace: Tracer, function: types.FunctionType) -> None:
    """Refuse a search that could not be evaluated, where tracing its steps would mislead."""
    is_minimizer = purity.is_solver(function, pure_functions.MINIMIZERS)
    if not is_minimizer and not purity.is_solver(function, pure_functions.BRACKETING):
        return
    name = f"`scipy.optimize.{function.__name__}`"
    if trace.derivative_order:
        raise refuse(
            f"the derivative of the steps of {name} is not that of its answer.",
            "Wrap that step in `bw.custom_gradient`, or call it outside the differentiated function.",
        )
    # Whoever calls a minimizer knows its tolerance. Whoever calls a library expects all the digits.
    codes = sites.innermost(trace.site).code, function.__code__
    callers_folder, own_folder = (code.co_filename.rpartition(os.sep)[0] for code in codes)
    is_hidden = sites.in_library(trace.site) and callers_folder != own_folder
    if is_minimizer and is_hidden:
        raise refuse(
            f"this searches with {name}, so a graph's rounding would change half of the answer's digits.",
            CALLBACK_FIX,
        )
