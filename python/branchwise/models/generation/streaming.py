"""Hands tokens from a graph to the streamer of the current call, so that a new streamer costs no trace."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from branchwise.decoding import Streamer
from branchwise.nn.types import Array

_current: contextvars.ContextVar[Streamer] = contextvars.ContextVar("streamer")


class _Relay:
    def put(self, value: Array) -> None:
        _current.get().put(value)

    def end(self) -> None:
        _current.get().end()


_RELAY = _Relay()


@contextlib.contextmanager
def relayed(streamer: Streamer) -> Iterator[Streamer]:
    """Yield the one object that stands for any streamer, and until the block ends for this one."""
    token = _current.set(streamer)
    try:
        yield _RELAY
    finally:
        _current.reset(token)
