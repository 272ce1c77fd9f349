"""The Universal Transformer: one encoder layer and one decoder layer, each applied again and again."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from branchwise import decoding
from branchwise.base.specs import TensorSpec
from branchwise.layers import Dropout, Layer, initializers
from branchwise.models import parts
from branchwise.models.generation import graphs
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag

_PAD, _END = 0, 1
_NORM_EPSILON = 1e-6

# What is attended to: keys, values, and which of them are visible.
Memory = tuple[Array, ...]


@dataclasses.dataclass(frozen=True)
class UniversalTransformerConfig:
    """The sizes of a Universal Transformer.

    Each stack applies its layer `max_steps` times. If `adaptive`, that is the most: a position halts once its
    halting probabilities add up to more than `1 - halting_epsilon`. Their logits start at `halting_bias`.
    With `freeze_halted` it is then computed no more, and others attend to it as it was in its last step.
    """

    vocab_size: int
    hidden_size: int
    filter_size: int
    num_heads: int
    max_steps: int
    adaptive: bool = False
    halting_epsilon: float = 0.01
    halting_bias: float = 1.0
    dropout: float = 0.1
    freeze_halted: bool = True

    def __post_init__(self) -> None:
        parts.check_sizes(self)
        parts.check_multiple(self, "hidden_size", "num_heads")
        checks.fraction(self.halting_epsilon, "halting_epsilon")
        checks.fraction(self.dropout, "dropout")
        if self.hidden_size % 2:
            raise ValueError("hidden_size must be even, to hold as many sines as cosines")
        if self.vocab_size <= _END:
            raise ValueError("vocab_size must count the ids 0 and 1, which mean padding and the end")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"freeze_halted": False} | state)  # As the models of 0.1 were trained.

    @classmethod
    def tiny(cls, vocab_size: int = 258, *, adaptive: bool = False, **changes: Any) -> Self:
        """Return tensor2tensor's tiny sizes. Its vocabulary is the 256 bytes, after padding and the end."""
        sizes: dict[str, Any] = {"hidden_size": 128, "filter_size": 512, "num_heads": 4}
        sizes["max_steps"] = 4 if adaptive else 8
        return cls(vocab_size, adaptive=adaptive, **(sizes | changes))


def _position_signal(length: int, width: int) -> Array:
    """Return all the sines and then all the cosines of each position, at frequencies from 1 to 1/10,000."""
    frequencies = 10000.0 ** -np.linspace(0, 1, width // 2)
    angles = np.arange(length)[:, None] * frequencies
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


class _Seats(NamedTuple):
    """Places for loose positions in the smallest grid that has a row for each item that they come from."""

    items: Array
    rows: Array
    columns: Array

    def fill(self, loose: Array) -> Array:
        grid = np.zeros((len(self.items), self.columns.max() + 1, loose.shape[1]), loose.dtype)
        grid[self.rows, self.columns] = loose
        return grid


def _seats_for(owners: Array) -> _Seats:
    """Return seats for positions that belong to these items, which are in order."""
    is_first = np.diff(owners, prepend=-1) > 0
    rows = is_first.cumsum() - 1
    return _Seats(owners[is_first], rows, np.arange(len(owners)) - np.flatnonzero(is_first)[rows])


class _Attention(Layer):
    """Multi-head attention in two halves, so that keys and values can be projected once and used often."""

    def __init__(self, config: UniversalTransformerConfig, make: parts.Maker) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_heads
        self.query, self.key, self.value, self.merge = (
            make.dense(width, width, use_bias=False) for _ in range(4)
        )
        self.dropout = Dropout(config.dropout)
        self.built = True

    def remember(self, x: Array) -> tuple[Array, Array]:
        return parts.split_heads(self.key(x), self.heads), parts.split_heads(self.value(x), self.heads)

    def call(self, x: Array, memory: Memory, seats: _Seats | None, training: Flag = False) -> Array:
        """`x` is `(batch, length, width)`, or with `seats` has a row for each loose position."""
        query, (keys, values, is_visible) = self.query(x), memory
        query = parts.split_heads(query if seats is None else seats.fill(query), self.heads)
        mixed, _ = parts.attend(query, keys, values, is_visible, self.dropout, False, training)
        mixed = parts.join_heads(mixed)
        merged: Array = self.merge(mixed if seats is None else mixed[seats.rows, seats.columns])
        return merged


class _Stack(Layer):
    """One pre-norm transformer layer, and the loop that applies it. A decoder's also attends to a memory."""

    def __init__(self, config: UniversalTransformerConfig, is_decoder: bool) -> None:
        super().__init__()
        width = config.hidden_size
        make = parts.Maker(width, _NORM_EPSILON, "glorot_uniform")
        self.config = config
        self.step_signals = self.add_weight((config.max_steps, width), _embedding_initializer(width))
        self.attention_norm, self.attention = make.norm(), _Attention(config, make)
        if is_decoder:
            self.memory_norm, self.memory_attention = make.norm(), _Attention(config, make)
        self.feed_forward_norm = make.norm()
        self.expand = make.dense(width, config.filter_size, "relu")
        self.contract = make.dense(config.filter_size, width)
        if config.adaptive:
            self.halting = make.dense(width, 1, "sigmoid")
            self.halting.bias.assign([config.halting_bias])
        self.final_norm = make.norm()
        self.dropout = Dropout(config.dropout)
        self.built = True

    def call(
        self, x: Array, is_token: Array, is_visible: Array, memory: Memory | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the output, and for each position the number of steps and the remainder."""
        _, length, width = x.shape
        state, signals = self.dropout(x), _position_signal(length, width)
        if self.config.adaptive:
            state, steps, remainders = self._until_halted(state, signals, is_token, is_visible, memory)
        else:
            for step in range(self.config.max_steps):
                state = state + (signals + self._step_signal(step))
                normed = self.attention_norm(state)
                state = self._transition(
                    state, normed, (*self.attention.remember(normed), is_visible), memory
                )
            steps = is_token.astype(np.float32) * self.config.max_steps
            remainders = np.zeros(is_token.shape, np.float32)
        return self.final_norm(state), steps, remainders

    def _step_signal(self, step: int) -> Array:
        signal: Array = self.step_signals[step] * math.sqrt(self.config.hidden_size)
        return signal

    def _transition(
        self, x: Array, normed: Array, own: Memory, memory: Memory | None, seats: _Seats | None = None
    ) -> Array:
        x = x + self.dropout(self.attention(normed, own, seats))
        if memory is not None:
            x = x + self.dropout(self.memory_attention(self.memory_norm(x), memory, seats))
        output: Array = x + self.dropout(self.contract(self.dropout(self.expand(self.feed_forward_norm(x)))))
        return output

    def _until_halted(
        self, x: Array, signals: Array, is_token: Array, is_visible: Array, memory: Memory | None
    ) -> tuple[Array, Array, Array]:
        """Adaptive computation time. `state` has a row for each position that is still computed."""
        config, (batch, length, _) = self.config, x.shape
        is_visible = np.broadcast_to(is_visible[:, 0], (batch, length, length))
        output, keys, values = (np.zeros(x.shape, np.float32) for _ in range(3))
        steps, remainders = (np.zeros(is_token.shape, np.float32) for _ in range(2))
        owners, places = np.nonzero(is_token if config.freeze_halted else np.ones_like(is_token))
        state, is_running = x[owners, places], is_token[owners, places]
        step, spent = 0, np.zeros(len(state), np.float32)
        while step < config.max_steps and is_running.any():
            at = owners, places
            state = state + (signals[places] + self._step_signal(step))
            chance = self.halting(state)[:, 0]
            halts = is_running & (spent + chance > 1 - config.halting_epsilon)
            weight = np.where(halts, 1 - spent, chance) * is_running
            steps[at] += is_running
            remainders[at] += weight * halts
            step, spent, is_running = step + 1, spent + weight, is_running & ~halts

            normed, seats = self.attention_norm(state), _seats_for(owners)
            keys[at], values[at] = self.attention.key(normed), self.attention.value(normed)
            seen = (parts.split_heads(each[seats.items], config.num_heads) for each in (keys, values))
            own = (*seen, seats.fill(is_visible[at])[:, None])
            recalled = None if memory is None else tuple(each[seats.items] for each in memory)
            state = self._transition(state, normed, own, recalled, seats)
            output[at] += weight[:, None] * (state - output[at])

            if config.freeze_halted:
                live = (owners, places, state, spent, is_running)
                owners, places, state, spent, is_running = (each[is_running] for each in live)
        return output, steps, remainders


def _embedding_initializer(width: int) -> initializers.Initializer:
    return functools.partial(initializers.truncated_normal, deviation=width**-0.5)


def _mean_over_tokens(values: Array, is_token: Array) -> Array:
    means: Array = values.sum(axis=1) / np.maximum(is_token.sum(axis=1), 1).astype(np.float32)
    return means


class UniversalTransformer(graphs.DecodingModel):
    """Translates one sequence of ids into another. The id 0 pads on the right, and 1 ends a sequence.

    One table embeds the source and the target, and scores the output.
    """

    _decode_signature = (TensorSpec((None, None), np.int64),)

    def __init__(self, config: UniversalTransformerConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.config = config
        make = parts.Maker(width, _NORM_EPSILON, _embedding_initializer(width))
        self.words = make.table(config.vocab_size, "ids")
        self.encoder = _Stack(config, is_decoder=False)
        self.decoder = _Stack(config, is_decoder=True)
        self._first_input = tuple(TensorSpec((None, None), np.int64, name) for name in ("source", "target"))
        self.built = True

    def __setattr__(self, name: str, value: object) -> None:
        if name == "config" and self.built and value != self.config:
            raise ValueError(
                "the layers were made from the config, so it cannot be replaced. Make a new model, and give "
                "it these weights with `set_weights`."
            )
        super().__setattr__(name, value)

    def call(self, inputs: tuple[Array, Array]) -> tuple[Array, Array]:  # type: ignore[override]
        """Return the logits for each token of the target, given those before it, and the ponder costs.

        `inputs` is the source and the target, each `(batch, length)`. An item's ponder cost is the mean over
        its tokens of the steps taken plus the remainder, for the encoder plus the decoder.
        """
        logits, steps, remainders = self._teach(*inputs)
        return logits, (steps + remainders).sum(axis=1)

    def ponder_steps(self, inputs: tuple[Array, Array]) -> Array:
        """Return `(batch, 2)`: the mean number of steps for a token of the source, and of the target."""
        return self._teach(*inputs)[1]

    def _teach(self, source: Array, target: Array) -> tuple[Array, Array, Array]:
        memory, *encoder_counts = self._encode(source)
        parts.batch_and_length(target, "the target")
        checks.require_shape(np.shape(target), (len(source), None), "the target")
        target = checks.as_indices(target, self.config.vocab_size, "target", IndexError)
        shifted = np.concatenate([np.full_like(target[:, :1], _PAD), target[:, :-1]], axis=1)
        hidden, *decoder_counts = self._run_decoder(shifted, target != _PAD, memory)
        steps, remainders = (np.stack(pair, 1) for pair in zip(encoder_counts, decoder_counts, strict=True))
        return hidden @ self.words.embeddings.T, steps, remainders

    def _embed(self, ids: Array) -> Array:
        return np.where((ids != _PAD)[:, :, None], self.words(ids) * math.sqrt(self.config.hidden_size), 0)

    def _encode(self, source: Array) -> tuple[Memory, Array, Array]:
        """Return what the decoder attends to, and each item's mean steps and mean remainder."""
        parts.batch_and_length(source, "the source")
        source = np.asarray(source)
        is_token = source != _PAD
        is_visible = is_token[:, None, None, :]
        encoded, steps, remainders = self.encoder(self._embed(source), is_token, is_visible)
        memory = (*self.decoder.memory_attention.remember(encoded), is_visible)
        return memory, _mean_over_tokens(steps, is_token), _mean_over_tokens(remainders, is_token)

    def _run_decoder(self, ids: Array, is_token: Array, memory: Memory) -> tuple[Array, Array, Array]:
        is_earlier = np.tri(ids.shape[1], dtype=bool)[None, None]
        hidden, steps, remainders = self.decoder(self._embed(ids), is_token, is_earlier, memory)
        return hidden, _mean_over_tokens(steps, is_token), _mean_over_tokens(remainders, is_token)

    def generate(
        self, source: ArrayLike, *, max_new_tokens: int = 100, num_beams: int = 4, alpha: float = 0.6
    ) -> Array:
        """Return the best target that a beam search finds for each source, decoded by one graph.

        With one beam, decoding is greedy.
        """
        options = graphs.graph_inputs(max_new_tokens=max_new_tokens)
        if not graphs.is_known_as(num_beams, 1):
            options |= graphs.graph_inputs(beam_size=num_beams, alpha=alpha)
        return self._decode_graph(source, options)

    def _decode(self, source: Array, options: dict[str, Any]) -> Array:
        start = np.full((len(source), 1), _PAD)
        memory, _, _ = self._encode(source)
        if "beam_size" not in options:
            return decoding.greedy(self._step, start, memory, end_id=_END, pad_id=_PAD, **options)[:, 1:]
        sequences, _ = decoding.beam_search(self._step, start, memory, end_id=_END, pad_id=_PAD, **options)
        return sequences[:, 0, 1:]

    def _step(self, tokens: Array, memory: Memory) -> tuple[Array, Memory]:
        # There is no cache: the tokens so far are read again.
        hidden, _, _ = self._run_decoder(tokens, np.ones(tokens.shape, bool), memory)
        return hidden[:, -1] @ self.words.embeddings.T, memory
