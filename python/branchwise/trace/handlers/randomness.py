"""Random generators. The engine makes the usual draws, and any other is a call of the real generator."""

from __future__ import annotations

import functools
import inspect
import random
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import INT64, RealArray
from branchwise.core import context, numbers, operands, sites, structures
from branchwise.core.arguments import Args, Kwargs, call_flat, unflatten
from branchwise.core.context import checked_dtype, plainly, refuse
from branchwise.core.numbers import NUMBER_DTYPES, Number
from branchwise.core.registry import handler_for_family
from branchwise.core.symbolic import ABSENT, Symbolic
from branchwise.core.tensor import Tensor
from branchwise.polyfills import lists
from branchwise.trace.draws import numpy_methods, python_methods
from branchwise.trace.draws.source import Family, Picking, Source, UnusualError
from branchwise.trace.flow import branches
from branchwise.trace.interpreter import operators
from branchwise.trace.objects import constness, iterators, list_methods, sequences
from branchwise.trace.state import call_state, random_state
from branchwise.trace.state.call_state import Objects, state_of
from branchwise.trace.state.tracer import Tracer, current

_UNSUPPORTED = ("spawn", "get_state", "getstate", "bytes", "randbytes")
# These may draw positions in place of the items, which a subclass's version need not treat alike.
_BY_POSITION = ("choice", "choices", "sample", "shuffle")
# A run-time size is tried with these, to see which sizes of the result follow it.
_TRIAL_SIZES = (3, 4)
# Factors for a made-up first argument, and for the later ones.
_RECIPES = ((1, 1), (1, 2), (0, 1), (1000, 1), (1, 1000), (-1000, 1))

_RULES = {
    Family.NUMPY: numpy_methods.GENERATOR_RULES,
    Family.LEGACY: numpy_methods.LEGACY_RULES,
    Family.PYTHON: python_methods.RULES,
}
_signature_of = functools.cache(inspect.signature)

_GENERATOR_FACTORIES = ("default_rng", "Generator", "RandomState")


def _is_draw(function: object) -> bool:
    owner = getattr(function, "__self__", None)
    return structures.is_generator(owner) or _numpy_random_name(function) == "seed"


def _makes_generator(function: object) -> bool:
    return function is random.Random or _numpy_random_name(function) in _GENERATOR_FACTORIES


def _numpy_random_name(function: object) -> str | None:
    """Recognise `numpy.random`'s callables without importing it, which is slow."""
    module = getattr(function, "__module__", None)
    return getattr(function, "__name__", None) if str(module).startswith("numpy.random") else None


def _call_generator(trace: Tracer, *args: Any, **kwargs: Any) -> tuple[Value, ...]:
    return trace.call_later(*args, **kwargs, why="a random generator is used")


def _make(
    objects: Objects, key: int, factory: Callable[..., object], keywords: tuple[str, ...], *values: object
) -> None:
    state_of(objects).made[key] = call_flat(factory, keywords, values)


@handler_for_family(_makes_generator)
def make_generator(trace: Tracer, factory: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
    """Trace the making of a generator, which each run then makes anew."""
    if factory is np.random.default_rng and args and isinstance(args[0], np.random.Generator):
        return args[0]
    generator = context.own(trace, np.random.default_rng(0) if factory is np.random.Generator else factory(0))
    trace.outside.origins[id(generator)] = call_state.made_origin(id(generator))
    trace.made_generators[id(generator)] = trace.tick()
    before = [("objects",), ("static", id(generator)), ("static", factory), ("static", tuple(kwargs))]
    _call_generator(trace, _make, (*args, *kwargs.values()), before=before)
    trace.raised_types += [ValueError, TypeError]
    return generator


def _draw_now(
    name: str, keywords: tuple[str, ...], has_result: bool, generator: object, *values: object
) -> tuple[object, ...]:
    result = call_flat(getattr(generator, name), keywords, values)
    return (result,) if has_result else ()


def _is_users(method: object) -> bool:
    function = getattr(method, "__func__", None)
    return type(function) is FunctionType and not sites.is_standard_library(function.__code__.co_filename)


def _is_words(trace: Tracer, value: Any) -> bool:
    items = trace.outside.contents(value) if type(value) in (list, tuple) else ()
    return bool(items) and all(type(item) is str for item in items)


@handler_for_family(_is_draw)
def draw(trace: Tracer, method: Any, args: Args, kwargs: Kwargs) -> object:
    """Trace a call of a generator's method."""
    # `np.random.seed` alone is no method of the generator that NumPy's functions share.
    bound: Any = method if hasattr(method, "__self__") else np.random.random
    generator, name = bound.__self__, method.__name__
    if "out" in kwargs or name in _UNSUPPORTED:
        raise refuse(f"this use of a generator's `{name}` is not supported.", context.CALLBACK_FIX)
    if name in _BY_POSITION and _is_users(method):
        raise refuse(f"a generator's own version of `{name}` is not supported.", context.CALLBACK_FIX)
    if name == "choice" and args and not isinstance(generator, random.Random) and _is_words(trace, args[0]):
        words = trace.call(np.array, args[:1], {})
        return trace.get_item(
            words, draw(trace, method, (operators.length(trace, args[0]), *args[1:]), kwargs)
        )
    if name in ("sample", "choices") and isinstance(generator, random.Random):
        return _pick_several(trace, generator, name, *args, **kwargs)
    source = Source.of(trace, generator, name)
    rule = _RULES[source.family].get(name) if source else None
    if name == "shuffle" or (name == "choice" and isinstance(generator, random.Random)):
        values = [operands.lift(value) for value in (*args, *kwargs.values())]
        if source and rule and _apply(rule, (source,), tuple(kwargs), values) is not ABSENT:
            return None
        return branches.split_all(trace, args, lambda *each: _reorder(trace, generator, name, each, kwargs))

    def run(*options: object) -> object:
        is_numpy = not isinstance(generator, random.Random)
        values = [
            operators.for_numpy(trace, operands.lift(option)) if is_numpy else option for option in options
        ]
        drawn = _apply(rule, (source,), tuple(kwargs), values) if rule else ABSENT
        return _emit(trace, generator, name, tuple(kwargs), values) if drawn is ABSENT else drawn

    return branches.split_all(trace, (*args, *kwargs.values()), run)


def _apply(
    rule: Callable[..., object], first: Args, keywords: tuple[str, ...], values: Sequence[object]
) -> Any:
    """Let the engine make a draw. Return `ABSENT` if the call is one that it leaves to Python."""
    args, kwargs = unflatten(keywords, values)
    try:
        bound = _signature_of(rule).bind(*first, *args, **kwargs)
    except TypeError:
        return ABSENT
    bound.apply_defaults()
    try:
        return plainly(rule, *bound.args, **bound.kwargs)
    except UnusualError:
        return ABSENT


def _emit(
    trace: Tracer, generator: object, name: str, keywords: tuple[str, ...], values: list[object]
) -> object:
    trace.raised_types.append(ValueError)
    arguments = (generator, *(_as_own(trace, value) for value in values))
    if name in ("seed", "set_state", "setstate"):
        _call_generator(trace, functools.partial(_draw_now, name, keywords, False), arguments)
        return None
    trials = [_try(generator, name, keywords, values, size) for size in _TRIAL_SIZES]
    example = trials[0]
    dtype = NUMBER_DTYPES.get(type(example)) or checked_dtype(np.asarray(example).dtype)
    dims = tuple(a if a == b else -1 for a, b in zip(*map(np.shape, trials), strict=True))
    host = functools.partial(_draw_now, name, keywords, True)
    (value,) = _call_generator(trace, host, arguments, [(dtype, dims)])
    if type(example) in NUMBER_DTYPES:
        return numbers.number(value)
    return Tensor.array(value, c_ordered=True) if isinstance(example, np.ndarray) else Tensor(value)


def _as_own(trace: Tracer, value: object) -> object:
    if type(value) is list:
        return context.own(trace, [_as_own(trace, item) for item in value])
    return value


def _try(generator: object, name: str, keywords: tuple[str, ...], values: list[object], size: int) -> Any:
    """Draw from a copy of the generator, with made-up values, to learn the type of the result."""
    method = getattr(random_state.scratch_copy(generator), name)
    if constness.is_fixed(current(), tuple(values)):
        return call_flat(method, keywords, values)
    failure: Exception | None = None
    for recipe in _RECIPES:
        try:
            return call_flat(
                method, keywords, [_example(value, at, size, recipe) for at, value in enumerate(values)]
            )
        except (ValueError, IndexError) as error:
            failure = error
    raise refuse(f"the type of this draw could not be found ({failure}).", context.CALLBACK_FIX)


def _is_float(value: object) -> bool:
    return bool(np.asarray(iterators.example_of(value)).dtype.kind == "f")


def _example(value: Any, position: int, size: int, recipe: tuple[int, int]) -> object:
    """Make up a value. Between them, the recipes satisfy bounds, populations and probabilities."""
    if type(value) in (list, tuple):
        is_floats = all(operands.is_numeric(item) and _is_float(item) for item in value)
        if is_floats and any(isinstance(item, Symbolic) for item in value):
            return [1 / len(value)] * len(value)
        return type(value)(_example(item, position, size, recipe) for item in value)
    if type(value) not in (Number, Tensor):
        return value
    scale = recipe[min(position, 1)]
    if type(value) is Number:
        return value.type(size * scale) if value.type is int else value.type(0.5 * scale)
    if (known := value.known()) is not None:
        return known
    shape = tuple(size * max(scale, 1) if length < 0 else length for length in value.dims)
    if value.dtype.kind != "f":
        example = np.full(shape, size * scale).astype(value.dtype)
    elif len(shape) == 2 and shape[0] == shape[1]:
        example = np.eye(shape[0], dtype=value.dtype)
    else:
        example = np.full(shape, scale / max(shape[-1], 1) if shape else 0.5 * scale, value.dtype)
    return example if value.is_array else example[()]


def _shuffled_positions(generator: Any, count: int) -> tuple[RealArray]:
    positions: object = list(range(count)) if isinstance(generator, random.Random) else np.arange(count)
    generator.shuffle(positions)
    return (np.asarray(positions, np.int64),)


def _chosen_position(generator: random.Random, count: int) -> tuple[int]:
    return (generator.choice(range(count)),)


def _reorder(trace: Tracer, generator: object, name: str, args: Args, kwargs: Kwargs) -> object:
    """Trace `shuffle` or Python's `choice`, by drawing the same stream over positions."""
    target: Any = operands.lift(args[0]) if len(args) == 1 and not kwargs else None
    if type(target) is lists.List:  # It lives in a store, so a plain copy stands for it.
        copied = trace.call(list, (target,), {})
        chosen = _reorder(trace, generator, name, (copied,), {})
        if name == "shuffle":
            trace.set_item(target, slice(None), copied)
        return chosen
    is_array = type(target) is Tensor and (
        name == "choice" or target.ndim == 1 or not isinstance(generator, random.Random)
    )
    if not is_array and not isinstance(target, (list, tuple, str, range) if name == "choice" else list):
        raise refuse(f"this use of a generator's `{name}` is not supported.", context.CALLBACK_FIX)
    count, source = operators.length(trace, target), Source.of(trace, generator, name)
    if name == "choice" and source:
        return trace.get_item(target, plainly(python_methods.choice, source, count))
    if name == "choice":
        trace.raised_types.append(IndexError)
        (position,) = _call_generator(trace, _chosen_position, (generator, count), [(INT64, ())])
        return trace.get_item(target, numbers.integer(position))
    if source:
        method = Picking.PYTHON_SHUFFLE if source.family is Family.PYTHON else Picking.NUMPY_SHUFFLE
        order = source.positions(method, count, count)
    else:
        spec = (INT64, (count if type(count) is int else -1,))
        order = Tensor.array(*_call_generator(trace, _shuffled_positions, (generator, count), [spec]))
    if is_array:
        target[...] = target[order]
    else:
        items = tuple(trace.outside.contents(target))
        shuffled: list[object] = context.own(trace, [])
        iterators.for_each(
            trace, order, lambda at: sequences.append(trace, shuffled, sequences.get_item(trace, items, at))
        )
        list_methods.set_item(trace, target, slice(None), shuffled)
    return None


def _picked_positions(
    name: str, keywords: tuple[str, ...], generator: object, count: int, *values: object
) -> tuple[RealArray]:
    return (np.array(call_flat(getattr(generator, name), keywords, (range(count), *values)), np.int64),)


def _several_positions(
    trace: Tracer, generator: object, name: str, total: object, args: Args, kwargs: Kwargs
) -> Tensor:
    given = (*args, *kwargs.values())
    if source := Source.of(trace, generator, name):
        is_array_like = (list, tuple, np.ndarray)
        values = [
            operators.for_numpy(trace, operands.lift(each)) if isinstance(each, is_array_like) else each
            for each in given
        ]
        positions = _apply(python_methods.POSITION_RULES[name], (source, total), tuple(kwargs), values)
        if type(positions) is Tensor:
            return positions
    wanted = args[0] if name == "sample" and args else kwargs.get("k", 1)
    spec = (INT64, (max(wanted, 0) if type(wanted) is int else -1,))
    host = functools.partial(_picked_positions, name, tuple(kwargs))
    trace.raised_types += [ValueError, IndexError]
    return Tensor.array(*_call_generator(trace, host, (generator, total, *given), [spec]))


def _pick_several(
    trace: Tracer, generator: object, name: str, population: object, *args: object, **kwargs: object
) -> list[object]:
    """Trace Python's `sample` or `choices`, by drawing the same stream over positions."""
    example = iterators.example_of(population)
    if name == "sample" and not isinstance(example, Sequence):
        plainly(random.Random().sample, example, 0)  # Raises.
    positions = _several_positions(trace, generator, name, operators.length(trace, population), args, kwargs)
    picked: list[object] = context.own(trace, [])

    def pick(position: Tensor) -> None:
        sequences.append(trace, picked, trace.get_item(population, numbers.integer(position.value)))

    iterators.for_each(trace, positions, pick)
    return picked
