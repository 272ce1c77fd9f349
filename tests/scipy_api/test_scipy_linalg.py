"""`scipy.linalg` and `numpy.linalg.eig` in the engine."""

import warnings

import numpy as np
import pytest
import scipy.linalg as sl
from oracle import check

import branchwise as bw

DTYPES = [np.float64, np.float32, np.complex128, np.complex64]


def drawn(seed, dtype, *shape):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (x if np.dtype(dtype).kind == "c" else x.real).astype(dtype)


def definite(a):
    return a @ a.conj().T + len(a) * np.eye(len(a), dtype=a.dtype)


def heavy(a):
    return a + 4 * np.eye(len(a), dtype=a.dtype)


def band(a, rows, main):
    diagonals = a[:rows].copy()
    diagonals[main] = 9 + abs(diagonals[main])
    return diagonals


CALLS = {
    "cholesky": lambda a, b: (sl.cholesky(definite(a)), sl.cholesky(np.tril(definite(a)), lower=True)),
    "cho_solve": lambda a, b: [sl.cho_solve(sl.cho_factor(definite(a), lower), b) for lower in (False, True)],
    "triangular": lambda a, b: [
        sl.solve_triangular(m, b[:, 0], trans, lower, unit)
        for m, trans, lower, unit in [
            (heavy(a), 0, False, False),
            (heavy(a).T, "T", True, False),
            (heavy(a), "C", True, True),
            (heavy(a[::-1])[::-1, ::-1], 1, False, True),
        ]
    ],
    "lu": lambda a, b: (sl.lu(a), sl.lu(b, permute_l=True), sl.lu(b.T), sl.lu_factor(a)),
    "lu_solve": lambda a, b: [sl.lu_solve(sl.lu_factor(heavy(a)[::-1]), b, trans) for trans in (0, 1, 2)],
    "solve": lambda a, b: (
        sl.solve(heavy(a)[::-1], b),
        sl.solve(np.tril(heavy(a)), b[:, 0]),
        sl.solve(np.triu(definite(a)), b, assume_a="pos"),
        sl.solve(heavy(heavy(a)), b, lower=True, assume_a="sym"),
        sl.inv(heavy(a)),
        sl.det(a) / sl.det(a[::-1]),
    ),
    "banded": lambda a, b: (
        sl.solve_banded((1, 1), band(a, 3, 1), b),
        sl.solve_banded((2, 0), band(a, 3, 0), b[:, 0]),
        sl.solveh_banded(band(a, 2, 1), b),
        sl.cho_solve_banded((sl.cholesky_banded(band(a, 3, 0), lower=True), True), b),
    ),
    "eigh": lambda a, b: (
        sl.eigh(a),
        sl.eigh(a, lower=False, subset_by_index=[1, 2]),
        sl.eigvalsh(a),
        sl.eigh(a, definite(a)),
        sl.eigh(a, definite(a), type=3, eigvals_only=True),
    ),
    "eig": lambda a, b: (sl.eig(a), sl.eig(np.triu(a)), sl.eigvals(a)),
    "numpy's eig": lambda a, b: (
        np.linalg.eig(a),
        np.linalg.eig(np.triu(a)),
        abs(np.linalg.eigvals(a)).max(),
    ),
    "expm": lambda a, b: [
        sl.expm(m) for m in (a / 30, a, np.stack([np.triu(a), a * np.eye(len(a), dtype=bool)]))
    ],
}


def assert_close(got, want):
    if isinstance(want, (tuple, list)):
        assert type(got) is type(want)
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    is_single = want.dtype in (np.float32, np.complex64) or not want.ndim
    np.testing.assert_allclose(got, want, atol=(1e-4 if is_single else 1e-11) * abs(want).max())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CALLS)
def test_it_equals_scipys_on_fixed_and_changing_sizes(name, dtype):
    f = bw.function(CALLS[name])
    for size in (4, 5, 6) if dtype is np.float64 else (4,):
        a, b = drawn(size, dtype, size, size), drawn(0, dtype, size, 2)
        assert_close(f(a, b), CALLS[name](a, b))
    assert all("warn" in line for line in f.trace(a, b)._traced.host_call_lines())


@pytest.mark.parametrize(
    "f",
    [
        sl.cholesky,
        sl.cho_factor,
        sl.cholesky_banded,
        sl.inv,
        np.linalg.eigvals,
        lambda a: sl.solve(a, a[0], assume_a="pos"),
        lambda a: sl.solve_triangular(a, a[0]),
        lambda a: sl.solve_banded((0, 1), a, a[0]),
        lambda a: sl.solve_banded((1, 1), a, a[0]),
        lambda a: sl.solveh_banded(a, a[0]),
        lambda a: sl.eigh(np.eye(2), a),
        lambda a: sl.eigh(a, subset_by_index=[0, 2]),
    ],
)
def test_its_errors_are_scipys_and_can_be_caught(f):
    def caught(a):
        try:
            f(a)
        except ValueError as error:
            return type(error).__name__
        return "nothing"

    check(caught, (np.diag([1.0, 0.0]),), (np.diag([1.0, np.nan]),), (np.array([[4.0, 1.0], [1.0, 3.0]]),))


@pytest.mark.parametrize(
    ("f", "matrix"), [(sl.lu_factor, np.ones((2, 2))), (sl.inv, np.array([[1, 1], [1, 1 + 4e-16]]))]
)
def test_it_warns_of_a_singular_matrix(f, matrix):
    decorated = bw.function(lambda a: f(a))
    with warnings.catch_warnings(action="error"):
        decorated(np.eye(2) + 1)
    with pytest.warns(sl.LinAlgWarning):
        decorated(matrix)


@pytest.mark.parametrize(
    "matrix",
    [
        [[1, 1e8], [0, -1]],
        [[-1000, 0, 0], [1, -1e-3, 0], [5, 7, 2]],
        [[-49, 24], [-64, 31]],
        [[0, 400], [-400, 0]],
        [[1e3, -1e3 + 1], [1e3, -1e3]],
        [[0, 0], [0, 0]],
        [[1, np.nan], [2, 3]],
    ],
)
def test_the_exponential_of_a_hard_matrix(matrix):
    a = np.array(matrix, float)
    np.testing.assert_allclose(bw.function(lambda a: sl.expm(a))(a), sl.expm(a), rtol=1e-8)


def test_integers_batches_and_bad_shapes_go_as_in_scipy():
    whole = np.array([[4, 1], [1, 3]])
    check(lambda a: (sl.cholesky(a), sl.expm(a), sl.solve(a, [1, 2]), sl.det(a)), (whole,))
    check(lambda a: sl.cholesky(a, lower=True), (np.stack([whole, 2.0 * whole]),), (np.ones((2, 3)),))
    check(lambda a, b: sl.solve_triangular(a, b), (whole, np.ones(3)))


def test_a_pivot_outside_the_matrix_is_refused():
    with pytest.raises(bw.TraceError, match="pivot"):
        bw.function(lambda a, pivots: sl.lu_solve((a, pivots), a[0]))(np.eye(2), np.array([0, 7], np.int32))


def test_a_graph_of_it_is_saved(tmp_path):
    def f(a):
        return sl.cho_solve(sl.cho_factor(a), sl.expm(a))

    a = definite(drawn(0, float, 3, 3))
    bw.save(bw.function(f).trace(a), tmp_path / "graph")
    np.testing.assert_allclose(bw.load(tmp_path / "graph")(a), f(a))


def test_eigenvalues_of_a_stack_are_real_only_if_all_are():
    turn, stretch = np.array([[0.0, 1], [-1, 0]]), np.array([[2.0, 1], [0, 3]])
    f = check(lambda a: np.linalg.eig(a), (np.stack([stretch, stretch.T]),), (np.stack([stretch, turn]),))
    assert f.trace_count == 1
