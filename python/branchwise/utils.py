"""Keras's helpers that put data in the shape that a model takes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike

from branchwise.data import Dataset
from branchwise.nn import checks
from branchwise.nn.types import Array

__all__ = ["pad_sequences", "timeseries_dataset_from_array", "to_categorical"]

_SIDES = dict.fromkeys(("pre", "post"))


def to_categorical(x: ArrayLike, num_classes: int | None = None) -> Array:
    """Return one-hot rows for the numbers of classes, in a new last axis or in place of one of size 1."""
    labels = np.asarray(x)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    count = (
        int(labels.max()) + 1 if num_classes is None else checks.positive_integer(num_classes, "num_classes")
    )
    classes = checks.as_indices(labels, count, "labels", ValueError)
    rows: Array = (np.asarray(classes)[..., None] == np.arange(count)).astype(np.float64)
    return rows


def pad_sequences(
    sequences: Sequence[ArrayLike],
    maxlen: int | None = None,
    dtype: DTypeLike = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: object = 0.0,
) -> Array:
    """Stack sequences, filled or cut to `maxlen` or the longest, at the start (`"pre"`) or end (`"post"`)."""
    checks.look_up(padding, _SIDES, "padding")
    checks.look_up(truncating, _SIDES, "truncating")
    rows = [np.asarray(sequence) for sequence in sequences]
    if not all(row.ndim for row in rows):
        raise ValueError("pad_sequences takes a list of sequences")
    length = max(map(len, rows), default=0) if maxlen is None else checks.positive_integer(maxlen, "maxlen")
    step_shape = next((row.shape[1:] for row in rows if len(row)), ())
    padded = np.full((len(rows), length, *step_shape), value, dtype)
    for target, row in zip(padded, rows, strict=True):
        if len(row):
            checks.require_shape(row.shape[1:], step_shape, "each step of a sequence")
            kept = row[-length:] if truncating == "pre" else row[:length]
            start = length - len(kept) if padding == "pre" else 0
            target[start : start + len(kept)] = kept
    return padded


def timeseries_dataset_from_array(
    data: ArrayLike,
    targets: ArrayLike | None,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
) -> Dataset:
    """Return batches of sliding windows of `data`, each with the item of `targets` at which it starts.

    A window has `sequence_length` steps, `sampling_rate` apart, and one starts every `sequence_stride` steps.
    """
    series = np.array(data)
    start, end = start_index or 0, len(series) if end_index is None else end_index
    if not 0 <= start < end <= len(series):
        raise ValueError(f"start_index and end_index must select some of the {len(series)} steps")
    rate = checks.positive_integer(sampling_rate, "sampling_rate")
    span = (checks.positive_integer(sequence_length, "sequence_length") - 1) * rate + 1
    if span > end - start:
        raise ValueError(f"a window spans {span} steps, and there are only {end - start}")
    windows = np.moveaxis(sliding_window_view(series[start:end], span, axis=0), -1, 1)[:, ::rate]
    labels = None if targets is None else np.asarray(targets)[start:]
    count = len(windows) if labels is None else min(len(windows), len(labels))
    starts = slice(0, count, checks.positive_integer(sequence_stride, "sequence_stride"))
    windows, labels = windows[starts], None if labels is None else labels[starts].copy()

    positions = Dataset.range(len(windows))
    if shuffle:
        positions = positions.shuffle(max(len(windows), 1), seed)
    if batch_size is not None:
        positions = positions.batch(batch_size)
    return positions.map(lambda at: windows[at] if labels is None else (windows[at], labels[at]))
