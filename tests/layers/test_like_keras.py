"""Programs that give the same with Keras 3. Each runs on branchwise, and with `-m peer` on Keras too."""

import os
import types

import numpy as np
import pytest

import branchwise as bw

X, ONES = np.arange(8, dtype=np.float32)[:, None], np.ones((8, 1), np.float32)
IDS = np.array([[3, 1, 4, 0, 0]])


@pytest.fixture(params=["branchwise", pytest.param("keras", marks=pytest.mark.peer)])
def k(request):
    """The library, with `ops` for its array functions and `numpy` to read its tensors."""
    if request.param == "branchwise":
        library, ops, numpy = bw, np, np.asarray
    else:
        os.environ.setdefault("KERAS_BACKEND", "torch")
        library = pytest.importorskip("keras")
        ops, numpy = library.ops, library.ops.convert_to_numpy
    names = ("Model", "Sequential", "Variable", "layers", "losses", "metrics", "callbacks", "optimizers")
    return types.SimpleNamespace(ops=ops, numpy=numpy, **{name: getattr(library, name) for name in names})


def zero(k, units=1, **options):
    return k.layers.Dense(units, kernel_initializer="zeros", **options)


def line(k, kind=None, loss="mse", rate=0.0, **options):
    """A compiled model that predicts 0."""
    x = k.layers.Input((1,))
    model = (kind or k.Model)(x, zero(k)(x))
    model.compile(k.optimizers.SGD(rate), loss, **options)
    return model


def test_compute_loss_may_add_to_the_compiled_loss(k):
    class Penalised(k.Model):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            penalty = k.ops.sum((self.weights[1] - 3) ** 2) if training else 0
            return super().compute_loss(y=y, y_pred=y_pred, sample_weight=sample_weight) + penalty

    model = line(k, Penalised, rate=0.25, metrics=["mae"])
    assert model.evaluate(0 * X, ONES, verbose=0, sample_weight=2 * ONES[:, 0]) == [2, 1]
    assert model.fit(0 * X, ONES, verbose=0).history == {"loss": [10], "mae": [1]}
    assert model.get_weights()[1].tolist() == [2]


def test_compute_loss_needs_no_labels_no_compiled_loss_and_no_training_parameter(k):
    class Autoencoder(k.Model):
        def compute_loss(self, x, y, y_pred, sample_weight):
            return k.ops.mean(k.ops.abs(x - y_pred))

    history = line(k, Autoencoder, None).fit(X, validation_data=(ONES,), verbose=0).history
    assert history == {"loss": [3.5], "val_loss": [1]}


def test_compute_metrics_and_the_metrics_of_layers_are_logged_and_reset(k):
    class Watch(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.seen = k.metrics.Mean(name="seen")

        def call(self, x):
            self.seen.update_state(x)
            return x

    class Counting(k.Model):
        def compute_metrics(self, x, y, y_pred, sample_weight=None):
            return {**super().compute_metrics(x, y, y_pred, sample_weight), "label": k.ops.max(y)}

    x = k.layers.Input((1,))
    for kind, extra in ((k.Model, {}), (Counting, {"label": 1})):
        model = kind(x, Watch()(zero(k, bias_initializer="ones")(x) + x))
        model.compile(k.optimizers.SGD(0.0), "mae")
        model.evaluate(X, ONES, verbose=0)
        assert model.evaluate(ONES, ONES, verbose=0, return_dict=True) == {"loss": 1, "seen": 2, **extra}
        assert model.fit(2 * ONES, ONES, epochs=2, verbose=0).history["seen"] == [3, 3]


def test_steps_may_change_their_data_and_go_on_as_usual(k):
    class Doubling(k.Model):
        def train_step(self, data):
            x, y = data
            return super().train_step((x, 2 * y))

        def test_step(self, data):
            x, y = data
            return super().test_step((x, 3 * y))

        def predict_step(self, data):
            return super().predict_step(data) + data

    model = line(k, Doubling, rate=0.125)
    history = model.fit(ONES, ONES, validation_data=(ONES, ONES), verbose=0).history
    assert history == {"loss": [4], "val_loss": [4]}
    assert model.predict(X[:2], verbose=0).tolist() == [[0.5], [2]]


def test_a_step_may_update_each_of_the_metrics(k):
    class Own(k.Model):
        def test_step(self, data):
            x, y = data
            y_pred = self(x)
            loss = self.compute_loss(y=y, y_pred=y_pred)
            for metric in self.metrics:
                if metric.name == "loss":
                    metric.update_state(loss)
                else:
                    metric.update_state(y, y_pred)
            return {metric.name: metric.result() for metric in self.metrics}

    logs = line(k, Own, metrics=["mae"]).evaluate(X, 2 * ONES, batch_size=4, verbose=0, return_dict=True)
    assert logs == {"loss": 4, "mae": 2}


def test_fit_calls_evaluate_reset_metrics_and_get_metrics_result(k):
    resets = []

    class Own(k.Model):
        def evaluate(self, *args, **kwargs):
            return super().evaluate(*args, **kwargs) | {"extra": 5}

        def reset_metrics(self):
            resets.append(True)
            super().reset_metrics()

        def get_metrics_result(self):
            return {"twice": 2 * super().get_metrics_result()["loss"]}

    history = line(k, Own).fit(X, ONES, validation_split=0.5, verbose=0).history
    assert (history, len(resets)) == ({"twice": [2], "val_twice": [2], "val_extra": [5]}, 2)


def test_every_hook_of_a_callback_is_called_in_order(k):
    seen = []

    def noting(name):
        def hook(self, *args, **kwargs):
            logs = kwargs.get("logs", args[-1])
            assert all(type(value) is float for key, value in logs.items() if key != "outputs")
            seen.append(" ".join([name[3:], *sorted(logs)]))

        return hook

    phases = ("train", "epoch", "batch", "test", "test_batch", "predict", "predict_batch")
    hooks = {name: noting(name) for phase in phases for name in (f"on_{phase}_begin", f"on_{phase}_end")}
    callbacks, model = [type("Noting", (k.callbacks.Callback,), hooks)()], line(k)
    model.fit(X, ONES, validation_data=(X, ONES), callbacks=callbacks, verbose=0)
    model.evaluate(X, ONES, callbacks=callbacks, verbose=0)
    model.predict(X, callbacks=callbacks, verbose=0)
    testing = ["test_begin", "test_batch_begin", "test_batch_end loss", "test_end loss"]
    assert seen == [
        *["train_begin", "epoch_begin", "batch_begin", "batch_end loss", *testing],
        *["epoch_end loss val_loss", "train_end loss val_loss", *testing],
        *["predict_begin", "predict_batch_begin", "predict_batch_end outputs", "predict_end"],
    ]


def test_a_callback_is_given_the_model_and_may_stop_any_loop(k):
    class Stop(k.callbacks.Callback):
        def set_model(self, model):
            self.target = model

        def set_params(self, params):
            self.settings = [params[name] for name in ("epochs", "steps", "verbose")]

        def on_test_batch_begin(self, batch, logs=None):
            self.target.stop_evaluating = True

        def on_predict_batch_begin(self, batch, logs=None):
            self.target.stop_predicting = True

    stop, model = Stop(), line(k, loss="mae")
    assert model.evaluate(X, X, batch_size=2, callbacks=[stop], verbose=0) == 0.5
    assert len(model.predict(X, batch_size=2, callbacks=[stop], verbose=0)) == 2
    assert stop.settings == [1, 4, 0]


def stopping(k, name, values, metrics=(), **options):
    class Feed(k.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            logs[name] = values[epoch]

    stopper = k.callbacks.EarlyStopping(name, **options)
    model = line(k, metrics=list(metrics))
    history = model.fit(X, ONES, epochs=len(values), callbacks=[Feed(), stopper], verbose=0)
    return len(history.epoch), stopper.best_epoch, stopper.wait


def test_early_stopping_takes_its_direction_from_the_metric(k):
    assert stopping(k, "hits", [1, 2, 3], [k.metrics.BinaryAccuracy(name="hits")]) == (3, 2, 0)
    assert stopping(k, "acc", [1, 2, 3], [k.losses.MeanSquaredError(name="acc")]) == (2, 0, 1)
    assert stopping(k, "val_mae", [3, 2, 2, 1], ["mae"]) == (3, 1, 1)
    for name in ("f1", "one_minus_accuracy"):
        with pytest.raises(ValueError, match="mode"):
            stopping(k, name, [1, 2])


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([5, 4.8, 4.6, 1], {"min_delta": 0.5, "patience": 2}, (3, 0, 2)),
        ([5, 4, 4, 1], {"baseline": 2, "patience": 2}, (3, 1, 3)),
        ([1, 5, 4, 6, 7], {"start_from_epoch": 1}, (4, 2, 1)),
        ([np.nan, np.nan, np.nan], {}, (2, 0, 1)),
    ],
)
def test_early_stopping_counts_its_patience(k, values, options, expected):
    assert stopping(k, "loss", values, **options) == expected


def test_metrics_are_named_reset_and_may_give_dicts(k):
    class LabelRange(k.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.parts = {"means": [k.metrics.Mean(), k.metrics.Mean()]}

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.parts["means"][0].update_state(k.ops.min(y_true))
            self.parts["means"][1].update_state(k.ops.max(y_true))

        def result(self):
            return {"low": self.parts["means"][0].result(), "high": self.parts["means"][1].result()}

    assert LabelRange().name.startswith("label_range")
    model = line(k, loss="mae", metrics=[LabelRange(), k.losses.MeanAbsoluteError(), lambda y, p: y])
    model.evaluate(X, 9 * ONES, verbose=0)
    expected = {"loss": 3.5, "low": 0, "high": 7, "mean_absolute_error": 3.5, "lambda": 3.5}
    assert model.evaluate(X, X, verbose=0, return_dict=True) == expected


def test_a_mean_counts_each_sample_once(k):
    mean = k.metrics.Mean()
    mean.update_state(np.ones((1, 9), np.float32))
    mean.update_state(np.full((1, 1), 3, np.float32))
    assert float(mean.result()) == 2
    mean.update_state(np.full(5, 8, np.float32), sample_weight=1.0)
    assert float(mean.result()) == 4


def test_several_outputs_are_logged_under_their_layers_names(k):
    x = k.layers.Input((1,))
    model = k.Model(x, [zero(k, name="size")(x), zero(k, name="age")(x)])
    model.compile("sgd", {"size": "mse", "age": "mae"}, {"size": 10.0, "age": 1.0}, ["mae", "mse"])
    labels = {"age": 3 * ONES, "size": 2 * ONES}
    expected = {"loss": 43, "size_loss": 4, "age_loss": 3, "age_mse": 9, "size_mae": 2}
    assert model.evaluate(X, labels, verbose=0, return_dict=True) == expected
    assert model.evaluate(X, labels, verbose=0) == list(expected.values())


def test_outputs_without_names_are_logged_under_their_losses(k):
    class Pair(k.Model):
        def __init__(self):
            super().__init__()
            self.dense = zero(k)

        def call(self, x):
            return self.dense(x), self.dense(x)

    model = Pair()
    model.compile("sgd", ["mse", "mae"], metrics=[["mae"], ["mae"]])
    logs = model.evaluate(X, (2 * ONES, 3 * ONES), verbose=0, return_dict=True)
    assert logs == {"loss": 7, "mse_loss": 4, "mae_loss": 3, "mae": 2, "mae_1": 3}


def test_a_list_of_one_output_is_that_output(k):
    x = k.layers.Input((1,))
    assert k.Model([x], [zero(k)(x)]).predict(X, verbose=0).shape == (8, 1)


def test_a_loss_of_the_users_gets_floats_of_matching_rank(k):
    class Square(k.losses.Loss):
        def call(self, y_true, y_pred):
            return k.ops.mean(y_true * y_true - y_pred, axis=-1)

    class Halved(k.losses.MeanSquaredError):
        def __call__(self, y_true, y_pred, sample_weight=None):
            return super().__call__(y_true, y_pred, sample_weight) / 2

    labels = np.full((8, 1), 20, np.uint8)
    assert line(k, loss=Square("square", "sum")).evaluate(X, labels, verbose=0) == 3200
    assert line(k, loss=Halved()).evaluate(X, labels, verbose=0) == 200
    x = k.layers.Input((1,))
    vector = k.Model(x, (zero(k)(x) + x)[:, 0])
    vector.compile("sgd", lambda y, p: k.ops.mean(k.ops.abs(y - p), axis=-1))
    assert vector.evaluate(X, X, verbose=0) == 0


def test_a_functional_model_lists_its_weights_by_depth(k):
    x = k.layers.Input((1,))
    short, shared = k.layers.Dense(2)(x), k.layers.Dense(3)
    deep = k.layers.Dense(5)(shared(k.layers.Dense(1)(x)))
    late = k.layers.Dense(4)(x)
    for outputs, expected in (
        ([short, shared(x), deep, late], [1, 3, 2, 5, 4]),
        ({"z": short, "m": deep * 2, "a": late}, [1, 3, 5, 4, 2]),
    ):
        assert [len(bias) for bias in k.Model(x, outputs).get_weights()[1::2]] == expected


def test_a_layer_lists_its_weights_as_they_were_made_and_the_fixed_ones_last(k):
    class Stack(k.layers.Layer):
        def __init__(self, first):
            super().__init__()
            self.fixed = self.add_weight((1,), trainable=False)
            self.plain = k.Variable(np.zeros(2, np.float32))
            self.added = self.add_weight((3,))
            self.first, self.evens, self.odds = first, [], []
            for size in (5, 7):
                self.evens.append(k.layers.Embedding(size, 1))
                self.odds.append(k.layers.Embedding(size + 1, 1))

        def call(self, x):
            return [layer(x) for layer in (self.first, *self.evens, *self.odds)]

    stack = Stack(k.layers.Embedding(4, 1))
    stack(IDS * 0)
    assert [len(weight) for weight in stack.get_weights()] == [2, 3, 1, 4, 5, 6, 7, 8]


def test_a_single_weight_can_be_frozen_or_spared_from_decay(k):
    x = k.layers.Input((1,))
    model = k.Model(x, k.layers.Dense(1, kernel_initializer="ones", bias_initializer="ones", name="d")(x))
    kernel, bias = model.weights
    assert (bias.name, bias.path) == ("bias", "d/bias")
    optimizer = k.optimizers.SGD(1.0, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(var_names=["kernel"])
    optimizer.exclude_from_weight_decay(None, ["^bias$", "d/"])
    model.compile(optimizer, "mse")
    model.fit(0 * X, ONES, verbose=0)
    assert [weight.item() for weight in model.get_weights()] == [0.5, 1]
    kernel.trainable = False
    assert [weight.name for weight in model.trainable_weights] == ["bias"]
    model.trainable = True
    assert len(model.trainable_weights) == 2
    model.get_layer("d").trainable = False
    kernel.trainable = True
    assert [weight.name for weight in model.trainable_weights] == ["kernel"]


def test_a_mask_follows_its_array_through_calls_of_the_users(k):
    class Block(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.attention, self.dense = k.layers.MultiHeadAttention(2, 2), k.layers.Dense(3)

        def call(self, x):
            return self.dense(self.attention(x, x))

    class Reader(k.Model):
        def __init__(self):
            super().__init__()
            self.embedding, self.block = k.layers.Embedding(5, 4, "ones", mask_zero=True), Block()
            self.read = k.layers.LSTM(2)

        def call(self, ids):
            return self.read(self.block(self.embedding(ids)))

    for model in (
        Reader(),
        k.Sequential([k.layers.Embedding(5, 4, mask_zero=True), Block(), k.layers.GRU(2)]),
    ):
        expected = k.numpy(model(IDS[:, :3]))
        np.testing.assert_allclose(k.numpy(model(IDS)), expected, atol=1e-6)
        np.testing.assert_allclose(model.predict(IDS, verbose=0), expected, atol=1e-6)


def test_a_mask_reaches_the_loss_and_the_metrics_through_overrides(k):
    class Tagger(k.Model):
        def __init__(self):
            super().__init__()
            self.embedding, self.head = k.layers.Embedding(5, 4, mask_zero=True), zero(k)

        def call(self, ids):
            return self.head(self.embedding(ids))

    class Scored(Tagger):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            return k.losses.MeanAbsoluteError()(y, y_pred)

    for model in (Tagger(), Scored()):
        model.compile(k.optimizers.SGD(0.0), "mae", metrics=["mse"])
        labels = np.float32([[[2], [2], [2], [9], [9]]])
        assert model.evaluate(IDS, labels, verbose=0) == pytest.approx([2, 4])
        assert model.fit(IDS, labels, verbose=0).history["mse"] == pytest.approx([4])


def test_a_query_that_sees_no_key_has_no_scores(k):
    x, mask = np.ones((1, 2, 2), np.float32), np.array([[[True, True], [False, False]]])
    _, scores = k.layers.MultiHeadAttention(1, 2)(x, x, attention_mask=mask, return_attention_scores=True)
    assert k.numpy(scores).tolist() == [[[[0.5, 0.5], [0, 0]]]]


def test_a_second_build_makes_no_weights(k):
    dense, embedding = k.layers.Dense(1), k.layers.Embedding(2, 1)
    for layer in (dense, embedding, embedding):
        layer.build((None, 1))
    with pytest.raises(ValueError, match="already built"):
        dense.build((None, 1))
    assert (len(dense.weights), len(embedding.weights)) == (2, 1)


def test_an_unbuilt_layer_has_no_count_of_parameters(k):
    for layer in (k.layers.Dense(1), k.Sequential([k.layers.Dense(1)])):
        with pytest.raises(ValueError, match="built"):
            layer.count_params()


def test_a_functional_model_lists_its_inputs_among_its_layers(k):
    early, late = k.layers.Input((1,), name="early"), k.layers.Input((1,), name="late")
    hidden = k.layers.Dense(1, name="b")(k.layers.Dense(1, name="a")(early))
    model = k.Model([late, early], [k.layers.Dense(1, name="c")(hidden), k.layers.Dense(1, name="d")(late)])
    assert [layer.name for layer in model.layers] == ["early", "a", "b", "late", "c", "d"]
    assert model.get_layer("early") is model.layers[0]
    assert model.layers[0].weights == []


def test_binary_accuracy_by_name_has_its_threshold_at_a_half(k):
    model = k.Sequential([k.layers.Input((1,)), k.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", k.losses.BinaryCrossentropy(from_logits=True), metrics=["binary_accuracy"])
    assert model.evaluate(np.float32([[0.25], [2]]), np.ones((2, 1)), verbose=0)[1] == 0.5


@pytest.mark.parametrize(
    ("reduction", "weights"), [("sum", None), (None, None), ("sum_over_batch_size", [1, 2])]
)
def test_a_loss_does_not_guess_whether_a_vector_is_one_sample(reduction, weights):
    loss = bw.losses.MeanSquaredError(reduction)
    with pytest.raises(ValueError, match="one sample or several"):
        loss(np.zeros(2), np.ones(2), weights)
    assert np.all(loss(np.zeros(2), np.ones((2, 1)), weights) >= 1)
