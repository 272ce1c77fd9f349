"""Runs drawn calls decorated and plain, and compares all that a caller can see.

A case is a function from a `Draw` to source text: statements, one a line, the last of them an expression.
Each `cases_*.py` file adds its cases with `@case`.
"""

import dataclasses
import itertools
import linecache
import os
import re
import warnings
from collections.abc import Callable

import numpy as np
from drawing import Draw

import branchwise as bw

SCALE = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))
FIRST_SEED = int(os.environ.get("BRANCHWISE_FUZZ_SEED", "0"))
CASES = {}

_COMMON_REFUSALS = "memory order"  # Any case may meet this: it is not always known.
_MARGINS = {"e": 4e-3, "f": 2e-5, "F": 2e-5}  # By the dtype's character.
_file_numbers = itertools.count()


@dataclasses.dataclass
class Case:
    name: str
    write: Callable
    draws: int
    refusals: str | None
    tolerance: float
    since: str

    def sources(self, count):
        """Yield (seed, draw, lines). Every other draw has run-time sizes."""
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            draw = Draw(f"{self.name} {seed}", dynamic=seed % 2 == 1)
            yield seed, draw, self.write(draw).split("\n")


def case(*names, draws=12, refusals=None, tolerance=1.0, since="2.0.0"):
    """Add a case, or with `names` one for each name, which is then the function's second argument.

    `refusals` is a pattern for the `TraceError`s that are acceptable. `tolerance` scales that of floats.
    `since` is the first NumPy whose rules the case follows: we keep to the newest where they changed.
    """

    def add(write):
        for name in names or [None]:
            full_name = write.__name__ if name is None else f"{write.__name__}[{name}]"
            assert full_name not in CASES, full_name
            bound = write if name is None else lambda draw, name=name: write(draw, name)
            CASES[full_name] = Case(full_name, bound, draws, refusals, tolerance, since)
        return write

    return add


def overwrite(result):
    """Write to each array of a result, which shows in every array that shares its memory."""
    if isinstance(result, (tuple, list)):
        for item in result:
            overwrite(item)
    elif isinstance(result, np.ndarray):
        result[...] = 1


def mode_of(seed):
    """Say where a draw's arrays come from. Draws with run-time sizes have odd seeds."""
    if seed % 5 == 4:
        return "local"  # Copies of the arguments, in the graph's own memory. The result is then written to.
    return {2: "captured", 6: "constant"}.get(seed % 10, "argument")


def define(draw, lines, mode):
    """Return the function and its source."""
    names = ", ".join(argument.name for argument in draw.arguments)
    body = [*lines[:-1], f"return {lines[-1]}"]
    if mode == "local":
        copies = [f"{a} = {a}.copy()" for a in draw.arguments]
        body = [
            *copies,
            *lines[:-1],
            f"result = {lines[-1]}",
            "overwrite(result)",
            f"return result, [{names}]",
        ]
    elif mode == "constant":
        literals = [f"{a} = {a.literal()}" for a in draw.arguments]
        body = [*literals, *lines[:-1], f"return ({lines[-1]}), [{names}]"]
    elif mode == "captured":
        body = [f"[{names}] = captured", *body]
    parameters = "" if mode in ("captured", "constant") else names
    source = f"def drawn({parameters}):\n" + "".join(f"    {line}\n" for line in body)
    filename = f"<drawn {next(_file_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {
        "np": np,
        "bw": bw,
        "nan": np.nan,
        "inf": np.inf,
        "overwrite": overwrite,
        "__name__": "drawn",
    }
    exec(compile(source, filename, "exec"), namespace)
    return namespace["drawn"], source


def outcome(function, arguments, losses=None):
    """Return the result or the error. Add to `losses` whether an imaginary part was dropped."""
    with warnings.catch_warnings(record=True, action="always") as issued, np.errstate(all="ignore"):
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
    # Where the result is empty, older versions of NumPy only warn.
    if any(str(each.message).startswith("Out of bound index found") for each in issued):
        result = IndexError()
    if losses is not None:
        losses.append(any(each.category is np.exceptions.ComplexWarning for each in issued))
    return result


def assert_same(got, expected, tolerance):
    assert type(got) is type(expected), f"got {got!r}, expected {expected!r}"
    if isinstance(expected, (tuple, list)):
        assert len(got) == len(expected), f"got {got!r}, expected {expected!r}"
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, (np.ndarray, np.generic, float, complex)):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (
            f"got {got!r}, expected {expected!r}"
        )
        if expected.dtype.kind in "fc":
            margin = tolerance * _MARGINS.get(expected.dtype.char, 1e-11)
            np.testing.assert_allclose(got, expected, rtol=margin, atol=margin)
        else:
            np.testing.assert_array_equal(got, expected)
    else:
        assert got == expected, f"got {got!r}, expected {expected!r}"


def sharing(result, arguments):
    """Return, for each array of a result, which arguments it shares memory with."""
    if isinstance(result, (tuple, list)):
        return [sharing(item, arguments) for item in result]
    return isinstance(result, np.ndarray) and [np.shares_memory(result, argument) for argument in arguments]


def public_type(error):
    return next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)


def outcomes_with_captures(function, theirs, ours):
    """Call with the arrays in a global. They hold other values while the trace is made."""
    function.__globals__["captured"] = theirs
    expected = outcome(function, ())
    function.__globals__["captured"] = ours
    traced = bw.function(function)
    saved = [(array, array.copy()) for array in ours if isinstance(array, np.ndarray)]
    for array, _ in saved:
        array[...] = 0
    outcome(traced, ())
    for array, contents in saved:
        array[...] = contents
    return expected, outcome(traced, ())


def compare(case, draw, function):
    """Check one call. Return whether both sides gave a value."""
    theirs, ours = ([argument.fresh() for argument in draw.arguments] for _ in range(2))
    signature, losses = None, []
    if draw.dynamic:
        signature = [bw.TensorSpec((None,) * a.ndim, a.dtype) for a in draw.arguments]
        # A declared input of rank 0 is a scalar.
        theirs, ours = ([a if a.ndim else a[()] for a in values] for values in (theirs, ours))
    if "captured" in function.__code__.co_names:
        expected, got = outcomes_with_captures(function, theirs, ours)
    else:
        count = function.__code__.co_argcount
        expected = outcome(function, theirs[:count], losses)
        got = outcome(bw.function(function, signature=signature), ours[:count], losses)
    if isinstance(got, bw.TraceError):
        if not re.search("|".join(filter(None, (_COMMON_REFUSALS, case.refusals))), str(got)):
            raise got
        return False
    if isinstance(expected, Exception):
        assert isinstance(got, Exception), f"got {got!r}, expected {expected!r}"
        if public_type(got) is not public_type(expected):
            raise AssertionError(f"got {got!r}, expected {expected!r}") from got
        return False
    if isinstance(got, Exception):
        raise got
    assert_same(got, expected, case.tolerance)
    assert_same(ours, theirs, case.tolerance)
    assert losses != [False, True], "only the graph drops an imaginary part"
    assert sharing(got, ours) == sharing(expected, theirs), "the results share memory differently"
    return True


def check(case):
    """Run a case's draws, and raise for the first that differs from NumPy."""
    compared = 0
    wanted = max(1, round(case.draws * SCALE))
    for done, (seed, draw, lines) in enumerate(case.sources(wanted + 100)):
        if compared and done >= wanted:
            return
        function, source = define(draw, lines, mode_of(seed))
        try:
            compared += compare(case, draw, function)
        except Exception as error:
            values = "".join(f"{a} = {a.fresh()!r}  # {a.arrange.__name__}\n" for a in draw.arguments)
            error.add_note(f"seed {seed}, {'run-time' if draw.dynamic else 'fixed'} sizes\n{source}{values}")
            raise
    raise AssertionError("no draw gave a value to compare")
