"""Lists and tuples. Each is a real one, whose slots may hold an item that can be absent, or a `Run`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from branchwise import numpy_api
from branchwise.base.dtypes import INT64
from branchwise.base.index_items import INTEGER, slice_item
from branchwise.core import context, flags, numbers, operands, samples, scalar_schemas, schemas
from branchwise.core.context import Flag, Unreachable, plainly, refuse
from branchwise.core.numbers import Integer, Number
from branchwise.core.schemas import Mode, Run, is_ragged
from branchwise.core.storage import Packing
from branchwise.core.symbolic import ABSENT, DEAD, Choice, Symbolic, may_be_absent, needs_value
from branchwise.core.tensor import Tensor
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches, leaves, retyped, runs, sharing
from branchwise.trace.flow.runs import as_run, new_run
from branchwise.trace.objects import iterators
from branchwise.trace.state import mutation
from branchwise.trace.state.outside import WHOLE
from branchwise.trace.state.tracer import Tracer, current
from branchwise.trace.stores import fixed, rosters

_MAX_SPLITS = 6  # Past this many slots that may be absent, tracing each combination would be too slow.
_MAX_PARTS = 32


def slots_of(trace: Tracer, sequence: object) -> Sequence[Any]:
    """Return a sequence's slots, with the presence that the enclosing branches imply."""
    slots: Sequence[object] = trace.outside.contents(sequence)
    if not trace.emitted or Choice not in _types_in(trace, slots):
        return slots
    narrowed = (flags.narrow(trace, slot) for slot in slots)
    return [slot for slot in narrowed if slot is not ABSENT]


def _types_in(trace: Tracer, slots: Sequence[object]) -> set[type]:
    is_lasting = len(slots) > samples.LONG and trace.is_unwritten(slots)
    if is_lasting and id(slots) in trace.item_types:
        return trace.item_types[id(slots)][1]
    trace.folding.scan(len(slots))
    types = set(map(type, slots))
    if is_lasting:
        trace.item_types[id(slots)] = slots, types
    return types


def _is_definite(slot: object) -> bool:
    return type(slot) is not Run and not may_be_absent(slot)


def _count(trace: Tracer, slot: object) -> Integer:
    """Return how many items one slot holds."""
    if type(slot) is Run:
        trace.note_read(slot.life)
        return numbers.integer(trace.emit("list_length", slot.lists[:1]))
    if not may_be_absent(slot):
        return 1
    return numbers.integer(
        trace.cast(flags.as_value(trace, flags.negate(trace, slot.flag_of(ABSENT))), INT64)
    )


def length(trace: Tracer, sequence: object) -> Integer:
    slots = slots_of(trace, sequence)
    if not trace.emitted or _types_in(trace, slots).isdisjoint((Run, Choice)) or not is_ragged(slots):
        return len(slots)
    counts = [_count(trace, slot) for slot in slots if not _is_definite(slot)]
    total = counts[0]
    for count in (*counts[1:], len(slots) - len(counts)):
        if type(count) is Number or count:
            total = total + count
    return total


def has_few_shapes(trace: Tracer, sequence: object) -> bool:
    """Whether each combination of the items that may be present can be traced."""
    slots = slots_of(trace, sequence)
    tests = {id(slot.flag_of(ABSENT)) for slot in slots if may_be_absent(slot)}
    return len(tests) <= _MAX_SPLITS and Run not in set(map(type, slots))


def with_definite_items(
    trace: Tracer, sequence: object, action: Callable[[list[object]], object], use: str
) -> object:
    """Return `action(items)`, traced for each combination of items that may be present."""
    slots = slots_of(trace, sequence)
    if not has_few_shapes(trace, sequence):
        raise needs_value("the length of this list", use)
    uncertain = next(filter(may_be_absent, slots), None)
    if uncertain is None:
        return action(list(slots))

    def again() -> object:
        return with_definite_items(trace, tuple(slots), action, use)

    return branches.cond(trace, uncertain.flag_of(ABSENT), again, again, Mode.EXACT)


def as_position(sequence: object, key: object) -> Any:
    if type(key) is int:
        return key
    if not isinstance(key, Symbolic) and not hasattr(key, "__index__"):
        return plainly(operator.getitem, type(sequence)() if type(sequence) in (list, tuple) else (), key)
    return numpy_api.as_index(key)


def is_within_definite(trace: Tracer, slots: Sequence[object], index: Integer) -> bool:
    if type(index) is not int:
        return False
    if not trace.emitted:  # It takes an op to make a slot uncertain.
        return True
    if (
        len(slots) > samples.LONG
        and trace.is_unwritten(slots)
        and _types_in(trace, slots).isdisjoint((Run, Choice))
    ):
        return True
    trace.folding.scan(min(abs(index), len(slots)))
    return not is_ragged(slots[: index + 1] if index >= 0 else slots[index:])


def get_item(trace: Tracer, sequence: object, key: object, /) -> Any:
    if type(key) is slice:
        return get_slice(trace, sequence, key)
    index = as_position(sequence, key)
    kind = "list" if isinstance(sequence, list) else "tuple"
    slots = trace.outside.contents(sequence, index if type(index) is int else WHOLE)
    is_definite = is_within_definite(trace, slots, index)
    if not is_definite:
        slots = slots_of(trace, sequence)
    if is_definite or is_within_definite(trace, slots, index):
        if not -len(slots) <= index < len(slots):
            raise IndexError(f"{kind} index out of range")
        return branches.require_present(trace, slots[index], IndexError)

    if Run in _types_in(trace, slots):
        if trace.loop_starts and len(slots) > 1 and sum(type(slot) is Run for slot in slots) <= _MAX_PARTS:
            return _item_among_runs(trace, slots, index, kind)
        run = as_run(trace, slots)
        if run.schema is None:
            raise IndexError(f"{kind} index out of range")
        if kind == "tuple":  # The engine's message speaks of a list.
            size = _count(trace, run)
            operands.check((index < size) & (index >= -size), IndexError, "tuple index out of range")
        return leaves.item_at(trace, run, numbers.value_of(trace, index))
    size = length(trace, tuple(slots)) if Choice in _types_in(trace, slots) else len(slots)
    if type(size) is int and not size:
        raise IndexError(f"{kind} index out of range")
    operands.check((index < size) & (index >= -size), IndexError, f"{kind} index out of range")
    if numbers.is_number(slots[0]) and all(map(operator.is_, slots, itertools.repeat(slots[0]))):
        return slots[0]  # A known number can take another type at a join, where a run-time one may not.
    is_long = len(slots) > samples.LONG and _types_in(trace, slots) in ({int}, {float}, {bool})
    if is_long and (column := fixed.column_of(trace, slots)) and column.arrays:
        inputs = *column.constants(trace), numbers.value_of(trace, index)
        return numbers.number(trace.emit("index", inputs, (INTEGER,)))
    if len(slots) > sharing.MOST_TOLD_APART and not sharing.prefers_unrolling(trace):
        rosters.enlist(trace, filter(trace.outside.is_outside, slots))
    if _is_worth_laying_out(trace, slots) and (column := fixed.column_of(trace, slots)):
        return leaves.item_at(trace, column.as_run(trace), numbers.value_of(trace, index))
    scalars = [scalar_schemas.scalar_schema(slot) for slot in slots]
    if all(scalar and scalars[0] and scalar_schemas.are_alike(scalar, scalars[0]) for scalar in scalars):
        if any(scalar and scalar.originals for scalar in scalars):
            return leaves.item_at(trace, as_run(trace, slots), numbers.value_of(trace, index))
        return _look_up_scalar(slots, scalars[0], index)
    if trace.speculating and type(index) is Number and not trace.picks:
        trace.refused_pick = needs_value("this index", f"a {kind} of objects"), len(slots)
        raise trace.refused_pick[0]
    return _pick(trace, slots, index + size * (index < 0))


def _item_among_runs(trace: Tracer, slots: Sequence[object], index: Integer, kind: str) -> Any:
    """Find the part that holds an item. Joining the parts would take time in their length, in every pass."""
    parts: list[tuple[object, ...]] = []
    for is_run, alike in itertools.groupby(slots, lambda slot: type(slot) is Run):
        stretch = tuple(alike)
        parts += [(run,) for run in stretch] if is_run else [stretch]
    many = runs.schema_for(trace, slots)
    if type(many) is schemas.Broken:
        raise many.mismatch.error()
    size = length(trace, tuple(slots))
    operands.check((index < size) & (index >= -size), IndexError, f"{kind} index out of range")

    def from_part(number: int, position: Integer) -> object:
        def here() -> object:
            run = as_run(trace, parts[number])
            if run.schema is None:
                raise Unreachable
            return leaves.item_at(trace, run, numbers.value_of(trace, position))

        if number == len(parts) - 1:
            return here()
        count = length(trace, parts[number])
        is_here = trace.truth(position < count)
        return branches.cond(
            trace, is_here, here, lambda: from_part(number + 1, position - count), Mode.LOOSE
        )

    return from_part(0, index + size * (index < 0))


def _is_worth_laying_out(trace: Tracer, slots: Sequence[object]) -> bool:
    """Whether to read a fixed sequence through engine lists, and not by branches or from an array."""
    if operands.is_numeric(slots[0]):
        is_mixed = len(_types_in(trace, slots)) > 1
        return len(slots) > fixed.FEW and (is_mixed or isinstance(slots[0], Symbolic))
    if sharing.prefers_unrolling(trace):
        return False
    return len(slots) > fixed.FEW or bool(trace.speculating) or sum(map(fixed.is_elastic, slots)) > 2


def _look_up_scalar(slots: Sequence[object], schema: Any, index: Integer) -> Any:
    table = numpy_api.as_tensor(list(slots), schema.dtype)
    found = table[index]
    return numbers.number(found.value) if schema.is_weak else found


def _pick(trace: Tracer, slots: Sequence[object], position: Integer) -> Any:
    options: list[tuple[Flag, object]] = []
    before: Integer = 0
    for slot in slots:
        is_here = position == before
        chosen: Flag = is_here if isinstance(is_here, bool) else is_here.value
        if may_be_absent(slot):
            chosen = flags.both(trace, chosen, flags.negate(trace, slot.flag_of(ABSENT)))
        if flags.simplify(trace, chosen) is not False:
            options.append((chosen, leaves.present_part(slot) if may_be_absent(slot) else slot))
        before = before + _count(trace, slot)
    return branches.select(trace, options, lambda item: item, Mode.EXACT) if options else DEAD


def slice_bounds(key: slice) -> list[Any]:
    return [None if bound is None else as_index(bound) for bound in (key.start, key.stop, key.step)]


def as_index(value: object) -> object:
    trace = current()
    return branches.split(trace, retyped.as_index(trace, value), numpy_api.as_index)


def get_slice(trace: Tracer, sequence: object, key: slice) -> object:
    bounds = slice_bounds(key)
    slots = slots_of(trace, sequence)

    def finish(items: Iterable[object]) -> object:
        return context.own(trace, list(items)) if isinstance(sequence, list) else tuple(items)

    if Number not in map(type, bounds):
        reaches = [
            slots[:bound] if bound >= 0 else slots[bound:] for bound in bounds[:2] if bound is not None
        ]
        crossing = None not in bounds[:2] and (bounds[0] < 0) != (bounds[1] < 0)
        is_aligned = bounds[2] in (None, 1) and not crossing and not any(map(is_ragged, reaches))
        if is_aligned or not is_ragged(slots):
            return finish(plainly(operator.getitem, slots, slice(*bounds)))
        if has_few_shapes(trace, sequence):
            return with_definite_items(
                trace, tuple(slots), lambda items: finish(items[slice(*bounds)]), "a slice"
            )
    run = as_run(trace, slots)
    given = [numbers.value_of(trace, bound) for bound in bounds if bound is not None]
    lists = [trace.emit("list_slice", (items, *given), (slice_item(bounds),)) for items in run.lists]
    return finish([new_run(trace, run.schema, lists, [run])])


def append(trace: Tracer, sequence: Sequence[object], item: object, /) -> None:
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence, is_read=False)
        list.append(sequence, item)
    mutation.replay(trace, sequence, list.append, item)


def stacked(trace: Tracer, sequence: object, *, allow_empty: bool = True) -> Tensor:
    """Return a sequence of run-time length as one array, as `np.array` would."""
    run = run_of_arrays(trace, sequence)
    if run.schema is None and allow_empty:
        return operands.constant(numpy_api.as_tensor([]).known())
    stack = trace.emit("list_stack", run.lists[:1], (allow_empty,))
    if type(run.schema) is schemas.Array and run.schema.packing:
        return Tensor.of_bytes(stack, Packing(run.schema.dtype))
    result = Tensor.array(stack, c_ordered=True)
    return result[:, 0] if type(run.schema) is schemas.Array and not run.schema.dims else result


def run_of_arrays(trace: Tracer, sequence: object) -> Run:
    """Return a run of arrays or scalars. Nested sequences and mixed items become arrays."""
    run = as_run(trace, slots_of(trace, sequence))
    if type(run.schema) in (schemas.Record, schemas.Options):
        arrays: list[object] = context.own(trace, [])

        def as_array(item: object) -> object:
            return trace.call(np.asarray, (item,), {}) if _holds_stand_in(item) else numpy_api.as_tensor(item)

        def add(item: object) -> None:
            append(trace, arrays, branches.split(trace, item, as_array, Mode.STRICT))

        iterators.for_each(trace, (run,), add)
        run = as_run(trace, arrays)
    if run.schema is not None and type(run.schema) not in (scalar_schemas.Scalar, schemas.Array):
        raise refuse(
            f"a list of {schemas.describe(run.schema)} cannot become an array.",
            "Collect numbers or arrays of one dtype.",
        )
    trace.note_read(run.life)
    return run


def _holds_stand_in(item: object) -> bool:
    return isinstance(item, StandIn) or (type(item) in (list, tuple) and any(map(_holds_stand_in, item)))  # type: ignore[call-overload]
