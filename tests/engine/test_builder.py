"""The builder: value numbering, folding, symbols, regions, and what it refuses."""

import numpy as np
import pytest
from control import BOOL, FLOAT64, INT64, cond, in_new_region, op, repeat
from graphs import Graph

from branchwise import _engine


@pytest.fixture
def b():
    return _engine.Builder()


@pytest.fixture
def x(b):
    return b.parameter(FLOAT64, (-1, 3), "x")


@pytest.fixture
def flag(b):
    return b.parameter(BOOL, (), "flag")


def size(b, value, axis=0):
    return op(b, "dim", value, attrs=[axis])


def raised_types(b):
    return {kind for bit, kind in enumerate(_engine.ERROR_TYPES) if b.raised >> bit & 1}


def test_equal_scalar_constants_are_one_value(b):
    assert b.constant(2, INT64) is b.constant(2, INT64)
    assert b.constant(np.nan, FLOAT64) is b.constant(np.nan, FLOAT64)
    assert b.constant(0.0, FLOAT64) is not b.constant(-0.0, FLOAT64)
    assert b.constant(0, INT64) is not b.constant(0, FLOAT64)


def test_a_repeated_op_gives_the_earlier_result(b, x):
    assert op(b, "exp", x) is op(b, "exp", x)
    assert op(b, "reduce_sum", x, attrs=[0, 0]) is not op(b, "reduce_sum", x, attrs=[0, 1])


@pytest.mark.parametrize("name", ["load", "pin", "copy"])
def test_ops_with_an_identity_are_neither_merged_nor_folded(b, name):
    constant = b.constant(np.ones(3), FLOAT64)
    first, second = op(b, name, constant), op(b, name, constant)
    assert first is not second
    assert not first.is_constant


def test_a_region_sees_its_parent_but_not_its_sibling(b, x):
    outer = op(b, "exp", x)
    _, (inherited, own) = in_new_region(b, lambda: [op(b, "exp", x), op(b, "sin", x)])
    _, (siblings,) = in_new_region(b, lambda: [op(b, "sin", x)])
    assert inherited is outer
    assert siblings is not own
    assert not b.is_visible(own)
    with pytest.raises(RuntimeError, match="outside its region"):
        op(b, "exp", own)


def test_a_region_entered_again_sees_what_its_parent_gained(b, x, flag):
    first, (early,) = in_new_region(b, lambda: [op(b, "sin", x)])
    late = op(b, "cos", x)
    b.enter(first)
    total = op(b, "add", early, late)
    b.leave()
    results = b.cond(flag, first, [total], b.new_region(), [x])
    assert b.finish(results).op_counts() == {"sin": 1, "cos": 1, "add": 1, "cond": 1}


def test_small_constant_results_are_folded(b):
    np.testing.assert_array_equal(op(b, "multiply", op(b, "iota", 4096), 2).constant(), np.arange(4096) * 2)
    assert not op(b, "iota", 4097).is_constant


def test_an_op_that_must_fail_raises_and_leaves_the_builder_usable(b, x):
    with pytest.raises(ZeroDivisionError):
        op(b, "py_floor_divide", 1, 0)
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(2,\) \(3,\)"):
        op(b, "add", b.parameter(FLOAT64, (2,), "pair"), np.ones(3))
    assert b.finish([op(b, "exp", x)]).op_counts() == {"exp": 1}


def test_only_unproven_ops_may_raise(b, x):
    op(b, "add", x, op(b, "exp", x))
    op(b, "py_remainder", size(b, x), 2)
    assert raised_types(b) == set()
    op(b, "add", x, b.parameter(FLOAT64, (-1, 3), "y"))
    assert raised_types(b) == {ValueError}
    op(b, "py_remainder", 2, size(b, x))
    assert raised_types(b) == {ValueError, ZeroDivisionError}


def test_sizes_and_symbols_stand_for_each_other(b, x):
    rows = size(b, x)
    count = b.parameter(INT64, (), "count")
    assert size(b, x, 1).constant() == 3
    assert size(b, op(b, "exp", x)) is rows
    assert op(b, "iota", rows).shape == x.shape[:1]
    assert size(b, op(b, "full", 0.0, count)) is count


def test_a_cond_keeps_the_sizes_that_both_sides_prove(b, x, flag):
    def positions():
        return op(b, "nonzero", op(b, "greater", x, 0.0))

    same, different, inner = cond(
        b, flag, lambda: [op(b, "exp", x), x, positions()], lambda: [x, np.ones((2, 3)), None]
    )
    assert same.shape == x.shape
    assert different.shape[0] < -1
    assert different.shape[0] != x.shape[0]
    assert different.shape[1] == 3
    assert b.is_visible(size(b, inner, 1))


def test_a_size_is_never_asked_of_a_placeholder():
    def build(b, x, flag):
        (maybe,) = cond(b, op(b, "greater", flag, 0), lambda: [op(b, "exp", x)], lambda: [None])
        return size(b, maybe), size(b, x), maybe

    _, rows, placeholder = Graph(build, [np.ones((5, 3)), 1], dynamic=True)(np.ones((5, 3)), 0)
    assert rows == 5
    assert placeholder.shape == (0, 0)


def test_rewind_drops_nodes_and_forgets_them(b, x):
    kept = op(b, "exp", x)
    mark = b.mark()
    dropped = op(b, "sin", x)
    b.fail(0, [dropped])
    late_parameter = b.parameter(INT64, (), "late")
    b.rewind(mark)
    assert [b.is_visible(value) for value in (kept, dropped, late_parameter)] == [True, False, True]
    again = op(b, "sin", x)
    assert again is not dropped
    assert b.finish([again]).op_counts() == {"sin": 1}


def test_finish_finds_a_use_of_a_dropped_value(b, x, flag):
    mark = b.mark()
    dropped = op(b, "sin", x)
    region, results = in_new_region(b, lambda: [op(b, "exp", dropped)])
    b.rewind(mark)
    outputs = b.cond(flag, region, results, b.new_region(), [x])
    with pytest.raises(RuntimeError, match="not defined"):
        b.finish(outputs)


def reuse_a_region(b, x, flag):
    region = b.new_region()
    b.cond(flag, region, [], b.new_region(), [])
    b.enter(region)


def finish_inside_a_region(b, x, flag):
    b.enter(b.new_region())
    b.finish([x])


@pytest.mark.parametrize(
    "misuse",
    [
        lambda b, x, flag: b.leave(),
        lambda b, x, flag: b.carried(INT64, (), False),
        lambda b, x, flag: op(b, "add", x),
        lambda b, x, flag: size(b, x, 2),
        lambda b, x, flag: op(b, "exp", b.empty_list(FLOAT64, ())),
        lambda b, x, flag: b.empty_list(FLOAT64, (-99,)),
        lambda b, x, flag: b.check(x, 0, []),
        lambda b, x, flag: cond(b, x, list, list),
        lambda b, x, flag: cond(b, flag, lambda: [x], lambda: [1.0]),
        lambda b, x, flag: cond(b, flag, lambda: [None], lambda: [None]),
        lambda b, x, flag: repeat(b, 3, lambda i, carried: [np.ones((2, 3))], [x]),
        reuse_a_region,
        finish_inside_a_region,
    ],
)
def test_misuse_is_a_runtime_error(b, x, flag, misuse):
    with pytest.raises(RuntimeError):
        misuse(b, x, flag)


def test_nesting_has_a_limit(b):
    for _ in range(1000):
        b.enter(b.new_region())
    with pytest.raises(NotImplementedError, match="nested more than 1000"):
        b.new_region()


def test_the_printed_graph(b, x, flag):
    b.site = 1
    (scaled,) = cond(b, flag, lambda: [op(b, "multiply", x, np.array([0.1, 2, 3]))], lambda: [None])
    b.site = 0
    program = b.finish(repeat(b, 3, lambda i, y: [op(b, "add", y, 1.0)], [scaled]))
    assert program.format(["", "model.py:7"]).splitlines() == [
        "graph(%x: float64[s0, 3], %flag: bool) {",
        "  %0: float64[3] = constant(0.1, 2.0, 3.0)",
        "  %1: float64[s0, 3] = cond(%flag) {  # model.py:7",
        "    %2: float64[s0, 3] = multiply(%x, %0)  # model.py:7",
        "    yield %2",
        "  } else {",
        "    yield placeholder",
        "  }",
        "  %3: int64, %4: float64[s0, 3] = while(True, 0, %1) carrying (%5: int64, %6: float64[s0, 3]) {",
        "    %7: int64 = py_add(%5, 1)",
        "    %8: float64[s0, 3] = add(%6, 1.0)",
        "    %9: bool = less(%7, 3)",
        "    yield %9, %7, %8",
        "  }",
        "  return %4",
        "}",
    ]
