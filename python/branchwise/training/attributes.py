"""The attributes that a model's file must hold, since making the model again does not bring them back."""

from __future__ import annotations

import dataclasses
import inspect

import numpy as np

from branchwise.base import nests
from branchwise.configs import encoding
from branchwise.configs.configurable import Configurable, is_ours
from branchwise.jit.inference import SymbolicTensor
from branchwise.jit.variable import Variable
from branchwise.layers import Layer
from branchwise.metrics import Metric
from branchwise.nn import seeds
from branchwise.optimizers import Optimizer
from branchwise.regularizers import Regularizer
from branchwise.saving import fingerprints
from branchwise.saving.constants import UnsavableError
from branchwise.training.weights import Contents

# What `Layer` and `Model` keep for themselves. A file has the rest of it in other ways.
RESERVED = frozenset(
    "built dtype history name stop_evaluating stop_predicting stop_training _added _arguments _built_for "
    "_declared_shape _ends _first_call _first_input _input_specs _last_call _predict_step "
    "_serial _stack _trainable _trainer _unresumed _wired _wiring".split()
)
_STATEFUL = (Metric, Optimizer, SymbolicTensor, seeds.RandomStream)


def may_set(layer: Layer, name: str) -> bool:
    """Whether a file may give a layer this attribute."""
    member = getattr(type(layer), name, None)
    is_code = callable(member) or hasattr(member, "__set__")
    return not is_code and name not in RESERVED and not name.startswith("__")


def generators(layer: Layer, twin: Layer) -> dict[str, np.random.Generator]:
    """Return the NumPy generators that a layer has, and has again when it is made anew as `twin`."""
    return {
        name: value
        for name, value in vars(layer).items()
        if isinstance(value, np.random.Generator) and isinstance(vars(twin).get(name), np.random.Generator)
    }


def changed(model: Contents, twin: Contents, position: int) -> tuple[dict[str, object], list[str]]:
    """Return the attributes in which a layer differs from its twin: those to write, and those lost."""
    layer, other_layer = model.layers[position], twin.layers[position]
    skipped = RESERVED | generators(layer, other_layer).keys()
    written, lost = {}, []
    for name, value in vars(layer).items():
        other = vars(other_layer).get(name, _default(layer, name))
        if value is other or name in skipped:
            continue
        if may_set(layer, name) and _is_data(value):
            if not _is_data(other) or not encoding.are_alike(value, other):
                written[name] = value
        # Code that reads an attribute which is missing will fail by itself, and an initializer is spent.
        elif other is not NotImplemented and not name.endswith("initializer"):
            digest, holds_state = _digest(value, model)
            if digest == _digest(other, twin)[0]:
                continue
            if may_set(layer, name) and not holds_state and _can_be_named(value):
                written[name] = value
            else:
                lost.append(name)
    return written, lost


def _default(layer: Layer, name: str) -> object:
    """Return what an attribute is where the layer lacks it. A cached property makes its value again."""
    member = getattr(type(layer), name, NotImplemented)
    return member if inspect.isfunction(member) or not hasattr(member, "__get__") else NotImplemented


def _is_data(value: object) -> bool:
    """Whether a value can be written by itself: it has no code, nor state that the file has elsewhere."""
    for leaf in nests.flatten(value):
        is_stateful = isinstance(leaf, Configurable) and not isinstance(leaf, Regularizer)
        if is_stateful or isinstance(leaf, (Variable, SymbolicTensor)):
            return False
        if dataclasses.is_dataclass(leaf) and not is_ours(type(leaf)):
            return False
    return encoding.is_built_in(value)


def _digest(value: object, contents: Contents) -> tuple[str | None, bool]:
    """Return a digest in which the parts of a model count by their places, and whether there are any."""
    parts = []

    def stand_in(item: object) -> str | None:
        if not isinstance(item, _STATEFUL) and item not in contents:
            return None
        parts.append(item)
        return f"{type(item).__name__} {contents.position_of(item) if item in contents else ''}"

    return fingerprints.of(value, stand_in), bool(parts)


def _can_be_named(value: object) -> bool:
    """Whether a value can be written, with no custom object but those that the user could pass."""
    encoder = encoding.Encoder()
    try:
        encoder.encode(value)
    except UnsavableError:
        return False
    needed = encoder.custom.values()
    return not any(
        is_ours(each) or inspect.ismethod(each) or getattr(each, "__closure__", None) for each in needed
    )
