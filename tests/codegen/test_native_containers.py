"""Native code for lists, tables, rows, stores and the state of a recursion does what Python does."""

import collections
import copy

import numpy as np
import pytest
from tiers import assert_tiers_agree, needs_compiler, outcome, run_on

import branchwise as bw

pytestmark = needs_compiler

KEYS = [0, 1, -1, -2, 7, 2**61 - 2, 2**61 - 1, 2**61, 1 - 2**61, -(2**61), 2**63 - 1, -(2**63)]
REALS = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 5e-324, 1e-310, 2.0**61, 2.0**63, 2.0**64, -1e300, np.inf, -np.inf]


def assert_matches_python(function, calls):
    """Both tiers give Python's results, errors and writes."""
    for got, call in zip(assert_tiers_agree(function, calls), calls, strict=True):
        want = outcome(function, copy.deepcopy(call))
        if isinstance(want[0], str):
            del got[1:3], want[1:3]  # The message and the line.
        assert got == want


def test_lists_at_both_ends_and_with_other_names():
    def edit(steps):
        items, queue, kept, seen = [0.5], collections.deque([0]), [0.0], [0.0]
        for kind, at in steps:
            if kind == 0:
                items.append(float(at))
                queue.appendleft(int(at))
            elif kind == 1:
                items[at] += 1.5
            elif kind == 2:
                seen.append(items.pop(at))
                queue.append(len(items))
            elif kind == 3:
                kept = items.copy()  # The two share their items until one changes.
            elif kind == 4:
                items.insert(at, float(queue.popleft()))
            else:
                seen.append(kept[-1] + items[at] + queue.pop())
        return items, list(queue), kept, seen

    rng = np.random.default_rng(0)
    calls = []
    for reach in (1, 1, 2, 2, 9, 30):
        kinds = rng.choice(6, 300, p=[0.4, 0.15, 0.2, 0.05, 0.1, 0.1])
        kinds[:6] = 0
        calls.append((np.stack([kinds, rng.integers(-reach, reach + 1, 300)], axis=1),))
    calls.append((np.full((300, 2), [2, 0]),))
    assert_matches_python(edit, calls)


def test_keys_hash_as_pythons_do():
    def orders(integers, reals):
        numbers, pairs, rows = set(), set(), {}
        for i in range(len(integers)):
            n, x = int(integers[i]), float(reals[i])
            numbers.add(x)
            pairs.add((n, (x, None)))
            if i % 3 == 2:
                numbers.discard(n)
            rows.setdefault(n, []).append(x in numbers)
        return list(numbers), [pair[0] for pair in pairs], [sum(row) for row in rows.values()]

    rng = np.random.default_rng(1)
    keys, reals = [*KEYS, *range(40)], [*REALS, *rng.standard_normal(40)]
    assert_matches_python(orders, [(rng.choice(keys, 400), rng.choice(reals, 400)) for _ in range(3)])


def test_a_nan_key_is_still_refused():
    def count(x):
        seen = set()
        for value in x:
            seen.add(value)
        return len(seen)

    calls = [(np.array([1.0, np.nan, 1.0]),), (np.array([np.nan, 1.0, np.nan]),)]
    with pytest.raises(bw.TraceError, match="NaN"):
        run_on("always", count, calls)


def walk(depth, at, marks, first, second, out):
    if depth > 0:
        marks[at % 5] += 1
        first.append(int(at))
        out[at] = out[at - 1] + marks[depth % 5]
        before = marks.copy()
        for turn in range(depth % 3 + 1):
            walk(depth - 1, at + turn, marks, first, second, out)
        second.append(int(before.sum()) + first.pop())


def trade(depth, a, b):
    if depth == 0:
        return a, b
    b, a = trade(depth - 1, [*b, int(depth)], a)
    return (a, b) if depth % 2 else (b, [*a, len(b)])


def test_a_recursion_keeps_its_state_apart():
    def start(depth, out):
        marks, first, second = np.zeros(5, np.int64), [0], [0]
        walk(depth, 1, marks, first, second, out)
        return marks, first, second, trade(depth, first, second)

    assert_matches_python(start, [(np.int64(depth), np.zeros(6)) for depth in (0, 1, 3, 5, 9)])


def test_stores_to_arguments_that_overlap_or_cannot_be_written():
    def shift(x, y, n):
        for i in range(n):
            y[i] = x[i - 1] + y[i]
            x[i] *= 2
        return x[0]

    def calls():
        base, frozen = np.arange(7.0), np.ones(6)
        frozen.flags.writeable = False
        pairs = [(base[:-1], base[1:]), (base[1:], base[1:]), (base[:0:-1], base[:6]), (np.ones(6), frozen)]
        return [(x, y, np.int64(n)) for x, y in pairs for n in (4, 7)]

    want = [outcome(shift, call) for call in calls()]
    for setting in ("0", "always"):
        got = run_on(setting, shift, calls(), copies=False)
        assert [(each[0], each[-1]) for each in got] == [(each[0], each[-1]) for each in want]


def test_chains_of_tests_stop_where_pythons_do():
    def search(grid, points, limit):
        kept, odd, best = [0], [0], None
        for x, y in points:
            if 0 <= x < 4 and 0 <= y < 5 and grid[x, y] > 1:
                kept.append(int(x))
            if best is not None and best[y % 5] > 2:
                kept.append(-1)
            if x % 2:
                odd.append(int(y))
            if x > limit or y < 0 or grid[x, y % 5] == 3 or int(y) + (2**63 - 7) < 0:
                best = grid[x % 4] + 1
        return kept, odd

    rng = np.random.default_rng(2)
    grid, points = rng.integers(0, 4, (4, 5)), rng.integers(-3, 7, (200, 2))
    assert_matches_python(search, [(grid, points, np.int64(limit)) for limit in (1, 3, 5)])
