"""The parts of SciPy that choose which function to call. The choice is made while tracing."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np

from branchwise.core import context, operands
from branchwise.core.arguments import Args, Kwargs, call_flat
from branchwise.core.context import CALLBACK_FIX, plainly, refuse
from branchwise.core.registry import handler_for_family
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, iteration
from branchwise.trace.state.tracer import Tracer

_FFT_DOMAINS = ("numpy.scipy.fft", "numpy.scipy", "numpy")
_FINDERS = {"get_blas_funcs": "scipy.linalg.blas", "get_lapack_funcs": "scipy.linalg.lapack"}


def _is_fft_multimethod(function: Any) -> bool:
    kind = type(function)
    return kind.__name__ == "_Function" and kind.__module__ == "uarray" and function.domain == _FFT_DOMAINS[0]


def _has_only_scipys_backend() -> bool:
    shared, local, _ = sys.modules["scipy._lib._uarray._uarray"].get_state()._pickle()
    default = shared.get(_FFT_DOMAINS[0])
    if not default or default[0][0] is not sys.modules["scipy.fft._backend"]._ScipyBackend or default[1]:
        return False
    return not local or not any(any(local.get(domain, ())) for domain in _FFT_DOMAINS)


@handler_for_family(_is_fft_multimethod)
def _call_fft_backend(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    trace.outside.guard_by_repeating(_has_only_scipys_backend, "the backend of scipy.fft")
    if not _has_only_scipys_backend():
        raise refuse("a graph can call `scipy.fft` only with SciPy's own backend.", CALLBACK_FIX)
    homes = (sys.modules[f"scipy.fft._{part}_backend"] for part in ("basic", "realtransforms", "fftlog"))
    name = function.__name__
    return trace.call(next(getattr(home, name) for home in homes if hasattr(home, name)), args, kwargs)


def _is_finder(function: object) -> bool:
    if type(function) is not types.FunctionType or function.__name__ not in _FINDERS:
        return False
    return getattr(sys.modules.get(_FINDERS[function.__name__]), function.__name__, None) is function


@handler_for_family(_is_finder)
def _find_routines(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Only the arrays' dtypes count. Their order chooses between two libraries, of which SciPy has one."""

    def find(names: object, arrays: object = (), *rest: object, **options: object) -> object:
        def with_arrays(*given: object) -> object:
            examples = [np.empty(0, x.dtype) if type(x) is Tensor else x for x in map(operands.lift, given)]
            if not constness.is_fixed(trace, (names, rest, tuple(options.values()))):
                raise refuse(f"`{function.__name__}` needs names and a dtype that are known while tracing.")
            found = plainly(function, constness.expose(trace, names), examples, *rest, **options)
            return context.own(trace, list(found)) if type(found) is list else found

        items = iteration.fixed_items(trace, arrays, f"`{function.__name__}`")
        return branches.split_all(trace, items, with_arrays)

    def run(*values: object) -> object:
        return plainly(call_flat, find, kwargs, values)

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _is_compatible_solve(function: object) -> bool:
    is_solve = type(function) is types.FunctionType and function.__name__ == "solve"
    return is_solve and function.__module__.endswith("array_api_compat.numpy.linalg")


@handler_for_family(_is_compatible_solve)
def _solve(trace: Tracer, function: object, args: Args, kwargs: Kwargs) -> object:
    """It picks NumPy's loop for a vector or for a matrix, as `np.linalg.solve` has done since NumPy 2.0."""
    return trace.call(np.linalg.solve, args, kwargs)
