"""Declared inputs: the checks, and the cast that values must survive."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from graphs import DTYPES, make_entry

from branchwise import _engine
from branchwise._engine import FeedError, cast_feed

F32 = np.dtype(np.float32)
I64 = np.dtype(np.int64)
SOURCES = [*(dtype for dtype in DTYPES if dtype.kind != "c"), np.dtype(np.longdouble)]
EDGES = [
    sign * 2**bits + step
    for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        return np.array([n for n in EDGES if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype)
    info = np.finfo(dtype)
    with np.errstate(over="ignore"):
        return np.array([*EDGES, -0.0, 0.5, -1.5, info.max, info.smallest_subnormal, np.inf, np.nan], dtype)


def survives(value, target):
    if target.kind in "fc":
        with np.errstate(over="ignore"):
            return np.isfinite(value.astype(target)) == np.isfinite(value)
    if not np.isfinite(value):
        return False
    exact = Fraction(*value.as_integer_ratio()) if value.dtype.kind == "f" else int(value)
    low, high = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    return exact == math.floor(exact) and low <= exact <= high


@pytest.mark.parametrize("source", ["<c8", ">c8", "<c16", ">c16", np.clongdouble])
def test_complex_values_are_cast_part_by_part(source):
    z = (np.arange(1200) * (1 - 2j)).astype(source)[::2]
    for target in (np.dtype(np.complex64), np.dtype(np.complex128)):
        np.testing.assert_array_equal(cast_feed(z, "z", target, (-1,)), z.astype(target), strict=True)
    with pytest.raises(FeedError, match=re.escape("to complex64: element [300] is 1-1e+300j")):
        cast_feed(np.array([0] * 300 + [1 - 1e300j, 1e300]), "z", np.dtype(np.complex64), (-1,))


@pytest.mark.parametrize("target", DTYPES, ids=str)
@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_a_value_is_cast_exactly_if_it_survives(source, target):
    for value in edge_values(source):
        for order in "<>":
            fed = np.array([0, value], source).astype(source.newbyteorder(order))
            if survives(value, target):
                np.testing.assert_array_equal(
                    cast_feed(fed, "x", target, (2,)), fed.astype(target), strict=True
                )
            else:
                with pytest.raises(
                    FeedError, match=rf"'x' of dtype {source} cannot be cast to {target}: element \[1\]"
                ):
                    cast_feed(fed, "x", target, (2,))


def test_every_half_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(cast_feed(halves, "x", F32, (-1,)), halves.astype(F32))


def test_any_layout():
    values = np.arange(3 * 700.0).reshape(3, 700)
    unaligned = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    unaligned[...] = values
    for fed in (
        values,
        values.T,
        values[::-1, ::3],
        np.broadcast_to(values[0], (2, 700)),
        values[:0],
        unaligned,
    ):
        np.testing.assert_array_equal(cast_feed(fed, "x", I64, (-1, -1)), fed.astype(I64), strict=True)
    values[2, 600] = 0.1
    with pytest.raises(FeedError, match=r"element \[600, 2\] is 0.1$"):
        cast_feed(values.T, "x", I64, (-1, -1))


class WithArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 2.0])


class WithDlpack:
    def __dlpack__(self, **options):
        return np.array([1, 2], np.int8).__dlpack__(**options)

    def __dlpack_device__(self):
        return (1, 0)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([[1, 2.0], (True, np.int8(4))], I64, [[1, 2], [1, 4]]),
        ([], I64, []),
        (3, F32, 3),
        (np.float16(3), I64, 3),
        (range(1, 3), F32, [1, 2]),
        (WithArray(), I64, [1, 2]),
        (WithDlpack(), F32, [1, 2]),
        (_engine.VariableBase(np.array([1, 2])), F32, [1, 2]),
        ([2**53 + 1, 1.0], I64, [2**53 + 1, 1]),
        ([2**63 + 1, 1], np.dtype(np.uint64), [2**63 + 1, 1]),
    ],
)
def test_what_is_accepted(value, dtype, expected):
    expected = np.array(expected, dtype)
    result = cast_feed(value, "x", dtype, expected.shape)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array([[0], [1], [1.5]], F32), "of dtype float32 cannot be cast to int64: element [2, 0] is 1.5"),
        ([[float("-nan")]], "of dtype float64 cannot be cast to int64: element [0, 0] is nan"),
        ([[2**63]], "of dtype uint64 cannot be cast to int64: element [0, 0] is 9223372036854775808"),
        (np.array(["a"]), "has rank 1, but must have rank 2 and shape (?,1)"),
        (np.ones((1,) * 20), "has rank 20"),
        (np.array([["a", "b"]]), "of shape (1,2) has size 2 along axis 1, but must have size 1"),
        ([["1"]], "of dtype <U1 cannot be cast to int64"),
        ([[None]], "of dtype object cannot be cast to int64"),
        ([[1 + 0j]], "of dtype complex128 cannot be cast to int64"),
        (np.ones((1, 1), "m8[s]"), "of dtype timedelta64[s] cannot be cast to int64"),
        ([[1], [1, 2]], "of type list cannot be cast to int64"),
        ("1", "of type str cannot be cast to int64"),
        (None, "of type NoneType cannot be cast to int64"),
        (np.ma.array([[1]]), "of type MaskedArray cannot be cast to int64"),
        (np.ones((1, 1), I64).view(np.matrix), "of type matrix cannot be cast to int64"),
    ],
)
def test_what_is_refused(value, message):
    with pytest.raises(FeedError, match=re.escape(f"input 'ids' {message}")):
        cast_feed(value, "ids", I64, (-1, 1))


def test_feed_error_is_a_public_value_error():
    assert issubclass(FeedError, ValueError)
    assert FeedError.__module__ == "branchwise"


def test_only_an_ordinary_array_is_passed_on_as_it_is():
    array = np.ones(4, F32)[::2]
    assert cast_feed(array, "x", F32, (2,)) is array
    variable = _engine.VariableBase(np.ones(2, F32))
    assert not np.shares_memory(cast_feed(variable, "x", F32, (2,)), variable._array)


def test_the_feed_pattern_shares_or_casts():
    builder = _engine.Builder()
    stored = builder.emit("store", [builder.parameter(F32, (-1,), "x"), builder.parameter(F32, (), "y")])
    entry = make_entry(
        builder.finish([stored]), [("feed", 0, "x", F32, (-1,)), ("feed", 1, "y", F32, ())], ("array", 0)
    )
    fitting, other, variable = np.zeros(2, F32), np.zeros(2), _engine.VariableBase(np.zeros(2, F32))
    assert entry.call((fitting, 1), {}) is fitting
    for fed in (other, [0, 0], variable):
        np.testing.assert_array_equal(entry.call((fed, np.array(1, F32)), {}), fitting, strict=True)
    assert (other.tolist(), variable._array.tolist()) == ([0, 0], [1, 1])
    with pytest.raises(FeedError, match=r"'y'.*its value is 1e\+300"):
        entry.call((fitting, 1e300), {})


def test_a_feed_is_checked_even_if_unused_but_only_once_all_else_matches():
    builder = _engine.Builder()
    builder.parameter(F32, (2,), "x")
    entry = make_entry(builder.finish([]), [("feed", 0, "x", F32, (2,)), ("static", 1)])
    assert entry.call(("bad", 2), {}) is _engine.NO_MATCH
    with pytest.raises(FeedError, match="'x'"):
        entry.call(("bad", 1), {})
