"""Reading and assigning the fields and the records of structured arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise.base import records
from branchwise.base.dtypes import DTYPE_CODES, DType
from branchwise.core import operands
from branchwise.core.context import refuse
from branchwise.core.storage import Packing, Split
from branchwise.core.tensor import METHODS, Tensor
from branchwise.numpy_api.arrays import creation, indexing
from branchwise.numpy_api.common import as_tensor, convert, unsupported
from branchwise.numpy_api.common.parameters import Size


def names_of(dtype: DType) -> tuple[str, ...]:
    """Return the names of a dtype's fields."""
    return dtype.names or ()


def is_structured(value: object) -> bool:
    """Whether this is a structured array or a record, real or not."""
    return isinstance(value, (Tensor, np.ndarray, np.void)) and records.is_structured(value.dtype)


def zeros(shape: Sequence[Size], dtype: DType) -> Tensor:
    """Return `np.zeros(shape, dtype)`."""
    data = creation.zeros((*shape, dtype.itemsize), records.BYTE)
    return Tensor.of_bytes(data.value, Packing(dtype))


def _bytes_of_field(x: Tensor, name: str) -> Tensor:
    """Return a view of a field's bytes. A subarray's axes come before the last."""
    assert x.dtype.fields is not None
    dtype, offset = x.dtype.fields[name][:2]
    data = x.as_bytes()[..., offset : offset + dtype.itemsize]
    return data.view(Split((*dtype.shape, dtype.base.itemsize))) if dtype.shape else data


def _is_readable(dtype: DType) -> bool:
    return dtype.base in DTYPE_CODES or records.is_structured(dtype.base)


def field(x: Tensor, name: str) -> Tensor:
    """Return a view of one field. It is an array, of rank 0 if need be."""
    dtype = x.dtype[name]
    if not _is_readable(dtype):
        raise refuse(
            f"the field `{name}` has the dtype {dtype.base}, which is not supported.",
            "Read that field outside the function.",
        )
    return _bytes_of_field(x, name).packed(Packing(dtype.base))


def _selected(x: Tensor, key: Any) -> Tensor | None:
    """Return the view that a key of fields selects, or `None` for any other key."""
    if x.is_record and operands.is_numeric(key):
        key = convert.fixed_index(key)
    is_names = isinstance(key, list) and bool(key) and all(isinstance(name, str) for name in key)
    if not isinstance(key, str) and not is_names and not (x.is_record and type(key) is int):
        return None
    example: Any = np.zeros((), x.dtype)
    try:
        found = (example[()] if x.is_record else example)[key]
    except (LookupError, ValueError) as error:
        raise error.with_traceback(None) from None
    if is_names:
        return x.as_bytes().packed(Packing(found.dtype))
    return field(x, key if isinstance(key, str) else names_of(x.dtype)[key])


def getitem(x: Tensor, key: object) -> Tensor:
    """Return `x[key]`, for any array."""
    view = _selected(x, key) if x.is_structured else None
    if view is None:
        return indexing.getitem(x, key)
    return indexing.getitem(view, ()) if x.is_record and not view.ndim else view


def setitem(x: Tensor, key: object, value: Any) -> None:
    """Do `x[key] = value`, for any array."""
    if not x.is_structured:
        indexing.setitem(x, key, value)
    elif (view := _selected(x, key)) is not None:
        setitem(view, () if x.is_record and not view.ndim else ..., value)
    elif x.is_record:
        raise unsupported("assigning to a record by this key", "Name one of its fields.")
    elif (parsed := indexing.parse(x, key)).arrays:
        changed = indexing.getitem(x, key)
        assign(changed, value)
        indexing.Selection(x.as_bytes(), parsed).write(changed.as_bytes())
    else:
        assign(x.view(parsed.view), value)


def assign(target: Tensor, value: Any) -> None:
    """Do `target[...] = value`. It leaves alone the bytes between the fields."""
    if isinstance(value, list) or (isinstance(value, tuple) and target.ndim):
        value = converted(value, target.dtype)
    names = names_of(target.dtype)
    if is_structured(value):
        _assign_records(target, as_tensor(value))
    elif isinstance(value, tuple):
        if len(value) != len(names):
            raise ValueError(
                f"could not assign tuple of length {len(value)} to structure with {len(names)} fields."
            )
        for name, item in zip(names, value, strict=True):
            _assign_field(target, name, item)
    elif isinstance(value, (Tensor, np.ndarray)) and value.ndim:
        raise unsupported("converting a plain array to a structured dtype", "Assign each field.")
    else:
        for name in names:
            _assign_field(target, name, value)


def _assign_field(target: Tensor, name: str, value: Any) -> None:
    dtype = target.dtype[name]
    if not _is_readable(dtype) and isinstance(value, (str, bytes, int, float, np.generic)):
        encoded = np.zeros(dtype.shape, dtype.base)
        convert.ask_numpy(encoded.__setitem__, ..., value)
        _bytes_of_field(target, name)[...] = operands.constant(records.bytes_of(encoded))
        return
    view = field(target, name)
    setitem(view, ... if view.ndim else (), value)


def _assign_records(target: Tensor, source: Tensor) -> None:
    if source.dtype == target.dtype and not _has_gaps(target.dtype):
        creation.assign(target.as_bytes(), source.as_bytes())
        return
    convert.ask_numpy(np.zeros((), target.dtype).__setitem__, ..., np.zeros((), source.dtype))
    source = convert.copied(source)  # The two may overlap.
    for name, other in zip(names_of(target.dtype), names_of(source.dtype), strict=True):
        if target.dtype[name].shape != source.dtype[other].shape:
            raise unsupported("assigning between fields of different shapes", "Assign each field.")
        if target.dtype[name] == source.dtype[other] and not _has_gaps(target.dtype[name]):
            creation.assign(_bytes_of_field(target, name), _bytes_of_field(source, other))
        else:
            setitem(field(target, name), ..., field(source, other))


def _has_gaps(dtype: DType) -> bool:
    base = dtype.base
    if base.names is None:
        return False
    assert base.fields is not None
    end = 0
    for name in base.names:
        inner, offset = base.fields[name][:2]
        if offset != end or _has_gaps(inner):
            return True
        end += inner.itemsize
    return end != base.itemsize


def converted(value: Any, dtype: DType) -> Tensor:
    """Return a new array of a structured dtype, as `np.array(value, dtype)` does."""
    if _is_fixed(value):
        contents = convert.ask_numpy(np.array, value, dtype)
        return Tensor.of_bytes(operands.constant(records.bytes_of(contents)).value, Packing(dtype))
    if isinstance(value, list):
        rows = [converted(row, dtype).as_bytes() for row in value]
        return Tensor.of_bytes(as_tensor(rows).value, Packing(dtype))
    result = zeros(as_tensor(value).shape if is_structured(value) else (), dtype)
    assign(result, value)
    return result


def _is_fixed(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_fixed, value))
    return isinstance(value, (int, float, complex, str, bytes, np.generic)) and not isinstance(value, np.void)


METHODS["__getitem__"] = getitem
METHODS["__setitem__"] = setitem
