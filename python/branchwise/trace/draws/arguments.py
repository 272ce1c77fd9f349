"""Reads the usual arguments of draws. Each function here raises `UnusualError` for any others."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from branchwise._engine import MAX_RANK, Value
from branchwise.base.dtypes import DTYPE_CODES, INT64, DType
from branchwise.core import numbers
from branchwise.core.context import current
from branchwise.core.numbers import INT64_RANGE, Number
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import convert
from branchwise.numpy_api.common.parameters import Size
from branchwise.trace.draws.source import UnusualError

Shape: TypeAlias = tuple[Size, ...]


def _is_numbers(value: object) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_numbers, value))  # type: ignore[call-overload]
    if isinstance(value, (Tensor, np.generic)):
        return value.dtype in DTYPE_CODES
    return value in INT64_RANGE if type(value) is int else numbers.is_number(value) or type(value) is range


def tensor(value: object, dtype: DType | None = None) -> Tensor:
    """Read numbers, which must be safe to cast to `dtype`."""
    if not _is_numbers(value):
        raise UnusualError
    found = convert.as_tensor(value)
    if dtype is not None and not np.can_cast(found.dtype, dtype):
        raise UnusualError
    return found if dtype is None else convert.cast(found, dtype)


def integer(value: object) -> Size:
    """Read one integer. If it is known, it may have any size."""
    if type(value) is int or isinstance(value, np.integer):
        return int(value)
    if type(value) not in (Number, Tensor):
        raise UnusualError
    found = tensor(value)
    if found.ndim or found.dtype.kind == "b":
        raise UnusualError
    return convert.size_of(tensor(found, INT64).value)


def at_least_zero(count: Size) -> Size:
    return convert.size_of(current().emit("maximum", convert.size_values((count, 0))))


def shape(size: Any) -> Shape | None:
    """Read NumPy's `size`."""
    if size is None:
        return None
    is_sequence = type(size) in (list, tuple) or (type(size) is Tensor and size.ndim and size.dims[0] >= 0)
    sizes = tuple(map(integer, size if is_sequence else (size,)))
    if len(sizes) > MAX_RANK or any(type(each) is int and not 0 <= each < 2**63 for each in sizes):
        raise UnusualError
    return sizes


def wrapped(value: Size | Tensor) -> Value:
    """Return an integer as an int64, modulo 2⁶⁴."""
    if isinstance(value, int):
        return current().constant((value + 2**63) % 2**64 - 2**63)
    return value.value


def span(low: Size | Tensor, high: Size | Tensor, is_closed: bool) -> Value:
    """Return how far the greatest integer of a range is from the least, as the engine takes it."""
    trace = current()
    last = wrapped(high) if is_closed else trace.emit("subtract", (wrapped(high), trace.constant(1)))
    return last if type(low) is int and low == 0 else trace.emit("subtract", (last, wrapped(low)))


def every(*tests: Any) -> Any:
    """Return whether all these bools hold, throughout those that are arrays."""
    if any(test is False for test in tests):
        return False
    open_tests: Iterable[Any] = (
        test.all() if type(test) is Tensor and test.is_array else test for test in tests if test is not True
    )
    return functools.reduce(operator.and_, open_tests, True)
