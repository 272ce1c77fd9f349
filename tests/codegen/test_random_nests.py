"""Random loop nests give Python's results and partial writes, and the same bits on any tier and threads.

`BRANCHWISE_NEST_SEEDS=100:200` tries others.
"""

import os
import warnings

import numpy as np
import pytest
from random_nests import LAYOUTS, Writer, arguments, load
from tiers import bits, needs_compiler, tier

import branchwise as bw

SEEDS = range(*map(int, os.environ.get("BRANCHWISE_NEST_SEEDS", "0:8").split(":")))


def outcome(function, args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args), args
    except bw.IntegerLimitError:
        return "too large", args
    except bw.TraceError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}", args


def outcomes(function, setting):
    with tier(setting):
        return [outcome(function, arguments(layout)) for layout in LAYOUTS]


def assert_like_python(got, want):
    assert isinstance(got[0], str) == isinstance(want[0], str), (got[0], want[0])
    if isinstance(want[0], str):
        assert got[0].split(":")[0] == want[0].split(":")[0]
    results = zip(got[0], want[0], strict=True) if isinstance(want[0], tuple) else []
    for ours, python in [*results, *zip(got[1], want[1], strict=True)]:
        np.testing.assert_allclose(ours, python, rtol=1e-5, atol=1e-6)


@needs_compiler
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_nest(seed, tmp_path, set_threads):
    plain = load(Writer(seed).function(), tmp_path / f"nest_{seed}.py")
    declared = {}
    if seed % 3 == 0:  # Sizes that only a run knows.
        declared = {"signature": [bw.TensorSpec((None,) * x.ndim, x.dtype) for x in arguments("plain")[:-1]]}
    compiled = bw.function(plain, **declared)
    interpreted = outcomes(bw.function(plain, **declared), "0")
    for threads in (1, 3):
        set_threads(threads)
        for layout, got, want in zip(LAYOUTS, outcomes(compiled, "always"), interpreted, strict=True):
            assert bits(got) == bits(want), (layout, threads)
    assert "on the VM" not in compiled.explain()
    for layout, got in zip(LAYOUTS, interpreted, strict=True):
        if got[0] != "too large":
            assert_like_python(got, outcome(plain, arguments(layout)))
