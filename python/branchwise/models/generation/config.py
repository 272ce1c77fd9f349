"""The settings of `generate`, under the names in `generation_config.json`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

# The transformers library's other settings, each with the values that switch it off, besides `None`.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "assistant_early_exit": (),
    "bad_words_ids": ([],),
    "constraints": (),
    "diversity_penalty": (0,),
    "dola_layers": (),
    "encoder_no_repeat_ngram_size": (0,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
    "force_words_ids": (),
    "forced_bos_token_id": (),
    "forced_eos_token_id": (),
    "guidance_scale": (1,),
    "low_memory": (False,),
    "max_time": (),
    "num_beam_groups": (1,),
    "output_attentions": (False,),
    "output_hidden_states": (False,),
    "output_logits": (False,),
    "output_scores": (False,),
    "penalty_alpha": (0,),
    "prompt_lookup_num_tokens": (),
    "remove_invalid_values": (False,),
    "renormalize_logits": (False,),
    "return_dict_in_generate": (False,),
    "sequence_bias": (),
    "stop_strings": (),
    "token_healing": (False,),
    "use_mtp": (False,),
    "watermarking_config": (),
}
_UNSUPPORTED_IN_SAMPLING: dict[str, tuple[object, ...]] = {
    "epsilon_cutoff": (0,),
    "eta_cutoff": (0,),
    "min_p": (0,),
    "top_h": (),
    "typical_p": (1,),
}
_OFF = _UNSUPPORTED | _UNSUPPORTED_IN_SAMPLING
_DEFAULTS = {"top_k": 50}


@dataclasses.dataclass(kw_only=True)
class GenerationConfig:
    """Defaults for `generate`, with the meanings that they have in the transformers library. `None` is unset.

    `unsupported` holds what else a checkpoint asks for. `generate` refuses those, unless a call sets them to
    `None`. `extra` holds the rest of `generation_config.json`, which is only saved again.
    """

    max_length: int | None = None
    max_new_tokens: int | None = None
    min_length: int | None = None
    min_new_tokens: int | None = None
    do_sample: bool | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    num_beams: int | None = None
    length_penalty: float | None = None
    early_stopping: bool | str | None = None
    num_return_sequences: int | None = None
    repetition_penalty: float | None = None
    no_repeat_ngram_size: int | None = None
    suppress_tokens: Sequence[int] | None = None
    begin_suppress_tokens: Sequence[int] | None = None
    bos_token_id: int | None = None
    eos_token_id: int | Sequence[int] | None = None
    pad_token_id: int | None = None
    unsupported: dict[str, object] = dataclasses.field(default_factory=dict)
    extra: dict[str, object] | None = None

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:
            raise AttributeError(f"generate does not support the setting {name}")
        super().__setattr__(name, value)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Return the settings in the contents of `generation_config.json` or `config.json`."""
        unsupported = {name: stored[name] for name in _OFF if _is_on(name, stored.get(name))}
        return cls(**{name: stored.get(name) for name in _NAMES}, unsupported=unsupported)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings that are set, as `generation_config.json` holds them."""
        settings = {name: getattr(self, name) for name in _NAMES} | self.unsupported
        return (self.extra or {}) | {name: value for name, value in settings.items() if value is not None}


_NAMES = tuple(
    field.name for field in dataclasses.fields(GenerationConfig) if field.name not in ("unsupported", "extra")
)


def unknown(stored: Mapping[str, Any]) -> dict[str, object]:
    """Return the entries of a `generation_config.json` that belong in `extra`."""
    known = {*_NAMES, *_OFF, "transformers_version", "_commit_hash", "_from_model_config"}
    return {name: value for name, value in stored.items() if name not in known}


def _is_on(name: str, value: object) -> bool:
    return value is not None and value not in _OFF[name]


def resolve(configs: Sequence[GenerationConfig], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return every setting for one call. Later configs win, and keywords over all, even if `None`."""
    for name in keywords:
        if name not in _NAMES and name not in _OFF and name != "use_cache":  # The cache changes no token.
            raise TypeError(f"generate does not support the argument {name}")
    settings = dict.fromkeys(_NAMES) | _DEFAULTS
    for config in configs:
        if not isinstance(config, GenerationConfig):
            raise TypeError(f"generation_config must be a bw.models.GenerationConfig, not {type(config)}")
        settings |= {name: getattr(config, name) for name in _NAMES if getattr(config, name) is not None}
        settings |= config.unsupported
    settings |= keywords
    for name in _OFF:
        if _is_on(name, settings.get(name)) and (name in _UNSUPPORTED or settings["do_sample"]):
            advice = (
                "" if name in keywords else f" The generation config sets it: pass {name}=None to do without."
            )
            raise ValueError(f"generate does not support {name}={settings[name]!r}.{advice}")
    return settings
