"""Traces plain NumPy code, branches and loops included, into a graph that a C engine runs."""

from branchwise import nn
from branchwise._engine import get_num_threads, set_num_threads
from branchwise.control import callback, cond, constant, while_loop
from branchwise.decorator import Function, eager, function
from branchwise.errors import FeedError, LeakedTensorError, SignatureError, TraceError
from branchwise.graph import Graph
from branchwise.selecting import scatter_nd_update, top_k
from branchwise.specs import TensorSpec
from branchwise.tensor_array import TensorArray
from branchwise.trace.tensor import Tensor
from branchwise.variable import Variable

__version__ = "0.1.0"

__all__ = [
    "FeedError",
    "Function",
    "Graph",
    "LeakedTensorError",
    "SignatureError",
    "Tensor",
    "TensorArray",
    "TensorSpec",
    "TraceError",
    "Variable",
    "callback",
    "cond",
    "constant",
    "eager",
    "function",
    "get_num_threads",
    "nn",
    "scatter_nd_update",
    "set_num_threads",
    "top_k",
    "while_loop",
]
