"""The loops of `fit` and `evaluate`. Each step is one graph."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from branchwise import metrics, optimizers
from branchwise.base import nests
from branchwise.callbacks import Callback, History
from branchwise.data import Dataset
from branchwise.jit import inference
from branchwise.jit.decorator import function
from branchwise.jit.variable import Variable
from branchwise.layers import calling, penalties
from branchwise.losses import Loss, LossLike, SparseCategoricalCrossentropy
from branchwise.nn import checks
from branchwise.nn.types import Array, Logs, Nest
from branchwise.regularizers import Penalty
from branchwise.training import batches, events, hooks, interrupts, progress, scoring, streaming
from branchwise.training.batches import Batches
from branchwise.training.events import Listeners
from branchwise.training.objectives import Reduce, resolve_losses
from branchwise.training.wiring import Specs

Data = Batches | streaming.Stream
# What a forward pass leaves to be counted: the loss of each output, the outputs, and their masks.
Found = tuple[list[Array], list[Array], list[Array | None]]


class Trainer:
    """A model together with what `compile` was given."""

    def __init__(
        self,
        model: hooks.Trainable,
        optimizer: optimizers.Optimizer | str,
        loss: Nest[LossLike | None],
        loss_weights: Nest[float | None],
        wanted: Nest[metrics.MetricLike | None],
    ) -> None:
        self.model = model
        self.optimizer = optimizers._get(optimizer)
        if not isinstance(wanted, (tuple, list, dict, type(None))):
            raise TypeError(f"metrics must be a list, such as ['accuracy'], not {wanted!r}")
        for metric in nests.flatten(wanted):
            if metric is not None:
                metrics._validate(metric)
        batches.require_finite(loss_weights, "loss_weights")
        self._compiled = (resolve_losses(loss), loss_weights, wanted or ())
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.scorer = scoring.Scorer(self.model, self._compiled)
        self.train_step: Callable[..., Logs] = function(self._train_step)
        self.test_step: Callable[..., Logs] = function(self._test_step)
        self._output_specs: dict[str, Specs] = {}
        self._is_counting = False
        # Looked up once for each `fit`, so that a step needs no guard on all that they are found through.
        self._weights: tuple[Variable, ...] = ()
        self._penalized: tuple[tuple[Penalty, Variable], ...] = ()
        self._layer_metrics: tuple[metrics.Metric, ...] = ()
        self.overrides: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("model", "optimizer", "_compiled")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.model, self.optimizer, self._compiled = state["model"], state["optimizer"], state["_compiled"]
        self._start_afresh()

    def _forward(
        self,
        x: object,
        y: object,
        weights: object,
        training: bool,
        reduce: Reduce = Loss._reduced,
        share: float = 1,
    ) -> tuple[Array | float, Found]:
        """Return the loss, and what `_count` needs. `share` is the part of the whole batch that this is."""
        y_pred = self.model(x, training=training)
        outputs, masks = scoring.outputs_and_masks(y_pred)
        objectives = self.scorer.objectives_for(y, y_pred)
        loss, parts = (
            objectives.total(outputs, masks, y, weights, reduce) if self.scorer.has_loss else (None, [])
        )
        held = [regularizer(np.asarray(weight)) for regularizer, weight in self._penalized]
        return hooks.with_penalties(loss, penalties.of_call(self.model) + held, share), (
            parts,
            outputs,
            masks,
        )

    def _count(self, loss: Array | float, found: Found, y: object, rows: ArrayLike) -> None:
        parts, outputs, masks = found
        objectives = self.scorer.objectives_for(y, outputs)
        self.scorer.loss_mean.update_state(loss, rows)
        objectives.count_losses(parts, rows)
        objectives.count_metrics(outputs, masks, y)

    def _metrics(self) -> Sequence[metrics.Metric]:
        return self.model.metrics if self.overrides else (*self.scorer.metrics(), *self._layer_metrics)

    def _results(self) -> Logs:
        return scoring.results_of(self._metrics())

    def _train_step(self, x: object, y: object, weights: object) -> Logs:
        if self.overrides:
            return calling.with_masks(self.model.train_step, hooks.packed(x, y, weights))
        (loss, found), gradients = hooks.differentiate(self._weights, self._forward, x, y, weights, True)
        self._count(loss, found, y, batches.count_rows(x))  # First, since a metric may raise.
        logs = self._results()
        self.optimizer.apply_gradients(zip(gradients, self._weights, strict=True))
        return logs

    def _test_step(self, x: object, y: object, weights: object) -> Logs:
        if self.overrides:
            return calling.with_masks(self.model.test_step, hooks.packed(x, y, weights))
        loss, found = calling.with_masks(self._forward, x, y, weights, False)
        self._count(loss, found, y, batches.count_rows(x))
        return self._results()

    def prepare(
        self,
        x: object,
        y: object,
        sample_weight: object,
        batch_size: int | None,
        shuffle: bool,
        steps_per_epoch: int | None = None,
    ) -> Data:
        """Check all of arrays, or the first batch of a dataset, and build the model for it."""
        self.overrides = self.model._overrides()
        data: Data
        if isinstance(x, Dataset):
            streaming.refuse_array_options(y=y, sample_weight=sample_weight, batch_size=batch_size)
            data = streaming.Stream(x, self._prepare_batch, steps_per_epoch)
            self._check(self._as_arrays(*data.first, batch_size=sys.maxsize))
        elif steps_per_epoch is not None:
            raise ValueError(streaming.only_for_datasets("steps_per_epoch", "x"))
        else:
            streaming.refuse_iterator(x)
            data = self._as_arrays(x, y, sample_weight, batch_size, shuffle)
            self._check(data)
        layers = self.model._every_layer()
        hooks.refuse_unsupported(layers)
        self._layer_metrics = hooks.metrics_held_by(layers)
        trained = self.model.trainable_weights
        self._penalized = tuple((each.regularizer, each) for each in trained if each.regularizer is not None)
        return data

    def _prepare_batch(self, x: object, y: object, sample_weight: object) -> tuple[batches.Arrays, ...]:
        return self._as_arrays(x, y, sample_weight, None).parts

    def weighting_by(self, class_weight: Mapping[int, float]) -> Callable[..., tuple[batches.Arrays, ...]]:
        """Return the function that gives a batch the sample weights of its classes."""
        table = batches.checked_class_weights(class_weight)
        chosen = nests.flatten(self._compiled[0])
        is_sparse = any(isinstance(loss, SparseCategoricalCrossentropy) for loss in chosen)
        outputs = nests.flatten(self._output_specs)
        if len(chosen) == len(outputs) == 1 and not self._overrides_any(hooks.DECIDING_THE_LOSS):
            batches.require_classes(table, chosen[0], outputs[0].shape)

        def weighted(
            x: batches.Arrays, y: batches.Arrays, given: batches.Arrays
        ) -> tuple[batches.Arrays, ...]:
            if given is not None:
                raise ValueError("give class_weight or sample weights, and not both")
            if not isinstance(y, np.ndarray):
                raise ValueError("class_weight needs the labels, y, of one output, as one array")
            return x, y, batches.weights_of_classes(y, table, is_sparse)

        return weighted

    def _overrides_any(self, names: tuple[str, ...]) -> bool:
        return any(name in self.overrides for name in names)

    def _as_arrays(
        self, x: object, y: object, sample_weight: object, batch_size: int | None, shuffle: bool = False
    ) -> Batches:
        if y is None and self.scorer.has_loss and not self._overrides_any(hooks.DECIDING_THE_LOSS):
            raise ValueError("the labels, y, are missing")
        # A step of the user's may prepare x before the model sees it.
        x = batches.as_inputs(None if self._overrides_any(hooks.STEPS) else self.model._input_specs, x)
        y, sample_weight = batches.as_arrays(y, "y"), batches.as_arrays(sample_weight, "sample_weight")
        batches.require_finite(sample_weight, "sample_weight")
        data = Batches((x, y, sample_weight), batch_size, shuffle=shuffle)
        if not data.samples:
            raise ValueError("x has no samples")
        return data

    def _check(self, data: Batches) -> None:
        if self._overrides_any(hooks.STEPS) and not self.model._awaits_first_call():
            return
        outputs = self._outputs_for(data.input_specs())
        if self.scorer.has_loss and not self._overrides_any(hooks.DECIDING_THE_LOSS):
            self.model._check_outputs(outputs, data.parts[1])
            self.scorer.check(outputs, *data.parts[1:])

    def _outputs_for(self, inputs: object) -> Specs:
        key = repr((inputs, [id(layer) for layer in self.model._every_layer()]))
        if key not in self._output_specs:
            self._output_specs = {key: inference.result_specs(self.model, (inputs,), {"training": True})}
        return self._output_specs[key]

    def _tallies(self) -> list[Variable]:
        """Return the Variables in which the loss and the metrics count."""
        found = (variable for metric in self._metrics() for variable in metric.variables)
        return list({id(variable): variable for variable in found}.values())

    @contextlib.contextmanager
    def _counting_afresh(self) -> Iterator[None]:
        """Start a pass over the data. If it interrupts another, as a callback may, that one resumes after."""
        was_counting, self._is_counting = self._is_counting, True
        interrupted = [(tally, tally.numpy()) for tally in self._tallies()] if was_counting else []
        try:
            if self.overrides:
                self.model.reset_metrics()
            else:
                for metric in self._metrics():
                    metric.reset_state()
            yield
        finally:
            self._is_counting = was_counting
            for tally, value in interrupted:
                tally.assign(value)

    def _final_logs(self, last: Logs) -> Logs:
        """Return the results of a pass: the metrics', if the last step reported just those."""
        if (
            self.overrides
            and (results := events.flat_logs(self.model.get_metrics_result())).keys() == last.keys()
        ):
            return events.as_floats(results)
        return events.as_floats(last)

    def evaluate(self, data: Data, verbose: int | str, listeners: Listeners) -> Logs:
        """Return the loss and the metrics over all the data."""
        is_followed = listeners.follow_batches("test")
        self.model.stop_evaluating = False
        listeners.notify("on_test_begin", {})
        with self._counting_afresh(), progress.showing(verbose, "Evaluating", data.steps) as shown:
            for number, batch in enumerate(data):
                if is_followed:
                    listeners.notify("on_test_batch_begin", number, {})
                logs = self.test_step(*batch)
                shown.advance(events.flat_logs(logs) if self.overrides else logs)
                if is_followed:
                    listeners.notify("on_test_batch_end", number, events.as_floats(shown.logs))
                if self._agreed(self.model.stop_evaluating):
                    break
            logs = self._final_logs(dict(shown.logs))
        listeners.notify("on_test_end", dict(logs))
        return dict(logs)

    def _validate(self, data: Data, listeners: Listeners) -> Logs:
        if "evaluate" not in self.overrides:
            return self.evaluate(data, 0, listeners)
        logs = self.model.evaluate(**data.arguments(), verbose=0, callbacks=listeners, return_dict=True)
        return dict(logs)

    def fit(
        self,
        data: Data,
        validation: Data | None,
        epochs: range,
        validation_freq: int,
        verbose: int | str,
        callbacks: Nest[Callback] | None,
    ) -> History:
        """Train for these epochs, or until a callback sets `stop_training`."""
        self._weights = tuple(self.model.trainable_weights)
        if not self._weights and "train_step" not in self.overrides:
            raise ValueError(f"'{self.model.name}' has no trainable weights")
        checks.positive_integer(validation_freq, "validation_freq")
        self.optimizer._plan(lambda: len(data) * len(epochs))
        listeners = Listeners(callbacks)
        history = self.model.history = listeners.history()
        settings = {"epochs": epochs.stop, "steps": data.steps, "validates": validation is not None}
        listeners.attach(self.model, verbose=verbose, **settings, **self._place())

        self.model.stop_training = False
        logs: Logs = {}
        listeners.notify("on_train_begin", logs)
        for epoch in epochs:
            with contextlib.ExitStack() as counting:
                counting.enter_context(self._counting_afresh())
                listeners.notify("on_epoch_begin", epoch, {})
                with progress.showing(verbose, f"Epoch {epoch + 1}/{epochs.stop}", data.steps) as shown:
                    self._train_epoch(data, listeners, shown)
                    shown.logs = logs = self._final_logs(dict(shown.logs))
                    counting.close()
                    if validation is not None and (epoch + 1) % validation_freq == 0:
                        held_out = self._validate(validation, listeners)
                        logs.update((f"val_{name}", value) for name, value in held_out.items())
            listeners.notify("on_epoch_end", epoch, logs)
            if self._should_stop():
                break
        listeners.notify("on_train_end", logs)
        return history

    def _place(self) -> dict[str, int]:
        """Return what callbacks need to know of the processes that take part."""
        return {}

    def _agreed(self, wish: bool) -> bool:
        """Whether any process that takes part has this wish."""
        return wish

    def _should_stop(self) -> bool:
        self.model.stop_training = self._agreed(self.model.stop_training)
        return self.model.stop_training

    def _train_epoch(self, data: Data, listeners: Listeners, shown: progress.Progress) -> None:
        is_followed = listeners.follow_batches("train")
        with interrupts.shielding() as shield:
            for number, batch in enumerate(data):
                if is_followed:
                    listeners.notify("on_train_batch_begin", number, {})
                with shield:
                    logs = self.train_step(*batch)
                shown.advance(events.flat_logs(logs) if self.overrides else logs)
                if is_followed:
                    listeners.notify("on_train_batch_end", number, events.as_floats(shown.logs))
                if self._should_stop():
                    break

    def in_order(self, logs: Logs) -> list[Any]:
        """Return the results for `evaluate`: those with a metric's own name, then the rest by name."""
        names = []
        for metric in self._metrics():
            parts = metric.metrics if isinstance(metric, scoring.CompiledMetrics) else [metric]
            names += [part.name for part in parts if part.name in logs]
        return [logs[name] for name in dict.fromkeys([*names, *sorted(logs)])]


def split_off(
    data: Data, fraction: float, batch_size: int | None, held_size: int | None, shuffle: bool
) -> tuple[Batches, Batches]:
    """Return the data to train on, and its last rows to validate on."""
    if not isinstance(data, Batches):
        raise ValueError(
            "validation_split cannot divide a dataset: use `take` and `skip`, and validation_data"
        )
    boundary = math.floor(data.samples * (1 - checks.fraction(fraction, "validation_split")))
    if boundary in (0, data.samples):
        raise ValueError(f"validation_split={fraction} leaves one side of {data.samples} samples empty")
    training = Batches(data.rows(slice(boundary)), batch_size, shuffle=shuffle)
    return training, Batches(data.rows(slice(boundary, None)), held_size)
