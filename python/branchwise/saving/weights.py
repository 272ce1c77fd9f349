"""A model's weights, with all else that its training depends on."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from branchwise import seeds
from branchwise.saving import container
from branchwise.variable import Variable

if TYPE_CHECKING:
    from branchwise.training.model import Model


def _weights(model: Model) -> dict[str, Variable]:
    if not model.weights and not model.built:
        raise ValueError(f"'{model.name}' has no weights yet: call it once, or use `build(input_shape)`")
    return {f"weight/{position}": weight for position, weight in enumerate(model.weights)}


def _streams(model: Model) -> dict[str, Variable]:
    streams = (stream for layer in model._every_layer() for stream in layer._attributes(seeds.RandomStream))
    return {f"stream/{position}": stream.key for position, stream in enumerate(streams)}


def _optimizer_state(model: Model, trained: list[int]) -> dict[str, Variable]:
    optimizer, weights = model.optimizer, model.weights
    state = {"optimizer/iterations": optimizer.iterations, "optimizer/learning_rate": optimizer._rate}
    for position in trained:
        slots = zip(optimizer._state_names(), optimizer._state_of(weights[position])[0], strict=True)
        state |= {f"optimizer/{position}/{name}": slot for name, slot in slots}
    return state


def _optimizer_kind(model: Model) -> list[str] | None:
    if model._trainer is None:
        return None
    return [type(model.optimizer).__name__, *model.optimizer._state_names()]


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the file."""
    state, kind = _weights(model) | _streams(model), _optimizer_kind(model)
    trained = [at for at, weight in enumerate(model.weights) if kind and weight in model.optimizer._states]
    if kind:
        state |= _optimizer_state(model, trained)
    document = {"optimizer": kind, "trained": trained, "shuffle": seeds.generator().bit_generator.state}
    container.write(path, "weights", document, {name: variable._view() for name, variable in state.items()})


def load(model: Model, path: str | os.PathLike[str]) -> None:
    """Read the file. If any weight does not fit, nothing is changed."""
    document, tensors = container.read(path, "weights")
    state, kind = _weights(model), _optimizer_kind(model)
    count = sum(name.startswith("weight/") for name in tensors)
    if count != len(state):
        raise ValueError(f"{path} holds {count} weights, but '{model.name}' has {len(state)}")
    _require_fit(state, tensors, path)
    state |= {name: key for name, key in _streams(model).items() if name in tensors}

    resumes = kind is not None and kind == document["optimizer"]
    if resumes:
        has_state = {at for at, weight in enumerate(model.weights) if weight in model.optimizer._states}
        for name, slot in _optimizer_state(model, sorted(has_state | set(document["trained"]))).items():
            state[name] = slot
            tensors.setdefault(
                name, np.zeros(slot.shape, slot.dtype)
            )  # The saved training had not reached that weight.
    elif kind and document["optimizer"]:
        warnings.warn(
            f"{path} holds the state of {document['optimizer'][0]}, which does not fit the optimizer of "
            f"'{model.name}'. Only the weights were loaded.",
            stacklevel=3,
        )
    _require_fit(state, tensors, path)
    for name, variable in state.items():
        variable.assign(tensors[name])
    if resumes:
        seeds.generator().bit_generator.state = document["shuffle"]


def _require_fit(state: dict[str, Variable], tensors: dict[str, Any], path: Any) -> None:
    for name, variable in state.items():
        saved = tensors[name]
        if (saved.shape, saved.dtype) != (variable.shape, variable.dtype):
            raise ValueError(
                f"{path} holds {saved.dtype}{list(saved.shape)} for '{variable.name or name}', "
                f"which is {variable.dtype}{list(variable.shape)}"
            )
