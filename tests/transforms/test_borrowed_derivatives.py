"""NumPy's functions that run a step with no rule, and take their derivatives from another formula."""

import numpy as np
import pytest
from differences import assert_close, check_along_a_line

import branchwise as bw

rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 5, 3))


def test_partition():
    def f(a):
        in_place = a.copy()
        in_place.partition(1)
        return np.partition(a, [1, 3], axis=0), np.partition(a, 7, axis=None), in_place

    check_along_a_line(f, A)
    assert_close(bw.jvp(f, (A,), (A,))[1][1], f(A)[1])


@pytest.mark.parametrize(
    ("a", "b"), [(A, B[:, 0]), (A.T + 1j * B.T, B[:3, :2]), (np.eye(3), B[0])], ids=["tall", "wide", "tied"]
)
def test_least_squares(a, b):
    count = 2 if a.shape == (3, 3) else 4  # Tied singular values have no second derivative.
    check_along_a_line(lambda a, b: np.linalg.lstsq(a, b)[:count], a, b)


def test_least_squares_below_full_rank_is_nan_by_the_matrix():
    a = np.outer(A[:, 0], B[0])
    by_a, by_b = bw.grad(lambda a, b: np.linalg.lstsq(a, b)[0].sum(), (0, 1))(a, B[:, 0])
    assert np.isnan(by_a).all()
    assert_close(by_b, np.linalg.pinv(a).sum(axis=0))
