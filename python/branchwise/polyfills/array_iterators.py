"""`np.broadcast` and `np.nditer`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.dtypes import RealArray
from branchwise.polyfills.registry import StandIn, instead_of, unsupported

_FLAGS = frozenset({"c_index", "f_index", "multi_index", "refs_ok", "zerosize_ok"})
_ACCESS = frozenset({"readonly", "readwrite", "writeonly"})


def _coordinates(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    found: tuple[int, ...] = ()
    for size in reversed(shape):
        found = (position % size, *found)
        position //= size
    return found


@instead_of("numpy.broadcast")
class Broadcast(StandIn):
    real_type = np.broadcast

    def __init__(self, *arrays: ArrayLike) -> None:
        self._arrays = tuple(np.asarray(array) for array in arrays)
        self.shape = np.broadcast_shapes(*[array.shape for array in self._arrays])
        self.nd = self.ndim = len(self.shape)
        self.numiter = len(arrays)
        self.index = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def members(self) -> Iterator[object]:
        for _ in range(self.index, self.size):
            yield self._take()

    def _take(self) -> tuple[object, ...]:
        at = _coordinates(self.index, self.shape)
        self.index += 1
        return tuple(np.broadcast_to(array, self.shape)[at] for array in self._arrays)

    def __next__(self) -> tuple[object, ...]:
        if self.index >= self.size:
            raise StopIteration
        return self._take()

    def reset(self) -> None:
        self.index = 0


def _has_c_order(array: RealArray) -> Any:
    """Whether going through the memory upwards visits the elements in C order."""
    is_ordered, inner = True, 0
    for size, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        if size > 1:
            is_ordered, inner = is_ordered & (stride >= inner), stride
    return is_ordered


@instead_of("numpy.nditer")
class NDIter(StandIn):
    """An iterator over single elements, without buffers or new outputs."""

    real_type = np.nditer

    def __init__(
        self,
        op: Any,
        flags: Sequence[str] | None = None,
        op_flags: Any = None,
        *others: object,
        order: str = "K",
        **options: object,
    ) -> None:
        given = op if isinstance(op, (list, tuple)) else [op]
        self._flags = tuple(flags or ())
        access = op_flags or ["readonly"]
        access = [access] * len(given) if isinstance(access[0], str) else access
        is_plain = all(flag in _FLAGS for flag in self._flags) and order in ("C", "F", "K")
        is_plain = is_plain and all(len(each) == 1 and each[0] in _ACCESS for each in access)
        if others or options or not is_plain or any(each is None for each in given):
            unsupported("`np.nditer` with buffers, casts, new outputs or an external loop")
        self.operands = tuple(np.asarray(each) for each in given)
        self._shape = np.broadcast_shapes(*[array.shape for array in self.operands])
        self.nop, self.itersize = len(given), math.prod(self._shape)
        if not self.itersize and "zerosize_ok" not in self._flags:
            raise ValueError("Iteration of zero-sized operands is not enabled")
        self._views = tuple(
            self._view(array, way[0]) for array, way in zip(self.operands, access, strict=True)
        )
        self._is_fortran: Any = order == "F"
        if order == "K" and not all(_has_c_order(array) for array in self.operands):
            if not all(array.shape == self._shape and _has_c_order(array.T) for array in self.operands):
                unsupported("`np.nditer` in an order of memory that is neither C nor Fortran")
            self._is_fortran = True
        self.iterindex, self._has_started = 0, False

    def example(self) -> object:
        return np.nditer(0)

    def _view(self, array: RealArray, access: str) -> RealArray:
        if access == "readonly":
            return np.broadcast_to(array, self._shape)
        if not array.flags.writeable:
            raise ValueError("operand array with iterator write flag set is read-only")
        if array.size != self.itersize:
            raise ValueError("output operand requires a reduction, but reduction is not enabled")
        return array.reshape(self._shape)

    def _at(self) -> tuple[int, ...]:
        if self.finished:
            raise ValueError("Iterator is past the end")
        if self._is_fortran:
            return _coordinates(self.iterindex, self._shape[::-1])[::-1]
        return _coordinates(self.iterindex, self._shape)

    @property
    def finished(self) -> bool:
        return self.iterindex >= self.itersize

    @property
    def multi_index(self) -> tuple[int, ...]:
        if "multi_index" not in self._flags:
            raise ValueError("Iterator is not tracking a multi-index")
        return self._at()

    @property
    def index(self) -> int:
        if "c_index" not in self._flags and "f_index" not in self._flags:
            raise ValueError("Iterator does not have an index")
        way, index = 1 if "c_index" in self._flags else -1, 0
        for coordinate, size in zip(self._at()[::way], self._shape[::way], strict=True):
            index = index * size + coordinate
        return index

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple(self[position] for position in range(len(self._views)))

    def __getitem__(self, position: int | slice) -> RealArray:
        if isinstance(position, slice):
            unsupported("a slice of an `np.nditer`")
        key: Any = (*self._at(), ...)
        element: RealArray = self._views[position][key]
        return element

    def __setitem__(self, position: int, value: ArrayLike) -> None:
        self[position][...] = value

    def __len__(self) -> int:
        return self.nop

    def iternext(self) -> bool:
        self.iterindex += not self.finished
        return not self.finished

    def reset(self) -> None:
        self.iterindex, self._has_started = 0, False

    @property
    def members(self) -> Iterator[object]:
        for position in range(self.iterindex + self._has_started, self.itersize):
            self.iterindex, self._has_started = position, True
            yield self.value
        self.iterindex = self.itersize

    def __next__(self) -> object:
        if self._has_started:
            self.iternext()
        self._has_started = True
        if self.finished:
            raise StopIteration
        return self.value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        pass

    def close(self) -> None:
        pass
