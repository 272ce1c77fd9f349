"""Time branchwise beside its peers, print the tables and draw the chart.

Every (engine, workload) pair runs in a process of its own, and its result is checked against NumPy's. The
engines take turns, so a machine whose speed drifts treats them alike, and all but one are suspended, so
thread pools never compete. Engines that are not installed are left out.
"""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import pathlib
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import time

import engines
import numpy as np
import report
import workloads
from memory import peak_bytes

MODULES = {"inductor": "torch", "vm": "branchwise"}
WARM_UP_SECONDS = 1.5
TURNS, TURN_SECONDS = 9, 0.1


def seconds_per_call(run, calls):
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def serve(engine, name, scale):
    """Be one contestant: answer with the first call's time, then once for each request that comes in."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some libraries print.
    f, args = workloads.ALL[name](scale)
    run = engines.ALL[engine](name, f, args)
    start = time.perf_counter()
    got = run()
    first = time.perf_counter() - start

    start, calls = time.perf_counter(), 0
    while time.perf_counter() < start + WARM_UP_SECONDS:
        run()
        calls += 1
    calls_in_turn = int(calls * TURN_SECONDS / (time.perf_counter() - start))
    print(first, file=answers)
    while input() == "time":
        if calls_in_turn > 0:  # Refill the caches, and wake the threads.
            seconds_per_call(run, 1 + calls_in_turn // 4)
        print(seconds_per_call(run, max(1, calls_in_turn)), file=answers)

    peak = peak_bytes()
    want = f(*args)
    for result in (got, run()):
        for g, w in zip(result, want, strict=True) if isinstance(want, tuple) else [(result, want)]:
            np.testing.assert_allclose(np.asarray(g), w, rtol=2e-3, atol=2e-5 if name == "softmax" else 2e-3)
    print(peak, file=answers)


class Contestant:
    """A process that runs `serve`, and is suspended except while it answers."""

    def __init__(self, engine, name, scale, cleanup):
        self.label, self.failed = f"{engine} on {name}", False
        folder = pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.log = folder / "log"
        # These two would hold NumPy's OpenBLAS to an older kernel.
        environment = {
            k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        }
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "cold_cache")
        environment["BRANCHWISE_CACHE_DIR"] = str(folder)
        command = [sys.executable, __file__, f"--serve={engine}", f"--only={name}", f"--scale={scale}"]
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = cleanup.enter_context(
                subprocess.Popen(command, text=True, env=environment, **pipes)
            )
        cleanup.callback(self.process.kill)
        self.first = self.answer()

    def answer(self):
        line = self.process.stdout.readline()
        if not line:
            self.failed = True
            print(f"{self.label} failed: {self.log.read_text().strip()[-300:]}", file=sys.stderr)
            return None
        self.process.send_signal(signal.SIGSTOP)
        return float(line)

    def ask(self, request):
        if self.failed:
            return None
        self.process.send_signal(signal.SIGCONT)
        print(request, file=self.process.stdin, flush=True)
        return self.answer()


def installed(wanted):
    return [engine for engine in wanted if importlib.util.find_spec(MODULES.get(engine, engine))]


def race(present, name, scale):
    """Return the figures of each engine that has a version of the workload, and gets it right."""
    with contextlib.ExitStack() as cleanup:
        field = {e: Contestant(e, name, scale, cleanup) for e in present if name in engines.OFFERED[e]}
        turns = [{engine: one.ask("time") for engine, one in field.items()} for _ in range(TURNS)]
        rows = {}
        for engine, one in field.items():
            peak = one.ask("check")
            if not one.failed:
                warm = statistics.median(turn[engine] for turn in turns)
                rows[engine] = {"warm": warm, "first": one.first, "peak": peak}
        return rows


def setting(present):
    """Describe the hardware and the versions."""
    cpuinfo = pathlib.Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    distributions = importlib.metadata.packages_distributions()
    modules = dict.fromkeys([*(MODULES.get(engine, engine) for engine in present), "transformers"])
    versions = [
        f"{m} {importlib.metadata.version(distributions[m][0])}" for m in modules if m in distributions
    ]
    hardware = f"{next(models, platform.machine())}, {os.cpu_count()} cores"
    return f"{hardware}; Python {platform.python_version()}, {', '.join(versions)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(workloads.ALL), help="workloads, with commas between")
    parser.add_argument("--engines", default=",".join(engines.ALL), help="engines, with commas between")
    parser.add_argument("--scale", type=float, default=1.0, help="factor on every workload's size")
    parser.add_argument("--chart", default="race.svg", help="where to draw, if matplotlib is installed")
    parser.add_argument("--json", help="also write the figures to this file")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, options.only, options.scale)
        return

    names, wanted = options.only.split(","), options.engines.split(",")
    for unknown in (set(names) - set(workloads.ALL)) | (set(wanted) - set(engines.ALL)):
        parser.error(f"{unknown!r} is no workload or engine")
    present = installed(wanted)
    table = {}
    for name in names:
        print(f"timing {name}", file=sys.stderr, flush=True)
        table[name] = race(present, name, options.scale)
        if options.json:
            pathlib.Path(options.json).write_text(json.dumps(table))
    caption = setting(present)
    print(report.tables(table), caption, sep="\n\n")
    if importlib.util.find_spec("matplotlib"):
        report.draw(table, caption, options.chart)


if __name__ == "__main__":
    main()
