"""Questions about an array's shape and dtype, and the methods that turn it into Python's values."""

from __future__ import annotations

import numpy as np

from branchwise.base.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from branchwise.core.context import current
from branchwise.core.numbers import Number, PythonNumber, number
from branchwise.core.operands import check, lift
from branchwise.core.symbolic import Text
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import creation, indexing, shapes
from branchwise.numpy_api.common import as_tensor, convert, implements
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, DTypeLike, ShapeLike, Size
from branchwise.numpy_api.common.registry import array_method, array_property


@implements(np.shape)
def _shape(a: ArrayLike) -> tuple[Size, ...]:
    return as_tensor(a).shape


@implements(np.ndim)
def _ndim(a: ArrayLike) -> int:
    return as_tensor(a).ndim


@implements(np.size)
def _size(a: ArrayLike, axis: Axes = None) -> Size:
    a = as_tensor(a)
    return convert.size_product(a.shape[place] for place in convert.as_axes(axis, a.ndim))


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    stand_ins = [convert.promotion_stand_in(lift(item)) for item in arrays_and_dtypes]
    return convert.ask_numpy(np.result_type, *stand_ins)


@implements(np.can_cast)
def _can_cast(from_: ArrayLike | DTypeLike, to: DTypeLike, casting: str = "safe") -> bool:
    return convert.ask_numpy(np.can_cast, convert.promotion_stand_in(lift(from_)), to, casting)


@implements(np.isscalar)
def _isscalar(element: object) -> bool:
    element = lift(element)
    if isinstance(element, Tensor):
        return not element.is_array
    return type(element) in (Number, Text) or np.isscalar(element)


@array_property("itemsize")
def _itemsize(a: Tensor) -> int:
    return a.dtype.itemsize


@array_property("nbytes")
def _nbytes(a: Tensor) -> Size:
    return convert.size_product((a.size, a.dtype.itemsize))


@array_property("device")
def _device(a: Tensor) -> str:
    return "cpu"


@array_method("to_device", views=True)
def _to_device(a: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    convert.ask_numpy(np.zeros(0).to_device, device, stream=stream)
    return a


@array_method("fill")
def _fill(a: Tensor, value: ArrayLike) -> None:
    element = Tensor(indexing.as_element(value, a.dtype))
    if a.is_array:
        creation.assign(a, element)


@array_method("item")
def item(a: Tensor, /, *args: ShapeLike) -> PythonNumber:
    """Return `a.item(*args)`, a Python number."""
    if len(args) == 1 and isinstance(args[0], tuple):
        args = args[0]
    if not args:
        check(a.size == 1, ValueError, "can only convert an array of size 1 to a Python scalar")
        args = (0,) * a.ndim
    elif len(args) == 1:
        a = shapes.flattened(a)
    elif len(args) != a.ndim:
        raise ValueError("incorrect number of indices for array")
    element = indexing.getitem(a, tuple(map(convert.as_index, args)))
    if a.dtype == convert.UINT64:
        return convert.as_index(element)
    dtype = {"b": BOOL, "f": FLOAT64, "c": COMPLEX128}.get(a.dtype.kind, INT64)
    result: PythonNumber = number(current().cast(element.value, dtype))
    return result


@array_method("tolist")
def _tolist(a: Tensor) -> object:
    known = a.known()
    if known is not None:
        return known.tolist()
    return [_tolist(row) for row in a] if a.ndim else item(a)
