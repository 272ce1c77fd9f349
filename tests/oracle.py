"""Holds a decorated function to what the undecorated one does."""

import contextlib
import copy
import dataclasses
import importlib.util
import io
import pathlib
import sys

import numpy as np

import branchwise as bw

CASES = pathlib.Path(__file__).parent / "cases"
_TOLERANCES = {"e": 2e-3, "f": 1e-5, "F": 1e-5}


def load_cases():
    """Map "file.case" to its builder, which returns a function and the calls to make.

    A callable among the calls changes captured state in between. A `case_*` must match NumPy from a graph,
    and a `hard_*` may be refused instead.
    """
    found = {}
    for path in sorted(CASES.glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"cases_{path.stem}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        builders = {name: item for name, item in vars(module).items() if name.startswith(("case_", "hard_"))}
        found |= {f"{path.stem}.{name}": builder for name, builder in builders.items()}
    return found


def assert_same(got, want):
    if dataclasses.is_dataclass(want):
        assert type(got).__name__ == type(want).__name__, f"{got!r} is not a {type(want).__name__}"
        assert_same(vars(got), vars(want))
    elif isinstance(want, dict):
        assert type(got) is type(want)
        assert list(got) == list(want)
        assert_same(list(got.values()), list(want.values()))
    elif isinstance(want, (tuple, list)):
        assert (type(got).__name__, len(got)) == (type(want).__name__, len(want)), f"{got!r} != {want!r}"
        for mine, theirs in zip(got, want, strict=True):
            assert_same(mine, theirs)
    elif isinstance(want, (np.ndarray, np.generic, bool, int, float, complex)):
        _assert_same_numbers(got, want)
    elif want is None or isinstance(want, (str, set, range)):
        assert (type(got), got) == (type(want), want)
    else:
        assert type(got).__name__ == type(want).__name__


def _assert_same_numbers(got, want):
    mine, theirs = np.asarray(got), np.asarray(want)
    assert mine.shape == theirs.shape
    if isinstance(want, (np.ndarray, np.generic)):  # A Python number may take another type at a join.
        assert (mine.dtype, isinstance(got, np.ndarray)) == (theirs.dtype, isinstance(want, np.ndarray))
    if theirs.dtype.names:
        for name in theirs.dtype.names:
            _assert_same_numbers(mine[name], theirs[name])
    elif theirs.dtype.kind in "fc":
        tolerance = max(_TOLERANCES.get(side.dtype.char, 1e-9) for side in (mine, theirs))
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(mine, theirs)


def outcomes(function, calls):
    """Yield the result, the exception, the arguments afterwards and the printed text of each call."""
    for call in calls:
        if callable(call):
            call()
            continue
        args = copy.deepcopy(call)
        result = error = None
        with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
            try:
                result = function(*args)
            except Exception as raised:
                error = raised
        yield copy.deepcopy(result), error, args, printed.getvalue()


def assert_matches(build, absent="omit"):
    """Run a case plain and decorated, and return the decorated function. A refusal is raised."""
    expected = list(outcomes(*build()))
    function, calls = build()
    decorated = bw.function(function, absent=absent)
    for got, want in zip(outcomes(decorated, calls), expected, strict=True):
        if got[1] is not None and type(got[1]).__name__ != type(want[1]).__name__:
            raise got[1]
        assert str(got[1]) == str(want[1])
        assert_same(got[0], want[0])
        assert_same(got[2], want[2])
        assert got[3] == want[3]
    return decorated


def check(function, *calls):
    """Compare a function without state on several calls, each a tuple of arguments."""
    return assert_matches(lambda: (function, calls))
