"""A join may change a number's type, but never a value that is computed from it."""

import itertools
import math
import operator

import numpy as np
import pytest
from oracle import check

import branchwise as bw

YES, NO = np.True_, np.False_
X32 = np.array([1.5, -2, 3, -4], np.float32)
STAMPS = 1_700_000_000_000_000_000 + np.array([7, 3, 5])


def exactly(value):
    """Return what must not change: the numbers, whatever their types."""
    if isinstance(value, (tuple, list)):
        return [exactly(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return exactly(value.tolist())
    return "nan" if value != value else value


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return exactly(function(*args))
    except (ArithmeticError, TypeError, ValueError, IndexError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def assert_exact(function, *calls):
    decorated = bw.function(function, absent="omit")
    for call in calls:
        assert outcome(decorated, *call) == outcome(function, *call), call
    return decorated


MEETINGS = [
    (255, np.uint8(1)),
    (300, np.uint8(1)),
    (0, np.uint8(7)),
    (-100, np.int8(3)),
    (2**30, np.int32(5)),
    (2**53 + 1, np.int64(5)),
    (2**53 + 1, np.float64(2)),
    (2**53, 0.5),
    (0, 2.5),
    (0, np.float32(2)),
    (3, np.float32(2)),
    (0.1, np.float32(2)),
    (16_777_217.0, np.float32(2)),
    (2.0**100, np.float32(2)),
    (0.0, np.float64(2)),
    (0.1, np.float64(2)),
    (math.inf, 2**53 + 1),
    (True, np.True_),
    (True, np.uint8(3)),
    (True, 7),
]
USES = {
    "itself": lambda v, n: v,
    "times a constant": lambda v, n: v * 4,
    "times a number": lambda v, n: v * n,
    "plus itself": lambda v, n: v + v,
    "minus": lambda v, n: v - 1 - n,
    "negated": lambda v, n: -v,
    "inverted": lambda v, n: ~v if v is not True else 9,
    "divided": lambda v, n: v / n,
    "a divisor": lambda v, n: (1 / v, 7 // v),
    "divided by zero": lambda v, n: v / (n - 3),
    "compared": lambda v, n: (v > 1e-60, v == 0.1, v < 2**53 + 1, v >= n, v == np.float32(0.1)),
    "tests added": lambda v, n: (v > -1) + (v > -2),
    "with bytes": lambda v, n: v + np.array([200], np.uint8),
    "with floats": lambda v, n: X32 * v,
    "with large integers": lambda v, n: STAMPS + v,
    "in a ufunc": lambda v, n: np.multiply(v, n),
    "in where": lambda v, n: np.where(X32 > 0, v, X32),
    "in an array": lambda v, n: np.array([v, v]) * 4,
    "in a full array": lambda v, n: np.full(2, v) * 4,
    "in a long list": lambda v, n: np.array([v for _ in range(n)]) * 4,
    "in text": lambda v, n: f"{v} {[v] * n}",
    "its type": lambda v, n: (isinstance(v, int), type(v) is float),
    "an index": lambda v, n: (X32[v], len(range(v))) if v is not True and v < 4 else (),
}


@pytest.mark.parametrize("use", USES)
def test_no_use_tells_that_a_number_met_another_type(use):
    compute = USES[use]
    for number, other in MEETINGS:
        if use == "an index" and isinstance(other, np.bool_) and hasattr(other, "__index__"):
            continue  # Older versions of NumPy only warn.

        def branch(flag, n, number=number, other=other):
            return compute(number if flag else other, int(n))

        def loop(flag, n, number=number, other=other):
            value = number
            for _ in range(1 - flag):
                value = other
            return compute(value, int(n))

        for function in (branch, loop):
            decorated = bw.function(function, absent="omit")
            for flag in (YES, NO):
                got, wanted = (outcome(each, flag, np.int64(3)) for each in (decorated, function))
                assert got == wanted, (function.__name__, number, other, flag)


def test_two_joined_numbers_meet():
    for name in ("add", "mul", "lt", "truediv"):

        def function(a, b, name=name):
            return getattr(operator, name)(200 if a else np.uint8(9), 100 if b else np.uint8(250))

        assert_exact(function, *itertools.product((YES, NO), repeat=2))


def test_a_minimum_from_infinity_keeps_large_integers():
    def earliest(stamps):
        best = math.inf
        for stamp in stamps:
            best = min(best, int(stamp))
        return best

    assert_exact(earliest, (STAMPS,))


def test_a_table_of_infinities_takes_large_integers():
    def function(stamps, count):
        table = [math.inf] * 3
        for at in range(count):
            table[at] = int(stamps[at])
        return table, np.array(table), sorted(table)

    assert_exact(function, *((STAMPS, np.int64(count)) for count in range(4)))


def test_the_mean_of_nothing_divides_by_zero():
    def mean(x):
        total, count = 0, 0
        for item in x:
            if item > 0:
                total, count = total + item, count + 1
        return total / count

    assert_exact(mean, (X32,), (-abs(X32),))


def test_an_integer_that_met_a_float_is_still_a_count():
    def function(flag):
        count = 2 if flag else 1.5
        return (X32[:count], [1, 2, 3][count:], [1] * count, np.zeros(count)) if flag else None

    assert_exact(function, (YES,), (NO,))


def test_an_empty_list_of_bytes_makes_floats():
    def function(data, count):
        taken = [data[at] for at in range(count)]
        return np.append(taken, data) * 4, np.sum(taken) - 1

    assert_exact(function, *((np.array([200, 100], np.uint8), np.int64(count)) for count in range(3)))


def test_arrays_whose_dtype_depends_on_the_run_can_be_collected():
    def function(x, count):
        rows = []
        for length in range(count):
            total = sum(x[at] for at in range(1, length + 1)) if count > 2 else x[0]
            rows.append(np.full(2, total))
        return np.stack(rows), np.concatenate([rows[0], x])

    check(function, *((X32, np.int64(count)) for count in range(1, 5)))


def test_a_stored_number_keeps_its_type():
    def function(state, flag):
        state["total"] = 255 if flag else np.uint8(1)

    for flag, wanted in ((YES, int), (NO, np.uint8)):
        state = {}
        bw.function(function)(state, flag)
        assert type(state["total"]) is wanted


def test_print_shows_the_true_type():
    check(lambda x, flag: print(0 if flag else x[0], [0 if flag else 0.5]), (X32, YES), (X32, NO))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_everyday_sums_need_no_branch(dtype):
    def function(x, count):
        total, squares = 0, 0
        for at in range(count):
            total += x[at]
            squares = squares * 2 + x[at] * x[at]
        return x * total, total > 0, squares * 2, float(total)

    x = X32.astype(dtype)
    ops = assert_exact(function, (x, np.int64(0)), (x, np.int64(4))).trace(x, np.int64(4)).ops()
    assert (ops["while"], ops["cond"], ops["where"]) == (1, 0, 0)


def test_a_sum_of_nothing_has_the_type_of_its_terms():
    total = bw.function(lambda x, count: sum(x[at] for at in range(count)))(X32, np.int64(0))
    assert repr(total) == repr(np.float32(0))


def test_a_loss_may_be_a_number_that_float32_cannot_hold():
    slope = bw.grad(lambda x: (x * x).sum() if x[0] > 0 else 0.1)
    assert (slope(X32).tolist(), slope(-X32).tolist()) == ((2 * X32).tolist(), [0] * 4)
