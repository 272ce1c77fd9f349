"""`bw.Model` and `bw.Sequential`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.callbacks import Callback, History
from branchwise.data import Dataset
from branchwise.jit import inference
from branchwise.jit.decorator import Function, function
from branchwise.jit.graph import Graph
from branchwise.jit.inference import SymbolicTensor
from branchwise.layers import Embedding, Input, Layer, calling, masking, naming
from branchwise.layers.base import LayerOptions
from branchwise.layers.hooks import overridden, refuse_hooks
from branchwise.losses import LossLike
from branchwise.metrics import MetricLike
from branchwise.nn import checks
from branchwise.nn.types import Array, Nest
from branchwise.optimizers import Optimizer
from branchwise.training import (
    batches,
    distributed,
    events,
    hooks,
    progress,
    streaming,
    summary,
    trainer,
    weights,
)
from branchwise.training.wiring import Wiring, feed_inputs


class Model(hooks.Trainable):
    """A layer that can be trained. Subclass it, or call `Model(inputs, outputs)` on symbolic tensors."""

    __module__ = "branchwise"
    stop_evaluating = stop_predicting = False
    _unresumed = None

    def __init__(
        self,
        inputs: Nest[SymbolicTensor] | None = None,
        outputs: Nest[SymbolicTensor] | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        if type(self) is Model and inputs is not None and not kwargs.get("name"):
            kwargs["name"] = naming.unique_name("functional")
        super().__init__(**kwargs)
        self.stop_training = False
        self.history = None
        self._trainer: trainer.Trainer | None = None
        self._predict_step: Function | None = None
        self._wiring = None
        self._input_specs = None
        if inputs is not None or outputs is not None:
            self._wiring = Wiring(inputs, outputs)
            self._input_specs = self._wiring.specs
            self._wired = self._wiring.owned_by_depth()  # Weights are found through attributes.
            self.built = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predict_step": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["_wiring"] is not None:  # Earlier releases pickled them in the order of their calls.
            self._wired = state["_wiring"].owned_by_depth()

    def build(self, input_shape: Any) -> None:
        """Make the weights for float32 input of this shape, without computing anything."""
        if type(self).build is Model.build:
            inference.result_specs(self, (TensorSpec(input_shape, np.float32),), {})

    def _build_for_call(self, shapes: tuple[object, ...]) -> None:
        if type(self).build is not Model.build:  # Otherwise the call itself builds the layers.
            self.build(*shapes)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        outputs, mask = self._run_layers(inputs, mask, {} if training is None else {"training": training})
        masking.attach(outputs, mask)
        return outputs

    def _run_layers(self, inputs: object, mask: object, options: dict[str, object]) -> tuple[object, object]:
        if self._wiring is None:
            raise NotImplementedError(f"{type(self).__name__} needs inputs and outputs, or its own `call`")
        return self._wiring.run(inputs, mask, options)

    def _awaits_first_call(self) -> bool:
        """Whether a call would make weights. A model with steps of its own may have no `call`."""
        has_call = type(self).call is not Model.call or type(self)._run_layers is not Model._run_layers
        return has_call and not self.built

    def _compiled(self, use: str) -> trainer.Trainer:
        if self._trainer is None:
            raise RuntimeError(f"call `compile(optimizer, loss)` on '{self.name}' before {use}")
        return self._trainer

    def _overrides(self) -> tuple[str, ...]:
        return tuple(overridden(self, Model, hooks.ALL))

    @property
    def layers(self) -> list[Layer]:
        """The layers directly inside. A functional model has its inputs too, and the deepest layers first."""
        wired = self._wiring.layers_by_depth() if self._wiring else []
        return list({id(layer): layer for layer in (*wired, *self._sublayers())}.values())

    def get_layer(self, name: str) -> Layer:
        """Return the layer of this name."""
        return checks.look_up(name, {layer.name: layer for layer in self.layers}, "layer")

    def summary(self, print_fn: Callable[[str], object] = print) -> None:
        """Print each layer's output shape and number of parameters."""
        print_fn("\n".join(summary.lines(self)))

    def _repr_html_(self) -> str:
        return summary.html(self)

    def compile(
        self,
        optimizer: Optimizer | str = "rmsprop",
        loss: Nest[LossLike | None] | None = None,
        loss_weights: Nest[float | None] | None = None,
        metrics: Nest[MetricLike | None] | None = None,
    ) -> None:
        """Choose how to train. Each choice is an object, a name, or for losses and metrics a function.

        For several outputs, `loss`, `loss_weights` and `metrics` may be lists or dicts with an item for each.
        """
        compiled = trainer.Trainer(self, optimizer, loss, loss_weights, metrics)
        if not compiled.scorer.has_loss and not self._may_find_its_loss():
            raise ValueError("`compile` needs a loss, such as loss='mse'")
        self._trainer = compiled

    def _may_find_its_loss(self) -> bool:
        """Whether any code of the user's could compute a loss, or call `add_loss`."""
        has_own_layer = any(
            not type(layer).__module__.startswith("branchwise") for layer in self._every_layer()
        )
        return has_own_layer or bool(overridden(self, Model, hooks.DECIDING_THE_LOSS))

    def fit(
        self,
        x: object,
        y: object = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Sequence[object] | Dataset | None = None,
        shuffle: bool = True,
        *,
        sample_weight: object = None,
        initial_epoch: int = 0,
        validation_freq: int = 1,
        steps_per_epoch: int | None = None,
        comm: Any = None,
    ) -> History:
        """Train from `initial_epoch` up to `epochs`, in batches of 32 by default.

        `validation_data` is `(x, y)` or `(x, y, sample_weight)`. Without it, `validation_split` holds out
        that fraction of the last rows. Lengths, feeds and labels are checked before any weight changes.

        `x` and `validation_data` may be datasets of such tuples, one for each batch. They are checked as they
        are read, and not shuffled. With `comm`, an MPI communicator, its ranks share the rows of each batch.
        """
        if isinstance(shuffle, str):
            raise ValueError(f"shuffle must be True or False, not {shuffle!r}")
        with distributed.sharing(self._compiled("`fit`"), comm) as compiled:
            self._warn_if_unresumed()
            data = compiled.prepare(x, y, sample_weight, batch_size, shuffle, steps_per_epoch)
            validation = None
            if isinstance(validation_data, Dataset):
                validation = compiled.prepare(validation_data, None, None, None, shuffle=False)
            elif validation_data is not None:
                if not isinstance(validation_data, (tuple, list)) or len(validation_data) not in (1, 2, 3):
                    raise ValueError("validation_data must be (x, y), (x, y, sample_weight) or a dataset")
                held_x, held_y, held_weight = hooks.unpacked(validation_data)
                validation = compiled.prepare(held_x, held_y, held_weight, batch_size, shuffle=False)
            elif validation_split:
                data, validation = trainer.split_off(data, validation_split, batch_size, shuffle)
            planned = range(initial_epoch, checks.positive_integer(epochs, "epochs"))
            return compiled.fit(data, validation, planned, validation_freq, verbose, callbacks)

    def _warn_if_unresumed(self) -> None:
        if self._unresumed is not None:
            warnings.warn(
                f"the optimizer starts afresh: its state in {self._unresumed} was not loaded, as "
                f"'{self.name}' was not compiled then. To resume, call `load_weights` after `compile`.",
                stacklevel=3,
            )
            self._unresumed = None

    def evaluate(
        self,
        x: object,
        y: object = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: object = None,
        *,
        callbacks: Nest[Callback] | events.Listeners | None = None,
        return_dict: bool = False,
    ) -> Any:
        """Return the loss: alone, first in a list with the metrics, or with `return_dict` in a dict."""
        compiled = self._compiled("`evaluate`")
        data = compiled.prepare(x, y, sample_weight, batch_size, shuffle=False)
        logs = compiled.evaluate(data, verbose, events.listeners_for(self, callbacks, verbose, data.steps))
        if return_dict:
            return logs
        results = compiled.in_order(logs)
        return results[0] if len(results) == 1 else results

    def _to_predict(self, x: object, batch_size: int | None) -> trainer.Data:
        """Return the batches. A step of the user's gets all their parts, and may prepare them itself."""
        is_own = bool(overridden(self, Model, ["predict_step"]))
        specs = None if is_own else self._input_specs
        if not isinstance(x, Dataset):
            return batches.Batches((batches.as_inputs(specs, x),), batch_size)
        streaming.refuse_array_options(batch_size=batch_size)

        def prepare(inputs: object, *others: object) -> tuple[object, ...]:
            return batches.as_inputs(specs, inputs), *(others if is_own else ())

        return streaming.Stream(x, prepare)

    def _predict_batch(self, *parts: object) -> object:
        return self.predict_step(hooks.packed(*parts))

    def predict(
        self,
        x: object,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        callbacks: Nest[Callback] | events.Listeners | None = None,
    ) -> Any:
        """Return the outputs for all samples, computed by a graph in batches of 32 or a dataset's."""
        refuse_hooks(self, ["make_predict_function"], "Override `predict_step`.")
        data = self._to_predict(x, batch_size)
        if self._predict_step is None:
            self._predict_step = function(self._predict_batch)
        listeners = events.listeners_for(self, callbacks, verbose, data.steps)
        self.stop_predicting = False
        listeners.notify("on_predict_begin", {})
        results = []
        is_brief = verbose == "auto" and data.steps == 1
        with progress.showing(0 if is_brief else verbose, "Predicting", data.steps) as shown:
            for number, batch in enumerate(data):
                listeners.notify("on_predict_batch_begin", number, {})
                results.append(self._predict_step(*batch))
                batches.require_rows(batch[0], results[-1])
                shown.advance({})
                listeners.notify("on_predict_batch_end", number, {"outputs": results[-1]})
                if self.stop_predicting:
                    break
        listeners.notify("on_predict_end", {})
        columns = zip(*map(nests.flatten, results), strict=True)
        return nests.pack(results[0], map(_joined, columns))

    def save_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Write the weights, and the state of the optimizer, dropout and shuffling, to a safetensors file."""
        weights.save(self, filepath)

    def load_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Read what `save_weights` wrote. If the model is compiled alike, training resumes exactly."""
        weights.load(self, filepath)

    def _inference_graph(self) -> Graph:
        specs = self._input_specs or self._first_input
        if specs is None:
            raise ValueError(
                f"the inputs of '{self.name}' are not known yet. Declare them, or pass the graph of "
                "one call: `bw.function(model).trace(*specs)`."
            )
        return Function(self._infer, [specs], "pad").trace()

    def _infer(self, inputs: object) -> object:
        return self(inputs, training=False)


def _joined(pieces: Sequence[Array]) -> Array | None:
    return None if pieces[0] is None else np.concatenate([np.atleast_1d(piece) for piece in pieces])


class Sequential(Model):
    """Layers that each take the output of the one before. The first may be a `layers.Input`."""

    __module__ = "branchwise"

    def __init__(
        self, layers: Iterable[Layer | SymbolicTensor] | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self._stack: tuple[Layer, ...] = ()
        self._last_output: tuple[object] | None = None
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Layer | SymbolicTensor) -> None:
        """Append a layer. If the input is declared, its weights are made at once."""
        is_first = not self._stack and self._input_specs is None
        if is_first and isinstance(layer, SymbolicTensor) and layer.node is None:
            self._input_specs = layer.spec
            self._last_output = (layer.spec,)
            self.built = True
            return
        if not isinstance(layer, Layer):
            raise TypeError(f"a Sequential holds layers, after one Input at most, and not {layer!r}")
        if is_first and layer._declared_shape is not None:
            self.add(
                Input(layer._declared_shape, dtype="int64" if isinstance(layer, Embedding) else layer.dtype)
            )
        if self._last_output is not None:
            self._last_output = (inference.result_specs(layer, self._last_output, {}),)
        self._stack += (layer,)

    def _sublayers(self) -> tuple[Layer, ...]:
        return self._attributes(Layer)

    def _run_layers(self, inputs: object, mask: object, options: dict[str, object]) -> tuple[object, object]:
        x = inputs if self._input_specs is None else feed_inputs(self._input_specs, inputs)[0]
        for layer in self._stack:
            x, mask = calling.call_masked(layer, (x,), dict(options), (mask,), {})
        return x, mask
