"""Penalties on weights and outputs, and the losses that layers add, plain and in graphs."""

import contextlib
import pickle

import numpy as np
import pytest

import branchwise as bw
from branchwise import layers, regularizers

X = np.linspace(-1, 2, 8, dtype=np.float32).reshape(4, 2)


def dense(**options):
    model = bw.Sequential([layers.Input((2,)), layers.Dense(1, **options)])
    model.set_weights([np.float32([[3], [-1]]), np.float32([2])])
    model.compile(bw.optimizers.SGD(0.1), "mse")
    return model


class Overriding(bw.Sequential):
    def compute_loss(self, *args, **kwargs):
        return super().compute_loss(*args, **kwargs)


@pytest.mark.parametrize(("wrap", "mode"), [(None, bw.eager), (Overriding, contextlib.nullcontext)])
def test_all_three_penalties_join_the_loss_and_its_gradient(wrap, mode):
    model = dense(
        kernel_regularizer=regularizers.L1L2(0.5, 0.25),
        bias_regularizer="l1",
        activity_regularizer=regularizers.l2(0.1),
    )
    if wrap:
        model = wrap([model])
        model.compile(bw.optimizers.SGD(0.1), "mse")
    y = X @ [[3], [-1]] + 2
    with mode():
        assert model.evaluate(X, y, verbose=0) == pytest.approx(
            0.5 * 4 + 0.25 * 10 + 0.02 + 0.1 * (y**2).mean()
        )
        model(X)
        model.evaluate(X, y, verbose=0)
        assert model._trainer.test_step.trace_count <= 1
        model.fit(X, y, verbose=0)
    kernel, bias = model.get_weights()
    slope = np.array([[0.5 + 1.5], [-0.5 - 0.5]]) + 0.2 * X.T @ y / 4
    np.testing.assert_allclose(kernel, [[3], [-1]] - 0.1 * slope, rtol=1e-5)
    np.testing.assert_allclose(bias, [2 - 0.1 * (0.01 + 0.2 * y.mean())], rtol=1e-5)


def test_a_weights_penalty_follows_the_weight():
    model = pickle.loads(pickle.dumps(dense(kernel_regularizer="l2")))
    total = bw.function(lambda: sum(model.losses))
    assert model.losses == [pytest.approx(0.1)] and total() == pytest.approx(0.1)
    model.weights[1].regularizer = np.sum
    assert total() == pytest.approx(2.1)
    model.trainable = False
    assert (model.losses, total()) == ([], 0)
    assert model.evaluate(X, model(X), verbose=0) == pytest.approx(0, abs=1e-9)


class Halving(layers.Layer):
    def call(self, x):
        while x.max() > 1:
            self.add_loss(x.sum())
            x = x / 2
        if x.min() < 0:
            self.add_loss(x.min())
        return x


def test_losses_are_those_of_the_last_call_through_branches_and_loops():
    model = bw.Sequential([Halving()])

    def losses(x):
        totals = []
        for row in x:
            model(row[None])
            totals.append(sum(model.losses) + np.float32(0))
        return np.stack(totals), len(model.losses)

    for x in (X, 9 * X, X / 9, -X):
        np.testing.assert_equal(bw.function(losses)(x), losses(x))
    slopes = bw.grad(lambda x: losses(x)[0].sum())(np.float32([[4, -1]]))
    assert slopes.tolist() == [[1.5, 1.75]]


def test_losses_that_stayed_in_a_graph_are_never_taken_for_earlier_ones():
    model = dense(activity_regularizer="l1")
    graph, total = bw.function(model), bw.function(lambda: sum(model.losses))
    for x in (X, 2 * X):
        want = 0.01 * np.abs(model(x)).mean()
        assert model.losses == [pytest.approx(want)] and total() == pytest.approx(want)
        graph(X)
        with pytest.raises(ValueError, match="ran as a graph"):
            sum(model.losses)
    assert "callback" not in graph.trace(X).ops()


def test_added_losses_need_no_compiled_one():
    class Shrinking(layers.Dense):
        def call(self, x):
            self.add_loss(np.square(super().call(x)).mean())
            return x

    model = bw.Sequential([Shrinking(1, use_bias=False, kernel_initializer="ones")])
    model.compile(bw.optimizers.SGD(0.25))
    assert model.fit(np.ones((2, 1)), epochs=2, verbose=0).history == {"loss": [1, 0.25]}
    model = Overriding([layers.Dense(1)])
    model.compile("sgd")
    with pytest.raises(ValueError, match="no loss"):
        model.fit(X, verbose=0)


def test_a_subclass_may_have_its_own_attribute_of_that_name():
    model = dense(kernel_regularizer="l2")
    model.losses = [100.0]
    assert model.evaluate(X, model(X), verbose=0) == pytest.approx(0.1)
    assert bw.function(lambda: model.losses[0])() == 100


@pytest.mark.parametrize("bad", [lambda: regularizers.L2(-1), lambda: layers.Dense(1, bias_regularizer="l3")])
def test_a_bad_regularizer_is_refused(bad):
    with pytest.raises(ValueError, match="l2"):
        bad()
