"""Fits the approximations that csrc/kernels/math/vector_math.inc evaluates, and prints them as a C header.

Needs mpmath. From the repository's root:

    python tools/fit_coefficients.py | clang-format > csrc/kernels/math/coefficients.h
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.dps = 80
SAMPLES = 120
ROUNDS = 25


@dataclass
class Fit:
    """A function to approximate by a ratio of polynomials, so that `weight` times the error is least."""

    name: str
    formula: str
    function: Callable
    weight: Callable
    interval: tuple[float, float]
    degrees: tuple[int, int]


def fits(single: bool) -> list[Fit]:
    """Return what to fit for float32 or for float64. Each weight gives the final result's relative error."""
    half_ln2 = 0.3468

    def atanh_rest(z):
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def normal_tail(a):
        return mp.ncdf(-a) * mp.exp(a * a / 2)

    # Powers of both dtypes are computed in float64. The last two serve those of float32.
    of_powers = [
        Fit(
            "precise_log",
            "((2 atanh(s) / s - 2) / z - 2 / 3) / z, where z = s^2",
            lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z,
            lambda z: z * z / 2,
            (0, 0.0295),
            (6, 0),
        ),
        Fit(
            "short_log2",
            "2 atanh(s) / (s ln(2)), as a function of z = s^2",
            lambda z: (2 + z * atanh_rest(z)) / mp.ln2,
            lambda z: mp.ln2 / 2,
            (0, 0.0295),
            (4, 0),
        ),
        Fit(
            "short_exp2",
            "(2^r - 1) / r",
            lambda r: (2**r - 1) / r,
            lambda r: abs(r) / 2**r,
            (-0.5, 0.5),
            (6, 0),
        ),
    ]

    return [
        Fit(
            "sin",
            "(sin(r) / r - 1) / z, where z = r^2",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            (0, 0.63),
            (2, 0) if single else (5, 0),
        ),
        Fit(
            "cos",
            "(cos(r) - 1 + z / 2) / z^2, where z = r^2",
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            lambda z: z * z,
            (0, 0.63),
            (2, 0) if single else (5, 0),
        ),
        Fit(
            "atan",
            "(atan(t) / t - 1) / z, where z = t^2",
            lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            (0, 0.25),
            (4, 0) if single else (11, 0),
        ),
        Fit(
            "sinh",
            "(sinh(a) / a - 1) / z, where z = a^2",
            lambda z: (mp.sinh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            (0, 1),
            (3, 0) if single else (6, 0),
        ),
        Fit(
            "precise_exp",
            "(exp(r) - 1 - r - r^2 / 2) / r^3",
            lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3,
            lambda r: abs(r) ** 3,
            (-half_ln2, half_ln2),
            (4, 0) if single else (9, 0),
        ),
        *([] if single else of_powers),
        Fit(
            "expm1",
            "(exp(r) - 1 - r) / r^2",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / abs(mp.expm1(r)),
            (-half_ln2, half_ln2),
            (4, 0) if single else (10, 0),
        ),
        Fit(
            "coth",
            "(r coth(r) - 1) / z, where z = r^2",
            lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            (0, 0.0301),
            (1, 0) if single else (4, 0),
        ),
        Fit(
            "log",
            "(2 atanh(s) / s - 2) / z, where z = s^2",
            atanh_rest,
            lambda z: z / 2,
            (0, 0.0295),
            (2, 0) if single else (6, 0),
        ),
        Fit(
            "erf_near",
            "erf(a) / a - 1, as a function of a^2",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: 1,
            (0, 1),
            (6, 0) if single else (11, 0),
        ),
        Fit(
            "erf_far",
            "erfc(a) exp(a^2)",
            lambda a: mp.erfc(a) * mp.exp(a * a),
            lambda a: mp.exp(-a * a),
            (1, 4 if single else 6),
            (2, 2) if single else (5, 6),
        ),
        Fit(
            "normal_tail",
            "Phi(-a) exp(a^2 / 2), where Phi is the normal distribution function",
            normal_tail,
            lambda a: 1 / normal_tail(a),
            (0, 14.5 if single else 38.7),
            (4, 5) if single else (9, 10),
        ),
    ]


def evaluate(coefficients: list, x):
    """Return a polynomial's value, given its coefficients from the constant term up."""
    return mp.fsum(c * x**i for i, c in enumerate(coefficients))


def least_squares(rows: list[list], targets: list, weights: list) -> list:
    """Solve a weighted linear problem by its normal equations, which the working precision makes safe."""
    columns = list(zip(*rows, strict=True))
    weighted = [[w * value for w, value in zip(weights, column, strict=True)] for column in columns]
    gram = mp.matrix([[mp.fdot(left, right) for right in columns] for left in weighted])
    return list(mp.lu_solve(gram, mp.matrix([mp.fdot(left, targets) for left in weighted])))


def minimax(fit: Fit) -> tuple[list, list, float]:
    """Return the numerator, the denominator and the largest weighted error.

    Each round solves p - f q = 0 by least squares, scaled by the last round's q, and then gives the samples
    with the largest errors more emphasis (Lawson's iteration).
    """
    low, high = fit.interval
    top, bottom = fit.degrees
    xs = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * SAMPLES)) ** 2 for i in range(SAMPLES)]
    ys = [fit.function(x) for x in xs]
    scales = [fit.weight(x) for x in xs]
    rows = [
        [x**i for i in range(top + 1)] + [-y * x**i for i in range(1, bottom + 1)]
        for x, y in zip(xs, ys, strict=True)
    ]
    emphasis = [mp.mpf(1)] * SAMPLES
    q = [mp.mpf(1)]
    for round_number in range(ROUNDS):
        weights = [e * (s / evaluate(q, x)) ** 2 for e, s, x in zip(emphasis, scales, xs, strict=True)]
        solution = least_squares(rows, ys, weights)
        p, q = solution[: top + 1], [mp.mpf(1), *solution[top + 1 :]]
        errors = [
            s * abs(evaluate(p, x) / evaluate(q, x) - y) for x, y, s in zip(xs, ys, scales, strict=True)
        ]
        worst = max(errors)
        if round_number >= 3:  # The denominator must settle first.
            emphasis = [e * error / worst for e, error in zip(emphasis, errors, strict=True)]
    return p, q, float(worst)


def print_array(name: str, values: list, single: bool) -> None:
    """Print a C array."""
    if single:
        literals = [f"{np.float32(float(value))!s}f" for value in values]
        print(f"static const float bw_{name}_f32[] = {{{', '.join(literals)}}};")
    else:
        literals = [repr(float(value)) for value in values]
        print(f"static const double bw_{name}_f64[] = {{{', '.join(literals)}}};")


def split(value, bits: int) -> list:
    """Return `value` rounded to so many bits, and the remainder."""
    with mp.workprec(bits):
        head = +value
    return [head, value - head]


def print_constants(single: bool) -> None:
    """Print the constants that are needed to more than one float's precision."""
    bits = 24 if single else 53
    slope = mp.sqrt(8 / mp.pi)
    print("\n/* Each is the sum of its parts. The first is short enough for what uses it to be exact. */")
    print_array("ln2", split(mp.ln2, bits - (9 if single else 12)), single)
    print_array("gelu_linear", split(slope, bits - 6), single)
    print_array("gelu_cubic", split(slope * mp.mpf("0.044715"), bits), single)
    print("\n/* Likewise, but every part has a float's whole precision. */")
    head, rest = split(mp.pi / 2, bits)
    print_array("half_pi", [head, *split(rest, bits)], single)
    constants = {"third": mp.mpf(1) / 3, "log_2": mp.ln2, "log2_e": 1 / mp.ln2, "log10_e": 1 / mp.ln10}
    for name, value in constants.items():
        print_array(name, split(value, bits), single)


def main() -> None:
    """Print the header."""
    print("/* Written by fit_coefficients.py. Polynomials run from the constant term up. */")
    print("#ifndef BW_KERNELS_COEFFICIENTS_H\n#define BW_KERNELS_COEFFICIENTS_H")
    for single in (True, False):
        print_constants(single)
        for fit in fits(single):
            p, q, error = minimax(fit)
            print(f"\n/* {fit.formula}, on {list(fit.interval)}: error {error:.1e} */")
            print_array(f"{fit.name}_p", p, single)
            if len(q) > 1:
                print_array(f"{fit.name}_q", q, single)
    print("\n#endif")


if __name__ == "__main__":
    main()
