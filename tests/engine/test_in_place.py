"""Loops that must not copy on each step, told by their allocations; and each allocation failing in turn."""

import gc

import numpy as np
import pytest
from control import repeat
from graphs import Graph
from layouts import INT64, assert_same, emit_index, integers

from branchwise import _engine

pytestmark = pytest.mark.usefixtures("never_compiled")
STEPS = 1000


def emit_loop(builder, initial, step, sizes_vary=False):
    """Apply `step(state, counter)` STEPS times."""
    return repeat(builder, STEPS, lambda i, state: [step(state, i)], [initial], sizes_vary=sizes_vary)[0]


def run_counting_allocations(build, *inputs):
    graph = Graph(build, inputs)
    never = 2**40
    _engine.fail_nth_allocation(never)
    result = graph(*inputs)
    return result, never - _engine.fail_nth_allocation(0)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("others", [1, 3])
def test_a_growing_concatenation_is_rarely_copied(axis, others):
    shape = tuple(1 if position == axis else others for position in range(3))
    part = np.arange(others**2).reshape(shape)

    def build(builder, part):
        return emit_loop(builder, part, lambda x, _: builder.emit("concatenate", [x, part], [axis]), True)

    result, allocations = run_counting_allocations(build, part)
    assert_same(result, np.repeat(part, STEPS + 1, axis))
    assert allocations < 30


@pytest.mark.parametrize(("name", "attrs"), [("update", [0]), ("store", [0]), ("scatter", [0, 0])])
def test_writing_rows_copies_the_array_once(name, attrs):
    def build(builder, x):
        x = builder.emit("copy", [x]) if name == "store" else x
        return emit_loop(builder, x, lambda x, i: builder.emit(name, [x, i, i], attrs))

    result, allocations = run_counting_allocations(build, np.zeros((STEPS, 3), INT64))
    assert_same(result, np.repeat(np.arange(STEPS)[:, None], 3, 1))
    assert allocations < 10


@pytest.mark.parametrize(("added_at", "deleted_at"), [(0, -1), (STEPS * 2, 0)])
def test_a_queue_is_rarely_moved(added_at, deleted_at):
    def build(builder):
        def step(queue, i):
            for _ in range(2):
                queue = builder.emit("list_insert", integers(builder, queue, added_at, i))
            return builder.emit("list_delete", integers(builder, queue, deleted_at))

        return builder.emit("list_stack", [emit_loop(builder, builder.empty_list(INT64, ()), step)], [0])

    result, allocations = run_counting_allocations(build)
    kept = np.repeat(np.arange(STEPS // 2, STEPS), 2)
    assert_same(result, kept[::-1] if added_at == 0 else kept)
    assert allocations < 60  # A new buffer counts twice.


def test_each_allocation_may_fail():
    def build(builder, x, indices):
        emit = builder.emit
        backwards = emit_index(builder, x, [np.s_[::-1]])
        picked = emit("gather", [emit("reshape", integers(builder, backwards, -1)), indices], [0])
        scattered = emit("scatter", [picked, emit_index(builder, picked, [np.s_[::-1]]), indices], [1, 0])
        joined = emit("concatenate", [emit("concatenate", [scattered, picked], [0]), picked], [0])
        items = emit("list_append", [builder.empty_list(INT64, (-1,)), emit("sort", [joined])])
        items = emit("list_slice", integers(builder, emit("list_extend", [items, items]), -1), [12])
        largest, positions = emit("top_k", integers(builder, emit("list_stack", [items], [0]), 3))
        stored = emit("store", [x, backwards])
        return largest, positions, emit("nonzero", [emit("transpose", [stored], [1, 0])])

    def run():
        return graph(np.arange(100).reshape(10, 10), indices)

    indices = np.arange(-100, 0)
    graph = Graph(build, [np.zeros((10, 10), INT64), indices])
    expected = run()
    _, total = run_counting_allocations(build, np.arange(100).reshape(10, 10), indices)
    gc.collect()
    live = _engine.live_allocations()
    failures = 0
    for nth in range(1, total + 1):
        _engine.fail_nth_allocation(nth)
        try:
            assert_same(run(), expected)
        except MemoryError:
            failures += 1
        finally:
            _engine.fail_nth_allocation(0)
        assert _engine.live_allocations() == live
    assert failures > 10
