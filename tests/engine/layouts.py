"""Random arrays in random layouts, and checks of one op against NumPy."""

import numpy as np
from graphs import DTYPES, Graph

from branchwise import _engine

INT64 = np.dtype("int64")
INTEGER, NEW_AXIS, WHOLE_AXIS, SLICE = 0, 1, 2, 8


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_shape(rng, min_rank=0, max_rank=5):
    return tuple(
        pick(rng, [0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5]) for _ in range(rng.integers(min_rank, max_rank + 1))
    )


def random_layout(rng, array):
    """The same contents, perhaps with permuted, reversed or spaced axes."""
    if array.ndim == 0 or rng.random() < 0.4:
        return array.copy()
    order = rng.permutation(array.ndim)
    steps = [pick(rng, [1, 1, -1, 2]) for _ in order]
    base = np.zeros(
        [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)], array.dtype
    )
    view = base[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = array
    return view


def random_array(rng, shape, dtype=None):
    dtype = pick(rng, DTYPES) if dtype is None else np.dtype(dtype)
    values = rng.integers(0, 2, shape) if dtype.kind == "b" else rng.integers(-100, 100, shape)
    if dtype.kind == "c":
        values = values // 20 + 1j * rng.integers(-5, 5, shape)
    return random_layout(rng, np.asarray(values).astype(dtype))


def broadcastable_shape(rng, shape):
    """Usually a shape that stretches to `shape`, and sometimes a wrong one."""
    sizes = [size if rng.random() < 0.7 else 1 for size in shape[pick(rng, [0, 0, 0, 1, 2, 9]) :]]
    if sizes and rng.random() < 0.1:
        sizes[rng.integers(len(sizes))] += 2
    if rng.random() < 0.1:
        sizes.insert(0, pick(rng, [1, 1, 2]))
    return tuple(sizes)


def random_slice(rng):
    bounds = [None, None, None, 0, 1, 2, 3, 7, -1, -2, -7, 2**63 - 1, -(2**63)]
    steps = [None] * 8 + [1, 1, -1, -1, -1, 2, 2, -2, 3, 2**63 - 1, -(2**63), 0]
    return slice(pick(rng, bounds), pick(rng, bounds), pick(rng, steps))


def random_key(rng, shape):
    key = []
    for size in shape[: rng.integers(len(shape) + 1)]:
        if rng.random() < 0.15:
            key.append(None)
        integer = (
            int(rng.integers(-size, size)) if size and rng.random() < 0.9 else pick(rng, [size, -size - 1])
        )
        key.append(pick(rng, [integer, integer, slice(None), random_slice(rng), random_slice(rng)]))
    return tuple(key)


def encode_key(key):
    """The operands and the items of a basic index."""
    operands, items = [], []
    for part in key:
        if part is None:
            items.append(NEW_AXIS)
        elif not isinstance(part, slice):
            items.append(INTEGER)
            operands.append(part)
        elif part == slice(None):
            items.append(WHOLE_AXIS)
        else:
            given = {
                bit: bound
                for bit, bound in [(1, part.start), (2, part.stop), (4, part.step)]
                if bound is not None
            }
            items.append(SLICE + sum(given))
            operands += given.values()
    return operands, items


def integers(builder, *numbers):
    """Constants for the Python integers among `numbers`."""
    return [builder.constant(number, INT64) if isinstance(number, int) else number for number in numbers]


def emit_index(builder, x, key):
    operands, items = encode_key(key)
    return builder.emit("index", [x, *integers(builder, *operands)], items)


def recorded_errors(builder):
    return {error for bit, error in enumerate(_engine.ERROR_TYPES) if builder.raised >> bit & 1}


def outcome(function):
    try:
        return function()
    except (ValueError, IndexError) as error:
        return error


def assert_same(actual, expected, context=""):
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        assert repr(actual) == repr(expected), context
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected), context
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, context)
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
        assert actual.tobytes() == expected.tobytes(), f"{context}\n{actual}\n{expected}"


def run_with_constants(name, inputs, attrs, constant_types, dynamic):
    """Run an op with these types of input as constants. Errors must be foreseen, absurd sizes aside."""
    foreseen = []

    def build(builder, *parameters):
        values = [
            builder.constant(given, parameter.dtype) if isinstance(given, constant_types) else parameter
            for given, parameter in zip(inputs, parameters, strict=True)
        ]
        result = builder.emit(name, values, attrs)
        foreseen.extend(recorded_errors(builder))
        return result

    graph = Graph(build, inputs, dynamic=dynamic)
    result = outcome(lambda: graph(*inputs))
    if isinstance(result, Exception) and "too big" not in str(result):
        assert type(result) in foreseen, f"{name} did not foresee {result!r}"
    return result


def check_op(name, inputs, attrs, reference):
    """Compare results or errors with `reference()`, from all known when building to nothing known."""
    expected = outcome(reference)
    originals = [np.array(value) for value in inputs]
    for constant_types, dynamic in [((), True), (int, True), ((), False), (int, False), (object, False)]:
        context = f"{name}{list(attrs)} of {inputs}, constant {constant_types}, dynamic {dynamic}"
        try:
            actual = run_with_constants(name, inputs, attrs, constant_types, dynamic)
        except (ValueError, IndexError) as error:
            # Of several faults, building reports the first that it can prove.
            assert isinstance(expected, Exception), f"{context}: {error!r}"
            if constant_types is not object:
                continue
            actual = error
        assert_same(actual, expected, context)
    assert_same([np.asarray(value) for value in inputs], originals, f"{name} changed an input")


def infer(name, shapes, make_operands=lambda builder, *parameters: (), attrs=()):
    """The float parameters of these shapes, an op's result on them, and the errors that it may raise."""
    builder = _engine.Builder()
    parameters = [builder.parameter(np.dtype("float64"), shape, "x") for shape in shapes]
    operands = integers(builder, *make_operands(builder, *parameters))
    return *parameters, builder.emit(name, [*parameters, *operands], attrs), recorded_errors(builder)
