"""The parts and the conjugates of complex numbers."""

from __future__ import annotations

import numpy as np

from branchwise.core import numbers
from branchwise.core.storage import Part
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import shapes
from branchwise.numpy_api.common import as_tensor, composing, implements
from branchwise.numpy_api.common.parameters import ArrayLike, Operand
from branchwise.numpy_api.common.registry import array_method, array_property


def _part(x: Tensor, *, is_imaginary: bool) -> Tensor:
    if x.dtype.kind == "c" and x.is_array:
        return x.view(Part(is_imaginary))
    if x.dtype.kind == "c":
        return composing.run_op("imag" if is_imaginary else "real", x)
    if not is_imaginary:
        return x
    zero = as_tensor(0, x.dtype)
    return shapes.broadcast_to(zero, x.shape) if x.is_array else zero


@array_property("real")
@implements(np.real, views=True)
def _real(val: ArrayLike) -> Operand:
    return numbers.parts(val)[0] if numbers.is_number(val) else _part(as_tensor(val), is_imaginary=False)


@array_property("imag")
@implements(np.imag, views=True)
def _imag(val: ArrayLike) -> Operand:
    return numbers.parts(val)[1] if numbers.is_number(val) else _part(as_tensor(val), is_imaginary=True)


@array_method("conj", views=True)
@array_method("conjugate", views=True)
def _conjugate(a: Tensor) -> Tensor:
    return composing.conjugated(a)


@implements(np.iscomplexobj)
def _iscomplexobj(x: ArrayLike) -> bool:
    return as_tensor(x).dtype.kind == "c"


@implements(np.isrealobj)
def _isrealobj(x: ArrayLike) -> bool:
    return not _iscomplexobj(x)
