"""Ufuncs without a kernel of ours run their own loops in the engine."""

import sys
import warnings

import numpy as np
import pytest
from numpy._core import _umath_tests
from oracle import assert_same, check

import branchwise as bw

special = pytest.importorskip("scipy.special")

X = np.linspace(0.1, 2.3, 12).reshape(3, 4)
REAL_LOOPS = {
    name: next(types for types in reversed(ufunc.types) if set(types) <= set("ilpd->"))
    for name, ufunc in sorted(vars(special).items())
    if isinstance(ufunc, np.ufunc) and any(set(types) <= set("ilpd->") for types in ufunc.types)
}


def ops_of(function, *args):
    return bw.function(function).trace(*args).ops()


def test_every_real_ufunc_of_scipy_special():
    for name, types in REAL_LOOPS.items():
        ufunc = getattr(special, name)
        args = [
            np.array([3, 2], code) if code != "d" else np.array([0.25, 0.5]) + at / 16
            for at, code in enumerate(types.partition("->")[0])
        ]
        with warnings.catch_warnings(action="ignore"):
            got = bw.function(lambda *values, ufunc=ufunc: ufunc(*values), host_calls=False)(*args)
            assert_same(got, ufunc(*args))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: special.betaln(x[:, None, ::-1], x.T[::2, :1]),
        lambda x: special.betaln(x[:0], 2),
        lambda x: special.betaln(x, x[:2]),
        lambda x: special.gammaln(x.astype(np.float32)) + special.xlogy(2, x.astype(np.float32)),
        lambda x: special.gammaln((x * 4).astype(np.int8)),
        lambda x: special.gammaln(x, dtype=np.float32),
        lambda x: (special.gamma(x[0, 0]), special.gamma(float(x[0, 1])), special.gamma(x[0, 0, ...])),
        lambda x: special.airy(x[x > 1]),
        lambda x: special.gamma(x, out=x) is x,
        lambda x: special.gamma(x[0], x[::-1, ::-1]),
        lambda x: special.sici(x[0], out=(x[1], None)),
        lambda x: np.spacing(x, out=x, where=x > 1),
        lambda x: special.jv.outer(x[0], x),
        lambda x: special.gamma([x[0, 0], 3]),
        lambda x: special.erf(x) * special.expit(-300 * x),
        lambda x: special._ufuncs._beta_pdf(x / 3, 2, x[0]),
        lambda x: np.frexp(x) + (np.spacing(x),),
        lambda x: special.gamma(np.tile(x, (3000, 1)))[::500],
        lambda x: list(map(special.gamma, x)),
    ],
)
def test_calls(function):
    check(function, (X,), (X[::-1] * 1.5,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: _umath_tests.inner1d(x[:, None], x),
        lambda x: _umath_tests.inner1d(x, x, axis=0),
        lambda x: _umath_tests.cumsum(x, axes=[0, 0]),
        lambda x: _umath_tests.cumsum(x * 1, out=x[::-1]),
        lambda x: _umath_tests.cross1d(x[:, :3], x[0, 1:]),
        lambda x: _umath_tests.matrix_multiply(x[x[:, 0] > 0.5], x.T),
        lambda x: _umath_tests.euclidean_pdist(x, out=np.zeros(3)),
        lambda x: _umath_tests.inner1d(x, x.T),
    ],
)
def test_gufuncs(function):
    check(function, (X,), (X[::-1] * 1.5,))


def test_core_sizes_are_checked_at_run_time():
    inner = bw.function(lambda x: _umath_tests.inner1d(x[x > 1], x[:2]))
    assert inner(np.array([2.0, 0.0, 3.0])) == 4
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        inner(np.array([2.0, 2.0, 3.0]))


def test_scalars_in_a_loop_on_both_tiers():
    def total(x, n):
        result = np.float64(0)
        for i in range(n):
            result += special.gammaln(x + i) + special.sici(x * i)[0]
        return result

    graph = bw.function(total).trace(np.float64(0.5), np.int64(0))
    first = graph(np.float64(0.5), np.int64(50))
    assert first == total(np.float64(0.5), 50)
    graph.compile()
    assert graph(np.float64(0.5), np.int64(50)) == first


def test_only_a_known_ufunc_is_merged():
    assert ops_of(lambda x: special.gamma(x) + special.gamma(x), X)["ufunc"] == 1
    assert ops_of(lambda x: _umath_tests.cumsum(x) + _umath_tests.cumsum(x), X)["impure_ufunc"] == 2


@pytest.mark.parametrize("size", [1, 100_000])  # With the GIL, and without.
def test_what_a_loop_raises_reaches_the_caller(size):
    gamma = bw.function(lambda x: special.gammaln(x + 1 / (x - 1)))
    with special.errstate(all="raise"):
        assert gamma(np.ones(size))[0] == np.inf  # The division's flag is not the loop's.
        with pytest.raises(special.SpecialFunctionError, match="singularity"):
            gamma(np.zeros(size))
    assert gamma(np.zeros(size))[0] == np.inf
    with pytest.warns(DeprecationWarning, match="non-integer"):
        bw.function(lambda n: special.bdtr(1, n, 0.3))(np.full(min(size, 9000), 2.5))


def test_an_except_clause_is_never_skipped():
    def guarded(x):
        try:
            return special.gammaln(x)
        except special.SpecialFunctionError:
            return x

    assert bw.function(guarded)(np.ones(1)) == 0
    with special.errstate(all="raise"), pytest.raises(bw.TraceError):
        bw.function(guarded)(np.zeros(1))


def test_refusals():
    def strict(x):
        with special.errstate(all="raise"):
            return special.gamma(x)

    with pytest.raises(bw.TraceError, match=r"errstate|seterr"):
        bw.function(strict)(X)
    absolute = np.frompyfunc(abs, 1, 1)
    with pytest.raises(bw.TraceError):
        bw.function(lambda x: absolute(x) + x)(X)
    with pytest.raises(bw.TraceError, match=r"scipy\.special\.spence"):
        bw.grad(lambda x: special.spence(x).sum())(X)


def test_gradients_pass_beside_a_loop_and_through_our_own_ops():
    slope = bw.grad(lambda x, c: (special.expit(x) * special.gamma(c)).sum())(X, X)
    assert_same(slope, special.expit(X) * special.expit(-X) * special.gamma(X))


def test_saving(tmp_path, monkeypatch):
    path = tmp_path / "graph.safetensors"
    bw.save(bw.function(lambda x: special.sici(special.psi(x))).trace(X), path)
    assert_same(bw.load(path)(X), special.sici(special.psi(X)))
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "scipy.special")
        with pytest.raises(ImportError, match=r"run `import scipy\.special`"):
            bw.load(path)
    for private in (lambda x: special._ufuncs._beta_pdf(x, 2, 3), lambda x: _umath_tests.cumsum(x)):
        with pytest.raises(bw.TraceError, match=r"test_foreign_ufuncs.py:\d+: a saved graph cannot hold"):
            bw.save(bw.function(private).trace(X), path)


def test_export_names_the_ufunc(tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(bw.TraceError, match=r"`scipy\.special\.gamma` cannot be exported"):
        bw.export_onnx(bw.function(lambda x: special.gamma(x)).trace(X), tmp_path / "graph.onnx")
