"""`partition` and `argpartition`. The order that they leave depends on NumPy's build, so NumPy is asked."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import INT64, DType, RealArray
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, surrogates, tnp
from branchwise.numpy_api.common.parameters import ArrayLike, Axis, IntLike
from branchwise.numpy_api.common.registry import array_method
from branchwise.trace.state.tracer import current


def _by_numpy(
    function: Callable[..., RealArray],
    x: Tensor,
    kth: ArrayLike,
    axis: Axis,
    kind: str | None,
    descending: bool | None,
    dtype: DType,
) -> Tensor:
    trace, places = current(), as_tensor(kth)
    x, axis = (composing.flat(x), 0) if axis is None else (x, convert.as_axis(axis, x.ndim))
    given = {"kind": kind, "descending": descending}  # The second is new in NumPy 2.6.
    options = {name: value for name, value in given.items() if value is not None}
    convert.ask_numpy(function, np.zeros(1), np.zeros((1,) * places.ndim, places.dtype), **options)
    is_varied = surrogates.is_differentiated(x) and dtype == x.dtype
    (value,) = trace.call_later(
        lambda array, kth: (function(array, kth, axis, **options),),
        (Tensor.of(surrogates.held(x.value)) if is_varied else x, places),
        [(dtype, tuple(max(size, -1) for size in x.dims))],
        why=f"`numpy.{function.__name__}`: only NumPy knows the order that it leaves",
    )
    if min(x.dims) < 0:  # The sizes are those of the input.
        value = trace.emit("reshape", (value, *convert.size_values(x.shape)))
    if is_varied:  # Each element is the one of the same rank in the input.
        ranks = tnp.argsort(tnp.argsort(Tensor.of(value), axis), axis)
        value = surrogates.substitute(value, tnp.take_along_axis(tnp.sort(x, axis), ranks, axis).value)
    trace.layout = max(trace.layout, x.layout)
    return Tensor.array(value)


@implements(np.partition)
def _partition(
    a: ArrayLike, kth: ArrayLike, axis: Axis = -1, kind: str | None = None, *, descending: bool | None = None
) -> Tensor:
    x = as_tensor(a)
    return _by_numpy(np.partition, x, kth, axis, kind, descending, x.dtype)


@array_method("partition")
def _partition_in_place(
    a: Tensor, kth: ArrayLike, axis: IntLike = -1, kind: str | None = None, *, descending: bool | None = None
) -> None:
    a[...] = _partition(a, kth, convert.as_axis(axis, a.ndim), kind, descending=descending)


@implements(np.argpartition, method="argpartition")
def _argpartition(
    a: ArrayLike, kth: ArrayLike, axis: Axis = -1, kind: str | None = None, *, descending: bool | None = None
) -> Tensor:
    return _by_numpy(
        np.argpartition, composing.with_rank(as_tensor(a), 1), kth, axis, kind, descending, INT64
    )
