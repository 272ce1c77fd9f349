"""The activations that have names."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from branchwise.nn import checks, functions
from branchwise.nn.types import Array

Function = Callable[[Array], Array]
ActivationLike = str | Function | None  # An `activation` argument.


def _linear(x: Array) -> Array:
    return x


def _silu(x: Array) -> Array:
    return x * functions.sigmoid(x)


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def _leaky_relu(x: Array, negative_slope: float = 0.2) -> Array:
    return np.where(x <= 0, negative_slope * x, x)


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x <= 0, alpha * np.expm1(np.where(x <= 0, x, 0)), x)  # The other side must not overflow.


def _selu(x: Array) -> Array:
    return 1.0507009873554805 * _elu(x, 1.6732632423543772)


_BY_NAME: dict[str, Function] = {
    "linear": _linear,
    "relu": functions.relu,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "selu": _selu,
    "exponential": np.exp,
    "gelu": functions.gelu,
    "sigmoid": functions.sigmoid,
    "tanh": np.tanh,
    "silu": _silu,
    "swish": _silu,
    "softplus": _softplus,
    "softmax": functions.softmax,
    "log_softmax": functions.log_softmax,
}


def name_of(activation: object) -> object:
    """Return an activation's name, or itself if it has none."""
    return next((name for name, function in _BY_NAME.items() if function is activation), activation)


def get(activation: ActivationLike) -> Function:
    """Return the function for an `activation` argument."""
    if activation is None:
        return _linear
    return activation if callable(activation) else checks.look_up(activation, _BY_NAME, "activation")
