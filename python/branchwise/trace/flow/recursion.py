"""Decides whether a recursion is unrolled, as any other call is, or becomes a `function` op.

It is unrolled until that seems endless or has cost too much. The trace then starts again with a plan for it.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType

import numpy as np

from branchwise.base.errors import TraceError
from branchwise.core import context, sites, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import plainly
from branchwise.core.hints import Cause, Recursion, Retry
from branchwise.core.numbers import Number
from branchwise.core.symbolic import Symbolic, alternatives
from branchwise.core.tensor import Tensor
from branchwise.trace.flow.functions import Function
from branchwise.trace.state import frames
from branchwise.trace.state.activations import Activation, Arguments, Descent
from branchwise.trace.state.settings import Change
from branchwise.trace.state.tracer import Tracer

_MAX_TESTED_DEPTH = 32
_SPARE_FRAMES = 8
_CHEAP_TESTED_DEPTH = 12
_CHEAP_TESTED_CALLS = 128
# The calls and the ops that a recursion which branches may take: at first, once unrolling is wanted, at most.
_SMALL_BUDGET = 2_000, 2_000
_LARGE_BUDGET = 10_000, 10_000
_LAST_BUDGET = 50_000, context.MAX_OPS // 2
_MOST_CALLS = 60_000

Converted = Callable[..., object]


def call(
    trace: Tracer,
    function: FunctionType,
    converted: Converted,
    args: Args,
    kwargs: Kwargs,
    role: Hashable = None,
) -> object:
    """Trace a call of a function of the user's. Calls in different roles do not repeat each other."""
    table = trace.activations.by_function
    stack = table.setdefault(id(function), [])
    this = Activation(
        args,
        kwargs,
        (role, *_setting(trace)),
        len(trace.region_starts),
        trace.journal.path,
        trace.emitted,
        trace.folding.mark(trace.steps),
    )
    plan = None
    if stack:
        _count(trace, stack[0])
    if stack or id(function.__code__) in trace.hints.recursions:
        _relate(trace, function, this, stack)
        if this.arguments is not None:
            if this.outer is not None and this.outer.call_again is not None:
                return this.outer.call_again(this.arguments.values)
            plan = _plan_for(trace, function, this)
    stack.append(this)
    try:
        if plan is not None:
            return _as_function(trace, function, converted, this, plan)
        if len(stack) == 1:
            return _inline(trace, function, converted, args, kwargs)
        return trace.loop_log.run_pass(
            lambda _: _inline(trace, function, converted, args, kwargs), args, is_level=True
        )
    finally:
        stack.pop()
        if stack and trace.emitted == this.emitted:
            trace.folding.settle(this.start, trace.steps)
        if not stack:
            del table[id(function)]


def _count(trace: Tracer, outermost: Activation) -> None:
    """Refuse a long recursion whose calls do not repeat each other, so that no op can take their place."""
    outermost.inner_calls += 1
    outermost.last_call = trace.folding.mark(trace.steps).work
    is_endless = outermost.descent is None and trace.folding.is_over_limit(outermost.start)
    if outermost.inner_calls > _MOST_CALLS or is_endless:
        trace.hints.is_exhausted |= is_endless
        trace.activations.has_run_away = True
        raise context.refuse(
            f"this recursion is too long to unroll (the limit is {_MOST_CALLS:,} calls, or some seconds), "
            "and it has a new generator, function or outside object at every level.",
            frames.RECURSION_FIX,
        )


def _setting(trace: Tracer) -> tuple[Hashable, ...]:
    modes = tuple(alternatives(trace.float_modes.place.get()))
    changes = frozenset(change.key for change in trace.settings.values() if type(change) is Change)
    return trace.derivative_order > 0, modes, changes


def is_active(trace: Tracer, function: object) -> bool:
    """Whether a call of this function is being traced."""
    return id(function) in trace.activations.by_function


def _inline(
    trace: Tracer, function: FunctionType, converted: Converted, args: Args, kwargs: Kwargs
) -> object:
    with frames.CallFrame(trace, function.__code__):
        trace.activations.frames += 1
        try:
            return plainly(converted, *args, **kwargs)
        finally:
            trace.activations.frames -= 1


def _as_function(
    trace: Tracer, function: FunctionType, converted: Converted, this: Activation, plan: Recursion
) -> object:
    assert this.arguments is not None
    values, names, positional, _ = this.arguments

    def run(given: Sequence[object]) -> object:
        keywords = dict(zip(names[positional:], given[positional:], strict=True))
        return _inline(trace, function, converted, tuple(given[:positional]), keywords)

    trace.rolled |= plan.cause is Cause.COSTS and not trace.hints.unroll_up_to
    trace.activations.has_guessed |= plan.cause is Cause.REPEATS
    emitter = Function(trace, function.__name__, names, run, plan)
    this.call_again = emitter.call
    try:
        result = emitter.emit(values)
        this.call_again = None  # A `finally` that runs next is outside the op.
        return emitter.go_on(result)
    except TraceError as error:
        if plan.cause is Cause.RUNS_AWAY or any(error is catcher.refusal for catcher in trace.catchers):
            raise
        plan.failure = error
        raise Retry from None


def _relate(trace: Tracer, function: FunctionType, this: Activation, stack: list[Activation]) -> None:
    """Bind a call's arguments, and find the call that it repeats."""
    signature = (stack and stack[-1].signature) or _signature_of(function)
    for each in (*stack[:1], this):
        if each.signature is None:
            each.signature, each.arguments = signature, _bind(trace, signature, each)
    if this.arguments is None:
        return
    key = this.arguments.key
    outer = next((each for each in reversed(stack) if each.arguments and each.arguments.key == key), None)
    if outer is not None:
        this.outer, this.depth = outer, outer.depth + 1
        this.tested_depth = outer.tested_depth + (this.regions > outer.regions)
        this.descent = outer.descent = outer.descent or Descent(outer.emitted, outer.start)
        this.descent.calls += 1
        this.descent.deepest = max(this.descent.deepest, this.depth)


def _signature_of(function: FunctionType) -> inspect.Signature:
    """Return what the code takes, whatever a decorator has made the function claim."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def _bind(trace: Tracer, signature: inspect.Signature, activation: Activation) -> Arguments | None:
    try:
        bound = signature.bind(*activation.args, **activation.kwargs)
    except TypeError:
        return None  # The call itself will say what is wrong, in Python's words.
    bound.apply_defaults()
    positional, keywords = bound.args, bound.kwargs
    parameters = signature.parameters.values()
    named = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    extra = (f"args[{at}]" for at in range(len(positional) - len(named)))
    names, values = (*named, *extra, *keywords), (*positional, *keywords.values())
    key = names, tuple(_identity(trace, value) for value in values), activation.setting
    return Arguments(values, names, len(positional), key)


def _identity(trace: Tracer, value: object) -> Hashable:
    """Name an object from outside. A recursion over such objects, as over a tree's nodes, has a known end."""
    if type(value) in structures.ATOMS or isinstance(value, (Symbolic, np.ndarray, np.generic, slice)):
        return None
    if isinstance(value, tuple):
        return frozenset(filter(None, (_identity(trace, item) for item in value))) or None
    value = trace.outside.canonical(value)
    life = trace.life_of(value)
    if life is None:
        return id(value.__self__ if type(value) in structures.BOUND_METHODS else value)  # type: ignore[attr-defined]
    if life.born:
        return None
    kind, origin, *_ = trace.outside.origins.get(id(value), ("static", value))
    return id(origin) if kind == "static" else (kind, origin)


def _plan_for(trace: Tracer, function: FunctionType, this: Activation) -> Recursion | None:
    """Return the plan by which this call becomes a `function` op, or start again if it should have one."""
    assert this.arguments is not None
    code, key = id(function.__code__), this.arguments.key
    plan = trace.hints.recursions.get(code, {}).get(key)
    if plan is not None and plan.failure is None:
        return plan if this.depth >= plan.peeled else None
    cause = _cause_to_stop(trace, this, has_failed=plan is not None)
    if cause is None:
        return None
    if plan is not None and plan.failure is not None and cause is Cause.COSTS:
        trace.activations.has_run_away = True
        raise context.remember(plan.failure)
    trace.hints.recursions.setdefault(code, {})[key] = Recursion(cause, _levels_to_peel(trace, this))
    raise Retry


def _cause_to_stop(trace: Tracer, this: Activation, *, has_failed: bool) -> Cause | None:
    descent, outer = this.descent, this.outer
    if descent is None or outer is None:
        return None
    if this.tested_depth >= _MAX_TESTED_DEPTH:
        return Cause.RUNS_AWAY
    is_wanted = has_failed or trace.hints.unroll_up_to > 0
    if not is_wanted and this.depth > 1:
        if this.path is not outer.path and _makes_no_progress(this, outer):
            return Cause.REPEATS
        if this.tested_depth and this.depth > _CHEAP_TESTED_DEPTH:
            return Cause.REPEATS
        if this.tested_depth and descent.calls > _CHEAP_TESTED_CALLS:
            return Cause.COSTS
    calls, ops = _LAST_BUDGET if has_failed else _LARGE_BUDGET if is_wanted else _SMALL_BUDGET
    is_branching = descent.calls > 2 * descent.deepest + _SPARE_FRAMES
    is_long = is_branching and (descent.calls > calls or trace.emitted - descent.emitted > ops)
    if trace.folding.is_over_limit(descent.start):
        trace.hints.is_exhausted = is_long = True
    elif is_branching and not is_wanted and trace.folding.is_over_budget(descent.start):
        trace.hints.long_loops[sites.path_of(trace.site)] = math.inf
        is_long = True
    is_deep = len(trace.call_stack) >= frames.MAX_DEPTH - _SPARE_FRAMES and this.depth > _SPARE_FRAMES
    return Cause.COSTS if is_long or is_deep else None


def _values_of(activation: Activation) -> tuple[object, ...]:
    return activation.arguments.values if activation.arguments else ()


def _makes_no_progress(this: Activation, outer: Activation) -> bool:
    """Whether the trace knows the same of the arguments of both calls."""
    return all(map(_look_alike, _values_of(this), _values_of(outer)))


def _look_alike(first: object, second: object) -> bool:
    if first is second or (type(first) is Number and type(second) is Number):
        return True
    if type(first) is Tensor and type(second) is Tensor:
        sizes = [[max(size, -1) for size in each.dims] for each in (first, second)]
        return sizes[0] == sizes[1] and not first._value.is_constant
    return structures.same_constant(first, second)


def _levels_to_peel(trace: Tracer, this: Activation) -> int:
    """Unroll the first call if it makes an object that all the others share, as in `if seen is None`."""
    while this.depth > 2 and this.outer is not None:
        this = this.outer
    second = this.outer
    if second is None or second.outer is None:
        return 0
    for first, shared, third in zip(*map(_values_of, (second.outer, second, this)), strict=True):
        is_mutable = trace.life_of(shared) is not None or (type(shared) is Tensor and first is None)
        if is_mutable and shared is third and shared is not first:
            return 1
    return 0


def may_recurse(function: FunctionType) -> bool:
    """Whether `call` should get a function. Our own helpers recurse only by way of the user's."""
    code = function.__code__
    return not code.co_flags & inspect.CO_GENERATOR and not sites.is_ours(code.co_filename)
