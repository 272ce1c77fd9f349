"""Makes and edits runs: the items of a list of run-time length."""

from __future__ import annotations

from collections.abc import Sequence

from branchwise._engine import Value
from branchwise.core import numbers, samples
from branchwise.core.aliasing import Life
from branchwise.core.numbers import Integer
from branchwise.core.schemas import Many, Mode, Run, Schema
from branchwise.trace.flow import leaves
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.state.tracer import Tracer

_FIRST_TICK = 2


def schema_for(trace: Tracer, items: Sequence[object], *, is_store: bool = False) -> Schema:
    """Return the schema of a run that can hold these slots, or else one that is `Broken`.

    An object that a branch or a loop has made is copied, since the run may outlast it. A store copies all.
    """
    if is_store:
        joiner = Joiner(trace, trace.site, _FIRST_TICK, Mode.LOOSE)
    else:
        joiner = Joiner(trace, trace.site, min(trace.region_starts, default=trace.tick()), Mode.STRICT)
    return joiner.many([joiner.schema_of(slot) for slot in samples.of(items)], "the list")


def as_run(trace: Tracer, slots: Sequence[object], *others: object, is_store: bool = False) -> Run:
    """Return all the slots as one run, in a schema that fits `others` too."""
    many = schema_for(trace, (*slots, *others), is_store=is_store)
    if type(many) is not Many:
        raise many.mismatch.error()  # type: ignore[union-attr]
    if len(slots) == 1 and type(slots[0]) is Run and slots[0].schema is many.item:
        return slots[0]
    lists, sources = leaves.pack(trace, many, slots)
    return new_run(trace, many.item, lists, sources)


def new_run(trace: Tracer, schema: Schema | None, lists: Sequence[Value], sources: list[object]) -> Run:
    life = Life(trace.tick(), trace.site, is_run=True)
    leaves.link(trace, [life], [sources])
    return Run(schema, tuple(lists), life)


def edited(trace: Tracer, run: Run, op: str, index: Integer, *item: object) -> Run:
    sources: list[object] = [run]
    values = leaves.item_leaves(trace, Many(run.schema), item[0], sources) if item else []
    position = numbers.value_of(trace, index)
    lists = [trace.emit(op, (items, position, *values[at : at + 1])) for at, items in enumerate(run.lists)]
    return new_run(trace, run.schema, lists, sources)
