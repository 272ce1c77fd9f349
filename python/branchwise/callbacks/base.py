"""The base class of callbacks, and the one that `fit` returns."""

from __future__ import annotations

from typing import Any

from branchwise.display import curves
from branchwise.nn.types import Logs


class Callback:
    """Subclass it, and override the events you need. Setting `self.model.stop_training` ends `fit`.

    `logs` maps names to the loss and the metrics so far in the epoch. `self.params` has `epochs`, `steps`,
    `verbose` and `validates`, and in a `fit` on several MPI ranks also `rank`.
    """

    model: Any  # The user's own, of whichever subclass.
    params: dict[str, Any]

    def set_model(self, model: object) -> None:
        """Receive the model, before any event."""
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        """Receive the settings, before any event."""
        self.params = params

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Run before the first epoch."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Run after the last epoch."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Run before each epoch. The first is number 0."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Run after each epoch and its validation, whose results have the prefix `val_`."""

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Run before each training step."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Run after each training step."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Another name for `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Another name for `on_train_batch_end`."""

    def on_test_begin(self, logs: Logs | None = None) -> None:
        """Run before an evaluation or a validation."""

    def on_test_end(self, logs: Logs | None = None) -> None:
        """Run after an evaluation or a validation, with its results."""

    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Run before each batch that is evaluated."""

    def on_test_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Run after each batch that is evaluated. Setting `self.model.stop_evaluating` makes it the last."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """Run before `predict`."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """Run after `predict`."""

    def on_predict_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        """Run before each batch of `predict`."""

    def on_predict_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        """Run after each, with its `"outputs"`. Setting `self.model.stop_predicting` makes it the last."""


class History(Callback):
    """What `fit` returns. `history` maps each name to a list of its values, and `epoch` lists the epochs."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.epoch = []

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)

    def _repr_html_(self) -> str:
        return curves.history_html(self.epoch, self.history)
