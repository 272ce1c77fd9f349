"""SciPy's k-d trees: compiled objects that never change, and whose `query` gives arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.host_objects import HostObject
from branchwise.core.structures import BOUND_METHODS
from branchwise.core.tensor import Tensor
from branchwise.trace.compiled import typed_calls
from branchwise.trace.compiled.results import Array, Result, several
from branchwise.trace.compiled.table import Entry, Leaf
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer

# With the type of the index that each gives for one point.
_CLASSES = {"scipy.spatial.cKDTree": int, "scipy.spatial.KDTree": np.intp}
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


def _run(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return function(*args, **kwargs)


def entry_of(function: Any) -> Entry | None:
    """Return the entry of a tree's class, or of the `query` of a real tree or of one that a run makes."""
    callee: Any
    if type(function) is HostObject:
        name, member, callee = function.origin.maker, function.origin.attribute, function
    elif isinstance(function, type):
        found = _name_of(function) if function.__name__.endswith("KDTree") else None
        return Entry(function, found, _BUILD) if found else None
    elif isinstance(function, BOUND_METHODS):
        member = getattr(function, "__name__", "")
        name = (_name_of(type(function.__self__)) or "") if member == "query" else ""
        callee = functools.partial(_run, function)
    else:
        return None
    if name not in _CLASSES or member != "query":
        return None
    leaf = Leaf(writes=(), returns=functools.partial(_neighbours, _CLASSES[name]))
    return Entry(callee, f"{name}.query", leaf)


def needs_a_run(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> bool:
    is_made_by_a_run = isinstance(entry.function, HostObject)
    return is_made_by_a_run or not constness.is_known(trace, (*args, *kwargs.values()))


def call(trace: Tracer, entry: Entry, args: Args, kwargs: Kwargs) -> object:
    def run(*values: object) -> object:
        return typed_calls.call(trace, entry, *unflatten(kwargs, values))

    return branches.split_all(trace, (*args, *kwargs.values()), run)
