"""Finds the type of a compiled function's result, by calling it on made-up values of its arguments' types.

The values are tame: finite, positive, and for a square matrix symmetric and well conditioned. Made-up indices
and sizes can still send compiled code astray, so most trials take place in a child process.
"""

from __future__ import annotations

import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import BuiltinFunctionType
from typing import Any, Literal, NamedTuple

import numpy as np

from branchwise.base.dtypes import DType, RealArray
from branchwise.core import operands
from branchwise.core.arguments import call_flat
from branchwise.core.numbers import Number
from branchwise.core.structures import ATOMS
from branchwise.core.tensor import Tensor
from branchwise.trace.compiled import isolation, results
from branchwise.trace.compiled.results import Never, Result
from branchwise.trace.compiled.table import Leaf
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import Tracer

_Order = Literal["C", "F"]

_WORKSPACES = ("lwork", "liwork", "lrwork")
_LARGE = 37  # The largest size that is tried for an unknown one, but for those of other arguments.
_MOST_CHOICES = 1000
_SECONDS = 2


class Finding(NamedTuple):
    result: Result
    written: frozenset[int] = frozenset()  # The positions of the arguments that were changed or returned.
    needs_fortran: bool = False  # Whether it took its matrices in that order alone.


class _Choices(NamedTuple):
    """What one attempt takes for all that only a run knows."""

    sizes: dict[int, int]  # By symbol.
    integer: int
    order: _Order


class _Unknown(NamedTuple):
    """An array, a NumPy scalar or a Python number, whose contents are to be made up."""

    kind: type
    dtype: DType
    dims: tuple[int, ...]


class _Known(NamedTuple):
    """An array or a NumPy scalar, in a form that can be hashed."""

    is_array: bool
    dtype: DType
    dims: tuple[int, ...]
    contents: bytes


class _Nest(NamedTuple):
    kind: type
    items: tuple[object, ...]


class _Fixed(NamedTuple):
    kind: type  # So that 1 and 1.0 differ.
    value: Hashable


class _NoExampleError(Exception):
    """No real object can take an argument's place."""


def find(
    trace: Tracer,
    function: Callable[..., object],
    leaf: Leaf,
    keywords: tuple[str, ...],
    values: Sequence[object],
) -> Finding | None:
    """Return what a trial shows, or `None` if there can be none or it did not end."""
    symbols: dict[int, int] = {}
    try:
        sketches = tuple(_sketch(trace, value, symbols) for value in values)
    except _NoExampleError:
        return None
    names = [*[""] * (len(values) - len(keywords)), *keywords]
    spaces = [at for at, name in enumerate(names) if name in _WORKSPACES and type(sketches[at]) is _Unknown]
    if not spaces:
        return _tried(trace, function, leaf, keywords, sketches)
    small, large = (
        _tried(trace, function, leaf, keywords, _with_workspace(sketches, spaces, extra)) for extra in (0, 1)
    )
    return small and large and small._replace(result=results.merged(small.result, large.result))


def _with_workspace(sketches: Sequence[object], positions: Sequence[int], extra: int) -> tuple[object, ...]:
    """Give LAPACK's sizes of scratch space a value that is ample for any routine."""
    shapes = [[max(size, _LARGE) for size in getattr(sketch, "dims", ())] for sketch in sketches]
    ample = sum(4 * math.prod(shape) + 128 * sum(shape) for shape in shapes) + extra
    return tuple(_Fixed(int, ample) if at in positions else sketch for at, sketch in enumerate(sketches))


def _tried(
    trace: Tracer,
    function: Callable[..., object],
    leaf: Leaf,
    keywords: tuple[str, ...],
    sketches: tuple[object, ...],
) -> Finding | None:
    key = id(function), keywords, sketches
    if key not in trace.hints.trials:
        trial = functools.partial(_try_in_turn, function, leaf, keywords, sketches)
        is_safe = leaf.is_trusted and all(map(_is_plain_data, _unknowns(sketches)))
        trace.hints.trials[key] = trial() if is_safe else isolation.run(trial)
    finding: Finding | None = trace.hints.trials[key]
    return finding


def _sketch(trace: Tracer, value: object, symbols: dict[int, int]) -> object:
    """Describe an argument. The graph's symbols are numbered anew, so that equal calls share a trial."""
    value = operands.lift(value)
    if type(value) is Number:
        return _Unknown(value.type, value.dtype, ())
    if type(value) is Tensor:
        if (known := value.known()) is not None:
            return _Known(value.is_array, value.dtype, value.dims, known.tobytes())
        dims = tuple(
            size if size >= 0 else symbols.setdefault(size, -1 - len(symbols)) for size in value.dims
        )
        return _Unknown(np.ndarray if value.is_array else value.dtype.type, value.dtype, dims)
    if type(value) in (list, tuple):
        return _Nest(
            type(value), tuple(_sketch(trace, item, symbols) for item in constness.children(trace, value))
        )
    if (
        type(value) in ATOMS
        or isinstance(value, (np.generic, np.dtype, type))
        or type(value) is BuiltinFunctionType
    ):
        return _Fixed(type(value), value)
    raise _NoExampleError


def _unknowns(sketches: Sequence[object]) -> Iterator[_Unknown]:
    for sketch in sketches:
        if type(sketch) is _Unknown:
            yield sketch
        elif type(sketch) is _Nest:
            yield from _unknowns(sketch.items)


def _is_plain_data(unknown: _Unknown) -> bool:
    """Whether a value can be neither an index nor of a size that the function does not expect."""
    return unknown.dtype.kind in "fc" and min(unknown.dims, default=0) >= 0


def _choices(sketches: Sequence[object], order: _Order) -> Iterator[_Choices]:
    """Yield ways to fill in the unknown sizes and integers. Those in which all sizes agree come first."""
    unknowns = list(_unknowns(sketches))
    symbols = list(dict.fromkeys(size for unknown in unknowns for size in unknown.dims if size < 0))
    fixed = sorted({size for sketch in sketches for size in getattr(sketch, "dims", ()) if size > 0})
    sizes = list(dict.fromkeys([3, *fixed, 1, 2, *(size - 1 for size in fixed if size > 1), _LARGE]))
    alike = dict.fromkeys((size,) * len(symbols) for size in sizes)
    mixed = (each for each in itertools.product(sizes, repeat=len(symbols)) if each not in alike)
    has_integers = any(unknown.dtype.kind in "iu" for unknown in unknowns)
    for chosen in itertools.chain(alike, mixed):
        for integer in (1, 0, 3, 4096) if has_integers else (1,):
            yield _Choices(dict(zip(symbols, chosen, strict=True)), integer, order)


def _try_in_turn(
    function: Callable[..., object], leaf: Leaf, keywords: tuple[str, ...], sketches: Sequence[object]
) -> Finding | None:
    unknowns = list(_unknowns(sketches))
    has_symbols = any(min(unknown.dims, default=0) < 0 for unknown in unknowns)
    has_counts = any(not unknown.dims and unknown.dtype.kind in "biu" for unknown in unknowns)
    # A size that stays the same through all choices is taken to be fixed, if the function is safe to vary.
    keeps_sizes = leaf.keeps_sizes and not has_counts and (leaf.is_trusted or not has_symbols)
    attempt = functools.partial(_attempt, function, keywords, sketches, keeps_sizes)
    deadline = time.monotonic() + _SECONDS
    blames_order = False
    orders: tuple[_Order, ...] = ("F",) if leaf.prefers_fortran else ("C", "F")
    for order in orders:
        found = None
        for count, choices in enumerate(_choices(sketches, order)):
            if count >= _MOST_CHOICES or (count and time.monotonic() > deadline):
                return found and found._replace(result=results.without_sizes(found.result))
            try:
                new = attempt(choices)._replace(needs_fortran=blames_order and order == "F")
            except Exception as error:
                blames_order |= order == "C" and is_about_order(error)
                continue
            found = new if found is None else found._replace(result=results.merged(found.result, new.result))
            if not (keeps_sizes and has_symbols):
                break
        if found is not None:
            return found
        if not blames_order:
            return Finding(Never)
    return None


def _attempt(
    function: Callable[..., object],
    keywords: tuple[str, ...],
    sketches: Sequence[object],
    keeps_sizes: bool,
    choices: _Choices,
) -> Finding:
    examples = [_example(sketch, choices) for sketch in sketches]
    before = {at: array.tobytes() for at, array in enumerate(examples) if isinstance(array, np.ndarray)}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        result = results.type_of(call_flat(function, keywords, examples), examples)
    written = {at for part in results.parts_of(result) for at in getattr(part, "may_be", ())}
    written.update(at for at, contents in before.items() if examples[at].tobytes() != contents)
    return Finding(result if keeps_sizes else results.without_sizes(result), frozenset(written))


def is_about_order(error: BaseException) -> bool:
    """Whether compiled code has rejected the way in which an array lies in memory."""
    return isinstance(error, (ValueError, TypeError)) and "contiguous" in str(error)


def _example(sketch: Any, choices: _Choices) -> Any:
    if type(sketch) is _Fixed:
        return sketch.value
    if type(sketch) is _Nest:
        return sketch.kind(_example(item, choices) for item in sketch.items)
    if type(sketch) is _Known:
        known = np.frombuffer(sketch.contents, sketch.dtype).reshape(sketch.dims).copy(choices.order)
        return known if sketch.is_array else known[()]
    shape = tuple(size if size >= 0 else choices.sizes[size] for size in sketch.dims)
    made = _tame_values(shape, sketch.dtype, choices.integer).astype(sketch.dtype, choices.order)
    return made if sketch.kind is np.ndarray else sketch.kind(made[()])


def _tame_values(shape: tuple[int, ...], dtype: DType, integer: int) -> RealArray:
    if dtype.kind not in "fc":
        return np.full(shape, integer)
    rising = np.linspace(0.25, 0.75, math.prod(shape)).reshape(shape)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        return rising
    symmetric: RealArray = (rising + rising.swapaxes(-1, -2)) / (2 * max(shape[-1], 1)) + np.eye(shape[-1])
    return symmetric
