"""Optimizers, schedules, losses and metrics against their formulas, decorated or not."""

import numpy as np
import pytest

import branchwise as bw
from branchwise import losses, metrics, optimizers
from branchwise.optimizers import schedules

RNG = np.random.default_rng(0)
START, GRADIENTS = RNG.normal(size=3), RNG.normal(size=(4, 3)) * [[3], [1], [0.1], [1]]


def with_momentum(nesterov):
    w, velocity = START, 0
    for g in GRADIENTS:
        velocity = 0.9 * velocity - 0.1 * g
        w = w + (0.9 * velocity - 0.1 * g if nesterov else velocity)
    return w


def with_rmsprop():
    w, square = START, 0
    for g in GRADIENTS:
        square = 0.9 * square + 0.1 * g**2
        w = w - 0.001 * g / np.sqrt(square + 1e-7)
    return w


def with_adam(decay=0.0, beta_2=0.999, amsgrad=False):
    w, mean, square, largest = START, 0, 0, 0
    for t, g in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * g, beta_2 * square + (1 - beta_2) * g**2
        largest = np.maximum(largest, square) if amsgrad else square
        w = w * (1 - 0.001 * decay) - 0.001 * (1 - beta_2**t) ** 0.5 / (1 - 0.9**t) * mean / (
            largest**0.5 + 1e-7
        )
    return w


NORMS = np.linalg.norm(GRADIENTS, axis=1, keepdims=True)
RULES = {
    "SGD": (optimizers.SGD, START - 0.01 * GRADIENTS.sum(0)),
    "momentum": (lambda: optimizers.SGD(0.1, 0.9), with_momentum(False)),
    "Nesterov": (lambda: optimizers.SGD(0.1, 0.9, True), with_momentum(True)),
    "RMSprop": (optimizers.RMSprop, with_rmsprop()),
    "Adam": (optimizers.Adam, with_adam()),
    "AMSGrad": (lambda: optimizers.Adam(beta_2=0.5, amsgrad=True), with_adam(0, 0.5, True)),
    "AdamW": (optimizers.AdamW, with_adam(0.004)),
    "Muon on a vector": (optimizers.Muon, with_adam()),
    "clipvalue": (lambda: optimizers.SGD(1, clipvalue=0.5), START - GRADIENTS.clip(-0.5, 0.5).sum(0)),
    "clipnorm": (lambda: optimizers.SGD(1, clipnorm=1), START - (GRADIENTS / NORMS.clip(1)).sum(0)),
    "global_clipnorm": (
        lambda: optimizers.SGD(1, global_clipnorm=1),
        START - (GRADIENTS / (NORMS * 2**0.5).clip(1)).sum(0),
    ),
    "schedule": (
        lambda: optimizers.SGD(lambda step: 1 / (step + 1)),
        START - 1 / np.arange(1, 5) @ GRADIENTS,
    ),
}


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
@pytest.mark.parametrize("wrap", [lambda f: f, bw.function])
def test_muon_evens_out_the_singular_values_of_its_momentum(shape, wrap):
    optimizer, weight = optimizers.Muon(0.1, min_side=3), bw.Variable(np.zeros(shape))
    step, expected, velocity = wrap(lambda g: optimizer.apply([g], [weight])), 0, 0
    for g in np.random.default_rng(1).normal(size=(3, *shape)):
        velocity = 0.9 * velocity + g
        u, values, vt = np.linalg.svd(g + 0.9 * velocity, full_matrices=False)
        values = values / np.linalg.norm(values)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        assert abs(values - 1).max() < 0.35
        expected = expected - 0.1 * 0.2 * 5**0.5 * (u * values) @ vt
        step(g)
    np.testing.assert_allclose(weight, expected, atol=1e-8)


@pytest.mark.parametrize("name", RULES)
def test_an_optimizer_follows_its_formula(name):
    make, expected = RULES[name]
    optimizer, weights = make(), [bw.Variable(START), bw.Variable(START, np.float32), bw.Variable(7)]

    def step(g):
        optimizer.apply_gradients(zip([g, g, None], weights, strict=True))

    graph = bw.function(step)
    for f, g in zip((graph, step, graph, graph), GRADIENTS, strict=True):
        f(g)
    np.testing.assert_allclose(weights[0], expected, atol=1e-8, rtol=0)
    np.testing.assert_allclose(weights[1], expected, atol=1e-6)
    assert (int(weights[2]), int(optimizer.iterations), graph.trace_count) == (7, 4, 1)


@pytest.mark.filterwarnings("ignore:this optimizer is at step 1")
def test_variables_passed_as_arguments_keep_their_own_state():
    optimizer, first, second = optimizers.SGD(0.1, 0.9), bw.Variable(START), bw.Variable(START)
    step = bw.function(lambda weights, g: optimizer.apply({"w": g}, weights))
    for g in GRADIENTS:
        step({"w": first}, g)
        step({"w": second}, g)
    np.testing.assert_allclose([first, second], [with_momentum(False)] * 2)
    assert step.trace_count == 2


def test_the_rate_can_be_set_and_weights_spared_from_decay():
    optimizer = optimizers.SGD(0.5, weight_decay=1)
    weights = [bw.Variable(8.0, name=name) for name in ("dense/kernel", "dense/bias", "gain")]
    optimizer.exclude_from_weight_decay(weights[2:], ["bias"])
    step = bw.function(lambda: optimizer.apply([0.0] * 3, weights))
    step()
    optimizer.learning_rate = optimizer.learning_rate / 2
    step()
    assert ([float(weight) for weight in weights], step.trace_count) == ([3, 8, 8], 1)


@pytest.mark.parametrize(
    ("gradients", "message"),
    [([1.0], "1 gradients for 2"), ([1.0, np.ones(2)], r"shape \(\)"), ([None, None], "no gradient")],
)
def test_bad_gradients_change_nothing(gradients, message):
    optimizer, weights = optimizers.Adam(), [bw.Variable(1.0), bw.Variable(1.0)]
    for f in (optimizer.apply, bw.function(optimizer.apply)):
        with pytest.raises(ValueError, match=message):
            f(gradients, weights)
    assert (float(weights[0]), int(optimizer.iterations)) == (1, 0)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.ExponentialDecay(1, 2, 0.25), [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
        (schedules.ExponentialDecay(1, 2, 0.5, staircase=True), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (schedules.PolynomialDecay(17, 4, 1, power=2), [17, 10, 5, 2, 1, 1]),
        (schedules.CosineDecay(0, 2, 0.5, warmup_target=4, warmup_steps=2), [0, 2, 4, 3, 2, 2]),
        (schedules.PiecewiseConstantDecay([1, 3], [3, 2, 1]), [3, 3, 2, 2, 1, 1]),
    ],
)
def test_schedules(schedule, expected):
    graph = bw.function(lambda step: schedule(int(step)))
    assert [schedule(step) for step in range(6)] == pytest.approx(expected)
    assert [graph(step) for step in np.arange(6)] == pytest.approx(expected)


LOGITS = RNG.normal(size=(4, 3)).astype(np.float32)
CHANCES = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
CLASSES = np.array([2, 0, 1, 2])
ONE_HOT = np.eye(3)[CLASSES]
SURPRISE = -np.log(CHANCES[range(4), CLASSES])
BINARY = -np.log(np.where(ONE_HOT, CHANCES, 1 - CHANCES)).mean(1)


@pytest.mark.parametrize(
    ("kind", "options", "labels", "predictions", "expected"),
    [
        (losses.MeanSquaredError, {}, ONE_HOT, LOGITS, ((LOGITS - ONE_HOT) ** 2).mean(1)),
        (losses.MeanAbsoluteError, {}, CLASSES, LOGITS[:, :1], abs(LOGITS[:, 0] - CLASSES)),
        (losses.MeanSquaredError, {}, CLASSES[:, None], LOGITS[:, :1], (LOGITS[:, 0] - CLASSES) ** 2),
        (losses.BinaryCrossentropy, {}, ONE_HOT, CHANCES, BINARY),
        (losses.BinaryCrossentropy, {"from_logits": True}, ONE_HOT, np.log(CHANCES / (1 - CHANCES)), BINARY),
        (losses.CategoricalCrossentropy, {}, ONE_HOT, CHANCES * 2, SURPRISE),
        (
            losses.CategoricalCrossentropy,
            {"from_logits": True, "label_smoothing": 0.3},
            ONE_HOT,
            LOGITS,
            0.7 * SURPRISE - 0.1 * np.log(CHANCES).sum(1),
        ),
        (losses.SparseCategoricalCrossentropy, {}, CLASSES[:, None].astype(float), CHANCES, SURPRISE),
        (
            losses.SparseCategoricalCrossentropy,
            {"from_logits": True},
            CLASSES.astype("u1"),
            LOGITS + 20,
            SURPRISE,
        ),
    ],
)
def test_a_loss_follows_its_formula(kind, options, labels, predictions, expected):
    weighted = expected * CLASSES
    for reduction, wanted in (
        (None, weighted),
        ("sum", weighted.sum()),
        ("sum_over_batch_size", weighted.mean()),
    ):
        loss = kind(reduction=reduction, **options)
        for f in (loss, bw.function(loss)):
            result = f(labels, predictions, CLASSES)
            assert (result.dtype, result.shape) == (np.float32, wanted.shape)
            np.testing.assert_allclose(result, wanted, rtol=1e-5)


def test_ignored_labels_do_not_count():
    loss = losses.SparseCategoricalCrossentropy(ignore_class=-100)
    for f in (loss, bw.function(loss)):
        assert f(np.array([2, -100, 1, -100]), CHANCES) == pytest.approx(SURPRISE[::2].mean())
        assert f(np.full(4, -100), CHANCES) == 0


@pytest.mark.parametrize(
    ("metric", "labels", "predictions"),
    [
        (metrics.BinaryAccuracy(), [1, 0, 0], [[0.6], [0.4], [0.6]]),
        (metrics.CategoricalAccuracy(), [[0, 1], [1, 0], [1, 0]], [[1, 2], [2, 1], [1, 2]]),
        (metrics.SparseCategoricalAccuracy(), [[1], [0], [0]], [[1, 2], [2, 1], [1, 2]]),
    ],
)
def test_an_accuracy_accumulates(metric, labels, predictions):
    assert metric(labels, predictions) == pytest.approx(2 / 3)
    assert bw.function(metric)(np.array(labels), np.array(predictions), np.array([0, 0, 5])) == 2 / 8
    metric.reset_state()
    assert metric.result() == 0


@pytest.mark.parametrize("wrap", [bw.function, lambda f: f])
def test_a_step_on_other_variables_warns(wrap):
    optimizer, first, second = optimizers.SGD(1.0), bw.Variable(1.0), bw.Variable(1.0)
    optimizer.apply([1.0], [first])
    with pytest.warns(UserWarning, match="at step 1 from training other weights") as seen:
        wrap(lambda: optimizer.apply([1.0], [second]))()
    assert (float(second), int(optimizer.iterations), seen[0].filename) == (0, 2, __file__)
