"""`stop_gradient` and `custom_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for
from branchwise.core.schemas import is_ragged
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import sides
from branchwise.trace.state.tracer import Tracer
from branchwise.transforms import floats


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
    inputs: list[list[Value | None]] = [[] for _ in args]

    def watch(position: int, leaf: object) -> object:
        value = trace.emit("watch", (floats.value_of(trace, leaf),)) if may_vary(leaf) else None
        inputs[position].append(value)
        return leaf if value is None else floats.like(leaf, value)

    given = [floats.map_leaves(trace, functools.partial(watch, at), nest) for at, nest in enumerate(args)]
    watched = [value for group in inputs for value in group if value is not None]
    if not watched:  # The engine still checks that nothing else brings a gradient in.
        watched, inputs = [trace.emit("watch", (trace.constant(0, FLOAT64),))], []
    arrays = [leaf for leaf in floats.leaves_of(trace, given) if type(leaf) is Tensor and may_vary(leaf)]
    result, grad_fn = _call_for_pair(trace, f, tuple(given), kwargs)
    if any(array.storage and array.storage.life.last_write >= 0 for array in arrays):
        raise refuse("a `custom_gradient` function cannot write to its arguments.", "Write to a `.copy()`.")
    outputs = [
        floats.value_of(trace, leaf) for leaf in floats.leaves_of(trace, result) if floats.is_float(leaf)
    ]

    rule = trace.builder.new_region()
    with sides.inside(trace, rule) as level:
        returned = _trace_rule(trace, grad_fn, result, outputs)
        shares = _shares(trace, returned, inputs) if inputs else watched
        if sides.changes(level):
            raise refuse("a custom gradient cannot change what is outside it.", "Only return the gradients.")
    renamed = iter(trace.stamp().custom_gradient(watched, outputs, rule, shares))
    return floats.map_leaves(
        trace, lambda leaf: floats.like(leaf, next(renamed)) if floats.is_float(leaf) else leaf, result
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


def _shares(trace: Tracer, returned: object, inputs: list[list[Value | None]]) -> list[Value]:
    """Match what a gradient function returned with the watched leaves of each argument."""
    is_sequence = isinstance(returned, (tuple, list)) and len(inputs) > 1
    nests = list(trace.outside.contents(returned)) if is_sequence else [returned]
    if len(nests) == len(inputs) - 1 and inputs[0] == [None]:  # A method's `self`.
        inputs = inputs[1:]
    found = [floats.leaves_of(trace, nest) for nest in nests]
    if len(found) != len(inputs) or any(
        len(leaves) != len(group) and nest is not None
        for nest, leaves, group in zip(nests, found, inputs, strict=True)
    ):
        raise refuse(
            f"the custom gradient does not match the function's {len(inputs)} positional arguments.",
            "Return one gradient for each, in its structure, or `None`.",
        )
    return [
        floats.as_adjoint(trace, None if nest is None else leaves[at], value, "a custom gradient")
        for nest, leaves, group in zip(nests, found, inputs, strict=True)
        for at, value in enumerate(group)
        if value is not None
    ]
