"""The types of what compiled functions return."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import NoneType
from typing import NamedTuple, TypeAlias

import numpy as np

from branchwise.base.dtypes import DTYPE_CODES, DType, RealArray
from branchwise.core.numbers import NUMBER_DTYPES


class Array(NamedTuple):
    """An `ndarray`. A size of -1 is known only at run time."""

    dtype: DType
    dims: tuple[int, ...]
    may_be: tuple[int, ...] = ()  # The positions of the arguments that it may be, and not a new array.
    order: str = "C"  # In memory: "C", "F", or "K" for any.


class Nest(NamedTuple):
    """A tuple or a list of a fixed length."""

    kind: type
    items: tuple[Result, ...]


class Never:
    """The type of a call that is expected to raise."""


# A type is `NoneType`, that of a Python number or a NumPy scalar, `object` for a host object, or `Never`.
Result: TypeAlias = Array | Nest | type


def vector(dtype: type | DType, size: int = -1) -> Array:
    return Array(np.dtype(dtype), (size,))


def several(*items: Result) -> Nest:
    return Nest(tuple, items)


def type_of(value: object, arguments: Sequence[object] = ()) -> Result:
    """Return the type of what a call on these arguments returned."""
    kind = type(value)
    if type(value) is np.ndarray and value.dtype in DTYPE_CODES:
        sources = tuple(at for at, argument in enumerate(arguments) if is_same_array(value, argument))
        return Array(value.dtype, value.shape, sources, "C" if value.flags.c_contiguous else "K")
    if type(value) is tuple or (type(value) is list and value):
        return Nest(kind, tuple(type_of(item, arguments) for item in value))
    is_scalar = isinstance(value, np.generic) and value.dtype in DTYPE_CODES
    return kind if is_scalar or kind in NUMBER_DTYPES or kind is NoneType else object


def without_sizes(result: Result) -> Result:
    """Return a type that says nothing of sizes. A list of unknown length is a host object."""
    if isinstance(result, Nest):
        return Nest(tuple, tuple(map(without_sizes, result.items))) if result.kind is tuple else object
    return result._replace(dims=(-1,) * len(result.dims)) if isinstance(result, Array) else result


def merged(first: Result, second: Result) -> Result:
    """Return the first type, with only those sizes that the second has too."""
    if isinstance(first, Nest) and isinstance(second, Nest) and len(first.items) == len(second.items):
        return Nest(first.kind, tuple(map(merged, first.items, second.items)))
    if isinstance(first, Array) and isinstance(second, Array) and len(first.dims) == len(second.dims):
        dims = tuple(a if a == b else -1 for a, b in zip(first.dims, second.dims, strict=True))
        return first._replace(dims=dims, order=first.order if first.order == second.order else "K")
    return without_sizes(first)


def is_same_array(array: RealArray, other: object) -> bool:
    """Whether two arrays are the same elements of the same memory."""
    if array is other:
        return True
    if not isinstance(other, np.ndarray) or not np.may_share_memory(array, other):
        return False
    is_alike = (array.dtype, array.shape, array.strides) == (other.dtype, other.shape, other.strides)
    return is_alike and array.ctypes.data == other.ctypes.data


def parts_of(result: Result) -> Iterator[Result]:
    """Yield a type, and then all the types inside it."""
    yield result
    for item in result.items if type(result) is Nest else ():
        yield from parts_of(item)


def dtype_of(kind: type) -> DType | None:
    """Return the dtype in which a graph holds a Python number or a NumPy scalar."""
    return np.dtype(kind) if issubclass(kind, np.generic) else NUMBER_DTYPES.get(kind)


def describe(result: Result) -> str:
    if isinstance(result, Array):
        return f"{result.dtype}[{', '.join(str(size) if size >= 0 else '?' for size in result.dims)}]"
    if isinstance(result, Nest):
        return f"a {result.kind.__name__} of {len(result.items)}"
    return {Never: "an exception", NoneType: "None", int: "an int64"}.get(result, result.__name__)
