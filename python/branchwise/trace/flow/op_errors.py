"""Lets an `except` catch the error of an op: the op becomes an attempt, and a branch raises its failure."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from branchwise import _engine
from branchwise._engine import Value
from branchwise.base.dtypes import INT64
from branchwise.base.index_items import INTEGER
from branchwise.core import context, numbers, operands
from branchwise.core.symbolic import Text
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches, landing
from branchwise.trace.state.tracer import Tracer

# Those that are the program's, in the order of the bits of `Builder.raised` and of an attempt's last input.
KINDS: tuple[type[Exception], ...] = _engine.ERROR_TYPES[:6]

_MAX_OPEN_SIDES = 150  # Each attempt nests the rest of its block one deeper.


def kinds_in(bits: int) -> list[type[Exception]]:
    return [kind for bit, kind in enumerate(KINDS) if bits >> bit & 1]


@contextlib.contextmanager
def ruled_out(trace: Tracer, kind: type[Exception]) -> Iterator[None]:
    """Let the ops emitted here not count as able to raise `kind`."""
    builder, bit = trace.builder, 1 << KINDS.index(kind)
    raised, excluded = builder.raised & bit, trace.impossible_errors
    trace.impossible_errors |= bit
    try:
        yield
    finally:
        trace.impossible_errors = excluded
    builder.raised = builder.raised & ~bit | raised


def attempt(trace: Tracer, op: str, inputs: Sequence[Value], attrs: Sequence[float]) -> Any:
    """Emit an op inside a block that has a landing."""
    builder = trace.builder
    mark, effects, before = builder.mark(), builder.effect_count, builder.raised
    builder.raised = 0
    try:
        result = trace.add_node(op, inputs, attrs)
    finally:
        raised, builder.raised = builder.raised, builder.raised | before
    possible = kinds_in(raised & ~trace.impossible_errors)
    site = trace.site
    kinds = [kind for kind in possible if landing.catches(trace, kind)]
    trace.site = site  # Asking the clauses has moved it.
    if not kinds or not _engine.has_attempt(f"try_{op}") or not _can_branch(trace):
        return result
    if trace.derivative_order and builder.effect_count > effects:
        return result

    builder.rewind(mark)
    caught = sum(1 << KINDS.index(kind) for kind in kinds)
    builder.raised = before
    tried = [_without_gradient(trace, value) for value in inputs] if trace.derivative_order else inputs
    *results, failure = trace.add_node(f"try_{op}", (*tried, trace.constant(caught)), attrs)
    has_failed = numbers.truth(trace, trace.add_node("dim", (failure,), (0,)))
    branches.cond(trace, has_failed, functools.partial(_raise, trace, kinds, failure), lambda: None)
    if trace.derivative_order:  # An attempt has no gradient, so the op runs again where it cannot fail.
        raised = builder.raised
        result = trace.add_node(op, inputs, attrs)
        builder.raised = raised
        return result
    return tuple(results) if type(result) is tuple else results[0]


def _can_branch(trace: Tracer) -> bool:
    """Whether the program itself is being traced, and not a join or the like, which no side may outlast."""
    return landing.is_in_scope(trace) and len(trace.open_sides) < _MAX_OPEN_SIDES


def _without_gradient(trace: Tracer, value: Value) -> Value:
    return trace.emit("stop_gradient", (value,)) if value.dtype.kind == "f" and not value.is_list else value


def _raise(trace: Tracer, kinds: Sequence[type[Exception]], failure: Value) -> None:
    def raise_first() -> None:
        raise context.own(trace, kinds[0](Text(operands.failure_message, (Tensor.array(failure),))))

    if len(kinds) == 1:
        raise_first()
    with ruled_out(trace, IndexError):
        code = trace.cast(trace.emit("index", (failure, trace.constant(0)), (INTEGER,)), INT64)
    is_first = trace.emit("equal", (code, trace.constant(KINDS.index(kinds[0]))))
    branches.cond(trace, is_first, raise_first, lambda: _raise(trace, kinds[1:], failure))
