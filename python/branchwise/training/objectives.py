"""What `compile` was given, matched with a model's outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from branchwise import losses, metrics, nests
from branchwise.variable import Variable

# Makes one number of a loss's values, given how many of them count.
Reduce = Callable[[losses.Loss, Any, Any], Any]


class Objectives:
    """A loss, its weight and some metrics for each output. Outputs and labels are flat, and in one order."""

    def __init__(self, outputs: Any, loss: Any, loss_weights: Any, wanted_metrics: Any, labels: Any) -> None:
        specs = nests.flatten(outputs)
        self.keys = list(outputs) if isinstance(outputs, dict) else None
        self.count = len(specs)
        self.losses = tuple(self._per_output(loss, "loss"))
        weights = self._per_output(1.0 if loss_weights is None else loss_weights, "loss_weights")
        self.loss_weights = tuple(1.0 if weight is None else float(weight) for weight in weights)
        self.loss_mean = metrics.Mean("loss")
        self._is_counting = False

        is_shared = not isinstance(wanted_metrics, dict) and not any(
            isinstance(item, (tuple, list)) for item in wanted_metrics
        )
        groups = [wanted_metrics] * self.count if is_shared else self._per_output(wanted_metrics, "metrics")
        prefixes = [f"{key}_" for key in self.keys or (f"output_{at}" for at in range(self.count))]
        self.metrics: dict[str, tuple[int, metrics.Metric]] = {}
        for position, (group, label) in enumerate(zip(groups, self.in_order(labels, "y"), strict=True)):
            for wanted in nests.flatten(group or ()) if label is not None else ():
                metric = metrics._get(wanted, label.shape, specs[position].shape, self.losses[position])
                name = metric.name if self.count == 1 else prefixes[position] + metric.name
                if name in (*self.metrics, "loss") or any(
                    metric is other for _, other in self.metrics.values()
                ):
                    raise ValueError(f"the metric '{name}' is used twice: give each its own object and name")
                self.metrics[name] = (position, metric)

    def in_order(self, given: Any, what: str) -> tuple[Any, ...]:
        """Return one item for each output, from a sequence of them or a dict with the outputs' keys."""
        if isinstance(given, dict):
            if self.keys is None or not set(given) <= set(self.keys):
                has = "are no dict" if self.keys is None else f"have the keys {self.keys}"
                raise ValueError(f"{what} has the keys {list(given)}, but the model's outputs {has}")
            return tuple(given.get(key) for key in self.keys)
        items = tuple(given) if isinstance(given, (tuple, list)) else (given,)
        if len(items) != self.count:
            raise ValueError(f"the model has {self.count} outputs, but {what} has {len(items)} items")
        return items

    def _per_output(self, given: Any, what: str) -> tuple[Any, ...]:
        return self.in_order(given, what) if isinstance(given, (tuple, list, dict)) else (given,) * self.count

    def checked(self, outputs: Any, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        """Return all the labels and weights in order, once it is certain that the losses accept them."""
        labels, weights = self.arranged(y, sample_weight)
        for loss, label, spec in zip(self.losses, labels, nests.flatten(outputs), strict=True):
            if loss is not None:
                if label is None or spec is None or not spec.shape:
                    raise ValueError("an output that has a loss needs labels, and a batch axis")
                shape = (len(label), *spec.shape[1:])
                if None not in shape:
                    loss._labels(label, shape, spec.dtype)
        return labels, weights

    def arranged(self, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        """Return the labels and the weights, each with one item for each output."""
        return self.in_order(y, "y"), self._per_output(sample_weight, "sample_weight")

    def total(self, outputs: Any, masks: Any, labels: Any, weights: Any, reduce: Reduce) -> Any:
        """Return the weighted sum of the losses."""
        total = 0.0
        for at, loss in enumerate(self.losses):
            if loss is not None:
                values, count = loss._terms(labels[at], outputs[at], weights[at], masks[at])
                total += self.loss_weights[at] * reduce(loss, values, count)
        if np.ndim(total):
            raise ValueError(f"the loss must be a scalar, but has the shape {np.shape(total)}")
        return total

    def update(self, loss: Any, outputs: Any, masks: Any, labels: Any) -> dict[str, Any]:
        """Count one batch, and return the results so far."""
        self.loss_mean.update_state(loss, len(next(label for label in labels if label is not None)))
        for at, metric in self.metrics.values():
            counted = self._counted(at, labels[at], outputs[at], masks[at])
            metric.update_state(labels[at], outputs[at], sample_weight=counted)
        return self.results()

    def _counted(self, at: int, labels: Any, output: Any, mask: Any) -> Any:
        """Return an output's mask, less the labels that its loss ignores."""
        loss = self.losses[at]
        kept = None if loss is None else loss._counted(loss._labels(labels, output.shape, output.dtype))
        if kept is None:
            return mask
        return kept if mask is None else kept & losses._spread(mask, kept)

    def results(self) -> dict[str, Any]:
        """Return the loss and the metrics so far."""
        named = {name: metric.result() for name, (_, metric) in self.metrics.items()}
        return {"loss": self.loss_mean.result(), **named}

    def tallies(self) -> list[Variable]:
        """Return the Variables in which the loss and the metrics count."""
        states = [vars(metric) for _, metric in self.metrics.values()]
        return [leaf for leaf in nests.flatten([vars(self.loss_mean), states]) if isinstance(leaf, Variable)]

    @contextlib.contextmanager
    def counting_afresh(self) -> Iterator[None]:
        """Start a pass over the data. If it interrupts another, as a callback may, that one resumes after."""
        was_counting, self._is_counting = self._is_counting, True
        interrupted = [(tally, tally.numpy()) for tally in self.tallies()] if was_counting else []
        self._reset()
        try:
            yield
        finally:
            self._is_counting = was_counting
            for tally, value in interrupted:
                tally.assign(value)

    def _reset(self) -> None:
        """Forget the batches so far."""
        self.loss_mean.reset_state()
        for _, metric in self.metrics.values():
            metric.reset_state()


def resolve_losses(loss: Any) -> Any:
    """Return a `loss` argument with an object for each name and function."""
    resolved = nests.map_leaves(lambda item: None if item is None else losses._get(item), loss)
    if all(item is None for item in nests.flatten(resolved)):
        raise ValueError("`compile` needs a loss, such as loss='mse'")
    return resolved
