"""Convolution and pooling in plain NumPy, one tap at a time. Channels come last, and padding is in pairs."""

import numpy as np


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def taps_of(x, window, strides, padding, dilations, fill=0):
    """Yield each tap's position in the window, and what it sees of `x`."""
    x = np.pad(x.astype(np.float64), [(0, 0), *padding, (0, 0)], constant_values=fill)
    for tap in np.ndindex(*window):
        axes = zip(x.shape[1:], tap, window, strides, dilations, strict=False)
        yield (
            tap,
            x[
                :,
                *(slice(at * gap, size - (taps - 1 - at) * gap, step) for size, at, taps, step, gap in axes),
            ],
        )


def convolved(x, kernel, strides=(1, 1), padding=((0, 0), (0, 0)), dilations=(1, 1)):
    *window, width, filters = kernel.shape
    groups, total = x.shape[-1] // width, 0
    for tap, seen in taps_of(x, window, strides, padding, dilations):
        rows = seen.reshape(-1, groups, width).swapaxes(0, 1)
        sums = rows @ kernel[tap].reshape(width, groups, -1).swapaxes(0, 1)
        total = total + sums.swapaxes(0, 1).reshape(*seen.shape[:-1], filters)
    return total


def pooled(reduce, fill, x, window, strides, padding):
    return reduce([seen for _, seen in taps_of(x, window, strides, padding, [1] * len(window), fill)], axis=0)


def same(sizes, window, strides, dilations=(1, 1)):
    axes = zip(sizes, window, strides, dilations, strict=False)
    totals = [
        max((-(-size // step) - 1) * step + (taps - 1) * gap + 1 - size, 0) for size, taps, step, gap in axes
    ]
    return [(total // 2, total - total // 2) for total in totals]


def assert_near(got, want):
    assert got.shape == want.shape
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=scale * (5e-6 if got.dtype == np.float32 else 1e-13))
