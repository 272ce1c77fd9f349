"""float16 and complex values have the same bits on both tiers, and fused or not."""

import itertools

import numpy as np
import pytest
from control import op, repeat
from graphs import DTYPES, Graph
from kernel_inputs import COMPLEX, edge_values, layouts, random_values
from tiers import assert_tiers_agree, bits, needs_compiler, tier

pytestmark = needs_compiler


def run_both(build, calls, dynamic=False):
    """Return the results of the calls, and the ops, once both tiers have agreed."""
    outcomes = []
    for setting in ("0", "always"):
        with tier(setting):
            graph = Graph(build, calls[0], dynamic=dynamic)
        outcomes.append([attempt(graph, call) for call in calls])
    assert "native" in graph.program.tier()
    for call, interpreted, native in zip(calls, *outcomes, strict=True):
        assert bits(native) == bits(interpreted), call
    return outcomes[0], graph.program.format(["here"])


def attempt(graph, call):
    try:
        return graph(*call)
    except ArithmeticError as error:
        return repr(error)


def cast(b, x, dtype):
    return op(b, "cast", x, attrs=[DTYPES.index(np.dtype(dtype))])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_scalar_ops(dtype):
    def build(b, z, w):
        unary = "conjugate real imag absolute sign reciprocal sqrt exp log1p expm1 tanh isnan".split()
        binary = "add subtract multiply py_multiply divide power maximum less".split()
        results = [op(b, name, z) for name in unary] + [op(b, name, z, w) for name in binary]
        results += [cast(b, z, target) for target in (bool, np.float16, *COMPLEX)]
        return [*results, op(b, "where", op(b, "isinf", z), z, w), op(b, "power", z, dtype(0.3 + 1j))]

    values = [*edge_values(dtype)[::7], *random_values(dtype, 12)]
    run_both(build, list(itertools.product(values, values)))


def test_pythons_arithmetic():
    def build(b, z, w):
        return [op(b, name, z, w) for name in ("py_divide", "py_power")] + [op(b, "py_absolute", z)]

    values = [0j, 2 + 0j, -3 + 0j, 1.5e308 + 1.5e308j, complex(np.inf, 1), *random_values(np.complex128, 9)]
    run_both(build, list(itertools.product(values, values)))


@pytest.mark.parametrize("name", ["py_absolute", "hypot"])
def test_a_length_that_is_only_compared_compares_as_the_exact_one(name):
    def build(b, z, limit):
        inputs = [z] if name == "py_absolute" else [op(b, "real", z), op(b, "imag", z)]
        return op(b, "less", op(b, name, *inputs), limit)

    values = [scale * z for z in random_values(np.complex128, 40) for scale in (1e-170, 1e-159, 1, 1e200)]
    calls = [(z, abs(z) * (1 + step * 2.0**-52)) for z in values for step in (-1e6, -1, 0, 1, 1e6)]
    calls += itertools.product(
        [0j, 1j, complex(np.inf, np.nan), complex(np.nan, 1)], [-1.0, 0.0, np.inf, np.nan]
    )
    assert run_both(build, calls)[0] == [abs(z) < limit for z, limit in calls]


@pytest.mark.parametrize("dtype", [np.float16, *COMPLEX])
def test_a_loop_over_elements_and_lists(dtype):
    def build(b, x):
        def step(i, total, out, items):
            element = op(b, "index", x, i, attrs=[0])
            total = op(b, "add", op(b, "multiply", total, dtype(0.5)), element)
            items = op(b, "list_append", items, total)
            return total, op(b, "update", out, op(b, "list_get", items, i), i, attrs=[0]), items

        return repeat(b, 40, step, [dtype(1), op(b, "copy", x), b.empty_list(np.dtype(dtype), ())])

    x = random_values(dtype, 40)
    ((_, out, items),), _ = run_both(build, [[x]])
    expected = list(itertools.accumulate(x, lambda total, item: total * dtype(0.5) + item, initial=dtype(1)))
    assert list(out) == items == expected[1:]


def test_recursion_saves_both_parts():
    def fold(z, depth):
        if depth == 0:
            return z
        w = z * 0.5j
        return fold(w + 1, depth - 1) * z - fold(z - w, depth - 1) + w

    arguments = np.complex128(0.3 - 1j), np.int64(4)
    assert assert_tiers_agree(fold, [arguments]) == [bits([fold(*arguments), arguments])]


def chain(b, z, w):
    x, y = op(b, "real", z), op(b, "imag", w)
    # A compiler would like to fuse these four products.
    turned = op(
        b,
        "complex",
        *(op(b, name, op(b, "multiply", x, x), op(b, "multiply", x, y)) for name in ("subtract", "add")),
    )
    quotient = op(b, "divide", op(b, "multiply", turned, op(b, "conjugate", z)), w)
    return [turned, quotient, op(b, "reduce_sum", op(b, "absolute", quotient), attrs=[0, 0, 1])]


def rows(b, z, w):
    product = op(b, "multiply", z, w)
    totals = [op(b, name, product, attrs=[1, 1]) for name in ("reduce_sum", "reduce_max")]
    return [op(b, "subtract", op(b, "divide", product, totals[0]), totals[1])]


def polynomial(b, z, w):
    square = op(b, "multiply", z, op(b, "conjugate", op(b, "negative", z)))
    value = op(b, "subtract", op(b, "multiply", square, np.array(2 - 1j, z.dtype)), w)
    return [value, op(b, "reduce_sum", value, attrs=[0, 1])]


def parts(b, z, w):
    total = op(b, "add", z, w)
    return [op(b, "multiply", op(b, "part", total, attrs=[0]), op(b, "part", z, attrs=[1]))]


def columns(b, z, w):
    return [op(b, "reduce_sum", op(b, "exp", op(b, "add", z, w)), attrs=[0, 0])]


@pytest.mark.parametrize(
    ("build", "dtype", "dynamic"),
    [
        (chain, np.complex128, True),
        (rows, np.complex64, False),
        (rows, np.complex128, True),
        (rows, np.float16, True),
        (polynomial, np.complex64, True),
        (polynomial, np.complex128, False),
        (parts, np.complex64, False),
        (columns, np.complex128, True),
    ],
)
def test_groups(build, dtype, dynamic, monkeypatch):
    shape = (31, 703) if dynamic else (5, 11)
    calls = list(zip(*(layouts(random_values(dtype, shape, seed)) for seed in (0, 1)), strict=True))
    fused, text = run_both(build, calls, dynamic)
    assert "fused" in text
    monkeypatch.setenv("BRANCHWISE_FUSE", "0")
    with tier("0"):
        unfused = Graph(build, calls[0], dynamic=dynamic)(*calls[0])
    for results in fused:
        for got, want in zip(results, unfused, strict=True):
            np.testing.assert_allclose(got, want, 1e-3, strict=True)
