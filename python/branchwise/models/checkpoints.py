"""Reads the tensors of a checkpoint in Hugging Face's format: one safetensors file, or several shards."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

from branchwise.base.compact import TILE_SIDE, Compact
from branchwise.base.dtypes import RealArray
from branchwise.jit.variable import Variable
from branchwise.models import sources

Weights = dict[str, Variable]  # By their names in a checkpoint.
# For each weight that a checkpoint lays out in another way, the order in which it has the weight's axes.
StoredAxes = Mapping[str, tuple[int, ...]]

_FLOATS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_BAND_ELEMENTS = 1 << 19  # About so many are read at a time.


class _Stored(NamedTuple):
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: str
    offset: int


class Checkpoint:
    """The tensors of a checkpoint, under the names that `rename` gives them, and its stored `settings`."""

    def __init__(self, files: sources.Files, rename: Callable[[str], str], settings: dict[str, Any]) -> None:
        self.settings = settings
        self.path, shards = _locate(files, settings.get("transformers_weights"))
        self._stored: dict[str, _Stored] = {}
        for tensor in (tensor for shard in shards for tensor in _contents(shard)):
            other = self._stored.setdefault(rename(tensor.name), tensor)
            if other is not tensor and not _are_equal(other, tensor, equal_nan=True):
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
        if head in self and not _are_equal(self._stored[head], self._stored[embeddings]):
            message = f"config.json ties {head} to {embeddings}, but {self.path} has both, and they differ"
            sources.warn(f"{message}. Each is used as stored.")
            return False
        self.discard([head])
        return True

    def load(self, weights: Weights, stored_axes: StoredAxes, body: tuple[str, ...], storage: str) -> None:
        """Fill each weight with the tensor of its name, once all are known to fit. Matrices get `storage`.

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
            _fill(weight, self._stored[name], stored_axes.get(name), storage)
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


def _contents(path: Path) -> list[_Stored]:
    try:  # The library checks the header. It cannot give bfloat16 to NumPy, so the bytes are read here.
        with safetensors.safe_open(path, framework="numpy") as opened:
            names = list(opened.keys())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file: {error}") from None
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    return [
        _Stored(path, name, tuple(entry["shape"]), entry["dtype"], start + entry["data_offsets"][0])
        for name, entry in ((name, header[name]) for name in names)
    ]


def _bands(tensor: _Stored) -> Iterator[tuple[int, RealArray]]:
    """Yield a matrix a few tiles' rows at a time, with the first row's number. Other tensors come whole."""
    if tensor.dtype not in _FLOATS:
        raise ValueError(f"{tensor.name} in {tensor.path} is {tensor.dtype}, not one of {tuple(_FLOATS)}")
    shapes = {0: tensor.shape}
    if len(tensor.shape) == 2 and 0 not in tensor.shape:
        rows, columns = tensor.shape
        step = TILE_SIDE * (_BAND_ELEMENTS // (TILE_SIDE * columns + 1) + 1)
        shapes = {row: (min(step, rows - row), columns) for row in range(0, rows, step)}
    with tensor.path.open("rb") as file:
        file.seek(tensor.offset)
        for row, shape in shapes.items():
            values = np.fromfile(file, _FLOATS[tensor.dtype], math.prod(shape))
            if tensor.dtype == "BF16":  # It is the upper half of a float32.
                values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
            yield row, values.reshape(shape)


def _are_equal(first: _Stored, second: _Stored, *, equal_nan: bool = False) -> bool:
    pairs = zip(_bands(first), _bands(second), strict=True)
    return first.shape == second.shape and all(np.array_equal(a[1], b[1], equal_nan) for a, b in pairs)


def _fill(weight: Variable, tensor: _Stored, axes: tuple[int, ...] | None, storage: str) -> None:
    """Read a weight, whose axes the tensor has in this order."""
    order = np.argsort(range(len(weight.shape)) if axes is None else axes)
    is_transposed = axes == (1, 0)
    pieces = (
        (0, start, band.T) if is_transposed else (start, 0, band.transpose(order))
        for start, band in _bands(tensor)
    )
    is_matrix = len(weight.shape) == 2
    # Vectors and narrow matrices are a tiny share of the bytes, and such heads can then still be trained.
    is_large = len(weight.shape) > 1 and min(math.prod(weight.shape[:-1]), weight.shape[-1]) >= TILE_SIDE
    if storage == "float32" or not is_large:
        for row, column, values in pieces:
            place = np.s_[row : row + len(values), column : column + values.shape[1]] if is_matrix else ...
            weight[place] = values
        return
    if not is_matrix:
        pieces = ((0, 0, values.reshape(-1, weight.shape[-1])) for _, _, values in pieces)
    try:
        weight._keep(Compact.of_pieces(storage, weight.shape, pieces))
    except ValueError as error:
        raise ValueError(f"{tensor.name} cannot be stored as {storage}: {error}") from None
