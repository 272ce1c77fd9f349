"""A forked child can use everything, whatever the parent's threads were doing."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np
from compilers import count, start_compiling
from isolation import in_child, linux_only, passes_alone, run_script, unsanitized
from tiers import needs_compiler

import branchwise as bw

A = np.random.default_rng(0).integers(-3, 4, (200, 200)) + 700 * np.eye(200)


def mixed(a):
    return np.linalg.solve(a, np.sort(a @ a))


shared = bw.function(mixed)


def use_everything():
    assert gc.isenabled()
    np.testing.assert_allclose(shared(A), EXPECTED, atol=1e-9)
    assert bw.function(lambda x: x - 1)(np.int64(3)) == 2


EXPECTED = mixed(A)

# gcc 12's AddressSanitizer leaves its heap locked in the child, if another thread was using it.
forks_beside_malloc = unsanitized


def fork_among_busy_threads():
    bw.set_num_threads(3)
    use_everything()

    def keep_running():
        while True:
            shared(A)

    for _ in range(2):
        threading.Thread(target=keep_running, daemon=True).start()

    def in_the_child():
        use_everything()
        assert len(os.listdir("/proc/self/task")) >= 3  # noqa: PTH208

    assert [in_child(in_the_child) for _ in range(10)] == [0] * 10
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_allclose(pool.map(shared, [A, A]), [EXPECTED] * 2, atol=1e-9)


@linux_only
@forks_beside_malloc
def test_fork_while_the_pool_runs():
    passes_alone(fork_among_busy_threads, BRANCHWISE_NATIVE="0", OPENBLAS_NUM_THREADS="1")


@forks_beside_malloc
def test_fork_while_another_thread_traces():
    tracing, limit = threading.Event(), sys.getrecursionlimit()

    def slow(x):
        tracing.set()
        time.sleep(0.1)
        return x

    def in_the_child():
        use_everything()
        assert sys.getrecursionlimit() == limit

    thread = threading.Thread(target=bw.function(slow), args=(np.ones(2),))
    thread.start()
    tracing.wait()
    assert in_child(in_the_child) == 0
    thread.join()


@forks_beside_malloc
def test_fork_while_a_trace_logs():
    """`logging` has a lock that a fork takes too, and must not take before ours."""
    script = """
import os, signal, threading, time
import numpy as np
from branchwise import function
import logging

tracing = threading.Event()

class Late(logging.Filter):
    def filter(self, record):
        tracing.set()
        time.sleep(0.2)
        logging.getLogger("new")

log = logging.getLogger("old")
log.addFilter(Late())

def f(x):
    log.warning("tracing")
    return x

signal.alarm(60)
threading.Thread(target=function(f), args=(np.ones(2),)).start()
tracing.wait()
os.fork()
os._exit(0)
"""
    assert run_script(script).returncode == 0


def test_fork_while_another_thread_makes_a_gradient():
    inspected, forked = threading.Event(), threading.Event()

    class SlowToInspect:
        @property
        def __signature__(self):
            inspected.set()
            forked.wait()

        def __call__(self, x):
            return x

    def in_the_child():
        assert bw.grad(lambda x: x * x)(np.float64(3)) == 6

    thread = threading.Thread(target=bw.grad, args=(SlowToInspect(),))
    thread.start()
    assert inspected.wait(60)
    exit_code = in_child(in_the_child)
    forked.set()
    thread.join()
    assert exit_code == 0


def fork_during_a_compile(note):
    start_compiling(note)

    def in_the_child():
        assert (count(np.int64(5)), count.trace(np.int64(5)).compile(), count(np.int64(6))) == (5, True, 6)

    assert in_child(in_the_child) == 0
    assert len(os.listdir(os.environ["TMPDIR"])) == 1  # noqa: PTH208
    assert count.explain().endswith("being compiled.")


@needs_compiler
def test_a_child_forked_during_a_compile_compiles_for_itself(folder, stuck_compiler):
    passes_alone(fork_during_a_compile, str(stuck_compiler))


def fork_in_the_middle_of_an_op():
    bw.set_num_threads(3)
    x, children = np.linspace(0, 1, 20_000), []
    graph = bw.function(lambda x: np.exp(x[:, None] - x).sum()).trace(x)
    signal.signal(signal.SIGPROF, lambda *_: children.append(os.fork()))
    signal.setitimer(signal.ITIMER_PROF, 0.01)
    np.testing.assert_allclose(graph(x), np.exp(x).sum() * np.exp(-x).sum())
    assert children == [0] or os.waitpid(children[0], 0)[1] == 0


def test_a_signal_handler_may_fork():
    passes_alone(fork_in_the_middle_of_an_op)
