"""Keeps Ctrl-C from tearing a training step in two."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any


class Shield:
    """Holds one interrupt back while it is entered. A second gets through, to end a stuck step."""

    def __init__(self, handler: Any) -> None:
        self._handler: Callable[[int, FrameType | None], object] = handler
        self._is_up = False
        self._is_pending = False

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        """Stand in for the interrupt's handler."""
        self._is_pending = self._is_up and not self._is_pending
        if not self._is_pending:
            self._handler(number, frame)

    def __enter__(self) -> None:
        self._is_up = True

    def __exit__(self, *_: object) -> None:
        self._is_up = False
        if self._is_pending:
            self.on_signal(signal.SIGINT, None)


@contextlib.contextmanager
def shielding() -> Iterator[Shield]:
    """Yield a shield. Outside it, and afterwards, Ctrl-C acts as before."""
    handler = signal.getsignal(signal.SIGINT)
    shield = Shield(handler)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield shield
        return
    signal.signal(signal.SIGINT, shield.on_signal)
    try:
        yield shield
    finally:
        signal.signal(signal.SIGINT, handler)
