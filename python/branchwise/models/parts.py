"""What the models share."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.dtypes import DType
from branchwise.base.specs import TensorSpec
from branchwise.jit.variable import Variable
from branchwise.layers import Dense, Dropout, Embedding, Layer, LayerNormalization, RMSNormalization
from branchwise.layers.activations import ActivationLike
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks, functions, seeds
from branchwise.nn.types import Array, Flag
from branchwise.transforms.custom import stop_gradient

_FORMULAS: dict[str, Callable[[Array], Array]] = {
    "gelu_10": lambda x: np.clip(functions.gelu(x), -10, 10),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "quick_gelu": lambda x: x * functions.sigmoid(1.702 * x),
    "relu2": lambda x: np.square(functions.relu(x)),
    "relu6": lambda x: np.minimum(functions.relu(x), 6),
}


def _activate(x: Array, name: str) -> Array:
    return _FORMULAS[name](x)


_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh")
ACTIVATIONS: dict[str, ActivationLike] = {
    **dict.fromkeys(("gelu", "gelu_python"), functions.gelu),
    **dict.fromkeys(_TANH_GELUS, functools.partial(functions.gelu, approximate=True)),
    **{name: name for name in ("linear", "relu", "sigmoid", "silu", "swish", "tanh")},
    **{name: functools.partial(_activate, name=name) for name in _FORMULAS},  # A lambda cannot be pickled.
}

# A layer or a single weight, and its name in a checkpoint.
Names = Iterator[tuple[str, Layer | Variable]]
# Arrays, and then a tuple for each flag that is set.
Outputs = tuple[Any, ...]
# One block's keys and values of the tokens so far.
Past = tuple[Array, Array]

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

    def rms_norm(self) -> RMSNormalization:
        """Return a normalisation of the last axis that neither centres nor shifts it."""
        layer = RMSNormalization(epsilon=self.epsilon)
        layer.build((self.width,))
        return layer


def check_sizes(config: Any) -> None:
    """Raise unless every `int` field is positive."""
    for field in dataclasses.fields(config):
        if field.type == "int":
            checks.positive_integer(getattr(config, field.name), field.name)


def check_multiple(config: object, whole: str, part: str) -> None:
    """Raise unless the field `part` divides the field `whole`."""
    if getattr(config, whole) % checks.positive_integer(getattr(config, part), part):
        raise ValueError(f"{whole} must be a multiple of {part}")


def check_fractions(config: object, *names: str) -> None:
    """Raise unless each of these fields lies from 0 to below 1, or is unset as by default."""
    for name in names:
        if getattr(config, name) is not None or getattr(type(config), name) is not None:
            checks.fraction(getattr(config, name), name)


def check_pad_id(pad: object, rows: int) -> None:
    """Raise unless a config's `pad_token_id` is unset, or is a row of its table."""
    if pad is not None and not (isinstance(pad, (int, np.integer)) and -rows <= pad < rows):
        raise ValueError(f"pad_token_id must be one of the {rows} ids or None, not {pad!r}")


def named_weights(names: Names) -> dict[str, Variable]:
    """Return the weights of these layers, under their names in a checkpoint."""
    weights = {}
    for name, part in names:
        if isinstance(part, Variable):
            weights[name] = part
        else:
            pairs = zip(("weight", "bias"), part.weights, strict=False)
            weights |= {f"{name}.{suffix}": weight for suffix, weight in pairs}
    return weights


def inside(prefix: str, names: Names) -> Names:
    """Return the names of a part's layers as its owner knows them."""
    return ((f"{prefix}.{name}", part) for name, part in names)


def flag(given: Flag | None, default: bool, name: str) -> Flag:
    """Return an argument that asks for an output, or if it is `None` the config's choice."""
    if given is None:
        return default
    if np.ndim(given) > 1:
        raise TypeError(f"{name} is a flag, not an array. Pass position_ids by keyword.")
    return given


def batch_and_length(ids: ArrayLike, what: str) -> tuple[int, int]:
    """Return the shape of a batch of sequences, which may not be empty."""
    checks.require_shape(np.shape(ids), (None, None), f"{what}, which is (batch, length),")
    batch, length = np.shape(ids)
    checks.require(length > 0, ValueError, "{} is empty", what)
    return batch, length


def checked_positions(position_ids: ArrayLike, batch: int, length: int, limit: int) -> Array:
    """Return `position_ids`, which has one row for each sequence or one for all, as integers."""
    checks.require_shape(np.shape(position_ids), (None, length), "position_ids")
    rows, message = np.shape(position_ids)[0], "position_ids has {} rows, and input_ids {}"
    checks.require((rows == 1) | (rows == batch), ValueError, message, rows, batch)
    return checks.as_indices(position_ids, limit, "position_ids", IndexError)


def visible_tokens(attention_mask: ArrayLike, batch: int, length: int) -> Array:
    """Return which keys are not padding, as `(batch, 1, 1, keys)`."""
    checks.require_shape(np.shape(attention_mask), (batch, length), "attention_mask")
    is_token: Array = checks.as_indices(attention_mask, 2, "attention_mask", ValueError) == 1
    return is_token[:, None, None, :]


def visible_in_packs(positions: Array) -> Array:
    """Return which keys are in a query's own text, where a row's texts each count their positions anew."""
    starts_text = np.diff(positions.astype(np.int64), axis=1, prepend=0) != 1
    texts = starts_text.cumsum(axis=1)[:, None]
    is_same: Array = texts[:, :, :, None] == texts[:, :, None, :]
    return is_same


def look_up(table: Embedding, ids: ArrayLike, pad: int | None) -> Array:
    """Return the vectors of these ids. Training leaves that of the padding as it is."""
    vectors: Array = table(ids)
    if pad is None:
        return vectors
    is_padding = np.asarray(ids) == pad % table.input_dim
    return np.where(is_padding[..., None], stop_gradient(vectors), vectors)


def channels_last(pixel_values: ArrayLike, channels: int) -> Array:
    """Return images of shape `(batch, channels, height, width)` as float32, with their channels last."""
    what = "pixel_values, which is (batch, channels, height, width),"
    checks.require_shape(np.shape(pixel_values), (None, channels, None, None), what)
    return np.moveaxis(np.asarray(pixel_values, np.float32), 1, 3)


def split_heads(x: Array, heads: int) -> Array:
    """Turn `(batch, length, width)` into `(batch, heads, length, width / heads)`."""
    batch, length, width = x.shape
    return x.reshape((batch, length, heads, width // heads)).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    """Undo `split_heads`."""
    batch, heads, length, width = x.shape
    return x.swapaxes(1, 2).reshape((batch, length, heads * width))


def extended(past: Past | None, key: Array, value: Array) -> Past:
    """Return the keys and values so far. A graph grows them in place, with room to spare."""
    if past is None:
        return key, value
    return np.concatenate([past[0], key], axis=2), np.concatenate([past[1], value], axis=2)


def attend(
    query: Array,
    keys: Array,
    values: Array,
    is_visible: Array | None,
    dropout: Dropout,
    output_attentions: Flag,
    training: Flag,
    *,
    scale: float | None = None,
    causal: bool = False,
) -> tuple[Array, Array | None]:
    """Return the values that each query attends to, and if asked the weights. All have their heads split.

    With fewer heads of keys than of queries, each serves a group of neighbours.
    """
    batch, heads, length, width = query.shape
    is_grouped = keys.shape[1] != heads
    if is_grouped:
        query = query.reshape((batch, keys.shape[1], heads // keys.shape[1], length, width))
        keys, values = keys[:, :, None], values[:, :, None]
        is_visible = None if is_visible is None else is_visible[:, :, None]

    attention = None
    if output_attentions or (training and dropout.rate > 0):
        weights = dropout(_attention_weights(query, keys, is_visible, scale, causal))
        attention = weights.reshape((batch, heads, length, keys.shape[-2])) if is_grouped else weights
        mixed = weights @ values
    else:
        mixed = functions.attention(query, keys, values, is_visible, scale=scale, causal=causal)
    return mixed.reshape((batch, heads, length, width)) if is_grouped else mixed, attention


def _attention_weights(
    query: Array, keys: Array, is_visible: Array | None, scale: float | None, causal: bool
) -> Array:
    scores = (query @ keys.mT) * (query.shape[-1] ** -0.5 if scale is None else scale)
    excluded = np.finfo(scores.dtype).min
    if is_visible is not None:
        scores = np.where(is_visible, scores, excluded)
    if causal:
        queries, length = scores.shape[-2:]
        scores = np.where(np.arange(length) <= np.arange(length - queries, length)[:, None], scores, excluded)
    return functions.softmax(scores)
