"""Exceptions: deferring them to their branch, `try` and `with`, and what a failed run reports."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, GeneratorType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.errors import TraceError
from branchwise.trace import (
    attributes,
    branches,
    calls,
    catching,
    frames,
    generators,
    host_calls,
    landing,
    operators,
    places,
    sites,
    templates,
)
from branchwise.trace.context import Trace, Unreachable, plainly, refuse, remember
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
from branchwise.trace.host_objects import HostError, HostObject, as_raisable, users_view
from branchwise.trace.sites import Site

Handler = tuple[Callable[[], Any] | None, Callable[[BaseException], Any]]

_INTERNAL = tuple(sites.PACKAGE + name + os.sep for name in ("trace", "numpy_api", "convert", "gradients"))
_SLIPS = (AttributeError, NameError, LookupError, TypeError, RuntimeError, StopIteration)


def is_our_bug(error: BaseException) -> bool:
    """Whether the tracer itself failed, as opposed to raising what Python or NumPy would."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or not (code := traceback.tb_frame.f_code).co_filename.startswith(_INTERNAL):
        return False
    if dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS":
        return isinstance(error, AssertionError)
    if code.co_name == "emit":
        return isinstance(error, RuntimeError)
    return isinstance(error, _SLIPS) and code.co_name != "plainly"


def belongs_to_program(trace: Trace, error: BaseException) -> bool:
    """Whether the undecorated function would raise this too. If so, note where."""
    if isinstance(error, (TraceError, MemoryError)) or not isinstance(error, (Exception, SystemExit)):
        return False
    if id(error) in trace.error_sites:
        return True
    if isinstance(error, RecursionError):
        raise refuse("the calls here nest too deeply to trace.", "Rewrite the recursion as a loop.") from None
    if is_our_bug(error):
        problem = f"branchwise failed while tracing this line ({type(error).__name__}: {error})."
        raise refuse(
            problem, "That is a bug in branchwise. `bw.callback` can run this step in Python."
        ) from error
    if id(error.__context__) not in trace.error_sites:  # The tracer was handling something of its own.
        error.__context__ = trace.handling[-1] if trace.handling and trace.handling[-1] is not error else None
    trace.error_sites[id(error)] = (error, trace.site)
    return True


def _never(kind: type[BaseException]) -> bool:
    return False


class Cleanup:
    """An enclosing `try` or `with`, as seen by an error that is raised at run time."""

    def __init__(self, trace: Trace, unwind: Callable[[BaseException], None] | None) -> None:
        self.parent: Cleanup | None = trace.cleanup
        self.site = trace.site
        self.caller = trace.caller
        self.unwind = unwind  # Traces what the statement does with an exception, if that can be done twice.
        self.matters = False  # Whether skipping it could be noticed.
        self.is_sure = False  # Whether a failed run does all that the statement would, with no help.
        self.caught: list[Any] = []  # What its clauses would catch of the host calls that are not tested.
        self.ignores_hosts: Callable[[], bool] = bool  # Whether it is sure to let their exceptions pass.
        self.handles: Callable[[type[BaseException]], Any] = _never
        trace.all_cleanups.append(self)

    def would_see(self, error: BaseException) -> bool:
        """Whether the statement would have done something about an error that ended the run."""
        return self.matters or any(isinstance(error, kinds) for kinds in self.caught)

    @contextlib.contextmanager
    def active(self, trace: Trace) -> Iterator[None]:
        trace.cleanup = self
        try:
            yield
        finally:
            trace.cleanup = self.parent


class _Skipped:
    """The cleanups that a `raise` op could not run, in the place of a site's cleanup."""

    def __init__(self, cleanups: list[Cleanup]) -> None:
        self.cleanups = cleanups


@contextlib.contextmanager
def deferring(trace: Trace) -> Iterator[None]:
    """Turn what the program raises in the current region into a `raise` op."""
    try:
        yield
    except Unreachable:
        pass
    except BaseException as error:
        if not belongs_to_program(trace, error):
            raise
        with contextlib.suppress(Unreachable):
            defer(trace, error)


def defer(trace: Trace, error: BaseException) -> None:
    saved = trace.cleanup, trace.caller
    skipped = []
    try:
        while (cleanup := trace.cleanup) is not None:
            trace.cleanup, trace.caller, trace.site = cleanup.parent, cleanup.caller, cleanup.site
            if cleanup.unwind is None:
                skipped.append(cleanup)
                continue
            try:
                cleanup.unwind(error)
            except landing.Thrown:
                if unfinished := next((each for each in skipped if not each.is_sure), None):
                    raise _cannot_catch(type(error), unfinished.site) from None
                raise
            except BaseException as replacement:
                if not belongs_to_program(trace, replacement):
                    raise
                error = replacement
    finally:
        trace.cleanup, trace.caller = saved
    site = trace.error_sites[id(error)][1]
    trace.site = (*site[:3], _Skipped(skipped))
    writer = templates.TemplateWriter(trace, templates.Purpose.SHOW)
    trace.hosts.append((itself, writer.write((users_view(error),))))
    trace.stamp().fail(len(trace.hosts) - 1, writer.values)
    if type(error) is not HostError:
        trace.deferred_errors.append((site, error))


def itself(error: BaseException) -> BaseException:
    return error


class ErrorReporter:
    """Gives an error of a run the traceback of the line that it belongs to."""

    def __init__(self, node_sites: list[Site]) -> None:
        self.sites = node_sites

    def __call__(self, error: BaseException, index: int, objects: list[Any] | None) -> BaseException:
        if not 0 <= index < len(self.sites):
            return host_calls.leave_all(objects, error, self.sites[0])
        site = self.sites[index]
        return host_calls.leave_all(objects, self._located(error, site), site)

    def _located(self, error: BaseException, site: Site) -> BaseException:
        if (
            type(error) is NotImplementedError
            and not isinstance(site[3], _Skipped)
            and not error.__traceback__
        ):
            error = TraceError(f"{sites.label(site)}: {error}{sites.quote(site)}")
        error = error.with_traceback(sites.traceback_of(site, frames.callees_part(error)))
        skipped = next((cleanup for cleanup in cleanups_of(site[3]) if cleanup.would_see(error)), None)
        if skipped is None or not isinstance(error, Exception) or isinstance(error, TraceError):
            return error
        refusal = TraceError(
            f"{sites.label(skipped.site)}: the graph raised {type(error).__name__} inside this block, "
            f"and cannot run the block's cleanup.{sites.quote(skipped.site)}\n"
            "Test for the condition before the block, or put the block around the decorated call."
        )
        refusal.__cause__ = error
        return refusal


def cleanups_of(innermost: Any) -> Iterator[Cleanup]:
    if isinstance(innermost, _Skipped):
        yield from innermost.cleanups
        return
    while innermost is not None:
        yield innermost
        innermost = innermost.parent


def _cannot_catch(kind: type[BaseException], site: Site) -> TraceError:
    what = "a callback's exception" if kind in (AnyError, HostError) else f"a {kind.__name__}"
    return refuse(
        f"this block could catch {what} that is raised only at run time, and a graph cannot do that.",
        "Test for the condition with `if`, or catch the error around the call of the decorated function.",
        site=site,
    )


def try_except(trace: Trace, body: Any, handlers: Sequence[Handler], orelse: Any) -> Any:
    def handler_for(kind: type[BaseException]) -> Any:
        for types, run in handlers:
            if types is None or kind is AnyError or plainly(issubclass, kind, types()):
                return run
        return None

    run = functools.partial(_try_once, trace, body, handlers, orelse)
    if trace.hints.lands:
        return run(catching.Catcher(trace, handler_for, {}))
    return catching.try_statement(trace, handler_for, run)


def _handle(trace: Trace, handlers: Sequence[Handler], error: BaseException) -> Any:
    """Trace the first clause that takes an exception, or raise it again."""
    if not handlers:
        raise error
    (types, run), site = handlers[0], trace.site
    kinds = BaseException if types is None else types()
    if type(error) is HostError and types is not None:
        takes = operators.truth(trace, host_calls.query(trace, isinstance, error.raised, kinds))
    else:
        takes = types is None or plainly(isinstance, error, kinds)

    clause = functools.partial(_while_handling, trace, error, run, users_view(error))
    trace.site = site
    return branches.cond(trace, takes, clause, lambda: _handle(trace, handlers[1:], error))


def _arrived(trace: Trace, waiting: Any, site: Site) -> BaseException:
    """Return the exception that a landing holds, which a join may have made anew."""
    error: BaseException = as_raisable(waiting)
    trace.error_sites.setdefault(id(error), (error, site))
    return error


def _try_once(
    trace: Trace, body: Any, handlers: Sequence[Handler], orelse: Any, catcher: catching.Catcher
) -> Any:
    site, builder, handler_for = trace.site, trace.builder, catcher.handles
    waiting = landing.Landing(trace) if trace.hints.lands else None

    def unwind(error: BaseException) -> None:
        if type(error) is HostError or handler_for(type(error)):
            if waiting is not None:
                waiting.throw(trace, error)
            catcher.refusal = _cannot_catch(type(error), site)
            raise catcher.refusal

    def refuse_catchable() -> None:
        kinds = [kind for bit, kind in enumerate(_engine.ERROR_TYPES) if builder.raised >> bit & 1]
        builder.raised |= raised_before
        for kind in (*kinds, *trace.raised_types[checks_before:]):
            if kind not in _NOT_THE_PROGRAMS and handler_for(kind):
                raise _cannot_catch(kind, site)
        if any(type(host) is host_calls.HostCall for host, _ in trace.hosts[hosts_before:]):
            cleanup.caught = [BaseException if types is None else types() for types, _ in handlers]

    raised_before, builder.raised = builder.raised, 0
    checks_before, hosts_before = len(trace.raised_types), len(trace.hosts)
    cleanup = Cleanup(trace, unwind)
    cleanup.handles = handler_for
    cleanup.ignores_hosts = lambda: all(
        types is not None and types() in _NOT_FROM_HOSTS for types, _ in handlers
    )

    def block() -> Any:
        with catcher.active(trace):
            return places.run_block(trace, body)

    def after(outcome: Any, error: Any) -> Any:
        trace.site = site
        if error is not None:
            return _handle(trace, handlers, _arrived(trace, error, waiting.site if waiting else site))
        return proceed(trace, outcome, orelse) if orelse else outcome

    try:
        with cleanup.active(trace):
            outcome = block() if waiting is None else waiting.run(trace, block)
    except Unreachable:
        refuse_catchable()
        raise
    except BaseException as error:
        if not belongs_to_program(trace, error):
            builder.raised |= raised_before
            raise
        refuse_catchable()
        return _handle(trace, handlers, error)
    refuse_catchable()
    return after(outcome, None) if waiting is None else waiting.finish(trace, outcome, after)


_NOT_FROM_HOSTS = (StopIteration, GeneratorExit)
# A host's exception is listed by its own type in `Trace.raised_types`.
_NOT_THE_PROGRAMS = (MemoryError, NotImplementedError, TraceError, Exception)


class AnyError(Exception):
    """Stands for whatever the user's callback may raise."""


def proceed(trace: Trace, outcome: Any, rest: Callable[[], Any]) -> Any:
    """Run the rest of a block wherever the statements before it did not exit."""
    if outcome is None:
        return places.run_block(trace, rest)
    return branches.split(
        trace,
        outcome,
        lambda taken: places.run_block(trace, rest) if taken is None else taken,
        Mode.STRICT,
    )


def reraise(error: BaseException) -> None:
    raise error


def _while_handling(trace: Trace, error: BaseException, block: Any, *args: Any) -> Any:
    trace.handling.append(error)
    try:
        raise error  # For a bare `raise`, and as the context of any other.
    except BaseException:
        return places.run_block(trace, block, *args)
    finally:
        trace.handling.pop()


def try_finally(trace: Trace, body: Any, final: Any) -> Any:
    site = trace.site

    def unwind(error: BaseException) -> None:
        if _while_handling(trace, error, final) is not None:
            raise _cannot_catch(type(error), site)

    cleanup = Cleanup(trace, unwind)
    is_awaiting = sites.key_of(site) in trace.hints.unwinding
    awaiting = catching.Catcher(trace, lambda _: is_awaiting, {})

    def finish() -> Any:
        effects = trace.builder.effect_count
        cleanup.matters, mattered = True, cleanup.matters  # Stays so if the block raises.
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
        if not belongs_to_program(trace, error):
            raise
        return proceed(trace, finish(), functools.partial(reraise, error))
    return proceed(trace, finish(), lambda: outcome)


def with_block(trace: Trace, manager: Any, body: Any) -> Any:
    site = trace.site
    if type(manager) in operators.UNDECIDED:
        return branches.split(trace, manager, lambda option: with_block(trace, option, body), Mode.STRICT)
    if isinstance(manager, np.errstate):  # It only governs warnings, which a graph does not issue.
        check_manager(manager)
        return places.run_block(trace, body, None)
    if host_calls.is_host(manager):
        return _with_host(trace, manager, body)
    if hasattr(type(manager), "_recreate_cm") and (run := generators.as_manager(trace, manager)):
        return run(functools.partial(places.run_block, trace, body))
    enter, leave = (attributes.special_method(trace, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    generator = (
        getattr(manager, "gen", None) if isinstance(manager, contextlib.AbstractContextManager) else None
    )
    reads_exception = calls.is_converted(leave) and _reads_exception(leave.__func__.__code__)
    waiting = landing.Landing(trace) if trace.hints.lands and reads_exception and not generator else None

    def exit_with(error: BaseException | None) -> Any:
        trace.site = site
        return calls.call(trace, leave, exit_arguments(trace, error), {})

    def unwind(error: BaseException) -> None:
        if waiting is not None:
            waiting.throw(trace, error)
        if operators.truth(trace, exit_with(error)) is not False:
            landing.require(trace)
            raise _cannot_catch(type(error), site)

    def finish(outcome: Any, error: Any) -> Any:
        effects = _unsure_effects(trace)
        if error is not None:
            error = _arrived(trace, error, waiting.site if waiting else site)
        swallowed = exit_with(error)
        cleanup.matters |= _unsure_effects(trace) > effects and not cleanup.is_sure
        if error is None:
            return outcome
        flag = operators.truth(trace, swallowed)
        return branches.cond(trace, flag, lambda: None, functools.partial(reraise, error))

    value = calls.call(trace, enter, (), {})
    trace.site = site
    cleanup = Cleanup(trace, unwind if generator is None else None)
    if generator is not None:
        cleanup.matters = _has_except_clause(generator.gi_code)
        cleanup.is_sure = "PUSH_EXC_INFO" not in _opnames(generator.gi_code)  # An error just ends it.
    else:
        cleanup.matters = reads_exception
        cleanup.handles = lambda _: reads_exception
    block = functools.partial(places.run_block, trace, body, value)
    try:
        with cleanup.active(trace):
            outcome = block() if waiting is None else waiting.run(trace, block)
    except BaseException as error:
        if not belongs_to_program(trace, error):
            cleanup.matters |= not cleanup.is_sure
            raise
        return finish(None, error)
    return finish(outcome, None) if waiting is None else waiting.finish(trace, outcome, finish)


@contextlib.contextmanager
def stepping(trace: Trace, iterator: Any) -> Iterator[None]:
    """Around a step of a generator, whose own `except` clauses no error of a run can reach."""
    if type(iterator) is not GeneratorType or not _has_except_clause(iterator.gi_code):
        yield
        return
    cleanup = Cleanup(trace, None)
    cleanup.matters = True
    with cleanup.active(trace):
        yield


def _unsure_effects(trace: Trace) -> int:
    return trace.builder.effect_count - trace.sure_effects


def exit_arguments(trace: Trace, error: BaseException | None) -> tuple[Any, Any, None]:
    seen = None if error is None else users_view(error)
    if type(seen) is HostObject:
        return host_calls.query(trace, type, seen), seen, None
    return (None if error is None else type(error)), error, None


def _with_host(trace: Trace, manager: Any, body: Any) -> Any:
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
        if belongs_to_program(trace, error):
            leave(error)
        raise
    leave(None)
    return outcome


def check_manager(manager: Any) -> None:
    if isinstance(manager, np.errstate):
        with np.errstate(**{kind: getattr(manager, f"_{kind}") for kind in _FLOAT_ERRORS}):
            refuse_raising_floats()


_FLOAT_ERRORS = ("all", "divide", "over", "under", "invalid")


def refuse_raising_floats() -> None:
    if not {"raise", "call"}.isdisjoint(np.geterr().values()):
        raise refuse(
            "NumPy is set to raise on floating-point errors, and a graph does not detect them.",
            "Test the result with `np.isfinite`, or find the error by running under `bw.eager()`.",
        )


def _opnames(code: CodeType) -> list[str]:
    return [instruction.opname for instruction in dis.get_instructions(code)]


def _has_except_clause(code: CodeType) -> bool:
    names = _opnames(code)
    return "CHECK_EXC_MATCH" in names or ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(names)


def _reads_exception(code: CodeType) -> bool:
    details = set(code.co_varnames[1 : max(code.co_argcount, 2)])
    loaded = (
        instruction.argval for instruction in dis.get_instructions(code) if "LOAD_" in instruction.opname
    )
    return any(not details.isdisjoint(name if isinstance(name, tuple) else [name]) for name in loaded)


def release_frames(trace: Trace) -> None:
    """Keep a finished trace from holding the frames that made it, and so the caller's variables."""
    for error, _ in trace.error_sites.values():
        error.__traceback__ = None
    for cleanup in trace.all_cleanups:
        cleanup.unwind, cleanup.handles, cleanup.ignores_hosts = None, _never, bool


def fail_if_refused(trace: Trace) -> None:
    """Raise the refusal that user code caught, if there was one."""
    if trace.refusal is not None:
        raise remember(trace.refusal)
