"""Gradients through SciPy's functions, against differences of SciPy itself."""

import math

import numpy as np
import pytest
from differences import check_along_a_line
from graphs import run_op
from oracle import check

import branchwise as bw
from branchwise.numpy_api.common.special import SLOPES

pytest.importorskip("scipy")
from scipy import linalg, special, stats

rng = np.random.default_rng(0)
A, B, BAND = rng.normal(size=(3, 4, 4)) + 1j * rng.normal(size=(3, 4, 4))
DEFINITE, DEFINITE_BAND = A + 9 * np.eye(4), BAND[:3] + np.array([[9], [0], [9]]) * [1, 1, 1, 1]


def triangular(a, b):
    options = [(0, True, False), (1, False, True), (2, True, False)]
    return [linalg.solve_triangular(a, b[:, :2], *each) for each in options]


def with_bands(band, b):
    results = [
        linalg.solve_banded((1, 1), band + [[0], [9], [0]], b[0]),
        linalg.solve_banded((2, 0), band, b),
    ]
    for lower, half in ((True, band[:2]), (False, band[1:])):
        factor = linalg.cholesky_banded(half, lower=lower)
        results += [
            factor,
            linalg.cho_solve_banded((factor, lower), b),
            linalg.solveh_banded(half, b, lower=lower),
        ]
    return results


LINALG = {
    "triangular": (triangular, DEFINITE, B),
    "cholesky": (lambda a: [linalg.cholesky(a), linalg.cho_solve(linalg.cho_factor(a, True), B)], DEFINITE),
    "lu": (
        lambda a: [
            linalg.lu(a[:2], True),
            linalg.lu(a[:, :2], True),
            linalg.lu_solve(linalg.lu_factor(a), B),
        ],
        A,
    ),
    "solve at a triangle": (lambda a, b: [linalg.solve(a, b), linalg.inv(a)], np.tril(DEFINITE.real), B.real),
    "solve by a triangle": (lambda a: linalg.solve(a, B[0], assume_a="her"), DEFINITE),
    "singular det": (linalg.det, np.array([[1.0, 2], [2, 4]])),
    "expm": (linalg.expm, 1.5 * A),
    "expm at a triangle": (linalg.expm, np.triu(A.real)),
    "expm at zero": (linalg.expm, np.zeros((2, 2))),
    "eigh": (lambda a: [linalg.eigh(a, subset_by_index=(1, 2)), linalg.eigvalsh(a, lower=False)], A),
    "eigh of a pair": (lambda a, b: [linalg.eigh(a, b), linalg.eigh(a, b, type=3, lower=False)], B, DEFINITE),
    "eig": (lambda a: [linalg.eig(a), linalg.eigvals(a.real)], A),
    "bands": (with_bands, DEFINITE_BAND, B),
}


@pytest.mark.parametrize("name", LINALG)
def test_linalg_to_second_order(name):
    check_along_a_line(*LINALG[name])


def sample(name, count, kind):
    """Arguments within the function's domain."""
    last = np.array([0.3, 0.8]) + (0.4j if kind == "c" else 0)
    return {"_lambertw": [last, 0, 1e-12], "ndtri_exp": [-last]}.get(
        name, [2.3, 1.6, 3.1][: count - 1] + [last]
    )


@pytest.mark.parametrize("kind", "fc")
def test_every_slope(kind):
    def total(x, name, args, position):
        return getattr(special._ufuncs, name)(*args[:position], x, *args[position + 1 :]).sum()

    cases = [
        (name, sample(name, len(slopes), kind), position)
        for (name, own_kind), slopes in SLOPES.items()
        for position, slope in enumerate(slopes)
        if slope and own_kind == kind
    ]
    starts = [args[at] + np.zeros(2, complex if kind == "c" else float) for _, args, at in cases]
    gradient = bw.grad(lambda xs: sum([total(x, *case).real for x, case in zip(xs, cases, strict=True)]))
    for case, x, found in zip(cases, starts, gradient(starts), strict=True):
        expected = [(total(x + step, *case) - total(x - step, *case)) / 2e-6 for step in 1e-6 * np.eye(2)]
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8, err_msg=case[0])


def test_likelihood_terms_to_second_order():
    def terms(x, p):
        wide = [
            special.erfc,
            special.erfcx,
            special.ndtr,
            special.log_ndtr,
            special.i0e,
            special.i1e,
            special.log_expit,
        ]
        wide += [special.gammaln, special.digamma, special.gamma, special.softmax, special.log_softmax]
        narrow = [special.erfinv, special.ndtri, special.logit, special.entr]
        pairs = [special.betaln, special.xlogy, special.xlog1py, special.rel_entr, special.poch]
        rest = special.polygamma(1, p), math.lgamma(p[0]), math.gamma(x[0])
        return [f(x) for f in wide], [f(p) for f in narrow], [f(abs(x), p) for f in pairs], rest

    check_along_a_line(terms, np.array([-2.5, 0.7, 3.2]), np.array([0.5, 0.6, 0.8]), step=2e-5)


def test_a_likelihood_from_scipy_stats():
    def likelihood(p):
        counts = np.arange(3)
        return stats.t.logpdf(counts, p[0], p[1], p[2]), stats.nbinom.logpmf(counts, p[0], p[2])

    check_along_a_line(likelihood, np.array([3.0, 0.2, 0.6]))


def test_a_normal_density_at_tied_variances():
    check_along_a_line(lambda x, cov: stats.multivariate_normal.logpdf(x, cov=cov), B.real[:2], np.eye(4))


@pytest.mark.parametrize(
    ("function", "x", "slope", "curvature"),
    [
        (special.gammaln, 1e300, math.log(1e300), 1e-300),
        (special.gammaln, 1e-100, -1e100, 1e200),
        (lambda a: special.betaln(a, 2.0), 1e18, -2e-18, 2e-36),
        (special.log_ndtr, -1e9, 1e9, -1),
        (special.log_ndtr, 30.0, stats.norm.pdf(30), -30 * stats.norm.pdf(30)),
        (special.erfcx, 1e9, -1e-18 / math.sqrt(math.pi), 2e-27 / math.sqrt(math.pi)),
        (lambda x: np.log(special.i0e(x)), 1e17, -0.5e-17, 0.5e-34),
        (lambda x: special.xlogy(0, x), 0.0, 0, 0),
        (lambda x: special.xlogy(x, 2 + x), 0.0, math.log(2), 1),
        (lambda x: special.gammainc(2, x), 0.0, 0, 1),
        (special.exprel, 0.0, 1 / 2, 1 / 3),
        (lambda x: special.logsumexp(np.stack([x, -x]) + 800), 0.0, 0, 1),
        (lambda x: special.logsumexp([x, -np.inf]), 3.0, 1, 0),
        (lambda x: special.logsumexp([0.0, 1.0], b=np.stack([1 + 0 * x, x])), 0.0, math.e, -(math.e**2)),
    ],
)
def test_zeros_ties_and_extreme_scales(function, x, slope, curvature):
    np.testing.assert_allclose(bw.value_and_grad(bw.grad(function))(x), (slope, curvature), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_polygamma(dtype, tolerance):
    x = np.concatenate([np.geomspace(1e-6, 1e9, 90), -np.geomspace(1e-4, 50.3, 21)]).astype(dtype)
    orders = np.arange(5)[:, None]
    found = run_op("polygamma", [orders.astype(dtype), x])
    expected = special.polygamma(orders, x.astype(float))
    np.testing.assert_allclose(found[1:, x > 0], expected[1:, x > 0], rtol=tolerance, atol=1e-37)
    np.testing.assert_allclose(found, expected, rtol=100 * tolerance, atol=tolerance)
    poles = run_op(
        "polygamma", [np.array([[0], [1]], dtype), np.array([0.0, -0.0, -3, np.inf, np.nan], dtype)]
    )
    np.testing.assert_array_equal(
        poles, [[-np.inf, np.inf, np.nan, np.inf, np.nan], [np.inf] * 3 + [0, np.nan]]
    )


def test_what_has_no_slope_is_refused_by_name():
    for function, name in ((lambda x: special.gammainc(x, 2.0), "gammainc"), (special.spence, "spence")):
        with pytest.raises(bw.TraceError, match=rf"(?s)test_scipy_gradients\.py.*scipy\.special\.{name}"):
            bw.grad(function)(1.5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_logsumexp_is_scipys():
    def sums(x):
        options = [(None, False), (0, True), (-1, False), ((0, 1), False), ((), False)]
        return [special.logsumexp(x, axis, keepdims=keeps) for axis, keeps in options], special.logsumexp(3)

    edges = np.array(
        [[0, -40], [np.inf, 1], [-np.inf, -np.inf], [np.nan, np.inf], [900, 900], [np.inf, np.inf]]
    )
    check(sums, (edges,), (A.real.astype(np.float32),), (np.eye(2, dtype=np.int8),))
    assert bw.function(lambda x: special.logsumexp(x))(edges[0]) == pytest.approx(math.exp(-40), 1e-12, 0)


def test_matrices_that_are_strided_views():
    def build(c):
        return linalg.toeplitz(c, c[::-1] * 2), linalg.circulant(c.real), linalg.hankel(c[:2].imag, c.real)

    check_along_a_line(build, A[0])


def test_a_hessians_product_at_a_covariance_with_tied_eigenvalues():
    def f(a, allow_singular):
        return stats.multivariate_normal.logpdf([1.0, 2.0], None, a.T @ a, allow_singular)

    direction = np.array([[1.0, 2.0], [3.0, 4.0]])
    product = bw.jvp(bw.grad(f), (np.eye(2), True), (direction, None))[1]
    np.testing.assert_allclose(product, [[-18, -32], [-32, -58]])
