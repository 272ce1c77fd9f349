"""One object by two names is one object, or a refusal."""

import copy
import types

import numpy as np
import pytest
from oracle import assert_same, check

import branchwise as bw

X = np.array([1.0, -2.0, 3.0])


def stored_after_a_join(x, flag, box):
    record = {"v": x * 2}
    result = record if flag else {"v": x}
    box.log.append(record)
    return [result]


def stored_through_a_join(x, flag, box):
    record = {"v": x * 2}
    box.log.append(record if flag else {"v": x})
    return [record]


def stored_then_changed(x, flag, box):
    record = {"v": x * 2}
    box.log.append(record if flag else {"v": x})
    record["v"] = x * 3
    return [record]


def stored_and_collected(x, flag, box):
    records = []
    for item in x[x > 0]:
        record = {"v": item, "inner": [item]}
        box.log.append(record)
        records.append(record)
    return records


def stored_collected_and_read(x, flag, box):
    records = stored_and_collected(x, flag, box)
    return [record for record in records if record["v"] > 2] + [{"v": records[0]["v"], "inner": [x[0]]}]


def collected_then_stored(x, flag, box):
    records = [{"v": item} for item in x[x > 0]]
    box.log.extend(records)
    return records


def one_item_stored(x, flag, box):
    records = [{"v": item} for item in x[x > 0]]
    box.log.append(records[-1])
    return records


@pytest.mark.parametrize(
    "f",
    [
        stored_after_a_join,
        stored_through_a_join,
        stored_then_changed,
        stored_and_collected,
        stored_collected_and_read,
        collected_then_stored,
        one_item_stored,
    ],
)
def test_a_container_that_is_stored_and_returned_is_one_object(f):
    def outcome(function, flag, box):
        box.log.clear()
        results = function(X, flag, box)
        return results, list(box.log), [[result is kept for kept in box.log] for result in results]

    decorated, box = bw.function(f, absent="omit"), types.SimpleNamespace(log=[])
    for flag in (np.True_, np.False_, np.True_):
        assert_same(outcome(decorated, flag, box), outcome(f, flag, box))


def copy_and_write(a, b):
    first, second = copy.deepcopy([a, b])
    first += 1
    return second


@pytest.mark.parametrize("f", [copy_and_write, lambda a, b: a in [b], lambda a, b: [a] == [b]])
def test_one_array_by_two_names_is_refused_only_when_it_is_one(f):
    a = np.array([np.nan])
    decorated = check(f, (a, a + 1))
    with pytest.raises(bw.TraceError, match="two names"):
        decorated(a, a)
    with pytest.raises(bw.TraceError, match="two names"):
        bw.function(lambda b: f(a, b))(a)


def test_looking_for_a_joined_array_in_a_list_is_refused():
    with pytest.raises(bw.TraceError, match="same object"):
        bw.function(lambda a, b: (a if a[0] > 0 else b) in [a, b])(X, -X)


def test_one_array_for_two_arguments_gets_a_trace_of_its_own():
    def gram(x, y):
        if np.asarray(y) is x:
            y += 1
            return x @ x
        return x @ y - 1

    decorated = bw.function(gram)
    for is_one in (True, False, True, False):
        results = []
        for function in (gram, decorated):
            x = np.arange(3.0)
            results.append(function(x, x if is_one else x.copy()))
        assert results[0] == results[1]
    assert decorated.trace_count == 2
    graph = decorated.trace(x, x)
    with pytest.raises(bw.TraceError, match="one array for two arguments"):
        graph(x, x.copy())


def test_an_array_is_still_itself_after_branches_and_loops():
    def cleaned(x):
        return np.nan_to_num(x) if np.isnan(x).any() else x

    def f(x, passes):
        first = cleaned(x * 1)
        second = cleaned(first) if x[0] > 0 else first.copy()
        third = second
        for _ in range(passes):
            third = third + 1 if third[1] > 0 else third
        third[0] = 7
        return first is second, second is third, third is x, first, second, third

    arrays = [np.array(x) for x in ([1.0, 2.0], [-1.0, 2.0], [1.0, np.nan], [1.0, -2.0])]
    check(f, *((x, np.int64(passes)) for x in arrays for passes in (0, 2)))


def test_a_contiguous_array_is_its_own_conversion():
    def f(x):
        rows = np.ascontiguousarray(x)
        again, columns = np.asarray(rows, order="C"), np.asfortranarray(x)
        return rows is x, again is rows, x is again, columns is x, columns is again

    matrix = np.arange(6.0).reshape(2, 3)
    decorated = bw.function(f)
    for x in (matrix, np.asfortranarray(matrix), matrix[:, ::2], matrix[:1], matrix[0], matrix[:, 0]):
        assert decorated(x) == f(x)
