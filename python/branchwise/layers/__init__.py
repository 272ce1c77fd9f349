"""Layers, with Keras's names, arguments and defaults."""

from branchwise.base import moved, public
from branchwise.layers import activations, convolution, initializers
from branchwise.layers.attention import MultiHeadAttention
from branchwise.layers.base import Layer
from branchwise.layers.batch_norm import BatchNormalization
from branchwise.layers.convolution import Conv1D, Conv2D, Conv2DTranspose, DepthwiseConv2D, ZeroPadding2D
from branchwise.layers.core import Activation, Dense, Dropout, Embedding, Flatten, Input, LayerNormalization
from branchwise.layers.pooling import (
    AveragePooling1D,
    AveragePooling2D,
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    GlobalMaxPooling1D,
    GlobalMaxPooling2D,
    MaxPooling1D,
    MaxPooling2D,
)
from branchwise.layers.recurrent import GRU, LSTM

AvgPool1D = AveragePooling1D
AvgPool2D = AveragePooling2D
Convolution1D = Conv1D
Convolution2D = Conv2D
Convolution2DTranspose = Conv2DTranspose
GlobalAvgPool1D = GlobalAveragePooling1D
GlobalAvgPool2D = GlobalAveragePooling2D
GlobalMaxPool1D = GlobalMaxPooling1D
GlobalMaxPool2D = GlobalMaxPooling2D
MaxPool1D = MaxPooling1D
MaxPool2D = MaxPooling2D

__all__ = [
    "GRU",
    "LSTM",
    "Activation",
    "AveragePooling1D",
    "AveragePooling2D",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNormalization",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "Convolution1D",
    "Convolution2D",
    "Convolution2DTranspose",
    "Dense",
    "DepthwiseConv2D",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAveragePooling1D",
    "GlobalAveragePooling2D",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPooling1D",
    "GlobalMaxPooling2D",
    "Input",
    "Layer",
    "LayerNormalization",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPooling1D",
    "MaxPooling2D",
    "MultiHeadAttention",
    "ZeroPadding2D",
]

public.publish(
    __name__,
    linear=activations._linear,
    silu=activations._silu,
    softplus=activations._softplus,
    truncated_normal=initializers.truncated_normal,
)
moved.forward(convolution)
