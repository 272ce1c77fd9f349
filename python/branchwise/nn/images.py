"""Convolution and pooling along one or two axes, with the arguments of `keras.ops`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from branchwise.core.numbers import Number
from branchwise.core.operands import check
from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import eager_ops
from branchwise.nn import checks
from branchwise.nn.types import Array
from branchwise.numpy_api.common.composing import filled, inexact, larger, on_axis, positions, run_op
from branchwise.numpy_api.common.convert import as_tensor, cast, fixed_index, result_dtype, same_size
from branchwise.numpy_api.common.dispatch import tnp
from branchwise.numpy_api.common.parameters import ArrayLike as TensorLike
from branchwise.numpy_api.common.parameters import Size

Sizes: TypeAlias = int | Sequence[int]  # One for all spatial axes, or one for each.
Padding: TypeAlias = str | int | Sequence[Sizes]
Margins: TypeAlias = tuple[tuple[int, ...], ...]  # For each spatial axis, the zeros before and after.

_UNITS = {1: ("steps",), 2: ("rows", "columns")}


def _each(rank: int, value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,) * rank


def sizes_for(rank: int, value: object, name: str, least: int = 1) -> tuple[int, ...]:
    """Return an argument that has an integer for each spatial axis."""
    items = _each(rank, value)
    sizes = tuple(
        int(item) for item in items if isinstance(item, (int, np.integer)) and type(item) is not bool
    )
    if not len(sizes) == len(items) == rank or min(sizes) < least:
        kind = "a positive integer" if least else "an integer that is not negative"
        raise ValueError(f"{name} must be {kind}, or a tuple of {rank}, not {value!r}")
    return sizes


def margins_for(rank: int, padding: int | Sequence[Sizes]) -> Margins:
    """Return a `padding` argument that is made of numbers."""
    items = _each(rank, padding)
    if len(items) != rank:
        raise ValueError(f"padding must have one item for each of {rank} spatial axes, not {padding!r}")
    return tuple(sizes_for(2, item, "each item of padding", least=0) for item in items)


def padding_name(padding: object, *others: str) -> str:
    """Return `"valid"`, `"same"` or one of the other names."""
    names = {name: name for name in ("valid", "same", *others)}
    return checks.look_up(padding.lower() if isinstance(padding, str) else padding, names, "padding")


def format_name(data_format: str | None) -> str:
    """Return `"channels_last"` or `"channels_first"`."""
    names = {name: name for name in ("channels_last", "channels_first")}
    return checks.look_up("channels_last" if data_format is None else data_format, names, "data_format")


class _Windows(NamedTuple):
    """For each spatial axis, how much padding comes before the first window, and how many there are."""

    before: list[Size]
    counts: list[Size]


def _reach(taps: Size, dilation: int) -> Size:
    return taps if dilation == 1 else (taps - 1) * dilation + 1


def _windows(
    name: str, x: Tensor, reaches: Sequence[Size], strides: Sequence[int], padding: Padding
) -> _Windows:
    rank, found = len(strides), _Windows([], [])
    is_same = isinstance(padding, str) and padding_name(padding) == "same"
    margins = margins_for(rank, 0 if isinstance(padding, str) else padding)
    for axis, (size, reach, stride) in enumerate(zip(x.shape[1:-1], reaches, strides, strict=True)):
        # Where it can be, the count is the very size, so that the shapes are known to be equal.
        if is_same:
            before = (reach - 1 if stride == 1 else larger(reach - 1 - (size - 1) % stride, 0)) // 2
            starts = size
        else:
            before, extra = margins[axis][0], sum(margins[axis])
            message = f"{name} needs {{}} {_UNITS[rank][axis]}, not {{}}"
            check(size + extra >= reach, ValueError, message, reach, size + extra)
            starts = size if same_size(reach, extra + 1) is True else size + extra + 1 - reach
        found.before.append(before)
        found.counts.append(starts if stride == 1 else (starts + stride - 1) // stride)
    return found


def _channels_last(name: str, inputs: TensorLike, data_format: str | None) -> Tensor:
    x = inexact(inputs)
    if x.dtype.kind == "c":
        raise TypeError(f"{name} does not take {x.dtype}")
    if x.ndim - 2 not in _UNITS:
        raise ValueError(f"{name} takes a batch with channels and one or two spatial axes, not {x.ndim} axes")
    return x if format_name(data_format) == "channels_last" else tnp.moveaxis(x, 1, -1)


def _in_format(y: Tensor, data_format: str | None) -> Tensor:
    return y if format_name(data_format) == "channels_last" else tnp.moveaxis(y, -1, 1)


def _operands(
    name: str, inputs: TensorLike, kernel: TensorLike, data_format: str | None
) -> tuple[Tensor, Tensor]:
    x, kernel = as_tensor(inputs), as_tensor(kernel)
    dtype = result_dtype(x, kernel)
    x = _channels_last(name, cast(x, dtype), data_format)
    if kernel.ndim != x.ndim:
        raise ValueError(f"{name} needs a kernel with {x.ndim} axes, as its input has, not {kernel.ndim}")
    for taps in kernel.shape[:-2]:
        check(taps > 0, ValueError, f"{name} cannot slide a kernel of shape {{}}", kernel.shape)
    return x, cast(kernel, x.dtype)


def _slide(op: str, first: Tensor, second: Tensor, integers: Sequence[Size], attrs: Sequence[int]) -> Tensor:
    return run_op(op, first, second, *(as_tensor(integer, np.int64) for integer in integers), attrs=attrs)


def _filtered(
    name: str, x: Tensor, kernel: Tensor, strides: Sizes, padding: Padding, dilation_rate: Sizes
) -> Tensor:
    strides, dilations = (
        sizes_for(x.ndim - 2, strides, "strides"),
        sizes_for(x.ndim - 2, dilation_rate, "dilation_rate"),
    )
    before, counts = _windows(name, x, list(map(_reach, kernel.shape, dilations)), strides, padding)
    return _slide("conv", x, kernel, (*before, *counts, kernel.shape[-1]), (*strides, *dilations))


def _conv(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes,
    padding: Padding,
    data_format: str | None,
    dilation_rate: Sizes,
) -> Tensor:
    x, kernel = _operands("conv", inputs, kernel, data_format)
    return _in_format(_filtered("conv", x, kernel, strides, padding, dilation_rate), data_format)


def _depthwise_conv(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes,
    padding: Padding,
    data_format: str | None,
    dilation_rate: Sizes,
) -> Tensor:
    x, kernel = _operands("depthwise_conv", inputs, kernel, data_format)
    *taps, channels, multiplier = kernel.shape
    message = "depthwise_conv has a kernel for {} channels, but the input has {}"
    check(same_size(channels, x.shape[-1]), ValueError, message, channels, x.shape[-1])
    grouped = kernel.reshape((*taps, 1, channels * multiplier))
    return _in_format(_filtered("depthwise_conv", x, grouped, strides, padding, dilation_rate), data_format)


def _spread(size: Size, reach: Size, stride: int, is_same: bool, extra: int | None) -> tuple[Size, Size]:
    """Return how many positions a transposed convolution leaves out at the start, and how many it gives."""
    if not is_same:
        return 0, (size - 1) * stride + (larger(reach, stride) if extra is None else reach + extra)
    last = stride if extra is None else reach % 2 + extra
    return larger(reach - last, 0) // 2, size * stride if extra is None else (size - 1) * stride + last


def _conv_transpose(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes,
    padding: str,
    output_padding: Sizes | None,
    data_format: str | None,
    dilation_rate: Sizes,
) -> Tensor:
    x, kernel = _operands("conv_transpose", inputs, kernel, data_format)
    rank, is_same = x.ndim - 2, padding_name(padding) == "same"
    strides, dilations = sizes_for(rank, strides, "strides"), sizes_for(rank, dilation_rate, "dilation_rate")
    extras = (
        (None,) * rank if output_padding is None else sizes_for(rank, output_padding, "output_padding", 0)
    )
    axes = zip(x.shape[1:-1], map(_reach, kernel.shape, dilations), strides, extras, strict=True)
    before, sizes = zip(
        *(_spread(size, reach, stride, is_same, extra) for size, reach, stride, extra in axes), strict=True
    )
    y = _slide("conv_transpose", x, kernel, (*before, *sizes, kernel.shape[-2]), (*strides, *dilations))
    return _in_format(y, data_format)


def _pool_windows(
    name: str, x: Tensor, pool_size: Sizes, strides: Sizes | None, padding: Padding
) -> tuple[tuple[int, ...], tuple[int, ...], _Windows]:
    """Return the sizes of a window, the strides and the windows. None is all padding."""
    rank = x.ndim - 2
    window = sizes_for(rank, pool_size, "pool_size")
    strides = window if strides is None else sizes_for(rank, strides, "strides")
    if not isinstance(padding, str):
        for size, reach, margins in zip(x.shape[1:-1], window, margins_for(rank, padding), strict=True):
            if max(margins) >= reach:
                raise ValueError(f"{name}'s padding, {padding}, must be less than its pool_size, {pool_size}")
            check(size > 0, ValueError, f"{name} cannot pad an axis that is empty")
    return window, strides, _windows(name, x, window, strides, padding)


def _max_pool(
    inputs: TensorLike, pool_size: Sizes, strides: Sizes | None, padding: Padding, data_format: str | None
) -> Tensor:
    x = _channels_last("max_pool", inputs, data_format)
    window, strides, (before, counts) = _pool_windows("max_pool", x, pool_size, strides, padding)
    return _in_format(_slide("max_pool", x, x, (*before, *counts), (*strides, *window)), data_format)


def _average_pool(
    inputs: TensorLike, pool_size: Sizes, strides: Sizes | None, padding: Padding, data_format: str | None
) -> Tensor:
    given = _channels_last("average_pool", inputs, data_format)
    x = cast(given, result_dtype(given, np.dtype(np.float32)))  # A sum could overflow float16.
    window, strides, (before, counts) = _pool_windows("average_pool", x, pool_size, strides, padding)
    ones = filled((*window, 1, x.shape[-1]), 1, x.dtype)
    sums = _slide("conv", x, ones, (*before, *counts, x.shape[-1]), (*strides, *[1] * len(window)))
    terms = as_tensor(1, np.int64)
    for axis, reach in enumerate(window):
        if isinstance(padding, str) and padding_name(padding) == "valid":
            terms = terms * reach
        else:
            starts = on_axis(positions(counts[axis]) * strides[axis] - before[axis], axis + 1, x.ndim)
            terms = terms * (tnp.minimum(starts + reach, x.shape[axis + 1]) - tnp.maximum(starts, 0))
    return _in_format(cast(sums / cast(terms, x.dtype), given.dtype), data_format)


def _fixed(option: object) -> object:
    """Return an option in a form that can be hashed, and that holds no stand-ins."""
    if isinstance(option, (tuple, list)):
        return tuple(map(_fixed, option))
    return fixed_index(option) if isinstance(option, (Number, Tensor)) else option


def _run(compose: Callable[..., Tensor], operands: tuple[ArrayLike, ...], *options: object) -> Array:
    result: Array = eager_ops.run(compose, operands, *map(_fixed, options))
    return result


@trace_aware
def conv(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: Sizes = 1,
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Array:
    """Slide a kernel of shape `(*window, channels / groups, filters)` over `(batch, *sizes, channels)`.

    There are one or two spatial axes. `padding` is `"valid"`, `"same"`, a number of zeros for every side, or
    for each axis a number or a pair. With `data_format="channels_first"` the channels are axis 1.
    """
    return _run(_conv, (inputs, kernel), strides, padding, data_format, dilation_rate)


@trace_aware
def depthwise_conv(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: Sizes = 1,
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Array:
    """Like `conv`, but filter each channel alone, by a kernel of shape `(*window, channels, multiplier)`."""
    return _run(_depthwise_conv, (inputs, kernel), strides, padding, data_format, dilation_rate)


@trace_aware
def conv_transpose(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: Sizes = 1,
    padding: str = "valid",
    output_padding: Sizes | None = None,
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Array:
    """Return the transpose of `conv`, for a kernel of shape `(*window, filters, channels)`.

    `padding` is `"valid"`, or `"same"`, with which each spatial size is multiplied by its stride.
    """
    return _run(
        _conv_transpose, (inputs, kernel), strides, padding, output_padding, data_format, dilation_rate
    )


@trace_aware
def max_pool(
    inputs: ArrayLike,
    pool_size: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    data_format: str | None = None,
) -> Array:
    """Return the greatest element of each window, padding aside. Of equal ones, the first gets the gradient.

    `strides` is `pool_size` by default, and the other arguments are those of `conv`.
    """
    return _run(_max_pool, (inputs,), pool_size, strides, padding, data_format)


@trace_aware
def average_pool(
    inputs: ArrayLike,
    pool_size: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    data_format: str | None = None,
) -> Array:
    """Like `max_pool`, but return the mean of each window, in which padding does not count."""
    return _run(_average_pool, (inputs,), pool_size, strides, padding, data_format)
