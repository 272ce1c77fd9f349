"""The neural-network functions that NumPy lacks. They use the engine's kernels, in and out of graphs.

Integers are computed as float64, except by `relu`.
"""

from branchwise.nn.functions import attention, erf, gelu, layer_norm, log_softmax, relu, sigmoid, softmax

__all__ = ["attention", "erf", "gelu", "layer_norm", "log_softmax", "relu", "sigmoid", "softmax"]
