"""GPT-2, in plain NumPy, with a key-value cache."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import Dropout, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, decoders, parts
from branchwise.models.checkpoints import StoredAxes
from branchwise.models.generation.config import GenerationConfig
from branchwise.models.generation.language_model import Cache
from branchwise.models.pretrained import Family, PreTrainedModel
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag


@dataclasses.dataclass(frozen=True)
class GPT2Config(decoders.DecoderConfig):
    """The settings of a GPT-2, under the names in `config.json`. The defaults are the smallest original's."""

    model_type: ClassVar[str] = "gpt2"
    _supported: ClassVar[configs.Supported] = {"is_causal": (True,)}
    _aliases: ClassVar[Mapping[str, str]] = {
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    }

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
    scale_attn_weights: bool = True
    scale_attn_by_inverse_layer_idx: bool = False
    tie_word_embeddings: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        parts.check_multiple(self, "n_embd", "n_head")
        if self.n_inner is not None:
            checks.positive_integer(self.n_inner, "n_inner")
        checks.look_up(self.activation_function, parts.ACTIVATIONS, "activation_function")
        parts.check_fractions(self, "layer_norm_epsilon", "resid_pdrop", "embd_pdrop", "attn_pdrop")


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
        self,
        x: Array,
        is_visible: Array | None,
        past: parts.Past | None,
        output_attentions: Flag,
        training: Flag = False,
    ) -> tuple[Array, parts.Past, Array | None]:
        projected = parts.split_heads(self.project(self.attention_norm(x)), 3 * self.heads)
        query, key, value = np.split(projected, 3, axis=1)
        present, dropout = parts.extended(past, key, value), self.attention_dropout
        mixed, attention = parts.attend(
            query, *present, is_visible, dropout, output_attentions, training, scale=self.scale, causal=True
        )
        x = x + self.dropout(self.merge(parts.join_heads(mixed)))
        return x + self.dropout(self.contract(self.expand(self.feed_forward_norm(x)))), present, attention

    def names(self) -> parts.Names:
        yield "ln_1", self.attention_norm
        yield "attn.c_attn", self.project
        yield "attn.c_proj", self.merge
        yield "ln_2", self.feed_forward_norm
        yield "mlp.c_fc", self.expand
        yield "mlp.c_proj", self.contract


class GPT2Model(decoders.Decoder):
    """GPT-2 without a head."""

    _family = Family(GPT2Config, "transformer", "h", (".attn.bias", ".attn.masked_bias"), "wte", "lm_head")

    def __init__(self, config: GPT2Config, *, initializer: Initializer | None = None) -> None:
        super().__init__(config)
        make = self._maker(config, initializer)
        # What is added to the residual stream starts smaller, the more such terms there are.
        smaller = parts.normal(config.initializer_range / math.sqrt(2 * config.n_layer))
        make_output = self._maker(config, initializer or smaller)
        self.words = make.table(config.vocab_size, "input_ids")
        self.positions = make.table(config.n_positions, "positions")
        self.dropout = Dropout(config.embd_pdrop)
        self.blocks = [_Block(config, number, make, make_output) for number in range(config.n_layer)]
        self.final_norm = make.norm()
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _maker(cls, config: Any, initializer: Initializer | None) -> parts.Maker:
        initializer = initializer or parts.normal(config.initializer_range)
        return parts.Maker(config.n_embd, config.layer_norm_epsilon, initializer)

    def _position_limit(self) -> int:
        return self.positions.input_dim

    def _empty_cache(self, batch: int) -> Cache:
        heads = self.config.n_head
        return decoders.empty_cache(len(self.blocks), batch, heads, self.config.n_embd // heads)

    def _transform(
        self,
        ids: ArrayLike,
        positions: Array,
        is_visible: Array | None,
        cache: Cache | None,
        output_hidden_states: Flag,
        output_attentions: Flag,
    ) -> decoders.Transformed:
        x = self.dropout(self.words(ids) + self.positions.embeddings[positions])
        extended: Cache = ()
        hidden_states: tuple[Array, ...] = ()
        attentions: tuple[Array, ...] = ()
        for number, block in enumerate(self.blocks):
            if output_hidden_states:
                hidden_states += (x,)
            past = None if cache is None else cache[number]
            x, present, attention = block(x, is_visible, past, output_attentions)
            extended += (present,)
            if output_attentions:
                attentions += (attention,)
        return self.final_norm(x), extended, hidden_states, attentions

    def _names(self) -> parts.Names:
        yield "wte", self.words
        yield "wpe", self.positions
        for number, block in enumerate(self.blocks):
            yield from parts.inside(f"h.{number}", block.names())
        yield "ln_f", self.final_norm

    def _stored_axes(self) -> StoredAxes:
        return {}  # Unlike other families, it stores a kernel's inputs first.


class GPT2(decoders.CausalLM):
    """The GPT-2 language model, which the transformers library calls `GPT2LMHeadModel`."""

    _base_class = GPT2Model
    _architecture = "GPT2LMHeadModel"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state if "transformer" in state else _with_base_model(state))


def _with_base_model(state: dict[str, Any]) -> dict[str, Any]:
    """Bring up to date a GPT-2 that 0.1 pickled. It held all layers itself, and had no dropout."""
    state = dict(state)
    if "generation_config" not in state:
        state["config"] = dataclasses.replace(state["config"], resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
        state["generation_config"] = GenerationConfig.from_dict(dataclasses.asdict(state["config"]))
        state["dropout"] = Dropout(0.0, seed=0)
        for block in state["blocks"]:
            block.dropout, block.attention_dropout = Dropout(0.0, seed=0), Dropout(0.0, seed=0)
    base = GPT2Model.__new__(GPT2Model)
    PreTrainedModel.__init__(base, state["config"])
    vars(base).update({name: state.pop(name) for name in ("words", "positions", "dropout", "blocks")})
    base.final_norm, base.built, base._first_input = state.pop("final_norm"), True, parts.TOKEN_IDS
    base._serial, base._trainable = state.get("_serial", 0), state["_trainable"]
    return {"transformer": base} | state


class GPT2ForSequenceClassification(decoders.SequenceClassifier):
    """GPT-2 with a head that labels a text by its last token."""

    _base_class = GPT2Model


class GPT2ForTokenClassification(decoders.TokenClassifier):
    """GPT-2 with a head that labels each token."""

    _base_class = GPT2Model
