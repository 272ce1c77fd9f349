"""Time the programs of element_loops.py under branchwise and under Numba, which get the same source.

Both results, and the arguments afterwards, must agree. The two take turns, and a time is a median.
"""

import argparse
import copy
import statistics
import time

import element_loops
import numba
import numpy as np

import branchwise as bw

TURNS = 9


def run(function, pristine):
    """Return the seconds that one call takes, and all that it returns or may have written."""
    args = copy.deepcopy(pristine)
    start = time.perf_counter()
    result = function(*args)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return seconds, [*results, *(arg for arg in args if isinstance(arg, np.ndarray))]


def race(function, args):
    """Return our time and Numba's."""
    ours, theirs = bw.function(function), numba.njit(function)
    ours.trace(*copy.deepcopy(args)).compile()
    for got, want in zip(run(ours, args)[1], run(theirs, args)[1], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)
    turns = [(run(ours, args)[0], run(theirs, args)[0]) for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=element_loops.ALL, default=element_loops.ALL)
    ratios = []
    print("| Loop | Ours | Numba | Numba ÷ ours |\n| --- | ---: | ---: | ---: |")
    for name in parser.parse_args().only:
        ours, theirs = race(*element_loops.ALL[name]())
        ratios.append(theirs / ours)
        print(f"| `{name}` | {ours * 1e3:.3g} ms | {theirs * 1e3:.3g} ms | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
