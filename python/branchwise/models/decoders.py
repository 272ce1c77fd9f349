"""What the models that read from left to right share: their inputs, their cache and their heads."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.initializers import Initializer
from branchwise.models import configs, heads, parts, sources
from branchwise.models.generation.config import GenerationConfig, unknown
from branchwise.models.generation.language_model import Cache, LanguageModel, cached_length
from branchwise.models.pretrained import PreTrainedModel
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag

# The last hidden state, the extended cache, and if asked the earlier hidden states and the attentions.
Transformed = tuple[Array, Cache, tuple[Array, ...], tuple[Array, ...]]

_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecoderConfig(configs.PreTrainedConfig):
    """The settings of a decoder's head for tokens, whose dropout is the first that is set, or 0.1."""

    classifier_dropout: float | None = None
    hidden_dropout: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        parts.check_fractions(self, "classifier_dropout", "hidden_dropout")


class Decoder(PreTrainedModel):
    """A stack of causal blocks. A family supplies `_transform` and `_empty_cache`."""

    _other_heads = ("lm_head.", "score.", "classifier.", "qa_outputs.", "multiple_choice_head.")
    blocks: list[Any]

    def _position_limit(self) -> int:
        """Return the number of positions. Only a table of them sets a limit."""
        return np.iinfo(np.int64).max

    def _empty_cache(self, batch: int) -> Cache:
        raise NotImplementedError

    def _transform(
        self,
        ids: ArrayLike,
        positions: Array,
        is_visible: Array | None,
        cache: Cache | None,
        output_hidden_states: Flag,
        output_attentions: Flag,
    ) -> Transformed:
        raise NotImplementedError

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        cache: Cache | None = None,
        use_cache: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
    ) -> parts.Outputs:
        """Return the last hidden state, and if asked the extended cache, all hidden states and attentions.

        `input_ids` are the tokens that follow those in `cache`. `attention_mask` covers both, with 1 for a
        token and 0 for padding. Padding takes up positions too, unless `position_ids` says otherwise.
        """
        config = self.config
        wants_states = parts.flag(output_hidden_states, config.output_hidden_states, "output_hidden_states")
        wants_attentions = parts.flag(output_attentions, config.output_attentions, "output_attentions")
        batch, length = parts.batch_and_length(input_ids, "input_ids")
        start = checked_cache_length(cache, len(self.blocks))
        if position_ids is None:
            require_room(start + length, self._position_limit(), "input_ids and the cache")
            positions = np.arange(start, start + length)[None]
        else:
            positions = parts.checked_positions(position_ids, batch, length, self._position_limit())
        is_visible = None
        if attention_mask is not None:
            is_visible = parts.visible_tokens(attention_mask, batch, start + length)
        elif position_ids is not None and cache is None and use_cache is False:
            is_visible = parts.visible_in_packs(positions)

        x, cache, hidden_states, attentions = self._transform(
            input_ids, positions, is_visible, cache, wants_states, wants_attentions
        )
        outputs: parts.Outputs = (x,)
        if use_cache:
            outputs += (cache,)
        if wants_states:
            outputs += ((*hidden_states, x),)
        if wants_attentions:
            outputs += (attentions,)
        return outputs


def empty_cache(blocks: int, batch: int, heads: int, width: int) -> Cache:
    """Return the cache of no tokens."""
    shape = (batch, heads, 0, width)
    return tuple((np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(blocks))


def checked_cache_length(cache: Cache | None, blocks: int) -> int:
    """Return how many tokens a `cache` argument holds."""
    if cache is None:
        return 0
    if not isinstance(cache, (tuple, list)) or len(cache) != blocks:
        raise TypeError(f"cache must be what use_cache=True returns: keys and values for {blocks} blocks")
    return cached_length(cache)


def require_room(length: int, limit: int, what: str) -> None:
    """Raise if a model with this many positions cannot read this many tokens."""
    message = "{} make {} tokens, and this model has {} positions"
    checks.require(length <= limit, ValueError, message, what, length, limit)


class CausalLM(heads.WordScorer, LanguageModel):
    """Scores the token that follows each position, and continues texts."""

    def __init__(self, config: Any, *, initializer: Initializer | None = None) -> None:
        super().__init__(config, initializer=initializer)
        self.generation_config = GenerationConfig.from_dict(dataclasses.asdict(config))

    def call(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        cache: Cache | None = None,
        use_cache: Flag | None = None,
        *,
        position_ids: ArrayLike | None = None,
        output_hidden_states: Flag | None = None,
        output_attentions: Flag | None = None,
    ) -> Array | parts.Outputs:
        """Return the logits, `(batch, length, vocabulary)`, alone or first in a tuple with what is asked for.

        A flag that is a tensor always makes the result a tuple. The inputs are the base model's.
        """
        config = self.config
        wants_states = parts.flag(output_hidden_states, config.output_hidden_states, "output_hidden_states")
        wants_attentions = parts.flag(output_attentions, config.output_attentions, "output_attentions")
        outputs = self.base_model(
            input_ids,
            attention_mask,
            cache=cache,
            use_cache=use_cache,
            position_ids=position_ids,
            output_hidden_states=wants_states,
            output_attentions=wants_attentions,
        )
        logits = self._logits(outputs[0])
        flags = (parts.flag(use_cache, False, "use_cache"), wants_states, wants_attentions)
        return logits if all(flag is False for flag in flags) else (logits, *outputs[1:])

    def _limits(self) -> tuple[int, int]:
        return self.config.vocab_size, self.config.max_position_embeddings

    def _require_room(self, length: int, what: str) -> None:
        require_room(length, self.base_model._position_limit(), what)

    def _empty_cache(self, batch: int) -> Cache:
        cache: Cache = self.base_model._empty_cache(batch)
        return cache

    def _next_logits(
        self, ids: Array, is_token: Array, positions: Array, cache: Cache
    ) -> tuple[Array, Cache]:
        flags = {"use_cache": True, "output_hidden_states": False, "output_attentions": False}
        hidden, cache = self.base_model(ids, is_token, cache=cache, position_ids=positions, **flags)
        return self._logits(hidden[:, -1]), cache

    @classmethod
    def _load(cls, request: configs.Request) -> Self:
        path = request.files.optional("generation_config.json")
        defaults = request.base() if path is None else sources.read_json(path)
        changes = {name: request.changes[name] for name in _TOKEN_IDS if name in request.changes}
        model = super()._load(request)
        model.generation_config = GenerationConfig.from_dict(defaults | changes)
        if path is not None:
            model.generation_config.extra = unknown(defaults) or None
        return model

    def _adopt(self, config: Any) -> None:
        for name in _TOKEN_IDS:  # As with the keywords of `from_pretrained`.
            if getattr(config, name) != getattr(self.config, name):
                setattr(self.generation_config, name, getattr(config, name))
        super()._adopt(config)

    def save_pretrained(self, save_directory: str | os.PathLike[str]) -> None:
        """Write a folder that `from_pretrained` reads, with `generation_config.json`."""
        text = sources.json_text(self.generation_config.to_dict())
        super().save_pretrained(save_directory)
        sources.write_text(Path(save_directory, "generation_config.json"), text)


class SequenceClassifier(heads.Classifier):
    """Labels a text by its last token that is not `pad_token_id`, which alone has seen it all."""

    _other_heads = ("lm_head.",)
    _output = "score"

    def _make_head(self, make: parts.Maker) -> None:
        self.classifier = make.dense(make.width, self.num_labels, use_bias=False)

    def call(self, input_ids: ArrayLike, *args: Any, **kwargs: Any) -> parts.Outputs:  # type: ignore[override]
        """Take the base model's inputs. Return `(batch, num_labels)` logits, and what is asked for."""
        outputs = self.base_model(input_ids, *args, **kwargs)
        (batch, length), pad = np.shape(input_ids), self.config.pad_token_id
        if pad is None:
            message = "to classify {} texts at once, the config needs a pad_token_id"
            checks.require(batch == 1, ValueError, message, batch)
            last = outputs[0][:, -1]
        else:
            ends = np.where(np.asarray(input_ids) != pad, np.arange(length), 0).max(axis=1)
            last = outputs[0][np.arange(batch), ends]
        return (self.classifier(last), *outputs[1:])


class TokenClassifier(heads.TokenClassifier):
    """Labels each token, by it and those before it."""

    _other_heads = ("lm_head.",)

    def _dropout_rate(self) -> float:
        rates = (self.config.classifier_dropout, self.config.hidden_dropout)
        return next((rate for rate in rates if rate is not None), 0.1)
