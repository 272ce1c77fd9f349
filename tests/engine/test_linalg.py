"""The LAPACK ops against np.linalg."""

import numpy as np
import pytest
from graphs import run_op

SQUARE = [(1, 1), (4, 4), (40, 40), (2, 3, 5, 5), (0, 0), (0, 3, 3), (2, 0, 0)]
OBLONG = [(6, 3), (3, 6), (2, 7, 4), (0, 3), (3, 0)]

# The op, its attributes, NumPy's form of it, and the shapes that it takes.
OPS = [
    ("cholesky", [], np.linalg.cholesky, SQUARE),
    ("slogdet", [], np.linalg.slogdet, SQUARE),
    ("det", [], np.linalg.det, SQUARE),
    ("eigh", [], np.linalg.eigh, SQUARE),
    ("qr", [0], np.linalg.qr, SQUARE + OBLONG),
    ("qr", [1], lambda a: np.linalg.qr(a, "complete"), SQUARE + OBLONG),
    ("svd", [0], lambda a: np.linalg.svd(a, full_matrices=False), SQUARE + OBLONG),
    ("svd", [1], np.linalg.svd, SQUARE + OBLONG),
    ("singular_values", [], np.linalg.svdvals, SQUARE + OBLONG),
]


def sample(shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_same(actual, expected):
    for ours, theirs in zip(as_tuple(actual), as_tuple(expected), strict=True):
        tolerance = 1e-5 if theirs.dtype == np.float32 else 1e-10
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "attrs", "oracle", "shapes"), OPS, ids=[f"{op[0]}{op[1]}" for op in OPS])
def test_factorisations(name, attrs, oracle, shapes, dtype, dynamic):
    for shape in shapes:
        a = sample(shape, dtype)
        if name == "cholesky":  # The upper triangle is left unlike the lower, since it must not be read.
            a += 20 * np.eye(shape[-1], dtype=dtype)
        for view in [a, np.asfortranarray(a), np.flip(np.flip(a).copy())]:
            assert_same(run_op(name, [view], attrs, dynamic=dynamic), oracle(a))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [0, 1, 3])
@pytest.mark.parametrize("shape", SQUARE)
def test_solve(shape, columns, dtype):
    a, b = sample(shape, dtype), sample((*shape[:-1], columns), dtype, 1)
    assert_same(run_op("solve", [a, b], dynamic=True), np.linalg.solve(a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rcond", [1e-6, 0.5])
@pytest.mark.parametrize("columns", [0, 2])
@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (4, 4), (60, 40), (0, 2), (2, 0)])
def test_lstsq(shape, columns, rcond, dtype):
    a, b = sample(shape, dtype), sample((shape[0], columns), dtype, 1)
    solution, _, rank, singular_values = np.linalg.lstsq(a, b, rcond)
    assert_same(run_op("lstsq", [a, b, np.float64(rcond)]), (solution, rank, singular_values))


def test_determinants_of_singular_and_huge_matrices():
    for a in [np.ones((3, 3)), np.diag([1e200, 1e200, -1e-200])]:
        assert_same(run_op("det", [a]), np.linalg.det(a))
        assert_same(run_op("slogdet", [a]), np.linalg.slogdet(a))


NAN = np.full((3, 3), np.nan)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("solve", [np.ones((2, 2)), np.ones((2, 1))], []),
        ("solve", [np.stack([np.eye(2), np.ones((2, 2))]), np.ones((2, 2, 1))], []),
        ("solve", [np.eye(2), np.ones((3, 1))], []),
        ("solve", [np.ones((2, 3)), np.ones((2, 1))], []),
        ("cholesky", [-np.eye(2)], []),
        ("det", [np.ones(3)], []),
        ("det", [np.ones((2, 3))], []),
        ("eigh", [NAN], []),
        ("svd", [NAN], [1]),
        ("lstsq", [np.eye(2), np.ones((3, 1)), np.float64(0.1)], []),
    ],
)
def test_errors_are_numpys(name, inputs, attrs, dynamic):
    with pytest.raises(ValueError) as expected:
        getattr(np.linalg, name)(*inputs)
    with pytest.raises(expected.type) as raised:
        run_op(name, inputs, attrs, dynamic=dynamic)
    assert (raised.type, str(raised.value)) == (expected.type, str(expected.value))


def test_infinities_do_not_hang_the_svd():
    a = np.diag([np.inf, 1, 1])
    assert np.isnan(run_op("svd", [a], [1])[1]).all()
    assert np.isnan(run_op("singular_values", [a])).all()
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        run_op("lstsq", [a, np.ones((3, 1)), np.float64(0.1)])
