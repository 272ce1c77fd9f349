"""The base class of metrics."""

from __future__ import annotations

from typing import Any

from branchwise import losses
from branchwise.base import nests
from branchwise.configs.configurable import Configurable
from branchwise.jit.variable import Variable
from branchwise.layers import naming
from branchwise.nn.types import PartialShape


class Metric(Configurable):
    """Subclass it: keep the state in Variable attributes, and define `update_state` and `result`."""

    _direction: str | None = None  # Whether better is "up" or "down", where that is known.

    def __init__(self, name: str | None = None) -> None:
        self.name = name or naming.unique_name(type(self).__name__)

    def _prepare(self, output_shape: PartialShape) -> None:
        """Make any state that depends on the shape of the predictions."""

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
