"""Hands tokens from a graph to the streamer of the current call, so that a new streamer costs no trace."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterator

from branchwise.core.registry import trace_aware
from branchwise.decoding import Streamer, TracedStreamer
from branchwise.nn.types import Array
from branchwise.trace.state.tracer import running

_current: contextvars.ContextVar[Streamer] = contextvars.ContextVar("streamer")


def _deliver(method: str, *tokens: Array) -> tuple[()]:
    getattr(_current.get(), method)(*(each.copy() for each in tokens))
    return ()


@trace_aware
def _send(method: str, *tokens: Array) -> None:
    """Unlike `bw.callback`, do not look for changes to the model, which takes as long as making a token."""
    if running.trace is None:
        _deliver(method, *tokens)
    else:
        running.trace.call_later(functools.partial(_deliver, method), tokens, why="it streams tokens")


class _Relay(TracedStreamer):
    def put(self, value: Array, /) -> None:
        _send("put", value)

    def end(self) -> None:
        _send("end")


_RELAY = _Relay()


@trace_aware
def _is_in_a_trace() -> bool:
    return running.trace is not None


@contextlib.contextmanager
def relayed(streamer: Streamer) -> Iterator[Streamer]:
    """Yield the one object that stands for any streamer, and until the block ends for this one."""
    if _is_in_a_trace():  # The larger graph may go on to read what the streamer changes.
        yield streamer
        return
    token = _current.set(streamer)
    try:
        yield _RELAY
    finally:
        _current.reset(token)
