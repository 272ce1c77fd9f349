"""What each rank runs in the tests of MPI: `python mpi_jobs.py JOB [FOLDER]`."""

import pathlib
import pickle
import sys

import numpy as np

import branchwise as bw

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(4, size=(11, 6))  # Zeros are masked, so the ranks' rows count unequally.
TAGS, WEIGHTS = RANDOM.integers(3, size=IDS.shape), RANDOM.random(11)
BATCHES = bw.data.Dataset.from_tensor_slices((IDS, TAGS, WEIGHTS)).shuffle(11, seed=0).batch(5)  # 5, 5, 1.


def tagger(seed, loss=None):
    bw.set_random_seed(seed)
    model = bw.Sequential([bw.layers.Embedding(4, 5, mask_zero=True), bw.layers.Dense(3, "softmax")])
    optimizer = bw.optimizers.SGD(bw.optimizers.schedules.PolynomialDecay(0.5), momentum=0.9)
    model.compile(optimizer, loss or "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


class Shift(bw.layers.Layer):
    """Has two scalar weights with one gradient, and a weight with none."""

    def build(self, input_shape):
        self.first, self.second, self.unused = (self.add_weight(shape, "ones") for shape in ((), (), (2,)))

    def call(self, x):
        return x + (self.first + self.second)


def own_mean(labels, predicted):
    return np.mean((predicted - labels) ** 2)


class StopAfterOneEpoch(bw.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.stop_training = True


def train(comm):
    """Return the weights and the results of several fits. Each rank starts from other weights."""
    rank, results = comm.rank if comm else 0, []
    model = tagger(rank)
    model.fit(BATCHES, epochs=2, validation_data=(IDS, TAGS), verbose=0, comm=comm)
    results += [*model.get_weights(), *model.history.history.values(), model.evaluate(IDS, TAGS, verbose=0)]

    model = tagger(rank, bw.losses.SparseCategoricalCrossentropy(reduction="sum"))
    callbacks = [] if rank else [StopAfterOneEpoch()]
    model.fit(IDS, TAGS, 5, epochs=3, verbose=0, callbacks=callbacks, shuffle=False, comm=comm)
    results += [*model.get_weights(), *model.history.history.values()]

    bw.set_random_seed(rank)
    model = bw.Sequential([bw.layers.Dense(1, kernel_regularizer="l2", activity_regularizer="l2"), Shift()])
    model.compile("sgd", own_mean)
    model.fit(IDS, WEIGHTS, 11, epochs=2, verbose=0, comm=comm)
    return [*results, *model.get_weights(), *model.history.history.values()]


class FailInStep(bw.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        if batch == 1:
            raise RuntimeError("this rank broke")


def main(job, folder=None):
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    if job == "train":
        pathlib.Path(folder, str(comm.rank)).write_bytes(pickle.dumps(train(comm)))
    elif job == "fail_before" and comm.rank:
        raise RuntimeError("this rank broke")
    elif job == "fail_inside":
        tagger(0).fit(BATCHES, verbose=0, callbacks=[FailInStep()] * comm.rank, comm=comm)
    else:
        tagger(0).fit(BATCHES.take(1 + comm.rank), verbose=0, comm=comm)


if __name__ == "__main__":
    main(*sys.argv[1:])
