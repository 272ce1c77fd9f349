"""Metrics that are a mean over the samples."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from branchwise import losses
from branchwise.jit.variable import Variable
from branchwise.layers import masking
from branchwise.metrics.base import Metric
from branchwise.nn import checks
from branchwise.nn.types import Array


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


class SparseTopKCategoricalAccuracy(_MeanOf):
    """How often fewer than `k` predictions are larger than that of the class which the label numbers."""

    _direction = "up"

    def __init__(self, k: int = 5, name: str | None = "sparse_top_k_categorical_accuracy") -> None:
        super().__init__(self._matches, name)
        self.k = checks.positive_integer(k, "k")

    def _matches(self, y_true: Array, y_pred: Array) -> Array:
        labels = losses._with_shape(y_true, y_pred.shape[:-1])
        classes = np.asarray(checks.as_indices(labels, y_pred.shape[-1], "labels", ValueError), np.int64)
        own = np.take_along_axis(y_pred, classes[..., None], axis=-1)
        is_right: Array = ((y_pred > own).sum(axis=-1) < self.k) & ~np.isnan(own[..., 0])
        return is_right


class MeanSquaredError(_MeanOf):
    """The mean of `(y_pred - y_true) ** 2`."""

    def __init__(self, name: str | None = "mean_squared_error") -> None:
        super().__init__(losses.MeanSquaredError(None), name)


class RootMeanSquaredError(_MeanOf):
    """The root of the mean of `(y_pred - y_true) ** 2`, over all batches."""

    def __init__(self, name: str | None = "root_mean_squared_error") -> None:
        super().__init__(losses.MeanSquaredError(None), name)

    def result(self) -> Array:
        root: Array = np.sqrt(super().result())
        return root


class MeanAbsoluteError(_MeanOf):
    """The mean of `abs(y_pred - y_true)`."""

    def __init__(self, name: str | None = "mean_absolute_error") -> None:
        super().__init__(losses.MeanAbsoluteError(None), name)


class BinaryCrossentropy(_MeanOf):
    """The loss of this name, as a metric."""

    def __init__(
        self,
        name: str | None = "binary_crossentropy",
        *,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(losses.BinaryCrossentropy(from_logits, label_smoothing, reduction=None), name)
