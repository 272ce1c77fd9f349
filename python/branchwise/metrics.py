"""Metrics, with Keras's names. Their state is in Variables, so they also work inside decorated functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from branchwise import losses
from branchwise.base import nests
from branchwise.jit.variable import Variable
from branchwise.layers import masking, naming
from branchwise.nn import checks
from branchwise.nn.types import Array, PartialShape

__all__ = ["BinaryAccuracy", "CategoricalAccuracy", "Mean", "Metric", "SparseCategoricalAccuracy"]


class Metric:
    """Subclass it: keep the state in Variable attributes, and define `update_state` and `result`."""

    _direction: str | None = None  # Whether better is "up" or "down", where that is known.

    def __init__(self, name: str | None = None) -> None:
        self.name = name or naming.unique_name(type(self).__name__)

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Count one batch. `fit` passes `y_true`, `y_pred` and the output's mask as `sample_weight`."""
        raise NotImplementedError(f"{type(self).__name__} must define `update_state`")

    def result(self) -> Any:
        """Return the value over all batches since the last reset, or a dict of several."""
        raise NotImplementedError(f"{type(self).__name__} must define `result`")

    @property
    def variables(self) -> list[Variable]:
        """The Variables in the attributes, also in lists and dicts, then those of the metrics there."""
        held = nests.flatten(vars(self))
        own = [leaf for leaf in held if isinstance(leaf, Variable)]
        inner = [variable for leaf in held if isinstance(leaf, Metric) for variable in leaf.variables]
        return own + inner

    def reset_state(self) -> None:
        """Set each of `variables` to zero."""
        for variable in self.variables:
            variable[...] = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Count one batch, and return the result."""
        self.update_state(*args, **kwargs)
        return self.result()


MetricLike = Metric | losses.Function | str


class Mean(Metric):
    """The weighted mean of values, or 0 before the first."""

    def __init__(self, name: str | None = "mean") -> None:
        super().__init__(name)
        self.total = Variable(0.0, name="total")
        self.count = Variable(0.0, name="count")

    def update_state(self, values: ArrayLike, sample_weight: ArrayLike | None = None) -> None:
        """Count these values. A sample counts once, however many values it has."""
        values = np.asarray(values, np.float64)
        is_one_sample = sample_weight is not None and np.ndim(sample_weight) == 0
        each = max(values.size if is_one_sample else math.prod(values.shape[1:]), 1)
        if sample_weight is None:
            total, count = values.sum(), values.size
        else:
            weights = losses._spread(sample_weight, values)
            total, count = np.where(weights == 0, 0, values * weights).sum(), weights.sum()
        self.total.assign(self.total + total / each)
        self.count.assign(self.count + count / each)

    def result(self) -> Array:
        mean: Array = self.total / np.where(self.count == 0, 1, self.count)
        return mean


class _MeanOf(Mean):
    """The mean of a function of labels and predictions."""

    def __init__(self, function: losses.Function, name: str | None) -> None:
        super().__init__(name)
        self._function = function
        if isinstance(function, losses.Loss):
            self._direction = "down"

    def update_state(  # type: ignore[override]
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        mask = masking.mask_of(y_pred)
        function = self._function
        if isinstance(function, losses.Loss) and type(function).__call__ is losses.Loss.__call__:
            function = function._of_batch
        values = np.asarray(function(np.asarray(y_true), np.asarray(y_pred)), np.float64)
        if mask is not None:
            weights = 1 if sample_weight is None else losses._spread(sample_weight, values)
            sample_weight = weights * losses._spread(mask, values)
        super().update_state(values, sample_weight)


class BinaryAccuracy(_MeanOf):
    """How often `y_pred > threshold` equals the label, 0 or 1."""

    _direction = "up"

    def __init__(self, name: str | None = "binary_accuracy", threshold: float = 0.5) -> None:
        super().__init__(self._matches, name)
        self.threshold = threshold

    def _matches(self, y_true: Array, y_pred: Array) -> Array:
        is_right: Array = losses._with_shape(y_true, y_pred.shape) == (y_pred > self.threshold)
        return is_right


class CategoricalAccuracy(_MeanOf):
    """How often the largest prediction is where the one-hot label is."""

    _direction = "up"

    def __init__(self, name: str | None = "categorical_accuracy") -> None:
        super().__init__(self._matches, name)

    def _matches(self, y_true: Array, y_pred: Array) -> Array:
        is_right: Array = losses._with_shape(y_true, y_pred.shape).argmax(axis=-1) == y_pred.argmax(axis=-1)
        return is_right


class SparseCategoricalAccuracy(_MeanOf):
    """How often the largest prediction is that of the class which the label numbers."""

    _direction = "up"

    def __init__(self, name: str | None = "sparse_categorical_accuracy") -> None:
        super().__init__(self._matches, name)

    def _matches(self, y_true: Array, y_pred: Array) -> Array:
        is_right: Array = losses._with_shape(y_true, y_pred.shape[:-1]) == y_pred.argmax(axis=-1)
        return is_right


_ACCURACIES: dict[str, Callable[[str], Metric]] = {
    "binary_accuracy": BinaryAccuracy,
    "categorical_accuracy": CategoricalAccuracy,
    "sparse_categorical_accuracy": SparseCategoricalAccuracy,
}
_NAMES = dict.fromkeys(("accuracy", "acc", *_ACCURACIES, *losses._BY_NAME))


def _validate(metric: object) -> None:
    """Raise unless this can be an item of a `metrics` argument."""
    if isinstance(metric, type):
        raise TypeError(f"pass an instance of the metric, `{metric.__name__}()`, and not its class")
    if not callable(metric):
        checks.look_up(metric, _NAMES, "metric")


def _get(metric: MetricLike, label_shape: PartialShape, output_shape: PartialShape, loss: object) -> Metric:
    """Return the object for an item of a `metrics` argument. The shapes tell which accuracy is meant."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return _MeanOf(metric, naming.name_of(metric))
    from_logits = getattr(loss, "from_logits", False)
    if metric in losses._BY_NAME:
        options: Any = {"from_logits": from_logits} if metric.endswith("crossentropy") else {}
        if metric.startswith("sparse"):
            options["ignore_class"] = getattr(loss, "ignore_class", None)
        return _MeanOf(losses._BY_NAME[metric](reduction=None, **options), metric)
    if metric in _ACCURACIES:
        return _ACCURACIES[metric](metric)
    if len(output_shape) == 1 or output_shape[-1] == 1:
        return BinaryAccuracy(metric, 0.0) if from_logits else BinaryAccuracy(metric)
    if len(label_shape) < len(output_shape) or label_shape[-1] == 1:
        return SparseCategoricalAccuracy(metric)
    return CategoricalAccuracy(metric)
