"""What a user of `bw.export_onnx` sees: names, absent outputs, errors, refusals and whole models."""

import collections
import dataclasses
import itertools

import numpy as np
import onnxruntime
import pytest
from onnx_support import RUN_FAILURES, assert_agrees, export

import branchwise as bw

VECTOR = bw.TensorSpec((None,), "float64")
IDS = bw.TensorSpec((None, None), "int64")
FLAG = bw.TensorSpec((), "bool")
COUNT = bw.TensorSpec((), "int64")
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Summary:
    bounds: Pair
    extra: dict


def described(values):
    return [(each.name, each.shape) for each in values]


def test_inputs_and_outputs_are_named_after_their_paths(tmp_path):
    def f(x, options, unused, scale=2):
        bounds = Pair(x.min() * scale, x.max() + options["shifts"][1])
        return Summary(bounds, {"size": len(x), "none": None, "fixed": 1.5, "boxed": np.asarray(x[0])}), x

    graph = bw.function(f).trace(VECTOR, {"shifts": [np.ones(2), np.array(3.0)]}, FLAG)
    session = export(graph, tmp_path)
    inputs = [("x", ["x_0"]), ("options.shifts.0", [2]), ("options.shifts.1", []), ("unused", [])]
    assert described(session.get_inputs()) == inputs
    assert [each.name for each in session.get_outputs()][:2] == [
        "output.0.bounds.low",
        "output.0.bounds.high",
    ]
    for x in (np.arange(3.0), np.ones(1), np.ones(0)):
        assert_agrees(session, graph, x, {"shifts": [np.ones(2), np.array(5.0)]}, np.True_)


@pytest.mark.parametrize("absent", ["pad", "omit"])
def test_absent_outputs_are_empty(tmp_path, absent):
    @bw.function(absent=absent)
    def f(x, flag):
        return (x, x[:, None] * np.ones(3), x.sum()) if flag else (-x,)

    session = export(f.trace(VECTOR, FLAG), tmp_path)
    for flag, shapes in ((True, [(2,), (2, 3), (1,)]), (False, [(2,), (0, 3), (0,)])):
        assert [y.shape for y in session.run(None, {"x": np.ones(2), "flag": np.array(flag)})] == shapes


def test_a_list_of_records_becomes_a_sequence_for_each_field(tmp_path):
    @bw.function
    def f(x, n):
        history = [{"x": x, "step": -1}]
        for step in range(n):
            x = np.append(x, step)
            history.append({"x": x, "step": step})
        return history

    graph = f.trace(VECTOR, COUNT)
    session = export(graph, tmp_path)
    assert [each.name for each in session.get_outputs()] == ["output.x", "output.step"]
    for n in (0, 3):
        assert_agrees(session, graph, np.ones(1), np.int64(n))


def test_a_reached_error_fails_the_run_and_names_its_line(tmp_path):
    @bw.function
    def f(x, n):
        if n < 0:
            raise ValueError("negative")
        while x[0] > 0:  # Only the assertion ends this loop.
            n = n - 1
            assert n > 0
        return 1

    session = export(f.trace(VECTOR, COUNT), tmp_path)
    assert session.run(None, {"x": -np.ones(1), "n": np.array(3)}) == [1]
    for n, offset in ((-1, 3), (3, 6)):
        line = f.__wrapped__.__code__.co_firstlineno + offset
        with pytest.raises(RUN_FAILURES, match=f"at test_onnx_export.py:{line}"):
            session.run(None, {"x": np.ones(1), "n": np.array(n)})


def test_captures_are_exported_as_they_are_now(tmp_path):
    weights, table = bw.Variable(np.float64(2)), np.arange(3.0)
    graph = bw.function(lambda x: x * weights + table.sum()).trace(VECTOR)
    weights.assign(5.0)
    table[0] = 7
    assert export(graph, tmp_path).run(None, {"x": np.ones(1)})[0].tolist() == [15]
    table = np.ones(4)
    with pytest.raises(bw.TraceError, match="`table` has changed"):
        export(graph, tmp_path)


def test_gradients_through_loops_and_lists_export(tmp_path):
    def loss(x, n):
        states = [x]
        for _ in range(n):
            states.append(np.tanh(states[-1] * x[::-1]) if x.sum() > 0 else np.cumprod(x))
        return np.stack(states).sum() + np.concatenate(states[1:] + [x]).max()

    graph = bw.function(bw.value_and_grad(loss)).trace(VECTOR, COUNT)
    session = export(graph, tmp_path)
    for sign, n in itertools.product((1, -1), (0, 3)):
        assert_agrees(session, graph, sign * np.array([0.5, 1.0, -0.2]), np.int64(n))


def test_fixed_sizes_of_zero_survive_onnxruntimes_rewrites(tmp_path):
    def f(x):
        y = x.copy()
        y[1:] = x
        return np.tile(x, (3, 0)), np.broadcast_to(x, (0, 5)), y, x[:, 0:-9:-1]

    x = np.arange(5.0)[None]
    graph = bw.function(f).trace(x)
    assert_agrees(export(graph, tmp_path), graph, x)


def test_constant_operands_survive_onnxruntimes_rewrites(tmp_path):
    def f(x, n):
        return 1 % n, 1 // n * n, np.ones((1, 1)) / n * x[0], (x * 0.1) @ (x.T / 3) * 0.7, x[0] @ x.T / 0.0

    x = np.arange(1.0, 7).reshape(2, 3)
    graph = bw.function(f).trace(x, COUNT)
    assert_agrees(export(graph, tmp_path), graph, x, np.int64(3))


def test_a_model_exports_and_so_does_its_saved_graph(tmp_path):
    x = np.ones((2, 3), np.float32)
    model = bw.Sequential([bw.layers.Dense(4, activation="relu"), bw.layers.Dense(2)])
    model(x)
    graph = bw.function(model).trace(bw.TensorSpec((None, 3), "float32"))
    bw.save(graph, tmp_path / "saved")
    for each in (graph, bw.load(tmp_path / "saved")):
        assert_agrees(export(each, tmp_path), each, x)


STATE = bw.Variable(np.zeros(2))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: print(x), "`callback`"),
        (lambda x: x.fill(0), "`store`"),
        (lambda x: STATE.assign(x), "`store`"),
        (lambda x: np.linalg.cholesky(np.diag(x)), "`cholesky`"),
        (lambda x: "yes" if x[0] else "no", "`str`"),
        (lambda x: f"{x[0]}", "a string"),
        (lambda x: None, "no array"),
    ],
)
def test_a_refusal_names_the_line_and_leaves_the_earlier_file(tmp_path, f, message):
    path = tmp_path / "model.onnx"
    path.write_text("earlier")
    with pytest.raises(bw.TraceError, match=f"test_onnx_export.py:{f.__code__.co_firstlineno}: .*{message}"):
        bw.export_onnx(bw.function(f).trace(np.ones(2)), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_bad_calls_are_explained(tmp_path):
    f = bw.function(lambda output: output + 1)
    with pytest.raises(TypeError, match=r"f\.trace"):
        export(f, tmp_path)
    with pytest.raises(ValueError, match="would be named 'output'"):
        export(f.trace(VECTOR), tmp_path)


def check_bert(model, folder, tolerance):
    @bw.function
    def encode(ids, mask, want_hidden, want_attentions):
        return model(ids, mask, None, want_hidden, want_attentions)

    graph = encode.trace(IDS, IDS, FLAG, FLAG)
    session = export(graph, folder)
    for length, flags in enumerate(np.array([[1, 1], [1, 0], [0, 1], [0, 0]], bool), start=3):
        ids = np.random.default_rng(length).integers(9, size=(length - 2, length))
        assert_agrees(session, graph, ids, (ids > 1).astype(np.int64), *flags, tolerance=tolerance)
    assert_agrees(session, graph, ids + 10**6, ids * 0 + 1, *flags)


def test_bert_with_tensor_flags(tmp_path):
    bw.set_random_seed(0)
    check_bert(bw.models.BertModel(bw.models.BertConfig(9, 8, 2, 2, 16, 12)), tmp_path, 1)


@pytest.mark.download
def test_bert_base(tmp_path):
    check_bert(bw.models.BertForMaskedLM.from_pretrained("google-bert/bert-base-uncased"), tmp_path, 100)


def test_beam_search_with_a_growing_cache(tmp_path):
    embeddings, weights = np.random.default_rng(0).normal(size=(2, 7, 7))

    def step(tokens, cache):
        new = embeddings[tokens[:, -1:]]
        cache = new if cache is None else np.concatenate([cache, new], axis=1)
        return np.tanh(cache).mean(axis=1) @ weights, cache

    @bw.function
    def search(prompt, limit):
        return bw.decoding.beam_search(step, prompt, max_new_tokens=limit, end_id=1, beam_size=3)

    graph = search.trace(IDS, COUNT)
    session = export(graph, tmp_path)
    for prompt, limit in itertools.product(([[0]], [[2, 3], [4, 5], [6, 0]]), (0, 1, 8, -1)):
        assert_agrees(session, graph, np.array(prompt), np.int64(limit))


def test_a_python_number_takes_the_dtype_of_the_other_side(tmp_path):
    graph = bw.function(lambda x: 0.1 if x[0] > 0 else x[1]).trace(np.ones(2, np.float32))
    session = export(graph, tmp_path)
    results = [session.run(None, {"x": np.float32([sign, 3])})[0] for sign in (1, -1)]
    np.testing.assert_array_equal(results, np.float32([0.1, 3]), strict=True)


def test_a_model_exports_its_inference_under_the_names_of_its_inputs(tmp_path):
    layers = bw.layers
    ids, extra = layers.Input((None,), dtype="int64", name="ids"), layers.Input((2,), name="extra")
    read = layers.Bidirectional(layers.GRU(1))(layers.Embedding(5, 2, mask_zero=True)(ids))
    x = layers.Dense(2, activity_regularizer="l1")(layers.Dropout(0.5)(layers.multiply([read, extra])))
    model = bw.Model([ids, extra], layers.Reshape((-1, 1))(x))
    bw.export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in ([[1, 2, 0]], [[4, 0], [3, 3], [1, 2]]):
        feeds = {"ids": np.array(rows), "extra": np.ones((len(rows), 2), np.float32)}
        np.testing.assert_allclose(session.run(None, feeds)[0], model(feeds), atol=1e-6)
