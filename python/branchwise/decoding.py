"""Greedy decoding, sampling and beam search, as plain `while` loops. Under `bw.function` each is one graph.

All three call `step(tokens, state)`, where `tokens` holds the sequences so far as int64 `(rows, length)`. It
returns the next token's logits, `(rows, vocabulary)`, and the new state. A logit of `-inf` forbids its token.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base import nests
from branchwise.jit.control import callback
from branchwise.nn import checks, functions
from branchwise.nn.selecting import top_k as largest
from branchwise.nn.types import Array

__all__ = ["beam_search", "greedy", "sample"]

Step = Callable[[Array, Any], tuple[ArrayLike, object]]  # The state is the user's.
Seed = int | Sequence[int] | Array | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator


class Streamer(Protocol):
    """Gets tokens as they come, as the transformers library's streamers do."""

    def put(self, value: Array, /) -> object:
        """Take the prompt, `(batch, length)`, and later each step's tokens, `(batch,)`."""

    def end(self) -> object:
        """Learn that there are no more."""


class TracedStreamer:
    """Marks a streamer whose methods are traced into a graph. Those of any other are callbacks."""


def greedy(
    step: Step,
    prompt: ArrayLike,
    state: object = None,
    *,
    max_new_tokens: int,
    end_id: int | Sequence[int] | None = None,
    pad_id: int = 0,
    streamer: Streamer | None = None,
) -> Array:
    """Return each row of `prompt`, continued with the likeliest token at every step.

    A row that has produced `end_id`, or any of several, is filled up with `pad_id`. Decoding stops once all
    rows have. `streamer.put` gets the prompt and then each step's tokens, and `streamer.end` is called last.
    """

    def choose(logits: Array) -> Array:
        ids: Array = logits.argmax(axis=1)
        return ids

    return _extend(step, prompt, state, choose, max_new_tokens, end_id, pad_id, streamer)


def sample(
    step: Step,
    prompt: ArrayLike,
    state: object = None,
    *,
    max_new_tokens: int,
    end_id: int | Sequence[int] | None = None,
    pad_id: int = 0,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: Seed | None = None,
    streamer: Streamer | None = None,
) -> Array:
    """Decode as `greedy` does, but draw each token from `softmax(logits / temperature)`.

    `top_k` keeps that many of the likeliest tokens. `top_p` then keeps the fewest whose share of the
    probability reaches it. `seed` is whatever `np.random.default_rng` takes.
    """
    message = "temperature must be above 0 and finite, not {}"
    checks.require((temperature > 0) & (temperature < math.inf), ValueError, message, temperature)
    if top_k is not None:
        top_k = at_least(top_k, 1, "top_k")
    if top_p is not None:
        message = "top_p must be above 0 and at most 1, not {}"
        checks.require((top_p > 0) & (top_p <= 1), ValueError, message, top_p)
    generator = np.random.default_rng(seed)

    def choose(logits: Array) -> Array:
        rows, vocabulary = logits.shape
        logits = logits.astype(np.float64) / temperature
        if top_k is None and top_p is None:
            return _draw(functions.softmax(logits), generator)
        logits, ids = largest(logits, vocabulary if top_k is None else min(top_k, vocabulary))
        chances = functions.softmax(logits)
        if top_p is not None:
            chances = np.where(chances.cumsum(axis=1) - chances < top_p, chances, 0)
        return ids[np.arange(rows), _draw(chances, generator)]

    return _extend(step, prompt, state, choose, max_new_tokens, end_id, pad_id, streamer)


def beam_search(
    step: Step,
    prompt: ArrayLike,
    state: object = None,
    *,
    max_new_tokens: int,
    end_id: int | Sequence[int] | None = None,
    pad_id: int = 0,
    beam_size: int = 4,
    alpha: float = 0.6,
    stop_early: bool = True,
    must_end: bool = True,
) -> tuple[Array, Array]:
    """Return the best sequences, `(batch, beam_size, length)`, and their scores, best first.

    A sequence that ends after `n` new tokens scores `log_probability / ((5 + n) / 6) ** alpha`. A place that
    no sequence fills scores `-inf`. An item in which nothing ends gets its unfinished beams, with their
    log-probabilities. Without `must_end`, reaching `max_new_tokens` counts as ending.

    The search stops once the best sequence is certain, or without `stop_early` once all of them are.

    The first step has one row for each item, and later ones `beam_size`. Every array in the state follows
    the rows along its first axis. Scalars, strings and `None` are shared by all rows.
    """
    tokens = _checked_prompt(prompt)
    limit = at_least(max_new_tokens, 0, "max_new_tokens")
    beam_size = at_least(beam_size, 1, "beam_size")
    end_ids, pad_id = checked_end_ids(end_id, "end_id"), operator.index(pad_id)
    message = "alpha must be at least 0 and finite, not {}"
    checks.require((alpha >= 0) & (alpha < math.inf), ValueError, message, alpha)

    batch = len(tokens)
    items = np.arange(batch)[:, None]
    alive = np.repeat(tokens[:, None], beam_size, axis=1)
    alive_totals = np.full((batch, beam_size), -np.inf)
    alive_totals[:, 0] = 0  # The other beams would only repeat this one.
    finished, finished_scores = alive, np.full((batch, beam_size), -np.inf)

    count, is_settled = 0, np.False_
    while count < limit and not is_settled:
        logits, state = _advance(step, tokens, state, end_ids)
        count += 1

        # A dead end gives NaN.
        log_chances = np.where(logits == -np.inf, -np.inf, functions.log_softmax(logits))
        totals, rows, ids = best_continuations(log_chances, alive_totals, len(end_ids))
        candidates = np.concatenate([tokens[rows], ids[:, :, None]], axis=2)
        has_ended = is_end(ids, end_ids)
        alive_totals, kept = largest(np.where(has_ended, -np.inf, totals), beam_size)
        alive = candidates[items, kept]
        state = reordered(state, rows[items, kept].ravel(), len(tokens))
        tokens = alive.reshape((batch * beam_size, alive.shape[2]))

        if not must_end:
            has_ended = has_ended | (count == limit)
        scores = np.where(has_ended, totals / _length_penalty(count, alpha), -np.inf)
        finished = np.concatenate([finished, np.full((batch, beam_size, 1), pad_id)], axis=2)
        finished_scores, kept = largest(np.concatenate([finished_scores, scores], axis=1), beam_size)
        finished = np.concatenate([finished, candidates], axis=1)[items, kept]

        best_possible = alive_totals[:, 0] / _length_penalty(limit, alpha)
        is_settled = (finished_scores[:, 0 if stop_early else -1] >= best_possible).all()

    any_finished = finished_scores[:, :1] > -np.inf
    sequences = np.where(any_finished[:, :, None], finished, alive)
    return sequences, np.where(any_finished, finished_scores, alive_totals)


def _extend(
    step: Step,
    prompt: ArrayLike,
    state: object,
    choose: Callable[[Array], Array],
    max_new_tokens: int,
    end_id: int | Sequence[int] | None,
    pad_id: int,
    streamer: Streamer | None,
) -> Array:
    tokens = _checked_prompt(prompt)
    limit = at_least(max_new_tokens, 0, "max_new_tokens")
    end_ids, pad_id = checked_end_ids(end_id, "end_id"), operator.index(pad_id)
    if streamer is not None:
        check_streamer(streamer)
        _notify(streamer, "put", tokens)

    count, has_ended = 0, np.zeros(len(tokens), bool)
    while count < limit and not has_ended.all():
        logits, state = _advance(step, tokens, state, end_ids)
        count += 1
        ids = np.where(has_ended, pad_id, choose(logits))
        tokens = np.concatenate([tokens, ids[:, None]], axis=1)
        has_ended = has_ended | is_end(ids, end_ids)
        if streamer is not None:
            _notify(streamer, "put", ids)
    if streamer is not None:
        _notify(streamer, "end")
    return tokens


def _notify(streamer: Streamer, method: str, *tokens: Array) -> None:
    if isinstance(streamer, TracedStreamer):
        getattr(streamer, method)(*tokens)
    else:
        callback(getattr(streamer, method), None, *tokens)


def check_streamer(streamer: object) -> None:
    """Raise unless an object can serve as a streamer."""
    if not (hasattr(streamer, "put") and hasattr(streamer, "end")):
        raise TypeError(f"a streamer needs the methods put and end, which a {type(streamer).__name__} lacks")


def _advance(step: Step, tokens: Array, state: object, end_ids: Sequence[int]) -> tuple[Array, object]:
    result = step(tokens, state)
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError("step must return a pair: the logits and the new state")
    logits = np.asarray(result[0])
    checks.require_shape(logits.shape, (len(tokens), None), "the logits that step returns")
    for end_id in end_ids:
        message = "end_id is {}, but step returns only {} logits"
        checks.require(end_id < logits.shape[1], ValueError, message, end_id, logits.shape[1])
    return logits, result[1]


def is_end(ids: Array, end_ids: Sequence[int]) -> Array:
    """Return which ids end a sequence."""
    found = np.zeros(ids.shape, bool)
    for end_id in end_ids:
        found = found | (ids == end_id)
    return found


def _draw(weights: Array, generator: np.random.Generator) -> Array:
    """Return a column for each row, with chances in proportion to the weights."""
    running_sums = weights.cumsum(axis=1)
    message = "cannot sample: a row of logits has NaN or +inf, or forbids every token"
    checks.require((running_sums[:, -1] > 0).all(), ValueError, message)
    thresholds = generator.random(len(weights)) * running_sums[:, -1]
    columns: Array = (running_sums > thresholds[:, None]).argmax(axis=1)
    return columns


def _length_penalty(length: int, alpha: float) -> float:
    return math.pow((5 + length) / 6, alpha)


def best_continuations(log_chances: Array, beam_totals: Array, endings: int) -> tuple[Array, Array, Array]:
    """Return the log-probability, the row and the token of each item's best continuations.

    Each beam can end in `endings` ways, and enough are returned to fill the beams with those that go on.
    """
    batch, beam_size = beam_totals.shape
    rows_per_item, vocabulary = len(log_chances) // batch, log_chances.shape[1]
    log_chances, before = log_chances.reshape((batch, rows_per_item, vocabulary)), beam_totals[:, :, None]
    totals = np.where(before == -np.inf, -np.inf, before + log_chances)  # An empty beam may give NaN.
    choices, count = beam_size * vocabulary, beam_size * (1 + max(endings, 1))
    totals, positions = largest(totals.reshape((batch, choices)), min(count, choices))
    checks.require(~np.isnan(totals).any(), ValueError, "cannot search: a row of logits has NaN or +inf")
    rows = np.arange(batch)[:, None] * rows_per_item + positions // vocabulary % rows_per_item
    return totals, rows, positions % vocabulary


def reordered(state: object, rows: Array, row_count: int) -> object:
    """Return the state of these rows."""

    def reorder(leaf: object) -> object:
        if leaf is None or isinstance(leaf, (int, float, str, np.generic)):
            return leaf
        if not isinstance(leaf, np.ndarray):
            raise TypeError(f"the state holds arrays in tuples, lists and dicts, not a {type(leaf).__name__}")
        if leaf.ndim == 0:
            return leaf
        message = "every array in the state needs one row for each of the {} sequences, but one has {}"
        checks.require(len(leaf) == row_count, ValueError, message, row_count, len(leaf))
        return leaf[rows]

    return nests.map_leaves(reorder, state)


def _checked_prompt(prompt: ArrayLike) -> Array:
    tokens = np.asarray(prompt)
    checks.require_shape(tokens.shape, (None, None), "the prompt, which is (batch, length),")
    checks.require(tokens.size > 0, ValueError, "the prompt is empty: its shape is {}", tokens.shape)
    if tokens.dtype.kind not in "iu":
        raise TypeError(f"the prompt must hold integers, not {tokens.dtype}")
    return tokens.astype(np.int64)


def checked_end_ids(end_id: Any, name: str) -> tuple[int, ...]:
    """Return no, one or several end tokens as a tuple."""
    if end_id is None:
        return ()
    ids = end_id if isinstance(end_id, (list, tuple)) or np.ndim(end_id) else [end_id]
    return tuple([at_least(each, 0, name) for each in ids])


def at_least(value: Any, least: int, name: str) -> int:
    """Return an integer argument, which may be known only at run time."""
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iu":
        raise TypeError(f"{name} must be an integer, not {value}")
    checks.require(value >= least, ValueError, "{} must be at least {}, not {}", name, least, value)
    return int(value)
