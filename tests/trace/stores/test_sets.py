"""Sets and dicts with run-time keys, against Python's on random operations. Orders count."""

import collections
import copy
import marshal
import os

import numpy as np
import pytest
from oracle import check

import branchwise as bw
from branchwise import _engine

SCALE = int(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))


def scripts(kinds, count=4, length=700):
    """Yield arrays of (operation, key). Most operations add or remove one key, so that tables grow."""
    for seed in range(count * SCALE):
        rng = np.random.default_rng(seed)
        weights = np.r_[rng.random(4) * rng.choice([3, 30, 100]), np.ones(kinds - 4)]
        spread = rng.choice([12, 100, 5000])
        keys = rng.integers(-spread, spread, length) * rng.choice([1, 8, 2**40 + 1])
        yield np.c_[rng.choice(kinds, length, p=weights / weights.sum()), keys]


def changed_in_place(script):
    a, b, seen = set(), set(), []
    for op, key in script.tolist():
        if op == 0:
            a.add(key)
        elif op == 1:
            b.add(key)
        elif op == 2:
            a.discard(key)
        elif op == 3 and b:
            seen.append(b.pop())
        elif op == 4:
            a |= b
        elif op == 5:
            a -= b
        elif op == 6:
            b ^= a
        elif op == 7:
            b &= a
        elif op == 8 and key % 4 == 0:
            a.clear()
        elif op == 9:
            a.update(dict.fromkeys(range(key, key + 7)))
        seen.extend(a if op > 3 else ())
    return seen, list(a), list(b)


def made_anew(script):
    a, b, seen = set(), set(), []
    for op, key in script.tolist():
        if op < 2:
            a.add(key)
        elif op == 2:
            b.add(key)
        elif op == 3:
            a.discard(key)
        elif op == 4:
            b = a | b
        elif op == 5:
            a = a - b
        elif op == 6:
            b = b ^ a
        elif op == 7:
            b = a & b
        elif op == 8:
            b = a.copy()
        seen.extend(b if op > 3 else ())
    return seen, list(a), list(b)


def changed_dict(script):
    table, seen = {}, []
    for op, key in script.tolist():
        if op < 2:
            table[key] = len(seen)
        elif op == 2:
            seen.append(table.pop(key, -1))
        elif op == 3:
            seen.append(table.setdefault(key, op))
        elif op == 4 and table:
            seen.extend(table.popitem())
        elif op == 5 and table:
            del table[next(iter(table))]
        elif op == 6 and key % 8 == 0:
            table.clear()
        elif op == 7:
            seen.extend(reversed(table))
    return seen, table


def changed_ordered_dict(script):
    table, seen = collections.OrderedDict(), []
    for op, key in script.tolist():
        if op < 3:
            table[key] = len(seen)
        elif key in table:
            table.move_to_end(key, last=op % 2 == 0)
        elif op > 3 and table:
            seen.extend(table.popitem(last=op == 4))
    return seen, table


@pytest.mark.parametrize(
    ("function", "kinds"),
    [(changed_in_place, 10), (made_anew, 9), (changed_dict, 8), (changed_ordered_dict, 6)],
)
def test_random_operations(function, kinds):
    decorated = bw.function(function)
    for script in scripts(kinds):
        assert repr(decorated(script)) == repr(function(script))
    assert decorated.trace_count == 1


def test_every_kind_of_key_hashes_as_in_python():
    def orders(whole, real, huge):
        return (
            list({x for x in real}),
            list({x for x in huge}),
            list({(int(i), (float(x), "a", None), i > 0) for i, x in zip(whole, real, strict=True)}),
            list(frozenset(whole)),
            list({x + i % 3 * 1j for i, x in zip(whole, real, strict=True)} | {-1, 2.0**70}),
            list({np.float32(x) for x in real[6:]}),
        )

    rng = np.random.default_rng(0)
    real = np.r_[
        np.inf,
        -np.inf,
        5e-324,
        2.0**63,
        2.0**70,
        -1.0,
        rng.normal(size=300) * 10.0 ** rng.integers(-9, 25, 300),
    ]
    whole = np.r_[-1, -2, 2**61 - 1, -(2**63), 2**63 - 1, 0, rng.integers(-(2**63), 2**63, 300)]
    check(orders, (whole, real, whole.view(np.uint64)))


def test_a_set_past_fifty_thousand_grows_as_in_python():
    keys = np.random.default_rng(0).integers(0, 10**9, 90_000)
    order = bw.function(lambda keys: np.array(list(set(keys.tolist()))))
    np.testing.assert_array_equal(order(keys), list(set(keys.tolist())))


def test_equal_numbers_are_one_key():
    def sizes(whole, real, flags):
        table = {}
        for i in range(len(whole[whole == whole])):
            table[int(whole[i])] = i
            table[real[i]] = i + 10
            table[bool(flags[i])] = i + 20
            table[np.uint64(whole[i] * whole[i] % 7)] = i + 30
        return (
            list(table.values()),
            1 in table,
            -0.0 in table,
            2**53 + 1 in table,
            2.0**53 in table,
            "a" in table,
        )

    check(sizes, (np.array([1, 0, 2**53 + 1]), np.array([1.0, -0.0, 2.0**53]), np.array([True, False, True])))


def test_a_nan_is_missing_or_refused():
    def count(x):
        seen = set()
        for value in x:
            seen.add(value)
        return len(seen), 1.0 in seen

    decorated = check(count, (np.array([1.0, np.nan, 1.0]),))
    with pytest.raises(bw.TraceError, match=r"test_sets\.py:\d+: .*NaN"):
        decorated(np.array([np.nan, np.nan, 1.0]))


def test_a_literal_keeps_the_order_that_it_has_after_a_pyc_file():
    def order(x):
        return [value + x for value in set({80, 16, 8, 24, 32})]

    check(order, (np.int64(1),))
    order.__code__ = marshal.loads(marshal.dumps(order.__code__))
    check(order, (np.int64(1),))


def test_real_sets_keep_their_order():
    worn = set(range(0, 4000, 37))
    worn -= set(range(0, 4000, 111))

    def orders(x):
        literal = {80, 16, 8, 24, 32}
        literal.add(int(x[0]))
        grown = worn | {int(v) for v in x}
        return (
            list(literal),
            list(grown),
            list(worn - {int(x[1])}),
            [v + x[0] for v in worn],
            list(copy.copy(grown)),
        )

    check(orders, (np.array([40, 74]),), (np.array([3, 5]),))


def test_a_printed_set_has_its_order():
    def show(x):
        seen = set(x.tolist())
        seen.discard(int(x[0]))
        seen.add(int(x[0]) + 8)
        print(seen, frozenset(seen), f"{seen}")

    check(show, (np.array([0, 16, 32, 24]),))


def test_comparisons():
    def compare(x, y):
        a, b = set(x.tolist()), frozenset(y.tolist())
        return (
            a == b,
            a != b,
            a < b,
            a <= b,
            a > b,
            a >= b,
            a.isdisjoint(y),
            {1, 2} <= a,
            type(b | a).__name__,
        )

    rows = np.array([[1, 2, 3], [1, 2, 2], [3, 2, 1], [7, 8, 9]])
    check(compare, *((x, y) for x in rows for y in rows))


def worn_sets(script):
    a, b = set(), set()
    for op, key in script.tolist():
        if op < 2:
            a.add(key)
        elif op == 2:
            b.add(key)
        elif op == 3:
            a.discard(key)
        elif b:
            b.pop()
    return a, b, a - b, frozenset(a) ^ b


def test_a_returned_set_has_its_order_and_goes_on_as_pythons():
    decorated = bw.function(worn_sets)
    for script in (*scripts(5), np.array([[0, 8], [0, 16], [3, 8]]), np.array([[3, 0]])):
        got, want = decorated(script), worn_sets(script)
        assert got == want
        assert repr(got) == repr(want)
        assert hash(got[3]) == hash(want[3])
        for mine, theirs in zip(got[:3], want[:3], strict=True):
            for each in (mine, theirs):
                each.update(range(0, 40, 8))
            assert [mine.pop() for _ in range(len(mine))] == [theirs.pop() for _ in range(len(theirs))]


def test_a_returned_set_of_known_items_has_its_order(tmp_path):
    def worn(x):
        kept = set(range(40))
        kept.difference_update(range(3, 33))
        for each in range(35, 40):
            kept.remove(each)
        kept.add(64)
        return kept, x

    decorated = bw.function(worn)
    bw.save(decorated.trace(np.ones(1)), tmp_path / "graph")
    for function in (decorated, bw.load(tmp_path / "graph")):
        assert list(function(np.ones(1))[0]) == list(worn(0)[0])


@pytest.mark.parametrize(
    "layout", [[], [8, 0, 1], [8, 0, 1, 1], [8, 0, 1, 8], [9, 0, 1, 2], [8, 0, 5, 6], [8, 0, *range(8)]]
)
def test_a_layout_that_does_not_fit_is_ignored(layout):
    made = _engine.arranged_set([1, 2], np.array(layout, np.int64).tobytes(), False)
    assert _engine.set_layout(made) == _engine.set_layout({1, 2})
