"""The error of the vectorised functions. Run this file as a script for the table in docs/accuracy.md."""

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
    "sin": 2.5,
    "cos": 2.5,
}
FORMULAS = {
    "exp": lambda lib, x: lib.exp(x),
    "log": lambda lib, x: lib.log(x),
    "sin": lambda lib, x: lib.sin(x),
    "cos": lambda lib, x: lib.cos(x),
    "tanh": lambda lib, x: lib.tanh(x),
    "erf": lambda lib, x: lib.erf(x),
    "sigmoid": lambda lib, x: 1 / (1 + lib.exp(-x)),
    "gelu": lambda lib, x: x * lib.erfc(-x / lib.sqrt(2)) / 2,
    "gelu_tanh": lambda lib, x: x / (1 + lib.exp(-lib.sqrt(8 / lib.pi) * (x + 44715 * x**3 / 10**6))),
}
FLOAT64_ARRAYS = SimpleNamespace(**vars(np), erf=np.vectorize(math.erf), erfc=np.vectorize(math.erfc))


def sample(name, dtype, count):
    """Inputs at every scale, subnormals included, up to where the exponential is about to overflow."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    lowest, highest = math.log(info.smallest_subnormal), math.log(info.max) - 0.001
    ranges = [(-1, 1), (-4, 4), (-15, 15), (-40, 40), (lowest - 1, highest)]
    parts = [rng.uniform(low, high, count // 6) for low, high in ranges]
    exponents = rng.uniform(lowest, highest if name == "log" else 0, count // 6)
    x = np.concatenate([*parts, np.exp(exponents) * rng.choice([-1, 1], count // 6)]).astype(dtype)
    return np.abs(x[x != 0]) if name == "log" else x


def worst_error(name, dtype, count):
    """In units of the last place of the true result, which float64 supplies for float32, else mpmath."""
    x = sample(name, dtype, count)
    actual = run_op(name, [x])
    if dtype is np.float32:
        with np.errstate(over="ignore"):
            true = FORMULAS[name](FLOAT64_ARRAYS, x.astype(np.float64))
        return np.max(np.abs(actual - true) / np.spacing(np.abs(true).astype(dtype)))
    with mpmath.workprec(90):
        true = [FORMULAS[name](mpmath, mpmath.mpf(value)) for value in x.tolist()]
        return np.max([float(abs(a - t) / math.ulp(t)) for a, t in zip(actual.tolist(), true, strict=True)])


@pytest.mark.parametrize("name", ULP_BOUNDS)
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 120_000), (np.float64, 900)])
def test_error_is_within_its_bound(name, dtype, count):
    assert worst_error(name, dtype, count) <= ULP_BOUNDS[name]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_float32_sinusoids_near_their_zeros_and_far_out(name):
    x = np.append(np.arange(-50_000, 50_000) * (np.pi / 2), np.geomspace(1, 1e38, 5000)).astype(np.float32)
    true = getattr(np, name)(x.astype(np.float64))
    assert (
        np.max(np.abs(run_op(name, [x]) - true) / np.spacing(np.abs(true).astype(x.dtype)))
        <= ULP_BOUNDS[name]
    )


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
    x = np.random.default_rng(0).permutation(np.append(sample(name, dtype, 300), edge_values(dtype)))
    whole = run_op(name, [x])
    assert_identical(run_op(name, [x[::-1]]), whole[::-1])
    for length in range(1, 34):
        assert_identical(run_op(name, [x[length : 2 * length]]), whole[length : 2 * length])
        assert_identical(run_op(name, [x[length]]), whole[length])


if __name__ == "__main__":
    print(_engine.instruction_set())
    for name in ULP_BOUNDS:
        single, double = worst_error(name, np.float32, 6_000_000), worst_error(name, np.float64, 30_000)
        print(f"{name:10} float32 {single:.2f}  float64 {double:.2f}")
