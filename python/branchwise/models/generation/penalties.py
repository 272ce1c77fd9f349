"""The settings of `generate` that change the next token's scores, given the tokens so far."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from branchwise import decoding
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag


def check(options: Mapping[str, Any]) -> None:
    """Raise for an option that is out of range."""
    for name, least in (("min_length", 0), ("min_new_tokens", 0), ("no_repeat_ngram_size", 1)):
        if name in options:
            decoding.at_least(options[name], least, name)
    if "repetition_penalty" in options:
        penalty = options["repetition_penalty"]
        message = "repetition_penalty must be above 0 and finite, not {}"
        checks.require((penalty > 0) & (penalty < math.inf), ValueError, message, penalty)


def apply(
    scores: Array,
    tokens: Array,
    is_token: Array,
    count: int,
    end_ids: Sequence[int],
    options: Mapping[str, Any],
) -> Array:
    """Return the scores, `(rows, vocabulary)`, for the token that follows `count` new ones."""
    vocabulary = scores.shape[1]
    if "repetition_penalty" in options:
        penalty = np.asarray(options["repetition_penalty"], scores.dtype)
        is_repeat = _marked(tokens, is_token.cumsum(axis=1) > 0, vocabulary)
        scores = np.where(is_repeat, np.where(scores < 0, scores * penalty, scores / penalty), scores)
    if "no_repeat_ngram_size" in options:
        is_repeat = _would_repeat(tokens, int(options["no_repeat_ngram_size"]), vocabulary)
        scores = np.where(is_repeat, -np.inf, scores)
    if "min_new_tokens" in options:
        scores = _forbidden(scores, end_ids, count < options["min_new_tokens"])
    elif "min_length" in options:
        scores = _forbidden(scores, end_ids, tokens.shape[1] < options["min_length"])
    scores = _forbidden(scores, options.get("suppress_tokens", ()), True)
    return _forbidden(scores, options.get("begin_suppress_tokens", ()), count == 0)


def _forbidden(scores: Array, ids: Sequence[int], applies: Flag) -> Array:
    if len(ids) == 0:
        return scores
    return np.where(np.isin(np.arange(scores.shape[1]), np.asarray(ids)) & applies, -np.inf, scores)


def _marked(ids: Array, counts: Array, vocabulary: int) -> Array:
    """Return, for each row, which tokens are among those of its ids that count."""
    marks = np.zeros((len(ids), vocabulary + 1), bool)
    marks[np.arange(len(ids))[:, None], np.where(counts, ids, vocabulary)] = True
    return marks[:, :vocabulary]


def _would_repeat(tokens: Array, size: int, vocabulary: int) -> Array:
    """Return which tokens would complete a run of `size` tokens that a row already has."""
    length = tokens.shape[1]
    starts, offsets = np.arange(max(length - size + 1, 0)), np.arange(min(size - 1, length))
    beginnings = tokens[:, starts[:, None] + offsets]
    latest = tokens[:, length - len(offsets) + offsets]
    return _marked(tokens[:, starts + size - 1], (beginnings == latest[:, None]).all(axis=2), vocabulary)
