"""`generate` for language models: turns its settings into one of the decoders, and runs that as a graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from branchwise import decoding
from branchwise.base.specs import TensorSpec
from branchwise.models.generation import beams, graphs, penalties, streaming
from branchwise.models.generation.config import GenerationConfig, resolve
from branchwise.nn import checks, functions
from branchwise.nn.types import Array

# For each block, the keys and the values of the tokens so far, as (batch, heads, length, width).
Cache = tuple[tuple[Array, Array], ...]
Settings = Mapping[str, Any]

_DEFAULT_NEW_TOKENS = 20
# The value at which each does nothing, and is left out of the graph.
_SAMPLING = {"temperature": 1, "top_k": 0, "top_p": 1}
_PENALTIES = {"repetition_penalty": 1, "no_repeat_ngram_size": 0, "min_length": 0}


class LanguageModel(graphs.DecodingModel):
    """A model that continues texts, with a key-value cache."""

    _decode_signature = (TensorSpec((None, None), np.int64), TensorSpec((None, None), bool))
    generation_config: GenerationConfig

    def _limits(self) -> tuple[int, int]:
        """Return the size of the vocabulary, and the number of positions."""
        raise NotImplementedError

    def _require_room(self, length: int, what: str) -> None:
        """Raise if the model cannot read this many tokens."""
        raise NotImplementedError

    def _empty_cache(self, batch: int) -> Cache:
        raise NotImplementedError

    def _next_logits(
        self, ids: Array, is_token: Array, positions: Array, cache: Cache
    ) -> tuple[Array, Cache]:
        """Return the logits of the token that follows `ids`, and the extended cache."""
        raise NotImplementedError

    def generate(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        *,
        generation_config: GenerationConfig | None = None,
        streamer: decoding.Streamer | None = None,
        seed: int | None = None,
        alpha: float | None = None,
        stop_at_eos: bool = True,
        **keywords: object,
    ) -> Array:
        """Return each prompt with its continuation, as int64 `(batch, length)`, decoded by one graph.

        Keywords are the fields of `GenerationConfig`, and default to the model's `generation_config`. Pad
        shorter prompts on the left, and mark the padding with 0 in `attention_mask`. `seed` fixes sampling,
        and `alpha` ranks beams as `bw.decoding.beam_search` does. A `streamer` gets the tokens as they come.
        """
        if isinstance(input_ids, Mapping):
            raise TypeError("generate takes input_ids, and no mapping: write `generate(**inputs)`")
        configs = [self.generation_config] + ([] if generation_config is None else [generation_config])
        settings = resolve(configs, keywords)
        decoder, chosen = _choose_decoder(settings, keywords, seed, alpha)
        end_ids = _end_ids(settings, keywords, self._limits()[0])
        pad_id = settings["pad_token_id"]

        plan = _lengths(settings, keywords)
        if attention_mask is None:
            attention_mask = np.ones(np.shape(input_ids), bool)
            if pad_id is not None and pad_id not in end_ids:
                plan |= graphs.graph_inputs(masked_id=pad_id)
        if pad_id is None or (decoder is beams.search and pad_id == 0):  # As in the transformers library.
            pad_id = end_ids[0] if end_ids else 0
        end_id = tuple(np.int64(each) for each in end_ids) if stop_at_eos else ()
        options = {**chosen, **graphs.graph_inputs(pad_id=pad_id), "end_id": end_id}
        adjustments = _penalties(settings)
        if streamer is None:
            return self._decode_graph(input_ids, attention_mask, decoder, options, plan, adjustments)

        decoding.check_streamer(streamer)
        if decoder not in (decoding.greedy, decoding.sample):
            raise ValueError("a streamer cannot be combined with a beam search")
        with streaming.relayed(streamer) as relay:
            options["streamer"] = relay
            return self._decode_graph(input_ids, attention_mask, decoder, options, plan, adjustments)

    def _count_new_tokens(self, length: int, plan: Settings) -> int:
        if "max_new_tokens" in plan:
            count = decoding.at_least(plan["max_new_tokens"], 0, "max_new_tokens")
        elif "max_length" in plan:
            count = decoding.at_least(plan["max_length"], 1, "max_length") - length
            message = "the prompt has {} tokens, which leaves no room under max_length={}"
            checks.require(count > 0, ValueError, message, length, plan["max_length"])
        else:
            count = max(1, min(_DEFAULT_NEW_TOKENS, self._limits()[1] - length))
        setting = "max_length" if "max_length" in plan and "max_new_tokens" not in plan else "max_new_tokens"
        self._require_room(length + count, f"the prompt and {setting}")
        return count

    def _decode(
        self,
        input_ids: Array,
        attention_mask: Array,
        decoder: Callable[..., Array],
        options: Settings,
        plan: Settings,
        adjustments: Settings,
    ) -> Array:
        batch, length = input_ids.shape
        checks.require(length > 0, ValueError, "the prompt is empty")
        checks.require(batch > 0, ValueError, "the prompt is empty: it has no rows")
        count = self._count_new_tokens(length, plan)
        penalties.check(adjustments)
        checks.require_shape(attention_mask.shape, input_ids.shape, "attention_mask")
        message = "a row of attention_mask ends in 0: pad prompts on the left"
        if "masked_id" in plan:
            attention_mask = input_ids != plan["masked_id"]
            message = "a prompt ends in pad_token_id: pad prompts on the left, or pass an attention_mask"
        checks.require(attention_mask[:, -1].all(), ValueError, message)
        if "copies" in plan:
            input_ids = np.repeat(input_ids, plan["copies"], axis=0)
            attention_mask = np.repeat(attention_mask, plan["copies"], axis=0)

        def step(tokens: Array, state: tuple[Array, Cache]) -> tuple[Array, tuple[Array, Cache]]:
            is_token, cache = state
            start = cached_length(cache)
            positions = np.maximum(is_token.cumsum(axis=1) - 1, 0)[:, start:]  # Padding takes up none.
            scores, cache = self._next_logits(tokens[:, start:], is_token, positions, cache)
            if decoder is beams.search:
                scores = functions.log_softmax(scores)
            made = tokens.shape[1] - length
            scores = penalties.apply(scores, tokens, is_token, made, options["end_id"], adjustments)
            return scores, (np.concatenate([is_token, np.ones((len(tokens), 1), bool)], axis=1), cache)

        state = (attention_mask, self._empty_cache(len(input_ids)))
        return decoder(step, input_ids, state, max_new_tokens=count, **options)


def cached_length(cache: Cache) -> int:
    """Return how many tokens a cache holds."""
    length: int = cache[0][0].shape[2]
    return length


def _in_effect(settings: Settings, neutral: Mapping[str, int]) -> dict[str, Array]:
    """Return the settings that are neither unset nor at their neutral value, as inputs of the graph."""
    found = graphs.graph_inputs(**{name: settings.get(name) for name in neutral})
    # A run-time value may be anything, so it stays.
    return {name: value for name, value in found.items() if not graphs.is_known_as(value, neutral[name])}


def _count(settings: Settings, name: str) -> int:
    return 1 if settings[name] is None else decoding.at_least(settings[name], 1, name)


def _choose_decoder(
    settings: Settings, keywords: Settings, seed: int | None, alpha: float | None
) -> tuple[Callable[..., Array], Settings]:
    beam_size, keep = _count(settings, "num_beams"), _count(settings, "num_return_sequences")
    if settings["do_sample"]:
        message = "a beam search cannot be combined with do_sample=True"
        checks.require(beam_size == 1 and alpha is None, ValueError, message)
        return decoding.sample, _in_effect(settings, _SAMPLING) | graphs.graph_inputs(seed=seed)
    if idle := _in_effect(keywords, _SAMPLING) | graphs.graph_inputs(seed=seed):
        raise ValueError(f"{', '.join(idle)} can be used only with do_sample=True")
    message = "num_return_sequences={} needs do_sample=True, or as many num_beams"
    checks.require(keep <= beam_size, ValueError, message, keep)
    if alpha is not None and (settings["num_beams"] is None or keywords.get("length_penalty") is not None):
        raise ValueError("alpha needs num_beams, and cannot be combined with length_penalty")
    if graphs.is_known_as(beam_size, 1):
        return decoding.greedy, {}
    checks.require(beam_size > 1, ValueError, "num_beams=1 must be a Python int inside a graph")

    options = graphs.graph_inputs(beam_size=beam_size, keep=keep)
    if alpha is not None:
        if keywords.get("early_stopping") is not None:
            raise ValueError("alpha cannot be combined with early_stopping")
        return _best_by_alpha, options | graphs.graph_inputs(alpha=alpha)
    stopping = settings["early_stopping"]
    if stopping not in (None, False, True, "never"):
        raise ValueError(f"early_stopping must be True, False or 'never', not {stopping!r}")
    rule = {"early_stopping": "never" if stopping == "never" else bool(stopping)}
    return beams.search, options | rule | graphs.graph_inputs(length_penalty=settings["length_penalty"])


def _best_by_alpha(*args: Any, keep: int, **options: Any) -> Array:
    sequences, _ = decoding.beam_search(*args, **options, stop_early=keep == 1, must_end=False)
    return sequences[:, :keep].reshape((len(sequences) * keep, sequences.shape[2]))


def _end_ids(settings: Settings, keywords: Settings, vocabulary: int) -> tuple[int, ...]:
    ids = decoding.checked_end_ids(settings["eos_token_id"], "eos_token_id")
    # A small model may keep a large one's default, which it never reaches.
    if "eos_token_id" not in keywords:
        return tuple(each for each in ids if each < vocabulary)
    for each in ids:
        message = "eos_token_id is {}, but the vocabulary has {} tokens"
        checks.require(each < vocabulary, ValueError, message, each, vocabulary)
    return ids


def _lengths(settings: Settings, keywords: Settings) -> dict[str, Array]:
    """Return how long the sequences get, and how many are drawn for each prompt."""
    for total, new in (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")):
        if keywords.get(total) is not None and settings[new] is not None:
            warnings.warn(f"{new} is set, and takes the place of {total}", stacklevel=3)
    copies = settings["num_return_sequences"] if settings["do_sample"] else None
    return graphs.graph_inputs(
        max_new_tokens=settings["max_new_tokens"], max_length=settings["max_length"], copies=copies
    )


def _penalties(settings: Settings) -> dict[str, Array]:
    options = _in_effect(settings, _PENALTIES) | graphs.graph_inputs(
        min_new_tokens=settings["min_new_tokens"]
    )
    for name in ("suppress_tokens", "begin_suppress_tokens"):
        if settings[name] is not None and len(settings[name]):
            ids = np.asarray(settings[name])
            if ids.ndim != 1 or ids.dtype.kind not in "iu":
                raise TypeError(f"{name} must be a list of token ids, not {settings[name]}")
            options[name] = ids
    return options
