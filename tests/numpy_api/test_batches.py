"""Every supported function under `vmap`, against the loop. By default a quarter of them are tried."""

import importlib
import pathlib
import re

import harness
import numpy as np
import pytest

import branchwise as bw

for path in sorted(pathlib.Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(path.stem)

GROUPS = 12


def leaves_of(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves_of(item)]
    return [result]


def compare(case, draw, function, seed):
    """The items are the drawn arguments, and the same with their elements turned round."""
    originals = [argument.fresh() for argument in draw.arguments]
    axes = [0 if at == seed % len(originals) or (seed + at) % 3 else None for at in range(len(originals))]

    def batch():
        return [
            x.copy() if axis is None else np.stack([x, np.flip(x), x])
            for x, axis in zip(originals, axes, strict=True)
        ]

    def loop(*args):
        calls = (
            [x if axis is None else x[at] for x, axis in zip(args, axes, strict=True)] for at in range(3)
        )
        return [
            np.stack(column) for column in zip(*(leaves_of(function(*call)) for call in calls), strict=True)
        ]

    theirs, ours = batch(), batch()
    expected = harness.outcome(loop, theirs)
    if isinstance(expected, Exception) or any(x.dtype.kind not in "biufc" for x in expected):
        return
    mapped = bw.vmap(function, axes)
    signature = [bw.TensorSpec((None,) * x.ndim, x.dtype) for x in ours] if draw.dynamic else None
    if draw.dynamic and not all(x.ndim for x in ours):
        return
    got = harness.outcome(bw.function(lambda *args: mapped(*args), signature=signature), ours)
    if isinstance(got, bw.TraceError) and not re.search("bug in branchwise|cannot stack", str(got)):
        return
    if isinstance(got, Exception):
        raise got
    harness.assert_same(leaves_of(got), expected, case.tolerance)
    harness.assert_same(ours, theirs, case.tolerance)


@pytest.mark.parametrize("group", range(GROUPS if harness.SCALE > 1 else 3))
def test_batches_match_the_loop(group):
    for name in list(harness.CASES)[group::GROUPS]:
        case = harness.CASES[name]
        if np.lib.NumpyVersion(np.__version__) < case.since:
            continue
        for seed, draw, lines in case.sources(max(1, round(harness.SCALE))):
            function, source = harness.define(draw, lines, "argument")
            try:
                if draw.arguments:
                    compare(case, draw, function, seed)
            except Exception as error:
                error.add_note(f"{name}, seed {seed}\n{source}")
                raise
