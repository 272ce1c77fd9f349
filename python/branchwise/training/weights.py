"""A model's weights, with all else that its training depends on."""

from __future__ import annotations

import os
import warnings
from typing import Any

import numpy as np

from branchwise.jit.variable import Variable
from branchwise.layers import Layer, ordering
from branchwise.layers.base import Item
from branchwise.layers.hooks import refuse_hooks
from branchwise.nn import seeds
from branchwise.nn.types import Array
from branchwise.saving import container
from branchwise.training.hooks import Trainable


class Contents:
    """What a file holds for a model, in the file's order.

    That order follows the attributes, so it does not depend on when each layer was made.
    """

    def __init__(self, model: Trainable, is_version_1: bool = False) -> None:
        self._model = model
        self._is_version_1 = is_version_1
        layers: list[Layer] = ordering.depth_first(model, lambda layer: self._held(layer, Layer))
        weights = (weight for layer in layers for weight in self._held(layer, Variable))
        self.weights: list[Variable] = list({id(weight): weight for weight in weights}.values())
        streams = (stream for layer in layers for stream in layer._attributes(seeds.RandomStream))
        self.named_weights = {f"weight/{position}": weight for position, weight in enumerate(self.weights)}
        self.named_streams = {f"stream/{position}": stream.key for position, stream in enumerate(streams)}
        self.layers = layers
        self._positions = {id(item): at for items in (layers, self.weights) for at, item in enumerate(items)}
        for layer in layers:
            hooks = ("save_own_variables", "load_own_variables")
            refuse_hooks(layer, hooks, "Keep the state in weights, which are saved as they are.")

    def require_built(self) -> None:
        """Raise if the model's weights are still to be made."""
        if not self.weights and not self._model.built:
            name = self._model.name
            raise ValueError(f"'{name}' has no weights yet: call it once, or use `build(input_shape)`")

    def __contains__(self, item: object) -> bool:
        return id(item) in self._positions

    def position_of(self, item: object) -> int:
        """Return the place of a layer among the layers, or of a weight among the weights."""
        return self._positions[id(item)]

    def _held(self, layer: Layer, kind: type[Item]) -> list[Item]:
        held = layer._attributes(kind)
        wiring = getattr(layer, "_wiring", None)
        if not self._is_version_1 or wiring is None:
            return list(held)
        # Version 1 has a functional model's layers in the order in which they were called.
        called = {id(item): None for item in wiring.owned_by_call()}
        ranks = {key: rank for rank, key in enumerate(called)}
        return ordering.sorted_in_place(held, [ranks.get(id(item)) for item in held])

    def trained(self) -> list[int]:
        """Return the positions of the weights for which the optimizer has state."""
        return [at for at, weight in enumerate(self.weights) if weight in self._model.optimizer._states]

    def optimizer_state(self, trained: list[int]) -> dict[str, Variable]:
        """Return the optimizer's Variables by name, with those for the weights at these positions."""
        optimizer = self._model.optimizer
        state = {"optimizer/iterations": optimizer.iterations, "optimizer/learning_rate": optimizer._rate}
        for position in trained:
            slots = zip(optimizer._state_names(), optimizer._state_of(self.weights[position])[0], strict=True)
            state |= {f"optimizer/{position}/{name}": slot for name, slot in slots}
        return state


def _optimizer_kind(model: Trainable) -> list[str] | None:
    if model._trainer is None:
        return None
    return [type(model.optimizer).__name__, *model.optimizer._state_names()]


def save(model: Trainable, path: str | os.PathLike[str]) -> None:
    """Write the file."""
    container.write(path, "weights", *state_of(model))


def state_of(model: Trainable, include_optimizer: bool = True) -> tuple[dict[str, Any], container.Tensors]:
    """Return the document and the tensors of the file."""
    contents, kind = Contents(model), _optimizer_kind(model) if include_optimizer else None
    contents.require_built()
    state = contents.named_weights | contents.named_streams
    trained = contents.trained() if kind else []
    if kind:
        state |= contents.optimizer_state(trained)
    document = {"optimizer": kind, "trained": trained, "shuffle": seeds.generator().bit_generator.state}
    return document, {name: variable._view() for name, variable in state.items()}


def load(model: Trainable, path: str | os.PathLike[str]) -> None:
    """Read the file, or a whole model's."""
    document, tensors, heading = container.read_with_heading(path, "weights", "model")
    contents = Contents(model, is_version_1=heading == ("weights", 1))
    contents.require_built()
    try:
        restore(model, document, tensors, contents, path)
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged ({type(error).__name__}: {error})") from error


def restore(
    model: Trainable,
    document: dict[str, Any],
    tensors: container.Tensors,
    contents: Contents,
    path: str | os.PathLike[str],
) -> None:
    """Undo `state_of`. If any weight does not fit, nothing is changed."""
    kind = _optimizer_kind(model)
    state = dict(contents.named_weights)
    count = sum(name.startswith("weight/") for name in tensors)
    if count != len(state):
        raise ValueError(f"{path} holds {count} weights, but '{model.name}' has {len(state)}")
    _require_fit(state, tensors, path)
    state |= {name: key for name, key in contents.named_streams.items() if name in tensors}

    resumes = kind is not None and kind == document["optimizer"]
    if resumes:
        trained = sorted({*contents.trained(), *document["trained"]})
        for name, slot in contents.optimizer_state(trained).items():
            state[name] = slot
            if name not in tensors:  # The saved training had not reached that weight.
                tensors[name] = np.zeros(slot.shape, slot.dtype)
    elif kind and document["optimizer"]:
        warnings.warn(
            f"{path} holds the state of {document['optimizer'][0]}, which does not fit the optimizer of "
            f"'{model.name}'. Only the weights were loaded.",
            stacklevel=3,
        )
    _require_fit(state, tensors, path)
    is_unresumed = kind is None and bool(document["trained"])
    if resumes:
        seeds.generator().bit_generator.state = document["shuffle"]
    for name, variable in state.items():
        variable.assign(tensors[name])
    model._unresumed = os.fspath(path) if is_unresumed else None


def _require_fit(state: dict[str, Variable], tensors: dict[str, Array], path: str | os.PathLike[str]) -> None:
    for name, variable in state.items():
        saved = tensors[name]
        if (saved.shape, saved.dtype) != (variable.shape, variable.dtype):
            raise ValueError(
                f"{path} holds {saved.dtype}{list(saved.shape)} for '{variable.path or name}', "
                f"which is {variable.dtype}{list(variable.shape)}"
            )
        variable._require_exact(saved)
