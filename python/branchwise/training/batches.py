"""The data of `fit`, `evaluate` and `predict`: checked as a whole, then handed out in batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from branchwise import _engine, losses
from branchwise.base import nests
from branchwise.base.dtypes import DTYPE_CODES, FLOAT16
from branchwise.base.errors import FeedError
from branchwise.base.specs import TensorSpec
from branchwise.jit import feeds
from branchwise.nn import checks, seeds
from branchwise.nn.types import Array, Nest, PartialShape
from branchwise.training.wiring import Specs, feed_inputs

DEFAULT_SIZE = 32

Arrays: TypeAlias = Nest[Array | None]


def _rectangular(value: object, name: str) -> Array:
    """Return an array. One of objects, as a column of pandas may be, gets the dtype and axes of its items."""
    try:
        array = np.asarray(value)
        return np.array(array.tolist()) if array.dtype.kind == "O" else array
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            f"the rows of {name} differ in length. Pad them, with a tokenizer's `padding=True`, "
            "`bw.utils.pad_sequences` or `Dataset.padded_batch`."
        ) from None


def as_arrays(nest: Any, name: str) -> Arrays:
    """Return a nest of arrays of supported dtypes. Nested lists of numbers are one array."""
    if isinstance(nest, Mapping):
        return {key: as_arrays(item, f"{name}[{key!r}]") for key, item in nest.items()}
    if isinstance(nest, (tuple, list)) and not nests.is_literal(nest):
        return tuple(as_arrays(item, f"{name}[{position}]") for position, item in enumerate(nest))
    if nest is None:
        return None
    if isinstance(nest, np.ndarray) and not _engine.is_plain_array(nest):
        raise TypeError(f"{name} is a {type(nest).__name__}: pass `np.asarray` of it")
    has_only_dlpack = hasattr(nest, "__dlpack__") and not hasattr(nest, "__array__")
    array = np.from_dlpack(nest) if has_only_dlpack else _rectangular(nest, name)
    if array.dtype.kind in "SUT":
        raise FeedError(
            f"{name} holds text, which cannot be cast to numbers. Tokenize texts, and number the classes."
        )
    dtype = array.dtype.newbyteorder("=")
    if dtype not in DTYPE_CODES or dtype == FLOAT16 or dtype.kind == "c":  # Nothing trains in these.
        array = feeds.feed(TensorSpec((None,) * array.ndim, np.float32), array, name)
    if not array.ndim:
        raise ValueError(f"{name} must be an array with one row for each sample, not {nest!r}")
    return array


def _converted(leaf: object) -> object:
    """Return the object of another array library, such as pandas or PyTorch, as an array."""
    if isinstance(leaf, Mapping):  # Such as what a tokenizer returns.
        return {key: _converted(item) for key, item in leaf.items()}
    is_foreign = hasattr(leaf, "__array__") and not isinstance(leaf, (np.ndarray, np.generic))
    has_objects = type(leaf) is np.ndarray and leaf.dtype.kind == "O"
    return _rectangular(leaf, "x") if is_foreign or has_objects else leaf


def as_inputs(specs: Specs, x: object) -> Arrays:
    """Return a model's inputs as arrays, cast to its declared inputs if it has any."""
    if specs is None:
        return as_arrays(x, "x")
    if not nests.is_literal(x):
        x = nests.map_leaves(_converted, x)
    any_batch = nests.map_leaves(
        lambda spec: TensorSpec((None, *spec.shape[1:]), spec.dtype, spec.name), specs
    )
    fed: Arrays = nests.pack(specs, feed_inputs(any_batch, x))
    return fed


def count_rows(batch: object) -> int:
    """Return how many samples a batch has."""
    return len(next(array for array in nests.flatten(batch) if array is not None))


def require_rows(inputs: object, outputs: object) -> None:
    """Raise if a vector of samples was taken for one sample's features, as `Dense` would take it."""
    if isinstance(inputs, np.ndarray) and inputs.ndim == 1 and isinstance(outputs, np.ndarray):
        message = "the model made {} rows of a vector of {} samples. For one feature each, pass `x[:, None]`."
        rows = len(np.atleast_1d(outputs))
        checks.require(outputs.ndim != 1 or rows == len(inputs), ValueError, message, rows, len(inputs))


def require_finite(weights: object, name: str) -> None:
    """Raise if a nest of weights has a NaN or an infinity, of which one step would spoil the whole model."""
    for part in nests.flatten(weights):
        values = np.asarray(part)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            first = tuple(map(int, np.argwhere(~np.isfinite(values))[0]))
            raise ValueError(
                f"{name} must be finite, but has {values[first]}" + f" at {list(first)}" * bool(first)
            )


def require_classes(table: Mapping[int, float], loss: object, shape: PartialShape) -> None:
    """Raise if `class_weight` has a key that is no class of a crossentropy on outputs of this shape."""
    kinds = (losses.BinaryCrossentropy, losses.CategoricalCrossentropy, losses.SparseCategoricalCrossentropy)
    if not isinstance(loss, kinds) or (width := shape[-1] if len(shape) > 1 else 1) is None:
        return
    count, ignored = max(width, 2), getattr(loss, "ignore_class", None)
    if strays := [label for label in table if not 0 <= label < count and label != ignored]:
        raise ValueError(f"class_weight has the class {strays[0]}, but the model's are 0 to {count - 1}")


def checked_class_weights(class_weight: Mapping[Any, float]) -> dict[int, float]:
    """Return a `class_weight` argument with plain numbers. Its keys may have been read from JSON."""
    try:
        table = {int(label): float(weight) for label, weight in class_weight.items()}
        is_valid = all(float(label) in table for label, _ in class_weight.items())
    except (AttributeError, TypeError, ValueError):
        is_valid = False
    if not is_valid or not all(map(math.isfinite, table.values())):
        raise ValueError(f"class_weight must map whole numbers to finite ones, unlike {class_weight!r:.80}")
    return table


def weights_of_classes(labels: Array, table: Mapping[int, float], is_sparse: bool) -> Array:
    """Return the weight of each label's class. Unless they are sparse, labels may be one-hot."""
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    elif labels.ndim > 1 and not is_sparse:
        labels = labels.argmax(axis=-1)
    classes, places = np.unique(np.round(labels) if labels.dtype.kind == "f" else labels, return_inverse=True)
    weights = np.array([table.get(label, 1.0) for label in classes.tolist()])
    return weights[places].reshape(labels.shape)


class Batches:
    """Arrays with one row for each sample. Each pass over it yields their parts: `(x, y, sample_weight)`."""

    def __init__(self, parts: tuple[Arrays, ...], size: int | None, *, shuffle: bool = False) -> None:
        self.parts = parts
        self._size = DEFAULT_SIZE if size is None else checks.positive_integer(size, "batch_size")
        self._shuffle = shuffle
        lengths = [
            (name, len(array))
            for name, part in zip(("x", "y", "sample_weight"), parts, strict=False)
            for array in nests.flatten(part)
            if array is not None
        ]
        if not lengths or lengths[0][0] != "x":
            raise ValueError("x holds no array")
        if len({length for _, length in lengths}) > 1:
            listing = ", ".join(f"{name} has {length}" for name, length in lengths)
            raise ValueError(f"all arrays must have the same number of samples, but {listing}")
        self.samples = lengths[0][1]
        self.steps = max(math.ceil(self.samples / self._size), 1)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[Arrays, ...]]:
        order = seeds.generator().permutation(self.samples) if self._shuffle else None
        for start in range(0, len(self) * self._size, self._size):
            rows = slice(start, start + self._size)
            yield self.rows(rows if order is None else order[rows])

    def change(self, function: Callable[..., tuple[Arrays, ...]]) -> None:
        """From now on, hand out `function(x, y, sample_weight)`. It must treat each sample by itself."""
        self.parts = function(*self.parts)

    def rows(self, rows: slice | Array) -> tuple[Arrays, ...]:
        """Return the parts of these samples."""
        return tuple(nests.map_leaves(lambda array: None if array is None else array[rows], self.parts))

    def arguments(self) -> dict[str, object]:
        """Return the arguments with which `evaluate` goes over the same batches."""
        return dict(zip(("x", "y", "sample_weight"), self.parts, strict=True)) | {"batch_size": self._size}

    def input_specs(self) -> object:
        """Return the specs of the first batch's inputs."""
        return nests.map_leaves(
            lambda array: None if array is None else TensorSpec(array.shape, array.dtype),
            self.rows(slice(self._size))[0],
        )
