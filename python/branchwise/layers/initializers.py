"""The initializers that have names. Each takes a shape and a dtype, and returns a new array."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.dtypes import DType
from branchwise.nn import checks, seeds
from branchwise.nn.types import Array, Shape

Initializer = str | Callable[[Shape, DType], ArrayLike]
_Draw = Callable[[Shape, DType], Array]

_TRUNCATED_DEVIATION = 0.87962566103423978  # Of a standard normal that is cut off at -2 and 2.
_ELEMENTS_PER_WEIGHT = 1 << 16  # What it costs to make even the smallest.
_SPARE_ELEMENTS = 1 << 26  # For new heads, and for what a subclass adds.


def _uniform(shape: Shape, dtype: DType, limit: float = 0.05) -> Array:
    return seeds.generator().uniform(-limit, limit, shape).astype(dtype)


def _normal(shape: Shape, dtype: DType) -> Array:
    return seeds.generator().normal(0, 0.05, shape).astype(dtype)


def truncated_normal(shape: Shape, dtype: DType, deviation: float = 0.05) -> Array:
    """Draw from a normal distribution, again wherever a value is beyond two deviations."""
    values = seeds.generator().standard_normal(math.prod(shape))
    while (outside := np.flatnonzero(np.abs(values) > 2)).size:
        values[outside] = seeds.generator().standard_normal(outside.size)
    return (values * deviation).reshape(shape).astype(dtype)


def _scaled(gain: float, *, averages_fans: bool, is_uniform: bool) -> _Draw:
    """Return an initializer whose variance is `gain` over the number of inputs, or of inputs and outputs."""

    def initialize(shape: Shape, dtype: DType) -> Array:
        *window, inputs, outputs = shape if len(shape) > 1 else (math.prod(shape),) * 2
        fan = math.prod(window) * ((inputs + outputs) / 2 if averages_fans else inputs)
        deviation = math.sqrt(gain / max(fan, 1))
        if is_uniform:
            return _uniform(shape, dtype, math.sqrt(3) * deviation)
        return truncated_normal(shape, dtype, deviation / _TRUNCATED_DEVIATION)

    return initialize


def _orthogonal(shape: Shape, dtype: DType) -> Array:
    if len(shape) < 2:
        raise ValueError(f"an orthogonal weight needs two axes, and this has the shape {shape}")
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = np.linalg.qr(seeds.generator().standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diagonal(r))  # Without this, the distribution is not uniform.
    return (q.T if rows < columns else q).reshape(shape).astype(dtype, order="C")


_BY_NAME: dict[str, _Draw] = {
    "zeros": np.zeros,
    "ones": np.ones,
    "uniform": _uniform,
    "random_uniform": _uniform,
    "random_normal": _normal,
    "truncated_normal": truncated_normal,
    "glorot_uniform": _scaled(1, averages_fans=True, is_uniform=True),
    "glorot_normal": _scaled(1, averages_fans=True, is_uniform=False),
    "he_uniform": _scaled(2, averages_fans=False, is_uniform=True),
    "he_normal": _scaled(2, averages_fans=False, is_uniform=False),
    "lecun_uniform": _scaled(1, averages_fans=False, is_uniform=True),
    "lecun_normal": _scaled(1, averages_fans=False, is_uniform=False),
    "orthogonal": _orthogonal,
}


def checked(initializer: Initializer) -> Initializer:
    """Return an `initializer` argument, so that a wrong name fails before the first call."""
    if isinstance(initializer, type):  # As in Keras, a class stands for an object with its defaults.
        initializer = initializer()
    if not callable(initializer):
        checks.look_up(initializer, _BY_NAME, "initializer")
    return initializer


class _Mode(threading.local):
    is_blank = False
    allowance = math.inf  # Of elements, for the weights that are still to be made.


_mode = _Mode()


@contextlib.contextmanager
def blank() -> Iterator[None]:
    """Give zeros, which take neither time nor memory, to the weights that this thread makes meanwhile."""
    before, _mode.is_blank = _mode.is_blank, True
    try:
        yield
    finally:
        _mode.is_blank = before


@contextlib.contextmanager
def bounded_by(stored: Iterable[Shape]) -> Iterator[None]:
    """Refuse to make far more weights than a file with tensors of these shapes can fill."""
    before, _mode.allowance = _mode.allowance, 2 * sum(map(_cost, stored)) + _SPARE_ELEMENTS
    try:
        yield
    finally:
        _mode.allowance = before


def _cost(shape: Shape) -> int:
    return abs(math.prod(shape)) + _ELEMENTS_PER_WEIGHT


def draw(initializer: Initializer, shape: Shape, dtype: DType) -> Array:
    """Return a C-contiguous array to which nothing else refers."""
    _mode.allowance -= min(_cost(shape), 1 << 63)
    if _mode.allowance < 0:
        raise ValueError(
            f"the model's settings ask for far more weights than its file holds, the last of shape {shape}"
        )
    if _mode.is_blank:
        return np.zeros(shape, dtype)
    if not callable(initializer):
        return checks.look_up(initializer, _BY_NAME, "initializer")(shape, dtype)
    values = np.array(initializer(shape, dtype), dtype, order="C")
    checks.require_shape(values.shape, shape, "the initializer's result")
    return values
