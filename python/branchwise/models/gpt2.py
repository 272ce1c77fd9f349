"""GPT-2, in plain NumPy, with a key-value cache."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import Dropout, Embedding, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, generation, parts, sources
from branchwise.models.checkpoints import Checkpoint
from branchwise.models.generation import Cache
from branchwise.models.generation_config import GenerationConfig
from branchwise.nn import checks, functions
from branchwise.nn.types import Array, Flag

_FAMILY = configs.Family(
    "gpt2",
    supported={"is_causal": (True,), "output_attentions": (False,), "output_hidden_states": (False,)},
    aliases={
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
)
_DROPOUT_RATES = ("resid_pdrop", "embd_pdrop", "attn_pdrop")
_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id")


@dataclasses.dataclass(frozen=True)
class GPT2Config:
    """The settings of a GPT-2, under the names in `config.json`. The defaults are the smallest original's."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    n_inner: int | None = None
    activation_function: str = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int | Sequence[int] | None = dataclasses.field(default=50256, hash=False)
    _: dataclasses.KW_ONLY
    bos_token_id: int | None = 50256
    pad_token_id: int | None = None
    resid_pdrop: float = 0.1
    embd_pdrop: float = 0.1
    attn_pdrop: float = 0.1
    initializer_range: float = 0.02
    scale_attn_weights: bool = True
    scale_attn_by_inverse_layer_idx: bool = False
    tie_word_embeddings: bool = True

    def __post_init__(self) -> None:
        parts.check_sizes(self, "n_embd", "n_head")
        if self.n_inner is not None:
            checks.positive_integer(self.n_inner, "n_inner")
        checks.look_up(self.activation_function, parts.ACTIVATIONS, "activation_function")
        for name in ("layer_norm_epsilon", *_DROPOUT_RATES):
            checks.fraction(getattr(self, name), name)


class _Block(Layer):
    """Causal self-attention, then a feed-forward network. Each reads its normalised input, and adds to it."""

    scale: float | None = None  # Of the attention scores, if it is not the usual one.

    def __init__(self, config: GPT2Config, number: int, make: parts.Maker, make_output: parts.Maker) -> None:
        super().__init__()
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.heads = config.n_head
        if config.scale_attn_by_inverse_layer_idx or not config.scale_attn_weights:
            scale = (width // self.heads) ** -0.5 if config.scale_attn_weights else 1.0
            self.scale = scale / (number + 1) if config.scale_attn_by_inverse_layer_idx else scale
        self.attention_norm = make.norm()
        self.project = make.dense(width, 3 * width)
        self.merge = make_output.dense(width, width)
        self.feed_forward_norm = make.norm()
        self.expand = make.dense(width, inner, parts.ACTIVATIONS[config.activation_function])
        self.contract = make_output.dense(inner, width)
        self.dropout = Dropout(config.resid_pdrop)
        self.attention_dropout = Dropout(config.attn_pdrop)
        self.built = True

    def call(
        self, x: Array, past: tuple[Array, Array], is_visible: Array | None, training: Flag = False
    ) -> tuple[Array, tuple[Array, Array]]:
        projected = parts.split_heads(self.project(self.attention_norm(x)), 3 * self.heads)
        query, key, value = np.split(projected, 3, axis=1)
        # A graph grows these in place, with room to spare.
        keys, values = np.concatenate([past[0], key], axis=2), np.concatenate([past[1], value], axis=2)
        if self.attention_dropout.rate > 0 and training:
            mixed = self.attention_dropout(self._attention_weights(query, keys, is_visible)) @ values
        else:
            mixed = functions.attention(query, keys, values, is_visible, scale=self.scale, causal=True)
        x = x + self.dropout(self.merge(parts.join_heads(mixed)))
        return x + self.dropout(self.contract(self.expand(self.feed_forward_norm(x)))), (keys, values)

    def _attention_weights(self, query: Array, keys: Array, is_visible: Array | None) -> Array:
        scores = (query @ keys.mT) * (query.shape[-1] ** -0.5 if self.scale is None else self.scale)
        queries, length = scores.shape[2:]
        is_seen = np.arange(length) <= np.arange(length - queries, length)[:, None]
        if is_visible is not None:
            is_seen = is_seen & is_visible
        return functions.softmax(np.where(is_seen, scores, np.finfo(np.float32).min)) * is_seen

    def names(self) -> parts.Names:
        yield "ln_1", self.attention_norm
        yield "attn.c_attn", self.project
        yield "attn.c_proj", self.merge
        yield "ln_2", self.feed_forward_norm
        yield "mlp.c_fc", self.expand
        yield "mlp.c_proj", self.contract


class GPT2(generation.LanguageModel):
    """The GPT-2 language model. Its dropout acts only in `fit`, or with `training=True`."""

    head: Embedding | None = None  # The output layer, unless that shares the token embeddings.

    def __init__(self, config: GPT2Config, *, initializer: Initializer | None = None) -> None:
        super().__init__()
        width, epsilon, deviation = config.n_embd, config.layer_norm_epsilon, config.initializer_range
        make = parts.Maker(width, epsilon, initializer or parts.normal(deviation))
        # What is added to the residual stream starts smaller, the more such terms there are.
        smaller = parts.normal(deviation / math.sqrt(2 * config.n_layer))
        make_output = parts.Maker(width, epsilon, initializer or smaller)
        self.config = config
        self.generation_config = GenerationConfig.from_dict(dataclasses.asdict(config))
        self.words = make.table(config.vocab_size, "input_ids")
        self.positions = make.table(config.n_positions, "positions")
        self.dropout = Dropout(config.embd_pdrop)
        self.blocks = [_Block(config, number, make, make_output) for number in range(config.n_layer)]
        self.final_norm = make.norm()
        if not config.tie_word_embeddings:
            self.head = make.table(config.vocab_size, "lm_head")
        self.built, self._first_input = True, parts.TOKEN_IDS

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "generation_config" not in state:  # Pickled by 0.1, whose GPT-2 had no dropout.
            self.config = dataclasses.replace(self.config, resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0)
            self.generation_config = GenerationConfig.from_dict(dataclasses.asdict(self.config))
            self.dropout = Dropout(0.0, seed=0)
            for block in self.blocks:
                block.dropout, block.attention_dropout = Dropout(0.0, seed=0), Dropout(0.0, seed=0)

    @classmethod
    def from_pretrained(cls, name_or_folder: sources.Source, **kwargs: object) -> Self:
        """Load a folder with `config.json` and safetensors weights, or a model of the Hugging Face Hub.

        Keywords choose the files, as `revision` does, or replace settings of `GPT2Config`.
        """
        request = configs.Request(name_or_folder, _FAMILY, kwargs)
        config = GPT2Config(**request.settings(GPT2Config))
        path = request.files.optional("generation_config.json")
        defaults = request.base() if path is None else sources.read_json(path)
        changes = {name: request.changes[name] for name in _TOKEN_IDS if name in request.changes}

        checkpoint = Checkpoint(request.files, lambda name: name.removeprefix("transformer."), request.stored)
        if f"h.{config.n_layer}.ln_1.weight" in checkpoint:
            raise ValueError(f"{checkpoint.path} has more than the {config.n_layer} layers of config.json")
        for number in range(config.n_layer):  # Older files store the causal mask.
            checkpoint.discard([f"h.{number}.attn.bias", f"h.{number}.attn.masked_bias"])
        if config.tie_word_embeddings and not checkpoint.tie("lm_head.weight", "wte.weight"):
            config = dataclasses.replace(config, tie_word_embeddings=False)

        model = cls(config, initializer="zeros")
        model.generation_config = GenerationConfig.from_dict(defaults | changes)
        body = ("wte.", "wpe.", "h.", "ln_f.", "lm_head.")
        checkpoint.load(parts.named_weights(model._names()), lambda _: False, body)
        return model

    def _names(self) -> parts.Names:
        yield "wte", self.words
        yield "wpe", self.positions
        for number, block in enumerate(self.blocks):
            yield from ((f"h.{number}.{name}", layer) for name, layer in block.names())
        yield "ln_f", self.final_norm
        if self.head is not None:
            yield "lm_head", self.head

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        cache: Cache | None = None,
        use_cache: Flag = False,
        *,
        position_ids: ArrayLike | None = None,
    ) -> Array | tuple[Array, Cache]:
        """Return the logits, `(batch, length, vocabulary)`, and with `use_cache` the extended cache too.

        `input_ids` are the tokens that follow those in `cache`. `attention_mask` covers both, with 1 for a
        token and 0 for padding. Padding takes up positions too, unless `position_ids` says otherwise.
        """
        batch, length = parts.batch_and_length(input_ids, "input_ids")
        if cache is None:
            cache = self._empty_cache(batch)
        start = generation.cached_length(cache)
        if position_ids is None:
            self._require_room(start + length, "input_ids and the cache")
            positions = np.arange(start, start + length)
        else:
            positions = parts.checked_positions(position_ids, batch, length, self.config.n_positions)
        is_token = None
        if attention_mask is not None:
            checks.require_shape(np.shape(attention_mask), (batch, start + length), "attention_mask")
            is_token = checks.as_indices(attention_mask, 2, "attention_mask", ValueError) == 1
        hidden, cache = self._transform(input_ids, is_token, positions, cache)
        logits = self._logits(hidden)
        return (logits, cache) if use_cache else logits

    def _limits(self) -> tuple[int, int]:
        return self.config.vocab_size, self.config.n_positions

    def _empty_cache(self, batch: int) -> Cache:
        shape = (batch, self.config.n_head, 0, self.config.n_embd // self.config.n_head)
        return tuple((np.zeros(shape, self.dtype), np.zeros(shape, self.dtype)) for _ in self.blocks)

    def _transform(
        self, ids: ArrayLike, is_token: Array | None, positions: Array, cache: Cache
    ) -> tuple[Array, Cache]:
        is_visible = None if is_token is None else is_token[:, None, None, :]
        x = self.dropout(self.words(ids) + self.positions.embeddings[positions])
        extended: Cache = ()
        for block, past in zip(self.blocks, cache, strict=True):
            x, present = block(x, past, is_visible)
            extended += (present,)
        return x, extended

    def _logits(self, hidden: Array) -> Array:
        table = self.words if self.head is None else self.head
        logits: Array = self.final_norm(hidden) @ table.embeddings.T
        return logits

    def _next_logits(
        self, ids: Array, is_token: Array, positions: Array, cache: Cache
    ) -> tuple[Array, Cache]:
        hidden, cache = self._transform(ids, is_token, positions, cache)
        return self._logits(hidden[:, -1]), cache
