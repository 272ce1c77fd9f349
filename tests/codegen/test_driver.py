"""When programs are compiled, and what happens when that fails or is cut short."""

import gc
import os
import pathlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compilers import has_ended, use_compiler, wait_until
from tiers import needs_compiler

import branchwise as bw

pytestmark = pytest.mark.usefixtures("folder")


def triangle(n):
    total = 0
    for i in range(n):
        total += i % 7
    return total


def test_a_short_lived_function_starts_no_compiler(stuck_compiler):
    f = bw.function(triangle)
    assert [f(np.int64(10)) for _ in range(10)] == [24] * 10
    assert f.explain().endswith("on the VM, because it has not yet run long enough to repay compiling.")
    assert not stuck_compiler.exists()


@needs_compiler
def test_a_hot_function_changes_tier_under_eight_threads():
    f, n = bw.function(triangle), np.int64(70_000)

    def call_until_native():
        wait_until(lambda: f(n) != 210_000 or f.explain().endswith("Its graph runs on native code."))
        return f(n)

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(call_until_native) for _ in range(8)]
    assert [future.result() for future in futures] == [210_000] * 8


@needs_compiler
def test_native_code_takes_over_in_the_middle_of_a_run():
    graphs = []

    def f(x, n):
        total, y = 0.5, x * 2
        for i in range(n):
            y[i % 3] += total
            total = total * 0.5 + i
            if i == 4:
                bw.callback(lambda: np.bool_(graphs[0].compile()), bw.TensorSpec((), bool))
        return total, y

    decorated, args = bw.function(f), (np.arange(3.0), np.int64(11))
    graphs.append(decorated.trace(*args))
    np.testing.assert_equal(decorated(*args), f(*args))
    assert decorated.explain().endswith("native code.")


@needs_compiler
def test_no_text_of_the_users_reaches_the_compiler(monkeypatch, tmp_path):
    use_compiler(monkeypatch, tmp_path, f"cp program.c '{tmp_path}'; exec cc \"$@\"")

    def zebra_function(zebra_argument):
        assert zebra_argument.sum() > 0, "zebra message"
        return zebra_argument * 2

    assert bw.function(zebra_function).trace(np.ones(3)).compile()
    assert "zebra" not in (tmp_path / "program.c").read_text()


@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_is_unloaded_with_its_graph(folder):
    graph = bw.function(triangle).trace(np.int64(3))
    assert graph.compile()
    assert not list(folder.iterdir())
    assert str(folder) in pathlib.Path("/proc/self/maps").read_text()
    del graph
    gc.collect()
    assert str(folder) not in pathlib.Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("variables", "script", "reason"),
    [
        ({"BRANCHWISE_NATIVE": "0"}, None, "BRANCHWISE_NATIVE is 0"),
        ({"PATH": "/nonexistent", "BRANCHWISE_CC": ""}, None, "no C compiler"),
        ({"BRANCHWISE_CC": "no-such-compiler"}, None, "no-such-compiler, was not found"),
        (
            {},
            "echo warning; echo 'fatal error: disk on fire' >&2; exit 1",
            "failed: fatal error: disk on fire",
        ),
        ({}, "kill -KILL $$", "compiler failed"),
        ({}, "echo junk > program.so", "compiled code cannot be loaded"),
        ({"TMPDIR": "/nonexistent"}, "exit 0", "no folder can be made in /nonexistent"),
        ({"TMPDIR": os.devnull}, "exit 0", "no folder can be made"),
    ],
)
def test_without_native_code_the_vm_runs_and_says_why(monkeypatch, tmp_path, variables, script, reason):
    if script:
        use_compiler(monkeypatch, tmp_path, script)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    f = bw.function(triangle)
    assert f.trace(np.int64(10)).compile() is False
    assert f(np.int64(10)) == 24
    assert "Its graph runs on the VM, because" in f.explain()
    assert reason in f.explain()


def test_dropping_a_function_stops_its_compiler(stuck_compiler):
    functions = [bw.function(triangle), bw.function(triangle)]  # The second waits in the queue.
    for f in functions:
        while "being compiled" not in f.explain():
            assert f(np.int64(700_000)) == 2_100_000
    wait_until(stuck_compiler.exists)
    del f
    while functions:
        functions.pop()
        gc.collect()
    wait_until(lambda: has_ended(stuck_compiler))
