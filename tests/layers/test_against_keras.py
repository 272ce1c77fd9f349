"""Training from the same weights gives Keras's numbers, for each layer, loss and optimizer."""

import os

import everyday
import numpy as np
import pytest

import branchwise as bw

pytestmark = pytest.mark.peer

RNG = np.random.default_rng(0)
IDS = RNG.integers(1, 6, (10, 5)) * (np.arange(5) < RNG.integers(2, 6, (10, 1)))
CLASSES, WEIGHTS = RNG.integers(0, 3, 10), RNG.random(10)
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES]

BODIES = {
    "GRU": lambda layers, x: layers.GRU(3, reset_after=False, go_backwards=True)(x)[:, None],
    "LSTM": lambda layers, x: layers.LSTM(3, "silu", return_sequences=True)(x)[:, 1:],
    "causal": lambda layers, x: layers.Conv1D(4, 2, padding="causal", dilation_rate=2, groups=2)(x),
    "same": lambda layers, x: layers.Conv1D(3, 4, 2, "same", activation="gelu")(x),
    "norm": lambda layers, x: layers.LayerNormalization()(layers.Dense(3, "softplus")(x)),
    "attention": lambda layers, x: layers.MultiHeadAttention(2, 3, 2, use_bias=False)(
        x, layers.Dense(3)(x), use_causal_mask=True
    ),
}
TRAININGS = {
    "GRU": lambda o, c: (o.SGD(0.1, 0.9, True, clipnorm=0.1), "sparse_categorical_crossentropy", CLASSES),
    "LSTM": lambda o, c: (o.RMSprop(0.01, clipvalue=0.01), c.CategoricalCrossentropy(False, 0.1), ONE_HOT),
    "causal": lambda o, c: (o.Adam(0.01, amsgrad=True), c.BinaryCrossentropy(label_smoothing=0.1), ONE_HOT),
    "same": lambda o, c: (o.AdamW(0.01, 0.1, global_clipnorm=0.1), c.MeanSquaredError("sum"), ONE_HOT),
    "norm": lambda o, c: (o.SGD(o.schedules.PolynomialDecay(0.1, 4, power=2)), "mae", ONE_HOT),
    "attention": lambda o, c: (
        o.SGD(o.schedules.CosineDecay(0.0, 3, 0.1, warmup_target=0.5, warmup_steps=2), weight_decay=0.1),
        c.SparseCategoricalCrossentropy(),
        CLASSES,
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_two_epochs_end_alike(name):
    os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    bw.set_random_seed(0)
    start, results = None, []
    for library in (bw, keras):
        layers = library.layers
        ids = layers.Input((5,), dtype="int32")
        x = BODIES[name](layers, layers.Embedding(6, 4, "he_normal", mask_zero=True)(ids))
        model = library.Model(ids, layers.Dense(3, "softmax")(layers.GlobalAveragePooling1D()(x)))
        start = start or model.get_weights()
        model.set_weights(start)
        optimizer, loss, labels = TRAININGS[name](library.optimizers, library.losses)
        model.compile(optimizer, loss, metrics=["accuracy"])
        options = {"validation_split": 0.25, "shuffle": False, "sample_weight": WEIGHTS}
        history = model.fit(IDS, labels, 3, 2, 0, **options).history
        results.append([*(history[key] for key in sorted(history)), *model.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


IMAGE_LAYERS = [
    ("Conv2D", (6, (2, 3), (2, 1), "same"), {"groups": 2, "activation": "relu"}),
    ("Conv2D", (3, 3), {"padding": "same", "dilation_rate": (2, 3), "data_format": "channels_first"}),
    ("DepthwiseConv2D", (3, 2, "same", 2), {}),
    *(
        ("Conv2DTranspose", (3, size, 3, padding, extra), {})
        for size in ((2, 3), (4, 5))
        for padding in ("valid", "same")
        for extra in (None, (0, 2))
    ),
    ("Conv2DTranspose", (3, (2, 3), 1, "same"), {"dilation_rate": 3}),
    ("MaxPooling2D", (3, 2, "same"), {}),
    ("AveragePooling2D", ((2, 4), 3, "same"), {}),
    ("GlobalMaxPooling2D", ("channels_first", True), {}),
    ("ZeroPadding2D", ((1, 2),), {}),
    ("BatchNormalization", (2, 0.5), {"center": False}),
]


@pytest.mark.parametrize(("name", "arguments", "options"), IMAGE_LAYERS)
def test_an_image_layer_trains_alike(name, arguments, options):
    os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    images, start, results = np.random.default_rng(0).normal(size=(4, 7, 8, 4)).astype(np.float32), None, []
    for library in (bw, keras):
        layers = library.layers
        stack = [
            layers.Input(images.shape[1:]),
            layers.Dense(4),
            getattr(layers, name)(*arguments, **options),
        ]
        model = library.Sequential(stack)
        start = start or model.get_weights()
        model.set_weights(start)
        model.compile(library.optimizers.SGD(0.5), "mse")
        model.fit(images, np.cos(model.predict(images, verbose=0)), 2, shuffle=False, verbose=0)
        results.append([model.predict(images, verbose=0), *model.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, strict=True)


@pytest.fixture(scope="module")
def keras():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    return pytest.importorskip("keras")


@pytest.mark.filterwarnings("ignore:.*was passed an input with a mask")
@pytest.mark.parametrize("name", everyday.BODIES)
def test_an_everyday_layer_trains_alike(name, keras):
    bw.set_random_seed(0)
    start, results = None, []
    for library in (bw, keras):
        model = everyday.model_of(library, name)
        start = start or model.get_weights()
        model.set_weights(start)
        model.compile(library.optimizers.SGD(0.1), library.losses.Huber(0.5))
        labels, weights = np.arange(6) % 3, {0: 2.0, 2: 0.5}
        history = model.fit(everyday.IDS, labels, 3, verbose=0, shuffle=False, class_weight=weights).history
        results.append([history["loss"], model.predict(everyday.IDS, verbose=0), *model.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("name", "options"), everyday.METRICS)
def test_a_metric_counts_alike(name, options, keras):
    ours, theirs = getattr(bw.metrics, name)(**options), getattr(keras.metrics, name)(**options)
    for update in (bw.function(ours.update_state), theirs.update_state):
        update(everyday.LABELS[:25] * 1.0, everyday.SCORES[:25], everyday.WEIGHTS[:25])
        update(everyday.LABELS[25:] * 1.0, everyday.SCORES[25:])
    np.testing.assert_allclose(ours.result(), keras.ops.convert_to_numpy(theirs.result()), rtol=1e-4)


def test_callbacks_act_alike(keras, tmp_path):
    found = []
    for library in (bw, keras):
        callbacks, folder = library.callbacks, tmp_path / library.__name__
        folder.mkdir()
        script = [5, 4, 4, 4, 4, 3, 3.5, 3, 3, 3, 3, 1]
        chosen = [
            callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(loss=script[epoch])),
            callbacks.ReduceLROnPlateau("loss", 0.5, 2, cooldown=2, min_lr=0.2),
            callbacks.ModelCheckpoint(folder / "{epoch}-{loss}.keras", "loss", save_best_only=True),
            callbacks.CSVLogger(folder / "log.csv", ";"),
        ]
        model = library.Sequential([library.Input((1,)), library.layers.Dense(1)])
        model.compile(library.optimizers.SGD(1.0), "mse")
        model.fit(np.zeros((2, 1)), np.zeros(2), epochs=len(script), callbacks=chosen, verbose=0)
        rows = [line.split(";") for line in (folder / "log.csv").read_text().splitlines()]
        found.append(
            (
                sorted(path.name for path in folder.iterdir()),
                rows[0],
                [(round(float(row[1]), 6), row[2:]) for row in rows[1:]],
            )
        )
    assert found[0] == found[1]


def test_utilities_agree(keras):
    ragged = [[1, 2, 3, 4], [], [5]]
    for options in ({}, {"maxlen": 2}, {"maxlen": 3, "padding": "post", "truncating": "post", "value": 9}):
        np.testing.assert_equal(*(each.utils.pad_sequences(ragged, **options) for each in (bw, keras)))
    np.testing.assert_equal(*(each.utils.to_categorical([[2], [0]], 4) for each in (bw, keras)))
