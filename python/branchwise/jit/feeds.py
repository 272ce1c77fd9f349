"""Declared inputs: their patterns for the warm call, and the same checks inside a trace or without one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise import _engine, numpy_api
from branchwise.base import nests
from branchwise.base.dtypes import RealArray
from branchwise.base.errors import FeedError
from branchwise.base.specs import TensorSpec, dims_of
from branchwise.core import operands, structures
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import operators
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer, running

Specs: TypeAlias = TensorSpec | Sequence["Specs"] | Mapping[Any, "Specs"]
Action: TypeAlias = Callable[[TensorSpec, object, str], object]  # On a spec, its value and their name.


def holds_spec(value: object) -> bool:
    """Whether a nest has a `TensorSpec` in it."""
    return any(isinstance(leaf, TensorSpec) for leaf in nests.flatten(value))


def checked_spec(spec: TensorSpec, value: object, name: str) -> TensorSpec:
    """Return `spec` under the parameter's name, if `value` is a spec too or can be fed to it."""
    if not isinstance(value, TensorSpec):
        feed(spec, value, name)
    return TensorSpec(spec.shape, spec.dtype, name)


def validate(nest: object) -> None:
    """Raise unless this is a spec, or a tuple, list or dict of them."""
    for leaf in nests.flatten(nest):
        if not isinstance(leaf, TensorSpec):
            raise TypeError(
                f"a signature holds TensorSpecs, or tuples, lists and dicts of them, not {leaf!r}"
            )


def map_specs(action: Action, nest: Any, value: Any, name: str) -> Any:
    """Return `value` with `action(spec, item, name)` in the place of each item that `nest` declares."""
    if isinstance(nest, TensorSpec):
        return action(nest, value, nest.name or name)
    trace = running.trace
    value = value if trace is None else trace.outside.contents(value)
    is_keyed = isinstance(nest, dict)
    parts = structures.take_apart(value) if isinstance(value, dict if is_keyed else (tuple, list)) else None
    if parts is None or len(value) != len(nest) or (is_keyed and set(value) != set(nest)):
        wanted = f"a dict with the keys {list(nest)}" if is_keyed else f"a sequence of {len(nest)} items"
        given = type(value).__name__
        if parts is not None:
            given = str(list(value)) if is_keyed else f"{len(value)} items"
        raise FeedError(f"input '{name}' must be {wanted}, but got {given}")
    blueprint, items = parts
    specs = [nest[key] for key in blueprint.keys] if is_keyed else nest
    names = [structures.child_name(name, blueprint, at) for at in range(len(items))]
    result = structures.put_together(
        blueprint, [map_specs(action, *row) for row in zip(specs, items, names, strict=True)]
    )
    if trace is not None and blueprint.is_mutable:
        trace.register(result)
    return result


def feed(spec: TensorSpec, value: object, name: str) -> Any:
    """Check and cast one input: at once outside a trace, and by ops inside one."""
    trace = running.trace
    if trace is None:
        array = _engine.cast_feed(value, name, spec.dtype, dims_of(spec))
        return array if spec.shape else array[()]
    return branches.split(trace, value, lambda option: _feed_traced(trace, spec, option, name))


def _feed_traced(trace: Tracer, spec: TensorSpec, value: object, name: str) -> Any:
    if (
        type(value) is Foreign
        and isinstance(value.real, np.ndarray)
        and not _engine.is_plain_array(value.real)
    ):
        _engine.cast_feed(value.real, name, spec.dtype, dims_of(spec))  # Raises, as outside a trace.
    if type(value) is Foreign and not hasattr(value.real, "__array__"):
        value = value.converted("__dlpack__")
    tensor: Any = numpy_api.as_tensor(operators.for_numpy(trace, value))
    if tensor.ndim != len(spec.shape):
        raise FeedError(f"input '{name}' must have rank {len(spec.shape)}, but has rank {tensor.ndim}")
    for axis, (size, wanted) in enumerate(zip(tensor.shape, spec.shape, strict=True)):
        if wanted is not None:
            message = "input '{}' must have size {} on axis {}, but has size {}"
            operands.check(size == wanted, FeedError, message, name, wanted, axis, size)
    if tensor.dtype == spec.dtype:
        return tensor
    if tensor.dtype.kind == "c" and spec.dtype.kind != "c":
        raise FeedError(f"input '{name}' of dtype {tensor.dtype} cannot be cast to {spec.dtype}")
    result = tensor.astype(spec.dtype)
    if not np.can_cast(tensor.dtype, spec.dtype) and (survives := _survives(tensor, result)) is not None:
        operands.check(survives.all(), FeedError, complaint, name, spec, tensor)
    return result


def _survives(tensor: RealArray, result: RealArray) -> Any:
    if tensor.dtype.kind == "c":
        return _survives(tensor.real, result.real) & _survives(tensor.imag, result.imag)
    if result.dtype.kind in "fc":
        is_small = tensor.dtype.kind != "f" and result.dtype != np.float16
        return None if is_small else np.isinf(tensor) | ~np.isinf(result)
    if result.dtype.kind == "b" or tensor.dtype.kind != "f":
        return result == tensor
    limits, tensor = np.iinfo(result.dtype), tensor.astype(np.float64)
    return (np.floor(tensor) == tensor) & (tensor >= float(limits.min)) & (tensor < float(limits.max + 1))


def complaint(name: str, spec: TensorSpec, value: object) -> str:
    """Ask the engine which element it cannot cast."""
    try:
        _engine.cast_feed(value, name, spec.dtype, dims_of(spec))
    except FeedError as error:
        return str(error)
    return f"input '{name}' cannot be cast to {spec.dtype}"
