"""Every supported function's first and second derivatives, along a line through its drawn arguments."""

import importlib
import pathlib

import harness
import numpy as np
import pytest

import branchwise as bw

for path in sorted(pathlib.Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(path.stem)

STEP = 1e-4
VARIED = (np.float64, np.complex128)
# A tie is a kink or a jump of these, which a few lines through it may not show.
NOT_SMOOTH_AT_TIES = ("median", "sets")


def mixed(result):
    """One number to which each float64 or complex128 of a result matters."""
    if isinstance(result, (tuple, list)):
        return sum([mixed(item) for item in result], 0.0)
    if np.asarray(result).dtype == np.complex128:
        known = np.where(np.isnan(result), 0, result)
        return mixed(known.real) + mixed(1.7 * known.imag)
    if np.asarray(result).dtype != np.float64:
        return 0.0
    flat = np.ravel(result)
    return np.where(abs(flat) < 1e100, np.sin(0.1 * flat + np.arange(flat.size)), 0).sum()


def start_of(argument, rounds):
    """The contents, small enough for a step to move them. Rounding makes zeros and ties."""
    x = argument.contents
    x = np.where(np.isfinite(x) & (abs(x.astype(complex)) > 100), 100, x).astype(x.dtype)
    return np.round(x / 2) if rounds and x.dtype in VARIED else x


def draw_directions(draw):
    def direction(x):
        way = draw.generator.uniform(-1, 1, x.shape)
        return way if x.dtype == np.float64 else way + 1j * draw.generator.uniform(-1, 1, x.shape)

    return [direction(x) if x.dtype in VARIED else None for x in draw.arguments]


def along_a_line(function, starts, directions):
    def moved(distance):
        pairs = zip(starts, directions, strict=True)
        return mixed(function(*[x.copy() if way is None else x + distance * way for x, way in pairs]))

    return moved


def smooth_differences(moved):
    """The slope and the curvature at zero, or `None` unless both sides agree on them."""
    values = [harness.outcome(moved, [STEP * count]) for count in range(-3, 4)]
    if any(isinstance(value, Exception) for value in values):
        return None
    slopes, curvatures = np.diff(values) / STEP, np.diff(values, 2) / STEP**2
    if not np.ptp(curvatures) < 1e-3 * (0.1 + abs(curvatures[2])):
        return None
    return (slopes[2] + slopes[3]) / 2, curvatures[2]


def smooth_line(function, draw, rounds):
    """A line with its derivatives, if slopes add up. Those of a median of ties do not."""
    starts = [start_of(argument, rounds) for argument in draw.arguments]
    parts = [draw_directions(draw) for _ in range(4)]
    whole = [None if ways[0] is None else sum(ways) / 4 for ways in zip(*parts, strict=True)]
    lines = [along_a_line(function, starts, directions) for directions in (whole, *parts)]
    found = [smooth_differences(line) for line in lines]
    if None in found or not np.isclose(found[0][0], np.mean(found[1:], axis=0)[0], atol=1e-6):
        return None, None
    return lines[0], found[0]


@pytest.mark.parametrize("name", harness.CASES)
def test_derivatives_are_right_nan_or_refused(name):
    case = harness.CASES[name]
    if np.lib.NumpyVersion(np.__version__) < case.since:
        pytest.skip(f"NumPy changed these rules in {case.since}")
    remaining = max(1, round(2 * harness.SCALE))
    for seed, draw, lines in case.sources(15 * remaining):
        if draw.dynamic or not any(argument.dtype in VARIED for argument in draw.arguments):
            continue
        function, source = harness.define(draw, lines, "argument")
        rounds = remaining % 2 and not any(word in name for word in NOT_SMOOTH_AT_TIES)
        moved, expected = smooth_line(function, draw, rounds)
        if expected is None or not any(expected):
            continue
        found = harness.outcome(bw.value_and_grad(bw.grad(moved)), [0.0])
        if isinstance(found, bw.TraceError) and "bug in branchwise" not in str(found):
            continue
        assert not isinstance(found, Exception), f"seed {seed}\n{source}{found!r}"
        found = np.where(np.isnan(found), expected, found)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3, err_msg=f"seed {seed}\n{source}")
        remaining -= 1
        if not remaining:
            return
