"""Lists of items whose dtypes depend on the run. So does the dtype of the array that NumPy makes of one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise.trace import (
    branches,
    flags,
    forms,
    iteration,
    numbers,
    operands,
    retyped,
    sequences,
)
from branchwise.trace.context import FLOAT64, Flag, Trace
from branchwise.trace.forms import Form, Mode
from branchwise.trace.joiner import Joiner
from branchwise.trace.scalar_forms import Scalar
from branchwise.trace.symbolic import ABSENT, Choice, Run, may_be_absent
from branchwise.trace.tensor import Tensor

_SEQUENCES = (list, tuple)
_MAX_DEPTH = 32


def split_all(trace: Trace, values: Sequence[Any], action: Callable[..., Any]) -> Any:
    """Return `action(*values)`, traced for each dtype that NumPy may find for the lists among them."""
    for position, value in enumerate(values):
        if type(value) in _SEQUENCES and _holds_mixed(trace, value, 0):

            def with_dtype(dtype: np.dtype[Any], at: int = position) -> Any:
                uniform = (*values[:at], _cast(trace, values[at], dtype), *values[at + 1 :])
                return split_all(trace, uniform[at + 1 :], functools.partial(action, *uniform[: at + 1]))

            return branches.select(trace, _possible_dtypes(trace, value), with_dtype, Mode.WIDENING)
        if type(value) in _SEQUENCES and _may_be_empty_and_narrow(trace, value):

            def with_items(items: Any, at: int = position) -> Any:
                return split_all(trace, values[at + 1 :], functools.partial(action, *values[:at], items))

            is_filled = numbers.truth(trace, numbers.value_of(trace, sequences.length(trace, value)))
            sides = functools.partial(with_items, value), functools.partial(with_items, ())
            return branches.cond(trace, is_filled, *sides, Mode.WIDENING)
    return action(*values)


def _may_be_empty_and_narrow(trace: Trace, value: Any) -> bool:
    """Whether a list may be empty, and so give float64, where its items' dtype would soon wrap around."""
    slots = sequences.slots_of(trace, value)
    if not slots or not all(type(slot) is Run or may_be_absent(slot) for slot in slots):
        return False
    form = Joiner(trace, trace.site, 0, Mode.EXACT).form_of(tuple(slots))
    dtypes = [scalar.dtype for scalar in _scalars(form)]
    return any(dtype.kind == "u" or (dtype.kind == "i" and dtype.itemsize < 4) for dtype in dtypes)


def _possible_dtypes(trace: Trace, value: Any) -> list[tuple[Flag, np.dtype[Any]]]:
    form = Joiner(trace, trace.site, 0, Mode.EXACT).form_of(tuple(sequences.slots_of(trace, value)))
    dtypes = list(dict.fromkeys(each.dtype for scalar in _scalars(form) for each in _types_of(scalar)))
    seen = _dtypes_in(trace, value, dtypes)
    outcomes: dict[np.dtype[Any], Flag] = {}
    for subset in range(2 ** len(dtypes)):
        present = [dtype for bit, dtype in enumerate(dtypes) if subset >> bit & 1]
        dtype = np.result_type(*(present or dtypes))
        matches = seen == subset
        flag = matches if isinstance(matches, bool) else matches.value
        outcomes[dtype] = flags.either(trace, outcomes.get(dtype, False), flag)
    return [(flag, dtype) for dtype, flag in outcomes.items() if flag is not False]


def _holds_mixed(trace: Trace, value: Any, depth: int) -> bool:
    kind = type(value)
    if kind is Run:
        return _is_mixed_form(value.form)
    if kind is Choice:
        present = [option for _, option in value.options if option is not ABSENT]
        if _are_mixed([_form_of(option) for option in present]):
            return True
        return any(_holds_mixed(trace, option, depth) for option in present)
    if kind in _SEQUENCES and depth < _MAX_DEPTH and (kind is tuple or trace.life_of(value)):
        return any(_holds_mixed(trace, item, depth + 1) for item in value if type(item) not in (int, float))
    return retyped.is_retyped(value) and _is_mixed_form(forms.scalar_form(value))


def _is_mixed_form(form: Form | None) -> bool:
    if type(form) is Scalar:
        return len(_types_of(form)) > 1
    if type(form) is forms.Options and _are_mixed([_item_form(option) for option in form.forms]):
        return True
    return any(map(_is_mixed_form, forms.children(form)))


def _are_mixed(options: list[Scalar | None]) -> bool:
    kinds = {option and (option.dtype, option.is_weak) for option in options}
    return len(kinds) > 1 and None not in kinds


def _form_of(item: Any) -> Scalar | None:
    """Return the form of a scalar, or that of an array's elements."""
    item = operands.lift(item)
    return Scalar(item.dtype, False) if type(item) is Tensor and item.is_array else forms.scalar_form(item)


def _item_form(form: Form | None) -> Scalar | None:
    if type(form) is forms.Array:
        return Scalar(form.dtype, False)
    if type(form) is forms.Same:
        return _form_of(form.value)
    return form if type(form) is Scalar else None


def _types_of(form: Scalar) -> list[Scalar]:
    return [form, *(original for original in form.originals if _matters(original, form))]


def _matters(original: Scalar, joined: Scalar) -> bool:
    """Whether an array made of a retyped scalar needs its true dtype.

    The zero that a float64 starts as does not, so that a table of zeros has one dtype.
    """
    is_start = original.constant == 0 and joined.dtype == FLOAT64
    return original.dtype != joined.dtype and not is_start


def _scalars(form: Form | None) -> Iterator[Scalar]:
    if scalar := _item_form(form):
        yield scalar
    for child in forms.children(form):
        yield from _scalars(child)


def _dtypes_in(trace: Trace, value: Any, dtypes: list[np.dtype[Any]]) -> Any:
    """Return an integer with a bit for each of the dtypes that a nested list holds in this run."""

    def of_item(item: Any) -> Any:
        if type(item) in _SEQUENCES:
            return _dtypes_in(trace, item, dtypes)
        form = _form_of(item)
        if form is None or form.dtype not in dtypes:
            return 0
        bits = 1 << dtypes.index(form.dtype)
        for flag, original in getattr(item, "originals", ()):
            if _matters(original, form):
                retyped.require_flags(trace)
                bit = 1 << dtypes.index(original.dtype)
                choices = numbers.value_of(trace, bit), numbers.value_of(trace, bits)
                bits = numbers.number(trace.emit("where", (flags.as_value(trace, flag), *choices)))
        return bits

    return iteration.fold(
        trace, value, "the dtypes", 0, lambda bits, item: (bits | branches.split(trace, item, of_item), False)
    )


def _cast(trace: Trace, value: Any, dtype: np.dtype[Any]) -> Any:
    if type(value) is Choice:
        return branches.split(trace, value, lambda option: _cast(trace, option, dtype))
    value = operands.lift(value)
    if type(value) is Tensor and value.is_array:
        return value.astype(dtype, copy=False)
    if type(value) not in _SEQUENCES:
        return retyped.cast(trace, value, dtype) if forms.scalar_form(value) else value
    items: list[Any] = iteration.own(trace, [])
    iteration.for_each(trace, value, lambda item: sequences.append(trace, items, _cast(trace, item, dtype)))
    return items if type(value) is list else tuple(items)
