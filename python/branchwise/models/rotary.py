"""Rotary positions: queries and keys are turned by angles that grow with the position.

The settings are `rope_parameters`, or in older files `rope_theta` and `rope_scaling`.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from branchwise.models import decoders
from branchwise.nn import checks
from branchwise.nn.types import Array

Settings = Mapping[str, Any]
Rotation = tuple[
    Array, Array
]  # Cosines, and sines with a sign for each half: `(rows, 1, length, 2, width / 2)`.


@dataclasses.dataclass(frozen=True, kw_only=True)
class RotaryConfig(decoders.DecoderConfig):
    """The settings of rotary positions, in both spellings."""

    max_position_embeddings: int = 2048
    rope_parameters: dict[str, Any] | None = dataclasses.field(default=None, hash=False)
    rope_theta: float | None = None
    rope_scaling: dict[str, Any] | None = dataclasses.field(default=None, hash=False)
    partial_rotary_factor: float | None = None
    original_max_position_embeddings: int | None = None

    @classmethod
    def _changed(cls, settings: Settings, changes: Settings) -> dict[str, Any]:
        """The caller's spelling wins over the stored one."""
        settings = super()._changed(settings, changes)
        replaces_all = "rope_scaling" in changes or "rope_parameters" in changes
        for name in ("rope_parameters", "rope_scaling"):
            stored = settings.get(name)
            if name in changes or not isinstance(stored, Mapping):
                continue
            if "rope_theta" in changes:
                settings[name] = {key: value for key, value in stored.items() if key != "rope_theta"}
            elif replaces_all and "rope_theta" in stored:
                settings["rope_theta"] = stored["rope_theta"]
            if replaces_all:
                del settings[name]
        return settings


def checked_settings(config: RotaryConfig, width: int) -> dict[str, Any]:
    """Return all that decides the angles for heads of this width, in the newer spelling."""
    given = config.rope_scaling or config.rope_parameters or {}
    if not isinstance(given, Mapping):
        raise ValueError(f"rope_parameters and rope_scaling must be dicts, not {given!r}")
    settings = {
        "rope_type": given.get("type", "default"),
        "rope_theta": 10000.0 if config.rope_theta is None else config.rope_theta,
        "partial_rotary_factor": 1 if config.partial_rotary_factor is None else config.partial_rotary_factor,
        "original_max_position_embeddings": config.max_position_embeddings,
    }
    settings |= {name: value for name, value in given.items() if value is not None and name != "type"}
    if config.original_max_position_embeddings is not None:
        settings["original_max_position_embeddings"] = config.original_max_position_embeddings
    _check(settings, width)
    return settings | {"max_position_embeddings": config.max_position_embeddings}


def _check(settings: Settings, width: int) -> None:
    name = settings["rope_type"]
    kind = checks.look_up(name, _KINDS, "rope_type")
    if width % 2:
        raise ValueError(f"rotary positions need heads of an even width, and head_dim is {width}")
    if missing := [key for key in kind.required if key not in settings]:
        raise ValueError(f"the rope_type {name!r} needs {', '.join(missing)} in rope_parameters")
    if unknown := settings.keys() - {*_IN_ANY_KIND, *kind.required, *kind.optional}:
        raise ValueError(f"the rope_type {name!r} does not support {', '.join(sorted(unknown))}")
    if settings["partial_rotary_factor"] != 1 and name != "proportional":
        raise ValueError(f"the rope_type {name!r} supports no partial_rotary_factor other than 1")
    for key in ("rope_theta", "original_max_position_embeddings", *kind.required):
        shape = (width // 2,) if key in ("short_factor", "long_factor") else ()
        value = np.asarray(settings[key])
        if value.shape != shape or value.dtype.kind not in "iuf" or not (value > 0).all():
            wanted = f"{width // 2} positive numbers" if shape else "a positive number"
            raise ValueError(f"{key} must be {wanted}, not {settings[key]!r}")


def rotation(settings: Settings, width: int, positions: Array) -> Rotation:
    """Return the turns for positions of shape `(rows, length)`."""
    frequencies, gain = _KINDS[settings["rope_type"]].frequencies(settings, width, positions)
    angles = positions[:, None, :, None].astype(np.float32) * frequencies.astype(np.float32)
    cos, sin = np.cos(angles) * gain, np.sin(angles) * gain
    return np.stack([cos, cos], axis=-2), np.stack([-sin, sin], axis=-2)


def rotate(x: Array, turns: Rotation) -> Array:
    """Turn each feature in the first half of a head, together with its partner in the second."""
    cos, sin = turns
    halves = x.reshape((*x.shape[:-1], 2, x.shape[-1] // 2))
    turned: Array = halves * cos + halves[..., ::-1, :] * sin
    return turned.reshape(x.shape)


def _geometric(theta: float, width: int) -> Array:
    # Rounded where the transformers library rounds, since a far position multiplies any difference.
    exponents = (np.arange(0, width, 2) / width).astype(np.float32).astype(np.float64)
    frequencies: Array = 1 / (theta**exponents).astype(np.float32)
    return frequencies


def _linear(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    return _geometric(settings["rope_theta"], width) / settings.get("factor", 1), 1.0


def _proportional(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    """Only the fastest pairs turn."""
    frequencies, gain = _linear(settings, width, positions)
    count = int(settings["partial_rotary_factor"] * width // 2)
    return np.where(np.arange(width // 2) < count, frequencies, 0), gain


def _dynamic(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    """The base grows with a text that is longer than those of training."""
    excess = np.maximum((positions.max() + 1.0) / settings["max_position_embeddings"] - 1, 0)
    growth = (settings["factor"] * excess + 1) ** (width / (width - 2))
    return _geometric(settings["rope_theta"] * growth, width), 1.0


def _llama3(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    """Pairs that make few turns within the original context are slowed down."""
    frequencies = _geometric(settings["rope_theta"], width)
    turns = frequencies * (settings["original_max_position_embeddings"] / (2 * math.pi))
    low, high = settings["low_freq_factor"], settings["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else turns >= low
    return frequencies * (kept + (1 - kept) / settings["factor"]), 1.0


def _stretch(settings: Settings) -> float:
    implied = settings["max_position_embeddings"] / settings["original_max_position_embeddings"]
    return float(settings.get("factor", implied))


def _yarn(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    """As for Llama 3, but with a ramp over the pairs' numbers, and with sharper attention."""
    theta, factor = settings["rope_theta"], _stretch(settings)

    def pair_that_makes(turns: float) -> float:
        wavelength = settings["original_max_position_embeddings"] / turns
        return width / 2 * math.log(wavelength / (2 * math.pi)) / math.log(theta)

    def gain_for(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    low = pair_that_makes(settings.get("beta_fast") or 32)
    high = pair_that_makes(settings.get("beta_slow") or 1)
    if settings.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, width - 1)
    slowed = np.clip((np.arange(width // 2) - low) / (high - low or 0.001), 0, 1)

    gain = gain_for(1)
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        gain = gain_for(settings["mscale"]) / gain_for(settings["mscale_all_dim"])
    return _geometric(theta, width) * (1 - slowed + slowed / factor), settings.get("attention_factor", gain)


def _longrope(settings: Settings, width: int, positions: Array) -> tuple[Array, float]:
    """Each pair has one factor for texts that fit the original context, and one for longer texts."""
    original = settings["original_max_position_embeddings"]
    factors = np.where(positions.max() >= original, settings["long_factor"], settings["short_factor"])
    gain = math.sqrt(1 + math.log(max(_stretch(settings), 1)) / math.log(original))
    return _geometric(settings["rope_theta"], width) / factors, settings.get("attention_factor", gain)


class _Kind(NamedTuple):
    """A `rope_type`: what gives each pair's frequency and the gain of all, and the settings that it takes."""

    frequencies: Callable[[Settings, int, Array], tuple[Array, float]]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


_IN_ANY_KIND = ("rope_type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings")
_YARN_OPTIONS = ("attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate")
_KINDS = {
    "default": _Kind(_linear),
    "linear": _Kind(_linear, ("factor",)),
    "proportional": _Kind(_proportional, (), ("factor",)),
    "dynamic": _Kind(_dynamic, ("factor",)),
    "llama3": _Kind(_llama3, ("factor", "low_freq_factor", "high_freq_factor")),
    "yarn": _Kind(_yarn, (), ("factor", *_YARN_OPTIONS)),
    "longrope": _Kind(_longrope, ("short_factor", "long_factor"), ("factor", "attention_factor")),
}
