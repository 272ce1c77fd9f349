"""The loss and the metrics of a compiled model, and the state in which they count."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.core.registry import trace_aware
from branchwise.jit.variable import Variable
from branchwise.layers import calling, masking
from branchwise.metrics import Mean, Metric
from branchwise.nn.types import Array, Logs
from branchwise.trace.objects import constness
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import running
from branchwise.training.events import flat_logs
from branchwise.training.objectives import Choices, Objectives
from branchwise.training.wiring import Wiring


class _Wired(Protocol):
    _wiring: Wiring | None


class Scorer:
    """Holds what `compile` was given until the outputs are known, and then their `Objectives`."""

    def __init__(self, model: _Wired, compiled: Choices) -> None:
        self.compiled = compiled
        self.has_loss = compiled[0] is not None
        self._model = model
        self.loss_mean = Mean("loss")
        self.compiled_metrics = CompiledMetrics(self) if compiled[2] else None
        self.objectives: Objectives | None = None

    def _match(self, outputs: object, labels: object) -> Objectives:
        wiring = self._model._wiring
        names = None if wiring is None else wiring.output_names()
        is_named = names is not None and len(names) == len(nests.flatten(outputs))
        return Objectives(outputs, labels, names if is_named else None, self.compiled)

    def check(self, outputs: object, y: object, sample_weight: object) -> None:
        """Raise unless these labels suit outputs with these specs."""
        objectives = self.objectives or self._match(outputs, y)
        objectives.check(outputs, y, sample_weight)
        self.objectives = objectives

    @trace_aware
    def objectives_for(self, y: object, y_pred: object) -> Objectives:
        """Return the objectives. They are made once and never change, so a trace needs no guard."""
        if self.objectives is None:
            trace = running.trace
            tensors = (y_pred, y) if trace is None else constness.expose(trace, (y_pred, y))
            outputs, labels = nests.map_leaves(_outline, tensors)
            with contextlib.nullcontext() if trace is None else frames.suspended(trace):
                self.objectives = self._match(outputs, labels)
        return self.objectives

    @trace_aware
    def metrics(self) -> tuple[Metric, ...]:
        """Return the mean of the loss, the compiled metrics as one, and the mean of each output's loss."""
        compiled = () if self.compiled_metrics is None else (self.compiled_metrics,)
        return (self.loss_mean, *compiled, *(self.objectives.loss_means.values() if self.objectives else ()))

    @trace_aware
    def named_metrics(self) -> tuple[tuple[str, Metric], ...]:
        """Return the compiled metrics, with the names that they are logged under."""
        items = self.objectives.metrics.items() if self.objectives else ()
        return tuple((name, metric) for name, (_, metric) in items)

    def direction_of(self, name: str) -> str | None:
        """Return whether a result is better `"up"` or `"down"`, or `None` if that is not known."""
        if name in (metric.name for metric in self.metrics() if metric is not self.compiled_metrics):
            return "down"
        metric = dict(self.named_metrics()).get(name)
        return None if metric is None else metric._direction


def outputs_and_masks(y_pred: object) -> tuple[list[Array], list[Array | None]]:
    """Return a model's outputs in a flat list, and the mask of each."""
    outputs = nests.flatten(y_pred)
    return outputs, [masking.mask_of(output) for output in outputs]


def _outline(tensor: object) -> TensorSpec | None:
    shape = calling._shape_of(tensor)
    return None if shape is None else TensorSpec(shape, np.float32)


class CompiledMetrics(Metric):
    """All the metrics that `compile` was given, as one item of `Model.metrics`."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__("compile_metrics")
        self._scorer = scorer

    @property
    def metrics(self) -> list[Metric]:
        """The metrics, once the model's outputs are known."""
        return [metric for _, metric in self._scorer.named_metrics()]

    @property
    def variables(self) -> list[Variable]:
        """The Variables of all the metrics."""
        return [variable for metric in self.metrics for variable in metric.variables]

    def update_state(self, y_true: object, y_pred: object, sample_weight: object = None) -> None:
        """Count one batch. These metrics respect masks, but not sample weights."""
        outputs, masks = outputs_and_masks(y_pred)
        self._scorer.objectives_for(y_true, y_pred).count_metrics(outputs, masks, y_true)

    def result(self) -> Logs:
        """Return each metric's result, by name."""
        return {name: metric.result() for name, metric in self._scorer.named_metrics()}

    def reset_state(self) -> None:
        """Reset each metric in its own way."""
        for metric in self.metrics:
            metric.reset_state()


def results_of(metrics: Iterable[Metric]) -> Logs:
    """Return the metrics' results by name. One that is a dict brings its own names."""
    return flat_logs({metric.name: metric.result() for metric in metrics})
