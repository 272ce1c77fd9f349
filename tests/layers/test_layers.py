"""Each layer against a plain NumPy reference, undecorated and in graphs of fixed and of open shape."""

import numpy as np
import pytest

import branchwise as bw
from branchwise import layers

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 7, 4)).astype(np.float32)
MASK = np.arange(7) < np.array([[7], [4], [1]])
MASK[0, [0, 3]] = False


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)


def convolved(x, kernel, bias, stride=1, dilation=1, padding=(0, 0)):
    x = np.pad(x, ((0, 0), padding, (0, 0)))
    size, width, filters = kernel.shape
    starts = range(0, x.shape[1] - (size - 1) * dilation, stride)
    out = np.zeros((len(x), len(starts), filters)) + bias
    for step, tap, unit in np.ndindex(len(starts), size, filters):
        first = unit // (filters * width // x.shape[2]) * width
        out[:, step, unit] += (
            x[:, starts[step] + tap * dilation, first : first + width] @ kernel[tap, :, unit]
        )
    return out


def gru_step(x, h, kernel, recurrent, bias):
    biases = bias if bias.ndim == 2 else (bias, 0)
    (xz, xr, xh), (hz, hr, hh) = np.split(x @ kernel + biases[0], 3), np.split(h @ recurrent + biases[1], 3)
    z, r = sigmoid(xz + hz), sigmoid(xr + hr)
    recalled = r * hh if bias.ndim == 2 else (r * h) @ recurrent[:, 10:]
    return z * h + (1 - z) * np.tanh(xh + recalled)


def lstm_step(x, state, kernel, recurrent, bias):
    i, f, g, o = np.split(x @ kernel + state[:5] @ recurrent + bias, 4)
    cell = sigmoid(f) * state[5:] + sigmoid(i) * np.tanh(g)
    return np.append(sigmoid(o) * np.tanh(cell), cell)


def scanned(step, x, weights, mask=True):
    """Return the state after each step, one sample at a time."""
    states = np.zeros((len(x), x.shape[1] + 1, 10 if step is lstm_step else 5))
    for n, t in np.ndindex(x.shape[:2]):
        is_real = np.broadcast_to(mask, x.shape[:2])[n, t]
        states[n, t + 1] = step(x[n, t], states[n, t], *weights) if is_real else states[n, t]
    return states[:, 1:]


def attended(query, value, weights, seen=True):
    pairs = zip((query, value, value), weights[0::2], weights[1::2], strict=False)
    q, k, v = (np.einsum("btf,fhd->bthd", x, kernel) + bias for x, kernel, bias in pairs)
    scores = softmax(np.where(seen, np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(3), -1e30))
    return np.einsum("bhqk,bkhd,hdf->bqf", scores, v, weights[6]) + weights[7], scores


def plain(layer, x):
    return layer(x)


def masked(layer, x):
    return layer(x, mask=MASK)


# The layer, how it is called, and what it should give for an input and its weights.
CASES = {
    "Dense": (lambda: layers.Dense(5, "relu"), plain, lambda x, w: np.maximum(x @ w[0] + w[1], 0)),
    "Dense, no bias": (lambda: layers.Dense(5, use_bias=False), plain, lambda x, w: x @ w[0]),
    "LayerNormalization": (layers.LayerNormalization, plain, lambda x, w: normalized(x, -1) * w[0] + w[1]),
    "LayerNormalization, two axes": (
        lambda: layers.LayerNormalization([2, 1]),
        lambda layer, x: layer(x[:, :7].reshape(-1, 7, 4)),
        lambda x, w: normalized(x, (1, 2)) * w[0] + w[1],
    ),
    "LayerNormalization, middle axis": (
        lambda: layers.LayerNormalization(1, center=False),
        plain,
        lambda x, w: normalized(x, 1) * w[0][:, None],
    ),
    "Flatten": (layers.Flatten, plain, lambda x, w: x.reshape(3, 28)),
    "softmax": (lambda: layers.Activation("softmax"), plain, lambda x, w: softmax(x)),
    "silu": (lambda: layers.Activation("silu"), plain, lambda x, w: x * sigmoid(x)),
    "softplus": (lambda: layers.Activation("softplus"), plain, lambda x, w: np.log1p(np.exp(x))),
    "pooling": (layers.GlobalAveragePooling1D, plain, lambda x, w: x.mean(1)),
    "pooling, masked": (layers.GlobalAveragePooling1D, masked, lambda x, w: x.mean(1, where=MASK[..., None])),
    "Conv1D": (lambda: layers.Conv1D(5, 3), plain, lambda x, w: convolved(x, *w)),
    "Conv1D, same": (
        lambda: layers.Conv1D(5, 4, 2, "same"),
        plain,
        lambda x, w: convolved(x, *w, 2, 1, (1, 2)),
    ),
    "Conv1D, causal": (
        lambda: layers.Conv1D(6, (3,), padding="causal", dilation_rate=2, groups=2),
        plain,
        lambda x, w: convolved(x, *w, 1, 2, (4, 0)),
    ),
    "Conv1D, channels first": (
        lambda: layers.Conv1D(5, 2, data_format="channels_first"),
        plain,
        lambda x, w: convolved(x.mT, *w).mT,
    ),
    "GRU": (lambda: layers.GRU(5), plain, lambda x, w: scanned(gru_step, x, w)[:, -1]),
    "GRU, reset first": (
        lambda: layers.GRU(5, reset_after=False, return_sequences=True),
        masked,
        lambda x, w: scanned(gru_step, x, w, MASK),
    ),
    "LSTM, backwards": (
        lambda: layers.LSTM(5, go_backwards=True, return_sequences=True),
        plain,
        lambda x, w: scanned(lstm_step, x[:, ::-1], w)[..., :5],
    ),
    "LSTM, states": (
        lambda: layers.LSTM(5, return_state=True),
        lambda layer, x: np.concatenate(masked(layer, x)[1:], axis=1),
        lambda x, w: scanned(lstm_step, x, w, MASK)[:, -1],
    ),
    "LSTM, resumed": (
        lambda: layers.LSTM(5, return_state=True),
        lambda layer, x: layer(x[:, 3:], initial_state=layer(x[:, :3])[1:])[0],
        lambda x, w: scanned(lstm_step, x, w)[:, -1, :5],
    ),
    "attention": (
        lambda: layers.MultiHeadAttention(2, 3, value_dim=5),
        lambda layer, x: layer(x[:, :2], x[..., :3], value_mask=MASK),
        lambda x, w: attended(x[:, :2], x[..., :3], w, MASK[:, None, None])[0],
    ),
    "attention, causal scores": (
        lambda: layers.MultiHeadAttention(2, 3, dropout=0.5),
        lambda layer, x: layer(query=x, value=x, use_causal_mask=True, return_attention_scores=True)[1],
        lambda x, w: attended(x, x, w, np.tri(7))[1],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_matches_its_reference(name):
    make, use, reference = CASES[name]
    layer = make()
    fixed = bw.function(lambda x: use(layer, x))
    fixed(X)
    layer.set_weights([RNG.normal(size=weight.shape) / 2 for weight in layer.weights])
    any_size = bw.function(lambda x: use(layer, x), signature=[bw.TensorSpec((None, None, 4), "float32")])
    expected = reference(X.astype(float), layer.get_weights())
    for result in (use(layer, X), fixed(X), any_size(X)):
        assert (result.dtype, result.shape) == (np.float32, expected.shape)
        np.testing.assert_allclose(result, expected, atol=1e-5)
    assert fixed.trace_count == 1


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "float64", "bool"])
def test_embedding_takes_whole_numbers_of_any_dtype(dtype):
    layer = layers.Embedding(300, 2)
    for f in (layer, bw.function(layer)):
        result = f(np.array([[1, 0]], dtype))
        assert result.dtype == np.float32
        np.testing.assert_array_equal(result[0], layer.get_weights()[0][[1, 0]])


@pytest.mark.parametrize(
    ("bad", "error"), [(5, IndexError), (-1, IndexError), (2**63, IndexError), (1.5, bw.FeedError)]
)
def test_embedding_names_a_bad_id(bad, error):
    layer = layers.Embedding(5, 2, name="words")
    for f in (layer, bw.function(layer)):
        with pytest.raises(error, match=f"'words'.* {bad}"):
            f(np.array([bad]))


@pytest.mark.parametrize("shape", [(), (0, 3), (13,), (300, 333)])
def test_dropout_draws_what_numpys_philox_does(shape):
    layer, x = layers.Dropout(0.25, seed=7), np.full(shape, 3, np.float32)
    graph = bw.function(layer)
    for draw, f in enumerate((layer, graph, graph, layer)):
        numbers = np.random.Generator(np.random.Philox(key=[7, draw])).random(shape, np.float32)
        np.testing.assert_array_equal(f(x, training=True), np.where(numbers >= 0.25, 4, 0))


def test_training_may_be_a_bool_a_tensor_or_a_variable():
    model, flag = bw.Sequential([layers.Dropout(0.5, (None, 1, None), seed=0)]), bw.Variable(False)
    f = bw.function(lambda x, training: model(x, training=training))
    for training in (False, True, np.False_, np.True_, flag, None):
        is_dropped = f(X, training) == 0
        assert is_dropped.any() == bool(training)
        assert (is_dropped == is_dropped[:, :1]).all()
    flag.assign(True)
    assert (f(X, flag) == 0).any()
    assert f.trace_count == 5


def test_training_reaches_inner_layers_through_a_decorated_method():
    class Noisy(layers.Layer):
        def __init__(self):
            super().__init__()
            self.dropout = layers.Dropout(0.5, seed=0)

        @bw.function
        def call(self, x):
            return self.dropout(x)

    layer = Noisy()
    assert [(layer(X, training=mode) == 0).any() for mode in (False, True, None, True)] == [0, 1, 0, 1]


@pytest.mark.parametrize("options", [{"dropout": 0.5}, {"recurrent_dropout": 0.5}])
def test_recurrent_dropout_acts_only_in_training(options):
    layer = layers.GRU(5, seed=1, **options)
    f = bw.function(layer)
    np.testing.assert_allclose(
        f(X, training=np.False_), scanned(gru_step, X, layer.get_weights())[:, -1], atol=1e-5
    )
    assert not np.allclose(f(X, training=np.True_), layer(X))


def test_initial_weights_follow_keras():
    bw.set_random_seed(0)
    dense, lstm = layers.Dense(200), layers.LSTM(3)
    dense.build((None, 100))
    lstm.build((None, None, 2))
    kernel, bias = dense.get_weights()
    assert (abs(kernel).max(), bias.any()) == (pytest.approx((6 / 300) ** 0.5, rel=1e-3), False)
    assert layers.Layer().add_weight((100, 200), "he_normal").std() == pytest.approx(0.02**0.5, rel=0.02)
    _, recurrent, bias = lstm.get_weights()
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(3), atol=1e-6)
    assert bias.tolist() == [0] * 3 + [1] * 3 + [0] * 6


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: layers.Dense(0), "units must be a positive integer"),
        (lambda: layers.Dense(1, "rleu"), "unknown activation 'rleu'"),
        (lambda: layers.Dense(1, kernel_initializer="x"), "unknown initializer"),
        (lambda: layers.Dense(1, dtype="int32"), "float32 or float64"),
        (lambda: layers.Dense(1)([X, X]), "takes one array"),
        (lambda: layers.Dense(1)(layers.Input((None,))), "not fixed"),
        (lambda: layers.Dropout(1), "below 1"),
        (lambda: layers.GRU(1)(X[0]), r"\(batch, steps, features\)"),
        (lambda: layers.LSTM(1)(X, X[:, 0, :1]), "2 states"),
        (lambda: layers.GRU(1)(X, mask=MASK[:1]), "mask must have the shape"),
        (lambda: layers.Conv1D(1, 8)(X), "needs 8 steps"),
        (lambda: layers.Conv1D(3, 1, groups=3)(X), "3 groups"),
        (lambda: layers.Conv1D(1, 1, padding="full"), "unknown padding"),
    ],
)
def test_bad_arguments_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
