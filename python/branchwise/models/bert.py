"""BERT, in plain NumPy with plain `if` statements. Under `bw.function` its flags may be tensors."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np

from branchwise import checks, nn
from branchwise.layers import Dense, Dropout, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import checkpoints, parts
from branchwise.training.model import Model
from branchwise.variable import Variable

_ASSUMED = {"position_embedding_type": "absolute", "is_decoder": False, "tie_word_embeddings": True}


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The sizes of a BERT, under the names in `config.json`. The defaults are BERT-base's."""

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

    def __post_init__(self) -> None:
        parts.check_sizes(self, "hidden_size", "num_attention_heads")
        checks.look_up(self.hidden_act, parts.ACTIVATIONS, "hidden_act")
        for name in ("layer_norm_eps", "hidden_dropout_prob", "attention_probs_dropout_prob"):
            checks.fraction(getattr(self, name), name)


class _Block(Layer):
    """Self-attention, then a feed-forward network. Each is added to its input, and normalised."""

    def __init__(self, config: BertConfig, make: parts.Maker) -> None:
        super().__init__()
        width, inner = config.hidden_size, config.intermediate_size
        self.heads = config.num_attention_heads
        self.query, self.key, self.value, self.merge = (make.dense(width, width) for _ in range(4))
        self.attention_norm = make.norm()
        self.expand = make.dense(width, inner, parts.ACTIVATIONS[config.hidden_act])
        self.contract = make.dense(inner, width)
        self.output_norm = make.norm()
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.attention_dropout = Dropout(config.attention_probs_dropout_prob)
        self.built = True

    def call(
        self, x: Any, mask_bias: Any, output_attentions: Any, first_only: bool, training: Any = False
    ) -> tuple[Any, Any]:
        key = parts.split_heads(self.key(x), self.heads)
        value = parts.split_heads(self.value(x), self.heads)
        if first_only:
            x = x[:, :1]
        query = parts.split_heads(self.query(x), self.heads)

        attention = None
        if output_attentions or (training and self.attention_dropout.rate > 0):
            scores = (query @ key.mT) * query.shape[-1] ** -0.5
            attention = nn.softmax(scores if mask_bias is None else scores + mask_bias)
            mixed = self.attention_dropout(attention) @ value
        else:
            mixed = nn.attention(query, key, value, mask_bias)

        x = self.attention_norm(x + self.dropout(self.merge(parts.join_heads(mixed))))
        return self.output_norm(x + self.dropout(self.contract(self.expand(x)))), attention

    def names(self) -> parts.Names:
        yield "attention.self.query", self.query
        yield "attention.self.key", self.key
        yield "attention.self.value", self.value
        yield "attention.output.dense", self.merge
        yield "attention.output.LayerNorm", self.attention_norm
        yield "intermediate.dense", self.expand
        yield "output.dense", self.contract
        yield "output.LayerNorm", self.output_norm


def _modern_name(name: str) -> str:
    return name.removeprefix("bert.").replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


class _Pretrained(Model):
    """Loading, for BERT and its heads."""

    def _names(self) -> parts.Names:
        raise NotImplementedError

    def _named_weights(self) -> dict[str, Variable]:
        return parts.named_weights(self._names())

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: checkpoints.Checkpoint, **kwargs: Any) -> Self:
        return cls(config, initializer="zeros", **kwargs)  # Zeros take no memory until they are overwritten.

    @classmethod
    def from_pretrained(cls, name_or_folder: checkpoints.Source, **kwargs: Any) -> Self:
        """Load a folder with `config.json` and `model.safetensors`, or a model of the Hugging Face Hub.

        Keywords are the class's own, or replace settings of `BertConfig`.
        """
        config = checkpoints.read_config(name_or_folder, "bert", BertConfig, _ASSUMED)
        changes = {name: kwargs.pop(name) for name in vars(config) if name in kwargs}
        config = dataclasses.replace(config, **changes)
        checkpoint = checkpoints.Checkpoint(name_or_folder, _modern_name)
        if f"encoder.layer.{config.num_hidden_layers}.output.dense.weight" in checkpoint.shapes:
            raise ValueError(
                f"{checkpoint.path} has more than the {config.num_hidden_layers} layers of config.json"
            )
        model = cls._to_fill(config, checkpoint, **kwargs)
        kernels = {layer.kernel for _, layer in model._names() if isinstance(layer, Dense)}
        checkpoint.load(model._named_weights(), is_transposed=kernels.__contains__)
        return model


class BertModel(_Pretrained):
    """The BERT encoder. Its dropout acts only in `fit`, or with `training=True`."""

    def __init__(
        self,
        config: BertConfig,
        add_pooling_layer: bool = True,
        *,
        initializer: Initializer = parts.SMALL_NORMAL,
    ) -> None:
        super().__init__()
        make = parts.Maker(config.hidden_size, config.layer_norm_eps, initializer)
        self.config = config
        self.words = make.table(config.vocab_size, "input_ids")
        self.positions = make.table(config.max_position_embeddings, "positions")
        self.token_types = make.table(config.type_vocab_size, "token_type_ids")
        self.embedding_norm = make.norm()
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.blocks = [_Block(config, make) for _ in range(config.num_hidden_layers)]
        self.pooler = (
            make.dense(config.hidden_size, config.hidden_size, "tanh") if add_pooling_layer else None
        )
        self.built, self._first_input = True, parts.TOKEN_IDS

    def _embed(self, input_ids: Any, token_type_ids: Any) -> Any:
        checks.require_shape(np.shape(input_ids), (None, None), "input_ids, which is (batch, length),")
        length, limit = np.shape(input_ids)[1], self.config.max_position_embeddings
        message = "input_ids has {} tokens, and this model takes from 1 to {}"
        checks.require((length >= 1) & (length <= limit), ValueError, message, length, limit)
        if token_type_ids is None:
            types = self.token_types.embeddings[0]
        else:
            checks.require_shape(np.shape(token_type_ids), np.shape(input_ids), "token_type_ids")
            types = self.token_types(token_type_ids)
        return self.embedding_norm(self.words(input_ids) + types + self.positions.embeddings[:length])

    def call(  # type: ignore[override]
        self,
        input_ids: Any,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        output_hidden_states: Any = False,
        output_attentions: Any = False,
        *,
        _first_only: bool = False,
    ) -> tuple[Any, ...]:
        """Return the last hidden state, the pooled output, and if asked all hidden states and attentions.

        The inputs are `(batch, length)`. The mask is 1 for a token and 0 for padding.
        """
        x = self.dropout(self._embed(input_ids, token_type_ids))
        mask_bias = None
        if attention_mask is not None:
            checks.require_shape(np.shape(attention_mask), x.shape[:2], "attention_mask")
            is_token = checks.as_indices(attention_mask, 2, "attention_mask", ValueError)
            mask_bias = np.where(is_token[:, None, None, :], 0, np.finfo(np.float32).min)

        hidden_states: tuple[Any, ...] = ()
        attentions: tuple[Any, ...] = ()
        for block in self.blocks:
            if output_hidden_states:
                hidden_states += (x,)
            x, attention = block(x, mask_bias, output_attentions, _first_only and block is self.blocks[-1])
            if output_attentions:
                attentions += (attention,)

        outputs: tuple[Any, ...] = (x,)
        if self.pooler is not None:
            outputs += (self.pooler(x[:, 0]),)
        if output_hidden_states:
            outputs += ((*hidden_states, x),)
        if output_attentions:
            outputs += (attentions,)
        return outputs

    def _names(self) -> parts.Names:
        yield "embeddings.word_embeddings", self.words
        yield "embeddings.position_embeddings", self.positions
        yield "embeddings.token_type_embeddings", self.token_types
        yield "embeddings.LayerNorm", self.embedding_norm
        for number, block in enumerate(self.blocks):
            yield from ((f"encoder.layer.{number}.{name}", layer) for name, layer in block.names())
        if self.pooler is not None:
            yield "pooler.dense", self.pooler


class BertForMaskedLM(_Pretrained):
    """BERT with the head that scores every word of the vocabulary at each position."""

    def __init__(self, config: BertConfig, *, initializer: Initializer = parts.SMALL_NORMAL) -> None:
        super().__init__()
        make = parts.Maker(config.hidden_size, config.layer_norm_eps, initializer)
        self.config = config
        self.bert = BertModel(config, add_pooling_layer=False, initializer=initializer)
        self.transform = make.dense(
            config.hidden_size, config.hidden_size, parts.ACTIVATIONS[config.hidden_act]
        )
        self.transform_norm = make.norm()
        self.bias = self.add_weight((config.vocab_size,), "zeros", name="bias")
        self.built, self._first_input = True, parts.TOKEN_IDS

    def call(  # type: ignore[override]
        self,
        input_ids: Any,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        output_hidden_states: Any = False,
        output_attentions: Any = False,
    ) -> tuple[Any, ...]:
        """Return the logits, `(batch, length, vocabulary)`, and if asked all hidden states and attentions."""
        outputs = self.bert(
            input_ids, attention_mask, token_type_ids, output_hidden_states, output_attentions
        )
        x = self.transform_norm(self.transform(outputs[0]))
        logits = x @ self.bert.words.embeddings.T + self.bias
        return (logits, *outputs[1:])

    def _names(self) -> parts.Names:
        yield from self.bert._names()
        yield "cls.predictions.transform.dense", self.transform
        yield "cls.predictions.transform.LayerNorm", self.transform_norm

    def _named_weights(self) -> dict[str, Variable]:
        return super()._named_weights() | {"cls.predictions.bias": self.bias}


class BertForSequenceClassification(_Pretrained):
    """BERT with a head that scores `num_labels` classes. A checkpoint without that head gets a random one."""

    def __init__(
        self, config: BertConfig, num_labels: int = 2, *, initializer: Initializer = parts.SMALL_NORMAL
    ) -> None:
        super().__init__()
        self.config = config
        self.num_labels = checks.positive_integer(num_labels, "num_labels")
        self.bert = BertModel(config, initializer=initializer)
        self.dropout = Dropout(config.hidden_dropout_prob)
        make = parts.Maker(config.hidden_size, config.layer_norm_eps, parts.SMALL_NORMAL)
        self.classifier = make.dense(config.hidden_size, num_labels)
        self._has_stored_head = True
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: checkpoints.Checkpoint, **kwargs: Any) -> Self:
        stored = checkpoint.shapes.get("classifier.weight")
        if stored and kwargs.setdefault("num_labels", stored[0]) != stored[0]:
            raise ValueError(
                f"{checkpoint.path} has a head for {stored[0]} labels, not {kwargs['num_labels']}"
            )
        model = super()._to_fill(config, checkpoint, **kwargs)
        model._has_stored_head = bool(stored)
        return model

    def call(  # type: ignore[override]
        self,
        input_ids: Any,
        attention_mask: Any = None,
        token_type_ids: Any = None,
        output_hidden_states: Any = False,
        output_attentions: Any = False,
    ) -> tuple[Any, ...]:
        """Return the logits, `(batch, num_labels)`, and if asked all hidden states and attentions.

        The first argument may also be a dict of the inputs, as `fit` passes those of `bw.data.glue`.
        """
        inputs = {"attention_mask": attention_mask, "token_type_ids": token_type_ids}
        inputs |= input_ids if isinstance(input_ids, dict) else {"input_ids": input_ids}
        inputs |= {"output_hidden_states": output_hidden_states, "output_attentions": output_attentions}
        # The head reads the first token alone, so the last block need not compute the others.
        outputs = self.bert(
            **inputs, _first_only=output_hidden_states is False and output_attentions is False
        )
        return (self.classifier(self.dropout(outputs[1])), *outputs[2:])

    def _names(self) -> parts.Names:
        yield from self.bert._names()
        if self._has_stored_head:
            yield "classifier", self.classifier
