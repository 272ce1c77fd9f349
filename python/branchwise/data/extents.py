"""What is known about a dataset without reading it, and how each step changes that."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

INFINITE = -1
UNKNOWN = -2

# How many elements have each shape. Only leading sizes that all arrays of an element share are listed.
Census = Counter[tuple[int, ...]]


def _every(shape: tuple[int, ...]) -> Callable[[range], Census]:
    return lambda positions: +Counter({shape: len(positions)})


@dataclasses.dataclass(frozen=True)
class Extent:
    """A count, and what `unbatch` needs to keep it: the census of the elements at any positions."""

    count: int
    census: Callable[[range], Census] = dataclasses.field(default=_every(()))
    lost_by: str = ""

    @property
    def is_finite(self) -> bool:
        """Whether the count is a number of elements."""
        return self.count >= 0

    def common_shape(self, number: int) -> tuple[int, ...]:
        """Return the shape of the first elements, if they have just one."""
        shapes = list(self.census(range(min(number, self.count) if self.is_finite else number)))
        return shapes[0] if len(shapes) == 1 else ()

    def with_count(self, count: int) -> Extent:
        """Return the extent of the same elements, cut short or counted at last."""
        return Extent(count, self.census)


EMPTY = Extent(0)


def uniform(count: int, shape: tuple[int, ...]) -> Extent:
    """Return the extent of elements that all have these leading sizes."""
    return Extent(count, _every(shape))


def lost(step: str) -> Extent:
    """Return an unknown count."""
    return Extent(UNKNOWN, lost_by=step)


def mapped(source: Extent) -> Extent:
    """A function may return any shape."""
    return Extent(source.count, lost_by=source.lost_by)


def thinned(source: Extent, step: str) -> Extent:
    """After `filter` or `flat_map`, only nothing is still known to be nothing."""
    return EMPTY if source.count == 0 else lost(step)


def batched(source: Extent, size: int, drop_remainder: bool) -> Extent:
    """Only the last batch can be short."""
    if source.count == UNKNOWN:
        return Extent(UNKNOWN, _every((size,) if drop_remainder else ()), source.lost_by)
    full, rest = divmod(source.count, size) if source.is_finite else (INFINITE, 0)

    def census(positions: range) -> Census:
        inner = source.common_shape(positions.stop * size)
        short = int(rest > 0 and full in positions)
        return +Counter({(size, *inner): len(positions) - short, (rest, *inner): short})

    return Extent(full + (rest > 0 and not drop_remainder), census)


def unbatched(source: Extent) -> Extent:
    """Add up the leading sizes."""
    if source.count == UNKNOWN:
        return mapped(source)
    if source.count == INFINITE:
        return Extent(INFINITE)
    census = source.census(range(source.count))
    if () in census:
        return lost("`unbatch`, of batches whose sizes only reading them can tell,")
    inner = {shape[1:] for shape in census}
    count = sum(shape[0] * number for shape, number in census.items())
    return uniform(count, inner.pop() if len(inner) == 1 else ())


def shuffled(source: Extent, buffer_size: int) -> Extent:
    """Any element that has entered the buffer may come next."""

    def census(positions: range) -> Census:
        if len(positions) == source.count:
            return source.census(positions)
        return _every(source.common_shape(positions.stop + buffer_size))(positions)

    return dataclasses.replace(source, census=census)


def _within(positions: range, start: int, stop: int) -> range:
    """Return the positions from `start` to `stop`, counted from `start`."""
    before = len(range(positions.start, start, positions.step))
    inside = positions[before : len(range(positions.start, stop, positions.step))]
    return range(inside.start - start, min(inside.stop, stop) - start, inside.step)


def repeated(source: Extent, times: int) -> Extent:
    """An unknown count stays unknown even for ever, since it may be zero."""
    if times == 0 or source.count == 0:
        return EMPTY
    if not source.is_finite:
        return source
    period = source.count

    def census(positions: range) -> Census:
        whole = source.census(range(period))
        if len(whole) == 1:
            return _every(next(iter(whole)))(positions)
        total: Census = Counter()
        for start in range(positions.start // period * period, positions.stop, period):
            total += source.census(_within(positions, start, start + period))
        return total

    return Extent(INFINITE if times == INFINITE else period * times, census)


def taken(source: Extent, number: int) -> Extent:
    """Keep the first elements."""
    if number == 0:
        return EMPTY
    if source.count == UNKNOWN:
        return source
    return source.with_count(min(number, source.count) if source.is_finite else number)


def strided(source: Extent, start: int, step: int) -> Extent:
    """Keep `elements[start::step]`, as `skip` and `shard` do."""

    def census(positions: range) -> Census:
        first, stop = start + positions.start * step, start + positions.stop * step
        return source.census(range(first, stop, positions.step * step))

    count = len(range(start, source.count, step)) if source.is_finite else source.count
    return Extent(count, census, source.lost_by)


def concatenated(first: Extent, second: Extent) -> Extent:
    """Whatever comes before or after an endless dataset, the whole is endless."""
    if first.count == INFINITE:
        return first
    if first.count == UNKNOWN:
        return Extent(INFINITE) if second.count == INFINITE else mapped(first)

    def census(positions: range) -> Census:
        early = _within(positions, 0, first.count)
        return first.census(early) + second.census(_within(positions, first.count, positions.stop))

    return Extent(first.count + second.count if second.is_finite else second.count, census, second.lost_by)


def zipped(sources: Sequence[Extent]) -> Extent:
    """The shortest decides."""
    if any(source.count == 0 for source in sources):
        return EMPTY
    for source in sources:
        if source.count == UNKNOWN:
            return mapped(source)

    def census(positions: range) -> Census:
        # `unbatch` demands equal leading sizes, so one member that knows its own speaks for all.
        sizes = min((source.census(positions) for source in sources), key=lambda found: found[()])
        return sum((Counter({shape[:1]: number}) for shape, number in sizes.items()), Counter())

    return Extent(min((source.count for source in sources if source.is_finite), default=INFINITE), census)


def mismatch(claim: str, expected: int, found: int | str) -> ValueError:
    """Return the error for a count that was promised and is not true."""
    promised, true = ("infinitely many" if count == INFINITE else count for count in (expected, found))
    return ValueError(f"{claim} promised {promised} elements, but the dataset has {true}")


def asserted(source: Extent, expected: int) -> Extent:
    """A promise cannot overrule a count that is known."""
    if source.count not in (UNKNOWN, expected):
        raise mismatch("assert_cardinality", expected, source.count)
    return source.with_count(expected)
