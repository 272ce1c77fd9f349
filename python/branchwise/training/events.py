"""Tells callbacks what happens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from branchwise.base import nests
from branchwise.callbacks import Callback, History
from branchwise.layers.hooks import overridden
from branchwise.nn.types import Array, Logs, Nest


class Listeners:
    """The callbacks of one `fit`, `evaluate` or `predict`."""

    def __init__(self, callbacks: Nest[Callback] | None) -> None:
        self.callbacks: list[Callback] = nests.flatten(callbacks or ())
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise TypeError(f"callbacks must be instances of bw.callbacks.Callback, not {callback!r}")

    def history(self) -> History:
        """Return the `History` among the callbacks, which is added if there is none."""
        for callback in reversed(self.callbacks):
            if isinstance(callback, History):
                return callback
        history = History()
        self.callbacks.append(history)
        return history

    def attach(self, model: object, **params: object) -> None:
        """Give each callback the model and the settings."""
        for callback in self.callbacks:
            callback.set_model(model)
        for callback in self.callbacks:
            callback.set_params(dict(params))

    def follow_batches(self, phase: str) -> bool:
        """Whether any callback has a hook for single batches. If none has, a step need not report."""
        hooks = [f"on_{phase}_batch_begin", f"on_{phase}_batch_end"]
        if phase == "train":
            hooks += ["on_batch_begin", "on_batch_end"]
        return any(overridden(callback, Callback, hooks) for callback in self.callbacks)

    def notify(self, event: str, *args: object) -> None:
        """Call this hook of each callback."""
        for callback in self.callbacks:
            getattr(callback, event)(*args)


def listeners_for(
    model: object, callbacks: Nest[Callback] | Listeners | None, verbose: int | str, steps: int | None
) -> Listeners:
    """Return the listeners of `evaluate` or `predict`. Those that `fit` hands on keep its settings."""
    if isinstance(callbacks, Listeners):
        return callbacks
    listeners = Listeners(callbacks)
    listeners.attach(model, epochs=1, steps=steps, verbose=verbose, validates=False)
    return listeners


def flat_logs(logs: object) -> Logs:
    """Return a step's results, with those of inner dicts among them."""
    if not isinstance(logs, Mapping):
        raise TypeError(f"a step must return a dict of results, such as {{'loss': loss}}, not {logs!r:.60}")
    flat: Logs = {}
    for name, value in logs.items():
        flat.update(flat_logs(value) if isinstance(value, Mapping) else {name: value})
    return flat


def as_floats(logs: Mapping[str, Any]) -> Logs:
    """Return results that later steps do not change: floats, or arrays for those of several numbers."""
    return {name: _as_float(value) for name, value in logs.items()}


def _as_float(value: Any) -> Array | float:
    return np.array(value) if getattr(value, "ndim", 0) else float(value)
