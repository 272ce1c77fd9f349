"""One of everything that can be pickled, each with a way to use it.

Run with 0.1.0 installed, this wrote `pickles_v1.zip`: each pickle, and what using it gave.
"""

import functools
import pathlib
import pickle
import tempfile
import zipfile

import numpy as np

import branchwise as bw

ARCHIVE = pathlib.Path(__file__).with_name("pickles_v1.zip")
X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(6, 4)
Y = (X[:, :2] > 0).astype(np.float32)
LABELS = np.array([0, 1, 1, 0, 1, 0])
IDS = np.arange(24).reshape(6, 4) % 7 + 1
ACTIVATIONS = "linear relu gelu sigmoid tanh silu softplus softmax log_softmax".split()
INITIALIZERS = "zeros uniform random_normal truncated_normal glorot_uniform he_normal orthogonal".split()


def halve(x):
    while np.abs(x).max() > 1:
        x = x / 2
    return x.sum()


@bw.function
def decorated(x):
    return halve(x)


class Scaler:
    @bw.function
    def apply(self, x):
        return x * 2


def squared(y_true, y_pred):
    return ((y_true - y_pred) ** 2).mean(axis=-1)


def call(f):
    return f(X)


def loaded(graph):
    with tempfile.TemporaryDirectory() as folder:
        bw.save(graph, f"{folder}/graph")
        return bw.load(f"{folder}/graph")


def raised(f):
    try:
        f()
    except Exception as error:
        return error


def core():
    spec = bw.TensorSpec((None, 4), np.float32, "x")
    graph = decorated.trace(X)
    yield "function by name", decorated, call
    yield "function by value", bw.function(halve, signature=[spec], absent="omit"), call
    yield "method", Scaler().apply, call
    yield "graph", graph, call
    yield "loaded graph", loaded(graph), lambda graph: graph.predict(X)
    yield "variable", bw.Variable(X, name="v"), lambda v: (v + 1, v.name)
    yield "spec", spec, repr
    yield "tensor array", bw.TensorArray(np.float32).write(1, X), lambda array: array.stack()
    for kind in (bw.TraceError, bw.SignatureError, bw.LeakedTensorError, bw.FeedError):
        yield kind.__name__, kind("why"), repr
    yield "refusal", raised(lambda: bw.function(lambda x: bw.Variable(x))(X)), lambda e: type(e).__name__
    yield "profile", graph.profile(X), lambda profile: len(profile.lines) > 0
    yield "deferred errors", bw.function(lambda x: x if x[0, 0] else {}[0]).trace(X).deferred_errors, len


def public_names():
    modules = [bw, bw.nn, bw.layers, bw.losses, bw.metrics, bw.optimizers, bw.optimizers.schedules]
    modules += [bw.callbacks, bw.data, bw.data.glue, bw.decoding, bw.models, bw.testing]
    for module in modules:
        values = [getattr(module, name) for name in module.__all__]
        values = list(filter(callable, values))
        yield f"names of {module.__name__}", values, lambda values: [value.__name__ for value in values]


def train(model, x, y):
    model.fit(x, y, batch_size=3, shuffle=False, verbose=0)
    return model.evaluate(x, y, verbose=0)


def fresh_and_trained(name, model, x, y):
    use = functools.partial(train, x=x, y=y)
    yield name, model, use
    use(model)
    yield f"{name}, trained", model, use


def wired():
    layers = bw.layers
    ids = layers.Input((4,), dtype="int64")
    x = layers.Embedding(8, 2)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(1, 2)(x, x))
    x = layers.Conv1D(2, 2)(layers.Dropout(0.0)(x))
    x = layers.LSTM(2, return_sequences=True)(layers.GRU(2, return_sequences=True)(x))
    for function in (bw.nn.relu, bw.nn.gelu, bw.nn.erf, bw.nn.sigmoid, bw.nn.softmax, bw.nn.log_softmax):
        x = x + function(x)
    x = bw.nn.attention(x, x, bw.nn.layer_norm(x))
    x = layers.GlobalAveragePooling1D()(x) + layers.Flatten()(x)[:, :2].T.T.clip(-1, 1)
    x = x + bw.top_k(x, 2)[0]
    return bw.Model(ids, layers.Activation("sigmoid")(np.tanh(x)))


def dense():
    return bw.Sequential([bw.layers.Input((4,)), bw.layers.Dense(2, "softmax")])


def libraries():
    layers, losses, metrics, schedules = bw.layers, bw.losses, bw.metrics, bw.optimizers.schedules
    yield "activations", [layers.Activation(name) for name in ACTIVATIONS], lambda all: list(map(call, all))
    unbuilt = [layers.Dense(2, kernel_initializer=name) for name in INITIALIZERS]
    yield "initializers", unbuilt, lambda all: [layer(X).shape for layer in all]
    yield "dropout", layers.Dropout(0.5, seed=1), lambda layer: layer(X, training=True).shape
    yield "input", layers.Input((4,)), repr
    yield "symbolic", layers.Dense(1)(layers.Input((4,))), lambda tensor: str(tensor.shape)
    model = wired()
    model.compile("adam", "binary_crossentropy", metrics=["accuracy", "mae"])
    yield from fresh_and_trained("functional", model, IDS, Y)
    settings = {
        "SGD": (schedules.ExponentialDecay(0.1, 2, 0.5), losses.MeanSquaredError(), metrics.BinaryAccuracy()),
        "RMSprop": (schedules.PolynomialDecay(0.1, 9), losses.MeanAbsoluteError(), squared),
        "Adam": (
            schedules.CosineDecay(0.1, 9),
            losses.CategoricalCrossentropy(),
            metrics.CategoricalAccuracy(),
        ),
        "AdamW": (schedules.PiecewiseConstantDecay([1], [0.1, 0.2]), losses.BinaryCrossentropy(), "mse"),
        "Muon": (0.1, squared, losses.MeanSquaredError()),
    }
    for name, (rate, loss, metric) in settings.items():
        model = dense()
        model.compile(getattr(bw.optimizers, name)(rate), loss, metrics=[metric])
        yield from fresh_and_trained(name, model, X, Y)
    model = dense()
    model.compile(
        "sgd", losses.SparseCategoricalCrossentropy(), metrics=[metrics.SparseCategoricalAccuracy()]
    )
    stopping = bw.callbacks.EarlyStopping("loss", restore_best_weights=True)

    def fit_with(callback):
        model = dense()
        model.compile("sgd", "mse")
        return len(model.fit(X, Y, epochs=2, callbacks=[callback], verbose=0).history["loss"])

    yield "early stopping", stopping, fit_with
    yield (
        "history",
        model.fit(X, LABELS, callbacks=[stopping], verbose=0),
        lambda history: history.history["loss"],
    )
    yield "early stopping, used", stopping, fit_with
    mean = metrics.Mean()
    mean.update_state(X[0])
    yield "mean", mean, lambda mean: (mean.update_state(Y[0]), mean.result())[1]


def transformers():
    models = bw.models
    sizes = {"vocab_size": 8, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = models.BertConfig(**sizes, intermediate_size=4, max_position_embeddings=4)
    for kind in (models.BertModel, models.BertForMaskedLM):
        yield kind.__name__, kind(config), lambda model: model(IDS)[0]
    classifier = models.BertForSequenceClassification(config)
    classifier.compile("sgd", bw.losses.SparseCategoricalCrossentropy(from_logits=True))
    yield "classifier", classifier, lambda model: model(IDS)[0]
    gpt2 = models.GPT2(models.GPT2Config(vocab_size=8, n_positions=8, n_embd=4, n_layer=1, n_head=1))
    yield "GPT2", gpt2, lambda model: model(IDS)[0]
    universal = models.UniversalTransformer(models.UniversalTransformerConfig(8, 4, 4, 1, 2, adaptive=True))
    yield "UniversalTransformer", universal, lambda model: model((IDS, IDS))[0]


def released():
    """Yield `(name, specimen, use)`. Pickle each before the next is made, which may train it."""
    for group in (core, public_names, libraries, transformers):
        yield from group()


def gradients():
    """In 0.1.0 only cloudpickle could write these."""
    for transform in (bw.grad, bw.value_and_grad, bw.jacobian):
        yield transform.__name__, transform(halve), lambda f: (f(X), bw.function(lambda x: f(x))(X))
    yield "pullback", bw.vjp(halve, X)[1], lambda pullback: pullback(np.float32(1))


def closures():
    """Only cloudpickle can write these. They hold bytecode, here that of Python 3.11."""
    rows = bw.data.Dataset.from_tensor_slices(X)
    yield "dataset", rows.shuffle(2).map(halve).batch(6), lambda dataset: np.sort(next(iter(dataset)))
    yield "custom gradient", bw.custom_gradient(lambda x: (x.sum(), lambda g: g * x)), call


if __name__ == "__main__":
    import cloudpickle
    import specimens  # So that the pickles do not name `__main__`.

    writers = {specimens.released: pickle, specimens.gradients: cloudpickle, specimens.closures: cloudpickle}

    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive:
        for group, writer in writers.items():
            for name, specimen, use in group():
                pickled = writer.dumps(specimen)
                archive.writestr(name, pickle.dumps((pickled, use(pickle.loads(pickled)))))
