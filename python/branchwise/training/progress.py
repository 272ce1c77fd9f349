"""What `fit`, `evaluate` and `predict` show while they run."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from branchwise.nn.types import Array

_SECONDS_BETWEEN_VALUES = 0.1


def _is_watched() -> bool:
    is_notebook = type(sys.stdout).__module__.startswith("ipykernel.")
    return is_notebook or (sys.stdout is not None and sys.stdout.isatty())


def _listed(logs: Mapping[str, Array | float]) -> str:
    return ", ".join(f"{name}: {float(np.mean(value)):.4g}" for name, value in logs.items())


class Progress:
    """One pass over the data."""

    def __init__(self, bar: Any) -> None:
        self._bar = bar
        self._shown_at = 0.0
        self.logs: Mapping[str, Array | float] = {}

    def advance(self, logs: Mapping[str, Array | float]) -> None:
        """Count one batch."""
        self.logs = logs
        if self._bar is None:
            return
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_VALUES:
            self._shown_at = time.monotonic()
            self._bar.set_postfix_str(_listed(logs), refresh=False)
        self._bar.update()


@contextlib.contextmanager
def showing(verbose: int | str, title: str, steps: int | None) -> Iterator[Progress]:
    """Show nothing (0), a bar (1), or one line at the end (2). `"auto"` is a bar if it can be seen."""
    if verbose not in ("auto", 0, 1, 2):
        raise ValueError(f"verbose must be 'auto', 0, 1 or 2, not {verbose!r}")
    if verbose == 1 or (verbose == "auto" and _is_watched()):
        from tqdm.auto import tqdm

        with tqdm(desc=title, total=steps, unit="step", file=sys.stdout) as bar:
            progress = Progress(bar)
            yield progress
            bar.set_postfix_str(_listed(progress.logs), refresh=False)
        return
    progress = Progress(None)
    yield progress
    if verbose and progress.logs:
        print(f"{title}: {_listed(progress.logs)}", flush=True)
