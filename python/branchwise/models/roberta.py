"""RoBERTa: a BERT whose positions skip the padding, with heads of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.models import bert, decoders, heads, parts
from branchwise.nn import checks
from branchwise.nn.types import Array


@dataclasses.dataclass(frozen=True)
class RobertaConfig(bert.BertConfig):
    """The settings of a RoBERTa, under the names in `config.json`."""

    model_type: ClassVar[str] = "roberta"

    vocab_size: int = 50265
    _: dataclasses.KW_ONLY
    pad_token_id: int | None = 1
    bos_token_id: int | None = 0
    eos_token_id: int | Sequence[int] | None = dataclasses.field(default=2, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pad_token_id is None or not 0 <= self.pad_token_id < self.max_position_embeddings - 1:
            raise ValueError(f"RoBERTa's positions follow pad_token_id, which cannot be {self.pad_token_id}")


class RobertaModel(bert.BertModel):
    """The RoBERTa encoder."""

    _family = bert.BertModel._family._replace(
        config_class=RobertaConfig, prefix="roberta", word_scores="lm_head.decoder"
    )
    _other_heads = ("lm_head.", "classifier.", "qa_outputs.")

    def _embed_positions(self, input_ids: ArrayLike, start: int, positions: Array | None) -> Array:
        """Padding has the position `pad_token_id`, and the tokens have those that follow it."""
        pad = self.config.pad_token_id
        if positions is None:
            is_token = np.asarray(input_ids) != pad
            counts = np.where(is_token, start + is_token.cumsum(axis=1), 0)
            longest, limit = counts.max(initial=0), self._position_limit() - pad - 1
            message = "the text has {} tokens, and this model takes from 1 to {}"
            checks.require(longest <= limit, ValueError, message, longest, limit)
            positions = pad + counts
        return parts.look_up(self.positions, positions, pad)


class RobertaForMaskedLM(bert.BertForMaskedLM):
    """RoBERTa with the head that scores every word of the vocabulary at each position."""

    _base_class = RobertaModel
    _stored_head = ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias")

    def _activation(self) -> str:
        return "gelu"  # Whatever the blocks have.


class RobertaForCausalLM(decoders.CausalLM, RobertaForMaskedLM):
    """RoBERTa as a language model. It continues texts only if its config has `is_decoder`."""


class RobertaForSequenceClassification(heads.Classifier):
    """RoBERTa with a head of two layers that labels a text by its first token."""

    _base_class = RobertaModel
    _base_options = bert.WITHOUT_POOLER
    _other_heads = ("lm_head.",)
    _output = "classifier.out_proj"

    def _make_head(self, make: parts.Maker) -> None:
        self.transform = make.dense(make.width, make.width, "tanh")
        super()._make_head(make)

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        outputs = self.base_model(input_ids, *args, **kwargs, _first_only=True)
        x = self.transform(self.dropout(outputs[0][:, 0]))
        return (self.classifier(self.dropout(x)), *outputs[1:])

    def _head_names(self) -> parts.Names:
        yield "classifier.dense", self.transform
        yield from super()._head_names()


class RobertaForTokenClassification(heads.TokenClassifier):
    """RoBERTa with a head that labels each token."""

    _base_class = RobertaModel
    _base_options = bert.WITHOUT_POOLER
    _other_heads = ("lm_head.",)
