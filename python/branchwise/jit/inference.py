"""Finds what a call would return without running it, for the symbolic tensors of functional models."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from branchwise._engine import Pattern
from branchwise.base import nests, public
from branchwise.base.specs import TensorSpec
from branchwise.core import operands, scalar_schemas, sites
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.hints import Hints
from branchwise.core.tensor import Tensor
from branchwise.trace.boundary import attempts, padding
from branchwise.trace.state.tracer import Tracer

_node_numbers = itertools.count()


def trace_on(arguments: Sequence[object], body: Callable[..., object]) -> attempts.Traced:
    """Trace `body(trace, *arguments)`, in which specs stand for tensors. Raise if every run would."""
    returned = False

    def program(trace: Tracer) -> tuple[Pattern, Callable[[], object]]:
        described = [
            trace.outside.describe(value, position, f"args[{position}]", is_argument=True)
            for position, value in enumerate(arguments)
        ]

        def run() -> object:
            nonlocal returned
            result = body(trace, *(value for _, value in described))
            returned = True
            return result

        return ("call", [pattern for pattern, _ in described], (), []), run

    traced = attempts.trace_program(program, sites.of_caller(), Hints(lambda *_: False))
    if not returned:
        site, error = traced.deferred_errors[-1]
        raise error.with_traceback(sites.traceback_of(site))
    return traced


def result_specs(function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]) -> Any:
    """Return the function's result with a spec for each tensor. Specs stand for tensors in the arguments."""
    found = []

    def body(trace: Tracer, args: Args, kwargs: Kwargs) -> None:
        result = padding.apply_policy(trace, "pad", trace.call(function, args, kwargs))
        found.append(nests.map_leaves(_spec_of, result))

    trace_on((tuple(args), kwargs), body)
    return found[-1]


def _spec_of(leaf: object) -> TensorSpec | None:
    leaf = operands.lift(leaf)
    if isinstance(leaf, Tensor):
        return TensorSpec([size if size >= 0 else None for size in leaf.dims], leaf.dtype)
    if scalar := scalar_schemas.scalar_schema(leaf):
        return TensorSpec((), scalar.dtype)
    if leaf is not None:
        raise TypeError(f"a model's results are tensors, or tuples, lists and dicts of them, not {leaf!r}")
    return None


class Node:
    """One recorded call. Its arguments come from nodes with lower numbers."""

    def __init__(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self.number = next(_node_numbers)
        self.function = function
        # A copy, since lists may change later.
        self.args, self.kwargs = nests.map_leaves(lambda leaf: leaf, (args, kwargs))


def record(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    """Note a call on symbolic tensors, and return symbolic tensors for its results."""
    node = Node(function, args, kwargs)
    declared = nests.map_leaves(
        lambda leaf: leaf.spec if isinstance(leaf, SymbolicTensor) else leaf, (args, kwargs)
    )
    specs = result_specs(function, *declared)
    leaves = enumerate(nests.flatten(specs))
    return nests.pack(specs, (spec and SymbolicTensor(spec, node, position) for position, spec in leaves))


def nodes_behind(outputs: object) -> list[Node]:
    """Return the calls that lead to the symbolic tensors in a nest, in the order in which they were made."""
    found: set[Node] = set()
    pending = nests.flatten(outputs)
    while pending:
        leaf = pending.pop()
        if isinstance(leaf, SymbolicTensor) and leaf.node is not None and leaf.node not in found:
            found.add(leaf.node)
            pending += nests.flatten((leaf.node.args, leaf.node.kwargs))
    return sorted(found, key=lambda node: node.number)


def _item(tensor: Any, key: object) -> Any:
    return tensor[key]


def _attribute(tensor: object, name: str) -> Any:
    return getattr(tensor, name)


def _method(tensor: object, name: str, /, *args: object, **kwargs: object) -> Any:
    return getattr(tensor, name)(*args, **kwargs)


class SymbolicTensor(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor of a functional model that is being put together. It has a shape and a dtype, but no data.

    Layers, `bw.nn`, NumPy's functions, operators, methods and indexing work on it.
    """

    def __init__(self, spec: TensorSpec, node: Node | None = None, position: int = 0) -> None:
        self.spec = spec
        self.node = node  # `None` for an input.
        self.position = position  # Among the leaves of the node's result.
        self.shape, self.dtype, self.ndim, self.name = spec.shape, spec.dtype, len(spec.shape), spec.name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> Any:
        if "out" in kwargs:
            raise TypeError("a symbolic tensor cannot be changed in place")
        return record(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Args, kwargs: Kwargs
    ) -> Any:
        return record(function, args, kwargs)

    def __getitem__(self, key: object) -> Any:
        return record(_item, (self, key), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'SymbolicTensor' object has no attribute '{name}'")
        if not callable(getattr(np.ndarray, name)):
            return record(_attribute, (self, name), {})
        return lambda *args, **kwargs: record(_method, (self, name, *args), kwargs)

    def _rebind(self, other: object) -> Any:
        return NotImplemented  # So that `x += y` means `x = x + y`.

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _rebind

    def _needs_data(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self!r} has no data. Put code that needs its value in the `call` of a Layer.")

    __bool__ = __iter__ = __array__ = _needs_data
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"SymbolicTensor({self.shape}, '{self.dtype}'{name})"


public.name_helpers(
    Node=Node, SymbolicTensor=SymbolicTensor, get_attribute=_attribute, get_item=_item, call_method=_method
)
