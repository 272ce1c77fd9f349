"""Layers that only move or repeat elements. They keep the batch axis and the dtype, and drop any mask."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import require_rank
from branchwise.nn import checks, images
from branchwise.nn.types import Array, PartialShape


class Reshape(Layer):
    """Gives each sample this shape, in which one size may be -1."""

    def __init__(self, target_shape: Sequence[int], **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.target_shape = tuple(map(operator.index, target_shape))
        if self.target_shape.count(-1) > 1 or min(self.target_shape, default=0) < -1:
            raise ValueError(f"target_shape has sizes, and at most one -1, unlike {self.target_shape}")

    def call(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs)
        # The sample's own size decides, so that an empty batch is no special case.
        size, known = math.prod(x.shape[1:]), abs(math.prod(self.target_shape))
        fits = size % max(known, 1) == 0 if -1 in self.target_shape else size == known
        message = "'{}' cannot give samples of shape {} the shape {}"
        checks.require(fits, ValueError, message, self.name, x.shape[1:], self.target_shape)
        return x.reshape((len(x), *(size // known if each < 0 else each for each in self.target_shape)))


class Permute(Layer):
    """Reorders the axes after the batch axis, which `dims` numbers from 1."""

    def __init__(self, dims: Sequence[int], **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.dims = tuple(dims)
        if sorted(self.dims) != list(range(1, len(self.dims) + 1)):
            raise ValueError(f"dims must have each of the axes from 1 on once, unlike {self.dims}")

    def call(self, inputs: ArrayLike) -> Array:
        return np.transpose(inputs, (0, *self.dims))


class RepeatVector(Layer):
    """Turns `(batch, features)` into `(batch, n, features)`."""

    def __init__(self, n: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.n = checks.positive_integer(n, "n")

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "features")

    def call(self, inputs: ArrayLike) -> Array:
        return np.repeat(np.asarray(inputs)[:, None], self.n, axis=1)


class UpSampling1D(Layer):
    """Repeats each step of `(batch, steps, features)` `size` times."""

    def __init__(self, size: int = 2, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.size = checks.positive_integer(size, "size")

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "steps", "features")

    def call(self, inputs: ArrayLike) -> Array:
        return _repeated(np.asarray(inputs), 1, self.size)


def _repeated(x: Array, axis: int, times: int) -> Array:
    return _interleaved([x] * times, axis)


def _interleaved(arrays: list[Array], axis: int) -> Array:
    shape = arrays[0].shape
    return np.stack(arrays, axis + 1).reshape((*shape[:axis], shape[axis] * len(arrays), *shape[axis + 1 :]))


def _interpolated(x: Array, axis: int, times: int) -> Array:
    """Enlarge an axis linearly. A pixel's value lies at its centre, and the edges go on unchanged."""
    positions = np.arange(x.shape[axis])
    before = np.take(x, np.maximum(positions - 1, 0), axis)
    after = np.take(x, np.minimum(positions + 1, x.shape[axis] - 1), axis)
    offsets = [(part + 0.5) / times - 0.5 for part in range(times)]
    return _interleaved(
        [x + ((after if offset > 0 else before) - x) * abs(offset) for offset in offsets], axis
    )


class UpSampling2D(Layer):
    """Enlarges images by `size`, in height and width. `interpolation` is `"nearest"` or `"bilinear"`."""

    def __init__(
        self,
        size: int | Sequence[int] = (2, 2),
        data_format: str | None = None,
        interpolation: str = "nearest",
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.size = images.sizes_for(2, size, "size")
        self.data_format = images.format_name(data_format)
        self.interpolation = interpolation
        checks.look_up(interpolation, dict.fromkeys(("nearest", "bilinear")), "interpolation")

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "height", "width", "channels")

    def call(self, inputs: ArrayLike) -> Array:
        is_nearest = self.interpolation == "nearest"
        x = np.asarray(inputs) if is_nearest else np.asarray(inputs, self.dtype)
        for axis, times in enumerate(self.size, 1 if self.data_format == "channels_last" else 2):
            x = _repeated(x, axis, times) if is_nearest else _interpolated(x, axis, times)
        return x
