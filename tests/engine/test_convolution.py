"""The kernels of convolution and pooling against NumPy, with every remainder and on several threads."""

import os

import numpy as np
import pytest
from graphs import Graph
from windows import assert_near, convolved, normal, pooled, same

import branchwise as bw
from branchwise import nn

F32, F64 = np.float32, np.float64
ONE_ROUND = ((1, 1), (1, 1))


def three_ops(x, kernel, y, strides, padding, dilations):
    """Return what each of the engine's convolution ops makes of the other two arrays."""

    def build(builder, x, kernel, y):
        def emit(op, arrays, sizes):
            integers = [
                builder.constant(n, np.dtype(np.int64)) for n in (*(pair[0] for pair in padding), *sizes)
            ]
            return builder.emit(op, [*arrays, *integers], [*strides, *dilations])

        return (
            emit("conv_transpose", (y, kernel), x.shape[1:]),
            emit("conv_kernel", (x, y), kernel.shape[:-1]),
            emit("conv", (x, kernel), y.shape[1:]),
        )

    return Graph(build, [x, kernel, y])(x, kernel, y)


def in_some_layout(array, rng):
    order = rng.permutation(array.ndim)
    stored = np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
    return [array, array, stored, np.flip(np.flip(array).copy())][rng.integers(4)]


def check_ops(images, window, width, groups, filters, strides, padding, dilations, dtype, rng):
    shapes = (*images, width * groups), (*window, width, filters * groups)
    x, kernel, other_x, other_kernel = (rng.normal(size=shape).astype(dtype) for shape in shapes * 2)
    want = convolved(x, kernel, strides, padding, dilations)
    y = rng.normal(size=want.shape).astype(dtype)
    for_x, for_kernel, got = three_ops(
        *(in_some_layout(a, rng) for a in (x, kernel, y)), strides, padding, dilations
    )
    assert_near(got, want)
    # Each transpose gives the same number as the convolution, for a random direction.
    for transposed, direction, pair in (
        (for_x, other_x, (other_x, kernel)),
        (for_kernel, other_kernel, (x, other_kernel)),
    ):
        terms = convolved(*pair, strides, padding, dilations) * y
        error = abs((transposed.astype(F64) * direction).sum() - terms.sum())
        assert error <= (1 + np.linalg.norm(terms)) * (2e-5 if dtype == F32 else 1e-12)


def test_random_shapes_and_layouts():
    rng = np.random.default_rng(0)
    for _ in range(100 * int(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))):
        rank = rng.integers(1, 3)
        window, strides, dilations = (
            rng.choice(sizes, rank) for sizes in ([1, 2, 3, 5], [1, 1, 2, 3, 4], [1, 1, 2, 3])
        )
        padding = rng.choice([0, 0, 1, 2, 7], (rank, 2)) * rng.integers(2)
        sizes = np.maximum((window - 1) * dilations + 1 - padding.sum(1), 1) + rng.integers(0, 12, rank)
        groups = rng.choice([1, 1, 1, 2, 5, 16, 35])
        width, filters = rng.choice([1, 1, 2, 3, 6] if groups > 2 else [1, 3, 8, 9, 16, 17, 33, 70], 2)
        images = (rng.integers(1, 4), *sizes)
        check_ops(
            images, window, width, groups, filters, strides, padding, dilations, rng.choice([F32, F64]), rng
        )


def test_winograd():
    rng = np.random.default_rng(1)
    for images, width, filters, padding in [
        ((1, 16, 12), 32, 32, ONE_ROUND),
        ((3, 15, 9), 35, 77, ((0, 0), (0, 0))),
        ((3, 7, 7), 261, 33, ONE_ROUND),
        ((1, 9, 86), 40, 33, ((3, 0), (2, 4))),
    ]:
        check_ops(images, (3, 3), width, 1, filters, (1, 1), padding, (1, 1), F32, rng)


@pytest.mark.parametrize(("shape", "strides"), [((2, 70, 41, 44), (1, 1)), ((70, 9, 9, 44), (2, 1))])
def test_large_images_are_padded_in_bands(shape, strides, set_threads):
    set_threads(1)
    x, kernel = normal(*shape), normal(3, 2, 1, 44)
    shifted = bw.function(lambda x, shift: nn.conv(x, kernel, strides, ONE_ROUND) - shift)
    want = convolved(x, kernel, strides, ONE_ROUND)
    assert_near(shifted(x, want / 2), want / 2)


def test_max_pool():
    for channels, dtype in [(1, F32), (16, F32), (19, F32), (11, F64)]:
        x = normal(2, 7, 8, channels, dtype=dtype).round(1)
        x[0, :4, :4], x[1, 2, 3, 0], x[1, 5, 5] = -np.inf, np.nan, np.inf
        want = pooled(np.max, -np.inf, x, (3, 2), (2, 1), same((7, 8), (3, 2), (2, 1)))
        np.testing.assert_array_equal(nn.max_pool(x, (3, 2), (2, 1), "same"), want)


@pytest.mark.parametrize("pixels", range(1, 16))
def test_every_height_of_a_tile(pixels):
    x, kernel = normal(1, pixels, 300), normal(1, 300, 21)
    assert_near(nn.conv(x, kernel), x @ kernel[0])


def test_winograd_keeps_what_is_not_finite_to_its_own_windows():
    x, kernel = normal(1, 16, 16, 32, dtype=F32), normal(3, 3, 32, 32, dtype=F32)
    x[0, 5, 6, 7], x[0, 12, 1, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        want = convolved(x, kernel, padding=ONE_ROUND) + x
    assert_near(bw.function(lambda x: nn.conv(x, kernel, padding=1) + x * 1)(x), want)


@pytest.mark.parametrize(
    ("shape", "kernel_shape"),
    [((3, 20, 20, 24), (3, 3, 24, 40)), ((2, 20, 20, 32), (3, 3, 32, 96)), ((4, 30, 30, 48), (3, 3, 1, 48))],
)
def test_the_threads_change_no_bit(shape, kernel_shape, set_threads):
    x, kernel = normal(*shape, dtype=F32), normal(*kernel_shape, dtype=F32)
    y, results = normal(*shape[:-1], kernel_shape[-1], dtype=F32), []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(three_ops(x, kernel, y, (1, 1), ONE_ROUND, (1, 1)))
    np.testing.assert_equal(results[1:], results[:1] * 2)
