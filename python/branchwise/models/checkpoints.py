"""Finds and reads checkpoints in Hugging Face's format: `config.json` and `model.safetensors`."""

from __future__ import annotations

import dataclasses
import importlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from branchwise.variable import Variable

Source = str | os.PathLike[str]

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FLOATS = ("F16", "F32", "F64")


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"loading a model needs {name}: pip install 'branchwise[models]'") from error


def find(source: Source, filename: str) -> Path:
    """Return the path of a file in a folder, or download it from the Hub's model of this name."""
    if Path(source).is_dir():
        path = Path(source, filename)
        if not path.is_file():
            raise FileNotFoundError(f"the checkpoint folder {source} has no {filename}")
        return path
    if not isinstance(source, str) or not _HUB_NAME.fullmatch(source) or Path(source).exists():
        raise FileNotFoundError(
            f"{source} is neither a folder nor the name of a model on the Hugging Face Hub"
        )
    hub = _import("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(source, filename))
    except Exception as error:  # The Hub's errors have no common base.
        raise FileNotFoundError(
            f"{source} is not a folder, and its {filename} could not be fetched "
            f"from the Hugging Face Hub: {error}"
        ) from error


def read_config(source: Source, model_type: str, config_class: type, assumed: Mapping[str, Any]) -> Any:
    """Return a checkpoint's settings as a dataclass. Those in `assumed` can have no other value."""
    path = find(source, "config.json")
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is truncated or is not JSON: {error}") from None
    found = settings.get("model_type", model_type) if isinstance(settings, dict) else None
    if found != model_type:
        raise ValueError(f"{path} describes a model of type {found!r}, and not {model_type!r}")
    for name, value in assumed.items():
        if settings.get(name, value) != value:
            raise ValueError(f"{source} has {name}={settings[name]!r}, which is not supported")
    known = [field.name for field in dataclasses.fields(config_class)]
    return config_class(**{name: settings[name] for name in known if name in settings})


class Checkpoint:
    """The tensors of a checkpoint, under the names that `rename` gives them."""

    def __init__(self, source: Source, rename: Callable[[str], str]) -> None:
        self.path = find(source, "model.safetensors")
        with self._open() as file:
            self._stored_names = {rename(name): name for name in list(file.keys())}
            slices = {name: file.get_slice(stored) for name, stored in self._stored_names.items()}
            self.shapes = {name: tuple(part.get_shape()) for name, part in slices.items()}
            self._dtypes = {name: part.get_dtype() for name, part in slices.items()}

    def _open(self) -> Any:
        safetensors = _import("safetensors")
        try:
            return safetensors.safe_open(self.path, framework="numpy")
        except safetensors.SafetensorError as error:
            raise ValueError(f"{self.path} is truncated or is not a safetensors file: {error}") from None

    def load(self, weights: Mapping[str, Variable], is_transposed: Callable[[Variable], bool]) -> None:
        """Fill each weight with the tensor of its name, once all are known to fit."""
        missing = [name for name in weights if name not in self.shapes]
        if missing:
            raise ValueError(f"{self.path} lacks {len(missing)} weights, among them {', '.join(missing[:3])}")
        for name, weight in weights.items():
            expected = weight.shape[::-1] if is_transposed(weight) else weight.shape
            if self.shapes[name] != expected:
                raise ValueError(
                    f"{name} has the shape {self.shapes[name]}, but config.json implies {expected}"
                )
            if self._dtypes[name] not in _FLOATS:
                raise ValueError(f"{name} in {self.path} is {self._dtypes[name]}, not one of {_FLOATS}")
        for name, weight in weights.items():
            # An open file stays mapped, and what was read from it would be in memory twice.
            with self._open() as file:
                tensor = file.get_tensor(self._stored_names[name])
            weight[...] = tensor.T if is_transposed(weight) else tensor
