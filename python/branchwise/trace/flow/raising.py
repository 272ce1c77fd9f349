"""Exceptions under a run-time test: whose they are, and how they become `raise` ops."""

from __future__ import annotations

import contextlib
import dis
import itertools
import os
from collections.abc import Iterator
from types import CodeType, GeneratorType

from branchwise import convert
from branchwise.base.errors import TraceError
from branchwise.core import sites
from branchwise.core.context import Unreachable, plainly, refuse
from branchwise.core.host_objects import HostError, users_view
from branchwise.core.sites import Site
from branchwise.trace.state import tracer
from branchwise.trace.state.tracer import Cleanup, Tracer


class Thrown(Unreachable):
    """Every way to this point has put an exception in a landing."""


_CONVERTER = tuple(folder + os.sep for folder in convert.__path__)
_SLIPS = (AttributeError, NameError, LookupError, TypeError, RuntimeError, StopIteration)


def is_our_bug(error: BaseException) -> bool:
    """Whether the tracer itself failed, as opposed to raising what Python or NumPy would."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None:
        return False
    code = traceback.tb_frame.f_code
    if not sites.is_machinery(code.co_filename) and not code.co_filename.startswith(_CONVERTER):
        return False
    if dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS":
        return isinstance(error, AssertionError)
    if code is Tracer.add_node.__code__:
        return isinstance(error, RuntimeError)
    return isinstance(error, _SLIPS) and code is not plainly.__code__


def _comes_from_raise(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    return (
        traceback is None
        or dis.opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    )


def belongs_to_program(trace: Tracer, error: BaseException) -> bool:
    """Whether the undecorated function would raise this too. If so, note where."""
    if isinstance(error, TraceError) or not isinstance(error, (Exception, SystemExit)):
        return False
    if isinstance(error, MemoryError) and id(error) not in trace.error_sites and not _comes_from_raise(error):
        return False
    if id(error) in trace.error_sites:
        return True
    if isinstance(error, RecursionError) and not _comes_from_raise(error):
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


class Skipped:
    """The cleanups that a `raise` op could not run, in the place of a site's cleanup."""

    def __init__(self, cleanups: list[Cleanup]) -> None:
        self.cleanups = cleanups


@contextlib.contextmanager
def deferring(trace: Tracer) -> Iterator[None]:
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


def defer(trace: Tracer, error: BaseException) -> None:
    saved = trace.cleanup, trace.caller, trace.float_modes.place, trace.observer
    trace.observer = None
    skipped = []
    try:
        while (cleanup := trace.cleanup) is not None:
            trace.cleanup, trace.caller, trace.site = cleanup.parent, cleanup.caller, cleanup.site
            trace.float_modes.place = cleanup.float_modes
            if cleanup.unwind is None:
                skipped.append(cleanup)
                continue
            try:
                cleanup.unwind(error)
            except Thrown:
                if unfinished := next((each for each in skipped if not each.is_sure), None):
                    raise cannot_catch(type(error), unfinished.site) from None
                raise
            except BaseException as replacement:
                if not belongs_to_program(trace, replacement):
                    raise
                error = replacement
    finally:
        trace.cleanup, trace.caller, trace.float_modes.place, trace.observer = saved
    site = trace.error_sites[id(error)][1]
    trace.site = site._replace(cleanup=Skipped(skipped))
    trace.raise_later(users_view(error))
    if type(error) is not HostError:
        trace.deferred_errors.append((site, error))


def cleanups_of(innermost: object) -> Iterator[Cleanup]:
    if isinstance(innermost, Skipped):
        yield from innermost.cleanups
    while isinstance(innermost, Cleanup):
        yield innermost
        innermost = innermost.parent


def cannot_catch(kind: type[BaseException], site: Site) -> TraceError:
    what = "a callback's exception" if kind in (AnyError, HostError) else f"a {kind.__name__}"
    return refuse(
        f"this block could catch {what} that is raised only at run time, and a graph cannot do that.",
        "Test for the condition with `if`, or catch the error around the call of the decorated function.",
        site=site,
    )


class AnyError(Exception):
    """Stands for whatever the user's callback may raise."""


def reraise(error: BaseException) -> None:
    raise error


@contextlib.contextmanager
def stepping(trace: Tracer, iterator: object) -> Iterator[None]:
    """Around a step of a generator, whose own `except` clauses no error of a run can reach."""
    if type(iterator) is not GeneratorType or not has_except_clause(iterator.gi_code):
        yield
        return
    cleanup = Cleanup(trace, None)
    cleanup.matters = True
    with cleanup.active(trace):
        yield


def opnames(code: CodeType) -> list[str]:
    return [instruction.opname for instruction in dis.get_instructions(code)]


def has_except_clause(code: CodeType) -> bool:
    names = opnames(code)
    return "CHECK_EXC_MATCH" in names or ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(names)


def release_frames(trace: Tracer) -> None:
    """Keep a finished trace from holding the frames that made it, and so the caller's variables."""
    for error, _ in trace.error_sites.values():
        error.__traceback__ = None
    for cleanup in trace.all_cleanups:
        cleanup.unwind, cleanup.catches, cleanup.ignores_hosts = None, tracer.catches_nothing, bool
