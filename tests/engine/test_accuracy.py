"""The error of the vectorised functions. Run this file as a script for the table in accuracy.md."""

import math
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from graphs import run_op
from kernel_inputs import FLOATS, assert_identical, edge_values

from branchwise import _engine

ULP_BOUNDS = {
    "exp": 1.5,
    "log": 1.5,
    "tanh": 3,
    "erf": 2,
    "sigmoid": 3,
    "gelu": 8,
    "gelu_tanh": 4,
    **dict.fromkeys(["exp2", "cbrt", "power"], 1),
    **dict.fromkeys(["log2", "log10", "sin", "cos", "tan"], 1.5),
    **dict.fromkeys(["log1p", "cosh", "logaddexp"], 2),
    **dict.fromkeys(["expm1", "sinh", "arcsinh", "arccosh", "arctanh"], 2.5),
    **dict.fromkeys(["arcsin", "arccos", "arctan", "arctan2"], 3),
}
BINARY = ["power", "arctan2", "logaddexp"]
UFUNCS = [name for name in ULP_BOUNDS if hasattr(np, name)]
# For what NumPy or mpmath lacks. They share the other functions, if "arc" is shortened to "a".
FORMULAS = {
    "exp2": lambda lib, x: 2**x,
    "log2": lambda lib, x: lib.log(x) / lib.log(2),
    "cbrt": lambda lib, x: lib.sign(x) * lib.cbrt(abs(x)),
    "logaddexp": lambda lib, x, y: x + lib.log1p(lib.exp(y - x)),
    "sigmoid": lambda lib, x: 1 / (1 + lib.exp(-x)),
    "gelu": lambda lib, x: x * lib.erfc(-x / lib.sqrt(2)) / 2,
    "gelu_tanh": lambda lib, x: x / (1 + lib.exp(-lib.sqrt(8 / lib.pi) * (x + 44715 * x**3 / 10**6))),
}
FLOAT64_ARRAYS = SimpleNamespace(**vars(np), erf=np.vectorize(math.erf), erfc=np.vectorize(math.erfc))


def spread(rng, dtype, count, reaches_overflow):
    """Values at every scale from the subnormals up, either to overflow or to where an exponential's is."""
    info = np.finfo(dtype)
    lowest, highest = math.log(info.smallest_subnormal), math.log(info.max) - 0.001
    ranges = [(-1, 1), (-4, 4), (-15, 15), (-40, 40), (lowest - 1, highest)]
    parts = [rng.uniform(low, high, count // 6) for low, high in ranges]
    exponents = rng.uniform(lowest, highest if reaches_overflow else 0, count // 6)
    x = np.concatenate([*parts, np.exp(exponents) * rng.choice([-1, 1], count // 6)]).astype(dtype)
    return np.where(x == 0, dtype(1), x)


def sample(name, dtype, count):
    """Arguments for which the function is finite."""
    rng = np.random.default_rng(0)
    x = spread(rng, dtype, count, name.startswith(("log", "arc", "cbrt")))
    if name in ("log", "log2", "log10"):
        return [np.abs(x)]
    if name in ("arcsin", "arccos", "arctanh", "log1p"):
        inside = np.where(np.abs(x) < 1, x, np.tanh(x) * np.nextafter(dtype(1), dtype(0)))
        return [np.where(x > 0, x, inside) if name == "log1p" else inside]
    if name == "exp2":  # Down into the subnormal results.
        return [x / dtype(math.log(2))]
    if name == "arccosh":
        return [1 + np.abs(x)]
    if name in ("sinh", "cosh"):
        return [x % dtype(math.log(np.finfo(dtype).max) + 0.69) * np.sign(x)]
    if name == "power":  # Results at every scale, from bases at every scale.
        base = np.abs(spread(rng, dtype, count, True))
        base[base == 1] = 2
        return [base, (rng.permutation(x) / np.log(base.astype(np.float64))).astype(dtype)]
    if (
        name == "logaddexp"
    ):  # Below one, the result magnifies the rounding of the difference, as NumPy's does.
        return [1 + np.abs(x), rng.permutation(x) % dtype(14) - 7]
    return [x, rng.permutation(x)] if name == "arctan2" else [x]


def formula(name, lib, *arguments):
    if name in FORMULAS:
        return FORMULAS[name](lib, *arguments)
    return getattr(lib, name.replace("arc", "a"))(*arguments)


def largest_error(name, arguments):
    """In units of the last place of the true result, which float64 supplies for float32, else mpmath."""
    actual = run_op(name, arguments)
    if actual.dtype == np.float32:
        with np.errstate(over="ignore"):
            true = formula(name, FLOAT64_ARRAYS, *(x.astype(np.float64) for x in arguments))
        return np.max(np.abs(actual - true) / np.spacing(np.abs(true).astype(actual.dtype)))
    with mpmath.workprec(90):
        rows = zip(*(x.tolist() for x in arguments), strict=True)
        true = [formula(name, mpmath, *map(mpmath.mpf, row)) for row in rows]
        return np.max([float(abs(a - t) / math.ulp(t)) for a, t in zip(actual.tolist(), true, strict=True)])


def worst_error(name, dtype, count):
    return largest_error(name, sample(name, dtype, count))


@pytest.mark.parametrize("name", ULP_BOUNDS)
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 120_000), (np.float64, 900)])
def test_error_is_within_its_bound(name, dtype, count):
    assert worst_error(name, dtype, count) <= ULP_BOUNDS[name]


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 50_000), (np.float64, 300)])
def test_circular_functions_near_their_zeros_and_far_out(name, dtype, count):
    quarters = np.append(np.arange(-count, count), np.geomspace(1, 1e38, count).round())
    assert largest_error(name, [(quarters * (np.pi / 2)).astype(dtype)]) <= ULP_BOUNDS[name]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UFUNCS)
def test_special_values_are_numpys(name, dtype):
    info = np.finfo(dtype)
    whole, largest_log = 2.0**info.nmant, math.log(info.max)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        info.eps,
        0.5,
        1 - info.epsneg,
        1,
        1 + info.eps,
        2,
        2.5,
        3,
    ]
    sizes += [largest_log - 0.01, largest_log + 0.6, largest_log + 0.7, whole - 0.5, whole + 1, 2 * whole - 1]
    sizes = np.array([*sizes, 2 * whole + 2, info.max / 1.5, info.max, np.inf, np.nan], dtype)
    values = np.append(sizes, -sizes)
    arguments = [x.ravel() for x in np.meshgrid(values, values)] if name in BINARY else [values]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*(x.astype(np.float64) for x in arguments)).astype(dtype)
    actual, is_special = run_op(name, arguments), (expected == 0) | ~np.isfinite(expected)
    assert_identical(actual[is_special], expected[is_special])
    slack = 4 * info.eps if name == "logaddexp" else info.smallest_subnormal
    np.testing.assert_allclose(actual, expected, rtol=6 * info.eps, atol=slack)


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_that_a_float_can_hold_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    twos = np.ldexp(dtype(1), exponents)
    assert_identical(run_op("log2", [twos]), exponents.astype(dtype))
    assert_identical(run_op("exp2", [exponents.astype(dtype)]), twos)
    assert_identical(run_op("power", [np.array(2, dtype), exponents.astype(dtype)]), twos)

    pairs = [(a, n) for a in range(-300, 300) for n in range(54) if abs(a**n) <= 2 * 2**info.nmant]
    bases, counts = np.array(pairs, dtype).T
    powers = np.array([a**n for a, n in pairs], dtype)
    assert_identical(run_op("power", [bases, counts]), powers)
    assert_identical(run_op("cbrt", [powers[counts == 3]]), bases[counts == 3])
    assert_identical(run_op("power", [powers[counts == 4], np.array(0.25, dtype)]), abs(bases[counts == 4]))

    x = spread(np.random.default_rng(0), dtype, 60_000, True)
    assert_identical(run_op("power", [x, np.ones_like(x)]), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_of_ten_agree_with_their_literals(dtype):
    decades = np.arange(-22, 23, dtype=dtype)
    literals = np.array([f"1e{n:.0f}" for n in decades]).astype(dtype)
    assert_identical(run_op("power", [np.array(10, dtype), decades]), literals)
    assert_identical(run_op("log10", [literals]), decades)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("sin", [0, np.pi / 2, -np.pi / 2], [0, 1, -1]),
        ("cos", [0, np.pi, 2 * np.pi], [1, -1, 1]),
        ("arcsin", [-1, 1], [-np.pi / 2, np.pi / 2]),
        ("arccos", [-1, 0, 1], [np.pi, np.pi / 2, 0]),
        ("arctan", [1, np.inf], [np.pi / 4, np.pi / 2]),
        ("cosh", [0], [1]),
        ("expm1", [-1000], [-1]),
    ],
)
def test_landmarks_are_exact(name, arguments, expected, dtype):
    assert_identical(run_op(name, [np.array(arguments, dtype)]), np.array(expected, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [0.0, 0.0, 1, 1, np.inf, np.inf]),
        ("tanh", [-1, -1, -0.0, 0.0, 1, 1]),
        ("erf", [-1, -1, -0.0, 0.0, 1, 1]),
        ("sigmoid", [0.0, 0.0, 0.5, 0.5, 1, 1]),
        ("gelu", [-0.0, -0.0, -0.0, 0.0, 1e30, np.inf]),
        ("gelu_tanh", [-0.0, -0.0, -0.0, 0.0, 1e30, np.inf]),
    ],
)
def test_limits(name, expected, dtype):
    x = np.array([-np.inf, -1e30, -0.0, 0.0, 1e30, np.inf, np.nan, -np.nan], dtype)
    assert_identical(run_op(name, [x]), np.array([*expected, np.nan, np.nan], dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_limits_of_log(dtype):
    x = np.array([-np.inf, -1, -np.finfo(dtype).smallest_subnormal, -0.0, 0.0, 1, np.inf, np.nan], dtype)
    expected = [np.nan, np.nan, np.nan, -np.inf, -np.inf, 0.0, np.inf, np.nan]
    assert_identical(run_op("log", [x]), np.array(expected, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["tanh", "erf", "sigmoid"])
def test_bounded_functions_stay_within_one(name, dtype):
    assert np.abs(run_op(name, [np.linspace(-45, 45, 200_001, dtype=dtype)])).max() == 1


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ULP_BOUNDS)
def test_an_element_has_the_same_bits_wherever_it_is(name, dtype):
    rows = [np.append(x, edge_values(dtype)) for x in sample(name, dtype, 300)]
    arguments = np.random.default_rng(0).permutation(rows, axis=1)
    whole = run_op(name, list(arguments))
    places = [*range(1, 34), *(slice(length, 2 * length) for length in range(1, 34)), slice(None, None, -1)]
    for place in places:
        assert_identical(run_op(name, list(arguments[:, place])), whole[place])


if __name__ == "__main__":
    print(_engine.instruction_set())
    for name in ULP_BOUNDS:
        single, double = worst_error(name, np.float32, 6_000_000), worst_error(name, np.float64, 30_000)
        print(f"{name:10} float32 {single:.2f}  float64 {double:.2f}")
