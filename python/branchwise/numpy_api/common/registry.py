"""The table from NumPy's callables to their implementations, and what all of those have in common.

An implementation takes NumPy's parameters, under NumPy's names, and leaves out those that it does not
support. The decorators return it unchanged, so that other implementations can call it directly.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from branchwise.base.dtypes import DType
from branchwise.core import operands
from branchwise.core.context import current
from branchwise.core.tensor import METHODS, PROPERTIES, Tensor
from branchwise.numpy_api.common.convert import ask_numpy, copied, same_size, unsupported

Function = TypeVar("Function", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
CREATORS: set[Any] = set()


_UFUNC_HOMES = ("numpy", "scipy.special")
_NO_VALUE = np._NoValue
_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


def implements(
    *functions: Any, method: str | None = None, views: bool = False, creates: bool = False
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


def lookup(function: Any) -> Callable[..., Any] | None:
    """Return the implementation of a NumPy callable, if it has one."""
    try:
        return IMPLEMENTATIONS.get(function)
    except TypeError:  # An unhashable callable is not NumPy's.
        return None


def is_creator(function: Any) -> bool:
    """Whether a function must be traced even when all its arguments are plain scalars."""
    return lookup(function) is not None and function in CREATORS


def supported() -> list[str]:
    """Return the dotted names of all that is implemented, aliases included."""
    names = [f"numpy.ndarray.{name}" for name in (*METHODS, *PROPERTIES) if not name.startswith("_")]
    for module in (np, np.linalg):
        for name, function in vars(module).items():
            if not name.startswith("_") and lookup(function):
                names.append(f"{module.__name__}.{name}")
    names += [name_of(function) for function in IMPLEMENTATIONS if _ufunc_of(function)]
    return sorted(names)


def name_of(function: Any) -> str:
    """Return the dotted name of a NumPy callable, for messages."""
    if ufunc := _ufunc_of(function):
        return f"{name_of(ufunc)}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    module = getattr(function, "__module__", None)
    if module is None and isinstance(function, np.ufunc):  # Only NumPy's own may say where they are from.
        homes = (home for home in _UFUNC_HOMES if getattr(sys.modules.get(home), name, None) is function)
        return ".".join([*itertools.islice(homes, 1), name])
    return f"{module or 'numpy'}.{name}"


def _ufunc_of(function: Any) -> np.ufunc | None:
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, np.ufunc) else None


class _Adapter:
    """Calls an implementation with the arguments that the user gave to NumPy."""

    def __init__(self, implementation: Callable[..., Any], function: Any, views: bool) -> None:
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
    def their_names(self) -> list[str]:
        return _positional_names(self.function)

    @functools.cached_property
    def plain_counts(self) -> range:
        """The numbers of positional arguments that mean the same to NumPy and to the implementation."""
        code, names = self.implementation.__code__, _positional_names(self.implementation)
        required = len(names) - len(self.implementation.__defaults__ or ())
        if code.co_flags & inspect.CO_VARARGS:
            return range(required, sys.maxsize)
        their_names = self.their_names
        agreed = max(required, code.co_posonlyargcount)
        while agreed < len(names) and (
            not their_names or their_names[agreed : agreed + 1] == [names[agreed]]
        ):
            agreed += 1
        return range(required, agreed + 1)

    @functools.cached_property
    def keyword_positions(self) -> dict[str, int]:
        """For each keyword of the implementation, how many positional arguments may come with it."""
        code = self.implementation.__code__
        return {
            code.co_varnames[position]: position if position < code.co_argcount else sys.maxsize
            for position in range(code.co_posonlyargcount, code.co_argcount + code.co_kwonlyargcount)
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        out = None
        if not self._is_plain(args, kwargs):
            args, kwargs, out = self._translate(args, kwargs)
        started = current().clock
        result = self.implementation(*args, **kwargs)
        if out is not None:
            return self._write_out(result, as_output(out))
        return result if self.views else _unshared(result, started)

    def _is_plain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether the implementation can take a call as it is."""
        if len(args) not in self.plain_counts:
            return False
        for name, value in kwargs.items():
            if self.keyword_positions.get(name, -1) < len(args) or value is _NO_VALUE:
                return False
        return True

    def _translate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Return the implementation's arguments and `out`, or raise for what it cannot take."""
        theirs, ours = self.theirs, self.ours.parameters
        if theirs is not None:
            try:
                theirs.bind(*args, **kwargs)
            except TypeError as error:
                # Some of NumPy's signatures are stricter than the functions that they describe.
                if not self._fits(args, kwargs):
                    raise TypeError(f"{self.function.__name__}() {error}") from None
            plain, names = self.plain_counts[-1], self.their_names
            if plain < len(args) <= len(names):
                args, kwargs = (
                    args[:plain],
                    {**dict(zip(names[plain:], args[plain:], strict=False)), **kwargs},
                )

        out = None if "out" in ours else kwargs.pop("out", None)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in ours.values())
        for name, value in list(kwargs.items()):
            if value is _NO_VALUE or (name not in ours and self._is_default(name, value)):
                del kwargs[name]
            elif name not in ours and not takes_any:
                raise unsupported(f"the argument `{name}` of `{name_of(self.function)}`")
        if not self._fits(args, kwargs):
            raise unsupported(f"this way of calling `{name_of(self.function)}`")
        return args, kwargs, out

    def _fits(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            self.ours.bind(*args, **kwargs)
        except TypeError:
            return False
        return True

    def _is_default(self, name: str, value: Any) -> bool:
        if name in ("device", "like"):
            return value is None or (type(value) is str and value == "cpu")
        parameter = self.theirs.parameters.get(name) if self.theirs else None
        default = parameter.default if parameter else _Parameter.empty
        return value is default or (
            type(value) is type(default) and type(value) in (str, int) and value == default
        )

    def _write_out(self, result: Any, out: Tensor) -> Tensor:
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


def as_output(out: Any) -> Tensor:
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


def _positional_names(function: Any) -> list[str]:
    """Return the names of a callable's positional parameters, or none if it does not tell.

    Every first call of a NumPy function asks. `inspect.signature` is slow, and the first signature that
    it reads from a compiled function costs 7 ms, so it is the last resort.
    """
    function = inspect.unwrap(function, stop=lambda wrapper: hasattr(wrapper, "__signature__"))
    if hasattr(function, "__signature__"):
        parameters = inspect.signature(function).parameters.values()
        return [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
    if isinstance(function, FunctionType):
        return list(function.__code__.co_varnames[: function.__code__.co_argcount])
    text = getattr(function, "__text_signature__", None) or "()"
    try:
        definition: Any = ast.parse(f"def f{text.replace('$', '')}: pass").body[0]
    except SyntaxError:
        return []
    names = [parameter.arg for parameter in (*definition.args.posonlyargs, *definition.args.args)]
    is_bound = "$" in text and getattr(function, "__self__", None) is not None
    return names[1:] if is_bound else names


def _unshared(result: Any, started: int) -> Any:
    if isinstance(result, Tensor):
        return result if result.is_new_since(started) else copied(result)
    if not isinstance(result, (tuple, list)):
        return result
    items = [_unshared(item, started) for item in result]
    return result._make(items) if hasattr(result, "_make") else type(result)(items)
