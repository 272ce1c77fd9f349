"""`bw.Variable`: an array that changes only through its methods."""

from __future__ import annotations

import copyreg
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from branchwise import _engine
from branchwise.base.compact import Compact, StorageName, checked_storage
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.specs import TensorSpec
from branchwise.core import operands
from branchwise.core.context import current, refuse
from branchwise.core.registry import handler_for, trace_aware
from branchwise.core.tensor import Tensor
from branchwise.jit import eager_ops, feeds
from branchwise.jit.inference import SymbolicTensor
from branchwise.trace.interpreter import attributes, operators, subscripts
from branchwise.trace.state.tracer import Tracer, running

_SMALL_CODES = 1 << 16  # So few bytes are quicker to decode than a graph is to trace.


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


def _on_codes(codes: Tensor, other: Tensor, form: tuple[int, ...], use: str) -> Any:
    """Multiply or index a compact array in a graph, which need not decode it whole."""
    trace = current()
    sized = trace.emit("reshape", (codes.value, trace.constant(_engine.count_codes(form))))
    values = Tensor.array(trace.emit("decode", (sized,), form))
    return values[other] if use == "rows" else values @ other if use == "left" else other @ values


class Variable(_engine.VariableBase, np.lib.mixins.NDArrayOperatorsMixin):
    """State that decorated functions read and write without being traced again.

    It acts as a read-only array of fixed shape and dtype. `assign`, `+=` and item assignment change it.
    A layer's weight has a `name` such as `bias`, and a `path` such as `dense/bias`. With `trainable = False`,
    `fit` leaves it alone. Otherwise `fit` adds the penalty of its `regularizer`, if any, to the loss.
    With a `storage` it is float32, and is kept as `set_storage` says.
    """

    regularizer: Callable[[Any], Any] | None = None
    _compact: Compact | None = None  # If set, the base class holds no array.

    def __init__(
        self,
        value: object,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        *,
        storage: StorageName | None = None,
    ) -> None:
        if storage is not None and dtype is None:
            spec = TensorSpec(np.asarray(value).shape, np.float32)
            value, dtype = feeds.feed(spec, value, "value"), np.float32
        self._adopt(np.array(value, dtype, order="C"), name)
        if storage is not None:
            self.set_storage(storage)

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
        if self._compact is not None:
            count = self._compact.codes.shape
            variable._compact = Compact(self._compact.form, np.broadcast_to(np.uint8(0), count))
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

    @property
    @trace_aware
    def storage(self) -> str:
        """How the elements are kept: `"bfloat16"`, `"int8"`, or else the name of the dtype."""
        if running.trace is not None:
            operands.lift(self)  # Its pattern guards the answer.
        return self.dtype.name if self._compact is None else self._compact.encoding

    @trace_aware
    def set_storage(self, storage: StorageName) -> Variable:
        """Round a float32 Variable to `"bfloat16"` or `"int8"` and keep it so, or go back to `"float32"`.

        Its dtype stays float32. While it is kept smaller it cannot be trained, nor written in a graph.
        """
        if running.trace is not None:
            raise refuse("a Variable's storage cannot change in a decorated function.", "Set it beforehand.")
        checked_storage(storage)
        if self.dtype != np.float32:
            raise TypeError(f"only a float32 Variable has a choice of storage, and this is {self.dtype}")
        if storage == self.storage:
            return self
        if storage != "float32":
            self._keep(Compact.of(storage, self._view()))
        else:
            super().__init__(self.numpy())
            del self._compact
        return self

    def _keep(self, compact: Compact) -> None:
        """Replace the contents with codes of the Variable's shape."""
        self._release()
        self._compact = compact

    def _label(self) -> str:
        return "this Variable" if self.path is None else f"the Variable '{self.path}'"

    @trace_aware
    def _require_trainable(self) -> None:
        if self._compact is None:
            return
        problem = (
            f"{self._label()} is stored as {self._compact.encoding}, so it cannot be trained or updated."
        )
        fix = (
            'Freeze it (`trainable = False`) and leave it out of gradients, or call `set_storage("float32")`.'
        )
        raise TypeError(f"{problem} {fix}") if running.trace is None else refuse(problem, fix)

    def _require_exact(self, values: RealArray) -> Compact | None:
        """Return the codes of new contents, if it has codes. Rounding them could lose a whole update."""
        if self._compact is None:
            return None
        compact = Compact.of(self._compact.encoding, values)
        if not np.array_equal(compact.decoded(), values, equal_nan=True):
            raise ValueError(
                f"{self._label()} is stored as {self.storage}, which would round these values. To round them "
                f'on purpose, assign `bw.Variable(values, storage="{self.storage}")`. To keep them, call '
                '`set_storage("float32")` first.'
            )
        return compact

    @trace_aware
    def _view(self) -> Any:
        if running.trace is not None:
            return operands.lift(self)
        view = self._array.view() if self._compact is None else self._compact.decoded()
        view.flags.writeable = False
        return view

    def _write(self, change: Callable[[Any], None]) -> Variable:
        if running.trace is not None:
            self._require_trainable()
            tensor = operands.lift(self)
            change(Tensor(tensor.value, tensor.storage, tensor.views))
            return self
        if self._compact is not None:
            values = self._compact.decoded()
            change(values)
            changed = self._require_exact(values)
            assert changed is not None
            self._compact.codes[...] = changed.codes
            return self
        try:
            change(self._array)
        finally:
            self._changed()
        return self

    @trace_aware
    def numpy(self) -> Any:
        """Return a copy of the contents."""
        if running.trace is None and self._compact is not None:
            return self._compact.decoded()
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
        if self._compact is not None and name in ("ndim", "size"):  # They are no reason to decode.
            return len(self.shape) if name == "ndim" else math.prod(self.shape)
        return getattr(self._view(), name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> RealArray:
        return np.array(self._view(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> Any:
        if SymbolicTensor in map(type, inputs):
            return NotImplemented  # A functional model must record the Variable itself.
        if ufunc is np.matmul and method == "__call__" and not kwargs and len(inputs) == 2:
            is_left = inputs[0] is self
            if self._reads_codes_with(other := inputs[is_left], "f"):
                return self._use_codes(other, "left" if is_left else "right")
        return getattr(ufunc, method)(
            *_readable(inputs), **{name: _readable(item) for name, item in kwargs.items()}
        )

    def _reads_codes_with(self, other: object, typecodes: str) -> bool:
        """Whether plain code should use a graph for this operand, so as not to decode a large matrix."""
        if self._compact is None or running.trace is not None or len(self.shape) != 2:
            return False
        is_plain = type(other) is np.ndarray and other.dtype.isnative and other.dtype.char in typecodes
        return is_plain and self._compact.codes.size > _SMALL_CODES

    def _use_codes(self, other: object, use: str) -> Any:
        assert self._compact is not None
        return eager_ops.run(_on_codes, (self._compact.codes, other), self._compact.form, use)

    def __getitem__(self, key: object) -> Any:
        if self._reads_codes_with(key, np.typecodes["AllInteger"]):
            return self._use_codes(key, "rows")
        return self._view()[_readable(key)]

    def __len__(self) -> int:
        return self.shape[0] if self.shape else len(self._view())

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
        if self._compact is None:
            return type(self), (self.numpy(), None, self.name), state
        stored = {"name": self.name, "form": self._compact.form, "codes": self._compact.codes}
        return copyreg.__newobj__, (type(self),), state | stored  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update((key, value) for key, value in state.items() if key not in ("form", "codes"))
        if "form" in state:
            self._compact = Compact.blank(state["form"])
            self._spec = TensorSpec(self._compact.shape, np.float32)
            self._compact.codes[...] = state["codes"]

    def __repr__(self) -> str:
        name = "" if self.path is None else f", name={self.path!r}"
        storage = "" if self._compact is None else f", storage={self._compact.encoding!r}"
        values = self._array if self._compact is None else self._compact.decoded()
        contents = np.array2string(values, separator=", ", prefix="Variable(")
        return f"Variable({contents}, dtype={self.dtype}{name}{storage})"


@handler_for(Variable)
def _trace_variable(trace: Tracer, /, *args: object, **kwargs: object) -> None:
    raise refuse(
        "a `Variable` cannot be made inside a decorated function.", "Make it outside, or use an array."
    )
