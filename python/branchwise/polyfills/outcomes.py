"""Hands an exception from one level of a recursion to the one above it, which may catch it."""

from __future__ import annotations

from collections.abc import Callable


class Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


def outcome_of(run: Callable[[], object]) -> object:
    try:
        return run()
    except BaseException as error:
        return Raised(error)


def result_of(outcome: object) -> object:
    if isinstance(outcome, Raised):
        raise outcome.error
    return outcome
