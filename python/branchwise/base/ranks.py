"""Ends an MPI job when one of its ranks dies. In a program without mpi4py this does nothing."""

from __future__ import annotations

import sys
import time
from typing import Protocol

# An abort can overtake the output that the launcher has yet to pass on, and nothing tells when it has.
_SECONDS_FOR_OUTPUT = 0.5


class _Abortable(Protocol):
    def Abort(self, errorcode: int, /) -> object: ...  # noqa: N802


def abort(comm: _Abortable) -> None:
    """End all ranks, once this one has had its say."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_SECONDS_FOR_OUTPUT)
    comm.Abort(1)


def abort_after_error() -> None:
    """Run at exit. A rank that died outside `fit` would wait in MPI's finalizer, and the others for it."""
    mpi = sys.modules.get("mpi4py.MPI")
    has_died = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    if mpi and has_died and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        abort(mpi.COMM_WORLD)
