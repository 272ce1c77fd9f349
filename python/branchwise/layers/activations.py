"""The activations that have names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.nn import checks, functions

Function = Callable[[Any], Any]


def _linear(x: Any) -> Any:
    return x


def _silu(x: Any) -> Any:
    return x * functions.sigmoid(x)


def _softplus(x: Any) -> Any:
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


def get(activation: str | Function | None) -> Function:
    """Return the function for an `activation` argument."""
    if activation is None:
        return _linear
    return activation if callable(activation) else checks.look_up(activation, _BY_NAME, "activation")
