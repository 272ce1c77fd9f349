"""The `py_*` ops against Python, and the VM's scalar opcodes against NumPy."""

import itertools
import math
import operator
import warnings

import numpy as np
import pytest
from control import cond, op
from graphs import DTYPES, Graph

INTEGERS = [0, 1, -1, 2, -2, 3, -7, 8, 62, 63, 64, 2**31, 2**53 + 1, -(2**62) - 3, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -2.5, 3.0, 7.0, 1e300, -1e-300, math.inf, -math.inf, math.nan]


def small_power(base, exponent):
    if isinstance(base, int) and abs(base) > 1 and exponent > 64:
        raise OverflowError
    if -math.inf < base < 0 and exponent % 1 > 0:
        raise NotImplementedError  # complex
    return base**exponent


def small_shift(number, count):
    return number << min(count, 100)


def outcome(function, *arguments):
    """The result with its type and bits, or the type of the exception."""
    try:
        return repr(function(*arguments))
    except (ArithmeticError, ValueError, NotImplementedError) as error:
        return type(error)


def within_int64(result):
    if isinstance(result, int) and not -(2**63) <= result < 2**63:
        raise OverflowError
    return result


def graph_of(name, examples, attrs=()):
    return Graph(lambda b, *values: b.emit(name, values, attrs), examples)


@pytest.mark.parametrize(
    ("name", "function", "arity", "numbers"),
    [
        ("py_add", operator.add, 2, INTEGERS),
        ("py_subtract", operator.sub, 2, INTEGERS),
        ("py_multiply", operator.mul, 2, INTEGERS),
        ("py_negative", operator.neg, 1, INTEGERS),
        ("py_absolute", abs, 1, INTEGERS),
        ("py_left_shift", small_shift, 2, INTEGERS),
        ("py_right_shift", operator.rshift, 2, INTEGERS),
        ("py_divide", operator.truediv, 2, INTEGERS),
        ("py_divide", operator.truediv, 2, FLOATS),
        ("py_floor_divide", operator.floordiv, 2, INTEGERS),
        ("py_floor_divide", operator.floordiv, 2, FLOATS),
        ("py_remainder", operator.mod, 2, INTEGERS),
        ("py_remainder", operator.mod, 2, FLOATS),
        ("py_power", small_power, 2, INTEGERS),
        ("py_power", small_power, 2, FLOATS),
        ("py_int", int, 1, [*FLOATS, 2.0**63, -(2.0**63)]),
    ],
)
def test_python_arithmetic(name, function, arity, numbers):
    def expected(*arguments):
        result = within_int64(function(*arguments))
        if name == "py_power" and type(result) is not type(arguments[0]):
            raise NotImplementedError
        return result

    graph = graph_of(name, numbers[:arity])
    for arguments in itertools.product(numbers, repeat=arity):
        assert outcome(lambda *a: graph(*a).item(), *arguments) == outcome(expected, *arguments), arguments


def test_large_integers_are_divided_with_one_rounding():
    graph = graph_of("py_divide", [1, 1])
    for a, b in np.random.default_rng(0).integers(-(2**63), 2**63, (2000, 2)).tolist():
        assert graph(a, b) == a / b


@pytest.mark.parametrize("dtype", DTYPES[:9], ids=str)
def test_int_of_each_integer_dtype(dtype):
    for x in np.array([0, 1, -1, 127, -128]).astype(dtype):
        assert outcome(lambda v: graph_of("py_int", [v])(v).item(), x) == outcome(within_int64, int(x))


@pytest.mark.parametrize("dtype", DTYPES[1:9], ids=str)
def test_narrow(dtype):
    graph = graph_of("narrow", [0], [DTYPES.index(dtype)])
    for x in [*INTEGERS, 127, 128, -128, -129, 255, 256, 2**16, 2**31 - 1, 2**32]:
        assert outcome(graph, x) == outcome(dtype.type, x)


SCALARS = {
    "bool": [False, True],
    "int32": [0, -5, 2**31 - 1],
    "int64": INTEGERS,
    "float32": [x for x in FLOATS if abs(x) != 1e300],
    "float64": FLOATS,
}
ARITHMETIC = "add subtract multiply negative absolute maximum minimum"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
BITWISE = "bitwise_and bitwise_or bitwise_xor invert"
UFUNCS = {
    "bool": f"add multiply maximum minimum {COMPARISONS} {BITWISE}",
    "int64": f"{ARITHMETIC} {COMPARISONS} {BITWISE} floor_divide remainder left_shift right_shift",
    "float32": f"{ARITHMETIC} {COMPARISONS} divide sqrt",
    "float64": f"{ARITHMETIC} {COMPARISONS} divide sqrt",
}


@pytest.mark.parametrize(
    ("dtype", "name"), [(dtype, name) for dtype in UFUNCS for name in UFUNCS[dtype].split()]
)
def test_scalar_opcodes(dtype, name):
    ufunc = getattr(np, name)
    scalars = np.array(SCALARS[dtype], dtype)
    graph = graph_of(name, scalars[: ufunc.nin])
    for arguments in itertools.product(scalars, repeat=ufunc.nin):
        with np.errstate(all="ignore"):
            expected = ufunc(*arguments)
        if name in ("maximum", "minimum") and expected == 0:
            assert graph(*arguments) == 0  # which zero NumPy picks depends on the processor
        else:
            assert repr(graph(*arguments)) == repr(expected), arguments


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("bool", "int64"),
        ("int32", "int64"),
        ("int64", "float64"),
        ("float32", "float64"),
        ("float64", "float32"),
    ],
)
def test_scalar_casts(source, target):
    scalars = np.array(SCALARS[source], source)
    graph = graph_of("cast", scalars[:1], [DTYPES.index(np.dtype(target))])
    with warnings.catch_warnings(action="ignore"):
        assert [repr(graph(x)) for x in scalars] == [repr(x.astype(target)) for x in scalars]


@pytest.mark.parametrize("name", COMPARISONS.split())
def test_a_comparison_that_becomes_a_jump(name):
    graph = Graph(lambda b, x, y: cond(b, op(b, name, x, y), lambda: [1], lambda: [0])[0], [0, 0])
    for x, y in itertools.product([-1, 0, 1], repeat=2):
        assert graph(x, y) == getattr(np, name)(x, y)
