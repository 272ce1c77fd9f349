"""Loads forged files, and runs the graphs that load. safety.md says how to run it under the sanitizers.

A forgery depends on its number and on the original files alone, so `--first N --count 1` repeats one.
"""

import argparse
import contextlib
import copy
import io
import json
import mmap
import os
import pathlib
import random
import signal
import sys
import traceback
import warnings

import numpy as np

import branchwise as bw
from branchwise.saving import container

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
import forging
import originals

OUTCOMES = ["tried", "loaded", "ran to the end", "compiled", "too long or too large"]
PATIENCE_SECONDS = 0.03  # Of CPU time, for a graph that may loop for ever.
BATCH = 2000


class Overdue(BaseException):
    pass


@contextlib.contextmanager
def patience(seconds):
    def interrupt(*_):
        raise Overdue

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def argument_for(rng, pattern, size):
    kind = pattern[0]
    if kind in ("feed", "array", "variable"):
        sizes = [n if 0 <= n < 1000 else rng.choice([size, size, size, 1, 0]) for n in pattern[-1]]
        made = forging.array(rng, pattern[-2], sizes)
        if kind == "variable":
            return bw.Variable(made)
        return rng.choice(
            [made, made, made.T.copy().T, np.flip(made), made.astype(made.dtype.newbyteorder())]
        )
    if kind == "number":
        return pattern[2](forging.integer(rng))
    if kind == "keep":
        return argument_for(rng, pattern[2], size)
    if kind in ("sequence", "dict"):
        items = [argument_for(rng, item, size) for item in pattern[-1]]
        return pattern[1](items) if kind == "sequence" else dict(zip(pattern[2], items, strict=False))
    return pattern[1] if kind == "static" else None


def run(rng, graph):
    """Return whether the graph gave a result. It may raise anything but a sign of the engine's confusion."""
    size = rng.choice([1, 2, 3, 4, 19])
    try:
        feeds = {name: argument_for(rng, pattern, size) for name, pattern in graph._patterns.items()}
        copy.deepcopy(graph.run(feeds))  # Reads all of each result.
    except (SystemError, Overdue):
        raise
    except BaseException:
        return False
    return True


def attempt(number, files, path, compile_rate=0.0):
    """Forge one file, load it and run it. Yield each of `OUTCOMES` that it comes to."""
    rng = random.Random(number)
    text, tensors = rng.choice(files)
    document, tensors = json.loads(text), dict(tensors)
    yield "tried"
    forging.forge(rng, document, tensors)
    container.write(path, "graph", document, tensors)
    try:
        graph = bw.load(path)
    except ValueError:
        return
    yield "loaded"
    str(graph)
    try:
        with patience(PATIENCE_SECONDS):
            results = [run(rng, graph) for _ in range(3)]
        if any(results):
            yield "ran to the end"
        if any(results) and rng.random() < compile_rate:
            assert graph.compile(), graph._traced.program.tier()
            yield "compiled"
            with patience(PATIENCE_SECONDS):
                for _ in range(10):
                    run(rng, graph)
    except Overdue:
        yield "too long or too large"


def work(numbers, files, options, counts):
    """The life of a child. `counts` is shared with the parent, which so knows where it died."""
    warnings.simplefilter("ignore")
    os.fsync = lambda descriptor: None
    for number in numbers:
        with contextlib.redirect_stdout(io.StringIO()):
            for outcome in attempt(
                number, files, options.folder / "forged.safetensors", options.compile_rate
            ):
                counts[OUTCOMES.index(outcome)] += 1
                # The system ends a slow load, which is a fault, or a vast op that never polls, which is not.
                signal.setitimer(signal.ITIMER_PROF, 2 if outcome == "tried" else 0)
                signal.setitimer(signal.ITIMER_VIRTUAL, 0 if outcome == "tried" else 2)


def survives(numbers, files, options, counts):
    child = os.fork()
    if child == 0:
        status = 1
        try:
            work(numbers, files, options, counts)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    counts[-1] += status == -signal.SIGVTALRM
    return status in (0, -signal.SIGVTALRM)


def cpu_minutes():
    times = os.times()
    return (times.children_user + times.children_system) / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of CPU time")
    parser.add_argument("--first", type=int, default=0, help="the number of the first forgery")
    parser.add_argument("--count", type=int, default=sys.maxsize, help="the most forgeries to try")
    parser.add_argument("--compile-rate", type=float, default=0.002, help="the share that also runs natively")
    parser.add_argument("--folder", type=pathlib.Path, default=pathlib.Path("build/fuzz"))
    options = parser.parse_args()
    os.environ.pop("BRANCHWISE_NATIVE", None)
    files = originals.read_all(options.folder / "originals")
    counts = np.frombuffer(mmap.mmap(-1, 8 * len(OUTCOMES)), np.int64)
    faults = []
    while cpu_minutes() < options.minutes and counts[0] < options.count:
        tried = int(counts[0])
        numbers = range(options.first + tried, options.first + min(tried + BATCH, options.count))
        if not survives(numbers, files, options, counts):
            faults.append(options.first + int(counts[0]) - 1)
            print(f"FAULT in forgery {faults[-1]}", file=sys.stderr)
        totals = ", ".join(f"{count} {name}" for name, count in zip(OUTCOMES, counts, strict=True))
        print(f"{cpu_minutes():.1f} CPU minutes: {totals}, {len(faults)} faults", flush=True)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
