"""Convolution and pooling in `bw.nn`: arguments, errors, fusion, packed kernels and batches."""

import numpy as np
import pytest
from tiers import assert_tiers_agree, needs_compiler
from windows import assert_near, convolved, normal, pooled, same

import branchwise as bw
from branchwise import nn

F32, F64 = np.float32, np.float64


@pytest.mark.parametrize("strides", [(1, 1), (2, 3)])
def test_padding_by_name_and_by_number(strides):
    x, kernel = normal(2, 7, 9, 4), normal(2, 3, 2, 6)
    for padding, pairs in [
        ("same", same((7, 9), (2, 3), strides, (3, 2))),
        ("VALID", [(0, 0)] * 2),
        (2, [(2, 2)] * 2),
        ([1, [0, 3]], [(1, 1), (0, 3)]),
    ]:
        want = convolved(x, kernel, strides, pairs, (3, 2))
        assert_near(nn.conv(x, kernel, list(strides), padding, dilation_rate=(3, 2)), want)
    first = bw.function(nn.conv)(np.moveaxis(x, -1, 1), kernel, strides, padding, "channels_first", (3, 2))
    assert_near(np.moveaxis(first, 1, -1), want)


def test_depthwise_and_transposed_convolutions():
    x, kernel = normal(2, 5, 4, 3), normal(3, 2, 3, 2)
    alone = [convolved(x[..., [c]], kernel[:, :, [c]]) for c in range(3)]
    assert_near(nn.depthwise_conv(x, kernel), np.concatenate(alone, axis=-1))
    spread, kernel = np.zeros((2, 9, 10, 3)), kernel.swapaxes(2, 3)
    spread[:, ::2, ::3] = x
    want = convolved(spread, kernel[::-1, ::-1].swapaxes(2, 3), padding=[(2, 2), (1, 2)])
    assert_near(nn.conv_transpose(x, kernel, (2, 3)), want)
    assert_near(nn.conv_transpose(x, kernel, (2, 3), "same"), want[:, :10])
    assert_near(nn.conv_transpose(x, kernel, (2, 3), "same", output_padding=0), want[:, 1:10, 1:10])


def test_average_pool_does_not_count_padding():
    x = normal(2, 7, 6, 5)
    for padding, pairs in [
        ("valid", [(0, 0)] * 2),
        ("same", same((7, 6), (3, 4), (2, 2))),
        (1, [(1, 1)] * 2),
    ]:
        assert_near(
            nn.average_pool(x, (3, 4), 2, padding), pooled(np.nanmean, np.nan, x, (3, 4), (2, 2), pairs)
        )


def test_the_first_of_equal_elements_gets_the_gradient():
    x = np.array([1, 3, 3, 0, 3, 2, 2.0]).reshape(1, -1, 1)
    gradient = bw.grad(lambda x: nn.max_pool(x, 3, 1, "same").sum())(x)
    assert gradient.ravel().tolist() == [0, 3, 1, 0, 2, 1, 0]


def test_dtypes_and_empty_arrays():
    x, kernel = np.arange(8).reshape(1, 4, 2), np.ones((2, 2, 1), F32)
    assert nn.conv(x, kernel).dtype == nn.max_pool(x, 2).dtype == F64
    assert nn.conv(x.astype(np.float16), kernel.astype(np.float16)).ravel().tolist() == [6, 14, 22]
    assert nn.average_pool(np.full((1, 2, 1), 60000, np.float16), 2).item() == 60000
    assert nn.conv(x[:0], kernel).shape == (0, 3, 1)
    assert nn.conv(x[..., :0], kernel[:, :0]).ravel().tolist() == [0, 0, 0]
    assert nn.max_pool(x[:, :0], 2, padding="same").shape == (1, 0, 2)


X, KERNEL = normal(2, 5, 5, 4), normal(3, 3, 4, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.conv(x, KERNEL[:, :, :3]), "3 channels in each group, but the input has 4"),
        (lambda x: nn.conv(x, KERNEL[:, :, :1]), "6 filters do not split into 4 groups"),
        (lambda x: nn.conv(x[:, :2], KERNEL), "needs 3 rows, not 2"),
        (lambda x: nn.conv(x, KERNEL[0]), "kernel with 4 axes"),
        (lambda x: nn.conv(x, KERNEL[:0]), "cannot slide"),
        (lambda x: nn.conv(x[None], KERNEL[None]), "one or two spatial axes"),
        (lambda x: nn.conv(x, KERNEL, 0), "strides must be a positive integer"),
        (lambda x: nn.conv(x, KERNEL, 2**31), "strides and the like"),
        (lambda x: nn.conv(x, KERNEL, padding="full"), "unknown padding"),
        (lambda x: nn.conv(x, KERNEL, padding=(1, -1)), "not negative"),
        (lambda x: nn.conv(x, KERNEL, padding=2**60), "too big"),
        (lambda x: nn.conv(x, KERNEL, data_format="NCHW"), "unknown data_format"),
        (lambda x: nn.depthwise_conv(x, KERNEL[:, :, :2]), "kernel for 2 channels"),
        (lambda x: nn.conv_transpose(x, KERNEL), "last axis has size 6, and that of the images 4"),
        (lambda x: nn.max_pool(x, 2, padding=2), "less than its pool_size"),
        (lambda x: nn.average_pool(x, (2, 6)), "needs 6 columns"),
    ],
)
def test_bad_input_is_named(call, message):
    for function in (call, bw.function(call)):
        with pytest.raises(ValueError, match=message):
            function(X)


def block(x, first, second, mean, variance, scale):
    """A residual block, as anybody might write it."""
    hidden = np.tanh(nn.conv(x, first))
    hidden = (nn.conv(hidden, second, padding="same") - mean) / np.sqrt(variance + 1e-5) * scale
    return np.maximum(hidden + x, 0)


def block_arguments(size, channels):
    shapes = (2, size, size, channels), (1, 1, channels, channels), (3, 3, channels, channels)
    return *(normal(*shape, dtype=F32) for shape in shapes), *normal(3, channels, dtype=F32) ** 2


@needs_compiler
def test_what_follows_a_convolution_runs_on_its_blocks():
    calls = [block_arguments(19, 72), block_arguments(9, 5)]
    assert_tiers_agree(block, calls[:1])
    for arguments in calls:
        graph = bw.function(block).trace(*arguments)
        assert str(graph).count("conv_with_epilogue") == 2
        np.testing.assert_array_equal(graph(*arguments), block_unfused(*arguments))


def block_unfused(x, first, second, mean, variance, scale):
    hidden = bw.function(np.tanh)(nn.conv(x, first))
    return np.maximum(
        (nn.conv(hidden, second, padding="same") - mean) / np.sqrt(variance + 1e-5) * scale + x, 0
    )


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 3, 1, 6), (4, 3, 3, 6), (4, 3, 3, 1), (1, 2, 3, 6)])
def test_an_epilogue_may_broadcast_or_fail_at_run_time(shape):
    def shifted(x, shift):
        return nn.conv(x, KERNEL) + shift > 0.1

    graph = bw.function(shifted).trace(*[bw.TensorSpec((None,) * 4, F64)] * 2)
    if shape[1] == 2:
        with pytest.raises(ValueError, match="broadcast"):
            graph(X[:1], normal(*shape))
    else:
        np.testing.assert_array_equal(graph(X[:1], normal(*shape)), shifted(X[:1], normal(*shape)))


@pytest.mark.parametrize("channels", [4, 32])
def test_a_packed_kernel_follows_its_variable(channels):
    x, kernels = normal(1, 16, 16, channels, dtype=F32), bw.Variable(normal(2, 3, 3, channels, channels), F32)

    @bw.function
    def both(x, writes):
        first = nn.conv(x, kernels[0]) - nn.conv(x, kernels[1].swapaxes(0, 1))
        for row in range(writes):
            kernels[0, row, 0, 0, 0] += 1
        return first, nn.conv(x, kernels[0])

    for change in (lambda: None, lambda: kernels.assign(kernels * 2), lambda: kernels.__setitem__(1, 0)):
        for writes in (0, 2, 0):
            change()
            before = convolved(x, kernels[0] - kernels[1].swapaxes(0, 1))
            first, second = both(x, np.int64(writes))
            assert_near(first, before)
            assert_near(second, convolved(x, kernels[0]))


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_of_the_layers_and_their_gradients(axes):
    def loss(x, kernel):
        return (nn.max_pool(nn.conv(x, kernel, 2, "same"), 2, 1) ** 2).sum()

    def everything(x, kernel):
        return nn.conv(x, kernel), *bw.grad(loss, (0, 1))(x, kernel)

    stacks = normal(3, 2, 5, 6, 4), normal(3, 3, 2, 2, 6)
    given = [stack[0] if axis is None else stack for stack, axis in zip(stacks, axes, strict=True)]
    items = [
        everything(*(a if axis is None else a[i] for a, axis in zip(given, axes, strict=True)))
        for i in range(3)
    ]
    for got, want in zip(bw.vmap(everything, axes)(*given), zip(*items, strict=True), strict=True):
        assert_near(got, np.stack(want))


def test_a_saved_graph_convolves_alike(tmp_path):
    x, *weights = block_arguments(16, 32)
    graph = bw.function(lambda x: nn.max_pool(block(x, *weights), 2)).trace(
        bw.TensorSpec((None, None, 16, 32), F32)
    )
    bw.save(graph, tmp_path / "graph.safetensors")
    loaded = bw.load(tmp_path / "graph.safetensors")
    for images in (x, x[:1, :3], x):
        np.testing.assert_array_equal(loaded(images), graph(images))


def test_gradients_pass_through_loops_and_branches_not_taken():
    def loss(kernel, x, count):
        for _ in range(count):
            x = nn.conv(x, kernel, padding="same")
        spoilt = nn.conv(x * np.nan, kernel)
        return x.sum() if count > 0 else spoilt.sum()

    def unrolled(kernel):
        return nn.conv(nn.conv(X, kernel, padding="same"), kernel, padding="same").sum()

    assert_near(bw.grad(loss)(KERNEL[..., :4], X, np.int64(2)), bw.grad(unrolled)(KERNEL[..., :4]))


def test_forward_mode():
    x, kernel = X[:, ::-1], KERNEL[::-1]
    _, slope = bw.jvp(lambda x, kernel: nn.conv(x, kernel, 2, "same"), (X, KERNEL), (x, kernel))
    assert_near(slope, nn.conv(x, KERNEL, 2, "same") + nn.conv(X, kernel, 2, "same"))
    _, slope = bw.jvp(lambda x: nn.max_pool(x, 2), (X,), (3 * X,))
    assert_near(slope, 3 * nn.max_pool(X, 2))
