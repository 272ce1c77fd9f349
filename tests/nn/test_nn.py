"""`bw.nn`, `bw.top_k` and `bw.scatter_nd_update`, on plain arrays and in graphs."""

import math

import numpy as np
import pytest

import branchwise as bw
from branchwise.jit import eager_ops

RNG = np.random.default_rng(0)
erf = np.vectorize(math.erf)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def normalized(x, epsilon=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def attended(x, bias=0, scale=0.5):
    return softmax(x @ x.mT * scale + bias) @ x


SEEN = np.array([True, False, True])
FUTURE = np.triu(np.full((3, 3), -np.inf), 1)
CASES = {
    "softmax": (lambda x: bw.nn.softmax(x), softmax),
    "softmax on axis 0": (lambda x: bw.nn.softmax(x, axis=0), lambda x: softmax(x, 0)),
    "log_softmax": (lambda x: bw.nn.log_softmax(x, 1), lambda x: np.log(softmax(x, 1))),
    "gelu": (bw.nn.gelu, lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    "gelu by tanh": (
        lambda x: bw.nn.gelu(x, approximate=True),
        lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    ),
    "relu": (bw.nn.relu, lambda x: np.maximum(x, 0)),
    "sigmoid": (bw.nn.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "erf": (bw.nn.erf, erf),
    "layer_norm": (bw.nn.layer_norm, normalized),
    "layer_norm, scaled": (
        lambda x: bw.nn.layer_norm(x, [1, 2, 3, 4], x[0, 0], 0.1),
        lambda x: normalized(x, 0.1) * [1, 2, 3, 4] + x[0, 0],
    ),
    "attention": (lambda x: bw.nn.attention(x, x, x), attended),
    "attention, scaled": (lambda x: bw.nn.attention(x, x, x, scale=2), lambda x: attended(x, scale=2)),
    "attention, masked": (lambda x: bw.nn.attention(x, x, x, SEEN), lambda x: attended(x, [0, -np.inf, 0])),
    "attention, biased": (lambda x: bw.nn.attention(x, x, x, FUTURE), lambda x: attended(x, FUTURE)),
    "attention, cached": (
        lambda x: bw.nn.attention(x[:, 1:], x, x, causal=True),
        lambda x: attended(x, FUTURE)[:, 1:],
    ),
    "top_k": (lambda x: bw.top_k(x, 2)[0], lambda x: -np.sort(-x)[..., :2]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_results_match_numpy_in_and_out_of_graphs(name, dtype):
    function, reference = CASES[name]
    x = RNG.normal(size=(2, 3, 4)).astype(dtype)
    with bw.eager():
        undecorated = bw.function(function)(x)
    for result in (function(x), function(bw.Variable(x)), bw.function(function)(x), undecorated):
        assert (type(result), result.dtype) == (np.ndarray, dtype)
        np.testing.assert_allclose(result, reference(x.astype(float)), atol=40 * np.finfo(dtype).eps)


def test_plain_calls_share_one_graph_across_shapes():
    bw.nn.softmax(np.ones((1, 1)))
    before = eager_ops._graph.cache_info().misses
    assert [bw.nn.softmax(np.ones((2, n)))[0, 0] for n in (2, 4, 8)] == [0.5, 0.25, 0.125]
    assert eager_ops._graph.cache_info().misses == before


def test_numbers_lists_and_integers():
    assert bw.nn.sigmoid(0) == 0.5
    assert bw.nn.softmax([3, 3]).tolist() == [0.5, 0.5]
    assert bw.nn.relu(np.array([-1, 2], np.int8)).dtype == np.int8
    assert np.isnan(bw.nn.relu(np.nan))


def test_top_k_takes_a_run_time_k():
    f = bw.function(bw.top_k)
    assert [f(np.array([1, 3, 3, 2]), np.int32(k))[1].tolist() for k in (0, 3)] == [[], [1, 2, 3]]
    assert f.trace_count == 1


@pytest.mark.parametrize(
    ("indices", "updates", "expected"),
    [
        ([[0, 1], [1, 0], [0, 1]], [1, 2, 3], [[0, 3], [2, 0]]),
        ([[1]], [[4, 5]], [[0, 0], [4, 5]]),
        ([1, 1], 7, [[0, 0], [0, 7]]),
        (np.zeros((0, 2), np.uint8), [], [[0, 0], [0, 0]]),
    ],
)
def test_scatter_returns_an_updated_copy(indices, updates, expected):
    zeros = np.zeros((2, 2), np.float32)
    for f in (bw.scatter_nd_update, bw.function(bw.scatter_nd_update)):
        result = f(zeros, np.array(indices), np.array(updates))
        assert (result.tolist(), result.dtype, zeros.any()) == (expected, np.float32, False)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: bw.nn.softmax(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: bw.nn.layer_norm(x, x[0, :1]), ValueError, "scale has shape"),
        (lambda x: bw.nn.attention(x[0], x, x), ValueError, "length, width"),
        (lambda x: bw.top_k(x, 3), ValueError, "k"),
        (lambda x: bw.top_k(x, 1.0), TypeError, "integer"),
        (lambda x: bw.scatter_nd_update(x, [[0, 2]], [1]), IndexError, r"\[0 2\] is out of range"),
        (lambda x: bw.scatter_nd_update(x, [[0, -1]], [1]), IndexError, "out of range"),
        (lambda x: bw.scatter_nd_update(x, [[0]], [1]), ValueError, r"shape \(1, 2\)"),
        (lambda x: bw.scatter_nd_update(x, [[0, 0, 0]], [1]), ValueError, "rank, 2"),
        (lambda x: bw.scatter_nd_update(x, [[0.0, 0]], [1]), TypeError, "integers"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    for f in (call, bw.function(call)):
        with pytest.raises(error, match=message):
            f(np.ones((2, 2)))
