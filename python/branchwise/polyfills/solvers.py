"""SciPy's compiled helpers that take Python objects. The root finders make the calls that SciPy's do."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from branchwise.base.dtypes import RealArray
from branchwise.polyfills.registry import instead_of

Function: TypeAlias = Callable[..., float]
# The root, or that with the numbers of calls and of iterations, and a status.
Outcome: TypeAlias = float | tuple[float, int, int, int]

_CONVERGED, _UNFINISHED = 0, -2


def _at_ends(
    f: Function, low: float, high: float, args: tuple[object, ...], limit: int
) -> tuple[float, float]:
    if limit < 0:
        raise ValueError("maxiter must be >= 0")
    at_low, at_high = float(f(low, *args)), float(f(high, *args))
    if at_low != 0 and at_high != 0 and (at_low < 0) == (at_high < 0):
        raise ValueError("f(a) and f(b) must have different signs")
    return at_low, at_high


def _outcome(root: float, calls: int, steps: int, status: int, is_full: bool, must_converge: bool) -> Outcome:
    if must_converge and status != _CONVERGED:
        raise RuntimeError(f"Failed to converge after {steps} iterations.")
    return (root, calls, steps, status) if is_full else root


@instead_of("scipy.optimize._bisect")
def bisect(
    f: Function,
    a: float,
    b: float,
    xtol: float,
    rtol: float,
    maxiter: int,
    args: tuple[object, ...],
    full_output: bool,
    disp: bool,
    /,
) -> Outcome:
    low, high = float(a), float(b)
    at_low, at_high = _at_ends(f, low, high, args, maxiter)
    if at_low == 0 or at_high == 0:
        return _outcome(low if at_low == 0 else high, 2, 0, _CONVERGED, full_output, disp)
    width, steps, status = high - low, 0, _UNFINISHED
    while steps < maxiter and status != _CONVERGED:
        steps += 1
        width *= 0.5
        middle = low + width
        value = float(f(middle, *args))
        if value == 0 or abs(width) < xtol + rtol * abs(middle):
            low, status = middle, _CONVERGED
        elif (value < 0) == (at_low < 0):
            low = middle
    return _outcome(low, steps + 2, steps, status, full_output, disp)


def _over(top: float, bottom: float) -> float:
    """Divide. A step that is not finite is rejected anyway."""
    return top / bottom if bottom else float("nan")


@instead_of("scipy.optimize._brentq")
def brentq(
    f: Function,
    a: float,
    b: float,
    xtol: float,
    rtol: float,
    maxiter: int,
    args: tuple[object, ...],
    full_output: bool,
    disp: bool,
    /,
) -> Outcome:
    """Brent's method. `best` and `far` enclose the root, and `last` is the estimate before `best`."""
    last, best = float(a), float(b)
    at_last, at_best = _at_ends(f, last, best, args, maxiter)
    if at_last == 0 or at_best == 0:
        return _outcome(last if at_last == 0 else best, 2, 0, _CONVERGED, full_output, disp)
    far = at_far = step = earlier_step = 0.0
    steps, calls, status = 0, 2, _UNFINISHED
    while steps < maxiter:
        steps += 1
        if at_last != 0 and at_best != 0 and (at_last < 0) != (at_best < 0):
            far, at_far = last, at_last
            step = earlier_step = best - last
        if abs(at_far) < abs(at_best):
            last, best, far = best, far, best
            at_last, at_best, at_far = at_best, at_far, at_best
        tolerance, halfway = float(xtol + rtol * abs(best)) / 2, (far - best) / 2
        if at_best == 0 or abs(halfway) < tolerance:
            status = _CONVERGED
            break
        guess = float("nan")
        if abs(earlier_step) > tolerance and abs(at_best) < abs(at_last):
            if last == far:  # A secant.
                guess = _over(-at_best * (best - last), at_best - at_last)
            else:  # An inverse parabola.
                near_slope = _over(at_last - at_best, last - best)
                far_slope = _over(at_far - at_best, far - best)
                rise = -at_best * (at_far * far_slope - at_last * near_slope)
                guess = _over(rise, far_slope * near_slope * (at_far - at_last))
        if 2 * abs(guess) < min(abs(earlier_step), 3 * abs(halfway) - tolerance):
            earlier_step, step = step, guess
        else:
            earlier_step = step = halfway
        last, at_last = best, at_best
        best += step if abs(step) > tolerance else tolerance if halfway > 0 else -tolerance
        at_best = float(f(best, *args))
        calls += 1
    return _outcome(best, calls, steps, status, full_output, disp)


@instead_of("scipy.interpolate._ndim_coords_from_arrays")
def as_points(points: Any, ndim: int | None = None) -> RealArray:
    """Return an array whose last axis holds each point's coordinates."""
    if isinstance(points, tuple) and len(points) != 1:
        stacked: RealArray = np.stack(np.broadcast_arrays(*points), axis=-1)
        return stacked.astype(np.float64)
    array: RealArray = np.asanyarray(points[0] if isinstance(points, tuple) else points)
    return array.reshape(-1, 1 if ndim is None else ndim) if array.ndim == 1 else array
