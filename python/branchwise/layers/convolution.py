"""Convolutions along one or two axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise import regularizers
from branchwise.jit.variable import Variable
from branchwise.layers import activations, initializers
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import require_rank
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks, images
from branchwise.nn.images import Sizes
from branchwise.nn.types import Array, PartialShape, Shape
from branchwise.regularizers import RegularizerLike


class SpatialLayer(Layer):
    """A layer for a batch with channels and `rank` spatial axes."""

    rank: ClassVar[int]

    def __init__(self, data_format: str | None, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.data_format = images.format_name(data_format)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_step_axis" in state:  # In the pickles of 0.1.0.
            state["data_format"] = "channels_last" if state.pop("_step_axis") == 1 else "channels_first"
        super().__setstate__(state)

    @property
    def _channel_axis(self) -> int:
        return self.rank + 1 if self.data_format == "channels_last" else 1

    @property
    def _spatial_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(1, self.rank + 2) if axis != self._channel_axis)

    def build(self, input_shape: PartialShape) -> None:
        axes = ["batch", "steps"] if self.rank == 1 else ["batch", "height", "width"]
        axes.insert(self._channel_axis, "channels")
        require_rank(self, input_shape, *axes)

    def _checked(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs, self.dtype)
        message = "'{}' takes {} axes, but its input has the shape {}"
        checks.require(x.ndim == self.rank + 2, ValueError, message, self.name, self.rank + 2, x.shape)
        return x


class _Convolution(SpatialLayer):
    """A kernel, a bias and an activation."""

    kernel: Variable
    bias: Variable | None = None

    def _set_window(self, kernel_size: Sizes, strides: Sizes, padding: str, dilation_rate: Sizes) -> None:
        self.kernel_size = images.sizes_for(self.rank, kernel_size, "kernel_size")
        self.strides = images.sizes_for(self.rank, strides, "strides")
        self.padding = images.padding_name(padding, *(["causal"] if self.rank == 1 else []))
        self.dilation_rate = images.sizes_for(self.rank, dilation_rate, "dilation_rate")

    def _set_output(
        self,
        activation: activations.ActivationLike,
        use_bias: bool,
        initializer: Initializer,
        regularizer: RegularizerLike,
    ) -> None:
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self.bias_initializer = initializers.checked(initializer)
        self.bias_regularizer = regularizers.get(regularizer)

    def build(self, input_shape: PartialShape) -> None:
        super().build(input_shape)
        channels = input_shape[self._channel_axis]
        if channels is None:
            raise ValueError(f"'{self.name}' needs a fixed number of channels, not the shape {input_shape}")
        filters = self._make_kernel(channels)
        if self.use_bias:
            self.bias = self.add_weight(
                (filters,), self.bias_initializer, name="bias", regularizer=self.bias_regularizer
            )

    def _make_kernel(self, channels: int) -> int:
        """Make the kernel, and return the number of filters."""
        raise NotImplementedError

    def _add_kernel(self, shape: Shape, initializer: Initializer, regularizer: RegularizerLike) -> None:
        self.kernel = self.add_weight(
            (*self.kernel_size, *shape), initializer, name="kernel", regularizer=regularizer
        )

    def _with_channels(self, inputs: ArrayLike, channels: int) -> Array:
        x = self._checked(inputs)
        message = "'{}' was built for {} channels, but its input has the shape {}"
        checks.require(
            x.shape[self._channel_axis] == channels, ValueError, message, self.name, channels, x.shape
        )
        return x

    def _activated(self, outputs: Array) -> Array:
        if self.bias is None:
            return self.activation(outputs)
        if self.data_format == "channels_last":
            return self.activation(outputs + self.bias)
        return self.activation(np.moveaxis(np.moveaxis(outputs, 1, -1) + self.bias, -1, 1))


class _Conv(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        groups: int = 1,
        activation: activations.ActivationLike = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._set_window(kernel_size, strides, padding, dilation_rate)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer)
        self.filters = checks.positive_integer(filters, "filters")
        self.groups = checks.positive_integer(groups, "groups")
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)

    def _make_kernel(self, channels: int) -> int:
        if channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"'{self.name}' cannot split {channels} channels and {self.filters} filters "
                f"into {self.groups} groups"
            )
        self._add_kernel(
            (channels // self.groups, self.filters), self.kernel_initializer, self.kernel_regularizer
        )
        return self.filters

    def convolution_op(self, inputs: ArrayLike, kernel: ArrayLike) -> Array:
        """Return the convolution alone. A subclass may replace it, or call it with a kernel of its own."""
        padding: images.Padding = self.padding
        if padding == "causal":
            padding = [((self.kernel_size[0] - 1) * self.dilation_rate[0], 0)]
        return images.conv(inputs, kernel, self.strides, padding, self.data_format, self.dilation_rate)

    def call(self, inputs: ArrayLike) -> Array:
        x = self._with_channels(inputs, self.kernel.shape[-2] * self.groups)
        return self._activated(self.convolution_op(x, self.kernel))


class Conv1D(_Conv):
    """Slides a kernel of shape `(kernel_size, channels / groups, filters)` along `(batch, steps, channels)`.

    `padding` is `"valid"` (none), `"same"` (zeros on both sides) or `"causal"` (zeros before).
    """

    rank = 1

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The pickles of 0.1.0 have integers, and no regularizers.
        sizes = {
            name: images.sizes_for(1, state[name], name)
            for name in ("kernel_size", "strides", "dilation_rate")
        }
        super().__setstate__({"kernel_regularizer": None, "bias_regularizer": None} | state | sizes)


class Conv2D(_Conv):
    """Slides a kernel `(*kernel_size, channels / groups, filters)` over `(batch, height, width, channels)`.

    `padding` is `"valid"` (none) or `"same"` (zeros around, of which an odd row or column comes last).
    """

    rank = 2


class DepthwiseConv2D(_Convolution):
    """Filters each channel alone, by a kernel of shape `(*kernel_size, channels, depth_multiplier)`."""

    rank = 2

    def __init__(
        self,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        activation: activations.ActivationLike = None,
        use_bias: bool = True,
        depthwise_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        depthwise_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._set_window(kernel_size, strides, padding, dilation_rate)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer)
        self.depth_multiplier = checks.positive_integer(depth_multiplier, "depth_multiplier")
        self.depthwise_initializer = initializers.checked(depthwise_initializer)
        self.depthwise_regularizer = regularizers.get(depthwise_regularizer)

    def _make_kernel(self, channels: int) -> int:
        self._add_kernel(
            (channels, self.depth_multiplier), self.depthwise_initializer, self.depthwise_regularizer
        )
        return channels * self.depth_multiplier

    def call(self, inputs: ArrayLike) -> Array:
        x = self._with_channels(inputs, self.kernel.shape[-2])
        return self._activated(
            images.depthwise_conv(
                x, self.kernel, self.strides, self.padding, self.data_format, self.dilation_rate
            )
        )


class Conv2DTranspose(_Convolution):
    """The transpose of `Conv2D`, with a kernel of shape `(*kernel_size, filters, channels)`.

    With `padding="same"`, and no `output_padding`, the height and the width are multiplied by the strides.
    """

    rank = 2

    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        output_padding: Sizes | None = None,
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        activation: activations.ActivationLike = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self._set_window(kernel_size, strides, padding, dilation_rate)
        self._set_output(activation, use_bias, bias_initializer, bias_regularizer)
        self.filters = checks.positive_integer(filters, "filters")
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.output_padding = None
        if output_padding is not None:
            self.output_padding = images.sizes_for(self.rank, output_padding, "output_padding", least=0)
            if any(extra >= stride for extra, stride in zip(self.output_padding, self.strides, strict=True)):
                raise ValueError(f"output_padding, {output_padding}, must be less than strides, {strides}")

    def _make_kernel(self, channels: int) -> int:
        self._add_kernel((self.filters, channels), self.kernel_initializer, self.kernel_regularizer)
        return self.filters

    def call(self, inputs: ArrayLike) -> Array:
        x = self._with_channels(inputs, self.kernel.shape[-1])
        return self._activated(
            images.conv_transpose(
                x,
                self.kernel,
                self.strides,
                self.padding,
                self.output_padding,
                self.data_format,
                self.dilation_rate,
            )
        )


class ZeroPadding2D(SpatialLayer):
    """Puts zeros around images.

    `padding` is a number, `(rows, columns)` or `((top, bottom), (left, right))`.
    """

    rank = 2

    def __init__(
        self,
        padding: int | Sequence[Sizes] = (1, 1),
        data_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.padding = images.margins_for(self.rank, padding)

    def call(self, inputs: ArrayLike) -> Array:
        margins = [(0, 0), *self.padding]
        margins.insert(self._channel_axis, (0, 0))
        return np.pad(self._checked(inputs), margins)
