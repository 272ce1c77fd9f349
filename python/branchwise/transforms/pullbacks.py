"""`vjp` and `linearize`. In a trace the function that they return is more of the same graph. Outside, it is
a graph that repeats the call."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base import public
from branchwise.base.errors import TraceError
from branchwise.core import numbers, sites
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import Tracer, current, running
from branchwise.transforms import floats, tangents
from branchwise.transforms.recording import Recording
from branchwise.transforms.staging import Derivative, derive

_BYTECODE = importlib.util.MAGIC_NUMBER
_CHANGED = "what the function reads has changed since it was called."
_CHANGED_FIX = "Call the derivative first, or call both inside one `@bw.function`."


@trace_aware
def vjp(fun: Callable[..., object], *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Call `fun(*primals)`, and return `(result, pullback)`, or `(result, pullback, aux)`.

    `pullback(cotangent)` takes a nest like the result, and returns a tuple with a gradient for each primal.
    Outside a decorated function each pullback runs `fun` again, so `fun` must then have no side effects.
    """
    if running.trace is not None:
        result, aux, pullback = _trace_call(fun, has_aux, primals)
    else:
        result, aux, saved, state = derive(_vjp, fun, bool(has_aux))(*primals)
        pullback = functools.partial(_repeat, derive(_pullback, fun, bool(has_aux)), saved, state)
    return (result, pullback, aux) if has_aux else (result, pullback)


def _trace_call(
    fun: Callable[..., object], has_aux: bool, primals: tuple[object, ...]
) -> tuple[Any, Any, Any]:
    trace = current()
    recording = Recording(trace, fun, primals, {}, range(len(primals)))
    result, aux = recording.split_aux(has_aux)
    outputs = floats.map_leaves(
        trace, lambda leaf: floats.value_of(trace, leaf) if floats.is_float(leaf) else None, result
    )
    return result, aux, functools.partial(_pull_back, recording, outputs)


@trace_aware
def _pull_back(recording: Recording, nest: object, cotangent: object) -> tuple[Any, ...]:
    trace = current()
    recording.require_visible()
    outputs, given = floats.leaves_of(trace, nest), floats.leaves_like(trace, cotangent, nest)
    if given is None:
        count = len(floats.leaves_of(trace, cotangent))
        problem = f"has {count} leaves, but the function's result has {len(outputs)}"
        raise refuse(
            f"the cotangent {problem if count != len(outputs) else 'has other keys than the result'}.",
            "Give it the result's structure.",
        )
    pairs = [(output, leaf) for output, leaf in zip(outputs, given, strict=True) if output is not None]
    adjoints = [floats.as_adjoint(trace, leaf, output, "the cotangent") for output, leaf in pairs]
    return recording.gradients(recording.sweep([output for output, _ in pairs], adjoints))


@trace_aware
def linearize(fun: Callable[..., object], *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Call `fun(*primals)`, and return `(result, pushforward)`, or `(result, pushforward, aux)`.

    `pushforward(*tangents)` returns the derivative that `jvp` would. Outside a decorated function it runs
    `fun` again, so `fun` must then have no side effects.
    """
    if running.trace is not None:
        result, aux, pushforward = _trace_linear_call(fun, has_aux, primals)
    else:
        result, aux, saved, state = derive(_vjp, fun, bool(has_aux))(*primals)
        pushforward = functools.partial(_repeat_forward, derive(_linearize, fun, bool(has_aux)), saved, state)
    return (result, pushforward, aux) if has_aux else (result, pushforward)


def _trace_linear_call(
    fun: Callable[..., object], has_aux: bool, primals: tuple[object, ...]
) -> tuple[Any, Any, Any]:
    trace = current()
    recording = Recording(trace, fun, primals, {}, range(len(primals)))
    result, aux = recording.split_aux(has_aux)
    outputs = tangents.float_values(trace, result)
    nests = floats.map_leaves(trace, lambda leaf: leaf, (primals, result))  # The user's may change.
    return result, aux, functools.partial(_push_forward, recording, outputs, nests)


@trace_aware
def _push_forward(
    recording: Recording, outputs: list[Value], nests: tuple[Any, Any], /, *given: object
) -> Any:
    trace = current()
    recording.require_visible()
    primals, result = nests
    values = tangents.tangent_values(trace, primals, given, "tangents")
    pushed = tangents.push(recording, outputs, values, tangents.Timing.LATER)
    return tangents.nest_of_tangents(trace, result, pushed)


@trace_aware
def _linearize(
    fun: Callable[..., object], has_aux: bool, /, *primals: object, _cotangent: tuple[object, ...]
) -> tuple[Any, ...]:
    derivative = tangents.jvp(fun, primals, _cotangent, has_aux)[1]
    return derivative, _outside_state(current())


@trace_aware
def _repeat_forward(
    graph: Callable[..., Any], primals: Any, state: tuple[object, ...], /, *given: object
) -> Any:
    return _repeat(graph, primals, state, given)


def _copied(leaf: object) -> Any:
    return leaf.copy() if type(leaf) is Tensor and leaf.is_array else leaf


def _definition_of(function: FunctionType | np.ufunc) -> str:
    """Return what tells a function from one that takes over its name, also in another process."""
    if not isinstance(function, FunctionType) or not sites.is_users(function.__code__.co_filename):
        return function.__name__
    code = function.__code__
    numbers_used = [each for each in code.co_consts if numbers.is_number(each)]
    return f"{code.co_qualname} {code.co_code.hex()} {code.co_names} {numbers_used}"


def _outside_state(trace: Tracer) -> tuple[Any, ...]:
    """Return copies of the arrays, numbers and strings read from outside, and the functions' definitions."""
    found = list(trace.outside.values_read())
    for value in found:
        # A container that keeps being replaced is read whole, like a tuple, and not item by item.
        is_whole = isinstance(value, tuple) or not trace.outside.is_outside(value)
        if is_whole and (parts := floats.take_apart(trace, value)):
            found.extend(parts[1])
    is_data = (Tensor, np.generic, str)
    data = (_copied(value) for value in found if isinstance(value, is_data) or numbers.is_number(value))
    definitions = [_definition_of(value) for value in found if isinstance(value, (FunctionType, np.ufunc))]
    return *data, _BYTECODE + repr(definitions).encode()


@trace_aware
def _vjp(fun: Callable[..., object], has_aux: bool, /, *primals: object) -> tuple[Any, ...]:
    trace = current()
    result, aux, _ = _trace_call(fun, has_aux, primals)
    if trace.builder.effect_count:
        raise refuse(
            "this function has side effects, which its derivative would repeat outside a decorated function.",
            "Make both calls inside one `@bw.function`, or use `bw.grad` or `bw.jvp`.",
        )
    return result, aux, floats.map_leaves(trace, _copied, primals), _outside_state(trace)


@trace_aware
def _pullback(
    fun: Callable[..., object], has_aux: bool, /, *primals: object, _cotangent: object
) -> tuple[Any, ...]:
    pullback = _trace_call(fun, has_aux, primals)[2]
    state = _outside_state(current())
    return pullback(_cotangent), state


@trace_aware
def _repeat(graph: Callable[..., Any], primals: Any, state: tuple[object, ...], cotangent: object) -> Any:
    if running.trace is not None:
        assert isinstance(graph, Derivative)
        _watch_state(running.trace, graph, primals, state)
        return graph(*primals, _cotangent=cotangent)[0]
    gradients, now = graph(*primals, _cotangent=cotangent)
    if not _are_same(state, now):
        raise TraceError(f"{sites.label(sites.of_caller())}: {_CHANGED}\n{_CHANGED_FIX}")
    return gradients


def _are_same(state: tuple[object, ...], now: tuple[object, ...]) -> bool:
    if not state or not isinstance(definitions := state[-1], bytes):  # A pickle of version 0.1.0 has none.
        now = now[:-1]
    elif not definitions.startswith(_BYTECODE):  # Those of another Python say nothing.
        state, now = state[:-1], now[:-1]
    pairs = zip(state, now, strict=False)
    return len(now) == len(state) and all(
        np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs
    )


def _watch_state(trace: Tracer, graph: Derivative, primals: Any, state: tuple[object, ...]) -> None:
    """Make a trace that repeats a call from outside refuse, once what that call read has changed."""
    site = trace.site
    with frames.suspended(trace):
        call = derive(_vjp, *graph.__wrapped__.args)

    def is_current() -> bool:
        return _are_same(state, call(*primals)[3])

    def check() -> tuple[()]:
        if not is_current():
            raise TraceError(f"{sites.label(site)}: {_CHANGED}{sites.quote(site)}\n{_CHANGED_FIX}")
        return ()

    if trace.hints.checks_pullbacks:
        trace.call_later(check, (), why="a derivative from outside checks what its function reads")
        return
    trace.has_pullback_from_outside = True
    with frames.suspended(trace):
        was_current = is_current()
        trace.outside.guard_by_repeating(is_current, "what a derivative's function reads")
    if not was_current:
        raise refuse(_CHANGED, _CHANGED_FIX)


public.name_helpers(
    linearize=_linearize, repeat_pushforward=_repeat_forward, pullback=_pullback, repeat_pullback=_repeat
)
