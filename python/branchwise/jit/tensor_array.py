"""`bw.TensorArray`. It is ordinary code on a list, which the tracer converts like the user's."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise.base.dtypes import RealArray


class TensorArray:
    """A sequence of tensors of one dtype, written by position, in or out of a decorated function."""

    def __init__(self, dtype: DTypeLike, size: int = 0, dynamic_size: bool = True) -> None:
        if size < 0:
            raise ValueError(f"a TensorArray cannot have the size {size}")
        self.dtype = np.dtype(dtype)
        self._size = operator.index(size)
        self._dynamic_size = dynamic_size
        self._items: list[RealArray] = []

    def write(self, index: int, value: ArrayLike) -> TensorArray:
        """Store a copy of `value`, and return this array. Slots that were skipped hold zeros."""
        position = operator.index(index)
        if position < 0 or (not self._dynamic_size and position >= self._size):
            raise IndexError(f"cannot write to index {position} of a TensorArray of size {self._size}")
        item = np.asarray(value).astype(self.dtype, casting="same_kind")
        while len(self._items) < position:
            self._items.append(np.zeros_like(item))
        if position < len(self._items):
            self._items[position] = item
        else:
            self._items.append(item)
        self._size = max(self._size, position + 1)
        return self

    def read(self, index: int) -> Any:
        """Return a copy of one item."""
        position = operator.index(index)
        if not 0 <= position < self._size:
            raise IndexError(f"cannot read index {position} of a TensorArray of size {self._size}")
        if not self._items:
            raise IndexError("cannot read from a TensorArray before a write has given its items a shape")
        item = self._items[position].copy() if position < len(self._items) else np.zeros_like(self._items[0])
        return item[()]

    def size(self) -> int:
        """Return the number of slots."""
        return self._size

    def stack(self) -> RealArray:
        """Return all the slots as one tensor, which is empty if there are none."""
        written = np.array(self._items, self.dtype)
        unwritten = np.zeros((self._size - len(written), *written.shape[1:]), self.dtype)
        return np.concatenate([written, unwritten])
