"""Searches for neighbours. A tree is a compiled object that never changes, and its queries have types."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from branchwise.core import operands
from branchwise.core.arguments import Args, Kwargs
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

_Queries: TypeAlias = dict[str, Callable[..., Result] | type]  # The types of their results.

_BUILD = Leaf(writes=(0, "data", "X"), returns=object)  # A tree keeps its points, and so sees later writes.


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


def _nearest(
    X: object = None,  # noqa: N803
    k: object = 1,
    return_distance: object = True,
    *rest: object,
    **options: object,
) -> Result:
    if type(X) is not Tensor or X.ndim != 2 or type(return_distance) is not bool:
        return object
    dims = (max(X.dims[0], -1), k if type(k) is int and k > 0 else -1)
    indices = Array(np.dtype(np.intp), dims)
    return several(Array(np.dtype(np.float64), dims), indices) if return_distance else indices


def _counts(*args: object, count_only: object = False, **options: object) -> Result:
    return vector(np.intp) if count_only is True else object


def _scipys(index_type: type) -> _Queries:
    """Describe a tree of SciPy's, by the type of the index that it gives for one point."""
    nearest = functools.partial(_neighbours, index_type)
    return {"query": nearest, "query_ball_point": object, "query_pairs": _pairs}


_TREES: dict[str, _Queries] = {
    "scipy.spatial.cKDTree": _scipys(int),
    "scipy.spatial.KDTree": _scipys(np.intp),
    "sklearn.neighbors.BallTree": {"query": _nearest, "query_radius": _counts},
    "sklearn.neighbors.KDTree": {"query": _nearest, "query_radius": _counts},
}
_QUERIES = {member for queries in _TREES.values() for member in queries}
_SEARCHES = "sklearn.metrics._pairwise_distances_reduction._argkmin"  # Its classes need no tree.


def _name_of(kind: type) -> str | None:
    homes = (name.rpartition(".") for name in _TREES)
    return next(("".join(at) for at in homes if getattr(sys.modules.get(at[0]), at[2], None) is kind), None)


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
        found = _name_of(function) if function.__name__.endswith("Tree") else None
        return Entry(function, found, _BUILD) if found else None
    elif isinstance(function, BOUND_METHODS):
        member, owner = getattr(function, "__name__", ""), function.__self__
        callee = functools.partial(_run, function)
        if member == "compute" and isinstance(owner, type) and owner.__module__ == _SEARCHES:
            return Entry(callee, f"sklearn.metrics.{owner.__name__}.compute", Leaf((), _nearest))
        name = (_name_of(type(owner)) or "") if member in _QUERIES else ""
    else:
        return None
    returns = _TREES.get(name, {}).get(member)
    return None if returns is None else Entry(callee, f"{name}.{member}", Leaf(writes=(), returns=returns))


def needs_a_run(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> bool:
    is_made_by_a_run = isinstance(entry.function, HostObject)
    return is_made_by_a_run or not constness.is_known(trace, (*args, *kwargs.values()))


def call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    return branches.split_arguments(trace, args, kwargs, functools.partial(_call, trace, entry))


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
