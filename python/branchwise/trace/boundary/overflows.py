"""A run-time Python integer that outgrows int64. Python would go on, so this is a refusal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from branchwise.base.errors import IntegerLimitError
from branchwise.core import sites

_ENGINES_MESSAGE = "a Python int in a traced function outgrew 64 bits"


def report(
    reporter: Callable[..., BaseException],
    node_sites: list[sites.Site],
    error: BaseException,
    index: int,
    *rest: Any,
) -> BaseException:
    """Hand a run's error to `reporter`, as a refusal if it is the engine's limit that was reached."""
    if type(error) is OverflowError and error.args == (_ENGINES_MESSAGE,) and 0 <= index < len(node_sites):
        site = node_sites[index]
        error = IntegerLimitError(
            f"{sites.label(site)}: an integer that is known only at run time outgrew 64 bits here."
            f"{sites.quote(site)}\n"
            "Compute with floats, or with `np.int64` if it should wrap around, or pass the finished number."
        )
    return reporter(error, index, *rest)
