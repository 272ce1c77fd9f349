"""Raises `FloatingPointError` where NumPy is set to.

The engine's kernels do not keep the processor's flags. So the graph screens what an operation computes, and
where a value looks suspicious, a host call repeats the operation in NumPy, which raises or does not.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import NoneType
from typing import Any

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import FLOAT64
from branchwise.core import flags, operands
from branchwise.core.arguments import Args, Kwargs
from branchwise.core.context import Flag, plainly, refuse
from branchwise.core.registry import handler_for
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.common import cast, tnp
from branchwise.trace.flow import branches
from branchwise.trace.objects import constness, host_calls
from branchwise.trace.state import float_modes, host_traits, settings
from branchwise.trace.state.tracer import Tracer

_CONFIRM = host_traits.WRITE._replace(
    reason="NumPy decides whether a suspicious value raises", result=NoneType
)
_SET = _CONFIRM._replace(reason="it changes NumPy's setting", may_raise=False)
_SETTING = "NumPy's error setting"
_COMPUTING = frozenset("accumulate cast reduce_prod reduce_sum scatter store_scatter py_multiply".split())
_DIVISIONS = frozenset("floor_divide fmod reciprocal remainder".split())
_WRAPPING = frozenset("absolute add multiply negative power subtract".split())
_NEVER_UNDERFLOWING = frozenset("add ceil floor log reduce_sum rint subtract trunc".split())
_SAFE_CAST = 2.0**31 - 2.0**8


@contextlib.contextmanager
def within(trace: Tracer, manager: np.errstate) -> Iterator[None]:
    """Trace a block under an `np.errstate`."""
    outer = trace.float_modes.enter(manager)
    try:
        yield
    finally:
        trace.float_modes.place = outer


def may_raise(trace: Tracer) -> bool:
    """Whether a floating-point error raises here, by NumPy's setting or by a filter of the function's."""
    return bool(trace.float_modes.raising()) or settings.raises_float_warnings(trace)


def watched(
    trace: Tracer, function: Callable[..., object], args: Args, kwargs: Kwargs, rule: Callable[[], Any]
) -> Any:
    """Return `rule()`, which traces `function(*args, **kwargs)`, and raise where that would."""
    raising = trace.float_modes.raising()
    if not may_raise(trace) or trace.observer is not None:
        return rule()
    args, kwargs = _before_writes(args, kwargs)
    screen = trace.observer = _Screen(trace, "under" in raising)
    try:
        result = rule()
    finally:
        trace.observer = None
    if not screen.has_looked and _runs_a_foreign_loop(function):
        for value in result if isinstance(result, tuple) else (result,):
            if type(value) is Tensor and value.dtype.kind in "fc":
                screen.note(screen.extremes(value))
    confirm = functools.partial(host_calls.call, trace, _repeat, (function, *args), kwargs, _CONFIRM)
    branches.cond(trace, screen.is_suspicious, confirm, lambda: None)
    return result


def _repeat(function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
    function(*args, **kwargs)


def _runs_a_foreign_loop(function: object) -> bool:
    return isinstance(function, np.ufunc) or getattr(function, "__module__", None) == "numpy.fft"


def _before_writes(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Copy the arrays, since the operation may write to some, and its repetition must not."""

    def copied(value: object) -> object:
        value = operands.lift(value)
        if type(value) is tuple:
            return tuple(map(copied, value))
        return value.copy() if type(value) is Tensor and value.is_array else value

    return tuple(map(copied, args)), {name: copied(value) for name, value in kwargs.items()}


class _Screen:
    """Sees each op of one operation, and keeps a flag that holds at least wherever NumPy would raise."""

    def __init__(self, trace: Tracer, minds_underflow: bool) -> None:
        self.trace = trace
        self.minds_underflow = minds_underflow
        self.is_suspicious: Flag = False
        self.has_looked = False

    def __call__(self, op: str, inputs: Sequence[Value], result: object) -> None:
        if type(result) is not Value or not (op in _COMPUTING or isinstance(vars(np).get(op), np.ufunc)):
            return
        self.trace.observer = None
        try:
            self.note(self._suspects(op, list(map(Tensor.of, inputs)), Tensor.of(result)))
        finally:
            self.trace.observer = self

    def note(self, suspects: Tensor | None) -> None:
        if suspects is not None:
            self.has_looked = True
            found = flags.simplify(self.trace, suspects.any().value)
            self.is_suspicious = flags.any_of(self.trace, (self.is_suspicious, found))

    def extremes(self, result: Tensor, op: str = "", inputs: Sequence[Tensor] = ()) -> Tensor:
        """Mark NaN, and what is infinite or nearly so, since a step on the way may have overflowed."""
        limits, size = np.finfo(result.dtype), abs(result)
        suspects: Tensor = ~(size < limits.max / 4)
        if self.minds_underflow and op == "matmul":  # A term may vanish in the sum.
            for x in inputs:
                suspects = suspects | ((abs(x) <= np.sqrt(limits.tiny)) & (x != 0)).any()
        elif self.minds_underflow and op not in _NEVER_UNDERFLOWING:
            is_tiny = size <= limits.tiny
            for x in inputs if op not in _COMPUTING or op == "cast" else ():
                is_tiny = is_tiny & (x != 0)
            suspects = suspects | is_tiny
        return suspects

    def _suspects(self, op: str, inputs: list[Tensor], result: Tensor) -> Tensor | None:
        if result.dtype.kind in "fc":
            is_exact = op == "cast" and np.can_cast(inputs[0].dtype, result.dtype)
            return None if is_exact else self.extremes(result, op, inputs)
        if result.dtype.kind == "b":
            return None
        suspects: Tensor | None = None
        if op == "cast" and inputs[0].dtype.kind in "fc":
            suspects = ~(abs(cast(inputs[0], FLOAT64)) < _SAFE_CAST) | (inputs[0] <= -1)
        elif op in _DIVISIONS:
            suspects = (inputs[-1] == 0) | (inputs[-1] == -1)
        elif op in _WRAPPING and not result.ndim:  # Only scalars mind that they wrap around.
            exact = getattr(tnp, op)(*(cast(x, FLOAT64) for x in inputs))
            limits = np.iinfo(result.dtype)
            suspects = (exact < 0.999 * limits.min) | (exact > 0.999 * limits.max)
        return suspects


@handler_for(np.geterr)
def _geterr(trace: Tracer, /) -> object:
    return branches.split(trace, trace.float_modes.place.get(), functools.partial(_modes_after, trace))


def _modes_after(trace: Tracer, changes: str) -> float_modes.Modes:
    trace.outside.guard_by_repeating(float_modes.setting, _SETTING)
    modes = np.geterr() | float_modes.as_changes(changes)
    trace.register(modes)
    return modes


@handler_for(np.seterr)
def _seterr(trace: Tracer, /, *args: object, **kwargs: object) -> object:
    modes, named = trace.float_modes, plainly(_as_keywords, *args, **kwargs)

    def change(changes: str, *values: object) -> float_modes.Modes:
        if not constness.is_fixed(trace, values):
            raise refuse("the modes of `np.seterr` must be known while tracing.", "Pass plain strings.")
        given, before = dict(zip(named, values, strict=True)), _modes_after(trace, changes)
        modes.change(changes, given, np.geterr())
        if modes.place is not modes.outermost:  # The end of the `with` undoes it.
            return before
        if settings.may_withhold(trace, _SETTING):
            _withhold(trace, float_modes.as_changes(modes.place.get()))
        else:
            host_calls.call(trace, _repeat, (np.seterr,), given, _SET)
        return before

    return branches.split_all(trace, (modes.place.get(), *named.values()), change)


def _withhold(trace: Tracer, changes: float_modes.Modes) -> None:
    """Leave the real setting alone, on the chance that a `finally` restores it."""
    if not changes:
        settings.end(trace, _SETTING, None)
        return
    change = settings.Change(trace, _SETTING, lambda _: np.errstate(**changes))
    if earlier := settings.in_force(trace, _SETTING):
        change.emitted = earlier.emitted
    settings.put_in_force(trace, _SETTING, change)


def _as_keywords(
    all: object = None,
    divide: object = None,
    over: object = None,
    under: object = None,
    invalid: object = None,
) -> float_modes.Modes:
    return {"all": all, "divide": divide, "over": over, "under": under, "invalid": invalid}
