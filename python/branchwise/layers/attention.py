"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise import regularizers
from branchwise.base.dtypes import DType
from branchwise.configs.configurable import Config
from branchwise.jit.variable import Variable
from branchwise.layers import initializers, penalties
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import Dropout, require_rank
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks, functions
from branchwise.nn.types import Array, Flag, PartialShape, Shape
from branchwise.regularizers import RegularizerLike

Projection = tuple[Variable, Variable | None]


class MultiHeadAttention(Layer):
    """Lets each step of `query` attend to the steps of `value`. Both are `(batch, steps, features)`.

    The weights have Keras's order and shapes: a kernel and a bias each for query, key, value and output.
    `output_shape` is the output's width, by default the query's. As in Keras, `activity_regularizer` applies
    to all four projections.
    """

    supports_masking = True
    kernel_regularizer = bias_regularizer = None  # For the pickles of 0.1.0.

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: int | None = None,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        seed: int | None = None,
        *,
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = checks.positive_integer(num_heads, "num_heads")
        self.key_dim = checks.positive_integer(key_dim, "key_dim")
        self.value_dim = key_dim if value_dim is None else checks.positive_integer(value_dim, "value_dim")
        self.use_bias = use_bias
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.bias_initializer = initializers.checked(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self._width = None if output_shape is None else checks.positive_integer(output_shape, "output_shape")
        self._dropout = Dropout(dropout, seed=seed, dtype=self.dtype) if dropout else None

    def _settings(self) -> Config:
        rate = 0.0 if self._dropout is None else self._dropout.rate
        return super()._settings() | {"dropout": rate, "output_shape": self._width}

    def build(  # type: ignore[override]
        self, query_shape: PartialShape, value_shape: PartialShape, key_shape: PartialShape | None = None
    ) -> None:
        key_shape = value_shape if key_shape is None else key_shape
        for shape in (query_shape, value_shape, key_shape):
            require_rank(self, shape, "batch", "steps", "features")
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        self._query = self._add_projection("query", (query_shape[-1],), keys)
        self._key = self._add_projection("key", (key_shape[-1],), keys)
        self._value = self._add_projection("value", (value_shape[-1],), values)
        self._output = self._add_projection("output", values, (self._width or query_shape[-1],))

    def _add_projection(self, name: str, inputs: PartialShape, outputs: PartialShape) -> Projection:
        def as_matrix(shape: Shape, dtype: DType) -> Array:
            matrix_shape = (math.prod(shape[: len(inputs)]), math.prod(shape[len(inputs) :]))
            return initializers.draw(self.kernel_initializer, matrix_shape, dtype).reshape(shape)

        kernel = self.add_weight(
            (*inputs, *outputs), as_matrix, name=f"{name}/kernel", regularizer=self.kernel_regularizer
        )
        if not self.use_bias:
            return kernel, None
        bias = self.add_weight(
            outputs, self.bias_initializer, name=f"{name}/bias", regularizer=self.bias_regularizer
        )
        return kernel, bias

    def _to_heads(self, inputs: ArrayLike, projection: Projection) -> Array:
        kernel, bias = projection
        features, heads, width = kernel.shape
        x: Array = np.asarray(inputs, self.dtype) @ kernel.reshape((features, heads * width))
        x = x.reshape((x.shape[0], x.shape[1], heads, width))
        x = x if bias is None else x + bias
        if self.activity_regularizer is not None:
            penalties.add_for_activity(self, self.activity_regularizer, x)
        return x.swapaxes(1, 2)

    def _from_heads(self, x: Array) -> Array:
        kernel, bias = self._output
        heads, width, features = kernel.shape
        x = x.swapaxes(1, 2).reshape((x.shape[0], x.shape[2], heads * width))
        x = x @ kernel.reshape((heads * width, features))
        outputs: Array = x if bias is None else x + bias
        return outputs

    def call(
        self,
        query: ArrayLike,
        value: ArrayLike,
        key: ArrayLike | None = None,
        query_mask: ArrayLike | None = None,
        value_mask: ArrayLike | None = None,
        key_mask: ArrayLike | None = None,
        attention_mask: ArrayLike | None = None,
        return_attention_scores: bool = False,
        training: Flag = False,
        use_causal_mask: Flag = False,
    ) -> Array | tuple[Array, Array]:
        """Return the output, and if asked the scores of shape `(batch, heads, queries, keys)`.

        `attention_mask` is `(batch, queries, keys)`, and true where a query may see a key.
        """
        queries = self._to_heads(query, self._query)
        keys = self._to_heads(value if key is None else key, self._key)
        values = self._to_heads(value, self._value)
        logits = (queries @ keys.swapaxes(2, 3)) * self.key_dim**-0.5

        masks = [np.asarray(mask)[:, None, None, :] for mask in (value_mask, key_mask) if mask is not None]
        if query_mask is not None:
            masks.append(np.asarray(query_mask)[:, None, :, None])
        if attention_mask is not None:
            mask = np.asarray(attention_mask)
            masks.append(mask[:, None] if mask.ndim == 3 else mask)
        excluded = np.finfo(self.dtype).min
        for mask in masks:
            logits = np.where(mask, logits, excluded)
        if use_causal_mask:
            logits = np.where(np.tri(logits.shape[2], logits.shape[3], dtype=bool), logits, excluded)

        scores = functions.softmax(logits)
        # A query that sees no key attends to all alike, but in these two cases Keras has it attend to none.
        if masks and (self._dropout is not None or return_attention_scores):
            scores = np.where(logits == excluded, 0, scores)
        kept = scores if self._dropout is None else self._dropout(scores, training=training)
        outputs = self._from_heads(kept @ values)
        return (outputs, scores) if return_attention_scores else outputs
