"""Overrides, masks and inputs where Keras has no one answer to compare with, and what is refused."""

import contextlib

import numpy as np
import pytest

import branchwise as bw
from branchwise import layers

X, ONES = np.arange(8, dtype=np.float32)[:, None], np.ones((8, 1), np.float32)
IDS = np.array([[3, 1, 4, 0, 0]])


def line(kind=bw.Sequential, optimizer="sgd"):
    model = kind([layers.Input((1,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizer, "mse", metrics=["mae"])
    return model


@pytest.mark.parametrize("mode", [contextlib.nullcontext, bw.eager])
def test_a_step_of_the_users_trains_as_the_usual_one(mode):
    class Own(bw.Sequential):
        def train_step(self, data):
            x, y = data

            def forward(_):
                y_pred = self(x, training=True)
                return self.compute_loss(x, y, y_pred), y_pred

            (loss, y_pred), gradients = bw.value_and_grad(forward, has_aux=True)(self.trainable_weights)
            self.optimizer.apply(gradients, self.trainable_weights)
            self.metrics[0].update_state(loss)
            return self.compute_metrics(x, y, y_pred)

    options = {"batch_size": 4, "epochs": 3, "shuffle": False, "verbose": 0}
    with mode():
        found = line(Own).fit(X, ONES, **options).history
    for name, values in line().fit(X, ONES, **options).history.items():
        assert found[name] == pytest.approx(values, rel=1e-5)


def test_a_model_with_its_own_step_needs_no_call_and_no_loss():
    class Fitting(bw.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.error = layers.Dense(1, kernel_initializer="zeros"), bw.metrics.Mean("error")

        @property
        def metrics(self):
            return [self.error]

        def train_step(self, data):
            weights = self.trainable_weights
            error, gradients = bw.value_and_grad(lambda _: ((self.dense(data) - data) ** 2).mean())(weights)
            self.optimizer.apply(gradients, weights)
            self.error.update_state(error)
            return {"error": self.error.result()}

    model = Fitting()
    model.compile(bw.optimizers.SGD(0.125))
    batches = bw.data.Dataset.from_tensor_slices(ONES).batch(8)
    assert model.fit(batches, epochs=3, verbose=0).history == {"error": [1, 0.25, 0.0625]}
    assert model._trainer.train_step.trace_count == 1


def test_an_override_on_the_instance_is_called_too():
    model = line()
    model.fit(X, 0 * ONES, verbose=0)
    model.test_step = lambda data: {"rows": len(data[0])}
    assert model.evaluate(X, ONES, verbose=0) == 8
    model.test_step = lambda data: 1.0
    with pytest.raises(TypeError, match="must return a dict"):
        model.evaluate(X, ONES, verbose=0)


def test_a_graph_follows_the_freezing_of_one_weight():
    model = line()
    count = bw.function(lambda: len(model.trainable_weights))
    assert count() == 2
    model.weights[0].trainable = False
    assert count() == 1

    @bw.function
    def set_to(trainable):
        model.trainable = trainable
        return len(model.trainable_weights)

    assert [(set_to(flag), count()) for flag in (False, True, False)] == [(0, 0), (2, 2), (0, 0)]


def test_an_optimizers_apply_gradients_is_called():
    class Ascent(bw.optimizers.SGD):
        def apply_gradients(self, grads_and_vars):
            return super().apply_gradients([(-gradient, weight) for gradient, weight in grads_and_vars])

    model = line(optimizer=Ascent(0.5))
    model.fit(0 * X, ONES, verbose=0)
    assert model.get_weights()[1].tolist() == [-1]


def defining(base, name, member=lambda self, *args: None):
    return type("Own", (base,), {name: member})


def with_attribute(name):
    model = line()
    setattr(model.weights[0], name, abs)
    return model


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("update_step", lambda name, path: defining(bw.optimizers.SGD, name)()),
        ("make_train_function", lambda name, path: line(defining(bw.Sequential, name)).fit(X, ONES)),
        ("make_predict_function", lambda name, path: line(defining(bw.Sequential, name)).predict(X)),
        ("losses", lambda name, path: line(defining(bw.Sequential, name, property(list))).fit(X, ONES)),
        ("save_own_variables", lambda name, path: line(defining(bw.Sequential, name)).save_weights(path)),
        ("constraint", lambda name, path: with_attribute(name).fit(X, ONES)),
    ],
)
def test_a_hook_that_would_never_be_called_is_refused(name, action, tmp_path):
    with pytest.raises(NotImplementedError, match=name):
        action(name, tmp_path / "weights")


def test_arguments_that_keras_reads_otherwise_are_refused():
    with pytest.raises(TypeError, match="reduction='sum'"):
        bw.losses.Loss("sum")
    with pytest.raises(TypeError, match="regularizers"):
        layers.Embedding(3, 2, "uniform", "l2")
    with pytest.raises(ValueError, match="shuffle"):
        line().fit(X, ONES, shuffle="batch")
    with pytest.raises(ValueError, match="vector of 8 samples"):
        bw.Sequential([layers.Dense(1)]).predict(X[:, 0])
    x = layers.Input((1,))
    model = bw.Model(x, {"b": layers.Dense(1)(x), "a": layers.Dense(1)(x)})
    model.compile("sgd", ["mse", "mae"])
    with pytest.raises(ValueError, match="give loss as one too"):
        model.evaluate(X, {"a": ONES, "b": ONES})


def test_the_second_parameter_of_a_models_call_is_training():
    model, x = bw.Sequential([layers.Dropout(0.5, seed=0)]), np.ones((1, 99))
    assert not model.call(x, True).all() and model.call(x).all()


def test_an_id_that_float32_may_have_rounded_is_refused():
    last = 2**24 + 1
    embedding = layers.Embedding(last + 1, 1, "zeros")
    embedding.build()
    embedding.embeddings[last] = 1
    for first in (layers.Input((1,)), layers.Dropout(0.1)):
        model = bw.Sequential([first, embedding])
        assert model.predict(np.array([[last - 2]])).item() == 0
        for run in (model, model.predict):
            with pytest.raises(bw.FeedError, match=r"float32.*int64"):
                run(np.array([[last]]))
    assert embedding(np.array([float(last)])).item() == 1


class Reading(bw.Model):
    def __init__(self, between, **options):
        super().__init__()
        self.embedding, self.read = layers.Embedding(5, 4, "ones", mask_zero=True), layers.GRU(2)
        self.between, self.options = between, options

    def call(self, ids):
        return self.read(self.between(self.embedding(ids)), **self.options)


def maybe_doubled(x):
    return 2 * x if x.sum() < 0 else x


def test_a_mask_that_a_branch_would_lose_is_refused_until_it_is_passed():
    with pytest.raises(bw.TraceError, match=r"test_hooks.py:\d+: .*may have a mask(.|\n)*mask="):
        Reading(maybe_doubled).predict(IDS)
    model = Reading(maybe_doubled, mask=IDS != 0)
    np.testing.assert_allclose(model.predict(IDS), model(IDS), atol=1e-6)


@pytest.mark.parametrize("between", [lambda x: x + 0, lambda x: x.reshape(1, 10, 2), lambda x: x[:, ::-1]])
def test_numpy_drops_a_mask_decorated_or_not(between):
    model = Reading(between)
    found = model.predict(IDS)
    np.testing.assert_allclose(found, model.read(between(model.embedding(IDS))), atol=1e-6)
    np.testing.assert_allclose(found, model(IDS), atol=1e-6)


def test_a_decorated_call_keeps_the_masks_inside_it_and_hides_none_at_its_border():
    class Decorated(Reading):
        @bw.function
        def call(self, ids):
            return super().call(ids)

    class Inner(layers.Layer):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        @bw.function
        def call(self, x):
            return self.layer(x)

    model = Decorated(lambda x: x)
    np.testing.assert_allclose(model(IDS), model(IDS[:, :3]), atol=1e-6)
    embedding = layers.Embedding(5, 4, mask_zero=True)
    for stack in ([embedding, Inner(layers.GRU(2))], [Inner(embedding), layers.GRU(2)]):
        with pytest.raises((ValueError, bw.TraceError), match="may have a mask"):
            bw.Sequential(stack)(IDS)


class Foreign:
    """An array of another library, whose own indexing and arithmetic must not be used."""

    __array_ufunc__ = None

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._values, dtype)


def as_frame(values):
    return pytest.importorskip("pandas").DataFrame(values, index=range(len(values), 0, -1))


def as_labelled(values):
    return pytest.importorskip("xarray").DataArray(values)


def as_tensor(values):
    return pytest.importorskip("torch").tensor(values)


@pytest.mark.parametrize(
    "wrap", [Foreign, as_frame, *(pytest.param(f, marks=pytest.mark.peer) for f in (as_labelled, as_tensor))]
)
@pytest.mark.parametrize("is_declared", [False, True])
def test_the_arrays_of_other_libraries_are_converted(wrap, is_declared):
    def run(wrap):
        bw.set_random_seed(0)
        model = bw.Sequential([*[layers.Input((1,))] * is_declared, layers.Dense(1)])
        model.compile("sgd", "mse")
        x, y = wrap(X), wrap(ONES)
        history = model.fit(x, y, 4, validation_data=(x, y), sample_weight=wrap(X), verbose=0).history
        return history, model.evaluate(x, y, verbose=0), model.predict(x).tolist()

    assert run(wrap) == run(np.asarray)
