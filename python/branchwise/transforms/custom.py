"""`stop_gradient` and `custom_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import is_ragged
from branchwise.core.tensor import Tensor
from branchwise.jit.control import is_users_callback
from branchwise.trace.flow import sides
from branchwise.trace.state.tracer import Tracer
from branchwise.transforms import floats, tangents


def stop_gradient(x: object) -> Any:
    """Return `x`, a tensor or a nest of them, as something that no gradient passes through."""
    return x


@handler_for(stop_gradient)
def _trace_stop_gradient(trace: Tracer, x: object) -> Any:
    def stopped(leaf: object) -> object:
        if not may_vary(leaf):
            return leaf
        return floats.like(leaf, trace.emit("stop_gradient", (floats.value_of(trace, leaf),)))

    return floats.map_leaves(trace, stopped, x) if trace.derivative_order else x


def may_vary(leaf: object) -> bool:
    """Whether a leaf is a float that is not a known number."""
    return floats.is_float(leaf) and type(leaf) not in (float, complex)


def custom_gradient(f: Callable[..., object]) -> Callable[..., Any]:
    """Decorate a function that returns `(result, grad_fn)`, so that it returns `result` with that gradient.

    `grad_fn` takes the gradient of the result, or one argument for each item if that is a tuple or a list.
    It returns a gradient for each positional argument (`self` aside), or `None` for zero.
    """

    @functools.wraps(f)
    def decorated(*args: object, **kwargs: object) -> object:
        return _call(f, args, kwargs)

    return decorated


def _call(f: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    result, _ = f(*args, **kwargs)
    return result


def _call_for_pair(
    trace: Tracer, f: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    pair = trace.call(f, args, kwargs)
    if not isinstance(pair, tuple) or len(pair) != 2 or is_ragged(pair) or not callable(pair[1]):
        raise refuse(
            "a `custom_gradient` function must return its result and one gradient function.",
            "End it with a single `return result, grad_fn`.",
        )
    return pair


@handler_for(_call)
def _trace_call(
    trace: Tracer, f: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    if not trace.derivative_order:
        return _call_for_pair(trace, f, args, kwargs)[0]
    watched: list[Value] = []

    def watch(leaf: object) -> object:
        if not may_vary(leaf):
            return leaf
        watched.append(trace.emit("watch", (floats.value_of(trace, leaf),)))
        return floats.like(leaf, watched[-1])

    given = [floats.map_leaves(trace, watch, nest) for nest in args]
    remaining = iter(watched)
    inputs = floats.map_leaves(trace, lambda leaf: next(remaining) if may_vary(leaf) else None, given)
    if not watched:  # The engine still checks that nothing else brings a gradient in.
        watched, inputs = [trace.emit("watch", (trace.constant(0, FLOAT64),))], []
    arrays = [leaf for leaf in floats.leaves_of(trace, given) if type(leaf) is Tensor and may_vary(leaf)]
    with trace.exposure.watching(watched, has_rule=True):
        result, grad_fn = _call_for_pair(trace, f, tuple(given), kwargs)
    floats.refuse_hidden(trace, result)
    if any(array.storage and array.storage.life.last_write >= 0 for array in arrays):
        raise refuse("a `custom_gradient` function cannot write to its arguments.", "Write to a `.copy()`.")
    outputs = tangents.float_values(trace, result)

    def rule() -> list[Value]:
        returned = _trace_rule(trace, grad_fn, result, outputs)
        return _shares(trace, returned, inputs) if inputs else watched

    return renamed(trace, result, mark(trace, watched, outputs, rule, is_forward=False))


def mark(
    trace: Tracer,
    inputs: list[Value],
    outputs: list[Value],
    rule: Callable[[], list[Value]],
    *,
    is_forward: bool,
) -> Sequence[Value]:
    """Trace a rule into a region of its own, and return new names for `outputs`, which have that rule."""
    region, start, first_host = trace.builder.new_region(), trace.tick(), len(trace.hosts)
    with sides.inside(trace, region) as level, trace.exposure.watching(inputs, has_rule=True):
        shares = rule()
        if sides.changes(level) or trace.aliasing.has_array_writes(start):
            name = "`custom_jvp` rule" if is_forward else "custom gradient"
            raise refuse(f"a {name} cannot change what is outside it.", "Only return the derivatives.")
    # The rule sees arrays as they are now, unless it may wait for a callback to fill them.
    freezes = not any(is_users_callback(host) for host, _ in trace.hosts[first_host:])
    return trace.stamp().custom_gradient(inputs, outputs, region, shares, is_forward, freezes)


def renamed(trace: Tracer, nest: object, values: Sequence[Value]) -> Any:
    """Return a new nest like this one, with these values for its floats."""
    remaining = iter(values)
    return floats.map_leaves(
        trace, lambda leaf: floats.like(leaf, next(remaining)) if floats.is_float(leaf) else leaf, nest
    )


def _trace_rule(trace: Tracer, grad_fn: Callable[..., object], result: object, outputs: list[Value]) -> Any:
    carried = iter([trace.builder.carried(value.dtype, value.shape, False) for value in outputs])
    upstream = floats.map_leaves(
        trace, lambda leaf: floats.like(leaf, next(carried)) if floats.is_float(leaf) else None, result
    )
    trace.memory_epoch += 1
    trace.derivative_order -= 1  # The rule is a derivative already, and may call its own function.
    try:
        return trace.call(grad_fn, tuple(upstream) if type(upstream) in (tuple, list) else (upstream,), {})
    finally:
        trace.derivative_order += 1


def _shares(trace: Tracer, returned: object, inputs: list[Any]) -> list[Value]:
    """Match what a gradient function returned with the watched values of each argument."""
    is_sequence = isinstance(returned, (tuple, list)) and len(inputs) > 1
    nests = list(trace.outside.contents(returned)) if is_sequence else [returned]
    if len(nests) == len(inputs) - 1 and inputs[0] is None:  # A method's `self`.
        inputs = inputs[1:]
    shares = []
    for nest, model in zip(nests, inputs, strict=False):
        values = floats.leaves_of(trace, model)
        leaves = [None] * len(values) if nest is None else floats.leaves_like(trace, nest, model)
        if leaves is None or len(nests) != len(inputs):
            break
        pairs = [(leaf, value) for leaf, value in zip(leaves, values, strict=True) if value is not None]
        shares.append([floats.as_adjoint(trace, *pair, "a custom gradient") for pair in pairs])
    if len(shares) != len(inputs):
        raise refuse(
            f"the custom gradient does not match the function's {len(inputs)} positional arguments.",
            "Return one gradient for each, in its structure, or `None`.",
        )
    return [share for group in shares for share in group]
