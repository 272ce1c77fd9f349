"""The attributes of the ops that take the items of a basic index, as in `csrc/ops/index_items.h`."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

INTEGER, NEW_AXIS, WHOLE_AXIS = 0, 1, 2

# A slice adds a bit for each bound that it has. Those bounds are operands of the op, in this order.
SLICE = 8
HAS_START, HAS_STOP, HAS_STEP = 1, 2, 4
_BOUNDS = (HAS_START, HAS_STOP, HAS_STEP)

START_TO_STOP = SLICE + HAS_START + HAS_STOP


def slice_item(bounds: Sequence[object]) -> int:
    """Return the item for a slice with this start, stop and step, of which any may be `None`."""
    return SLICE + sum(bit for bit, bound in zip(_BOUNDS, bounds, strict=True) if bound is not None)


def take_bounds(item: int, operands: Iterator[T]) -> list[T | None]:
    """Take an item's start, stop and step from the operands. Only a slice has any."""
    return [next(operands) if item >= SLICE and item & bit else None for bit in _BOUNDS]
