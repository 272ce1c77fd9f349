"""Convolution and pooling along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import activations, initializers
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import require_rank
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks
from branchwise.nn.types import Array, PartialShape

_STEP_AXES = {"channels_last": 1, "channels_first": 2}


def _one_size(value: int | Sequence[int], name: str) -> int:
    is_wrapped = isinstance(value, (tuple, list)) and len(value) == 1
    return checks.positive_integer(value[0] if is_wrapped else value, name)  # type: ignore[index]


class Conv1D(Layer):
    """Slides a kernel of shape `(kernel_size, channels / groups, filters)` along `(batch, steps, channels)`.

    `padding` is `"valid"` (none), `"same"` (zeros on both sides) or `"causal"` (zeros before).
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        strides: int | Sequence[int] = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: int | Sequence[int] = 1,
        groups: int = 1,
        activation: activations.ActivationLike = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        checks.look_up(padding, dict.fromkeys(("valid", "same", "causal")), "padding")
        self.filters = checks.positive_integer(filters, "filters")
        self.kernel_size = _one_size(kernel_size, "kernel_size")
        self.strides = _one_size(strides, "strides")
        self.padding = padding
        self.dilation_rate = _one_size(dilation_rate, "dilation_rate")
        self.groups = checks.positive_integer(groups, "groups")
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.bias_initializer = initializers.checked(bias_initializer)
        self._step_axis = checks.look_up(data_format or "channels_last", _STEP_AXES, "data_format")

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "steps", "channels")
        channels = input_shape[3 - self._step_axis]
        if channels is None or channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"'{self.name}' cannot split {channels} channels and {self.filters} filters "
                f"into {self.groups} groups"
            )
        shape = (self.kernel_size, channels // self.groups, self.filters)
        self.kernel = self.add_weight(shape, self.kernel_initializer, name="kernel")
        if self.use_bias:
            self.bias = self.add_weight((self.filters,), self.bias_initializer, name="bias")

    def _padded(self, x: Array, reach: int) -> Array:
        if self.padding == "valid":
            return x
        if self.padding == "causal":
            return np.pad(x, ((0, 0), (reach - 1, 0), (0, 0)))
        total = max(reach - 1 - (x.shape[1] - 1) % self.strides, 0)
        return np.pad(x, ((0, 0), (total // 2, total - total // 2), (0, 0)))

    def call(self, inputs: ArrayLike) -> Array:
        size, width, filters = self.kernel.shape
        reach = (size - 1) * self.dilation_rate + 1
        x = np.asarray(inputs, self.dtype).swapaxes(1, self._step_axis)
        checks.require_shape(x.shape[2:], (width * self.groups,), f"each step of '{self.name}'")
        x = self._padded(x, reach)
        starts = x.shape[1] - reach + 1
        checks.require(starts > 0, ValueError, "'{}' needs {} steps, not {}", self.name, reach, x.shape[1])

        # With each window laid out as one row, the convolution is a matrix product.
        offsets = range(0, reach, self.dilation_rate)
        windows = np.stack([x[:, offset : offset + starts : self.strides] for offset in offsets], axis=2)
        batch, steps = windows.shape[:2]
        if self.groups == 1:
            rows = windows.reshape((batch, steps, size * width))
            outputs = rows @ self.kernel.reshape((size * width, filters))
        else:
            rows = windows.reshape((batch, steps, size, self.groups, width))
            grouped = self.kernel.reshape((size, width, self.groups, filters // self.groups))
            outputs = np.einsum("bskgc,kcgf->bsgf", rows, grouped).reshape((batch, steps, filters))
        return self.activation(
            (outputs + self.bias if self.use_bias else outputs).swapaxes(1, self._step_axis)
        )


class GlobalAveragePooling1D(Layer):
    """Averages over the steps that the mask lets through. A sample without any gives zeros."""

    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.keepdims = keepdims
        self._step_axis = checks.look_up(data_format or "channels_last", _STEP_AXES, "data_format")

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "steps", "channels")

    def call(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        x, axis = np.asarray(inputs, self.dtype), self._step_axis
        if mask is None:
            mean: Array = x.mean(axis=axis, keepdims=self.keepdims)
            return mean
        counts = np.expand_dims(np.asarray(mask, bool), 3 - axis)
        total = np.where(counts, x, 0).sum(axis=axis, keepdims=self.keepdims)
        masked_mean: Array = total / np.maximum(
            counts.sum(axis=axis, dtype=self.dtype, keepdims=self.keepdims), 1
        )
        return masked_mean
