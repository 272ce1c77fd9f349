"""Integer loops, whose cheap branches native code computes both ways, overflow where the VM does."""

import itertools

import numpy as np
import pytest
from tiers import assert_tiers_agree, needs_compiler

pytestmark = needs_compiler

STARTS = [0, 1, -1, 27, -(2**40), 2**40 - 1, 2**40, 2**56 + 1, -(2**61), 2**63 - 1, -(2**63)]
TURNS = [0, 1, 7, 8, 9, 16, 17, 100]


def halve_or_triple(n, m):
    return (n // 2 if n % 2 == 0 else 3 * n + 1), m


def fibonacci(n, m):
    return m, n + m


def generator(n, m):
    return (n * 1103 + 12345) % (2**31 - 1), m - n


def mixed(n, m):
    return max(abs(n) - 3, m >> 1) ^ 5, (m & n) + (n < m)


def squares(n, m):
    return n * n, m


@pytest.mark.parametrize("step", [halve_or_triple, fibonacci, generator, mixed, squares])
def test_loops_end_or_overflow_as_on_the_vm(step):
    def f(start, turns):
        n, m = int(start), int(start) // 3
        for _ in range(turns):
            n, m = step(n, m)
        return n, m

    calls = [(np.int64(start), np.int64(turns)) for start, turns in itertools.product(STARTS, TURNS)]
    outcomes = assert_tiers_agree(f, calls)
    assert "IntegerLimitError" in [outcome[0] for outcome in outcomes]
    for call, outcome in zip(calls, outcomes, strict=True):
        if outcome[0] != "IntegerLimitError":
            assert outcome[0] == [(int(x)) for x in f(*call)]


def test_a_masked_product_does_not_overflow():
    def f(start, turns):
        n = int(start)
        for _ in range(turns):
            n = (n * 1103 + (n << 40)) % 2**31
        return n, n

    calls = [(np.int64(start), np.int64(9)) for start in STARTS]
    assert [outcome[0] for outcome in assert_tiers_agree(f, calls)] == [list(f(*call)) for call in calls]


def test_an_op_that_native_code_calls_gets_its_constant_operands():
    def in_set_order(x):  # The kind of a new table is such an operand.
        seen = {0}
        for value in x:
            seen.add(int(value))
        return list(seen)

    assert_tiers_agree(in_set_order, [(np.array([5, 3, 1, 2]),)])
