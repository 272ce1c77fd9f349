"""Losses, with Keras's names. Call one as `loss(y_true, y_pred, sample_weight=None)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base import messages
from branchwise.base.dtypes import DType
from branchwise.configs.configurable import Configurable
from branchwise.layers import masking, naming
from branchwise.nn import checks, functions
from branchwise.nn.types import Array, Shape

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Huber",
    "Loss",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
]

_EPSILON = 1e-7  # How close to 0 or 1 a probability may come.
_REDUCTIONS = dict.fromkeys(("sum_over_batch_size", "sum", "none"))

Function = Callable[[Array, Array], Array]  # Of labels and predictions.


class _Options(TypedDict, total=False):
    name: str | None
    reduction: str | None


def _floats(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array if array.dtype.kind == "f" else array.astype(np.float32)


def _with_shape(labels: ArrayLike, shape: Shape) -> Array:
    """Add or drop a last axis of size 1. Any other difference would broadcast to a wrong loss."""
    labels = np.asarray(labels)
    if labels.ndim == len(shape) + 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    elif labels.ndim == len(shape) - 1 and shape[-1] == 1:
        labels = labels[..., None]
    checks.require_shape(labels.shape, shape, "the labels")
    return labels


def _spread(weights: ArrayLike, values: Array) -> Array:
    """Return weights for the leading axes of `values` in the shape and dtype of `values`."""
    weights = np.asarray(weights, values.dtype)
    if weights.ndim == values.ndim + 1 and weights.shape[-1] == 1:
        weights = weights[..., 0]
    checks.require_shape(weights.shape, values.shape[: weights.ndim], "sample_weight")
    return np.broadcast_to(weights[(..., *(None,) * (values.ndim - weights.ndim))], values.shape)


def _mean_of_each(values: Array) -> Array:
    return values.mean(axis=-1) if values.ndim > 1 else values


def _probabilities(labels: Array) -> Array:
    checks.require(((labels >= 0) & (labels <= 1)).all(), ValueError, messages.not_a_probability, labels)
    return labels


def _log_probabilities(y_pred: Array, from_logits: bool) -> Array:
    if from_logits:
        return functions.log_softmax(y_pred)
    logs: Array = np.log(np.clip(y_pred / y_pred.sum(axis=-1, keepdims=True), _EPSILON, 1 - _EPSILON))
    return logs


class Loss(Configurable):
    """Subclass it, and return one value for each sample from `call(y_true, y_pred)`.

    `reduction` is `"sum_over_batch_size"` (the mean), `"sum"`, or `None` for the values themselves.
    """

    _averages_last_axis = False

    def __init__(self, name: str | None = None, reduction: str | None = "sum_over_batch_size") -> None:
        if name in _REDUCTIONS:
            raise TypeError(f"the first argument of Loss is its name: write reduction={name!r}")
        self.reduction = reduction or "none"
        checks.look_up(self.reduction, _REDUCTIONS, "reduction")
        self.name = name or naming.snake_case(type(self).__name__)

    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Return the loss of each sample. The labels have the dtype of the predictions."""
        raise NotImplementedError(f"{type(self).__name__} must define `call`")

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """Return the reduced loss. Weights scale the samples' losses, and do not change the divisor."""
        is_weighted = sample_weight is not None and np.ndim(sample_weight) > 0
        has_samples = self.reduction != "sum_over_batch_size" or is_weighted
        if self._averages_last_axis and has_samples and np.ndim(y_pred) == 1:
            raise ValueError(
                f"'{self.name}' cannot tell whether a vector of predictions is one sample or several: "
                "pass `y_pred[:, None]` for several, or `y_true[None]` and `y_pred[None]` for one"
            )
        return self._of_batch(y_true, y_pred, sample_weight)

    def _of_batch(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Return the reduced loss, where the first axis is known to count samples."""
        return self._reduced(*self._terms(y_true, y_pred, sample_weight, masking.mask_of(y_pred)))

    def _labels(self, y_true: ArrayLike, shape: Shape, dtype: DType) -> Array:
        """Return the labels as `call` gets them, or raise if they do not suit predictions of this type."""
        labels = np.asarray(y_true, dtype)
        return labels[..., None] if labels.ndim == len(shape) - 1 and shape[-1] == 1 else labels

    def _counted(self, labels: Array) -> Array | None:
        """Return which labels count, or `None` for all."""
        return None

    def _terms(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, mask: ArrayLike | None
    ) -> tuple[Array, float]:
        """Return the weighted losses, and how many of them count."""
        y_pred = _floats(y_pred)
        labels = self._labels(y_true, y_pred.shape, y_pred.dtype)
        values = _floats(self.call(labels, y_pred))
        if values.ndim > max(y_pred.ndim - 1, 1) and values.shape[-1] != 1:
            raise ValueError(
                f"the loss must be a scalar, or one for each sample, but '{self.name}' has the shape "
                f"{values.shape}: take the mean over the last axis"
            )
        if sample_weight is not None:
            values = values * _spread(sample_weight, values)
        counts = np.ones(values.shape, values.dtype)
        for part in (mask, self._counted(labels)):
            if part is not None:
                counts = counts * _spread(part, values)
                values = np.where(counts > 0, values, 0)
        return values, counts.sum()

    def _reduced(self, values: Array, count: float | np.int64) -> Array:
        if self.reduction == "none":
            return values
        total: Array = values.sum() if self.reduction == "sum" else values.sum() / np.maximum(count, 1)
        return total


LossLike = Loss | Function | str


class _Elementwise(Loss):
    """A loss whose labels have the shape of the predictions."""

    def __init__(self, reduction: str | None = "sum_over_batch_size", name: str | None = None) -> None:
        super().__init__(name, reduction)

    def _labels(self, y_true: ArrayLike, shape: Shape, dtype: DType) -> Array:
        return np.asarray(_with_shape(y_true, shape), dtype)


class MeanSquaredError(_Elementwise):
    """The mean of `(y_pred - y_true) ** 2`."""

    _averages_last_axis = True

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return _mean_of_each(np.square(y_pred - y_true))


class MeanAbsoluteError(_Elementwise):
    """The mean of `abs(y_pred - y_true)`."""

    _averages_last_axis = True

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return _mean_of_each(np.abs(y_pred - y_true))


class Huber(_Elementwise):
    """The mean of half the squared error, which beyond `delta` goes on in a straight line."""

    _averages_last_axis = True

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = "sum_over_batch_size",
        name: str | None = "huber_loss",
    ) -> None:
        super().__init__(reduction, name)
        if not delta > 0:
            raise ValueError(f"delta must be above 0, not {delta!r}")
        self.delta = float(delta)

    def call(self, y_true: Array, y_pred: Array) -> Array:
        error = np.abs(y_pred - y_true)
        return _mean_of_each(
            np.where(error <= self.delta, error * error / 2, self.delta * (error - self.delta / 2))
        )


class _SoftCrossentropy(_Elementwise):
    """A cross-entropy whose labels are probabilities."""

    def __init__(
        self, from_logits: bool = False, label_smoothing: float = 0.0, **kwargs: Unpack[_Options]
    ) -> None:
        super().__init__(**kwargs)
        self.from_logits = from_logits
        self.label_smoothing = checks.fraction(label_smoothing, "label_smoothing")

    def _labels(self, y_true: ArrayLike, shape: Shape, dtype: DType) -> Array:
        return _probabilities(super()._labels(y_true, shape, dtype))

    def _smoothed(self, labels: Array, classes: int) -> Array:
        smoothing = self.label_smoothing
        return labels * (1 - smoothing) + smoothing / classes if smoothing else labels


class BinaryCrossentropy(_SoftCrossentropy):
    """Cross-entropy for labels from 0 to 1. Predictions are probabilities, or with `from_logits` log-odds."""

    _averages_last_axis = True

    def call(self, y_true: Array, y_pred: Array) -> Array:
        y_true = self._smoothed(y_true, 2)
        if self.from_logits:
            return _mean_of_each(np.logaddexp(y_pred, 0) - y_true * y_pred)
        chance = np.clip(y_pred, _EPSILON, 1 - _EPSILON)
        return -_mean_of_each(y_true * np.log(chance) + (1 - y_true) * np.log1p(-chance))


class CategoricalCrossentropy(_SoftCrossentropy):
    """Cross-entropy for one-hot labels, or any probabilities, along the last axis."""

    def call(self, y_true: Array, y_pred: Array) -> Array:
        y_true = self._smoothed(y_true, y_pred.shape[-1])
        logs = _log_probabilities(y_pred, self.from_logits)
        total: Array = (y_true * np.where(y_true == 0, 0, logs)).sum(axis=-1)  # A logit may be -inf.
        return -total


class SparseCategoricalCrossentropy(Loss):
    """Cross-entropy for labels that number the classes. Those equal to `ignore_class` do not count."""

    def __init__(
        self, from_logits: bool = False, ignore_class: int | None = None, **kwargs: Unpack[_Options]
    ) -> None:
        super().__init__(**kwargs)
        self.from_logits = from_logits
        self.ignore_class = ignore_class

    def _counted(self, labels: Array) -> Array | None:
        return None if self.ignore_class is None else labels != self.ignore_class

    def _classes(self, labels: Array, count: int) -> Array:
        counted = self._counted(labels)
        if counted is not None:
            labels = np.where(counted, labels, 0)
        return checks.as_indices(labels, count, "labels", ValueError)

    def _labels(self, y_true: ArrayLike, shape: Shape, dtype: DType) -> Array:
        labels = _with_shape(y_true, shape[:-1])
        self._classes(labels, shape[-1])
        return labels

    def call(self, y_true: Array, y_pred: Array) -> Array:
        classes = np.asarray(self._classes(y_true, y_pred.shape[-1]), np.int64)
        logs = _log_probabilities(y_pred, self.from_logits)
        return -np.take_along_axis(logs, classes[..., None], axis=-1)[..., 0]


class _FunctionLoss(Loss):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.name = naming.name_of(function)
        self._function = function

    def call(self, y_true: Array, y_pred: Array) -> Array:
        # A column and a vector would broadcast to a matrix.
        if y_true.ndim == y_pred.ndim + 1 and y_true.shape[-1] == 1:
            if y_pred.ndim == 1:
                y_pred = y_pred[:, None]
            else:
                y_true = y_true[..., 0]
        return self._function(y_true, y_pred)


class _CalledLoss(Loss):
    """Stands for a loss with a `__call__` of its own, which weights and reduces by itself."""

    def __init__(self, loss: Loss) -> None:
        super().__init__(reduction=loss.reduction)
        self.name = loss.name
        self._loss = loss

    def _terms(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, mask: ArrayLike | None
    ) -> tuple[Array, float]:
        return _floats(self._loss(y_true, y_pred, sample_weight)), 1


_BY_NAME: dict[str, type[Loss]] = {
    "mse": MeanSquaredError,
    "mean_squared_error": MeanSquaredError,
    "mae": MeanAbsoluteError,
    "mean_absolute_error": MeanAbsoluteError,
    "huber": Huber,
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
}


def _as_given(loss: Loss | None) -> LossLike | None:
    """Undo the wrapping that `_get` does."""
    if isinstance(loss, _FunctionLoss):
        return loss._function
    return loss._loss if isinstance(loss, _CalledLoss) else loss


def _get(loss: LossLike) -> Loss:
    """Return the object for a `loss` argument."""
    if isinstance(loss, type):
        raise TypeError(f"pass an instance of the loss, `{loss.__name__}()`, and not its class")
    if isinstance(loss, Loss):
        return loss if type(loss).__call__ is Loss.__call__ else _CalledLoss(loss)
    if callable(loss):
        return _FunctionLoss(loss)
    return checks.look_up(loss, _BY_NAME, "loss")(name=loss)
