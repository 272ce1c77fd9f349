"""The attributes of arrays and NumPy scalars. One that the real object has is never said to be missing."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from branchwise.base.dtypes import BOOL, RealArray
from branchwise.core import numbers, operands, sites
from branchwise.core.context import own, plainly, refuse
from branchwise.core.symbolic import ABSENT
from branchwise.core.tensor import METHODS, SETTERS, Tensor, is_method, unsupported_attribute
from branchwise.polyfills import arrays, iterables, polyfill_of
from branchwise.trace.flow import branches, sharing
from branchwise.trace.objects.iterators import example_of
from branchwise.trace.state.tracer import Tracer

FACTS = ("dtype", "ndim", "shape", "size")
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
_OPERATORS = f"abs neg pos invert {_ARITHMETIC} eq ne lt le gt ge index getitem setitem contains"
# The special methods that do what a function does.
_SPECIAL: dict[str, Callable[..., object]] = {
    **{f"__{name}__": getattr(operator, f"__{name}__") for name in _OPERATORS.split()},
    **{f"__{function.__name__}__": function for function in (len, iter, int, float, complex, bool)},
    **{f"__i{name}__": getattr(operator, f"__i{name}__") for name in _ARITHMETIC.split()},
    "__array__": np.asarray,
    "__copy__": copy.copy,
    "__divmod__": divmod,
}
_REFLECTED = {f"__r{name}__": getattr(operator, f"__{name}__") for name in _ARITHMETIC.split()}


class TensorMethod:
    """A bound method of a tensor."""

    __slots__ = ("name", "tensor")

    def __init__(self, tensor: Tensor, name: str) -> None:
        self.tensor = tensor
        self.name = name

    def __call__(self, *args: object, **kwargs: object) -> object:
        return METHODS[self.name](self.tensor, *args, **kwargs)

    def attribute(self, name: str) -> object:
        real = getattr(example_of(self.tensor), self.name)
        if name in ("__self__", "__call__"):
            return self.tensor if name == "__self__" else self
        return plainly(getattr, real, name)


def has(trace: Tracer, tensor: Tensor, name: str) -> bool:
    if plainly(hasattr, example_of(tensor), name):
        return True
    trace.outside.refuse_for_subclass(tensor, lambda array: hasattr(array, name), f"`.{name}`")
    return False


def get(trace: Tracer, tensor: Tensor, name: str) -> object:
    if name == "dtype" and id(tensor) in trace.annotated:
        return trace.annotated[id(tensor)][1]
    if name in FACTS:
        return getattr(tensor, name)
    if not has(trace, tensor, name):
        return plainly(getattr, example_of(tensor), name)
    if name.startswith("_"):
        return _special(trace, tensor, name)
    if name == "tolist" and (min(tensor.dims, default=0) < 0 or _is_long_data(tensor)):
        return functools.partial(iterables.to_list, tensor)
    if name == "is_integer":
        return functools.partial(polyfill_of("float.is_integer"), tensor)
    if name in ("tofile", "tobytes"):
        return functools.partial(getattr(np.ndarray if tensor.is_array else np.generic, name), tensor)
    if is_method(name):
        return own(trace, TensorMethod(tensor, name))
    return tensor.__getattr__(name)


def assign(trace: Tracer, tensor: Tensor, name: str, value: object) -> None:
    """Assign an attribute, or delete it if `value` is `ABSENT`."""
    if name in SETTERS and tensor.is_array and value is not ABSENT:
        branches.split(trace, value, functools.partial(SETTERS[name], tensor))
        return
    if value is ABSENT:
        plainly(delattr, example_of(tensor), name)
    elif name != "strides":
        plainly(setattr, example_of(tensor), name, 0)
    raise refuse(f"assigning to an array's `.{name}` is not supported.", "Make a new array instead.")


def require_inputs_without_metadata(trace: Tracer) -> None:
    """Refuse the runs in which an input's dtype has `metadata`, which its tensor lacks.

    A library only looks there for what it could compute again.
    """
    inputs = [tensor for tensor, _ in trace.outside.inputs.values()]
    if inputs and not sites.in_library(trace.site):
        why = "it reads a dtype's `metadata`"
        (is_plain,) = trace.call_later(_lack_metadata, inputs, [(BOOL, ())], why=why)
        problem = "a graph does not see the `metadata` of an input's dtype. Pass it as an argument."
        operands.require(numbers.boolean(is_plain), problem)


def _lack_metadata(*arrays: RealArray) -> tuple[np.bool_]:
    return (np.bool_(all(array.dtype.metadata is None for array in arrays)),)


def _is_long_data(tensor: Tensor) -> bool:
    return math.prod(tensor.dims) > sharing.WORTH_UNROLLING and tensor.known() is None


def _special(trace: Tracer, tensor: Tensor, name: str) -> object:
    if name == "__class__":
        trace.outside.refuse_for_subclass(tensor, lambda _: True, "`.__class__`")
        return type(example_of(tensor))
    if name in _SPECIAL:
        return functools.partial(_SPECIAL[name], tensor)
    if name == "__array_wrap__":
        return arrays.wrap
    if name in _REFLECTED:
        return lambda other: trace.call(_REFLECTED[name], (other, tensor), {})
    if name in ("__array_namespace__", "__array_priority__") or (name == "__hash__" and tensor.is_array):
        return getattr(example_of(tensor), name)
    raise unsupported_attribute(name)
