"""Runs one function on both tiers, and holds them to the same bits."""

import copy
import dataclasses
import os
import shutil
import traceback
from unittest import mock

import numpy as np
import pytest

import branchwise as bw

needs_compiler = pytest.mark.skipif(
    not any(map(shutil.which, ["cc", "gcc", "clang"])), reason="there is no C compiler"
)


def tier(setting):
    """Graphs that are traced in this context stay on the VM ("0"), or are compiled at once ("always")."""
    return mock.patch.dict(os.environ, BRANCHWISE_NATIVE=setting)


def bits(value):
    """A form of any result that is equal only if every bit is, NaNs' aside."""
    if isinstance(value, (np.ndarray, np.generic, float, complex)):
        array = np.array(value)
        for part in {"f": [array], "c": [array.real, array.imag]}.get(array.dtype.kind, []):
            part[np.isnan(part)] = np.nan
        return type(value), array.dtype, array.shape, array.tobytes()
    if isinstance(value, (tuple, list)):
        return [bits(item) for item in value]
    if isinstance(value, dict):
        return [(key, bits(item)) for key, item in value.items()]
    if dataclasses.is_dataclass(value):
        return bits(vars(value))
    return value if isinstance(value, (int, str)) else type(value).__name__


def outcome(function, args):
    """The result or the error with its line, and the arguments afterwards."""
    try:
        return bits([function(*args), args])
    except Exception as error:
        if isinstance(error, bw.TraceError) and not isinstance(error, bw.IntegerLimitError):
            raise
        line = traceback.extract_tb(error.__traceback__)[-1].lineno
        return bits([type(error).__name__, str(error), line, args])


def run_on(setting, function, calls, *, copies=True):
    """Return the outcome of each call. A callable among the calls changes captured state in between."""
    decorated, outcomes = bw.function(function, absent="omit"), []
    with tier(setting):
        for call in calls:
            if callable(call):
                call()
            else:
                outcomes.append(outcome(decorated, copy.deepcopy(call) if copies else call))
    assert ("on the VM" if setting == "always" else "on native code") not in decorated.explain()
    return outcomes


def assert_tiers_agree(function, calls, *, copies=True):
    """Copying the arguments would lose their layouts, so functions that change none can do without."""
    native = run_on("always", function, calls, copies=copies)
    interpreted = run_on("0", function, calls, copies=copies)
    for call, got, want in zip(calls, native, interpreted, strict=True):
        assert got == want, call
    assert any(len(outcome) == 2 for outcome in native), f"every call failed: {native[0][:3]}"
    return native
