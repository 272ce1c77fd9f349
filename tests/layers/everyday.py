"""Small models of the everyday layers, and metrics, written once for branchwise and for Keras."""

import numpy as np

RNG = np.random.default_rng(0)
IDS = RNG.integers(1, 6, (6, 4)) * (np.arange(4) < np.array([[4], [1], [3], [2], [4], [3]]))
LABELS, WEIGHTS = RNG.random((40, 3)) > 0.6, RNG.random(40)
SCORES = (0.3 * LABELS + 0.7 * RNG.random((40, 3))).astype(np.float32)


def merged(name):
    def body(layers, x, other):
        both = getattr(layers, name)([x, other])
        return layers.concatenate([layers.GlobalAveragePooling1D()(both), layers.Flatten()(both)])

    return body


def both_ways(mode, **options):
    def body(layers, x, other):
        found = layers.Bidirectional(layers.LSTM(2, **options), mode)(x)
        parts = found if isinstance(found, tuple) else [found]
        return layers.concatenate([layers.Flatten()(part) for part in parts])

    return body


def penalised(layers, x, other):
    x = layers.Reshape((4, 3))(x)  # Without its mask: PyTorch's gradient is off for a query that sees no key.
    x = layers.MultiHeadAttention(1, 2, kernel_regularizer="l2", activity_regularizer="l1")(x, x)
    x = layers.LayerNormalization(gamma_regularizer="l1", beta_regularizer="l2")(x)
    return layers.GRU(2, recurrent_regularizer="l2", bias_regularizer="l1", activity_regularizer="l2")(x)


def images(layers, x, other):
    x = layers.Reshape((2, -1, 2))(layers.Permute((2, 1))(x))
    return layers.UpSampling2D((2, 3), interpolation="bilinear")(layers.UpSampling2D((1, 2))(x))


# Each takes two sequences of 3 features, which have different masks.
BODIES = {
    **{name: merged(name) for name in ("add", "subtract", "multiply", "average", "maximum", "minimum")},
    "concatenate": merged("concatenate"),
    "along steps": lambda layers, x, other: layers.SimpleRNN(2)(layers.concatenate([x, other], axis=1)),
    "ranks": lambda layers, x, other: layers.add([x, layers.GlobalAveragePooling1D()(other)]),
    "dot": lambda layers, x, other: layers.Dot((2, 2), normalize=True)([x, other]),
    "concat states": both_ways("concat", return_sequences=True, return_state=True),
    "ave": both_ways("ave"),
    "mul": both_ways("mul", return_sequences=True),
    "apart": both_ways(None, return_sequences=True),
    "rms": lambda layers, x, other: layers.RMSNormalization((1, 2))(layers.RMSNormalization()(x)),
    "steps at once": lambda layers, x, other: layers.TimeDistributed(layers.Dense(2, "selu"))(x),
    "step by step": lambda layers, x, other: layers.TimeDistributed(layers.BatchNormalization())(x),
    "lambda": lambda layers, x, other: layers.Lambda(lambda v, k: v[0] * v[1] + k, arguments={"k": 2})(
        [x, other]
    ),
    "repeat": lambda layers, x, other: layers.UpSampling1D()(layers.RepeatVector(2)(layers.Flatten()(x))),
    "images": images,
    "rectifiers": lambda layers, x, other: layers.ReLU(0.5, 0.1, 0.2)(x) + layers.LeakyReLU()(other),
    "masking": lambda layers, x, other: layers.GRU(2)(layers.Masking()(layers.ReLU(threshold=0.5)(x))),
    "scaling": lambda layers, x, other: layers.Normalization(1, [0, 1, 2, 3], [4, 3, 2, 1])(
        layers.Rescaling(2, 1)(x)
    ),
    "penalised": penalised,
}


def model_of(library, name):
    layers = library.layers
    ids = layers.Input((4,), dtype="int32")
    words = layers.Embedding(6, 3, "he_normal", mask_zero=True)
    body = BODIES[name](layers, words(ids), words(layers.concatenate([ids[:, 2:], ids[:, :2]])))
    return library.Model(ids, layers.Dense(1, kernel_regularizer="l1")(layers.Flatten()(body)))


METRICS = [
    ("Precision", {}),
    ("Precision", {"thresholds": [0.7, 0.2, 0.7], "class_id": 1}),
    ("Precision", {"top_k": 2}),
    ("Recall", {"top_k": 1, "thresholds": 0.6, "class_id": 2}),
    *((name, {"thresholds": [0.3, 0.6]}) for name in ("TruePositives", "FalsePositives")),
    *((name, {}) for name in ("TrueNegatives", "FalseNegatives")),
    ("AUC", {}),
    ("AUC", {"curve": "PR", "num_thresholds": 20}),
    ("AUC", {"curve": "PR", "summation_method": "minoring", "thresholds": [0.6, 0.3]}),
    ("AUC", {"summation_method": "majoring", "from_logits": True, "label_weights": [1, 2, 3]}),
    ("AUC", {"multi_label": True, "label_weights": [1, 2, 3]}),
    ("AUC", {"multi_label": True, "num_labels": 3, "curve": "PR"}),
    *((name, {}) for name in ("RootMeanSquaredError", "MeanAbsoluteError", "BinaryCrossentropy")),
]
