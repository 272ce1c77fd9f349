"""`tnp` is `numpy` itself, with the types that its functions have when they dispatch to a tensor.

NumPy's stubs know nothing of that, and promise real arrays. Declare a function here when a rule needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, cast

import numpy as np

from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common.parameters import ArrayLike, Axes, Axis, DTypeLike, ShapeLike

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[ArrayLike, ArrayLike], Tensor]


class _Linalg(Protocol):
    def lstsq(self, a: Tensor, b: Tensor, rcond: ArrayLike) -> tuple[Tensor, ...]: ...
    def norm(self, x: Tensor, *, axis: Axes) -> Tensor: ...


class _OnTensors(Protocol):
    linalg: _Linalg
    ceil: Unary
    diff: Unary
    exp: Unary
    floor: Unary
    isfinite: Unary
    isnan: Unary
    log: Unary
    log1p: Unary
    rint: Unary
    sign: Unary
    sin: Unary
    sqrt: Unary
    square: Unary
    append: Binary
    dot: Binary
    hypot: Binary
    maximum: Binary
    minimum: Binary
    not_equal: Binary
    power: Binary
    subtract: Binary
    argsort: Callable[[Tensor, Axis], Tensor]
    broadcast_to: Callable[[Tensor, ShapeLike], Tensor]
    clip: Callable[[Tensor, ArrayLike, ArrayLike], Tensor]
    flip: Callable[[Tensor, Axes], Tensor]
    full_like: Callable[[Tensor, ArrayLike, DTypeLike], Tensor]
    moveaxis: Callable[[Tensor, ShapeLike, ShapeLike], Tensor]
    nonzero: Callable[[Tensor], tuple[Tensor, ...]]
    sort: Callable[[Tensor, Axis], Tensor]
    take: Callable[[Tensor, ArrayLike, Axis], Tensor]
    take_along_axis: Callable[[Tensor, Tensor, Axis], Tensor]
    where: Callable[[Tensor, ArrayLike, ArrayLike], Tensor]

    def concatenate(self, arrays: Sequence[Tensor], axis: Axis = 0) -> Tensor: ...
    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor: ...


tnp = cast(_OnTensors, np)
