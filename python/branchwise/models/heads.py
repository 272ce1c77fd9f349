"""Heads that several families put on their base models."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from branchwise.layers import Dense, Dropout, Embedding
from branchwise.layers.initializers import Initializer
from branchwise.models import parts
from branchwise.models.checkpoints import Checkpoint, StoredAxes
from branchwise.models.pretrained import PreTrainedModel
from branchwise.nn import checks
from branchwise.nn.types import Array


class WithHead(PreTrainedModel):
    """A base model of the class `_base_class`, and layers that read its output."""

    _base_class: ClassVar[Any]
    _base_options: ClassVar[Mapping[str, object]] = {}

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "_base_class" in vars(cls):
            cls._family = cls._base_class._family

    def __init__(self, config: Any, *, initializer: Initializer | None = None) -> None:
        super().__init__(config)
        base = self._base_class(config, initializer=initializer, **self._base_options)
        setattr(self, self._family.prefix, base)
        self._make_head(base._maker(config, initializer))
        self.built, self._first_input = True, base._first_input

    @property
    def base_model(self) -> Any:
        """The model without its head."""
        return getattr(self, self._family.prefix)

    def _make_head(self, make: parts.Maker) -> None:
        raise NotImplementedError

    def _head_names(self) -> parts.Names:
        raise NotImplementedError

    def _names(self) -> parts.Names:
        yield from self.base_model._names()
        yield from self._head_names()

    def _stored_axes(self) -> StoredAxes:
        in_base = self.base_model._named_weights()
        in_head = {name: axes for name, axes in super()._stored_axes().items() if name not in in_base}
        return {**self.base_model._stored_axes(), **in_head}


class WordScorer(WithHead):
    """Scores every word of the vocabulary at each position."""

    head: Embedding | None = None  # The output layer, unless that shares the token embeddings.

    def _make_head(self, make: parts.Maker) -> None:
        if not self.config.tie_word_embeddings:
            self.head = make.table(self.config.vocab_size, "lm_head")

    def _logits(self, hidden: Array) -> Array:
        table = self.base_model.words if self.head is None else self.head
        logits: Array = hidden @ table.embeddings.T
        return logits

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Take the base model's inputs. Return each word's logit at each position, and what is asked for."""
        outputs = self.base_model(input_ids, *args, **kwargs)
        return (self._logits(outputs[0]), *outputs[1:])

    def _head_names(self) -> parts.Names:
        if self.head is not None:
            yield self._family.word_scores, self.head

    @classmethod
    def _to_fill(cls, config: Any, checkpoint: Checkpoint, **kwargs: Any) -> Self:
        scores, words = f"{cls._family.word_scores}.weight", f"{cls._family.words}.weight"
        if config.tie_word_embeddings and not checkpoint.tie(scores, words):
            config = dataclasses.replace(config, tie_word_embeddings=False)
        return super()._to_fill(config, checkpoint, **kwargs)


def _with_labels(config: Any, count: int) -> Any:
    if count == config.num_labels:
        return config
    return dataclasses.replace(config, num_labels=count, id2label=None, label2id=None)


class Classifier(WithHead):
    """Scores `num_labels` classes. A checkpoint without such a head gets a random one."""

    _own_keywords = ("ignore_mismatched_sizes",)
    _may_be_new = ("pooler.", "pre_classifier", "classifier", "score")
    _output: ClassVar[str] = "classifier"  # The last layer's name in a checkpoint.
    _labels_tokens: ClassVar[bool] = False

    def __init__(
        self, config: Any, num_labels: int | None = None, *, initializer: Initializer | None = None
    ) -> None:
        if num_labels is None:
            num_labels = config.num_labels or 2
        self.num_labels = checks.positive_integer(num_labels, "num_labels")
        super().__init__(_with_labels(config, self.num_labels), initializer=initializer)

    def _completed(self, config: Any) -> Any:
        return _with_labels(config, config.num_labels or self.num_labels)

    def _adopt(self, config: Any) -> None:
        super()._adopt(config)
        self.num_labels = config.num_labels

    def _config_to_save(self) -> Any:
        """A head that was replaced by a wider or a narrower one has its own number of labels."""
        is_dense = isinstance(self.classifier, Dense)
        return _with_labels(self.config, self.classifier.units) if is_dense else self.config

    def _make_head(self, make: parts.Maker) -> None:
        self.dropout = Dropout(self._dropout_rate())
        self.classifier = make.dense(make.width, self.num_labels, use_bias=self._has_bias())

    def _dropout_rate(self) -> float:
        rate: float | None = self.config.classifier_dropout
        return self.config.hidden_dropout_prob if rate is None else rate

    def _has_bias(self) -> bool:
        return True

    def _head_names(self) -> parts.Names:
        yield self._output, self.classifier

    @classmethod
    def _to_fill(cls, config: Any, checkpoint: Checkpoint, **kwargs: Any) -> Self:
        weight = f"{cls._output}.weight"
        count = checkpoint.shape(weight)[0] if weight in checkpoint and checkpoint.shape(weight) else None
        model = super()._to_fill(config, checkpoint, num_labels=config.num_labels or count)
        problem, unfit = model._misfit(checkpoint, count)
        if unfit and not kwargs.get("ignore_mismatched_sizes"):
            advice = "To train a new head, pass ignore_mismatched_sizes=True."
            raise ValueError(f"{checkpoint.path} {problem}. {advice}")
        checkpoint.discard(unfit)
        return model

    def _misfit(self, checkpoint: Checkpoint, count: int | None) -> tuple[str, list[str]]:
        """Return why the stored head may not serve, and its tensors that do not."""
        prefix = self._output.partition(".")[0] + "."
        stored = checkpoint.names(prefix)
        architectures = str(checkpoint.settings.get("architectures"))
        if not self._labels_tokens and "TokenClassification" in architectures:
            return "has a classifier that labels each token, and not whole texts", stored
        if self._labels_tokens and "SequenceClassification" in architectures:
            return "has a classifier that labels whole texts, and not each token", stored
        if set(stored) != {name for name in self._named_weights() if name.startswith(prefix)}:
            return f"has a classifier with other layers: {', '.join(stored)}", stored
        unfit = [] if count == self.num_labels else checkpoint.names(f"{self._output}.")
        return f"has a head for {count} labels, not {self.num_labels}", unfit


class TokenClassifier(Classifier):
    """Labels each token."""

    _labels_tokens = True

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return each token's `num_labels` logits, and what is asked for."""
        outputs = self.base_model(input_ids, *args, **kwargs)
        return (self.classifier(self.dropout(outputs[0])), *outputs[1:])
