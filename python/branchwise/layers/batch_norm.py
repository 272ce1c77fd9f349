"""Batch normalisation."""

from __future__ import annotations

import operator
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise import regularizers
from branchwise.layers import initializers
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import require_rank
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag, PartialShape
from branchwise.regularizers import RegularizerLike
from branchwise.transforms.custom import stop_gradient


class BatchNormalization(Layer):
    """Gives each feature along `axis` a mean of 0 and a variance of 1, then scales and shifts it.

    While `training` it uses the statistics of the batch, masked steps aside, and moves `moving_mean` and
    `moving_variance` towards them. Otherwise, and always if it is not `trainable`, it uses those two.
    """

    supports_masking = True

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Initializer = "zeros",
        gamma_initializer: Initializer = "ones",
        moving_mean_initializer: Initializer = "zeros",
        moving_variance_initializer: Initializer = "ones",
        beta_regularizer: RegularizerLike = None,
        gamma_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, not {momentum!r}")
        self.axis = operator.index(axis)
        self.momentum = float(momentum)
        self.epsilon = float(epsilon)
        self.center = center
        self.scale = scale
        self.beta_initializer = initializers.checked(beta_initializer)
        self.gamma_initializer = initializers.checked(gamma_initializer)
        self.moving_mean_initializer = initializers.checked(moving_mean_initializer)
        self.moving_variance_initializer = initializers.checked(moving_variance_initializer)
        self.beta_regularizer = regularizers.get(beta_regularizer)
        self.gamma_regularizer = regularizers.get(gamma_regularizer)

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "...", "features")
        shape = (input_shape[np.lib.array_utils.normalize_axis_index(self.axis, len(input_shape))],)
        self.gamma = self.beta = None
        if self.scale:
            self.gamma = self.add_weight(
                shape, self.gamma_initializer, name="gamma", regularizer=self.gamma_regularizer
            )
        if self.center:
            self.beta = self.add_weight(
                shape, self.beta_initializer, name="beta", regularizer=self.beta_regularizer
            )
        self.moving_mean = self.add_weight(
            shape, self.moving_mean_initializer, trainable=False, name="moving_mean"
        )
        self.moving_variance = self.add_weight(
            shape, self.moving_variance_initializer, trainable=False, name="moving_variance"
        )

    def call(self, inputs: ArrayLike, training: Flag = False, mask: ArrayLike | None = None) -> Array:
        given, features = np.asarray(inputs, self.dtype), self.moving_mean.shape[0]
        x = _moved(given, self.axis, -1)
        message = "'{}' was built for {} features, but its input has the shape {}"
        checks.require(x.shape[-1] == features, ValueError, message, self.name, features, given.shape)
        if not (self.trainable and training):
            return self._normalized(x, np.asarray(self.moving_mean), np.asarray(self.moving_variance))
        mean, variance = _moments(x) if mask is None else _masked_moments(x, np.asarray(mask, bool))
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + stop_gradient(value) * (1 - self.momentum))
        return self._normalized(x, mean, variance)

    def _normalized(self, x: Array, mean: Array, variance: Array) -> Array:
        gain = (1 if self.gamma is None else self.gamma) / np.sqrt(variance + self.epsilon)
        outputs = (x - mean) * gain
        return _moved(outputs if self.beta is None else outputs + self.beta, -1, self.axis)


def _moved(x: Array, source: int, destination: int) -> Array:
    return x if (source - destination) % x.ndim == 0 else np.moveaxis(x, source, destination)


def _moments(x: Array) -> tuple[Array, Array]:
    axes = tuple(range(x.ndim - 1))
    mean = x.mean(axis=axes)
    return mean, np.square(x - mean).mean(axis=axes)


def _masked_moments(x: Array, mask: Array) -> tuple[Array, Array]:
    checks.require_shape(np.shape(mask), (None,) * (x.ndim - 1), "the mask of a BatchNormalization")
    axes, counts = tuple(range(x.ndim - 1)), np.broadcast_to(mask, x.shape[:-1])[..., None]
    count = np.maximum(counts.sum(dtype=x.dtype), 1)
    mean = np.where(counts, x, 0).sum(axis=axes) / count
    return mean, np.square(np.where(counts, x - mean, 0)).sum(axis=axes) / count
