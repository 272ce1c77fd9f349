"""Array-likes that are not plain arrays: pandas, xarray, pint and PyTorch objects, and `ndarray` subclasses.

Their operators and methods have meanings of their own, so a trace may convert one or pass it on, and no more.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NoReturn

import numpy as np

from branchwise.base.dtypes import RealArray
from branchwise.base.errors import TraceError
from branchwise.core import sites, structures
from branchwise.core.context import current, refuse
from branchwise.core.hints import Retry
from branchwise.core.symbolic import Symbolic
from branchwise.core.tensor import Tensor

# The ways to get at an object's data, by the attribute that offers each.
CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "__array__": np.asarray,
    "__dlpack__": np.from_dlpack,
    **{name: operator.methodcaller(name) for name in ("to_numpy", "numpy")},
    **{name: operator.attrgetter(name) for name in ("values", "data", "magnitude", "m")},
}
# Methods that lead to another object with the same data, on the way to a conversion.
_STEPS = ("detach", "cpu")
# What a class statement defines even if its body is empty.
_BOILERPLATE = frozenset(
    "__module__ __doc__ __dict__ __weakref__ __slots__ __slotnames__ __annotations__ __firstlineno__ "
    "__static_attributes__ __orig_bases__ __parameters__ __copy__ __deepcopy__".split()
)


def is_array_like(value: object) -> bool:
    kind = type(value)
    return (hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")) and not callable(value)


def is_plain(array: RealArray) -> bool:
    """Whether an `ndarray` computes as one: it is a `memmap`, or its class adds nothing."""
    kind = type(array)
    if kind is np.ndarray or kind is np.memmap:
        return True
    added = (base for base in kind.__mro__ if base not in (np.ndarray, object))
    return all(vars(base).keys() <= _BOILERPLATE for base in added) and not structures.instance_dict(array)


def if_plain(array: RealArray) -> RealArray | None:
    return array if is_plain(array) else None


def is_traceable(kind: type) -> bool:
    """Whether all of a class is the user's Python, which can be traced like any other."""
    return all(
        base is object or (structures.is_python_class(base) and sites.is_users_class(base))
        for base in kind.__mro__
    )


def _follow(value: object, name: str, *rest: str) -> Any:
    return _follow(getattr(value, name)(), *rest) if rest else CONVERSIONS[name](value)


class Converter:
    """Reads an object's data, in each of the ways that the function does."""

    def __init__(self, ways: frozenset[str]) -> None:
        self.ways = ways
        self._paths = [way.split(".") for way in sorted(ways)]

    def convert(self, value: object) -> RealArray:
        first, *others = arrays = [_follow(value, *path) for path in self._paths]
        for array in arrays:
            if type(array) is not np.ndarray:
                raise TypeError(f"that gives {structures.kind_of(array)}")
        for other in others:
            if other.dtype != first.dtype or not np.array_equal(other, first, equal_nan=True):
                raise ValueError(f"{' and '.join(sorted(self.ways))} give different arrays")
        return np.asarray(first)

    def __call__(self, value: object) -> RealArray | None:
        """Return what a pattern feeds. After a failure nothing fits, and the next trace says why."""
        try:
            return self.convert(value)
        except Exception:
            return None


class Foreign(Symbolic, np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for any array-like of one type. Once the trace converts it, its data is an input."""

    __slots__ = ("is_copied", "label", "location", "problem", "real", "source", "tensor")
    description = "this object"

    def __init__(self, real: Any, location: Hashable, label: str) -> None:
        self.real = real
        self.location = location
        self.label = label
        self.tensor: Tensor | None = None
        self.problem = ""  # Why there is no tensor.
        self.is_copied = False  # Whether each conversion makes a new array.
        self.source: tuple[Foreign, str] | None = None  # Whose step gave this object, and which.

    def converted(self, way: str = "__array__") -> Tensor:
        """Return the data, as one of `CONVERSIONS` gives it."""
        if self.source:
            return self.source[0].converted(f"{self.source[1]}.{way}")
        kind, conversions = type(self.real), current().hints.conversions
        if way == "__array__" and not hasattr(kind, way):
            raise self.refusal("a NumPy call")
        if way not in conversions.get(kind, ()):
            conversions[kind] = conversions.get(kind, frozenset()) | {way}
            raise Retry
        if self.tensor is None:
            raise refuse(
                f"`{self.label}` is {structures.kind_of(self.real)} that cannot become an array of the "
                f"graph: {self.problem}.",
                "Convert it before the call.",
            )
        return self.tensor.copy(order="K") if self.is_copied else self.tensor

    def refusal(self, use: str) -> TraceError:
        """Return the refusal, or start again with the very object if its class can be traced."""
        if is_traceable(type(self.real)):
            current().hints.identified.add(self.location)
            raise Retry
        return own_meaning(self.real, self.label, use)

    def fact(self, name: str) -> object:
        """Return `shape`, `ndim`, `size` or `dtype`, if the object's is that of its data."""
        if is_traceable(type(self.real)):
            raise self.refusal(f"`.{name}`")
        tensor, own = self.converted(), getattr(self.real, name, None)
        expected = getattr(np.asarray(self.real), name)
        if not isinstance(own, type(expected)) or own != expected:
            raise self.refusal(f"`.{name}`")
        return getattr(tensor, name)

    def length(self) -> Any:
        kind = type(self.real)
        if is_traceable(kind) or not hasattr(kind, "__len__"):
            raise self.refusal("`len`")
        tensor = self.converted()
        if not tensor.ndim or len(self.real) != len(np.asarray(self.real)):
            raise self.refusal("`len`")
        return tensor.shape[0]

    def as_number(self, method: str) -> Tensor:
        """Return the data for `float`, `item` and their kin, unless the class may attach units to it."""
        kind = type(self.real)
        is_bare = hasattr(kind, method) and not hasattr(kind, "__array_function__")
        if is_traceable(kind) or not is_bare or (method != "tolist" and self.converted().ndim):
            raise self.refusal(f"`{method}`")
        return self.converted()

    def attribute(self, name: str) -> object:
        if name == "__class__":
            return type(self.real)
        if name in ("shape", "ndim", "size", "dtype"):
            return self.fact(name)
        if name in CONVERSIONS and not is_traceable(type(self.real)):
            if callable(getattr(type(self.real), name, None)):
                return functools.partial(self._convert_by_method, name)
            if structures.may_have(self.real, name):
                return self.converted(name)
        if name in _STEPS and hasattr(type(self.real), "numpy") and not is_traceable(type(self.real)):
            return functools.partial(self._step, name)
        raise self.refusal(f"`.{name}`")

    def _step(self, name: str, /, *args: object, **kwargs: object) -> Foreign:
        if args or kwargs or not hasattr(type(self.real), name):
            raise self.refusal(f"`.{name}`")
        result = Foreign(getattr(self.real, name)(), self.location, f"{self.label}.{name}()")
        result.source = (self, name)
        return result

    def _convert_by_method(self, name: str, /, *args: object, **kwargs: object) -> object:
        takes_options = name in ("to_numpy", "__array__") and not hasattr(self.real, "__array_function__")
        allowed = {"copy"} if args else {"dtype", "copy"}
        if (args or kwargs) and not (takes_options and len(args) <= 1 and kwargs.keys() <= allowed):
            raise self.refusal(f"`.{name}` with these arguments")
        if name not in ("to_numpy", "numpy", "__array__"):
            raise self.refusal(f"`.{name}()`")
        dtype = args[0] if args else kwargs.get("dtype")
        tensor = self.converted(name)
        return tensor.astype(tensor.dtype if dtype is None else dtype, copy=bool(kwargs.get("copy")))

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise self.refusal("this use")

    # For code that is not converted.
    __array_ufunc__ = __array_function__ = __getitem__ = __setitem__ = __iter__ = __len__ = _refuse
    __index__ = __float__ = _refuse
    __hash__ = Symbolic.__hash__

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(type(self.real), name):
            raise AttributeError(f"'{type(self.real).__name__}' object has no attribute '{name}'")
        return self.attribute(name)

    def __repr__(self) -> str:
        return f"<{structures.kind_of(self.real)}>"


def own_meaning(value: object, label: str, use: str) -> TraceError:
    return refuse(
        f"`{label}` is {structures.kind_of(value)}, for which {use} has a meaning of its own that a graph "
        "cannot follow.",
        f"Write `np.asarray({label})` for NumPy's meaning, or take this step outside the function.",
    )


class Strings:
    """An array of strings, which is a constant. `array_handlers/string_arrays.py` gives it its operations."""

    __slots__ = ("array",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: RealArray) -> None:
        self.array = array

    @staticmethod
    def apply(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        """Call a function on arguments among which are strings. Only its handler does."""
        raise NotImplementedError


class SameStrings:
    """The test for an array of these strings."""

    def __init__(self, array: RealArray) -> None:
        self.facts = (array.dtype, array.shape, array.tobytes())

    def __call__(self, value: object) -> bool:
        return type(value) is np.ndarray and (value.dtype, value.shape, value.tobytes()) == self.facts

    def __str__(self) -> str:
        return f"the strings {np.frombuffer(self.facts[2], self.facts[0])[:5]}"


def holds_strings(values: Iterable[Any]) -> bool:
    """Whether one of these is an array of strings, or a list or a tuple that begins with one."""
    firsts = (value[0] if type(value) in (list, tuple) and value else value for value in values)
    return Strings in map(type, firsts)
