"""What the loop compiler makes of typical loops, and that they keep Python's errors and writes."""

import math
import os
import signal
import threading

import numpy as np
import pytest
from tiers import assert_tiers_agree, bits, needs_compiler, outcome, tier

import branchwise as bw

pytestmark = needs_compiler
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def three_threads(set_threads):
    set_threads(3)


@pytest.fixture
def printed(tmp_path, monkeypatch):
    """A function that gives the C which was compiled last."""
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\n[ -f program.c ] && cp program.c "{tmp_path}"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("BRANCHWISE_CC", str(compiler))
    monkeypatch.setenv("BRANCHWISE_CACHE", "0")
    return (tmp_path / "program.c").read_text


def test_a_stencil_has_lanes_and_threads_and_no_checks(printed):
    def smooth(u, v):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]

    u = RNG.random((150, 170))
    assert_tiers_agree(smooth, [(u, u * 0), (u, u)])
    assert "BW_DECLARE_LANES" in printed()
    assert "nests->share" in printed()
    assert "bw_try_position" not in printed()


def test_a_failure_on_a_thread_leaves_only_the_earlier_writes(printed):
    def roots(x, out):
        for i in range(len(x)):
            out[i] += math.sqrt(x[i]) + math.exp(x[i])

    def arguments(*negative):
        x = np.linspace(0, 1, 30_000)
        x[list(negative)] = -1
        return x, np.ones(len(x))

    with tier("always"):
        compiled = bw.function(roots)
        for negative in [(0,), (29_999,), (17_001, 25_000), (5,)]:
            (x, out), (_, want) = arguments(*negative), arguments(*negative)
            with pytest.raises(ValueError, match=r"math domain error|nonnegative"):
                compiled(x, out)
            with pytest.raises(ValueError, match=r"math domain error|nonnegative"):
                roots(x, want)
            np.testing.assert_allclose(out, want, rtol=1e-14)
    assert "nests->share" in printed()


def test_a_turn_that_python_never_reaches_may_not_hang():
    def settle(x, divisors):
        out = np.zeros(len(x))
        for i in range(len(x)):
            y = x[i]
            while y > 1:
                y = math.exp(math.log(y) * 0.9) - 0.25
            out[i] = 1 / float(divisors[i] * y)
        return out

    x, divisors = np.full(4000, 50.0), np.ones(4000)
    divisors[1], x[2::100] = 0, np.inf
    with tier("always"), pytest.raises(ZeroDivisionError):
        bw.function(settle)(x, divisors)


def test_a_tally_is_shared_among_threads_and_still_overflows(printed):
    def count_steps(limit, total):
        for start in range(1, limit):
            n = start
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                total += 1
        return total

    def from_numpy(limit, total):
        return count_steps(limit, int(total))

    calls = [(np.int64(3000), np.int64(total)) for total in (0, -7, 2**50, 2**63 - 1000)]
    outcomes = assert_tiers_agree(from_numpy, calls)
    assert outcomes[:3] == [outcome(from_numpy, call) for call in calls[:3]]
    assert outcomes[3][0] == "IntegerLimitError"
    assert "__atomic_fetch_add" in printed()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dots_of_columns_side_by_side_have_the_bits_of_lone_ones(dtype, printed):
    def triangular_product(a, b):
        for i in range(b.shape[0]):
            for j in range(b.shape[1]):
                b[i, j] += a[i + 1 :, i] @ b[i + 1 :, j]

    assert_tiers_agree(triangular_product, [(RNG.random((90, 90), dtype), RNG.random((90, 43), dtype))])
    assert "bw_dot_across" in printed()


def test_sums_of_every_length_have_the_bits_of_the_vm(printed):
    def running_sums(x):
        out = np.zeros((len(x) // 2, 3))
        for i in range(len(out)):
            out[i, 0], out[i, 1], out[i, 2] = x[:i].sum(), x[: 2 * i : 2].sum(), (x[:i] * x[:i] + 1).sum()
        return out

    assert_tiers_agree(running_sums, [(RNG.normal(size=11_000),)])
    assert "nests->reduce" in printed()


def test_loops_that_cross_rows_are_interchanged_or_tiled():
    def by_columns(a, b, c):
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                b[i, j] = 2 * a[i, j]
        for i in range(1, a.shape[1]):
            for j in range(a.shape[0] - 3):
                c[i, j] = a[j + 2, i] + i

    a = RNG.random((301, 45))
    call = (a, np.zeros(a.shape), np.zeros(a.shape[::-1]))
    assert assert_tiers_agree(by_columns, [call]) == [outcome(by_columns, call)]


def test_a_recurrence_through_memory_and_a_small_state():
    def filtered(x, out):
        state = np.zeros(3)
        for t in range(1, len(x)):
            out[t] = out[t - 1] if x[t, 0] < 0.1 else 0.5 * (x[t, 1] + out[t - 1])
            state = state[::-1] * 0.5 + x[t]
        return state

    call = (RNG.random((500, 3)), np.ones(500))
    assert assert_tiers_agree(filtered, [call]) == [outcome(filtered, call)]


def test_the_vm_hands_over_in_the_middle_of_a_nest():
    def mix(x, rounds):
        own, hits = x.copy(), 0
        for r in range(rounds):
            for i in range(1, len(x)):
                own[i] = (own[i - 1] + own[i] + r) % 101
                x[i] += own[i]
                hits += int(own[i] == 0)
        return own, hits

    def call(function):
        x = np.arange(400)
        return bits([function(x, np.int64(30_000)), x])

    with tier("always"):
        want = call(bw.function(mix))
    with tier(""):
        handed_over = bw.function(mix)
        compiler = threading.Thread(target=handed_over.trace(np.arange(400), np.int64(1)).compile)
        compiler.start()
        assert call(handed_over) == want
        compiler.join()


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_stops_lanes_on_threads():
    def endless(x, out):
        for i in range(len(x)):
            y = x[i]
            while y >= 0:
                y = y * 0.5 + 1
            out[i] = y

    with tier("always"):
        compiled = bw.function(endless)
        compiled(-np.ones(20_000), np.zeros(20_000))
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(np.ones(20_000), np.zeros(20_000))
