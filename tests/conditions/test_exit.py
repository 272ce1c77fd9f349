"""However a process ends, it leaves no files, no compiler and no crash."""

import os
import signal
import threading

import numpy as np
import pytest
from compilers import count, has_ended, start_compiling, wait_until
from isolation import passes_alone, run_alone

import branchwise as bw

ENDINGS = {
    0: lambda: None,
    3: lambda: os._exit(3),
    -signal.SIGTERM: lambda: os.kill(os.getpid(), signal.SIGTERM),
    -signal.SIGKILL: lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def end_during_a_compile(note, status):
    start_compiling(note)
    ENDINGS[status]()


@pytest.mark.parametrize("status", ENDINGS)
def test_exit_during_a_compile_leaves_nothing(folder, stuck_compiler, status):
    done = run_alone(end_during_a_compile, str(stuck_compiler), status)
    assert (done.returncode, done.stderr) == (status, "")
    assert status != 0 or not list(folder.iterdir())
    wait_until(lambda: has_ended(stuck_compiler))


def end_among_daemons():
    bw.set_num_threads(3)
    square, x = np.ones((1100, 1100), np.float32), np.linspace(0, 1, 10**6)
    works = [
        lambda: count(np.int64(-1)),
        lambda: bw.function(lambda x: np.exp(x[:, None] - x).sum())(x),
        lambda: bw.function(lambda a: a @ a)(square),
        lambda: bw.function(lambda x: bw.callback(np.sort, bw.TensorSpec((9,), float), x))(x[:9]),
    ]

    def repeat(work):
        while True:
            work()

    for work in works:
        threading.Thread(target=repeat, args=(work,), daemon=True).start()
    works[2]()


def test_exit_while_daemon_threads_trace_run_and_compile(folder):
    passes_alone(end_among_daemons)
    assert not list(folder.iterdir())
