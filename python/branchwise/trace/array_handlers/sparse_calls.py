"""The two steps at which `scipy.sparse` saves memory, and which a graph cannot take as they stand."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from branchwise.core import numbers, operands, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.registry import handler_for_family
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import calls
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Tracer


def _is_scipys(function: object, name: str) -> bool:
    is_named = type(function) is types.FunctionType and function.__name__ == name
    return is_named and purity.package_of(function) == "scipy"


@handler_for_family(lambda function: _is_scipys(function, "get_index_dtype"))
def _index_dtype(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Settle on int32 where only a run could tell. Otherwise all that follows is traced for both dtypes."""

    def settle(*given: object) -> object:
        dtype = calls.call_function(trace, function, given, kwargs)
        if type(dtype) is not Choice:
            return dtype
        message = "this sparse matrix needs indices of 64 bits. Give it a shape that is known while tracing."
        operands.require(numbers.boolean(dtype.flag_of(np.int32)), message)
        return np.int32

    def for_each_dtype(arrays: object) -> object:
        if type(arrays) is not tuple:
            return settle(arrays, *args[1:])
        return branches.split_all(trace, arrays, lambda *each: settle(each, *args[1:]))

    return branches.split(trace, args[0], for_each_dtype) if args else settle()


@handler_for_family(lambda function: _is_scipys(function, "_prune_array"))
def _prune(trace: Tracer, function: Any, args: Args, kwargs: Kwargs) -> object:
    """Copy a view that is a small part of its array, as SciPy does, unless only a library holds it."""

    def prune(view: object) -> object:
        if type(view) is not Tensor or view.storage is None or view.packing:
            return view
        if view.storage.born and sites.in_library(view.storage.life.site):
            return view
        is_small = view.size < Tensor.over(trace, view.storage).size // 2
        return branches.cond(trace, trace.truth(is_small), view.copy, lambda: view)

    return branches.split(trace, args[0], prune)
