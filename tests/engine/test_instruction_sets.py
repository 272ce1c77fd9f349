"""Runs the kernels' tests again on each instruction set below the one in use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from branchwise import _engine

LOWER = {"avx512": ["avx2", "baseline"], "avx2": ["baseline"]}.get(_engine.instruction_set(), [])
KERNEL_TESTS = ["test_elementwise.py", "test_reductions.py", "test_accuracy.py"]


def python(isa, *arguments):
    environment = {**os.environ, "BRANCHWISE_ISA": isa}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def chosen_for(isa):
    return python(isa, "-c", "from branchwise import _engine; print(_engine.instruction_set())")


@pytest.mark.parametrize("isa", LOWER)
def test_kernels_on_a_lower_instruction_set(isa):
    assert chosen_for(isa) == isa
    files = [str(Path(__file__).with_name(name)) for name in KERNEL_TESTS]
    python(isa, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files)


def test_a_name_that_is_not_lower_gives_the_best():
    assert chosen_for("avx512") == chosen_for("unknown") == chosen_for("")
