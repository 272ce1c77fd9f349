"""Layers that bring their inputs to a scale."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import require_rank
from branchwise.nn import checks
from branchwise.nn.types import Array, PartialShape


def _axes_of(axis: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Return the axes in rising order, counted from the end."""
    axes = np.lib.array_utils.normalize_axis_tuple(() if axis is None else axis, rank)
    return tuple(sorted(each - rank for each in axes))


def _along(values: ArrayLike, axes: tuple[int, ...]) -> Array:
    """Return an array with one axis for each of `axes`, so that it broadcasts along the others."""
    others = tuple(axis for axis in range(min(axes, default=0), 0) if axis not in axes)
    return np.expand_dims(values, others)


class RMSNormalization(Layer):
    """Divides each sample by the root of its mean square along `axis`, and scales it by a weight."""

    supports_masking = True

    def __init__(
        self, axis: int | Sequence[int] = -1, epsilon: float = 1e-6, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.axis = tuple(axis) if isinstance(axis, Sequence) else (axis,)
        self.epsilon = float(epsilon)

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "...", "features")
        self._axes = _axes_of(self.axis, len(input_shape))
        self.scale = self.add_weight([input_shape[axis] for axis in self._axes], "ones", name="scale")

    def call(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs, self.dtype)
        sizes = tuple(x.shape[axis] for axis in self._axes)
        checks.require_shape(sizes, self.scale.shape, f"the normalised part of the input of '{self.name}'")
        mean_square = (x * x).mean(axis=self._axes, keepdims=True)
        outputs: Array = x * (1 / np.sqrt(mean_square + self.epsilon)) * _along(self.scale, self._axes)
        return outputs


class Rescaling(Layer):
    """Computes `inputs * scale + offset`, as floats."""

    supports_masking = True

    def __init__(self, scale: ArrayLike, offset: ArrayLike = 0.0, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.offset = offset

    def call(self, inputs: ArrayLike) -> Array:
        scale, offset = np.asarray(self.scale, self.dtype), np.asarray(self.offset, self.dtype)
        outputs: Array = np.asarray(inputs, self.dtype) * scale + offset
        return outputs


class Normalization(Layer):
    """Gives each feature along `axis` a mean of 0 and a variance of 1, by fixed statistics.

    Give `mean` and `variance`, or call `adapt`. With `invert`, it undoes that.
    """

    supports_masking = True

    def __init__(
        self,
        axis: int | Sequence[int] | None = -1,
        mean: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        invert: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if (mean is None) != (variance is None):
            raise ValueError("give both mean and variance, or neither")
        self.axis = axis
        self.invert = invert
        self._given = None if mean is None else (np.array(mean, self.dtype), np.array(variance, self.dtype))

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "...")
        self._axes = _axes_of(self.axis, len(input_shape))
        shape = [input_shape[axis] for axis in self._axes]
        if self._given is None:
            self._mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
            self._variance = self.add_weight(shape, "ones", trainable=False, name="variance")
            self._count = self.add_weight((), dtype=np.int64, trainable=False, name="count")

    def _statistic(self, position: int) -> Array:
        if self._given is None:
            return _along(self._variance if position else self._mean, self._axes)
        given = self._given[position]
        return _along(given, self._axes) if given.ndim == len(self._axes) else given

    @property
    def mean(self) -> Array:
        """The means, in a shape that broadcasts to the inputs."""
        return self._statistic(0)

    @property
    def variance(self) -> Array:
        """The variances, likewise."""
        return self._statistic(1)

    def adapt(self, data: ArrayLike | Iterable[ArrayLike]) -> None:
        """Take the statistics from an array, or from a dataset of batches."""
        if self._given is not None:
            raise ValueError(f"'{self.name}' was given its mean and variance, and so cannot adapt")
        count, mean, squares = 0, np.zeros(()), np.zeros(())
        batches: Iterable[ArrayLike] = data if hasattr(data, "cardinality") else [data]  # type: ignore[assignment,list-item]
        for batch in batches:
            if isinstance(batch, (tuple, dict)):
                raise ValueError("adapt takes the inputs alone: use `dataset.map(lambda x, y: x)`")
            x = np.asarray(batch, np.float64)
            if not self.built:
                self.build(x.shape)
            others = tuple(axis for axis in range(-x.ndim, 0) if axis not in self._axes)
            if new := x.size // max(self._mean.size, 1):
                shift = x.mean(axis=others) - mean
                squares = squares + new * x.var(axis=others) + shift**2 * (count * new / (count + new))
                mean, count = mean + shift * (new / (count + new)), count + new
        if not count:
            raise ValueError("adapt got no data")
        self.set_weights([mean, squares / count, count])

    def call(self, inputs: ArrayLike) -> Array:
        x, deviation = np.asarray(inputs, self.dtype), np.maximum(np.sqrt(self.variance), 1e-7)
        outputs: Array = self.mean + x * deviation if self.invert else (x - self.mean) / deviation
        return outputs
