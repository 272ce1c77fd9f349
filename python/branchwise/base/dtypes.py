"""The dtypes that the engine computes with."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
RealArray: TypeAlias = np.ndarray[Any, Any]  # As opposed to a tensor, which stands for one while tracing.

BOOL = np.dtype(np.bool_)

INT64 = np.dtype(np.int64)

FLOAT64 = np.dtype(np.float64)

DTYPES = tuple(
    np.dtype(name)
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()
)

DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
