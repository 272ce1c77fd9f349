"""`custom_jvp`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from branchwise import tree
from branchwise._engine import Value
from branchwise.base import signatures
from branchwise.base.dtypes import FLOAT64
from branchwise.core import numbers, structures
from branchwise.core.context import refuse
from branchwise.core.registry import handler_for, trace_aware
from branchwise.core.schemas import is_ragged
from branchwise.core.tensor import Tensor
from branchwise.trace.state.tracer import OpenRule, Tracer
from branchwise.transforms import floats, tangents
from branchwise.transforms.custom import mark, may_vary, renamed, stop_gradient

Result = TypeVar("Result")
Rule = TypeVar("Rule", bound=Callable[..., object])


class custom_jvp(Generic[Result]):  # noqa: N801
    """Decorate a function whose derivative is given by `defjvp` or `defjvps`, in both modes and to any order.

    The arguments at `nondiff_argnums` and `nondiff_argnames` are not differentiated, and may be anything.
    """

    def __init__(
        self,
        fun: Callable[..., Result],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        functools.update_wrapper(self, fun)
        self.fun = fun
        self.nondiff_argnums = _positions(fun, tuple(nondiff_argnums), tuple(nondiff_argnames))
        self.jvp: Callable[..., object] | None = None

    def defjvp(self, jvp: Rule, symbolic_zeros: bool = False) -> Rule:
        """Set the rule: `jvp(*nondiff_args, primals, tangents)` returns the result and its tangent.

        Reverse mode needs that tangent to be linear in `tangents`.
        """
        if symbolic_zeros:
            raise NotImplementedError("`symbolic_zeros` is not supported: a rule always gets real zeros")
        self.jvp = jvp
        return jvp

    def defjvps(self, *jvps: Callable[..., object] | None) -> None:
        """Set the rule by a term for each argument: `jvp(tangent, result, *primals)`, or `None` for zero."""
        if self.nondiff_argnums:
            raise TypeError("`defjvps` cannot be used with `nondiff_argnums`")
        self.jvp = functools.partial(_sum_of_terms, self, jvps)

    def __call__(self, *args: object, **kwargs: object) -> Result:
        """Call the function."""
        if self.jvp is None:
            raise AttributeError("this `custom_jvp` function has no rule yet: call its `defjvp` first")
        result: Result = _call(self.fun, self.jvp, self.nondiff_argnums, args, kwargs)
        return result

    def __reduce__(self) -> str:
        """Pickle it by name, like the function whose place it has taken."""
        return str(vars(self)["__qualname__"])


@trace_aware
def _positions(fun: Callable[..., object], given: tuple[int, ...], names: tuple[str, ...]) -> tuple[int, ...]:
    if not callable(fun):
        raise TypeError(f"only a callable can have a rule, not {type(fun).__name__}")
    positions = set(map(operator.index, given))
    if min(positions, default=0) < 0:
        raise ValueError("`nondiff_argnums` cannot be negative")
    parameters = signatures.of(fun).parameters.values() if names else ()
    positional = [p.name for p in parameters if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
    for name in names:
        if name not in positional:
            raise ValueError(f"`nondiff_argnames` has {name!r}, which is no positional parameter")
        positions.add(positional.index(name))
    return tuple(sorted(positions))


def _sum_of_terms(
    function: Callable[..., object],
    jvps: Sequence[Callable[..., object] | None],
    primals: Sequence[object],
    tangents: Sequence[object],
) -> tuple[object, object]:
    if len(jvps) != len(primals):
        raise TypeError(f"`defjvps` got {len(jvps)} rules, but the function {len(primals)} arguments")
    result, total = function(*primals), None
    for jvp, tangent in zip(jvps, tangents, strict=True):
        if jvp is not None:
            term = jvp(tangent, result, *primals)
            total = term if total is None else tree.map(operator.add, total, term)
    return result, total


def _call(
    fun: Callable[..., object],
    rule: Callable[..., object],
    fixed: tuple[int, ...],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> Any:
    return fun(*args, **kwargs)


@handler_for(_call)
def _trace_call(
    trace: Tracer,
    fun: Callable[..., object],
    rule: Callable[..., object],
    fixed: tuple[int, ...],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> Any:
    if not trace.derivative_order:
        return trace.call(fun, args, kwargs)
    args = _as_positional(fun, args, kwargs)
    around = trace.open_rule
    if around is not None and around.function is fun and structures.same_constant(around.args, args):
        return renamed(trace, around.result, tangents.float_values(trace, around.result))
    orders = trace.derivative_order - (around.spent_orders if around else 0)
    if orders <= 0:
        return trace.call(fun, args, {})

    call = _Call(trace, fixed, args)
    with trace.exposure.watching(call.watched, has_rule=True):
        result = trace.call(fun, call.args, {})
    floats.refuse_hidden(trace, result)
    call.require_unwritten()
    # Each derivative passes through one more rule, and the rules of the later ones may use the result.
    for remaining in range(orders):
        opened = OpenRule(fun, call.args, result, trace.derivative_order - remaining)
        result = call.with_rule(rule, opened)
    return result


def _as_positional(
    fun: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[object, ...]:
    try:
        signature = signatures.of(fun)
    except ValueError:  # Some compiled callables have none.
        signature = inspect.Signature([inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)])
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    if any(name in kwargs for name in bound.kwargs):
        raise TypeError("the arguments of a `custom_jvp` function must all have positions")
    return bound.args


class _Call:
    """The arguments of one differentiated call."""

    def __init__(self, trace: Tracer, fixed: tuple[int, ...], args: tuple[object, ...]) -> None:
        if fixed and fixed[-1] >= len(args):
            raise TypeError(f"nondiff_argnums={fixed} needs more than the {len(args)} arguments given")
        self.trace = trace
        self.fixed = fixed
        self.watched: list[Value] = []
        self.args = tuple(
            trace.call(stop_gradient, (arg,), {})
            if at in fixed
            else floats.map_leaves(trace, self._watch, arg)
            for at, arg in enumerate(args)
        )
        self.primals = tuple(arg for at, arg in enumerate(self.args) if at not in fixed)
        if not self.watched:  # The engine still checks that nothing else brings a derivative in.
            self.watched.append(trace.emit("watch", (trace.constant(0, FLOAT64),)))

    def _watch(self, leaf: object) -> object:
        if not may_vary(leaf):
            return leaf
        self.watched.append(self.trace.emit("watch", (floats.value_of(self.trace, leaf),)))
        return floats.like(leaf, self.watched[-1])

    def require_unwritten(self) -> None:
        for leaf in floats.leaves_of(self.trace, self.primals):
            if type(leaf) is Tensor and may_vary(leaf) and leaf.storage and leaf.storage.life.last_write >= 0:
                raise refuse(
                    "a `custom_jvp` function cannot write to its arguments.", "Write to a `.copy()`."
                )

    def with_rule(self, rule: Callable[..., object], opened: OpenRule) -> Any:
        """Return the result under new names, whose derivatives come from the rule."""
        trace, site = self.trace, self.trace.site
        outputs = tangents.float_values(trace, opened.result)

        def shares() -> list[Value]:
            found = self._trace_rule(rule, opened)
            trace.site = site
            given = tangents.tangent_values(trace, opened.result, found, "the rule's tangent")
            pairs = zip(given, outputs, strict=True)
            return [
                floats.as_adjoint(trace, None, output, "") if own is None else own for own, output in pairs
            ]

        return renamed(trace, opened.result, mark(trace, self.watched, outputs, shares, is_forward=True))

    def _trace_rule(self, rule: Callable[..., object], opened: OpenRule) -> object:
        trace = self.trace
        carried = iter([trace.builder.carried(value.dtype, value.shape, False) for value in self.watched])

        def tangent(leaf: object) -> object:
            if may_vary(leaf):
                return floats.like(leaf, next(carried))
            if numbers.is_number(leaf):
                return numbers.type_of(leaf)(0)
            if not hasattr(leaf, "dtype"):
                return None
            return floats.like(leaf, floats.as_adjoint(trace, None, floats.value_of(trace, leaf), ""))

        given = floats.map_leaves(trace, tangent, self.primals)
        trace.memory_epoch += 1
        outer, trace.open_rule = trace.open_rule, opened
        try:
            pair = trace.call(rule, (*(self.args[at] for at in self.fixed), self.primals, given), {})
        finally:
            trace.open_rule = outer
        if not isinstance(pair, (tuple, list)) or len(pair) != 2 or is_ragged(pair):
            raise refuse(
                "a `custom_jvp` rule must return the result and its tangent.",
                "End it with `return result, tangent`.",
            )
        return pair[1]
