"""`numpy.linalg`'s solvers and decompositions. Like NumPy's, they always compute in double precision."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from branchwise.base.dtypes import COMPLEX64, FACTS, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from branchwise.core.context import current
from branchwise.core.operands import check, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arithmetic.matmul import matmul
from branchwise.numpy_api.arrays.diagonals import diagonal, trace
from branchwise.numpy_api.common import as_tensor, cast, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, DTypeLike, IntLike, Size
from branchwise.numpy_api.common.surrogates import is_differentiated, with_derivatives_of

_NEGLIGIBLE = 1e-13  # A singular value this far below the largest is a zero that was rounded.


def _matrices(a: ArrayLike) -> Tensor:
    x = as_tensor(a)
    if x.ndim < 2:
        raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be at least two-dimensional")
    return x


def square_matrices(a: ArrayLike) -> Tensor:
    """Return an argument as a stack of square matrices, or raise as NumPy does."""
    x = _matrices(a)
    check(convert.same_size(*x.shape[-2:]), LinAlgError, "Last 2 dimensions of the array must be square")
    return x


def _result_dtype(*arrays: Tensor) -> DType:
    if any(x.dtype == FLOAT16 for x in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    is_single = all(x.dtype in (FLOAT32, COMPLEX64) for x in arrays)
    return convert.result_dtype(*arrays, FLOAT32 if is_single else FLOAT64)


def _doubled(*arrays: Tensor) -> list[Tensor]:
    """Return the arrays in the dtype in which the work is done."""
    dtype = convert.result_dtype(_result_dtype(*arrays), FLOAT64)
    return [cast(x, dtype) for x in arrays]


def _rounded(result: Tensor, dtype: DType) -> Tensor:
    """Return a result in this dtype's precision. What is real, such as singular values, stays so."""
    return cast(result, dtype if result.dtype.kind == "c" else FACTS[dtype].part)


def _adjoint(x: Tensor) -> Tensor:
    return composing.conjugated(x).mT


def _factored(op: str, x: Tensor, *attrs: int) -> list[Tensor]:
    parts = composing.run_op_several(op, *_doubled(x), attrs=attrs)
    return [_rounded(part, _result_dtype(x)) for part in parts]


def _identities(x: Tensor) -> Tensor:
    steps = composing.positions(x.shape[-1])
    return tnp.broadcast_to(cast(steps[:, None] == steps, x.dtype), x.shape)


@implements(np.linalg.solve)
def _solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    a, b = square_matrices(a), as_tensor(b)
    dtype = _result_dtype(a, b)
    if not b.ndim:
        raise ValueError("solve: Input operand 1 does not have enough dimensions (has 0, requires 2)")
    columns = b[:, None] if b.ndim == 1 else b
    message = "solve: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    sizes = columns.shape[-2], a.shape[-1]
    check(convert.same_size(*sizes), ValueError, message, *sizes)
    if a.dims[:-2] != columns.dims[:-2]:
        batch = (a[..., :0, :0] == columns[..., :0, :0]).shape[:-2]
        a, columns = (tnp.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, columns))
    solution = cast(composing.run_op("solve", *_doubled(a, columns)), dtype)
    return solution[..., 0] if b.ndim == 1 else solution


@implements(np.linalg.inv)
def _inv(a: ArrayLike) -> Tensor:
    x = square_matrices(a)
    return _solve(x, _identities(x))


@implements(np.linalg.det)
def _det(a: ArrayLike) -> Tensor:
    return _factored("det", square_matrices(a))[0]


@implements(np.linalg.slogdet)
def _slogdet(a: ArrayLike) -> tuple[object, ...]:
    return SlogdetResult._make(_factored("slogdet", square_matrices(a)))


@implements(np.linalg.cholesky)
def _cholesky(a: ArrayLike, *, upper: bool = False) -> Tensor:
    x = square_matrices(a)
    return _factored("cholesky", x.mT)[0].mT.copy() if upper else _factored("cholesky", x)[0]


@implements(np.linalg.qr)
def _qr(a: ArrayLike, mode: str = "reduced") -> Tensor | tuple[object, ...]:
    if mode in ("raw", "full", "f", "economic", "e"):
        raise unsupported(f"the mode {mode!r} of `numpy.linalg.qr`", 'Pass "reduced", "complete" or "r".')
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    q, r = _factored("qr", _matrices(a), mode == "complete")
    return r if mode == "r" else QRResult._make((q, r))


def _reads_upper(triangle: str) -> bool:
    if triangle not in ("L", "l", "U", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle in ("U", "u")


@implements(np.linalg.eigh)
def _eigh(a: ArrayLike, UPLO: str = "L") -> tuple[object, ...]:  # noqa: N803
    is_upper, x = _reads_upper(UPLO), square_matrices(a)
    return EighResult._make(_factored("eigh", x.mT.conj() if is_upper else x, is_upper))


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:  # noqa: N803
    x = square_matrices(a)
    return _factored("eigenvalues", x.mT if _reads_upper(UPLO) else x)[0]


@implements(np.linalg.svdvals)
def singular_values(x: ArrayLike) -> Tensor:
    """Return `np.linalg.svdvals(x)`."""
    return _factored("singular_values", _matrices(x))[0]


@implements(np.linalg.svd)
def _svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Tensor | tuple[object, ...]:
    if not compute_uv:
        return singular_values(a)
    return SVDResult._make(_factored("svd", _matrices(a), bool(full_matrices)))


@implements(np.linalg.lstsq)
def _lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None) -> tuple[Tensor, ...]:
    a, b = as_tensor(a), as_tensor(b)
    targets = b[:, None] if b.ndim == 1 else b
    for x in (a, targets):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    rows, columns = a.shape
    check(convert.same_size(rows, targets.shape[0]), LinAlgError, "Incompatible dimensions")
    if rcond is None:
        rcond = float(np.finfo(FLOAT64).eps) * composing.larger(rows, columns)
    dtype = _result_dtype(a, b)
    a, targets = _doubled(a, targets)
    solution, rank, values = _least_squares(a, targets, as_tensor(rcond, FLOAT64))
    has_residuals = rows > columns
    if has_residuals is not False:
        has_residuals = has_residuals & (convert.as_index(rank) == columns)
    residuals = composing.squared_magnitude(a @ solution - targets).sum(axis=0)[
        : has_residuals * targets.shape[1]
    ]
    solution = solution[:, 0] if b.ndim == 1 else solution
    return cast(solution, dtype), _rounded(residuals, dtype), rank, _rounded(values, dtype)


def _least_squares(a: Tensor, b: Tensor, rcond: Tensor) -> tuple[Tensor, ...]:
    """Return the solution, the rank and the singular values."""
    if not is_differentiated(a):
        return composing.run_op_several("lstsq", a, b, rcond)
    still = [composing.run_op("stop_gradient", x) for x in (a, b, rcond)]
    solution, rank, values = composing.run_op_several("lstsq", *still)
    keep = composing.positions(values.shape[0]) < rank
    # Below full rank, the solution jumps as the matrix changes.
    slope = tnp.broadcast_to(cast(composing.pick(keep.all(), 1.0, np.nan), a.dtype), a.shape)
    smooth = _pinv_at_fixed_rank(composing.run_op("with_slope", still[0], a, slope), keep) @ b
    return with_derivatives_of(solution, smooth), rank, with_derivatives_of(values, singular_values(a))


def _significant(values: Tensor, tolerance: ArrayLike) -> Tensor:
    """Return which singular values exceed this fraction of the largest."""
    return values > as_tensor(tolerance)[..., None] * values[..., :1]


@implements(np.linalg.pinv)
def _pinv(a: ArrayLike, rcond: ArrayLike | None = None) -> Tensor:
    x = _matrices(a)
    if 0 in x.dims[-2:]:
        return x.mT
    if x.dtype.kind not in "fc":
        composing.refuse_if_empty(x.shape[-2] * x.shape[-1], "the integer matrix of `np.linalg.pinv`")
    u, values, vh = _factored("svd", x, False)
    keep = _significant(values, 1e-15 if rcond is None else rcond)
    inverses = composing.pick(keep, 1 / composing.pick(keep, values, 1), 0)
    result = _adjoint(vh) @ (inverses[..., None] * _adjoint(u))
    if not is_differentiated(x):
        return result
    smooth = _pinv_at_fixed_rank(_doubled(x)[0], keep)
    # Cutting off values that are not zero is another function, whose derivatives differ.
    if rcond is not None:
        is_cut = ~keep if current().derivative_order > 1 else ~keep & _significant(values, _NEGLIGIBLE)
        smooth = composing.pick(is_cut.any(axis=-1)[..., None, None], result, smooth)
    return with_derivatives_of(result, smooth)


def _pinv_at_fixed_rank(x: Tensor, keep: Tensor) -> Tensor:
    """Return the pseudo-inverse by a formula that is smooth at tied singular values.

    With the vectors held still, a nearby matrix of the same rank is `left @ core @ adjoint(right)`, where the
    outer factors have nearly orthonormal columns. The identity fills in for the values that are dropped.
    """
    still = composing.run_op("stop_gradient", x)
    change = x - still
    u, values, vh = _factored("svd", still, False)
    u, v = u * keep[..., None, :], _adjoint(vh) * keep[..., None, :]
    inner = _adjoint(u) @ change @ v
    identity = _identities(inner)
    inverse_core = _inv(identity * composing.pick(keep, values, 1)[..., None] + inner)
    left = u + (change @ v - u @ inner) @ inverse_core
    right = v + (_adjoint(change) @ u - v @ _adjoint(inner)) @ _adjoint(inverse_core)
    padding = identity * ~keep[..., None]
    left, right = (_solve(_adjoint(side) @ side + padding, _adjoint(side)) for side in (left, right))
    return _adjoint(right) @ inverse_core @ left


@implements(np.linalg.matrix_rank)
def _matrix_rank(A: ArrayLike, tol: ArrayLike | None = None) -> Tensor | Size:  # noqa: N803
    x = as_tensor(A)
    if x.ndim < 2:
        return convert.as_index(cast(x.any(), INT64))
    values = singular_values(x)
    if tol is not None:
        return (values > as_tensor(tol)[..., None]).sum(axis=-1)
    return _significant(
        values, as_tensor(composing.larger(*x.shape[-2:]), values.dtype) * np.finfo(values.dtype).eps
    ).sum(axis=-1)


@implements(np.linalg.matrix_power, views=True)
def _matrix_power(a: ArrayLike, n: IntLike) -> Tensor:
    base, exponent = square_matrices(a), convert.fixed_index(n)
    if not exponent:
        return convert.copied(_identities(base))
    if exponent < 0:
        base = _inv(base)
    result = base
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: ArrayLike) -> Tensor:
    factors = [convert.as_array(x) for x in lift(arrays)]
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    ranks = [x.ndim for x in factors]
    if len(factors) > 2 and not (set(ranks[1:-1]) == {2} and {ranks[0], ranks[-1]} <= {1, 2}):
        raise LinAlgError("Array must be two-dimensional")
    dtype = np.result_type(*(x.dtype for x in factors))
    if any(x.dtype != dtype for x in factors) and len(factors) > 2:
        raise unsupported("`numpy.linalg.multi_dot` of several dtypes", "Convert the arrays to one dtype.")
    result = factors.pop()
    for factor in reversed(factors):
        result = tnp.dot(factor, result)
    return result


@implements(np.linalg.matmul)
def _matmul(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    return matmul(x1, x2)


@implements(np.linalg.diagonal, views=True)
def _last_diagonal(x: ArrayLike, *, offset: IntLike = 0) -> Tensor:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def _last_trace(x: ArrayLike, *, offset: IntLike = 0, dtype: DTypeLike = None) -> Tensor:
    return trace(x, offset, -2, -1, dtype)
