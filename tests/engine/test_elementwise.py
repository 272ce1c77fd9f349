"""The element-wise ops against NumPy's ufuncs."""

import platform

import numpy as np
import pytest
from graphs import Graph, run_op
from kernel_inputs import (
    ALL_DTYPES,
    FLOATS,
    INTEGERS,
    NATIVE_DTYPES,
    assert_identical,
    edge_values,
    layouts,
    random_values,
    threads,
)

from branchwise.numpy_api.common.elementwise import PRIMITIVES

OPS = list(PRIMITIVES.values())
# The others must give NumPy's bits.
ROUNDED = """
    power arctan2 hypot logaddexp cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arccosh arctanh
""".split()
EXTREMES = {"maximum", "minimum", "fmax", "fmin"}
IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}


def takes(name, dtype):
    ufunc = getattr(np, name)
    return any(loop.startswith(np.dtype(dtype).char * ufunc.nin + "->") for loop in ufunc.types)


def operands(name, dtype):
    """Every combination of edge values, then random ones."""
    grids = np.meshgrid(*[edge_values(dtype)] * getattr(np, name).nin)
    arrays = [np.append(grid, random_values(dtype, 131, seed)) for seed, grid in enumerate(grids)]
    if name == "power" and dtype in INTEGERS:
        return [array[arrays[1] >= 0] for array in arrays]
    if name == "reciprocal" and dtype == np.int32 and not IS_X86:  # NumPy's answer depends on the length.
        return [arrays[0][arrays[0] != 0]]
    return arrays


@pytest.mark.parametrize("name", OPS)
def test_matches_numpy_for_each_dtype(name):
    for dtype in filter(lambda dtype: takes(name, dtype), NATIVE_DTYPES):
        inputs = operands(name, dtype)
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*inputs)
        actual = run_op(name, inputs)
        if name in ROUNDED and dtype in FLOATS:
            info = np.finfo(dtype)
            # A sum of logarithms cancels near zero, in NumPy too.
            slack = info.eps if name == "logaddexp" else info.smallest_subnormal
            np.testing.assert_allclose(actual, expected, 6 * info.eps, slack, strict=True)
            assert_identical(actual[expected == 0], expected[expected == 0])
        elif name in EXTREMES:  # NumPy's choice between 0.0 and -0.0 depends on the CPU.
            np.testing.assert_array_equal(actual, expected, strict=True)
        else:
            assert_identical(actual, expected)


# `float_power` also serves `**` between float32 scalars.
@pytest.mark.parametrize("name", sorted(set(OPS) - {"floor", "ceil", "trunc", "float_power"}))
def test_refuses_dtypes_that_numpy_has_no_loop_for(name):
    for dtype in filter(lambda dtype: not takes(name, dtype), NATIVE_DTYPES):
        with pytest.raises(TypeError, match=f"{name} does not take {np.dtype(dtype)}"):
            run_op(name, [np.ones(2, dtype)] * getattr(np, name).nin)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_scalars(dtype):
    a, b = random_values(dtype, 2)
    assert_identical(run_op("add", [a, b]), np.add(a, b))
    assert_identical(run_op("less", [a, b]), a < b)
    assert_identical(run_op("where", [np.False_, a, b]), b)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", ALL_DTYPES)
def test_cast(source):
    x = np.append(edge_values(source), random_values(source, 70))
    for position, target in enumerate(ALL_DTYPES):
        values = x
        with np.errstate(all="ignore"):
            if x.dtype.kind in "fc" and target in INTEGERS:
                info = np.iinfo(target)
                values = np.append(x, np.array([info.min, info.max * 0.75], source))
                values = values[
                    (values.real.astype(float) >= info.min) & (values.real.astype(float) < info.max)
                ]
            assert_identical(run_op("cast", [values], [position]), values.astype(target))


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize(
    ("target", "on_x86", "on_arm"),
    [
        (np.int8, [0, 0, 0, 0, -1, 44], [0, -1, 0, -1, -1, 44]),
        (np.uint8, [0, 0, 0, 0, 255, 44], [0, 255, 0, 255, 255, 44]),
        (np.int32, [-(2**31)] * 4 + [-1, 300], [0, 2**31 - 1, -(2**31), 2**31 - 1, -1, 300]),
        (np.uint32, [0, 0, 0, 0, 2**32 - 1, 300], [0, 2**32 - 1, 0, 2**32 - 1, 0, 300]),
        (np.int64, [-(2**63)] * 4 + [-1, 300], [0, 2**63 - 1, -(2**63), 2**63 - 1, -1, 300]),
        (np.uint64, [2**63, 0, 2**63, 0, 2**64 - 1, 300], [0, 2**64 - 1, 0, 2**64 - 1, 0, 300]),
    ],
)
def test_cast_of_floats_that_do_not_fit(source, target, on_x86, on_arm):
    x = np.tile(np.array([np.nan, np.inf, -np.inf, 1e30, -1.5, 300.5], source), 11)
    actual = run_op("cast", [x], [ALL_DTYPES.index(target)])
    assert actual.tolist() == (on_x86 if IS_X86 else on_arm) * 11
    if target is np.int64:  # For narrower ones, NumPy's own answer may depend on the length.
        with np.errstate(invalid="ignore"):
            assert_identical(actual, x.astype(target))


def test_any_nonzero_byte_is_true():
    a = np.array([0, 1, 2, 255] * 20, np.uint8).view(bool)
    b = np.array([4, 4, 0, 1] * 20, np.uint8).view(bool)
    for name in ["add", "multiply", "bitwise_and", "bitwise_xor", "equal", "less"]:
        expected = getattr(np, name)(a.view(np.uint8) != 0, b.view(np.uint8) != 0)
        assert_identical(run_op(name, [a, b]).view(np.uint8), expected.view(np.uint8))
    assert run_op("cast", [a], [ALL_DTYPES.index(np.int32)]).tolist() == [0, 1, 1, 1] * 20


SHAPE_PAIRS = [
    ((7,), ()),
    ((), (513,)),
    ((1,), (1, 1)),
    ((0, 3), (3,)),
    ((4, 1), (0,)),
    ((5, 1), (6,)),
    ((700, 3), (3,)),
    ((700, 3), (700, 1)),
    ((3, 700), (3, 1)),
    ((3, 700), (700,)),
    ((3, 1, 200, 5), (4, 1, 5)),
    ((2, 3, 4, 33), (2, 3, 4, 33)),
]


@pytest.mark.parametrize("shapes", SHAPE_PAIRS, ids=str)
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.float32, np.int64])
def test_broadcasts_and_layouts(shapes, dtype):
    a, b = random_values(dtype, shapes[0], 1), random_values(dtype, shapes[1], 2)
    test = random_values(np.bool_, shapes[1], 3)
    for left in layouts(a):
        for right in layouts(b):
            assert_identical(run_op("subtract", [left, right]), a - b)
        assert_identical(run_op("greater", [left, b]), a > b)
        assert_identical(run_op("where", [test, left, dtype(5)]), np.where(test, a, dtype(5)))


@pytest.mark.parametrize("shapes", [((200_003,), ()), ((30_001, 7), (7,)), ((3, 71, 1001), (71, 1))], ids=str)
def test_threads_share_the_work_at_any_boundary(shapes):
    a, b = random_values(np.float32, shapes[0], 1), random_values(np.float32, shapes[1], 2)
    with threads(3):
        for left in layouts(a):
            assert_identical(run_op("subtract", [left, b]), a - b)


def test_only_a_spent_temporary_is_overwritten():
    def build(builder, x, row):
        kept = builder.emit("negative", [x])
        spent = builder.emit("multiply", [kept, kept])
        too_small = builder.emit("negative", [row])
        flipped = builder.emit("transpose", [builder.emit("absolute", [x])], [1, 0])
        total = builder.emit("subtract", [too_small, spent])
        return builder.emit("subtract", [flipped, total]), kept

    x, row = random_values(np.int64, (37, 37)), random_values(np.int64, 37, seed=1)
    arguments = x.copy(), row.copy()
    result, kept = Graph(build, arguments)(*arguments)
    assert_identical(result, np.abs(x).T - (-row - x * x))
    assert_identical(kept, -x)
    assert_identical(np.vstack(arguments), np.vstack([x, row]))


def test_a_cast_to_the_same_dtype_copies():
    x = np.ones(3)
    assert not np.shares_memory(run_op("cast", [x], [ALL_DTYPES.index(np.float64)]), x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_shapes_that_do_not_broadcast(dynamic):
    with pytest.raises(ValueError, match=r"could not be broadcast together with shapes \(2,3\) \(4,\)"):
        run_op("add", [np.ones((2, 3)), np.ones(4)], dynamic=dynamic)


@pytest.mark.parametrize("exponent", [np.int16(-1), np.array([2, -1, 0], np.int16)], ids=["scalar", "array"])
def test_negative_integer_power(exponent):
    with pytest.raises(ValueError, match="Integers to negative integer powers are not allowed"):
        run_op("power", [np.ones(3, np.int16), exponent])
    assert run_op("power", [np.ones((0, 3), np.int16), exponent]).shape == (0, 3)


def test_an_unused_power_stays_only_if_it_may_raise():
    def build(builder, x):
        builder.emit("power", [x, x])
        builder.emit("power", [x, builder.constant(3, x.dtype)])
        return x

    assert Graph(build, [np.arange(3)]).program.op_counts() == {"power": 1}
