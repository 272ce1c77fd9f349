"""Inputs, and the layers that need no more than a few lines of NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise import regularizers
from branchwise.base.errors import FeedError
from branchwise.base.specs import TensorSpec
from branchwise.jit.inference import SymbolicTensor
from branchwise.layers import activations, initializers
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.initializers import Initializer
from branchwise.layers.naming import unique_name
from branchwise.nn import checks, functions, seeds
from branchwise.nn.types import Array, Flag, PartialShape
from branchwise.regularizers import RegularizerLike


def Input(  # noqa: N802
    shape: Sequence[int | None],
    batch_size: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> SymbolicTensor:
    """Declare a model's input. `shape` leaves out the batch axis, and `dtype` is float32 by default.

    Whatever is fed to it is checked, and cast if its values survive.
    """
    if not isinstance(shape, (tuple, list)):
        raise TypeError(f"an Input's shape is a tuple of sizes, such as (3,), not {shape!r}")
    dtype = np.float32 if dtype is None else dtype
    return SymbolicTensor(TensorSpec((batch_size, *shape), dtype, name or unique_name("InputLayer")))


def require_rank(layer: Layer, input_shape: PartialShape, *axes: str) -> None:
    """Raise unless a layer is being built for one array with these axes. `"..."` is any number of them."""
    is_array = isinstance(input_shape, (tuple, list)) and not any(
        isinstance(size, (tuple, list)) for size in input_shape
    )
    named = len(axes) - ("..." in axes)
    if not is_array or len(input_shape) < named or (len(input_shape) > named and "..." not in axes):
        raise ValueError(f"'{layer.name}' takes one array of shape ({', '.join(axes)}), not {input_shape}")


class Dense(Layer):
    """Computes `activation(inputs @ kernel + bias)` along the last axis."""

    supports_masking = True
    kernel_regularizer = bias_regularizer = None  # For the pickles of 0.1.0.

    def __init__(
        self,
        units: int,
        activation: activations.ActivationLike = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.units = checks.positive_integer(units, "units")
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.bias_initializer = initializers.checked(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "...", "features")
        self.kernel = self.add_weight(
            (input_shape[-1], self.units),
            self.kernel_initializer,
            name="kernel",
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                (self.units,), self.bias_initializer, name="bias", regularizer=self.bias_regularizer
            )

    def call(self, inputs: ArrayLike) -> Array:
        x, features = np.asarray(inputs, self.dtype), self.kernel.shape[0]
        message = "'{}' was built for {} features, but its input has the shape {}"
        checks.require(x.ndim and x.shape[-1] == features, ValueError, message, self.name, features, x.shape)
        outputs = x @ self.kernel
        return self.activation(outputs + self.bias if self.use_bias else outputs)


class Embedding(Layer):
    """Looks up one row for each id. Ids may have any integer dtype, or be whole floats.

    An id outside `[0, input_dim)` is an `IndexError`. With `mask_zero`, later layers skip the id 0.
    """

    embeddings_regularizer = None  # For the pickles of 0.1.0.

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Initializer = "uniform",
        mask_zero: bool = False,
        *,
        embeddings_regularizer: RegularizerLike = None,
        weights: ArrayLike | Sequence[ArrayLike] | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim = checks.positive_integer(input_dim, "input_dim")
        self.output_dim = checks.positive_integer(output_dim, "output_dim")
        self.embeddings_initializer = initializers.checked(embeddings_initializer)
        if mask_zero not in (False, True):
            raise TypeError(f"mask_zero must be True or False, not {mask_zero!r}. Pass regularizers by name.")
        self.mask_zero = mask_zero
        self.embeddings_regularizer = regularizers.get(embeddings_regularizer)
        if weights is not None:
            self.build()
            is_listed = isinstance(weights, (tuple, list)) and len(weights) == 1 and np.ndim(weights[0]) == 2
            self.embeddings.assign(weights[0] if is_listed else weights)  # type: ignore[index]
            self._arguments.kwargs.pop("weights", None)  # They are in the Variable now.

    def build(self, input_shape: PartialShape | None = None) -> None:
        if self.built:
            return
        shape = (self.input_dim, self.output_dim)
        self.embeddings = self.add_weight(
            shape, self.embeddings_initializer, name="embeddings", regularizer=self.embeddings_regularizer
        )

    def call(self, inputs: ArrayLike) -> Array:
        ids = np.asarray(inputs)
        if ids.dtype.kind == "f":
            self._require_exact(ids)
        rows: Array = self.embeddings[checks.as_indices(ids, self.input_dim, self.name, IndexError)]
        return rows

    def _require_exact(self, ids: Array) -> None:
        """Raise for a float so large that an earlier cast may have rounded another id to it."""
        limit = 2 ** (np.finfo(ids.dtype).nmant + 1)
        if self.input_dim > limit:
            message = (
                "'{}' got an id of {} or more as {}, which rounds such ids to other rows. Keep ids as "
                "integers, as with `Input(shape, dtype='int64')`."
            )
            checks.require(not (ids >= limit).any(), FeedError, message, self.name, limit, ids.dtype.name)

    def compute_mask(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Array | None:
        return np.asarray(inputs) != 0 if self.mask_zero else None


class LayerNormalization(Layer):
    """Gives each sample a mean of 0 and a variance of 1 along `axis`, then scales and shifts it."""

    supports_masking = True
    beta_regularizer = gamma_regularizer = None  # For the pickles of 0.1.0.

    def __init__(
        self,
        axis: int | Sequence[int] = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Initializer = "zeros",
        gamma_initializer: Initializer = "ones",
        beta_regularizer: RegularizerLike = None,
        gamma_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.axis = tuple(axis) if isinstance(axis, (tuple, list)) else (axis,)
        self.epsilon = epsilon
        self.center = center
        self.scale = scale
        self.beta_initializer = initializers.checked(beta_initializer)
        self.gamma_initializer = initializers.checked(gamma_initializer)
        self.beta_regularizer = regularizers.get(beta_regularizer)
        self.gamma_regularizer = regularizers.get(gamma_regularizer)

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "...", "features")
        rank = len(input_shape)
        axes = sorted(np.lib.array_utils.normalize_axis_tuple(self.axis, rank))
        self._axes = tuple(axis - rank for axis in axes)
        shape = [input_shape[axis] for axis in axes]
        self.gamma = self.beta = None
        if self.scale:
            self.gamma = self.add_weight(
                shape, self.gamma_initializer, name="gamma", regularizer=self.gamma_regularizer
            )
        if self.center:
            self.beta = self.add_weight(
                shape, self.beta_initializer, name="beta", regularizer=self.beta_regularizer
            )

    def call(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs, self.dtype)
        if self._axes == (-1,):
            return functions.layer_norm(x, self.gamma, self.beta, self.epsilon)
        last = tuple(range(-len(self._axes), 0))
        x = np.moveaxis(x, self._axes, last)
        rows = x.reshape((*x.shape[: last[0]], math.prod(x.shape[last[0] :])))
        gamma, beta = (None if weight is None else weight.ravel() for weight in (self.gamma, self.beta))
        return np.moveaxis(
            functions.layer_norm(rows, gamma, beta, self.epsilon).reshape(x.shape), last, self._axes
        )


class Dropout(Layer):
    """While `training`, zeroes each element with probability `rate`, and scales up the others to match.

    Along an axis on which `noise_shape` has 1, all elements share one draw. `None` there is the input's size.
    """

    supports_masking = True

    def __init__(
        self,
        rate: float,
        noise_shape: Sequence[int | None] | None = None,
        seed: int | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.rate = checks.fraction(rate, "rate")
        self.noise_shape = None if noise_shape is None else tuple(noise_shape)
        self._stream = seeds.RandomStream(seed)

    def call(self, inputs: ArrayLike, training: Flag = False) -> Array:
        x = np.asarray(inputs, self.dtype)
        if self.rate > 0 and training:
            is_kept = self._stream.uniform(self._draw_shape(x.shape)) >= self.rate
            x = np.where(is_kept, x * (1 / (1 - self.rate)), 0)
        return x

    def _draw_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.noise_shape is None:
            return shape
        sizes = enumerate(self.noise_shape, -len(self.noise_shape))
        return tuple(shape[axis] if size is None else size for axis, size in sizes)


class Flatten(Layer):
    """Merges all axes but the batch axis."""

    def call(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs)
        return x.reshape((x.shape[0], math.prod(x.shape[1:])))


class Activation(Layer):
    """Applies a function, or the one of this name."""

    supports_masking = True

    def __init__(self, activation: activations.ActivationLike, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: ArrayLike) -> Array:
        return self.activation(np.asarray(inputs, self.dtype))


class ReLU(Layer):
    """Is `x` from `threshold` up to `max_value`, and `negative_slope * (x - threshold)` below."""

    supports_masking = True

    def __init__(
        self,
        max_value: float | None = None,
        negative_slope: float = 0.0,
        threshold: float = 0.0,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if min(max_value or 0, negative_slope, threshold) < 0:
            raise ValueError("max_value, negative_slope and threshold must be at least 0")
        self.max_value = None if max_value is None else float(max_value)
        self.negative_slope = float(negative_slope)
        self.threshold = float(threshold)

    def call(self, inputs: ArrayLike) -> Array:
        x = np.asarray(inputs, self.dtype)
        if self.negative_slope or self.threshold:
            below = self.negative_slope * (x - self.threshold) if self.negative_slope else 0
            x = np.where(x <= self.threshold, below, x)
        else:
            x = functions.relu(x)
        return x if self.max_value is None else np.where(x >= self.max_value, self.max_value, x)


class LeakyReLU(Layer):
    """Is `x` above 0, and `negative_slope * x` below."""

    supports_masking = True

    def __init__(self, negative_slope: float = 0.3, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        if not negative_slope >= 0:
            raise ValueError(f"negative_slope must be at least 0, not {negative_slope!r}")
        self.negative_slope = float(negative_slope)

    def call(self, inputs: ArrayLike) -> Array:
        return activations._leaky_relu(np.asarray(inputs, self.dtype), self.negative_slope)


class Softmax(Layer):
    """Applies `softmax` along an axis. Where `mask`, which broadcasts to the inputs, is false, it gives 0."""

    supports_masking = True

    def __init__(self, axis: int = -1, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.axis = operator.index(axis)

    def call(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        x = np.asarray(inputs, self.dtype)
        if mask is None:
            return functions.softmax(x, self.axis)
        return np.where(mask, functions.softmax(np.where(mask, x, np.finfo(self.dtype).min), self.axis), 0)


class Masking(Layer):
    """Makes later layers skip the steps whose features all equal `mask_value`, and sets those to 0."""

    def __init__(self, mask_value: float = 0.0, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.mask_value = float(mask_value)

    def call(self, inputs: ArrayLike) -> Array:
        return np.where(self.compute_mask(inputs)[..., None], np.asarray(inputs, self.dtype), 0)

    def compute_mask(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Array:
        counts: Array = (np.asarray(inputs, self.dtype) != self.mask_value).any(axis=-1)
        return counts
