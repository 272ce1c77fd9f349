"""Hands an exception from one level of a recursion to the one above it, which may catch it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

Outcome: TypeAlias = tuple[object, BaseException | None]


def outcome_of(run: Callable[[], object]) -> Outcome:
    try:
        return run(), None
    except BaseException as error:
        return None, error


def result_of(outcome: Outcome) -> object:
    result, error = outcome
    if error is not None:
        raise error
    return result
