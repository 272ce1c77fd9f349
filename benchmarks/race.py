"""Time branchwise beside its peers, print the tables and draw the chart.

Every (engine, workload) pair runs in a process of its own, so thread pools never compete, and its result
is checked against NumPy's. Engines that are not installed are left out.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import pathlib
import platform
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


def measure(engine, name, scale):
    f, args = workloads.ALL[name](scale)
    run = engines.ALL[engine](name, f, args)
    start = time.perf_counter()
    got = run()
    first = time.perf_counter() - start

    deadline, calls = time.perf_counter() + WARM_UP_SECONDS, 0
    while time.perf_counter() < deadline:
        run()
        calls += 1
    batch, samples = max(1, calls // 30), []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(batch):
            run()
        samples.append((time.perf_counter() - start) / batch)
    peak = peak_bytes()

    want = f(*args)
    for result in (got, run()):
        for g, w in zip(result, want, strict=True) if isinstance(want, tuple) else [(result, want)]:
            np.testing.assert_allclose(np.asarray(g), w, rtol=2e-3, atol=2e-5 if name == "softmax" else 2e-3)
    return {"steady": statistics.median(samples), "first": first, "peak": peak}


def in_subprocess(engine, name, scale):
    if name not in engines.OFFERED[engine]:
        return None
    # These two would hold NumPy's OpenBLAS to an older kernel.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    command = [
        sys.executable,
        __file__,
        "--child",
        "--engines",
        engine,
        "--only",
        name,
        "--scale",
        str(scale),
    ]
    with tempfile.TemporaryDirectory() as cold_cache:
        environment["TORCHINDUCTOR_CACHE_DIR"] = cold_cache
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        print(f"{engine} failed on {name}: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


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
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.engines, options.only, options.scale)))
        return

    names, wanted = options.only.split(","), options.engines.split(",")
    for unknown in (set(names) - set(workloads.ALL)) | (set(wanted) - set(engines.ALL)):
        parser.error(f"{unknown!r} is no workload or engine")
    present = [engine for engine in wanted if importlib.util.find_spec(MODULES.get(engine, engine))]
    table = {}
    for name in names:
        print(f"timing {name}", file=sys.stderr, flush=True)
        table[name] = {
            engine: row for engine in present if (row := in_subprocess(engine, name, options.scale))
        }
        if options.json:
            pathlib.Path(options.json).write_text(json.dumps(table))
    caption = setting(present)
    print(report.tables(table), caption, sep="\n\n")
    if importlib.util.find_spec("matplotlib"):
        report.draw(table, caption, options.chart)


if __name__ == "__main__":
    main()
