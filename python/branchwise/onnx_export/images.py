"""Convolution and pooling.

ONNX's own ops take channels first, and runtimes have them only for float32 and for kernels of a fixed shape.
Any other convolution gathers its windows, and multiplies them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from branchwise.onnx_export.basics import (
    clip,
    expanded,
    iota,
    is_nan,
    product,
    reshaped,
    shape_of,
    sizes_of,
    transposed,
    unsqueezed,
    where,
    zeros,
)
from branchwise.onnx_export.table import converts
from branchwise.onnx_export.writer import INT64, Term


def _halves(attrs: list[int]) -> tuple[list[int], list[int]]:
    return attrs[: len(attrs) // 2], attrs[len(attrs) // 2 :]


def _channels_first(x: Term, rank: int) -> Term:
    return transposed(x, [0, rank - 1, *range(1, rank - 1)])


def _channels_last(x: Term, rank: int) -> Term:
    return transposed(x, [0, *range(2, rank), 1])


def _filters_first(kernel: Term) -> Term:
    return transposed(kernel, [kernel.rank - 1, kernel.rank - 2, *range(kernel.rank - 2)])


def _margins(
    x: Term, before: Sequence[Term], counts: Sequence[Term], reaches: Sequence[int], strides: list[int]
) -> list[Term]:
    """Return the padding before each spatial axis, and then after each. It is negative for what is unused."""
    axes = zip(sizes_of(x)[1:-1], before, counts, reaches, strides, strict=True)
    return [
        *before,
        *((count - 1) * stride + reach - start - size for size, start, count, reach, stride in axes),
    ]


def _padded(x: Term, margins: Sequence[Term], fill: float = 0) -> Term:
    """`x` has its channels first."""
    half = len(margins) // 2
    return x.apply("Pad", x.writer.vector([0, 0, *margins[:half], 0, 0, *margins[half:]]), x.like(fill))


def _as_pads(margins: Sequence[Term], strides: list[int]) -> list[int] | None:
    """Return the margins as an attribute, if they can be one. Ops leave out an end shorter than a stride."""
    if any(margin.known is None for margin in margins):
        return None
    before, after = _halves([int(margin.known) for margin in margins])
    if min(before) < 0 or any(end <= -stride for end, stride in zip(after, strides, strict=True)):
        return None
    return before + [max(end, 0) for end in after]


def _slid(op: str, x: Term, margins: Sequence[Term], fill: float, *others: Term, **attrs: Any) -> Term:
    """Apply an op that has `strides` and `pads`."""
    rank, pads = len(margins) // 2 + 2, _as_pads(margins, attrs["strides"])
    x = _channels_first(x, rank)
    if pads is None:
        return _channels_last(_padded(x, margins, fill).apply(op, *others, **attrs), rank)
    return _channels_last(x.apply(op, *others, pads=pads, **attrs), rank)


def _own_groups(kernel: Term, channels: Term) -> int | None:
    """Return the number of groups, if ONNX's own ops can serve."""
    if kernel.dtype != np.float32 or min(kernel.shape) <= 0 or not channels.known:
        return None
    return int(channels.known) // kernel.shape[-2]


def _places(count: Term, taps: Term, stride: int, dilation: int, before: Term) -> Term:
    """Return the position of each tap of each window, along one axis."""
    return unsqueezed(iota(count) * stride - before, [1]) + iota(taps) * dilation


def _gathered(x: Term, places: Sequence[Term]) -> Term:
    """Return `(images, *windows, *taps, channels)`, with zeros for the places that are outside."""
    spatial, sizes = len(places), sizes_of(x)
    x = x.apply("Pad", x.writer.vector([0] * (spatial + 2) + [0, *[1] * spatial, 0]))
    for axis in range(spatial, 0, -1):
        place = places[axis - 1]
        x = x.apply("Gather", where((place >= 0) & (place < sizes[axis]), place, sizes[axis]), axis=axis)
    return transposed(x, [0, *range(1, 2 * spatial, 2), *range(2, 2 * spatial + 1, 2), 2 * spatial + 1])


def _window_rows(
    x: Term, places: Sequence[Term], counts: Sequence[Term], taps: Sequence[Term], groups: Term
) -> Term:
    """Return `(groups, pixels, terms)`."""
    images, *_, channels = sizes_of(x)
    pixels, area, width = product(x.writer, [images, *counts]), product(x.writer, taps), channels / groups
    split = reshaped(_gathered(x, places), [pixels, area, groups, width])
    return reshaped(transposed(split, [2, 0, 1, 3]), [groups, pixels, area * width])


def _forward_rows(
    x: Term,
    before: Sequence[Term],
    counts: Sequence[Term],
    taps: Sequence[Term],
    groups: Term,
    attrs: list[int],
) -> Term:
    return _window_rows(x, list(map(_places, counts, taps, *_halves(attrs), before)), counts, taps, groups)


def _by_group(x: Term, groups: Term) -> Term:
    """Return `(groups, all leading axes, last axis / groups)`."""
    *leading, last = sizes_of(x)
    return transposed(reshaped(x, [product(x.writer, leading), groups, last / groups]), [1, 0, 2])


def _joined(by_group: Term, shape: Sequence[Term]) -> Term:
    return reshaped(transposed(by_group, [1, 0, 2]), shape)


def _groups(channels: Term, width: Term) -> Term:
    return where(channels * width > 0, channels / where(width > 0, width, 1), 1)


@converts("conv")
def conv(x: Term, kernel: Term, *integers: Term, attrs: list[int]) -> Term:
    strides, dilations = _halves(attrs)
    before, counts = integers[: len(strides)], integers[len(strides) : -1]
    (images, *_, channels), (*taps, width, filters) = sizes_of(x), sizes_of(kernel)
    if own := _own_groups(kernel, channels):
        reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel.shape, dilations, strict=False)]
        margins = _margins(x, before, counts, reaches, strides)
        return _slid(
            "Conv", x, margins, 0, _filters_first(kernel), strides=strides, dilations=dilations, group=own
        )
    groups = _groups(channels, width)
    rows = _forward_rows(x, before, counts, taps, groups, attrs)
    return _joined(rows.apply("MatMul", _by_group(kernel, groups)), [images, *counts, filters])


def _sources(size: Term, taps: Term, stride: int, dilation: int, before: Term) -> Term:
    """Return the window from which each tap reaches each position, or a negative number."""
    start = unsqueezed(iota(size) + before, [1]) - iota(taps) * dilation
    return where((start / stride * stride).equals(start), start / stride, -1)


@converts("conv_transpose")
def conv_transpose(y: Term, kernel: Term, *integers: Term, attrs: list[int]) -> Term:
    strides, dilations = _halves(attrs)
    before, sizes, channels = integers[: len(strides)], integers[len(strides) : -1], integers[-1]
    (images, *counts, _), (*taps, width, filters) = sizes_of(y), sizes_of(kernel)
    if own := _own_groups(kernel, channels):
        whole = _channels_first(y, y.rank).apply(
            "ConvTranspose", _filters_first(kernel), strides=strides, dilations=dilations, group=own
        )
        axes = zip(sizes, before, counts, taps, strides, dilations, strict=True)
        after = [
            size + start - (count - 1) * stride - (tap - 1) * step - 1
            for size, start, count, tap, stride, step in axes
        ]
        margins = [*(start.like(0) - start for start in before), *after]
        is_whole = all(margin.known == 0 for margin in margins)
        return _channels_last(whole if is_whole else _padded(whole, margins), y.rank)
    groups, area = _groups(channels, width), product(y.writer, taps)
    rows = _window_rows(y, list(map(_sources, sizes, taps, strides, dilations, before)), sizes, taps, groups)
    turned = transposed(reshaped(kernel, [area, width, groups, filters / groups]), [2, 0, 3, 1])
    sums = rows.apply("MatMul", reshaped(turned, [groups, area * (filters / groups), width]))
    return _joined(sums, [images, *sizes, channels])


@converts("conv_kernel")
def conv_kernel(x: Term, y: Term, *integers: Term, attrs: list[int]) -> Term:
    spatial = x.rank - 2
    before, taps, width = integers[:spatial], integers[spatial:-1], integers[-1]
    _, *counts, filters = sizes_of(y)
    groups = _groups(sizes_of(x)[-1], width)
    columns = transposed(_forward_rows(x, before, counts, taps, groups, attrs), [0, 2, 1])
    return _joined(columns.apply("MatMul", _by_group(y, groups)), [*taps, width, filters])


def _as_pixels(x: Term) -> Term:
    images, *sizes, channels = sizes_of(x)
    return reshaped(x, [images, product(x.writer, sizes), channels])


def _chosen_pixels(keys: Term, before: Sequence[Term], counts: Sequence[Term], attrs: list[int]) -> Term:
    """Return `(images, windows, channels)`: the number of the pixel that each window chooses."""
    writer, (strides, window) = keys.writer, _halves(attrs)
    images, *sizes, channels = sizes_of(keys)
    pixels, windows, area = writer.constant([[0]], INT64), writer.integer(1), 1
    for size, start, count, stride, reach in zip(sizes, before, counts, strides, window, strict=True):
        # In the place of padding, a window repeats its edge, which changes no choice.
        places = clip(_places(count, writer.integer(reach), stride, 1, start), 0, size - 1)
        windows, area = windows * count, area * reach
        pixels = reshaped(unsqueezed(pixels, [1, 3]) * size + unsqueezed(places, [0, 2]), [windows, area])
    candidates = _as_pixels(keys).apply("Gather", pixels, axis=1)
    nans = is_nan(candidates).cast(np.uint8)
    first_nan, greatest = (each.apply("ArgMax", dtype=INT64, axis=2) for each in (nans, candidates))
    taps = where(nans.apply("ReduceMax", writer.vector([2])) > 0, first_nan, greatest)
    table = expanded(unsqueezed(pixels, [0, 3]), shape_of(candidates))
    return reshaped(table.apply("GatherElements", taps, axis=2), [images, windows, channels])


@converts("max_pool")
def max_pool(keys: Term, values: Term, *integers: Term, attrs: list[int]) -> Term:
    strides, window = _halves(attrs)
    before, counts = integers[: len(strides)], integers[len(strides) :]
    if keys.name != values.name:
        images, *_, channels = sizes_of(keys)
        chosen = _as_pixels(values).apply(
            "GatherElements", _chosen_pixels(keys, before, counts, attrs), axis=1
        )
        return reshaped(chosen, [images, *counts, channels])

    def greatest(x: Term) -> Term:
        margins = _margins(keys, before, counts, window, strides)
        return _slid("MaxPool", x, margins, -np.inf, strides=strides, kernel_shape=window)

    # onnxruntime may pass over NaN, and gives the lowest finite number for a window of -inf.
    kinds = greatest((keys > -np.inf).cast(np.float32) + is_nan(keys).cast(np.float32) * 2)
    return where(kinds > 1, np.nan, where(kinds < 1, -np.inf, greatest(keys)))


@converts("max_unpool")
def max_unpool(keys: Term, pooled: Term, *before: Term, attrs: list[int]) -> Term:
    chosen = _chosen_pixels(keys, before, sizes_of(pooled)[1:-1], attrs)
    sums = zeros(shape_of(_as_pixels(keys)), keys.dtype)
    return reshaped(
        sums.apply("ScatterElements", chosen, _as_pixels(pooled), axis=1, reduction="add"), shape_of(keys)
    )
