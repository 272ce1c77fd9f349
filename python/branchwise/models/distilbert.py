"""DistilBERT: a BERT without token types and without a pooler, under other names."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.initializers import Initializer
from branchwise.models import bert, configs, heads, parts
from branchwise.nn import checks


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistilBertConfig(configs.PreTrainedConfig):
    """The settings of a DistilBERT, under the names in `config.json`. The defaults are the original's."""

    model_type: ClassVar[str] = "distilbert"
    _supported: ClassVar[configs.Supported] = {"is_causal": (False,)}
    _aliases: ClassVar[Mapping[str, str]] = {
        "hidden_size": "dim",
        "num_attention_heads": "n_heads",
        "num_hidden_layers": "n_layers",
    }

    vocab_size: int = 30522
    dim: int = 768
    n_layers: int = 6
    n_heads: int = 12
    hidden_dim: int = 3072
    max_position_embeddings: int = 512
    sinusoidal_pos_embds: bool = False
    activation: str = "gelu"
    dropout: float = 0.1
    attention_dropout: float = 0.1
    seq_classif_dropout: float = 0.2
    pad_token_id: int | None = 0
    tie_word_embeddings: bool = True

    # What a BERT can choose, and the settings above under its names.
    type_vocab_size: ClassVar[int] = 0
    layer_norm_eps: ClassVar[float] = 1e-12
    is_decoder: ClassVar[bool] = False
    classifier_dropout: ClassVar[None] = None
    intermediate_size = property(lambda self: self.hidden_dim, doc="`hidden_dim`.")
    hidden_act = property(lambda self: self.activation, doc="`activation`.")
    hidden_dropout_prob = property(lambda self: self.dropout, doc="`dropout`.")
    attention_probs_dropout_prob = property(lambda self: self.attention_dropout, doc="`attention_dropout`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_sizes(self)
        parts.check_multiple(self, "dim", "n_heads")
        checks.look_up(self.activation, parts.ACTIVATIONS, "activation")
        parts.check_fractions(self, "dropout", "attention_dropout", "seq_classif_dropout")
        parts.check_pad_id(self.pad_token_id, self.vocab_size)


class _Block(bert._Block):
    drops_attended = False

    def names(self) -> parts.Names:
        yield "attention.q_lin", self.query
        yield "attention.k_lin", self.key
        yield "attention.v_lin", self.value
        yield "attention.out_lin", self.merge
        yield "sa_layer_norm", self.attention_norm
        yield "ffn.lin1", self.expand
        yield "ffn.lin2", self.contract
        yield "output_layer_norm", self.output_norm


class DistilBertModel(bert.BertModel):
    """The DistilBERT encoder. It has no pooled output."""

    _family = bert.BertModel._family._replace(
        config_class=DistilBertConfig,
        prefix="distilbert",
        blocks="transformer.layer",
        word_scores="vocab_projector",
    )
    _own_keywords = ()
    _other_heads = ("vocab_", "pre_classifier.", "classifier.", "qa_outputs.")
    _block_class = _Block
    _separates_packed_texts = False

    def __init__(self, config: Any, *, initializer: Initializer | None = None) -> None:
        super().__init__(config, add_pooling_layer=False, initializer=initializer)
        if config.sinusoidal_pos_embds:  # Only a start: they are trained and stored like any others.
            features = np.arange(config.dim)
            frequencies = 10000.0 ** (-(features - features % 2) / config.dim)
            angles = np.arange(config.max_position_embeddings)[:, None] * frequencies
            self.positions.embeddings[...] = np.where(features % 2, np.cos(angles), np.sin(angles))


class DistilBertForMaskedLM(bert.BertForMaskedLM):
    """DistilBERT with the head that scores every word of the vocabulary at each position."""

    _base_class = DistilBertModel
    _base_options: ClassVar[Mapping[str, object]] = {}
    _stored_head = ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias")


class DistilBertForSequenceClassification(heads.Classifier):
    """DistilBERT with a head of two layers that labels a text by its first token."""

    _base_class = DistilBertModel
    _other_heads = ("vocab_",)

    def _make_head(self, make: parts.Maker) -> None:
        self.transform = make.dense(make.width, make.width, "relu")
        super()._make_head(make)

    def _dropout_rate(self) -> float:
        return float(self.config.seq_classif_dropout)

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        outputs = self.base_model(input_ids, *args, **kwargs, _first_only=True)
        return (self.classifier(self.dropout(self.transform(outputs[0][:, 0]))), *outputs[1:])

    def _head_names(self) -> parts.Names:
        yield "pre_classifier", self.transform
        yield from super()._head_names()


class DistilBertForTokenClassification(heads.TokenClassifier):
    """DistilBERT with a head that labels each token."""

    _base_class = DistilBertModel
    _other_heads = ("vocab_",)
