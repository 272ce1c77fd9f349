"""Holds gradients to finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from branchwise.base import nests
from branchwise.base.dtypes import RealArray
from branchwise.jit.variable import Variable
from branchwise.transforms.gradients import grad

# A step and a tolerance for each precision.
_DEFAULTS = {
    np.dtype(np.float16): (1e-1, 1e-1),
    np.dtype(np.float32): (1e-2, 2e-2),
    np.dtype(np.float64): (1e-6, 1e-5),
}
# The fractions of a step whose differences are compared. Rounding could scale exactly with powers of 2.
_FRACTIONS = np.array([1.0, 0.71, 0.47, 0.29])
_MARGIN = 4  # How many times its measured error an estimate may be off.

Leaf = RealArray | Variable


def check_grads(
    f: Callable[..., object],
    args: tuple[object, ...],
    order: int = 1,
    *,
    eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Check the derivatives of `f` at `args`, up to `order`, against central differences.

    Arguments and results may be nests. Each real or complex argument is moved along a seeded random
    direction, in steps of `eps`. A Variable is moved in place, however `f` reaches it, and then restored.
    Keep `args` further than `eps` from a kink or a branch's boundary, and prefer float64. By default `atol`
    is the error that the differences are measured to have, so small gradients are checked too.
    """
    __tracebackhide__ = True
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple of the function's arguments, not a {type(args).__name__}")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    floats = _float_leaves(args, "args")
    if not floats:
        raise ValueError("there is no float argument to differentiate")
    names = list(floats)
    point = tuple(leaf if isinstance(leaf, Variable) else np.array(leaf) for leaf in floats.values())
    step, tolerance = max(_DEFAULTS[np.finfo(leaf.dtype).dtype] for leaf in point)
    step, rtol, rng = eps or step, tolerance if rtol is None else rtol, np.random.default_rng(0)

    def outputs(*leaves: Leaf) -> object:
        return f(*_with_floats(args, list(leaves)))

    saved = [(leaf, leaf.numpy()) for leaf in point if isinstance(leaf, Variable)]

    def evaluate(function: Callable[..., Any], position: int = 0, offset: RealArray | None = None) -> Any:
        try:
            return function(*(_copies(point) if offset is None else _moved(point, position, offset)))
        finally:
            for variable, values in saved:
                variable.assign(values)

    for derivative in range(1, order + 1):
        projection = _Projection(outputs, evaluate(outputs), rng)
        outputs = grad(projection.scalar, argnums=tuple(range(len(point))))
        for position, slope in enumerate(evaluate(outputs)):
            direction = _random_like(slope, rng)
            direction /= np.linalg.norm(direction) or 1
            line = _Line(functools.partial(evaluate, projection.scalar, position), direction, projection)
            want, got = line.difference(step), float(np.sum(slope * direction).real)
            if want and np.isclose(got, want, rtol=rtol, atol=0):
                continue
            if atol is None:
                want, error = line.best_estimate(step, is_slope_claimed=bool(got))
            allowed = np.fmin(error, tolerance) if atol is None else atol
            if not np.isclose(got, want, rtol=rtol, atol=allowed):
                raise AssertionError(
                    f"derivative {derivative} along a random direction in {names[position]} is {got:.8g}, "
                    f"but finite differences give {want:.8g}"
                )


class _Projection:
    """A random weighted sum of all the float results of a function."""

    def __init__(self, outputs: Callable[..., object], example: object, rng: np.random.Generator) -> None:
        results = _floats(example)
        if not results:
            raise ValueError("the function has no float result to differentiate")
        weights = [_random_like(result, rng) for result in results]

        def scalar(*leaves: Leaf) -> object:
            found = _floats(outputs(*_copies(leaves)))
            return sum(np.sum(result * weight).real for result, weight in zip(found, weights, strict=True))

        self.scalar = scalar
        self.rounding = 0.0  # What one rounding of each result does to the sum.
        self.unit_rounding = 0.0  # The same, if the results were near 1.
        for result, weight in zip(map(np.asarray, results), weights, strict=True):
            precision = float(np.finfo(result.dtype).eps)
            self.rounding += precision * float(np.linalg.norm(result * weight))
            self.unit_rounding += precision * float(np.linalg.norm(weight))


class _Line(NamedTuple):
    """A projection along one direction of length 1, in one argument."""

    value_at: Callable[[RealArray], Any]
    direction: RealArray
    projection: _Projection

    def _at(self, distance: float) -> float:
        return float(self.value_at(distance * self.direction))

    def difference(self, step: float) -> float:
        """Return the central difference."""
        return (self._at(step) - self._at(-step)) / (2 * step)

    def _estimate(self, step: float, is_slope_claimed: bool) -> tuple[float, float]:
        """Return the central difference, and how far rounding, curvature and kinks may have moved it."""
        steps = step * _FRACTIONS
        ahead, behind = (np.array([self._at(sign * each) for each in steps]) for sign in (1, -1))
        with np.errstate(all="ignore"):
            slopes = (ahead - behind) / (2 * steps)
            # The gap between the two sides' slopes shrinks with the step, except for the part of a kink.
            gaps = (ahead + behind - 2 * self._at(0)) / steps
            kink = abs(gaps[-1] * steps[0] - gaps[0] * steps[-1]) / (steps[0] - steps[-1])
            rounding = self.projection.rounding
            if is_slope_claimed and not slopes.all():  # As in `tanh(x) - 1`, larger terms may absorb a step.
                rounding += _MARGIN * self.projection.unit_rounding
            return float(slopes[0]), float(_MARGIN * np.ptp(slopes) + kink + rounding / step)

    def best_estimate(self, step: float, is_slope_claimed: bool) -> tuple[float, float]:
        """Return the slope and its error.

        In a large argument each element takes a tiny part of a step, whose effect rounding may hide. Then
        a step that moves no element by more than `step` tells more.
        """
        slope, error = self._estimate(step, is_slope_claimed)
        largest = float(np.abs(self.direction).max(initial=0))
        if 0 < largest < 1 / _MARGIN and abs(slope) < _MARGIN * error:
            far_slope, far_error = self._estimate(step / largest, is_slope_claimed)
            if far_error < error and abs(far_slope - slope) <= error:
                return far_slope, far_error
        return slope, error


def _random_like(example: RealArray, rng: np.random.Generator) -> RealArray:
    real = rng.standard_normal(np.shape(example))
    return real + 1j * rng.standard_normal(real.shape) if np.iscomplexobj(example) else real


def _copies(leaves: Sequence[Leaf]) -> list[Leaf]:
    """Return arguments that a function may write to. A Variable is known by its identity, so it stays."""
    return [leaf if isinstance(leaf, Variable) else np.copy(leaf) for leaf in leaves]


def _moved(point: Sequence[Leaf], position: int, offset: RealArray) -> list[Leaf]:
    leaves, leaf = list(point), point[position]
    values = np.array(np.asarray(leaf) + offset, leaf.dtype)
    if isinstance(leaf, Variable):
        leaf.assign(values)
    else:
        leaves[position] = values
    return leaves


def _is_float(value: object) -> bool:
    return isinstance(value, (float, complex)) or (hasattr(value, "dtype") and value.dtype.kind in "fc")


def _floats(nest: object) -> list[Any]:
    return [leaf for leaf in nests.flatten(nest) if _is_float(leaf)]


def _with_floats(nest: object, arrays: list[Any]) -> Any:
    def replaced(leaf: object) -> object:
        if not _is_float(leaf):
            return leaf
        return arrays.pop(0) if isinstance(leaf, (np.ndarray, Variable)) else arrays.pop(0)[()]

    return nests.map_leaves(replaced, nest)


def _float_leaves(nest: object, name: str) -> dict[str, Any]:
    if not isinstance(nest, (dict, tuple, list)):
        return {name: nest} if _is_float(nest) else {}
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {
        leaf: value for key, item in items for leaf, value in _float_leaves(item, f"{name}[{key!r}]").items()
    }
