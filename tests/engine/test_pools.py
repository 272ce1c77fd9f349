"""The ops of pools on what a damaged file may hold. tests/trace/stores checks their values."""

import contextlib

import numpy as np
import pytest
from graphs import Graph

ONE_INTEGER = (0, 1, -1)  # The attributes of such a key.
OPS = {
    **dict.fromkeys("row_new row_clear row_slots table_new table_clear table_tidy".split(), (1, ())),
    **dict.fromkeys("table_rotate table_layout table_slots table_contents".split(), (1, ())),
    **dict.fromkeys("row_insert row_delete row_slot table_pop table_reserve".split(), (2, ())),
    **dict.fromkeys("table_set_order table_end".split(), (2, ())),
    **dict.fromkeys("table_find table_insert table_remove".split(), (2, ONE_INTEGER)),
    "row_contents": (0, ()),
    "pool_field": (1, (7,)),
}


def filled(kind):
    """Return a pool whose one container has had some items, and its handle."""

    def build(builder, pool, one):
        pool, handle = builder.emit(f"{kind}_new", [pool, one])
        for key in range(24):
            op = ("insert" if key % 3 < 2 else "remove" if kind == "table" else "delete", key - key % 3 // 2)
            inputs = [pool, handle, builder.constant(op[1] * (kind == "table"), one.dtype)]
            results = builder.emit(f"{kind}_{op[0]}", inputs, ONE_INTEGER if kind == "table" else ())
            pool = results[0] if isinstance(results, tuple) else results
        return pool, handle

    inputs = np.zeros(0, np.int64), np.int64(1)
    pool, handle = Graph(build, inputs)(*inputs)
    return pool[: pool[0]].copy(), handle


@pytest.mark.parametrize("op", OPS)
def test_a_damaged_pool_gives_a_result_or_an_error(op):
    count, attrs = OPS[op]
    pool, handle = filled("row" if op.startswith("row") else "table")
    graph = Graph(
        lambda builder, *values: builder.emit(op, values, attrs), [pool, *[handle] * count], dynamic=True
    )
    rng, before, answers = np.random.default_rng(0), pool.copy(), 0
    odd = [0, 1, -1, 7, handle, len(pool) - 1, len(pool), 2**62, -(2**63), 2**63 - 1]
    for _ in range(150):
        damaged = pool.copy()
        places = np.r_[rng.integers(len(pool), size=2), handle + rng.integers(10), rng.integers(10)]
        damaged[places[rng.random(4) < 0.5]] = rng.choice([*odd, rng.integers(len(pool))])
        operands = [rng.choice([handle, handle, rng.choice(odd)]), rng.choice([3, rng.choice(odd)])]
        with contextlib.suppress(ValueError, MemoryError):
            graph(damaged, *map(np.int64, operands[:count]))
            answers += 1
    graph(pool, *[handle] * count)
    assert answers > 20
    np.testing.assert_array_equal(pool, before)  # The caller's array is never the one that changes.
