"""SciPy's own Python is traced: its shims, decorators, results, distributions and solvers."""

import numpy as np
import pytest
from oracle import check
from scipy import integrate, interpolate, optimize, stats
from scipy.spatial import distance

import branchwise as bw

X = np.array([1.0, 2.0, 4.0, 8.0, 3.0, 9.0, 5.0, 4.5])
WITH_NAN = np.where(X == 3, np.nan, X)
POINTS = [(np.float64(value),) for value in (0.3, -1.0, 0.0, 1.0, np.inf, np.nan)]


@pytest.mark.parametrize(
    "function",
    [
        stats.skew,
        stats.zscore,
        integrate.simpson,
        lambda x: stats.tmean(x, (2, 8)),
        lambda x: stats.sem(x, nan_policy="omit"),
        lambda x: stats.gmean(x, nan_policy="raise"),
        lambda x: distance.cosine(x, x * x),
    ],
)
def test_functions_follow_their_nan_policies(function):
    check(function, (X,), (X[::-1] ** 2,), (WITH_NAN,))


@pytest.mark.parametrize("function", [stats.linregress, stats.ttest_ind])
def test_a_result_keeps_its_class_and_its_attributes(function):
    got, want = bw.function(function)(X, X**2), function(X, X**2)
    assert type(got) is type(want)
    np.testing.assert_allclose(got, want)
    assert vars(got) == pytest.approx(vars(want))


def test_a_result_that_is_made_of_constants_takes_attributes():
    got = bw.function(stats.kendalltau)(X, WITH_NAN)
    assert np.isnan([*got, got.correlation]).all()


def test_results_are_saved_and_loaded(tmp_path):
    def f(x):
        return stats.linregress(x, x * x), optimize.OptimizeResult(x=x + 1)

    bw.save(bw.function(f).trace(X), tmp_path / "f.bw")
    (line, solution), want = bw.load(tmp_path / "f.bw")(X), f(X)[0]
    np.testing.assert_allclose([*line, line.intercept_stderr], [*want, want.intercept_stderr])
    np.testing.assert_array_equal([solution.x, solution["x"]], [X + 1, X + 1])


def test_an_evaluated_result_keeps_its_attributes():
    check(lambda x: x * stats.linregress([1, 2, 3], [1, 3, 2]).intercept_stderr, (X,))


@pytest.mark.parametrize(
    "function",
    [
        stats.norm.cdf,
        lambda x: stats.norm.ppf(x, loc=1, scale=2),
        lambda x: stats.gamma.logpdf(1.5, x),
        lambda x: stats.t(3, scale=x).sf(0.5),
        lambda x: stats.poisson.pmf(2, x),
    ],
)
def test_a_distribution_at_a_point_is_scalar_ops(function):
    check(function, *POINTS)
    graph = bw.function(function, host_calls=False).trace(*POINTS[0])
    assert "[1]" not in str(graph).replace(") [1]", "")


def test_a_vectorized_method_gets_its_object():
    check(lambda q: stats.betabinom.ppf(q, 5, 2.3, 0.6), (X / 10,), (1 - X / 10,))


def test_a_captured_distribution_is_guarded():
    frozen = stats.norm(loc=1.0)
    f = bw.function(lambda x: frozen.cdf(x) + frozen.cdf(0.5))
    for loc in (1.0, 2.0):
        frozen.kwds["loc"] = loc
        np.testing.assert_allclose(f(X), frozen.cdf(X) + frozen.cdf(0.5))


@pytest.mark.parametrize("is_global", [False, True])
def test_samplers_draw_on_each_call_and_never_while_tracing(is_global):
    def f(x, rng):
        first = stats.expon.rvs(size=2, random_state=rng) if x[0] > 0 else x[:2]
        return first + stats.norm(1, 2).rvs(random_state=rng)

    def draws(function):
        np.random.seed(0)
        rng = None if is_global else np.random.default_rng(0)
        return [function(x, rng) for x in (-X, X, X)]

    np.testing.assert_allclose(draws(bw.function(f)), draws(f))


def test_a_distribution_with_a_seed_starts_again_on_each_call():
    check(lambda x: x[:2] + stats.multivariate_normal([0, 1], seed=0).rvs(), (X,), (X,))


def test_a_known_call_that_samples_draws_on_each_call():
    def f(x):
        return x[0] * stats.multivariate_t.cdf([0, 0.5], [0, 0], [[1, 0.5], [0.5, 1]], 3, maxpts=100)

    def draws(function):
        np.random.seed(0)
        return [function(X), function(X), np.random.rand()]

    np.testing.assert_allclose(draws(bw.function(f)), draws(f))


@pytest.mark.parametrize("solver", [optimize.brentq, optimize.bisect])
@pytest.mark.parametrize("maxiter", [100, 3])
def test_root_finders_take_the_same_steps(solver, maxiter):
    def f(c):
        root, report = solver(
            lambda t, c: t * t * t - t - c, 1, 3, args=(c,), maxiter=maxiter, full_output=True
        )
        return root, report.function_calls, report.converged

    check(f, *((np.float64(c),) for c in (0.5, 7.0, 23.9, 6.0, 0.0, 24.0, -1.0)))


def test_interpolating_on_a_grid():
    grid = np.arange(4.0), np.arange(2.0)
    check(lambda x: interpolate.interpn(grid, x.reshape(4, 2), (x[:2] / 9, 0.5)), (X,), (X[::-1].copy(),))


def test_newtons_method_with_a_distribution_is_one_loop():
    def f(p):
        x = np.float64(0)
        for _ in range(30):
            miss = stats.norm.cdf(x) - p
            if abs(miss) < 1e-12:
                break
            x -= miss / stats.norm.pdf(x)
        return x

    check(f, (np.float64(0.7),), (np.float64(0.5),))
    assert bw.function(f).trace(np.float64(0.7)).ops()["ufunc"] <= 4


def test_a_search_has_no_gradient():
    with pytest.raises(bw.TraceError, match=r"`scipy.optimize.bisect`"):
        bw.grad(lambda c: optimize.bisect(lambda t: t * t - c, 0, 3))(np.float64(2))


def test_a_minimizer_inside_a_library_is_refused():
    with pytest.raises(bw.TraceError, match=r"test_scipy.py:\d+: .*`scipy.optimize.brent`"):
        bw.function(lambda x: stats.boxcox_normmax(x))(X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_rounding_to_run_time_decimals(dtype):
    x = (X * 123.456).astype(dtype)
    check(lambda x, digits: np.round(x, digits), *((x, np.int64(digits)) for digits in (-2, 0, 1, 5)))
