"""Every op's rule against finite differences, to second order, with fixed and with run-time sizes."""

import numpy as np
import pytest
from differences import assert_close, numeric_gradient
from graphs import Graph

from branchwise import _engine

FLOAT64, INT64 = np.dtype("float64"), np.dtype("int64")
INTEGER, NEW_AXIS, WHOLE, SLICE = 0, 1, 2, 8
rng = np.random.default_rng(0)


def reals(*shape, low=0.2, high=0.9):
    return rng.uniform(low, high, shape)


def signed(*shape):
    return reals(*shape) * rng.choice([-2, 2], shape)


def matrices(*shape):
    return signed(*shape) / 4 + np.eye(*shape[-2:]) * np.arange(2, 2 + shape[-1])


def with_zeros(array):
    array.flat[[1, 2, 7]] = 0
    return array


class Items:
    """An input that the op gets as a list of this array's rows."""

    def __init__(self, array):
        self.array = array


def case(*inputs, attrs=()):
    """A Python int stands for a constant, and anything else for a parameter."""
    return inputs, attrs


def ints(*values):
    return np.array(values)


UNARY = """negative absolute sign reciprocal cbrt exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh floor
    ceil trunc rint erf sigmoid gelu gelu_tanh load copy detach barrier pin snapshot watch contiguous softmax
    log_softmax sort""".split()
BINARY = """add subtract multiply chain divide floor_divide remainder fmod maximum minimum fmax fmin
    arctan2 hypot copysign nextafter logaddexp""".split()
REDUCTIONS = [(0, 0, 1, 2), (1, 1), (0, 2, 0), (0,)]
MATMUL_SHAPES = [(3,), (3, 3), (2, 3, 3), (2, 1, 3, 3)]
UPDATES = [
    case(signed(3, 4), signed(4), -2, attrs=[INTEGER]),
    case(signed(3, 4), signed(1, 1, 2), 1, 2, attrs=[WHOLE, SLICE + 5]),
    case(signed(3, 4), signed(3, 1)),
    case(signed(3), signed(), 1, attrs=[INTEGER]),
]
SCATTERS = [
    *(case(signed(4, 2), signed(5, 2), ints(3, 0, -1, 1, 0), attrs=[mode, 0]) for mode in (0, 1, 3, 4)),
    case(signed(3, 3), signed(2, 1), ints([0], [2]), ints(1, 1, 0), attrs=[0, 0, 1]),
    case(signed(3, 3), signed(), 1, attrs=[0, 0]),
]

CASES = {
    **{name: [case(signed(2, 3))] for name in UNARY},
    **{name: [case(reals(3))] for name in "tan sqrt log log2 log10 log1p arcsin arccos arctanh".split()},
    **{name: [case(signed(2, 1, 3), signed(4, 1)), case(signed(), signed())] for name in BINARY},
    **{f"py_{name}": [case(reals() + 2, reals())] for name in "divide floor_divide remainder power".split()},
    **{
        f"reduce_{name}": [case(signed(2, 3, 2), attrs=attrs) for attrs in REDUCTIONS]
        for name in ("sum", "max", "min")
    },
    "reduce_prod": [
        case(x, attrs=a) for a in REDUCTIONS for x in (signed(2, 3, 2), with_zeros(signed(2, 3, 2)))
    ],
    **{name: [case(signed())] for name in ("py_erfc", "py_gamma", "py_lgamma")},
    "py_fma": [case(signed(), signed(), signed())],
    "arccosh": [case(reals(3) + 1)],
    "power": [case(reals(2, 3), signed(3))],
    "float_power": [case(reals(2, 3), signed(3))],
    "where": [case(np.array([True, False, True]), signed(2, 3), signed(2, 1))],
    "cast": [case(signed(3), attrs=[10])],
    "accumulate": [
        *(case(signed(3, 4), attrs=[axis, combiner]) for axis in (0, 1) for combiner in (1, 2, 3, 4)),
        case(with_zeros(signed(3, 4)), attrs=[1, 2]),
    ],
    "recurrence": [case(signed(3, 4), signed(3, 4), attrs=[axis]) for axis in (0, 1)],
    "layer_norm": [case(signed(2, 2, 4), signed(4), signed(4), attrs=[1e-3])],
    "matmul": [
        *(case(signed(*a), signed(*b)) for a in MATMUL_SHAPES for b in MATMUL_SHAPES[:3]),
        case(signed(2, 3), signed(3, 4)),
    ],
    "solve": [case(matrices(2, 3, 3), signed(2, 3, 2))],
    **{
        name: [case(matrices(3, 3)), case(matrices(2, 2, 2))]
        for name in "cholesky slogdet det eigh eigenvalues".split()
    },
    "triangular_solve": [case(matrices(3, 3), signed(3, 2), attrs=[1, 1, 0])],
    "cholesky_factor": [case(matrices(3, 3), attrs=[0])],
    "lu_factor": [case(signed(3, 2))],
    "banded_solve": [case(signed(3, 4), signed(4, 2), 1)],
    "singular_values": [case(matrices(2, 3, 2)), case(matrices(2, 3))],
    "svd": [case(matrices(*shape), attrs=[0]) for shape in [(3, 3), (2, 3, 2), (2, 4)]],
    "qr": [case(matrices(*shape), attrs=[0]) for shape in [(3, 3), (2, 3, 2)]],
    "reshape": [case(signed(2, 3), 3, -1), case(signed(1, 1))],
    "transpose": [case(signed(2, 3, 4), attrs=[1, 2, 0])],
    "broadcast": [case(signed(3, 1), 2, 3, 4)],
    "fit": [case(signed(2, 3, 1), 1, 4), case(signed(3), 2, 3), case(signed(3), 2)],
    "mute": [case(signed(3), signed(2)), case(signed(3), np.zeros(2))],
    "diagonal": [case(signed(2, 3, 4)), case(signed(4, 2))],
    "windows": [
        case(signed(5), 2, attrs=[0]),
        *(case(signed(3, 4, 2), 2, attrs=[axis]) for axis in range(3)),
    ],
    "index": [
        case(signed(3, 4), 1, -1, attrs=[INTEGER, NEW_AXIS, SLICE + 4]),
        case(signed(3, 4), 1, -2, attrs=[INTEGER, INTEGER]),
    ],
    "full": [case(signed(), 2, 3)],
    "concatenate": [case(signed(2, 1), signed(2, 0), signed(2, 3), attrs=[1])],
    "gather": [
        case(signed(4, 2), ints([3, 0], [-1, 1]), attrs=[0]),
        case(signed(3, 3), ints(0, 0), 1, attrs=[0, 1]),
    ],
    "update": UPDATES,
    "scatter": SCATTERS,
    "conv": [
        case(signed(1, 3, 2, 2), signed(2, 2, 1, 2), 1, 0, 2, 2, 2, attrs=[2, 1, 1, 1]),
        case(signed(2, 3, 2), signed(2, 2, 1), 2, 3, 1, attrs=[1, 2]),
    ],
    "conv_transpose": [case(signed(1, 2, 2, 2), signed(2, 2, 1, 2), 1, 0, 3, 2, 2, attrs=[2, 1, 1, 1])],
    "conv_kernel": [case(signed(1, 3, 2, 2), signed(1, 2, 2, 2), 1, 0, 2, 2, 1, attrs=[2, 1, 1, 1])],
    "max_pool": [case(signed(1, 3, 2, 1), signed(1, 3, 2, 1), 1, 0, 3, 1, attrs=[1, 1, 2, 2])],
    "max_unpool": [case(signed(1, 4, 2), signed(1, 3, 2), 1, attrs=[1, 3])],
    "correlate": [case(signed(5), signed(3), -3, 9), case(signed(2), signed(4), -2, 3)],
    "histogram": [case(np.array([-1, 0.5, 1.5, 0.25, 9]), np.array([0.0, 1, 2]), signed(5))],
    "reduce_segments": [case(signed(5, 2), ints(0, 3, 3, 1), attrs=[combiner]) for combiner in (1, 3, 4)],
    "top_k": [case(signed(2, 2, 4), 2)],
    "list_append": [case(Items(signed(3, 2)), signed(2)), case(Items(signed(3)), signed())],
    "list_record": [case(Items(signed(3, 2)), signed(2))],
    "list_insert": [case(Items(signed(3, 2)), at, signed(2)) for at in (-5, -1, 1, 7)],
    "list_extend": [case(Items(signed(3, 2)), Items(signed(2, 2)))],
    "list_set": [case(Items(signed(3, 2)), at, signed(2)) for at in (-1, 1)],
    "list_delete": [case(Items(signed(3, 2)), at) for at in (-1, 1)],
    "list_get": [case(Items(signed(3, 2)), at) for at in (-3, 1)],
    "list_put": [case(Items(signed(3, 2)), at, signed(2)) for at in (-1, 1, 3)],
    "list_of": [case(signed(2), signed(2), signed(2))],
    "list_slice": [case(Items(signed(5, 2)), 3, -2, attrs=[SLICE + 5])],
    "list_stack": [case(Items(signed(3, 2)), attrs=[0])],
    "list_concatenate": [case(Items(signed(3, 2, 2)), attrs=[1])],
    "list_resize": [case(Items(signed(3)), length) for length in (2, 5)],
    "list_add": [case(Items(signed(2, 2)), Items(signed(3, 2)))],
    "list_spread": [case(Items(signed(2)), 5, 3, -2, attrs=[SLICE + 5])],
    "list_split": [case(signed(3, 2)), case(signed(2, 4), ints(2, 2), attrs=[1])],
}

NO_FLOAT_RESULT = """bitwise_and bitwise_or bitwise_xor left_shift right_shift invert equal not_equal less
    less_equal greater greater_equal isnan isinf isfinite signbit py_add py_subtract py_negative
    py_left_shift py_right_shift py_int narrow argmax argmin dim iota nonzero argsort searchsorted
    repeat_indices is_c_ordered list_length list_sizes require_apart any_same_array pack_bits
    unpack_bits address checkpoint""".split()
REASONS = {
    **dict.fromkeys(NO_FLOAT_RESULT, "it has no float result"),
    **dict.fromkeys(["to_bytes", "from_bytes"], "the tracer refuses a gradient through a structured array"),
    **dict.fromkeys(["stride", "is_writeable", "may_overlap"], "it only looks at where the elements lie"),
    "reinterpret": "it is refused: see numpy_api/test_strides_and_flags.py",
    "as_strided": "its inputs must agree: numpy_api/test_strides_and_flags.py checks it",
    "polygamma": "its order must be whole: see scipy_api/test_scipy_gradients.py",
    "fft": "see numpy_api/test_fft.py",
    **{
        name: "it has no float result"
        for name in _engine.op_names()
        if name.startswith(("pool_", "row_", "table_"))
    },
    **dict.fromkeys(["uniform", "decode"], "it has no float input"),
    **dict.fromkeys(["draw", "draw_array", "draw_positions"], "it is refused, or has no float result"),
    "calls_left": "it has no input",
    **dict.fromkeys(
        "complex conjugate real imag part with_part eig py_multiply py_absolute".split(),
        "test_other_dtypes.py checks it",
    ),
    "stop_gradient": "its gradient is zero by definition",
    **dict.fromkeys(["surrogate", "length"], "its inputs must agree: test_edges.py checks its users"),
    "with_slope": "its inputs must agree: scipy_api/test_scipy_gradients.py checks its users",
    "store": "it has the rule of update, and is refused where it writes shared memory",
    "store_scatter": "it has the rule of scatter, and is refused where it writes shared memory",
    **dict.fromkeys(["ufunc", "impure_ufunc"], "it is refused, by the name of the ufunc"),
    **dict.fromkeys(
        "pivot_order lu_condition banded_cholesky banded_cholesky_solve eigh_range eigh_pair".split(),
        "it is refused, and the functions that use it take their derivatives from other ops",
    ),
    "lstsq": "it is refused, and `np.linalg.lstsq` takes its derivatives from other ops",
}


def test_every_op_has_cases_or_a_reason():
    assert sorted([*CASES, *REASONS]) == sorted(_engine.op_names()), (
        "list each op in CASES, which checks its gradient, or in REASONS"
    )


def scalar_of(builder, values):
    """Mix all the float elements into one number."""
    total = builder.constant(0, FLOAT64)
    for value in values:
        if value.dtype.kind != "f":
            continue
        array = builder.emit("list_stack", [value], [0]) if value.is_list else value
        flat = builder.emit("reshape", [array, builder.constant(1, INT64), builder.constant(-1, INT64)])
        phases = builder.emit("cast", [builder.emit("iota", [builder.emit("dim", [flat], [1])])], [10])
        waves = builder.emit("sin", [builder.emit("add", [flat, phases])])
        total = builder.emit("add", [total, builder.emit("reduce_sum", [waves], [0, 0, 1])])
    return total


def applying(name, inputs, attrs):
    def build(builder, *parameters):
        remaining = iter(parameters)
        values = []
        for given in inputs:
            value = builder.constant(given, INT64) if type(given) is int else next(remaining)
            values.append(builder.emit("list_split", [value]) if isinstance(given, Items) else value)
        results = builder.emit(name, values, attrs)
        return scalar_of(builder, results if isinstance(results, tuple) else [results])

    return build


def gradients_of(build):
    def differentiate(builder, *parameters):
        watched = [builder.emit("watch", [p]) if p.dtype == FLOAT64 else p for p in parameters]
        sources = [value for value in watched if value.dtype == FLOAT64]
        return builder.gradients(sources, [build(builder, *watched)], [builder.constant(1, FLOAT64)], False)

    return differentiate


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_rule_matches_differences_to_second_order(name, dynamic):
    for inputs, attrs in CASES[name]:
        args = [getattr(given, "array", given) for given in inputs if type(given) is not int]
        positions = [at for at, arg in enumerate(args) if arg.dtype == FLOAT64]
        first = applying(name, inputs, attrs)

        def second(builder, *parameters, first=first):
            return scalar_of(builder, gradients_of(first)(builder, *parameters))

        for build in (first, second):
            function = Graph(build, args)
            gradients = Graph(gradients_of(build), args, dynamic=dynamic)(*args)
            for position, actual in zip(positions, gradients, strict=True):
                assert_close(actual, numeric_gradient(function, args, position, step=1e-7))


def tangent_of(build, timing=0):
    """The derivative along directions that follow the parameters, one for each float."""

    def differentiate(builder, *parameters):
        own, directions = parameters[: len(parameters) // 2], parameters[len(parameters) // 2 :]
        watched = [builder.emit("watch", [p]) if p.dtype == FLOAT64 else p for p in own]
        sources, given = ([v for v in values if v.dtype == FLOAT64] for values in (watched, directions))
        return builder.tangents(sources, given, [build(builder, *watched)], timing)[0]

    return differentiate


@pytest.mark.parametrize("name", CASES)
def test_forward_mode_is_the_transpose_of_the_rule_and_of_its_own_ops(name):
    for at, (inputs, attrs) in enumerate(CASES[name]):
        args = [getattr(given, "array", given) for given in inputs if type(given) is not int]
        directions = [signed(*arg.shape) if arg.dtype == FLOAT64 else arg for arg in args]
        first = applying(name, inputs, attrs)

        def second(builder, *parameters, first=first):
            return scalar_of(builder, gradients_of(first)(builder, *parameters))

        for timing, build in enumerate((first, second)):
            gradients = Graph(gradients_of(build), args)(*args)
            floats = (direction for direction in directions if direction.dtype == FLOAT64)
            expected = sum(np.sum(a * b) for a, b in zip(gradients, floats, strict=True))
            tangent = Graph(tangent_of(build, timing), args + directions, dynamic=(at + timing) % 2)
            assert_close(tangent(*args, *directions), expected, 1e-9)


@pytest.mark.parametrize("timing", [None, 0, 2])
def test_running_out_of_memory_anywhere_in_a_sweep_is_an_error(timing):
    def sweep(nth):
        builder = _engine.Builder()
        x = builder.emit("watch", [builder.parameter(FLOAT64, (-1,), "x")])
        loss = scalar_of(builder, [squared_while_small(builder, x, depth=2)])
        one = builder.constant(1, FLOAT64)
        _engine.fail_nth_allocation(nth)
        try:
            if timing is None:
                builder.gradients([x], [loss], [one], True)
            else:
                builder.tangents([x], [one], [loss], timing)
        finally:
            _engine.fail_nth_allocation(0)

    failures = 0
    while True:
        try:
            sweep(failures + 1)
            break
        except MemoryError:
            failures += 1
    assert failures > 0


def squared_while_small(builder, x, depth, size=-1):
    def is_small(value):
        return builder.emit("less", [scalar_of(builder, [value]), builder.constant(9, FLOAT64)])

    first_test, body = is_small(x), builder.new_region()
    builder.enter(body)
    following = builder.carried(FLOAT64, (size,), False)
    for _ in range(20):
        following = builder.emit("multiply", [following, following])
    if depth:
        following = squared_while_small(builder, following, depth - 1, size)
    next_test = is_small(following)
    builder.leave()
    return builder.loop(body, first_test, [x], next_test, [following])[0]


def test_a_misused_sweep_is_an_error():
    builder = _engine.Builder()
    x = builder.parameter(FLOAT64, (2,), "x")
    watched = builder.emit("watch", [x])
    for request in (
        ([x], [x], [x]),
        ([watched], [watched], [None]),
        ([watched], [watched], [builder.constant(1, FLOAT64)]),
    ):
        with pytest.raises(RuntimeError, match="gradients: "):
            builder.gradients(*request, False)
    late, integer = builder.emit("sin", [x]), builder.constant(1, INT64)
    for request in (
        ([x], [x], [x]),
        ([None], [x], [x]),
        ([watched], [late], [watched]),
        ([watched], [integer], [watched]),
        ([watched], [x], [integer]),
        ([watched], [x], [watched], 3),
    ):
        with pytest.raises(RuntimeError, match="tangents: "):
            builder.tangents(*request)
