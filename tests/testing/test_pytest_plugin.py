"""The plugin's options, in pytest runs of their own."""

import importlib.metadata
import pathlib

import pytest

import branchwise as bw
import branchwise_pytest

SUITE = """
import numpy as np
import branchwise as bw

@bw.function
def clip(x):
    if x.max() > 100:
        return x.clamp(100)
    return x * 2 if x[0] > 0 else -x

@bw.function
def sees_tensors(x):
    return x + isinstance(x, bw.Tensor)

def test_clip():
    assert clip(np.ones(2)).tolist() == [2, 2]
    assert clip(-np.ones(2)).tolist() == [1, 1]

def test_runs_as_a_graph():
    assert sees_tensors(np.zeros(1)) == 1
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pathlib.Path(bw.__file__).parents[1]))
    plugins = {point.value for point in importlib.metadata.entry_points(group="pytest11")}
    load = [] if "branchwise_pytest" in plugins else ["-p", "branchwise_pytest"]  # For an in-place build.

    def run(source, *options):
        pytester.makepyfile(test_model=source)
        return pytester.runpytest_subprocess(*load, *options)

    return run


def test_other_projects_pay_nothing(run):
    source = "import sys\ndef test_nothing():\n    assert not {'branchwise', 'numpy'} & set(sys.modules)"
    run(source).assert_outcomes(passed=1)


def test_eager(run):
    result = run(SUITE, "--bw-eager")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_runs_as_a_graph*"])


def test_check(run):
    result = run(SUITE, "--bw-check")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*sees_tensors differs from plain Python*", "*compared 3 calls*"])


def test_branches(run):
    result = run(SUITE, "--bw-branches")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        [
            "3 of 4 sides were taken",
            "test_model.py:6: never true: if x.max() > 100:",
            "test_model.py:7: deferred AttributeError: *'clamp'",
        ]
    )


def test_options_that_contradict(run):
    assert run(SUITE, "--bw-eager", "--bw-check").ret == pytest.ExitCode.USAGE_ERROR


def test_the_workers_of_xdist_are_added_up(run):
    pytest.importorskip("xdist")
    result = run(SUITE, "--bw-check", "--bw-branches", "-n", "2")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*compared 3 calls*"])
    result.stdout.fnmatch_lines(["3 of 4 sides were taken", "*:6: never true*", "*:7: deferred Attr*"])


def test_no_hook_needs_a_pluggy_above_1_0():
    classes = [value for value in vars(branchwise_pytest).values() if isinstance(value, type)]
    hooks = [hook for owner in (branchwise_pytest, *classes) for hook in vars(owner).values()]
    options = [hook.pytest_impl for hook in hooks if hasattr(hook, "pytest_impl")]
    assert options
    assert not any(each["wrapper"] or each["specname"] for each in options)
