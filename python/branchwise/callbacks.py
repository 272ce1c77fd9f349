"""Objects that `fit` tells about its progress."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from branchwise import checks
from branchwise.display import curves

if TYPE_CHECKING:
    from branchwise.training.model import Model

__all__ = ["Callback", "EarlyStopping", "History"]


class Callback:
    """Subclass it, and override the events you need. Setting `self.model.stop_training` ends `fit`.

    `logs` maps names to the loss and the metrics so far in the epoch. `self.params` has `epochs`, `steps`
    and `validates`.
    """

    model: Model
    params: dict[str, Any]

    def on_train_begin(self, logs: Any = None) -> None:
        """Run before the first epoch."""

    def on_train_end(self, logs: Any = None) -> None:
        """Run after the last epoch."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Run before each epoch. The first is number 0."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Run after each epoch and its validation, whose results have the prefix `val_`."""

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Run before each step."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Run after each step."""


class History(Callback):
    """What `fit` returns. `history` maps each name to a list of its values, and `epoch` lists the epochs."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)

    def _repr_html_(self) -> str:
        return curves.history_html(self.epoch, self.history)


class EarlyStopping(Callback):
    """Ends `fit` after `patience` epochs in which `monitor` did not improve by more than `min_delta`.

    `mode` is `"min"`, `"max"` or `"auto"`, which maximises accuracies and minimises all else. With a
    `baseline`, only a result that beats it renews the patience.
    """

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
        guess = -1 if monitor.endswith(("acc", "accuracy")) else 1
        self._sign = checks.look_up(mode, {"auto": guess, "min": 1, "max": -1}, "mode")
        self.on_train_begin()

    def on_train_begin(self, logs: Any = None) -> None:
        self.best = self._sign * math.inf
        self.best_epoch = self.stopped_epoch = self._waited = 0
        self._best_weights: list[Any] | None = None

    def _beats(self, value: float, other: float) -> bool:
        return bool(self._sign * (other - value) > self.min_delta)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        awaits_validation = (
            self.monitor.startswith("val_") and "val_loss" not in logs and self.params["validates"]
        )
        if epoch < self.start_from_epoch or awaits_validation:
            return
        value = checks.look_up(self.monitor, logs, "result to monitor")
        self._waited += 1
        if self._beats(value, self.best):
            self.best, self.best_epoch = value, epoch
            if self.restore_best_weights:
                self._best_weights = self.model.get_weights()
            if self.baseline is None or self._beats(value, self.baseline):
                self._waited = 0
        elif self._waited >= self.patience:
            self.stopped_epoch = epoch
            self.model.stop_training = True
            if self.verbose:
                print(f"Stopping after epoch {epoch + 1}: {self.monitor} was best in {self.best_epoch + 1}.")

    def on_train_end(self, logs: Any = None) -> None:
        if self._best_weights is not None:
            self.model.set_weights(self._best_weights)
