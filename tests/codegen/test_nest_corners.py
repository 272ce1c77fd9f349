"""Odd inputs and odd loops, on which the loop compiler must still do what Python does."""

import os
import signal
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from tiers import assert_tiers_agree, bits, needs_compiler, outcome, tier

import branchwise as bw

pytestmark = needs_compiler
RNG = np.random.default_rng(0)
VECTOR, MATRIX = bw.TensorSpec((None,), np.float64), bw.TensorSpec((None, None), np.float64)


@pytest.mark.parametrize("setting", ["0", "always"])
def test_an_input_that_was_cast_keeps_what_is_written_to_it(setting):
    def accumulate(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return x

    with tier(setting):
        compiled = bw.function(accumulate, signature=[VECTOR])
        for x in (np.ones(5, np.float32), np.ones(5, ">f8"), np.broadcast_to(1, 5)):
            assert compiled(x).tolist() == [1, 2, 3, 4, 5]
            assert x.tolist() == [1] * 5


def test_a_stride_of_zero_stops_only_stores_that_would_repeat():
    def fill(x, rows):
        for i in range(len(rows)):
            part = x[i : i + 1]
            part[0] += 1
            rows[i] = 1

    def arguments():
        return as_strided(np.zeros(1), (5,), (0,)), as_strided(np.zeros(1), (5, 0), (0, 0))

    with tier("always"):
        compiled = bw.function(fill, signature=[VECTOR, MATRIX])
        assert outcome(compiled, arguments()) == outcome(fill, arguments())


def test_lanes_leave_rows_on_the_heap_alone_and_no_row_is_too_long():
    def fold_rows(a, out):
        for i in range(len(a)):
            row, total = a[i] * 0.5, 0.0
            for j in range(a.shape[1]):
                total = np.sin(total + row[j])
            out[i] = total

    a, got, want = RNG.integers(0, 9, (40, 7), np.int8), np.zeros(40), np.zeros(40)
    fold_rows(a, want)
    with tier("always"):
        compiled = bw.function(fold_rows, signature=[bw.TensorSpec((None, None), np.int8), VECTOR])
        compiled(a, got)
    assert "on the VM" not in compiled.explain()
    np.testing.assert_allclose(got, want, rtol=1e-13)
    with pytest.raises((MemoryError, ValueError)):
        compiled(np.broadcast_to(np.int8(1), (2, 2**61 + 1)), got)


def test_comparisons_in_lanes_count_as_one():
    def signs(small, large, real):
        for i in range(len(small)):
            small[i] = np.sign(small[i])
        for i in range(len(large)):
            large[i], real[i] = np.sign(large[i]), np.sign(real[i])

    numbers = RNG.integers(0, 3, 200)
    call = (numbers.astype(np.uint16), numbers.astype(np.uint32), (numbers - 1).astype(np.float32))
    assert assert_tiers_agree(signs, [call]) == [outcome(signs, call)]


def test_a_matrix_leaves_a_loop_with_the_layout_that_the_vm_gives_it():
    def flip(a, turns):
        m = a + 1
        for _ in range(turns):
            m = (m * 0.9).T
        return m.sum(axis=1), m.sum(), m @ m[0]

    assert_tiers_agree(flip, [(RNG.random((40, 40)), np.int64(3))])


def takes_an_older_array(x):
    older, last = x + 1, x * 2
    for value in x:
        if value > 0:
            last = older
    return older, last


def keeps_the_best(x):
    best = latest = x + 1
    for value in x:
        latest = latest * 0.5 + value
        if value > 0:
            best = latest
    return best, latest


def keeps_its_start(x):
    start = latest = x + 1
    for value in x:
        if value > 0:
            latest = latest + value
    return start, latest


def keeps_its_start_in_two_loops(x):
    start = latest = x + 1
    for limit in x:
        if limit > -0.5:
            for value in x:
                if value > 1:
                    latest = latest + value
    return start, latest


def fills_an_older_array(x):
    older, row = x + 1, x * 2
    for row in np.outer(x, x):
        row = older
        row.fill(x[0])
    return older, row


def ends_on_a_row(x):
    rows, row = np.outer(x, x), x + 1
    for row in rows:
        x = x + row
    return rows, row


def takes_turns(x):
    earlier, latest = x + 1, x * 2
    for value in x:
        earlier, latest = latest, earlier + value
    return earlier, latest


@pytest.mark.parametrize(
    "plain",
    [
        takes_an_older_array,
        keeps_the_best,
        keeps_its_start,
        keeps_its_start_in_two_loops,
        fills_an_older_array,
        ends_on_a_row,
        takes_turns,
    ],
)
def test_results_are_one_array_where_pythons_are(plain):
    with tier("always"):
        compiled = bw.function(plain)
        for x in (np.ones(9), -np.ones(9), np.linspace(1, -1, 9)):
            np.testing.assert_equal(compiled(x), plain(x))
            assert np.shares_memory(*compiled(x)) == np.shares_memory(*plain(x))
    assert ("not always the same array" in compiled.explain()) == (plain is not takes_turns)


def test_large_scratch_space_fits_a_small_stack():
    def count(a, out):
        for i in range(len(out)):
            marks = np.zeros(4000, bool)
            for j in range(4000):
                marks[j] = np.sin(a[i] * j) > 0
            total = 0.0
            for j in range(4000):
                total = np.cos(total + marks[3999 - j])
            out[i] = total

    a, first, second = RNG.random(130), np.zeros(130), np.zeros(130)
    with tier("always"):
        compiled = bw.function(count)
        compiled(a, first)
    before = threading.stack_size(128 << 10)
    try:
        thread = threading.Thread(target=compiled, args=(a, second))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert bits(second) == bits(first)


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_leaves_no_unfinished_sum_behind(set_threads):
    def totals(a, out):
        for i in range(len(out)):
            out[i] = a[i].sum()

    set_threads(3)
    with tier("always"):
        compiled = bw.function(totals, signature=[MATRIX, VECTOR])
        compiled(np.ones((1, 1)), np.zeros(1))
    length, out = 1 << 20, np.zeros(1 << 20)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(np.broadcast_to(np.ones(length), (len(out), length)), out)
    assert set(out[out != 0]) <= {length}
