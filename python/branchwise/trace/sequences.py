"""Lists and tuples. Each is a real one, whose slots may hold an item that can be absent, or a `Run`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from branchwise import numpy_api
from branchwise._engine import Value
from branchwise.trace import (
    branches,
    flags,
    forms,
    iteration,
    leaves,
    mutation,
    numbers,
    operands,
    retyped,
    scalar_forms,
)
from branchwise.trace.aliasing import Life
from branchwise.trace.context import INT64, Flag, Trace, current, plainly, refuse
from branchwise.trace.forms import Many, Mode
from branchwise.trace.joiner import Joiner
from branchwise.trace.numbers import Number
from branchwise.trace.outside import WHOLE
from branchwise.trace.symbolic import (
    ABSENT,
    DEAD,
    Choice,
    Run,
    Symbolic,
    is_ragged,
    may_be_absent,
    needs_value,
)
from branchwise.trace.tensor import Tensor

_MAX_SPLITS = 6  # Past this many slots that may be absent, tracing each combination would be too slow.
_SLICE = 8


def slots_of(trace: Trace, sequence: Any) -> Sequence[Any]:
    """Return a sequence's slots, with the presence that the enclosing branches imply."""
    slots: Sequence[Any] = trace.outside.contents(sequence)
    if Choice not in set(map(type, slots)):
        return slots
    narrowed = (flags.narrow(trace, slot) for slot in slots)
    return [slot for slot in narrowed if slot is not ABSENT]


def _is_definite(slot: Any) -> bool:
    return type(slot) is not Run and not may_be_absent(slot)


def _count(trace: Trace, slot: Any) -> Any:
    """Return how many items one slot holds."""
    if type(slot) is Run:
        trace.note_read(slot.life)
        return numbers.number(trace.emit("list_length", slot.lists[:1]))
    if not may_be_absent(slot):
        return 1
    return numbers.number(trace.cast(flags.as_value(trace, flags.negate(trace, slot.flag_of(ABSENT))), INT64))


def length(trace: Trace, sequence: Any) -> Any:
    slots = slots_of(trace, sequence)
    if not is_ragged(slots):
        return len(slots)
    counts = [_count(trace, slot) for slot in slots if not _is_definite(slot)]
    total = counts[0]
    for count in (*counts[1:], len(slots) - len(counts)):
        if type(count) is Number or count:
            total = total + count
    return total


def as_run(trace: Trace, slots: Sequence[Any], *others: Any) -> Run:
    """Return all the slots as one run, in a form that fits `others` too."""
    joiner = Joiner(trace, trace.site, trace.tick(), Mode.STRICT)
    many = joiner.many([joiner.form_of(slot) for slot in (*slots, *others)], "the list")
    if type(many) is not Many:
        raise many.mismatch.error()  # type: ignore[union-attr]
    if len(slots) == 1 and type(slots[0]) is Run and slots[0].form is many.item:
        return slots[0]
    lists, sources = leaves.pack(trace, many, slots)
    return _new_run(trace, many.item, lists, sources)


def _new_run(trace: Trace, form: Any, lists: Sequence[Value], sources: list[Any]) -> Run:
    life = Life(trace.tick(), trace.site, is_run=True)
    leaves.link(trace, [life], [sources])
    return Run(form, tuple(lists), life)


def _edited(trace: Trace, run: Run, op: str, index: Any, *item: Any) -> Run:
    sources: list[Any] = [run]
    values = leaves.item_leaves(trace, Many(run.form), item[0], sources) if item else []
    position = numbers.value_of(trace, index)
    lists = [trace.emit(op, (items, position, *values[at : at + 1])) for at, items in enumerate(run.lists)]
    return _new_run(trace, run.form, lists, sources)


def has_few_shapes(trace: Trace, sequence: Any) -> bool:
    """Whether each combination of the items that may be present can be traced."""
    slots = slots_of(trace, sequence)
    tests = {id(slot.flag_of(ABSENT)) for slot in slots if may_be_absent(slot)}
    return len(tests) <= _MAX_SPLITS and Run not in set(map(type, slots))


def with_definite_items(trace: Trace, sequence: Any, action: Callable[[list[Any]], Any], use: str) -> Any:
    """Return `action(items)`, traced for each combination of items that may be present."""
    slots = slots_of(trace, sequence)
    if not has_few_shapes(trace, sequence):
        raise needs_value("the length of this list", use)
    uncertain = next(filter(may_be_absent, slots), None)
    if uncertain is None:
        return action(list(slots))

    def again() -> Any:
        return with_definite_items(trace, slots if type(slots) is tuple else tuple(slots), action, use)

    return branches.cond(trace, uncertain.flag_of(ABSENT), again, again, Mode.EXACT)


def _as_position(sequence: Any, key: Any) -> Any:
    if type(key) is int:
        return key
    if not isinstance(key, Symbolic) and not hasattr(key, "__index__"):
        return plainly(operator.getitem, type(sequence)() if type(sequence) in (list, tuple) else (), key)
    return numpy_api.as_index(key)


def _is_within_definite(slots: Sequence[Any], index: Any) -> bool:
    if type(index) is not int:
        return False
    return not is_ragged(slots[: index + 1] if index >= 0 else slots[index:])


def get_item(trace: Trace, sequence: Any, key: Any) -> Any:
    if type(key) is slice:
        return _get_slice(trace, sequence, key)
    index = _as_position(sequence, key)
    kind = "list" if isinstance(sequence, list) else "tuple"
    slots = trace.outside.contents(sequence, index if type(index) is int else WHOLE)
    if not _is_within_definite(slots, index):
        slots = slots_of(trace, sequence)
    if _is_within_definite(slots, index):
        if not -len(slots) <= index < len(slots):
            raise IndexError(f"{kind} index out of range")
        return branches.require_present(trace, slots[index], IndexError)

    if Run in set(map(type, slots)):
        run = as_run(trace, slots)
        if run.form is None:
            raise IndexError(f"{kind} index out of range")
        if kind == "tuple":  # The engine's message speaks of a list.
            size = _count(trace, run)
            operands.check((index < size) & (index >= -size), IndexError, "tuple index out of range")
        return leaves.item_at(trace, run, numbers.value_of(trace, index))
    size = length(trace, slots if type(slots) is tuple else tuple(slots))
    if type(size) is int and not size:
        raise IndexError(f"{kind} index out of range")
    operands.check((index < size) & (index >= -size), IndexError, f"{kind} index out of range")
    if numbers.is_number(slots[0]) and all(slot is slots[0] for slot in slots):
        return slots[0]  # A known number can take another type at a join, where a run-time one may not.
    scalars = [forms.scalar_form(slot) for slot in slots]
    if all(scalar and scalars[0] and scalar_forms.are_alike(scalar, scalars[0]) for scalar in scalars):
        if any(scalar and scalar.originals for scalar in scalars):
            return leaves.item_at(trace, as_run(trace, slots), numbers.value_of(trace, index))
        return _look_up_scalar(trace, slots, scalars[0], index)
    if trace.speculating and type(index) is Number:
        raise needs_value("this index", f"a {kind} of objects")
    return _pick(trace, slots, index + size * (index < 0))


def _look_up_scalar(trace: Trace, slots: Sequence[Any], form: Any, index: Any) -> Any:
    table = numpy_api.as_tensor(list(slots), form.dtype)
    found = table[index]
    return numbers.number(found.value) if form.is_weak else found


def _pick(trace: Trace, slots: Sequence[Any], position: Any) -> Any:
    options: list[tuple[Flag, Any]] = []
    before: Any = 0
    for slot in slots:
        is_here = position == before
        chosen: Flag = is_here if isinstance(is_here, bool) else is_here.value
        if may_be_absent(slot):
            chosen = flags.both(trace, chosen, flags.negate(trace, slot.flag_of(ABSENT)))
        if flags.simplify(trace, chosen) is not False:
            options.append((chosen, leaves.present_part(slot) if may_be_absent(slot) else slot))
        before = before + _count(trace, slot)
    return branches.select(trace, options, lambda item: item, Mode.EXACT) if options else DEAD


def _bounds(key: slice) -> list[Any]:
    return [None if bound is None else _as_index(bound) for bound in (key.start, key.stop, key.step)]


def _as_index(value: Any) -> Any:
    trace = current()
    return branches.split(trace, retyped.as_index(trace, value), numpy_api.as_index)


def _get_slice(trace: Trace, sequence: Any, key: slice) -> Any:
    bounds = _bounds(key)
    slots = slots_of(trace, sequence)
    make = list if isinstance(sequence, list) else tuple

    def finish(items: Any) -> Any:
        result = make(items)
        if make is list:
            trace.register(result)
        return result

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
    code = _SLICE + sum(1 << at for at, bound in enumerate(bounds) if bound is not None)
    lists = [trace.emit("list_slice", (items, *given), (code,)) for items in run.lists]
    return finish([_new_run(trace, run.form, lists, [run])])


def set_item(trace: Trace, sequence: list[Any], key: Any, value: Any) -> None:
    """Assign to an item or a slice, or delete it if `value` is `ABSENT`."""
    if type(key) is slice:
        bounds = _bounds(key)
        items = [] if value is ABSENT else iteration.collect(trace, value)
        slots = mutation.writable(trace, sequence)
        if bounds != [None] * 3 and (Number in map(type, bounds) or is_ragged(slots) or is_ragged(items)):
            raise needs_value("this slice", "a write to a list")
        plainly(
            *(
                (operator.delitem, slots, slice(*bounds))
                if value is ABSENT
                else (operator.setitem, slots, slice(*bounds), items)
            )
        )
        mutation.replay_contents(trace, slots)
        return
    index = _as_position(sequence, key)
    slots = mutation.writable(trace, sequence)
    write: Any = list.__delitem__ if value is ABSENT else list.__setitem__
    extra = () if value is ABSENT else (value,)
    if _is_within_definite(slots, index):
        plainly(write, slots, index, *extra)
    else:
        run = as_run(trace, slots, *extra)
        slots[:] = [_edited(trace, run, "list_set" if extra else "list_delete", index, *extra)]
    mutation.replay(trace, slots, write, index, *extra)


def append(trace: Trace, sequence: list[Any], item: Any, /) -> None:
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence, is_read=False)
        list.append(sequence, item)
    mutation.replay(trace, sequence, list.append, item)


def extend(trace: Trace, sequence: list[Any], iterable: Any, /) -> None:
    items = iteration.collect(trace, iterable)
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence, is_read=False)
        list.extend(sequence, items)
    mutation.replay(trace, sequence, list.extend, tuple(items))


def insert(trace: Trace, sequence: list[Any], index: Any, item: Any, /) -> None:
    index = _as_index(index)
    slots = mutation.writable(trace, sequence)
    if type(index) is int and (index == 0 or _is_within_definite(slots, index - (index > 0))):
        list.insert(slots, index, item)
    else:
        slots[:] = [_edited(trace, as_run(trace, slots, item), "list_insert", index, item)]
    mutation.replay(trace, slots, list.insert, index, item)


def pop(trace: Trace, sequence: list[Any], index: Any = -1, /) -> Any:
    index, size = _as_index(index), length(trace, sequence)
    operands.check(size > 0, IndexError, "pop from empty list")
    if type(index) is Number or index not in (0, -1):
        operands.check((index < size) & (index >= -size), IndexError, "pop index out of range")
    item = get_item(trace, sequence, index)
    set_item(trace, sequence, index, ABSENT)
    return item


def clear(trace: Trace, sequence: list[Any], /) -> None:
    if not mutation.may_skip_reading(trace, sequence):
        sequence = mutation.writable(trace, sequence)
        list.clear(sequence)
    mutation.replay(trace, sequence, list.clear)


def reverse(trace: Trace, sequence: list[Any], /) -> None:
    slots = mutation.writable(trace, sequence)
    slots[:] = (
        _get_slice(trace, slots, slice(None, None, -1)) if Run in set(map(type, slots)) else slots[::-1]
    )
    mutation.replay(trace, slots, list.reverse)


def copy(trace: Trace, sequence: list[Any], /) -> list[Any]:
    result = list(trace.outside.contents(sequence))
    trace.register(result)
    return result


LIST_METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (append, extend, insert, pop, clear, reverse, copy)
}


def repeated(trace: Trace, sequence: Any, count: Any) -> Any:
    """Return `sequence * count`."""
    count = _as_index(count)
    slots = tuple(trace.outside.contents(sequence))
    result: list[Any] = []
    trace.register(result)
    if type(count) is int:
        result += plainly(operator.mul, slots, count)
    else:
        iteration.for_each(trace, iteration.Range(0, count, 1), lambda _: extend(trace, result, slots))
    return result if isinstance(sequence, list) else tuple(result)


def unpack(trace: Trace, value: Any, count: int, star: int | None) -> tuple[Any, ...]:
    """Return one item for each target of an assignment."""
    if type(value) is Choice:
        return branches.split(trace, value, lambda option: unpack(trace, option, count, star))  # type: ignore[no-any-return]
    source: Any
    if type(value) is Tensor and value.ndim and star is None:
        source, size = value, value.shape[0]
    else:
        limit = count + 1 if star is None else None
        source = tuple(iteration.collect(trace, value, limit, "cannot unpack non-iterable {} object"))
        size = length(trace, source)
    if star is None:
        operands.check(
            size >= count, ValueError, f"not enough values to unpack (expected {count}, got {{}})", size
        )
        if sys.version_info >= (3, 14) and type(value) in (list, tuple):
            message = f"too many values to unpack (expected {count}, got {{}})"
            operands.check(size <= count, ValueError, message, length(trace, value))
        else:
            operands.check(size <= count, ValueError, f"too many values to unpack (expected {count})")
        if type(source) is Tensor:
            return tuple(source[at] for at in range(count))
        if len(source) == count and Run not in set(map(type, source)):
            return tuple(leaves.present_part(slot) if may_be_absent(slot) else slot for slot in source)
        return tuple(get_item(trace, source, at) for at in range(count))
    message = f"not enough values to unpack (expected at least {count - 1}, got {{}})"
    operands.check(size >= count - 1, ValueError, message, size)
    after = count - 1 - star
    middle = branches.split(
        trace, _get_slice(trace, source, slice(star, None)), lambda rest: copy(trace, rest)
    )
    if after:
        middle = branches.split(trace, middle, lambda rest: _get_slice(trace, rest, slice(None, -after)))
    return (
        *(get_item(trace, source, at) for at in range(star)),
        middle,
        *(get_item(trace, source, at) for at in range(-after, 0)),
    )


def stacked(trace: Trace, sequence: Any, *, allow_empty: bool = True) -> Tensor:
    """Return a sequence of run-time length as one array, as `np.array` would."""
    run = run_of_arrays(trace, sequence)
    if run.form is None and allow_empty:
        return operands.constant(numpy_api.as_tensor([]).known())
    result = Tensor.array(trace.emit("list_stack", run.lists[:1], (allow_empty,)), c_ordered=True)
    return result[:, 0] if type(run.form) is forms.Array and not run.form.dims else result


def run_of_arrays(trace: Trace, sequence: Any) -> Run:
    """Return a run of arrays or scalars. Nested sequences and mixed items become arrays."""
    run = as_run(trace, slots_of(trace, sequence))
    if type(run.form) in (forms.Record, forms.Options):
        arrays: list[Any] = []
        trace.register(arrays)

        def add(item: Any) -> None:
            append(trace, arrays, branches.split(trace, item, numpy_api.as_tensor, Mode.STRICT))

        iteration.for_each(trace, (run,), add)
        run = as_run(trace, arrays)
    if run.form is not None and type(run.form) not in (forms.Scalar, forms.Array):
        raise refuse(
            f"a list of {forms.describe(run.form)} cannot become an array.",
            "Collect numbers or arrays of one dtype.",
        )
    trace.note_read(run.life)
    return run
