"""`matmul` and `dot`."""

from __future__ import annotations

import numpy as np

from branchwise.core.context import current
from branchwise.core.operands import check
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic import ufuncs
from branchwise.numpy_api.common import as_tensor, convert, implements
from branchwise.numpy_api.common.parameters import ArrayLike
from branchwise.numpy_api.common.registry import IMPLEMENTATIONS


def matmul(*args: object, **kwargs: object) -> Tensor:
    """Return `np.matmul(*args, **kwargs)`."""
    out, dtype, casting = None, None, "same_kind"
    if len(args) != 2 or kwargs:
        (out,) = ufuncs.take_outputs(np.matmul, args, kwargs)
        dtype, casting = ufuncs.take_loop_options(np.matmul, kwargs)
    a, b = as_tensor(args[0]), as_tensor(args[1])
    loop = ufuncs.resolve(
        np.matmul, (a.dtype, b.dtype), (None if out is None else out.dtype,), dtype, casting
    )
    for position, operand in enumerate((a, b)):
        if not operand.ndim:
            raise ValueError(
                f"matmul: Input operand {position} does not have enough dimensions (has 0, gufunc core with "
                "signature (n?,k),(k,m?)->(n?,m?) requires 1)"
            )
    trace = current()
    value = trace.emit("matmul", (trace.cast(a.value, loop[0]), trace.cast(b.value, loop[1])))
    if out is None:
        return Tensor.array(value, c_ordered=True) if len(value.shape) == 2 else Tensor.of(value)
    core_rank = (a.ndim > 1) + (b.ndim > 1)
    message = "matmul: Output operand 0 has shape {}, but the result has shape {}"
    shape = Tensor.of(value).shape
    check(out.ndim >= core_rank, ValueError, message, out.shape, shape)
    for axis in range(-core_rank, 0):
        check(convert.same_size(out.shape[axis], shape[axis]), ValueError, message, out.shape, shape)
    return ufuncs.deliver(value, out)


IMPLEMENTATIONS[np.matmul] = matmul


def matmul_in_place(a: Tensor, b: object) -> Tensor:
    """Do `a @= b`."""
    b = as_tensor(b)
    if b.ndim < 2:
        raise ValueError(
            "inplace matrix multiplication requires the first operand to have at least one and the second "
            "at least two dimensions."
        )
    return matmul(a, b, out=a)


@implements(np.dot, method="dot")
def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Return `np.dot(a, b)`."""
    a, b = as_tensor(a), as_tensor(b)
    if not a.ndim or not b.ndim:
        return ufuncs.apply(np.multiply, a, b)
    inner = max(b.ndim - 2, 0)
    if a.dims[-1] != b.dims[inner]:
        left_shape, right_shape = (convert.shape_text([-1] * x.ndim).replace("?", "{}") for x in (a, b))
        message = f"shapes {left_shape} and {right_shape} not aligned: " + "{} (dim {}) != {} (dim {})"
        details = (*a.shape, *b.shape, a.shape[-1], a.ndim - 1, b.shape[inner], inner)
        check(a.shape[-1] == b.shape[inner], ValueError, message, *details)
    trace = current()
    dtype = convert.result_dtype(a, b)
    left, right = trace.cast(a.value, dtype), trace.cast(b.value, dtype)
    if a.ndim == 1 or b.ndim <= 2:
        value = trace.emit("matmul", (left, right))
    else:
        convert.check_rank(a.ndim + b.ndim - 2)
        kept = (*b.shape[:inner], b.shape[-1])
        right = trace.emit("transpose", (right,), (inner, *range(inner), inner + 1))
        as_matrix = convert.size_values((b.shape[inner], convert.size_product(kept)))
        right = trace.emit("reshape", (right, *as_matrix))
        value = trace.emit("matmul", (left, right))
        value = trace.emit("reshape", (value, *convert.size_values((*a.shape[:-1], *kept))))
    return Tensor.array(value, c_ordered=True) if value.shape else Tensor(value)
