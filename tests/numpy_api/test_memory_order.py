"""Whether `ravel` is a view depends on memory order, so a write through it matches NumPy or is refused."""

import numpy as np
import pytest

import branchwise as bw

MATRIX = np.arange(9.0).reshape(3, 3) % 4 + 9 * np.eye(3)

KEEP_THE_ORDER_OF_THEIR_INPUT = {
    "insert": lambda a: np.insert(a, 1, 5, axis=0),
    "gradient": lambda a: np.gradient(a, axis=0),
    "nan_to_num": lambda a: np.nan_to_num(a.astype(np.int64)),
    "matrix_power": lambda a: np.linalg.matrix_power(a, 0),
    "einsum": lambda a: np.einsum("ij,jk->ik", a, a),
    "pad": lambda a: np.pad(a, 1),
    "sort": lambda a: np.sort(a, axis=0),
}
MOVE_AXES = {
    "sort": lambda a: np.sort(a, axis=0),
    "lexsort": lambda a: np.lexsort((a, a), axis=0),
    "quantile": lambda a: np.quantile(a, [0.25, 0.5], axis=0),
    "cholesky": lambda a: np.linalg.cholesky(a, upper=True),
}


@pytest.mark.parametrize("name", KEEP_THE_ORDER_OF_THEIR_INPUT)
def test_a_write_that_numpy_would_lose_is_refused(name):
    make = KEEP_THE_ORDER_OF_THEIR_INPUT[name]

    def write_through_ravel(a):
        result = make(a)
        result.ravel()[0] = -1
        return result

    a = np.asfortranarray(MATRIX)
    assert write_through_ravel(a)[0, 0] != -1
    with pytest.raises(bw.TraceError, match="memory order"):
        bw.function(write_through_ravel)(a)


@pytest.mark.parametrize("name", MOVE_AXES)
def test_results_are_in_c_order(name):
    assert MOVE_AXES[name](MATRIX).flags.c_contiguous
    assert bw.function(MOVE_AXES[name])(MATRIX).flags.c_contiguous
