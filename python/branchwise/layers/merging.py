"""Layers that make one array of a list of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.layers.base import Layer, LayerOptions
from branchwise.nn import checks
from branchwise.nn.types import Array, PartialShape

Masks: TypeAlias = Sequence[Array | None]


class _Merge(Layer):
    """Takes a list of arrays. A step of the result counts if it does in any of them."""

    _count: int | None = None  # How many arrays it takes, if that is fixed.

    def build(self, input_shape: Sequence[PartialShape]) -> None:
        is_list = isinstance(input_shape, (tuple, list)) and len(input_shape) > 0
        if not is_list or not all(isinstance(shape, (tuple, list)) for shape in input_shape):
            raise ValueError(f"'{self.name}' takes a list of arrays, not the shape {input_shape}")

    def call(self, inputs: Sequence[ArrayLike], mask: Masks | None = None) -> Array:
        if not isinstance(inputs, (tuple, list)) or len(inputs) != (self._count or max(len(inputs), 1)):
            raise ValueError(f"'{self.name}' takes a list of {self._count or 'one or more'} arrays")
        arrays = [np.asarray(x) for x in inputs]
        if any(x.dtype.kind == "f" for x in arrays):
            arrays = [np.asarray(x, self.dtype) for x in arrays]
        if mask is not None and (not isinstance(mask, (tuple, list)) or len(mask) != len(arrays)):
            raise ValueError(f"the mask of '{self.name}' is a list, with a mask or None for each input")
        return self._merge(arrays, [None] * len(arrays) if mask is None else mask)

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        raise NotImplementedError

    def _aligned(self, arrays: list[Array]) -> list[Array]:
        """Give the arrays one rank. New axes come after the batch axis, which does not broadcast."""
        rank = max(x.ndim for x in arrays)
        sizes = [len(x) for x in arrays if x.ndim]
        for size in sizes[1:]:
            message = "'{}' got batches of {} and of {} samples"
            checks.require(size == sizes[0], ValueError, message, self.name, sizes[0], size)
        return [np.expand_dims(x, tuple(range(1, 1 + rank - x.ndim))) if x.ndim else x for x in arrays]

    def compute_mask(self, inputs: Sequence[ArrayLike], mask: Masks | None = None) -> Array | None:
        known = [np.asarray(part, bool) for part in mask or () if part is not None]
        return _folded(np.logical_or, known) if len(known) == len(inputs) else None


def _folded(combine: Callable[[Array, Array], Array], arrays: list[Array]) -> Array:
    result = arrays[0]
    for x in arrays[1:]:
        result = combine(result, x)
    return result


def _for_features(mask: Array) -> Array:
    return np.asarray(mask, bool)[..., None]


class Add(_Merge):
    """Adds a list of arrays."""

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        return _folded(np.add, self._aligned(arrays))


class Subtract(_Merge):
    """Subtracts the second of two arrays from the first."""

    _count = 2

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        return _folded(np.subtract, self._aligned(arrays))


class Average(_Merge):
    """Takes the mean of a list of arrays."""

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        mean: Array = np.asarray(_folded(np.add, self._aligned(arrays)), self.dtype) / len(arrays)
        return mean


class Multiply(_Merge):
    """Multiplies a list of arrays, without their masked steps. A step that all of them mask is 0."""

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        factors = []
        for x, mask in zip(arrays, masks, strict=True):
            factors.append(x if mask is None else np.where(_for_features(mask), x, x.dtype.type(1)))
        product = _folded(np.multiply, self._aligned(factors))
        counts = self.compute_mask(arrays, masks)
        return product if counts is None else np.where(_for_features(counts), product, product.dtype.type(0))


class _Extreme(_Merge):
    _pick: np.ufunc

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        arrays = self._aligned(arrays)
        result, counts = arrays[0], None if masks[0] is None else _for_features(masks[0])
        for x, mask in zip(arrays[1:], masks[1:], strict=True):
            if mask is not None:
                x = np.where(_for_features(mask), x, result)
            if counts is not None:
                result = np.where(counts, result, x)
            counts = None if counts is None or mask is None else counts | _for_features(mask)
            result = self._pick(result, x)
        return result


class Maximum(_Extreme):
    """Takes the largest elements of a list of arrays, without their masked steps."""

    _pick = np.maximum


class Minimum(_Extreme):
    """Takes the smallest elements of a list of arrays, without their masked steps."""

    _pick = np.minimum


class Concatenate(_Merge):
    """Joins a list of arrays along an axis. An array without a mask counts in all its steps."""

    def __init__(self, axis: int = -1, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        return np.concatenate(arrays, self.axis)

    def compute_mask(self, inputs: Sequence[ArrayLike], mask: Masks | None = None) -> Array | None:
        if mask is None or all(part is None for part in mask):
            return None
        parts = []
        for x, part in zip(inputs, mask, strict=True):
            counts: Array = np.ones((*np.shape(x)[:-1], 1), bool)
            if part is not None:
                counts = np.logical_and(counts, part if np.ndim(part) == np.ndim(x) else _for_features(part))
            parts.append(counts.any(axis=-1, keepdims=True))
        return np.asarray(np.concatenate(parts, self.axis).any(axis=-1))


class Dot(_Merge):
    """For each sample, sums the products of two arrays along `axes`. With `normalize` that is the cosine."""

    _count = 2

    def __init__(
        self, axes: int | Sequence[int], normalize: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.axes = tuple(axes) if isinstance(axes, Sequence) else (axes, axes)
        if len(self.axes) != 2:
            raise ValueError(f"axes must be one axis or two, not {axes!r}")
        self.normalize = normalize

    def _as_rows(self, x: Array, axis: int) -> tuple[Array, tuple[int, ...]]:
        """Return `(batch, rows, summed)`, and the sizes that the rows stand for."""
        if x.ndim < 2 or axis % x.ndim == 0:
            raise ValueError(f"'{self.name}' cannot sum along the batch axis")
        x = np.moveaxis(x, axis, -1)
        if self.normalize:
            x = x / np.sqrt(np.maximum((x * x).sum(axis=-1, keepdims=True), 1e-14))
        return x.reshape((len(x), math.prod(x.shape[1:-1]), x.shape[-1])), x.shape[1:-1]

    def _merge(self, arrays: list[Array], masks: Masks) -> Array:
        first, rows = self._as_rows(arrays[0], self.axes[0])
        second, columns = self._as_rows(arrays[1], self.axes[1])
        first, second = self._aligned([first, second])
        products: Array = first @ second.swapaxes(1, 2)
        return products.reshape((len(first), *((*rows, *columns) or (1,))))

    def compute_mask(self, inputs: Sequence[ArrayLike], mask: Masks | None = None) -> None:
        return None


def add(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Add` layer."""
    return Add(**kwargs)(inputs)


def average(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Average` layer."""
    return Average(**kwargs)(inputs)


def maximum(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Maximum` layer."""
    return Maximum(**kwargs)(inputs)


def minimum(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Minimum` layer."""
    return Minimum(**kwargs)(inputs)


def multiply(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Multiply` layer."""
    return Multiply(**kwargs)(inputs)


def subtract(inputs: Sequence[object], **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Subtract` layer."""
    return Subtract(**kwargs)(inputs)


def concatenate(inputs: Sequence[object], axis: int = -1, **kwargs: Unpack[LayerOptions]) -> Any:
    """Call a new `Concatenate` layer."""
    return Concatenate(axis, **kwargs)(inputs)


def dot(
    inputs: Sequence[object],
    axes: int | Sequence[int] = -1,
    normalize: bool = False,
    **kwargs: Unpack[LayerOptions],
) -> Any:
    """Call a new `Dot` layer."""
    return Dot(axes, normalize, **kwargs)(inputs)
