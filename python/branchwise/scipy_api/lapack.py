"""The ops behind `scipy.linalg`, and the tests of its arguments."""

from __future__ import annotations

import functools
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from branchwise.base.dtypes import DType
from branchwise.core import numbers
from branchwise.core.context import current
from branchwise.core.registry import trace_aware
from branchwise.core.storage import Layout
from branchwise.core.tensor import Tensor
from branchwise.numpy_api import as_tensor
from branchwise.numpy_api.algebra import eigen
from branchwise.numpy_api.common.convert import size_values

# The restatements are converted, so to them a tensor is an array.
Array: TypeAlias = NDArray[Any]


@trace_aware
def run(op: str, *inputs: Any, attrs: tuple[int, ...] = ()) -> Any:
    """Apply an op of `docs/internals/ops.md` to arrays and sizes. An integer comes back as Python's."""
    trace = current()
    values = [size_values((x,))[0] if numbers.is_number(x) else as_tensor(x).value for x in inputs]
    results = trace.emit_several(op, values, [int(attr) for attr in attrs])
    trace.layout = Layout.UNKNOWN  # Whether SciPy's is in Fortran's order depends on its version.
    wrapped = [
        numbers.number(value) if not value.shape and value.dtype.kind == "i" else Tensor.of(value)
        for value in results
    ]
    return wrapped[0] if len(wrapped) == 1 else tuple(wrapped)


@trace_aware
def are_regular(matrix: Any, *others: Any, square: bool = True) -> bool:
    """Whether this is a matrix, and each other has a row for each of its columns, for all that is known.

    SciPy treats sizes below two and narrow dtypes in ways of their own, which differ between its functions.
    """
    arrays = [as_tensor(x) for x in (matrix, *others)]
    if arrays[0].ndim != 2 or any(x.ndim not in (1, 2) or x.dtype.itemsize < 4 for x in arrays):
        return False
    rows, columns = arrays[0].dims
    sizes = {size for size in (columns, *[rows] * square, *(x.dims[0] for x in arrays[1:])) if size >= 0}
    return len(sizes) < 2 and 1 not in sizes and not any(0 in x.dims for x in arrays)


@trace_aware
def are_plain(*options: object) -> bool:
    """Whether these options are known while tracing."""
    return all(type(option) in (bool, int, str, type(None), np.bool_) for option in options)


@trace_aware
def common_dtype(*arrays: Any) -> DType:
    """Return the dtype of the LAPACK routine for these arrays."""
    return functools.reduce(np.promote_types, (x.dtype for x in arrays), np.dtype(np.float32))


@trace_aware
def warning_type() -> type[Warning]:
    """Return `scipy.linalg.LinAlgWarning`."""
    kind: type[Warning] = sys.modules["scipy.linalg"].LinAlgWarning
    return kind


def prepared(check_finite: object, *arrays: Array) -> list[Array]:
    """Return the arrays in the dtype of their routine, having checked them if that is asked for."""
    dtype = common_dtype(*arrays)
    for x in arrays:
        if check_finite and not np.isfinite(x).all():
            raise ValueError("array must not contain infs or NaNs")
    return [x.astype(dtype, copy=False) for x in arrays]


def one_norm(a: Array) -> np.floating:
    """Return the largest sum of magnitudes in a column."""
    largest: np.floating = np.abs(a).sum(axis=0).max(initial=0)
    return largest


def hermitian(a: Array, lower: bool) -> Array:
    """Return the Hermitian matrix that one triangle stands for."""
    beside = np.tril(a, -1) if lower else np.triu(a, 1)
    whole: Array = beside + beside.conj().T + np.diag(np.diagonal(a).real)
    return whole


def as_columns(b: Array) -> Array:
    """Return a right-hand side as a matrix."""
    return b[:, None] if b.ndim == 1 else b


def shaped_like(x: Array, b: Array) -> Array:
    """Undo `as_columns`."""
    return x[:, 0] if b.ndim == 1 else x


@trace_aware
def real_where_all_are(values: Any, vectors: Any) -> Any:
    """Return complex eigenvectors, or their real parts on the runs in which all eigenvalues are real."""
    return eigen.real_where_all_are(values, vectors)[0]
