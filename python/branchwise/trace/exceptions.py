"""Exceptions: deferring them to their branch, `try` and `with`, and what a failed run reports."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

from branchwise import _engine
from branchwise.errors import TraceError
from branchwise.trace import attributes, branches, calls, catching, operators, places, sites, templates
from branchwise.trace.context import Trace, Unreachable, plainly, refuse, remember
from branchwise.trace.forms import Mode
from branchwise.trace.hints import Retry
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
    trace.error_sites[id(error)] = (error, trace.site)
    return True


class Cleanup:
    """An enclosing `try` or `with`, as seen by an error that is raised at run time."""

    def __init__(self, trace: Trace, unwind: Callable[[BaseException], None] | None) -> None:
        self.parent: Cleanup | None = trace.cleanup
        self.site = trace.site
        self.caller = trace.caller
        self.unwind = unwind  # Traces what the statement does with an exception, if that can be done twice.
        self.matters = False  # Whether skipping it could be noticed.
        trace.all_cleanups.append(self)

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
            except BaseException as replacement:
                if not belongs_to_program(trace, replacement):
                    raise
                error = replacement
    finally:
        trace.cleanup, trace.caller = saved
    site = trace.error_sites[id(error)][1]
    trace.site = (*site[:3], _Skipped(skipped))
    writer = templates.TemplateWriter(trace, templates.Purpose.SHOW)
    trace.hosts.append((itself, writer.write((error,))))
    trace.stamp().fail(len(trace.hosts) - 1, writer.values)
    trace.deferred_errors.append((site, error))


def itself(error: BaseException) -> BaseException:
    return error


class ErrorReporter:
    """Gives an error of a run the traceback of the line that it belongs to."""

    def __init__(self, node_sites: list[Site]) -> None:
        self.sites = node_sites

    def __call__(self, error: BaseException, index: int) -> BaseException:
        if not 0 <= index < len(self.sites):
            return error
        site = self.sites[index]
        if (
            type(error) is NotImplementedError
            and not isinstance(site[3], _Skipped)
            and not error.__traceback__
        ):
            error = TraceError(f"{sites.label(site)}: {error}{sites.quote(site)}")
        error = error.with_traceback(sites.traceback_of(site, sites.users_frames(error)))
        skipped = next((cleanup for cleanup in _cleanups(site[3]) if cleanup.matters), None)
        if skipped is None or not isinstance(error, Exception) or isinstance(error, TraceError):
            return error
        refusal = TraceError(
            f"{sites.label(skipped.site)}: the graph raised {type(error).__name__} inside this block, "
            f"and cannot run the block's cleanup.{sites.quote(skipped.site)}\n"
            "Test for the condition before the block, or put the block around the decorated call."
        )
        refusal.__cause__ = error
        return refusal


def _cleanups(innermost: Any) -> Iterator[Cleanup]:
    if isinstance(innermost, _Skipped):
        yield from innermost.cleanups
        return
    while innermost is not None:
        yield innermost
        innermost = innermost.parent


def _cannot_catch(kind: type[BaseException], site: Site) -> TraceError:
    what = "a callback's exception" if kind is AnyError else f"a {kind.__name__}"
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

    return catching.try_statement(trace, handler_for, functools.partial(_try_once, trace, body, orelse))


def _try_once(trace: Trace, body: Any, orelse: Any, catcher: catching.Catcher) -> Any:
    site, builder, handler_for = trace.site, trace.builder, catcher.handles

    def unwind(error: BaseException) -> None:
        if handler_for(type(error)):
            catcher.refusal = _cannot_catch(type(error), site)
            raise catcher.refusal

    def refuse_catchable() -> None:
        kinds = [kind for bit, kind in enumerate(_engine.ERROR_TYPES) if builder.raised >> bit & 1]
        builder.raised |= raised_before
        for kind in (*kinds, *trace.raised_types[checks_before:]):
            if kind not in _NOT_THE_PROGRAMS and handler_for(kind):
                raise _cannot_catch(kind, site)

    raised_before, builder.raised = builder.raised, 0
    checks_before = len(trace.raised_types)
    try:
        with Cleanup(trace, unwind).active(trace), catcher.active(trace):
            outcome = places.run_block(trace, body)
    except Unreachable:
        refuse_catchable()
        raise
    except BaseException as error:
        if not belongs_to_program(trace, error):
            builder.raised |= raised_before
            raise
        refuse_catchable()
        handler = handler_for(type(error))
        if handler is None:
            raise
        return places.run_block(trace, handler, error)
    refuse_catchable()
    return proceed(trace, outcome, orelse) if orelse else outcome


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


def try_finally(trace: Trace, body: Any, final: Any) -> Any:
    site = trace.site

    def unwind(error: BaseException) -> None:
        if places.run_block(trace, final) is not None:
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
    check_manager(manager)
    enter, leave = (attributes.special_method(trace, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    is_converted = calls.is_converted(leave)
    generator = (
        getattr(manager, "gen", None) if isinstance(manager, contextlib.AbstractContextManager) else None
    )

    def exit_with(error: BaseException | None) -> Any:
        trace.site = site
        details = (None, None, None) if error is None else (type(error), error, None)
        return calls.call(trace, leave, details, {})

    def unwind(error: BaseException) -> None:
        if is_converted and operators.truth(trace, exit_with(error)) is not False:
            raise _cannot_catch(type(error), site)

    value = calls.call(trace, enter, (), {})
    trace.site = site
    cleanup = Cleanup(trace, unwind if generator is None else None)
    if generator is not None:
        cleanup.matters = _has_except_clause(generator.gi_code)
    elif is_converted:
        cleanup.matters = _reads_exception(leave.__func__.__code__)
    effects = 0
    try:
        with cleanup.active(trace):
            outcome = places.run_block(trace, body, value)
    except BaseException as error:
        if not belongs_to_program(trace, error):
            cleanup.matters |= is_converted
            if not is_converted:
                leave(None, None, None)  # A real lock or file must be released.
            raise
        effects = trace.builder.effect_count
        swallowed = operators.truth(trace, exit_with(error))
        cleanup.matters |= trace.builder.effect_count > effects
        return branches.cond(trace, swallowed, lambda: None, functools.partial(reraise, error))
    effects = trace.builder.effect_count
    exit_with(None)
    cleanup.matters |= trace.builder.effect_count > effects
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


def _has_except_clause(code: CodeType) -> bool:
    names = [instruction.opname for instruction in dis.get_instructions(code)]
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
        cleanup.unwind = None


def fail_if_refused(trace: Trace) -> None:
    """Raise the refusal that user code caught, if there was one."""
    if trace.refusal is not None:
        raise remember(trace.refusal)
