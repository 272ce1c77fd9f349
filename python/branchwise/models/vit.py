"""The Vision Transformer, in plain NumPy: an encoder whose tokens are the patches of an image."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.specs import TensorSpec
from branchwise.layers import Dense, Dropout, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import bert, configs, heads, parts
from branchwise.models.pretrained import Family, PreTrainedModel
from branchwise.nn import checks, images
from branchwise.nn.types import Array, Flag


@dataclasses.dataclass(frozen=True, kw_only=True)
class ViTConfig(configs.PreTrainedConfig):
    """The settings of a ViT, under the names in `config.json`. The defaults are ViT-base's."""

    model_type: ClassVar[str] = "vit"
    _supported: ClassVar[configs.Supported] = {"is_causal": (False,)}

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    head_dim: int | None = None
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    hidden_dropout_prob: float = 0.0
    attention_probs_dropout_prob: float = 0.0
    layer_norm_eps: float = 1e-12
    image_size: int | Sequence[int] = dataclasses.field(default=224, hash=False)
    patch_size: int | Sequence[int] = dataclasses.field(default=16, hash=False)
    num_channels: int = 3
    qkv_bias: bool = True
    pooler_output_size: int | None = None
    pooler_act: str = "tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        if self.head_dim is None:
            parts.check_multiple(self, "hidden_size", "num_attention_heads")
        else:
            checks.positive_integer(self.head_dim, "head_dim")
        for name in ("hidden_act", "pooler_act"):
            checks.look_up(getattr(self, name), parts.ACTIVATIONS, name)
        parts.check_fractions(self, "layer_norm_eps", "hidden_dropout_prob", "attention_probs_dropout_prob")
        if 0 in self._grid():
            raise ValueError("patch_size must not exceed image_size")

    def _pair(self, name: str) -> tuple[int, int]:
        """Return `image_size` or `patch_size` as a height and a width."""
        size = getattr(self, name)
        height, width = size if isinstance(size, Sequence) and len(size) == 2 else (size, size)
        return checks.positive_integer(height, name), checks.positive_integer(width, name)

    def _grid(self) -> tuple[int, int]:
        """Return how many rows and columns of patches an image has."""
        image, patch = self._pair("image_size"), self._pair("patch_size")
        return image[0] // patch[0], image[1] // patch[1]


class _Block(Layer):
    """Self-attention, then a feed-forward network. Each reads its normalised input, and adds to it."""

    def __init__(self, config: ViTConfig, make: parts.Maker) -> None:
        super().__init__()
        width, self.heads = config.hidden_size, config.num_attention_heads
        split = width if config.head_dim is None else self.heads * config.head_dim
        self.attention_norm = make.norm()
        self.query, self.key, self.value = (make.dense(width, split, None, config.qkv_bias) for _ in range(3))
        self.merge = make.dense(split, width)
        self.feed_forward_norm = make.norm()
        self.expand = make.dense(width, config.intermediate_size, parts.ACTIVATIONS[config.hidden_act])
        self.contract = make.dense(config.intermediate_size, width)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.attention_dropout = Dropout(config.attention_probs_dropout_prob)
        self.built = True

    def call(
        self, x: Array, output_attentions: Flag, first_only: bool, training: Flag = False
    ) -> tuple[Array, Array | None]:
        normed = self.attention_norm(x)
        keys = parts.split_heads(self.key(normed), self.heads)
        values = parts.split_heads(self.value(normed), self.heads)
        if first_only:
            x, normed = x[:, :1], normed[:, :1]
        query, dropout = parts.split_heads(self.query(normed), self.heads), self.attention_dropout
        mixed, attention = parts.attend(query, keys, values, None, dropout, output_attentions, training)
        x = x + self.dropout(self.merge(parts.join_heads(mixed)))
        return x + self.dropout(self.contract(self.expand(self.feed_forward_norm(x)))), attention

    def names(self) -> parts.Names:
        yield "layernorm_before", self.attention_norm
        yield "attention.attention.query", self.query
        yield "attention.attention.key", self.key
        yield "attention.attention.value", self.value
        yield "attention.output.dense", self.merge
        yield "layernorm_after", self.feed_forward_norm
        yield "intermediate.dense", self.expand
        yield "output.dense", self.contract


def _bicubic_weights(old: int, new: int) -> Array:
    """Return the `(new, old)` matrix that resizes an axis as PyTorch's bicubic interpolation does."""
    centres = ((np.arange(new) + 0.5) * (old / new) - 0.5)[:, None]
    taps = np.floor(centres) + np.arange(-1, 3)
    distance = np.abs(taps - centres)
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (distance - 1) * (distance - 2) ** 2
    reads = np.clip(taps, 0, old - 1)[:, :, None] == np.arange(old)
    weights: Array = (np.where(distance <= 1, near, far)[:, :, None] * reads).sum(axis=1)
    return weights.astype(np.float32)


class ViTModel(PreTrainedModel):
    """The ViT encoder."""

    _family = Family(
        ViTConfig,
        prefix="vit",
        blocks="encoder.layer",
        renamed=(
            ("layers.", "encoder.layer."),
            ("q_proj", "attention.query"),
            ("k_proj", "attention.key"),
            ("v_proj", "attention.value"),
            ("o_proj", "output.dense"),
            ("mlp.fc1", "intermediate.dense"),
            ("mlp.fc2", "output.dense"),
        ),
        buffers=("embeddings.mask_token",),  # Only the head that fills in patches reads it.
    )
    _own_keywords = ("add_pooling_layer",)
    _other_heads = ("classifier.", "decoder.")
    pooler: Dense | None = None

    def __init__(
        self, config: ViTConfig, add_pooling_layer: bool = True, *, initializer: Initializer | None = None
    ) -> None:
        super().__init__(config)
        make, width = self._maker(config, initializer), config.hidden_size
        window = (*config._pair("patch_size"), config.num_channels)
        self.patch_kernel = self.add_weight((*window, width), make.initializer, name="kernel")
        self.patch_bias = self.add_weight((width,), "zeros", name="bias")
        self.first_token = self.add_weight((1, 1, width), make.initializer, name="first_token")
        tokens = 1 + math.prod(config._grid())
        self.positions = self.add_weight((1, tokens, width), make.initializer, name="positions")
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.blocks = [_Block(config, make) for _ in range(config.num_hidden_layers)]
        self.final_norm = make.norm()
        if add_pooling_layer:
            units = config.pooler_output_size or width
            self.pooler = make.dense(width, units, parts.ACTIVATIONS[config.pooler_act])
        image = (None, config.num_channels, *config._pair("image_size"))
        self.built, self._first_input = True, TensorSpec(image, np.float32, "pixel_values")

    def _embed(self, pixel_values: ArrayLike, interpolate_pos_encoding: bool) -> Array:
        pixels = parts.channels_last(pixel_values, self.config.num_channels)
        if not interpolate_pos_encoding:
            what = "without interpolate_pos_encoding=True, an image"
            checks.require_shape(pixels.shape[1:3], self.config._pair("image_size"), what)
        patches = images.conv(pixels, self.patch_kernel, self.patch_kernel.shape[:2]) + self.patch_bias
        batch, rows, columns, width = patches.shape
        first = np.broadcast_to(self.first_token, (batch, 1, width))
        x = np.concatenate([first, patches.reshape((batch, rows * columns, width))], axis=1)
        embedded: Array = x + (self._resized(rows, columns) if interpolate_pos_encoding else self.positions)
        return embedded

    def _resized(self, rows: int, columns: int) -> Array:
        """Return the positions' vectors for a grid of patches other than that of training."""
        (old_rows, old_columns), width = self.config._grid(), self.config.hidden_size
        grid = self.positions[0, 1:].reshape((old_rows, old_columns * width))
        grid = (_bicubic_weights(old_rows, rows) @ grid).reshape((rows, old_columns, width))
        grid = _bicubic_weights(old_columns, columns) @ grid
        return np.concatenate([self.positions[0, :1], grid.reshape((rows * columns, width))])

    def call(  # type: ignore[override]
        self,
        pixel_values: ArrayLike,
        *,
        interpolate_pos_encoding: bool = False,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
        _first_only: bool = False,
    ) -> parts.Outputs:
        """Return the last hidden state, any pooled output, and if asked all hidden states and attentions.

        The input is `(batch, channels, height, width)`, of any size with `interpolate_pos_encoding`.
        """
        config = self.config
        wants_states = parts.flag(output_hidden_states, config.output_hidden_states, "output_hidden_states")
        wants_attentions = parts.flag(output_attentions, config.output_attentions, "output_attentions")
        first_only = _first_only and wants_states is False and wants_attentions is False
        x = self.dropout(self._embed(pixel_values, interpolate_pos_encoding))
        hidden_states: tuple[Array, ...] = ()
        attentions: tuple[Array, ...] = ()
        for block in self.blocks:
            if wants_states:
                hidden_states += (x,)
            x, attention = block(x, wants_attentions, first_only and block is self.blocks[-1])
            if wants_attentions:
                attentions += (attention,)

        last = self.final_norm(x)
        outputs: parts.Outputs = (last,)
        if self.pooler is not None:
            outputs += (self.pooler(last[:, 0]),)
        if wants_states:
            outputs += ((*hidden_states, x),)
        if wants_attentions:
            outputs += (attentions,)
        return outputs

    def _names(self) -> parts.Names:
        yield "embeddings.cls_token", self.first_token
        yield "embeddings.position_embeddings", self.positions
        yield "embeddings.patch_embeddings.projection.weight", self.patch_kernel
        yield "embeddings.patch_embeddings.projection.bias", self.patch_bias
        for number, block in enumerate(self.blocks):
            yield from parts.inside(f"encoder.layer.{number}", block.names())
        yield "layernorm", self.final_norm
        if self.pooler is not None:
            yield "pooler.dense", self.pooler


class ViTForImageClassification(heads.Classifier):
    """ViT with a head that labels an image by its first token."""

    _base_class = ViTModel
    _base_options = bert.WITHOUT_POOLER
    _other_heads = ("decoder.",)

    def _make_head(self, make: parts.Maker) -> None:
        self.classifier = make.dense(make.width, self.num_labels)

    def call(self, pixel_values: ArrayLike, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        outputs = self.base_model(pixel_values, **kwargs, _first_only=True)
        return (self.classifier(outputs[0][:, 0]), *outputs[1:])
