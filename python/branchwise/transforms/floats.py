"""Finds the floats in nests of traced values, and puts other values of the graph in their place."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from branchwise import _engine
from branchwise._engine import Value
from branchwise.core import flags, numbers, operands, structures
from branchwise.core.context import refuse
from branchwise.core.host_objects import HostObject
from branchwise.core.numbers import Number
from branchwise.core.schemas import Run
from branchwise.core.symbolic import ABSENT, Choice, Member, Mismatch, Symbolic, Text
from branchwise.core.tensor import Tensor, type_name
from branchwise.polyfills import StandIn
from branchwise.trace.objects import constness, lookups
from branchwise.trace.objects.iterators import Range
from branchwise.trace.state.array_likes import Strings
from branchwise.trace.state.tracer import Tracer

_Keys: TypeAlias = tuple[Hashable, ...]

_ARRAYS = (Tensor, np.ndarray, np.generic, _engine.VariableBase)


def take_apart(trace: Tracer, value: object) -> tuple[structures.Blueprint, tuple[Any, ...]] | None:
    """Return a nest's blueprint and items, or `None` for a leaf."""
    kind = type(value)
    if kind in (tuple, list) or kind in structures.DICTS or structures.is_namedtuple(value):
        return structures.take_apart(trace.outside.contents(value))
    parts = structures.take_apart(value) if structures.is_dataclass_instance(value) else None
    return parts and (parts[0], tuple(lookups.get_own(trace, value, name) for name in parts[0].keys))


def map_leaves(trace: Tracer, function: Callable[[Any], Any], nest: object) -> Any:
    """Return a new nest of the same structure, with `function(leaf)` for each leaf."""
    nest = flags.narrow(trace, nest)
    if nest is ABSENT:
        return nest
    if type(nest) is Mismatch:
        raise nest.error()
    if type(nest) is Member:
        raise nest.refusal("a derivative")
    if type(nest) is Run:
        raise refuse(
            "a list of run-time length cannot be an argument or a result of a differentiated function.",
            "Use `np.stack` of it.",
        )
    if type(nest) is Choice:
        return Choice([(flag, map_leaves(trace, function, option)) for flag, option in nest.options])
    parts = take_apart(trace, nest)
    if parts is None:
        return function(nest)
    made = structures.put_together(parts[0], [map_leaves(trace, function, item) for item in parts[1]])
    if parts[0].is_mutable:
        trace.register(made)
    return made


def leaves_of(trace: Tracer, nest: object) -> list[Any]:
    """Return the leaves, in the order of `map_leaves`."""
    found: list[Any] = []
    map_leaves(trace, found.append, nest)
    return found


def leaves_like(
    trace: Tracer, nest: object, model: object, counts: Callable[[Any], bool] = lambda _: True
) -> list[Any] | None:
    """Return the leaves that count, in the order of those of `model`, whose dicts may have another order.

    Return `None` if the keys or the numbers of leaves differ.
    """
    given, wanted = ([pair for pair in _keyed(trace, each) if counts(pair[1])] for each in (nest, model))
    if collections.Counter(keys for keys, _ in given) != collections.Counter(keys for keys, _ in wanted):
        return None
    groups = collections.defaultdict(list)
    for keys, leaf in reversed(given):
        groups[keys].append(leaf)
    return [groups[keys].pop() for keys, _ in wanted]


def _keyed(trace: Tracer, nest: object, keys: _Keys = ()) -> Iterator[tuple[_Keys, Any]]:
    """Yield the leaves, each with its keys in the dicts around it."""
    nest = flags.narrow(trace, nest)
    if type(nest) is Choice:
        for _, option in nest.options:
            yield from _keyed(trace, option, keys)
    elif (parts := take_apart(trace, nest)) is None:
        yield from ((keys, leaf) for leaf in leaves_of(trace, nest))
    else:
        for at, item in enumerate(parts[1]):
            yield from _keyed(trace, item, (*keys, parts[0].keys[at]) if isinstance(nest, dict) else keys)


def is_float(leaf: object) -> bool:
    """Whether a leaf holds floats or complex numbers, and so could have a gradient."""
    if isinstance(leaf, (Number, _ARRAYS)):
        return bool(leaf.dtype.kind in "fc")  # type: ignore[union-attr]
    return type(leaf) in (float, complex)


def refuse_hidden(trace: Tracer, result: object, has_effects: bool = False) -> None:
    """Refuse a result that may have floats in a leaf which is not one. They would get no derivative.

    With `has_effects`, the function may have put them in an object from outside.
    """
    for leaf in leaves_of(trace, result):
        if type(leaf) is HostObject:
            raise refuse(
                f"this result comes from `{leaf.origin.maker}`, which runs in Python and has no gradient.",
                "Make that step a `bw.callback` in a `bw.custom_gradient` function. "
                "To return it with no derivative, pass `has_aux=True`.",
                site=getattr(leaf.handle, "site", None),
            )
        if not is_float(leaf) and _may_hold_floats(trace, leaf, has_effects):
            raise refuse(
                f"the result holds {structures.kind_of(leaf)}, and floats in that would get no derivative.",
                "Return arrays and numbers, alone or in tuples, lists, dicts and dataclasses. "
                "To return it with no derivative, pass `has_aux=True`.",
            )


def _may_hold_floats(trace: Tracer, leaf: object, has_effects: bool) -> bool:
    for part in constness.walk(trace, leaf, guards=False):
        if type(part) in (Text, Range, Strings) or isinstance(part, enum.Enum) or whole_type_name(part):
            continue
        if is_float(part) or isinstance(part, (Symbolic, StandIn, Iterator)):
            return True
        has_parts = isinstance(part, structures.MUTABLE_CONTAINERS) or structures.take_apart(part) is not None
        if has_parts and has_effects and trace.outside.is_outside(part):
            return True
        if not has_parts and constness.holds_own_state(trace, part):
            return True
    return False


def is_complex(leaf: object) -> bool:
    """Whether a leaf holds complex numbers."""
    if isinstance(leaf, (Number, _ARRAYS)):
        return bool(leaf.dtype.kind == "c")  # type: ignore[union-attr]
    return type(leaf) is complex


def whole_type_name(leaf: object) -> str | None:
    """Return the type of a leaf that holds integers or bools, and `None` for any other."""
    if numbers.is_number(leaf):
        kind = numbers.type_of(leaf)
        return None if kind in (float, complex) else kind.__name__
    if isinstance(leaf, _ARRAYS):
        dtype = leaf.dtype  # type: ignore[union-attr]
        return dtype.name if dtype.kind in "biu" else None
    return None


def value_of(trace: Tracer, leaf: object) -> Value:
    """Return a tensor's or a number's contents, as a value that later writes do not change."""
    if numbers.is_number(leaf):
        return numbers.value_of(trace, leaf)
    tensor = operands.constant(leaf) if isinstance(leaf, np.generic) else operands.lift(leaf)
    snapshot: Value = trace.emit("snapshot", (tensor.value,))
    return snapshot


def like(leaf: object, value: Value) -> object:
    """Wrap a value as the same kind of thing as `leaf`: a Python number, a NumPy scalar or a new array."""
    if numbers.is_number(leaf):
        return numbers.number(value)
    is_scalar = isinstance(leaf, np.generic) or (type(leaf) is Tensor and not leaf.is_array)
    return Tensor(value) if is_scalar else Tensor.array(value)


def as_adjoint(trace: Tracer, given: object, primal: Value, role: str) -> Value:
    """Return what the user gave as the gradient of `primal`, in its dtype. `None` is zero."""
    sizes = trace.sizes_of(primal)
    if given is None:
        value = trace.constant(0, primal.dtype)
    elif numbers.is_number(given) or isinstance(given, _ARRAYS):
        value = trace.cast(value_of(trace, given), primal.dtype)
        pairs = zip(value.shape, primal.shape, strict=False)
        if len(value.shape) != len(primal.shape) or any(a != b and min(a, b) >= 0 for a, b in pairs):
            found, wanted = type_name(value.dtype, value.shape), type_name(primal.dtype, primal.shape)
            raise refuse(f"{role} is {found}, but belongs to a {wanted}.", "Give it that shape.")
    else:
        raise refuse(f"{role} is a {type(given).__name__}.", "Use an array, a number or `None`.")
    stretched: Value = trace.emit("broadcast", (value, *sizes))
    return stretched
