"""Python numbers keep Python's answers when they are known only at run time."""

import math
import sys

import numpy as np
import pytest
from oracle import check

import branchwise as bw

ARRAYS = [np.array(row, float) for row in ([1, -2, 3, 0.5], [-1, 2, 0.25, -4], [2, 2, 7, 1], [0, 0, 0, 0])]
PROGRAMS = []
program = PROGRAMS.append


@program
def fibonacci_in_a_long_range(x):
    a, b = (0, 1)
    for _i in range(100):
        a, b = (b, a + b)
        x = x + a / b
    return x


@program
def factorials_in_a_long_range(x):
    t = 0
    for k in range(40):
        t = t + x**k / math.factorial(k)
    return t


@program
def negative_powers_in_a_long_range(x):
    for k in range(80):
        x = x + 2 ** (-k) + (-1) ** k
    return x


@program
def large_powers_beside_a_write(x):
    for k in range(80):
        x += 1 / 2**k


@program
def distances(x):
    return (math.dist(x[:2], x[2:]), math.hypot(x[0], x[1], x[2]))


@program
def an_accurate_sum(x):
    return math.fsum(x)


@program
def a_whole_float(x):
    return float(x[3]).is_integer()


@program
def a_bound_beyond_int64(x):
    return int(x[0]) < 10**30


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_matches_from_one_graph(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1


SMALL = range(-3, 13)
EDGES = [0, -1, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63), 3037000499**2, 3037000499**2 - 1]
OF_TWO_INTEGERS = {
    "gcd": lambda a, b: math.gcd(a, b, 12),
    "lcm": lambda a, b: math.lcm(a, b),
    "comb": lambda a, b: math.comb(a * 5, b),
    "perm": lambda a, b: math.perm(a, b),
    "factorial": lambda a, b: math.factorial(a),
    "pow": lambda a, b: pow(a, 11, b),
    "bits": lambda a, b: (a.bit_length(), b.bit_count()),
}


@pytest.mark.parametrize("name", OF_TWO_INTEGERS)
def test_integer_functions(name):
    compute = OF_TWO_INTEGERS[name]
    check(lambda a, b: compute(int(a), int(b)), *((np.int64(a), np.int64(b)) for a in SMALL for b in SMALL))


def test_isqrt_near_squares():
    check(lambda n: math.isqrt(int(n)), *((np.int64(n),) for n in [*SMALL, *EDGES]))


def test_integers_compare_exactly_with_floats():
    def function(whole, real):
        n, x = int(whole), float(real)
        return n == x, n < x, x < n, n >= 2.0**63, x == 2**53 + 1, x < 2**53 + 1

    reals = [*map(float, EDGES), 0.5, math.inf, math.nan]
    check(function, *((np.int64(n), np.float64(x)) for n in EDGES for x in reals))


@pytest.mark.parametrize("digits", [0, 1, 2, 3, 15, 22])
def test_round_goes_by_the_exact_value(digits):
    rounded = bw.function(lambda x: round(float(x), digits))
    draws = np.random.default_rng(0).normal(size=200)
    for x in [*(np.arange(-400, 400) * 0.005), *draws, *(draws * 1e-9), 1e300, math.inf, math.nan]:
        assert repr(rounded(np.float64(x))) == repr(round(float(x), digits))


def test_round_leaves_an_integer_as_it_is():
    check(lambda x: round(int(x.sum()), 1), *((x,) for x in ARRAYS))


def test_an_exponent_that_keeps_changing_may_turn_negative():
    check(lambda x, n: x * 2**n, *((ARRAYS[0], n) for n in (1, 2, 3, 4, 5, -1, 70)))


def test_an_integer_beyond_int64_is_refused_at_its_line():
    def coefficient(n):
        return 1 / math.factorial(n)

    decorated = bw.function(coefficient)
    for _ in range(2):
        assert decorated(np.int64(20)) == coefficient(20)
        with pytest.raises(bw.IntegerLimitError, match=rf"\.py:{coefficient.__code__.co_firstlineno + 1}: "):
            decorated(np.int64(25))


def test_pythons_own_overflow_is_no_refusal():
    check(lambda x: int(x), (np.float64(1),), (np.float64("inf"),))
    check(lambda x: math.exp(x), (np.float64(1),), (np.float64(1000),))


@pytest.mark.parametrize(
    "function",
    [lambda x, n: x / float(math.prod(range(1, n + 1))), lambda x, n: (x, (n * 10**17 + 1) * n % 1001)],
)
def test_earlier_calls_do_not_make_exact_integers_overflow(function):
    counts = (3, 4, 5, 6, 7, 25, 8, 25, 60, 9, 25)
    assert check(function, *((ARRAYS[0], n) for n in counts)).trace_count <= 6


def test_a_run_that_overflows_does_not_repeat_its_effects():
    @bw.function
    def count(calls, n):
        calls += 1
        return n * n

    calls = np.zeros(1)
    assert [count(calls, n) for n in range(6)] == [n * n for n in range(6)]
    with pytest.raises(bw.IntegerLimitError):
        count(calls, 2**40)
    assert calls[0] == 7


REALS = [0.0, -0.0, 0.5, -0.5, 1.0, 2.0, -3.0, 7.5, 23.0, -170.5, 172.0, 5e-324, 1.7e308, math.inf, -math.inf]
OF_ONE = "erfc gamma lgamma frexp ulp".split()
OF_SEVERAL = {
    "remainder": lambda x, y: math.remainder(x, y),
    "ldexp": lambda x, y: (math.ldexp(x, int(min(max(y, -1e6), 1e6))), math.ldexp(x, -1074)),
    "fma": lambda x, y: math.fma(x, y, -(x * y)),
    "sumprod": lambda x, y: math.sumprod([float(x), 0.1, -float(x), 2], [float(y), 0.1, float(y), 3]),
    "nextafter": lambda x, y: [math.nextafter(x, y, steps=n) for n in (0, 1, 5, 2**62)],
}


def outcome_of(function, *args):
    try:
        return function(*map(np.float64, args))
    except (ArithmeticError, TypeError, ValueError) as error:
        return repr(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in (*OF_ONE, *OF_SEVERAL) if hasattr(math, name)])
def test_the_rest_of_math(name):
    function = OF_SEVERAL.get(name) or (lambda x, _: getattr(math, name)(x))
    decorated = bw.function(function, host_calls=False)
    for x in [*REALS, math.nan]:
        for y in [1.0] if name in OF_ONE else REALS:
            if name == "nextafter" and sys.version_info < (3, 12):
                pytest.skip("`steps` is new in Python 3.12")
            got, want = outcome_of(decorated, x, y), outcome_of(function, x, y)
            if name in ("erfc", "gamma", "lgamma") and not isinstance(want, str):
                assert got == pytest.approx(want, rel=1e-13, abs=0, nan_ok=True), x
            else:
                assert repr(got) == repr(want), (x, y)


def test_gamma_of_a_whole_number_is_exact():
    gamma = bw.function(lambda n: math.gamma(n))
    assert [gamma(np.int64(n + 1)) for n in range(23)] == [math.factorial(n) for n in range(23)]


def test_fsum_is_exact():
    rng = np.random.default_rng(0)
    rows = [rng.normal(size=20) * 10.0 ** rng.integers(-spread, spread, 20) for spread in (1, 20, 200) * 20]
    rows += [np.r_[row, 1e-250, -row[::-1]] for row in rows]
    rows += [
        rng.choice([-1, 1], 6) * 2.0 ** rng.choice([0, -52, -53, -54, -106, -200], 6) for _ in range(500)
    ]
    rows += map(np.array, ([], [np.inf, 1.0], [np.nan, np.inf], [1e308, np.inf, 1e308]))
    decorated = bw.function(lambda x: math.fsum(x), signature=[bw.TensorSpec([None], np.float64)])
    for row in rows:
        assert repr(decorated(row)) == repr(math.fsum(row))
    with pytest.raises(ValueError, match=r"-inf \+ inf"):
        decorated(np.array([np.inf, np.nan, -np.inf]))
    with pytest.raises(OverflowError):
        decorated(np.array([1e308, 1e308, -1e308]))
    cancelling = np.array([1e100, 1.0, 1e-100, -1e100, -1.0])
    assert bw.function(lambda x: math.fsum([x[0], x[1], x[2], x[3], x[4]]))(cancelling) == 1e-100
    np.testing.assert_array_equal(bw.grad(lambda x: math.fsum(x))(cancelling), np.ones(5))


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: (x | x << 16) & 0x1F0000FF0000FF,
        lambda x: 0xFFFFFFFF & (x * 6364136223846793005 + 1442695040888963407),
        lambda x: (x * x * x - x ^ x << 70) % 2**63,
        lambda x: (x + x) & 2**63 - 1,
    ],
)
def test_a_masked_result_may_come_from_steps_that_outgrow_64_bits(mix):
    decorated = bw.function(lambda x: mix(int(x)))
    for x in (0, 5, -7, 2**52 + 12345, 2**63 - 1, -(2**63)):
        assert decorated(np.int64(x)) == mix(x)


@pytest.mark.parametrize("mix", [lambda x: x * x >> 8 & 255, lambda x: x * x & -2, lambda x: x * x % 1000])
def test_a_result_that_needs_the_high_bits_is_still_refused(mix):
    with pytest.raises(bw.IntegerLimitError):
        bw.function(lambda x: mix(int(x)))(np.int64(2**40))
