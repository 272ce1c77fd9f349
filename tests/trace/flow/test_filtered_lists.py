"""What a loop filters has its true length. What one flag decides is padded."""

import itertools

import numpy as np
import pytest
from oracle import assert_matches

import branchwise as bw

YES, NO = np.True_, np.False_
ROWS = [np.array(row, float) for row in ([1, -2, 3, -4], [1, 2, 3, 4], [-1, -2, -3, -4], [-1, 2, 3, -4])]
FILTERS = []


def filters(function):
    FILTERS.append(function)
    return function


@filters
def by_index(x):
    kept = []
    for at in range(len(x)):
        if x[at] > 0:
            kept.append(x[at])
    return kept


@filters
def in_a_while_loop(x):
    kept, at = (), 0
    while at < 4:
        if x[at] > 0:
            kept += (at,)
        at += 1
    return kept


@filters
def both_ways(x):
    items = list(x)
    return [item for item in items if item > 0], [item for item in items if not item > 0]


@filters
def with_builtins(x):
    return list(filter(lambda item: item > 0, x)), tuple(itertools.takewhile(lambda item: item > 0, list(x)))


@filters
def by_a_mask_made_before(x):
    mask = [item > 0 for item in x]
    return [x * at for at, keep in enumerate(mask) if keep], list(itertools.compress("abcd", x > 0))


@filters
def until_a_break(x):
    kept = []
    for item in tuple(x):
        kept.append(item)
        if item < 0:
            break
    return kept


@filters
def until_a_return(x):
    kept = ()
    for at in range(4):
        if x[at] < 0:
            return kept
        kept += (x[at],)
    return kept


@filters
def in_a_run_time_loop(x):
    kept = []
    while x[1] < 2.5:
        kept = by_index(x)
        x = x + 1
    return kept


@filters
def into_dicts(x):
    found = {}
    for name, item in zip("abcd", x, strict=False):
        if item < 0:
            continue
        found[name] = item
    return found, {name: x[at] for at, name in enumerate("wxyz") if x[at] > 0 and x[1] < 9}


@filters
def by_a_callee(x):
    def keep(kept, item):
        if item > 0:
            kept.append({"item": item})

    kept = []
    for at in range(4):
        keep(kept, x[at])
    return {"kept": kept}


@filters
def and_then_rearranged(x):
    kept = by_index(x)
    return kept[::-1], kept[:2], sorted(kept), [item * 2 for item in kept], [x, *kept]


@filters
def of_one_item(x):
    first = x[0]
    return [item for item in [first] if item > 0], [at for at in range(1) if x[at] > 0]


@filters
def of_one_item_twice(x):
    return [row for row in (x, x) if row[0] > 0]


@filters
def of_what_is_not_none(x):
    found = [x[at] if x[at] > 0 else None for at in range(4)]
    return [item for item in found if item is not None]


@filters
def by_a_value_that_the_loop_changes(x):
    kept = []
    for at in range(3):
        if x[0] > 0:
            kept.append(at)
        x -= 1
    return kept


@filters
def inside_a_branch(x):
    if x[3] > 9:
        raise ValueError
    elif x[1] > -9:
        kept = by_index(x)
    else:
        raise KeyError
    return kept


@pytest.mark.parametrize("absent", ["pad", "error"])
@pytest.mark.parametrize("function", FILTERS)
def test_a_filtered_container_is_pythons(function, absent):
    assert_matches(lambda: (function, [(row,) for row in ROWS]), absent)


TESTS = {
    "the flag": lambda flag, mode: flag,
    "a comparison": lambda flag, mode: mode == 1,
    "both": lambda flag, mode: mode >= 0 and not (mode == 0 or not flag),
    "an array": lambda flag, mode: np.array([mode])[0] > 0,
}


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("test", TESTS)
def test_appends_under_one_flag_are_padded(test, depth):
    def layers(x, flag, mode):
        hidden = ()
        for scale in range(depth):
            x = x * scale if x.sum() > 0 else x
            if TESTS[test](flag, mode):
                hidden += (x,)
        return hidden

    assert [state.shape for state in bw.function(layers)(ROWS[0], NO, np.int64(0))] == [(0,)] * depth


def test_a_variable_that_is_read_again_is_one_flag():
    wanted, passes = bw.Variable(False), bw.Variable(0)

    def layers(x):
        hidden = []
        for _ in range(3):
            passes.assign(passes + 1)
            if wanted:
                hidden.append(x)
        return hidden

    assert [state.shape for state in bw.function(layers)(ROWS[0])] == [(0,)] * 3


def test_outputs_that_flags_left_none_keep_their_places():
    def outputs(x, first, second):
        found = (x, x + 1 if first else None, x + 2 if second else None)
        return tuple(output for output in found if output is not None)

    assert [output.size for output in bw.function(outputs)(ROWS[0], NO, YES)] == [4, 0, 4]


def test_an_output_that_depends_on_a_search_is_padded():
    def flagged(x):
        is_found, kept = False, []
        for at in range(4):
            if x[at] < 0:
                is_found = True
                kept.append(at)
        return (kept, x) if is_found else (kept,)

    def returning(x):
        for at in range(4):
            if x[at] < 0:
                return [], x
        return ([],)

    for function in (flagged, returning):
        kept, absent = bw.function(function)(ROWS[1])
        assert (kept, absent.shape) == ([], (0,))


def test_a_callee_pads_for_each_pass_of_its_callers_loop():
    @bw.function
    def outputs(item):
        return (item, item) if item > 0 else (item,)

    assert bw.function(lambda x: [len(outputs(x[at])) for at in range(4)])(ROWS[0]) == [2] * 4


def test_an_absent_filtered_list_is_empty():
    function = bw.function(lambda x, flag: (by_index(x), into_dicts(x)[0]) if flag else None)
    assert (function(ROWS[0], YES), function(ROWS[0], NO)) == (([1, 3], {"a": 1, "c": 3}), ([], {}))


def test_a_kept_item_is_padded_itself():
    function = bw.function(lambda x: [(x[at] if x[at] > 2 else None,) for at in range(4) if x[at] > 0])
    assert [np.size(item) for (item,) in function(ROWS[0])] == [0, 1]
