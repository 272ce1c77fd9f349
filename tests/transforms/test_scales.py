"""Element-wise derivatives against mpmath, to second order, from the smallest scales to the largest."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest

import branchwise as bw
from branchwise import nn

MODERATE = [1e-4, 0.02, 0.3, 0.32, 1, 2.5, 19]
SIZES = {
    np.float64: [1e-300, 1e-170, 1e-100, 1e-20, 1e-8, *MODERATE, 1 - 1e-9, 1 + 1e-9, 1e100, 1e170, 1e300],
    np.float32: [1e-36, 1e-23, 1e-12, *MODERATE, 0.9999, 1.0001, 1e4, 1e12, 1e20, 1e36],
}
TOLERANCES = {np.float64: 1e-11, np.float32: 1e-4}


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def gelu_tanh(x):
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


UNARY = {
    "reciprocal": (np.reciprocal, lambda x: 1 / x),
    "square": (np.square, lambda x: x * x),
    "sqrt": (np.sqrt, mp.sqrt),
    "cbrt": (np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "exp": (np.exp, mp.exp),
    "exp2": (np.exp2, lambda x: 2**x),
    "expm1": (np.expm1, mp.expm1),
    "log": (np.log, mp.log),
    "log2": (np.log2, lambda x: mp.log(x, 2)),
    "log10": (np.log10, mp.log10),
    "log1p": (np.log1p, mp.log1p),
    "sin": (np.sin, mp.sin),
    "cos": (np.cos, mp.cos),
    "tan": (np.tan, mp.tan),
    "arcsin": (np.arcsin, mp.asin),
    "arccos": (np.arccos, mp.acos),
    "arctan": (np.arctan, mp.atan),
    "sinh": (np.sinh, mp.sinh),
    "cosh": (np.cosh, mp.cosh),
    "tanh": (np.tanh, mp.tanh),
    "arcsinh": (np.arcsinh, mp.asinh),
    "arccosh": (np.arccosh, mp.acosh),
    "arctanh": (np.arctanh, mp.atanh),
    "sinc": (np.sinc, mp.sincpi),
    "degrees": (np.degrees, mp.degrees),
    "ldexp": (lambda x: np.ldexp(x, 3), lambda x: 8 * x),
    "erf": (nn.erf, mp.erf),
    "sigmoid": (nn.sigmoid, sigmoid),
    "gelu": (nn.gelu, lambda x: x * mp.ncdf(x)),
    "gelu_tanh": (lambda x: nn.gelu(x, approximate=True), gelu_tanh),
    "squared abs": (lambda x: abs(x) ** 2, lambda x: x * x),
    "cube": (lambda x: x**3, lambda x: x**3),
    "power -2": (lambda x: x**-2.0, lambda x: x**-2),
    "power 0.25": (lambda x: x**0.25, lambda x: x**0.25),
    "power 2.5": (lambda x: x**2.5, lambda x: x**2.5),
}
# Their slopes come from values near 1, so their errors are small beside 1 and not beside a flat tail.
SATURATING = {"tanh", "sigmoid", "gelu", "gelu_tanh", "logaddexp", "logaddexp2"}
# Beyond this they overflow, are flat, or oscillate faster than their argument is rounded.
LIMITS = dict.fromkeys([*SATURATING, "exp", "exp2", "expm1", "sinh", "cosh", "erf", "sinc", "power"], 20)

BINARY = {
    "divide": (np.divide, lambda x, y: x / y),
    "arctan2": (np.arctan2, mp.atan2),
    "hypot": (np.hypot, mp.hypot),
    "logaddexp": (np.logaddexp, lambda x, y: mp.log(mp.exp(x) + mp.exp(y))),
    "logaddexp2": (np.logaddexp2, lambda x, y: mp.log(2**x + 2**y, 2)),
    "power": (np.power, lambda x, y: x**y),
    "norm": (lambda x, y: np.linalg.norm(np.stack([x, y]), axis=0), mp.hypot),
}


def exact(function, point, orders):
    """A partial derivative, or `None` where the function is not real and smooth."""
    step = mp.mpf(10) ** -40 * min([1, *(abs(mp.mpf(float(x))) for x in point if x)])
    digits = 1100 if float(max(map(abs, point))) > 1e50 or step < 1e-90 else 300
    with mp.workdps(digits):
        terms = []
        for signs in itertools.product((-1, 1), repeat=len(orders)):
            moved = [mp.mpf(float(x)) for x in point]
            for sign, position in zip(signs, orders, strict=True):
                moved[position] += sign * step
            terms.append(math.prod(signs) * function(*moved))
        if not all(map(is_real, terms)):
            return None
        is_noise = abs(sum(terms)) < abs(terms[0]) * mp.mpf(10) ** (10 - digits)
        return 0 if is_noise else sum(terms) / (2 * step) ** len(orders)


def is_real(number):
    return isinstance(number, mp.mpf) and mp.isfinite(number)


def is_in_range(function, point, dtype):
    try:
        value = function(*(mp.mpf(float(x)) for x in point))
    except ZeroDivisionError:
        return False
    return is_real(value) and abs(value) < np.finfo(dtype).max / 8


def derivative(function, orders):
    def summed(*args):
        return function(*args).sum()

    return derivative(bw.grad(summed, orders[0]), orders[1:]) if orders else function


def mistakes(name, function, oracle, points, orders, dtype):
    found = derivative(function, orders)(*np.array(points, dtype).T.copy())
    limits, tolerance = np.finfo(dtype), TOLERANCES[dtype]
    for point, actual in zip(np.array(points, dtype), found, strict=True):
        expected = exact(oracle, point, orders) if is_in_range(oracle, point, dtype) else None
        if expected is None or abs(expected) > limits.max / 8:
            continue
        is_absolute = name in SATURATING or (name == "sinc" and abs(point[0]) > 0.5) or not point.all()
        floor = 30 * float(limits.eps) if is_absolute else 8 * float(limits.tiny)
        if not abs(float(actual) - expected) <= tolerance * abs(expected) + floor:
            yield point.tolist(), orders, float(actual), float(expected)


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_number(name, dtype):
    sizes = [size for size in SIZES[dtype] if size <= LIMITS.get(name, np.inf)]
    points = [(sign * size,) for size in sizes for sign in (1, -1)] + [(0,)] * (name != "cbrt")
    for orders in [(0,), (0, 0)]:
        assert list(mistakes(name, *UNARY[name], points, orders, dtype)) == []


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_numbers(name, dtype):
    sizes = [size for size in SIZES[dtype] if size <= LIMITS.get(name, np.inf)]
    points = [(a * size, b * size) for size in sizes for a, b in [(3, 4), (2, -0.5)]]
    if name in SATURATING:
        points += [(0, 0), (1, 1), (1e4, 1e4), (1e4, 1e4 + 1)]
    for orders in [(0,), (1,), (0, 0), (0, 1), (1, 0), (1, 1)]:
        assert list(mistakes(name, *BINARY[name], points, orders, dtype)) == []


def polar(a):
    u, _, vt = np.linalg.svd(a)
    return u @ vt


# Each function of a matrix with its degree: `f(scale * x) == scale**degree * f(x)`.
HOMOGENEOUS = {
    "arctan2": (lambda x: np.arctan2(x, x.T[::-1]), 0),
    "divide": (lambda x: x / x.T, 0),
    "reciprocal": (np.reciprocal, -1),
    "negative power": (lambda x: x ** np.full(3, -1, x.dtype), -1),
    "hypot": (lambda x: np.hypot(x, x.T), 1),
    "average": (lambda x: np.average(x, 0, x.T / x.max()), 1),
    "interp": (lambda x: np.interp(x[0], np.sort(x[1]), x[2]), 1),
    "median": (np.median, 1),
    "inv": (np.linalg.inv, -1),
    "pinv": (lambda x: np.linalg.pinv(x[:2]), -1),
    "solve": (lambda x: np.linalg.solve(x, x.T), 0),
    "cholesky": (np.linalg.cholesky, 0.5),
    "qr": (lambda x: np.linalg.qr(x).Q, 0),
    "polar factor": (polar, 0),
    "eigenvectors": (lambda x: np.linalg.eigh(x).eigenvectors ** 2, 0),
    "singular values": (np.linalg.svdvals, 1),
    "cond": (np.linalg.cond, 0),
}
MATRIX = np.array([[4, 1.1, 0.5], [0.9, 5, 1.3], [0.7, 1.7, 7]])


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_derivatives_do_not_depend_on_the_unit(name, dtype):
    function, degree = HOMOGENEOUS[name]

    def in_unit(x, unit):
        result = np.ravel(function(x * unit) / unit**degree)
        return np.sin(result + np.arange(result.size)).sum()

    x = MATRIX.astype(dtype)
    for staged in (bw.grad(in_unit), bw.jacobian(bw.grad(in_unit))):
        expected = staged(x, dtype(1))
        for unit in (1e-170, 1e170) if dtype is np.float64 else (1e-23, 1e20):
            np.testing.assert_allclose(staged(x, dtype(unit)), expected, 1e-3, 1e-5, equal_nan=False)


@pytest.mark.parametrize("function", [np.std, np.nanstd])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_value_that_left_the_range_has_no_plausible_gradient(function, scale):
    assert not np.isfinite(bw.grad(function)(np.array([1.0, 2, 4]) * scale)).any()


@pytest.mark.parametrize("order", [None, 3])
@pytest.mark.parametrize("scale", [1e-200, 1e200, np.float32(1e-25), np.float32(1e25)], ids=str)
def test_the_slopes_of_a_norm_that_is_out_of_range(order, scale):
    gradient, x = bw.grad(lambda x: np.linalg.norm(x, order)), np.array([1, -2, 4], type(scale))
    np.testing.assert_allclose(gradient(x * scale), gradient(x), rtol=1e-6)


def test_the_slopes_of_a_determinant_that_is_out_of_range():
    for scale in (1e-120, 1e-105, 1e120):
        found = bw.grad(np.linalg.det)(MATRIX * scale) / scale**2
        np.testing.assert_allclose(found, np.linalg.det(MATRIX) * np.linalg.inv(MATRIX).T)
