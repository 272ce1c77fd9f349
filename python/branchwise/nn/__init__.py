"""The neural-network functions that NumPy lacks. They use the engine's kernels, in and out of graphs.

Integers are computed as float64, except by `relu`.
"""

from branchwise.base import public
from branchwise.nn import functions, images, seeds, selecting
from branchwise.nn.functions import attention, erf, gelu, layer_norm, log_softmax, relu, sigmoid, softmax
from branchwise.nn.images import average_pool, conv, conv_transpose, depthwise_conv, max_pool

__all__ = [
    "attention",
    "average_pool",
    "conv",
    "conv_transpose",
    "depthwise_conv",
    "erf",
    "gelu",
    "layer_norm",
    "log_softmax",
    "max_pool",
    "relu",
    "sigmoid",
    "softmax",
]

public.publish(
    __name__,
    RandomStream=seeds.RandomStream,
    along_axis_op=functions._along_axis,
    attention_op=functions._attention,
    average_pool_op=images._average_pool,
    conv_op=images._conv,
    conv_transpose_op=images._conv_transpose,
    depthwise_conv_op=images._depthwise_conv,
    elementwise_op=functions._elementwise,
    layer_norm_op=functions._layer_norm,
    max_pool_op=images._max_pool,
    relu_op=functions._relu,
    top_k_op=selecting._top_k,
)
