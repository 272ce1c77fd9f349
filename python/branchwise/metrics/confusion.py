"""Metrics that count, at each of some thresholds, the true and the false positives and negatives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise import losses
from branchwise.configs.configurable import Config
from branchwise.core.hints import Retry
from branchwise.core.registry import trace_aware
from branchwise.jit.variable import Variable
from branchwise.layers import calling
from branchwise.metrics.base import Metric
from branchwise.nn import checks, functions, selecting
from branchwise.nn.types import Array, PartialShape
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import running

Thresholds = float | Sequence[float] | None

_MARGIN = 1e-7  # By which the outer thresholds of a curve lie outside [0, 1].


def _listed(thresholds: Thresholds) -> list[float]:
    values = np.asarray(thresholds, np.float64)
    if values.ndim > 1 or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"thresholds must be one or several numbers from 0 to 1, not {thresholds!r}")
    return [float(value) for value in values.ravel()]


def _ratio(part: Array, whole: Array) -> Array:
    return np.where(whole == 0, 0, part / np.where(whole == 0, 1, whole))


class _Confusion(Metric):
    """A prediction is positive where it is above a threshold, and a label where it is not 0.

    The comparison is made in `dtype`. The counts are float64, with a row for each threshold.
    """

    def __init__(self, thresholds: list[float], name: str | None, dtype: DTypeLike | None) -> None:
        super().__init__(name)
        self.dtype = np.dtype(np.float32 if dtype is None else dtype)
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"a metric's dtype is float32 or float64, not {self.dtype}")
        if not thresholds:
            raise ValueError("thresholds is empty")
        self.thresholds = thresholds
        self._rising = np.sort(np.array(thresholds, self.dtype))
        self._ranks = np.searchsorted(self._rising, np.array(thresholds, self.dtype))
        self._make_counts(())

    def _settings(self) -> Config:
        return super()._settings() | {"dtype": self.dtype.name}

    def _make_counts(self, labels: tuple[int, ...]) -> None:
        names = ("true_positives", "false_positives", "true_negatives", "false_negatives")
        counts = [Variable(np.zeros((len(self.thresholds), *labels)), name=name) for name in names]
        self.true_positives, self.false_positives, self.true_negatives, self.false_negatives = counts

    def _weighted(
        self, y_true: ArrayLike, y_pred: ArrayLike, weight: ArrayLike | None
    ) -> tuple[Array, Array, Array]:
        """Return whether the labels are positive, the predictions and the weights, all in one shape."""
        scores = np.asarray(y_pred, self.dtype)
        weights = np.ones(scores.shape)
        labels = losses._with_shape(y_true, scores.shape) != 0
        return labels, scores, weights if weight is None else losses._spread(weight, weights)

    def _count(self, labels: Array, scores: Array, weights: Array) -> None:
        """Sort the predictions into the gaps between the thresholds, and add up those on each side."""
        shape = self.true_positives.shape
        columns, gaps = 1 if len(shape) == 1 else shape[1], shape[0] + 1
        below = np.searchsorted(self._rising, np.where(np.isnan(scores), -np.inf, scores).ravel())
        cells = (below * 2 + labels.ravel()).reshape((-1, columns)) * columns + np.arange(columns)
        found = np.bincount(cells.ravel(), weights.ravel(), gaps * 2 * columns).reshape((gaps, 2, *shape[1:]))
        under = np.cumsum(found, axis=0)[self._ranks]
        over = np.cumsum(found[::-1], axis=0)[gaps - 2 - self._ranks]
        self.true_positives.assign(self.true_positives + over[:, 1])
        self.false_positives.assign(self.false_positives + over[:, 0])
        self.true_negatives.assign(self.true_negatives + under[:, 0])
        self.false_negatives.assign(self.false_negatives + under[:, 1])

    def update_state(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        self._count(*self._weighted(y_true, y_pred, sample_weight))

    def _one_or_all(self, values: Array) -> Array:
        result: Array = values[0] if len(self.thresholds) == 1 else values
        return result

    def _precision(self) -> Array:
        return _ratio(self.true_positives.numpy(), self.true_positives + self.false_positives)

    def _recall(self) -> Array:
        return _ratio(self.true_positives.numpy(), self.true_positives + self.false_negatives)


class _Count(_Confusion):
    _counted: str

    def __init__(
        self, thresholds: Thresholds = None, name: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__([0.5] if thresholds is None else _listed(thresholds), name, dtype)

    def result(self) -> Array:
        return self._one_or_all(getattr(self, self._counted).numpy())


class TruePositives(_Count):
    """How many positive labels have a prediction above the threshold: 0.5, or each of `thresholds`."""

    _counted = "true_positives"


class FalsePositives(_Count):
    """How many labels of 0 have a prediction above the threshold."""

    _counted = "false_positives"


class TrueNegatives(_Count):
    """How many labels of 0 have a prediction that is not above the threshold."""

    _counted = "true_negatives"


class FalseNegatives(_Count):
    """How many positive labels have a prediction that is not above the threshold."""

    _counted = "false_negatives"


class _Share(_Confusion):
    _direction = "up"

    def __init__(
        self,
        thresholds: Thresholds = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        default = [0.5 if top_k is None else -np.inf]
        super().__init__(default if thresholds is None else _listed(thresholds), name, dtype)
        self.top_k = None if top_k is None else checks.positive_integer(top_k, "top_k")
        self.class_id = class_id

    def _settings(self) -> Config:
        return super()._settings() | ({"thresholds": None} if self.thresholds[0] < 0 else {})

    def update_state(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        labels, scores, weights = self._weighted(y_true, y_pred, sample_weight)
        if self.top_k is not None:
            largest = selecting.top_k(scores, self.top_k)[1]
            is_kept = (largest[..., None] == np.arange(scores.shape[-1])).any(axis=-2)
            scores = np.where(is_kept, scores, -np.inf)
        if self.class_id is not None:
            if scores.ndim < 2:
                raise ValueError("with class_id, the predictions need a last axis of classes")
            labels, scores, weights = (each[..., self.class_id] for each in (labels, scores, weights))
        self._count(labels, scores, weights)


class Precision(_Share):
    """The share of the predictions above the threshold, 0.5 by default, whose label is positive.

    With several `thresholds` it is an array. With `top_k`, only so many predictions of a sample can be
    positive, and by default all of those are. With `class_id`, only that class counts.
    """

    def result(self) -> Array:
        return self._one_or_all(self._precision())


class Recall(_Share):
    """The share of the positive labels whose prediction is above the threshold. See `Precision`."""

    def result(self) -> Array:
        return self._one_or_all(self._recall())


class AUC(_Confusion):
    """The area under the `"ROC"` or the `"PR"` curve, through `num_thresholds` evenly spaced points.

    Predictions are probabilities, or with `from_logits` log-odds. `summation_method` may also be `"minoring"`
    or `"majoring"`. With `multi_label`, each column has its own curve, and the result is their mean.
    """

    _direction = "up"

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: DTypeLike | None = None,
        thresholds: Sequence[float] | None = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: ArrayLike | None = None,
        from_logits: bool = False,
    ) -> None:
        if thresholds is None and checks.positive_integer(num_thresholds, "num_thresholds") < 2:
            raise ValueError("num_thresholds must be at least 2")
        if num_labels is not None and not multi_label:
            raise ValueError("num_labels is for multi_label=True")
        self._is_even = thresholds is None
        even = [step / (num_thresholds - 1) for step in range(1, num_thresholds - 1)]
        inner = even if thresholds is None else sorted(_listed(thresholds))
        super().__init__([-_MARGIN, *inner, 1 + _MARGIN], name, dtype)
        self.num_thresholds = len(self.thresholds)
        self.curve, self.summation_method = str(curve).upper(), str(summation_method).lower()
        checks.look_up(self.curve, dict.fromkeys(("ROC", "PR")), "curve")
        methods = dict.fromkeys(("interpolation", "minoring", "majoring"))
        checks.look_up(self.summation_method, methods, "summation_method")
        self.multi_label = multi_label
        self.num_labels = num_labels
        self.label_weights = None if label_weights is None else np.array(label_weights, np.float64)
        self.from_logits = from_logits
        if num_labels is not None:
            self._make_counts((checks.positive_integer(num_labels, "num_labels"),))

    def _settings(self) -> Config:
        return super()._settings() | {"thresholds": None if self._is_even else self.thresholds[1:-1]}

    def _prepare(self, output_shape: PartialShape) -> None:
        if self.multi_label and self.num_labels is None:
            if len(output_shape) != 2 or output_shape[1] is None:
                raise ValueError(
                    f"with multi_label, predictions are (batch, labels), not {tuple(output_shape)}"
                )
            self._make_counts((output_shape[1],))
            self.num_labels = output_shape[1]

    @trace_aware
    def _prepare_for(self, scores: Array) -> None:
        trace, shape = running.trace, calling._shape_of(scores) or ()
        if trace is None:
            self._prepare(shape)
        elif self.num_labels is None:
            with frames.suspended(trace):
                self._prepare(shape)
            raise Retry  # The trace may have read the counts that were replaced.

    def update_state(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        labels, scores, weights = self._weighted(y_true, y_pred, sample_weight)
        if self.from_logits:
            scores = functions.sigmoid(scores)
        if self.multi_label:
            self._prepare_for(scores)
            checks.require_shape(scores.shape, (None, self.num_labels), "the predictions")
        elif self.label_weights is not None:
            weights = weights * self.label_weights
        self._count(labels, np.clip(scores, 0, 1) if self._is_even else scores, weights)

    def _interpolated_pr_areas(self) -> Array:
        """Between two points the counts, and not the precision, change in a line."""
        hits, predicted = self.true_positives.numpy(), self.true_positives + self.false_positives
        gained = hits[:-1] - hits[1:]
        slope = _ratio(gained, np.maximum(predicted[:-1] - predicted[1:], 0))
        is_inside = (predicted[:-1] > 0) & (predicted[1:] > 0)
        growth = np.log(np.where(is_inside, _ratio(predicted[:-1], predicted[1:]), 1))
        areas = slope * (gained + (hits[1:] - slope * predicted[1:]) * growth)
        return _ratio(areas, np.maximum(hits[1:] + self.false_negatives[1:], 0))

    def _areas(self) -> Array:
        """Return the area between each two thresholds."""
        if self.curve == "PR" and self.summation_method == "interpolation":
            return self._interpolated_pr_areas()
        if self.curve == "PR":
            x, y = self._recall(), self._precision()
        else:
            x, y = (
                _ratio(self.false_positives.numpy(), self.false_positives + self.true_negatives),
                self._recall(),
            )
        if self.summation_method == "interpolation":
            heights = (y[:-1] + y[1:]) / 2
        else:
            heights = (np.minimum if self.summation_method == "minoring" else np.maximum)(y[:-1], y[1:])
        areas: Array = (x[:-1] - x[1:]) * heights
        return areas

    def result(self) -> Array:
        areas: Array = self._areas().sum(axis=0)
        if not self.multi_label or self.label_weights is None:
            mean: Array = areas.mean()
            return mean
        return _ratio((areas * self.label_weights).sum(), self.label_weights.sum())[()]
