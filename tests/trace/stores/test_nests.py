"""Containers inside containers of run-time length: Python's aliasing, methods and errors."""

import copy
import heapq
from collections import defaultdict

import numpy as np
import pytest
from nested_programs import PROGRAMS, n_of
from oracle import check

import branchwise as bw

ARRAYS = [np.random.default_rng(seed).integers(0, 6, 300) for seed in range(3)]


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_matches_from_one_graph(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1


def test_containers_from_outside_are_changed_and_filled():
    def extend(heap, rows, found, x):
        groups = defaultdict(list)
        for v in x.tolist():
            heapq.heappush(heap, v)
            rows[v].append(v)
            groups[v].append(v)
        found.append(groups)
        return groups, rows[x[0]]

    check(extend, ([1, 3], [[i] for i in range(10)], [], ARRAYS[0][:4]))


def test_what_is_stored_outside_is_what_is_returned():
    found = []

    @bw.function
    def group(x):
        groups = {}
        for v in x:
            groups.setdefault(int(v), []).append(v)
        found.append(groups)
        return groups[int(x[0])]

    assert group(ARRAYS[0]) is found[0][ARRAYS[0][0]]


def _copies_one_row_twice(x):
    rows = [[0]] * n_of(x)
    rows[0].append(1)
    return copy.deepcopy(rows)


def _changes_what_it_stored(x, found=[]):  # noqa: B006
    seen = {int(x[0])}
    found.append(seen)
    seen.add(int(x[1]))


def _keeps_a_memo_outside(x, memo={}):  # noqa: B006
    if int(x[0]) not in memo:
        memo[int(x[0])] = x


def _replaces_keys_in_a_loop(x):
    table = dict.fromkeys(x.tolist())
    for key in table:
        table[key + 10] = table.pop(key)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_copies_one_row_twice, "one container twice"),
        (_changes_what_it_stored, "changes afterwards"),
        (_keeps_a_memo_outside, "outlives the call"),
        (_replaces_keys_in_a_loop, "changed during a loop"),
        (lambda x: {frozenset(x.tolist())}, "frozenset"),
    ],
)
def test_refusal(function, message):
    with pytest.raises(bw.TraceError, match=rf"test_nests\.py:\d+: .*{message}"):
        bw.function(function)(ARRAYS[0])


def test_a_passed_dict_counts_run_time_keys():
    def count(counts, keys):
        for key in keys:
            if key in counts:
                counts[key] += 1
            else:
                counts[key] = 1
        return counts

    decorated, mine, theirs = bw.function(count), {}, {}
    for keys in ARRAYS:
        assert decorated(mine, keys[:50]) is mine
        assert repr(mine) == repr(count(theirs, keys[:50]))
    assert decorated.trace_count <= 2
    assert decorated({7: 0.5}, np.full(50, 7)) == {7: 50.5}
    assert mine == theirs
