"""What stores, loads and pins let other holders of a buffer see."""

import numpy as np
import pytest
from graphs import make_entry, run_graph, run_op
from layouts import assert_same, emit_index, integers

from branchwise import _engine

STORES = [("store", [0], 0), ("store_scatter", [0, 0], np.array([0]))]


def store_first(builder, x, number):
    return builder.emit("store", [x, *integers(builder, number, 0)], [0])


def test_a_store_through_a_view_reaches_the_caller():
    x = np.arange(4)
    run_graph(lambda builder, x: store_first(builder, emit_index(builder, x, [np.s_[::-1]]), 9), [x])
    assert x.tolist() == [0, 1, 2, 9]


def test_a_store_sees_that_two_arguments_overlap():
    x = np.arange(100)
    run_op("store", [x[1:], x[:-1]])
    assert x.tolist() == [0, *range(99)]


@pytest.mark.parametrize(("name", "attrs", "index"), STORES)
def test_a_store_to_a_read_only_array_fails(name, attrs, index):
    x = np.arange(3)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="assignment destination is read-only"):
        run_op(name, [x, 9, index], attrs)
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("name", "attrs", "index"), STORES)
def test_a_store_through_a_broadcast_fails(name, attrs, index):
    def build(builder, x, value, index):
        return builder.emit(
            name, [builder.emit("broadcast", [x, *integers(builder, 2, 3)]), value, index], attrs
        )

    x = np.arange(3)
    with pytest.raises(ValueError, match="assignment destination is read-only"):
        run_graph(build, [x, 9, index])
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("name", "is_seen"), [("pin", True), ("copy", False), ("detach", False)])
def test_only_a_pinned_value_sees_stores(name, is_seen):
    def build(builder, x):
        held = builder.emit(name, [builder.emit("negative", [x])])
        return store_first(builder, held, 9), builder.emit("load", [held])

    assert_same(run_graph(build, [np.arange(1, 3)]), ([9, -2], [9 if is_seen else -1, -2]))


def test_a_pin_leaves_its_input_a_value():
    def build(builder, x):
        value = builder.emit("negative", [x])
        return store_first(builder, builder.emit("pin", [value]), 9), builder.emit("load", [value])

    assert_same(run_graph(build, [np.arange(1, 3)]), ([9, -2], [-1, -2]))


def test_reads_keep_their_place_among_stores():
    def build(builder, x):
        before = builder.emit("negative", [builder.emit("load", [x])])
        store_first(builder, x, 9)
        return before, builder.emit("negative", [builder.emit("load", [x])])

    assert_same(run_graph(build, [np.arange(1, 3)]), ([-1, -2], [-9, -2]))


@pytest.mark.parametrize(
    ("name", "attrs", "shares"),
    [
        ("load", [], True),
        ("pin", [], True),
        ("detach", [], True),
        ("copy", [], False),
        ("concatenate", [0], False),
        ("sort", [], False),
    ],
)
def test_which_ops_pass_a_shared_buffer_on(name, attrs, shares):
    x = np.arange(6).reshape(2, 3).T
    result = run_op(name, [x], attrs)
    assert_same(result, x)
    assert np.shares_memory(result, x) == shares
    assert shares or result.flags.c_contiguous


def test_two_copies_are_two_arrays():
    def build(builder, x):
        value = builder.emit("negative", [x])
        return builder.emit("copy", [value]), builder.emit("copy", [value])

    assert not np.shares_memory(*run_graph(build, [np.arange(3)]))


def test_is_c_ordered():
    x = np.zeros((4, 4))
    for view in [x, x[::-1, ::2], x[:1].T, x[0], np.float64(0)]:
        assert run_op("is_c_ordered", [view])
    for view in [x.T, x.T[::-1]]:
        assert not run_op("is_c_ordered", [view])


@pytest.mark.parametrize(("name", "attrs", "index"), STORES)
def test_a_store_drops_what_was_derived_from_a_variable(name, attrs, index):
    def entry_for(build, result):
        builder = _engine.Builder()
        outputs = build(builder, builder.parameter(weights.dtype, weights.shape, "weights"))
        return make_entry(builder.finish(outputs), [("variable", 0, weights.dtype, weights.shape)], result)

    def multiply(builder, weights):
        return [builder.emit("matmul", [builder.constant(rows, rows.dtype), weights])]

    def store(builder, weights):
        operands = [builder.constant(value, np.asarray(value).dtype) for value in (np.float32(9), index)]
        builder.emit(name, [weights, *operands], attrs)
        return []

    weights, rows = np.ones((256, 256), np.float32), np.ones((8, 256), np.float32)
    variable = _engine.VariableBase(weights.copy())
    product = entry_for(multiply, ("array", 0))
    for _ in range(3):
        assert_same(product.call((variable,), {}), rows @ weights)
    entry_for(store, ("static", None)).call((variable,), {})
    weights[0] = 9
    assert_same(product.call((variable,), {}), rows @ weights)
