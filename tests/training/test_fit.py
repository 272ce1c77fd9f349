"""`compile`, `fit` and `evaluate`."""

import signal

import numpy as np
import pytest

import branchwise as bw
from branchwise import layers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(10, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [3]])
CLASSES = np.arange(10) % 2
IDS = RNG.integers(1, 6, (10, 4))


def linear(units=1, optimizer="sgd", loss="mse", **options):
    model = bw.Sequential([layers.Input((3,)), layers.Dense(units, kernel_initializer="ones")])
    model.compile(optimizer, loss, **options)
    return model


def test_fit_is_gradient_descent_with_one_trace_for_each_batch_size():
    kernel, bias, expected = np.ones((3, 1)), 0, []
    for _ in range(3):
        errors = []
        for rows in (slice(4), slice(4, 8), slice(8, 10)):
            error = X[rows] @ kernel + bias - Y[rows]
            kernel, bias = kernel - 0.02 * X[rows].T @ error / len(error), bias - 0.02 * error.mean()
            errors += list(error)
        expected.append([np.square(errors).mean(), np.abs(errors).mean()])

    model, options = linear(metrics=["mae"]), {"batch_size": 4, "shuffle": False, "verbose": 0}
    first = model.fit(X, Y[:, 0], **options)
    rest = model.fit(X.astype(float), Y[:, 0], epochs=3, initial_epoch=1, **options)
    results = [first.history[name] + rest.history[name] for name in ("loss", "mae")]
    np.testing.assert_allclose(np.transpose(results), expected, rtol=1e-5)
    np.testing.assert_allclose(model.get_weights()[0], kernel, rtol=1e-5)
    assert (rest.epoch, model.history, model._trainer.train_step.trace_count) == ([1, 2], rest, 2)


def test_evaluate_and_validation_agree():
    model = linear(metrics=[lambda y, p: p.max(axis=1)])
    history = model.fit(X, Y, validation_split=0.25, verbose=0).history
    logs = model.evaluate(X[7:], Y[7:], batch_size=2, verbose=0, return_dict=True)
    predicted = model.predict(X[7:])
    assert list(logs.values()) == pytest.approx([np.square(predicted - Y[7:]).mean(), predicted.mean()])
    assert history["val_loss"] == pytest.approx([logs["loss"]])
    weighted = linear().evaluate(X, Y, sample_weight=CLASSES, verbose=0)
    assert weighted == pytest.approx((np.square(X.sum(1) - Y[:, 0]) * CLASSES).mean())


@pytest.mark.parametrize(
    ("units", "loss", "labels"),
    [
        (1, bw.losses.BinaryCrossentropy(from_logits=True), X[:, 0] > 0),
        (2, bw.losses.SparseCategoricalCrossentropy(from_logits=True), (X[:, :1] > 0).astype(float)),
        (2, bw.losses.CategoricalCrossentropy(from_logits=True), np.eye(2)[(X[:, 0] > 0) * 1]),
    ],
)
def test_accuracy_suits_the_labels(units, loss, labels):
    model = linear(units, bw.optimizers.Adam(0.3), loss, metrics=["accuracy"])
    accuracy = model.fit(X, labels, epochs=60, verbose=0).history["accuracy"]
    assert accuracy[0] < accuracy[-1] == 1


class Attending(layers.Layer):
    supports_masking = True

    def build(self, input_shape):
        self.attention = layers.MultiHeadAttention(2, 2, dtype=self.dtype)
        self.norm = layers.LayerNormalization(dtype=self.dtype)

    def call(self, x, mask=None):
        return self.norm(x + self.attention(x, x, value_mask=mask, use_causal_mask=True))


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: layers.GRU(3, return_sequences=True, **options),
        lambda **options: layers.LSTM(3, return_sequences=True, go_backwards=True, **options),
        lambda **options: layers.Conv1D(3, 2, 2, "same", activation="gelu", **options),
        Attending,
    ],
)
def test_a_step_follows_finite_differences(make):
    bw.set_random_seed(0)
    double, ids = {"dtype": "float64"}, IDS * (np.arange(4) <= CLASSES[:, None] + 2)
    embedding = layers.Embedding(6, 4, "orthogonal", mask_zero=True, **double)
    head = [layers.GlobalAveragePooling1D(**double), layers.Dense(2, "softmax", **double)]
    model = bw.Sequential([embedding, make(**double), *head])
    model.compile(bw.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    model(ids)
    before = model.get_weights()
    model.fit(ids, CLASSES, verbose=0)
    after = model.get_weights()
    directions = [RNG.normal(size=weight.shape) for weight in before]

    def loss_at(distance):
        model.set_weights([w + distance * d for w, d in zip(before, directions, strict=True)])
        return model.evaluate(ids, CLASSES, verbose=0)

    slope = sum(((old - new) * d).sum() for old, new, d in zip(before, after, directions, strict=True))
    assert slope == pytest.approx((loss_at(1e-6) - loss_at(-1e-6)) / 2e-6, rel=1e-5)


def test_masked_steps_count_in_neither_loss_nor_metrics():
    model = bw.Sequential([layers.Embedding(6, 6, mask_zero=True), layers.Activation("softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    padded = np.pad(IDS, ((0, 0), (0, 3)))
    assert model.evaluate(padded, padded, verbose=0) == pytest.approx(model.evaluate(IDS, IDS, verbose=0))


def test_ignored_labels_count_in_no_metric():
    loss = bw.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    model = linear(2, loss=loss, metrics=["accuracy", "sparse_categorical_crossentropy"])
    assert model.evaluate(X, -CLASSES, verbose=0) == pytest.approx([np.log(2), 1, np.log(2)])


def test_a_callback_may_evaluate_in_the_middle_of_an_epoch():
    class Evaluating(bw.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.evaluate(X, Y + 100, verbose=0)

    options = {"batch_size": 4, "shuffle": False, "verbose": 0}
    assert (
        linear().fit(X, Y, callbacks=[Evaluating()], **options).history
        == linear().fit(X, Y, **options).history
    )


def test_a_seed_repeats_weights_dropout_and_shuffling():
    def train(seed):
        bw.set_random_seed(seed)
        model = bw.Sequential([layers.Dense(8), layers.Dropout(0.5), layers.Dense(1)])
        model.compile("adam", "mse")
        return model.fit(X, Y, batch_size=5, epochs=2, verbose=0).history

    assert train(1) == train(1) != train(2)


def test_dropout_draws_anew_in_each_step_and_not_in_validation():
    model = bw.Sequential([layers.Dense(1), layers.Dropout(0.5, seed=0)])
    model.compile(bw.optimizers.SGD(0.0), "mse")
    history = model.fit(X, Y, epochs=3, validation_data=(X, Y), shuffle=False, verbose=0).history
    assert (len(set(history["loss"])), len(set(history["val_loss"]))) == (3, 1)


def test_several_outputs_and_frozen_layers():
    x, frozen = layers.Input((3,)), layers.Dense(1, trainable=False)
    model = bw.Model(x, {"size": frozen(x), "kind": layers.Dense(1, "sigmoid")(x)})
    model.compile("sgd", {"kind": "binary_crossentropy", "size": "mse"}, {"size": 0.5}, {"kind": "accuracy"})
    before, predicted = frozen.get_weights(), model.predict(X)
    surprise = -np.log(np.where(CLASSES, predicted["kind"].T, 1 - predicted["kind"].T)).mean()
    history = model.fit(X, {"kind": CLASSES, "size": Y}, verbose=0).history
    assert list(history) == ["loss", "kind_accuracy", "size_loss", "kind_loss"]
    assert history["loss"] == pytest.approx(
        [surprise + np.square(predicted["size"] - Y).mean() / 2], rel=1e-5
    )
    np.testing.assert_equal(frozen.get_weights(), before)
    frozen.trainable = True
    model.fit(X, {"kind": CLASSES, "size": Y}, verbose=0)
    assert frozen.get_weights()[1] != before[1]


def test_early_stopping_restores_the_best_weights():
    model, stopper = linear(), bw.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    history = model.fit(X, Y, epochs=9, validation_data=(X, -Y), callbacks=[stopper], verbose=0)
    assert (history.epoch, stopper.best_epoch, stopper.stopped_epoch) == ([0, 1, 2], 0, 2)
    assert model.evaluate(X, -Y, verbose=0) == history.history["val_loss"][0]
    with pytest.raises(ValueError, match=r"'val_loss'.* the names are loss"):
        model.fit(X, Y, callbacks=[stopper], verbose=0)


@pytest.mark.parametrize(("verbose", "shown"), [("auto", "Epoch 2/2: loss: "), (1, "3/3"), (2, "val_loss: ")])
def test_progress_is_shown(verbose, shown, capsys):
    pytest.importorskip("ipykernel")  # Importing it does not make a notebook.
    linear().fit(X, Y, 4, 2, verbose, validation_data=(X, Y))
    assert shown in capsys.readouterr().out


LAST_IS_BAD = np.append(CLASSES[:-1], 2)
SPARSE = {"units": 2, "loss": "sparse_categorical_crossentropy"}


@pytest.mark.parametrize(
    ("compiled", "data", "message"),
    [
        ({}, {"y": Y[:9]}, "x has 10, y has 9"),
        ({}, {"y": None}, "labels, y, are missing"),
        ({}, {"y": X}, r"labels must have the shape \(10, 1\)"),
        ({}, {"x": X[:0], "y": Y[:0]}, "no samples"),
        ({}, {"x": X[:, :2]}, "size 3"),
        ({}, {"sample_weight": X}, "sample_weight must have the shape"),
        ({}, {"validation_data": (X, Y[:3])}, "y has 3"),
        ({}, {"validation_split": 0.99}, "empty"),
        ({}, {"batch_size": 0}, "batch_size"),
        (SPARSE, {"y": LAST_IS_BAD}, r"2 at \[9\].* range \[0, 2\)"),
        (SPARSE, {"y": CLASSES, "validation_data": (X, -CLASSES)}, "-1 at"),
        (SPARSE, {"y": CLASSES / 2}, "cannot be cast"),
        ({"loss": "binary_crossentropy"}, {"y": LAST_IS_BAD}, r"2.0 is outside the range \[0, 1\]"),
        ({"loss": bw.losses.MeanSquaredError(reduction=None)}, {}, "must be a scalar"),
        ({"units": 3, "loss": lambda y, p: (y - p) ** 2}, {"y": X}, "must be a scalar"),
    ],
)
def test_bad_input_is_refused_before_any_weight_changes(compiled, data, message):
    model = linear(**compiled)
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"x": X, "y": Y, "batch_size": 2, "shuffle": False, "verbose": 0} | data)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda model: model.fit(X, Y), RuntimeError, "compile"),
        (lambda model: model.evaluate(X, Y), RuntimeError, "compile"),
        (lambda model: model.compile("adam"), ValueError, "needs a loss"),
        (lambda model: model.compile("adan", "mse"), ValueError, "unknown optimizer"),
        (lambda model: model.compile("adam", "mes"), ValueError, "unknown loss"),
        (lambda model: model.compile("adam", bw.losses.MeanSquaredError), TypeError, "instance"),
        (lambda model: model.compile("adam", "mse", metrics=["f2"]), ValueError, "unknown metric"),
    ],
)
def test_a_missing_or_wrong_compile_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action(bw.Sequential([layers.Dense(1)]))


def test_an_interrupt_between_two_updates_waits_for_the_step(ctrl_c_works):
    class Interrupted(bw.optimizers.SGD):
        def _change(self, gradient, *args):
            if gradient.ndim == 1:  # The bias, after the kernel has changed.
                bw.callback(signal.raise_signal, None, signal.SIGINT)
            return super()._change(gradient, *args)

    model, whole, handler = linear(optimizer=Interrupted()), linear(), signal.getsignal(signal.SIGINT)
    whole.fit(X, Y, shuffle=False, verbose=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, epochs=5, shuffle=False, verbose=0)
    np.testing.assert_allclose(np.append(*model.get_weights()), np.append(*whole.get_weights()), rtol=1e-6)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_step_written_by_hand_matches_fit_decorated_or_not():
    def train(decorate):
        model = bw.Sequential([layers.Dense(1, kernel_initializer="ones")])
        optimizer, loss = bw.optimizers.Adam(0.1), bw.losses.MeanSquaredError()
        model.build((None, 3))

        @decorate
        def step(x, y):
            weights = model.trainable_weights
            value, gradients = bw.value_and_grad(lambda _: loss(y, model(x, training=True)))(weights)
            optimizer.apply(gradients, weights)
            return value

        return [step(X, Y) for _ in range(3)]

    expected = linear(optimizer=bw.optimizers.Adam(0.1)).fit(X, Y, epochs=3, verbose=0).history["loss"]
    with bw.eager():
        eager = linear(optimizer=bw.optimizers.Adam(0.1)).fit(X, Y, epochs=3, verbose=0).history["loss"]
    np.testing.assert_allclose([train(bw.function), train(lambda f: f), eager], [expected] * 3, rtol=1e-5)


def test_bert_can_be_fine_tuned():
    bw.set_random_seed(0)
    ids = layers.Input((4,), dtype="int32")
    pooled = bw.models.BertModel(bw.models.BertConfig(6, 8, 1, 2, 8, 4))(ids)[1]
    model = bw.Model(ids, layers.Dense(2, "softmax")(pooled))
    model.compile(bw.optimizers.AdamW(0.02), "sparse_categorical_crossentropy")
    losses = model.fit(IDS, IDS[:, 0] % 2, epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 5


@pytest.mark.peer
def test_twenty_adam_steps_of_a_transformer_follow_pytorch():
    import torch

    torch.manual_seed(0)
    ids = np.random.default_rng(1).integers(0, 12, (16, 9))
    table, head = torch.nn.Embedding(12, 16), torch.nn.Linear(16, 12)
    blocks = [torch.nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu", batch_first=True) for _ in range(2)]

    tokens = layers.Input((8,), dtype="int64")
    x, weights = layers.Embedding(12, 16)(tokens), [table.weight]
    for block in blocks:
        x += layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization(epsilon=1e-5)(x)
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))
        attention = block.self_attn
        for kernel, bias in zip(
            attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3), strict=True
        ):
            weights += [kernel.T.reshape(16, 2, 8), bias.reshape(2, 8)]
        weights += [attention.out_proj.weight.T.reshape(2, 8, 16), attention.out_proj.bias]
        weights += [*block.norm1.parameters(), block.linear1.weight.T, block.linear1.bias]
        weights += [block.linear2.weight.T, block.linear2.bias, *block.norm2.parameters()]
    model = bw.Model(tokens, layers.Dense(12)(x))
    model.set_weights([weight.detach().numpy() for weight in (*weights, head.weight.T, head.bias)])
    # PyTorch adds its epsilon after the bias correction, so both get one that is too small to matter.
    model.compile(bw.optimizers.Adam(0.003, epsilon=1e-12), bw.losses.SparseCategoricalCrossentropy(True))
    losses = model.fit(ids[:, :-1], ids[:, 1:], epochs=20, shuffle=False, verbose=0).history["loss"]

    optimizer = torch.optim.Adam(torch.nn.ModuleList([table, *blocks, head]).parameters(), 0.003, eps=1e-12)
    expected = []
    for _ in range(20):
        hidden = table(torch.tensor(ids[:, :-1]))
        for block in blocks:
            hidden = block(hidden, torch.ones(8, 8, dtype=torch.bool).triu(1))
        loss = torch.nn.functional.cross_entropy(head(hidden).mT, torch.tensor(ids[:, 1:]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    np.testing.assert_allclose(losses, expected, atol=1e-4, rtol=0)
    assert losses[-1] < 0.85 * losses[0]
