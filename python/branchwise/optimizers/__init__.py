"""Optimizers, with Keras's names, defaults and arithmetic. `Muon` has arguments of its own."""

from branchwise.base import public
from branchwise.nn import checks
from branchwise.optimizers import schedules
from branchwise.optimizers.base import Optimizer
from branchwise.optimizers.rules import SGD, Adam, AdamW, Muon, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Muon", "Optimizer", "RMSprop", "schedules"]
public.publish(__name__)

_BY_NAME = {kind.__name__.lower(): kind for kind in (SGD, RMSprop, Adam, AdamW, Muon)}


def _get(optimizer: Optimizer | str) -> Optimizer:
    """Return the object for an `optimizer` argument."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    name = optimizer.lower() if isinstance(optimizer, str) else optimizer
    return checks.look_up(name, _BY_NAME, "optimizer")()
