"""Finds the type of a compiled function's result, by calling it on made-up values of its arguments' types.

The values are tame: finite, positive, and for a square matrix symmetric and well conditioned. Made-up indices
and sizes can still send compiled code astray, so most trials take place in a child process.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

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


class Finding(NamedTuple):
    result: Result
    written: frozenset[int] = frozenset()  # The positions of the arguments that were changed or returned.
    needs_fortran: bool = False  # Whether it took its matrices in that order alone.


class _Choices(NamedTuple):
    """What one attempt takes for all that only a run knows."""

    size: int
    integer: int
    order: str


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
    try:
        sketches = tuple(_sketch(trace, value) for value in values)
    except _NoExampleError:
        return None
    key = id(function), keywords, sketches
    if key not in trace.hints.trials:
        trial = functools.partial(_try_in_turn, function, leaf, keywords, sketches)
        is_safe = leaf.is_trusted and all(map(_is_plain_data, _unknowns(sketches)))
        trace.hints.trials[key] = trial() if is_safe else isolation.run(trial)
    finding: Finding | None = trace.hints.trials[key]
    return finding


def _sketch(trace: Tracer, value: object) -> object:
    value = operands.lift(value)
    if type(value) is Number:
        return _Unknown(value.type, value.dtype, ())
    if type(value) is Tensor:
        if (known := value.known()) is not None:
            return _Known(value.is_array, value.dtype, value.dims, known.tobytes())
        dims = tuple(max(size, -1) for size in value.dims)
        return _Unknown(np.ndarray if value.is_array else value.dtype.type, value.dtype, dims)
    if type(value) in (list, tuple):
        return _Nest(type(value), tuple(_sketch(trace, item) for item in constness.children(trace, value)))
    if type(value) in ATOMS or isinstance(value, (np.generic, np.dtype, type)):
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
    return unknown.dtype.kind in "fc" and -1 not in unknown.dims


def _leaves_sizes_open(unknown: _Unknown) -> bool:
    return -1 in unknown.dims or (not unknown.dims and unknown.dtype.kind in "biu")


def _attempts(leaf: Leaf, sketches: Sequence[object]) -> Iterator[_Choices]:
    unknowns = list(_unknowns(sketches))
    sizes = [3]
    if any(-1 in unknown.dims for unknown in unknowns):  # These may have to equal some fixed size.
        fixed = {size for sketch in sketches for size in getattr(sketch, "dims", ()) if size > 0}
        sizes += [*sorted(fixed), 1, 32]
    has_integers = any(unknown.dtype.kind in "iu" for unknown in unknowns)
    for order in "F" if leaf.prefers_fortran else "CF":
        for size in sizes:
            for integer in (1, 0, size, 4096) if has_integers else (1,):
                yield _Choices(size, integer, order)


def _try_in_turn(
    function: Callable[..., object], leaf: Leaf, keywords: tuple[str, ...], sketches: Sequence[object]
) -> Finding | None:
    keeps_sizes = leaf.keeps_sizes and not any(map(_leaves_sizes_open, _unknowns(sketches)))
    blames_order = False
    for choices in _attempts(leaf, sketches):
        examples = [_example(sketch, choices) for sketch in sketches]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                returned = call_flat(function, dict.fromkeys(keywords), examples)
        except Exception as error:
            blames_order |= choices.order == "C" and is_about_order(error)
            continue
        result = results.type_of(returned, examples, keeps_sizes=keeps_sizes)
        written = {at for _, part in results.parts_of(result) for at in getattr(part, "may_be", ())}
        for at, example in enumerate(examples):
            if (
                isinstance(example, np.ndarray)
                and example.tobytes() != _example(sketches[at], choices).tobytes()
            ):
                written.add(at)
        return Finding(result, frozenset(written), blames_order and choices.order == "F")
    return None if blames_order else Finding(Never)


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
    shape = tuple(size if size >= 0 else choices.size for size in sketch.dims)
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
