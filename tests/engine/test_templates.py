"""Templates: the objects that they build, and whose memory the arrays have."""

import numpy as np
import pytest
from graphs import DTYPES, Graph, make_entry, run_graph

from branchwise import _engine

F64 = np.dtype(np.float64)
BOOL = np.dtype(bool)
WHOLE, FROM = 2, 9  # Items of `index`: a whole axis, and a slice with a start.
BOTH = ("tuple", [("array", 0), ("array", 1)])
ABSENT = ("absent",)


def build(template, make_outputs=lambda builder: []):
    builder = _engine.Builder()
    return make_entry(builder.finish(make_outputs(builder)), [], template).call((), {})


def flags_and_lists(builder):
    """True, False, the lists [0, 1, 2] and [True, False, True], and an empty list."""
    numbers, flags = builder.empty_list(F64, ()), builder.empty_list(BOOL, ())
    for i in range(3):
        numbers = builder.emit("list_append", [numbers, builder.constant(i, F64)])
        flags = builder.emit("list_append", [flags, builder.constant(i != 1, BOOL)])
    return [
        builder.constant(True, BOOL),
        builder.constant(False, BOOL),
        numbers,
        flags,
        builder.empty_list(F64, ()),
    ]


def tail(builder, x):
    return builder.emit("index", [x, builder.constant(1, np.dtype(np.int64))], [FROM])


def static(value):
    return ("static", value)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            ("tuple", [static(1), ("list", [static(2)]), ("dict", "a", [("number", 0)])]),
            (1, [2], {"a": True}),
        ),
        (("tuple", [ABSENT, static(1), ("choice", [(0, ABSENT), (None, static(2))])]), (1,)),
        (("dict", "ab", [("choice", [(1, static(1)), (None, ABSENT)]), static(2)]), {"b": 2}),
        (("choice", [(1, static("a")), (0, static("b")), (None, static("c"))]), "b"),
        (("call", divmod, [static(7), ABSENT, static(2)]), (3, 1)),
        (
            ("list", [static(9), ("items", [2], ("number", 0)), ("items", [4], ("number", 0))]),
            [9, 0.0, 1.0, 2.0],
        ),
        (("tuple", [("items", [3, 2], ("choice", [(0, ("number", 1)), (None, ABSENT)]))]), (0.0, 2.0)),
    ],
)
def test_structure(template, expected):
    assert repr(build(template, flags_and_lists)) == repr(expected)


def test_once_gives_one_object_in_each_call():
    shared = ("once", 0, ("list", []))
    entry = make_entry(
        _engine.Builder().finish([]), [], ("tuple", [shared, ("once", 1, ("list", [])), shared])
    )
    first, other, again = entry.call((), {})
    assert first is again
    assert first is not other
    assert entry.call((), {})[0] is not first


def test_shared_parts_do_not_multiply():
    template = ("list", [])
    for number in range(100):
        part = ("once", number, template)
        template = ("list", [part, part])
    first, second = build(template)
    assert first is second


def test_kept_objects():
    slots = [("keep", 1, ("instance", list))]
    entry = make_entry(_engine.Builder().finish([]), slots, ("tuple", [("object", 1), ("objects",)]))
    kept = []
    result, objects = entry.call((kept,), {})
    assert result is kept
    assert objects == [None, kept]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_leaves_of_every_dtype(dtype):
    value = np.array(-2).astype(dtype)
    scalar, number, array0 = build(
        ("tuple", [("scalar", 0), ("number", 0), ("array0", 1)]),
        lambda builder: [builder.constant(value, dtype), builder.constant(value[None], dtype)],
    )
    assert (type(scalar), scalar) == (dtype.type, value)
    assert (type(number), number) == (type(value.item()), value.item())
    assert type(array0) is np.ndarray
    np.testing.assert_array_equal(array0, value, strict=True)


@pytest.mark.parametrize(
    "template",
    [
        None,
        ("array",),
        ("array", -1),
        ("array", 5),
        ("array", 2),
        ABSENT,
        ("items", [2], ("number", 0)),
        ("list", [("items", [], static(1))]),
        ("list", [("items", [0], static(1))]),
        ("list", [("items", [2], ("number", 1))]),
        ("list", [("items", [2, 4], ("number", 1))]),
        ("list", [("items", [2], ("items", [2], static(1)))]),
        ("choice", []),
        ("choice", [(0, static(1))]),
        ("choice", [(2, static(1)), (None, static(1))]),
        ("dict", "ab", [static(1)]),
        ("dict", [[]], [static(1)]),
        ("call", 1, []),
    ],
)
def test_a_malformed_template_is_an_error(template):
    with pytest.raises((TypeError, ValueError)):
        build(template, flags_and_lists)


def test_nesting_is_bounded():
    children = []
    children.append(("list", children))
    with pytest.raises(RecursionError):
        build(children[0])


def test_a_result_is_an_ordinary_array_of_its_own():
    graph = Graph(lambda builder, x: builder.emit("negative", [x]), [np.ones(3)])
    first, second = graph(np.ones(3)), graph(np.zeros(3))
    assert type(first) is np.ndarray
    first.flags.writeable = False
    first.flags.writeable = True
    first += 3
    assert (first.tolist(), second.tolist()) == ([2, 2, 2], [0, 0, 0])


@pytest.mark.parametrize("writable", [True, False])
def test_an_argument_comes_back_as_itself_or_as_a_view(writable):
    x = np.arange(8.0)[::-2]
    x.flags.writeable = writable
    whole, part = run_graph(lambda builder, x: [x, tail(builder, x)], [x])
    assert whole is x
    assert (part.tolist(), part.flags.writeable) == (x[1:].tolist(), writable)
    assert np.shares_memory(part, x)


def test_a_0d_argument_is_shared():
    builder = _engine.Builder()
    stored = builder.emit("store", [builder.parameter(F64, (1,), "x"), builder.constant(5, F64)])
    x = np.array(1.0)
    assert make_entry(builder.finish([stored]), [("array", 0, F64, ())], ("array0", 0)).call((x,), {}) is x
    assert x == 5


def test_a_broadcast_is_read_only_if_it_is_a_view_and_else_is_copied():
    def broadcast_both(builder, x):
        size = builder.constant(2, np.dtype(np.int64))
        return [builder.emit("broadcast", [value, size]) for value in (x, builder.emit("negative", [x]))]

    view, copy = run_graph(broadcast_both, [np.ones(1)])
    assert not view.flags.writeable
    copy[0] = 5
    assert copy.tolist() == [5, -1]


@pytest.mark.parametrize("source", ["computed", "constant", "variable"])
def test_values_that_share_a_buffer_share_memory_but_not_with_the_engine(source):
    values = np.arange(5000.0)
    variable = _engine.VariableBase(values.copy())
    builder = _engine.Builder()
    x = builder.parameter(F64, values.shape, "x")
    if source != "variable":
        x = builder.emit("absolute", [x]) if source == "computed" else builder.constant(values, F64)
    start = builder.parameter(np.dtype(np.int64), (), "start")
    program = builder.finish([x, builder.emit("index", [x, start], [FROM])])
    slots = [("variable", 0, F64, values.shape), ("number", 1, int)]
    for template in (BOTH, ("tuple", [("array", 0), ("array", 1), ("array", 1)])):
        whole, part, *_ = make_entry(program, slots, template).call((variable, 2), {})
        np.testing.assert_array_equal(whole, values)
        part[0] = -1
        assert whole[2] == -1
    np.testing.assert_array_equal(variable._array, values)


def test_a_lone_view_of_a_variable_is_copied():
    variable = _engine.VariableBase(np.arange(6.0).reshape(2, 3))
    builder = _engine.Builder()
    program = builder.finish([builder.emit("transpose", [builder.parameter(F64, (2, 3), "w")], [1, 0])])
    result = make_entry(program, [("variable", 0, F64, (2, 3))], ("array", 0)).call((variable,), {})
    np.testing.assert_array_equal(result, variable._array.T)
    assert not np.shares_memory(result, variable._array)


def test_a_host_gets_copies_of_values_and_the_very_memory_of_shared_buffers():
    seen = []

    def overwrite(*arrays):
        seen.extend(arrays)
        for array in arrays:
            array[0] = 9

    def graph(builder, x):
        value, pinned = builder.emit("negative", [x]), builder.emit("pin", [builder.emit("add", [x, x])])
        builder.callback(0, [x, value, pinned], [])
        return [
            builder.emit("update", [value, builder.constant(7, F64)], [WHOLE]),
            value,
            builder.emit("load", [pinned]),
        ]

    x = np.ones(2)
    hosts = [(overwrite, ("tuple", [("array", i) for i in range(3)]))]
    _, value, pinned = run_graph(graph, [x], hosts=hosts)
    assert seen[0] is x
    assert (value.tolist(), seen[1].tolist(), pinned.tolist()) == ([-1, -1], [9, -1], [9, 2])
    assert np.shares_memory(pinned, seen[2])


def call_back(function):
    declared = [(F64, (-1, 2)), (np.dtype(np.int64), ())]
    return run_graph(lambda builder: builder.callback(0, [], declared), [], hosts=[(function, ("tuple", []))])


def test_a_callback_s_results_are_copied():
    kept = np.arange(6.0).reshape(2, 3).astype(">f8").T
    matrix, number = call_back(lambda: [kept, 3])
    np.testing.assert_array_equal(matrix, kept)
    assert (number, np.shares_memory(matrix, kept)) == (3, False)


@pytest.mark.parametrize(
    ("returned", "error"),
    [
        (None, TypeError),
        ([np.ones((1, 2))], ValueError),
        ([np.ones((1, 3)), 1], ValueError),
        ([np.ones(2), 1], ValueError),
        ([np.ones((1, 2)), 1.0], TypeError),
    ],
)
def test_a_callback_s_results_are_checked(returned, error):
    with pytest.raises(error):
        call_back(lambda: returned)
