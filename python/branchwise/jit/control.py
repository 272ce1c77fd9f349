"""Control flow as functions, and the ways into and out of a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from branchwise import _engine
from branchwise.base.dtypes import RealArray
from branchwise.base.specs import TensorSpec, dims_of
from branchwise.core import numbers, structures
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for
from branchwise.core.tensor import Tensor
from branchwise.jit import feeds
from branchwise.jit.feeds import Specs
from branchwise.trace.flow import raising
from branchwise.trace.objects import constness, host_calls, iteration
from branchwise.trace.state import interference
from branchwise.trace.state.tracer import Tracer, running
from branchwise.trace.state.watches import Watch


def cond(
    pred: object, true_fn: Callable[..., object], false_fn: Callable[..., object], *operands: object
) -> Any:
    """Return `true_fn(*operands) if pred else false_fn(*operands)`, under the rules of a plain `if`."""
    return true_fn(*operands) if pred else false_fn(*operands)


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], state: object) -> Any:
    """Repeat `state = body_fn(state)` while `cond_fn(state)` holds, under the rules of a plain `while`."""
    while cond_fn(state):
        state = body_fn(state)
    return state


def constant(value: object, dtype: DTypeLike | None = None) -> RealArray:
    """Return a new array with this value. In a decorated function it is a tensor."""
    return np.array(value, dtype)


def callback(fn: Callable[..., object], result_spec: Specs | None, *args: object) -> Any:
    """Call `fn(*args)` in Python on every run of the graph, with real arrays.

    `result_spec` is a `TensorSpec`, a tuple, list or dict of them, or `None` for no result. What `fn` returns
    is checked and cast as a feed is. The arrays that `fn` gets are read-only.
    """
    if result_spec is not None:
        feeds.validate(result_spec)
    result = fn(*map(_read_only, args))
    return None if result_spec is None else _map_results(_fed_copy, result_spec, result)


def _fed_copy(spec: TensorSpec, value: object, name: str) -> Any:
    fed = feeds.feed(spec, value, name)
    return fed.copy() if spec.shape else fed


def _map_results(action: feeds.Action, result_spec: Specs, result: object) -> Any:
    """Map a callback's results, in the structure and order of their specs."""
    if isinstance(result_spec, dict) and isinstance(result, dict) and set(result) == set(result_spec):
        result = {key: result[key] for key in result_spec}
        if running.trace is not None:
            running.trace.register(result)
    return feeds.map_specs(action, result_spec, result, "the callback's result")


def _read_only(value: object) -> Any:
    if isinstance(value, np.ndarray):
        view = value.view()
        view.flags.writeable = False
        return view
    parts = structures.take_apart(value) if isinstance(value, tuple) else None
    if parts is None:
        return value
    blueprint, items = parts
    return structures.put_together(blueprint, [_read_only(item) for item in items])


def _run_callback(
    fn: Callable[..., object],
    result_spec: Specs | None,
    watch: Watch,
    objects: list[Any],
    copies: Any,
    *args: object,
) -> list[RealArray]:
    result = watch.run(lambda: fn(*map(_read_only, args)), objects, copies)
    fed: list[RealArray] = []
    if result_spec is not None:
        _map_results(
            lambda spec, item, name: fed.append(_engine.cast_feed(item, name, spec.dtype, dims_of(spec))),
            result_spec,
            result,
        )
    return fed


def is_users_callback(host: Callable[..., object]) -> bool:
    """Whether a graph's host runs code that may write to any array."""
    if isinstance(host, host_calls.HostCall):
        return not host.traits.is_inert or host.traits.writes_arrays
    return isinstance(host, functools.partial) and host.func is _run_callback


@handler_for(callback)
def _trace_callback(
    trace: Tracer, fn: Callable[..., object], result_spec: Specs | None, *args: object
) -> Any:
    if constness.holds_own_state(trace, fn):
        raise refuse(
            "this callback uses a traced value, or an object that the function made, through its closure.",
            "Pass such values as arguments of `bw.callback`, and get results back by returning them.",
        )
    specs: list[TensorSpec] = []
    if result_spec is not None:
        result_spec = constness.expose(trace, result_spec)
        feeds.validate(result_spec)
        _map_results(lambda spec, *_: specs.append(spec), result_spec, result_spec)
    watch = interference.watch(trace, args)
    host = functools.partial(_run_callback, fn, result_spec, watch)
    results = [(spec.dtype, dims_of(spec)) for spec in specs]
    values = iter(trace.call_later(host, (watch.copies, *args), results, before=[("objects",)], why=None))
    interference.start(trace, watch)
    trace.raised_types.append(raising.AnyError)
    if result_spec is None:
        return None
    return _map_results(lambda *_: Tensor.of(next(values)), result_spec, result_spec)


@handler_for(TensorSpec)
def _trace_spec(trace: Tracer, shape: object, dtype: DTypeLike, name: str | None = None) -> TensorSpec:
    sizes = [None if type(size) is numbers.Number else size for size in iteration.fixed_items(trace, shape)]
    return TensorSpec(sizes, dtype, name)
