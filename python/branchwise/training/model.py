"""`bw.Model` and `bw.Sequential`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.callbacks import Callback, History
from branchwise.configs.configurable import Config, is_ours
from branchwise.data import Dataset
from branchwise.jit import inference
from branchwise.jit.decorator import Function, function
from branchwise.jit.graph import Graph
from branchwise.jit.inference import SymbolicTensor
from branchwise.layers import Embedding, Input, Layer, calling, masking, naming
from branchwise.layers.base import LayerOptions, SymbolicCall
from branchwise.layers.hooks import Replaceable, overridden, refuse_hooks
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
    model_files,
    progress,
    streaming,
    summary,
    trainer,
    weights,
)
from branchwise.training.wiring import Specs, Wiring, feed_inputs


class Model(hooks.Trainable):
    """A layer that can be trained. Subclass it, or call `Model(inputs, outputs)` on symbolic tensors."""

    __module__ = "branchwise"
    stop_evaluating = stop_predicting = False
    _unresumed = None
    _ends: SymbolicCall | None = None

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
            self._ends = SymbolicCall(inputs, outputs)  # type: ignore[arg-type]
            self._wiring.link_inputs(inputs)
            self.built = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predict_step": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["_wiring"] is not None:  # Earlier releases pickled them in the order of their calls.
            self._wired = state["_wiring"].owned_by_depth()

    def _settings(self) -> Config:
        settings = {
            name: value for name, value in super()._settings().items() if name not in ("inputs", "outputs")
        }
        if self._wiring is None or not is_ours(type(self).__init__):
            return settings
        ends = self._symbolic_call()
        return settings | {"inputs": ends.inputs, "outputs": ends.outputs}

    def _symbolic_call(self) -> SymbolicCall:
        if self._ends is None and self._wiring is not None:
            self._ends = SymbolicCall(*self._wiring.replay())
        return self._ends or super()._symbolic_call()

    @Replaceable
    def inputs(self) -> list[SymbolicTensor]:
        """The symbolic inputs of a functional model or a `Sequential`, in a flat list."""
        return nests.flatten(self._symbolic_call().inputs)

    @Replaceable
    def outputs(self) -> list[SymbolicTensor]:
        """Its symbolic outputs, in a flat list."""
        return nests.flatten(self._symbolic_call().outputs)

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

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """Return the layer of this name, or the one at this place in `layers`."""
        if (name is None) == (index is None):
            raise ValueError("give either the name of a layer or its index")
        if index is not None:
            return self.layers[index]
        return checks.look_up(name, {layer.name: layer for layer in self.layers}, "layer")

    def summary(self, print_fn: Callable[[str], object] = print, *, show_trainable: bool = False) -> None:
        """Print each layer's output shape and number of parameters, and if asked whether it is trained."""
        print_fn("\n".join(summary.lines(self, show_trainable)))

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
        has_own_layer = any(not is_ours(type(layer)) for layer in self._every_layer())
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
        class_weight: Mapping[int, float] | None = None,
        *,
        sample_weight: object = None,
        initial_epoch: int = 0,
        validation_freq: int = 1,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        comm: Any = None,
    ) -> History:
        """Train from `initial_epoch` up to `epochs`, in batches of 32 by default.

        `validation_data` is `(x, y)` or `(x, y, sample_weight)`. Without it, `validation_split` holds out
        that fraction of the last rows. Lengths, feeds and labels are checked before any weight changes.
        `class_weight` scales the training loss of each sample by its label's entry, or by 1.

        `x` and `validation_data` may be datasets of such tuples, one for each batch. They are checked as they
        are read, and not shuffled. With `comm`, an MPI communicator, its ranks share the rows of each batch.
        """
        if isinstance(shuffle, str):
            raise ValueError(f"shuffle must be True or False, not {shuffle!r}")
        with distributed.sharing(self._compiled("`fit`"), comm) as compiled:
            if "train_step" not in self._overrides():  # A step of the user's may train anything.
                compiled.optimizer._refuse_spent_schedule(self.weights)
            self._warn_if_unresumed()
            data = compiled.prepare(x, y, sample_weight, batch_size, shuffle, steps_per_epoch)
            validation, held_size = None, validation_batch_size or batch_size
            if isinstance(validation_data, Dataset):
                held_out = _first_batches(validation_data, validation_steps)
                validation = compiled.prepare(held_out, None, None, validation_batch_size, shuffle=False)
            elif validation_steps is not None:
                raise ValueError(streaming.only_for_datasets("validation_steps", "validation_data"))
            elif validation_data is not None:
                streaming.refuse_iterator(validation_data, "validation_data")
                if not isinstance(validation_data, (tuple, list)) or len(validation_data) not in (1, 2, 3):
                    raise ValueError("validation_data must be (x, y), (x, y, sample_weight) or a dataset")
                held_x, held_y, held_weight = hooks.unpacked(validation_data)
                validation = compiled.prepare(held_x, held_y, held_weight, held_size, shuffle=False)
            elif validation_split:
                data, validation = trainer.split_off(data, validation_split, batch_size, held_size, shuffle)
            if class_weight is not None:
                data.change(compiled.weighting_by(class_weight))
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
        steps: int | None = None,
        *,
        callbacks: Nest[Callback] | events.Listeners | None = None,
        return_dict: bool = False,
    ) -> Any:
        """Return the loss: alone, first in a list with the metrics, or with `return_dict` in a dict."""
        compiled = self._compiled("`evaluate`")
        data = compiled.prepare(_first_batches(x, steps), y, sample_weight, batch_size, shuffle=False)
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
            streaming.refuse_iterator(x)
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
        steps: int | None = None,
        *,
        callbacks: Nest[Callback] | events.Listeners | None = None,
    ) -> Any:
        """Return the outputs for all samples, computed by a graph in batches of 32 or a dataset's."""
        refuse_hooks(self, ["make_predict_function"], "Override `predict_step`.")
        data = self._to_predict(_first_batches(x, steps), batch_size)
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

    def save(
        self, filepath: str | os.PathLike[str], overwrite: bool = True, *, include_optimizer: bool = True
    ) -> None:
        """Write the whole model to one safetensors file, with no code in it, for `bw.load_model`.

        That is its layers, its weights, what `compile` was given, and the state of its training. What could
        not be loaded again is a `ValueError`. A failure leaves an earlier file whole.
        """
        if not overwrite and Path(filepath).exists():
            raise FileExistsError(f"{filepath} exists, and overwrite is False")
        model_files.save(self, filepath, include_optimizer)

    def _require_savable(self) -> None:
        model_files.describe(self)

    def save_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Write the weights, and the state of the optimizer, dropout and shuffling, to a safetensors file."""
        weights.save(self, filepath)

    def load_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Read what `save_weights` or `save` wrote. A model that is compiled alike resumes exactly."""
        weights.load(self, filepath)

    def _exported_inputs(self) -> Specs:
        """Return the inputs of an ONNX file."""
        return self._input_specs or self._first_input

    def _inference_graph(self, specs: Specs = None) -> Graph:
        specs = specs or self._input_specs or self._first_input
        if specs is None:
            raise ValueError(
                f"the inputs of '{self.name}' are not known yet. Declare them, or pass the graph of "
                "one call: `bw.function(model).trace(*specs)`."
            )
        return Function(self._infer, [specs], "pad").trace()

    def _infer(self, inputs: object) -> object:
        return self(inputs, training=False)


def _first_batches(x: object, steps: int | None) -> object:
    if steps is None:
        return x
    if not isinstance(x, Dataset):
        raise ValueError(streaming.only_for_datasets("steps", "x"))
    return x.take(checks.positive_integer(steps, "steps"))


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
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Layer | SymbolicTensor) -> None:
        """Append a layer. If the input is declared, its weights are made at once."""
        is_first = not self._stack and self._input_specs is None
        if is_first and isinstance(layer, SymbolicTensor) and layer.node is None:
            self._input_specs = layer.spec
            self._ends = SymbolicCall(layer, layer)
            self.built = True
            return
        if not isinstance(layer, Layer):
            raise TypeError(f"a Sequential holds layers, after one Input at most, and not {layer!r}")
        if is_first and layer._declared_shape is not None:
            self.add(
                Input(layer._declared_shape, dtype="int64" if isinstance(layer, Embedding) else layer.dtype)
            )
        if self._input_specs is None:
            self._ends = None
        else:
            ends = self._symbolic_call()
            self._ends = SymbolicCall(ends.inputs, layer._record((ends.outputs,), {}))
        self._stack += (layer,)

    def pop(self) -> Layer:
        """Remove the last layer, and return it."""
        if not self._stack:
            raise ValueError(f"'{self.name}' has no layers")
        last, self._stack, self._ends = self._stack[-1], self._stack[:-1], None
        return last

    def _settings(self) -> Config:
        inputs = [] if self._input_specs is None else [nests.map_leaves(SymbolicTensor, self._input_specs)]
        layers = {"layers": [*inputs, *self._stack]} if is_ours(type(self).__init__) else {}
        return super()._settings() | layers

    def _symbolic_call(self) -> SymbolicCall:
        specs = self._input_specs or self._first_input
        if self._ends is None and specs is not None:
            inputs = outputs = nests.map_leaves(SymbolicTensor, specs)
            for layer in self._stack:
                outputs = layer._record((outputs,), {})
            self._ends = SymbolicCall(inputs, outputs)
        return super()._symbolic_call()

    def _sublayers(self) -> tuple[Layer, ...]:
        return self._attributes(Layer)

    def _run_layers(self, inputs: object, mask: object, options: dict[str, object]) -> tuple[object, object]:
        x = inputs if self._input_specs is None else feed_inputs(self._input_specs, inputs)[0]
        for layer in self._stack:
            x, mask = calling.call_masked(layer, (x,), dict(options), (mask,), {})
        return x, mask
