"""Every op that exports, through onnxruntime against the engine, with fixed and with run-time sizes."""

import collections
import itertools

import numpy as np
import pytest
from graphs import DTYPES, Graph
from onnx_support import RUN_FAILURES, assert_close, load

from branchwise import _engine
from branchwise.base import listing
from branchwise.core import sites
from branchwise.onnx_export import model, regions
from branchwise.onnx_export.table import CONVERTERS
from branchwise.onnx_export.writer import Writer

FLOATS = [np.dtype("float32"), np.dtype("float64")]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
SOME = [np.dtype(name) for name in ("bool", "int8", "int64", "uint64", "float16", "float32", "float64")]
BIG = 2**63 - 1
nan, inf = np.nan, np.inf

# For each op, rows of its attributes and some calls, each a list of inputs. One model serves a row.
ROWS = collections.defaultdict(list)


def add(ops, *calls, attrs=()):
    for op in ops.split():
        ROWS[op].append((attrs, calls))


def edges(dtype):
    if dtype.kind == "f":
        values = [0, 1, -1, 0.1, -0.7, 0.5, 2.5, -3.5, 8, 1000, 1e-9, -1e-20, 30, -89, 1e30, inf, -inf, nan]
        with np.errstate(over="ignore"):
            return np.array(values, dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, 2, 3, 7, 63, 64, -1, -2, -7, low, low + 1, high, high - 1, high // 3, 2**31, 2**32 + 1]
    return np.array([value for value in values if low <= value <= high], dtype)


def drawn(dtype, *shape):
    pool = edges(dtype)
    pool = np.array([0, 1, -1, 2.5, 2.5, 8, inf, -inf, nan], dtype) if dtype.kind == "f" else pool
    return np.random.default_rng(shape).choice(pool, shape)


def normal(dtype, *shape):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


for dtype in (dtype for dtype in DTYPES if dtype.kind != "c"):
    x, matrix, hollow = edges(dtype), drawn(dtype, 5, 4), drawn(dtype, 0, 4)
    pair = [x[:, None], x]
    add("add multiply maximum minimum fmax fmin equal not_equal less less_equal greater greater_equal", pair)
    add("isnan isinf isfinite absolute floor ceil trunc", [x])
    add("where", [x[:, None] > 0, x, x[::-1]])
    if dtype.kind != "b":
        add("subtract floor_divide remainder fmod", pair)
        add("negative sign", [x])
        add("reciprocal", [x[1:]])
        add("power", pair, [x[:, None], x[x >= 0]])
    if dtype.kind == "f":
        add("float_power", pair)
    if dtype.kind != "f":
        add("bitwise_and bitwise_or bitwise_xor", pair)
        add("invert", [x])
    if dtype in INTEGERS:
        add("left_shift right_shift", pair)
        add("narrow", *([value] for value in ints(5, -1, 200, BIG)), attrs=[DTYPES.index(dtype)])
    add("cast", [edges(np.dtype("int64"))], attrs=[DTYPES.index(dtype)])
    add("cast", [np.array([0, 0.5, 1.9, 100])], attrs=[DTYPES.index(dtype)])
    add("cast", [x], attrs=[0])
    add("py_int", *([value] for value in x))
    add("sort argsort nonzero", [matrix], [hollow], [hollow.T], [drawn(dtype, 2, 70)])
    add(
        "gather",
        [matrix, ints(0, -1, 2)],
        [matrix, ints(5)],
        [hollow, ints()],
        [hollow.T, ints(9)],
        attrs=[0],
    )
    add("update", [matrix, matrix[0], 1], [matrix, matrix[0], 5], [matrix, x[:2], 1], attrs=[0])
    add("full", [x[1], 2, 3], [x[1], 0, 3], [x[1], -1, 3])

for dtype in SOME:
    cube, matrix, hollow = drawn(dtype, 3, 4, 2), drawn(dtype, 5, 4), drawn(dtype, 0, 4)
    matrices = [
        [matrix],
        [hollow],
        [hollow.T],
        [drawn(dtype, 40, 9)],
        [np.repeat(edges(dtype)[:, None], 9, 1)],
    ]
    for attrs in ([0, 0], [1, 1], [0, 0, 1]):
        add("reduce_max reduce_min", *matrices, attrs=attrs)
        add("reduce_sum reduce_prod", *matrices[:4], attrs=attrs)
    add("reduce_sum reduce_prod reduce_max", [cube], attrs=[1, 0, 2])
    for axis in (0, 1):
        add("argmax argmin", *matrices, attrs=[axis])
        add("concatenate", [matrix, matrix], [matrix, hollow], [hollow, hollow], attrs=[axis])
        add(
            "searchsorted",
            [np.sort(matrix[0]), matrix],
            [matrix[0, :0], matrix],
            [cube[0, 0, :1], hollow],
            attrs=[axis],
        )
    for combiner in range(5):
        if combiner:
            add("accumulate", [cube], [cube[:, :0]], [cube[:0]], attrs=[1, combiner])
        calls = [[matrix, drawn(dtype, 4, 4), ints(1, -4, 3, 1)], [matrix, hollow, ints()]]
        add("scatter", *calls, [matrix, matrix[:1], ints(-6)], attrs=[combiner, 0])
    for combiner in (1, 3, 4):
        starts = [ints(0, 2, 2, 4, 1), ints(), ints(5)]
        add("reduce_segments", *([matrix, each] for each in starts), [hollow.T, ints(3, 0)], attrs=[combiner])
    if dtype.kind == "f" or dtype == np.int64:
        vectors = [matrix[:, 0], matrix[1], matrix[0, :0]]
        add("correlate", *([a, b, -4, 11] for a in vectors for b in vectors), [*vectors[:2], 1, -1])
    if dtype in (np.float32, np.float64):
        values, borders = matrix.ravel(), np.array([-1, 0, 2.5, 8], dtype)
        add(
            "histogram",
            [values, borders],
            [values, borders[:1]],
            [values, borders[:0]],
            [values[:0], borders],
        )
        add("histogram", [values, borders, np.arange(20.0)], [values, borders, np.ones(3)])
    if dtype.kind == "b":
        for is_little in (0, 1):
            add("pack_bits", [matrix], [drawn(dtype, 2, 19)], [hollow], [hollow.T], attrs=[is_little])
            add(
                "unpack_bits",
                [drawn(np.dtype("uint8"), 5, 3)],
                [np.zeros((2, 0), "uint8")],
                attrs=[is_little],
            )
    add("top_k", *([matrix, k] for k in (0, 1, 3, 4, 5, -1)), [hollow, 2], [np.ones((2, 50), dtype), 7])
    add("matmul", [matrix, matrix.T], [hollow.T, hollow], [hollow, matrix.T], [matrix, matrix])
    add("matmul", [cube, matrix[0, :2]], [cube[..., :0], matrix[0, :0]])
    add("matmul", [matrix[0], cube], [matrix[0], cube[:0]])
    add("matmul", [matrix[0], matrix[1]], [matrix[0, :0], matrix[0, :0]])
    add("diagonal", [cube], [cube[:, :1]], [cube[:, :0]])

for dtype in FLOATS:
    x, rows = edges(dtype), normal(dtype, 3, 5)
    add("divide arctan2 hypot copysign logaddexp chain", [x[:, None], x])
    add("signbit sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan", [x])
    add("sinh cosh tanh arcsinh arccosh arctanh rint erf sigmoid gelu gelu_tanh", [x])
    masked = np.array([[0, -inf, 1], [-inf, -inf, -inf], [nan, 0, 1], [inf, 0, 1]], dtype)
    add("softmax log_softmax", [rows], [rows * 100], [rows[:0]], [masked])
    add("layer_norm", [rows, *rows[:2]], [rows + 30, *rows[:2]], [rows[:0], *rows[:2]], attrs=[1e-5])
    add(
        "fit",
        *([rows, *sizes] for sizes in ([3, 5], [1, 5], [1, 1], [2, 5])),
        [rows[:1], 4, 1],
        [rows[:0], 3, 5],
    )
    add("fit", [rows, 5], [rows, 1])
    add("fit", [rows[0], 2, 5])
    add("mute", [x, rows], [x, rows * 0], [rows[0], rows * 0])
    add("recurrence", [rows, rows[::-1]], attrs=[1])

numbers = list(itertools.product(ints(0, 1, -1, 2, -7, 62, BIG, -BIG - 1), repeat=2))
add("py_add py_subtract py_multiply py_left_shift py_right_shift", *numbers)
add("py_divide py_floor_divide py_remainder py_power", *numbers)
add(
    "py_divide py_floor_divide py_remainder py_power",
    *itertools.product([0.0, -8.0, 0.5, 1e300, inf, nan], repeat=2),
)
add("py_negative py_absolute iota", [3], [0], [-2])
add("py_negative py_absolute", [-BIG - 1])

table = normal(np.float64, 5, 4)
bounds = [-BIG, -9, -2, 0, 3, 9, BIG]
slices = list(itertools.product(bounds, bounds, [1, 2, -1, -3, 0, BIG, -BIG]))
add("contiguous copy pin detach barrier load snapshot", [table])
add("any_same_array", [table, table + 1])
add("is_writeable", [table])
add("windows", [table, 2], [table, 0], [table, 9], attrs=[0])
add("windows", [table, 3], attrs=[1])
add("dim", [table], attrs=[1])
add("reshape", [table, 2, -1], [table, 3, 7], [table[:0], 3, 0], [table[:0], -1, 2])
add("transpose", [table], attrs=[1, 0])
add("broadcast", [table[:1], 2, 3, 4], [table[:1], 2, 0, 4], [table, 2, 1, 4])
add("index", *([table, *each] for each in slices), [table[:0], 0, 9, -1], attrs=[15])
add("index", *([table, *each[:2]] for each in slices[::7]), attrs=[2, 11])
add("index", [table, -1, 2], [table, 2, -5], [table, 1, 4], [table[:0], 1, 4], attrs=[12, 1, 0])
add("update", *([table, 7.0, *each] for each in slices), attrs=[15])
add("update", [table, table[None, :1, :2], 2], [table, table[None, :2, :2], 2], attrs=[2, 10])
add("gather", [table, ints(0, -5)[:, None], ints(1, -1, 3)], [table, ints(0)[:, None], ints(4)], attrs=[0, 1])
add("scatter", [table, 7.0, ints(0, 0)[:, None], ints(1, -1)], attrs=[1, 0, 1])
add("repeat_indices", [ints(2, 0, 3)], [ints()], [ints(0)], [ints(1, -1)])

# A list op's first input is a list of the rows of an array, and so is the second of these.
for dtype in FLOATS:
    shapes = (2, 5, 4, 4), (3, 2, 2, 6), (2, 3, 3, 6)
    x, kernel, y = (np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in shapes)
    add("conv", [x, kernel, 1, 0, 3, 3, 6], [x, kernel, -1, 2, 1, 5, 6], attrs=[2, 1, 1, 2])
    add("conv", [x[:, 0], kernel[0], 1, 3, 6], attrs=[2, 1])
    add("conv_transpose", [y, kernel, 1, 0, 5, 4, 4], [y, kernel, -1, 2, 9, 1, 2], attrs=[2, 1, 1, 2])
    add("conv_kernel", [x, y, 1, 0, 3, 2, 2], [x, y, 0, 2, 1, 3, 4], attrs=[2, 1, 1, 2])
    add("max_pool", [drawn(dtype, *x.shape), x, 1, 1, 3, 5], attrs=[2, 1, 3, 2])
    add("max_unpool", [drawn(dtype, *x.shape), y[..., :4], 1, 1], attrs=[2, 1, 3, 2])

TWO_LISTS = ("list_extend", "list_add")
positions = (0, 4, 5, -1, -5, -6)
add("list_length list_split", [table], [table[:0]])
add("list_append list_record", [table, table[0]])
add("list_get list_delete", *([table, at] for at in positions))
add("list_set list_put list_insert", *([table, at, -table[0]] for at in positions))
add("list_extend list_add", [table, table[:2]], [table[:0], table], [table, table[:, :0]])
add("list_slice", *([table, *each] for each in slices), attrs=[15])
add("list_concatenate list_sizes list_stack", [table], [table[:0]], attrs=[0])
add("list_stack", [table], [table[:0]], attrs=[1])
add("list_of", [table, table[:2]])
add("list_resize", [table, 2], [table, 7])
add("list_spread", [table[:2], 6, 4, 0, -2], attrs=[15])
add("list_split", [table, ints(1, 0, 3)], attrs=[1])


def graph_of(op, attrs, inputs, dynamic):
    def build(builder, *values):
        count = 2 if op in TWO_LISTS else op.startswith("list_") and op not in ("list_split", "list_of")
        lists = [builder.emit("list_split", [value]) for value in values[:count]]
        return builder.emit(op, [*lists, *values[count:]], attrs)

    return Graph(build, inputs, dynamic=dynamic)


def session_of(graph):
    root, writer = listing.of(graph.program), Writer()
    inputs = [writer.fresh(value.dtype, value.shape) for value in root.parameters]
    results = regions.RegionConverter(writer, [sites.of_caller()]).convert(root, inputs)
    outputs = [model.add_output(term, f"output{at}") for at, term in enumerate(writer.checked(results))]
    return load(
        model.assemble(writer, "op", [term.declaration() for term in inputs], outputs).SerializeToString()
    )


def compare(graph, session, inputs):
    feeds = {each.name: np.array(x, order="C") for each, x in zip(session.get_inputs(), inputs, strict=True)}
    try:
        want = graph(*inputs)
    except (ArithmeticError, IndexError, NotImplementedError, ValueError):
        with pytest.raises(RUN_FAILURES):
            session.run(None, feeds)
    else:
        assert_close(session.run(None, feeds), list(want) if isinstance(want, tuple) else [want])


@pytest.mark.parametrize("op", ROWS)
def test_op_gives_the_engines_results(op):
    for attrs, calls in ROWS[op]:
        has_sizes = any(np.ndim(x) for x in calls[0])
        fixed = has_sizes and calls[0][0].dtype == np.float64
        for dynamic in (True, False) if fixed else (True,):
            graph = graph_of(op, attrs, calls[0], dynamic)
            session = session_of(graph)
            for inputs in calls if dynamic else calls[:1]:
                try:
                    compare(graph, session, inputs)
                except BaseException as error:
                    error.add_note(f"{op} {attrs} of {inputs}")
                    raise


def test_every_op_is_tested_or_refused():
    never_listed = {"checkpoint", "watch", "stop_gradient", "surrogate", "length", "with_slope"}
    assert set(ROWS) == set(CONVERTERS), "give each converter inputs with `add`, above"
    listed = {*_engine.op_names(), "callback", "function", "call"} - never_listed
    listed.remove("decode")  # It becomes a constant: see tests/jit/test_storage.py.
    assert listed == {
        *CONVERTERS,
        *regions.REFUSALS,
    }, "give each op a `@converts` function in onnx_export, or a row in REFUSALS of onnx_export/regions.py"
