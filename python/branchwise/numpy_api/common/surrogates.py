"""Lets a composed function take its value from NumPy's formula, and its derivatives from a better one."""

from __future__ import annotations

from branchwise._engine import Value
from branchwise.core.context import current
from branchwise.core.tensor import Tensor


def is_differentiated(x: Tensor | Value) -> bool:
    """Whether a gradient may pass through `x`, so that a surrogate is worth tracing."""
    return current().derivative_order > 0 and x.dtype.kind in "fc"


def held(value: Value) -> Value:
    """Return `value` as a constant."""
    return current().emit("stop_gradient", (value,))


def substitute(value: Value, surrogate: Value) -> Value:
    """Return `value`, with the derivatives of `surrogate`. The two must be equal but for rounding."""
    trace = current()
    return trace.emit("surrogate", (held(value), trace.cast(surrogate, value.dtype)))


def with_derivatives_of(result: Tensor, surrogate: Tensor) -> Tensor:
    """Apply `substitute` to tensors."""
    return Tensor.of(substitute(result.value, surrogate.value))


def as_length(length: Tensor, vectors: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return `length`, with the derivatives of the Euclidean length of `vectors` along these axes."""
    ordered = sorted(axis % vectors.ndim for axis in axes)
    trace, value = current(), vectors.value
    if vectors.dtype.kind == "c":
        parts = [Tensor.of(trace.emit(part, (value,)))[..., None].value for part in ("real", "imag")]
        value = trace.emit("concatenate", parts, (vectors.ndim,))
        ordered.append(vectors.ndim)
    return Tensor.of(trace.emit("length", (held(length.value), value), ordered))
