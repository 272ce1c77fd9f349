"""The thread pool, through the ops that run on it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import Graph, run_op

import branchwise as bw
from branchwise import _engine

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and CPU affinity")

PRELUDE = """
import os, time
import numpy as np
from graphs import run_op
from branchwise import _engine

def threads():
    return set(os.listdir("/proc/self/task"))

def multiply():
    x = np.ones((200, 200))
    return bool((run_op("matmul", [x, x]) == 200).all())
"""


def run_script(script, **settings):
    """Run in a new process, in which NumPy starts no threads, and return the words that it prints."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    env = {**inherited, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", **settings}
    env["BRANCHWISE_NATIVE"] = "0"  # A slow run would start the compiler's thread.
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def sample(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((100, 300), (300, 250)),
        ((700, 50), (50, 30)),
        ((21, 5000), (5000, 37)),
        ((600,), (600, 701)),
        ((701, 600), (600,)),
        ((500_000,), (500_000,)),
        ((12, 40, 64), (12, 64, 40)),
        ((3, 130, 64), (3, 64, 130)),
        ((1030, 1024), (1024, 1027)),
    ],
)
def test_bits_do_not_depend_on_the_thread_count(a_shape, b_shape, set_threads):
    a, b = sample(a_shape, 0), sample(b_shape, 1)
    set_threads(1)
    expected = run_op("matmul", [a, b])
    for count in [2, 3, 7]:
        set_threads(count)
        assert _engine.get_num_threads() == count
        np.testing.assert_array_equal(run_op("matmul", [a, b]), expected)


def test_concurrent_and_nested_callers(set_threads):
    set_threads(3)
    a, b = sample((16, 64, 128), 0), sample((16, 128, 96), 1)
    graph = Graph(lambda builder, *inputs: builder.emit("matmul", inputs), [a, b])
    expected = graph(a, b)
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda _: np.array_equal(graph(a, b), expected), range(200)))


WEIGHT = bw.Variable(sample((256, 320), 1) / 16)
BRIEF_JOBS = {  # with the rows that make each one brief, yet long enough to share
    "fused loop": (160, lambda x: x * 1.001),
    "tiles": (64, lambda x: np.sin(x @ x.T @ x)),
    "deep product": (160, lambda x: x + (x.reshape(-1, 16).T @ x.reshape(-1, 16))[0, 1] / 1000),
    "packed weight": (32, lambda x: np.sin(x @ WEIGHT)[:, :256]),
    "integers": (16, lambda x: x + np.sin((x * 99).astype(int) @ (x * 99).astype(int).T)[:, :1].astype("f")),
}


@pytest.mark.parametrize("name", BRIEF_JOBS)
def test_bits_do_not_depend_on_the_threads_of_brief_jobs(name, set_threads):
    rows, job = BRIEF_JOBS[name]

    @bw.function
    def drift(x, steps):
        sums = np.zeros(steps, np.float32)
        for step in range(steps):
            x = np.tanh(job(x))
            sums[step] = (x * x).sum()
        return np.append(x, sums)

    x, steps = sample((rows, 256), 0), np.int64(20)
    set_threads(1)
    expected = drift(x, steps)
    set_threads(3)
    np.testing.assert_array_equal(drift(x, steps), expected)
    with ThreadPoolExecutor(2) as callers:
        assert all(callers.map(lambda _: np.array_equal(drift(x, steps), expected), range(2)))


@linux_only
def test_default_follows_affinity_and_omp_num_threads():
    report = "print(_engine.get_num_threads())"
    cpus = [str(min(len(os.sched_getaffinity(0)), _engine.cpu_quota(b""), 256))]
    assert run_script(report, OMP_NUM_THREADS="nonsense") == cpus
    assert run_script(report, OMP_NUM_THREADS="1") == ["1"]
    assert run_script(f"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {report}") == ["1"]


@linux_only
def test_workers_start_late_then_sleep_and_openblas_starts_none():
    script = """
def loaded():
    return "branchwise/_libs" in open("/proc/self/maps").read()

def is_asleep(thread):
    return open(f"/proc/self/task/{thread}/stat").read().rpartition(")")[2].split()[0] == "S"

del os.environ["OPENBLAS_NUM_THREADS"]
before, cpus = threads(), os.sched_getaffinity(0)
_engine.set_num_threads(3)
print(len(before), loaded())
run_op("det", [np.eye(3)])
print(len(threads()), loaded(), os.sched_getaffinity(0) == cpus)
print(multiply(), len(threads()))
while not all(map(is_asleep, threads() - before)):
    time.sleep(0.01)
"""
    assert run_script(script) == ["1", "False", "1", "True", "True", "True", "3"]


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "1000 0"}, None),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "20000 100000", "a/cpu.max": "300000 100000"}, 1),
        ("0::/a", {"b/cpu.max": "100000 100000"}, None),
        ("3:cpu,cpuacct:/of/host", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "50000"}, 4),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("3:cpuset:/a", {"cpu/a/cpu.cfs_quota_us": "100000", "cpu/a/cpu.cfs_period_us": "100000"}, None),
        ("nonsense", {}, None),
    ],
)
def test_a_containers_cpu_quota_is_read(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _engine.cpu_quota(bytes(tmp_path)) == (expected or sys.maxsize)
