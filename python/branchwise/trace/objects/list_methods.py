"""The methods that change a list, and unpacking."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from branchwise.core import context, operands
from branchwise.core.context import plainly
from branchwise.core.numbers import Number
from branchwise.core.registry import Handler
from branchwise.core.schemas import Run, is_ragged
from branchwise.core.symbolic import ABSENT, Choice, may_be_absent, needs_value
from branchwise.core.tensor import Tensor
from branchwise.polyfills import lists
from branchwise.trace.flow import branches, leaves, runs
from branchwise.trace.objects import iteration, iterators, polyfilled, sequences
from branchwise.trace.state import mutation
from branchwise.trace.state.tracer import Tracer


def set_item(trace: Tracer, sequence: list[object], key: object, value: object, /) -> None:
    """Assign to an item or a slice, or delete it if `value` is `ABSENT`."""
    if type(key) is slice:
        bounds = sequences.slice_bounds(key)
        items = [] if value is ABSENT else iteration.collect(trace, value)
        is_uncertain = (
            Number in map(type, bounds) or is_ragged(trace.outside.contents(sequence)) or is_ragged(items)
        )
        if is_uncertain and any(bound is not None for bound in bounds):
            if value is ABSENT:
                raise needs_value("this slice", "a write to a list")
            trace.call(lists.assign_slice, (sequence, *bounds, tuple(items)), {})
            return
        slots = mutation.writable(trace, sequence)
        trace.folding.scan(len(slots) + len(items))
        if value is ABSENT:
            plainly(operator.delitem, slots, slice(*bounds))
        else:
            plainly(operator.setitem, slots, slice(*bounds), items)
        mutation.replay_contents(trace, slots)
        return
    index = sequences.as_position(sequence, key)
    slots = mutation.writable(trace, sequence)
    write: Callable[..., None] = list.__delitem__ if value is ABSENT else list.__setitem__
    extra = () if value is ABSENT else (value,)
    if sequences.is_within_definite(trace, slots, index):
        plainly(write, slots, index, *extra)
    else:
        polyfilled.retry_as_run(trace, slots)
        run = runs.as_run(trace, slots, *extra)
        slots[:] = [runs.edited(trace, run, "list_set" if extra else "list_delete", index, *extra)]
    mutation.replay(trace, slots, write, index, *extra)


def extend(trace: Tracer, sequence: Sequence[object], iterable: object, /) -> None:
    items = iteration.collect(trace, iterable)
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence, is_read=False)
        list.extend(sequence, items)
    mutation.replay(trace, sequence, list.extend, tuple(items))


def insert(trace: Tracer, sequence: list[object], index: Any, item: Any, /) -> None:
    index = sequences.as_index(index)
    slots = mutation.writable(trace, sequence)
    if type(index) is int and (index == 0 or sequences.is_within_definite(trace, slots, index - (index > 0))):
        list.insert(slots, index, item)
    else:
        slots[:] = [runs.edited(trace, runs.as_run(trace, slots, item), "list_insert", index, item)]
    mutation.replay(trace, slots, list.insert, index, item)


def pop(trace: Tracer, sequence: list[object], index: Any = -1, /) -> object:
    index, size = sequences.as_index(index), sequences.length(trace, sequence)
    operands.check(size > 0, IndexError, "pop from empty list")
    if type(index) is Number or index not in (0, -1):
        operands.check((index < size) & (index >= -size), IndexError, "pop index out of range")
    item = sequences.get_item(trace, sequence, index)
    set_item(trace, sequence, index, ABSENT)
    return item


def clear(trace: Tracer, sequence: Sequence[object], /) -> None:
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence)
        list.clear(sequence)
    mutation.replay(trace, sequence, list.clear)


def reverse(trace: Tracer, sequence: Sequence[object], /) -> None:
    slots = mutation.writable(trace, sequence)
    slots[:] = (
        sequences.get_slice(trace, slots, slice(None, None, -1))
        if Run in set(map(type, slots))
        else slots[::-1]
    )
    mutation.replay(trace, slots, list.reverse)


def copy(trace: Tracer, sequence: list[object], /) -> list[object]:
    return context.own(trace, list(trace.outside.contents(sequence)))


LIST_METHODS: dict[str, Handler] = {
    method.__name__: method for method in (sequences.append, extend, insert, pop, clear, reverse, copy)
}


def repeated(trace: Tracer, sequence: Sequence[object], count: Any) -> object:
    """Return `sequence * count`."""
    count = sequences.as_index(count)
    slots = tuple(trace.outside.contents(sequence))
    result: list[object] = context.own(trace, [])
    if type(count) is int:
        result += plainly(operator.mul, slots, count)
        trace.folding.scan(len(result))
    else:
        iterators.for_each(trace, iterators.Range(0, count, 1), lambda _: extend(trace, result, slots))
    return result if isinstance(sequence, list) else tuple(result)


def unpack(trace: Tracer, value: object, count: int, star: int | None) -> tuple[object, ...]:
    """Return one item for each target of an assignment."""
    if type(value) is Choice:
        return branches.split(trace, value, lambda option: unpack(trace, option, count, star))  # type: ignore[no-any-return]
    source: object
    if type(value) is Tensor and value.ndim and star is None:
        source, size = value, value.shape[0]
    else:
        limit = count + 1 if star is None else None
        source = tuple(iteration.collect(trace, value, limit, "cannot unpack non-iterable {} object"))
        size = sequences.length(trace, source)
    if star is None:
        operands.check(
            size >= count, ValueError, f"not enough values to unpack (expected {count}, got {{}})", size
        )
        if sys.version_info >= (3, 14) and type(value) in (list, tuple):
            message = f"too many values to unpack (expected {count}, got {{}})"
            operands.check(size <= count, ValueError, message, sequences.length(trace, value))
        else:
            operands.check(size <= count, ValueError, f"too many values to unpack (expected {count})")
        if type(source) is Tensor:
            return tuple(source[at] for at in range(count))
        if len(source) == count and Run not in set(map(type, source)):
            return tuple(leaves.present_part(slot) if may_be_absent(slot) else slot for slot in source)
        return tuple(sequences.get_item(trace, source, at) for at in range(count))
    message = f"not enough values to unpack (expected at least {count - 1}, got {{}})"
    operands.check(size >= count - 1, ValueError, message, size)
    after = count - 1 - star
    middle = branches.split(
        trace, sequences.get_slice(trace, source, slice(star, None)), lambda rest: copy(trace, rest)
    )
    if after:
        middle = branches.split(
            trace, middle, lambda rest: sequences.get_slice(trace, rest, slice(None, -after))
        )
    return (
        *(sequences.get_item(trace, source, at) for at in range(star)),
        middle,
        *(sequences.get_item(trace, source, at) for at in range(-after, 0)),
    )
