"""Each allocation fails in turn. That gives a MemoryError or the right result, and leaves no leak or harm."""

import itertools
import shutil

import exercises
import numpy as np
import pytest
from exercises import BUILDERS, decorated, expected_from
from oracle import assert_same

import branchwise as bw
from branchwise import _engine

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(autouse=True)
def only_the_vm(monkeypatch):
    monkeypatch.setenv("BRANCHWISE_NATIVE", "0")


def fail_once(nth, action, expected):
    """Run `action` with one failure and then with none. Return whether it came to that allocation."""
    _engine.fail_nth_allocation(nth)
    try:
        result = action()
    except MemoryError:
        result = expected
    finally:
        is_reached = _engine.fail_nth_allocation(0) == 0
    assert_same(result, expected)
    assert_same(action(), expected)
    return is_reached


def fail_each(make_action, expected):
    """`make_action` is called for each failure, before it is armed."""
    make_action()()
    live = exercises.settled_allocations()
    for nth in itertools.count(1):
        try:
            if not fail_once(nth, make_action(), expected):
                break
        except Exception as error:
            error.add_note(f"Allocation {nth} was made to fail.")
            raise
    assert nth > 1
    assert exercises.settled_allocations() <= live


@pytest.mark.parametrize("builder", BUILDERS)
def test_tracing(builder):
    def first_call():
        function, args = decorated(builder)
        return lambda: function(*args)

    fail_each(first_call, expected_from(builder))


@pytest.mark.parametrize("tier", ["0", pytest.param("always", marks=needs_compiler)])
@pytest.mark.parametrize("builder", BUILDERS)
def test_running(builder, tier, monkeypatch):
    function, args = decorated(builder)
    with monkeypatch.context() as patch:
        patch.setenv("BRANCHWISE_NATIVE", tier)
        function(*args)
    fail_each(lambda: lambda: function(*args), expected_from(builder))
    assert function.trace_count == 1
    assert ("on native code" in function.explain()) == (tier == "always")


@needs_compiler
def test_compiling(monkeypatch):
    builder = exercises.feeds

    def compile_and_call():
        function, args = decorated(builder)
        with monkeypatch.context() as patch:
            patch.delenv("BRANCHWISE_NATIVE")
            graph = function.trace(*args)

        def action():
            assert graph.compile() or "memory" in function.explain()
            return graph(*args)

        return action

    fail_each(compile_and_call, expected_from(builder))


@pytest.mark.skipif(not exercises.IS_THOROUGH, reason="it is slow")
@pytest.mark.parametrize("builder", [exercises.loop_nests, exercises.draws])
def test_writing_the_code_of_nests(builder, monkeypatch):
    monkeypatch.delenv("BRANCHWISE_NATIVE")
    monkeypatch.setenv("BRANCHWISE_CC", "/no/such/compiler")

    def compile_anew():
        function, args = decorated(builder)
        return function.trace(*args).compile

    fail_each(compile_anew, False)


def test_packing_and_unpacking():
    x, values = exercises.sample(5, 256), exercises.sample(256, 256)
    product = bw.function(lambda x, weights: x @ weights)

    def multiply_and_read():
        weights = bw.Variable(values)
        return lambda: ([product(x, weights) for _ in range(3)], np.array(weights))

    fail_each(multiply_and_read, ([x @ values] * 3, values))


def test_reading_compact_weights():
    weights = bw.Variable(exercises.sample(40, 40) / 8, storage="int8")
    x = exercises.sample(5, 40, dtype=np.float32)

    def read(x, w):
        return x @ w, x @ w.T, x[0] @ w, w @ x.T, x[:, :3] @ w[1:4], w[np.array([3, 1])], w + 1

    def first_call():
        function = bw.function(read)
        return lambda: function(x, weights)

    fail_each(first_call, read(x, weights.numpy()))


@pytest.mark.parametrize(("shape", "width"), [((1, 16, 12, 32), 32), ((6, 30, 20, 40), 1)])
def test_convolving(shape, width, set_threads):
    """By Winograd's method, and in bands."""
    set_threads(1)
    x = exercises.sample(*shape, dtype=np.float32)
    kernel = bw.Variable(exercises.sample(3, 3, width, shape[-1], dtype=np.float32))
    step = bw.value_and_grad(lambda kernel: bw.nn.max_pool(bw.nn.conv(x, kernel, padding=1) * 2, 2).sum())

    def after_a_write():
        kernel.assign(kernel.numpy())
        return lambda: step(kernel)

    expected = step(kernel)
    fail_each(after_a_write, expected)


def test_raising():
    @bw.function
    def f(x):
        if x.sum() < 0:
            raise KeyError(f"{x * 2} is negative")
        return x

    def message():
        try:
            f(-np.ones(2))
        except KeyError as error:
            return error.args

    fail_each(lambda: message, ("[-2. -2.] is negative",))


@pytest.mark.parametrize("builder", [exercises.branches_and_loops, exercises.packed_weights])
def test_saving_and_loading(builder, tmp_path):
    function, args = decorated(builder)
    graph, path = function.trace(*args), tmp_path / "graph.safetensors"

    def round_trip():
        bw.save(graph, path)
        return bw.load(path)(*args)

    fail_each(lambda: round_trip, expected_from(builder))


def test_printing_and_profiling():
    function, args = decorated(exercises.branches_and_loops)
    graph = function.trace(*args)

    def inspect():
        return str(graph), dict(graph.ops()), len(graph.profile(*args).lines)

    fail_each(lambda: inspect, inspect())
