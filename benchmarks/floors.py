"""Show how near branchwise comes to what the hardware allows, and how large a lead that leaves room for.

A workload's floor is the time that all cores need for its multiply-adds alone, or for reading its matrices
alone, whichever is longer. The loops of floors.c take turns with the engines, as in race.py.
"""

import argparse
import concurrent.futures
import contextlib
import ctypes
import os
import pathlib
import statistics
import subprocess
import tempfile
import time

import numpy as np
import race
import report
import workloads

CORES = os.cpu_count()
PAGE = 4096
# Short loops are repeated for about this much work, so that starting the threads does not count.
FEWEST_MULTIPLY_ADDS, FEWEST_BYTES = 10**10, 2 * 10**9


class CountedMatrix:
    def __init__(self, matrix):
        self.matrix, self.products = matrix, 0

    def __matmul__(self, vector):
        self.products += 1
        return self.matrix @ vector


def cg_needs(f, args):
    """Each product reads one triangle. A float64 multiply-add is worth two of float32."""
    counted = CountedMatrix(args[0])
    f(counted, args[1])
    return 2 * args[0].size * counted.products, args[0].nbytes // 2, counted.products


def encoder_needs(f, args):
    """Each token meets every weight, and in each layer meets every other token twice."""
    layers = [sum(w.size for w in layer) for layer in workloads.encoder_weights()]
    tokens, weights = len(args[0]), sum(layers)
    return tokens * (weights + len(layers) * 2 * tokens * workloads.WIDTH), 4 * weights, 1


# Each gives the multiply-adds of a call, the bytes that it reads, and how many times it reads them.
NEEDS = {"cg": cg_needs, "bert16": encoder_needs, "bert128": encoder_needs}
PEERS = {"cg": ["numba", "jax"], "bert16": ["onnxruntime", "jax"], "bert128": ["onnxruntime", "jax"]}


def build_loops(folder):
    source, library = pathlib.Path(__file__).with_suffix(".c"), pathlib.Path(folder, "floors.so")
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    loops = ctypes.CDLL(library)
    loops.multiply_add.argtypes = [ctypes.c_int64, ctypes.c_float]
    loops.read_memory.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 3]
    return loops


def on_all_cores(work):
    """Return the time that the cores would need if the faster took work from the slower."""

    def rate(core):
        start = time.perf_counter()
        work(core)
        return 1 / (time.perf_counter() - start)

    with concurrent.futures.ThreadPoolExecutor(CORES) as pool:
        return CORES / sum(pool.map(rate, range(CORES)))


def time_multiply_adds(loops, count):
    done = max(count, FEWEST_MULTIPLY_ADDS)
    return on_all_cores(lambda core: loops.multiply_add(done // CORES, 0.5)) * count / done


def time_reading(loops, memory):
    share, times = memory.size // CORES // PAGE * PAGE - PAGE, 1 + FEWEST_BYTES // memory.size
    start = memory.ctypes.data + -memory.ctypes.data % PAGE

    def seconds(ahead):
        return on_all_cores(lambda core: loops.read_memory(start + core * share, share, times, ahead))

    return min(seconds(0), seconds(PAGE)) / times * memory.size / (CORES * share)


def measure(loops, name, scale):
    """Return the median times of the two bare loops and of the engines."""
    multiply_adds, size, readings = NEEDS[name](*workloads.ALL[name](scale))
    memory, turns = np.ones(size, np.uint8), []
    with contextlib.ExitStack() as cleanup:
        engines = race.installed(["branchwise", *PEERS[name]])
        field = {engine: race.Contestant(engine, name, scale, cleanup) for engine in engines}
        for _ in range(race.TURNS):
            turn = {engine: one.ask("time") for engine, one in field.items()}
            turn["multiply-adds"] = time_multiply_adds(loops, multiply_adds)
            turn["reading"] = time_reading(loops, memory) * readings
            turns.append(turn)
    return {what: statistics.median(turn[what] for turn in turns) for what in turn if turn[what] is not None}


def cells(times):
    bare, ours = [times.pop("multiply-adds"), times.pop("reading")], times.pop("branchwise")
    own = [*map(report.duration, [*bare, ours]), f"{max(bare) / ours:.0%}"]
    if not times:
        return [*own, "", ""]
    peer = min(times, key=times.get)
    return [*own, f"{times[peer] / ours:.2f} ({peer})", f"{times[peer] / max(bare):.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(NEEDS), help="workloads, with commas between")
    parser.add_argument("--scale", type=float, default=1.0, help="factor on every workload's size")
    options = parser.parse_args()
    for unknown in set(options.only.split(",")) - set(NEEDS):
        parser.error(f"{unknown!r} is none of {', '.join(NEEDS)}")
    print(
        "| Workload | Scale | Multiply-adds alone | Reading alone | Ours | Floor ÷ ours "
        "| Best peer ÷ ours | Best peer ÷ floor |"
    )
    print("| ---" + " | ---:" * 7 + " |")
    with tempfile.TemporaryDirectory() as folder:
        loops = build_loops(folder)
        for name in options.only.split(","):
            row = [f"`{name}`", f"{options.scale:g}", *cells(measure(loops, name, options.scale))]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
