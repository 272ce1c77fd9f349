"""When programs are compiled, and what happens when that fails or is cut short."""

import gc
import os
import pathlib
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiers import needs_compiler

import branchwise as bw


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The temporary folder, which must end up empty."""
    path = tmp_path / "a folder with $pecial 'names'"
    path.mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.delenv("BRANCHWISE_NATIVE", raising=False)
    yield path
    gc.collect()
    wait_until(lambda: not list(path.glob("branchwise-*")))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def triangle(n):
    total = 0
    for i in range(n):
        total += i % 7
    return total


def use_compiler(monkeypatch, tmp_path, script):
    path = tmp_path / "compiler"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("BRANCHWISE_CC", str(path))


@pytest.fixture
def stuck_compiler(monkeypatch, tmp_path):
    """A compiler whose first run never ends. Gives the file to which it writes its process id."""
    note = tmp_path / "pid"
    hang = f"echo $$ > '{note}.new'; mv '{note}.new' '{note}'; exec sleep 600"
    use_compiler(monkeypatch, tmp_path, f"[ -e '{note}' ] && exec cc \"$@\"; {hang}")
    return note


def has_ended(note):
    pid = int(note.read_text())
    try:
        os.kill(pid, 0)
        # An orphan may stay a zombie where nothing reaps it.
        return sys.platform == "linux" and ") Z " in pathlib.Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


def run_script(tmp_path, body):
    prologue = """
        import os, signal, sys, threading, time
        import numpy as np
        import branchwise as bw

        @bw.function
        def count(n):
            total = 0
            while total != n:
                total += 1
            return total

        def start_compiling(note):
            while not os.path.exists(note):
                count(np.int64(1_000_000))
    """
    path = tmp_path / "script.py"
    path.write_text(textwrap.dedent(prologue) + textwrap.dedent(body))
    return subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=100)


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


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("os._exit(3)", 3), ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL)],
)
def test_exit_during_a_compile_leaves_nothing(tmp_path, folder, stuck_compiler, ending, status):
    done = run_script(tmp_path, f"start_compiling({str(stuck_compiler)!r})\n{ending}")
    assert (done.returncode, done.stderr) == (status, "")
    assert status != 0 or not list(folder.iterdir())
    wait_until(lambda: has_ended(stuck_compiler))


@needs_compiler
def test_a_child_forked_during_a_compile_compiles_for_itself(tmp_path, stuck_compiler):
    done = run_script(
        tmp_path,
        f"""
        start_compiling({str(stuck_compiler)!r})
        child = os.fork()
        if child == 0:
            print(count(np.int64(5)), count.trace(np.int64(5)).compile(), count(np.int64(6)))
            sys.exit()
        print(os.waitpid(child, 0)[1], len(os.listdir(os.environ["TMPDIR"])), count.explain().split()[-1])
        """,
    )
    assert done.stdout.splitlines() == ["5 True 6", "0 1 compiled."], done.stderr


@pytest.mark.parametrize(
    "activity",
    [
        "os.environ['BRANCHWISE_NATIVE'] = '0'; count(np.int64(1)); interrupt_soon(); count(np.int64(-1))",
        "interrupt_soon(); count.trace(np.int64(1)).compile()",
        pytest.param(
            "del os.environ['BRANCHWISE_CC']; assert count.trace(np.int64(1)).compile(); "
            "interrupt_soon(); count(np.int64(-1))",
            marks=needs_compiler,
        ),
    ],
    ids=["vm", "waiting", "native"],
)
def test_ctrl_c(tmp_path, stuck_compiler, activity):
    done = run_script(
        tmp_path,
        f"""
        def interrupt_soon():
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {activity}
        except KeyboardInterrupt:
            print(count(np.int64(3)))
        """,
    )
    assert (done.stdout, done.stderr) == ("3\n", "")
