"""The neural-network functions that NumPy lacks. They use the engine's kernels, in and out of graphs.

Integers are computed as float64, except by `relu`.
"""

from branchwise.base import public
from branchwise.nn import functions, seeds, selecting
from branchwise.nn.functions import attention, erf, gelu, layer_norm, log_softmax, relu, sigmoid, softmax

__all__ = ["attention", "erf", "gelu", "layer_norm", "log_softmax", "relu", "sigmoid", "softmax"]

public.publish(
    __name__,
    RandomStream=seeds.RandomStream,
    along_axis_op=functions._along_axis,
    attention_op=functions._attention,
    elementwise_op=functions._elementwise,
    layer_norm_op=functions._layer_norm,
    relu_op=functions._relu,
    top_k_op=selecting._top_k,
)
