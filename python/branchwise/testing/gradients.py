"""Holds gradients to finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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
    direction, in steps of `eps`. Keep `args` further than that from a kink or a branch's boundary, and prefer
    float64.
    """
    __tracebackhide__ = True
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple of the function's arguments, not a {type(args).__name__}")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    floats = _float_leaves(args, "args")
    if not floats:
        raise ValueError("there is no float argument to differentiate")
    names, point = list(floats), tuple(np.array(leaf) for leaf in floats.values())
    step, tolerance = max(_DEFAULTS[leaf.real.dtype] for leaf in point)
    step, rng = eps or step, np.random.default_rng(0)

    def outputs(*leaves: RealArray) -> object:
        return f(*_with_floats(args, list(leaves)))

    for derivative in range(1, order + 1):
        scalar = _projected(outputs, point, rng)
        outputs = grad(scalar, argnums=tuple(range(len(point))))
        for position, slope in enumerate(outputs(*point)):
            direction = _random_like(slope, rng)
            direction /= np.linalg.norm(direction) or 1
            moved = (_moved(point, position, sign * step * direction) for sign in (1, -1))
            ahead, behind = (float(scalar(*leaves)) for leaves in moved)
            want, got = (ahead - behind) / (2 * step), float(np.sum(slope * direction).real)
            if not np.isclose(
                got, want, rtol=tolerance if rtol is None else rtol, atol=tolerance if atol is None else atol
            ):
                raise AssertionError(
                    f"derivative {derivative} along a random direction in {names[position]} is {got:.8g}, "
                    f"but finite differences give {want:.8g}"
                )


def _random_like(example: RealArray, rng: np.random.Generator) -> RealArray:
    real = rng.standard_normal(np.shape(example))
    return real + 1j * rng.standard_normal(real.shape) if np.iscomplexobj(example) else real


def _moved(point: tuple[RealArray, ...], position: int, offset: RealArray) -> list[RealArray]:
    leaves = list(point)
    leaves[position] = np.array(leaves[position] + offset, leaves[position].dtype)
    return leaves


def _projected(
    outputs: Callable[..., object], point: tuple[RealArray, ...], rng: np.random.Generator
) -> Callable[..., Any]:
    """Return a scalar function: a random weighted sum of all the float results."""
    examples = _floats(outputs(*(leaf.copy() for leaf in point)))
    if not examples:
        raise ValueError("the function has no float result to differentiate")
    weights = [_random_like(example, rng) for example in examples]

    def scalar(*leaves: RealArray) -> object:
        results = _floats(outputs(*[np.copy(leaf) for leaf in leaves]))
        return sum(np.sum(result * weight).real for result, weight in zip(results, weights, strict=True))

    return scalar


def _is_float(value: object) -> bool:
    return isinstance(value, (float, complex)) or (hasattr(value, "dtype") and value.dtype.kind in "fc")


def _floats(nest: object) -> list[Any]:
    return [leaf for leaf in nests.flatten(nest) if _is_float(leaf)]


def _with_floats(nest: object, arrays: list[RealArray]) -> Any:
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
