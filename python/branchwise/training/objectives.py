"""What `compile` was given, matched with a model's outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from branchwise import losses, metrics
from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.layers import naming
from branchwise.nn.types import Array, Nest

# Makes one number of a loss's values, given how many of them count.
Reduce = Callable[[losses.Loss, Array, float | np.int64], Array]
# What `compile` was given: the losses, their weights and the metrics.
Choices = tuple[Nest[losses.Loss | None], Nest[float | None], Nest[metrics.MetricLike | None]]


class Objectives:
    """A loss, its weight and some metrics for each output. Outputs and labels are flat, and in one order."""

    def __init__(self, outputs: Any, labels: object, names: list[str] | None, compiled: Choices) -> None:
        """`outputs` and `labels` need only have shapes. `names` are those of a functional model's outputs."""
        loss, loss_weights, wanted_metrics = compiled
        self.count = len(nests.flatten(outputs))
        self._is_keyed = isinstance(outputs, dict) and len(outputs) == self.count
        self.names = list(outputs) if self._is_keyed else names
        self.losses = tuple(self.per_output(loss, "loss"))
        weights = self.per_output(loss_weights, "loss_weights")
        self.loss_weights = tuple(1.0 if weight is None else float(weight) for weight in weights)
        self.loss_means = self._make_loss_means()
        self.metrics: dict[str, tuple[int, metrics.Metric]] = {}
        if wanted_metrics:
            self._add_metrics(wanted_metrics, nests.flatten(outputs), self.in_order(labels, "y"))

    def _make_loss_means(self) -> dict[int, metrics.Mean]:
        """Return a mean for each output's loss, if there are several."""
        means: dict[int, metrics.Mean] = {}
        for position, loss in enumerate(self.losses):
            if loss is not None:
                name = f"{self.names[position] if self.names else loss.name}_loss"
                means[position] = metrics.Mean(naming.unused(name, [mean.name for mean in means.values()]))
        return means if len(means) > 1 else {}

    def _add_metrics(
        self, wanted: Any, outputs: list[TensorSpec], labels: tuple[TensorSpec | None, ...]
    ) -> None:
        is_flat = not isinstance(wanted, dict) and not any(isinstance(item, (tuple, list)) for item in wanted)
        is_shared = self.count == 1 or (is_flat and len(wanted) != self.count)
        groups = [wanted] * self.count if is_shared else self.per_output(wanted, "metrics")
        for position, (group, label) in enumerate(zip(groups, labels, strict=True)):
            if group is None or label is None:
                continue
            prefix = f"{self.names[position]}_" if self.names and self.count > 1 else ""
            for item in nests.flatten(group):
                metric = metrics._get(item, label.shape, outputs[position].shape, self.losses[position])
                if metric.name == "loss" or any(metric is other for _, other in self.metrics.values()):
                    raise ValueError(
                        f"the metric '{metric.name}' is used twice: give each its own object and name"
                    )
                self.metrics[naming.unused(prefix + metric.name, self.metrics)] = (position, metric)

    def in_order(self, given: object, what: str) -> tuple[Any, ...]:
        """Return one item for each output, from a sequence of them or a dict with the outputs' names."""
        if isinstance(given, dict):
            if self.names is None or not set(given) <= set(self.names):
                has = "have no names" if self.names is None else f"have the names {self.names}"
                raise ValueError(f"{what} has the keys {list(given)}, but the model's outputs {has}")
            return tuple(given.get(name) for name in self.names)
        items = tuple(given) if isinstance(given, (tuple, list)) else (given,)
        if len(items) != self.count:
            raise ValueError(f"the model has {self.count} outputs, but {what} has {len(items)} items")
        if self._is_keyed and self.names and self.names != sorted(self.names, key=str):
            # Keras would pair the items with the sorted keys, and a reader with the keys as written.
            raise ValueError(f"the model's outputs are a dict, so give {what} as one too: {self.names}")
        return items

    def per_output(self, given: object, what: str) -> tuple[Any, ...]:
        """Do what `in_order` does, but let a single item serve all outputs."""
        return self.in_order(given, what) if isinstance(given, (tuple, list, dict)) else (given,) * self.count

    def check(self, outputs: object, y: object, sample_weight: object) -> None:
        """Raise unless the losses accept all these labels."""
        self.per_output(sample_weight, "sample_weight")
        for loss, label, spec in zip(self.losses, self.in_order(y, "y"), nests.flatten(outputs), strict=True):
            if loss is not None:
                if label is None or spec is None or not spec.shape:
                    raise ValueError("an output that has a loss needs labels, and a batch axis")
                shape = (len(label), *spec.shape[1:])
                if None not in shape:
                    loss._labels(label, shape, spec.dtype)

    def total(
        self,
        outputs: Sequence[Array],
        masks: Sequence[Array | None],
        y: object,
        sample_weight: object,
        reduce: Reduce,
    ) -> tuple[Array | float, list[Array]]:
        """Return the weighted sum of the losses, and each of those that has a mean of its own."""
        labels, weights = self.in_order(y, "y"), self.per_output(sample_weight, "sample_weight")
        total: Array | float = 0.0
        parts = []
        for at, loss in enumerate(self.losses):
            if loss is not None:
                if labels[at] is None:
                    raise ValueError("the labels, y, are missing")
                parts.append(reduce(loss, *loss._terms(labels[at], outputs[at], weights[at], masks[at])))
                total += self.loss_weights[at] * parts[-1]
        if np.ndim(total):
            raise ValueError(f"the loss must be a scalar, but has the shape {np.shape(total)}")
        return total, parts if self.loss_means else []

    def count_losses(self, parts: Sequence[Array], rows: ArrayLike) -> None:
        """Count each output's loss for one batch."""
        for mean, part in zip(self.loss_means.values(), parts, strict=True):
            mean.update_state(part, rows)

    def count_metrics(self, outputs: Sequence[Array], masks: Sequence[Array | None], y: object) -> None:
        """Count one batch in the metrics."""
        for at, metric in self.metrics.values():
            labels = self.in_order(y, "y")[at]
            counted = self._counted(at, labels, outputs[at], masks[at])
            metric.update_state(labels, outputs[at], sample_weight=counted)

    def _counted(self, at: int, labels: Array, output: Array, mask: Array | None) -> Array | None:
        """Return an output's mask, less the labels that its loss ignores."""
        loss = self.losses[at]
        if not isinstance(loss, losses.SparseCategoricalCrossentropy) or loss.ignore_class is None:
            return mask
        kept = loss._counted(loss._labels(labels, output.shape, output.dtype))
        return kept if kept is None or mask is None else kept & losses._spread(mask, kept)


def resolve_losses(loss: Nest[losses.LossLike | None]) -> Nest[losses.Loss | None]:
    """Return a `loss` argument with an object for each name and function, or `None` if it has no loss."""
    resolved = nests.map_leaves(lambda item: None if item is None else losses._get(item), loss)
    return None if all(item is None for item in nests.flatten(resolved)) else resolved
