"""The pytest plugin of branchwise.

pytest loads it in every project, so it lives outside the package and imports that only if an option asks.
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
        from branchwise.decorator import Modes

        patches.setattr(Modes, "always_eager", True)
        patches.setenv("BRANCHWISE_EAGER", "1")


class _Check:
    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        from branchwise.decorator import Modes

        patches.setattr(Modes, "checker", self.call)
        self.count = 0

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        from branchwise.testing.assertions import checked_call

        self.count += 1
        return checked_call(function, args, kwargs)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        from branchwise import _engine

        bypassed = _engine.set_bypass(True)
        try:
            return (yield)
        finally:
            _engine.set_bypass(bypassed)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"branchwise: compared {self.count} calls with plain Python")


class _Branches:
    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        from branchwise.trace import coverage

        self.recorder = coverage.Recorder()
        patches.setattr(coverage, "recorder", self.recorder)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        recorder, write = self.recorder, terminalreporter.write_line
        missed = sorted(recorder.traced - recorder.taken)
        terminalreporter.section("branchwise: tensor branches")
        write(f"{len(recorder.traced) - len(missed)} of {len(recorder.traced)} sides were taken")
        for side in missed:
            outcome = "true" if side.outcome else "false"
            write(f"{os.path.relpath(side.filename)}:{side.line}: never {outcome}: {side.source}")
        for filename, line, summary in sorted(recorder.deferred_errors):
            write(f"{os.path.relpath(filename)}:{line}: deferred {summary}")
