"""Convolution, pooling and batch normalisation as layers."""

import numpy as np
import pytest
from windows import convolved, normal, pooled, same

import branchwise as bw
from branchwise import layers

X = normal(2, 6, 5, 4, dtype=np.float32)
NONE, SAME = [(0, 0)] * 2, same((6, 5), (3, 3), (2, 2))

# Each has a layer, its arguments, and its formula of the input and the weights.
CASES = [
    (layers.Conv2D, (6, 3, 2, "same"), lambda x, k, b: convolved(x, k, (2, 2), SAME) + b),
    (
        layers.DepthwiseConv2D,
        ((2, 3), 1, "valid", 2),
        lambda x, k, b: convolved(x, k.reshape(2, 3, 1, 8)) + b,
    ),
    (
        layers.Conv2DTranspose,
        (3, 2),
        lambda x, k, b: convolved(x, k[::-1, ::-1].swapaxes(2, 3), padding=[(1, 1)] * 2) + b,
    ),
    (layers.MaxPool2D, (), lambda x: pooled(np.max, 0, x, (2, 2), (2, 2), NONE)),
    (layers.AvgPool2D, (3, 2, "same"), lambda x: pooled(np.nanmean, np.nan, x, (3, 3), (2, 2), SAME)),
    (layers.MaxPool1D, (3, 1), lambda x: pooled(np.max, 0, x, [3], [1], NONE[:1])),
    (layers.AvgPool1D, (), lambda x: pooled(np.mean, 0, x, [2], [2], NONE[:1])),
    (layers.GlobalMaxPool1D, (), lambda x: x.max(1)),
    (layers.GlobalMaxPool2D, (), lambda x: x.max((1, 2))),
    (layers.GlobalAvgPool2D, (), lambda x: x.mean((1, 2))),
    (layers.ZeroPadding2D, ((1, (0, 2)),), lambda x: np.pad(x, [(0, 0), (1, 1), (0, 2), (0, 0)])),
]


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, atol=2e-5)


def with_random_weights(layer, x):
    layer.build(x.shape)
    drawn = [(weight.name, normal(*weight.shape)) for weight in layer.weights]
    layer.set_weights([np.abs(values) if name == "moving_variance" else values for name, values in drawn])
    return layer


@pytest.mark.parametrize(("kind", "arguments", "formula"), CASES)
def test_a_layer_computes_its_formula_in_both_formats(kind, arguments, formula):
    x = X if kind.rank == 2 else X[:, 0]
    layer = with_random_weights(kind(*arguments), x)
    want = formula(x, *layer.get_weights())
    assert_close(layer(x), want)
    planes = np.moveaxis(x, -1, 1)
    first = with_random_weights(kind(*arguments, data_format="channels_first"), planes)
    assert_close(bw.function(first)(planes), np.moveaxis(want, -1, 1))


@pytest.mark.parametrize(
    ("kind", "arguments", "_"), [*CASES, (layers.BatchNormalization, (1, 0.5, 0.1), None)]
)
def test_a_config_makes_the_layer_again(kind, arguments, _):
    x = X[:, 0] if kind.__name__.endswith("1D") else X
    layer = with_random_weights(kind(*arguments), x)
    np.testing.assert_array_equal(with_random_weights(kind.from_config(layer.get_config()), x)(x), layer(x))


def test_a_subclass_may_replace_the_convolution():
    class Centred(layers.Conv2D):
        def convolution_op(self, inputs, kernel):
            return super().convolution_op(inputs, kernel - kernel.mean())

    layer = Centred(3, 2, use_bias=False, activation="relu")
    got, (kernel,) = bw.function(layer)(X), layer.get_weights()
    assert_close(got, np.maximum(convolved(X, kernel - kernel.mean()), 0))


def test_regularizers_reach_the_weights():
    l1 = bw.regularizers.L1(1.0)
    for layer in (
        layers.Conv2D(2, 2, kernel_regularizer=l1, bias_regularizer=l1),
        layers.Conv2DTranspose(2, 2, kernel_regularizer=l1, bias_regularizer=l1),
        layers.DepthwiseConv2D(2, depthwise_regularizer=l1, bias_regularizer=l1),
        layers.BatchNormalization(gamma_regularizer=l1, beta_regularizer=l1),
    ):
        weights = with_random_weights(layer, X).get_weights()[:2]
        assert layer.losses == pytest.approx([np.abs(weight).sum() for weight in weights])


def normalized(x, mean, variance):
    return (x - mean) / np.sqrt(variance + 1e-3)


def test_batch_normalization_follows_a_run_time_flag_and_freezing():
    layer = layers.BatchNormalization(axis=1, momentum=0.75, scale=False)
    call, statistics = bw.function(layer), [f(X, axis=(0, 2, 3), keepdims=True) for f in (np.mean, np.var)]
    assert_close(call(X, training=np.False_), normalized(X, 0, 1))
    assert_close(call(X, training=np.True_), normalized(X, *statistics))
    moved = [statistics[0] / 4, 0.75 + statistics[1] / 4]
    layer.trainable = False
    assert_close(call(X, training=np.True_), normalized(X, *moved))
    assert_close(np.stack(layer.get_weights()[1:]), np.squeeze(moved))
    assert [weight.name for weight in layer.weights] == ["beta", "moving_mean", "moving_variance"]


def test_batch_normalization_skips_masked_steps():
    x, mask = X[:, 0], np.array([[1, 1, 0, 1, 0], [1, 0, 0, 0, 0]], bool)
    got = layers.BatchNormalization()(np.where(mask[..., None], x, np.nan), training=True, mask=mask)
    assert_close(got[mask], normalized(x[mask], x[mask].mean(0), x[mask].var(0)))


@pytest.mark.parametrize("training", [True, np.True_])
def test_a_shared_batch_normalization_has_a_gradient(training):
    def loss(x, normalize):
        return (normalize(np.tanh(normalize(x))) * X).sum()

    layer = layers.BatchNormalization()
    got = bw.grad(lambda x, flag: loss(x, lambda x: layer(x, training=flag)))(X * 2, training)
    want = bw.grad(lambda x: loss(x, lambda x: normalized(x, x.mean((0, 1, 2)), x.var((0, 1, 2)))))(X * 2)
    assert_close(got, want)


def test_a_convnet_learns():
    bw.set_random_seed(0)
    x, y = 0.1 * normal(64, 6, 6, 1), np.arange(64) % 2
    x[y == 0, 2], x[y == 1, :, 3] = 1, 1
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(momentum=0.5), layers.Activation("relu")]
    stack += [layers.MaxPooling2D(), layers.GlobalAveragePooling2D(), layers.Dense(2, "softmax")]
    model = bw.Sequential([layers.Input((None, None, 1)), *stack])
    model.compile(bw.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, epochs=10, verbose=0)
    assert model.evaluate(x, y, verbose=0)[1] == 1


def built(layer):
    return with_random_weights(layer, X)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: layers.Conv2D(1, (1, 2, 3)), "kernel_size must be a positive integer, or a tuple of 2"),
        (lambda: layers.Conv2D(1, 1, padding="causal"), "unknown padding"),
        (lambda: layers.Conv2D(1, 1)(X[0]), r"\(batch, height, width, channels\)"),
        (lambda: layers.Conv2D(1, 1)(layers.Input((4, 4, None))), "fixed number of channels"),
        (lambda: built(layers.Conv2D(2, 1))(np.tile(X, 2)), "built for 4 channels"),
        (lambda: built(layers.MaxPooling2D())(X[0]), "takes 4 axes"),
        (lambda: layers.MaxPooling2D(7)(layers.Input((6, 6, 1))), "needs 7 rows, not 6"),
        (lambda: layers.Conv2DTranspose(1, 3, 2, output_padding=2), "less than strides"),
        (lambda: layers.ZeroPadding2D((1, 2, 3)), "each of 2 spatial axes"),
        (lambda: layers.BatchNormalization(momentum=2), "from 0 to 1"),
        (lambda: built(layers.BatchNormalization())(X[..., :1]), "built for 4 features"),
    ],
)
def test_bad_arguments_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
