"""A call's arguments as one flat sequence: the positional values, then those of the keywords."""

from collections.abc import Callable, Collection, Sequence
from typing import Any


def unflatten(keywords: Collection[str], values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    count = len(values) - len(keywords)
    return tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))


def call_flat(function: Callable[..., Any], keywords: Collection[str], values: Sequence[Any]) -> Any:
    args, kwargs = unflatten(keywords, values)
    return function(*args, **kwargs)
