"""`numpy.linalg`'s eigenvalues of general matrices, whose dtype may depend on the run."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EigResult

from branchwise.core import flags
from branchwise.core.context import current
from branchwise.core.operands import check
from branchwise.core.storage import Layout
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.algebra.linalg import square_matrices
from branchwise.numpy_api.common import cast, composing, implements, tnp
from branchwise.numpy_api.common.parameters import ArrayLike
from branchwise.numpy_api.common.surrogates import is_differentiated


def real_where_all_are(values: Tensor, *arrays: Tensor) -> list[Tensor | Choice]:
    """Return each complex array, or its real part on the runs in which all of `values` are real."""
    trace = current()
    has_complex = flags.simplify(trace, values.imag.any().value)
    if isinstance(has_complex, bool):
        return [x if has_complex else x.real.copy() for x in arrays]
    all_real = flags.as_value(trace, flags.negate(trace, has_complex))
    return [Choice([(has_complex, x), (all_real, x.real.copy())]) for x in arrays]


def _spectrum(a: ArrayLike, *, vectors: bool) -> list[Tensor | Choice]:
    x = square_matrices(a)
    if x.dtype == np.float16:
        raise TypeError("array type float16 is unsupported in linalg")
    check(tnp.isfinite(x).all(), LinAlgError, "Array must not contain infs or NaNs")
    is_single = x.dtype in (np.float32, np.complex64)
    precise = cast(x, np.promote_types(x.dtype, np.float64))
    parts = composing.run_op_several("eig", precise, attrs=(vectors or is_differentiated(x),))
    results = [cast(part, np.dtype(np.complex64 if is_single else np.complex128)) for part in parts]
    current().layout = Layout.UNKNOWN
    if x.dtype.kind == "c" or np.linalg.eigvals(np.eye(1)).dtype.kind == "c":  # As it is in later releases.
        return list(results)
    return real_where_all_are(parts[0], *results)


@implements(np.linalg.eig)
def _eig(a: ArrayLike) -> tuple[object, ...]:
    return EigResult._make(_spectrum(a, vectors=True))


@implements(np.linalg.eigvals)
def _eigvals(a: ArrayLike) -> Tensor | Choice:
    return _spectrum(a, vectors=False)[0]
