"""Holds a decorated function to the undecorated one, and to a number of traces."""

from __future__ import annotations

import contextlib
import io
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.base import listing
from branchwise.base.errors import TraceError
from branchwise.core import structures
from branchwise.core.arguments import Args, Kwargs
from branchwise.jit.decorator import Function, Method, Modes, eager, function
from branchwise.jit.variable import Variable
from branchwise.testing import snapshots
from branchwise.testing.differences import Comparison, inherited_tolerance

_LINES_SHOWN = 10


def assert_matches_eager(
    f: Callable[..., object],
    /,
    *args: object,
    rtol: float | None = None,
    atol: float | None = None,
    **kwargs: object,
) -> Any:
    """Check that `f(*args, **kwargs)` does as a graph what it does as plain Python, and return its result.

    Results, exceptions, and writes to arguments and captured state are compared; padding and rounding are
    allowed for. Both runs start from the same state, and the graph's writes are the ones that stay. If both
    raise the same exception, so does this function. `f` need not be decorated yet.
    """
    __tracebackhide__ = True
    if isinstance(f, Method):
        f, args = f.__func__, (f.__self__, *args)
    return checked_call(f if isinstance(f, Function) else function(f), args, kwargs, rtol, atol)


def checked_call(
    f: Function, args: Args, kwargs: Kwargs, rtol: float | None = None, atol: float | None = None
) -> Any:
    """Call `f` as plain Python, undo that, call it as a graph, and compare."""
    __tracebackhide__ = True
    roots = {f._slot_name(position): value for position, value in enumerate(args)} | kwargs
    shared_generators = {"np.random": np.random.random, "random": random.random}
    state = snapshots.reachable_state({**roots, f._label: f.__wrapped__, **shared_generators})
    before = [cell.read() for cell in state]
    with eager(), contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        want, wanted_error = _outcome(f, args, kwargs)
    want, wanted_state = _frozen(want), [_frozen(cell.read(), 1) for cell in state]
    for cell, value in zip(state, before, strict=True):
        cell.write(value)

    bypassed = _engine.set_bypass(False)
    try:
        got, error = _outcome(f, args, kwargs)
    finally:
        _engine.set_bypass(bypassed)
    if isinstance(error, TraceError):
        raise error

    def differences(least_rtol: float) -> Iterator[str]:
        exact = Comparison(False, rtol, atol, least_rtol)
        if type(error).__name__ != type(wanted_error).__name__:
            yield f"the graph {_ending(error)}, and Python {_ending(wanted_error)}"
        else:
            padded = exact._replace(allows_padding=f._absent == "pad")
            yield from padded.differences(_frozen(got), want, "result")
        for cell, value in zip(state, wanted_state, strict=True):
            yield from exact.differences(_frozen(cell.read(), 1), value, cell.name)

    found = list(differences(0.0))
    if found:  # A float64 sum of float32 losses has float32's rounding.
        graphs = (listing.of(entry.traced.program) for entry in f._entries)
        found = list(differences(max(map(inherited_tolerance, graphs), default=0.0)))
    if found:
        lines = itertools.islice(dict.fromkeys(found), _LINES_SHOWN)
        raise AssertionError(f"{f._label} differs from plain Python:\n  " + "\n  ".join(lines)) from error
    if error is not None:
        raise error
    return got


def _outcome(f: Function, args: Args, kwargs: Kwargs) -> tuple[Any, Exception | None]:
    try:
        return f(*args, **kwargs), None
    except Exception as error:
        return None, error


def _ending(error: Exception | None) -> str:
    return "returns" if error is None else f"raises {error!r}"


def _frozen(value: object, depth: int = 0) -> Any:
    """Return a copy of a value's arrays and containers, which restoring the state cannot reach."""
    if isinstance(value, (np.ndarray, Variable)):
        return np.array(value)
    is_data = isinstance(value, (tuple, list, dict)) or structures.is_dataclass_instance(value) or depth < 2
    parts = structures.take_apart(value) if is_data and depth < 20 else None
    if parts is None or isinstance(value, BaseException):
        return value
    return structures.put_together(parts[0], [_frozen(item, depth + 1) for item in parts[1]])


@contextlib.contextmanager
def assert_traces(f: Function | Method, n: int) -> Iterator[None]:
    """Check that a decorated function is traced exactly `n` times inside the `with` block.

    With `--bw-eager` or `BRANCHWISE_EAGER=1` nothing is traced, and nothing is checked.
    """
    __tracebackhide__ = True
    if not hasattr(f, "trace_count"):
        raise TypeError(f"assert_traces needs a function that `bw.function` made, not {f!r}")
    before = f.trace_count
    yield
    count = f.trace_count - before
    if count != n and not Modes.always_eager:
        raise AssertionError(
            f"expected {n} trace{'s' * (n != 1)} in this block, but saw {count}.\n{f.explain()}"
        )
