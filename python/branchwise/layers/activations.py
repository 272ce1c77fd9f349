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


_BY_NAME: dict[str, Function] = {
    "linear": _linear,
    "relu": functions.relu,
    "gelu": functions.gelu,
    "sigmoid": functions.sigmoid,
    "tanh": np.tanh,
    "silu": _silu,
    "swish": _silu,
    "softplus": _softplus,
    "softmax": functions.softmax,
    "log_softmax": functions.log_softmax,
}


def get(activation: ActivationLike) -> Function:
    """Return the function for an `activation` argument."""
    if activation is None:
        return _linear
    return activation if callable(activation) else checks.look_up(activation, _BY_NAME, "activation")
