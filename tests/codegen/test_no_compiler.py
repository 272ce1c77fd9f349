"""A machine with no C compiler on its PATH. Each case needs a process of its own."""

import os
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import sys
{preamble}
import numpy as np
import branchwise as bw

def triangle(n):
    total = 0
    for i in range(n):
        total += i % 7
    return total

for f in (bw.function(triangle), bw.function(triangle)):
    while f(np.int64(700_000)) == 2_100_000 and ("not yet" in f.explain() or "being" in f.explain()):
        pass
    assert f(np.int64(7)) == 21
print(f.explain())
"""


def run(folder, preamble, **variables):
    (folder / "script.py").write_text(SCRIPT.format(preamble=preamble))
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("BRANCHWISE_CC", "BRANCHWISE_NATIVE")
    }
    environment = {**inherited, "PATH": "/nonexistent", "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-W", "error", folder / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_hot_graphs_say_once_that_they_lack_a_compiler(tmp_path):
    done = run(tmp_path, "sys.modules['ziglang'] = None")
    (notice,) = done.stderr.splitlines()
    assert "no C compiler" in notice
    assert "pip install ziglang" in notice


def test_nothing_is_said_if_no_compiler_is_wanted(tmp_path):
    assert run(tmp_path, "", BRANCHWISE_NATIVE="0").stderr == ""


@pytest.mark.skipif(shutil.which("cc") is None, reason="cc stands in for Zig")
def test_the_compiler_of_the_extra_is_found(tmp_path):
    package = tmp_path / "ziglang"
    package.mkdir()
    (package / "__init__.py").touch()
    script = f"[ $1$2 = cc-mcpu=baseline ] && shift 2 && PATH='{os.environ['PATH']}' exec cc \"$@\""
    (package / "zig").write_text(f"#!/bin/sh\n{script}\n")
    (package / "zig").chmod(0o755)
    done = run(tmp_path, "")
    assert "runs on native code" in done.stdout
    assert done.stderr == ""
