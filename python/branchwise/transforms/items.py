"""Traces a body once, as a loop over items, and has the engine turn that loop into work on all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from branchwise._engine import Value
from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, operands, places
from branchwise.core.context import Flag, Unreachable
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import carrying, landing
from branchwise.trace.state.tracer import Tracer

# Takes an item's position, an int64 scalar.
Body = Callable[[Value], Sequence[Value]]

_NO_ERROR_IN_LOOP = (
    "under `vmap`, an item fails a test that it passes by itself, since a batch rounds differently.\n"
    "Give that test a tolerance."
)


class Column(NamedTuple):
    """What one of a body's values is for all items."""

    value: Value
    is_uniform: bool  # Whether `value` is that of every item. If not, it is a list or has a row for each.

    def stacked(self, trace: Tracer, count: Value) -> Value:
        """Return a row for each item. It may be a view of an input."""
        value = self.value
        if value.is_list:
            return trace.emit("list_stack", (value,), (True,))
        if not self.is_uniform:
            return value
        # A placeholder lacks the run-time sizes of its type, and only `fit` takes that.
        op = "fit" if min(value.shape, default=0) < 0 else "broadcast"
        return trace.emit(op, (value, count, *trace.sizes_of(value)))


def over_items(trace: Tracer, count: Value, body: Body) -> list[Column]:
    """Return each value of `body(position)` for the positions below `count`, which is not negative.

    The body may do anything that a loop's may. An array whose first axis it indexes by the position itself
    must have `count` rows.
    """
    site = trace.site
    trace.item_loops.append(site)
    counter = places.scratch(trace, "the item's position", 0)
    outputs: Sequence[Value] | None = None

    def step() -> Flag:
        nonlocal outputs
        outputs = None
        position = numbers.value_of(trace, counter.get())
        following = trace.add_node("add", (position, trace.constant(1)))
        trace.journal.write(counter, numbers.integer(following))
        outputs = _run_body(trace, body, position)
        trace.site = site
        return flags.both(trace, trace.add_node("less", (following, count)), landing.is_clear(trace))

    first_test = flags.simplify(trace, trace.add_node("less", (trace.constant(0), count)))
    carrying.Loop(trace, step, [counter]).emit(first_test, counter)
    if outputs is None:  # Every item raises.
        landing.resume(trace)
        if first_test is True:
            raise Unreachable
        raise ValueError("need at least one array to stack")
    trace.hosts.append((operands.Complaint(TraceError, str), ("tuple", [("static", _NO_ERROR_IN_LOOP)])))
    results = trace.stamp().batch(
        counter.get().value, count, outputs, len(trace.hosts) - 1, trace.derivative_order
    )
    landing.resume(trace)
    return [
        Column(result, not result.is_list and len(result.shape) == len(output.shape))
        for result, output in zip(results, outputs, strict=True)
    ]


def _run_body(trace: Tracer, body: Body, position: Value) -> Sequence[Value] | None:
    """Return the body's values, or `None` if it always throws to an `except` around the loop."""
    if not trace.landings:
        return body(position)

    def as_tensors() -> tuple[Tensor, ...]:
        return tuple(map(Tensor.of, body(position)))

    joined = landing.scope(trace, as_tensors, defers=True)
    return [tensor.value for tensor in joined] if type(joined) is tuple else None
