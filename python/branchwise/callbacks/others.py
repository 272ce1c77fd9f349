"""Callbacks that need no more than the logs."""

from __future__ import annotations

import csv
import inspect
import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from branchwise.base import signatures
from branchwise.callbacks.base import Callback
from branchwise.nn.types import Logs


def require_settable_rate(callback: Callback) -> None:
    """Raise if the optimizer of a callback's model follows a schedule."""
    if callback.model.optimizer._schedule is not None:
        raise TypeError(f"{type(callback).__name__} cannot set a learning rate that follows a schedule")


class LearningRateScheduler(Callback):
    """Sets the learning rate to `schedule(epoch, rate)`, or `schedule(epoch)`, before each epoch.

    It adds `learning_rate` to the logs.
    """

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule = schedule
        self.verbose = verbose

    def on_train_begin(self, logs: Logs | None = None) -> None:
        require_settable_rate(self)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        arguments: tuple[float, ...] = (epoch, float(self.model.optimizer.learning_rate))
        try:
            signatures.of(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        rate = self.schedule(*arguments)
        if np.ndim(rate) or np.asarray(rate).dtype.kind not in "fiu" or not 0 <= rate < math.inf:
            raise ValueError(f"the schedule must return a number of at least 0, not {rate!r}")
        self.model.optimizer.learning_rate = float(rate)
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {float(rate):.4g}.")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs["learning_rate"] = float(self.model.optimizer.learning_rate)


class CSVLogger(Callback):
    """Writes a row for each epoch: its number from 0, then the results by name. A missing one is `NA`.

    With `append`, it goes on in an existing file, and in that file's columns.
    """

    def __init__(self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False) -> None:
        if not isinstance(separator, str) or len(separator) != 1:
            raise ValueError(f"separator must be one character, not {separator!r}")
        self.filename = os.fspath(filename)
        self.sep = separator
        self.append = append
        self._columns: list[str] = []

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self.params.get("rank"):  # All ranks of a distributed `fit` have the same results.
            return
        with Path(self.filename).open("a+" if self.append else "w+", newline="", encoding="utf-8") as file:
            file.seek(0)
            self._columns = next(csv.reader(file, delimiter=self.sep), [])

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.params.get("rank"):
            return
        cells = {name: _cell(value) for name, value in (logs or {}).items()}
        with Path(self.filename).open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=self.sep)
            if not self._columns:
                names = sorted(cells)
                if not any(name.startswith("val_") for name in names):  # A later epoch may validate.
                    names += [f"val_{name}" for name in names]
                self._columns = ["epoch", *names]
                writer.writerow(self._columns)
            writer.writerow((cells | {"epoch": epoch}).get(name, "NA") for name in self._columns)


def _cell(value: object) -> object:
    return (
        f'"[{", ".join(map(str, value))}]"'
        if isinstance(value, (list, tuple, np.ndarray)) and np.ndim(value)
        else value
    )


class TerminateOnNaN(Callback):
    """Ends `fit` once the loss is not finite, with `raise_error` by a `RuntimeError`."""

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        loss = (logs or {}).get("loss", 0.0)
        if not np.isfinite(loss).all():
            news = f"the loss is {loss} after batch {batch}"
            if self.raise_error:
                raise RuntimeError(news)
            print(f"Stopping: {news}.")
            self.model.stop_training = True


class LambdaCallback(Callback):
    """Calls the given functions, each at the event of its name and with that event's arguments."""

    def __init__(
        self,
        on_epoch_begin: Callable[..., object] | None = None,
        on_epoch_end: Callable[..., object] | None = None,
        on_train_begin: Callable[..., object] | None = None,
        on_train_end: Callable[..., object] | None = None,
        **others: Callable[..., object] | None,
    ) -> None:
        epochs = {"on_epoch_begin": on_epoch_begin, "on_epoch_end": on_epoch_end}
        for event, function in (
            epochs | {"on_train_begin": on_train_begin, "on_train_end": on_train_end} | others
        ).items():
            if not event.startswith("on_") or not inspect.isfunction(getattr(Callback, event, None)):
                raise TypeError(f"there is no event `{event}`")
            if function is not None:
                setattr(self, event, function)
