"""BERT, in plain NumPy with plain `if` statements. Under `bw.function` its flags may be tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import Dense, Dropout, Embedding, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, decoders, heads, parts
from branchwise.models.checkpoints import Checkpoint
from branchwise.models.generation.language_model import Cache
from branchwise.models.pretrained import Family, PreTrainedModel
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag

WITHOUT_POOLER: Mapping[str, object] = {"add_pooling_layer": False}


@dataclasses.dataclass(frozen=True)
class BertConfig(configs.PreTrainedConfig):
    """The settings of a BERT, under the names in `config.json`. The defaults are BERT-base's."""

    model_type: ClassVar[str] = "bert"
    _supported: ClassVar[configs.Supported] = {"position_embedding_type": ("absolute",)}

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    _: dataclasses.KW_ONLY
    classifier_dropout: float | None = None
    pad_token_id: int | None = 0
    bos_token_id: int | None = None
    eos_token_id: int | Sequence[int] | None = dataclasses.field(default=None, hash=False)
    tie_word_embeddings: bool = True
    is_decoder: bool = False
    is_causal: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        parts.check_multiple(self, "hidden_size", "num_attention_heads")
        checks.look_up(self.hidden_act, parts.ACTIVATIONS, "hidden_act")
        rates = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout")
        parts.check_fractions(self, "layer_norm_eps", *rates)
        parts.check_pad_id(self.pad_token_id, self.vocab_size)
        if self.is_causal not in (None, self.is_decoder):
            raise ValueError(f"is_causal={self.is_causal} is not supported with is_decoder={self.is_decoder}")


class _Block(Layer):
    """Self-attention, then a feed-forward network. Each is added to its input, and normalised."""

    is_causal = False
    drops_attended = True  # Whether dropout follows the attention, as it does the network.

    def __init__(self, config: BertConfig, make: parts.Maker) -> None:
        super().__init__()
        width, inner = config.hidden_size, config.intermediate_size
        self.heads, self.is_causal = config.num_attention_heads, config.is_decoder
        self.query, self.key, self.value, self.merge = (make.dense(width, width) for _ in range(4))
        self.attention_norm = make.norm()
        self.expand = make.dense(width, inner, parts.ACTIVATIONS[config.hidden_act])
        self.contract = make.dense(inner, width)
        self.output_norm = make.norm()
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.attention_dropout = Dropout(config.attention_probs_dropout_prob)
        self.built = True

    def call(
        self,
        x: Array,
        is_visible: Array | None,
        past: parts.Past | None,
        output_attentions: Flag,
        first_only: bool,
        training: Flag = False,
    ) -> tuple[Array, parts.Past, Array | None]:
        key = parts.split_heads(self.key(x), self.heads)
        present = parts.extended(past, key, parts.split_heads(self.value(x), self.heads))
        if first_only:
            x, is_visible = x[:, :1], None if is_visible is None else is_visible[:, :, :1]
        query, dropout = parts.split_heads(self.query(x), self.heads), self.attention_dropout
        mixed, attention = parts.attend(
            query, *present, is_visible, dropout, output_attentions, training, causal=self.is_causal
        )
        attended = self.merge(parts.join_heads(mixed))
        x = self.attention_norm(x + (self.dropout(attended) if self.drops_attended else attended))
        return self.output_norm(x + self.dropout(self.contract(self.expand(x)))), present, attention

    def names(self) -> parts.Names:
        yield "attention.self.query", self.query
        yield "attention.self.key", self.key
        yield "attention.self.value", self.value
        yield "attention.output.dense", self.merge
        yield "attention.output.LayerNorm", self.attention_norm
        yield "intermediate.dense", self.expand
        yield "output.dense", self.contract
        yield "output.LayerNorm", self.output_norm


class BertModel(PreTrainedModel):
    """The BERT encoder."""

    _family = Family(
        BertConfig,
        prefix="bert",
        blocks="encoder.layer",
        buffers=("embeddings.position_ids", "embeddings.token_type_ids"),
        words="embeddings.word_embeddings",
        word_scores="cls.predictions.decoder",
        renamed=(("Norm.gamma", "Norm.weight"), ("Norm.beta", "Norm.bias")),
    )
    _own_keywords: ClassVar[tuple[str, ...]] = ("add_pooling_layer",)
    _other_heads: ClassVar[tuple[str, ...]] = ("cls.", "classifier.", "qa_outputs.")
    _block_class: ClassVar[type[_Block]] = _Block
    _separates_packed_texts: ClassVar[bool] = True
    token_types: Embedding | None = None
    pooler: Dense | None = None

    def __init__(
        self, config: BertConfig, add_pooling_layer: bool = True, *, initializer: Initializer | None = None
    ) -> None:
        super().__init__(config)
        make = self._maker(config, initializer)
        self.words = make.table(config.vocab_size, "input_ids")
        if initializer is None and config.pad_token_id is not None:
            self.words.embeddings[config.pad_token_id] = 0
        self.positions = make.table(config.max_position_embeddings, "positions")
        if config.type_vocab_size:
            self.token_types = make.table(config.type_vocab_size, "token_type_ids")
        self.embedding_norm = make.norm()
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.blocks = [self._block_class(config, make) for _ in range(config.num_hidden_layers)]
        if add_pooling_layer:
            self.pooler = make.dense(config.hidden_size, config.hidden_size, "tanh")
        self.built, self._first_input = True, parts.TOKEN_IDS

    def _embed_positions(self, input_ids: ArrayLike, start: int, positions: Array | None) -> Array:
        """Return the vectors of the given positions, or by default of those that count from `start`."""
        if positions is not None:
            return self.positions.embeddings[positions]  # type: ignore[no-any-return]
        end, limit = start + np.shape(input_ids)[1], self._position_limit()
        message = "the text has {} tokens, and this model takes from 1 to {}"
        checks.require(end <= limit, ValueError, message, end, limit)
        return self.positions.embeddings[start:end]  # type: ignore[no-any-return]

    def _embed_words(self, input_ids: ArrayLike, token_type_ids: ArrayLike | None) -> Array:
        words = parts.look_up(self.words, input_ids, self.config.pad_token_id)
        if token_type_ids is None:
            return words if self.token_types is None else words + self.token_types.embeddings[0]
        checks.require_shape(np.shape(token_type_ids), np.shape(input_ids), "token_type_ids")
        if self.token_types is None:
            message = "this model has no token types, so token_type_ids must be left out or be 0"
            checks.require(not np.any(token_type_ids), ValueError, message)
        return words if self.token_types is None else words + self.token_types(token_type_ids)

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
        cache: Cache | None = None,
        use_cache: Flag | None = None,
        _first_only: bool = False,
    ) -> parts.Outputs:
        """Return the last hidden state, any pooled output, and if asked all hidden states and attentions.

        The inputs are `(batch, length)`. The mask is 1 for a token and 0 for padding. A flag that is
        `None` is the config's. Only a model with `is_decoder` has a cache, which follows the pooled output.
        """
        config = self.config
        wants_states = parts.flag(output_hidden_states, config.output_hidden_states, "output_hidden_states")
        wants_attentions = parts.flag(output_attentions, config.output_attentions, "output_attentions")
        first_only = _first_only and wants_states is False and wants_attentions is False
        if not config.is_decoder and (cache is not None or use_cache):
            raise ValueError("a cache needs is_decoder=True: without it, each token sees the later ones")
        batch, length = parts.batch_and_length(input_ids, "input_ids")
        start = decoders.checked_cache_length(cache, len(self.blocks))

        positions, is_visible = None, None
        if position_ids is not None:
            positions = parts.checked_positions(position_ids, batch, length, self._position_limit())
        may_be_packed = cache is None and (use_cache is False or not config.is_decoder)
        if attention_mask is not None:
            is_visible = parts.visible_tokens(attention_mask, batch, start + length)
        elif positions is not None and may_be_packed and self._separates_packed_texts:
            is_visible = parts.visible_in_packs(positions)
        places = self._embed_positions(input_ids, start, positions)
        x = self.dropout(self.embedding_norm(self._embed_words(input_ids, token_type_ids) + places))

        extended: Cache = ()
        hidden_states: tuple[Array, ...] = ()
        attentions: tuple[Array, ...] = ()
        for number, block in enumerate(self.blocks):
            if wants_states:
                hidden_states += (x,)
            past = None if cache is None else cache[number]
            is_cut = first_only and block is self.blocks[-1] and not block.is_causal
            x, present, attention = block(x, is_visible, past, wants_attentions, is_cut)
            extended += (present,)
            if wants_attentions:
                attentions += (attention,)

        outputs: parts.Outputs = (x,)
        if self.pooler is not None:
            outputs += (self.pooler(x[:, 0]),)
        if config.is_decoder and use_cache:
            outputs += (extended,)
        if wants_states:
            outputs += ((*hidden_states, x),)
        if wants_attentions:
            outputs += (attentions,)
        return outputs

    def _position_limit(self) -> int:
        return self.positions.input_dim

    def _empty_cache(self, batch: int) -> Cache:
        count = self.config.num_attention_heads
        return decoders.empty_cache(len(self.blocks), batch, count, self.config.hidden_size // count)

    def _names(self) -> parts.Names:
        yield "embeddings.word_embeddings", self.words
        yield "embeddings.position_embeddings", self.positions
        if self.token_types is not None:
            yield "embeddings.token_type_embeddings", self.token_types
        yield "embeddings.LayerNorm", self.embedding_norm
        for number, block in enumerate(self.blocks):
            yield from parts.inside(f"{self._family.blocks}.{number}", block.names())
        if self.pooler is not None:
            yield "pooler.dense", self.pooler


class BertForMaskedLM(heads.WordScorer):
    """BERT with the head that scores every word of the vocabulary at each position."""

    _base_class: ClassVar[Any] = BertModel
    _base_options = WITHOUT_POOLER
    _other_heads = ("cls.seq_relationship.",)
    # In a checkpoint, the head's dense layer, its normalisation and the words' biases.
    _stored_head = (
        "cls.predictions.transform.dense",
        "cls.predictions.transform.LayerNorm",
        "cls.predictions.bias",
    )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "decoder" in state:  # An untied output layer's name in older pickles.
            self.head = vars(self).pop("decoder")

    def _activation(self) -> str:
        return str(self.config.hidden_act)

    def _make_head(self, make: parts.Maker) -> None:
        self.transform = make.dense(make.width, make.width, parts.ACTIVATIONS[self._activation()])
        self.transform_norm = make.norm()
        self.bias = self.add_weight((self.config.vocab_size,), "zeros", name="bias")
        super()._make_head(make)

    def _logits(self, hidden: Array) -> Array:
        logits: Array = super()._logits(self.transform_norm(self.transform(hidden))) + self.bias
        return logits

    def _head_names(self) -> parts.Names:
        yield from zip(self._stored_head, (self.transform, self.transform_norm, self.bias), strict=True)
        yield from super()._head_names()

    @classmethod
    def _to_fill(cls, config: Any, checkpoint: Checkpoint, **kwargs: Any) -> Self:
        # Of the two, this one reaches the logits.
        checkpoint.move(f"{cls._family.word_scores}.bias", cls._stored_head[2])
        return super()._to_fill(config, checkpoint, **kwargs)

    def _stored_tensors(self) -> dict[str, Array]:
        untied = {} if self.head is None else {f"{self._family.word_scores}.bias": self.bias.numpy()}
        return super()._stored_tensors() | untied


class BertLMHeadModel(decoders.CausalLM, BertForMaskedLM):
    """BERT as a language model. It continues texts only if its config has `is_decoder`."""


class BertForSequenceClassification(heads.Classifier):
    """BERT with a head that scores `num_labels` classes. A checkpoint without that head gets a random one."""

    _base_class = BertModel
    _other_heads = ("cls.",)

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        # The head reads the first token alone, so the last block need not compute the others.
        outputs = self.base_model(input_ids, *args, **kwargs, _first_only=True)
        return (self.classifier(self.dropout(outputs[1])), *outputs[2:])


class BertForTokenClassification(heads.TokenClassifier):
    """BERT with a head that labels each token."""

    _base_class = BertModel
    _base_options = WITHOUT_POOLER
    _other_heads = ("cls.",)
