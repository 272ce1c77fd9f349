"""Qwen2 and Qwen2.5: a Llama with biases on its queries, keys and values, and windows in some blocks."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

from branchwise.models import configs, decoders, llama
from branchwise.nn import checks

_IS_SLIDING = {"full_attention": False, "sliding_attention": True}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Qwen2Config(llama.LlamaLikeConfig):
    """The settings of a Qwen2, under the names in `config.json`."""

    model_type: ClassVar[str] = "qwen2"
    _supported: ClassVar[configs.Supported] = {"is_causal": (True,)}

    vocab_size: int = 151936
    intermediate_size: int = 22016
    num_key_value_heads: int | None = 32
    max_position_embeddings: int = 32768
    bos_token_id: int | None = None
    eos_token_id: int | Sequence[int] | None = dataclasses.field(default=None, hash=False)
    use_sliding_window: bool = False
    sliding_window: int | None = 4096
    max_window_layers: int | None = 28  # How many blocks come before the first with a window.
    layer_types: Sequence[str] | None = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layer_types is not None and len(self.layer_types) != self.num_hidden_layers:
            raise ValueError(f"layer_types must have one item for each of {self.num_hidden_layers} layers")
        last = self.num_hidden_layers - 1  # Without `layer_types`, it has a window if any block has.
        for block in [last] if self.layer_types is None else range(self.num_hidden_layers):
            self._window(block)

    def _biases(self) -> tuple[bool, bool, bool]:
        return True, False, False

    def _window(self, block: int) -> int | None:
        size = self.sliding_window if self.use_sliding_window else None
        if self.layer_types is None:
            is_sliding = size is not None and block >= (self.max_window_layers or 0)
        else:
            is_sliding = checks.look_up(self.layer_types[block], _IS_SLIDING, "item of layer_types")
        if is_sliding and not self.use_sliding_window:
            raise ValueError("layer_types has sliding_attention, which needs use_sliding_window=True")
        return checks.positive_integer(size, "sliding_window") if is_sliding else None


class Qwen2Model(llama.LlamaModel):
    """Qwen2 without a head."""

    _family = llama.LlamaModel._family._replace(config_class=Qwen2Config)


class Qwen2ForCausalLM(decoders.CausalLM):
    """The Qwen2 language model."""

    _base_class = Qwen2Model


class Qwen2ForSequenceClassification(decoders.SequenceClassifier):
    """Qwen2 with a head that labels a text by its last token."""

    _base_class = Qwen2Model


class Qwen2ForTokenClassification(llama.LlamaForTokenClassification):
    """Qwen2 with a head that labels each token."""

    _base_class = Qwen2Model
