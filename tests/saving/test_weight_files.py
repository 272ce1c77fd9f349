"""The order of the weights in files and pickles, and the optimizer's state."""

import pickle
import warnings

import numpy as np
import pytest
import towers

import branchwise as bw


def from_weights():
    model = towers.model()
    model.load_weights(towers.HERE / "towers_v1.safetensors")
    return model


def from_pickle():
    return pickle.loads((towers.HERE / "towers_v1.pickle").read_bytes())


@pytest.mark.parametrize("load", [from_weights, from_pickle])
def test_training_resumes_from_version_1_and_after_saving_again(load, tmp_path):
    before, after = np.load(towers.HERE / "towers_v1.npy")
    model, again = load(), towers.model(shallow_first=False)
    model.save_weights(tmp_path / "weights")
    again.load_weights(tmp_path / "weights")
    np.testing.assert_equal(again.get_weights(), model.get_weights())
    for resumed in (pickle.loads(pickle.dumps(model)), model, again):
        np.testing.assert_allclose(resumed.predict(towers.X), before, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(towers.train(resumed), after, rtol=1e-4, atol=1e-5)


def test_a_file_does_not_depend_on_when_a_layer_was_made(tmp_path):
    class Pair(bw.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = bw.layers.Dense(2), bw.layers.Dense(2)

        def call(self, x):
            return self.second(self.first(x))

    changed, fresh = Pair(), Pair()
    changed.first = bw.layers.Dense(2)
    expected = changed(towers.X)
    changed.save_weights(tmp_path / "weights")
    fresh.build((None, 2))
    fresh.load_weights(tmp_path / "weights")
    np.testing.assert_array_equal(fresh(towers.X), expected)


def test_fit_says_so_if_the_optimizers_state_was_left_in_the_file():
    path = towers.HERE / "towers_v1.safetensors"

    def loaded_early():
        model = bw.Sequential([bw.layers.Input((2,)), towers.towers(), bw.layers.Dense(1)])
        model.load_weights(path)
        model.compile("adam", "mse")
        return model

    with pytest.warns(UserWarning, match="optimizer starts afresh.*after `compile`"):
        towers.train(loaded_early())
    with warnings.catch_warnings(action="error"):
        model = loaded_early()
        model.load_weights(path)
        towers.train(model)
    assert int(model.optimizer.iterations) == 4
