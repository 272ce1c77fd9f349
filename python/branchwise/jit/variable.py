"""`bw.Variable`: an array that changes only through its methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from branchwise import _engine
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.specs import TensorSpec
from branchwise.core import operands
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for, trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import feeds
from branchwise.jit.inference import SymbolicTensor
from branchwise.trace.interpreter import attributes, operators, subscripts
from branchwise.trace.state.tracer import Tracer, running


def _augmented(ufunc: np.ufunc) -> Callable[[Variable, object], Variable]:
    @trace_aware
    def method(self: Variable, other: object) -> Variable:
        def change(array: RealArray) -> None:
            ufunc(array, _readable(other), out=array)

        return self._write(change)

    return method


def _readable(value: Any) -> Any:
    if running.trace is not None:
        return operands.lift(operators.for_numpy(running.trace, value))
    if isinstance(value, Variable):
        return value._view()
    return type(value)(map(_readable, value)) if type(value) in (list, tuple) else value


class Variable(_engine.VariableBase, np.lib.mixins.NDArrayOperatorsMixin):
    """State that decorated functions read and write without being traced again.

    It acts as a read-only array of fixed shape and dtype. `assign`, `+=` and item assignment change it.
    A layer's weight has a `name` such as `bias`, and a `path` such as `dense/bias`. With `trainable = False`,
    `fit` leaves it alone. Otherwise `fit` adds the penalty of its `regularizer`, if any, to the loss.
    """

    regularizer: Callable[[Any], Any] | None = None

    def __init__(self, value: object, dtype: DTypeLike | None = None, name: str | None = None) -> None:
        self._adopt(np.array(value, dtype, order="C"), name)

    def _adopt(self, array: RealArray, name: str | None) -> None:
        self._spec = TensorSpec(array.shape, array.dtype)
        super().__init__(array.astype(self._spec.dtype, copy=False))
        self.name = self.path = name
        self.trainable = True

    @classmethod
    def _taking(cls, array: RealArray, name: str | None = None) -> Variable:
        """Wrap a C-contiguous array without a copy. Nothing else may refer to it."""
        variable = cls.__new__(cls)
        variable._adopt(array, name)
        return variable

    def _stand_in(self) -> Variable:
        """Return a Variable of this type that stands for an argument while tracing, and holds no data."""
        variable = self._taking(np.zeros((), self.dtype), self.name)
        variable._spec = self._spec
        return variable

    @property
    @trace_aware
    def shape(self) -> tuple[int, ...]:
        """The sizes."""
        return self._spec.shape  # type: ignore[return-value]

    @property
    @trace_aware
    def dtype(self) -> DType:
        """The element type."""
        return self._spec.dtype

    @trace_aware
    def _view(self) -> Any:
        if running.trace is not None:
            return operands.lift(self)
        view = self._array.view()
        view.flags.writeable = False
        return view

    def _write(self, change: Callable[[Any], None]) -> Variable:
        if running.trace is not None:
            tensor = operands.lift(self)
            change(Tensor(tensor.value, tensor.storage, tensor.views))
            return self
        try:
            change(self._array)
        finally:
            self._changed()
        return self

    @trace_aware
    def numpy(self) -> Any:
        """Return a copy of the contents."""
        return self._view().copy()

    @trace_aware
    def assign(self, value: object) -> Variable:
        """Replace the contents. The value must have the Variable's shape, and is cast as a feed is."""
        fed = feeds.feed(self._spec, value, self.path or "value")
        return self._write(lambda array: array.__setitem__(..., fed))

    @trace_aware
    def __setitem__(self, key: object, value: object) -> None:
        if running.trace is None:
            self._write(lambda array: array.__setitem__(_readable(key), _readable(value)))
        else:
            self._write(lambda tensor: subscripts.set_item(tensor.trace, tensor, key, value))

    __iadd__ = _augmented(np.add)
    __isub__ = _augmented(np.subtract)
    __imul__ = _augmented(np.multiply)
    __itruediv__ = _augmented(np.true_divide)
    __ifloordiv__ = _augmented(np.floor_divide)
    __imod__ = _augmented(np.remainder)
    __ipow__ = _augmented(np.power)
    __iand__ = _augmented(np.bitwise_and)
    __ior__ = _augmented(np.bitwise_or)
    __ixor__ = _augmented(np.bitwise_xor)

    @trace_aware
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Variable' object has no attribute '{name}'")
        if running.trace is not None:
            return attributes.get_attribute(running.trace, self._view(), name)
        return getattr(self._view(), name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> RealArray:
        return np.array(self._view(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> Any:
        if SymbolicTensor in map(type, inputs):
            return NotImplemented  # A functional model must record the Variable itself.
        return getattr(ufunc, method)(
            *_readable(inputs), **{name: _readable(item) for name, item in kwargs.items()}
        )

    def __getitem__(self, key: object) -> Any:
        return self._view()[_readable(key)]

    def __len__(self) -> int:
        return len(self._view())

    def __iter__(self) -> Any:
        return iter(self._view())

    def __bool__(self) -> bool:
        return bool(self._view())

    def __int__(self) -> int:
        return int(self._view())

    def __index__(self) -> int:
        return int(self._view().__index__())

    def __float__(self) -> float:
        return float(self._view())

    def __format__(self, specification: str) -> str:
        return format(self._view(), specification)

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[object, ...]:
        state = {"path": self.path, "trainable": self.trainable, "regularizer": self.regularizer}
        return type(self), (self.numpy(), None, self.name), state

    def __repr__(self) -> str:
        name = "" if self.path is None else f", name={self.path!r}"
        contents = np.array2string(self._array, separator=", ", prefix="Variable(")
        return f"Variable({contents}, dtype={self.dtype}{name})"


@handler_for(Variable)
def _trace_variable(trace: Tracer, /, *args: object, **kwargs: object) -> None:
    raise refuse(
        "a `Variable` cannot be made inside a decorated function.", "Make it outside, or use an array."
    )
