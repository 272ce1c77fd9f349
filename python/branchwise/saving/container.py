"""The safetensors file: tensors, a JSON document, a format version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from branchwise.base import files
from branchwise.base.dtypes import COMPLEX64, FACTS, RealArray, promote
from branchwise.trace.boundary import nesting

VERSIONS = {"graph": 1, "weights": 2, "model": 1}
_READERS = {"graph": "bw.load", "weights": "Model.load_weights", "model": "bw.load_model"}

Tensors = dict[str, RealArray]

# Ends the name of a complex tensor, which is stored with a last axis for its two parts.
_PAIRS = ":complex"


def _stored(name: str, array: RealArray) -> tuple[str, RealArray]:
    array = np.asarray(array, array.dtype.newbyteorder("="), "C")
    if FACTS[array.dtype].safetensors is not None:
        return name, array
    return name + _PAIRS, array.reshape(-1).view(FACTS[array.dtype].part).reshape(*array.shape, 2)


def _restored(name: str, array: RealArray) -> tuple[str, RealArray]:
    if not (name.endswith(_PAIRS) and array.shape[-1:] == (2,) and array.dtype.kind == "f"):
        return name, array
    whole = np.empty(array.shape[:-1], promote(array.dtype, COMPLEX64))
    whole.real, whole.imag = array[..., 0], array[..., 1]
    return name.removesuffix(_PAIRS), whole


def _checksum(kind: str, text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(f"{kind}\n{text}".encode())
    for name in sorted(tensors):
        array = tensors[name]
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: str | os.PathLike[str], kind: str, document: object, tensors: Tensors) -> None:
    """Write a file of one of the kinds `graph`, `weights` and `model`."""
    import safetensors.numpy

    with nesting.room_to_recurse():
        text = json.dumps(document, separators=(",", ":"))
    tensors = dict(_stored(name, array) for name, array in tensors.items())
    metadata = {
        "branchwise": kind,
        "version": str(VERSIONS[kind]),
        "document": text,
        "sha256": _checksum(kind, text, tensors),
    }
    with files.replacing(path) as partial:
        try:
            safetensors.numpy.save_file(tensors, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def read(path: str | os.PathLike[str], kind: str) -> tuple[Any, Tensors]:
    """Return the document and the tensors of a file, once it is known to be as it was written."""
    return read_with_heading(path, kind)[:2]


def read_with_heading(path: str | os.PathLike[str], *kinds: str) -> tuple[Any, Tensors, tuple[str, int]]:
    """Return what `read` does for a file of any of these kinds, and its kind and version."""
    import safetensors

    if Path(path, "config.json").is_file():
        raise IsADirectoryError(
            f"{path} is a folder such as `save_pretrained` writes: read it with the `from_pretrained` of a "
            "class in `bw.models`"
        )
    with Path(path).open("rb") as file:
        start = file.read(9)
    try:
        with safetensors.safe_open(path, "np") as opened:
            metadata = opened.metadata() or {}
            kind = _checked_kind(metadata, path, kinds)
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        # A safetensors file starts with eight bytes of length, and then its JSON.
        is_begun = len(start) < 9 or start.endswith(b"\0\0\0{")
        problem = "is truncated or damaged" if is_begun else "is not a branchwise file"
        raise ValueError(f"{path} {problem} ({error})") from None
    text = metadata.get("document", "")
    if metadata.get("sha256") != _checksum(kind, text, tensors):
        raise ValueError(f"{path} was altered after it was saved: its checksum does not match")
    tensors = dict(_restored(name, array) for name, array in tensors.items())
    try:
        with nesting.room_to_recurse():
            return json.loads(text), tensors, (kind, int(metadata["version"]))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error})") from None


def _checked_kind(metadata: dict[str, str], path: str | os.PathLike[str], kinds: tuple[str, ...]) -> str:
    found, version = metadata.get("branchwise"), metadata.get("version", "")
    if found is None:
        raise ValueError(f"{path} is a safetensors file, but not a branchwise file")
    newest = VERSIONS.get(found, VERSIONS[kinds[0]])
    if version.isdecimal() and int(version) > newest:
        raise ValueError(
            f"{path} is from a newer branchwise: its format is version {version}, and this release reads "
            f"up to {newest}. Upgrade branchwise."
        )
    if found not in _READERS or version not in map(str, range(1, newest + 1)):
        raise ValueError(f"{path} was altered after it was saved: its kind or version is unknown")
    if found not in kinds:
        raise ValueError(f"{path} is a {found} file: read it with `{_READERS[found]}`")
    return found
