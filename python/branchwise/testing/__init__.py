"""Assertions for test suites that use decorated functions."""

from branchwise.base import public
from branchwise.testing.assertions import assert_matches_eager, assert_traces
from branchwise.testing.gradients import check_grads

__all__ = ["assert_matches_eager", "assert_traces", "check_grads"]

public.publish(__name__)
