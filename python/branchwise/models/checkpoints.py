"""Reads the tensors of a checkpoint in Hugging Face's format: one safetensors file, or several shards."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from branchwise.base.dtypes import RealArray
from branchwise.jit.variable import Variable
from branchwise.models import sources

Weights = dict[str, Variable]  # By their names in a checkpoint.
# For each weight that a checkpoint lays out in another way, the order in which it has the weight's axes.
StoredAxes = Mapping[str, tuple[int, ...]]

_FLOATS = ("BF16", "F16", "F32", "F64")


class _Stored(NamedTuple):
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: str


class Checkpoint:
    """The tensors of a checkpoint, under the names that `rename` gives them, and its stored `settings`."""

    def __init__(self, files: sources.Files, rename: Callable[[str], str], settings: dict[str, Any]) -> None:
        self.settings = settings
        self.path, shards = _locate(files, settings.get("transformers_weights"))
        self._stored: dict[str, _Stored] = {}
        for tensor in (tensor for shard in shards for tensor in _contents(shard)):
            other = self._stored.setdefault(rename(tensor.name), tensor)
            if other is not tensor and not np.array_equal(_read(other), _read(tensor), equal_nan=True):
                raise ValueError(f"{self.path} has two values for one weight: {other.name} and {tensor.name}")

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of a stored tensor."""
        return self._stored[name].shape

    def names(self, *prefixes: str) -> list[str]:
        """Return the names that start with any of these."""
        return [name for name in self._stored if name.startswith(prefixes)]

    def discard(self, names: Iterable[str]) -> None:
        """Forget tensors that the model has no use for."""
        for name in names:
            self._stored.pop(name, None)

    def move(self, name: str, new_name: str) -> None:
        """Let a tensor, if it is stored, take the place of another."""
        if name in self._stored:
            self._stored[new_name] = self._stored.pop(name)

    def tie(self, head: str, embeddings: str) -> bool:
        """Keep one of two tied tensors and return true, unless both are stored and differ."""
        if embeddings not in self:
            self.move(head, embeddings)
        if head in self and not np.array_equal(_read(self._stored[head]), _read(self._stored[embeddings])):
            message = f"config.json ties {head} to {embeddings}, but {self.path} has both, and they differ"
            sources.warn(f"{message}. Each is used as stored.")
            return False
        self.discard([head])
        return True

    def load(self, weights: Weights, stored_axes: StoredAxes, body: tuple[str, ...]) -> None:
        """Fill each weight with the tensor of its name, once all are known to fit.

        A tensor that is left over is an error if its name starts with one of `body`, since the results would
        then be another model's. Any other belongs to some head, and gets a warning.
        """
        if missing := [name for name in weights if name not in self]:
            raise ValueError(f"{self.path} lacks {len(missing)} weights, among them {', '.join(missing[:3])}")
        for name, weight in weights.items():
            expected = tuple(weight.shape[axis] for axis in stored_axes.get(name, range(len(weight.shape))))
            if self.shape(name) != expected:
                raise ValueError(
                    f"{name} has the shape {self.shape(name)}, but config.json implies {expected}"
                )
        if extra := [name for name in self.names(*body) if name not in weights]:
            raise ValueError(f"{self.path} has weights that this model has no place for: {_some(extra)}")
        for name, weight in weights.items():
            tensor = _read(self._stored[name])
            weight[...] = tensor.transpose(np.argsort(stored_axes[name])) if name in stored_axes else tensor
        if unused := [name for name in self._stored if name not in weights]:
            sources.warn(f"{self.path} has weights that were not loaded: {_some(unused)}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _locate(files: sources.Files, filename: str | None) -> tuple[Path, list[Path]]:
    """Return the file that stands for the checkpoint, and those that hold its tensors."""
    variant = f".{files.variant}" if files.variant else ""
    whole, index = f"model{variant}.safetensors", f"model.safetensors.index{variant}.json"
    path = files.require(filename) if filename else files.find(whole) or files.find(index)
    if path is None:
        raise files.lacks(f"{whole} or {index}. Weights in other formats are not read")
    if path.suffix != ".json":
        return path, [path]
    shards = sources.read_json(path).get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(name, str) for name in shards.values()):
        raise ValueError(f"{path} needs a weight_map that gives the file of each weight")
    return path, [files.require(name) for name in sorted(set(shards.values()))]


def _open(path: Path) -> Any:
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file: {error}") from None


def _contents(path: Path) -> list[_Stored]:
    with _open(path) as file:
        slices = {name: file.get_slice(name) for name in list(file.keys())}
        return [
            _Stored(path, name, tuple(each.get_shape()), each.get_dtype()) for name, each in slices.items()
        ]


def _read(tensor: _Stored) -> RealArray:
    if tensor.dtype not in _FLOATS:
        raise ValueError(f"{tensor.name} in {tensor.path} is {tensor.dtype}, not one of {_FLOATS}")
    if tensor.dtype == "BF16":
        return _read_bfloat16(tensor)
    # An open file stays mapped, and what was read from it would be in memory twice.
    with _open(tensor.path) as file:
        return np.asarray(file.get_tensor(tensor.name))


def _read_bfloat16(tensor: _Stored) -> NDArray[np.float32]:
    """NumPy has no bfloat16, so safetensors cannot return one. It is the upper half of a float32."""
    with tensor.path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start, end = header[tensor.name]["data_offsets"]
        bits = np.fromfile(file, "<u2", (end - start) // 2, offset=start).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32).reshape(tensor.shape)
