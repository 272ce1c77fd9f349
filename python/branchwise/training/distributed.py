"""`fit` on several MPI ranks. All read the same batches, and each differentiates its own rows of each."""

from __future__ import annotations

import contextlib
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from branchwise.base import nests, ranks
from branchwise.base.specs import TensorSpec
from branchwise.callbacks import Callback, History
from branchwise.jit.control import callback
from branchwise.jit.decorator import function
from branchwise.jit.variable import Variable
from branchwise.layers import calling
from branchwise.losses import Loss
from branchwise.nn import seeds
from branchwise.nn.types import Array, Logs, Nest, Shape
from branchwise.training import batches, hooks
from branchwise.training.trainer import Data, Found, Trainer

Result = TypeVar("Result")
Batch = tuple[object, object, object]  # The inputs, the labels and the sample weights.

_SCALAR = TensorSpec((), np.float64)


@contextlib.contextmanager
def sharing(trainer: Trainer, comm: Any) -> Iterator[Trainer]:
    """Yield the trainer for one `fit`. If anything is raised on one of several ranks, the job ends."""
    if comm is not None and not hasattr(comm, "Allreduce"):
        raise TypeError(f"comm must be a communicator of mpi4py, such as MPI.COMM_WORLD, not {comm!r}")
    if comm is None or comm.size == 1:
        yield trainer
        return
    if overrides := trainer.model._overrides():
        raise NotImplementedError(
            f"`fit` cannot share a batch among ranks for a model that overrides `{overrides[0]}`"
        )
    try:
        random = seeds.generator().bit_generator
        random.state = comm.bcast(random.state)  # So that all ranks shuffle alike.
        yield _SharedTrainer(trainer, comm)
    except BaseException:
        print(f"Rank {comm.rank} of {comm.size} failed:\n{traceback.format_exc()}", file=sys.stderr)
        ranks.abort(comm)
        raise


def _fingerprint(batch: object) -> list[tuple[Shape, int]]:
    arrays = [array for array in nests.flatten(batch) if array is not None]
    return [(array.shape, zlib.crc32(np.ascontiguousarray(array).data)) for array in arrays]


class _SharedTrainer(Trainer):
    """A step is two graphs, with the sum of all ranks' gradients between them."""

    def __init__(self, trainer: Trainer, comm: Any) -> None:
        from mpi4py import MPI

        vars(self).update(vars(trainer))
        self._comm = comm
        self._in_place = MPI.IN_PLACE
        self._find_gradients = function(self._own_gradients)
        self._score = function(self._own_score)
        self._apply = function(self.optimizer.apply_gradients)
        self.train_step, self.test_step = self._train_together, self._test_together

    def _meet(self, place: object, news: object = None) -> list[object]:
        """Return every rank's news. One that is elsewhere, or has other data, is an error and not a wait."""
        messages = self._comm.allgather((place, news))
        if any(other != place for other, _ in messages):
            raise ValueError(
                "the ranks differ in their data, their models or their number of steps. Give `fit` the same "
                "whole data on every rank, with a seed for anything random in it: `fit` does the sharding."
            )
        return [news for _, news in messages]

    def _broadcast(self, variables: list[Variable]) -> None:
        self._meet([(variable.shape, variable.dtype) for variable in variables])
        for variable in variables:
            values = np.array(variable, order="C")
            self._comm.Bcast(values)
            variable.assign(values)

    def fit(
        self,
        data: Data,
        validation: Data | None,
        epochs: range,
        validation_freq: int,
        verbose: int | str,
        callbacks: Nest[Callback] | None,
    ) -> History:
        """Start from the first rank's weights and optimizer. Only that rank shows its progress."""
        optimizer = self.optimizer
        states = [
            state for weight in self.model.trainable_weights for state in optimizer._state_of(weight)[0]
        ]
        self._broadcast([*self.model.weights, *states, optimizer.iterations, optimizer._rate])
        shown = 0 if self._comm.rank else verbose
        history = super().fit(data, validation, epochs, validation_freq, shown, callbacks)
        self._broadcast(self.model.non_trainable_weights)
        return history

    def _place(self) -> dict[str, int]:
        return {"rank": self._comm.rank}

    def _agreed(self, wish: bool) -> bool:
        return any(self._meet("between steps", wish))

    def _train_together(self, *batch: object) -> Logs:
        gradients = [np.asarray(own, order="C") for own in self._on_own_rows(self._find_gradients, batch)]
        for gradient in gradients:
            self._comm.Allreduce(self._in_place, gradient)
        self._apply(list(zip(gradients, self._weights, strict=True)))
        return self._results()

    def _test_together(self, *batch: object) -> Logs:
        self._on_own_rows(self._score, batch)
        return self._results()

    def _on_own_rows(self, step: Callable[..., Result], batch: object) -> Result:
        """Run a step on this rank's rows, and add what it did to the metrics to what the others did."""
        self._meet(_fingerprint(batch))
        total = batches.count_rows(batch)
        start, stop = (total * rank // self._comm.size for rank in (self._comm.rank, self._comm.rank + 1))
        # A model may not take an empty batch, so a rank without rows runs one that counts for nothing.
        own = nests.map_leaves(
            lambda rows: None if rows is None else rows[start : max(stop, start + 1)], batch
        )

        tallies = self._tallies()
        before = [np.array(tally) for tally in tallies]
        result = step(own, np.int64(stop - start), np.int64(total))
        changes = [
            (np.asarray(tally) - old) * (stop > start) for tally, old in zip(tallies, before, strict=True)
        ]
        for tally, old, *by_rank in zip(tallies, before, *self._comm.allgather(changes), strict=True):
            tally.assign(old + sum(by_rank))
        return result

    def _own_loss(
        self, batch: Batch, rows: np.int64, total: np.int64, training: bool
    ) -> tuple[Array | float, Found]:
        """Return this rank's term of the whole batch's loss. A mean divides by what counts on all ranks."""

        def reduce(loss: Loss, values: Array, count: float | np.int64) -> Array:
            if not values.ndim and loss.reduction != "sum":  # The loss took the mean itself.
                values, count = values * rows, rows
            own: Array = values.sum() * (rows > 0)
            if loss.reduction == "sum":
                return own
            everyone = callback(self._comm.allreduce, _SCALAR, np.float64(count * (rows > 0)))
            share: Array = own / np.maximum(everyone, 1)
            return share

        return self._forward(*batch, training, reduce, float(rows / total))

    def _count_share(
        self, loss: Array | float, found: Found, labels: object, rows: np.int64, total: np.int64
    ) -> None:
        """Count this rank's terms, so that the ranks' tallies add up to those of the whole batch."""
        parts, outputs, masks = found
        scale = total / np.maximum(rows, 1)
        self._count(loss * scale, ([part * scale for part in parts], outputs, masks), labels, rows)

    def _own_gradients(self, batch: Batch, rows: np.int64, total: np.int64) -> list[Array]:
        (loss, found), gradients = hooks.differentiate(
            self._weights, self._own_loss, batch, rows, total, True
        )
        self._count_share(loss, found, batch[1], rows, total)
        return [gradient.copy() for gradient in gradients]  # Two weights may share one gradient.

    def _own_score(self, batch: Batch, rows: np.int64, total: np.int64) -> None:
        loss, found = calling.with_masks(self._own_loss, batch, rows, total, False)
        self._count_share(loss, found, batch[1], rows, total)
