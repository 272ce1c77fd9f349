"""The functions that make, move, sort and compare whole records."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from branchwise.base import records
from branchwise.base.dtypes import DType
from branchwise.core.context import current
from branchwise.core.storage import Packing
from branchwise.core.tensor import METHODS, Tensor
from branchwise.numpy_api.arithmetic import operators
from branchwise.numpy_api.arrays import attributes, shapes, sorting
from branchwise.numpy_api.common import as_tensor, composing, convert, tnp, unsupported
from branchwise.numpy_api.common.parameters import Axis, ShapeLike, Size
from branchwise.numpy_api.common.registry import IMPLEMENTATIONS, Function, Rule, as_output, name_of
from branchwise.numpy_api.structured import fields

_PROBE = np.zeros(1, "u1,u1")
_ARRAY_OF_RECORD_IS_VIEW = np.shares_memory(np.array(_PROBE[0]), _PROBE)  # Though it is asked to copy.


def as_dtype(dtype: Any) -> DType | None:
    """Return the dtype that a `dtype=` argument names, if it is structured."""
    if not issubclass(type(dtype), (np.dtype, list, dict, str)):
        return None
    try:
        found: DType = np.dtype(dtype)
    except (TypeError, ValueError):
        return None
    return found if records.is_structured(found) else None


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, (list, tuple)):
        are_numbers = {int, float}.issuperset(map(type, value))  # One says as much as a million.
        for item in value[:1] if are_numbers else value:
            yield from _leaves(item)
    else:
        yield value


class _Override:
    """Calls `rule` if an argument or the `dtype` is structured, and else the usual implementation."""

    def __init__(self, usual: Rule, rule: Rule, name: str) -> None:
        self.usual, self.rule, self.name = usual, rule, name

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.rule)

    @functools.cached_property
    def dtype_position(self) -> int | None:
        names = list(self.signature.parameters)
        return names.index("dtype") if "dtype" in names else None

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        position = self.dtype_position
        dtype = args[position] if position is not None and position < len(args) else kwargs.get("dtype")
        if as_dtype(dtype) is None and not any(
            map(fields.is_structured, _leaves((args, [*kwargs.values()])))
        ):
            return self.usual(*args, **kwargs)
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError:
            raise unsupported(f"this way of calling `{self.name}` on a structured array") from None
        return self.rule(*args, **kwargs)


def _overrides(*functions: Rule, method: str | None = None) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        for function in functions:
            IMPLEMENTATIONS[function] = _Override(IMPLEMENTATIONS[function], rule, name_of(function))
        if method:
            METHODS[method] = _Override(METHODS[method], rule, f".{method}")
        return rule

    return register


def _wanted_dtype(dtype: object, like: object = None) -> DType:
    """Return the dtype of a new structured array: the one asked for, or that of the records in `like`."""
    if dtype is None:
        first, *others = (getattr(item, "dtype", None) for item in _leaves(like))
        dtype = first if all(other is not None and other == first for other in others) else None
    found = as_dtype(dtype)
    if found is None:
        raise unsupported("converting records to anything but one structured dtype", "Convert each field.")
    return found


@_overrides(np.zeros, np.empty)
def _zeros(shape: ShapeLike, dtype: object) -> Tensor:
    return fields.zeros(convert.as_shape(shape), _wanted_dtype(dtype))


@_overrides(np.full)
def _full(shape: ShapeLike, fill_value: object, dtype: object = None) -> Tensor:
    if isinstance(fill_value, (tuple, list)):  # NumPy makes a plain array of it first.
        raise unsupported("filling a structured array with a sequence", "Assign it: `x[...] = record`.")
    result = _zeros(shape, _wanted_dtype(dtype, fill_value))
    fields.assign(result, fill_value)
    return result


@_overrides(np.ones)
def _ones(shape: ShapeLike, dtype: object) -> Tensor:
    return _full(shape, 1, dtype)


@_overrides(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: object = None, *, shape: ShapeLike | None = None) -> Tensor:
    a = as_tensor(a)
    result: Tensor = IMPLEMENTATIONS[np.zeros](  # type: ignore[assignment]
        a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    )
    return result


@_overrides(np.ones_like)
def _ones_like(a: Any, dtype: object = None) -> Tensor:
    result = _zeros_like(a, dtype)
    result[...] = 1
    return result


@_overrides(np.copyto)
def _copyto(dst: Any, src: Any) -> None:
    _wanted_dtype(None, (dst, src))
    as_output(dst)[...] = src


@_overrides(np.array)
def _array(object: Any, dtype: object = None, *, copy: bool | None = True) -> Tensor:
    if (
        dtype is None
        and _ARRAY_OF_RECORD_IS_VIEW
        and fields.is_structured(object)
        and as_tensor(object).is_record
    ):
        return convert.as_array(object)
    dtype = _wanted_dtype(dtype, object)
    if not fields.is_structured(object) or object.dtype != dtype:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        return fields.converted(list(object) if _holds_records(object) else object, dtype)
    source = convert.as_array(object)
    return convert.copied(source) if copy else source


@_overrides(np.copy)
def _copy(a: object) -> Tensor:
    return _array(a)


def _holds_records(value: object) -> bool:
    return isinstance(value, tuple) and all(map(fields.is_structured, value))


@_overrides(np.asarray, np.asanyarray)
def _asarray(a: object, dtype: object = None) -> Tensor:
    return _array(a, dtype, copy=None)


@_overrides(method="astype")
def _astype(a: Tensor, dtype: object, *, copy: bool = True) -> Tensor:
    result = _array(a, _wanted_dtype(dtype), copy=bool(copy) or None)
    return result[()] if a.is_record else result


@_overrides(method="fill")
def _fill(a: Tensor, value: object) -> None:
    if not a.is_structured or not a.is_array or isinstance(value, list):
        raise unsupported("this use of `.fill`", "Assign each field.")
    fields.assign(a, value)


@_overrides(method="item")
def _item(a: Tensor) -> tuple[object, ...]:
    record = a.reshape(())
    views = [fields.field(record, name) for name in fields.names_of(a.dtype)]
    return tuple(x if x.ndim else _item(x) if x.is_structured else attributes.item(x) for x in views)


@_overrides(method="tolist")
def _tolist(a: Tensor) -> object:
    return [_tolist(row) for row in a] if a.ndim else _item(a)


def _moved(function: Rule, carried: Sequence[int], /, *args: Any, **kwargs: Any) -> Tensor:
    """Apply a function that only moves the elements of its `carried` arguments, by moving their numbers."""
    sources: list[Tensor] = []
    count: Size = 0

    def numbered(value: Any) -> object:
        nonlocal count
        if isinstance(value, (list, tuple)) and value:
            return [numbered(item) for item in value]
        if not fields.is_structured(value):
            raise unsupported(f"mixing records with other values in `{name_of(function)}`", "Pass records.")
        sources.append(as_tensor(value))
        numbers = composing.positions(sources[-1].size).reshape(sources[-1].shape) + count
        count = count + sources[-1].size
        return numbers

    if len(args) <= max(carried) or not kwargs.keys().isdisjoint(("out", "dtype")):
        raise unsupported(f"this way of calling `{name_of(function)}` on a structured array")
    moved = IMPLEMENTATIONS[function](
        *(numbered(arg) if at in carried else arg for at, arg in enumerate(args)), **kwargs
    )
    assert isinstance(moved, Tensor)
    dtype = _wanted_dtype(None, sources)
    pool = tnp.concatenate([shapes.flattened(source).as_bytes() for source in sources])
    data = current().emit("gather", (pool.value, moved.value), (0,))
    result = Tensor.of_bytes(data, Packing(dtype, is_record=not moved.is_array))
    is_promoted = function in _PROMOTING and not records.are_same(np.result_type(dtype, dtype), dtype)
    return fields.converted(result, np.result_type(dtype, dtype)) if is_promoted else result


# These drop the gaps between fields.
_PROMOTING: dict[Rule, tuple[int, ...]] = {
    **dict.fromkeys((np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack), (0,)),
    np.append: (0, 1),
    np.where: (1, 2),
}
_MOVING: dict[Rule, tuple[int, ...]] = {
    **_PROMOTING,
    **dict.fromkeys((np.delete, np.take, np.take_along_axis, np.repeat, np.tile, np.roll), (0,)),
    **dict.fromkeys((np.compress, np.extract), (1,)),
    np.insert: (0, 2),
}
for _function, _carried in _MOVING.items():
    _method = _function.__name__ if _function in (np.take, np.repeat) else None
    _overrides(_function, method=_method)(functools.partial(_moved, _function, _carried))


def _keys(x: Tensor, names: Sequence[str]) -> Iterator[Tensor]:
    for name in names:
        column = fields.field(x, name)
        if column.ndim > x.ndim:  # NumPy compares its bytes.
            raise unsupported(f"sorting by the subarray `{name}`", 'Use `x[np.argsort(x["name"])]`.')
        yield from _keys(column, fields.names_of(column.dtype)) if column.is_structured else (column,)


@_overrides(np.argsort, method="argsort")
def _argsort(a: Any, axis: Axis = -1, kind: str | None = None, order: Any = None) -> Tensor:
    x, axis = shapes.along_one_axis(a, axis)
    convert.ask_numpy(np.argsort, np.zeros(1, x.dtype), kind=kind, order=order)
    first = [order] if isinstance(order, str) else list(order or ())
    names = [*first, *(name for name in fields.names_of(x.dtype) if name not in first)]
    keys = [composing.moved_last(key, axis) for key in _keys(x, names)]
    return convert.copied(composing.last_moved_to(sorting.order_by_keys(keys[::-1]), axis))


@_overrides(np.sort)
def _sort(a: Any, axis: Axis = -1, kind: str | None = None, order: Any = None) -> Tensor:
    return sorting.take_along_axis(a, _argsort(a, axis, kind, order), axis)


@_overrides(method="sort")
def _sort_in_place(a: Tensor, axis: Axis = -1, kind: str | None = None, order: Any = None) -> None:
    fields.assign(a, _sort(a, convert.as_axis(axis, a.ndim), kind, order))


def _equal(first: Tensor, second: Tensor) -> Tensor:
    """Return `first == second`, field by field."""
    convert.ask_numpy(operator.eq, np.zeros((), first.dtype), np.zeros((), second.dtype))
    outcomes = []
    for name in fields.names_of(first.dtype):
        mine, theirs = fields.field(first, name), fields.field(second, name)
        same = _equal(mine, theirs) if mine.is_structured else mine == theirs
        outcomes.append(same.all(axis=tuple(range(first.ndim - mine.ndim, 0))))
    return functools.reduce(operator.and_, outcomes)


@_overrides(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> object:
    first, second = as_tensor(a1), as_tensor(a2)
    _wanted_dtype(None, (first, second))
    names = fields.names_of(first.dtype)
    outcomes = (
        IMPLEMENTATIONS[np.array_equal](*(fields.field(x, name) for x in (first, second))) for name in names
    )
    return functools.reduce(operator.and_, outcomes)


def apply_operator(name: str, a: object, b: object) -> Any:
    """Apply a binary function of the `operator` module, where an operand is an array or a NumPy scalar."""
    if name not in ("eq", "ne") or not (fields.is_structured(a) and fields.is_structured(b)):
        return operators.apply_operator(name, a, b)
    same = _equal(as_tensor(a), as_tensor(b))
    return same if name == "eq" else ~same
