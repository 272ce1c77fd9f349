"""The greatest or the mean element of each window, or of each whole image or sequence."""

from __future__ import annotations

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.base import LayerOptions
from branchwise.layers.convolution import SpatialLayer
from branchwise.nn import images
from branchwise.nn.images import Sizes
from branchwise.nn.types import Array


class _Pooling(SpatialLayer):
    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: str = "valid",
        data_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.pool_size = images.sizes_for(self.rank, pool_size, "pool_size")
        self.strides = self.pool_size if strides is None else images.sizes_for(self.rank, strides, "strides")
        self.padding = images.padding_name(padding)


class _MaxPooling(_Pooling):
    def call(self, inputs: ArrayLike) -> Array:
        return images.max_pool(
            self._checked(inputs), self.pool_size, self.strides, self.padding, self.data_format
        )


class _AveragePooling(_Pooling):
    def call(self, inputs: ArrayLike) -> Array:
        return images.average_pool(
            self._checked(inputs), self.pool_size, self.strides, self.padding, self.data_format
        )


class MaxPooling1D(_MaxPooling):
    """Takes the maximum of each window of steps. `strides` is `pool_size` by default."""

    rank = 1


class MaxPooling2D(_MaxPooling):
    """Takes the maximum of each window of pixels. `strides` is `pool_size` by default."""

    rank = 2


class AveragePooling1D(_AveragePooling):
    """Takes the mean of each window of steps, in which padding does not count."""

    rank = 1


class AveragePooling2D(_AveragePooling):
    """Takes the mean of each window of pixels, in which padding does not count."""

    rank = 2


class _GlobalPooling(SpatialLayer):
    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.keepdims = keepdims


class _GlobalMaxPooling(_GlobalPooling):
    def call(self, inputs: ArrayLike) -> Array:
        greatest: Array = self._checked(inputs).max(axis=self._spatial_axes, keepdims=self.keepdims)
        return greatest


class GlobalMaxPooling1D(_GlobalMaxPooling):
    """Takes the maximum over all steps, masked or not."""

    rank = 1


class GlobalMaxPooling2D(_GlobalMaxPooling):
    """Takes the maximum over all pixels."""

    rank = 2


class GlobalAveragePooling1D(_GlobalPooling):
    """Averages over the steps that the mask lets through. A sample without any gives zeros."""

    rank = 1

    def call(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        x, axis = self._checked(inputs), self._spatial_axes
        if mask is None:
            mean: Array = x.mean(axis=axis, keepdims=self.keepdims)
            return mean
        counts = np.expand_dims(np.asarray(mask, bool), self._channel_axis)
        total = np.where(counts, x, 0).sum(axis=axis, keepdims=self.keepdims)
        masked_mean: Array = total / np.maximum(
            counts.sum(axis=axis, dtype=self.dtype, keepdims=self.keepdims), 1
        )
        return masked_mean


class GlobalAveragePooling2D(_GlobalPooling):
    """Averages over all pixels."""

    rank = 2

    def call(self, inputs: ArrayLike) -> Array:
        mean: Array = self._checked(inputs).mean(axis=self._spatial_axes, keepdims=self.keepdims)
        return mean
