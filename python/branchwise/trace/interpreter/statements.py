"""The `try` and `with` statements."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeAlias

import numpy as np

from branchwise.base.errors import TraceError
from branchwise.core import places, sites
from branchwise.core.context import Flag, Unreachable, own, plainly
from branchwise.core.hints import Retry
from branchwise.core.host_objects import HostError, HostObject, as_raisable, users_view
from branchwise.core.sites import Site
from branchwise.core.symbolic import UNDECIDED, Block, Exit
from branchwise.trace.flow import branches, landing, op_errors, raising
from branchwise.trace.flow.raising import AnyError
from branchwise.trace.objects import float_errors, generators, host_calls, lookups, text
from branchwise.trace.state import purity
from branchwise.trace.state.tracer import Body, Catcher, Cleanup, Landing, Tracer

# What gives the types that an `except` clause takes, unless it is bare, and its block.
Clause: TypeAlias = tuple[Callable[[], Any] | None, Callable[[BaseException], Any]]

_NOT_FROM_HOSTS = (StopIteration, GeneratorExit)
# A host's exception is listed by its own type in `Trace.raised_types`.
_NOT_THE_PROGRAMS = (MemoryError, NotImplementedError, TraceError, Exception)


def try_except(trace: Tracer, body: Any, clauses: Sequence[Clause], orelse: Block | None) -> object:
    def clause_for(kind: type[BaseException]) -> object:
        site = trace.site  # Reading a clause's types moves it.
        takers = (run for types, run in clauses if types is None or kind is AnyError or _takes(types(), kind))
        found = next(takers, None)
        trace.site = site
        return found

    run = functools.partial(_try_once, trace, body, clauses, orelse)
    if trace.hints.lands:
        return run(Catcher(trace, clause_for, {}))
    return branches.try_statement(trace, clause_for, run)


def _takes(kinds: Any, kind: type[BaseException]) -> bool:
    return plainly(issubclass, kind, kinds)


def _catch(trace: Tracer, clauses: Sequence[Clause], error: BaseException) -> Exit:
    """Trace the first clause that takes an exception, or raise it again."""
    if not clauses:
        raise error
    (types, run), site = clauses[0], trace.site
    kinds = BaseException if types is None else types()
    if type(error) is HostError and types is not None:
        takes = trace.truth(host_calls.query(trace, isinstance, error.raised, kinds))
    else:
        takes = types is None or plainly(isinstance, error, kinds)

    clause = functools.partial(_while_handling, trace, error, run, users_view(error))
    trace.site = site
    return branches.cond_exit(trace, takes, clause, lambda: _catch(trace, clauses[1:], error))


def _land(trace: Tracer, waiting: Landing, outcome: Exit, then: Callable[[Exit, object], Exit]) -> Exit:
    """Return `then(outcome, error)`, in which the error is `None` wherever there is none."""
    landing.resume(trace)
    return branches.split_exit(trace, waiting.place.get(), lambda error: then(outcome, error))


def check_as_branch(
    trace: Tracer, ok: Flag, kind: type[Exception], message: Callable[..., str], values: tuple[object, ...]
) -> bool:
    def fail() -> None:
        raise own(trace, kind(text.apply(trace, message, *values)))

    site = trace.site
    is_awaited = any(catcher.catches(kind) for catcher in trace.catchers)
    trace.site = site  # Asking the clauses has moved it.
    if not is_awaited:
        return False
    try:
        branches.cond(trace, ok, lambda: None, fail)
    except kind as error:  # The `try` has been split on this test, so the error is the program's.
        trace.error_sites.setdefault(id(error), (error, trace.site))
        raise
    return True


def _arrived(trace: Tracer, waiting: object, site: Site) -> BaseException:
    """Return the exception that a landing holds, which a join may have made anew."""
    error: BaseException = as_raisable(waiting)
    trace.error_sites.setdefault(id(error), (error, site))
    return error


def _try_once(
    trace: Tracer, body: Block, clauses: Sequence[Clause], orelse: Block | None, catcher: Catcher
) -> Exit:
    site, builder, clause_for = trace.site, trace.builder, catcher.catches
    waiting = Landing(trace) if trace.hints.lands else None

    def unwind(error: BaseException) -> None:
        if type(error) is HostError or clause_for(type(error)):
            if waiting is not None:
                landing.throw(trace, waiting, error)
            catcher.refusal = raising.cannot_catch(type(error), site)
            raise catcher.refusal

    def note_uncaught() -> None:
        """Make a run refuse if it fails in a way that a clause should have caught."""
        cleanup.misses_ops = any(map(clause_for, op_errors.kinds_in(builder.raised)))
        if cleanup.misses_ops:
            landing.require(trace)
        calls_hosts = any(isinstance(host, host_calls.HostCall) for host, _ in trace.hosts[hosts_before:])
        if calls_hosts or cleanup.misses_ops or trace.foreign_loops > loops_before:
            cleanup.caught = [BaseException if types is None else types() for types, _ in clauses]

    def refuse_catchable() -> None:
        note_uncaught()
        builder.raised |= raised_before
        for kind in trace.raised_types[checks_before:]:
            if kind not in _NOT_THE_PROGRAMS and clause_for(kind):
                raise raising.cannot_catch(kind, site)

    raised_before, builder.raised = builder.raised, 0
    checks_before, hosts_before = len(trace.raised_types), len(trace.hosts)
    loops_before = trace.foreign_loops
    cleanup = Cleanup(trace, unwind)
    cleanup.catches = clause_for
    cleanup.ignores_hosts = lambda: all(
        types is not None and _is_not_from_hosts(site, types()) for types, _ in clauses
    )

    def block() -> Exit:
        with catcher.active(trace):
            return places.run_block(trace, body)

    def after(outcome: Exit, error: object) -> Exit:
        trace.site = site
        if error is not None:
            return _catch(trace, clauses, _arrived(trace, error, waiting.site if waiting else site))
        return branches.proceed(trace, outcome, orelse) if orelse else outcome

    try:
        with cleanup.active(trace):
            outcome = block() if waiting is None else landing.run(trace, waiting, block)
    except Unreachable:
        refuse_catchable()
        raise
    except BaseException as error:
        if not raising.belongs_to_program(trace, error):
            if error is catcher.refusal:
                note_uncaught()  # Moving the test would leave those ops outside the `try`.
            builder.raised |= raised_before
            raise
        refuse_catchable()
        return _catch(trace, clauses, error)
    refuse_catchable()
    return after(outcome, None) if waiting is None else _land(trace, waiting, outcome, after)


def _is_not_from_hosts(site: Site, kinds: Any) -> bool:
    """Whether a clause's type is one that compiled code does not raise. A run refuses if it does."""
    if isinstance(kinds, tuple):
        return all(_is_not_from_hosts(site, kind) for kind in kinds)
    if kinds in _NOT_FROM_HOSTS:
        return True
    folder = f"-packages{os.sep}{purity.package_of(kinds)}{os.sep}"
    is_librarys_own = folder in site.code.co_filename and purity.package_of(kinds) not in ("numpy", "scipy")
    return is_librarys_own and purity.is_converted_class(kinds)


def _while_handling(trace: Tracer, error: BaseException, block: Callable[..., Exit], *args: object) -> Exit:
    trace.handling.append(error)
    trace.handling_depths[id(error)] = len(trace.region_starts)
    try:
        raise error  # For a bare `raise`, and as the context of any other.
    except BaseException:
        return places.run_block(trace, block, *args)
    finally:
        trace.handling_depths.pop(id(trace.handling.pop()), None)


def try_finally(trace: Tracer, body: Block, final: Block) -> Exit:
    site = trace.site

    def unwind(error: BaseException) -> None:
        with cleanup.finishing(trace):
            overriding = _while_handling(trace, error, final)
        if overriding is not None:
            raise raising.cannot_catch(type(error), site)

    cleanup = Cleanup(trace, unwind)
    is_awaiting = sites.key_of(site) in trace.hints.unwinding
    if sites.in_library(site):  # One that only restores a setting need not follow a host's error.
        cleanup.ignores_hosts = lambda: not is_awaiting
    awaiting = Catcher(trace, lambda _: is_awaiting, {})

    def finish() -> Exit:
        effects = trace.builder.effect_count
        cleanup.matters, mattered = True, cleanup.matters  # Stays so if the block raises.
        with cleanup.finishing(trace):
            overriding = places.run_block(trace, final)
        cleanup.matters = mattered or overriding is not None or trace.builder.effect_count > effects
        if overriding is None and trace.builder.effect_count > effects and not is_awaiting:
            trace.hints.unwinding.add(sites.key_of(site))
            raise Retry
        return overriding

    try:
        with cleanup.active(trace), awaiting.active(trace):
            outcome = places.run_block(trace, body)
    except Unreachable:
        cleanup.matters = True
        raise
    except BaseException as error:
        if not raising.belongs_to_program(trace, error):
            raise
        return branches.proceed(trace, finish(), functools.partial(raising.reraise, error))
    return branches.proceed(trace, finish(), lambda: outcome)


def with_block(trace: Tracer, manager: object, body: Body) -> Exit:
    site = trace.site
    if type(manager) in UNDECIDED:
        return branches.split_exit(trace, manager, lambda option: with_block(trace, option, body))
    if isinstance(manager, np.errstate):
        with float_errors.within(trace, manager):
            return places.run_block(trace, body, None)
    if host_calls.is_host(manager):
        return _with_host(trace, manager, body)
    if hasattr(type(manager), "_recreate_cm") and (run := generators.as_manager(trace, manager)):
        return run(functools.partial(places.run_block, trace, body))
    enter, leave = (lookups.special_method(trace, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    generator = (
        getattr(manager, "gen", None) if isinstance(manager, contextlib.AbstractContextManager) else None
    )
    reads_exception = purity.is_converted(leave) and _reads_exception(leave.__func__.__code__)
    waiting = Landing(trace) if trace.hints.lands and reads_exception and not generator else None

    def exit_with(error: BaseException | None) -> object:
        trace.site = site
        with cleanup.finishing(trace):
            return trace.call(leave, exit_arguments(trace, error), {})

    def unwind(error: BaseException) -> None:
        if waiting is not None:
            landing.throw(trace, waiting, error)
        if trace.truth(exit_with(error)) is not False:
            landing.require(trace)
            raise raising.cannot_catch(type(error), site)

    def finish(outcome: Exit, error: object) -> Exit:
        effects = _unsure_effects(trace)
        if error is not None:
            error = _arrived(trace, error, waiting.site if waiting else site)
        swallowed = exit_with(error)
        cleanup.matters |= _unsure_effects(trace) > effects and not cleanup.is_sure
        if error is None:
            return outcome
        flag = trace.truth(swallowed)
        return branches.cond_exit(trace, flag, lambda: None, functools.partial(raising.reraise, error))

    value = trace.call(enter, (), {})
    trace.site = site
    cleanup = Cleanup(trace, unwind if generator is None else None)
    if generator is not None:
        cleanup.matters = raising.has_except_clause(generator.gi_code)
        cleanup.is_sure = "PUSH_EXC_INFO" not in raising.opnames(generator.gi_code)  # An error just ends it.
    else:
        cleanup.matters = reads_exception
        cleanup.catches = lambda _: reads_exception
    may_swallow = reads_exception and not generator and _may_return_true(leave.__func__.__code__)

    def block() -> Exit:
        builder = trace.builder
        raised_before, builder.raised = builder.raised, 0
        try:
            outcome = places.run_block(trace, body, value)
        finally:
            cleanup.misses_ops = may_swallow and bool(op_errors.kinds_in(builder.raised))
            builder.raised |= raised_before
        if cleanup.misses_ops:
            landing.require(trace)
        return outcome

    try:
        with cleanup.active(trace):
            outcome = block() if waiting is None else landing.run(trace, waiting, block)
    except BaseException as error:
        if not raising.belongs_to_program(trace, error):
            cleanup.matters |= not cleanup.is_sure
            raise
        return finish(None, error)
    return finish(outcome, None) if waiting is None else _land(trace, waiting, outcome, finish)


def _unsure_effects(trace: Tracer) -> int:
    return trace.builder.effect_count - trace.sure_effects


def exit_arguments(trace: Tracer, error: BaseException | None) -> tuple[object, object, None]:
    seen = users_view(error)
    if type(seen) is HostObject:
        return host_calls.query(trace, type, seen), seen, None
    return (None if error is None else type(error)), error, None


def _with_host(trace: Tracer, manager: object, body: Body) -> Exit:
    site = trace.site

    def leave(error: BaseException | None) -> None:
        trace.site = site
        host_calls.leave(trace, manager, error)

    value = host_calls.enter(trace, manager)
    if id(manager) in trace.bars:
        value = manager
    cleanup = Cleanup(trace, leave)
    cleanup.is_sure = True
    try:
        with cleanup.active(trace):
            outcome = places.run_block(trace, body, value)
    except BaseException as error:
        if raising.belongs_to_program(trace, error):
            leave(error)
        raise
    leave(None)
    return outcome


def _may_return_true(code: CodeType) -> bool:
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname == "RETURN_CONST" and instruction.argval:
            return True
        if instruction.opname == "RETURN_VALUE" and (before.opname != "LOAD_CONST" or before.argval):
            return True
    return False


def _reads_exception(code: CodeType) -> bool:
    details = set(code.co_varnames[1 : max(code.co_argcount, 2)])
    loaded = (
        instruction.argval for instruction in dis.get_instructions(code) if "LOAD_" in instruction.opname
    )
    return any(not details.isdisjoint(name if isinstance(name, tuple) else [name]) for name in loaded)
