"""Reads `config.json` and the keywords of `from_pretrained`. Each setting is honoured or refused by name."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

from branchwise.base.compact import checked_storage
from branchwise.models import labels, sources
from branchwise.nn import checks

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
# What `config.json` says of its own folder, and so not of one that is written later.
_ABOUT_THE_FILES = frozenset(
    "architectures auto_map custom_pipelines dtype model_type torch_dtype transformers_version "
    "transformers_weights _commit_hash _name_or_path".split()
)
_PROBLEM_TYPES = dict.fromkeys(("regression", "single_label_classification", "multi_label_classification"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PreTrainedConfig:
    """The settings that every pretrained model has. Change one with `dataclasses.replace`.

    `extra` holds what else `config.json` has, to be saved again. Neither it nor `problem_type` has an effect
    here: the loss is what `compile` is given.
    """

    model_type: ClassVar[str]
    _supported: ClassVar[Supported] = {}  # Settings that are not fields, and that are refused unless idle.
    _aliases: ClassVar[Mapping[str, str]] = {}  # Other names of fields.

    initializer_range: float = 0.02
    output_hidden_states: bool = False
    output_attentions: bool = False
    num_labels: int | None = None
    id2label: dict[int, str] | None = dataclasses.field(default=None, hash=False)
    label2id: dict[str, int] | None = dataclasses.field(default=None, hash=False)
    problem_type: str | None = None
    extra: dict[str, Any] | None = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name, value in labels.completed(self.num_labels, self.id2label, self.label2id).items():
            object.__setattr__(self, name, value)
        if self.problem_type is not None:
            checks.look_up(self.problem_type, _PROBLEM_TYPES, "problem_type")
        if self.problem_type == "single_label_classification" and self.num_labels == 1:
            raise ValueError("problem_type='single_label_classification' needs at least 2 labels")
        if self.extra is not None:
            self._check_extra(self.extra)

    def _check_extra(self, extra: object) -> None:
        if not isinstance(extra, dict) or not all(isinstance(name, str) for name in extra):
            raise ValueError(f"extra must be a dict with strings as keys, not {extra!r:.60}")
        if taken := extra.keys() - self._unknown(extra).keys():
            raise ValueError(f"extra cannot hold {', '.join(sorted(taken))}, which the model itself decides")
        for name, values in {**_IN_ANY_MODEL, **self._supported}.items():
            _require_supported("extra has", name, extra.get(name), values)

    @classmethod
    def _unknown(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of a `config.json` that belong in `extra`."""
        known = {field.name for field in dataclasses.fields(cls)} | {*cls._aliases, *_ABOUT_THE_FILES}
        if stored.get("extra") is not None:  # That name means nothing in a file.
            known.remove("extra")
        return {name: value for name, value in stored.items() if name not in known}

    def __getattr__(self, name: str) -> Any:
        if name not in self._aliases:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return getattr(self, self._aliases[name])

    @classmethod
    def from_pretrained(cls, name_or_folder: sources.Source, **kwargs: object) -> Self:
        """Read the `config.json` of a folder, or of a model of the Hugging Face Hub."""
        return Request(name_or_folder, kwargs).config(cls)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of `config.json`."""
        unset = {field.name for field in dataclasses.fields(self) if field.default is None}
        settings = {"model_type": self.model_type, **dataclasses.asdict(self)}
        del settings["num_labels"]  # `id2label` tells.
        if labels.contradict(self.id2label, self.label2id):  # One was changed in place.
            settings["label2id"] = labels.inverse(settings["id2label"])
        extra = settings.pop("extra") or {}
        return {
            name: value for name, value in settings.items() if value is not None or name not in unset
        } | extra

    @classmethod
    def _changed(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings, which include the caller's changes, without those that these make stale."""
        return labels.changed(settings, changes)

    @classmethod
    def _unaliased(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        others = {name: value for name, value in settings.items() if name not in cls._aliases}
        return others | {field: settings[name] for name, field in cls._aliases.items() if name in settings}


Config = TypeVar("Config", bound=PreTrainedConfig)


class Request:
    """One call of `from_pretrained`: the files, the stored settings and the caller's changes to them."""

    def __init__(self, source: sources.Source, keywords: Mapping[str, Any]) -> None:
        self.changes = dict(keywords)
        for name, values in _KEYWORDS.items():
            value = self.changes.pop(name, None)
            _require_supported("from_pretrained got", name, _plain(value), values)
        self.storage = checked_storage(self.changes.pop("weights", "float32"), "weights")
        options = {name: self.changes.pop(name) for name in sources.OPTIONS if name in self.changes}
        self.files = sources.Files(source, **options)
        self._given = self.changes.pop("config", None)
        if self._given is not None and not isinstance(self._given, PreTrainedConfig):
            raise TypeError(f"config must be one of bw.models, not {type(self._given)}")
        path = self.files.require("config.json") if self._given is None else self.files.find("config.json")
        self.stored = {} if path is None else sources.read_json(path)

    def model_type(self) -> object:
        """Return the name of the model's family."""
        found = self.stored.get("model_type") if self._given is None else self._given.model_type
        if found is None:
            raise ValueError(f"the config.json of {self.files.source} has no model_type")
        return found

    def base(self) -> dict[str, Any]:
        """Return the settings before the changes: those of the `config` keyword, or of `config.json`."""
        return self.stored if self._given is None else vars(self._given)

    def config(self, kind: type[Config]) -> Config:
        """Return the settings that are stored or given, with the changes."""
        found = self.stored.get("model_type", kind.model_type)
        if found != kind.model_type:
            raise ValueError(f"{self.files.source} is a model of type {found!r}, and not {kind.model_type!r}")
        if self._given is not None and not isinstance(self._given, kind):
            raise TypeError(f"config must be a bw.models.{kind.__name__}, not {type(self._given)}")
        fields = [field.name for field in dataclasses.fields(kind)]
        supported, changes = {**_IN_ANY_MODEL, **kind._supported}, kind._unaliased(self.changes)
        if unknown := changes.keys() - {*fields, *supported}:
            raise TypeError(f"from_pretrained does not support {', '.join(sorted(unknown))}")
        settings = kind._unaliased(self.base()) | changes
        if "extra" not in changes:
            extra = kind._unknown(self.stored) if self._given is None else self._given.extra or {}
            settings["extra"] = {name: value for name, value in extra.items() if name not in changes} or None
        for name, values in supported.items():
            origin = "from_pretrained got" if name in changes else f"{self.files.source} has"
            _require_supported(origin, name, settings.get(name), values)
        chosen = kind._changed({name: settings[name] for name in fields if name in settings}, changes)
        try:
            config = kind(**chosen)
        except (TypeError, AttributeError, ArithmeticError) as error:
            _require_numbers(kind, chosen)
            raise ValueError(f"{self.files.source} has a setting that makes no sense: {error}") from error
        _require_numbers(kind, chosen)  # Only now, since a config's own checks say more.
        return config


def _require_numbers(kind: type[PreTrainedConfig], settings: Mapping[str, object]) -> None:
    for field in dataclasses.fields(kind):
        value, is_optional = settings.get(field.name, 0), str(field.type).endswith(" | None")
        is_number = str(field.type).removesuffix(" | None") in ("int", "float")
        is_free = field.name.endswith("_token_id") or (value is None and is_optional)
        if is_number and not is_free and not isinstance(value, numbers.Real):
            raise ValueError(f"{field.name} must be a number, not {value!r}")


def _plain(value: object) -> object:
    """Return a dtype or a device of any library as its name."""
    if value is None or isinstance(value, (str, bool)):
        return value
    return getattr(value, "__name__", str(value)).removeprefix("torch.")


def _require_supported(origin: str, name: str, value: object, supported: tuple[object, ...]) -> None:
    if value is not None and value not in supported:
        others = f": only {' or '.join(map(repr, supported))} is" if supported else ""
        advice = '. To save memory, pass weights="bfloat16" or "int8"' if name.endswith("dtype") else ""
        raise ValueError(f"{origin} {name}={value!r}, which is not supported{others}{advice}")
