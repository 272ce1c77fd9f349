"""Metrics, with Keras's names. Their state is in Variables, so they also work inside decorated functions."""

from collections.abc import Callable
from typing import Any

from branchwise import losses
from branchwise.base import public
from branchwise.layers import naming
from branchwise.metrics.base import Metric
from branchwise.metrics.base import MetricLike as MetricLike
from branchwise.metrics.confusion import (
    AUC,
    FalseNegatives,
    FalsePositives,
    Precision,
    Recall,
    TrueNegatives,
    TruePositives,
)
from branchwise.metrics.means import (
    BinaryAccuracy,
    BinaryCrossentropy,
    CategoricalAccuracy,
    Mean,
    MeanAbsoluteError,
    MeanSquaredError,
    RootMeanSquaredError,
    SparseCategoricalAccuracy,
    SparseTopKCategoricalAccuracy,
)
from branchwise.metrics.means import _MeanOf as _MeanOf
from branchwise.nn import checks
from branchwise.nn.types import PartialShape

__all__ = [
    "AUC",
    "BinaryAccuracy",
    "BinaryCrossentropy",
    "CategoricalAccuracy",
    "FalseNegatives",
    "FalsePositives",
    "Mean",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "Metric",
    "Precision",
    "Recall",
    "RootMeanSquaredError",
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "TrueNegatives",
    "TruePositives",
]
public.publish(__name__)

_ACCURACIES: dict[str, Callable[[str], Metric]] = {
    "binary_accuracy": BinaryAccuracy,
    "categorical_accuracy": CategoricalAccuracy,
    "sparse_categorical_accuracy": SparseCategoricalAccuracy,
}
_RATIOS = {"Precision": Precision, "precision": Precision, "Recall": Recall, "recall": Recall}
_NAMES = dict.fromkeys(("accuracy", "acc", *_ACCURACIES, "AUC", "auc", *_RATIOS, *losses._BY_NAME))


def _validate(metric: object) -> None:
    """Raise unless this can be an item of a `metrics` argument."""
    if isinstance(metric, type):
        raise TypeError(f"pass an instance of the metric, `{metric.__name__}()`, and not its class")
    if not callable(metric):
        checks.look_up(metric, _NAMES, "metric")


def _get(metric: MetricLike, label_shape: PartialShape, output_shape: PartialShape, loss: object) -> Metric:
    """Return the object for an item of a `metrics` argument. The shapes tell which accuracy is meant."""
    if isinstance(metric, Metric):
        metric._prepare(output_shape)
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
    if metric in ("AUC", "auc"):
        return AUC(name=metric, from_logits=from_logits)
    if metric in _RATIOS:
        return _RATIOS[metric](0 if from_logits else None, name=metric)
    if len(output_shape) == 1 or output_shape[-1] == 1:
        return BinaryAccuracy(metric, 0.0) if from_logits else BinaryAccuracy(metric)
    if len(label_shape) < len(output_shape) or label_shape[-1] == 1:
        return SparseCategoricalAccuracy(metric)
    return CategoricalAccuracy(metric)
