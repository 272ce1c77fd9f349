"""Reads `config.json` and the keywords of `from_pretrained`. Each setting is honoured or refused by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from branchwise.models import sources

# The values of a setting that ask for what a model does anyway. `None` always does.
Supported = Mapping[str, tuple[object, ...]]

_IN_ANY_MODEL: Supported = {
    "add_cross_attention": (False,),
    "pruned_heads": ({},),
    "quantization_config": (),
    "per_layer_config": ({},),
}
_KEYWORDS: Supported = {
    "dtype": ("float32",),
    "torch_dtype": ("float32",),
    "attn_implementation": ("eager", "sdpa"),
    "device_map": ("cpu",),
    "return_dict": (False,),
    "trust_remote_code": (False,),
    "use_safetensors": (True,),
}


class Family(NamedTuple):
    """What `config.json` may say for one `model_type`. `aliases` maps other names to the config's fields."""

    model_type: str
    supported: Supported
    aliases: Mapping[str, str]


class Request:
    """One call of `from_pretrained`: the files, the stored settings and the caller's changes to them."""

    def __init__(self, source: sources.Source, family: Family, keywords: Mapping[str, Any]) -> None:
        self._family = family
        self.changes = self._unaliased(keywords)
        for name, values in _KEYWORDS.items():
            value = self.changes.pop(name, None)
            _require_supported("from_pretrained got", name, _plain(value), values)
        options = {name: self.changes.pop(name) for name in sources.OPTIONS if name in self.changes}
        self.files = sources.Files(source, **options)
        self._given = self.changes.pop("config", None)
        path = self.files.require("config.json") if self._given is None else self.files.find("config.json")
        self.stored = {} if path is None else self._unaliased(sources.read_json(path))
        found = self.stored.get("model_type", family.model_type)
        if found != family.model_type:
            raise ValueError(f"{path} describes a model of type {found!r}, and not {family.model_type!r}")

    def _unaliased(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        aliases = self._family.aliases
        return dict(settings) | {aliases[name]: settings[name] for name in aliases if name in settings}

    def base(self) -> dict[str, Any]:
        """Return the settings before the changes: those of the `config` keyword, or of `config.json`."""
        return self.stored if self._given is None else vars(self._given)

    def settings(self, kind: type[Any]) -> dict[str, Any]:
        """Return the arguments for a config class: those that are stored or given, with the changes."""
        fields = [field.name for field in dataclasses.fields(kind)]
        supported = {**_IN_ANY_MODEL, **self._family.supported}
        if unknown := self.changes.keys() - {*fields, *supported, *self._family.aliases}:
            raise TypeError(f"from_pretrained does not support {', '.join(sorted(unknown))}")
        if self._given is not None and not isinstance(self._given, kind):
            raise TypeError(f"config must be a bw.models.{kind.__name__}, not {type(self._given)}")
        settings = self.base() | self.changes
        for name, values in supported.items():
            origin = "from_pretrained got" if name in self.changes else f"{self.files.source} has"
            _require_supported(origin, name, settings.get(name), values)
        return {name: settings[name] for name in fields if name in settings}


def _plain(value: object) -> object:
    """Return a dtype or a device of any library as its name."""
    if value is None or isinstance(value, (str, bool)):
        return value
    return getattr(value, "__name__", str(value)).removeprefix("torch.")


def _require_supported(origin: str, name: str, value: object, supported: tuple[object, ...]) -> None:
    if value is not None and value not in supported:
        others = f": only {' or '.join(map(repr, supported))} is" if supported else ""
        raise ValueError(f"{origin} {name}={value!r}, which is not supported{others}")
