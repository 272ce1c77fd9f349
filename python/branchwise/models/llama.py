"""Llama, in plain NumPy, with a key-value cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import Dropout, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, decoders, parts, rotary
from branchwise.models.generation.language_model import Cache, cached_length
from branchwise.models.pretrained import Family
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag


@dataclasses.dataclass(frozen=True, kw_only=True)
class LlamaLikeConfig(rotary.RotaryConfig):
    """The settings of Llama that its relatives have too."""

    vocab_size: int = 32000
    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    hidden_act: str = "silu"
    rms_norm_eps: float = 1e-6
    attention_dropout: float | None = None
    tie_word_embeddings: bool = False
    token_classification_bias: bool = True
    pad_token_id: int | None = None
    bos_token_id: int | None = 1
    eos_token_id: int | Sequence[int] | None = dataclasses.field(default=2, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        if self.head_dim is None:
            parts.check_multiple(self, "hidden_size", "num_attention_heads")
        else:
            checks.positive_integer(self.head_dim, "head_dim")
        if self.num_key_value_heads is not None:
            parts.check_multiple(self, "num_attention_heads", "num_key_value_heads")
        checks.look_up(self.hidden_act, parts.ACTIVATIONS, "hidden_act")
        parts.check_fractions(self, "rms_norm_eps", "attention_dropout")
        parts.check_pad_id(self.pad_token_id, self.vocab_size)
        rotary.checked_settings(self, self._head_width())

    def _head_width(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    def _key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    def _biases(self) -> tuple[bool, bool, bool]:
        """Return whether the projections into attention, out of it, and of the gated network have biases."""
        raise NotImplementedError

    def _window(self, block: int) -> int | None:
        """Return how many of the latest tokens a block sees, or `None` for all."""
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class LlamaConfig(LlamaLikeConfig):
    """The settings of a Llama, under the names in `config.json`. The defaults are the first 7B model's."""

    model_type: ClassVar[str] = "llama"
    _supported: ClassVar[configs.Supported] = {
        "is_causal": (True,),
        "sliding_window": (),
        "attention_chunk_size": (),
        "layer_types": (),
    }

    attention_bias: bool = False
    mlp_bias: bool = False

    def _biases(self) -> tuple[bool, bool, bool]:
        return self.attention_bias, self.attention_bias, self.mlp_bias


class _Block(Layer):
    """Causal self-attention, then a gated network. Each reads its normalised input, and adds to it."""

    def __init__(self, config: LlamaLikeConfig, number: int, make: parts.Maker) -> None:
        super().__init__()
        width, inner, head_width = config.hidden_size, config.intermediate_size, config._head_width()
        bias_in, bias_out, bias_gated = config._biases()
        self.heads, self.key_heads = config.num_attention_heads, config._key_heads()
        self.window = config._window(number)
        self.attention_norm = make.rms_norm()
        self.query = make.dense(width, self.heads * head_width, use_bias=bias_in)
        self.key = make.dense(width, self.key_heads * head_width, use_bias=bias_in)
        self.value = make.dense(width, self.key_heads * head_width, use_bias=bias_in)
        self.merge = make.dense(self.heads * head_width, width, use_bias=bias_out)
        self.feed_forward_norm = make.rms_norm()
        self.gate = make.dense(width, inner, parts.ACTIVATIONS[config.hidden_act], bias_gated)
        self.expand = make.dense(width, inner, use_bias=bias_gated)
        self.contract = make.dense(inner, width, use_bias=bias_gated)
        self.attention_dropout = Dropout(config.attention_dropout or 0.0)
        self.built = True

    def call(
        self,
        x: Array,
        turns: rotary.Rotation,
        is_visible: Array,
        past: parts.Past | None,
        output_attentions: Flag,
        training: Flag = False,
    ) -> tuple[Array, parts.Past, Array | None]:
        normed = self.attention_norm(x)
        query = rotary.rotate(parts.split_heads(self.query(normed), self.heads), turns)
        key = rotary.rotate(parts.split_heads(self.key(normed), self.key_heads), turns)
        keys, values = parts.extended(past, key, parts.split_heads(self.value(normed), self.key_heads))
        if self.window is not None:
            places = np.arange(keys.shape[2])
            is_visible = is_visible & (places > places[-x.shape[1] :, None] - self.window)
        mixed, attention = parts.attend(
            query, keys, values, is_visible, self.attention_dropout, output_attentions, training
        )
        x = x + self.merge(parts.join_heads(mixed))

        normed = self.feed_forward_norm(x)
        return x + self.contract(self.gate(normed) * self.expand(normed)), (keys, values), attention

    def names(self) -> parts.Names:
        yield "input_layernorm", self.attention_norm
        yield "self_attn.q_proj", self.query
        yield "self_attn.k_proj", self.key
        yield "self_attn.v_proj", self.value
        yield "self_attn.o_proj", self.merge
        yield "post_attention_layernorm", self.feed_forward_norm
        yield "mlp.gate_proj", self.gate
        yield "mlp.up_proj", self.expand
        yield "mlp.down_proj", self.contract


class LlamaModel(decoders.Decoder):
    """Llama without a head."""

    _family = Family(LlamaConfig, "model", "layers", ("rotary_emb.inv_freq",), "embed_tokens", "lm_head")

    def __init__(self, config: LlamaLikeConfig, *, initializer: Initializer | None = None) -> None:
        super().__init__(config)
        make = self._maker(config, initializer)
        self.words = make.table(config.vocab_size, "input_ids")
        if initializer is None and config.pad_token_id is not None:
            self.words.embeddings[config.pad_token_id] = 0
        self.rope = rotary.checked_settings(config, config._head_width())
        self.blocks = [_Block(config, number, make) for number in range(config.num_hidden_layers)]
        self.final_norm = make.rms_norm()
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _maker(cls, config: Any, initializer: Initializer | None) -> parts.Maker:
        initializer = initializer or parts.normal(config.initializer_range)
        return parts.Maker(config.hidden_size, config.rms_norm_eps, initializer)

    def _empty_cache(self, batch: int) -> Cache:
        config = self.config
        return decoders.empty_cache(len(self.blocks), batch, config._key_heads(), config._head_width())

    def _transform(
        self,
        ids: ArrayLike,
        positions: Array,
        is_visible: Array | None,
        cache: Cache | None,
        output_hidden_states: Flag,
        output_attentions: Flag,
    ) -> decoders.Transformed:
        x = parts.look_up(self.words, ids, self.config.pad_token_id)
        turns = rotary.rotation(self.rope, self.config._head_width(), np.broadcast_to(positions, x.shape[:2]))
        start = 0 if cache is None else cached_length(cache)
        places = np.arange(start + x.shape[1])
        is_earlier = (places <= places[start:, None])[None, None]
        is_visible = is_earlier if is_visible is None else is_visible & is_earlier
        extended: Cache = ()
        hidden_states: tuple[Array, ...] = ()
        attentions: tuple[Array, ...] = ()
        for number, block in enumerate(self.blocks):
            if output_hidden_states:
                hidden_states += (x,)
            past = None if cache is None else cache[number]
            x, present, attention = block(x, turns, is_visible, past, output_attentions)
            extended += (present,)
            if output_attentions:
                attentions += (attention,)
        return self.final_norm(x), extended, hidden_states, attentions

    def _names(self) -> parts.Names:
        yield "embed_tokens", self.words
        for number, block in enumerate(self.blocks):
            yield from parts.inside(f"layers.{number}", block.names())
        yield "norm", self.final_norm


class LlamaForCausalLM(decoders.CausalLM):
    """The Llama language model."""

    _base_class = LlamaModel


class LlamaForSequenceClassification(decoders.SequenceClassifier):
    """Llama with a head that labels a text by its last token."""

    _base_class = LlamaModel


class LlamaForTokenClassification(decoders.TokenClassifier):
    """Llama with a head that labels each token."""

    _base_class = LlamaModel
    _output = "score"

    def _has_bias(self) -> bool:
        return bool(self.config.token_classification_bias)
