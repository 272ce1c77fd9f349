"""The beam search of `generate`, which ranks and stops as the transformers library's does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from branchwise import decoding
from branchwise.nn import checks
from branchwise.nn.selecting import top_k as largest
from branchwise.nn.types import Array


def search(
    step: Callable[[Array, object], tuple[Array, object]],
    tokens: Array,
    state: object,
    *,
    max_new_tokens: int,
    end_id: Sequence[int],
    pad_id: int,
    beam_size: int,
    keep: int,
    length_penalty: float = 1.0,
    early_stopping: bool | str = False,
) -> Array:
    """Return the `keep` best sequences of each item, as rows. `step` returns log-probabilities.

    A sequence of `n` new tokens scores `log_probability / n ** length_penalty`.
    """
    limit = decoding.at_least(max_new_tokens, 0, "max_new_tokens")
    beam_size = decoding.at_least(beam_size, 1, "num_beams")
    checks.require(np.isfinite(length_penalty), ValueError, "length_penalty is {}", length_penalty)
    batch, prompt_length = tokens.shape
    items = np.arange(batch)[:, None]
    alive_totals = np.full((batch, beam_size), -np.inf)
    alive_totals[:, 0] = 0  # The other beams would only repeat this one.
    finished = np.repeat(tokens[:, None], beam_size, axis=1)
    finished_scores = np.full((batch, beam_size), -np.inf)
    finished_counts = np.zeros((batch, beam_size), np.int64)

    count, is_open = 0, np.ones((batch, 1), bool)
    while count < limit and is_open.any():
        log_chances, state = step(tokens, state)
        count += 1

        totals, rows, ids = decoding.best_continuations(log_chances, alive_totals, len(end_id))
        candidates = np.concatenate([tokens[rows], ids[:, :, None]], axis=2)
        has_ended = decoding.is_end(ids, end_id) | (count == limit)
        alive_totals, kept = largest(np.where(has_ended, -np.inf, totals), beam_size)
        state = decoding.reordered(state, rows[items, kept].ravel(), len(tokens))
        tokens = candidates[items, kept].reshape((batch * beam_size, candidates.shape[2]))

        # The candidates past `beam_size` are there only to refill the beams.
        is_finished = has_ended & is_open & (np.arange(ids.shape[1]) < beam_size)
        scores = np.where(is_finished, totals / math.pow(count, length_penalty), -np.inf)
        finished_scores, kept = largest(np.concatenate([finished_scores, scores], axis=1), beam_size)
        finished = np.concatenate([finished, np.full((batch, beam_size, 1), pad_id)], axis=2)
        finished = np.concatenate([finished, candidates], axis=1)[items, kept]
        finished_counts = np.concatenate([finished_counts, np.full(ids.shape, count)], axis=1)[items, kept]

        worst = finished_scores[:, -1:]
        horizon = limit if early_stopping == "never" and length_penalty > 0 else count
        is_open = is_open & (alive_totals[:, :1] / math.pow(horizon, length_penalty) > worst)
        if early_stopping is True:
            is_open = is_open & (worst == -np.inf)

    length = prompt_length + finished_counts[:, :keep].max()
    return finished[:, :keep, :length].reshape((batch * keep, length))
