"""Runs the ops that NumPy lacks: emitted inside a trace, and through a cached graph on plain arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.base import public
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.specs import TensorSpec
from branchwise.core.registry import trace_aware
from branchwise.jit import inference
from branchwise.trace.interpreter import numpy_calls
from branchwise.trace.state.tracer import running


@trace_aware
def run(compose: Callable[..., object], operands: tuple[object, ...], *options: object) -> Any:
    """Return `compose(*operands, *options)`, where `compose` works only on tensors.

    Operands are array-likes or `None`. Each set of their dtypes and ranks, and of options, has one graph.
    """
    if running.trace is not None:
        return numpy_calls.call(running.trace, None, compose, (*operands, *options), {})
    for operand in operands:
        if isinstance(operand, inference.SymbolicTensor):
            return inference.record(run, (compose, operands, *options), {})
    arrays = tuple(None if operand is None else _as_array(operand) for operand in operands)
    kinds = tuple(None if array is None else (array.dtype, array.ndim) for array in arrays)
    return _graph(compose, kinds, *options).call(arrays, {})


def _as_array(operand: object) -> RealArray:
    if isinstance(operand, np.ndarray) and not _engine.is_plain_array(operand):
        raise TypeError(f"a {type(operand).__name__} is not supported: pass `np.asarray` of it")
    if hasattr(operand, "__dlpack__") and not hasattr(operand, "__array__"):
        return np.from_dlpack(operand)
    return np.asarray(operand)


@functools.lru_cache(maxsize=512, typed=True)
def _graph(
    compose: Callable[..., object], kinds: tuple[tuple[DType, int] | None, ...], *options: Hashable
) -> _engine.Entry:
    specs = [None if kind is None else TensorSpec((None,) * kind[1], kind[0]) for kind in kinds]
    return inference.trace_on(specs, lambda _, *tensors: run(compose, tensors, *options)).entry()


public.name_helpers(run_op=run)
