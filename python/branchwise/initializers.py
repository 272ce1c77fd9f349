"""Initializers as objects, for those that take arguments. One with a `seed` draws the same on every call."""

from __future__ import annotations

import contextlib

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise.base.dtypes import DType
from branchwise.configs.configurable import Configurable
from branchwise.layers import initializers
from branchwise.nn import seeds
from branchwise.nn.types import Array, Shape

__all__ = [
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Initializer",
    "Ones",
    "Orthogonal",
    "RandomNormal",
    "RandomUniform",
    "TruncatedNormal",
    "Zeros",
]


class Initializer(Configurable):
    """Subclass it, and return an array from `__call__(shape, dtype)`."""

    seed: int | None = None
    _name = ""  # Of the same initializer as a string.

    def __call__(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        """Return a new array, by default of float32."""
        with contextlib.ExitStack() as stack:
            if self.seed is not None:
                stack.enter_context(seeds.drawing_from(np.random.default_rng(self.seed)))
            wanted = np.dtype(np.float32 if dtype is None else dtype)
            return self._draw(tuple(shape), wanted).astype(wanted, copy=False)

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        if not self._name:
            raise NotImplementedError(f"{type(self).__name__} must define `__call__`")
        return initializers.draw(self._name, shape, dtype)


class Zeros(Initializer):
    """All zeros."""

    _name = "zeros"


class Ones(Initializer):
    """All ones."""

    _name = "ones"


class Constant(Initializer):
    """One number everywhere, or an array that broadcasts to the shape."""

    def __init__(self, value: ArrayLike = 0.0) -> None:
        self.value = value

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        return np.full(shape, self.value, dtype)


class RandomUniform(Initializer):
    """Uniform from `minval` to `maxval`."""

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        return seeds.generator().uniform(self.minval, self.maxval, shape)


class RandomNormal(Initializer):
    """Normal, with this mean and standard deviation."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        return seeds.generator().normal(self.mean, self.stddev, shape)


class TruncatedNormal(RandomNormal):
    """Normal, and drawn again wherever it is more than two deviations from the mean."""

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        return self.mean + initializers.truncated_normal(shape, dtype, self.stddev)


class Orthogonal(Initializer):
    """A random orthogonal matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: int | None = None) -> None:
        self.gain, self.seed = gain, seed

    def _draw(self, shape: Shape, dtype: DType) -> Array:
        return self.gain * initializers.draw("orthogonal", shape, dtype)


class _Scaled(Initializer):
    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed


class GlorotUniform(_Scaled):
    """Uniform, with a variance of 2 over the number of inputs and outputs."""

    _name = "glorot_uniform"


class GlorotNormal(_Scaled):
    """Truncated normal, with a variance of 2 over the number of inputs and outputs."""

    _name = "glorot_normal"


class HeUniform(_Scaled):
    """Uniform, with a variance of 2 over the number of inputs."""

    _name = "he_uniform"


class HeNormal(_Scaled):
    """Truncated normal, with a variance of 2 over the number of inputs."""

    _name = "he_normal"
