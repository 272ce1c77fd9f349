"""Traces plain NumPy code, branches and loops included, into a graph that a C engine runs."""

import atexit
import copyreg
import importlib
from typing import TYPE_CHECKING

from branchwise import pickled, tree
from branchwise._engine import get_num_threads, set_num_threads
from branchwise.base import moved, public, ranks
from branchwise.base.errors import FeedError, IntegerLimitError, LeakedTensorError, SignatureError, TraceError
from branchwise.base.specs import TensorSpec
from branchwise.base.version import VERSION
from branchwise.core.tensor import Tensor
from branchwise.jit import compilers
from branchwise.jit.control import callback, cond, constant, while_loop
from branchwise.jit.decorator import Function, eager, function
from branchwise.jit.graph import Graph
from branchwise.jit.tensor_array import TensorArray
from branchwise.jit.variable import Variable
from branchwise.transforms.batching import vmap
from branchwise.transforms.checkpoints import checkpoint
from branchwise.transforms.custom import custom_gradient, stop_gradient
from branchwise.transforms.custom_tangents import custom_jvp
from branchwise.transforms.gradients import grad, value_and_grad
from branchwise.transforms.jacobians import hessian, jacfwd, jacobian, jacrev
from branchwise.transforms.pullbacks import linearize, vjp
from branchwise.transforms.tangents import jvp

if TYPE_CHECKING:
    from branchwise import (
        callbacks,
        data,
        decoding,
        initializers,
        layers,
        losses,
        metrics,
        models,
        nn,
        optimizers,
        regularizers,
        testing,
        utils,
    )
    from branchwise.layers import Input
    from branchwise.nn.seeds import set_random_seed
    from branchwise.nn.selecting import scatter_nd_update, top_k
    from branchwise.onnx_export import export_onnx
    from branchwise.saving import load, save
    from branchwise.training.model import Model, Sequential
    from branchwise.training.model_files import load_model

__version__ = VERSION

atexit.register(ranks.abort_after_error)
moved.install()
compilers.offer_installed()
copyreg.pickle(Graph, lambda graph: importlib.import_module(f"{__name__}.saving").reduce(graph))

# The libraries load on first use: most programs need none, and some need packages that are optional.
_LIBRARIES = """
    callbacks data decoding initializers layers losses metrics models nn optimizers regularizers testing utils
""".split()
_HOMES = {
    "Input": "layers",
    "Model": "training.model",
    "Sequential": "training.model",
    "export_onnx": "onnx_export",
    "load": "saving",
    "load_model": "training.model_files",
    "save": "saving",
    "scatter_nd_update": "nn.selecting",
    "set_random_seed": "nn.seeds",
    "top_k": "nn.selecting",
}

__all__ = [
    "FeedError",
    "Function",
    "Graph",
    "Input",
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
    "checkpoint",
    "cond",
    "constant",
    "custom_gradient",
    "custom_jvp",
    "data",
    "decoding",
    "eager",
    "export_onnx",
    "function",
    "get_num_threads",
    "grad",
    "hessian",
    "initializers",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "layers",
    "linearize",
    "load",
    "load_model",
    "losses",
    "metrics",
    "models",
    "nn",
    "optimizers",
    "pickled",
    "regularizers",
    "save",
    "scatter_nd_update",
    "set_num_threads",
    "set_random_seed",
    "stop_gradient",
    "testing",
    "top_k",
    "tree",
    "utils",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
public.publish(__name__)


def __getattr__(name: str) -> object:
    if name in _LIBRARIES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    public.publish(__name__)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
