"""Layers, with Keras's names, arguments and defaults."""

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
