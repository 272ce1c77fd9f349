"""A loaded graph does what the saved one did, and a bad file is named for what it is."""

import copy
import os
import pathlib
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import saved_program
from oracle import load_cases, outcomes

import branchwise as bw
from branchwise.core import structures

HERE = pathlib.Path(__file__).parent
X = np.array([[1.0, -2.0], [0.5, 3.0]], np.float32)
CASES = {name: build for name, build in load_cases().items() if ".case_" in name}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(pathlib.Path(bw.__file__).parents[1])}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.safetensors"


def bits(value):
    """Return all that a value holds, with the names of its types."""
    if isinstance(value, (np.ndarray, np.generic)):
        return type(value), value.dtype, value.shape, value.tobytes()
    parts = structures.take_apart(value)
    return repr(value) if parts is None else (type(value).__name__, parts[0].keys, list(map(bits, parts[1])))


@pytest.mark.parametrize("name", CASES)
def test_each_program_gives_the_same_bits_or_needs_python(name, path):
    function, calls = CASES[name]()
    call = next(call for call in calls if not callable(call))
    graph = bw.function(function).trace(*copy.deepcopy(call))
    try:
        bw.save(graph, path)
    except bw.TraceError as refusal:
        assert graph.ops()["callback"] or re.search("in the result|a random generator", str(refusal))
        assert f"{name.partition('.')[0]}.py:" in str(refusal)
        return
    for got, want in zip(outcomes(bw.load(path), [call]), outcomes(graph, [call]), strict=True):
        assert (bits(got[0]), repr(got[1]), got[3]) == (bits(want[0]), repr(want[1]), want[3])


def check_settle(graph):
    for calls, want_trail in enumerate([True, False], start=1):
        result, counts = graph(X.tolist(), want_trail)
        want = saved_program.program().__wrapped__(X, True)[0]
        np.testing.assert_allclose(result.value, want.value, rtol=1e-5)
        assert result.trail.shape == (want.trail.shape if want_trail else (0, 0, 2))
        assert (result.status, counts) == ("moved", {"calls": calls})
    assert graph.run({"x": np.zeros((5, 2)), "want_trail": 1})[0].status == "still"
    with pytest.raises(ArithmeticError, match="300 after 1 steps") as caught:
        graph(X * 100, True)
    assert (type(caught.value).__name__, caught.traceback[-1].name) == ("DivergedError", "settle")
    with pytest.raises(bw.FeedError, match="'x'"):
        graph(np.ones(3), True)


def test_control_flow_feeds_padding_errors_and_state_survive_twice(path):
    bw.save(saved_program.program().trace(), path)
    bw.save(bw.load(path), path)
    check_settle(bw.load(path))
    check_settle(pickle.loads(pickle.dumps(saved_program.program().trace())))


def test_the_files_of_version_1_open():
    check_settle(bw.load(HERE / "graph_v1.safetensors"))
    resumed, whole = saved_program.model(), saved_program.model()
    saved_program.train(whole, 3)
    resumed.load_weights(HERE / "weights_v1.safetensors")
    saved_program.train(resumed, 1)
    for got, want in zip(resumed.get_weights(), whole.get_weights(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4)


def test_another_process_without_the_source_gives_the_same_bits(path):
    def loss(w, x):
        while np.abs(x).max() > 0.1:
            x = bw.nn.softmax(x @ w) * x
        return x.sum()

    graph = bw.function(bw.grad(loss)).trace(X, X)
    bw.save(graph, path)
    code = (
        f"import branchwise as bw; print(bw.load({str(path)!r})({X.tolist()}, {X.tolist()}).tobytes().hex())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=path.parent, env=ENVIRONMENT, text=True
    )
    assert printed.strip() == graph(X, X).tobytes().hex()


def test_a_model_is_saved_for_any_batch(path):
    model = saved_program.model()
    bw.save(model, path)
    x = np.arange(15).reshape(5, 3)
    np.testing.assert_array_equal(bw.load(path).predict(x), model.predict(x))
    with pytest.raises(ValueError, match="not known yet"):
        bw.save(bw.Sequential([bw.layers.Dense(1)]), path)


def test_the_checks_of_layers_and_losses_are_saved(path):
    layers = bw.layers
    model = bw.Sequential([layers.Input((None,), dtype="int32"), layers.Embedding(5, 3), layers.LSTM(2)])
    bw.save(model, path)
    assert bits(bw.load(path)([[1, 4, 2]])) == bits(model.predict([[1, 4, 2]]))
    with pytest.raises(IndexError, match=r"has 7 at \[0, 1\]"):
        bw.load(path)([[1, 7]])
    loss = bw.function(bw.losses.BinaryCrossentropy(from_logits=True))
    bw.save(loss.trace(X, X), path)
    assert bits(bw.load(path)(X > 0, X)) == bits(loss(np.float32(X > 0), X))
    with pytest.raises(ValueError, match="-2"):
        bw.load(path)(X, X)


def test_bert_is_saved_for_any_length(path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = bw.models.BertModel(bw.models.BertConfig(vocab_size=9, **sizes))
    bw.save(model, path)
    for ids in (np.array([[1, 2]]), np.array([[3, 4, 5], [6, 7, 8]])):
        np.testing.assert_allclose(bw.load(path)(ids)[0], model(ids)[0], atol=1e-5)


def test_training_resumes_exactly(path):
    model = saved_program.model()
    saved_program.train(model, 2)
    model.save_weights(path)
    want = saved_program.train(model, 2).history
    resumed = saved_program.model()
    resumed.load_weights(path)
    assert saved_program.train(resumed, 2).history == want
    assert bits(resumed.get_weights()) == bits(model.get_weights())


def test_weights_that_do_not_fit_change_nothing(path):
    model = saved_program.model()
    model.save_weights(path)
    other = bw.Sequential([bw.layers.Input((3,)), bw.layers.Dense(4), bw.layers.Dense(2)])
    before = bits(other.get_weights())
    with pytest.raises(ValueError, match=r"float32\[4, 1\].*float32\[4, 2\]"):
        other.load_weights(path)
    assert bits(other.get_weights()) == before
    with pytest.raises(ValueError, match="load_weights"):
        bw.load(path)
    model.compile("sgd", "mse")
    with pytest.warns(UserWarning, match="Adam"):
        model.load_weights(path)


def test_bad_files_are_told_apart(path):
    good = (HERE / "graph_v1.safetensors").read_bytes()
    damaged = {
        "truncated": [b"", good[:5], good[:300], good[:-1]],
        "altered": [good[:-1] + bytes([good[-1] ^ 1]), good.replace(b"tanh", b"sinh")],
        "newer": [good.replace(b'"version":"1"', b'"version":"2"')],
        "not a branchwise file": [pickle.dumps(X), safetensors.numpy.save({"x": X})],
    }
    for message, files in damaged.items():
        for contents in files:
            path.write_bytes(contents)
            with pytest.raises(ValueError, match=message):
                bw.load(path)


def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch):
    def fail(tensors, name, metadata):
        pathlib.Path(name).write_bytes(b"half")
        raise OSError("disk full")

    path.write_bytes(b"earlier")
    with pytest.raises(bw.TraceError, match=r"test_saving\.py:\d+.*callback"):
        bw.save(bw.function(lambda x: bw.callback(print, None, x)).trace(X), path)
    monkeypatch.setattr(safetensors.numpy, "save_file", fail)
    with pytest.raises(OSError, match="disk full"):
        bw.save(saved_program.program().trace(), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"earlier", [path])


@bw.function
def doubled(x):
    return x * 2 if x.sum() > 0 else x


def test_functions_and_models_pickle():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    omitting = pickle.loads(pickle.dumps(bw.function(np.tanh, absent="omit")))
    assert bits(omitting(X)) == bits(bw.function(np.tanh)(X))
    model = saved_program.model()
    saved_program.train(model, 1)
    copied = pickle.loads(pickle.dumps(bw.function(model)))
    assert bits(copied(np.ones((2, 3)))) == bits(model.predict(np.ones((2, 3))))


SCRIPT = """
import multiprocessing, warnings
import joblib, numpy as np, branchwise as bw

def helper(x):
    return x * 2 if x > 0 else -x

@bw.function
def f(x):
    return helper(x), isinstance(x, bw.Tensor)

if __name__ == "__main__":
    values = np.array([1, -3])
    if "get_ipython" not in globals():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.map(f, values) == pool.map(f.trace(values[0]), values) == [(2, True), (3, True)]
    assert joblib.Parallel(2)(joblib.delayed(f)(v) for v in values) == [(2, True), (3, True)]
    print("agreed")
"""


@pytest.mark.parametrize("as_cell", [False, True])
def test_workers_trace_a_function_of_the_main_script(as_cell, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = ["-m", "IPython", "-c", SCRIPT] if as_cell else ["script.py"]
    done = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=120
    )
    assert "agreed" in done.stdout.split(), done.stdout + done.stderr
