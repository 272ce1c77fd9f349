"""Gradients by and through complex and float16 values."""

import cmath
import math

import numpy as np
import pytest
from differences import along_a_line, check_along_a_line, with_any_sizes
from tiers import assert_tiers_agree

import branchwise as bw

rng = np.random.default_rng(0)
X = np.array([0.5, -1.5])


def points(*shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


Z, A, TALL, WIDE, STACK = points(4), points(3, 3), points(4, 2), points(2, 4), points(2, 3, 3)
UNARY = [
    getattr(np, name)
    for name in """negative absolute sign reciprocal sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh conjugate real imag angle square rint
    sinc""".split()
]


def through_a_loop(z):
    found = []
    while abs(z).sum() < 9:
        z = z * z[::-1].conj() / abs(z) + z if z[0].real > 0 else 2j * z
        found.append(z)
    return np.stack(found)


def through_writes(z, x):
    z = z.copy()
    z.imag[:2] = x * z[2:].real
    z.real *= x[0]
    z[[0, 3, 0]] = z[1:] ** 2
    np.add.at(z, [1, 1], x)
    return z, z.view()[::2].imag


def through_python_numbers(z):
    a, b = complex(z[0]), complex(z[1])
    return a * b / (a - 2), abs(a), a**b, a**3, cmath.sqrt(b), cmath.polar(a), cmath.rect(a.real, b.imag)


def of_phases_alone(a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.exp(1j * values)) @ vectors.conj().T


def polar_factor(a):
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh, values, abs(u)


CASES = {
    "unary": (lambda z: [f(z) for f in UNARY], Z),
    "binary": (lambda z, x: [z * x, z / z[0], x / z, z**x, x**z, z**3, z**-2, z**0.5], Z[:2], abs(X)),
    "choices": (lambda z: [np.maximum(z, z[::-1]), np.sort(z), z.max(), np.where(z.real > 0, z, 1j)], Z),
    "reductions": (lambda a: [a.prod(0), a.cumprod(1), a.cumsum(), a.var(), a.std(1), np.cov(a)], A),
    "norms": (lambda a: [np.linalg.norm(a, order, 0) for order in (None, 1, 3)], A),
    "products": (lambda a, z: [a @ a.real, np.vdot(z, z[::-1]), np.convolve(z, a[0]), a @ z[1:]], A, Z),
    "loop": (through_a_loop, Z),
    "writes": (through_writes, Z, X),
    "views": (lambda z, x: [(2 * z).view(float), (2 * x).view(complex)], Z, X),
    "numbers": (through_python_numbers, Z),
    "rect at zero": (lambda x: [cmath.rect(2 + x[0], x[1]), cmath.rect(x[0], 1 + x[1])], np.zeros(2)),
    "solve": (lambda a: [np.linalg.solve(a, a[0].T), np.linalg.det(a), np.linalg.slogdet(a)], STACK),
    "singular det": (np.linalg.det, np.outer(Z[:3], Z[1:]) + np.diag([1, 0, 0])),
    "cholesky": (lambda a: [np.linalg.cholesky(a, upper=up) for up in (False, True)], A + 9 * np.eye(3)),
    "qr": (np.linalg.qr, TALL),
    "eigh": (lambda a: [np.linalg.eigh(a), np.linalg.eigh(a, "U"), np.linalg.eigvalsh(a)], STACK),
    "eigh of a diagonal": (of_phases_alone, np.diag([1, 2, 4 + 0j])),
    "svd": (lambda a: np.linalg.svd(a, full_matrices=False), TALL),
    "wide svd": (polar_factor, WIDE),
    "pinv": (np.linalg.pinv, WIDE),
    "eig": (np.linalg.eig, STACK),
    "eig of reals": (lambda a, b: [np.linalg.eig(a), np.linalg.eigvals(b)], A.real - A.real.T / 2, A.real),
}


@pytest.mark.parametrize("name", CASES)
def test_complex_functions_to_second_order(name):
    check_along_a_line(*CASES[name])


def test_the_convention_is_jaxs():
    assert bw.grad(lambda z: abs(z) ** 2)(3 + 4j) == 6 - 8j
    for dtype in (np.complex64, np.complex128):
        z = Z.astype(dtype)
        gradient = with_any_sizes(bw.grad(lambda z: (z.real * 2 + z.imag**2).sum()), [z])(z)
        np.testing.assert_allclose(gradient, 2 - 2j * z.imag, strict=True)
    np.testing.assert_allclose(bw.vjp(np.sin, Z)[1](Z[::-1])[0], Z[::-1] * np.cos(Z))


def test_a_complex_result_needs_a_promise():
    np.testing.assert_allclose(bw.grad(np.sin, holomorphic=True)(Z[0]), np.cos(Z[0]))
    assert bw.value_and_grad(lambda z: z**3, holomorphic=True)(2j) == (-8j, -12)
    with pytest.raises(bw.TraceError, match="holomorphic=True"):
        bw.grad(np.sin)(Z[0])
    for function, x in ((abs, 1j), (lambda x: x * 1j, 1.0)):
        with pytest.raises(bw.TraceError, match="must be complex"):
            bw.grad(function, holomorphic=True)(x)


@pytest.mark.parametrize("name", "arcsin arccos arctanh arccosh arcsinh arctan sqrt".split())
def test_slopes_on_a_cut_are_those_of_its_side(name):
    function, turn = getattr(np, name), 1j if name in ("arcsinh", "arctan") else 1
    cut = np.array([2 * turn, -2 * turn] * 2, complex)
    (cut.imag if turn == 1 else cut.real)[:] = [0.0, 0.0, -0.0, -0.0]
    beside = cut + 1e-12 * (1j * np.copysign(1, cut.imag) if turn == 1 else np.copysign(1, cut.real))
    slope = bw.grad(lambda z: function(z).sum(), holomorphic=True)
    np.testing.assert_allclose(slope(cut), slope(beside), atol=1e-9)


def test_the_length_at_zero_and_at_extreme_scales():
    z = np.array([0, 3e-200 + 4e-200j, 1.2e308 + 1.6e308j])
    np.testing.assert_allclose(bw.grad(lambda z: abs(z).sum())(z), [0, 0.6 - 0.8j, 0.6 - 0.8j])
    np.testing.assert_allclose(bw.grad(np.linalg.norm)(z[:2]), [0, 0.6 - 0.8j])
    assert bw.grad(bw.grad(lambda t: abs(t * (3 + 4j)) ** 2))(0.0) == 50
    assert np.isnan(bw.grad(bw.grad(lambda t: np.cos(abs(t * np.complex128(1j)))))(0.0))
    assert np.isnan(bw.grad(lambda t: abs(1 + 1j * np.sqrt(t)))(0.0))
    assert bw.grad(lambda z: np.where(z == 0, 0, np.log(z)).real.sum())(z[:1]) == 0


def test_the_square_of_a_roots_real_part_is_not_the_roots_square():
    with pytest.warns(np.exceptions.ComplexWarning):
        check_along_a_line(lambda z: np.sqrt(z).astype(float) ** 2, Z)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: np.linalg.eigvals(a) ** 2, np.array([[1.0, 1], [0, 1]])),
        (lambda a: np.linalg.eig(a)[1], np.eye(2)),
        (lambda a: np.linalg.eigh(a)[1], np.diag([1, 2 + 0j])),
        (lambda a: np.linalg.svd(a, full_matrices=False)[0], WIDE),
    ],
)
def test_defects_ties_and_loose_phases_give_nan(function, a):
    assert np.isnan(bw.grad(along_a_line(function, a))(0.0))


def test_float16():
    def loss(x, w):
        for _ in range(int(x[0, 0] * 0) + 2):
            x = np.tanh(x @ w) + np.clip(x, 0, 1) * x.cumprod(1).max()
        return np.linalg.norm(x) + x[::2].std() + np.sum([row[0] for row in x])

    x, w = (0.5 * A.real).astype(np.float16), (0.5 * A.imag).astype(np.float16)
    gradient = bw.grad(loss, (0, 1))
    for half, double in zip(gradient(x, w), gradient(x.astype(float), w.astype(float)), strict=True):
        assert half.dtype == np.float16
        np.testing.assert_allclose(half, double, atol=0.01 * abs(double).max())
    assert bw.grad(bw.grad(lambda x: np.float16(x) ** 3))(1.5) == 9


def test_both_tiers_agree_on_complex_chains_and_polygammas():
    def gradients(x, z):
        return bw.grad(lambda z: (z * z[::-1]).real.sum())(z), bw.grad(bw.grad(math.lgamma))(x)

    z = np.append(points(9), [0, np.inf])
    assert_tiers_agree(gradients, [(np.float64(x), z) for x in (0.3, 40, -2.5)])


def test_values_that_do_not_vary_may_have_any_dtype():
    def loss(x, z, half):
        is_large = abs(x * z) > 2
        return (x * abs(z) * half * is_large).sum() + abs(bw.stop_gradient(x * z)).sum()

    np.testing.assert_allclose(bw.grad(loss)(X, np.array([3j, 2]), np.float16([1, 4])), [0, 8])
