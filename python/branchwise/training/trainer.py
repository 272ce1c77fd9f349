"""The loops of `fit` and `evaluate`. Each step is one graph."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from branchwise import checks, inference, metrics, nests, optimizers
from branchwise.callbacks import Callback, History
from branchwise.data import Dataset
from branchwise.decorator import Function, function
from branchwise.gradients.transforms import value_and_grad
from branchwise.losses import Loss
from branchwise.training import batches, interrupts, progress, streaming
from branchwise.training.batches import Batches
from branchwise.training.objectives import Objectives, Reduce, resolve_losses
from branchwise.variable import Variable

if TYPE_CHECKING:
    from branchwise.training.model import Model

Data = Batches | streaming.Stream


class Trainer:
    """A model together with what `compile` was given."""

    _objectives: Objectives  # Made once the shapes of the outputs and the labels are known.

    def __init__(self, model: Model, optimizer: Any, loss: Any, loss_weights: Any, wanted: Any) -> None:
        self.model = model
        self.optimizer = optimizers._get(optimizer)
        if not isinstance(wanted, (tuple, list, dict, type(None))):
            raise TypeError(f"metrics must be a list, such as ['accuracy'], not {wanted!r}")
        nests.map_leaves(metrics._validate, wanted or ())
        self._compiled = (resolve_losses(loss), loss_weights, wanted or ())
        self._weights: tuple[Variable, ...] = ()
        self._make_functions()

    def _make_functions(self) -> None:
        self.train_step: Callable[..., Any] = function(self._train_step)
        self.test_step: Callable[..., Any] = function(self._test_step)
        self._output_specs: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_functions()

    def _forward(
        self, x: Any, labels: Any, sample_weights: Any, training: bool, reduce: Reduce = Loss._reduced
    ) -> tuple[Any, Any]:
        result, mask = self.model._call_masked((x,), {"training": training}, (None,), {})
        outputs, masks = nests.flatten(result), nests.flatten(mask)
        masks += [None] * (len(outputs) - len(masks))
        return self._objectives.total(outputs, masks, labels, sample_weights, reduce), (outputs, masks)

    def _train_step(self, x: Any, labels: Any, sample_weights: Any) -> dict[str, Any]:
        differentiate = value_and_grad(lambda _: self._forward(x, labels, sample_weights, True), has_aux=True)
        (loss, (outputs, masks)), gradients = differentiate(self._weights)
        logs = self._objectives.update(loss, outputs, masks, labels)  # First, since a metric may raise.
        self.optimizer.apply(gradients, self._weights)
        return logs

    def _test_step(self, x: Any, labels: Any, sample_weights: Any) -> dict[str, Any]:
        loss, (outputs, masks) = self._forward(x, labels, sample_weights, False)
        return self._objectives.update(loss, outputs, masks, labels)

    def prepare(
        self,
        x: Any,
        y: Any,
        sample_weight: Any,
        batch_size: int | None,
        shuffle: bool,
        steps_per_epoch: int | None = None,
    ) -> Data:
        """Check all of arrays, or the first batch of a dataset, and build the model for it."""
        if not isinstance(x, Dataset):
            if steps_per_epoch is not None:
                raise ValueError("steps_per_epoch is for datasets, and x is none")
            return self._prepare_arrays(x, y, sample_weight, batch_size, shuffle)
        streaming.refuse_array_options(y=y, sample_weight=sample_weight, batch_size=batch_size)
        stream = streaming.Stream(x, self._prepare_batch, steps_per_epoch)
        self._prepare_arrays(*stream.first, batch_size=sys.maxsize, shuffle=False)
        return stream

    def _prepare_batch(self, x: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
        x, y, sample_weight = self._as_arrays(x, y, sample_weight, None).parts
        return x, *self._objectives.arranged(y, sample_weight)

    def _as_arrays(self, x: Any, y: Any, sample_weight: Any, batch_size: int | None) -> Batches:
        if y is None:
            raise ValueError("the labels, y, are missing")
        x = batches.as_inputs(self.model._input_specs, x)
        y, sample_weight = batches.as_arrays(y, "y"), batches.as_arrays(sample_weight, "sample_weight")
        data = Batches((x, y, sample_weight), batch_size)
        if not data.samples:
            raise ValueError("x has no samples")
        return data

    def _prepare_arrays(
        self, x: Any, y: Any, sample_weight: Any, batch_size: int | None, shuffle: bool
    ) -> Batches:
        data = self._as_arrays(x, y, sample_weight, batch_size)
        x, y, sample_weight = data.parts
        outputs = self._outputs_for(data.input_specs())
        if not hasattr(self, "_objectives"):
            objectives = Objectives(outputs, *self._compiled, y)
            objectives.checked(outputs, y, sample_weight)
            self._objectives = objectives
        return Batches((x, *self._objectives.checked(outputs, y, sample_weight)), batch_size, shuffle=shuffle)

    def _outputs_for(self, inputs: Any) -> Any:
        key = repr((inputs, [id(layer) for layer in self.model._every_layer()]))
        if key not in self._output_specs:
            self._output_specs = {key: inference.result_specs(self.model, (inputs,), {"training": True})}
        return self._output_specs[key]

    def evaluate(self, data: Data, verbose: int | str) -> dict[str, float]:
        """Return the loss and the metrics over all the data."""
        with self._objectives.counting_afresh(), progress.showing(verbose, "Evaluating", data.steps) as shown:
            for batch in data:
                shown.advance(self.test_step(*batch))
        return _as_floats(shown.logs)

    def fit(
        self,
        data: Data,
        validation: Data | None,
        epochs: range,
        validation_freq: int,
        verbose: int | str,
        callbacks: Sequence[Callback],
    ) -> History:
        """Train for these epochs, or until a callback sets `stop_training`."""
        self._weights = tuple(self.model.trainable_weights)
        if not self._weights:
            raise ValueError(f"'{self.model.name}' has no trainable weights")
        checks.positive_integer(validation_freq, "validation_freq")
        self.optimizer._plan(lambda: len(data) * len(epochs))
        history = self.model.history = History()
        listeners = [*callbacks, history]
        for listener in listeners:
            if not isinstance(listener, Callback):
                raise TypeError(f"callbacks must be instances of bw.callbacks.Callback, not {listener!r}")
            listener.model = self.model
            listener.params = {
                "epochs": epochs.stop,
                "steps": data.steps,
                "validates": validation is not None,
            }

        self.model.stop_training = False
        logs: dict[str, float] = {}
        _notify(listeners, "on_train_begin", logs)
        for epoch in epochs:
            _notify(listeners, "on_epoch_begin", epoch, {})
            with progress.showing(verbose, f"Epoch {epoch + 1}/{epochs.stop}", data.steps) as shown:
                self._train_epoch(data, callbacks, shown)
                shown.logs = logs = _as_floats(shown.logs)
                if validation is not None and (epoch + 1) % validation_freq == 0:
                    logs.update(
                        (f"val_{name}", value) for name, value in self.evaluate(validation, 0).items()
                    )
            _notify(listeners, "on_epoch_end", epoch, logs)
            if self._should_stop():
                break
        _notify(listeners, "on_train_end", logs)
        return history

    def _should_stop(self) -> bool:
        return self.model.stop_training

    def _train_epoch(self, data: Data, callbacks: Sequence[Callback], shown: progress.Progress) -> None:
        with self._objectives.counting_afresh(), interrupts.shielding() as shield:
            for number, batch in enumerate(data):
                _notify(callbacks, "on_train_batch_begin", number, {})
                with shield:
                    logs = self.train_step(*batch)
                shown.advance(logs)
                _notify(callbacks, "on_train_batch_end", number, logs)
                if self._should_stop():
                    break


def split_off(data: Data, fraction: float, batch_size: int | None, shuffle: bool) -> tuple[Batches, Batches]:
    """Return the data to train on, and its last rows to validate on."""
    if not isinstance(data, Batches):
        raise ValueError(
            "validation_split cannot divide a dataset: use `take` and `skip`, and validation_data"
        )
    boundary = math.floor(data.samples * (1 - checks.fraction(fraction, "validation_split")))
    if boundary in (0, data.samples):
        raise ValueError(f"validation_split={fraction} leaves one side of {data.samples} samples empty")
    training = Batches(data.rows(slice(boundary)), batch_size, shuffle=shuffle)
    return training, Batches(data.rows(slice(boundary, None)), batch_size)


def _notify(listeners: Sequence[Callback], event: str, *args: Any) -> None:
    for listener in listeners:
        getattr(listener, event)(*args)


def _as_floats(logs: Any) -> dict[str, float]:
    return {name: float(value) for name, value in logs.items()}
