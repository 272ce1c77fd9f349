"""Arrays of more than 2**31 elements. These tests need 7 GB of memory."""

import numpy as np
import pytest
from tiers import needs_compiler, tier

import branchwise as bw

pytestmark = pytest.mark.huge

EDGE = 2**31
COUNT = EDGE + 2**16
MARKS = {5: 3, EDGE - 1: 4, EDGE: 5, EDGE + 77: 9, COUNT - 1: 2}
PLACES = np.array([0, EDGE + 1, *MARKS])


def write(x):
    y = x.copy()
    y[EDGE + 3] = 7
    y[PLACES[1:3]] += 1
    y[-9::2] = 6
    return y[EDGE - 5 :].copy()


def scan_the_end(x):
    total = 0
    for i in range(len(x) - 2**17, len(x)):
        total += int(x[i]) * i
    return total


# Each gives either a small result, or a huge one that is compared in whole.
CASES = {
    "element-wise": lambda x: x + np.int8(1),
    "fused": lambda x: np.maximum(x * 3 - 4, x),
    "fused with a broadcast": lambda x: x.reshape(-1, 256) * 2 + x[:256],
    "fused into a sum": lambda x: ((x > 2) | (x == 0)).sum(),
    "reductions": lambda x: (x.sum(), x.max(), x.mean(), x[EDGE:].any(), np.count_nonzero(x), x[::-1].max()),
    "reductions by axis": lambda x: (x.reshape(-1, 2**16).max(0), x.reshape(-1, 2**16).sum(1)),
    "argmax": lambda x: (x.argmax(), (-x).argmin(), x.reshape(-1, 2**16).argmax(1)),
    "indexing": lambda x: (x[EDGE + 77], x[-1], x[PLACES], x.reshape(2, -1)[1, PLACES // 2], x.size),
    "mask": lambda x: (x[x > 2], np.flatnonzero(x)),
    "slices": lambda x: (x[EDGE - 2 : EDGE + 80] + 0, x[::EDGE] + 0, x[: -(2**17) : -1] + 0),
    "writes": write,
    "scalar loop": scan_the_end,
    "copy": lambda x: x.copy(),
    "reversed copy": lambda x: x[::-1].copy(),
    "transposed copy": lambda x: x.reshape(2, -1).T.copy(),
    "concatenate": lambda x: np.concatenate([x, x[:9]]),
    "full": lambda x: np.full(len(x), x[5]),
    "cumsum": lambda x: np.cumsum(x, dtype=np.int8),
    "products": lambda x: (x @ x, x.reshape(-1, 256) @ x[:256]),
}


@pytest.fixture(scope="module")
def x():
    array = np.zeros(COUNT, np.int8)
    array[list(MARKS)] = list(MARKS.values())
    return array


def assert_same(got, expected):
    """Without temporaries as large as the arrays."""
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    got, expected = got.reshape(-1), expected.reshape(-1)
    for start in range(0, len(got), 2**22):
        assert np.array_equal(got[start : start + 2**22], expected[start : start + 2**22]), start


@needs_compiler
@pytest.mark.parametrize("name", CASES)
def test_both_tiers_match_numpy(x, name):
    expected = CASES[name](x)
    for setting in ("0", "always"):
        with tier(setting):
            assert_same(bw.function(CASES[name])(x), expected)
