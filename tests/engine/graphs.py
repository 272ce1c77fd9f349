"""Builds small graphs and runs them, without the tracer."""

import numpy as np

from branchwise import _engine

_INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
DTYPES = [np.dtype(name) for name in f"bool {_INTEGERS} float32 float64 float16 complex64 complex128".split()]
"""A dtype attribute is a position in this list."""


def keep_error(error, site, objects):
    return error


def make_entry(program, slots=(), result=("static", None), *, guards=(), hosts=(), on_error=keep_error):
    """An entry for calls without keywords."""
    return _engine.Entry(program, ("call", slots, (), ()), guards, result, hosts, on_error)


def as_input(value):
    """An array of rank one or more, or else a NumPy scalar."""
    array = np.asarray(value)
    return array if array.ndim else array[()]


def add_parameter(builder, position, value, dynamic=False):
    """Add a parameter that `value` fits, and return it with its pattern."""
    shape = (-1,) * value.ndim if dynamic else value.shape
    parameter = builder.parameter(value.dtype, shape, f"x{position}")
    if value.ndim == 0:
        return parameter, ("scalar", position, value.dtype)
    return parameter, ("array", position, value.dtype, shape)


def template_of(value, position):
    """Build a tensor as an array, a rank-0 one as a NumPy scalar, and a list as a list of those."""
    leaf = "array" if value.shape else "scalar"
    return ("list", [("items", [position], (leaf, 0))]) if value.is_list else (leaf, position)


class Graph:
    """The graph that `build(builder, *parameters)` makes, over parameters like `examples`.

    `build` returns a value or a sequence of values, and a call returns an object or a tuple likewise. With
    `dynamic`, every size of every parameter is known only at run time.
    """

    def __init__(self, build, examples, *, dynamic=False, hosts=(), on_error=keep_error):
        builder = _engine.Builder()
        added = [add_parameter(builder, i, as_input(value), dynamic) for i, value in enumerate(examples)]
        built = build(builder, *(parameter for parameter, _ in added))
        is_single = isinstance(built, _engine.Value)
        self.outputs = [built] if is_single else list(built)
        templates = [template_of(value, i) for i, value in enumerate(self.outputs)]
        self.program = builder.finish(self.outputs)
        self.entry = make_entry(
            self.program,
            [pattern for _, pattern in added],
            templates[0] if is_single else ("tuple", templates),
            hosts=hosts,
            on_error=on_error,
        )
        self._is_single = is_single

    def __call__(self, *inputs):
        result = self.entry.call(tuple(as_input(value) for value in inputs), {})
        assert result is not _engine.NO_MATCH, "the inputs do not fit the graph's parameters"
        for value, actual in zip(self.outputs, [result] if self._is_single else result, strict=True):
            for tensor in actual if value.is_list else [actual]:
                assert_fits_inferred_type(tensor, value)
        return result


def assert_fits_inferred_type(tensor, value):
    assert (tensor.dtype, tensor.ndim) == (value.dtype, len(value.shape)), f"inferred {value}"
    for actual, inferred in zip(tensor.shape, value.shape, strict=True):
        assert inferred < 0 or actual == inferred, f"inferred {value}, but the shape is {tensor.shape}"


def run_graph(build, inputs, *, dynamic=False, hosts=()):
    """Build a `Graph` over `inputs`, and run it on them."""
    return Graph(build, inputs, dynamic=dynamic, hosts=hosts)(*inputs)


def run_op(name, inputs, attrs=(), dynamic=False):
    """Run one op whose inputs are all parameters, and check its results against the inferred types."""
    return run_graph(lambda builder, *values: builder.emit(name, values, attrs), inputs, dynamic=dynamic)
