"""Reads NumPy's arguments: array-likes, Python numbers, integers, shapes and axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from branchwise._engine import MAX_RANK, Value
from branchwise.base.dtypes import BOOL, DTYPE_CODES, FLOAT64, INT64, DType
from branchwise.base.index_items import NEW_AXIS
from branchwise.core import operands
from branchwise.core.context import Trace, checked_dtype, current, refuse
from branchwise.core.numbers import (
    INT64_RANGE,
    NUMBER_DTYPES,
    Boolean,
    Number,
    PythonNumber,
    is_number,
    number,
    type_of,
)
from branchwise.core.storage import Index
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common.parameters import Axes, DTypeLike, Operand, Size

T = TypeVar("T")
_Nest: TypeAlias = "Operand | list[_Nest]"

UINT64 = np.dtype(np.uint64)
CALLBACK_FIX = "Run that step in Python with `bw.callback(fn, result_spec, *args)`."
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def ask_numpy(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call NumPy on fixed values. What it raises is the user's error, and not a fault of ours."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, IndexError, ArithmeticError) as error:
        raise error.with_traceback(None) from None


def as_dtype(dtype: DTypeLike) -> DType:
    """Return the engine's dtype for a `dtype=` argument."""
    try:
        found = np.dtype(dtype)
    except TypeError as error:
        raise error.with_traceback(None) from None
    checked = checked_dtype(found)
    if not found.isnative:
        raise refuse(
            f"a graph cannot make an array of {found}, whose byte order is not the machine's.",
            f"Use {checked}, and `.byteswap()` where the bytes matter.",
        )
    return checked


def as_tensor(x: object, dtype: DTypeLike = None) -> Tensor:
    """Return what `np.asarray` would, except that a scalar stays one. A fitting tensor is not copied."""
    if dtype is not None:
        dtype = as_dtype(dtype)
    if type(x) is not Tensor:
        x = operands.lift(x)
    if isinstance(x, Tensor):
        return x if dtype is None else cast(x, dtype)
    if type(x) is Number:
        return Tensor(number_value(current(), x, dtype or x.dtype))
    if dtype is not None and type(x) in NUMBER_DTYPES:
        return Tensor(number_value(current(), x, dtype))
    if isinstance(x, np.complexfloating) and dtype is not None:  # Each run may have to warn.
        return cast(operands.constant(x), dtype)
    if _is_fixed(x):
        contents = ask_numpy(np.asarray, x, dtype)
        return operands.constant(contents if contents.ndim else contents[()], contents.dtype)
    return _assemble(x, dtype)


def as_array(x: object, dtype: DTypeLike = None) -> Tensor:
    """Return what `np.asarray` would."""
    tensor = as_tensor(x, dtype)
    if tensor.is_record:
        return tensor.view(Index(()))
    return tensor if tensor.is_array else Tensor.array(tensor.value)


def as_operand(x: object) -> Operand:
    """Return a tensor, except that a Python number stays one, so that it promotes weakly."""
    if type(x) is Tensor or type(x) is Number or type(x) in NUMBER_DTYPES:
        return x  # type: ignore[return-value]
    return as_tensor(x)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Return `x` if it has this dtype, else a converted copy."""
    if x.dtype == dtype:
        return x
    value = current().cast(x.value, dtype)
    return Tensor.array(value) if x.is_array else Tensor(value)


def copied(x: Tensor, *, c_ordered: bool = False) -> Tensor:
    """Return a new array with the contents of `x`. A scalar is returned as it is."""
    if x.packing:
        return Tensor.of_bytes(current().emit("copy", (x.as_bytes().value,)), x.packing)
    if not x.is_array:
        return x
    value = x.value
    if x.ndim and not value.is_constant:
        value = current().emit("copy", (value,))
    return Tensor.array(value, c_ordered=c_ordered)


def result_dtype(*items: Operand | DType) -> DType:
    """Promote tensors, dtypes and Python numbers as `np.result_type` does."""
    return checked_dtype(ask_numpy(np.result_type, *map(promotion_stand_in, items)))


def promotion_stand_in(item: object) -> object:
    """Return something real that promotes as `item` does."""
    if isinstance(item, Tensor):
        return item.dtype
    return item.type() if type(item) is Number else item


def value_as(trace: Trace, operand: Operand, dtype: DType) -> Value:
    """Return the graph's value for a tensor or a Python number, in this dtype."""
    if type(operand) is Tensor:
        return trace.cast(operand.value, dtype)
    return number_value(trace, operand, dtype)


def number_value(trace: Trace, operand: PythonNumber, dtype: DType) -> Value:
    """Convert a Python number as NumPy does: one that an integer dtype cannot hold is an error."""
    if type(operand) is not Number:
        is_plain = _converts_plainly(operand, dtype)
        return trace.constant(operand if is_plain else ask_numpy(np.asarray, operand, dtype), dtype)
    value = operand.value
    if operand.type is complex:
        ask_numpy(np.asarray, 1j, dtype)  # Raises for a real dtype.
        return trace.cast(value, dtype)
    if dtype.kind in "fc":
        return trace.cast(trace.cast(value, FLOAT64), dtype)
    if dtype == BOOL or value.dtype == BOOL:
        return trace.cast(value, dtype)
    return _checked_integer(trace, value, dtype)


def _converts_plainly(value: float, dtype: DType) -> bool:
    """Whether a Python number becomes a scalar of this dtype without an error or a warning."""
    if type(value) is complex:
        return False
    if dtype.kind == "f" and dtype.itemsize >= 4:
        return -_FLOAT32_MAX < value < _FLOAT32_MAX
    return type(value) is not float and 0 <= value < 128


def element_value(trace: Trace, item: Operand, dtype: DType) -> Value:
    """Convert an item for storing. NumPy checks that its own scalars fit too, if the dtype is signed."""
    if not isinstance(item, Tensor):
        return number_value(trace, item, dtype)
    if dtype.kind == "i" and not item.is_array and item.dtype != dtype and not np.can_cast(item.dtype, dtype):
        return _checked_integer(trace, item.value, dtype)
    return trace.cast(item.value, dtype)


def _checked_integer(trace: Trace, value: Value, dtype: DType) -> Value:
    if value.dtype.kind == "c":
        value = trace.cast(value, FLOAT64)
    if value.dtype != INT64:
        value = trace.emit("py_int", (value,))
    if dtype != INT64:
        value = trace.emit("narrow", (value,), (DTYPE_CODES[dtype],))
    return value


def _is_fixed(x: object) -> bool:
    """Whether a nest holds nothing but constants. Objects whose contents could change are refused."""
    if isinstance(x, (list, tuple)):
        return set(map(type, x)) <= NUMBER_DTYPES.keys() or all(map(_is_fixed, x))
    if x is None or isinstance(x, (int, float, complex, str, bytes, range, np.generic)):
        return True
    if type(x) is Number or isinstance(operands.lift(x), Tensor):
        return False
    if isinstance(x, Symbolic):
        raise x.refusal("a NumPy call")
    raise refuse(
        f"a `{type(x).__name__}` cannot be used as an array here.",
        "Make it a list, or convert it with `np.asarray` before the call.",
    )


def _assemble(nest: object, dtype: DType | None) -> Tensor:
    """Build one array from a nested sequence that holds run-time values."""
    items = _with_operands(nest)
    if dtype is None:
        dtype = checked_dtype(functools.reduce(np.promote_types, _leaf_dtypes(items)))
    return Tensor.array(_stacked(current(), items, dtype), c_ordered=True)


def _with_operands(nest: object) -> _Nest:
    if isinstance(nest, (list, tuple, range)):
        return [_with_operands(item) for item in nest]
    return as_operand(nest)


def _leaf_dtypes(nest: _Nest) -> Iterator[DType]:
    if isinstance(nest, list):
        for item in nest:
            yield from _leaf_dtypes(item)
    else:
        yield nest.dtype if isinstance(nest, (Tensor, Number)) else np.asarray(nest).dtype


def _stacked(trace: Trace, nest: _Nest, dtype: DType) -> Value:
    if not isinstance(nest, list):
        return element_value(trace, nest, dtype)
    if not nest:
        return trace.constant(np.zeros(0, dtype), dtype)
    items = [_stacked(trace, item, dtype) for item in nest]
    fixed_shapes = {item.shape for item in items if min(item.shape, default=0) >= 0}
    if len(fixed_shapes) > 1 or len({len(item.shape) for item in items}) > 1:
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous shape."
        )
    check_rank(len(items[0].shape) + 1)
    return trace.emit("concatenate", [trace.emit("index", (item,), (NEW_AXIS,)) for item in items], (0,))


def check_rank(rank: int) -> None:
    """Refuse an array of more axes than the engine has."""
    if rank > MAX_RANK:
        raise operands.too_many_axes(rank)


def as_index(x: object) -> Size:
    """Return `operator.index(x)`, which may be known only at run time."""
    if type(x) is int:
        return x
    if type(x) is Number:
        if x.type in (float, complex):
            raise TypeError(f"'{x.type.__name__}' object cannot be interpreted as an integer")
        return x if x.type is int else number(current().cast(x.value, INT64))
    x = operands.lift(x)
    if not isinstance(x, Tensor):
        return ask_numpy(operator.index, x)
    if x.ndim or x.dtype.kind not in "iu":
        if x.is_array:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        raise TypeError(f"'numpy.{x.dtype}' object cannot be interpreted as an integer")
    trace = current()
    return size_of(trace.emit("py_int", (x.value,)) if x.dtype == UINT64 else trace.cast(x.value, INT64))


def fixed_index(x: object) -> int:
    """Return `operator.index(x)`, or refuse if it is not known while tracing."""
    return operator.index(as_index(x))


def as_shape(shape: object) -> tuple[Size, ...]:
    """Read a shape argument: one integer, or a sequence of them."""
    shape = operands.lift(shape)
    is_sequence = shape.ndim > 0 if isinstance(shape, Tensor) else isinstance(shape, (list, tuple, range))
    items = list(shape) if is_sequence else [shape]
    check_rank(len(items))
    if any(is_number(item) and type_of(item) is bool for item in items):
        raise TypeError("an integer is required")
    return tuple(map(as_index, items))


def size_of(value: Value) -> Size:
    """Return an int64 scalar of the graph as a Python int."""
    size: Size = number(value)
    return size


def size_values(sizes: Iterable[Size]) -> list[Value]:
    """Return sizes as the int64 scalars that ops take."""
    trace = current()
    values = []
    for size in sizes:
        if type(size) is not Number and size not in INT64_RANGE:
            raise ValueError("Maximum allowed dimension exceeded")
        values.append(size.value if type(size) is Number else trace.constant(size))
    return values


def size_product(sizes: Iterable[Size]) -> Size:
    """Multiply sizes, with as few ops as can be."""
    fixed, open_sizes = 1, []
    for size in sizes:
        if type(size) is Number:
            open_sizes.append(size)
        else:
            fixed *= size
    if not fixed or not open_sizes:
        return fixed
    total = functools.reduce(operator.mul, open_sizes)
    return total if fixed == 1 else total * fixed


def same_size(first: Size, second: Size) -> Boolean:
    """Return whether two sizes are equal: at once if they are one value of the graph."""
    if type(first) is Number and type(second) is Number and first.value is second.value:
        return True
    return first == second


def as_axis(axis: object, rank: int, name: str | None = None) -> int:
    """Return an axis as a non-negative number, or raise NumPy's `AxisError`."""
    index = fixed_index(axis)
    if -rank <= index < rank:
        return index % rank
    return int(ask_numpy(normalize_axis_index, index, rank, name))


def as_axes(axes: Axes, rank: int, name: str | None = None) -> tuple[int, ...]:
    """Return one axis or several as distinct non-negative numbers. `None` is all of them."""
    if axes is None:
        return tuple(range(rank))
    if not isinstance(axes, (tuple, list, range)):
        return (as_axis(axes, rank, name),)
    return tuple(ask_numpy(normalize_axis_tuple, [fixed_index(axis) for axis in axes], rank, name))


def shape_text(dims: Sequence[int]) -> str:
    """Print a shape as NumPy's messages do."""
    sizes = ",".join(str(size) if size >= 0 else "?" for size in dims)
    return f"({sizes},)" if len(dims) == 1 else f"({sizes})"


def unsupported(what: str, fix: str = CALLBACK_FIX) -> Exception:
    """Return the refusal for something that NumPy can do and a graph cannot."""
    return refuse(f"{what} is not supported in a graph.", fix)
