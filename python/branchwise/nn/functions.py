"""The functions of `bw.nn`, each composed of the engine's ops."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from branchwise.core.registry import trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import eager_ops
from branchwise.nn.types import Array
from branchwise.numpy_api.common.composing import (
    filled,
    inexact,
    last_moved_to,
    moved_last,
    pick,
    positions,
    run_op,
)
from branchwise.numpy_api.common.convert import as_axis, as_tensor, cast, result_dtype
from branchwise.numpy_api.common.dispatch import tnp
from branchwise.numpy_api.common.parameters import ArrayLike as TensorLike


def _run(compose: Callable[..., Tensor], operands: tuple[ArrayLike | None, ...], *options: object) -> Array:
    result: Array = eager_ops.run(compose, operands, *options)
    return result


def _elementwise(x: TensorLike, op: str) -> Tensor:
    return run_op(op, inexact(x))


def _along_axis(x: TensorLike, op: str, axis: int) -> Tensor:
    x = inexact(x)
    axis = as_axis(axis, x.ndim)
    return last_moved_to(run_op(op, moved_last(x, axis)), axis)


@trace_aware
def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """Return `exp(x)`, scaled to sum to 1 along an axis. Large values do not overflow."""
    return _run(_along_axis, (x,), "softmax", axis)


@trace_aware
def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """Return the logarithm of `softmax`, accurately where that is tiny."""
    return _run(_along_axis, (x,), "log_softmax", axis)


@trace_aware
def gelu(x: ArrayLike, approximate: bool = False) -> Array:
    """Return `x` times the normal distribution function of `x`, or GPT-2's `tanh` approximation of that."""
    return _run(_elementwise, (x,), "gelu_tanh" if approximate else "gelu")


@trace_aware
def sigmoid(x: ArrayLike) -> Array:
    """Return `1 / (1 + exp(-x))`."""
    return _run(_elementwise, (x,), "sigmoid")


@trace_aware
def erf(x: ArrayLike) -> Array:
    """Return the error function."""
    return _run(_elementwise, (x,), "erf")


def _relu(x: TensorLike) -> Tensor:
    x = as_tensor(x)
    return pick(x <= 0, x.dtype.type(0), x)


@trace_aware
def relu(x: ArrayLike) -> Array:
    """Return `maximum(x, 0)`. Its gradient at 0 is 0."""
    return _run(_relu, (x,))


def _layer_norm(x: TensorLike, scale: TensorLike | None, shift: TensorLike | None, epsilon: float) -> Tensor:
    x = inexact(x)
    if not x.ndim:
        raise ValueError("layer_norm needs at least one axis")
    scale = filled(x.shape[-1:], 1, x.dtype) if scale is None else as_tensor(scale, x.dtype)
    shift = filled(x.shape[-1:], 0, x.dtype) if shift is None else as_tensor(shift, x.dtype)
    return run_op("layer_norm", x, scale, shift, attrs=(float(epsilon),))


@trace_aware
def layer_norm(
    x: ArrayLike, scale: ArrayLike | None = None, shift: ArrayLike | None = None, epsilon: float = 1e-5
) -> Array:
    """Return `(x - mean) / sqrt(variance + epsilon) * scale + shift` along the last axis, in `x`'s dtype.

    `scale` and `shift` are vectors as long as that axis.
    """
    return _run(_layer_norm, (x, scale, shift), epsilon)


def _attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    mask: TensorLike | None,
    scale: TensorLike | None,
    causal: bool,
) -> Tensor:
    operands = [inexact(x) for x in (query, key, value)]
    if min(x.ndim for x in operands) < 2:
        raise ValueError("attention's query, key and value have the shape (..., length, width)")
    dtype = result_dtype(*operands)
    query, key, value = (cast(x, dtype) for x in operands)
    scale = 1 / tnp.sqrt(as_tensor(query.shape[-1], dtype)) if scale is None else as_tensor(scale, dtype)
    scores = (query @ key.swapaxes(-1, -2)) * scale

    excluded = np.finfo(dtype).min  # Not -inf, which would make NaNs of a row that sees no key.
    if mask is not None:
        mask = as_tensor(mask)
        is_bias = mask.dtype.kind == "f"
        scores = scores + cast(mask, dtype) if is_bias else tnp.where(mask, scores, excluded)
    if causal:
        queries, keys = query.shape[-2], key.shape[-2]
        scores = tnp.where(
            positions(keys) <= positions(queries)[:, None] + (keys - queries), scores, excluded
        )
    return run_op("softmax", scores) @ value


@trace_aware
def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    causal: bool = False,
) -> Array:
    """Return `softmax(query @ key.mT * scale) @ value`, for arrays of shape `(..., length, width)`.

    `scale` is `1 / sqrt(width)` by default. `mask` broadcasts to `(..., queries, keys)`: bools and integers
    say which keys a query sees, and floats are added to the scores. With `causal`, the queries stand for
    the last keys, as they do with a cache, and see none that come later.
    """
    return _run(_attention, (query, key, value, mask, scale), causal)
