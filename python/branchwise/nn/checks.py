"""Checks that layers and losses make on their inputs. In a graph they are `check` ops, and not branches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise import numpy_api
from branchwise.base import messages
from branchwise.base.specs import TensorSpec
from branchwise.core import operands
from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import feeds
from branchwise.nn.types import Array, PartialShape
from branchwise.trace.interpreter import numpy_calls
from branchwise.trace.state.tracer import running

Item = TypeVar("Item")
Indices = TypeVar("Indices", Array, Tensor)


@trace_aware
def require(ok: object, kind: type[Exception], message: str | Callable[..., str], *values: object) -> None:
    """Raise `kind(message.format(*values))` unless `ok`. `message` may also be a function of the values."""
    if running.trace is not None:
        operands.check(ok, kind, message, *values)
    elif not ok:
        raise kind(message.format(*values) if isinstance(message, str) else message(*values))


@trace_aware
def require_shape(shape: PartialShape, expected: PartialShape, what: str) -> None:
    """Raise a `ValueError` unless the shapes are equal. `None` is any size."""
    message = "{} must have the shape {}, not {}"
    require(len(shape) == len(expected), ValueError, message, what, expected, shape)
    for size, wanted in zip(shape, expected, strict=True):
        if wanted is not None:
            require(size == wanted, ValueError, message, what, expected, shape)


@trace_aware
def as_indices(value: ArrayLike, count: int, what: str, kind: type[Exception]) -> Array:
    """Return whole numbers of any dtype as integers. One outside `[0, count)` raises `kind`."""
    if running.trace is None:
        return _as_indices(np.asarray(value), count, what, kind)
    indices: Array = numpy_calls.call(
        running.trace, None, lambda x: _as_indices(numpy_api.as_tensor(x), count, what, kind), (value,), {}
    )
    return indices


def _as_indices(x: Indices, count: int, what: str, kind: type[Exception]) -> Indices:
    if x.dtype.kind not in "iu":
        x = feeds.feed(TensorSpec((None,) * x.ndim, np.int64), x, what)
    require(((x >= 0) & (x < count)).all(), kind, messages.outside_range, x, count, what)
    return x


def positive_integer(value: object, name: str) -> int:
    """Return an argument that counts something."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return operator.index(value)


def fraction(value: object, name: str) -> float:
    """Return an argument that lies from 0 to below 1."""
    if not isinstance(value, (int, float, np.number)) or not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}")
    return float(value)


def look_up(name: object, table: Mapping[str, Item], what: str) -> Item:
    """Return what an argument names."""
    if not isinstance(name, str) or name not in table:
        raise ValueError(f"unknown {what} {name!r}: the names are {', '.join(table)}")
    return table[name]
