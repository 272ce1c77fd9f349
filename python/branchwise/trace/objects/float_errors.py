"""Refuses NumPy's settings that raise on floating-point errors, which a graph does not detect."""

from __future__ import annotations

import numpy as np

from branchwise.core.context import refuse

_FLOAT_ERRORS = ("all", "divide", "over", "under", "invalid")


def check_manager(manager: object) -> None:
    if isinstance(manager, np.errstate):
        with np.errstate(**{kind: getattr(manager, f"_{kind}") for kind in _FLOAT_ERRORS}):
            refuse_raising_floats()


def refuse_raising_floats() -> None:
    if not {"raise", "call"}.isdisjoint(np.geterr().values()):
        raise refuse(
            "NumPy is set to raise on floating-point errors, and a graph does not detect them.",
            "Test the result with `np.isfinite`, or find the error by running under `bw.eager()`.",
        )
