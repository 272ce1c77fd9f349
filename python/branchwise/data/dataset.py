"""`Dataset`. Each step pairs a way to make its elements with the rule for its count."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from branchwise.base import locations, nests
from branchwise.data import elements, extents, streams
from branchwise.data.extents import INFINITE, UNKNOWN, Extent
from branchwise.display import page
from branchwise.nn import seeds
from branchwise.nn.types import Nest

AUTOTUNE = -1
_ELEMENTS_AHEAD = 2  # For `AUTOTUNE`. One hides the making of the next, and one more evens it out.


def _integer(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def _require_function(function: object, step: str) -> None:
    if not callable(function):
        raise TypeError(f"{step} takes a function, not {function!r:.60}")


def _require_dataset(value: object, what: str) -> Dataset:
    if not isinstance(value, Dataset):
        raise TypeError(f"{what} must be a Dataset, not {value!r:.60}")
    return value


def _describe(step: str, function: object) -> str:
    code = getattr(function, "__code__", None)
    if code is None:
        return f"`{step}`"
    source = locations.source_name(code.co_filename)
    return f"`{step}` with {code.co_name} ({source}, line {code.co_firstlineno})"


def _window_of(leaves: Sequence[object], _path: str) -> Dataset:
    return Dataset(
        lambda: (elements.as_element(leaf, "window") for leaf in leaves), lambda: Extent(len(leaves))
    )


class Dataset(elements.Stream):
    """A lazy sequence that can be read again and again, and knows its length wherever that can be known.

    Make one with a static method. Elements are arrays and strings, in tuples and dicts. A tuple is unpacked
    into the arguments of a step's function.
    """

    def __init__(self, read: Callable[[], Iterable[object]], measure: Callable[[], Extent]) -> None:
        self._read = read
        self._measure = measure

    def __iter__(self) -> Iterator[Any]:
        yield from self._read()

    def as_numpy_iterator(self) -> Iterator[Any]:
        """Return `iter(self)`, whose elements are NumPy's already."""
        return iter(self)

    def cardinality(self) -> int:
        """Return the number of elements, `INFINITE` or `UNKNOWN`. No step's function is called."""
        return self._measure().count

    def __len__(self) -> int:
        extent = self._measure()
        if extent.count == INFINITE:
            raise TypeError("this dataset is infinite, so it has no len(). Cut it short with `.take(n)`.")
        if extent.count == UNKNOWN:
            raise TypeError(
                f"the length of this dataset is unknown: {extent.lost_by} lost the count. If you know it, "
                "add `.assert_cardinality(n)` after that step; `sum(1 for _ in dataset)` finds it."
            )
        return extent.count

    def _count_text(self) -> str:
        extent = self._measure()
        if extent.count == UNKNOWN:
            return f"an unknown number of elements: {extent.lost_by} lost the count"
        return (
            "infinitely many elements"
            if extent.count == INFINITE
            else f"{extent.count:,} element{'s' * (extent.count != 1)}"
        )

    def __repr__(self) -> str:
        return f"<Dataset of {self._count_text()}>"

    def _repr_html_(self) -> str:
        # No element is shown: reading one would run the user's functions, and move a shuffle on.
        return page.framed("Dataset", f"<div>{page.text(self._count_text())}</div>")

    def __bool__(self) -> bool:
        return True  # Without this, `if dataset:` would ask for the length.

    @staticmethod
    def from_tensor_slices(tensors: object) -> Dataset:
        """The rows of an array, or of all arrays in tuples and dicts together, as they are now.

        Memory maps and read-only arrays are not copied.
        """
        columns = elements.as_columns(tensors)
        count, *shape = elements.leading_shape(columns, "from_tensor_slices")
        return Dataset(
            lambda: elements.rows(columns, "from_tensor_slices"), lambda: extents.uniform(count, tuple(shape))
        )

    @staticmethod
    def range(*args: int) -> Dataset:
        """The numbers of Python's `range`, as int64."""
        numbers = builtins.range(*args)
        return Dataset(lambda: map(np.int64, numbers), lambda: Extent(len(numbers)))

    @staticmethod
    def from_generator(fn: Callable[[], Iterable[object]], length: int | None = None) -> Dataset:
        """What `fn()` yields. It is called for each pass, and each pass is checked against `length`."""
        _require_function(fn, "from_generator, so that it can start again for each pass,")

        def read() -> Iterator[object]:
            for value in fn():
                yield elements.as_element(value, "the generator")

        if length is None:
            step = f"{_describe('from_generator', fn)}, which was given no `length=`,"
            return Dataset(read, lambda: extents.lost(step))
        count = _integer(length, "length", INFINITE)
        return Dataset(lambda: streams.counted(read(), count, "from_generator"), lambda: Extent(count))

    @staticmethod
    def from_sequence(sequence: Any) -> Dataset:
        """The items of anything with `__len__` and `__getitem__`, like a Hugging Face or PyTorch dataset.

        A pandas object is read by position, whatever its index. A row of a DataFrame is a dict.
        """
        if not hasattr(sequence, "__len__") or not hasattr(sequence, "__getitem__"):
            raise TypeError(
                f"from_sequence needs `__len__` and `__getitem__`, and a {type(sequence).__name__} lacks "
                "one. Use from_generator."
            )
        if isinstance(sequence, Mapping):
            raise TypeError(
                "from_sequence takes no dict: choose a split, or use from_tensor_slices for columns"
            )

        def read() -> Iterator[object]:
            item_at = elements.by_position(sequence)
            for index in builtins.range(len(sequence)):
                yield elements.as_element(item_at(index), f"item {index} of the sequence")

        return Dataset(read, lambda: Extent(len(sequence)))

    @staticmethod
    def zip(*datasets: Nest[Dataset]) -> Dataset:
        """One element of each dataset, until the shortest ends. They may be given as a tuple or a dict."""
        nest = datasets[0] if len(datasets) == 1 else datasets
        nest = tuple(nest) if isinstance(nest, list) else nest
        members = [_require_dataset(member, "each argument of zip") for member in nests.flatten(nest)]
        if not members:
            raise ValueError("zip needs at least one dataset")
        return Dataset(
            lambda: streams.zipped(nest), lambda: extents.zipped([member._measure() for member in members])
        )

    def map(self, map_func: Callable[..., object], num_parallel_calls: int | None = None) -> Dataset:
        """Replace each element by the function's result. A list that it returns is taken for a tuple.

        `num_parallel_calls` threads share the calls, and the order is kept. `AUTOTUNE` uses none.
        """
        _require_function(map_func, "map")
        is_chosen = num_parallel_calls not in (None, AUTOTUNE)
        threads = _integer(num_parallel_calls, "num_parallel_calls", 1) if is_chosen else 1
        step = _describe("map", map_func)

        def expand(element: object) -> list[object]:
            result = elements.call(map_func, element)
            return [elements.as_element(tuple(result) if isinstance(result, list) else result, step)]

        if threads == 1:
            return self._expanded(expand, extents.mapped)
        return Dataset(
            lambda: streams.mapped_on_threads(self, lambda element: expand(element)[0], threads),
            lambda: extents.mapped(self._measure()),
        )

    def filter(self, predicate: Callable[..., object]) -> Dataset:
        """Keep the elements for which the function is true. This loses the count."""
        _require_function(predicate, "filter")
        return self._expanded(
            lambda element: [element] if elements.call(predicate, element) else [],
            lambda source: extents.thinned(source, _describe("filter", predicate)),
        )

    def flat_map(self, map_func: Callable[..., Dataset]) -> Dataset:
        """Replace each element by all of the dataset that the function returns. This loses the count."""
        _require_function(map_func, "flat_map")
        return self._expanded(
            lambda element: _require_dataset(elements.call(map_func, element), "the result in flat_map"),
            lambda source: extents.thinned(source, _describe("flat_map", map_func)),
        )

    def _expanded(
        self, expand: Callable[[object], Iterable[object]], rule: Callable[[Extent], Extent]
    ) -> Dataset:
        def read() -> Iterator[object]:
            for element in self:
                yield from expand(element)

        return Dataset(read, lambda: rule(self._measure()))

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Stack consecutive elements. Strings become arrays of objects."""
        size = _integer(batch_size, "batch_size", 1)

        def read() -> Iterator[object]:
            for group in streams.groups(self, size, drop_remainder):
                yield elements.combine(elements.stack, group)

        return Dataset(read, lambda: extents.batched(self._measure(), size, drop_remainder))

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: object = None,
        padding_values: object = None,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Stack consecutive elements, padded to the longest with zeros or empty strings.

        `padded_shapes` and `padding_values` have the structure of an element, or are one value for all its
        arrays. A size of `None` is the batch's largest.
        """
        size = _integer(batch_size, "batch_size", 1)

        def read() -> Iterator[object]:
            for group in streams.groups(self, size, drop_remainder):
                yield elements.combine(elements.pad, group, padded_shapes, padding_values)

        return Dataset(read, lambda: extents.batched(extents.mapped(self._measure()), size, drop_remainder))

    def unbatch(self) -> Dataset:
        """Split each element into its rows. The count is kept unless the sizes are a function's to decide."""
        return self._expanded(lambda element: elements.rows(element, "unbatch"), extents.unbatched)

    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False
    ) -> Dataset:
        """Make windows of `size` elements that are `stride` apart. One starts every `shift` elements.

        That is `size` by default. A window is a dataset, or for tuples and dicts one for each array.
        """
        size, stride = _integer(size, "size", 1), _integer(stride, "stride", 1)
        step = size if shift is None else _integer(shift, "shift", 1)
        span = (size - 1) * stride + 1

        def read() -> Iterator[object]:
            for run in streams.runs(self, span, step, drop_remainder):
                yield elements.combine(_window_of, run[::stride])

        skipped = span - 1 if drop_remainder else 0
        return Dataset(read, lambda: extents.mapped(extents.strided(self._measure(), skipped, step)))

    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> Dataset:
        """Draw each element from a buffer of the next ones. One as large as the dataset shuffles it fully."""
        size = _integer(buffer_size, "buffer_size", 1)
        if seed is not None:
            _integer(seed, "seed", 0)
        passes = itertools.count()

        def draw() -> np.random.SeedSequence:
            if seed is None:  # Drawn this late, it is the same on all ranks of a distributed `fit`.
                return np.random.SeedSequence(int(seeds.generator().integers(2**63)))
            return np.random.SeedSequence([seed, next(passes)])

        next_seed = draw if reshuffle_each_iteration else functools.cache(draw)
        return Dataset(
            lambda: streams.shuffled(self, size, np.random.default_rng(next_seed())),
            lambda: extents.shuffled(self._measure(), size),
        )

    def repeat(self, count: int | None = None) -> Dataset:
        """Read the dataset `count` times, or for ever."""
        times = INFINITE if count is None else _integer(count, "count", INFINITE)
        return Dataset(
            lambda: streams.repeated(self, times), lambda: extents.repeated(self._measure(), times)
        )

    def take(self, count: int) -> Dataset:
        """Keep the first `count` elements, or all for -1."""
        number = _integer(count, "count", -1)
        if number == -1:
            return self
        return Dataset(
            lambda: streams.sliced(self, 0, number), lambda: extents.taken(self._measure(), number)
        )

    def skip(self, count: int) -> Dataset:
        """Drop the first `count` elements, or all for -1."""
        number = _integer(count, "count", -1)
        return self.take(0) if number == -1 else self._strided(number, 1)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Keep every `num_shards`th element, from the one at `index`."""
        step, start = _integer(num_shards, "num_shards", 1), _integer(index, "index", 0)
        if start >= step:
            raise ValueError(f"index must be below num_shards, which is {step}, not {start}")
        return self._strided(start, step)

    def _strided(self, start: int, step: int) -> Dataset:
        return Dataset(
            lambda: streams.sliced(self, start, None, step),
            lambda: extents.strided(self._measure(), start, step),
        )

    def concatenate(self, dataset: Dataset) -> Dataset:
        """Follow these elements with another dataset's."""
        _require_dataset(dataset, "the argument of concatenate")
        return Dataset(
            lambda: (element for part in (self, dataset) for element in part),
            lambda: extents.concatenated(self._measure(), dataset._measure()),
        )

    def cache(self) -> Dataset:
        """Keep the first complete pass in memory, and serve later passes from it. The count is then known."""
        kept: tuple[list[object], Extent] | None = None

        def read() -> Iterator[object]:
            nonlocal kept
            if kept is not None:
                yield from (elements.as_element(element, "cache") for element in kept[0])
                return
            seen = []
            for element in self:
                seen.append(elements.as_element(element, "cache"))
                yield element
            kept = kept or (seen, self._measure().with_count(len(seen)))

        return Dataset(read, lambda: self._measure() if kept is None else kept[1])

    def prefetch(self, buffer_size: int) -> Dataset:
        """Make up to `buffer_size` elements ahead (2 for `AUTOTUNE`), on a thread that ends with the pass."""
        size = _integer(buffer_size, "buffer_size", AUTOTUNE)
        size = _ELEMENTS_AHEAD if size == AUTOTUNE else size
        return Dataset(lambda: streams.prefetched(self, size), self._measure) if size else self

    def assert_cardinality(self, expected_cardinality: int) -> Dataset:
        """Promise the count. If it is wrong, reading raises a `ValueError` with both counts."""
        expected = _integer(expected_cardinality, "expected_cardinality", INFINITE)

        def measure() -> Extent:
            return extents.asserted(self._measure(), expected)

        return Dataset(lambda: streams.counted(self, measure().count, "assert_cardinality"), measure)
