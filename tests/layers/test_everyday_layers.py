"""Merging, reshaping, scaling and wrapping layers. `test_against_keras.py` compares them with Keras."""

import everyday
import numpy as np
import pytest

import branchwise as bw
from branchwise import layers

X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
MASK = np.array([[1, 1, 0, 0], [1, 1, 1, 1]], bool)


@pytest.mark.parametrize("name", everyday.BODIES)
def test_a_graph_gives_what_a_plain_call_does(name):
    model = everyday.model_of(bw, name)
    np.testing.assert_allclose(model.predict(everyday.IDS), model(everyday.IDS), atol=1e-5)


def test_merges_leave_out_masked_steps():
    a, b, masks = (
        np.float32([[[2], [3], [4]]]),
        np.float32([[[5], [1], [7]]]),
        np.array([[[1, 0, 0]], [[1, 1, 0]]]),
    )
    assert layers.Multiply()([a, b], mask=list(masks)).ravel().tolist() == [10, 1, 0]
    assert layers.Maximum()([a, b], mask=list(masks)).ravel().tolist()[:2] == [5, 1]
    assert layers.Add().compute_mask([a, b], list(masks)).tolist() == [[True, True, False]]
    assert layers.Add().compute_mask([a, b], [masks[0], None]) is None
    assert layers.Concatenate(1).compute_mask([a, b], [masks[0], None]).tolist() == [[1, 0, 0, 1, 1, 1]]


def test_a_merge_broadcasts_after_the_batch_axis():
    np.testing.assert_equal(layers.add([X, X[:, 0]]), X + X[:, :1])
    assert layers.concatenate([MASK, X[..., 0].astype(np.float64)]).dtype == np.float32
    np.testing.assert_allclose(layers.dot([X[:, 0], X[:, 1]]), (X[:, :1] * X[:, 1:2]).sum(axis=2), rtol=1e-5)


def test_padding_does_not_reach_the_real_steps_of_a_tagger():
    stack = [layers.Bidirectional(layers.GRU(2, return_sequences=True)), layers.RMSNormalization()]
    stack += [layers.TimeDistributed(layers.Dense(2)), layers.Bidirectional(layers.SimpleRNN(2), "sum")]
    model = bw.Sequential([layers.Embedding(5, 2, mask_zero=True), *stack])
    np.testing.assert_allclose(model(np.array([[3, 1, 0, 0]])), model(np.array([[3, 1]])), atol=1e-6)


def test_the_backward_half_reads_from_the_end():
    both = layers.Bidirectional(layers.LSTM(2, return_sequences=True, return_state=True))
    starts = list(np.float32(np.arange(16).reshape(4, 2, 2) / 9))
    outputs, *states = both(X, initial_state=starts, mask=MASK)
    plain = layers.LSTM(2, return_sequences=True, return_state=True)
    plain.build(X.shape)
    plain.set_weights(both.get_weights()[3:])
    want, *last = plain(X[:1, 1::-1], initial_state=[start[:1] for start in starts[2:]])
    np.testing.assert_allclose(outputs[:1, :2, 2:], want[:, ::-1], atol=1e-6)
    np.testing.assert_allclose(np.stack(states[2:])[:, :1], last, atol=1e-6)
    assert not outputs[~MASK].any()


def test_each_step_is_a_batch_of_its_own():
    centred = layers.TimeDistributed(layers.Lambda(lambda x: x - x.mean(axis=0)))
    np.testing.assert_allclose(bw.function(centred)(X), X - X.mean(axis=0), atol=1e-6)


def test_a_lambda_gets_what_it_asks_for():
    def function(x, mask, training, by):
        return x * by * mask[..., None] if training else x

    layer = layers.Lambda(function, (4, 3), lambda inputs, mask: ~mask, {"by": 2})
    np.testing.assert_equal(layer(X, mask=MASK, training=True), 2 * X * MASK[..., None])
    np.testing.assert_equal(layer.compute_mask(X, MASK), ~MASK)
    with pytest.raises(ValueError, match="output_shape"):
        layer(X[:, :2])


def test_normalization_adapts_to_batches_as_to_the_whole():
    layer, x = layers.Normalization(axis=1), 5 * X.reshape(4, 2, 3) + 100
    layer.adapt(bw.data.Dataset.from_tensor_slices(x).batch(3))
    want = (x - x.mean((0, 2), keepdims=True)) / x.std((0, 2), keepdims=True)
    np.testing.assert_allclose(layer(x), want, atol=1e-4)
    assert not layer.trainable_weights


def test_a_part_of_a_model_shares_its_layers():
    model = bw.Sequential([layers.Input((4, 3)), layers.Dense(2), layers.Flatten(), layers.Dense(1)])
    features = bw.Model(model.inputs, [layer.output for layer in model.layers[:2]])
    np.testing.assert_equal(features(X)[1], model.layers[0](X).reshape(2, 8))
    assert features.layers[0].output is model.input
    model.pop()
    model.add(layers.Dense(5))
    assert model.output.shape == (None, 5) and model.get_layer(index=-1).input.shape == (None, 8)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: layers.Add()(X), "list of arrays"),
        (lambda: layers.add([X, X[:1]]), "batches of 2 and of 1"),
        (lambda: layers.subtract([X, X, X]), "list of 2"),
        (lambda: layers.dot([X, X], 0), "batch axis"),
        (lambda: layers.Reshape((5, -1))(X), r"shape \(4, 3\) the shape \(5, -1\)"),
        (lambda: layers.Bidirectional(layers.Dense(1)), "recurrent layer"),
        (lambda: layers.Bidirectional(layers.GRU(1), backward_layer=layers.GRU(1)), "go_backwards"),
        (lambda: layers.TimeDistributed(layers.Dense(1))(X[0]), "batch, steps"),
    ],
)
def test_misuse_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
