"""`bw.Tensor`: what an array or a NumPy scalar is while a function is being traced."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike

from branchwise._engine import Value
from branchwise.base.dtypes import DType, RealArray
from branchwise.base.index_items import INTEGER, NEW_AXIS
from branchwise.core import flags
from branchwise.core.aliasing import Life
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import Flag, Trace, current, leaked, refuse, running
from branchwise.core.numbers import Number, number
from branchwise.core.storage import (
    Contents,
    Diagonal,
    Index,
    Layout,
    Overlapping,
    Packing,
    Part,
    ReadOnlyView,
    Reinterpret,
    Sharing,
    Split,
    Storage,
    Transpose,
    to_bytes,
)
from branchwise.core.symbolic import Symbolic

# Filled in by `branchwise.numpy_api`: ndarray's methods and properties, each taking the tensor first.
METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Tensor], object]] = {}
SETTERS: dict[str, Callable[[Tensor, Any], None]] = {}

View = Index | Transpose | Diagonal | ReadOnlyView | Reinterpret | Overlapping | Part | Split | Packing
_LINEAR_SCATTERS = (0, 1)  # The modes that replace and add.
_ALIASES = (Index, Transpose, Diagonal, Reinterpret, Part, Split)  # The views that never copy.


@final
class Tensor(Symbolic, np.lib.mixins.NDArrayOperatorsMixin):
    """A traced array or NumPy scalar. Its dtype and rank are known; its contents are not.

    NumPy's functions, operators, methods and indexing work on it. It exists only while tracing.
    """

    # A scalar is one value. An array is a storage and a chain of views, and `_value` is how it last read.
    __slots__ = (
        "__weakref__",
        "_base",
        "_value",
        "born",
        "may_have_alias",
        "originals",
        "read_only",
        "site",
        "storage",
        "trace",
        "views",
    )
    __module__ = "branchwise"
    description = "this tensor's value"

    if TYPE_CHECKING:  # The types of what `__getattr__` and NumPy's mixin provide.
        T: Tensor
        real: Tensor
        imag: Tensor
        mT: Tensor  # noqa: N815

        def __neg__(self) -> Tensor: ...
        def __add__(self, other: object) -> Tensor: ...
        def __ne__(self, other: object) -> Tensor: ...  # type: ignore[override]
        def copy(self, order: str = "C") -> Tensor: ...
        def astype(self, dtype: object, *, copy: bool = True) -> Tensor: ...
        def reshape(self, *shape: SupportsIndex | Sequence[SupportsIndex]) -> Tensor: ...
        def sum(self, axis: object = None, **options: object) -> Tensor: ...

        __abs__ = __invert__ = conj = __neg__
        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rand__ = __ror__ = __add__
        __and__ = __or__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        transpose = swapaxes = reshape
        prod = mean = var = max = min = any = all = argmax = argmin = argsort = cumsum = cumprod = sum

    def __init__(
        self,
        value: Value,
        storage: Storage | None = None,
        views: tuple[View, ...] = (),
        read_only: bool = False,
    ) -> None:
        self.trace = trace = current()
        self.born = trace.clock
        self.site = trace.site
        self._value = value
        self._base: Value | None = None
        self.storage = storage
        self.views = views
        self.read_only = read_only
        self.may_have_alias = False  # Whether another tensor may stand for the same `ndarray` object.
        self.originals: tuple[tuple[Any, Any], ...] = ()  # See `trace/flow/retyped.py`.

    @staticmethod
    def of(value: Value) -> Tensor:
        """Wrap a new result as NumPy would: a scalar at rank 0, else a new array."""
        return Tensor.array(value) if value.shape else Tensor(value)

    @staticmethod
    def array(value: Value, *, c_ordered: bool = False) -> Tensor:
        """Wrap a new array, of any rank. `value` must not be a view of another array's value."""
        trace = current()
        rank = len(value.shape)
        if rank:
            storage = Storage.allocate(trace, value, 0 if c_ordered or rank == 1 else trace.layout)
            result = Tensor(value, storage)
        else:
            boxed = trace.emit("full", (value, trace.constant(1)))
            storage = Storage.allocate(trace, boxed, Layout.C)
            result = Tensor(value, storage, (unbox(trace),))
            result._base = boxed
        storage.owner = weakref.ref(result)
        return result

    @staticmethod
    def over(trace: Trace, storage: Storage, *, zero_rank: bool = False, read_only: bool = False) -> Tensor:
        """Wrap the whole of a storage, which holds shape `(1,)` if the array has rank 0."""
        if zero_rank:
            stand_in = trace.constant(0, storage.contents.value.dtype)
            return Tensor(stand_in, storage, (unbox(trace),), read_only)
        return Tensor(storage.contents.value, storage, (), read_only)

    @staticmethod
    def of_bytes(value: Value, packing: Packing) -> Tensor:
        """Wrap new bytes as the array of their elements."""
        trace = current()
        if packing.dtype.names is None:
            return Tensor.array(packing.apply(trace, value))
        # In shared memory a write through a field touches only its own bytes, however many views lead there.
        contents = Contents(trace.emit("pin", (value,)), Sharing.ALWAYS)
        return Tensor.over(trace, Storage(trace, contents, trace.layout)).packed(packing)

    def packed(self, packing: Packing) -> Tensor:
        """Return a view of this array of bytes, whose last axis is one element."""
        value = packing.apply(self.trace, self.value)
        return Tensor(value, self.storage, (*self.views, packing), self.read_only)

    @property
    def packing(self) -> Packing | None:
        """How the elements are read, if the storage holds their bytes."""
        last = self.views[-1] if self.views else None
        return last if type(last) is Packing else None

    def as_bytes(self) -> Tensor:
        """Undo `packed`."""
        self._require_trace()
        assert self.storage is not None and self.packing
        value = self._viewed(self.storage.read(self.trace), self.views[:-1])
        return Tensor(value, self.storage, self.views[:-1], self.read_only)

    @property
    def is_structured(self) -> bool:
        return self.dtype.names is not None

    @property
    def value(self) -> Value:
        """The graph's value for the contents as they are now."""
        trace = self.trace
        if trace is not running.trace:
            raise leaked(self.site)
        storage = self.storage
        if storage is None:
            if not trace.builder.is_visible(self._value):
                raise leaked(self.site)
            return self._value
        base = storage.read(trace)
        if not self.views:
            if storage.layout > trace.layout:
                trace.layout = storage.layout
            return base
        if self.is_structured:
            raise refuse(
                "this operation is not supported on a structured array or a record.",
                'Apply it to the fields, as in `x["name"]`.',
            )
        trace.layout = max(trace.layout, self.layout)
        if base is not self._base or not trace.builder.is_visible(self._value):
            self._value, self._base = self.through_views(base), base
        return self._value

    @property
    def latest(self) -> Value:
        """The value that it last had, with no op emitted: for labels alone."""
        return self._value if self.storage is None or self.views else self.storage.contents.value

    def through_views(self, base: Value, *, boxed: bool = False) -> Value:
        """Apply the views to a value of the storage. With `boxed`, the result shares its memory.

        So rank 0 then comes as a view of shape `(1,)`, and a packed array as its bytes.
        """
        views = self.views
        if boxed and self.packing:
            views = views[:-1]
        elif boxed and not self.ndim:
            last = views[-1]
            assert isinstance(last, Index)
            views = (*views[:-1], Index((*last.items, NEW_AXIS), last.operands))
        return self._viewed(base, views)

    def _viewed(self, base: Value, views: Sequence[View]) -> Value:
        for view in views:
            if not all(map(self.trace.builder.is_visible, getattr(view, "operands", ()))):
                raise leaked(self.site)
            base = view.apply(self.trace, base)
        return base

    @property
    def dtype(self) -> DType:
        """The element type."""
        packing = self.packing
        return packing.dtype if packing else self._value.dtype

    @property
    def dims(self) -> tuple[int, ...]:
        """The sizes known while tracing. A negative one is known only at run time."""
        return self._value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._value.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes, as Python ints: real ones where they are fixed, run-time ones elsewhere."""
        dims = self.dims
        if min(dims, default=0) >= 0:
            return dims
        value = (self.as_bytes() if self.packing else self).value
        return tuple(
            size if size >= 0 else number(self.trace.emit("dim", (value,), (axis,)))
            for axis, size in enumerate(dims)
        )

    @property
    def size(self) -> Any:
        """The number of elements."""
        if 0 in self.dims:
            return 0
        shape = self.shape
        return shape[0] if len(shape) == 1 else math.prod(shape)

    @property
    def is_array(self) -> bool:
        """Whether this stands for an `ndarray`, and not for a NumPy scalar."""
        return self.storage is not None and not self.is_record

    @property
    def is_record(self) -> bool:
        """Whether this stands for an `np.void`, a view of one element of a structured array."""
        packing = self.packing
        return packing is not None and packing.is_record

    @property
    def has_read_only_view(self) -> bool:
        """Whether one of its views is of a kind that NumPy makes read-only, as a rule."""
        return any(isinstance(view, (Diagonal, Overlapping, ReadOnlyView)) for view in self.views)

    @property
    def numpy_writes(self) -> bool:
        """Whether NumPy would let a write through those views, although a graph cannot."""
        return any(isinstance(view, (Overlapping, ReadOnlyView)) and view.numpy_writes for view in self.views)

    @property
    def lock(self) -> Flag | None:
        """Whether NumPy's array is read-only although its memory may not be.

        It is `None` if that depends on the run, unless the trace has the hint `flags_locks`.
        """
        if self.storage is None or not (self.read_only and self.born):
            return False
        return not self.numpy_writes if self.has_read_only_view else self.storage.lock

    @property
    def layout(self) -> int:
        if self.storage is None or self.ndim < 2:
            return Layout.C
        if any(not isinstance(view, (Index, Reinterpret, Part, Split, Packing)) for view in self.views):
            return Layout.UNKNOWN
        return self.storage.layout

    def known(self) -> Any:
        """Return the contents as a real array or scalar if the trace knows them, else `None`."""
        if self.is_structured:
            return None
        value = self.value
        if not value.is_constant:
            return None
        return value.constant() if self.is_array else value.constant()[()]

    def view(self, view: View) -> Tensor:
        """Return an array that shares this one's memory. A scalar is first made an array."""
        if self.storage is None:
            return Tensor.array(self.value).view(view)
        if isinstance(view, Part) and (self.packing or not self.ndim):
            return self._part(view)
        if self.packing:
            return self._view_of_bytes(view).packed(Packing(self.dtype))
        value = view.apply(self.trace, self.value)
        views = (*self.views, view)
        last = self.views[-1] if self.views else None
        if isinstance(view, Index) and isinstance(last, Index) and set(last.items) <= {INTEGER}:
            views = (*self.views[:-1], Index(last.items + view.items, last.operands + view.operands))
        elif not self.ndim:  # The engine unboxes rank 0, which would lose the memory.
            views = self._views_of_zero_rank(view, len(value.shape))
        elif not value.shape and not isinstance(view, Index):
            raise AssertionError("only indexing lowers the rank to zero")
        result = Tensor(value, self.storage, views, self.read_only or isinstance(view, ReadOnlyView))
        result._base = self.storage.read(self.trace)
        return result

    def _part(self, part: Part) -> Tensor:
        """Take a part of a packed array, or of one of rank 0, beneath the view that must stay last."""
        dtype = np.finfo(self.dtype).dtype
        if not self.packing:
            return self.view(Index((NEW_AXIS,))).view(part).view(unbox(self.trace))
        start = dtype.itemsize * part.is_imaginary
        return self.as_bytes()[..., start : start + dtype.itemsize].packed(Packing(dtype))

    def _view_of_bytes(self, view: View) -> Tensor:
        """Apply a view to the bytes of a packed array, and leave their last axis alone."""
        data, rank = self.as_bytes(), self.ndim
        if isinstance(view, Index):
            return data.view(view)
        if isinstance(view, Transpose):
            return data.view(Transpose((*view.axes, rank)))
        if isinstance(view, ReadOnlyView) and view.op == "broadcast":
            size = self.trace.constant(self.dtype.itemsize)
            return data.view(ReadOnlyView(view.op, (*view.operands, size), view.numpy_writes))
        if isinstance(view, Diagonal):
            return data.view(Transpose((rank, *range(rank)))).view(view).view(Transpose((*range(1, rank), 0)))
        if isinstance(view, Overlapping) and view.op == "windows":
            return data.view(view).view(Transpose((*range(rank), rank + 1, rank)))
        raise refuse(
            "this kind of view is not supported for a structured array or one of its fields.",
            "Take it of a field's `.copy()`.",
        )

    def _views_of_zero_rank(self, view: View, rank: int) -> tuple[View, ...]:
        last = self.views[-1]
        assert isinstance(last, Index)
        if not rank:
            return self.views
        if isinstance(view, Index):
            return (*self.views[:-1], Index(last.items + view.items, last.operands))
        return (*self.views[:-1], Index((*last.items, NEW_AXIS), last.operands), view)

    def reshaped(self, sizes: Sequence[Value], *, contiguous: bool = False) -> Tensor:
        """Return `reshape`'s result: a view where NumPy's is one, and a copy elsewhere.

        With `contiguous`, only a C-contiguous array is viewed, as in `ravel`.
        """
        trace = self.trace
        if self.storage is None:
            return Tensor.array(trace.emit("reshape", (self.value, *sizes)))
        if self.packing:
            sizes = (*sizes, trace.constant(self.dtype.itemsize))
            return self.as_bytes().reshaped(sizes, contiguous=contiguous).packed(Packing(self.dtype))
        may_be_strided = self.views or self.layout or self.storage.contents.sharing is not Sharing.NEVER
        may_copy = contiguous and (may_be_strided or self.storage.life in trace.aliasing.sources)
        if trace.derivative_order and self.storage.contents.sharing is not Sharing.NEVER:
            trace.memory_epoch += 1  # A gradient may pin the result, so two copies must not be one value.
        source = trace.emit("contiguous", (self.value,)) if may_copy else self.value
        checked = trace.emit("reshape", (source, *sizes))
        if checked.shape == self.dims and not may_copy:
            return Tensor(self._value, self.storage, self.views, self.read_only)
        if not checked.shape:
            return self.view(Index((INTEGER,) * self.ndim, (trace.constant(0),) * self.ndim))
        if not self.ndim:
            return self.view(Index((NEW_AXIS,) * len(sizes)))
        sharing = Sharing.NEVER if self.storage.contents.sharing is Sharing.NEVER else Sharing.MAYBE
        layout = Layout.C if contiguous or len(sizes) == 1 else self.layout
        storage = Storage(trace, Contents(checked, sharing), layout)
        if self.read_only and self.storage.contents.sharing is Sharing.ALWAYS:
            storage.source = self.storage.contents.value
        storage.lock = self._lock_of_reshaped(checked, bool(may_copy))
        is_whole = self.storage.is_dense and not self.views
        storage.is_dense = contiguous or is_whole
        if (
            is_whole
            and not self.layout
            and self.storage.owner
            and (owner := self.storage.owner()) is not None
        ):
            storage.owner = lambda: owner
        trace.aliasing.link(storage.life, self.storage.life, trace.clock)
        trace.reshapes[storage.life] = max(self.layout, self.storage.layout)
        return Tensor(checked, storage, (), self.read_only)

    def _lock_of_reshaped(self, reshaped: Value, may_copy: bool) -> Flag | None:
        """A view inherits the lock, and a copy does not."""
        trace, lock = self.trace, self.lock
        assert self.storage is not None
        long_axes = [[size for size in dims if size != 1] for dims in (self.dims, reshaped.shape)]
        is_view = len(long_axes[0]) < 2 or (long_axes[0] == long_axes[1] and min(self.dims) >= 0)
        if lock is False or (is_view and not may_copy):
            return lock
        if trace.hints.is_for_graph:  # ONNX has no addresses to compare.
            return False
        if lock is None or not trace.hints.flags_locks:
            return None
        trace.exposed.add(self.storage.life)
        return flags.both(trace, lock, trace.emit("may_overlap", (reshaped, self.value)))

    def become(self, other: Tensor) -> None:
        """Change this very object into another view of its memory, as assigning to `.shape` does."""
        self._value, self._base = other._value, other._base
        self.storage, self.views, self.read_only = other.storage, other.views, other.read_only

    def is_new_since(self, time: int) -> bool:
        """Whether this array is writable, and shares memory with nothing made by `time`."""
        if self.storage is None:
            return True
        if self.storage.life not in self.trace.aliasing.sources:
            return not self.read_only and self.storage.life.born > time
        ancestry = self.trace.aliasing.ancestry(self.storage.life)
        return not self.read_only and all(life.born > time for life, _ in ancestry)

    def write(self, op: str, inputs: Sequence[Value], attrs: Sequence[int] = ()) -> None:
        """Change the contents, for every alias, by the op `update` or `scatter` with its other inputs."""
        self._require_trace()
        trace, storage = self.trace, self.storage
        if storage is None:
            raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        if self.read_only:
            METHODS["_require_writeable"](self)
        if self.packing:
            if op == "scatter" and attrs[0]:  # It combines elements, which their bytes cannot do.
                op, inputs, attrs = "update", (trace.emit(op, (self.value, *inputs), attrs),), ()
            self.as_bytes().write(op, (to_bytes(trace, inputs[0]), *inputs[1:]), attrs)
            return
        if op == "scatter" and attrs[0] not in _LINEAR_SCATTERS and trace.derivative_order:
            # Its slopes need the elements that a store would overwrite.
            op, inputs, attrs = "update", (trace.emit(op, (self.value, *inputs), attrs),), ()
        if any(type(view) is Reinterpret for view in self.views):
            storage.share(trace)  # A value would be copied whole for each write.
        update = "update"
        if storage.contents.sharing is not Sharing.NEVER:
            update, op = "store", {"update": "store", "scatter": "store_scatter"}[op]

        views = self.views
        if op == update and views and (not attrs or not self.ndim) and isinstance(views[-1], Index):
            if attrs:  # New axes on rank 0.
                inputs = (trace.emit("reshape", inputs[:1]),)
            inputs, attrs, views = (inputs[0], *views[-1].operands), views[-1].items, views[:-1]
        elif op == update and views and isinstance(views[-1], Index) and set(views[-1].items) <= {INTEGER}:
            if INTEGER in attrs:  # A bad index must be reported for this view's axis, not its base's.
                trace.emit("index", (self.value, *inputs[1:]), attrs)
            inputs = (inputs[0], *views[-1].operands, *inputs[1:])
            attrs, views = (*views[-1].items, *attrs), views[:-1]

        bases = [storage.read(trace)]
        for view in views:
            bases.append(view.apply(trace, bases[-1]))
        changed = trace.emit(op, (bases.pop(), *inputs), attrs)
        if storage.contents.sharing is Sharing.ALWAYS and all(isinstance(view, _ALIASES) for view in views):
            views = ()  # The store has reached the memory.
        for view in reversed(views):
            assert not isinstance(view, (ReadOnlyView, Packing))
            changed = view.write_back(trace, update, bases.pop(), changed)
        storage.rebind(trace, changed)

    def __getattr__(self, name: str) -> Any:
        if is_method(name):
            return functools.partial(METHODS[name], self)
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        kind = np.ndarray if self.is_array else self.dtype.type
        if name.startswith("_") or not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute '{name}'")
        raise unsupported_attribute(name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> Any:
        self._require_trace()
        return METHODS["__array_ufunc__"](ufunc, method, inputs, kwargs)

    def __array_function__(self, function: object, types: object, args: Args, kwargs: Kwargs) -> Any:
        self._require_trace()
        return METHODS["__array_function__"](function, args, kwargs)

    def __getitem__(self, key: object) -> Tensor:
        self._require_trace()
        item: Tensor = METHODS["__getitem__"](self, key)
        return item

    def __setitem__(self, key: object, value: object) -> None:
        self._require_trace()
        METHODS["__setitem__"](self, key, value)

    def _require_trace(self) -> None:
        if self.trace is not running.trace:
            raise leaked(self.site)

    def __len__(self) -> int:
        if self.is_record:
            return len(self.dtype.names or ())
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0].__index__())

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim and not self.is_record:
            raise TypeError("iteration over a 0-d array")
        return (self[row] for row in range(len(self)))

    def _concrete(self, use: str) -> Any:
        known = self.known()
        if known is None:
            raise self.refusal(use)
        return known

    def __bool__(self) -> bool:
        return bool(self._concrete("a truth test in code that is not converted"))

    def __index__(self) -> int:
        return int(self._concrete("this use").__index__())

    def __float__(self) -> float:
        return float(self._concrete("this use"))

    def __complex__(self) -> complex:
        return complex(self._concrete("this use"))

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> RealArray:
        return np.asarray(self._concrete("a NumPy call in code that is not converted"), dtype)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        equal: Tensor = np.equal(self, other)  # type: ignore[call-overload]
        return equal

    __hash__ = Symbolic.__hash__

    def __repr__(self) -> str:
        return f"<bw.Tensor {type_name(self.dtype, self.dims)}>"

    def __format__(self, specification: str) -> str:
        return repr(self)


# What stands for an array, a NumPy scalar or a Python number: the stand-ins that ops compute with.
Numeric: TypeAlias = Tensor | Number


def unsupported_attribute(name: str) -> Exception:
    return refuse(
        f"the array attribute `{name}` is not supported in a graph.",
        "Run that step in Python with `bw.callback(fn, result_spec, *args)`.",
    )


def is_method(name: str) -> bool:
    """Whether tensors have this method."""
    return name in METHODS and name not in PROPERTIES


def life_of(trace: Trace, value: object) -> Life | None:
    """Return the life of an array's memory, or of any other object that the trace made."""
    return value.storage.life if type(value) is Tensor and value.storage else trace.life_of(value)


def unbox(trace: Trace) -> Index:
    return Index((INTEGER,), (trace.constant(0),))


def type_name(dtype: DType, dims: tuple[int, ...]) -> str:
    return f"{dtype}[{', '.join(str(size) if size >= 0 else '?' for size in dims)}]"


def settled(value: object) -> object:
    """Return a scalar whose value is known as the real NumPy scalar."""
    if type(value) is Tensor and value.storage is None and value._value.is_constant:
        return value._value.constant()[()]
    return value
