"""`Model.save` and `bw.load_model`: a weights file that also says how to make the model and to compile it.

Saving makes the model again from what it is about to write. So it finds out at once what could not be
loaded, and which attributes have values that making the model does not bring back.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from branchwise import losses
from branchwise.base import nests
from branchwise.configs import decoding, encoding
from branchwise.configs.configurable import is_ours
from branchwise.jit.variable import Variable
from branchwise.layers import Layer, initializers, naming, ordering
from branchwise.nn import seeds
from branchwise.optimizers import Optimizer, schedules
from branchwise.saving import container
from branchwise.saving.constants import UnsavableError
from branchwise.training import attributes, weights
from branchwise.training.hooks import Trainable

Document = dict[str, Any]
Path = str | os.PathLike[str]


def save(model: Trainable, path: Path, include_optimizer: bool) -> None:
    """Write the file."""
    state, tensors = weights.state_of(model, include_optimizer)
    document, arrays = describe(model, include_optimizer)
    container.write(path, "model", document | state, arrays | tensors)


def describe(model: Trainable, include_optimizer: bool = True) -> tuple[Document, container.Tensors]:
    """Return all of a model's file that is not in a weights file, or raise if that could not be loaded."""
    try:
        return _describe(model, include_optimizer and model._trainer is not None)
    except UnsavableError as error:
        raise ValueError(
            f"'{model.name}' cannot be saved whole: {error}.\n`save_weights` keeps the state of any model."
        ) from error.__cause__


def _describe(model: Trainable, is_compiled: bool) -> tuple[Document, container.Tensors]:
    contents = weights.Contents(model)
    encoder = encoding.Encoder(
        {
            weight: (layer, layer._built_for, position)
            for layer in contents.layers
            for position, (weight, _) in enumerate(layer._added)
        }
    )
    document: Document = {"model": encoder.encode(model)}
    document["builds"] = [[layer.built, encoder.encode(layer._built_for)] for layer in contents.layers]
    document["objects"] = encoder.take_objects()
    decoder = decoding.Decoder(encoder.tensors, encoder.custom)
    with _trying("making it again from its config"):
        twin = weights.Contents(_make(decoder, document))
    _require_alike(contents, twin)

    layers = []
    for position in range(len(contents.layers)):
        layers.append(_layer_state(encoder, contents, twin, position))
    document["state"] = {
        "layers": layers,
        "weights": [
            _weight_state(encoder, *pair) for pair in zip(contents.weights, twin.weights, strict=True)
        ],
        "objects": encoder.take_objects(),
    }
    document["compile"] = _compile_state(encoder, model, contents) if is_compiled else None
    with _trying("making its optimizer, losses and metrics again"):
        decoder.read_objects(document["state"]["objects"])
        decoder.read_objects(document["compile"]["objects"] if is_compiled else ())
    _warn_of_other_optimizers(model, contents)
    return document, encoder.tensors


@contextlib.contextmanager
def _trying(what: str) -> Iterator[None]:
    try:
        with leaving_no_trace():
            yield
    except Exception as error:
        problem = f"{what} failed ({type(error).__name__}: {error})"
        raise UnsavableError(f"{problem}. Define `get_config` and `from_config` in your classes") from error


@contextlib.contextmanager
def leaving_no_trace() -> Iterator[None]:
    """Make layers without using up random numbers or names, and without computing their first weights."""
    with initializers.blank(), naming.unchanged(), seeds.drawing_from(np.random.default_rng(0)):
        yield


def _make(decoder: decoding.Decoder, document: Document) -> Trainable:
    """Return the model, with weights that are still to be filled."""
    decoder.read_objects(document["objects"])
    model = decoder.decode(document["model"])
    if not isinstance(model, Trainable):
        raise TypeError(f"it holds a {type(model).__name__}, and no model")
    builds = iter(document["builds"])

    def build(layer: Layer) -> tuple[Layer, ...]:
        is_built, shapes = next(builds, (False, None))
        if is_built:
            layer._build_again(decoder.decode(shapes))
        return layer._attributes(Layer)

    root: Layer = model
    ordering.depth_first(root, build)
    return model


def _require_alike(model: weights.Contents, twin: weights.Contents) -> None:
    advice = (
        "A layer must be made by its owner's `__init__` or `build`, or be among that one's arguments, and "
        "`get_config` must return all that decides the weights"
    )

    def outline(layer: Layer, contents: weights.Contents) -> object:
        inside = [(type(inner), contents.position_of(inner)) for inner in layer._attributes(Layer)]
        held = [(each.shape, each.dtype, contents.position_of(each)) for each in layer._attributes(Variable)]
        return type(layer), inside, held, len(layer._attributes(seeds.RandomStream))

    # Positions also differ because of a fault further on, so first look for one that needs none to be seen.
    def sizes(layer: Layer, _: weights.Contents) -> object:
        return len(layer._attributes(Layer)), [each.shape for each in layer._attributes(Variable)]

    for view in (sizes, outline):
        for layer, other in zip(model.layers, twin.layers, strict=False):
            if view(layer, model) != view(other, twin):
                raise UnsavableError(f"made again, '{layer.name}' has other layers or weights. {advice}")


def _layer_state(
    encoder: encoding.Encoder, contents: weights.Contents, twin: weights.Contents, position: int
) -> Document:
    layer = contents.layers[position]
    written, lost = attributes.changed(contents, twin, position)
    for name in lost:
        warnings.warn(
            f"the `{name}` of '{layer.name}' is not saved, and would be different in a loaded model. Make it "
            "an argument of the constructor, or keep its numbers in attributes or weights of their own.",
            stacklevel=6,
        )
    generators = attributes.generators(layer, twin.layers[position])
    return {
        "name": layer.name,
        "trainable": bool(layer._trainable),
        "input": encoder.encode(layer._first_input),
        "attributes": {name: encoder.encode(value) for name, value in written.items()},
        "generators": {name: encoder.encode(value.bit_generator.state) for name, value in generators.items()},
    }


def _weight_state(encoder: encoding.Encoder, weight: Variable, twin: Variable) -> Document:
    state = {"name": weight.name, "path": weight.path, "trainable": bool(weight.trainable)}
    state["storage"] = weight.storage
    # A function of the user's that its layer has attached again need not be named.
    is_attached = twin.regularizer is not None and type(twin.regularizer) is type(weight.regularizer)
    if is_attached and not encoding.is_built_in(weight.regularizer):
        return state
    try:
        return state | {"regularizer": encoder.encode(weight.regularizer)}
    except UnsavableError as error:
        raise UnsavableError(f"in the `regularizer` of '{weight.path}', {error}") from None


def _compile_state(encoder: encoding.Encoder, model: Trainable, contents: weights.Contents) -> Document:
    optimizer = model.optimizer
    loss, loss_weights, metrics = model._compiled("`save`").scorer.compiled
    given = {
        "optimizer": optimizer,
        "loss": nests.map_leaves(losses._as_given, loss),
        "loss_weights": loss_weights,
        "metrics": metrics,
    }
    arguments = {}
    for name, value in given.items():
        try:
            arguments[name] = encoder.encode(value)
        except UnsavableError as error:
            raise UnsavableError(
                f"in the compiled `{name}`, {error}; or pass include_optimizer=False"
            ) from None
    schedule = optimizer._schedule
    return {
        "arguments": arguments,
        "objects": encoder.take_objects(),
        "undecayed": [at for at, weight in enumerate(contents.weights) if weight in optimizer._undecayed],
        "undecayed_names": optimizer._undecayed_names,
        "decay_steps": schedule._length if isinstance(schedule, schedules._Decay) else None,
    }


def _warn_of_other_optimizers(model: Trainable, contents: weights.Contents) -> None:
    compiled = None if model._trainer is None else model.optimizer
    for layer in contents.layers:
        if any(optimizer is not compiled for optimizer in layer._attributes(Optimizer)):
            warnings.warn(
                f"'{layer.name}' has an optimizer in an attribute. Its state is not saved: only that of the "
                "one which `Model.compile` was given is.",
                stacklevel=6,
            )


def load_model(
    filepath: Path, custom_objects: Mapping[str, object] | None = None, compile: bool = True
) -> Any:
    """Read what `Model.save` wrote. With `compile`, training goes on exactly where it stopped.

    `custom_objects` has your own classes and functions by name. Nothing else outside branchwise and NumPy is
    called. A file that is truncated, altered, from a newer release or not branchwise's is a `ValueError`.
    """
    document, tensors = container.read(filepath, "model")
    custom = dict(custom_objects or {})
    with _reading(filepath):
        compiled = document["compile"] if compile else None
        needed = decoding.custom_names([document["objects"], document["builds"], document["state"], compiled])
    if missing := [name for name in needed if name not in custom]:
        listed = ", ".join(f"{name!r}: ..." for name in missing)
        raise ValueError(f"{filepath} holds no code, and needs yours: pass custom_objects={{{listed}}}")

    decoder = decoding.Decoder(tensors, custom)
    with _reading(filepath, has_custom=bool(needed)):
        with leaving_no_trace(), initializers.bounded_by(tensor.shape for tensor in tensors.values()):
            model = _make(decoder, document)
            contents = weights.Contents(model)
            _restore_state(decoder, document["state"], contents)
        if compiled is not None:
            _compile(decoder, compiled, model, contents)
        weights.restore(model, document, tensors, contents, filepath)
        for weight, saved in zip(contents.weights, document["state"]["weights"], strict=True):
            if weight.storage != saved["storage"]:
                weight.set_storage(saved["storage"])
    model._unresumed = None
    return model


@contextlib.contextmanager
def _reading(path: Path, has_custom: bool = False) -> Iterator[None]:
    try:
        yield
    except decoding.UnknownNameError as error:
        raise ValueError(f"{path} names `{error}`, which this release of branchwise does not load") from None
    except Warning:
        raise
    except Exception as error:
        cause = "does not fit the custom_objects, or is damaged" if has_custom else "is damaged"
        raise ValueError(f"{path} {cause} ({type(error).__name__}: {error})") from error


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.60} is no name")
    return value


def _restore_state(decoder: decoding.Decoder, state: Document, contents: weights.Contents) -> None:
    for kind, made in (("layers", contents.layers), ("weights", contents.weights)):
        if len(made) != len(state[kind]):
            raise ValueError(f"it has {len(state[kind])} {kind}, but the model that was made has {len(made)}")
    decoder.read_objects(state["objects"])
    for layer, saved in zip(contents.layers, state["layers"], strict=True):
        layer.name, layer._trainable = _text(saved["name"]), bool(saved["trainable"])
        layer._first_input = decoder.decode(saved["input"])
        for name, value in saved["attributes"].items():
            if not attributes.may_set(layer, name):
                raise ValueError(f"it would replace the `{name}` of a layer")
            vars(layer)[name] = decoder.decode(value)
        for name, value in saved["generators"].items():
            vars(layer)[name].bit_generator.state = decoder.decode(value)
    for weight, saved in zip(contents.weights, state["weights"], strict=True):
        weight.name, weight.path = (saved[key] and _text(saved[key]) for key in ("name", "path"))
        weight.trainable = bool(saved["trainable"])
        if weight.storage not in (saved["storage"], weight.dtype.name):  # It would round the saved values.
            weight.set_storage("float32")
        if "regularizer" in saved:
            weight.regularizer = decoder.decode(saved["regularizer"])


def _compile(
    decoder: decoding.Decoder, state: Document, model: Trainable, contents: weights.Contents
) -> None:
    if not is_ours(type(model).compile):
        warnings.warn(
            f"'{model.name}' was loaded uncompiled, since {type(model).__name__} has its own `compile`. Call "
            "that, and then `load_weights` on the same file to resume.",
            stacklevel=3,
        )
        return
    decoder.read_objects(state["objects"])
    model.compile(**{name: decoder.decode(value) for name, value in state["arguments"].items()})
    optimizer = model.optimizer
    undecayed = [contents.weights[position] for position in state["undecayed"]]
    optimizer.exclude_from_weight_decay(undecayed, list(map(_text, state["undecayed_names"])))
    if isinstance(optimizer._schedule, schedules._Decay) and state["decay_steps"] is not None:
        optimizer._schedule._length = int(state["decay_steps"])
