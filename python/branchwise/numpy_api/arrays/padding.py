"""`pad`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from branchwise.core.operands import check, lift
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import as_tensor, composing, convert, implements, tnp, unsupported
from branchwise.numpy_api.common.parameters import ArrayLike, Size

_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


@implements(np.pad)
def pad(
    array: ArrayLike,
    pad_width: ArrayLike,
    mode: str | Callable[..., object] = "constant",
    **kwargs: ArrayLike | str,
) -> Tensor:
    """Return `np.pad(array, pad_width, mode, **kwargs)`."""
    x = convert.as_array(array)
    if not callable(mode):
        convert.ask_numpy(np.pad, np.zeros(1), 0, mode, **dict.fromkeys(kwargs, 1))  # Checks the names.
    if mode not in _MODES or kwargs.get("reflect_type", "even") != "even":
        raise unsupported(f"this mode of `numpy.pad` (the modes are {', '.join(_MODES)})")
    widths = [[_as_width(width) for width in pair] for pair in _pairs(pad_width, x.ndim)]
    values = _constants(kwargs.get("constant_values", 0), x.ndim)
    for axis, (before, after) in enumerate(widths):
        if mode == "constant":
            first, last = _block(x, axis, before, values[axis][0]), _block(x, axis, after, values[axis][1])
        else:
            size = x.shape[axis]
            message = "can't extend empty axis {} using modes other than 'constant' or 'empty'"
            check((size > 0) | (before + after == 0), ValueError, message, axis)
            first = x[composing.along(axis, _sources(composing.positions(before) - before, size, mode))]
            last = x[composing.along(axis, _sources(composing.positions(after) + size, size, mode))]
        if first.dims[axis] or last.dims[axis]:
            x = tnp.concatenate([first, x, last], axis)
    return x


def _as_width(width: ArrayLike) -> Size:
    if as_tensor(width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    width = convert.as_index(width)
    check(width >= 0, ValueError, "index can't contain negative values")
    return width


def _pairs(nest: ArrayLike, rank: int) -> list[list[ArrayLike]]:
    """Broadcast a nest to one pair per axis. Items that are known while tracing stay so."""
    items: list[ArrayLike] = []

    def numbered(part: ArrayLike) -> ArrayLike:
        part = lift(part)
        if isinstance(part, (list, tuple)) or (isinstance(part, Tensor) and part.ndim):
            return [numbered(item) for item in part]
        items.append(part)
        return len(items) - 1

    table = convert.ask_numpy(np.broadcast_to, numbered(nest), (rank, 2))
    return [[items[position] for position in pair] for pair in table]


def _constants(nest: ArrayLike, rank: int) -> list[list[ArrayLike]]:
    table = as_tensor(nest)
    pairs = _pairs(table if table.ndim else table[()], rank)
    if table.dims in ((), (1,), (2,), (1, 1), (1, 2)):
        return pairs
    # NumPy reads these as Python numbers, which raise where its own scalars would wrap around.
    return [[as_tensor(value).item() for value in pair] for pair in pairs]


def _block(x: Tensor, axis: int, width: Size, value: ArrayLike) -> Tensor:
    block = composing.filled((*x.shape[:axis], width, *x.shape[axis + 1 :]), 0, x.dtype)
    block[...] = value
    return block


def _sources(outside: Tensor, size: Size, mode: str) -> Tensor:
    """Return the positions in an axis from which the positions outside it are filled."""
    if mode == "edge":
        return tnp.minimum(tnp.maximum(outside, 0), size - 1)
    if mode == "wrap":
        return outside % size
    if mode == "symmetric":
        phase = outside % (2 * size)
        return tnp.minimum(phase, 2 * size - 1 - phase)
    period = composing.larger(2 * size - 2, 1)
    phase = outside % period
    return tnp.minimum(phase, period - phase)
