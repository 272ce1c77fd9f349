"""A library's branches: their sides need not match, and a refusal waits for a run that reaches it."""

import importlib.util
import textwrap

import numpy as np
import pytest
from oracle import check

import branchwise as bw
from branchwise.trace.state import frames

SOURCE = """
import collections
import functools
import warnings

import numpy as np

Pair = collections.namedtuple("Pair", "low high")
generated = {}
exec("def arrange(x, scale=1):\\n    return x, scale", generated)


class Extremes(Pair):
    def __init__(self, low, high):
        self.spread = high - low


def mean(x):
    if np.isnan(x).any():
        warnings.warn("there are NaNs")
        return eval("0")
    return x.mean()


def swallowing(x):
    if x[0] < 0:
        try:
            return eval("0")
        except Exception:
            return -1.0
    return x[0]


def never(x):
    if x[0] < 0:
        return eval("0")
    raise ValueError("not negative")


def whole_if_possible(x):
    if np.all(x == np.round(x)):
        x = x.astype(int)
    if x[0] < 0:
        x = x[None]
    return x * 2


def halving(x):
    x = x.astype(int)
    while x.max() > 1:
        x = x / 2
    return x


def by_length(x):
    if x[0] > 0:
        return x.reshape((1,) * len(x) + (-1,)).sum()
    return x[0]


def extremes(x):
    if x[0] > 0:
        return Extremes(x.min(), x.max())
    result = Extremes(x[0], x[1])
    result.is_partial = True
    return result


def uses_generated(x):
    x, scale = generated["arrange"](x)
    return eval("x")


@functools.lru_cache
def is_array(kind):
    return issubclass(kind, np.ndarray)


def doubled(x):
    return x * 2 if is_array(type(x)) else x


class Result(dict):
    __setattr__ = dict.__setitem__
    __getattr__ = dict.__getitem__


def first_above(x, limit):
    for position in range(len(x)):
        if x[position] > limit:
            result = Result(value=x[position])
            result.position = position
            return result
    return Result(value=x[0], position=-1)


def weighted(x, weights=None, scale=2):
    weights = np.atleast_1d(np.asarray(weights))
    Parts = collections.namedtuple("Parts", ["total", "count"])
    return Parts(x.sum() * locals().get("scale"), weights.size)


def relative(x, reference):
    return x * 0 if x is reference else x - reference


def endless(x):
    for word in map(str, range(50_000)):
        x = x * getattr(np, "e" + word[:0]) / np.e
    return x


def along(x, axis):
    if np.isnan(x).any():
        return x.sum()
    return x.sum(axis=axis).max()


def heavy(x):
    for power in range(12):
        x = np.tanh(doubled(doubled(doubled(x))) + power)
    return x


def thorough(x):
    for limit in (0, 1, 2):
        if sum(len(str(option)) for option in tuple(range(200))) and x[limit] < limit:
            raise ValueError("too small")
    return float(x[0])


def negatives(x):
    found = np.where(x < 0)[0].squeeze()
    return x[found] if found.ndim else np.squeeze(x[x < 0, None]) * 2


def checked_sum(x):
    try:
        if x[0] < 0:
            raise ValueError(f"{x[0]} is negative")
    except ValueError as error:
        if "-1.0" in str(error) or str(error).startswith("-3"):
            return -x.sum()
        raise
    return x.sum()


def distinct(x):
    if x.dtype.metadata is None:
        x = x.view(np.dtype(x.dtype, metadata={"unique": np.unique(x)}))
    return np.asarray(x).dtype.metadata["unique"], x + 1
"""
X = np.array([1.0, 2.0, 4.0])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("lib") / "site-packages" / "installed.py"
    path.parent.mkdir()
    path.write_text(textwrap.dedent(SOURCE))
    spec = importlib.util.spec_from_file_location("installed", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_a_refusal_waits_for_the_run_that_reaches_it(library, recwarn):
    f = bw.function(lambda x: library.mean(x) + 1)
    assert f(X) == X.mean() + 1
    with pytest.raises(
        bw.TraceError, match=r"(?s)test_library_branches.py:\d+: `eval`.*In \S*installed.py:\d+"
    ):
        f(X * np.nan)
    assert not recwarn  # Nothing of the refused side has run.
    assert f(-X) == 1 - X.mean()
    assert f.trace_count == 1


def test_the_users_own_branch_is_refused_at_once():
    with pytest.raises(bw.TraceError, match="`eval`"):
        bw.function(lambda x: eval("0") if x[0] < 0 else x[0])(X)


def test_a_library_cannot_swallow_the_refusal(library):
    f = bw.function(library.swallowing)
    assert f(X) == 1
    with pytest.raises(bw.TraceError, match="`eval`"):
        f(-X)


def test_a_function_that_no_run_can_finish_is_refused_while_tracing(library):
    with pytest.raises(bw.TraceError, match="`eval`"):
        bw.function(library.never).trace(X)


def test_sizes_stay_fixed_if_a_side_needs_them(library):
    f = bw.function(library.by_length)
    assert [f(np.ones(size)) for size in range(1, 7)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name", ["whole_if_possible", "halving"])
def test_sides_may_differ_in_dtype_and_rank(library, name):
    plain = getattr(library, name)
    f = bw.function(lambda x: plain(x) + 1)
    for x in (X, -X, X / 3, -X / 3):
        np.testing.assert_array_equal(f(x), plain(x) + 1, strict=True)
    assert f.trace_count == 1


def test_a_named_tuple_keeps_its_other_attributes(library):
    f = bw.function(library.extremes, absent="omit")
    for x in (X, -X):
        got, want = f(x), library.extremes(x)
        assert (type(got), got, vars(got)) == (type(want), want, vars(want))
    assert bw.function(lambda x: library.extremes(x).spread + library.extremes(x)[0])(X) == 4
    assert bw.function(lambda result: result.spread + result.low)(library.extremes(X)) == 4


def test_generated_code_in_a_library_is_no_reason_to_run_plain(library):
    with pytest.raises(bw.TraceError, match="`eval`"):
        bw.function(library.uses_generated)(X)


def test_a_librarys_cache_of_constants_needs_no_guard(library):
    f = bw.function(library.doubled)
    np.testing.assert_array_equal(f(X), X * 2)
    library.is_array.cache_clear()
    np.testing.assert_array_equal(f(X), X * 2)
    assert f.trace_count == 1


@pytest.mark.parametrize("name", ["negatives", "checked_sum", "distinct"])
def test_idioms_of_validation(library, name):
    check(getattr(library, name), (X,), (-X,), (X - 1.5,), (X * -3,), (X * -2,), (X * 0,))


def test_a_dict_with_items_for_attributes_is_joined_and_returned(library):
    f = bw.function(library.first_above)
    for limit in map(np.float64, (0, 3, 9)):
        got, want = f(X, limit), library.first_above(X, limit)
        assert (type(got), list(got.items()), vars(got)) == (type(want), list(want.items()), {})


def test_an_unused_none_a_new_named_tuple_and_locals(library):
    got = bw.function(library.weighted, host_calls=False)(X)
    assert (got, got._fields, type(got).__module__) == ((14, 1), ("total", "count"), "installed")
    with pytest.raises(bw.TraceError, match="dtype object"):
        bw.function(lambda x: x + np.asarray(None))(X)


def test_two_inputs_are_not_one_array_unless_they_may_be(library):
    f = bw.function(library.relative)
    np.testing.assert_array_equal(f(X, X / 2), X / 2)
    with pytest.raises(bw.TraceError, match="may be the same array"):
        f(X, X[:])


def test_a_loop_is_unrolled_if_rolling_it_would_postpone_a_refusal(library):
    def f(x):
        total = 0.0
        for step in range(40):
            total += library.along(x, step % 2)
        print("done")
        return total

    assert bw.function(f)(np.outer(X, X[:2])) == f(np.outer(X, X[:2]))


def test_tracing_a_library_has_a_limit(library, monkeypatch):
    monkeypatch.setattr(frames, "MAX_LIBRARY_STEPS", 500)
    with pytest.raises(bw.TraceError, match="too long to trace"):
        bw.function(library.endless)(X)


@pytest.mark.parametrize("limit", [np.inf, 0.55])
def test_a_short_loop_around_a_costly_call_is_rolled(library, limit):
    def f(x):
        for step in range(20):
            x = library.heavy(x) - step / 10
            if x[0] < -limit:
                break
        return x

    decorated = bw.function(f)
    np.testing.assert_allclose(decorated(X), f(X))
    assert decorated.trace(X).ops()["tanh"] <= 3 * 12


def test_a_try_in_a_loop_does_not_trace_a_long_call_for_each_of_its_checks(library):
    def f(x):
        total = 0.0
        while total < 5:
            try:
                total += library.thorough(x)
            except ValueError:
                total += 2
            x = x - 1
        return total

    check(f, (X,), (X + 1,), (-X,))
