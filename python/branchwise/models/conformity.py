"""Finds where a model is not what a config describes, by comparing it with one that is made from that."""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Iterator
from typing import Any

from branchwise.base import signatures
from branchwise.jit.variable import Variable
from branchwise.layers import Layer
from branchwise.nn import seeds
from branchwise.saving import fingerprints
from branchwise.training import attributes, model_files

_NOT_COMPARED = attributes.RESERVED | {"config", "generation_config", "num_labels", "_decode_graph"}
# The settings that a base model's calls read, and all that none of its layers shows.
_READ_BY_CALLS = ("pad_token_id", "output_hidden_states", "output_attentions")
_IN_NO_LAYER = (*_READ_BY_CALLS, "bos_token_id", "eos_token_id", "id2label", "label2id", "extra")

_is_making_twin = contextvars.ContextVar("is_making_twin", default=False)


def require_assignable(model: Layer, old: Any, new: Any) -> None:
    """Raise if the layers would have to change to follow a new config."""
    fields = (field.name for field in dataclasses.fields(old) if field.name not in _IN_NO_LAYER)
    changed = [name for name in fields if getattr(old, name) != getattr(new, name)]
    if not changed or _is_making_twin.get():  # A subclass's constructor may assign a config too.
        return
    known = set(_misfits(model, old))
    if misfits := [misfit for misfit in _misfits(model, new) if misfit not in known]:
        raise ValueError(
            f"the layers are made already, and do not fit the new {', '.join(changed)}: {misfits[0]}. "
            "Give such settings to `from_pretrained` as keywords, or make a model `from_config`."
        )


def require_described(model: Any, config: Any) -> None:
    """Raise if a model that is loaded with this config would give other results."""
    # Dropout changes no prediction, so it is no reason to lose what was trained.
    misfits = [misfit for misfit in _misfits(model, config) if not misfit.is_dropout_rate()]
    for name in _READ_BY_CALLS:
        own, wanted = (getattr(each, name, None) for each in (model.base_model.config, config))
        if own != wanted:
            misfits.append(_Misfit(f"base_model.config.{name}", _shown(own), _shown(wanted)))
    if misfits:
        raise ValueError(
            f"config.json cannot describe '{model.name}': {misfits[0]}. Use `save_weights`, which keeps the "
            "weights of any model."
        )


@dataclasses.dataclass(frozen=True)
class _Misfit:
    path: str
    found: str
    wanted: str

    def is_dropout_rate(self) -> bool:
        return self.path.endswith("dropout.rate")

    def __str__(self) -> str:
        return f"`{self.path}` is {self.found}, where the config would make it {self.wanted}"


def _misfits(model: Layer, config: object) -> Iterator[_Misfit]:
    make = next((kind for kind in type(model).__mro__ if _takes_config(kind)), None)
    if make is None:
        return iter(())
    token = _is_making_twin.set(True)
    try:
        with model_files.leaving_no_trace():
            twin = make(config, initializer="zeros")
    finally:
        _is_making_twin.reset(token)
    return _in_attributes(model, twin, "")


def _takes_config(kind: Any) -> bool:
    """Whether `from_pretrained` could make one of this class."""
    try:
        signatures.of(kind.__init__).bind(None, None, initializer=None)
    except (TypeError, ValueError):
        return False
    return hasattr(kind, "_family")


def _in_attributes(layer: Layer, twin: Layer, prefix: str) -> Iterator[_Misfit]:
    unset = [name for name in vars(layer) if getattr(type(twin), name, NotImplemented) is None]
    for name in dict.fromkeys([*vars(twin), *unset]):
        found, wanted = getattr(layer, name, None), getattr(twin, name)
        is_optional = name == "pooler" and (found is None or wanted is None)
        is_for_training = name.endswith(("initializer", "regularizer"))
        if not (name in _NOT_COMPARED or is_optional or is_for_training):
            yield from _between(found, wanted, prefix + name)


def _between(found: Any, wanted: Any, path: str) -> Iterator[_Misfit]:
    if isinstance(wanted, Layer) and type(found) is type(wanted):
        yield from _in_attributes(found, wanted, f"{path}.")
    elif isinstance(wanted, list) and isinstance(found, (list, tuple)) and len(found) == len(wanted):
        for position, pair in enumerate(zip(found, wanted, strict=True)):
            yield from _between(*pair, f"{path}[{position}]")
    elif not _are_alike(found, wanted):
        yield _Misfit(path, _shown(found), _shown(wanted))


def _are_alike(found: object, wanted: object) -> bool:
    if isinstance(wanted, Variable):
        return isinstance(found, Variable) and found.shape == wanted.shape
    if found is wanted or isinstance(wanted, seeds.RandomStream):
        return True
    if isinstance(wanted, (Layer, list)) or isinstance(found, (Layer, Variable)):
        return False
    if isinstance(wanted, (int, float, str)):
        return bool(found == wanted)
    return fingerprints.of(found) == fingerprints.of(wanted)


def _shown(value: object) -> str:
    if isinstance(value, Variable):
        return f"a weight of shape {value.shape}"
    if isinstance(value, Layer):
        return f"a {type(value).__name__}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return str(getattr(value, "__name__", f"{value!r:.60}")).lstrip("_")
