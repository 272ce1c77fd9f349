"""The losses that layers add while they are called. Each outermost call forgets those of the one before.

After a plain call they are kept with each layer. In a trace they are in lists of the trace's own, which
branches and loops carry like the user's, and which cost nothing if nobody reads them.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from branchwise.base import nests
from branchwise.core.registry import trace_aware
from branchwise.nn.types import Array
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import Tracer, running


class Payer(Protocol):
    """What this needs of a layer."""

    name: str

    def add_loss(self, loss: Any) -> None: ...
    def _every_layer(self) -> Sequence[Payer]: ...


class _Ledger:
    """The calls of one trace."""

    def __init__(self) -> None:
        self.depth = 0
        self.outermost: dict[int, Payer] = {}
        self.losses: dict[int, list[Array]] = {}  # By the layer's id.


class _Plain(threading.local):
    """The plain calls on this thread."""

    depth = 0
    is_used = False  # Set on the class, by the first loss in any thread. Until then no call need forget any.


_plain = _Plain()


def last_call(layer: Payer) -> SimpleNamespace:
    """Return what has the `losses` of a layer's last plain call: `None` once a graph has computed newer ones.

    They are not in the layer itself, all of whose attributes a trace may guard.
    """
    if "_last_call" not in vars(layer):
        vars(layer)["_last_call"] = SimpleNamespace(losses=())
    holder: SimpleNamespace = vars(layer)["_last_call"]
    return holder


def _ledger(trace: Tracer) -> _Ledger:
    ledger: _Ledger = trace.outside.overlay.setdefault(_Ledger, _Ledger())
    return ledger


def _layers_of(trace: Tracer, layer: Payer) -> Sequence[Payer]:
    with frames.suspended(trace):  # The calls that reach these layers have guards already.
        return layer._every_layer()


@contextlib.contextmanager
def calling(layer: Payer) -> Iterator[None]:
    """Enclose one call of a layer."""
    trace = running.trace
    calls = _plain if trace is None else _ledger(trace)
    if not calls.depth:
        _forget(layer)
    calls.depth += 1
    try:
        yield
    finally:
        calls.depth -= 1


def _forget(layer: Payer) -> None:
    trace = running.trace
    if trace is None:
        for inner in layer._every_layer() if _Plain.is_used else ():
            last_call(inner).losses = ()
        return
    ledger = _ledger(trace)
    ledger.outermost[id(layer)] = layer
    for inner in _layers_of(trace, layer) if ledger.losses else ():
        if id(inner) in ledger.losses:
            trace.call(ledger.losses[id(inner)].clear, (), {})


def _outdate(layer: Payer) -> bool:
    """Note that a graph is about to call a layer. This is a guard, since a host call could not be saved."""
    last_call(layer).losses = None
    return True


@trace_aware
def add(layer: Payer, loss: Array) -> None:
    """Note one loss of a layer's."""
    trace = running.trace
    _Plain.is_used = True
    if trace is None:
        last_call(layer).losses = (*(last_call(layer).losses or ()), loss)
        return
    losses = _ledger(trace).losses
    if id(layer) not in losses:
        losses[id(layer)] = []
        trace.register(losses[id(layer)], born=0)
        if trace.outside.is_outside(layer):
            trace.outside.guard("value", layer, None, ("test", _outdate), f"the losses of {layer.name}")
    trace.call(losses[id(layer)].append, (loss,), {})


def add_for_activity(layer: Payer, regularizer: Callable[[Array], object], outputs: object) -> None:
    """Add the penalty of each output, for each sample on average."""
    for output in nests.flatten(outputs):
        if output is not None:
            rows = max(len(output), 1) if np.ndim(output) else 1
            layer.add_loss(np.asarray(regularizer(output)) / rows)


@trace_aware
def added_inside(layer: Payer) -> tuple[Sequence[Array], ...]:
    """Return the losses that the last call added, for each of a layer and those below it that has any."""
    trace = running.trace
    if trace is None:
        return tuple(_known(inner, last_call(inner).losses) for inner in layer._every_layer())
    ledger = _ledger(trace)
    called = {id(inner) for outer in ledger.outermost.values() for inner in _layers_of(trace, outer)}
    found: list[Sequence[Array]] = []
    for inner in _layers_of(trace, layer):
        if id(inner) in ledger.losses:
            found.append(ledger.losses[id(inner)])
        elif id(inner) not in called:
            found.append(_known(inner, trace.get_attribute(last_call(inner), "losses")))
    return tuple(found)


def _known(layer: Payer, losses: tuple[Array, ...] | None) -> tuple[Array, ...]:
    if losses is None:
        raise ValueError(
            f"the last call of '{layer.name}' ran as a graph, which kept its losses. Read `losses` in the "
            "decorated function that makes the call, or after a plain call."
        )
    return losses


def of_call(layer: Payer) -> list[Array]:
    """Return the losses that the last call added to a layer and to those below it."""
    found: list[Array] = []
    for losses in added_inside(layer):
        found.extend(losses)
    return found
