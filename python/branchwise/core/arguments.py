"""A call's arguments, also as one flat sequence: the positional values, then those of the keywords."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias, TypeVar

Args: TypeAlias = tuple[object, ...]
Kwargs: TypeAlias = dict[str, object]

T = TypeVar("T")


def unflatten(keywords: Collection[str], values: Sequence[T]) -> tuple[tuple[T, ...], dict[str, T]]:
    count = len(values) - len(keywords)
    return tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))


def call_flat(function: Callable[..., T], keywords: Collection[str], values: Sequence[object]) -> T:
    args, kwargs = unflatten(keywords, values)
    return function(*args, **kwargs)
