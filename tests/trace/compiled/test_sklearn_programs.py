"""scikit-learn's searches and solvers, and the jobs that it runs them in. They need it installed."""

import numpy as np
import pytest
from oracle import check

pytest.importorskip("sklearn")
import joblib
from sklearn import linear_model, neighbors

_RNG = np.random.default_rng(0)
POINTS = [(_RNG.normal(size=(12, 3)),) for _ in range(2)]


def test_one_job_is_a_loop():
    def f(x):
        def scaled(row, by):
            print("row")
            return row * by if row[0] > 0 else -row

        return np.array(joblib.Parallel()(joblib.delayed(scaled)(row, by=x[0, 0]) for row in x[x[:, 1] > 0]))

    check(f, *POINTS)


@pytest.mark.parametrize("kind", [neighbors.KDTree, neighbors.BallTree])
def test_trees(kind):
    captured = kind(POINTS[0][0])

    def f(x):
        gaps, indices = kind(x * 2).query(x[x[:, 0] > 0], k=2)
        nearest = captured.query(x, return_distance=False)
        return gaps.sum(1), x[indices], x[nearest], captured.query_radius(x, 1.5, count_only=True) + 1

    check(f, *POINTS)


def test_a_fitted_search_without_a_tree():
    search = neighbors.NearestNeighbors(n_neighbors=2, algorithm="brute").fit(POINTS[0][0])
    check(lambda x: search.kneighbors(x + 1)[0].sum(1), *POINTS)


def test_coordinate_descent():
    check(lambda x: linear_model.lasso_path(x[:, :2].copy(), x[:, 2].copy(), alphas=[0.1, 0.01])[1], *POINTS)
