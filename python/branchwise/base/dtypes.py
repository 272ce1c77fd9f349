"""The dtypes that the engine computes with, read from its table in `csrc/core/dtype.h`."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from branchwise._engine import DTYPE_TABLE

DType: TypeAlias = np.dtype[Any]
RealArray: TypeAlias = np.ndarray[Any, Any]  # As opposed to a tensor, which stands for one while tracing.

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

DTYPES: tuple[DType, ...] = tuple(np.dtype(row[0]) for row in DTYPE_TABLE)
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}

AT_TAKES_WEAK_NUMBERS = np.lib.NumpyVersion(np.__version__) >= "2.6.0"  # In `ufunc.at`.

# For messages.
DTYPE_NAMES = ", ".join(["bool", "an integer", *(dtype.name for dtype in DTYPES if dtype.kind in "fc")])


class DTypeFacts(NamedTuple):
    """A row of the table."""

    kind: str
    size: int
    part: DType  # Of its real part.
    compute: DType  # In which its arithmetic is done.
    promotions: bytes  # By the code of another dtype, the code of their common one.
    c_name: str
    safetensors: str | None
    onnx: str  # In `TensorProto`.


FACTS = {
    np.dtype(name): DTypeFacts(kind, size, DTYPES[part], DTYPES[compute], promotions, c_name, stored, onnx)
    for name, kind, size, part, compute, promotions, c_name, stored, onnx in DTYPE_TABLE
}


def promote(a: DType, b: DType) -> DType:
    """Return the narrowest dtype that holds both, as `np.promote_types` does."""
    return DTYPES[FACTS[a].promotions[DTYPE_CODES[b]]]
