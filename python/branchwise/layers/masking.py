"""Which steps of an array count. While a layer is called, the array that a layer returned carries its mask.

The mask belongs to that very object, so the result of any NumPy function has none.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base import nests
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor
from branchwise.nn.types import Array
from branchwise.trace.state.tracer import Tracer, running


class _Unknown:
    """The mask of a tensor that may be a masked one: after a branch, a loop or the border of a graph."""


UNKNOWN = _Unknown()

Mask: TypeAlias = Array | _Unknown | None
Table = dict[int, tuple[ArrayLike, Mask]]  # An array and its mask, by the array's id.


class _Open(threading.local):
    """The masks of the outermost call on this thread: a table for plain arrays, and one for each trace."""

    tables: dict[Tracer | None, Table] | None = None


_open = _Open()


@contextlib.contextmanager
def scope(*, isolated: bool = False) -> Iterator[bool]:
    """Let arrays carry masks. Yield whether they will still do so afterwards."""
    outer = _open.tables
    if outer is not None and not isolated:
        yield True
        return
    _open.tables = {}
    try:
        yield False
    finally:
        _open.tables = outer


def any_attached() -> bool:
    """Whether any array carries a mask now."""
    return bool(_open.tables)


@trace_aware
def attach(nest: object, masks: object) -> None:
    """Give masks to the leaves that have no known one. A single mask belongs to the first."""
    if _open.tables is None or masks is None:
        return
    for leaf, mask in zip(nests.flatten(nest), nests.flatten(masks), strict=False):
        if leaf is not None and mask is not None:
            table = _open.tables.setdefault(running.trace, {})
            if id(leaf) not in table or table[id(leaf)][1] is UNKNOWN:
                table[id(leaf)] = (leaf, mask)


def settle(nest: object) -> None:
    """Note that the leaves whose masks are unknown have none."""
    for leaf in nests.flatten(nest):
        if _open.tables and _look_up(leaf) is UNKNOWN:
            _open.tables.setdefault(running.trace, {})[id(leaf)] = (leaf, None)


def _look_up(leaf: object) -> Mask:
    if not _open.tables:
        return None
    trace = running.trace
    table = _open.tables.get(trace, {})
    if id(leaf) in table:
        return table[id(leaf)][1]
    if type(leaf) is Choice:
        return UNKNOWN if any(_look_up(option) is not None for _, option in leaf.options) else None
    if trace is None or not isinstance(leaf, Tensor) or leaf.storage is None:
        return None
    # A masked array that was passed to the graph has become another object, and so has one that met a join.
    for array, mask in _open.tables.get(None, {}).values():
        if mask is not None and _may_match(leaf.dims, np.shape(array)):
            return UNKNOWN
    sources = {life for life, _ in trace.aliasing.ancestry(leaf.storage.life)} - {leaf.storage.life}
    for tensor, mask in table.values():
        if mask is None or not isinstance(tensor, Tensor):
            continue
        if tensor.storage and tensor.storage.life in sources and _may_match(leaf.dims, tensor.dims):
            return UNKNOWN
    return None


def _may_match(dims: Sequence[int], others: Sequence[int]) -> bool:
    """Whether two shapes may be equal. A negative size is one that is not fixed."""
    pairs = zip(dims, others, strict=False)
    return len(dims) == len(others) and all(size == other or min(size, other) < 0 for size, other in pairs)


@trace_aware
def masks_of(nest: object) -> object:
    """Return a nest of masks like this one, or `None` if it would hold none. A mask may be `UNKNOWN`."""
    if not _open.tables:
        return None
    if not isinstance(nest, (tuple, list, dict)):
        return _look_up(nest)
    masks = [masks_of(item) for item in (nest.values() if isinstance(nest, dict) else nest)]
    if all(mask is None for mask in masks):
        return None
    if isinstance(nest, tuple):
        return tuple(masks)
    container = dict(zip(nest, masks, strict=True)) if isinstance(nest, dict) else masks
    if running.trace is not None:
        running.trace.register(container)
    return container


@trace_aware
def mask_of(output: object) -> Array | None:
    """Return the mask of a model's output, for a loss or a metric."""
    mask = _look_up(output)
    if isinstance(mask, _Unknown):
        raise unknown_mask("the model's output", "Define `compute_mask` in the layer that returns it.")
    return mask


def is_unknown(masks: object) -> bool:
    """Whether any of a nest of masks is `UNKNOWN`."""
    return any(mask is UNKNOWN for mask in nests.flatten(masks))


def unknown_mask(what: str, fix: str) -> Exception:
    """Return the error for a mask that is needed, and was lost."""
    problem = f"{what} may have a mask, which does not follow it through a branch, a loop or a `bw.function`."
    return ValueError(f"{problem} {fix}") if running.trace is None else refuse(problem, fix)
