"""Declared inputs."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from branchwise import _engine
from branchwise.base.dtypes import DTYPE_CODES, DTYPE_NAMES, DTYPES, DType


@dataclasses.dataclass(frozen=True, init=False)
class TensorSpec:
    """The shape and dtype of a tensor. `None` in `shape` is any size; `name` appears in feed errors."""

    shape: tuple[int | None, ...]
    dtype: DType
    name: str | None

    def __init__(self, shape: Iterable[int | None], dtype: DTypeLike, name: str | None = None) -> None:
        if not isinstance(shape, Iterable):
            raise TypeError(f"a TensorSpec's shape is a sequence of sizes, such as (None, 3), not {shape!r}")
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(f"the shape {sizes} has a negative size; use None for any size")
        if len(sizes) > _engine.MAX_RANK:
            raise ValueError(f"the shape has {len(sizes)} axes, and the limit is {_engine.MAX_RANK}")
        code = DTYPE_CODES.get(np.dtype(dtype).newbyteorder("="))
        if code is None:
            raise TypeError(f"the dtype {np.dtype(dtype)} is not supported: use {DTYPE_NAMES}")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", DTYPES[code])
        object.__setattr__(self, "name", name)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"TensorSpec({self.shape}, '{self.dtype}'{name})"


def dims_of(spec: TensorSpec) -> tuple[int, ...]:
    """Return the shape as the engine writes it, with -1 for any size."""
    return tuple(-1 if size is None else size for size in spec.shape)
