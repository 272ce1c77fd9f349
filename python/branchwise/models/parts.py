"""What the transformers share."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.dtypes import DType
from branchwise.base.specs import TensorSpec
from branchwise.core.registry import trace_aware
from branchwise.core.symbolic import Symbolic
from branchwise.jit.decorator import function
from branchwise.jit.variable import Variable
from branchwise.layers import Dense, Embedding, Layer, LayerNormalization
from branchwise.layers.activations import ActivationLike
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks, functions, seeds
from branchwise.nn.types import Array
from branchwise.training.model import Model

_TANH_GELU = functools.partial(functions.gelu, approximate=True)
ACTIVATIONS: dict[str, ActivationLike] = {
    **dict.fromkeys(("gelu", "gelu_python"), functions.gelu),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh"), _TANH_GELU),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": functions.relu,
    "tanh": "tanh",
}

# A layer, and its name in a checkpoint.
Names = Iterator[tuple[str, Layer]]


TOKEN_IDS = TensorSpec((None, None), np.int64, "input_ids")


def normal(deviation: float) -> Initializer:
    """Return the initializer for a config's `initializer_range`."""
    if not isinstance(deviation, (int, float)) or not 0 <= deviation < np.inf:
        raise ValueError(f"initializer_range must be at least 0 and finite, not {deviation!r}")
    return functools.partial(_draw_normal, deviation=deviation)


def _draw_normal(shape: tuple[int, ...], dtype: DType, deviation: float) -> Array:
    return seeds.generator().standard_normal(shape, dtype) * deviation


class Maker:
    """Makes built layers for a model of one width."""

    def __init__(self, width: int, epsilon: float, initializer: Initializer) -> None:
        self.width = width
        self.epsilon = epsilon
        self.initializer = initializer

    def dense(
        self, inputs: int, units: int, activation: ActivationLike = None, use_bias: bool = True
    ) -> Dense:
        """Return a `Dense` for inputs of this width."""
        layer = Dense(units, activation, use_bias, self.initializer)
        layer.build((inputs,))
        return layer

    def table(self, rows: int, name: str) -> Embedding:
        """Return an `Embedding`, whose name appears in the error for a bad id."""
        layer = Embedding(rows, self.width, self.initializer, name=name)
        layer.build()
        return layer

    def norm(self) -> LayerNormalization:
        """Return a normalisation of the last axis."""
        layer = LayerNormalization(epsilon=self.epsilon)
        layer.build((self.width,))
        return layer


class DecodingModel(Model):
    """A model whose `_decode` runs as a graph. The traces belong to the instance, and are freed with it."""

    _decode_signature: ClassVar[tuple[TensorSpec, ...]]

    def __init__(self) -> None:
        super().__init__()
        self._decode_graph: Callable[..., Array] = function(self._decode, signature=self._decode_signature)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_decode_graph": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._decode_graph = function(self._decode, signature=self._decode_signature)

    def _decode(self, *args: Any, **kwargs: Any) -> Array:
        raise NotImplementedError


def graph_inputs(**options: ArrayLike | None) -> dict[str, Array]:
    """Return the options that are set, as NumPy scalars, so that a new value costs no trace."""
    return {name: np.asarray(value)[()] for name, value in options.items() if value is not None}


@trace_aware
def is_known_as(value: ArrayLike, number: int) -> bool:
    """Return whether a value is this number, and is so on every run of a graph."""
    return not isinstance(value, Symbolic) and np.ndim(value) == 0 and bool(value == number)


def checked_positions(position_ids: ArrayLike, batch: int, length: int, limit: int) -> Array:
    """Return `position_ids`, which has one row for each sequence or one for all, as integers."""
    checks.require_shape(np.shape(position_ids), (None, length), "position_ids")
    rows, message = np.shape(position_ids)[0], "position_ids has {} rows, and input_ids {}"
    checks.require((rows == 1) | (rows == batch), ValueError, message, rows, batch)
    return checks.as_indices(position_ids, limit, "position_ids", IndexError)


def check_sizes(config: Any, width: str, heads: str) -> None:
    """Raise unless every `int` field is positive, and the heads divide the width. Both are field names."""
    for field in dataclasses.fields(config):
        if field.type == "int":
            checks.positive_integer(getattr(config, field.name), field.name)
    if getattr(config, width) % getattr(config, heads):
        raise ValueError(f"{width} must be a multiple of {heads}")


def named_weights(names: Names) -> dict[str, Variable]:
    """Return the weights of these layers, under their names in a checkpoint."""
    return {
        f"{prefix}.{suffix}": weight
        for prefix, layer in names
        for suffix, weight in zip(("weight", "bias"), layer.weights, strict=False)
    }


def batch_and_length(ids: ArrayLike, what: str) -> tuple[int, int]:
    """Return the shape of a batch of sequences, which may not be empty."""
    checks.require_shape(np.shape(ids), (None, None), f"{what}, which is (batch, length),")
    batch, length = np.shape(ids)
    checks.require(length > 0, ValueError, "{} is empty", what)
    return batch, length


def split_heads(x: Array, heads: int) -> Array:
    """Turn `(batch, length, width)` into `(batch, heads, length, width / heads)`."""
    batch, length, width = x.shape
    return x.reshape((batch, length, heads, width // heads)).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    """Undo `split_heads`."""
    batch, heads, length, width = x.shape
    return x.swapaxes(1, 2).reshape((batch, length, heads * width))
