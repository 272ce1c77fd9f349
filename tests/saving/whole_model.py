"""A model with some of everything that a file can hold. Running this wrote `model_v1.safetensors`."""

import pathlib

import numpy as np

import branchwise as bw
from branchwise import layers, regularizers

FILE = pathlib.Path(__file__).with_name("model_v1.safetensors")
IDS = np.arange(1, 25).reshape(6, 4) % 7
X = {"ids": IDS, "extra": np.linspace(-1, 1, 12).reshape(6, 2)}
Y = {"odd": IDS[:, :1] % 2, "sum": IDS.sum(axis=1) / 10}


class Gate(layers.Layer):
    def __init__(self, width, sharpness=1.0, **kwargs):
        super().__init__(**kwargs)
        self.inner, self.sharpness = layers.Dense(width), sharpness

    def build(self, input_shape):
        self.shift = self.add_weight((), "ones", regularizer=lambda weight: 0.1 * weight**2)

    def call(self, x):
        return x * bw.nn.sigmoid(self.sharpness * self.inner(x) + self.shift)


def shrunk(x, by):
    return x / by


CUSTOM = {"Gate": Gate, "shrunk": shrunk}


def make():
    ids, extra = layers.Input((None,), dtype="int32", name="ids"), layers.Input((2,), name="extra")
    words = layers.Embedding(7, 3, mask_zero=True, embeddings_regularizer="l2")(ids)
    read = layers.Bidirectional(layers.GRU(1, dropout=0.25))(layers.RMSNormalization()(words))
    shared = bw.Sequential(
        [layers.Dense(2, "elu", activity_regularizer=regularizers.L1(0.1)), layers.Dropout(0.5)]
    )
    x = layers.concatenate([shared(read), shared(np.tanh(extra) * np.float32([1, 2]))])
    x = bw.nn.softmax(x[..., ::-1].clip(-2, 2), axis=1) + np.mean(x, axis=-1, keepdims=True)
    x = Gate(4, sharpness=2.0)(layers.Lambda(shrunk, arguments={"by": 2})(x))
    outputs = {"odd": layers.Dense(1, "sigmoid")(x), "sum": layers.Dense(1, trainable=False)(x)}
    model = bw.Model([ids, extra], outputs, name="whole")
    schedule = bw.optimizers.schedules.CosineDecay(0.01, 9, warmup_target=0.1, warmup_steps=1)
    optimizer = bw.optimizers.AdamW(schedule, 0.1, clipnorm=1.0)
    optimizer.exclude_from_weight_decay([model.weights[0]], ["bias"])
    model.compile(
        optimizer,
        {"odd": "binary_crossentropy", "sum": bw.losses.Huber(0.5)},
        {"odd": 1.0, "sum": 0.5},
        {"odd": ["accuracy", bw.metrics.AUC(5, name="auc")]},
    )
    return model


def go_on(model):
    """Return the predictions, the results of one more epoch and the predictions after it, as one vector."""
    before = model.predict(X, verbose=0)
    history = model.fit(X, Y, batch_size=3, verbose=0).history
    parts = [*before.values(), *history.values(), *model.predict(X, verbose=0).values()]
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    bw.set_random_seed(0)
    model = make()
    model.fit(X, Y, batch_size=3, verbose=0)
    model.save(FILE)
    np.save(FILE.with_suffix(".npy"), go_on(model))
