"""What `functools.lru_cache` does around a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


def memoized(memory: dict[Hashable, Result], key: Hashable, compute: Callable[[], Result]) -> Result:
    """For a key that is known, and a cache that never fills."""
    if key not in memory:
        memory[key] = compute()
    return memory[key]


def recalled(
    function: Callable[..., Result],
    table: Any,
    size: int | None,
    is_typed: bool,
    /,
    *args: object,
    **kwargs: object,
) -> Result:
    """For any key. With a `size`, the table is an `OrderedDict`."""
    types: object = ()
    if is_typed:
        types = tuple(type(value) for value in (*args, *kwargs.values()))
    elif len(args) == 1 and not kwargs:
        types = type(args[0]) is int  # Python keeps a lone 1 apart from 1.0.
    key = args, tuple(kwargs.items()), types
    if key not in table:
        answer = function(*args, **kwargs)
        if size is not None and key not in table and len(table) == size:
            table.popitem(last=False)
        table[key] = answer
    elif size is not None:
        table.move_to_end(key)
    result: Result = table[key]
    return result
