"""The VM's quicker handlers, which stand for a constant divisor or for two instructions."""

import numpy as np
import pytest
from tiers import outcome, run_on

EDGES = [0, 1, -1, 2, -7, 12, 2**31, -(2**40) - 1, 2**62, 2**63 - 1, -(2**63)]


def assert_vm_is_right(function, calls):
    assert run_on("0", function, calls) == [outcome(function, call) for call in calls]


@pytest.mark.parametrize("divisor", [1, 2, 3, 8, 2**32, 2**62, -1, -4, -(2**63)])
def test_a_constant_divisor(divisor):
    def divide(n):
        marks = 0
        if n % divisor == 0:
            marks += 1
        if int(n) % divisor != 1:
            marks += 2
        return n // divisor, int(n) // divisor, marks

    def remainders(n):
        return n % divisor, int(n) % divisor

    calls = [(np.int64(n),) for n in EDGES if (n, divisor) != (-(2**63), -1)]
    assert_vm_is_right(divide, calls)
    assert_vm_is_right(remainders, calls)


def test_a_test_of_bits():
    def count_bits(n):
        ones = zeros = 0
        while n >= 1:
            if n & 1 != 0:
                ones += 1
            if n & 2 == 0:
                zeros += 1
            n >>= 1
        return ones, zeros

    assert_vm_is_right(count_bits, [(np.int64(n),) for n in EDGES])


@pytest.mark.parametrize("convert", [int, np.int64, np.float64])
def test_a_jump_may_land_inside_a_pair(convert):
    def scale_and_add(x):
        n = convert(x)
        n = n - 5 if n < 3 else n * 7
        return n + n

    assert_vm_is_right(scale_and_add, [(np.int64(n),) for n in (-2, 2, 3, 10)])


@pytest.mark.parametrize(("n", "offset"), [(2**62, 0), (2**61, 2**62)], ids=["product", "sum"])
def test_either_half_of_a_pair_may_overflow(n, offset):
    def scale_and_add(n, offset):
        n, offset = int(n), int(offset)
        return 3 * n + offset

    fitting, overflowing = run_on("0", scale_and_add, [np.int64([5, 1]), np.int64([n, offset])])
    assert (fitting[0], overflowing[0]) == (16, "IntegerLimitError")
