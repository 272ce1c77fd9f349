"""The source of every random choice that layers and `fit` make."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

import numpy as np

from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import eager_ops
from branchwise.jit.variable import Variable
from branchwise.nn.types import Array
from branchwise.numpy_api.common.composing import run_op
from branchwise.numpy_api.common.convert import as_tensor
from branchwise.numpy_api.common.parameters import ArrayLike as TensorLike
from branchwise.trace.state.tracer import running

_generator = np.random.default_rng()


class _Override(threading.local):
    generator: np.random.Generator | None = None


_override = _Override()


def set_random_seed(seed: int) -> None:
    """Make initial weights, dropout and `fit`'s shuffling repeatable. `np.random` is left alone."""
    global _generator
    _generator = np.random.default_rng(seed)


def generator() -> np.random.Generator:
    """Return the generator that `set_random_seed` seeds."""
    return _override.generator or _generator


@contextlib.contextmanager
def drawing_from(other: np.random.Generator) -> Iterator[None]:
    """Let this thread use another generator meanwhile."""
    before, _override.generator = _override.generator, other
    try:
        yield
    finally:
        _override.generator = before


def _uniform(key: TensorLike, *sizes: int) -> Tensor:
    key = as_tensor(key)
    return run_op("uniform", key[0], key[1], *(as_tensor(size, np.int64) for size in sizes))


class RandomStream:
    """Draws from the engine's counter-based generator. Its whole state is a seed and the number of draws."""

    @trace_aware
    def __init__(self, seed: int | None) -> None:
        if running.trace is not None:
            raise refuse(
                "a layer with dropout cannot be made inside a decorated function.",
                "Make it outside, or in the `__init__` or `build` of the layer that uses it.",
            )
        self.key = Variable([generator().integers(2**63) if seed is None else seed, 0], np.uint64, "seed")

    def uniform(self, shape: tuple[int, ...]) -> Array:
        """Return new float32 numbers from 0 to below 1."""
        numbers: Array = eager_ops.run(_uniform, (self.key, *shape))
        self.key[1] += 1
        return numbers
