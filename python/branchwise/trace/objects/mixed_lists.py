"""Lists of items whose dtypes depend on the run. So does the dtype of the array that NumPy makes of one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise.base.dtypes import FLOAT64, DType
from branchwise.core import context, flags, numbers, operands, scalar_schemas, schemas
from branchwise.core.context import Flag
from branchwise.core.scalar_schemas import Scalar
from branchwise.core.schemas import Mode, Run, Schema
from branchwise.core.symbolic import ABSENT, Choice, may_be_absent
from branchwise.core.tensor import Tensor
from branchwise.trace.flow import branches, retyped
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.objects import iterators, sequences
from branchwise.trace.state.tracer import Tracer

_SEQUENCES = (list, tuple)
_MAX_DEPTH = 32


def split_all(trace: Tracer, values: Sequence[object], action: Callable[..., object]) -> object:
    """Return `action(*values)`, traced for each dtype that NumPy may find for the lists among them."""
    for position, value in enumerate(values):
        if type(value) in _SEQUENCES and _holds_mixed(trace, value, 0):

            def with_dtype(dtype: DType, at: int = position) -> object:
                uniform = (*values[:at], _cast(trace, values[at], dtype), *values[at + 1 :])
                return split_all(trace, uniform[at + 1 :], functools.partial(action, *uniform[: at + 1]))

            return branches.select(trace, _possible_dtypes(trace, value), with_dtype, Mode.WIDENING)
        if type(value) in _SEQUENCES and _may_be_empty_and_narrow(trace, value):

            def with_items(items: object, at: int = position) -> object:
                return split_all(trace, values[at + 1 :], functools.partial(action, *values[:at], items))

            is_filled = numbers.truth(trace, numbers.value_of(trace, sequences.length(trace, value)))
            sides = functools.partial(with_items, value), functools.partial(with_items, ())
            return branches.cond(trace, is_filled, *sides, Mode.WIDENING)
    return action(*values)


def _may_be_empty_and_narrow(trace: Tracer, value: object) -> bool:
    """Whether a list may be empty, and so give float64, where its items' dtype would soon wrap around."""
    slots = sequences.slots_of(trace, value)
    if not slots or not all(type(slot) is Run or may_be_absent(slot) for slot in slots):
        return False
    schema = Joiner(trace, trace.site, 0, Mode.EXACT).schema_of(tuple(slots))
    dtypes = [scalar.dtype for scalar in _scalars(schema)]
    return any(dtype.kind == "u" or (dtype.kind == "i" and dtype.itemsize < 4) for dtype in dtypes)


def _possible_dtypes(trace: Tracer, value: object) -> list[tuple[Flag, DType]]:
    schema = Joiner(trace, trace.site, 0, Mode.EXACT).schema_of(tuple(sequences.slots_of(trace, value)))
    dtypes = list(dict.fromkeys(each.dtype for scalar in _scalars(schema) for each in _types_of(scalar)))
    seen = _dtypes_in(trace, value, dtypes)
    outcomes: dict[DType, Flag] = {}
    for subset in range(2 ** len(dtypes)):
        present = [dtype for bit, dtype in enumerate(dtypes) if subset >> bit & 1]
        dtype = np.result_type(*(present or dtypes))
        matches = seen == subset
        flag = matches if isinstance(matches, bool) else matches.value
        outcomes[dtype] = flags.either(trace, outcomes.get(dtype, False), flag)
    return [(flag, dtype) for dtype, flag in outcomes.items() if flag is not False]


def _holds_mixed(trace: Tracer, value: Any, depth: int) -> bool:
    if type(value) is Run:
        return _is_mixed_schema(value.schema)
    if type(value) is Choice:
        present = [option for _, option in value.options if option is not ABSENT]
        if _are_mixed([_schema_of(option) for option in present]):
            return True
        return any(_holds_mixed(trace, option, depth) for option in present)
    if type(value) in _SEQUENCES and depth < _MAX_DEPTH and (type(value) is tuple or trace.life_of(value)):
        return any(_holds_mixed(trace, item, depth + 1) for item in value if type(item) not in (int, float))
    return retyped.is_retyped(value) and _is_mixed_schema(scalar_schemas.scalar_schema(value))


def _is_mixed_schema(schema: Schema | None) -> bool:
    if type(schema) is Scalar:
        return len(_types_of(schema)) > 1
    if type(schema) is schemas.Options and _are_mixed([_item_schema(option) for option in schema.schemas]):
        return True
    return any(map(_is_mixed_schema, schemas.children(schema)))


def _are_mixed(options: list[Scalar | None]) -> bool:
    kinds = {option and (option.dtype, option.is_weak) for option in options}
    return len(kinds) > 1 and None not in kinds


def _schema_of(item: object) -> Scalar | None:
    """Return the schema of a scalar, or that of an array's elements."""
    item = operands.lift(item)
    if type(item) is Tensor and item.is_array:
        return Scalar(item.dtype, False)
    return scalar_schemas.scalar_schema(item)


def _item_schema(schema: Schema | None) -> Scalar | None:
    if type(schema) is schemas.Array:
        return Scalar(schema.dtype, False)
    if type(schema) is schemas.Same:
        return _schema_of(schema.value)
    return schema if type(schema) is Scalar else None


def _types_of(schema: Scalar) -> list[Scalar]:
    return [schema, *(original for original in schema.originals if _matters(original, schema))]


def _matters(original: Scalar, joined: Scalar) -> bool:
    """Whether an array made of a retyped scalar needs its true dtype.

    The zero that a float64 starts as does not, so that a table of zeros has one dtype.
    """
    is_start = original.constant == 0 and joined.dtype == FLOAT64
    return original.dtype != joined.dtype and not is_start


def _scalars(schema: Schema | None) -> Iterator[Scalar]:
    if scalar := _item_schema(schema):
        yield scalar
    for child in schemas.children(schema):
        yield from _scalars(child)


def _dtypes_in(trace: Tracer, value: object, dtypes: list[DType]) -> object:
    """Return an integer with a bit for each of the dtypes that a nested list holds in this run."""

    def of_item(item: object) -> object:
        if type(item) in _SEQUENCES:
            return _dtypes_in(trace, item, dtypes)
        schema = _schema_of(item)
        if schema is None or schema.dtype not in dtypes:
            return 0
        bits = 1 << dtypes.index(schema.dtype)
        for flag, original in getattr(item, "originals", ()):
            if _matters(original, schema):
                retyped.require_flags(trace)
                bit = 1 << dtypes.index(original.dtype)
                choices = numbers.value_of(trace, bit), numbers.value_of(trace, bits)
                bits = numbers.number(trace.emit("where", (flags.as_value(trace, flag), *choices)))
        return bits

    return iterators.fold(
        trace, value, "the dtypes", 0, lambda bits, item: (bits | branches.split(trace, item, of_item), False)
    )


def _cast(trace: Tracer, value: object, dtype: DType) -> object:
    if type(value) is Choice:
        return branches.split(trace, value, lambda option: _cast(trace, option, dtype))
    value = operands.lift(value)
    if type(value) is Tensor and value.is_array:
        return value.astype(dtype, copy=False)
    if type(value) not in _SEQUENCES:
        return retyped.cast(trace, value, dtype) if scalar_schemas.scalar_schema(value) else value
    items: list[object] = context.own(trace, [])
    iterators.for_each(trace, value, lambda item: sequences.append(trace, items, _cast(trace, item, dtype)))
    return items if type(value) is list else tuple(items)
