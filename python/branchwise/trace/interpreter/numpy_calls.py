"""Calls of NumPy's functions: prepares their arguments for `branchwise.numpy_api`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np
from numpy._core import _methods

from branchwise import numpy_api
from branchwise.base.errors import TraceError
from branchwise.core import context, operands, schemas, sites, tensor
from branchwise.core.arguments import Args, Kwargs, call_flat, unflatten
from branchwise.core.numbers import Number
from branchwise.core.schemas import Mode, Run, is_ragged
from branchwise.core.storage import Packing
from branchwise.core.structures import ATOMS
from branchwise.core.tensor import Tensor
from branchwise.numpy_api import structured
from branchwise.numpy_api.common.convert import as_axis, ask_numpy, unsupported
from branchwise.numpy_api.common.registry import name_of
from branchwise.polyfills import iterables, lists, matrices, polyfill_of, ufuncs
from branchwise.trace.flow import branches, retyped
from branchwise.trace.interpreter import gaps, operators
from branchwise.trace.objects import (
    array_attributes,
    array_protocols,
    constructors,
    float_errors,
    iteration,
    iterators,
    lookups,
    mixed_lists,
    sequences,
)
from branchwise.trace.state import float_modes, object_arrays, purity
from branchwise.trace.state.array_likes import Foreign, Strings, holds_strings
from branchwise.trace.state.tracer import Tracer

_DISPATCHER = type(np.sum)  # What asks the arguments for their `__array_function__`.
_PYTHON_METHODS = {
    **{name: getattr(_methods, f"_{name}") for name in "all any mean prod std sum var".split()},
    **{name: getattr(_methods, f"_a{name}") for name in ("max", "min")},
}
_FLAT_IS_NOT_COPIED = np.array(np.zeros(1).flat).base is not None  # Its `__array__` ignores the request.
_SIMPLE = ATOMS | {Tensor, Number}
_JOINS = (np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack)


def call(
    trace: Tracer, function: Any, implementation: Callable[..., object], args: Args, kwargs: Kwargs
) -> Any:
    """Call a function's implementation, or a tensor's method if `function` is `None`."""
    values = (*args, *kwargs.values())
    kinds = set(map(type, values))
    if any(map(retyped.is_mixed, values)):
        result = _on_mixed_scalars(trace, function, implementation, args, kwargs)
        if result is not NotImplemented:
            return result
    is_eager = function is not None and Tensor not in kinds and all(map(_is_plain_scalar, values))
    if is_eager and numpy_api.lookup(function) and not numpy_api.is_creator(function):
        result = float_modes.under(trace.float_modes.raising(), function, *args, **kwargs)
        if not isinstance(result, (np.ndarray, tuple, list)):
            return result
    if _has_open_rank(trace, function, values):
        return _squeezed(trace, values[0])
    if function is not None and (holds_strings(values) or _makes_strings(trace, function, args)):
        return trace.call(Strings.apply, (function, *args), kwargs)
    if (answer := object_arrays.call(trace, function, args, kwargs)) is not NotImplemented:
        return answer
    if kinds <= _SIMPLE:
        apply = partial(_apply, trace, function, implementation, kwargs)
        return _or_in_python(trace, function, implementation, lambda *given: apply(given), kwargs, *values)
    if function is np.polyval and np.poly1d in kinds:
        return trace.call(source_of(function), args, kwargs)

    def run(*options: object) -> object:
        if function is np.asanyarray and len(options) == 1 and type(options[0]) is matrices.Matrix:
            return options[0]
        answer = _left_to_an_argument(trace, function, implementation, *unflatten(kwargs, options))
        if answer is not NotImplemented:
            return answer
        if function is np.from_dlpack and options and type(options[0]) is Foreign:
            options = (options[0].converted("__dlpack__"), *options[1:])
        if function is np.array and _FLAT_IS_NOT_COPIED and args and _is_flat_iterator(options[0]):
            given, named = unflatten(kwargs, options)
            array = operators.for_numpy(trace, given[0])
            return call(trace, function, implementation, (array, *given[1:]), {**named, "copy": None})
        if function is np.indices and args and hasattr(type(options[0]), "__next__"):
            options = (tuple(iteration.fixed_items(trace, options[0], "`np.indices`")), *options[1:])
        if function in _JOINS and args and isinstance(options[0], (list, tuple)):
            slots = tuple(sequences.slots_of(trace, options[0]))
            if is_ragged(slots):
                return _join_ragged(trace, function, slots, *unflatten(kwargs, options[1:]))
        is_conversion = function in (np.array, np.asarray) and kwargs.keys() <= {"dtype"}
        if is_conversion and len(options) == 2 and _is_table(trace, *options):
            return trace.call(iterables.structured_array, options, {})
        if _has_open_rank(trace, function, options):
            return call(trace, function, implementation, *unflatten(kwargs, options))
        _refuse_two_numbers(trace, options)
        ready = [operators.for_numpy(trace, option) for option in options]
        try:
            return _apply(trace, function, implementation, kwargs, ready)
        except TraceError as refusal:
            is_absent = any(now is None and was is not None for now, was in zip(options, values, strict=True))
            if not is_absent or trace.refusal is not refusal:
                raise
        trace.refusal = None
        return _fail_on_none(trace, function, kwargs, ready)

    def with_lists(*options: object) -> object:
        if lists.List in map(type, options):
            options = tuple(
                constructors.make_list(trace, each) if type(each) is lists.List else each for each in options
            )
        if any(map(retyped.is_retyped, options)):
            return call(trace, function, implementation, *unflatten(kwargs, options))
        return mixed_lists.split_all(
            trace, options, partial(_or_in_python, trace, function, implementation, run, kwargs)
        )

    return branches.split_all(trace, values, with_lists, Mode.LOOSE)


def _is_table(trace: Tracer, rows: object, dtype: object) -> bool:
    """Whether this is a list of run-time length, whose tuples are to be records and not rows of numbers."""
    if not isinstance(rows, list) or not is_ragged(sequences.slots_of(trace, rows)):
        return False
    return structured.functions.as_dtype(operators.for_numpy(trace, dtype)) is not None


def _makes_strings(trace: Tracer, function: object, args: Args) -> bool:
    if function not in (np.array, np.asarray) or not args or type(args[0]) not in (list, tuple):
        return False
    items = trace.outside.contents(args[0])
    return bool(items) and all(isinstance(item, str) for item in items)


def _has_open_rank(trace: Tracer, function: object, values: Sequence[object]) -> bool:
    """Whether this is a library's `squeeze` of all axes, some of whose sizes only a run knows."""
    if function is not np.squeeze or not values or any(value is not None for value in values[1:]):
        return False
    return type(values[0]) is Tensor and min(values[0].dims, default=0) < 0 and sites.in_library(trace.site)


def _squeezed(trace: Tracer, array: Any, axis: int = 0) -> object:
    """Squeeze the axes from this one on, with a branch for each rank that this may give."""
    if axis == array.ndim:
        return array
    return branches.cond(
        trace,
        trace.truth(array.shape[axis] == 1),
        lambda: _squeezed(trace, np.squeeze(array, axis), axis),
        lambda: _squeezed(trace, array, axis + 1),
        Mode.LOOSE,
    )


def call_method(trace: Tracer, method: array_attributes.TensorMethod, args: Args, kwargs: Kwargs) -> object:
    values = (*args, *kwargs.values())
    if method.name == "squeeze" and _has_open_rank(trace, np.squeeze, (method.tensor, *values)):
        return _squeezed(trace, method.tensor)
    if method.name == "view" and len(values) == 1 and values[0] is np.matrix and method.tensor.is_array:
        return trace.call(matrices.Matrix, (method.tensor[...],), {})
    return call(trace, None, method, args, kwargs)


def _is_flat_iterator(value: object) -> bool:
    return getattr(type(value), "real_type", None) is np.flatiter


def source_of(function: object) -> FunctionType | None:
    """Return the Python behind a function of NumPy's, if that is of the kind that can be converted."""
    source = function.__wrapped__ if type(function) is _DISPATCHER else function  # type: ignore[attr-defined]
    return source if type(source) is FunctionType and purity.is_numpy_source(source) else None


def _or_in_python(
    trace: Tracer,
    function: object,
    implementation: object,
    by_rule: Callable[..., object],
    keywords: Kwargs,
    /,
    *values: object,
) -> object:
    """Return `by_rule(*values)`. What the rule refuses is left to a polyfill, or to NumPy's own Python."""
    site, earlier = trace.site, trace.refusal
    try:
        return by_rule(*values)
    except TraceError as refusal:
        in_python, leading = _python_version(function, implementation, unflatten(keywords, values)[1])
        if in_python is None or trace.refusal is not refusal or type(refusal) is not TraceError:
            raise
        is_structured = any(type(value) is Tensor and value.is_structured for value in values)
        has_own_meaning = any(map(array_protocols.takes_part, values))
        if is_structured or has_own_meaning or trace.is_for_a_try(refusal):
            raise
        first = refusal
    trace.refusal = earlier
    args, kwargs = unflatten(keywords, values)
    try:
        return trace.call(in_python, (*leading, *args), kwargs)
    except TraceError as second:
        if trace.is_for_a_try(second):
            raise
        problems = [str(error).partition("\n")[0].partition(": ")[2] for error in (first, second)]
        if problems[0] != problems[1]:
            first = TraceError(f"{first}\nTracing it step by step fails too: {problems[1]}")
    trace.refusal, trace.site = first, site
    raise first


def _python_version(function: Any, implementation: object, kwargs: Kwargs) -> tuple[object, Args]:
    """Return what can stand for a rule, and the arguments that it takes before those of the call."""
    if type(implementation) is array_attributes.TensorMethod:
        name = implementation.name
        return polyfill_of(f"ndarray.{name}") or _PYTHON_METHODS.get(name), (implementation.tensor,)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return polyfill_of(f"ufunc.{function.__name__}"), (owner,)
    if isinstance(function, np.ufunc):
        is_rare = kwargs.get("out") is ... or not ufuncs.RARE_OPTIONS.isdisjoint(kwargs)
        return ufuncs.call if is_rare else None, (function,)
    source = source_of(function)
    return polyfill_of(name_of(function)) or (None if source is function else source), ()


def _refuse_two_numbers(trace: Tracer, values: Sequence[object]) -> None:
    """NumPy asks an object for its `__float__` or its `__index__` by the dtype, and a rule gets only one."""
    for value in () if ATOMS.issuperset(map(type, values)) else values:
        if type(value) in (list, tuple):
            _refuse_two_numbers(trace, trace.outside.contents(value))
        elif (
            hasattr(type(value), "__float__")
            and not hasattr(type(value), "__array__")  # NumPy asks for that first, as of a `Variable`.
            and type(value) is not Foreign
            and all(lookups.python_method(trace, value, name) for name in ("__index__", "__float__"))
        ):
            are_equal = trace.compare(
                "eq", operators.as_integer(trace, value), trace.call(float, (value,), {})
            )
            message = (
                "{}: this object's `__index__` and `__float__` differ. Call `int` or `float` on it first."
            )
            operands.check(are_equal, TraceError, message, sites.label(trace.site))


def _on_mixed_scalars(
    trace: Tracer, function: Any, implementation: Callable[..., object], args: Args, kwargs: Kwargs
) -> object:
    """Call a function on scalars whose type depends on the run, or return `NotImplemented` to split them."""

    def again(*values: object) -> object:
        return call(trace, function, implementation, *unflatten(kwargs, values))

    values = (*args, *kwargs.values())
    promotes = isinstance(function, np.ufunc) or function is np.clip or function is np.where
    if promotes and not kwargs:
        mask = args[:1] if function is np.where else ()
        rule = partial(np.where, True) if mask else function
        if retyped.needs_care(args[len(mask) :]):
            return retyped.apply(trace, rule, args[len(mask) :], partial(again, *map(retyped.plain, mask)))
    if not any(map(retyped.is_retyped, values)):
        return NotImplemented

    def prepared(value: object) -> object:
        if not retyped.is_retyped(value):
            return value
        matters = promotes or any(original.dtype != value.dtype for _, original in value.originals)
        return retyped.revealed(trace, value) if matters else retyped.plain(value)

    return branches.split_all(trace, list(map(prepared, values)), again, Mode.WIDENING)


def _apply(
    trace: Tracer,
    function: Any,
    implementation: Callable[..., object],
    keywords: Kwargs,
    values: Sequence[object],
) -> object:
    try:
        rule = partial(_run_rule, trace, implementation, keywords, values)
        if not float_errors.may_raise(trace):
            return _settled(trace, rule())
        real, args, kwargs = function, *unflatten(keywords, values)
        if type(implementation) is array_attributes.TensorMethod:
            args = (implementation.tensor, *args)
            real = getattr(type(iterators.example_of(args[0])), implementation.name)
        return _settled(trace, float_errors.watched(trace, real, args, kwargs, rule))
    except gaps.DOUBTED as error:
        if function is not None:
            real = partial(_call_function, function, keywords)
            gaps.verify(trace, error, f"`{name_of(function)}`", real, values)
        elif type(implementation) is array_attributes.TensorMethod:
            real = partial(_call_method, implementation.name, keywords)
            gaps.verify(trace, error, f"`.{implementation.name}`", real, (implementation.tensor, *values))
        raise


def _run_rule(
    trace: Tracer, implementation: Callable[..., object], keywords: Kwargs, values: Sequence[object]
) -> object:
    """Call an implementation. An array that is given a dtype keeps its `metadata`, which rules do not see."""
    result = call_flat(implementation, keywords, values)
    dtype = next((each for each in values if isinstance(each, np.dtype) and each.metadata is not None), None)
    if dtype is None or type(result) is not Tensor or not result.is_array or result.dtype != dtype:
        return result
    if any(result is each for each in (*values, getattr(implementation, "tensor", None))):
        result = result[...]
    trace.annotated[id(result)] = (result, dtype)
    return result


def _call_function(function: Callable[..., object], keywords: Kwargs, *values: object) -> object:
    return call_flat(function, keywords, values)


def _call_method(name: str, keywords: Kwargs, array: object, *values: object) -> object:
    return call_flat(getattr(array, name), keywords, values)


def _left_to_an_argument(
    trace: Tracer, function: object, implementation: Callable[..., object], args: Args, kwargs: Kwargs
) -> object:
    if function is not None:
        return array_protocols.dispatch(trace, function, args, kwargs)
    # The method calls a ufunc.
    if type(implementation) is array_attributes.TensorMethod and implementation.name == "clip":
        return array_protocols.dispatch(trace, np.clip, (implementation.tensor, *args), kwargs)
    return NotImplemented


def _fail_on_none(trace: Tracer, function: Any, kwargs: Kwargs, values: list[object]) -> NoReturn:
    """End the side on which a branch left `None` for an array. The program may never take it."""
    if function is not None and set(map(type, values)) <= _SIMPLE:
        with contextlib.suppress(ValueError, IndexError):  # These might be the examples' fault.
            examples, named = unflatten(kwargs, list(map(iterators.example_of, values)))
            ask_numpy(function, *examples, **named)
    message = (
        f"{sites.label(trace.site)}: a branch left `None` in an argument of this call, "
        f"which is not supported.{sites.quote(trace.site)}\nTest it with `is not None` first."
    )
    operands.refuse_if_reached(message)


def _is_plain_scalar(value: object) -> bool:
    return isinstance(value, (np.generic, np.dtype, type)) or (
        type(value) in ATOMS and type(value) is not range
    )


def _settled(trace: Tracer, result: object) -> object:
    """Settle the scalars of a result, and adopt its lists."""
    if type(result) is Tensor:
        return tensor.settled(result)
    if type(result) is list:
        return context.own(trace, [_settled(trace, item) for item in result])
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [_settled(trace, item) for item in result])
    return result


def _join_ragged(
    trace: Tracer, function: Any, slots: tuple[object, ...], args: Args, kwargs: Kwargs
) -> object:
    """Stack or concatenate a sequence whose length is known only at run time."""
    if Run not in set(map(type, slots)) and len(slots) <= 4:

        def join(items: list[object]) -> object:
            return call(trace, function, numpy_api.lookup(function), (tuple(items), *args), kwargs)  # type: ignore[arg-type]

        return sequences.with_definite_items(trace, slots, join, f"`np.{function.__name__}`")
    axis: Any = args[0] if args else kwargs.get("axis", 0)
    if len(args) > 1 or set(kwargs) - {"axis"} or axis is None:
        raise unsupported(f"this form of `np.{function.__name__}` on a list of run-time length")
    if function is np.stack:
        stack: Any = sequences.stacked(trace, slots, allow_empty=False)
        return np.moveaxis(stack, 0, axis)

    run = sequences.run_of_arrays(trace, slots)
    rank = len(run.schema.dims) if type(run.schema) is schemas.Array else 0
    packing = run.schema.packing if type(run.schema) is schemas.Array else None

    def joined(op: str, attribute: int) -> Tensor:
        value = trace.emit(op, run.lists[:1], (attribute,))
        return Tensor.of_bytes(value, Packing(packing.dtype)) if packing else Tensor.array(value)

    if rank < (1 if function in (np.concatenate, np.hstack) else 2):
        if function is np.concatenate and run.schema is not None:
            raise ValueError("zero-dimensional arrays cannot be concatenated")
        is_boxed = type(run.schema) is schemas.Array and not rank and not packing
        rows = joined("list_concatenate" if is_boxed else "list_stack", 0)
        if function is np.column_stack:
            return (rows.T if rank else rows[None]).copy()
        return rows[:, None] if function is np.vstack and not rank else rows
    if function is not np.concatenate:
        axis = 0 if function is np.vstack or rank == 1 else 1
    return joined("list_concatenate", as_axis(axis, rank))
