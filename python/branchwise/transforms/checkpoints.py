"""`checkpoint`. It marks a segment of the graph, which the engine's reverse sweep computes again."""

from __future__ import annotations

import functools
import inspect
import operator
import pickle
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise._engine import Template
from branchwise.base.dtypes import RealArray
from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.core.registry import handler_for
from branchwise.trace.state.tracer import Tracer

AnyGenerator: TypeAlias = "np.random.Generator | np.random.RandomState | random.Random"

_NO_HOST = -1


def checkpoint(
    fun: Callable[..., Any],
    *,
    prevent_cse: bool = True,
    policy: None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """Return a function like `fun`, whose gradient keeps only its inputs and computes the rest again.

    A loop of n trips in it needs memory of order sqrt(n). Side effects still happen once. Without
    `prevent_cse`, the compiler may reuse the first computation where no loop or branch lies around the call.
    Python values are always static here, so `static_argnums` and `static_argnames` are only checked.
    """
    if not callable(fun):
        raise TypeError(f"only a callable can be checkpointed, not {type(fun).__name__}")
    if policy is not None:
        raise NotImplementedError("`checkpoint` has no `policy`: it keeps the inputs, and nothing else")
    if type(prevent_cse) is not bool:
        raise TypeError(f"`prevent_cse` must be a bool, not {type(prevent_cse).__name__}")
    given = static_argnums if isinstance(static_argnums, Sequence) else (static_argnums,)
    positions = tuple(operator.index(position) for position in given)
    if static_argnames:
        names = (static_argnames,) if isinstance(static_argnames, str) else static_argnames
        inspect.signature(fun).bind_partial(**dict.fromkeys(names))

    @functools.wraps(fun, updated=())
    def checkpointed(*args: object, **kwargs: object) -> object:
        for position in positions:
            if not -len(args) <= position < len(args):
                raise ValueError(f"`static_argnums` has {position}, but {len(args)} arguments are positional")
        return _call(fun, args, kwargs, prevent_cse)

    return checkpointed


def _call(
    fun: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object], prevent_cse: bool
) -> object:
    return fun(*args, **kwargs)


@handler_for(_call)
def _trace_call(
    trace: Tracer,
    fun: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    prevent_cse: bool,
) -> object:
    if not trace.derivative_order:
        return trace.call(fun, args, kwargs)
    site, earlier_draws = trace.site, len(trace.drawn_from)
    start = trace.emit("checkpoint", (trace.constant(0),))
    result = trace.call(fun, args, kwargs)
    trace.site = site
    lenders = [trace.hosts[number][1] for number in dict.fromkeys(trace.drawn_from[earlier_draws:])]
    trace.emit("checkpoint", (start,), (prevent_cse, *_add_hosts(trace, lenders)))
    return result


def _add_hosts(trace: Tracer, lenders: Sequence[Template]) -> tuple[int, int]:
    """Return the hosts that save and restore these generators. Without them, the draws are kept."""
    if not lenders or not trace.allows_host_calls:
        return _NO_HOST, _NO_HOST
    generators: Template = ("tuple", [arguments[1][0] for arguments in lenders])
    first = len(trace.hosts)
    trace.hosts.append((_save_states, ("tuple", [generators])))
    swap = functools.partial(_swap_states, trace.site)
    trace.hosts.append((swap, ("tuple", [generators, ("array", 0), ("array", 1), ("number", 2)])))
    for number in (first, first + 1):
        trace.host_notes[number] = "a `checkpoint` draws again from an earlier state of its generators"
    return first, first + 1


def _state_of(generator: AnyGenerator) -> object:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def _set_state(generator: AnyGenerator, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _save_states(generators: Sequence[AnyGenerator]) -> list[RealArray]:
    return [np.frombuffer(pickle.dumps([_state_of(generator) for generator in generators]), np.uint8)]


def _swap_states(
    site: sites.Site, generators: Sequence[AnyGenerator], states: RealArray, expected: RealArray, checks: int
) -> list[RealArray]:
    replaced = _save_states(generators)
    for generator, state in zip(generators, pickle.loads(states.tobytes()), strict=True):
        _set_state(generator, state)
    if checks and not np.array_equal(replaced[0], expected):
        raise TraceError(
            f"{sites.label(site)}: this `checkpoint` cannot repeat its draws.{sites.quote(site)}\n"
            "Give it a generator that no other thread uses."
        )
    return replaced
