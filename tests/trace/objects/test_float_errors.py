"""NumPy's setting for floating-point errors holds in a graph."""

import numpy as np
import pytest
from oracle import check

import branchwise as bw

KINDS = ["divide", "over", "under", "invalid"]
VALUES = [1.5, 0.0, -1.0, 1e308, 1e-308, np.inf, np.nan]


def in_place(x):
    x /= x
    return x


def into_out(x):
    return np.multiply(x, x, out=x)


def assigned(x):
    narrow = np.zeros(2, np.float32)
    narrow[:] = x
    return narrow


OPERATIONS = {
    "quotient": lambda x: 1 / x,
    "scalars": lambda x: x[0] * x[0] - x[0],
    "log": np.log,
    "exp": lambda x: np.exp(-x),
    "logaddexp": lambda x: np.logaddexp(x, -x),
    "sum": lambda x: (x * [1, 0] + x[0] * np.array([0, 1])).sum(),
    "variance": np.var,
    "product": lambda x: x @ x,
    "to integers": lambda x: x.astype(np.int32) * 0,
    "to float32": lambda x: x.astype(np.float32),
    "integer division": lambda x: 7 // (x > 0).astype(int),
    "scalar wraps": lambda x: np.int8(100) + np.int8(100) * (x[0] > 0),
    "masked": np.sinc,
    "in place": in_place,
    "out": into_out,
    "assigned": assigned,
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_raises_where_numpy_does(name, kind):
    def f(x):
        with np.errstate(**{kind: "raise"}):
            return OPERATIONS[name](x)

    check(f, *((np.array([value, 2.0]),) for value in VALUES))


def test_a_loop_catches_it_and_an_inner_block_switches_it_off():
    def f(x):
        total, bad = 0.0, 0
        with np.errstate(all="raise"):
            for value in x:
                with np.errstate(divide="ignore"):
                    total += np.arctan(1 / value)
                try:
                    total += np.log(value)
                except FloatingPointError as error:
                    print(error)
                    bad += 1
        return total, bad, np.log(x)

    check(f, (np.array([1.0, 0.0, -2.0, 3.0]),))


def test_known_numbers_and_callbacks_follow_it():
    @np.errstate(divide="raise")
    def known(x):
        return x + np.float64(1) / np.float64(0) if x[0] else x

    @np.errstate(divide="raise")
    def called_back(x):
        return bw.callback(np.log, bw.TensorSpec((1,), np.float64), x)

    for f in (known, called_back):
        check(f, (np.zeros(1),), (np.ones(1),))


def test_seterr_lasts_and_gives_the_old_modes():
    def restored(x):
        old = np.seterr(divide="raise")
        try:
            return 1 / x, np.geterr()
        finally:
            np.seterr(**old)

    check(restored, (np.ones(1),), (np.zeros(1),))
    lasting = bw.function(lambda x: (np.seterr(over="raise")["over"], x * x))
    for mode in ("warn", "ignore"):
        with np.errstate(over=mode):
            assert lasting(np.ones(1))[0] == mode
            assert np.geterr()["over"] == "raise"


def test_a_setting_that_a_finally_restores_needs_no_host_call():
    def quiet(x):
        old = np.seterr(all="warn")
        try:
            while x.sum() > 1:
                x = np.log(x)
            return x[int(x[0])]
        finally:
            np.seterr(**old)

    def seen(x):
        old = np.seterr(over="print")
        try:
            return bw.callback(lambda _: np.geterr()["over"] == "print", bw.TensorSpec((), bool), x)
        finally:
            np.seterr(**old)

    def unprotected(x):
        old = np.seterr(over="print")
        item = x[int(x[0])]
        np.seterr(**old)
        return item

    x, before = np.array([-9.0, 2.0]), np.geterr()
    assert "callback" not in check(quiet, (x,), (np.ones(2),)).trace(x).ops()
    assert bw.function(seen)(x)
    assert np.geterr() == before
    with np.errstate(over="warn"):
        with pytest.raises(IndexError):
            bw.function(unprotected)(x)
        assert np.geterr()["over"] == "print"


def test_a_warm_call_follows_the_setting_around_it():
    f = bw.function(lambda x: 1 / x)
    for _ in range(2):
        with np.errstate(all="ignore"):
            assert f(np.zeros(1)) == np.inf
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
            f(np.zeros(1))
        with np.errstate(invalid="raise"), np.errstate(divide="ignore"):
            assert f(np.zeros(1)) == np.inf
        with np.errstate(divide="call"), pytest.raises(bw.TraceError, match=r"errors.py:\d+: NumPy is set"):
            f(np.zeros(1))
    assert f.trace_count == 3


def test_a_setting_may_depend_on_the_run_where_that_changes_nothing_that_raises():
    def f(x):
        if x[0]:
            np.seterr(divide="warn", over="warn")
        with np.errstate(divide="raise"):
            inside = 1 / x[1], np.geterr()
        old = np.seterr(over="raise")
        try:
            return inside, x * x, old
        finally:
            np.seterr(**old)

    check(f, *((np.array(x),) for x in ([0.0, 1.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1e300])))


def test_a_setting_that_depends_on_the_run_is_refused():
    @bw.function
    def f(x):
        if x[0]:
            np.seterr(divide="raise")
        return 1 / x

    with pytest.raises(bw.TraceError, match="depends on a run-time test"):
        f(np.zeros(1))
