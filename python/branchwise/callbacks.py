"""Objects that `fit`, `evaluate` and `predict` tell about their progress."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from branchwise.display import curves
from branchwise.nn import checks
from branchwise.nn.types import Array, Logs

__all__ = ["Callback", "EarlyStopping", "History"]


class Callback:
    """Subclass it, and override the events you need. Setting `self.model.stop_training` ends `fit`.

    `logs` maps names to the loss and the metrics so far in the epoch. `self.params` has `epochs`, `steps`,
    `verbose` and `validates`.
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


class _Stoppable(Protocol):
    """What `EarlyStopping` needs of a model."""

    stop_training: bool

    def get_weights(self) -> list[Array]: ...
    def set_weights(self, weights: list[Array]) -> None: ...
    def _direction_of(self, name: str) -> str | None: ...


class EarlyStopping(Callback):
    """Ends `fit` after `patience` epochs in which `monitor` did not improve by more than `min_delta`.

    `mode` is `"min"`, `"max"` or `"auto"`, which minimises the losses, maximises the built-in accuracies, and
    raises for any other result. With a `baseline`, only a result that beats it renews the patience.
    """

    model: _Stoppable

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        self.monitor = monitor
        self.min_delta = abs(min_delta)
        self.patience = patience
        self.verbose = verbose
        self.baseline = baseline
        self.restore_best_weights = restore_best_weights
        self.start_from_epoch = start_from_epoch
        self._sign: int = checks.look_up(mode, {"auto": 0, "min": 1, "max": -1}, "mode")
        if patience < 0:
            raise ValueError(f"patience must be at least 0, not {patience}")
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.best: float | None = None
        self.best_epoch = self.stopped_epoch = self.wait = 0
        self.best_weights: list[Array] | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._start_afresh()

    def _sign_of_loss(self) -> int:
        """Return 1 if lower is better, and -1 if higher is."""
        if self._sign:
            return self._sign
        direction = self.model._direction_of(self.monitor.removeprefix("val_"))
        if direction is None:
            raise ValueError(
                f"EarlyStopping cannot tell whether '{self.monitor}' should rise or fall: "
                "pass mode='max' or mode='min'"
            )
        return -1 if direction == "up" else 1

    def _beats(self, value: float, other: float | None) -> bool:
        sign = self._sign_of_loss()
        return other is None or bool(sign * (other - value) > self.min_delta)

    def get_monitor_value(self, logs: Mapping[str, float]) -> float | None:
        """Return the result to judge, or `None` after an epoch whose validation was left out."""
        is_validation = self.monitor.startswith("val_")
        if is_validation and self.params.get("validates") and not any(key.startswith("val_") for key in logs):
            return None
        return checks.look_up(self.monitor, logs, "result to monitor")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        value = None if epoch < self.start_from_epoch else self.get_monitor_value(logs or {})
        if value is None:
            return
        self.wait += 1
        if self._beats(value, self.best):
            self.best, self.best_epoch = value, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._beats(value, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch = epoch
            self.model.stop_training = True
            if self.verbose:
                print(f"Stopping after epoch {epoch + 1}: {self.monitor} was best in {self.best_epoch + 1}.")

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)
