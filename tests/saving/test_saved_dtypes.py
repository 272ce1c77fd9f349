"""float16 and complex values at a graph's edges: files, Variables, declared inputs, callbacks and ONNX."""

import pickle

import numpy as np
import pytest
import safetensors.numpy

import branchwise as bw
from branchwise.saving import container

each_dtype = pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.complex128])


def values(dtype, *shape):
    real, imag = np.random.default_rng(shape).integers(-9, 9, (2, *shape)) / 4
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real, dtype)


@each_dtype
def test_a_graph_saves_and_pickles(dtype, tmp_path):
    table, state, scale = values(dtype, 3, 4).T, bw.Variable(values(dtype, 3)), values(dtype)[()]

    def walk(x, count):
        for _ in range(count):
            x = (table @ (state * scale)) - x / dtype(2) + np.array([1, 2, 3, 4], dtype)
        return x, x.sum(), scale, 1 - 2j

    arguments = values(dtype, 4), np.int64(3)
    graph = bw.function(walk).trace(*arguments)
    bw.save(graph, tmp_path / "graph")
    for copy in (bw.load(tmp_path / "graph"), pickle.loads(pickle.dumps(graph))):
        assert repr(copy(*arguments)) == repr(graph(*arguments)) == repr(walk(*arguments))


def test_a_file_holds_complex_tensors_as_pairs(tmp_path):
    tensors = {"empty": values(np.complex64, 0, 2), "one": values(complex), "half": values(np.float16, 2)}
    tensors["odd"] = np.array([complex(np.inf, -0.0), complex(np.nan, 1)], ">c16")
    container.write(tmp_path / "file", "weights", {}, tensors)
    assert safetensors.numpy.load_file(tmp_path / "file")["odd:complex"].shape == (2, 2)
    for name, array in container.read(tmp_path / "file", "weights")[1].items():
        assert repr(array) == repr(tensors[name].astype(tensors[name].dtype.newbyteorder("=")))


@each_dtype
def test_variables_and_callbacks(dtype):
    state = bw.Variable(values(dtype, 3))

    @bw.function
    def step(x):
        doubled = bw.callback(lambda x: x + x, bw.TensorSpec((3,), dtype), x)
        state.assign(state + doubled + bw.callback(np.sum, bw.TensorSpec((), dtype), x))

    x = values(dtype, 3)
    step(x)
    np.testing.assert_array_equal(state, 3 * x + x.sum(), strict=True)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        (np.float16, [1, 60000], [1, 70000]),
        (np.complex64, [1.5, np.inf], [1, 1e300]),
        (np.complex64, [1j, complex(np.inf, 1)], [1, complex(np.inf, 1e300)]),
        (np.float64, [1, 2], [1, 2 + 0j]),
    ],
)
def test_declared_inputs(dtype, good, bad, is_nested):
    inner = bw.function(lambda x: x, signature=[bw.TensorSpec((2,), dtype)])
    function = bw.function(lambda x: inner(x)) if is_nested else inner
    np.testing.assert_array_equal(function(np.array(good)), np.array(good, dtype), strict=True)
    with pytest.raises(bw.FeedError, match=f"cannot be cast to {np.dtype(dtype)}"):
        function(np.array(bad))


def test_onnx_refuses_complex_values(tmp_path):
    def magnitude(x):
        return abs(x * 1j)

    with pytest.raises(bw.TraceError, match=r"(?s)no arithmetic on complex.*abs\(x \* 1j\)"):
        bw.export_onnx(bw.function(magnitude).trace(np.ones(3)), tmp_path / "model.onnx")
    with pytest.raises(bw.TraceError, match=r"test_saved_dtypes\.py.*no arithmetic on complex"):
        bw.export_onnx(bw.function(lambda z: z).trace(np.ones(3, complex)), tmp_path / "model.onnx")
