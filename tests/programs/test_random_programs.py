"""Random programs, decorated against plain. BRANCHWISE_FUZZ_SCALE multiplies their number.

To shrink a program that fails here: `python tests/programs/fuzz.py SEED 1 --shrink`.
"""

import collections
import os

import pytest
from comparing import check
from fuzz import absent_mode
from generator import generate
from shrinking import shrink

SCALE = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))
BATCH = 100


def check_batch(batch, smooth):
    kinds = collections.Counter()
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        source = generate(seed, smooth)
        verdict = check(source, absent_mode(seed), smooth)
        assert not verdict.failed, f"seed {seed}: {verdict.kind}\n{source}{verdict.detail}"
        kinds[verdict.kind] += 1
    assert kinds["same"] >= 0.95 * BATCH, kinds


@pytest.mark.parametrize("batch", range(round(10 * SCALE)))
def test_programs(batch):
    check_batch(batch, smooth=False)


@pytest.mark.parametrize("batch", range(round(2 * SCALE)))
def test_smooth_programs(batch):
    check_batch(batch, smooth=True)


def test_the_comparison_sees_a_listed_difference():
    source = (
        "def main(x, j):\n    total = 0\n    for i in range(j):\n        total += x[0]\n    return total\n"
    )
    assert check(source).kind == "result type"


def test_shrinking_keeps_only_what_matters():
    source = "def main(x):\n    a = 1\n    if x:\n        b = (x + 2) * 7\n    return a, x\n"
    assert shrink(source, lambda variant: "+ 2" in variant) == "def main():\n    b = x + 2\n"
