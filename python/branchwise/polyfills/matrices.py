"""`np.matrix`, where the function makes one, as the sums of SciPy's sparse matrices do."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np

from branchwise.base.dtypes import RealArray
from branchwise.polyfills.registry import Collection, instead_of

_REDUCTIONS = ("sum", "mean", "prod", "max", "min", "any", "all", "std", "var", "argmax", "argmin")
_FACTS = (np.shape, np.ndim, np.size, np.ravel, np.count_nonzero, np.nonzero, np.array_equal, np.allclose)
_BY_METHOD = (*_REDUCTIONS, "transpose", "reshape", "squeeze")


class Matrix(Collection):
    """An array that stays of rank 2, and whose `*` is a product."""

    real_type = np.matrix
    __array_priority__ = 10.0

    def __init__(self, array: RealArray) -> None:
        if array.ndim > 2:
            array = array.squeeze()
        if array.ndim > 2:
            raise ValueError("shape too large to be a matrix.")
        self.array = array if array.ndim == 2 else array[None] if array.ndim else array[None, None]

    def example(self) -> object:
        return np.ones((1, 1)).view(np.matrix)

    def to_real(self) -> object:
        return self.array.view(np.matrix)

    @property
    def members(self) -> list[Matrix]:
        return [Matrix(row) for row in self.array]

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    def __contains__(self, item: object) -> bool:
        return item in self.array

    def __array__(self, dtype: object = None, copy: object = None) -> RealArray:
        return self.array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> object:
        if method != "__call__" or ufunc.nout != 1:
            return NotImplemented
        return Matrix(ufunc(*map(_plain, inputs), **options))

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> object:
        if function in _FACTS:
            return function(*map(_plain, args), **kwargs)
        if function is np.dot and not kwargs and len(args) == 2:
            return Matrix(np.dot(*map(_plain, args)))
        if function.__name__ in _BY_METHOD and args and args[0] is self:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        return NotImplemented

    def __getitem__(self, key: object) -> object:
        found = self.array[key]  # type: ignore[call-overload]
        if not found.ndim:
            return found[()]
        is_column = found.ndim == 1 and isinstance(key, tuple) and len(key) > 1 and np.isscalar(key[1])
        return Matrix(found[:, None] if is_column else found)

    def __setitem__(self, key: Any, value: object) -> None:
        self.array[key] = _plain(value)

    def __mul__(self, other: Any) -> object:
        if isinstance(other, (np.ndarray, list, tuple)):
            return Matrix(np.dot(self.array, as_matrix(other).array))
        return Matrix(self.array * other) if np.isscalar(other) else NotImplemented

    def __rmul__(self, other: Any) -> object:
        return Matrix(np.dot(other, self.array))

    def __pow__(self, exponent: int) -> object:
        return Matrix(np.linalg.matrix_power(self.array, exponent))

    def __neg__(self) -> object:
        return Matrix(-self.array)

    def __abs__(self) -> object:
        return Matrix(abs(self.array))

    def __copy__(self) -> Matrix:
        return Matrix(self.array.copy())

    copy = __copy__

    def astype(self, dtype: Any, *, copy: bool = True) -> Matrix:
        return Matrix(self.array.astype(dtype, copy=copy))

    def reshape(self, *shape: Any) -> Matrix:
        return Matrix(self.array.reshape(*shape))

    def transpose(self, *axes: Any) -> Matrix:
        return Matrix(self.array.transpose(*axes))

    def ravel(self) -> Matrix:
        return Matrix(self.array.ravel())

    def flatten(self) -> Matrix:
        return Matrix(self.array.flatten())

    def squeeze(self) -> Matrix:
        return Matrix(self.array.T if self.array.shape[1] == 1 else self.array)

    def tolist(self) -> object:
        return self.array.tolist()

    def item(self, *position: Any) -> object:
        return self.array.item(*position)

    T = property(transpose)
    A = property(lambda self: self.array)
    A1 = property(lambda self: self.array.ravel())
    shape = property(lambda self: self.array.shape)
    dtype = property(lambda self: self.array.dtype)
    size = property(lambda self: self.array.size)
    ndim = 2


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, np.matrix) else value


def _reduction(name: str) -> Callable[..., object]:
    def reduce(self: Matrix, axis: Any = None, *args: object, **options: object) -> object:
        method = getattr(self.array, name)
        if axis is None:
            return method(None, *args, **options)
        return Matrix(method(axis, *args, **options, keepdims=True))

    return reduce


def _operator(function: Callable[[Any, Any], Any], *, is_reflected: bool) -> Callable[..., object]:
    def apply(self: Matrix, other: object) -> object:
        if not isinstance(other, (np.ndarray, list, tuple, NoneType)) and not np.isscalar(other):
            return NotImplemented
        given = _plain(other)
        return Matrix(function(given, self.array) if is_reflected else function(self.array, given))

    return apply


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[..., object]:
    def apply(self: Matrix, other: object) -> object:
        function(self.array, _plain(other))
        return self

    return apply


def _multiply_in_place(self: Matrix, other: object) -> object:
    self[:] = self * other
    return self


for _name in _REDUCTIONS:
    setattr(Matrix, _name, _reduction(_name))
for _name in ("add", "sub", "truediv", "floordiv", "mod", "matmul"):
    setattr(Matrix, f"__{_name}__", _operator(getattr(operator, _name), is_reflected=False))
    setattr(Matrix, f"__r{_name}__", _operator(getattr(operator, _name), is_reflected=True))
    setattr(Matrix, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Matrix, f"__{_name}__", _operator(getattr(operator, _name), is_reflected=False))
setattr(Matrix, "__imul__", _multiply_in_place)  # noqa: B010
setattr(Matrix, "__ipow__", lambda self, exponent: self.__setitem__(..., self**exponent) or self)  # noqa: B010


@instead_of("numpy.asmatrix")
def as_matrix(data: Any, dtype: Any = None) -> Matrix:
    if isinstance(data, np.matrix) and (dtype is None or data.dtype == dtype):
        return data  # type: ignore[return-value]
    return Matrix(np.asarray(data, dtype))


@instead_of("numpy.matrix")
def new_matrix(data: Any, dtype: Any = None, copy: bool = True) -> Matrix:
    if not isinstance(data, np.ndarray) and np.ndim(data) > 2:
        raise ValueError("matrix must be 2-dimensional")
    return Matrix(np.array(data, dtype)) if copy else as_matrix(data, dtype)
