"""SciPy's k-d trees: compiled objects that never change, and whose queries give typed results."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core import operands
from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.host_objects import HostObject
from branchwise.core.structures import BOUND_METHODS
from branchwise.core.tensor import Tensor
from branchwise.polyfills import iterables
from branchwise.trace.compiled import typed_calls
from branchwise.trace.compiled.results import Array, Result, several, vector
from branchwise.trace.compiled.table import Entry, Leaf
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer

# With the type of the index that each gives for one point.
_CLASSES = {"scipy.spatial.cKDTree": int, "scipy.spatial.KDTree": np.intp}
_QUERIES = ("query", "query_ball_point", "query_pairs")
_BUILD = Leaf(writes=(0, "data"), returns=object)  # A tree keeps its points, and so sees later writes.


def _name_of(kind: object) -> str | None:
    home = sys.modules.get("scipy.spatial")
    return next((name for name in _CLASSES if getattr(home, name.rpartition(".")[2], home) is kind), None)


def _neighbours(index_type: type, x: object, k: object = 1, *rest: object, **options: object) -> Result:
    if type(x) is not Tensor or not x.ndim or type(k) is not int or k < 1:
        return object
    dims = tuple(max(size, -1) for size in x.dims[:-1]) + (k,) * (k > 1)
    if not dims:
        return several(float, index_type)
    return several(Array(np.dtype(np.float64), dims), Array(np.dtype(np.intp), dims))


def _pairs(*args: object, output_type: object = None, **options: object) -> Result:
    is_array = type(output_type) is str and output_type == "ndarray"
    return Array(np.dtype(np.intp), (-1, 2)) if is_array else object


def _as_indices(function: Callable[..., Any], /, *args: object, **kwargs: object) -> object:
    return np.array(function(*args, **kwargs), np.intp)


def _run(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*args, **kwargs)


def entry_of(function: Any) -> Entry | None:
    """Return the entry of a tree's class, or of a query of a real tree or of one that a run makes."""
    callee: Any
    if type(function) is HostObject:
        name, member, callee = function.origin.maker, function.origin.attribute, function
    elif isinstance(function, type):
        found = _name_of(function) if function.__name__.endswith("KDTree") else None
        return Entry(function, found, _BUILD) if found else None
    elif isinstance(function, BOUND_METHODS):
        member = getattr(function, "__name__", "")
        name = (_name_of(type(function.__self__)) or "") if member in _QUERIES else ""
        callee = functools.partial(_run, function)
    else:
        return None
    if name not in _CLASSES or member not in _QUERIES:
        return None
    types = {"query": functools.partial(_neighbours, _CLASSES[name]), "query_pairs": _pairs}
    return Entry(callee, f"{name}.{member}", Leaf(writes=(), returns=types.get(member, object)))


def needs_a_run(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> bool:
    is_made_by_a_run = isinstance(entry.function, HostObject)
    return is_made_by_a_run or not constness.is_known(trace, (*args, *kwargs.values()))


def call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    def run(*values: object) -> object:
        return _call(trace, entry, *unflatten(kwargs, values))

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    """A list or a set of indices comes from the host as an array, and the graph builds it again."""
    member = entry.name.rpartition(".")[2]
    if member == "query_pairs" and len(args) < 4 and kwargs.get("output_type", "set") == "set":
        pairs = typed_calls.call(trace, entry, args, {**kwargs, "output_type": "ndarray"})
        return trace.call(iterables.set_of_pairs, (pairs,), {})
    is_one_point = bool(args) and getattr(operands.lift(args[0]), "ndim", None) == 1
    if member == "query_ball_point" and is_one_point and len(args) < 7 and "return_length" not in kwargs:
        listing = Entry(_as_indices, entry.name, Leaf(writes=(), returns=vector(np.intp)))
        indices = typed_calls.call(trace, listing, (entry.function, *args), kwargs)
        return trace.call(iterables.to_list, (indices,), {})
    return typed_calls.call(trace, entry, args, kwargs)
