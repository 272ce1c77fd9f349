"""Callbacks that act on whether one result improves."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from branchwise.callbacks.base import Callback
from branchwise.callbacks.others import require_settable_rate
from branchwise.nn import checks
from branchwise.nn.types import Array, Logs


class _Monitor(Callback):
    """Knows which result to watch, and which way is better."""

    def __init__(self, monitor: str, mode: str, min_delta: float = 0) -> None:
        self.monitor = monitor
        self.min_delta = abs(min_delta)
        self.best: float | None = None
        self._sign: int = checks.look_up(mode, {"auto": 0, "min": 1, "max": -1}, "mode")

    def _sign_of_loss(self) -> int:
        """Return 1 if lower is better, and -1 if higher is."""
        if self._sign:
            return self._sign
        direction = self.model._direction_of(self.monitor.removeprefix("val_"))
        if direction is None:
            raise ValueError(
                f"{type(self).__name__} cannot tell whether '{self.monitor}' should rise or fall: "
                "pass mode='max' or mode='min'"
            )
        return -1 if direction == "up" else 1

    def _beats(self, value: float, other: float | None) -> bool:
        sign = self._sign_of_loss()
        if other is None or math.isnan(other):  # A NaN would never be beaten.
            return other is None or not math.isnan(value)
        return bool(sign * (other - value) > self.min_delta)

    def get_monitor_value(self, logs: Mapping[str, float]) -> float | None:
        """Return the result to judge, or `None` after an epoch whose validation was left out."""
        is_validation = self.monitor.startswith("val_")
        if is_validation and self.params.get("validates") and not any(key.startswith("val_") for key in logs):
            return None
        value = checks.look_up(self.monitor, logs, "result to monitor")
        if np.size(value) != 1:
            raise ValueError(f"'{self.monitor}' has several values, so {type(self).__name__} cannot judge it")
        return value


class EarlyStopping(_Monitor):
    """Ends `fit` after `patience` epochs in which `monitor` did not improve by more than `min_delta`.

    `mode` is `"min"`, `"max"` or `"auto"`, which knows the losses and the built-in metrics, and raises for
    any other result. With a `baseline`, only a result that beats it renews the patience.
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
        super().__init__(monitor, mode, min_delta)
        self.patience = patience
        self.verbose = verbose
        self.baseline = baseline
        self.restore_best_weights = restore_best_weights
        self.start_from_epoch = start_from_epoch
        if patience < 0:
            raise ValueError(f"patience must be at least 0, not {patience}")
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.best = None
        self.best_epoch = self.stopped_epoch = self.wait = 0
        self.best_weights: list[Array] | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._start_afresh()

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


class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs in which `monitor` did not improve.

    It then waits for `cooldown` epochs, and never goes below `min_lr`. It adds `learning_rate` to the logs.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.factor = checks.fraction(factor, "factor")
        self.patience = patience
        self.verbose = verbose
        self.cooldown = cooldown
        self.min_lr = min_lr
        self.cooldown_counter = self.wait = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        require_settable_rate(self)
        self.best = None
        self.cooldown_counter = self.wait = 0

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = {} if logs is None else logs
        rate = logs["learning_rate"] = float(self.model.optimizer.learning_rate)
        value = self.get_monitor_value(logs)
        if value is None:
            return
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif self.cooldown_counter <= 0:
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                self.model.optimizer.learning_rate = lower = max(rate * self.factor, self.min_lr)
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(f"After epoch {epoch + 1}, the learning rate falls to {lower:.4g}.")


class ModelCheckpoint(_Monitor):
    """Saves the model, or its weights, after each epoch or after every `save_freq` batches.

    `filepath` may have fields for `epoch` and `batch`, which count from 1, and for the results, such as
    `{val_loss:.2f}`. With `save_best_only`, `monitor` must beat its best, or `initial_value_threshold`.
    """

    def __init__(
        self,
        filepath: str | os.PathLike[str],
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        initial_value_threshold: float | None = None,
    ) -> None:
        super().__init__(monitor, mode)
        self.filepath = os.fspath(filepath)
        self.verbose = verbose
        self.save_best_only = save_best_only
        self.save_weights_only = save_weights_only
        self.save_freq = save_freq
        if save_freq != "epoch":
            checks.positive_integer(save_freq, "save_freq, unless it is 'epoch',")
        self.best = initial_value_threshold
        self._epoch = self._unsaved_batches = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if not self.save_weights_only:
            self.model._require_savable()  # Now, and not after an epoch whose work would be lost.

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._unsaved_batches += 1
        if self._unsaved_batches == self.save_freq:
            self._unsaved_batches = 0
            if self.save_best_only and self.monitor.startswith("val_"):
                raise ValueError(f"there is no '{self.monitor}' between batches: leave save_freq at 'epoch'")
            self._save({"batch": batch + 1, **(logs or {})})

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch
        if self.save_freq == "epoch":
            self._save(logs or {})

    def _save(self, logs: Logs) -> None:
        value = self.get_monitor_value(logs) if self.save_best_only else None
        if self.save_best_only and (value is None or not self._beats(value, self.best)):
            if value is not None:
                self._report(f"{self.monitor} did not improve on {self.best:.5g}")
            return
        try:
            path = Path(self.filepath.format(**logs | {"epoch": self._epoch + 1}))
        except KeyError as error:
            raise KeyError(
                f"the filepath has the field {error}, but there is only {['epoch', *logs]}"
            ) from None
        if not self.params.get("rank"):  # All ranks of a distributed `fit` have the same model.
            path.parent.mkdir(parents=True, exist_ok=True)
            (self.model.save_weights if self.save_weights_only else self.model.save)(path)
        if value is not None:
            self.best = value
        self._report(f"saved {path}")

    def _report(self, news: str) -> None:
        if self.verbose and not self.params.get("rank"):
            print(f"Epoch {self._epoch + 1}: {news}.")
