"""Traces plain NumPy code, branches and loops included, into a graph that a C engine runs."""

import atexit
import importlib
from typing import TYPE_CHECKING, Any

from branchwise import ranks

if TYPE_CHECKING:
    from branchwise import callbacks, data, decoding, layers, losses, metrics, models, nn, optimizers, testing
    from branchwise._engine import get_num_threads, set_num_threads
    from branchwise.control import callback, cond, constant, while_loop
    from branchwise.decorator import Function, eager, function
    from branchwise.errors import FeedError, IntegerLimitError, LeakedTensorError, SignatureError, TraceError
    from branchwise.gradients.custom import custom_gradient, stop_gradient
    from branchwise.gradients.pullbacks import vjp
    from branchwise.gradients.transforms import grad, jacobian, value_and_grad
    from branchwise.graph import Graph
    from branchwise.onnx_export import export_onnx
    from branchwise.saving import load, save
    from branchwise.seeds import set_random_seed
    from branchwise.selecting import scatter_nd_update, top_k
    from branchwise.specs import TensorSpec
    from branchwise.tensor_array import TensorArray
    from branchwise.trace.tensor import Tensor
    from branchwise.training.model import Model, Sequential
    from branchwise.variable import Variable

__version__ = "0.1.0"

atexit.register(ranks.abort_after_error)

# Everything loads on first use, so that `import branchwise` stays quick.
_LAZY_MODULES = (
    "callbacks",
    "data",
    "decoding",
    "layers",
    "losses",
    "metrics",
    "models",
    "nn",
    "optimizers",
    "testing",
)
_NAMES_BY_MODULE = {
    "_engine": ("get_num_threads", "set_num_threads"),
    "control": ("callback", "cond", "constant", "while_loop"),
    "decorator": ("Function", "eager", "function"),
    "errors": ("FeedError", "IntegerLimitError", "LeakedTensorError", "SignatureError", "TraceError"),
    "gradients.custom": ("custom_gradient", "stop_gradient"),
    "gradients.pullbacks": ("vjp",),
    "gradients.transforms": ("grad", "jacobian", "value_and_grad"),
    "graph": ("Graph",),
    "onnx_export": ("export_onnx",),
    "saving": ("load", "save"),
    "seeds": ("set_random_seed",),
    "selecting": ("scatter_nd_update", "top_k"),
    "specs": ("TensorSpec",),
    "tensor_array": ("TensorArray",),
    "trace.tensor": ("Tensor",),
    "training.model": ("Model", "Sequential"),
    "variable": ("Variable",),
}
_LAZY_NAMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = [
    "FeedError",
    "Function",
    "Graph",
    "IntegerLimitError",
    "LeakedTensorError",
    "Model",
    "Sequential",
    "SignatureError",
    "Tensor",
    "TensorArray",
    "TensorSpec",
    "TraceError",
    "Variable",
    "callback",
    "callbacks",
    "cond",
    "constant",
    "custom_gradient",
    "data",
    "decoding",
    "eager",
    "export_onnx",
    "function",
    "get_num_threads",
    "grad",
    "jacobian",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "nn",
    "optimizers",
    "save",
    "scatter_nd_update",
    "set_num_threads",
    "set_random_seed",
    "stop_gradient",
    "testing",
    "top_k",
    "value_and_grad",
    "vjp",
    "while_loop",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES and name not in _LAZY_NAMES:
        raise AttributeError(f"module 'branchwise' has no attribute '{name}'")
    from branchwise.loading import collector_paused

    with collector_paused():
        module = importlib.import_module(f"branchwise.{_LAZY_NAMES.get(name, name)}")
    globals()[name] = module if name in _LAZY_MODULES else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
