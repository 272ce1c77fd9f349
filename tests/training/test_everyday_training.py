"""The callbacks beyond `EarlyStopping`, the metrics that count, `class_weight`, and `bw.utils`."""

import contextlib
import csv

import numpy as np
import pytest

import branchwise as bw
from branchwise import callbacks, layers, metrics

RNG = np.random.default_rng(0)
LABELS = RNG.random((30, 2)) > 0.5
SCORES = (np.round(0.3 * LABELS + 0.7 * RNG.random((30, 2)), 1) * 0.9 + 0.04).astype(np.float32)
X = np.zeros((4, 1), np.float32)


def line(rate=1.0, **options):
    model = bw.Sequential([layers.Input((1,)), layers.Dense(1, kernel_initializer="ones")])
    model.compile(bw.optimizers.SGD(rate), "mse", **options)
    return model


def scripted(*losses):
    return callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(val_loss=losses[epoch]))


def test_a_plateau_lowers_the_rate_and_only_the_best_is_saved(tmp_path):
    model, log = line(), tmp_path / "log.csv"
    chosen = [
        scripted(np.nan, 4, 4, 4, 4, 4, 3, 3),
        callbacks.ReduceLROnPlateau(factor=0.5, patience=1, cooldown=2, min_lr=0.2),
        callbacks.ModelCheckpoint(tmp_path / "new" / "{epoch}-{val_loss}", save_best_only=True),
        callbacks.CSVLogger(log, append=True),
    ]
    model.fit(X, X, epochs=7, callbacks=chosen, verbose=0)
    model.fit(X, X, epochs=8, initial_epoch=7, callbacks=chosen, verbose=0)
    rows = list(csv.DictReader(log.read_text().splitlines()))
    assert [float(row["learning_rate"]) for row in rows] == [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.25]
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["1-nan", "2-4", "7-3"]
    assert float(bw.load_model(tmp_path / "new" / "7-3").optimizer.learning_rate) == 0.25
    assert model._trainer.train_step.trace_count == 1


def test_batches_are_counted_across_epochs_and_a_schedule_may_take_the_epoch_alone(tmp_path):
    saving = callbacks.ModelCheckpoint(tmp_path / "{epoch}.{batch}", save_weights_only=True, save_freq=3)
    schedules = [
        callbacks.LearningRateScheduler(f) for f in (lambda epoch: 1 + epoch, lambda _, rate: rate / 4)
    ]
    history = line().fit(X, X, 2, epochs=3, callbacks=[saving, *schedules], verbose=0).history
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2.1", "3.2"]
    assert history["learning_rate"] == [0.25, 0.5, 0.75]


def test_a_callback_that_cannot_work_says_so_before_any_step(tmp_path):
    model = bw.Sequential([layers.Dense(1), layers.Lambda(lambda x: x)])
    model.compile(bw.optimizers.SGD(lambda step: 0.1), "mse")
    for callback, error in (
        (callbacks.ModelCheckpoint(tmp_path / "m"), "lambda"),
        (callbacks.ReduceLROnPlateau(), "schedule"),
    ):
        with pytest.raises((ValueError, TypeError), match=error):
            model.fit(X, X, callbacks=[callback], verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_training_ends_at_a_nan():
    assert line().fit(X + np.nan, X, epochs=3, callbacks=[callbacks.TerminateOnNaN()], verbose=0).epoch == [0]


def chance_of_outranking(labels, scores):
    differences = scores[labels][:, None] - scores[~labels]
    return (differences > 0).mean() + (differences == 0).mean() / 2


@pytest.mark.parametrize("mode", [contextlib.nullcontext, bw.eager])
def test_the_counting_metrics_cover_all_batches(mode):
    chosen = [
        metrics.Precision([0.7, 0.3]),
        metrics.Recall(top_k=1, class_id=1),
        metrics.AUC(multi_label=True),
    ]
    chosen.append(metrics.FalseNegatives())
    with mode():
        update = bw.function(lambda *batch: [metric(*batch) for metric in chosen])
        update(LABELS[:15], SCORES[:15])
        precision, recall, area, missed = update(LABELS[15:], SCORES[15:])
    assert precision == pytest.approx([LABELS[SCORES > limit].mean() for limit in (0.7, 0.3)])
    assert recall == pytest.approx(SCORES.argmax(axis=1)[LABELS[:, 1]].mean())
    assert area == pytest.approx(
        np.mean([chance_of_outranking(*pair) for pair in zip(LABELS.T, SCORES.T, strict=True)])
    )
    assert missed == (SCORES[LABELS] <= 0.5).sum()


def test_metrics_have_names_and_directions():
    model = line(metrics=["AUC", "precision"])
    results = model.evaluate(SCORES[:, :1], LABELS[:, 0], verbose=0, return_dict=True)
    assert results["AUC"] == pytest.approx(chance_of_outranking(LABELS[:, 0], SCORES[:, 0]))
    assert model._direction_of("precision") == "up"


@pytest.mark.parametrize("is_streamed", [False, True])
def test_class_weight_scales_training_and_not_validation(is_streamed):
    y = np.float32([1, 1, 2, 3])
    data = (bw.data.Dataset.from_tensor_slices((X, y)).batch(4),) if is_streamed else (X, y)
    model = line(0.0)
    history = model.fit(*data, validation_data=(X, y), class_weight={1: 3, "2": 0}, verbose=0).history
    assert history == {"loss": [(3 + 3 + 9) / 4], "val_loss": [(1 + 1 + 4 + 9) / 4]}
    with pytest.raises(ValueError, match="not both"):
        model.fit(X, y, class_weight={}, sample_weight=y)
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit(X, y, class_weight=[1, 2])


def test_utilities():
    assert bw.utils.to_categorical([[2], [0]]).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert bw.utils.pad_sequences([[1, 2, 3], [], [4]], 2).tolist() == [[2, 3], [0, 0], [0, 4]]
    series = np.arange(9)
    windows = bw.utils.timeseries_dataset_from_array(series, 10 * series[:6], 2, 2, 3, start_index=1)
    assert [part.tolist() for part in next(iter(windows))] == [[[1, 4], [3, 6], [5, 8]], [10, 30, 50]]
    seeded = bw.initializers.HeNormal(seed=1)
    np.testing.assert_equal(seeded((2, 2)), seeded((2, 2)))


def test_a_schedule_that_another_model_has_used_is_refused():
    optimizer = bw.optimizers.SGD(bw.optimizers.schedules.CosineDecay(0.1))
    first, second = line(), line()
    for _ in range(2):
        first.compile(optimizer, "mse")
        first.fit(X, X, verbose=0)
    second.compile(optimizer, "mse")
    with pytest.raises(ValueError, match=r"at step 2 .* new optimizer"):
        second.fit(X, X, verbose=0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sample_weight": [1, np.nan, 1, 1]}, ValueError, r"sample_weight must be finite.* nan at \[1\]"),
        ({"validation_data": (X, X, X + np.inf)}, ValueError, "sample_weight must be finite"),
        ({"class_weight": {2: 9}}, ValueError, "the class 2, but the model's are 0 to 1"),
        ({"class_weight": {-1: 9}}, ValueError, "the class -1"),
        ({"x": np.array(list("abcd"), object)}, bw.FeedError, "x holds text"),
        ({"x": [[1], [2, 3], [4], [5]]}, ValueError, "the rows of x differ in length"),
        ({"x": iter([(X, X)]), "y": None}, TypeError, "from_generator"),
        ({"steps_per_epoch": 1}, ValueError, "needs x to be a Dataset"),
    ],
)
def test_bad_data_are_named(arguments, error, message):
    model = bw.Sequential([layers.Dense(1)])
    model.compile("sgd", bw.losses.BinaryCrossentropy(from_logits=True))
    with pytest.raises(error, match=message):
        model.fit(**{"x": X, "y": X} | arguments, verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_a_loss_weight_must_be_finite():
    with pytest.raises(ValueError, match="loss_weights must be finite"):
        line().compile("sgd", "mse", loss_weights=[np.nan])


def test_columns_of_objects_are_read_as_their_items():
    rows = np.fromiter(([1.0], [2.0]), object)
    for model in (line(), bw.Sequential([layers.Dense(1)])):
        model.compile("sgd", "mse")
        want = model.evaluate(np.array([[1.0], [2.0]]), np.array([3, 4]), verbose=0)
        assert model.evaluate(rows, np.array([3, 4], object), verbose=0) == want
