"""`jvp`, and what the other users of forward mode share."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.core import flags, numbers, operands, structures
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor
from branchwise.trace.state.tracer import Tracer, current
from branchwise.transforms import floats
from branchwise.transforms.recording import Recording
from branchwise.transforms.staging import derive


class Timing(enum.IntEnum):
    """Where tangents are computed: see `Builder.tangents`."""

    ALONGSIDE = 0
    AFTERWARDS = 1
    LATER = 2


@trace_aware
def jvp(
    fun: Callable[..., object], primals: Sequence[object], tangents: Sequence[object], has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `fun(*primals)` and its derivative in the direction `tangents`, and with `has_aux` the aux too.

    `tangents` has the structure of `primals`, and `None` in it is zero. The derivative has the structure of
    the result, with `None` for leaves that are not floats. It is computed beside the result, with no tape.
    """
    if not callable(fun):
        raise TypeError(f"only a callable can be differentiated, not {type(fun).__name__}")
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("`primals` and `tangents` must be tuples or lists, with an item for each argument")
    found: tuple[Any, ...] = derive(_jvp, fun, bool(has_aux))(primals, tangents)
    return found


@trace_aware
def _jvp(fun: Callable[..., object], has_aux: bool, primals: Any, tangents: Any, /) -> tuple[Any, ...]:
    trace = current()
    primals = tuple(trace.outside.contents(primals))
    given = tangent_values(trace, primals, tuple(trace.outside.contents(tangents)), "tangents")
    recording = Recording(trace, fun, primals, {}, range(len(primals)))
    result, aux = recording.split_aux(has_aux)
    pushed = push(recording, float_values(trace, result), given, Timing.ALONGSIDE)
    derivative = nest_of_tangents(trace, result, pushed)
    return (result, derivative, aux) if has_aux else (result, derivative)


def float_values(trace: Tracer, nest: object) -> list[Value]:
    """Return the contents of the leaves that can have tangents."""
    return [floats.value_of(trace, leaf) for leaf in floats.leaves_of(trace, nest) if floats.is_float(leaf)]


def nest_of_tangents(trace: Tracer, like: object, values: Sequence[Value]) -> Any:
    """Undo `float_values`, with `None` for the other leaves."""
    remaining = iter(values)

    def tangent(leaf: object) -> object:
        if not floats.is_float(leaf):
            return None
        value = trace.emit("copy", (next(remaining),))
        trace.layout = 0
        return floats.like(leaf, value)

    return floats.map_leaves(trace, tangent, like)


def tangent_values(trace: Tracer, primals: object, tangents: object, name: str) -> list[Value | None]:
    """Return the tangent that the user gave for each float of `primals`, in its dtype. `None` is zero."""
    found: list[Value | None] = []
    for primal, tangent, path in _pairs(trace, primals, tangents, name):
        if not floats.is_float(primal):
            _require_zero(trace, tangent, path)
        elif floats.is_complex(tangent) and not floats.is_complex(primal):
            raise TypeError(f"`{path}` is complex, but belongs to real numbers")
        elif tangent is None:
            found.append(None)
        else:
            found.append(floats.as_adjoint(trace, tangent, floats.value_of(trace, primal), f"`{path}`"))
    return found


def _pairs(trace: Tracer, primal: object, tangent: object, name: str) -> Iterator[tuple[Any, Any, str]]:
    """Yield the leaves of `primal` in their usual order, each with its tangent and the name of that."""
    primal, tangent = flags.narrow(trace, primal), flags.narrow(trace, tangent)
    if tangent is None:
        yield from ((leaf, None, name) for leaf in floats.leaves_of(trace, primal))
    elif Choice in (type(primal), type(tangent)):
        own = filter(floats.is_float, floats.leaves_of(trace, primal))
        given = floats.leaves_like(trace, tangent, primal, floats.is_float)
        if given is None:
            raise refuse(f"`{name}` or its primal depends on a run-time test.", "Call this on each side.")
        yield from ((*pair, name) for pair in zip(own, given, strict=True))
    elif (parts := floats.take_apart(trace, primal)) is None:
        yield primal, tangent, name
    else:
        blueprint, items = parts
        given = _items_like(trace, tangent, blueprint, len(items), name)
        for at, pair in enumerate(zip(items, given, strict=True)):
            yield from _pairs(trace, *pair, structures.child_name(name, blueprint, at))


def _items_like(trace: Tracer, nest: object, like: structures.Blueprint, count: int, name: str) -> list[Any]:
    own, items = floats.take_apart(trace, nest) or (None, ())
    if own is None or own.kind != like.kind or set(own.keys) != set(like.keys) or len(items) != count:
        wanted = f"the keys {list(like.keys)}" if like.keys else f"{count} item{'s' * (count != 1)}"
        raise TypeError(
            f"`{name}` must have the structure of its primal, a {like.type.__name__} with {wanted}"
        )
    return [items[own.keys.index(key)] for key in like.keys] if like.keys else list(items)


def _require_zero(trace: Tracer, tangent: Any, name: str) -> None:
    if numbers.is_number(tangent):
        is_zero = tangent == 0
    elif hasattr(tangent, "dtype"):
        is_zero = np.all(Tensor.of(floats.value_of(trace, tangent)) == 0)
    else:
        return
    operands.check(is_zero, ValueError, f"`{name}` must be None or zero, since its primal is not a float")


def attempt(
    recording: Recording,
    outputs: Sequence[Value],
    tangents: Sequence[Value | None],
    timing: Timing,
    *,
    is_optional: bool = False,
) -> Sequence[Value]:
    """Return the tangents of `outputs`, or raise the engine's `NotImplementedError`."""
    trace = recording.trace
    if len(tangents) != len(recording.watched):
        raise ValueError("a Variable is among the primals twice, and so would have two tangents")
    if not tangents:
        return [floats.as_adjoint(trace, None, output, "") for output in outputs]
    is_differentiated = trace.derivative_order > 0
    return trace.stamp().tangents(
        recording.watched, tangents, outputs, timing, recording.calls_python(), is_differentiated, is_optional
    )


def push(
    recording: Recording, outputs: Sequence[Value], tangents: Sequence[Value | None], timing: Timing
) -> Sequence[Value]:
    """Return the tangents of `outputs`, given one for each watched value."""
    with recording.explaining_refusals():
        return attempt(recording, outputs, tangents, timing)
