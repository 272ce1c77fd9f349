"""NumPy's compiled functions that loop, or that choose by value."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy._core import fromnumeric
from numpy.lib import _function_base_impl
from numpy.typing import ArrayLike, DTypeLike

from branchwise.base.dtypes import DType, RealArray
from branchwise.polyfills.registry import instead_of, unsupported

_NO_VALUE: Any = np._NoValue
_MINMAX: Any = getattr(fromnumeric, "_minmax_separate", None)
_UNWRAP: Any = getattr(_function_base_impl, "_unwrap_fallback", None)


def by_falling_stride(a: RealArray) -> RealArray:
    """Return a view whose axes are in the order of memory. The tracer has a handler for this."""
    return a.transpose(sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis])))


@instead_of("numpy.ravel", "ndarray.ravel")
def ravel(a: ArrayLike, order: str = "C") -> RealArray:
    if order not in ("A", "a", "K", "k"):
        unsupported("this `ravel`")
    x = np.asarray(a)
    if x.flags.fnc:
        return x.T.ravel()
    return (by_falling_stride(x) if order in "Kk" else x).ravel()


@instead_of("ndarray.flatten")
def flatten(a: RealArray, order: str = "C") -> RealArray:
    return ravel(a, order).copy()


@instead_of("numpy.reshape")
def reshape(a: ArrayLike, shape: Any, order: Any = "C", *, copy: bool | None = None) -> RealArray:
    x = np.asarray(a)
    if order in ("A", "a"):
        options = {} if copy is None else {"copy": copy}
        return np.reshape(x, shape, "F" if x.flags.fnc else "C", **options)
    if copy is not False:
        unsupported("this `reshape`")
    result: RealArray = np.reshape(x, shape, order)
    if x.size and not np.may_share_memory(x, result):
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return result


@instead_of("ndarray.reshape")
def reshape_method(a: RealArray, *shape: Any, order: str = "C", copy: bool | None = None) -> RealArray:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@instead_of("numpy.ndarray")
def over_buffer(
    shape: Any,
    dtype: DTypeLike = float,
    buffer: Any = None,
    offset: int = 0,
    strides: Any = None,
    order: Any = None,
) -> RealArray:
    if buffer is None:
        unsupported("`np.ndarray` with `strides` or `offset` but no buffer")
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    octets, width = np.frombuffer(buffer, np.uint8), np.dtype(dtype).itemsize
    if strides is not None:
        whole = octets[offset % width :]
        items = whole[: len(whole) // width * width].view(dtype)
        return np.lib.stride_tricks.as_strided(items[offset // width :], sizes, strides)
    if offset + math.prod(sizes) * width > len(octets):
        raise TypeError("buffer is too small for requested array")
    return np.frombuffer(octets, dtype, math.prod(sizes), offset).reshape(sizes, order=order or "C")


@instead_of("ndarray.cumsum")
def cumsum(a: RealArray, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None) -> RealArray:
    return _accumulated(np.add, a, axis, dtype, out)


@instead_of("ndarray.cumprod")
def cumprod(a: RealArray, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None) -> RealArray:
    return _accumulated(np.multiply, a, axis, dtype, out)


def _accumulated(ufunc: np.ufunc, a: RealArray, axis: Any, dtype: DTypeLike | None, out: Any) -> RealArray:
    return ufunc.accumulate(a.ravel() if axis is None or not a.ndim else a, axis or 0, dtype, out)


@instead_of("numpy.min_scalar_type")
def min_scalar_type(a: ArrayLike, /) -> DType:
    x = np.asarray(a)
    if x.ndim or x.dtype.kind == "b":
        return x.dtype
    value = x[()]
    for name in _NARROWER[x.dtype.kind]:
        if np.dtype(name).itemsize <= x.itemsize and _holds(np.dtype(name), value):
            return np.dtype(name)
    return x.dtype


_NARROWER = {
    "u": ("uint8", "uint16", "uint32"),
    "i": ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32"),
    "f": ("float16", "float32"),
    "c": ("complex64",),
}


def _holds(dtype: DType, value: Any) -> Any:
    if dtype.kind in "iu":
        return (value >= np.iinfo(dtype).min) & (value <= np.iinfo(dtype).max)
    if dtype.kind == "c":
        return (abs(value.real) < 3.4e38) & (abs(value.imag) < 3.4e38)
    return (abs(float(value)) < (65000 if dtype.itemsize == 2 else 3.4e38)) | ~np.isfinite(value)


def wrap(array: ArrayLike, context: object = None, return_scalar: bool = False, /) -> Any:
    """Do what `ndarray.__array_wrap__` does."""
    result = np.asarray(array)
    return result[()] if return_scalar and not result.ndim else result


class ArrayConverter:
    """What NumPy's own Python converts its arguments with, for when none of them is of a subclass."""

    def __init__(self, *array_likes: ArrayLike) -> None:
        self._arrays = tuple(np.asarray(each) for each in array_likes)
        self._given = array_likes
        self.scalar_input = tuple(np.isscalar(each) for each in array_likes)

    def __getitem__(self, position: int) -> RealArray:
        return self._arrays[position]

    def __iter__(self) -> Iterator[RealArray]:
        return iter(self._arrays)

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> tuple[Any, ...]:
        if pyscalars == "convert" or (pyscalars != "preserve" and all(self.scalar_input)):
            return self._arrays
        pairs = zip(self._given, self._arrays, strict=True)
        return tuple(given if type(given) in (int, float, complex) else array for given, array in pairs)

    def result_type(self, extra_dtype: DTypeLike | None = None, ensure_inexact: bool = False) -> DType:
        extras = [] if extra_dtype is None else [extra_dtype]
        return np.result_type(*self.as_arrays(pyscalars="preserve"), *extras, *[0.0] * ensure_inexact)

    def wrap(self, arr: ArrayLike, /, to_scalar: bool | None = None) -> Any:
        return wrap(arr, None, all(self.scalar_input) if to_scalar is None else to_scalar)


# NumPy 2.6 compiles these two, and keeps a version in Python for other kinds of array.
@instead_of("numpy.minmax")
def minmax(
    a: ArrayLike,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = _NO_VALUE,
    initial: Any = _NO_VALUE,
    where: Any = _NO_VALUE,
) -> Any:
    return _MINMAX(np.asarray(a), axis, out, keepdims, initial, where)


def unwrap(p: ArrayLike, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    return _UNWRAP(np.asarray(p), period / 2 if discont is None else discont, period, axis)


if _UNWRAP is not None:
    instead_of("numpy.unwrap")(unwrap)
