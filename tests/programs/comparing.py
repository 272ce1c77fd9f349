"""Runs a program plain and decorated, and says how the two differ."""

import contextlib
import dataclasses
import io
import itertools
import linecache
import re
import sys
import warnings

import numpy as np
from program_support import Box, Record, Unpadded, compile_program, draw_arguments, load

import branchwise as bw

CALLS = 5
LARGEST_EXACT = 2.0**22  # Whole numbers below this, and their products, are exact in any order.

# The refusals of docs/reference/differences.md that programs run into: a name, and a pattern for the message.
ALLOWED_REFUSALS = {
    "a stored container that is used after a recursive call": "still in use after a recursive call",
    "an except that could catch a run-time error": "this block could catch",
    "a cleanup that the graph cannot run": "cannot run the block's cleanup",
    "a question about a string made at run time": "this string is known only at run time",
    "a dict whose keys were replaced in a loop over it": "keys were replaced during a loop",
    "a write to a container that is reached by two roads": "reaches by two roads",
    "a write to an item of a list of run-time length": "may be an item of a list of run-time length",
    "a change of a container in a store that Python keeps": "from the same line changes afterwards",
    "a write to a joined container that may have two names": "may have another name too",
    "a list of run-time length that holds a named object": "holds an object that has another name",
    "a list of run-time length that holds such lists": "whose items hold lists of run-time length",
    "a list of run-time length that holds a shared one": "so does a sequence among its items",
    "a changed container that a recursion stores outside": "and then stored in an outside object",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    kind: str  # "same", "refused", "unsuitable", or what went wrong.
    detail: str = ""

    @property
    def failed(self):
        return self.kind not in ("same", "refused", "unsuitable")


class DifferenceError(Exception):
    """Its arguments are the kind of difference and the details."""


@dataclasses.dataclass
class Outcome:
    result: object
    error: Exception | None
    printed: str
    state: dict  # The arguments and the globals, after the call.


def check(source, absent="omit", smooth=False, *, may_not_end=False):
    """Compare several calls of the program's `main`, plain and decorated."""
    code = compile_program(source)
    try:
        with warnings.catch_warnings(action="ignore"):
            if may_not_end and not is_suitable(code, smooth, most_steps=700):
                return Verdict("unsuitable")
            verdict = _compare_calls(code, absent, smooth, bool(re.search(r"\b(for|while)\b", source)))
            if verdict.failed and not is_suitable(code, smooth):
                return Verdict("unsuitable")
        return verdict
    finally:
        del linecache.cache[code.co_filename]


def _compare_calls(code, absent, smooth, may_filter):
    plain, traced = load(code), load(code)
    decorated = bw.function(traced["main"], absent=absent)
    structures = set()
    for seed in range(CALLS):
        expected = _call(plain["main"], plain, draw_arguments(plain["main"], seed, smooth))
        actual = _call(decorated, traced, draw_arguments(plain["main"], seed, smooth))
        if isinstance(actual.error, bw.TraceError):
            return _judge_refusal(actual.error)
        try:
            _compare_outcomes(expected, actual, absent == "pad", smooth)
            if (
                absent == "pad"
                and actual.error is None
                and decorated.trace_count == 1
                and not _has_dicts(actual)
            ):
                structures.add((_structure(actual.result), _structure(expected.result)))
            if _varies(structures, may_filter):
                raise DifferenceError("padded structure varies", structures)
        except DifferenceError as difference:
            kind, detail = difference.args
            if smooth and kind == "result value" and _is_chaotic(code, seed):
                return Verdict("unsuitable")
            return Verdict(kind, f"call {seed}: {detail}")
    return Verdict("same")


def _call(function, module, arguments):
    result = error = None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    captured = {name: value for name, value in module.items() if name[1:].isdigit()}
    return Outcome(result, error, printed.getvalue(), {"arguments": arguments, **captured})


def _judge_refusal(error):
    message = str(error)
    for reason, pattern in ALLOWED_REFUSALS.items():
        if re.search(pattern, message) and "<program" in message:
            return Verdict("refused", reason)
    gist = re.sub(r"`[^`]*`|\S*<program \d+>\S*|\d+", "_", message.splitlines()[0])
    return Verdict(f"{type(error).__name__}: {gist[:110]}", message)


def _compare_outcomes(expected, actual, padded, smooth):
    if type(expected.error) is not type(actual.error) or str(expected.error) != str(actual.error):
        names = [type(outcome.error).__name__ for outcome in (expected, actual)]
        raise DifferenceError(f"raises {names[1]} for {names[0]}", f"{actual.error!r} for {expected.error!r}")
    if expected.printed != actual.printed:
        raise DifferenceError("prints", f"{actual.printed!r} for {expected.printed!r}")
    outside = _pair_up(expected.state, actual.state, "state", False, smooth)
    results = [] if expected.error else _pair_up(expected.result, actual.result, "result", padded, smooth)
    _compare_aliasing(outside + results, padded)
    # A later call would show it, if a result were memory that the graph goes on using.
    for _, *arrays in results:
        for array in arrays:
            if isinstance(array, np.ndarray):
                array += 1


def _pair_up(expected, actual, path, padded, smooth):
    """Check that the values are equal, and return (path, expected, actual) for each mutable part."""

    def differs(what):
        return DifferenceError(
            f"{re.match('[a-z]+', path)[0]} {what}", f"{path}: {actual!r} for {expected!r}"
        )

    if padded and expected is None and _is_padding(actual):
        return []
    if type(expected) is not type(actual):
        raise differs("type")
    pairs = (
        [(path, expected, actual)] if isinstance(expected, np.ndarray | list | dict | Box | Record) else []
    )
    if isinstance(expected, Box | Record):
        expected, actual = vars(expected), vars(actual)
    if isinstance(expected, dict):
        if padded:
            actual = {key: item for key, item in actual.items() if key in expected or not _is_padding(item)}
        if set(expected) != set(actual):
            raise differs("keys")
        if not padded and list(expected) != list(actual):
            raise differs("key order")
        for key in expected:
            pairs += _pair_up(expected[key], actual[key], f"{path}[{key!r}]", padded, smooth)
    elif isinstance(expected, tuple | list):
        padded = padded and not isinstance(expected, Unpadded)
        if padded:
            actual = _without_padding(expected, actual)
        if len(expected) != len(actual):
            raise differs("length")
        for index, items in enumerate(zip(expected, actual, strict=True)):
            pairs += _pair_up(*items, f"{path}[{index}]", padded, smooth)
    elif isinstance(expected, np.ndarray | np.generic | float):
        wanted, got = np.asarray(expected), np.asarray(actual)
        if wanted.shape != got.shape or wanted.dtype != got.dtype:
            raise differs("shape or dtype")
        tolerances = (1e-7, 1e-9) if smooth else (0, 0)  # Other programs round nothing, or as Python does.
        if wanted.tobytes() != got.tobytes() and not np.allclose(got, wanted, *tolerances, equal_nan=True):
            raise differs("value")
        if isinstance(actual, np.ndarray) and wanted.flags.writeable and not actual.flags.writeable:
            raise differs("is read-only")
    elif expected != actual:
        raise differs("value")
    return pairs


def _is_padding(value):
    if isinstance(value, Record):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return all(_is_padding(item) for item in value)
    return value is None or (isinstance(value, np.ndarray) and value.shape[:1] == (0,))


def _without_padding(expected, actual):
    """Drop the slots of `actual` that stand for items which `expected` does not have."""
    kept = []
    for item in actual:
        is_wanted = len(kept) < len(expected) and _is_padding(expected[len(kept)])
        if is_wanted or not _is_padding(item):
            kept.append(item)
    return kept


def _has_dicts(outcome):
    """Whether the result could hold a dict of the caller's, which comes back as it is."""
    return any(isinstance(value, dict) for value in (*outcome.state["arguments"], *outcome.state.values()))


def _structure(value):
    """What padding must keep the same in every call. Sequences built by a loop have their true length."""
    if isinstance(value, dict):
        return frozenset(value)
    if isinstance(value, tuple):
        return tuple(_structure(item) if isinstance(item, dict) else None for item in value)
    return None


def _is_chaotic(code, seed):
    """Whether the plain program differs from itself when its arguments change by rounding alone."""
    outcomes = []
    for scale in (1, 1 + 4e-16):
        plain = load(code)
        arguments = draw_arguments(plain["main"], seed, True)
        for value in arguments:
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                value *= scale
        outcomes.append(_call(plain["main"], plain, arguments))
    try:
        _compare_outcomes(*outcomes, False, True)
    except DifferenceError:
        return True
    return False


def _varies(structures, may_filter):
    """Whether a length or a dict's keys differ between calls. If a loop decides them, they are Python's."""
    pairs = [[each if isinstance(each, tuple) else (each,) for each in pair] for pair in structures]
    returned = [(actual, plain) for actual, plain in pairs if plain != (None,)]
    if len({len(actual) for actual, _ in pairs}) > 1:
        return not (may_filter and all(len(actual) == len(plain) for actual, plain in returned))
    for position, keys in enumerate(zip(*(actual for actual, _ in pairs), strict=True)):
        are_true = all(
            actual[position : position + 1] == plain[position : position + 1] for actual, plain in returned
        )
        if len(set(keys)) > 1 and not (may_filter and are_true):
            return True
    return False


def _compare_aliasing(pairs, padded):
    for (path, expected, actual), (other_path, other_expected, other_actual) in itertools.combinations(
        pairs, 2
    ):
        if isinstance(expected, np.ndarray) and isinstance(other_expected, np.ndarray):
            should, does = np.shares_memory(expected, other_expected), np.shares_memory(actual, other_actual)
        elif padded and other_path.startswith("result"):  # A padded container is a new one.
            continue
        elif path.startswith("result") and actual is not other_actual:  # A join may make two of one.
            continue
        else:
            should, does = expected is other_expected, actual is other_actual
        if should != does:
            roots = " and ".join(re.match("[a-z]+", each)[0] for each in (path, other_path))
            kind = f"{type(expected).__name__} alias {'lost' if should else 'invented'} between {roots}"
            raise DifferenceError(kind, f"{path} and {other_path}")


class _UnsuitableError(BaseException):
    pass


def _is_large(value):
    if isinstance(value, Box | Record):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return len(value) > 5000 or any(_is_large(item) for item in value)
    if isinstance(value, np.ndarray) and value.dtype.names:
        return any(_is_large(value[name]) for name in value.dtype.names)
    return isinstance(value, np.ndarray | np.number | int | float | complex) and np.any(
        np.abs(value) > LARGEST_EXACT
    )


def is_suitable(code, smooth=False, most_steps=20_000):
    """Whether the plain program ends soon, and keeps its numbers so small that rounding cannot matter."""
    try:
        module = load(code)
    except NameError:  # Shrinking has put a variable in the place of a global's first value.
        return False

    def watch(frame, event, argument):
        if frame.f_code.co_filename != code.co_filename:
            return None
        captured = {name: value for name, value in module.items() if len(name) == 2}
        variables = captured | dict(frame.f_locals)
        small = [value for name, value in variables.items() if name not in ("x0", "x1")]  # Large on purpose.
        if next(steps) > most_steps or _is_large(small):
            raise _UnsuitableError
        return watch

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        for seed in range(CALLS):
            steps = itertools.count()
            _call(module["main"], module, draw_arguments(module["main"], seed, smooth))
    except _UnsuitableError:
        return False
    finally:
        sys.settrace(previous)
    return True
