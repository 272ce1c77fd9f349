"""GPT-2, in plain NumPy, with a key-value cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from branchwise import checks, decoding, nn
from branchwise.layers import Layer
from branchwise.layers.initializers import Initializer
from branchwise.models import checkpoints, parts
from branchwise.specs import TensorSpec

_ASSUMED = {
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}

# For each block, the keys and the values of the tokens so far, as (batch, heads, length, width).
Cache = tuple[tuple[Any, Any], ...]


@dataclasses.dataclass(frozen=True)
class GPT2Config:
    """The sizes of a GPT-2, under the names in `config.json`. The defaults are the smallest original's."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    n_inner: int | None = None
    activation_function: str = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int | None = 50256

    def __post_init__(self) -> None:
        parts.check_sizes(self, "n_embd", "n_head")
        if self.n_inner is not None:
            checks.positive_integer(self.n_inner, "n_inner")
        checks.look_up(self.activation_function, parts.ACTIVATIONS, "activation_function")
        checks.fraction(self.layer_norm_epsilon, "layer_norm_epsilon")


class _Block(Layer):
    """Causal self-attention, then a feed-forward network. Each reads its normalised input, and adds to it."""

    def __init__(self, config: GPT2Config, make: parts.Maker) -> None:
        super().__init__()
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.heads = config.n_head
        self.attention_norm = make.norm()
        self.project = make.dense(width, 3 * width)
        self.merge = make.dense(width, width)
        self.feed_forward_norm = make.norm()
        self.expand = make.dense(width, inner, parts.ACTIVATIONS[config.activation_function])
        self.contract = make.dense(inner, width)
        self.built = True

    def call(self, x: Any, past: tuple[Any, Any], is_visible: Any) -> tuple[Any, tuple[Any, Any]]:
        projected = parts.split_heads(self.project(self.attention_norm(x)), 3 * self.heads)
        query, key, value = np.split(projected, 3, axis=1)
        # A graph grows these in place, with room to spare.
        keys, values = np.concatenate([past[0], key], axis=2), np.concatenate([past[1], value], axis=2)
        x = x + self.merge(parts.join_heads(nn.attention(query, keys, values, is_visible, causal=True)))
        return x + self.contract(self.expand(self.feed_forward_norm(x))), (keys, values)

    def names(self) -> parts.Names:
        yield "ln_1", self.attention_norm
        yield "attn.c_attn", self.project
        yield "attn.c_proj", self.merge
        yield "ln_2", self.feed_forward_norm
        yield "mlp.c_fc", self.expand
        yield "mlp.c_proj", self.contract


class GPT2(parts.DecodingModel):
    """The GPT-2 language model. Its output layer shares the token embeddings, and it has no dropout."""

    _decode_signature = (TensorSpec((None, None), np.int64), TensorSpec((None, None), bool))

    def __init__(self, config: GPT2Config, *, initializer: Initializer = parts.SMALL_NORMAL) -> None:
        super().__init__()
        make = parts.Maker(config.n_embd, config.layer_norm_epsilon, initializer)
        self.config = config
        self.words = make.table(config.vocab_size, "input_ids")
        self.positions = make.table(config.n_positions, "positions")
        self.blocks = [_Block(config, make) for _ in range(config.n_layer)]
        self.final_norm = make.norm()
        self.built, self._first_input = True, parts.TOKEN_IDS

    @classmethod
    def from_pretrained(cls, name_or_folder: checkpoints.Source) -> Self:
        """Load a folder with `config.json` and `model.safetensors`, or a model of the Hugging Face Hub."""
        config = checkpoints.read_config(name_or_folder, "gpt2", GPT2Config, _ASSUMED)
        checkpoint = checkpoints.Checkpoint(name_or_folder, lambda name: name.removeprefix("transformer."))
        if f"h.{config.n_layer}.ln_1.weight" in checkpoint.shapes:
            raise ValueError(f"{checkpoint.path} has more than the {config.n_layer} layers of config.json")
        model = cls(config, initializer="zeros")
        checkpoint.load(parts.named_weights(model._names()), is_transposed=lambda _: False)
        return model

    def _names(self) -> parts.Names:
        yield "wte", self.words
        yield "wpe", self.positions
        for number, block in enumerate(self.blocks):
            yield from ((f"h.{number}.{name}", layer) for name, layer in block.names())
        yield "ln_f", self.final_norm

    def call(  # type: ignore[override]
        self, input_ids: Any, attention_mask: Any = None, cache: Cache | None = None, use_cache: Any = False
    ) -> Any:
        """Return the logits, `(batch, length, vocabulary)`, and with `use_cache` the extended cache too.

        `input_ids` are the tokens that follow those in `cache`. `attention_mask` covers both, with 1 for a
        token and 0 for padding, which takes up no position.
        """
        hidden, cache = self._transform(input_ids, attention_mask, cache)
        logits = self._logits(hidden)
        return (logits, cache) if use_cache else logits

    def _empty_cache(self, batch: int) -> Cache:
        shape = (batch, self.config.n_head, 0, self.config.n_embd // self.config.n_head)
        return tuple((np.zeros(shape, self.dtype), np.zeros(shape, self.dtype)) for _ in self.blocks)

    def _require_room(self, length: int, what: str) -> None:
        message, limit = "{} make {} tokens, and this model has {} positions", self.config.n_positions
        checks.require(length <= limit, ValueError, message, what, length, limit)

    def _transform(self, input_ids: Any, attention_mask: Any, cache: Cache | None) -> tuple[Any, Cache]:
        batch, length = parts.batch_and_length(input_ids, "input_ids")
        if cache is None:
            cache = self._empty_cache(batch)
        start = _cached_length(cache)
        self._require_room(start + length, "input_ids and the cache")

        if attention_mask is None:
            positions, is_visible = np.arange(start, start + length), None
        else:
            checks.require_shape(np.shape(attention_mask), (batch, start + length), "attention_mask")
            is_token = checks.as_indices(attention_mask, 2, "attention_mask", ValueError) == 1
            positions = np.maximum(is_token.cumsum(axis=1) - 1, 0)[:, start:]
            is_visible = is_token[:, None, None, :]

        x = self.words(input_ids) + self.positions.embeddings[positions]
        extended: Cache = ()
        for block, past in zip(self.blocks, cache, strict=True):
            x, present = block(x, past, is_visible)
            extended += (present,)
        return x, extended

    def _logits(self, hidden: Any) -> Any:
        return self.final_norm(hidden) @ self.words.embeddings.T

    def generate(
        self,
        input_ids: Any,
        attention_mask: Any = None,
        *,
        max_new_tokens: int = 20,
        do_sample: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        num_beams: int | None = None,
        alpha: float | None = None,
        stop_at_eos: bool = True,
    ) -> Any:
        """Return each prompt with its continuation, as int64 `(batch, length)`, decoded by one graph.

        Decoding is greedy, unless `do_sample` chooses `bw.decoding.sample`, or `num_beams` the best sequence
        of `beam_search`. Pad shorter prompts on the left, and mark the padding with 0 in `attention_mask`.
        A row that ends early is filled up with the end token.
        """
        sampling = parts.graph_inputs(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
        searching = parts.graph_inputs(beam_size=num_beams, alpha=alpha)
        if sampling and not do_sample:
            raise ValueError(f"{', '.join(sampling)} can be used only with do_sample=True")
        if searching and (do_sample or num_beams is None):
            raise ValueError("a beam search needs num_beams, and cannot be combined with do_sample=True")
        decoder: Any = decoding.sample if do_sample else decoding.greedy
        if searching:
            decoder = _best_beam

        options = sampling | searching | parts.graph_inputs(max_new_tokens=max_new_tokens)
        if stop_at_eos and self.config.eos_token_id is not None:
            options |= {"end_id": self.config.eos_token_id, "pad_id": self.config.eos_token_id}
        if attention_mask is None:
            attention_mask = np.ones(np.shape(input_ids), bool)
        return self._decode_graph(input_ids, attention_mask, decoder, options)

    def _decode(
        self, input_ids: Any, attention_mask: Any, decoder: Callable[..., Any], options: dict[str, Any]
    ) -> Any:
        batch, length = parts.batch_and_length(input_ids, "the prompt")
        self._require_room(length + int(options["max_new_tokens"]), "the prompt and max_new_tokens")
        checks.require_shape(attention_mask.shape, input_ids.shape, "attention_mask")
        message = "a row of attention_mask ends in 0: pad prompts on the left"
        checks.require(attention_mask[:, -1].all(), ValueError, message)
        return decoder(self._step, input_ids, (attention_mask, self._empty_cache(batch)), **options)

    def _step(self, tokens: Any, state: tuple[Any, Cache]) -> tuple[Any, tuple[Any, Cache]]:
        is_token, cache = state
        hidden, cache = self._transform(tokens[:, _cached_length(cache) :], is_token, cache)
        is_token = np.concatenate([is_token, np.ones((len(tokens), 1), bool)], axis=1)
        return self._logits(hidden[:, -1]), (is_token, cache)


def _cached_length(cache: Cache) -> int:
    length: int = cache[0][0].shape[2]
    return length


def _best_beam(*args: Any, **options: Any) -> Any:
    sequences, _ = decoding.beam_search(*args, **options, must_end=False)
    return sequences[:, 0]
