"""Each draw that the engine makes has the value, the type, the error and the final state of the real one."""

import linecache
import random

import numpy as np
import pytest

import branchwise as bw

GENERATORS = {"new": np.random.default_rng, "legacy": np.random.RandomState, "python": random.Random}
X = np.array([0.5, 1.0, 2.5])
# A float, an integer and a vector, which are known only at run time.
GOOD = [(0.3, 3, X), (1.0, 1, X[::-1] / 4), (40.0, 70, X * 9)]
ODD = [(0.0, 0, X * 0), (-0.0, -2, -X), (-1.5, 2, X - 1), (np.nan, 5, X * np.nan), (np.inf, 4, X * np.inf)]

ONE = "exponential rayleigh chisquare standard_t pareto power geometric poisson standard_gamma weibull"
TWO = "normal laplace gumbel logistic beta f gamma lognormal uniform"
NUMPYS = [
    *(f"g.{name}(s), g.{name}(s, 200), g.{name}(x, size=(2, 3))" for name in ONE.split()),
    *(f"g.{name}(s, 0.8), g.{name}(0.4, s, 200), g.{name}(x[:, None], x + 4)" for name in TWO.split()),
    "g.normal(), g.normal(scale=s, size=()), g.normal([s, 2], 1), g.normal(n, True), g.uniform(size=[n, 2])",
    "g.normal(x[x > 0.6], 1, 3), g.normal(x[x > 0.6], x[x > 0.3])",
    "g.uniform(x[x > 0.6], 99, 3), g.uniform(-x[x > 0.6], x[x > 0.3])",
    "g.random(), g.random(n), g.standard_normal(), g.standard_normal((n, 1)), g.standard_normal(x.shape)",
    "g.standard_exponential(), g.standard_exponential(n), g.standard_cauchy(), g.standard_cauchy(9)",
    "g.triangular(0, s, 2), g.triangular(-x, 0, x)",
    "g.binomial(n, 0.3), g.binomial(n, s, 50), g.binomial([n, 500], x[:, None] / 30)",
    "g.binomial(1000, 0.3, 20000), g.binomial(10**6, 0.9, 20000), g.binomial(90, 0.4, 2000)",
    "g.choice(n), g.choice(n, 4), g.choice(x), g.choice(x, (n, 2)), g.choice([4, 5, 6])",
    "g.choice(range(9), 2), g.choice(n, 0), g.choice(x[x > 0.6], 0), g.choice(x[x > 0.6])",
    "g.choice(3, p=x / x.sum()), g.choice(x, n, p=[0.2, 0, 0.8]), g.choice(3, 2, p=np.float32(x / 4))",
    "g.choice(n, p=[0.5, 0.25, 0.25]), g.choice(['up', 'down'], p=[0.3, 0.7]) == 'up', g.choice(('a', 'b'))",
    "g.choice(9, replace=False), g.choice(x, n, False), g.choice(n * 2, (2, 1), False)",
    "g.choice(20000, 401, replace=False), g.choice(20000, 400, replace=False)",
    "g.permutation(n), g.permutation(x), g.permutation(np.outer(x, x[:2])), g.permutation([s, 1, 2])",
    "g.shuffle(x), g.shuffle(m := np.outer(x, x)), m, g.shuffle(a := [1, 2, 3, 4]), a, g.shuffle(m[:, 3:])",
    "g.shuffle(np.broadcast_to(x, (2, 3)))",
]
INTEGERS = [
    "I(n), I(-5, n), I(0, n, 9), I(n, size=(2, 0)), I(2**40, size=n), I(-(2**63), 2**63), I(1)",
    "I(5, n, 0), I(0, [n, 9]), I(np.arange(3), n + 3), I(n, size=())",
    *(
        f"I(n, dtype={dtype}), I(0, 2, 11, {dtype}), I(n * 3, size=7, dtype={dtype})"
        for dtype in ("int", "bool", "np.bool_", *map(repr, "i1 u1 i2 u2 i4 u4 i8".split()))
    ),
    "I(-n, 5, 9, np.int8), I(-n, 5, dtype='i4'), I(2**64, dtype='u8'), I(n, 2**63 + 9, 3, np.uint64)",
]
CALLS = {
    "new": [
        *NUMPYS,
        *(text.replace("I(", "g.integers(") for text in INTEGERS),
        *(f"g.{name}(s), g.{name}(x)" for name in ("logseries", "zipf")),
        *(f"g.{name}(s, 2), g.{name}(1, x)" for name in ("noncentral_chisquare", "vonmises", "wald")),
        "g.noncentral_f(2, 3, s)",
        "g.integers(0, n, endpoint=True), g.integers(255, size=3, dtype='u1', endpoint=True)",
        "g.random(dtype=np.float32), g.standard_normal(n, np.float32), g.standard_exponential(3, 'f4')",
        "g.choice(m := np.outer(x, x)), g.choice(m, 2, axis=1), g.permutation(m, 1), g.shuffle(m, -1), m",
        "g.choice(20000, 1001, False, shuffle=False), g.choice(n, 3, False, shuffle=False)",
    ],
    "legacy": [
        *NUMPYS,
        *(text.replace("I(", "g.randint(") for text in INTEGERS),
        "g.rand(), g.randn(), g.rand(n, 2), g.randn(n), g.random_sample(), g.randint(n), g.randn()",
    ],
    "python": [
        "g.random(), g.getrandbits(0), g.getrandbits(7), g.getrandbits(63), g.uniform(s, n), g.uniform(0, x)",
        "g.gauss(), g.gauss(n, float(s)), g.gauss(x, s), g.normalvariate(s, 2), g.normalvariate()",
        "g.randrange(n), g.randrange(-5, n), g.randrange(2**63)",
        "g.randrange(1, n, 3), g.randrange(n, 2, -2)",
        "g.randint(1, n), g.randint(0, 2**63 - 1), g.randint(-(2**63), 2**63 - 1), g.randint(n, 2**33)",
        "g.expovariate(float(s)), g.paretovariate(float(s) + 2), g.weibullvariate(2, float(s) + 2)",
        "g.gammavariate(float(n) / 3, 2), g.gammavariate(0.2, float(s)), g.betavariate(0.5, int(n))",
        "g.choice(x), g.choice([1.5, 2.5]), g.choice(range(3, 9)), g.choice(x[x > 0.6])",
        "g.shuffle(x), g.shuffle(a := list(range(9))), a",
        "g.sample(range(9), n), g.sample(range(22), 5), g.sample(range(85), 6), g.sample(range(86), k=6)",
        "g.choices(range(9), k=n), g.choices([1.5, 2.5]), g.choices(range(3), cum_weights=[1, 1, 5], k=9)",
        "g.choices(range(3), abs(x), k=5), g.choices(range(2), weights=[n * n, 2])",
        "g.choices(range(3), [3, 2, -1], k=20), g.choices(range(1), [n * n + 1])",
    ],
}  # fmt: skip
# NumPy itself does not return from these, for a parameter that is not finite.
ENDLESS = ("zipf", "vonmises")


def function_of(expression):
    source = f"def draws(g, s, n, x):\n    return {expression}\n"
    name, scope = f"<draws {expression}>", {"np": np}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), scope)
    return scope["draws"]


def state_of(generator):
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def described(value):
    if isinstance(value, (tuple, list)):
        return type(value), list(map(described, value))
    return type(value), getattr(value, "dtype", None), np.shape(value), repr(np.asarray(value).tolist())


def outcome(function, generator, s, n, x):
    x = x.copy()
    try:
        with np.errstate(all="ignore"):
            result = described(function(generator, np.float64(s), np.int64(n), x))
    except (ValueError, IndexError, ArithmeticError) as error:
        result = type(error), str(error)
    return result, described(x)


@pytest.mark.parametrize(("kind", "expression"), [(kind, text) for kind in CALLS for text in CALLS[kind]])
def test_a_draw_is_the_real_one(kind, expression):
    plain = function_of(expression)
    picks_strings = "choice(['up'" in expression  # Indexing an array of strings is a host call.
    traced = bw.function(plain, host_calls=picks_strings, absent="omit")
    real, lent = GENERATORS[kind](7), GENERATORS[kind](7)
    for case in GOOD + ODD[: 3 if any(name in expression for name in ENDLESS) else None]:
        assert outcome(traced, lent, *case) == outcome(plain, real, *case), case
        np.testing.assert_equal(state_of(lent), state_of(real), err_msg=str(case))


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("wrap", [np.random.Generator, np.random.RandomState])
def test_every_bit_generator(wrap, bits):
    plain = function_of("g.choice(n), g.normal(s), g.random(n), g.permutation(x), g.choice(n), g.gamma(s)")
    traced = bw.function(plain, host_calls=False)
    real, lent = (wrap(getattr(np.random, bits)(3)) for _ in range(2))
    for case in GOOD:
        assert outcome(traced, lent, *case) == outcome(plain, real, *case)
    np.testing.assert_equal(state_of(lent), state_of(real))


@pytest.mark.parametrize(
    ("kind", "expression"),
    [
        ("new", "g.normal(), g.dirichlet(x), g.integers(9), g.choice(3, 2, False, x / x.sum()), g.random()"),
        ("new", "g.random(), g.standard_gamma(s, dtype=np.float32), g.integers(0, 9.5)"),
        ("legacy", "g.randn(), g.wald(1, s), g.randn(), g.seed(n), g.randn(), g.multinomial(n, [0.5, 0.5])"),
        (
            "python",
            "g.gauss(), g.triangular(), g.gauss(), g.gauss(), g.seed(3), g.gauss(), g.getrandbits(int(n))",
        ),
    ],
)
def test_host_calls_and_the_engine_take_turns(kind, expression):
    plain = function_of(expression)
    traced = bw.function(plain)
    real, lent = GENERATORS[kind](7), GENERATORS[kind](7)
    for case in GOOD[:2]:
        assert outcome(traced, lent, *case) == outcome(plain, real, *case)
        np.testing.assert_equal(state_of(lent), state_of(real))


@pytest.mark.parametrize(
    ("weights", "complaint"),
    [
        ("[n, -2, 1]", "is negative"),
        ("cum_weights=[n, 1, 4]", "is negative"),
        ("cum_weights=[s, np.nan, 4]", "is negative"),
        ("[2**62, 2**62, 1]", "outgrows 64 bits"),
    ],
)
def test_weights_that_cannot_be_searched_are_refused(weights, complaint):
    traced = bw.function(function_of(f"g.choices(range(3), {weights}, k=20)"))
    with pytest.raises(bw.TraceError, match=complaint):
        outcome(traced, random.Random(7), *GOOD[0])
