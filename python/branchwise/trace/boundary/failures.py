"""What a failed run raises."""

from __future__ import annotations

import re

from branchwise.base.errors import IntegerLimitError, PowerTypeError, TraceError
from branchwise.core import sites
from branchwise.core.sites import Site
from branchwise.trace.flow import raising
from branchwise.trace.flow.raising import Skipped
from branchwise.trace.objects import host_calls
from branchwise.trace.state import invokers
from branchwise.trace.state.call_state import Objects

_OVERFLOW = "a Python int in a traced function outgrew 64 bits"  # As the engine says it.
_OTHER_POWER = re.compile(r" \*\* \S+ is (complex|a float) in Python")


class ErrorReporter:
    """Gives an error of a run the traceback of the line that it belongs to."""

    def __init__(self, node_sites: list[Site]) -> None:
        self.sites = node_sites

    def __call__(self, error: BaseException, index: int, objects: Objects | None) -> BaseException:
        if not 0 <= index < len(self.sites):
            return host_calls.leave_all(objects, error, self.sites[0])
        site = self.sites[index]
        return host_calls.leave_all(objects, self._located(error, site), site)

    def _located(self, error: BaseException, site: Site) -> BaseException:
        if type(error) is OverflowError and error.args == (_OVERFLOW,):  # Python would go on.
            error = IntegerLimitError(
                f"{sites.label(site)}: an integer that is known only at run time outgrew 64 bits here."
                f"{sites.quote(site)}\n"
                "Compute with floats, or with `np.int64` if it should wrap around, "
                "or pass the finished number."
            )
        is_engines = not isinstance(site.cleanup, Skipped) and not error.__traceback__
        if type(error) is NotImplementedError and is_engines:
            kind = PowerTypeError if _OTHER_POWER.search(str(error)) else TraceError
            error = kind(f"{sites.label(site)}: {error}{sites.quote(site)}")
        error = error.with_traceback(sites.traceback_of(site, invokers.callees_part(error)))
        skipped = next(
            (cleanup for cleanup in raising.cleanups_of(site.cleanup) if cleanup.would_see(error)), None
        )
        if skipped is None or not isinstance(error, Exception) or isinstance(error, TraceError):
            return error
        refusal = TraceError(
            f"{sites.label(skipped.site)}: the graph raised {type(error).__name__} inside this block, "
            f"and cannot run the block's cleanup.{sites.quote(skipped.site)}\n"
            "Test for the condition before the block, or put the block around the decorated call."
        )
        refusal.__cause__ = error
        return refusal
