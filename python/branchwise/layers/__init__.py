"""Layers, with Keras's names, arguments and defaults."""

from branchwise.base import public
from branchwise.layers import activations, initializers
from branchwise.layers.attention import MultiHeadAttention
from branchwise.layers.base import Layer
from branchwise.layers.convolution import Conv1D, GlobalAveragePooling1D
from branchwise.layers.core import Activation, Dense, Dropout, Embedding, Flatten, Input, LayerNormalization
from branchwise.layers.recurrent import GRU, LSTM

__all__ = [
    "GRU",
    "LSTM",
    "Activation",
    "Conv1D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAveragePooling1D",
    "Input",
    "Layer",
    "LayerNormalization",
    "MultiHeadAttention",
]

public.publish(
    __name__,
    linear=activations._linear,
    silu=activations._silu,
    softplus=activations._softplus,
    truncated_normal=initializers.truncated_normal,
)
