"""NumPy's rules for when an operand that is no array takes an operation over from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from branchwise.core import context, structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import refuse
from branchwise.core.symbolic import ABSENT, Choice, Symbolic, alternatives
from branchwise.numpy_api.common.registry import name_of
from branchwise.polyfills.matrices import Matrix
from branchwise.trace.objects import lookups
from branchwise.trace.state import array_likes
from branchwise.trace.state.array_likes import Foreign
from branchwise.trace.state.tracer import Tracer

# These give a plain array of any object.
_CONSTRUCTORS = frozenset("array asarray ascontiguousarray asfortranarray asarray_chkfinite".split())
# These convert their arguments before all else, but for `__array_function__` and subclasses of `ndarray`.
CONVERTING = frozenset(
    "allclose append argwhere array_equal asanyarray atleast_1d atleast_2d average bincount broadcast_to "
    "column_stack concatenate convolve copy copyto corrcoef correlate count_nonzero cov cross diff digitize "
    "dot einsum empty_like flatnonzero full full_like histogram hstack inner interp isin median norm "
    "ones_like outer pad percentile quantile ravel roll sort stack tensordot tile trace unique vdot vstack "
    "where zeros_like".split()
)
# Many functions leave the work to the argument's method of the same name, and these to others.
_DELEGATES = {
    "amax": ("max",),
    "amin": ("min",),
    "around": ("round",),
    "flip": ("ndim",),
    "moveaxis": ("transpose",),
    "rollaxis": ("transpose",),
    "split": ("swapaxes",),
    "array_split": ("swapaxes",),
    "result_type": ("dtype",),
    "iscomplexobj": ("dtype",),
    "isrealobj": ("dtype",),
}
_HOOKS = ("__array__", "__array_ufunc__", "__array_function__")
_MAX_DEPTH = 8


def real_of(value: object) -> object:
    return value.real if type(value) is Foreign else value


def takes_part(value: object) -> bool:
    """Whether NumPy would ask this operand how to treat it."""
    kind = type(value)
    if type(value) is Foreign:
        return True
    if isinstance(value, (Symbolic, np.ndarray, np.generic)) or not structures.is_python_class(kind):
        return False
    is_ours = kind.__module__.startswith("branchwise") and kind is not Matrix
    return any(hasattr(kind, hook) for hook in _HOOKS) and not is_ours


def defers_to(trace: Tracer, other: object, *, in_place: bool = False) -> bool:
    """Whether an array's operator steps aside for the reflected one of `other`."""
    real = real_of(other)
    if isinstance(real, np.ndarray) or (type(real) is Matrix and not in_place):
        return True
    hook = lookups.class_attribute(trace, type(real), "__array_ufunc__")
    if hook is not ABSENT:
        return hook is None and not in_place
    if not structures.may_have(real, "__array_priority__"):
        return False
    return bool(trace.get_attribute(other, "__array_priority__") > 0)


def _participants(trace: Tracer, values: Sequence[object], depth: int = 0) -> Iterator[tuple[object, int]]:
    for value in values:
        if takes_part(value):
            yield value, depth
        elif type(value) is Choice:
            yield from _participants(trace, alternatives(value), depth)
        elif isinstance(value, (list, tuple)) and depth < _MAX_DEPTH:
            if structures.is_python_class(type(value)) and not structures.is_namedtuple(value):
                yield value, depth  # NumPy may call its methods.
            items = trace.outside.contents(value)
            if not set(map(type, items)) <= structures.ATOMS:
                yield from _participants(trace, items, depth + 1)


def _ufunc_and_method(function: Any) -> tuple[np.ufunc | None, str]:
    if isinstance(function, np.ufunc):
        return function, "__call__"
    owner = getattr(function, "__self__", None)
    return (owner, function.__name__) if isinstance(owner, np.ufunc) else (None, "")


def _hook_of(function: Any, real: Any, depth: int, kwargs: Kwargs) -> str | None:
    """Name the attribute by which an argument changes what a function does."""
    name, kind = function.__name__, type(real)
    if isinstance(function, type) or name in ("from_dlpack", "isscalar"):
        return None
    if isinstance(real, np.ndarray):
        is_dropped = name in _CONSTRUCTORS and not kwargs.get("subok")
        return None if is_dropped else "__array_finalize__"
    if kind is Matrix and not depth and (name == "asanyarray" or kwargs.get("subok")):
        return "__array_finalize__"
    if name in _CONSTRUCTORS or name == "asanyarray":
        return "__array_function__" if kwargs.get("like") is not None else None
    if _ufunc_and_method(function)[0]:
        is_output = depth == 1 and "out" in kwargs
        hooks = ["__array_ufunc__", "__array_wrap__"] if not depth or is_output else []
    elif depth or name in CONVERTING:
        hooks = ["__array_function__"]
    else:
        hooks = ["__array_function__", "__array_ufunc__", "__array_wrap__"]
        methods = _DELEGATES.get(name, (name,))
        hooks += [method for method in methods if structures.may_have(real, method)][:1]
    return next((hook for hook in hooks if hasattr(kind, hook) or not hook.startswith("__")), None)


def is_overridden(trace: Tracer, args: Args, kwargs: Kwargs) -> bool:
    """Whether an argument has an `__array_function__`."""
    found = _participants(trace, (*args, *kwargs.values()))
    return any(hasattr(type(real_of(value)), "__array_function__") for value, _ in found)


def dispatch(trace: Tracer, function: object, args: Args, kwargs: Kwargs) -> object:
    """Return what an argument answers for a NumPy function, or `NotImplemented` if that is left to NumPy."""
    takers = [
        (value, hook)
        for value, depth in _participants(trace, (*args, *kwargs.values()))
        if (hook := _hook_of(function, real_of(value), depth, kwargs))
    ]
    if not takers:
        return NotImplemented
    use = f"`{name_of(function)}`"
    first, hook = takers[0]
    if type(first) is Foreign and function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
        return first.fact(function.__name__)
    for value, _ in takers:
        if type(value) is Foreign:
            raise value.refusal(use)

    kind = type(first)
    ufunc, method = _ufunc_and_method(function)
    is_alone = all(type(value) is kind for value, _ in takers) and (
        kind is Matrix or array_likes.is_traceable(kind)
    )
    if ufunc and hook == "__array_ufunc__" and is_alone:
        if lookups.class_attribute(trace, kind, hook) is None:
            raise TypeError(f"operand '{kind.__name__}' does not support ufuncs (__array_ufunc__=None)")
        inputs = {"__call__": ufunc.nin, "outer": 2}.get(method, 1)
        if len(args) == inputs and "out" not in kwargs:
            return _answer(trace, first, hook, use, (ufunc, method, *args), kwargs)
    elif (
        hook == "__array_function__"
        and is_alone
        and (kind is Matrix or _asks_only(function, first, args, kwargs))
    ):
        details = (function, (kind,), args, context.own(trace, dict(kwargs)))
        return _answer(trace, first, hook, use, details, {})
    raise array_likes.own_meaning(first, trace.outside.name_of(first), use)


def _asks_only(function: object, taker: object, args: Args, kwargs: Kwargs) -> bool:
    """Whether it is certain whom a function asks. Each has its own rule, but all ask their first argument."""
    if type(function) is not type(np.sum) or not args or args[0] is not taker:
        return False
    others = (*args[1:], *kwargs.values())
    return all(type(value) in structures.ATOMS or type(value) is type(taker) for value in others)


def _answer(trace: Tracer, taker: object, hook: str, use: str, args: Args, kwargs: Kwargs) -> object:
    result = trace.call(lookups.special_method(trace, taker, hook), args, kwargs)
    if result is NotImplemented:
        raise refuse(
            f"`{type(taker).__name__}.{hook}` declines {use}.", "Convert the object with `np.asarray` first."
        )
    return result
