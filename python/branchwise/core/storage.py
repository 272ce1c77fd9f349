"""The memory behind traced arrays. The graph is pure, so a write rebinds a storage to a new value."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from branchwise._engine import Value
from branchwise.base.dtypes import DTYPE_CODES, DType
from branchwise.base.index_items import INTEGER, WHOLE_AXIS
from branchwise.core import sites
from branchwise.core.aliasing import Life
from branchwise.core.context import Flag, Trace, leaked, refuse
from branchwise.core.journal import Place


class Sharing(enum.Enum):
    """Whether a value's buffer is shared memory at run time (see `docs/internals/ops.md`)."""

    NEVER = 0
    MAYBE = 1
    ALWAYS = 2


class Layout(enum.IntEnum):
    """What is known of the order in which NumPy would lay an array out."""

    C = 0
    C_IF_INPUTS_ARE = 1
    UNKNOWN = 2


@dataclass(eq=False, slots=True)
class Contents:
    value: Value
    sharing: Sharing


@dataclass(eq=False)
class Index:
    """A view by basic indexing, in the encoding of the `index` op."""

    items: tuple[int, ...]
    operands: tuple[Value, ...] = ()

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit("index", (base, *self.operands), self.items)

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        return trace.emit(op, (base, changed, *self.operands), self.items)


class Transpose:
    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit("transpose", (base,), self.axes)

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        return trace.emit("transpose", (changed,), [self.axes.index(axis) for axis in range(len(self.axes))])


@dataclass(eq=False)
class ReadOnlyView:
    """A `broadcast`."""

    op: str
    operands: tuple[Value, ...] = ()
    numpy_writes: bool = False  # Whether NumPy would let a write through, with a warning.

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit(self.op, (base, *self.operands))


@dataclass(eq=False)
class Part:
    """The real or the imaginary parts of a complex array."""

    is_imaginary: bool

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit("part", (base,), (self.is_imaginary,))

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        whole = trace.emit("with_part", (base, changed), (self.is_imaginary,))
        return trace.emit(op, (base, whole)) if op == "store" else whole


@dataclass(eq=False)
class Split:
    """A view that gives the last axis, of bytes, a shape."""

    sizes: tuple[int, ...]

    def apply(self, trace: Trace, base: Value) -> Value:
        sizes = [*trace.sizes_of(base)[:-1], *map(trace.constant, self.sizes)]
        return trace.emit("reshape", (base, *sizes))

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        return trace.emit("reshape", (changed, *trace.sizes_of(base)))


@dataclass(frozen=True)
class Packing:
    """The last view of a *packed* array, which is kept as bytes: it reads their last axis as one element.

    Structured arrays and their fields are packed. Any further view, and any write, is made on the bytes.
    """

    dtype: DType
    is_record: bool = False  # An `np.void`: a scalar by its type, but a view.

    def apply(self, trace: Trace, base: Value) -> Value:
        """Return a copy of the elements. For a structured dtype, only its shape means anything."""
        if self.dtype.names is None:
            return trace.emit("from_bytes", (base,), (DTYPE_CODES[self.dtype],))
        return trace.emit(
            "index", (base, trace.constant(0)), (*[WHOLE_AXIS] * (len(base.shape) - 1), INTEGER)
        )


def to_bytes(trace: Trace, value: Value, *, as_view: bool = False) -> Value:
    """Return the bytes of each element, along one more axis."""
    if trace.derivative_order and value.dtype.kind in "fc" and not value.is_constant:
        raise refuse(
            "a gradient cannot pass through a field of a structured array.",
            "Keep what is differentiated in plain arrays, and `.copy()` the fields that it starts from.",
        )
    return trace.emit("to_bytes", (value,), (as_view,))


class Diagonal:
    """The diagonal of the last two axes."""

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit("diagonal", (base,))

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        last = len(changed.shape) - 1
        in_front = Transpose((last, last + 1, *range(last)))
        steps = trace.emit("iota", (trace.emit("dim", (changed,), (last,)),))
        values = Transpose((last, *range(last))).apply(trace, changed)
        scatter = "scatter" if op == "update" else "store_scatter"
        written = trace.emit(scatter, (in_front.apply(trace, base), values, steps, steps), (0, 0, 1))
        return in_front.write_back(trace, op, base, written)


@dataclass(eq=False)
class Reinterpret:
    """The same bytes, as elements of another dtype."""

    dtype: DType
    operands: tuple[Value, ...] = ()

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit("reinterpret", (base,), (DTYPE_CODES[self.dtype],))

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        return base  # It is written only in shared memory.


@dataclass(eq=False)
class Overlapping:
    """A `windows` or an `as_strided`. Its storage must be in shared memory, where a write goes by itself."""

    op: str
    operands: tuple[Value, ...]
    attrs: tuple[int, ...] = ()
    numpy_writes: bool = False  # Whether NumPy would let through a write that a graph cannot.

    def apply(self, trace: Trace, base: Value) -> Value:
        return trace.emit(self.op, (base, *self.operands), self.attrs)

    def write_back(self, trace: Trace, op: str, base: Value, changed: Value) -> Value:
        if trace.derivative_order:
            raise refuse("a write through overlapping windows has no gradient.", "Write to the array itself.")
        return base


class Storage(Place):
    """One allocation, as NumPy would see it."""

    __slots__ = (
        "_loaded",
        "_loaded_at",
        "contents",
        "is_dense",
        "layout",
        "life",
        "lock",
        "may_be_shared",
        "owner",
        "source",
    )

    def __init__(self, trace: Trace, contents: Contents, layout: int, born: int | None = None) -> None:
        self.born = trace.tick() if born is None else born
        self.key = id(self)
        self.name = "an array"
        self.contents = contents
        self.layout = layout
        self.life = Life(self.born, trace.site, is_array=True, is_shared=contents.sharing is Sharing.ALWAYS)
        self.may_be_shared = contents.sharing is not Sharing.NEVER  # On any path traced so far.
        self.is_dense = False  # Whether NumPy would leave no gaps between its elements.
        self.owner: Callable[[], object] | None = None  # A weak reference to its views' `base`, if known.
        self.source: Value | None = None  # The shared memory that this is a view of, unless it is a copy.
        self.lock: Flag | None = False  # See `Tensor.lock`. It holds for those that are marked `read_only`.
        self._loaded_at = -1

    @classmethod
    def allocate(cls, trace: Trace, value: Value, layout: int) -> Storage:
        sharing = Sharing.NEVER
        if trace.hints.pinned and sites.key_of(trace.site) in trace.hints.pinned:
            value, sharing = trace.emit("pin", (value,)), Sharing.ALWAYS
        elif trace.hints.separate and sites.key_of(trace.site) in trace.hints.separate:
            value = trace.emit("copy", (value,))
        storage = cls(trace, Contents(value, sharing), layout)
        storage.is_dense = True
        return storage

    def get(self) -> Contents:
        return self.contents

    def set(self, value: Contents) -> None:
        self.contents = value
        self._loaded_at = -1

    def peek(self, trace: Trace) -> Value:
        """Return the buffer without reading it: shared memory may change before it is used."""
        value = self.contents.value
        if not trace.builder.is_visible(value):
            raise leaked(self.life.site)
        return value

    def read(self, trace: Trace) -> Value:
        trace.note_read(self.life)
        value = self.peek(trace)
        if self.contents.sharing is Sharing.NEVER:
            return value
        if self._loaded_at != trace.memory_epoch or not trace.builder.is_visible(self._loaded):
            self._loaded: Value = trace.emit("load", (value,))
            self._loaded_at = trace.memory_epoch
        return self._loaded

    def rebind(self, trace: Trace, value: Value) -> None:
        """Finish a write whose result is `value`."""
        trace.aliasing.note_write(self.life, trace.tick(), trace.site)
        sharing = self.contents.sharing
        if sharing is not Sharing.NEVER:
            trace.memory_epoch += 1
        if sharing is not Sharing.ALWAYS:
            trace.journal.write(self, Contents(value, sharing))

    def share(self, trace: Trace) -> None:
        """Move to shared memory, because Python code outside the graph is about to hold this array."""
        if self.contents.sharing is not Sharing.ALWAYS:
            self.may_be_shared = True
            pinned = trace.emit("pin", (self.read(trace),))
            trace.aliasing.note_write(self.life, trace.tick(), trace.site)
            trace.journal.write(self, Contents(pinned, Sharing.ALWAYS))
