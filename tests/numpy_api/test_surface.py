"""Every supported function against NumPy. BRANCHWISE_FUZZ_SCALE multiplies the draws."""

import functools
import importlib
import pathlib
import re

import harness
import numpy as np
import pytest

from branchwise import numpy_api

for path in sorted(pathlib.Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module(path.stem)


@pytest.mark.parametrize("name", harness.CASES)
def test_matches_numpy(name):
    case = harness.CASES[name]
    if np.lib.NumpyVersion(np.__version__) < case.since:
        pytest.skip(f"NumPy changed these rules in {case.since}")
    harness.check(case)


def resolve(dotted):
    return functools.reduce(lambda owner, name: getattr(owner, name, None), dotted.split(".")[1:], np)


def test_every_supported_function_has_a_case():
    text = "\n".join("\n".join(lines) for case in harness.CASES.values() for *_, lines in case.sources(40))
    functions = [resolve(dotted) for dotted in set(re.findall(r"\bnp(?:\.\w+)+", text))]
    called = {function for function in functions if callable(function)}
    attributes = set(re.findall(r"(?:\ba\d+|[)\]])\.(\w+)", text))

    def is_covered(name):
        owner, _, attribute = name.rpartition(".")
        return attribute in attributes if owner == "numpy.ndarray" else resolve(name) in called

    assert [name for name in numpy_api.supported() if not is_covered(name)] == [], (
        "add a `@case` that calls it to one of tests/numpy_api/cases_*.py"
    )
