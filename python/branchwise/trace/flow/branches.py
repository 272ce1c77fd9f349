"""Traces both sides of a run-time test, and joins what they wrote."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from branchwise._engine import Value
from branchwise.base.dtypes import INT64
from branchwise.base.errors import TraceError
from branchwise.core import flags, numbers, places, sites
from branchwise.core.arguments import Args, Kwargs, unflatten
from branchwise.core.context import Flag, Unreachable, refuse
from branchwise.core.schemas import Mode
from branchwise.core.symbolic import ABSENT, DEAD, UNDECIDED, Block, Choice, Exit, Member, Mismatch, Thunk
from branchwise.trace.flow import catching, landing, leaves, postponing, raising, sides
from branchwise.trace.flow.joiner import Joiner
from branchwise.trace.flow.sides import Side
from branchwise.trace.state.tracer import Catcher, Catches, Tracer

_MAX_DECISIONS = 32
_MAX_TRACES = 256
_MAX_LIBRARY_STEPS = 3000  # For the traces of one `try`.
_MOST_MEMBERS = 5000  # That get a branch each, or combinations of them.
_STEPS_PER_COND = 20  # About as much work as this many operations.


def _traced_side(trace: Tracer, test: Value, outcome: bool, thunk: Thunk) -> Side:
    if trace.postpones or sites.in_library(trace.site):
        return postponing.side_or_refusal(trace, lambda: _whole_side(trace, test, outcome, thunk))
    return _whole_side(trace, test, outcome, thunk)


def _whole_side(trace: Tracer, test: Value, outcome: bool, thunk: Thunk) -> Side:
    side = Side(trace)
    with side.entered(trace, test, outcome) as level, raising.deferring(trace):
        if trace.landings:
            side.finish(landing.scope(trace, lambda: places.run_block(trace, thunk), defers=True), level)
        else:
            side.finish(places.run_block(trace, thunk), level)
    return side


def cond(
    trace: Tracer,
    test: Flag,
    if_true: Thunk,
    if_false: Thunk,
    mode: Mode = Mode.STRICT,
    name: str = "the result",
) -> Any:
    """Return `if_true() if test else if_false()`."""
    if not isinstance(test, bool):
        trace.loop_log.note_test(test, trace.site, trace.unrolled_trips)
    if trace.catchers:
        return catching.cond(
            trace, test, lambda settled: _cond(trace, settled, if_true, if_false, mode, name)
        )
    return _cond(trace, test, if_true, if_false, mode, name)


def _cond(trace: Tracer, test: Flag, if_true: Thunk, if_false: Thunk, mode: Mode, name: str) -> Any:
    test = flags.simplify(trace, test)
    if isinstance(test, bool):
        return places.run_block(trace, if_true if test else if_false)
    trace.spend(_STEPS_PER_COND)
    site, start = trace.site, trace.tick()
    first = _traced_side(trace, test, True, if_true)
    trace.site = site
    if first.raises:  # Whatever runs after this took the other side, which so needs no region.
        trace.stamp().cond(test, first.region, (), trace.builder.new_region(), ())
        flags.assume(trace, test, False)
        return places.run_block(trace, if_false)
    second = _traced_side(trace, test, False, if_false)
    trace.site = site
    result = sides.join_sides(Joiner(trace, site, start, mode), test, (first, second), name)
    if second.raises:
        flags.assume(trace, test, True)
    if trace.landings:
        landing.resume(trace)
    return result


def split(trace: Tracer, value: object, action: Callable[[Any], object], mode: Mode = Mode.EXACT) -> Any:
    """Return `action(value)`, traced once for each thing that `value` may be."""
    value = flags.narrow(trace, value)
    if type(value) not in UNDECIDED:
        return action(value)
    if trace.hints.rosters:
        action = functools.partial(_for_each_member, trace, action, mode)
    return split_choice(trace, value, action, mode)


def _for_each_member(trace: Tracer, action: Callable[[Any], object], mode: Mode, value: object) -> object:
    if type(value) is not Member:
        return action(value)
    members, position = value.roster.members, value.position

    def among(start: int, stop: int) -> object:
        if stop - start == 1:
            return action(members[start])
        middle = (start + stop) // 2
        test = trace.truth(position < middle)
        return cond(trace, test, lambda: among(start, middle), lambda: among(middle, stop), mode)

    outer = trace.branched_members
    if outer * len(members) > _MOST_MEMBERS:
        raise refuse(
            f"a run picks among {len(members):,} `{value.roster.kind.__name__}` objects, and this would have "
            "to be traced for each.",
            "Use their attributes and methods, or their positions in the list.",
        )
    trace.branched_members *= len(members)
    try:
        return among(0, len(members))
    finally:
        trace.branched_members = outer


def split_choice(
    trace: Tracer, value: object, action: Callable[[Any], object], mode: Mode = Mode.EXACT
) -> Any:
    """Like `split`, for an action that takes a `Member` as it is."""
    value = flags.narrow(trace, value)
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is not Choice:
        return action(value)
    # Absence goes first: it usually raises, and then the rest needs no region.
    options = sorted(value.options, key=lambda option: option[1] is not ABSENT and option[1] is not None)
    return select(trace, options, action, mode)


def select(
    trace: Tracer, options: Sequence[tuple[Flag, object]], action: Callable[[Any], object], mode: Mode
) -> Any:
    """Apply `action` to the option whose flag holds. The last flag is not consulted."""
    if len(options) == 1:
        return split_choice(trace, options[0][1], action, mode)
    middle = len(options) // 2
    test = flags.any_of(trace, (flag for flag, _ in options[:middle]))

    def half(chosen: Sequence[tuple[Flag, object]]) -> Any:
        if len(chosen) == 1 and not isinstance(chosen[0][0], bool):
            flags.assume(trace, chosen[0][0], True)
        return select(trace, chosen, action, mode)

    return cond(trace, test, lambda: half(options[:middle]), lambda: half(options[middle:]), mode)


def split_all(
    trace: Tracer, values: Sequence[object], action: Callable[..., object], mode: Mode = Mode.EXACT
) -> Any:
    """Return `action(*values)`, with no `Choice` among them."""
    for position, value in enumerate(values):
        if type(value) in UNDECIDED:
            before, after = values[:position], values[position + 1 :]
            return split(
                trace,
                value,
                lambda option: split_all(trace, (*before, option, *after), action, mode),  # noqa: B023
                mode,
            )
    return action(*values)


def split_arguments(
    trace: Tracer,
    args: Args,
    kwargs: Kwargs,
    action: Callable[[Args, Kwargs], object],
    mode: Mode = Mode.EXACT,
) -> Any:
    """Return `action(args, kwargs)`, with no `Choice` among those."""
    values = (*args, *kwargs.values())
    return split_all(trace, values, lambda *chosen: action(*unflatten(kwargs, chosen)), mode)


def require_present(trace: Tracer, value: object, error: Callable[[], BaseException]) -> Any:
    """Return a variable's or an item's value, raising `error()` wherever it is absent."""
    value = flags.narrow(trace, value)
    if value is ABSENT:
        raise error()
    if value is DEAD:
        raise Unreachable
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is not Choice or (absent := value.flag_of(ABSENT)) is False:
        return value

    def fail() -> None:
        raise error()

    return cond(trace, absent, fail, lambda: leaves.present_part(value))


def try_statement(trace: Tracer, catches: Catches, run: Callable[[Catcher], Exit]) -> Exit:
    """Return `run(catcher)`, traced for each outcome of the tests that decide whether a clause runs."""
    site, traces, start = trace.site, 0, trace.steps

    library_start = trace.library_steps

    def attempt(decisions: dict[Hashable, bool]) -> Exit:
        nonlocal traces
        traces += 1
        trace.site = site
        catcher = Catcher(trace, catches, decisions)
        earlier_refusal, level = trace.refusal, trace.journal.open(trace.tick())
        try:
            return run(catcher)
        except TraceError as error:
            has_budget = len(decisions) < _MAX_DECISIONS and traces < _MAX_TRACES
            in_libraries = (
                trace.library_steps - library_start if trace.step_limit is None else trace.steps - start
            )
            has_budget &= in_libraries < _MAX_LIBRARY_STEPS
            if error is not catcher.refusal:
                raise
            if not catcher.open_test or level.irreversible or not has_budget:
                landing.require(trace)
                raise
            trace.journal.roll_back()
        finally:
            if trace.journal.levels and trace.journal.levels[-1] is level:
                trace.journal.commit()
        trace.refusal, trace.site = earlier_refusal, site
        key, test = catcher.open_test
        # The next traces must not know the outcome until they reach the test, or they would take other ways.
        disguised = numbers.truth(trace, trace.cast(test, INT64))
        return cond_exit(
            trace,
            disguised,
            lambda: attempt(decisions | {key: True}),
            lambda: attempt(decisions | {key: False}),
        )

    return attempt({})


def cond_exit(trace: Tracer, test: Flag, if_true: Block, if_false: Block) -> Exit:
    """Like `cond`, for parts of the user's program that end as a block does."""
    outcome: Exit = cond(trace, test, if_true, if_false)
    return outcome


def split_exit(trace: Tracer, value: object, block: Callable[[Any], Exit]) -> Exit:
    """Likewise for `split`."""
    outcome: Exit = split(trace, value, block, Mode.STRICT)
    return outcome


def proceed(trace: Tracer, outcome: Exit, rest: Block) -> Exit:
    """Run the rest of a block wherever the statements before it did not exit."""
    if outcome is None:
        return places.run_block(trace, rest)
    return split_exit(trace, outcome, lambda taken: places.run_block(trace, rest) if taken is None else taken)
