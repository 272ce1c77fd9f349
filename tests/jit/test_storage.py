"""Variables that are stored as bfloat16 or int8 act as their decoded values, or refuse."""

import copy
import operator
import pickle
import re

import numpy as np
import pytest
from oracle import assert_same

import branchwise as bw


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 4


def small(*shape, storage="int8"):
    return bw.Variable(normal(*shape) / 2, name="w", storage=storage)


def whole_decodes(graph):
    """Count the `decode` ops that no reader encloses."""
    return re.sub(r"compact_read \{.*?\}", "", str(graph), flags=re.DOTALL).count("decode(")


def in_branches_and_loops(w, x, ids):
    for _ in range(ids[0]):
        x = np.tanh(x @ w) if x.sum() > 0 else x @ w.T
    return x


def in_a_loop_that_prints(w, x, ids):
    x = x @ w
    for step in range(ids[0]):
        x = x @ w
        print(step)
    return x


def gradient(w, x, ids):
    return bw.grad(lambda x: in_branches_and_loops(w, x @ w if ids[1] < 0 else x, ids).sum())(x)


READS = {
    "product": lambda w, x, ids: (x @ w, x[0] @ w.T, w @ x[0], np.dot(x, w), w @ x.reshape(2, 64, 1)),
    "lookup": lambda w, x, ids: (w[ids], w.T[ids], w[ids[None], ids[:, None]], np.take(w, ids, axis=0)),
    "tied": lambda w, x, ids: w[ids] @ w.T,
    "item": lambda w, x, ids: (w[ids[0]], w[3, ids[1]], w[: ids[0]], w[::-9, 5], w[None, 2:2]),
    "part": lambda w, x, ids: (x @ w[:, 32:50], x[:, :7] @ w[3:10], x[:, :32] @ w.reshape(2, 32, 64)[ids[1]]),
    "einsum": lambda w, x, ids: np.einsum("bi,oi->bo", x, w),
    "control": in_branches_and_loops,
    "host": in_a_loop_that_prints,
    "gradient": gradient,
    "vmap": lambda w, x, ids: bw.vmap(lambda row, at: w @ (row @ w) + w[at])(x, ids[:2]),
    "forward": lambda w, x, ids: bw.jvp(lambda x: in_branches_and_loops(w, x, ids), (x,), (x,)),
    "checkpoint": lambda w, x, ids: bw.grad(bw.checkpoint(lambda x: np.tanh(x @ w).sum()))(x),
}
OTHER_USES = {
    "arithmetic": lambda w, x, ids: (w * 2, w.sum(0), w @ w, x.astype(float) @ w, w.T.reshape(-1)[:5]),
    "attributes": lambda w, x, ids: (w.shape, w.ndim, w.size, len(w), w.numpy(), np.asarray(w), w.T),
    "order": lambda w, x, ids: (w.T[:5], w.T[:5].flags.c_contiguous),
    "mapped": lambda w, x, ids: bw.vmap(lambda row: row @ x.T)(w),
    "convolution": lambda w, x, ids: bw.nn.conv(x[None], w.reshape(1, 64, 64)),
    "chosen": lambda w, x, ids: x @ (w if ids[0] > 1 else w.T),
}
ARGUMENTS = normal(2, 64), np.array([3, -1, 40])


@pytest.mark.parametrize("storage", ["bfloat16", "int8"])
@pytest.mark.parametrize("name", READS | OTHER_USES)
def test_a_use_gives_the_decoded_value(name, storage):
    use, w = (READS | OTHER_USES)[name], small(64, 64, storage=storage)
    want = use(bw.Variable(w.numpy()), *ARGUMENTS)
    graph = bw.function(use).trace(w, *ARGUMENTS)
    assert_same(graph(w, *ARGUMENTS), want)
    assert name not in READS or whole_decodes(graph) == 0


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_products_with_one_left_operand_share_a_node(rows):
    weights = [small(40, columns) for columns in (33, 64, 1, 70, 2)] + [small(40, 8, storage="bfloat16")]
    graph = bw.function(lambda x: [np.tanh(x @ w) for w in weights]).trace(x := normal(rows, 40))
    assert_same(graph(x), [np.tanh(x @ w.numpy()) for w in weights])
    assert rows == 0 or str(graph).count("compact_read") == 3


@pytest.mark.parametrize("storage", ["bfloat16", "int8"])
def test_a_tall_table(storage):
    def uses(w, ids):
        return w[ids] @ w.T, w[ids] @ w[64:100].T, w[:40, 3], w.T[ids % 35], w[:, 0] @ w, w + 0

    w, ids = small(600, 35, storage=storage), np.array([599, 0, 77])
    assert_same(bw.function(uses)(w, ids), uses(w.numpy(), ids))


def random_reader(rng, shape):
    """Return a function that takes some random views of an array of this shape, and reads the last."""
    views, sample = [], np.empty(shape, np.float32)
    for _ in range(rng.integers(4)):
        bounds = [sorted(rng.choice([0, 3, 32, 64, size, size], 2).tolist()) for size in sample.shape]
        key = tuple(slice(start, stop + 1, int(rng.choice([1, 1, 1, 2]))) for start, stop in bounds)
        choices = [
            operator.attrgetter("T"),
            lambda w: w.reshape(-1, w.shape[-1]),
            operator.itemgetter(key),
            operator.itemgetter(-1 if sample.ndim > 1 else slice(None, None, -1)),
        ]
        view = choices[rng.integers(4)]
        if view(sample).size:
            views.append(view)
            sample = view(sample)
    x, y = normal(rng.integers(1, 6), sample.shape[-2:][0]), normal(sample.shape[-1], 2)

    def read(w):
        for view in views:
            w = view(w)
        return x @ w, w @ y, w[np.array([-1, 0])], w + 0

    return read


@pytest.mark.parametrize("shape", [(96, 70), (2, 64, 96), (600, 35)], ids=str)
def test_random_views(shape):
    rng, w = np.random.default_rng(shape), small(*shape)
    for _ in range(12):
        read = random_reader(rng, shape)
        assert_same(bw.function(read)(w), read(w.numpy()))


def test_plain_code_multiplies_and_looks_up_too():
    w, x, ids = small(300, 256), normal(2, 300), np.int32([[5, -1]])
    kept = w.numpy()
    assert_same(
        (x @ w, w @ kept[0], w[ids], w[3], w + 1), (x @ kept, kept @ kept[0], kept[ids], kept[3], kept + 1)
    )
    assert_same(x.astype(float) @ w, x.astype(float) @ kept)
    with pytest.raises(ValueError, match="read-only"):
        w.T[0] = 1
    assert "storage='int8'" in repr(w)


def test_errors_are_numpys():
    w = small(2, 32, 64)
    function = bw.function(
        lambda x, at: x @ w[at], signature=(bw.TensorSpec((None,), "f4"), bw.TensorSpec((), int))
    )
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 0 with size 2"):
        function(normal(32), 2)
    with pytest.raises(ValueError, match="size 32 is different from 5"):
        function(normal(5), 1)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        bw.function(lambda ids: w[ids])(np.array([9]))


def test_a_packed_variable_on_the_right():
    w, packed = small(40, 300), bw.Variable(normal(300, 300))
    product = bw.function(lambda: w @ packed)
    for _ in range(4):
        assert_same(product(), w.numpy() @ normal(300, 300))


def test_a_function_follows_changes_of_storage():
    w, x = bw.Variable(normal(32, 64)), normal(32)
    captured, passed = bw.function(lambda x: (x @ w, w.storage)), bw.function(lambda x, w: (x @ w, w.storage))
    for storage in ("float32", "bfloat16", "int8", "float32"):
        assert w.set_storage(storage) is w
        assert_same([captured(x), passed(x, w)], [(x @ w.numpy(), storage)] * 2)
    doubled = bw.function(lambda w: w * 2)
    for other in (small(32, 64), small(64, 32), small(32, 64)):  # They have as many bytes.
        assert_same(doubled(other), other.numpy() * 2)


def test_bad_storage_is_refused():
    with pytest.raises(ValueError, match="storage must be 'float32', 'bfloat16' or 'int8', not 'int4'"):
        small(2, storage="int4")
    with pytest.raises(TypeError, match="only a float32 Variable"):
        bw.Variable([1.0]).set_storage("int8")
    w = bw.Variable(normal(4))
    with pytest.raises(bw.TraceError, match="storage cannot change"):
        bw.function(lambda: w.set_storage("int8"))()


@pytest.mark.parametrize("storage", ["bfloat16", "int8"])
def test_a_write_is_exact_or_refused(storage):
    w = small(40, 8, storage=storage)
    read, before = bw.function(lambda: w + 0), w.numpy()
    for write in (
        lambda: w.assign(before + 1e-6),
        lambda: w.__isub__(1e-6),
        lambda: w.__setitem__(0, 0.1234),
    ):
        with pytest.raises(ValueError, match=f"'w' is stored as {storage}, which would round"):
            write()
    np.testing.assert_array_equal(read(), before)
    w *= 2
    np.testing.assert_array_equal(read(), before * 2)
    other = bw.Variable(before + 1, storage=storage)
    np.testing.assert_array_equal(w.assign(other).numpy(), other.numpy())
    with pytest.raises(bw.TraceError, match="cannot be trained or updated"):
        bw.function(lambda: w.assign(before))()


def test_a_callback_may_assign():
    def around(w, x):
        def double():
            w.assign(w * 2)

        earlier = w.T
        bw.callback(double, None)
        return x @ earlier, x @ w.T

    first, second, x = small(32, 32), small(32, 32), normal(32)
    assert_same(bw.function(lambda x: around(first, x))(x), around(second, x))


def frozen_base():
    model = bw.Sequential([bw.layers.Input((32,)), bw.layers.Dense(32, "tanh"), bw.layers.Dense(1)])
    model.layers[0].kernel.set_storage("int8")
    return model


def test_only_frozen_weights_may_take_part_in_training():
    model, x, y = frozen_base(), normal(8, 32), normal(8, 1)
    w = model.layers[0].kernel
    with pytest.raises(bw.TraceError, match="stored as int8, so it cannot be trained"):
        bw.grad(lambda w: w.sum())(w)
    with pytest.raises(bw.TraceError, match="stored as int8, so it cannot be trained"):
        bw.jvp(lambda w: w.sum(), (w,), (w.numpy(),))
    with pytest.raises(TypeError, match="stored as int8, so it cannot be trained"):
        bw.optimizers.SGD().apply([w.numpy()], [w])
    model.compile("sgd", "mse")
    with pytest.raises(bw.TraceError, match="trainable = False"):
        model.fit(x, y, verbose=0)
    w.trainable, before = False, model.get_weights()
    model.compile("sgd", "mse")
    model.fit(x, y, verbose=0)
    assert [np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True)] == [True] + [
        False
    ] * 3


def test_copies_stay_small_and_apart():
    w = small(64, 64)
    w.trainable = False
    assert len(pickle.dumps(w)) < 0.35 * w.numpy().nbytes
    for made in (pickle.loads(pickle.dumps(w)), copy.copy(w), copy.deepcopy(w)):
        assert (made.storage, made.name, made.path, made.trainable) == ("int8", "w", "w", False)
        made *= 2
        np.testing.assert_array_equal(made.numpy(), w.numpy() * 2)


def test_weights_files_hold_the_decoded_values(tmp_path):
    model, other, path = frozen_base(), frozen_base(), tmp_path / "model.weights"
    model.save_weights(path)
    other.load_weights(path)
    np.testing.assert_equal(other.get_weights(), model.get_weights())
    model.layers[0].kernel.set_storage("float32")
    model.set_weights([weight + 0.001 for weight in model.get_weights()])
    model.save_weights(path)
    before = other.get_weights()
    for load in (lambda: other.load_weights(path), lambda: other.set_weights(model.get_weights())):
        with pytest.raises(ValueError, match="would round"):
            load()
    np.testing.assert_equal(other.get_weights(), before)


def test_a_saved_model_keeps_its_storage(tmp_path):
    model = frozen_base()
    model.save(tmp_path / "model")
    loaded = bw.load_model(tmp_path / "model")
    assert [weight.storage for weight in loaded.weights] == ["int8"] + ["float32"] * 3
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())


def test_saved_and_exported_graphs(tmp_path):
    w, ids = small(256, 64), np.array([3, 200])
    graph = bw.function(lambda ids: w[ids] @ w.T).trace(ids)
    want = w.numpy()[ids] @ w.numpy().T
    bw.save(graph, tmp_path / "graph")
    assert (tmp_path / "graph").stat().st_size < 0.4 * w.numpy().nbytes
    loaded = bw.load(tmp_path / "graph")
    assert_same(loaded(ids), want)
    assert whole_decodes(loaded) == 0
    bw.export_onnx(graph, tmp_path / "graph.onnx")
    assert_same(
        pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "graph.onnx").run(None, {"ids": ids}),
        [want],
    )

    passed = bw.function(lambda w, ids: w[ids] @ w.T).trace(w, ids)
    with pytest.raises(bw.TraceError, match="Capture it"):
        bw.save(passed, tmp_path / "passed")
    with pytest.raises(bw.TraceError, match="cannot be an input of an ONNX model"):
        bw.export_onnx(passed, tmp_path / "passed.onnx")
