"""How an array lies in memory, and the views that read that memory in another way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib import stride_tricks

from branchwise._engine import Value
from branchwise.base import records
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.errors import TraceError
from branchwise.base.index_items import INTEGER, NEW_AXIS, take_bounds
from branchwise.core import sites
from branchwise.core.context import current, refuse
from branchwise.core.numbers import Boolean, Number, number, value_of
from branchwise.core.operands import check, lift, require
from branchwise.core.storage import (
    Index,
    Layout,
    Overlapping,
    Packing,
    Reinterpret,
    Sharing,
    Storage,
    Transpose,
)
from branchwise.core.tensor import METHODS, Tensor
from branchwise.numpy_api.arrays import shapes
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, DTypeLike, IntLike, ShapeLike, Size
from branchwise.numpy_api.common.registry import array_method, array_property
from branchwise.numpy_api.common.surrogates import is_differentiated

_UNKNOWN_ORDER = "this depends on the memory order of a new array, which in a graph is always C."
_ORDER_FIX = "Call `np.ascontiguousarray` or `.copy()` on it first."


def storage_of(a: Tensor) -> Storage:
    """Return the storage of what is known to be an array."""
    assert a.storage is not None
    return a.storage


def is_from_outside(a: Tensor) -> bool:
    """Whether this is an argument, a captured array, or a view of one."""
    return not a.born or not storage_of(a).born


def as_owner(a: Tensor) -> Tensor:
    """Say that NumPy would have allocated this very view, which then has no `base`."""
    storage_of(a).owner = lambda: a
    return a


def exposed(a: Tensor) -> Value:
    """Return a value of rank one or more whose address and strides are those of the array."""
    trace, storage = current(), storage_of(a)
    trace.exposed.add(storage.life)
    return a.through_views(storage.read(trace), boxed=True)


def _require_numpys_order(a: Tensor) -> None:
    """Refuse where NumPy would have laid the array out differently.

    A library only asks in order to pick its way to the same values, and is told how the graph has it.
    """
    trace, layout = current(), storage_of(a).layout
    if layout == Layout.C or is_from_outside(a) or sites.in_library(trace.site):
        return
    if layout == Layout.UNKNOWN:
        raise refuse(_UNKNOWN_ORDER, _ORDER_FIX)
    for matrix in trace.matrix_inputs:
        is_ordered = number(trace.emit("is_c_ordered", (matrix,)))
        check(is_ordered, TraceError, "{}: {}\n{}", sites.label(trace.site), _UNKNOWN_ORDER, _ORDER_FIX)


def check_layout(ok: Boolean, message: str) -> None:
    """Raise a `ValueError` unless `ok`. As a value of the graph, it is not tried on an example in C order."""
    check(value_of(current(), ok), ValueError, message)


def _follows_from_shapes(a: Tensor) -> bool:
    return storage_of(a).is_dense and all(isinstance(view, (Index, Transpose)) for view in a.views)


def _dense_strides(shape: Sequence[Size], itemsize: int) -> list[Size]:
    return [convert.size_product((itemsize, *shape[axis + 1 :])) for axis in range(len(shape))]


def _indexed_strides(strides: list[Size], index: Index) -> list[Size]:
    remaining, operands = iter(strides), iter(index.operands)
    result: list[Size] = []
    for item in index.items:
        stride = 0 if item == NEW_AXIS else next(remaining)
        if item == INTEGER:
            next(operands)
            continue
        _, _, step = take_bounds(item, operands)
        result.append(stride if step is None else stride * number(step))
    return [*result, *remaining]


def _computed_strides(a: Tensor) -> list[Size]:
    whole = Tensor.over(current(), storage_of(a))
    strides = _dense_strides(whole.shape, whole.dtype.itemsize)
    for view in a.views:
        if isinstance(view, Transpose):
            strides = [strides[axis] for axis in view.axes]
        elif isinstance(view, Index):
            strides = _indexed_strides(strides, view)
    return strides


def laid_out_as(a: Tensor, contents: RealArray) -> RealArray:
    """Return the known contents of a view with its strides, since those decide whether NumPy copies it."""
    if not a.views or not contents.size or not a.ndim or not _follows_from_shapes(a):
        return contents
    strides = [stride for stride in _computed_strides(a) if type(stride) is int]
    if len(strides) < a.ndim:
        return contents
    spans = [stride * (size - 1) for stride, size in zip(strides, contents.shape, strict=True)]
    room = np.empty(sum(map(abs, spans)) + contents.itemsize, np.uint8)
    start = -sum(span for span in spans if span < 0)
    spread: RealArray = np.ndarray(contents.shape, contents.dtype, room.data, start, strides)
    spread[...] = contents
    return spread


@array_property("strides")
def strides_of(a: Tensor) -> tuple[Size, ...]:
    """Return `a.strides`."""
    if not a.ndim:
        return ()
    _require_numpys_order(a)
    if _follows_from_shapes(a):
        return (0,) * a.ndim if 0 in a.dims and not a.views else tuple(_computed_strides(a))
    value = exposed(a)
    return tuple(number(current().emit("stride", (value,), (axis,))) for axis in range(a.ndim))


def all_of(tests: Iterable[Boolean]) -> Boolean:
    """Return whether all hold: at once, if that is known."""
    result: Boolean = True
    for test in tests:
        if test is False:
            return False
        result = test if result is True else result if test is True else result & test
    return result


def negated(test: Boolean) -> Boolean:
    """Return `not test`."""
    return test == 0


def any_of(*tests: Boolean) -> Boolean:
    """Return whether one holds: at once, if that is known."""
    return negated(all_of(map(negated, tests)))


def _has_strides(shape: Sequence[Size], strides: Sequence[Size], itemsize: int) -> Boolean:
    steps = zip(shape, strides, _dense_strides(shape, itemsize), strict=True)
    fits = all_of(any_of(size == 1, convert.same_size(stride, dense)) for size, stride, dense in steps)
    return fits if fits is True else any_of(fits, *(size == 0 for size in shape))


def is_contiguous(a: Tensor, order: str) -> Boolean:
    """Return `a.flags.c_contiguous` or `a.flags.f_contiguous`."""
    if 0 in a.dims or set(a.dims) <= {1}:
        return True
    direction = 1 if order == "C" else -1
    return _has_strides(a.shape[::direction], strides_of(a)[::direction], a.dtype.itemsize)


def is_known_contiguous(a: Tensor, order: str) -> bool:
    """Whether the trace can tell, with no test at run time, that an array is contiguous in this order."""
    if not a.ndim:
        return True
    if storage_of(a).layout != Layout.C or not _follows_from_shapes(a):
        return False
    return (not a.views and (order == "C" or a.ndim == 1)) or is_contiguous(a, order) is True


def is_only_fortran(a: Tensor) -> Boolean:
    """Return `a.flags.fnc`."""
    return a.ndim > 1 and all_of((is_contiguous(a, "F"), negated(is_contiguous(a, "C"))))


@implements(np.isfortran)
def _isfortran(a: ArrayLike) -> Boolean:
    if not shapes.is_tensor_like(a):
        raise AttributeError(f"'{type(a).__name__}' object has no attribute 'flags'")
    return is_only_fortran(as_tensor(a))


def _is_reshaped_copy(a: Tensor) -> Boolean | None:
    """Return whether `reshape` copied a read-only array to make this one, or `None` if none can tell."""
    trace, storage = current(), storage_of(a)
    if storage.source is None or a.has_read_only_view:
        return None
    return negated(number(trace.emit("may_overlap", (storage.peek(trace), storage.source))))


def _require_writeable(a: Tensor) -> None:
    """Raise for a write to a tensor that is marked read-only, unless a run finds it to be a copy."""
    is_copy = _is_reshaped_copy(a)
    if is_copy is None and storage_of(a).life not in a.trace.aliasing.sources and not a.numpy_writes:
        raise ValueError("assignment destination is read-only")
    problem = "this writes to an array that may be a read-only view (of a broadcast or a Variable)."
    fix = "Write to a `.copy()` of it."
    if is_copy is None:
        raise refuse(problem, fix)
    require(is_copy, f"{problem}\n{fix}")


METHODS["_require_writeable"] = _require_writeable


def is_writeable(a: Tensor) -> Boolean:
    """Return `a.flags.writeable`."""
    trace, storage = current(), a.storage
    if storage is None:
        return False
    if a.read_only:
        if (is_copy := _is_reshaped_copy(a)) is not None:
            return is_copy
        if storage.life in trace.aliasing.sources and not a.has_read_only_view:
            raise unsupported("asking whether an array that may be a read-only view is writeable", "Copy it.")
        return a.numpy_writes
    if storage.contents.sharing is Sharing.NEVER or storage.owner is not None:
        return True
    answer: Boolean = number(trace.emit("is_writeable", (storage.peek(trace),)))
    return answer


def is_aligned(a: Tensor) -> bool:
    """Return `a.flags.aligned`. The op behind `is_writeable` refuses an input that is not."""
    if a.packing:
        raise unsupported("asking whether a structured array or a field is aligned", "Ask before the call.")
    require(is_writeable(a) >= 0, "this array is not aligned.")
    return True


@implements(np.may_share_memory)
def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> Boolean:
    """Return `np.may_share_memory(a, b)`, which goes by the bounds of each."""
    first, second = lift(a), lift(b)
    if not all(isinstance(x, Tensor) and x.is_array for x in (first, second)):
        return False
    if first is second:
        has_elements: Boolean = first.size > 0
        return has_elements
    linked = current().aliasing.sources
    are_originals = not any(x.storage.life in linked or x.may_have_alias for x in (first, second))
    if (
        are_originals
        and first.storage is not second.storage
        and not all(map(is_from_outside, (first, second)))
    ):
        return False
    answer: Boolean = number(current().emit("may_overlap", (exposed(first), exposed(second))))
    return answer


@array_method("view", views=True)
def view(a: Tensor, dtype: DTypeLike = None, type: object = None) -> Tensor:
    """Return `a.view(dtype)`."""
    if np.ndarray in getattr(dtype, "__mro__", ()):
        dtype, type = None, dtype
    if type not in (None, np.ndarray):
        raise unsupported("a view as a subclass of `ndarray`", "Take the view outside the function.")
    if dtype is not None and not convert.ask_numpy(np.dtype, dtype).isnative:
        raise unsupported("a view in another byte order", "Use `.byteswap()`.")
    target = a.dtype if dtype is None else convert.ask_numpy(np.dtype, dtype)
    if not records.is_structured(target):
        target = convert.as_dtype(target)
    if target == a.dtype:
        return a.view(Index(())) if a.is_array else a
    if a.packing or target.names is not None:
        return _view_by_bytes(a, target)
    if current().derivative_order and a.dtype.kind in "fc" and target.kind not in "fc":
        raise refuse("the bits of a float have no gradient.", "Take this view outside the gradient.")
    if not a.ndim:
        element = Tensor(Reinterpret(target).apply(current(), a.value))  # Raises for another size.
        return a[None].view(Reinterpret(target))[0, ...] if a.is_array else element
    if target.itemsize != a.dtype.itemsize:
        _check_last_axis(a)
    if target.kind == "b":
        holds_bools = (a.view(Reinterpret(np.dtype(np.uint8))) <= 1).all()
        require(holds_bools, "a view as bools needs bytes that are 0 or 1. Compare with zero instead.")
    return a.view(Reinterpret(target))


def _view_by_bytes(a: Tensor, target: DType) -> Tensor:
    """Return a view to or from a structured dtype, whose elements are kept as their bytes."""
    if not a.ndim:
        raise unsupported("a view of one record as another dtype", "Take it of the array.")
    convert.ask_numpy(np.zeros(target.itemsize, a.dtype).view, target)
    octets = a.as_bytes() if a.packing else view(a[..., None], np.uint8)
    if target.itemsize != a.dtype.itemsize:
        _check_last_axis(a)
        length = a.shape[-1] * a.dtype.itemsize
        message = "the new dtype's size must be a divisor of the total size in bytes of the last axis"
        check(length % target.itemsize == 0, ValueError, message)
        octets = octets.reshape((*a.shape[:-1], length // target.itemsize, target.itemsize))
    return octets.packed(Packing(target))


def _check_last_axis(a: Tensor) -> None:
    is_dense = any_of(a.shape[-1] == 1, a.size == 0, strides_of(a)[-1] == a.dtype.itemsize)
    check_layout(is_dense, "To change to a dtype of a different size, the last axis must be contiguous")


@array_method("byteswap", views=True)
def _byteswap(a: Tensor, inplace: bool = False) -> Tensor:
    width = a.dtype.itemsize // (2 if a.dtype.kind == "c" else 1)
    octets = view(composing.flat(a).copy(), np.uint8).reshape((-1, width))
    swapped = view(octets[:, ::-1].copy().reshape(-1), a.dtype).reshape(a.shape)
    if not inplace:
        return convert.copied(swapped) if a.is_array else swapped[()]
    a[...] = swapped
    return a


@array_method("getfield", views=True)
def _getfield(a: Tensor, dtype: DTypeLike, offset: IntLike = 0) -> Tensor:
    target, start = convert.as_dtype(dtype), convert.fixed_index(offset)
    convert.ask_numpy(np.zeros(1, a.dtype).getfield, target, start)
    field = view(view(a[..., None], np.uint8)[..., start : start + target.itemsize], target)[..., 0]
    return field if a.is_array else field[()]


@array_method("setfield")
def _setfield(a: Tensor, val: ArrayLike, dtype: DTypeLike, offset: IntLike = 0) -> None:
    _getfield(a, dtype, offset)[...] = val


def _in_shared_memory(x: ArrayLike) -> Tensor:
    """Return an array of rank one or more, moved to where views that overlap can be taken of it."""
    a = convert.as_array(x)
    storage_of(a).share(current())
    boxed = composing.with_rank(a, 1)
    return Tensor(boxed.value, boxed.storage, boxed.views, boxed.read_only)  # Read anew, as memory.


def _places(a: Tensor, steps: Sequence[Size], sizes: Sequence[Size]) -> Value:
    """Return where each element of a strided view of `a` lies in the flattened storage."""
    whole, itemsize = Tensor.over(current(), storage_of(a)), a.dtype.itemsize
    numbered = composing.positions(whole.size).reshape(whole.shape)
    places = composing.flat(Tensor.of(a.through_views(numbered.value)))[:1].sum()
    for step, size in zip(steps, sizes, strict=True):
        if a.dtype.kind == "c":  # A view of reals is refused anyway, as unaligned.
            is_whole = any_of(size <= 1, step % itemsize == 0)
            require(is_whole, "a view that starts amid complex numbers has no gradient.")
        places = places[..., None] + composing.positions(size) * (step // itemsize)
    return places.value


@implements(stride_tricks.as_strided, views=True)
def _as_strided(
    x: ArrayLike,
    shape: Sequence[IntLike] | None = None,
    strides: Sequence[IntLike] | None = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,  # They are always checked.
) -> Tensor:
    trace, a = current(), convert.as_array(x)
    sizes = a.shape if shape is None else convert.as_shape(tuple(shape))
    steps = strides_of(a) if strides is None else convert.as_shape(tuple(strides))
    if strides is None and shape is not None:  # NumPy lays the new shape over a contiguous array.
        require(is_contiguous(a, "C"), "`as_strided` with a shape alone needs a contiguous array.")
        steps = tuple(_dense_strides(sizes, a.dtype.itemsize))
    if len(steps) != len(sizes):
        raise ValueError("mismatch in length of strides and shape")
    _require_numpys_order(a)
    if storage_of(a).life in trace.aliasing.sources:
        exposed(a)
    a = _in_shared_memory(a)
    layout = steps or (1,), sizes or (1,)
    places = [_places(a, *layout)] if is_differentiated(a) and _follows_from_shapes(a) else []
    operands = (storage_of(a).peek(trace), *places, *convert.size_values((*layout[0], *layout[1])))
    repeats = any(type(step) is not Number and step == 0 for step in steps)
    numpy_writes = repeats and bool(writeable) and not a.read_only
    result = a.view(Overlapping("as_strided", operands, numpy_writes=numpy_writes))
    result.read_only |= repeats or not writeable
    return result if sizes else result[0, ...]


@implements(stride_tricks.sliding_window_view, views=True)
def _sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    a, widths = convert.as_array(x), convert.as_shape(window_shape)
    for width in widths:
        check(width >= 0, ValueError, "`window_shape` cannot contain negative values")
    axes = (
        range(a.ndim) if axis is None else [convert.as_axis(item, a.ndim) for item in convert.as_shape(axis)]
    )
    if len(axes) != len(widths):
        raise ValueError(f"`window_shape` has {len(widths)} elements, but there are {len(axes)} axes.")
    convert.check_rank(a.ndim + len(widths))
    result = _in_shared_memory(a) if widths else a.view(Index(()))
    for position, value in zip(axes, convert.size_values(widths), strict=True):
        result = result.view(Overlapping("windows", (value,), (position,)))
    result.read_only |= not writeable
    return result
