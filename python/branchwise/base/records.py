"""Structured arrays at a graph's boundary, which they cross as bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from branchwise.base.dtypes import DType, RealArray

BYTE = np.dtype(np.uint8)


def is_structured(dtype: DType) -> bool:
    """Whether a dtype has fields, and is nothing but its bytes."""
    return dtype.type is np.void and bool(dtype.names) and dtype.itemsize > 0 and not dtype.hasobject


def bytes_of(array: RealArray | np.generic) -> RealArray:
    """Return a view of the bytes of each element, along one more axis."""
    return array.__array__()[..., None].view(BYTE)


class _Fed(np.ndarray[Any, Any]):
    """The bytes of an input. If a result is all of them, it is that input."""

    original: RealArray | np.void


def feed(dtype: DType, array: RealArray | np.void) -> RealArray | None:
    """Return what a pattern feeds to the graph, or `None` for another dtype."""
    if array.dtype is not dtype and not are_same(array.dtype, dtype):
        return None
    data = bytes_of(array).view(_Fed)
    data.original = array
    return data


def is_feed(converter: object) -> bool:
    """Whether a pattern's converter is `feed`, bound to a dtype."""
    return getattr(converter, "func", None) is feed


def are_same(first: DType, second: DType) -> bool:
    """Whether two dtypes are equal, also in the flags that `==` overlooks."""
    return first == second and first.type is second.type and first.isalignedstruct == second.isalignedstruct


def unpack(data: RealArray, dtype: DType, is_record: bool) -> RealArray | np.void:
    """Return the array or the record whose bytes a graph gives."""
    original = getattr(data, "original", None)
    if isinstance(original, np.void if is_record else np.ndarray) and original.dtype == dtype:
        return original
    array = np.asarray(data).view(dtype)[..., 0]
    return array[()] if is_record else array
