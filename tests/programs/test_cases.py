"""Whole programs, as users write them, give NumPy's answer from a graph."""

import copy
import sys

import pytest
from oracle import assert_matches, load_cases, outcomes

import branchwise as bw

CASES = load_cases()


def runs_python(build):
    """Whether a repeated call executes the case's own code."""
    function, calls = build()
    decorated, call = bw.function(function), next(call for call in calls if not callable(call))
    list(outcomes(decorated, [call]))
    args, entered = copy.deepcopy(call), []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_filename))
    try:
        list(outcomes(lambda: decorated(*args), [()]))
    finally:
        sys.setprofile(None)
    return build.__code__.co_filename in entered


@pytest.mark.parametrize("name", [name for name in CASES if ".case_" in name])
def test_case_matches_from_a_graph(name):
    build = CASES[name]
    assert_matches(build)
    assert not runs_python(build)


@pytest.mark.parametrize("name", [name for name in CASES if ".hard_" in name])
def test_hard_case_matches_or_is_refused_at_its_line(name):
    try:
        assert_matches(CASES[name])
    except bw.TraceError as refusal:
        assert f"{name.partition('.')[0]}.py:" in str(refusal)
        assert "bug in branchwise" not in str(refusal)
