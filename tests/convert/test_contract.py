"""What a tracing runtime relies on, beyond the results being right."""

import traceback
import types

import pytest
import reference_runtime as rt

from branchwise.convert import convert, is_block


def record(function, *args):
    """Run the converted function, and return its calls to the runtime by name."""
    calls = {}

    class Recorder:
        def __getattr__(self, name):
            target = getattr(rt, name)
            if name == "globals" or not callable(target):
                return target

            def recorded(*args, **kwargs):
                calls.setdefault(name, []).append(args)
                return target(*args, **kwargs)

            return recorded

    result = convert(function, Recorder())(*args)
    if isinstance(result, types.GeneratorType):
        list(result)
    return calls


def test_a_converted_function_shares_the_original_state():
    count = 0

    def step(by=1, *, scale=2):
        nonlocal count
        count += by * scale

    converted = convert(step, rt)
    converted()
    assert count == 2
    assert converted.__globals__ is step.__globals__
    assert converted.__defaults__ is step.__defaults__
    assert converted.__kwdefaults__ is step.__kwdefaults__


def test_declares_locals_and_those_read_after_return():
    def f(a, b, c, **options):
        d = [i + a for i in range(2)]
        try:
            return lambda: b, (c for _ in "x")
        finally:
            d.clear()

    calls = record(f, 1, 2, 3)
    variables, kept = calls["declare"][0]
    assert variables.__code__.co_freevars == ("a", "b", "c", "d", "options")
    assert kept == ("b", "c", "d")
    assert calls["made"][0] == ({},)


def test_rest_moves_into_the_side_that_falls_through():
    def moved(x):
        if x:
            return 1
        return 2

    def chained(x):
        if x:
            if x > 1:
                return 1
        return 2

    assert "proceed" not in record(moved, 0)
    assert record(moved, 0)["branch"][0][2] is not None
    assert len(record(chained, 0)["proceed"]) == 1


def test_only_statements_that_yield_stay_plain():
    def generate(n):
        for i in range(n):
            if i:
                n += 1
            if i:
                yield n

    calls = record(generate, 2)
    assert [len(calls[name]) for name in ("iterate", "branch", "known")] == [1, 2, 2]


def test_nested_definitions_keep_their_code():
    def outer():
        if outer:
            return lambda: 1, lambda: 1

    for converted, original in zip(convert(outer, rt)(), outer(), strict=True):
        assert converted.__code__ is original.__code__


def test_frames_have_the_name_and_position_of_the_original():
    def divide(x):
        for _ in range(1):
            if x == 0:
                x = 1 + (x or 3 / x)

    def frames(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function(0)
        summaries = traceback.extract_tb(caught.tb)[1:]
        codes = [frame.f_code for frame, _ in traceback.walk_tb(caught.tb)][1:]
        return [pair for pair in zip(summaries, codes, strict=True) if pair[0].filename == __file__]

    ((expected, _),), actual = frames(divide), frames(convert(divide, rt))
    assert [is_block(code) for _, code in actual] == [False, True, True, True]
    assert {summary.name for summary, _ in actual} == {"divide"}
    assert [summary.lineno - expected.lineno for summary, _ in actual] == [-2, -1, 0, 0]
    assert (actual[-1][0].colno, actual[-1][0].end_colno) == (expected.colno, expected.end_colno)
