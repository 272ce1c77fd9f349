"""The gufuncs under `np.fft`, as the `fft` op."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import COMPLEX64, FACTS, FLOAT32, FLOAT64, DType
from branchwise.core.context import current
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, cast, convert, foreign_loops
from branchwise.numpy_api.common.parameters import Operand

_KINDS = {"fft": 0, "ifft": 1, "rfft_n_even": 2, "rfft_n_odd": 2, "irfft": 3}


def transform(
    ufunc: np.ufunc,
    items: Sequence[Operand],
    out: Tensor | None,
    axes: Sequence[tuple[int, ...]],
    loop: Sequence[DType],
) -> Value | None:
    """Return what a call gives for `out`, or `None` unless it is one such as `np.fft` makes."""
    home = foreign_loops.home_of(ufunc)
    if home is None or home.module != "numpy.fft._pocketfft_umath" or home.name not in _KINDS:
        return None
    x, scale = map(as_tensor, items)
    if out is None or scale.ndim or x.ndim != out.ndim or not axes[0] or axes[0] != axes[2]:
        return None
    axis = convert.as_axis(axes[0][0], x.ndim)
    length = out.shape[axis]
    if home.name.startswith("rfft"):
        length = 2 * (length - 1) + (home.name == "rfft_n_odd")
    # The op computes in double precision anyway.
    is_single = FACTS[x.dtype].part == FACTS[out.dtype].part == FLOAT32
    dtype = (COMPLEX64 if loop[0].kind == "c" else FLOAT32) if is_single else loop[0]
    inputs = cast(x, dtype).value, *convert.size_values((length,)), cast(scale, FLOAT64).value
    return current().emit("fft", inputs, (_KINDS[home.name], axis))
