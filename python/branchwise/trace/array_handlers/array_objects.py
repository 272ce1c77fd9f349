"""The attributes through which an array is more than its contents: `flags`, `base`, and assigned ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from branchwise.base.dtypes import BOOL
from branchwise.core import numbers, operands
from branchwise.core.context import own, plainly, refuse
from branchwise.core.journal import Place
from branchwise.core.numbers import Boolean
from branchwise.core.registry import handler_for
from branchwise.core.schemas import Mode
from branchwise.core.storage import ReadOnlyView
from branchwise.core.tensor import METHODS, PROPERTIES, SETTERS, Tensor
from branchwise.numpy_api.arrays import memory, shapes
from branchwise.numpy_api.common import convert, unsupported
from branchwise.polyfills import StandIn
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import identity, operators
from branchwise.trace.objects import host_calls
from branchwise.trace.state.tracer import Tracer, current


def _ask_python(trace: Tracer, question: Callable[..., object], *arrays: Tensor) -> Boolean:
    """Leave a question about the real arrays to each run."""
    why = "it asks about the memory of real arrays"
    (answer,) = trace.call_later(lambda *real: (np.bool_(question(*real)),), arrays, [(BOOL, ())], why=why)
    return numbers.boolean(answer)


def _owner_of(a: Tensor) -> Tensor:
    storage = memory.storage_of(a)
    if storage.owner is None:
        raise unsupported("asking which array owns this one's memory", "Use `np.may_share_memory`.")
    owner = storage.owner()
    if type(owner) is Tensor:
        return owner
    if storage.contents.value.shape == (1,):  # Its rank may have been 0.
        raise unsupported("the `base` of a view whose array has no name any more", "Keep it in a variable.")
    return memory.as_owner(Tensor.over(a.trace, storage))


def _base(a: Tensor) -> object:
    if not a.is_array:
        return None
    if memory.is_from_outside(a):
        return host_calls.query(current(), getattr, a, "base")
    if entry := (trace := current()).contiguous_of.get(id(a)):
        _, source, order = entry
        is_source = trace.truth(memory.is_contiguous(source, order))
        return branches.cond(trace, is_source, lambda: _base(source), lambda: None, Mode.LOOSE)
    owner = _owner_of(a)
    return None if owner is a else owner


def _owns_data(a: Tensor) -> Boolean:
    if not a.is_array:
        return True
    if memory.is_from_outside(a):
        return _ask_python(current(), lambda real: real.flags.owndata, a)
    return _owner_of(a) is a


def _is_owner(a: Tensor) -> bool:
    owner = memory.storage_of(a).owner
    return owner is not None and owner() is a


@handler_for(np.shares_memory)
def _shares_memory(trace: Tracer, a: object, b: object, /) -> object:
    def ask(first: Any, second: Any) -> Boolean:
        may_share = memory.may_share_memory(first, second)
        if may_share is False or first is second:
            return may_share
        return _ask_python(trace, np.shares_memory, operands.lift(first), operands.lift(second))

    return branches.split_all(trace, (a, b), ask)


class _Header(Place):
    """The shape, dtype and flags of one array object, for the journal to undo."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.key = id(tensor)
        self.name = "an array"
        self.born = tensor.born

    def get(self) -> Tensor:
        header = Tensor(self.tensor._value)
        header.become(self.tensor)
        return header

    def set(self, value: Tensor) -> None:
        self.tensor.become(value)


def _relabel(a: Tensor, changed: Tensor, what: str, replay: Callable[..., object], value: object) -> None:
    """Change an array object in place. `replay(array, value)` does so to a real one."""
    trace = current()
    fix = "Make a new view instead, with `reshape` or `view`."
    if trace.region_starts and a.born <= trace.region_starts[-1]:
        raise refuse(f"this sets {what} of an array that is older than the run-time branch or loop.", fix)
    if a.may_have_alias:
        raise refuse(f"this sets {what} of an array that may have another name too.", fix)
    if not a.born:
        if id(a) not in trace.outside.inputs:
            raise refuse(f"a graph cannot set {what} of this input.", fix)
        identity.require_distinct(
            trace, [each for each, _ in trace.outside.inputs.values()], f"setting {what}"
        )
        trace.call_later(lambda *real: replay(*real) or (), (a, value), why=f"it sets {what} of an input")
    was_owner = _is_owner(a)
    trace.journal.write(_Header(a), changed)
    if was_owner:
        memory.as_owner(a)


def _set_shape(a: Tensor, shape: Any) -> None:
    trace = current()
    changed = shapes.reshape(a, operators.for_numpy(trace, shape))
    keeps_axes = [size for size in a.dims if size != 1] == [size for size in changed.dims if size != 1]
    if not keeps_axes and sum(size != 1 for size in a.dims) > 1:
        problem = "setting the shape of an array that is not contiguous is not supported. Use `reshape`."
        operands.require(memory.is_contiguous(a, "C"), problem)
    _relabel(a, changed, "the shape", lambda real, sizes: setattr(real, "shape", sizes), changed.shape)


def _set_dtype(a: Tensor, dtype: Any) -> None:
    changed = memory.view(a, dtype)
    _relabel(a, changed, "the dtype", lambda real, kind: setattr(real, "dtype", kind), changed.dtype)


def _set_writeable(a: Tensor, value: object) -> None:
    trace = current()
    wanted = trace.truth(value)
    if not isinstance(wanted, bool):
        is_same = numbers.number(wanted) == memory.is_writeable(a)
        operands.require(is_same, "whether an array is writeable cannot depend on the run.")
        return
    if not a.is_array:
        plainly(setattr, a.dtype.type(0).flags, "writeable", wanted)
    changed = Tensor(a._value)
    changed.become(a)
    changed.read_only = not wanted
    if wanted:
        is_fixed = any(isinstance(view, ReadOnlyView) or getattr(view, "numpy_writes", 0) for view in a.views)
        # A view can be unlocked if its array is not locked, and a `Variable` never.
        storage = memory.storage_of(a)
        has_lock = any(each.storage is storage and each.read_only for each in trace.locked_arrays.values())
        is_input = any(each.storage is storage for each, _ in trace.outside.inputs.values())
        is_free = (is_input or storage.owner is not None) and not has_lock
        is_own = _is_owner(a) or id(a) in trace.outside.inputs or is_free
        problem = "a graph cannot make this array writeable. Write to a `.copy()` of it."
        operands.require(not a.read_only or (is_own and not is_fixed), problem)
        operands.require(memory.is_writeable(changed), problem)
    if changed.read_only != a.read_only:
        trace.locked_arrays[id(a)] = a
        memory.storage_of(a).source = None
        if not wanted:
            memory.storage_of(a).lock = True
        _relabel(a, changed, "a flag", lambda real, write: real.setflags(write=write), wanted)


def _setflags(a: Tensor, write: object = None, align: object = None, uic: object = None) -> None:
    if align is not None or uic is not None:
        raise unsupported("setting a flag other than `write`", "Leave it out.")
    if write is not None:
        _set_writeable(a, write)


def _resize(a: Tensor, *shape: Any, refcheck: bool = True) -> None:
    """Do what `ndarray.resize` does."""
    if not shape or shape[0] is None:
        return
    sizes = convert.as_shape(shape[0] if len(shape) == 1 else shape)
    if (convert.size_product(sizes) == a.size) is True and memory.is_known_contiguous(a, "C"):
        _set_shape(a, sizes)
        return
    # With the check, NumPy's answer depends on how many references there are.
    if refcheck or not _is_owner(a) or not memory.is_known_contiguous(a, "C"):
        raise unsupported("this `resize` in place", "Use `np.resize` or `np.pad`, or pass `refcheck=False`.")
    changed: Tensor = current().call(np.zeros, (sizes, a.dtype), {})
    kept = current().call(min, (a.size, changed.size), {})
    changed.reshape(-1)[:kept] = a.reshape(-1)[:kept]
    _relabel(a, changed, "the size", np.ndarray.resize, sizes)


def _is_behaved(a: Tensor, order: str) -> Boolean:
    return memory.all_of((memory.is_writeable(a), memory.is_contiguous(a, order)))


# By each flag's name, its other keys and its value. An input that is not aligned is refused when it comes.
_FLAGS: dict[str, tuple[str, Callable[[Tensor], Boolean]]] = {
    "c_contiguous": ("C", lambda a: memory.is_contiguous(a, "C")),
    "contiguous": ("", lambda a: memory.is_contiguous(a, "C")),
    "f_contiguous": ("F", lambda a: memory.is_contiguous(a, "F")),
    "fortran": ("", lambda a: memory.is_contiguous(a, "F")),
    "fnc": ("", memory.is_only_fortran),
    "forc": ("", lambda a: memory.any_of(memory.is_contiguous(a, "C"), memory.is_contiguous(a, "F"))),
    "owndata": ("O", _owns_data),
    "writeable": ("W", memory.is_writeable),
    "aligned": ("A", memory.is_aligned),
    "writebackifcopy": ("X", lambda a: False),
    "behaved": ("B", memory.is_writeable),
    "carray": ("CA", lambda a: _is_behaved(a, "C")),
}
_FLAG_KEYS = {key: name for name, (short, _) in _FLAGS.items() for key in (name.upper(), short) if key}


class Flags(StandIn):
    """Stands for `array.flags`."""

    real_type = type(np.empty(0).flags)

    def __init__(self, array: Tensor) -> None:
        # As in NumPy, this object does not follow later changes of the array's flags.
        self._array, self._was_read_only = array, array.read_only

    def example(self) -> object:
        return np.empty(0).flags

    def _read(self, name: str) -> Boolean:
        if self._was_read_only != self._array.read_only and name in ("writeable", "behaved", "carray"):
            raise unsupported("reading flags that were taken before one was set", "Take `.flags` again.")
        return _FLAGS[name][1](self._array)

    def __getitem__(self, key: str) -> Boolean:
        plainly(np.empty(0).flags.__getitem__, key)
        if key not in _FLAG_KEYS:
            raise unsupported(f"the flag {key!r}")
        return self._read(_FLAG_KEYS[key])

    def __setitem__(self, key: str, value: object) -> None:
        plainly(np.empty(0).flags.__setitem__, key, False)
        if _FLAG_KEYS[key] != "writeable":
            raise unsupported(f"setting the flag {key!r}", "Leave it out.")
        _set_writeable(self._array, value)


def _flag_property(name: str) -> property:
    def write(flags: Flags, value: object) -> None:
        plainly(setattr, flags.example(), name, False)
        flags[name.upper()] = value

    return property(lambda flags: flags._read(name), write)


for _name in _FLAGS:
    setattr(Flags, _name, _flag_property(_name))

PROPERTIES.update(
    flags=lambda a: own(current(), Flags(a)),
    base=_base,
)
METHODS.update(setflags=_setflags, resize=_resize)
SETTERS.update(
    shape=_set_shape,
    dtype=_set_dtype,
)
