"""An iterator over a run-time value has no length hint to give."""

import operator

import numpy as np
import pytest

import branchwise as bw


@pytest.mark.parametrize(
    "function",
    [
        lambda x: hasattr(iter(x), "__length_hint__"),
        lambda x: iter(x).__length_hint__(),
        lambda x: operator.length_hint(iter(x)),
    ],
)
def test_asking_for_it_is_refused(function):
    with pytest.raises(bw.TraceError, match="length_hint"):
        bw.function(function)(np.ones(3))
