"""Arrays of float32 that are stored as bfloat16 or int8. `csrc/kernels/compact` defines their bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from branchwise import _engine
from branchwise.base.dtypes import RealArray

StorageName: TypeAlias = Literal["float32", "bfloat16", "int8"]
ENCODINGS = ("bfloat16", "int8")  # By their numbers in the engine.
TILE_SIDE = 32
_ALIGNMENT = 64
_TALL = 16

# The first row and column of some whole tiles of a matrix, and their values.
Piece: TypeAlias = tuple[int, int, RealArray]


def checked_storage(name: object, what: str = "storage") -> str:
    """Return the name of a way to store float32 values."""
    if not isinstance(name, str) or name not in ("float32", *ENCODINGS):
        raise ValueError(f"{what} must be 'float32', 'bfloat16' or 'int8', not {name!r}")
    return name


class Compact(NamedTuple):
    """The codes of one array. Its `form` is what the op `decode` takes: an encoding, a flag, the sizes."""

    form: tuple[int, ...]
    codes: NDArray[np.uint8]

    @classmethod
    def blank(cls, form: tuple[int, ...]) -> Self:
        """Return codes that are zero, and start at a cache line."""
        count = _engine.count_codes(form)
        room = np.zeros(count + _ALIGNMENT, np.uint8)
        start = -room.ctypes.data % _ALIGNMENT
        return cls(form, room[start : start + count])

    @classmethod
    def of_pieces(cls, encoding: str, shape: tuple[int, ...], pieces: Iterable[Piece]) -> Self:
        """Round the pieces of the matrix that has the array's last axis, or is a vector's one column."""
        # So tall a matrix is as a rule a table, for `w[ids]` and `x @ w.T`. Its transpose suits those better.
        is_flipped = len(shape) == 2 and shape[0] >= _TALL * shape[1] >= _TALL * TILE_SIDE
        made = cls.blank((ENCODINGS.index(encoding), int(is_flipped), *shape))
        for row, column, values in pieces:
            _engine.encode(made.form, made.codes, np.require(values, np.float32, ["A", "E"]), row, column)
        return made

    @classmethod
    def of(cls, encoding: str, values: RealArray) -> Self:
        """Round an array."""
        shape = values.shape
        matrix = values.reshape((math.prod(shape[:-1]), shape[-1]) if len(shape) > 1 else (values.size, 1))
        return cls.of_pieces(encoding, shape, [(0, 0, matrix)])

    @property
    def encoding(self) -> str:
        """The name of the encoding."""
        return ENCODINGS[self.form[0]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's sizes."""
        return self.form[2:]

    def decoded(self) -> NDArray[np.float32]:
        """Return a new array of the values."""
        return _engine.decode(self.form, self.codes)
