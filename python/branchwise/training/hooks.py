"""The methods of a model that `fit`, `evaluate` and `predict` call, and that a subclass may override."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from branchwise.base import nests
from branchwise.callbacks import History
from branchwise.layers import Layer, calling, hooks, masking
from branchwise.losses import Loss
from branchwise.metrics import Metric
from branchwise.nn.types import Array, Flag, Logs
from branchwise.optimizers import Optimizer
from branchwise.training import batches, scoring
from branchwise.training.wiring import Specs, Wiring
from branchwise.transforms.gradients import value_and_grad

STEPS = ("train_step", "test_step")
DECIDING_THE_LOSS = (*STEPS, "compute_loss")
ALL = (*DECIDING_THE_LOSS, "compute_metrics", "get_metrics_result", "reset_metrics", "metrics", "evaluate")


def packed(x: object, y: object = None, sample_weight: object = None) -> object:
    """Return the `data` of a step: `x`, `(x, y)` or `(x, y, sample_weight)`."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, (tuple, list)) else x


def unpacked(data: Any) -> tuple[object, object, object]:
    """Undo `packed`."""
    parts = tuple(data) if isinstance(data, (tuple, list)) else (data,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"data is x, (x, y) or (x, y, sample_weight), and not a tuple of {len(parts)}")
    x, y, sample_weight = (*parts, None, None)[:3]
    return x, y, sample_weight


def differentiate(weights: object, forward: Callable[..., object], *args: object) -> Any:
    """Return `forward(*args)`, which is a loss and what else it found, and the weights' gradients."""
    return value_and_grad(lambda _: calling.with_masks(forward, *args), has_aux=True)(weights)


def refuse_unsupported(layers: list[Layer]) -> None:
    """Raise if a model, the first of its layers, counts on something that only Keras's training uses."""
    makers = ("make_train_function", "make_test_function")
    hooks.refuse_hooks(layers[0], makers, "Override `train_step` or `test_step`.")
    for layer in layers:
        hooks.refuse_hooks(layer, ("losses",), "Call `add_loss`, or override `compute_loss`.")
        for weight, _ in layer._added:
            if vars(weight).get("constraint") is not None:
                raise NotImplementedError(
                    f"the constraint of '{weight.path}' would have no effect. Override `train_step` for one."
                )


def with_penalties(loss: Array | float | None, penalties: Sequence[Any], share: float = 1) -> Array | float:
    """Return the compiled loss, if there is one, plus a share of all that the layers add."""
    if loss is None and not penalties:
        raise ValueError("there is no loss to compute: give `compile` one, such as loss='mse'")
    total = 0.0 if loss is None else loss
    for penalty in penalties:
        total = total + np.sum(penalty) * share
    return total


def metrics_held_by(layers: list[Layer]) -> tuple[Metric, ...]:
    """Return the metrics in the attributes of these layers, each once."""
    found = [metric for layer in layers for metric in layer._attributes(Metric)]
    return tuple({id(metric): metric for metric in found}.values())


class Compiled(Protocol):
    """What a step needs of what `compile` made."""

    optimizer: Optimizer
    scorer: scoring.Scorer


class Trainable(Layer):
    """What `fit` needs of a `Model`, and what one step is. The steps are traced, like `call`."""

    # `Model` provides these.
    stop_training: bool
    stop_evaluating: bool
    history: History | None
    compile: Callable[..., None]
    evaluate: Callable[..., Logs]
    _compiled: Callable[[str], Compiled]
    _overrides: Callable[[], tuple[str, ...]]
    _awaits_first_call: Callable[[], bool]
    _trainer: Compiled | None
    _wiring: Wiring | None
    _input_specs: Specs
    _unresumed: str | None  # A file whose optimizer state found no optimizer to load into.

    @property
    def optimizer(self) -> Optimizer:
        """The optimizer that `compile` was given."""
        return self._compiled("using `optimizer`").optimizer

    def _check_outputs(self, outputs: Specs, y: object) -> None:
        """Raise if the model knows better than the loss why these outputs do not suit the labels."""

    def _direction_of(self, name: str) -> str | None:
        return self._compiled("`fit`").scorer.direction_of(name)

    @property
    def metrics(self) -> list[Metric]:
        """What is reset and logged: the loss, the compiled metrics as one, and those that layers hold."""
        compiled = () if self._trainer is None else self._trainer.scorer.metrics()
        return [*compiled, *metrics_held_by(self._every_layer())]

    def reset_metrics(self) -> None:
        """Reset each of `metrics`. It runs before each epoch and each evaluation."""
        for metric in self.metrics:
            metric.reset_state()

    def get_metrics_result(self) -> Logs:
        """Return the results of `metrics`, by name."""
        return scoring.results_of(self.metrics)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: Flag = True,
    ) -> Array | float:
        """Return the loss of one batch, by default the compiled one plus the sum of `losses`."""
        scorer = self._compiled("`compute_loss`").scorer
        if not scorer.has_loss:
            return with_penalties(None, self._all_losses())
        objectives = scorer.objectives_for(y, y_pred)
        outputs, masks = scoring.outputs_and_masks(y_pred)
        loss, parts = objectives.total(outputs, masks, y, sample_weight, Loss._reduced)
        if parts:
            objectives.count_losses(parts, batches.count_rows(outputs))
        return with_penalties(loss, self._all_losses())

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Logs:
        """Count one batch in the compiled metrics, and return `get_metrics_result()`."""
        compiled = self._compiled("`compute_metrics`").scorer.compiled_metrics
        if compiled is not None:
            compiled.update_state(y, y_pred, sample_weight)
        return self.get_metrics_result()

    def train_step(self, data: Any) -> Logs:
        """Train on one batch, which is `x`, `(x, y)` or `(x, y, sample_weight)`, and return the logs."""
        x, y, sample_weight = unpacked(data)
        weights = self.trainable_weights
        (loss, (y_pred, masks)), gradients = differentiate(weights, self._score, x, y, sample_weight, True)
        self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return calling.with_masks(self._report, x, y, sample_weight, loss, y_pred, masks)

    def test_step(self, data: Any) -> Logs:
        """Evaluate one batch, and return the logs."""
        x, y, sample_weight = unpacked(data)
        loss, (y_pred, masks) = calling.with_masks(self._score, x, y, sample_weight, False)
        return calling.with_masks(self._report, x, y, sample_weight, loss, y_pred, masks)

    def predict_step(self, data: Any) -> Any:
        """Return the outputs for one batch."""
        return self(unpacked(data)[0], training=False)

    def _score(
        self, x: object, y: object, sample_weight: object, training: bool
    ) -> tuple[Array | float, tuple[object, list[object]]]:
        y_pred = self(x, training=training)
        options = {"training": training} if "training" in calling.parameter_names(self.compute_loss) else {}
        loss = self.compute_loss(x, y, y_pred, sample_weight, **options)
        return loss, (y_pred, [masking.masks_of(output) for output in nests.flatten(y_pred)])

    def _report(
        self, x: object, y: object, sample_weight: object, loss: Array | float, y_pred: object, masks: object
    ) -> Logs:
        masking.attach(y_pred, masks)
        self._compiled("a step").scorer.loss_mean.update_state(loss, batches.count_rows(x))
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)
