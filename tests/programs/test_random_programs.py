"""Random programs, decorated against plain. BRANCHWISE_FUZZ_SCALE multiplies their number."""

import pytest
from comparing import check
from generator import generate


@pytest.mark.parametrize("seed", range(100))
def test_smooth_programs(seed):
    verdict = check(generate(seed, smooth=True), smooth=True)
    assert not verdict.failed, verdict
