"""The VM: control flow, errors, ownership of buffers, interrupts and threads."""

import gc
import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from control import FLOAT64, INT64, cond, loop, op, repeat
from graphs import Graph

from branchwise import _engine


def allocations_in(function, *arguments):
    never = 10**15
    _engine.fail_nth_allocation(never)
    function(*arguments)
    return never - _engine.fail_nth_allocation(0)


def collatz(b, limit):
    def step(n, total):
        (following,) = cond(
            b,
            op(b, "equal", op(b, "py_remainder", n, 2), 0),
            lambda: [op(b, "py_floor_divide", n, 2)],
            lambda: [op(b, "py_add", op(b, "py_multiply", 3, n), 1)],
        )
        return [following, op(b, "py_add", total, 1)]

    def from_start(i, total):
        return loop(b, lambda n, _: op(b, "not_equal", n, 1), step, [op(b, "py_add", i, 1), total])[1:]

    return repeat(b, limit, from_start, [0])[0]


def test_nested_loops_and_a_branch():
    graph = Graph(collatz, [0])
    assert [graph(limit) for limit in (0, 1, 2, 3, 7)] == [0, 0, 1, 8, 39]


@pytest.mark.parametrize("items", [[1, 2, 3], [np.full(2, i) for i in (1, 2, 3)]], ids=["scalars", "arrays"])
@pytest.mark.parametrize("order", list(itertools.product(range(3), repeat=3)))
def test_carried_values_change_all_at_once(items, order):
    graph = Graph(lambda b, n, *state: repeat(b, n, lambda i, *s: [s[j] for j in order], state), [0, *items])
    expected = items
    for trips in range(4):
        np.testing.assert_array_equal(graph(trips, *items), expected)
        expected = [expected[j] for j in order]


def test_the_next_test_may_be_a_carried_value():
    def build(b, first, second):
        def body(count, go, later):
            return [op(b, "py_add", count, 1), later, False]

        return loop(b, lambda count, go, later: go, body, [0, first, second])[0]

    graph = Graph(build, [True, True])
    assert [graph(False, True), graph(True, False), graph(True, True)] == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float32", "int64"])
def test_single_elements(dtype):
    def build(b, x, i, j):
        element = op(b, "index", x, i, j, attrs=[0, 0])
        return op(b, "update", op(b, "copy", x), element, j, i, attrs=[0, 0])

    x = (np.arange(18).reshape(3, 6) % 5).astype(dtype)[::-1, ::2]
    graph = Graph(build, [x, 0, 0])
    for i, j in itertools.product(range(-3, 3), repeat=2):
        expected = x.copy()
        expected[j, i] = x[i, j]
        np.testing.assert_array_equal(graph(x, i, j), expected)
    with pytest.raises(IndexError, match="index -4 is out of bounds for axis 1 with size 3"):
        graph(x, 0, -4)


def test_only_a_store_writes_the_callers_element():
    def graph_of(name):
        return Graph(lambda b, x, i: op(b, name, x, 5.0, i, attrs=[0]), [np.zeros(2), 0])

    x = np.zeros(2)
    graph_of("update")(x, 0)
    graph_of("store")(x, 1)
    assert x.tolist() == [0, 5]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        graph_of("store")(x, 0)


def test_a_failure_reports_its_site_and_keeps_earlier_stores():
    def build(b, x, n):
        b.site = 7
        return repeat(b, n, lambda i, y: [op(b, "store", y, 1.0, i, attrs=[0])], [x])

    x = np.zeros(3)
    graph = Graph(build, [x, 0], on_error=lambda error, site, _: KeyError(type(error), site))
    with pytest.raises(KeyError) as caught:
        graph(x, 4)
    assert caught.value.args == (IndexError, 7)
    assert x.tolist() == [1, 1, 1]


def test_raise_and_check_fire_only_when_reached():
    def build(b, n):
        b.check(op(b, "less", n, 10), 0, [n])
        cond(b, op(b, "less", n, 0), lambda: b.fail(0, [op(b, "py_negative", n)]) or [], list)
        return n

    graph = Graph(build, [0], hosts=[(KeyError, ("tuple", [("number", 0)]))])
    assert graph(3) == 3
    for n in (10, -4):
        with pytest.raises(KeyError, match=f"^{abs(n)}$"):
            graph(n)


def test_a_callback_may_run_the_same_graph():
    def build(b, n):
        def recurse():
            return [op(b, "py_multiply", n, b.callback(0, [n], [(INT64, ())])[0])]

        return cond(b, op(b, "greater", n, 1), recurse, lambda: [1])[0]

    factorial = Graph(build, [0], hosts=[(lambda n: [factorial(n - 1)], ("tuple", [("number", 0)]))])
    assert factorial(10) == 3628800


def write_rows(b, row, n):
    def body(i, table):
        position = op(b, "py_remainder", i, 8)
        return cond(
            b,
            op(b, "less", position, 5),
            lambda: [op(b, "update", table, row, position, attrs=[0])],
            lambda: [table],
        )

    return repeat(b, n, body, [np.zeros((8, 4))])


def ask_size_after_update(b, row, n):
    def body(i, vector):
        changed = op(b, "update", vector, 1.0, 0, attrs=[0])
        last = op(b, "py_subtract", op(b, "dim", changed, attrs=[0]), 1)
        return [op(b, "update", changed, 2.0, last, attrs=[0])]

    return repeat(b, n, body, [row], sizes_vary=True)


def nested_arithmetic(b, row, n):
    def inner(j, y):
        return [op(b, "tanh", op(b, "add", y, row))]

    return repeat(b, n, lambda i, y: repeat(b, 2, inner, [y]), [row])


def append_in_a_branch(b, row, n):
    def body(i, items):
        return cond(b, op(b, "less", i, 3), lambda: [items], lambda: [op(b, "list_append", items, row)])

    (items,) = repeat(b, n, body, [b.empty_list(FLOAT64, row.shape)])
    return op(b, "list_length", items)


def grow_a_vector(b, row, n):
    return repeat(b, n, lambda i, y: [op(b, "concatenate", y, row, attrs=[0])], [row], sizes_vary=True)


@pytest.mark.parametrize(
    "build", [write_rows, ask_size_after_update, nested_arithmetic, append_in_a_branch, grow_a_vector]
)
@pytest.mark.usefixtures("never_compiled")
def test_loops_work_in_place(build):
    graph = Graph(build, [np.ones(4), 0])
    assert allocations_in(graph, np.ones(4), 100_000) < 50


def test_every_failed_allocation_is_a_memory_error_and_leaks_nothing():
    def build(b, row, n):
        return [*write_rows(b, row, n), append_in_a_branch(b, row, n), *grow_a_vector(b, row, n)]

    def attempt():
        graph = Graph(build, [np.ones(4), 0])
        graph.program.format([])
        return graph(np.ones(4), 20)

    attempt()  # An empty pool of buffers adds allocations that later attempts do not make.
    needed = allocations_in(attempt)
    gc.collect()
    live = _engine.live_allocations()
    for nth in range(1, needed + 1):
        _engine.fail_nth_allocation(nth)
        with pytest.raises(MemoryError):
            attempt()
    assert _engine.live_allocations() == live


@pytest.mark.parametrize("state", [0.5, np.ones(100_000)], ids=["scalar", "array"])
def test_a_signal_stops_an_endless_loop(state):
    graph = Graph(lambda b, x: loop(b, lambda y: True, lambda y: [op(b, "add", y, x)], [x]), [state])
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            graph(state)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_threads_share_a_program():
    graph = Graph(grow_a_vector, [np.ones(4), 0])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: graph(np.full(4, float(k)), 500)[0], range(64)))
    for k, result in enumerate(results):
        np.testing.assert_array_equal(result, np.full(2004, float(k)))
