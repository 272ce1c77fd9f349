"""Runs a model's decoding as one graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base.specs import TensorSpec
from branchwise.core.registry import trace_aware
from branchwise.core.symbolic import Symbolic
from branchwise.jit.decorator import function
from branchwise.nn.types import Array
from branchwise.training.model import Model


class DecodingModel(Model):
    """A model whose `_decode` runs as a graph. The traces belong to the instance, and are freed with it."""

    _decode_signature: ClassVar[tuple[TensorSpec, ...]]

    def __init__(self) -> None:
        super().__init__()
        self._decode_graph: Callable[..., Array] = function(self._decode, signature=self._decode_signature)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_decode_graph": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._decode_graph = function(self._decode, signature=self._decode_signature)

    def _decode(self, *args: Any, **kwargs: Any) -> Array:
        raise NotImplementedError


def graph_inputs(**options: ArrayLike | None) -> dict[str, Array]:
    """Return the options that are set, as NumPy scalars, so that a new value costs no trace."""
    return {name: np.asarray(value)[()] for name, value in options.items() if value is not None}


@trace_aware
def is_known_as(value: ArrayLike, number: int) -> bool:
    """Return whether a value is this number, and is so on every run of a graph."""
    return not isinstance(value, Symbolic) and np.ndim(value) == 0 and bool(value == number)
