"""The table from NumPy's callables to their implementations, and what all of those have in common.

An implementation takes NumPy's parameters, under NumPy's names, and leaves out those that it does not
support. The decorators return it unchanged, so that other implementations can call it directly.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from branchwise.base.dtypes import DType
from branchwise.core import operands
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import current
from branchwise.core.tensor import METHODS, PROPERTIES, Tensor
from branchwise.numpy_api.common.convert import ask_numpy, cast, copied, same_size, unsupported

Rule = Callable[..., object]
Function = TypeVar("Function", bound=Rule)

IMPLEMENTATIONS: dict[object, Rule] = {}
CREATORS: set[object] = set()

_UFUNC_HOMES = ("numpy", "scipy.special")
# The `base` of what these give is NumPy's. For other functions it depends on how NumPy goes about them.
_KEEPING_OWNERS = frozenset(
    "arange array asanyarray asarray astype copy diff empty empty_like flatten full full_like ones "
    "ones_like ravel reshape zeros zeros_like".split()
)
_PICKING = frozenset({"argmax", "argmin", "compress", "nanargmax", "nanargmin", "take"})
_NO_VALUE = np._NoValue
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


def implements(
    *functions: Rule, method: str | None = None, views: bool = False, creates: bool = False
) -> Callable[[Function], Function]:
    """Register the implementation of some NumPy callables.

    `method` names the `ndarray` method that takes the same arguments. With `views`, results may share
    memory with arguments; otherwise any that does is copied. `creates` marks a function that makes an
    array from plain scalars. `out=` is handled here, unless the implementation has that parameter.
    """

    def register(implementation: Function) -> Function:
        for function in functions:
            IMPLEMENTATIONS[function] = _Adapter(implementation, function, views)
        if creates:
            CREATORS.update(functions)
        if method:
            METHODS[method] = IMPLEMENTATIONS[functions[0]]
        return implementation

    return register


def array_method(name: str, *, views: bool = False) -> Callable[[Function], Function]:
    """Register an `ndarray` method whose arguments differ from any function's."""

    def register(implementation: Function) -> Function:
        METHODS[name] = _Adapter(implementation, getattr(np.ndarray, name), views)
        return implementation

    return register


def array_property(name: str) -> Callable[[Function], Function]:
    """Register an `ndarray` property."""

    def register(implementation: Function) -> Function:
        PROPERTIES[name] = implementation
        return implementation

    return register


def lookup(function: object) -> Rule | None:
    """Return the implementation of a NumPy callable, if it has one."""
    try:
        return IMPLEMENTATIONS.get(function)
    except TypeError:  # An unhashable callable is not NumPy's.
        return None


def is_creator(function: object) -> bool:
    """Whether a function must be traced even when all its arguments are plain scalars."""
    return lookup(function) is not None and function in CREATORS


def supported() -> list[str]:
    """Return the dotted names of all that is implemented, aliases included."""
    names = [f"numpy.ndarray.{name}" for name in (*METHODS, *PROPERTIES) if not name.startswith("_")]
    for module in (np, np.linalg, np.lib.stride_tricks):
        for name, function in vars(module).items():
            if not name.startswith("_") and lookup(function):
                names.append(f"{module.__name__}.{name}")
    names += [name_of(function) for function in IMPLEMENTATIONS if _ufunc_of(function)]
    return sorted(names)


def name_of(function: object) -> str:
    """Return the dotted name of a NumPy callable, for messages."""
    if ufunc := _ufunc_of(function):
        return f"{name_of(ufunc)}.{getattr(function, '__name__', '')}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    module = getattr(function, "__module__", None)
    if module is None and isinstance(function, np.ufunc):  # Only NumPy's own may say where they are from.
        homes = (home for home in _UFUNC_HOMES if getattr(sys.modules.get(home), name, None) is function)
        return ".".join([*itertools.islice(homes, 1), name])
    return f"{module or 'numpy'}.{name}"


def _ufunc_of(function: object) -> np.ufunc | None:
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, np.ufunc) else None


class _Adapter:
    """Calls an implementation with the arguments that the user gave to NumPy."""

    def __init__(self, implementation: Rule, function: Rule, views: bool) -> None:
        self.implementation = implementation
        self.function = function
        self.views = views

    @functools.cached_property
    def ours(self) -> inspect.Signature:
        return inspect.signature(self.implementation)

    @functools.cached_property
    def theirs(self) -> inspect.Signature | None:
        """NumPy's signature. Before NumPy 2.4, functions written in C have none."""
        try:
            return inspect.signature(self.function)
        except (TypeError, ValueError):
            return None

    @functools.cached_property
    def plain_counts(self) -> range:
        """The numbers of positional arguments that mean the same to NumPy and to the implementation."""
        names, their_names = _positional_names(self.ours), _positional_names(self.theirs)
        kinds = [parameter.kind for parameter in self.ours.parameters.values()]
        required = sum(self.ours.parameters[name].default is _Parameter.empty for name in names)
        if _Parameter.VAR_POSITIONAL in kinds:
            return range(required, sys.maxsize)
        agreed = max(required, kinds.count(_Parameter.POSITIONAL_ONLY))
        while agreed < len(names) and (
            not their_names or their_names[agreed : agreed + 1] == [names[agreed]]
        ):
            agreed += 1
        return range(required, agreed + 1)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        out = None
        if kwargs or len(args) not in self.plain_counts:
            args, kwargs, out = self._translate(args, kwargs)
        started = current().clock
        result = self.implementation(*args, **kwargs)
        if out is not None:
            return self._write_out(result, as_output(out))
        result = result if self.views else _unshared(result, started)
        if self.function.__name__ not in _KEEPING_OWNERS:
            _forget_owners(result, started)
        return result

    def _translate(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, object]:
        """Return the implementation's arguments and `out`, or raise for what it cannot take."""
        theirs, ours = self.theirs, self.ours.parameters
        if theirs is not None:
            try:
                theirs.bind(*args, **kwargs)
            except TypeError as error:
                # Some of NumPy's signatures are stricter than the functions that they describe.
                if not self._fits(args, kwargs):
                    raise TypeError(f"{self.function.__name__}() {error}") from None
            plain, names = self.plain_counts[-1], _positional_names(theirs)
            if plain < len(args) <= len(names):
                kwargs = dict(zip(names[plain:], args[plain:], strict=False)) | kwargs
                args = args[:plain]

        out = None if "out" in ours else kwargs.pop("out", None)
        if out is not None and self.function in (np.concatenate, np.stack):
            if kwargs.get("dtype") is not None:
                raise TypeError(
                    f"{self.function.__name__}() only takes `out` or `dtype`, but both were given."
                )
            kwargs["dtype"] = as_output(out).dtype
        takes_any = any(p.kind is p.VAR_KEYWORD for p in ours.values())
        for name, value in list(kwargs.items()):
            if value is _NO_VALUE or (name not in ours and self._is_default(name, value)):
                del kwargs[name]
            elif name not in ours and not takes_any:
                raise unsupported(f"the argument `{name}` of `{name_of(self.function)}`")
        if not self._fits(args, kwargs):
            raise unsupported(f"this way of calling `{name_of(self.function)}`")
        return args, kwargs, out

    def _fits(self, args: Args, kwargs: Kwargs) -> bool:
        try:
            self.ours.bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    def _is_default(self, name: str, value: object) -> bool:
        if name == "like" and isinstance(operands.lift(value), Tensor):
            return True
        if name in ("device", "like"):
            return value is None or (type(value) is str and value == "cpu")
        parameter = self.theirs.parameters.get(name) if self.theirs else None
        default = parameter.default if parameter else _Parameter.empty
        return value is default or (
            type(value) is type(default) and type(value) in (str, int) and value == default
        )

    def _write_out(self, result: object, out: Tensor) -> Tensor:
        if isinstance(result, Tensor) and self.function.__name__ in _PICKING:
            check_casting(out.dtype, result.dtype, "safe")  # NumPy works in a converted copy of `out`.
            result = cast(result, out.dtype)
        if not isinstance(result, Tensor) or result.dtype != out.dtype:
            # Each function has rules of its own for the precision in which it then computes.
            raise unsupported(
                f"an `out` whose dtype is not that of the result of `{name_of(self.function)}`",
                "Assign the result instead: `out[...] = result`.",
            )
        message = "output array has shape {}, but the result has shape {}"
        operands.check(out.ndim == result.ndim, ValueError, message, out.shape, result.shape)
        for sizes in zip(out.shape, result.shape, strict=False):
            operands.check(same_size(*sizes), ValueError, message, out.shape, result.shape)
        out.write("update", (result.value,))
        return out


def as_output(out: object) -> Tensor:
    """Return the array that an `out=` argument names."""
    out = operands.lift(out)
    if not isinstance(out, Tensor) or not out.is_array:
        raise TypeError("return arrays must be of ArrayType")
    return out


def check_casting(source: DType, target: DType, casting: str) -> None:
    """Raise NumPy's `TypeError` unless the rule allows the cast."""
    if source != target and not ask_numpy(np.can_cast, source, target, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} according to the rule '{casting}'"
        )


def _positional_names(signature: inspect.Signature | None) -> list[str]:
    parameters = signature.parameters.values() if signature else ()
    return [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]


def _unshared(result: object, started: int) -> object:
    if isinstance(result, Tensor):
        return result if result.is_new_since(started) else copied(result)
    if not isinstance(result, (tuple, list)):
        return result
    items = [_unshared(item, started) for item in result]
    return result._make(items) if hasattr(result, "_make") else type(result)(items)


def _forget_owners(result: object, started: int) -> None:
    if isinstance(result, (tuple, list)):
        for item in result:
            _forget_owners(item, started)
    elif isinstance(result, Tensor) and result.storage and result.storage.born > started:
        result.storage.owner = None
