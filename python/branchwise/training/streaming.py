"""A dataset as the data of `fit`, `evaluate` and `predict`. Each element is one batch."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator

from branchwise.base import nests
from branchwise.data import INFINITE, UNKNOWN, Dataset
from branchwise.nn import checks


def refuse_array_options(**options: object) -> None:
    """Raise if an option was given that only arrays can follow."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(
                f"{name} cannot be given with a dataset, whose elements are whole batches: "
                "(x, y) or (x, y, sample_weight)"
            )


def only_for_datasets(option: str, data: str) -> str:
    """Return the message for an option that arrays cannot follow."""
    return (
        f"{option} needs {data} to be a Dataset. Leave it out to use all rows, or pass "
        "`bw.data.Dataset.from_tensor_slices((x, y)).batch(32)`."
    )


def refuse_iterator(data: object, name: str = "x") -> None:
    """Raise if the data are a source of batches, but no dataset."""
    is_indexed = hasattr(data, "__getitem__") or hasattr(data, "__array__") or hasattr(data, "__dlpack__")
    if isinstance(data, Iterable) and not is_indexed:
        raise TypeError(
            f"{name} is a {type(data).__name__}, and neither arrays nor a Dataset. Give a function that "
            "yields the batches, anew for each epoch, to `bw.data.Dataset.from_generator`."
        )


def parts_of(element: object) -> tuple[object, object, object]:
    """Return the inputs, labels and weights of a batch, with `None` for those it lacks."""
    parts = element if isinstance(element, tuple) else (element,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(
            f"a batch is x, (x, y) or (x, y, sample_weight), and not a tuple of {len(parts)}. "
            "Put several inputs in a tuple or dict of their own."
        )
    if any(not getattr(leaf, "ndim", 0) for leaf in nests.flatten(parts)):
        raise ValueError("the dataset's elements must be batches: add `.batch(32)`")
    x, y, sample_weight = (*parts, None, None)[:3]
    return x, y, sample_weight


class Stream:
    """Passes over a dataset. With `steps_per_epoch`, each goes on where the one before stopped.

    An epoch in which the dataset ends is cut short, and the next starts it again.
    """

    def __init__(
        self, dataset: Dataset, prepare: Callable[..., tuple[object, ...]], steps_per_epoch: int | None = None
    ) -> None:
        self._prepare = prepare
        self._dataset = dataset
        self._is_cut = steps_per_epoch is not None
        count = dataset.cardinality()
        if steps_per_epoch is not None:
            count = checks.positive_integer(steps_per_epoch, "steps_per_epoch")
        if count == INFINITE:
            raise ValueError("the dataset is infinite: use `.take(n)`, or give `fit` its steps_per_epoch")
        self.steps = None if count == UNKNOWN else count

        # The first batch builds the model. Its pass is kept, so that no element is made twice.
        iterator = iter(dataset)
        first = list(itertools.islice(iterator, 1))
        if not first:
            raise ValueError("the dataset is empty")
        self.first = parts_of(first[0])
        self._started: Iterator[object] | None = itertools.chain(first, iterator)

    def change(self, function: Callable[..., tuple[object, ...]]) -> None:
        """From now on, hand out `function(x, y, sample_weight)`."""
        prepare = self._prepare
        self._prepare = lambda *parts: function(*prepare(*parts))

    def arguments(self) -> dict[str, object]:
        """Return the arguments with which `evaluate` goes over the same batches."""
        return {"x": self._dataset}

    def __len__(self) -> int:
        return len(self._dataset) if self.steps is None else self.steps

    def __iter__(self) -> Iterator[tuple[object, ...]]:
        seen = 0
        for element in self._next_pass():
            seen += 1
            yield self._prepare(*parts_of(element))
        if not seen:
            raise ValueError("the dataset is empty now: its generator must start anew each time it is called")
        if not self._is_cut:
            self.steps = seen  # The best guess for the next bar.
        elif seen != self.steps:
            warnings.warn(
                f"the dataset ran out after {seen} of the {self.steps} steps_per_epoch, so the epoch ends "
                "early. Add `.repeat()` to it.",
                stacklevel=2,
            )

    def _next_pass(self) -> Iterator[object]:
        iterator = self._started or iter(self._dataset)
        if not self._is_cut:
            self._started = None
            return iterator
        first = list(itertools.islice(iterator, 1))
        if not first:
            iterator = self._started = iter(self._dataset)
        return itertools.islice(itertools.chain(first, iterator), self.steps)
