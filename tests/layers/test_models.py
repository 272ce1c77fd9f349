"""Functional, sequential and subclassed models: wiring, feeds, masks, building and weights."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import branchwise as bw
from branchwise import layers

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


class Gated(bw.Model):
    def __init__(self):
        super().__init__()
        self.blocks = {"deep": [layers.Dense(3), layers.Dense(3)], "shallow": layers.Dense(3)}
        self.gain = bw.Variable(np.float32(2))

    def build(self, input_shape):
        self.offset = self.add_weight(input_shape[-1:], "ones", trainable=False)

    def call(self, x):
        if x.sum() > 0:
            for block in self.blocks["deep"]:
                x = block(x)
        else:
            x = self.blocks["shallow"](x)
        return layers.Flatten()(x) * self.gain + self.offset


def test_layers_are_built_inside_branches_of_one_trace():
    model = Gated()
    f = bw.function(model)
    for x in (abs(X), -abs(X)):
        np.testing.assert_allclose(f(x), model(x), atol=1e-5)
    assert (f.trace_count, len(model.weights), len(model.trainable_weights)) == (1, 8, 7)
    assert model.non_trainable_weights[0] is model.offset


def test_a_trace_that_reads_weights_follows_building_and_freezing():
    model = bw.Sequential([layers.Dense(2), layers.Dense(2)])

    @bw.function
    def f(x):
        model.get_layer(model.layers[0].name)
        return model(x).shape, len(model.trainable_weights)

    assert f(X) == f(X) == ((5, 2), 4)
    model.layers[0].trainable = False
    assert (f(X)[1], f.trace_count) == (2, 2)


def test_a_trace_that_reads_weights_notices_a_new_layer():
    model = Gated()
    count = bw.function(lambda: len(model.weights))
    assert count() == 1
    model.blocks["deep"].append(bw.Sequential([layers.Input((3,)), layers.Dense(1)]))
    assert count() == 3


def test_weights_cannot_be_made_on_every_call():
    with pytest.raises(bw.TraceError, match=r"test_models.py:\d+: the layer 'dense.*' would get new weights"):
        bw.function(lambda x: layers.Dense(2)(x))(X)
    with pytest.raises(bw.TraceError, match="dropout cannot be made inside"):
        bw.function(lambda x: layers.Dropout(0.5)(x))(X)


def test_a_functional_model_mixes_layers_and_numpy():
    left, right = layers.Input((3,), name="left"), layers.Input((None,), dtype="int32", name="right")
    shared, embed = layers.Dense(3), layers.Embedding(4, 3)

    def compute(left, right):
        hidden = shared(shared(left) * 2)
        hidden += embed(right).sum(axis=1)
        return {"joined": np.concatenate([hidden, left[:, :1]], axis=-1), "chance": bw.nn.softmax(hidden)}

    outputs = compute(left, right)
    assert (outputs["joined"].shape, outputs["chance"].dtype) == ((None, 4), np.float32)
    model, ids = bw.Model([left, right], outputs), np.arange(10).reshape(5, 2) % 4
    assert model.layers == [model.get_layer("left"), shared, model.get_layer("right"), embed]
    assert len(model.weights) == 3
    for result in (
        model([X, ids]),
        model.predict((X, ids.astype(float)), batch_size=2),
        model.predict({"right": ids.tolist(), "left": X}),
        bw.function(model)({"right": ids, "left": X.astype(float)}),
    ):
        for key, expected in compute(X, ids).items():
            np.testing.assert_allclose(result[key], expected, atol=1e-6)


def test_a_functional_model_owns_the_variables_that_it_uses():
    x, gain = layers.Input((3,)), bw.Variable(np.float32(1))
    model = bw.Model(x, gain * x)
    model.set_weights([2])
    np.testing.assert_array_equal(model.predict([X]), 2 * X)
    np.testing.assert_array_equal(model.predict([X[0]]), 2 * X[:1])


@pytest.mark.parametrize(
    ("fed", "message"),
    [
        (np.zeros(2), "rank 2"),
        (np.zeros((2, 2)), "size 1"),
        ([[1.5]], "cannot be cast to int32"),
        ([["a"]], "cannot be cast to int32"),
    ],
)
def test_declared_inputs_are_checked(fed, message):
    ids = layers.Input((1,), dtype="int32", name="ids")
    for model in (bw.Model(ids, ids * 2), bw.Model([ids], ids * 2), bw.Sequential([ids])):
        for run in (model, model.predict):
            with pytest.raises(bw.FeedError, match=f"'ids'.*{message}"):
                run(fed)
        assert model.predict(np.ones((1, 1), np.float16)).dtype == np.int32


def attending():
    ids = layers.Input((None,))
    x = bw.Sequential([layers.Embedding(9, 4, mask_zero=True), layers.Dense(4)])(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, value=x))
    return bw.Model(ids, layers.GlobalAveragePooling1D()(x))


def recurrent():
    stack = [layers.LSTM(3, return_sequences=True, go_backwards=True), layers.Dropout(0.5), layers.GRU(2)]
    return bw.Sequential([layers.Embedding(9, 4, mask_zero=True), *stack])


@pytest.mark.parametrize("make", [attending, recurrent])
def test_masked_padding_changes_nothing(make):
    model = make()
    np.testing.assert_allclose(model.predict([[3, 1, 4, 0, 0]]), model(np.array([[3, 1, 4]])), atol=1e-6)


def test_predict_joins_batches_and_keeps_its_traces():
    model = bw.Sequential([layers.Dense(2, input_shape=(3,))])
    kernel, bias = model.get_weights()
    for _ in range(2):
        np.testing.assert_allclose(model.predict(X, batch_size=2), X @ kernel + bias, atol=1e-6)
    assert model._predict_step.trace_count == 2
    assert model.predict(X[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"built for 3 features.* \(3, 5\)"):
        model.layers[0](X.T)


def test_set_weights_changes_all_or_nothing():
    model = bw.Sequential([layers.Dense(1)])
    with pytest.raises(ValueError, match="has 0 weights, but got 2"):
        model.set_weights([np.ones((3, 1)), [5]])
    model.build((None, 3))
    model.set_weights([np.ones((3, 1)), [5]])
    with pytest.raises(bw.FeedError, match="bias"):
        model.set_weights([np.zeros((3, 1)), [1, 2]])
    assert model.predict([[1, 2, 3]]).tolist() == [[11]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_used_model_can_be_copied(duplicate):
    model = attending()
    model.compile("sgd", "mse")
    expected, copied = model.predict([[1, 2]]), duplicate(model)
    model.set_weights([weight * 0 for weight in model.get_weights()])
    np.testing.assert_array_equal(copied.predict([[1, 2]]), expected)


def test_summary_lists_shapes_and_counts(capsys):
    model = bw.Sequential(
        [layers.Embedding(500, 4, name="words", trainable=False), layers.GRU(2, name="read")]
    )
    model.predict([[1, 2, 3]])
    model.summary()
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert rows[3:5] == ["words (Embedding) (None, 3, 4) 2,000", "read (GRU) (None, 2) 48"]
    assert rows[-1] == "Total: 2,048 parameters (48 trainable, 2,000 not)"


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: bw.Model(x, x + layers.Input((3,), name="other")), ValueError, "'other'"),
        (lambda x: bw.Model(x * 2, x), TypeError, "come from `layers.Input`"),
        (lambda x: bw.Model(x, X), TypeError, "outputs are computed"),
        (lambda x: bw.Model([x, x], x), ValueError, "different names"),
        (lambda x: bw.Model()(X), NotImplementedError, "its own `call`"),
        (lambda x: bw.Sequential([layers.Dense(1), x]), TypeError, "holds layers"),
        (lambda x: bw.Sequential([layers.Dense(1)]).predict([["a"]]), bw.FeedError, "cannot be cast"),
        (lambda x: x @ np.ones((4, 4)), ValueError, "mismatch"),
        (lambda x: bool(x), TypeError, "has no data"),
    ],
)
def test_mistakes_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action(layers.Input((3,)))


def test_the_libraries_load_on_first_use():
    check = "import sys, branchwise as bw; assert 'branchwise.layers' not in sys.modules; bw.models.BertModel"
    subprocess.run([sys.executable, "-c", check], check=True)
