"""The pytest plugin of branchwise.

pytest loads it in every project, so it lives outside the package and imports that only if an option asks.
For the same reason it keeps to what pytest 7.0 and pluggy 1.0 have.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pytest

_OPTIONS = {
    "--bw-eager": "run decorated functions as plain Python, for debuggers and coverage.py",
    "--bw-check": "compare every decorated call with plain Python",
    "--bw-branches": "list the tensor branches that no test took, and the deferred errors",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the three options."""
    group = parser.getgroup("branchwise")
    for option, description in _OPTIONS.items():
        group.addoption(option, action="store_true", help=description)


def pytest_configure(config: pytest.Config) -> None:
    """Start what the options ask for."""
    eager, check, branches = map(config.getoption, _OPTIONS)
    if eager and (check or branches):
        raise pytest.UsageError("--bw-eager runs no graphs, so it cannot go with --bw-check or --bw-branches")
    for wanted, plugin in ((eager, _Eager), (check, _Check), (branches, _Branches)):
        if wanted:
            patches = pytest.MonkeyPatch()
            config.add_cleanup(patches.undo)
            config.pluginmanager.register(plugin(patches))


class _Eager:
    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        from branchwise.jit.decorator import Modes

        patches.setattr(Modes, "always_eager", True)
        patches.setenv("BRANCHWISE_EAGER", "1")


class _Reporter:
    """Under xdist, each worker sends what it has found to the controller, which prints the summary."""

    def findings(self) -> Any:
        """Return plain data, which xdist can send."""
        raise NotImplementedError

    def merge(self, findings: Any) -> None:
        raise NotImplementedError

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        output = getattr(session.config, "workeroutput", None)
        if output is not None:
            output[f"branchwise{type(self).__name__}"] = self.findings()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        # A worker that crashed has no output, and one that was interrupted is reported twice.
        findings = getattr(node, "workeroutput", {}).pop(f"branchwise{type(self).__name__}", None)
        if findings is not None:
            self.merge(findings)


class _Check(_Reporter):
    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        from branchwise.jit.decorator import Modes

        patches.setattr(Modes, "checker", self.call)
        self.count = 0

    def call(self, function: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        __tracebackhide__ = True
        from branchwise.testing.assertions import checked_call

        self.count += 1
        return checked_call(function, args, kwargs)

    def findings(self) -> int:
        return self.count

    def merge(self, findings: int) -> None:
        self.count += findings

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        from branchwise import _engine

        bypassed = _engine.set_bypass(True)
        try:
            yield
        finally:
            _engine.set_bypass(bypassed)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(f"branchwise: compared {self.count} calls with plain Python")


class _Branches(_Reporter):
    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        from branchwise.trace.flow import coverage

        self.recorder = coverage.Recorder()
        patches.setattr(coverage, "recorder", self.recorder)

    def findings(self) -> list[list[tuple[object, ...]]]:
        found = (self.recorder.traced, self.recorder.taken, self.recorder.deferred_errors)
        return [[tuple(row) for row in rows] for rows in found]

    def merge(self, findings: list[list[Any]]) -> None:
        from branchwise.trace.flow.coverage import Side

        traced, taken, deferred_errors = findings
        self.recorder.traced.update(map(Side._make, traced))
        self.recorder.taken.update(map(Side._make, taken))
        self.recorder.deferred_errors.update(deferred_errors)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        recorder, write = self.recorder, terminalreporter.write_line
        missed = sorted(recorder.traced - recorder.taken)
        terminalreporter.section("branchwise: tensor branches")
        write(f"{len(recorder.traced) - len(missed)} of {len(recorder.traced)} sides were taken")
        for side in missed:
            outcome = "true" if side.outcome else "false"
            write(f"{os.path.relpath(side.filename)}:{side.line}: never {outcome}: {side.source}")
        for filename, line, summary in sorted(recorder.deferred_errors):
            write(f"{os.path.relpath(filename)}:{line}: deferred {summary}")
