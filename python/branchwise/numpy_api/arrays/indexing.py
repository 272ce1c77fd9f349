"""`x[key]` and `x[key] = value`, for basic, boolean and integer-array keys.

A key is split in two. Its integers, slices and new axes give a view. Its arrays then index that view, once
their axes have been moved to the front, which is the only form that `gather` and `scatter` take.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, INT64, DType
from branchwise.base.index_items import HAS_START, HAS_STEP, HAS_STOP, INTEGER, NEW_AXIS, SLICE, WHOLE_AXIS
from branchwise.core.context import Trace, current
from branchwise.core.numbers import INT64_RANGE, Number, is_number, value_of
from branchwise.core.operands import check, lift
from branchwise.core.storage import Index, Layout, Packing
from branchwise.core.tensor import METHODS, Tensor
from branchwise.numpy_api.arrays import shapes
from branchwise.numpy_api.arrays.creation import without_leading_ones
from branchwise.numpy_api.common import as_tensor, composing, convert
from branchwise.numpy_api.common.elementwise import op
from branchwise.numpy_api.common.parameters import ArrayLike, Size

_BAD_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
    "are valid indices"
)
_OR_NONE = "or None " if sys.version_info < (3, 15) else ""
_BAD_BOUND = f"slice indices must be integers {_OR_NONE}or have an __index__ method"
_LARGEST = INT64_RANGE[-1]
_Entry: TypeAlias = Tensor | Size | slice | EllipsisType | None


class ArrayIndex(NamedTuple):
    """An integer or boolean array of a key."""

    array: Tensor
    view_axis: int  # The first axis that it indexes in the key's view...
    axis: int  # ...and in the whole array.


class Key(NamedTuple):
    """A parsed key."""

    view: Index
    arrays: list[ArrayIndex]
    position: int  # Where the axes that the arrays select go in the result.
    is_element: bool  # Whether it is one integer for each axis.
    length: int  # How many items it has.
    has_zero_rank_array: bool  # These are treated as integers, but the result is then a copy.


def parse(x: Tensor, key: object) -> Key:
    """Read a key, and raise NumPy's `IndexError` if it cannot index `x`."""
    trace = current()
    entries = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
    consumed = sum(map(_axes_taken, entries))
    ellipses = sum(entry is Ellipsis for entry in entries)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if consumed > x.ndim:
        if not x.is_array:
            raise IndexError("invalid index to scalar variable.")
        raise IndexError(
            f"too many indices for array: array is {x.ndim}-dimensional, but {consumed} were indexed"
        )

    items: list[int] = []
    values: list[Value] = []
    arrays: list[ArrayIndex] = []
    advanced: list[tuple[int, int]] = []  # The place in the key, and in the view, of each integer and array.
    axis = view_axis = 0
    has_zero_rank_array = False
    for place, entry in enumerate(entries):
        taken = x.ndim - consumed if entry is Ellipsis else _axes_taken(entry)
        added = [WHOLE_AXIS] * taken or ([] if entry is Ellipsis else [NEW_AXIS])
        if type(entry) is slice:
            added = [_slice_item(trace, entry, values)]
        elif entry is not None and entry is not Ellipsis:
            advanced.append((place, view_axis))
            if type(entry) is Tensor and (entry.ndim or entry.dtype == BOOL):
                arrays.append(ArrayIndex(entry, view_axis, axis))
            else:
                has_zero_rank_array |= type(entry) is Tensor and entry.is_array
                values.append(
                    trace.cast(entry.value, INT64) if type(entry) is Tensor else value_of(trace, entry)
                )
                added = [INTEGER]
        items += added
        axis += taken
        view_axis += len(added) - added.count(INTEGER)

    convert.check_rank(x.ndim + items.count(NEW_AXIS) - items.count(INTEGER))
    is_element = not ellipses and items == [INTEGER] * x.ndim
    while items and items[-1] == WHOLE_AXIS:
        items.pop()
    are_adjacent = bool(advanced) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    position = advanced[0][1] if are_adjacent else 0
    return Key(
        Index(tuple(items), tuple(values)), arrays, position, is_element, len(entries), has_zero_rank_array
    )


def _entry(item: object) -> _Entry:
    """Return one item of a key as `None`, `...`, a slice, a Python int, or a tensor of integers or bools."""
    kind = type(item)
    if type(item) is int:
        if item not in INT64_RANGE:
            raise IndexError(_BAD_INDEX)
        return item
    if item is None or item is Ellipsis or type(item) is slice or (type(item) is Number and item.type is int):
        return item
    if isinstance(item, (str, bytes, float, complex)):
        raise IndexError(_BAD_INDEX)
    item = lift(item)
    if not isinstance(item, (Tensor, Number, bool, np.generic)) and hasattr(kind, "__index__"):
        return _entry(convert.as_index(item))
    tensor = as_tensor(item)
    if isinstance(item, (list, tuple, range)) and 0 in tensor.dims:
        return as_tensor(tensor, INT64)
    if tensor.dtype.kind in "fc":
        is_array = isinstance(item, Tensor) and item.is_array
        raise IndexError(
            "arrays used as indices must be of integer (or boolean) type" if is_array else _BAD_INDEX
        )
    return tensor


def _axes_taken(entry: _Entry) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if type(entry) is Tensor and entry.dtype == BOOL else 1


def _slice_item(trace: Trace, entry: slice, values: list[Value]) -> int:
    """Return the item for a slice, and add its bounds to `values`."""
    bits = 0
    for bit, bound in ((HAS_START, entry.start), (HAS_STOP, entry.stop), (HAS_STEP, entry.step)):
        if bound is None:
            continue
        try:
            bound = convert.as_index(bound)
        except TypeError:
            raise TypeError(_BAD_BOUND) from None
        bits += bit
        values.append(value_of(trace, max(-_LARGEST, min(bound, _LARGEST)) if type(bound) is int else bound))
    return SLICE + bits if bits else WHOLE_AXIS


class Selection:
    """The elements that a key with arrays selects."""

    def __init__(self, x: Tensor, key: Key) -> None:
        view = x.view(key.view) if key.view.items or not x.is_array else x
        self.indices: list[Value] = []
        self.named_axes: list[int] = []
        leading: list[int] = []
        for array, view_axis, axis in key.arrays:
            found = _mask_indices(view, array, view_axis, axis) if array.dtype == BOOL else [array.value]
            self.indices += [current().cast(index, INT64) for index in found]
            self.named_axes += range(axis, axis + len(found))
            leading += range(view_axis, view_axis + len(found))
        order = [*leading, *(axis for axis in range(view.ndim) if axis not in leading)]
        self.source = view if order == sorted(order) else shapes.permuted(view, order)
        index_rank = max(len(index.shape) for index in self.indices)
        self.rank = index_rank + view.ndim - len(leading)
        convert.check_rank(self.rank)
        # The result's axes, in terms of those that `gather` gives.
        others = range(index_rank, self.rank)
        self.axes = [*others[: key.position], *range(index_rank), *others[key.position :]]

    def read(self) -> Tensor:
        """Return the elements, as a new array."""
        trace = current()
        packing = self.source.packing
        source = self.source.as_bytes() if packing else self.source
        value = trace.emit("gather", (source.value, *self.indices), self.named_axes)
        if self.axes != sorted(self.axes):
            trace.layout = Layout.UNKNOWN
            value = trace.emit("transpose", (value,), (*self.axes, *range(self.rank, len(value.shape))))
        result = Tensor.of_bytes(value, packing) if packing else Tensor.array(value)
        if self.axes != sorted(self.axes) and result.storage:
            result.storage.owner = None  # NumPy's is a transposed view.
        return result

    def write(self, source: Tensor, combiner: int = 0) -> None:
        """Store `source` in the elements, or combine it with them."""
        trace = current()
        value = without_leading_ones(source, self.rank)
        if value.shape and self.axes != sorted(self.axes):
            value = trace.emit("index", (value,), [NEW_AXIS] * (self.rank - len(value.shape)))
            value = trace.emit("transpose", (value,), [self.axes.index(axis) for axis in range(self.rank)])
        self.source.write("scatter", (value, *self.indices), (combiner, *self.named_axes))


def nonzero_values(x: Tensor) -> list[Value]:
    """Return the rows of the `nonzero` op, for an array of rank one or more."""
    trace = current()
    found = trace.emit("nonzero", (x.value,))
    return [trace.emit("index", (found, trace.constant(row)), (INTEGER,)) for row in range(x.ndim)]


def _mask_indices(view: Tensor, mask: Tensor, view_axis: int, axis: int) -> Sequence[Value]:
    if not mask.ndim:  # It selects from a new axis of size one.
        known = mask.known()
        if known is not None:
            return [current().constant(np.zeros(int(known), INT64))]
        return nonzero_values(composing.with_rank(mask, 1))
    _check_mask(view, mask, view_axis, axis)
    if mask.value.is_constant:
        return [current().constant(row) for row in np.nonzero(mask.known())]
    return nonzero_values(mask)


def _check_mask(view: Tensor, mask: Tensor, view_axis: int, axis: int) -> None:
    message = (
        "boolean index did not match indexed array along axis {}; size of axis is {} but size of "
        "corresponding boolean axis is {}"
    )
    for offset, dim in enumerate(mask.dims):
        if dim != view.dims[view_axis + offset]:
            size, given = view.shape[view_axis + offset], mask.shape[offset]
            fits = convert.same_size(size, given) | (given == 0)
            check(fits, IndexError, message, axis + offset, size, given)


def getitem(x: Tensor, key: object) -> Tensor:
    """Return `x[key]`."""
    parsed = parse(x, key)
    if parsed.is_element and x.packing:
        data = x.as_bytes().view(parsed.view)
        element = data.packed(Packing(x.dtype, is_record=x.is_structured))
        return element if x.is_structured else Tensor(element.value)
    if parsed.is_element:
        return Tensor(parsed.view.apply(current(), x.value) if x.ndim else x.value)
    if parsed.arrays:
        return Selection(x, parsed).read()
    view = x.view(parsed.view)
    return convert.copied(view) if parsed.has_zero_rank_array else view


def setitem(x: Tensor, key: object, value: ArrayLike) -> None:
    """Do `x[key] = value`."""
    if not x.is_array:
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    parsed = parse(x, key)
    if parsed.arrays:
        _set_selection(x, parsed, as_tensor(value, x.dtype))
        return
    items, values = parsed.view.items, parsed.view.operands
    if parsed.is_element:
        stored = as_element(value, x.dtype)
    elif is_number(value) or shapes.is_tensor_like(value):
        source = Tensor.of(convert.element_value(current(), convert.as_operand(value), x.dtype))
        stored = without_leading_ones(source, x.ndim + items.count(NEW_AXIS) - items.count(INTEGER))
    else:
        stored = as_tensor(value, x.dtype).value
        if len(stored.shape) > x.ndim + items.count(NEW_AXIS) - items.count(INTEGER):
            raise ValueError("setting an array element with a sequence.")
    x.write("update", (stored, *values), items)


def as_element(value: ArrayLike, dtype: DType) -> Value:
    """Convert what is stored in one element."""
    trace = current()
    if value is None or isinstance(value, (str, bytes)):
        return as_tensor(value, dtype).value
    item = convert.as_operand(value)
    if type(item) is not Tensor or not item.ndim:
        return convert.element_value(trace, item, dtype)
    # Whether a sequence of one element will do depends on the dtype and on NumPy's version.
    probe = np.zeros([1 if size == 1 or size < 0 else 2 for size in item.dims])
    stand_in = probe if shapes.is_tensor_like(value) else probe.tolist()
    convert.ask_numpy(np.zeros(1, dtype).__setitem__, 0, stand_in)
    if not shapes.is_tensor_like(value):
        return trace.constant(bool(value), dtype)
    check(item.size == 1, ValueError, "setting an array element with a sequence.")
    return convert.element_value(trace, Tensor(without_leading_ones(item, 0)), dtype)


def _set_selection(x: Tensor, key: Key, source: Tensor) -> None:
    array, view_axis, _ = key.arrays[0]
    is_one_mask = len(key.arrays) == 1 and array.dtype == BOOL
    if is_one_mask and array.ndim == x.ndim and key.length == 1 and source.ndim > 1:
        raise TypeError(
            "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, input has "
            f"{source.ndim} dimensions"
        )
    view = x.view(key.view) if key.view.items else x
    fits = array.ndim and array.dims == view.dims[view_axis : view_axis + array.ndim]
    if not (is_one_mask and fits and not source.ndim):
        Selection(x, key).write(source)
        return
    trailing = view.ndim - view_axis - array.ndim
    mask = shapes.with_new_axes(array, range(array.ndim, array.ndim + trailing)) if trailing else array
    view.write("update", (op("where", mask.value, source.value, view.value),))


METHODS["__getitem__"] = getitem
METHODS["__setitem__"] = setitem
