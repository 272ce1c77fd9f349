"""The closed tables of what a model's file may name. Nothing in them reads or writes a file, or runs text."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable

import numpy as np

from branchwise import numpy_api
from branchwise.base import public
from branchwise.configs.configurable import Configurable
from branchwise.jit import eager_ops, inference
from branchwise.nn import functions, selecting
from branchwise.trace.interpreter import numpy_calls

_LIBRARIES = "initializers layers losses metrics models optimizers optimizers.schedules regularizers".split()
_ACTIVATIONS = ("elu", "leaky_relu", "linear", "selu", "silu", "softplus")  # Those that `bw.nn` lacks.

# The steps of a functional model that are no function of NumPy's.
STEPS: dict[str, Callable[..., object]] = {
    "item": inference._item,
    "attribute": inference._attribute,
    "method": inference._method,
    "op": eager_ops.run,
}
MEMBERS = {
    "attribute": frozenset("T imag mT real size".split()),
    "method": frozenset(
        "all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal dot flatten "
        "max mean min nonzero prod ravel repeat reshape round squeeze std sum swapaxes take trace transpose "
        "var".split()
    ),
}


@functools.cache
def _functions() -> dict[str, Callable[..., object]]:
    """Return `bw.nn`, its ops, the activations, and NumPy's traceable functions on arrays."""
    nn = sys.modules[functions.__name__.rpartition(".")[0]]
    table = {f"nn.{name}": getattr(nn, name) for name in nn.__all__} | {"top_k": selecting.top_k}
    table |= {f"ops.{name}": helper for name, helper in public.HELPERS.items() if name.endswith("_op")}
    del table["ops.run_op"]
    table |= {f"activations.{name}": public.HELPERS[name] for name in _ACTIVATIONS}
    for module in (np, np.linalg):
        for name, value in vars(module).items():
            if isinstance(value, np.ufunc):
                table[f"numpy.{name}"] = value
                for method in ("accumulate", "outer", "reduce", "reduceat"):
                    table[f"numpy.{name}.{method}"] = getattr(value, method)
            elif type(value) is type(np.sum) and (numpy_api.lookup(value) or numpy_calls.source_of(value)):
                table[f"{module.__name__}.{name}"] = value
    return table


def _class_named(name: str) -> type | None:
    library, _, last = name.rpartition(".")
    if library not in _LIBRARIES and name not in ("Model", "Sequential"):
        return None
    # The libraries lie above this one, and the package loads each when it is first asked for.
    module = functools.reduce(getattr, library.split(".") if library else (), sys.modules["branchwise"])
    found = getattr(module, last) if last in module.__all__ else None
    is_known = isinstance(found, type) and (
        issubclass(found, Configurable) or dataclasses.is_dataclass(found)
    )
    return found if is_known else None


def find(name: str) -> Callable[..., object] | None:
    """Return the class or function of this name."""
    return _functions().get(name) or _class_named(name)


def name_of(thing: object) -> str | None:
    """Return the name under which `find` has a class or a function."""
    if isinstance(thing, type):
        name = f"{thing.__module__}.{thing.__name__}".removeprefix("branchwise.")
        return name if _class_named(name) is thing else None
    found = [name for name, known in _functions().items() if type(known) is type(thing) and known == thing]
    own = f".{getattr(thing, '__name__', '')}"  # An alias, such as `np.concat`, is the second choice.
    return max(found, key=lambda name: name.endswith(own), default=None)
