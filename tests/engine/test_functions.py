"""The ops `function` and `call`, on both tiers."""

import numpy as np
import pytest
from control import FLOAT64, INT64, as_values, cond, op, repeat
from graphs import Graph

from branchwise import _engine

INTEGER, VECTOR, LIST = (INT64, (), False), (FLOAT64, (-1,), False), (INT64, (), True)


def function(b, body, arguments, takes, gives):
    """`body(call, *parameters)` returns a list of results. `call` may be told how many functions to skip."""

    def call(*values, level=0):
        return b.call(level, as_values(b, values), gives)

    region = b.new_region()
    b.enter(region)
    returned = as_values(b, body(call, *(b.carried(*each) for each in takes)))
    b.leave()
    return b.function(region, as_values(b, arguments), gives, returned)


@pytest.fixture(params=["vm", "native"])
def graph_of(request):
    def make(build, *examples, **options):
        graph = Graph(build, examples, **options)
        if request.param == "native" and not graph.program.compile():
            pytest.skip("there is no compiler")
        return graph

    return make


def fibonacci(b, n):
    def body(call, n):
        def deeper():
            return [op(b, "add", call(op(b, "subtract", n, 1))[0], call(op(b, "subtract", n, 2))[0])]

        return cond(b, op(b, "less", n, 2), lambda: [n], deeper)

    return function(b, body, [n], [INTEGER], [INTEGER])[0]


def test_scalars_outlive_calls(graph_of):
    graph = graph_of(fibonacci, 0)
    assert [graph(n) for n in (0, 1, 10, 25)] == [0, 1, 55, 75025]
    assert "taking (" in graph.program.format([])


def test_arguments_may_swap_and_repeat(graph_of):
    def build(b, n, x):
        def body(call, n, x, y, z):
            def deeper():
                _, second = call(op(b, "subtract", n, 1), y, x, y)
                return [op(b, "add", second, x), z]

            return cond(b, op(b, "equal", n, 0), lambda: [op(b, "subtract", x, y), y], deeper)

        doubled = op(b, "add", x, x)
        return function(b, body, [n, x, doubled, x], [INTEGER, VECTOR, VECTOR, VECTOR], [VECTOR, VECTOR])

    def plain(n, x, y, z):
        return (x - y, y) if n == 0 else (plain(n - 1, y, x, y)[1] + x, z)

    x = np.arange(3.0)
    graph = graph_of(build, 0, x)
    for n in range(4):
        np.testing.assert_array_equal(graph(n, x), plain(n, x, 2 * x, x))


def test_an_inner_function_calls_the_outer_one_from_a_loop(graph_of):
    def plain(n, log):
        def inner(k):
            if k > 0:
                for i in range(2):
                    plain(n - 1 - i, log)
                    log.append(10 * n + k)
                inner(k - 1)

        inner(n)
        return log

    def build(b, n):
        def outer(call_outer, n, log):
            def inner(call, k, log):
                def turn(i, log):
                    (log,) = call_outer(op(b, "subtract", op(b, "subtract", n, 1), i), log, level=1)
                    return [op(b, "list_append", log, op(b, "add", op(b, "multiply", n, 10), k))]

                def deeper():
                    return call(op(b, "subtract", k, 1), *repeat(b, 2, turn, [log]))

                return cond(b, op(b, "greater", k, 0), deeper, lambda: [log])

            return function(b, inner, [n, log], [INTEGER, LIST], [LIST])

        return function(b, outer, [n, b.empty_list(INT64, ())], [INTEGER, LIST], [LIST])[0]

    assert graph_of(build, 0)(4) == plain(4, [])


def sum_from_the_back(b, n, x):
    """Each level holds a tensor, and the last one reads `x[n]`."""

    def body(call, level, held):
        def deeper():
            (below,) = call(op(b, "add", level, 1), held)
            return [op(b, "add", below, op(b, "index", held, 0, attrs=[0]))]

        return cond(b, op(b, "less", level, n), deeper, lambda: [op(b, "index", x, n, attrs=[0])])

    return function(b, body, [0, op(b, "add", x, 1.0)], [INTEGER, VECTOR], [(FLOAT64, (), False)])[0]


def test_depth_takes_no_stack_and_a_failure_there_frees_all(graph_of):
    graph, x = graph_of(sum_from_the_back, 0, np.zeros(1), dynamic=True), np.zeros(200_001)
    assert graph(200_000, x) == 200_000
    before = _engine.live_allocations()
    with pytest.raises(IndexError):
        graph(1000, x[:5])
    assert _engine.live_allocations() == before


def test_unused_parameters_and_results_go():
    def build(b, n):
        def body(call, n, idle):
            def deeper():
                return call(op(b, "subtract", n, 1), op(b, "multiply", idle, idle))

            return cond(b, op(b, "greater", n, 0), deeper, lambda: [idle, n])

        return function(b, body, [n, n], [INTEGER, INTEGER], [INTEGER, INTEGER])[1]

    graph = Graph(build, [0])
    assert "multiply" not in graph.program.op_counts()
    assert graph(5) == 0


@pytest.mark.parametrize(
    "body",
    [
        lambda b, call, n: call(n, n),
        lambda b, call, n: call(1.5),
        lambda b, call, n: call(n, level=1),
        lambda b, call, n: b.call(0, [n], [VECTOR]) and [n],
        lambda b, call, n: [1.5],
    ],
)
def test_a_call_must_fit_its_function(body):
    with pytest.raises(RuntimeError):
        Graph(lambda b, n: function(b, lambda *given: body(b, *given), [n], [INTEGER], [INTEGER]), [0])
