"""BERT, in plain NumPy with plain `if` statements. Under `bw.function` its flags may be tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers import Dense, Dropout, Embedding, Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import configs, labels, parts, sources
from branchwise.models.checkpoints import Checkpoint, Weights
from branchwise.nn import checks, functions
from branchwise.nn.types import Array, Flag
from branchwise.training.model import Model
from branchwise.transforms.custom import stop_gradient

_FAMILY = configs.Family(
    "bert",
    supported={"position_embedding_type": ("absolute",), "is_decoder": (False,), "is_causal": (False,)},
    aliases={},
)
_WORDS, _DECODER = "embeddings.word_embeddings.weight", "cls.predictions.decoder"
_CLASSIFIER = "classifier.weight"

# Arrays, and then a tuple of them for each flag that is set.
Outputs = tuple[Array | tuple[Array, ...], ...]


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The settings of a BERT, under the names in `config.json`. The defaults are BERT-base's."""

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
    initializer_range: float = 0.02
    pad_token_id: int | None = 0
    tie_word_embeddings: bool = True
    output_hidden_states: bool = False
    output_attentions: bool = False
    num_labels: int | None = None
    id2label: dict[int, str] | None = dataclasses.field(default=None, hash=False)
    label2id: dict[str, int] | None = dataclasses.field(default=None, hash=False)
    problem_type: str | None = None

    def __post_init__(self) -> None:
        parts.check_sizes(self, "hidden_size", "num_attention_heads")
        checks.look_up(self.hidden_act, parts.ACTIVATIONS, "hidden_act")
        for name in ("layer_norm_eps", "hidden_dropout_prob", "attention_probs_dropout_prob"):
            checks.fraction(getattr(self, name), name)
        if self.classifier_dropout is not None:
            checks.fraction(self.classifier_dropout, "classifier_dropout")
        pad, size = self.pad_token_id, self.vocab_size
        if pad is not None and not (isinstance(pad, (int, np.integer)) and -size <= pad < size):
            raise ValueError(f"pad_token_id must be one of the {size} ids or None, not {pad!r}")
        for name, value in labels.completed(self.num_labels, self.id2label, self.label2id).items():
            object.__setattr__(self, name, value)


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
        self,
        x: Array,
        mask_bias: Array | None,
        output_attentions: Flag,
        first_only: bool,
        training: Flag = False,
    ) -> tuple[Array, Array | None]:
        key = parts.split_heads(self.key(x), self.heads)
        value = parts.split_heads(self.value(x), self.heads)
        if first_only:
            x = x[:, :1]
        query = parts.split_heads(self.query(x), self.heads)

        attention = None
        if output_attentions or (training and self.attention_dropout.rate > 0):
            scores = (query @ key.mT) * query.shape[-1] ** -0.5
            attention = functions.softmax(scores if mask_bias is None else scores + mask_bias)
            mixed = self.attention_dropout(attention) @ value
        else:
            mixed = functions.attention(query, key, value, mask_bias)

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


def _maker(config: BertConfig, initializer: Initializer | None) -> parts.Maker:
    initializer = initializer or parts.normal(config.initializer_range)
    return parts.Maker(config.hidden_size, config.layer_norm_eps, initializer)


def _flag(given: Flag | None, default: bool, name: str) -> Flag:
    if given is None:
        return default
    if np.ndim(given) > 1:
        raise TypeError(f"{name} is a flag, not an array. Pass position_ids by keyword.")
    return given


class _Pretrained(Model):
    """Loading, for BERT and its heads."""

    _own_keywords: ClassVar[tuple[str, ...]] = ()
    _other_heads: ClassVar[tuple[str, ...]]  # Stored weights that this class is meant to leave out.

    def _names(self) -> parts.Names:
        raise NotImplementedError

    def _named_weights(self) -> Weights:
        return parts.named_weights(self._names())

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: Checkpoint, **kwargs: object) -> tuple[Self, Weights]:
        """Return a model whose weights are zeros, which take no memory yet, and those that are to be read."""
        make: Callable[..., Self] = cls  # Each subclass has keywords of its own.
        model = make(config, initializer="zeros", **kwargs)
        return model, model._named_weights()

    @classmethod
    def from_pretrained(cls, name_or_folder: sources.Source, **kwargs: object) -> Self:
        """Load a folder with `config.json` and safetensors weights, or a model of the Hugging Face Hub.

        Keywords are the class's own, choose the files as `revision` does, or replace the config's settings.
        """
        own = {name: kwargs.pop(name) for name in cls._own_keywords if name in kwargs}
        request = configs.Request(name_or_folder, _FAMILY, kwargs)
        config = BertConfig(**labels.changed(request.settings(BertConfig), request.changes))
        checkpoint = Checkpoint(request.files, _modern_name, request.stored)
        if f"encoder.layer.{config.num_hidden_layers}.output.dense.weight" in checkpoint:
            raise ValueError(
                f"{checkpoint.path} has more than the {config.num_hidden_layers} layers of config.json"
            )
        if config.tie_word_embeddings and _WORDS not in checkpoint:
            checkpoint.move(f"{_DECODER}.weight", _WORDS)
        checkpoint.discard(["embeddings.position_ids", "embeddings.token_type_ids"])
        checkpoint.discard(checkpoint.names(*cls._other_heads))
        model, weights = cls._to_fill(config, checkpoint, **own)
        transposed = {layer.kernel for _, layer in model._names() if isinstance(layer, Dense)}
        checkpoint.load(weights, transposed.__contains__, body=("embeddings.", "encoder.", "classifier."))
        return model


class BertModel(_Pretrained):
    """The BERT encoder. Its dropout acts only in `fit`, or with `training=True`."""

    _own_keywords = ("add_pooling_layer",)
    _other_heads = ("cls.", "classifier.", "qa_outputs.")

    def __init__(
        self, config: BertConfig, add_pooling_layer: bool = True, *, initializer: Initializer | None = None
    ) -> None:
        super().__init__()
        make = _maker(config, initializer)
        self.config = config
        self.words = make.table(config.vocab_size, "input_ids")
        if initializer is None and config.pad_token_id is not None:
            self.words.embeddings[config.pad_token_id] = 0
        self.positions = make.table(config.max_position_embeddings, "positions")
        self.token_types = make.table(config.type_vocab_size, "token_type_ids")
        self.embedding_norm = make.norm()
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.blocks = [_Block(config, make) for _ in range(config.num_hidden_layers)]
        self.pooler = (
            make.dense(config.hidden_size, config.hidden_size, "tanh") if add_pooling_layer else None
        )
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: Checkpoint, **kwargs: object) -> tuple[Self, Weights]:
        if not kwargs.get("add_pooling_layer", True):
            checkpoint.discard(checkpoint.names("pooler."))
        elif _WORDS in checkpoint and not checkpoint.names("pooler."):
            raise ValueError(f"{checkpoint.path} lacks pooler.dense: pass add_pooling_layer=False")
        return super()._to_fill(config, checkpoint, **kwargs)

    def _embed(
        self, input_ids: ArrayLike, token_type_ids: ArrayLike | None, position_ids: ArrayLike | None
    ) -> Array:
        checks.require_shape(np.shape(input_ids), (None, None), "input_ids, which is (batch, length),")
        (batch, length), limit = np.shape(input_ids), self.config.max_position_embeddings
        message = "input_ids has {} tokens, and this model takes from 1 to {}"
        checks.require((length >= 1) & (length <= limit), ValueError, message, length, limit)
        if token_type_ids is None:
            types = self.token_types.embeddings[0]
        else:
            checks.require_shape(np.shape(token_type_ids), np.shape(input_ids), "token_type_ids")
            types = self.token_types(token_type_ids)
        if position_ids is None:
            positions = self.positions.embeddings[:length]
        else:
            positions = self.positions.embeddings[parts.checked_positions(position_ids, batch, length, limit)]
        words = self.words(input_ids)
        if self.config.pad_token_id is not None:  # Training leaves the padding's vector as it is.
            is_padding = np.asarray(input_ids) == self.config.pad_token_id % self.config.vocab_size
            words = np.where(is_padding[:, :, None], stop_gradient(words), words)
        embedded: Array = self.embedding_norm(words + types + positions)
        return embedded

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
        _first_only: bool = False,
    ) -> Outputs:
        """Return the last hidden state, the pooled output, and if asked all hidden states and attentions.

        The inputs are `(batch, length)`. The mask is 1 for a token and 0 for padding. A flag that is
        `None` is the config's.
        """
        output_hidden_states = _flag(
            output_hidden_states, self.config.output_hidden_states, "output_hidden_states"
        )
        output_attentions = _flag(output_attentions, self.config.output_attentions, "output_attentions")
        _first_only = _first_only and output_hidden_states is False and output_attentions is False
        x = self.dropout(self._embed(input_ids, token_type_ids, position_ids))
        mask_bias = None
        if attention_mask is not None:
            checks.require_shape(np.shape(attention_mask), x.shape[:2], "attention_mask")
            is_token = checks.as_indices(attention_mask, 2, "attention_mask", ValueError)
            mask_bias = np.where(is_token[:, None, None, :], 0, np.finfo(np.float32).min)

        hidden_states: tuple[Array, ...] = ()
        attentions: tuple[Array, ...] = ()
        for block in self.blocks:
            if output_hidden_states:
                hidden_states += (x,)
            x, attention = block(x, mask_bias, output_attentions, _first_only and block is self.blocks[-1])
            if output_attentions:
                attentions += (attention,)

        outputs: Outputs = (x,)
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

    _other_heads = ("pooler.", "cls.seq_relationship.")
    decoder: Embedding | None = None  # The output layer, unless that shares the word embeddings.

    def __init__(self, config: BertConfig, *, initializer: Initializer | None = None) -> None:
        super().__init__()
        make = _maker(config, initializer)
        self.config = config
        self.bert = BertModel(config, add_pooling_layer=False, initializer=initializer)
        self.transform = make.dense(
            config.hidden_size, config.hidden_size, parts.ACTIVATIONS[config.hidden_act]
        )
        self.transform_norm = make.norm()
        self.bias = self.add_weight((config.vocab_size,), "zeros", name="bias")
        if not config.tie_word_embeddings:
            self.decoder = make.table(config.vocab_size, "decoder")
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: Checkpoint, **kwargs: object) -> tuple[Self, Weights]:
        if config.tie_word_embeddings and not checkpoint.tie(f"{_DECODER}.weight", _WORDS):
            config = dataclasses.replace(config, tie_word_embeddings=False)
        # Of the two, this one reaches the logits.
        checkpoint.move(f"{_DECODER}.bias", "cls.predictions.bias")
        return super()._to_fill(config, checkpoint, **kwargs)

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
    ) -> Outputs:
        """Return the logits, `(batch, length, vocabulary)`, and if asked all hidden states and attentions."""
        outputs = self.bert(
            input_ids,
            attention_mask,
            token_type_ids,
            output_hidden_states,
            output_attentions,
            position_ids=position_ids,
        )
        x = self.transform_norm(self.transform(outputs[0]))
        table = self.bert.words if self.decoder is None else self.decoder
        logits = x @ table.embeddings.T + self.bias
        return (logits, *outputs[1:])

    def _names(self) -> parts.Names:
        yield from self.bert._names()
        yield "cls.predictions.transform.dense", self.transform
        yield "cls.predictions.transform.LayerNorm", self.transform_norm
        if self.decoder is not None:
            yield _DECODER, self.decoder

    def _named_weights(self) -> Weights:
        return super()._named_weights() | {"cls.predictions.bias": self.bias}


class BertForSequenceClassification(_Pretrained):
    """BERT with a head that scores `num_labels` classes. A checkpoint without that head gets a random one."""

    _own_keywords = ("ignore_mismatched_sizes",)
    _other_heads = ("cls.",)

    def __init__(
        self, config: BertConfig, num_labels: int | None = None, *, initializer: Initializer | None = None
    ) -> None:
        super().__init__()
        if num_labels is None:
            num_labels = config.num_labels or 2
        self.num_labels = checks.positive_integer(num_labels, "num_labels")
        if num_labels != config.num_labels:
            config = dataclasses.replace(config, num_labels=self.num_labels, id2label=None, label2id=None)
        self.config = config
        self.bert = BertModel(config, initializer=initializer)
        rate = config.classifier_dropout
        self.dropout = Dropout(config.hidden_dropout_prob if rate is None else rate)
        self.classifier = _maker(config, None).dense(config.hidden_size, self.num_labels)
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def _to_fill(cls, config: BertConfig, checkpoint: Checkpoint, **kwargs: object) -> tuple[Self, Weights]:
        head = checkpoint.names("classifier.")
        misfit = _why_head_misfits(config, checkpoint) if head else None
        if misfit and not kwargs.get("ignore_mismatched_sizes"):
            raise ValueError(
                f"{checkpoint.path} {misfit}. To train a new head, pass ignore_mismatched_sizes=True."
            )
        if head and not misfit:
            return super()._to_fill(config, checkpoint, num_labels=checkpoint.shape(_CLASSIFIER)[0])

        checkpoint.discard(head)
        model, weights = super()._to_fill(config, checkpoint)
        new = ["classifier"]
        if not checkpoint.names("pooler."):  # A masked language model is saved without one.
            model.bert.pooler = _maker(config, None).dense(config.hidden_size, config.hidden_size, "tanh")
            new.append("pooler")
        missing = " and no ".join(new)
        sources.warn(f"{checkpoint.path} gives no {missing}. Until it is trained, the head is random.")
        return model, {name: weight for name, weight in weights.items() if name.split(".")[0] not in new}

    def call(
        self,
        input_ids: ArrayLike | dict[str, ArrayLike],
        attention_mask: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
    ) -> Outputs:
        """Return the logits, `(batch, num_labels)`, and if asked all hidden states and attentions.

        The first argument may also be a dict of the inputs, as `fit` passes those of `bw.data.glue`.
        """
        inputs = {
            "attention_mask": attention_mask,
            "token_type_ids": token_type_ids,
            "position_ids": position_ids,
        }
        inputs |= {"output_hidden_states": output_hidden_states, "output_attentions": output_attentions}
        inputs |= input_ids if isinstance(input_ids, dict) else {"input_ids": input_ids}
        # The head reads the first token alone, so the last block need not compute the others.
        outputs = self.bert(**inputs, _first_only=True)
        return (self.classifier(self.dropout(outputs[1])), *outputs[2:])

    def _names(self) -> parts.Names:
        yield from self.bert._names()
        yield "classifier", self.classifier


def _why_head_misfits(config: BertConfig, checkpoint: Checkpoint) -> str | None:
    """Say why a stored classifier cannot score whole texts for this config, if so."""
    if any("TokenClassification" in name for name in checkpoint.settings.get("architectures") or ()):
        return "has a classifier that labels each token, and not whole texts"
    names = checkpoint.names("classifier.")
    if set(names) != {_CLASSIFIER, "classifier.bias"} or len(checkpoint.shape(_CLASSIFIER)) != 2:
        return f"has a classifier that is not one dense layer: {', '.join(names)}"
    stored = checkpoint.shape(_CLASSIFIER)[0]
    if config.num_labels not in (None, stored):
        return f"has a head for {stored} labels, not {config.num_labels}"
    return None
