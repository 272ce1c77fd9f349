"""Time the gradient of each differentiable program of workloads.py and element_loops.py against the program.

The loss is the sum of the floats that a program returns and of the arrays that it writes. It is
differentiated by the arguments named here, and the others are passed as they are, so those writes go to the
caller's memory. The two take turns, and a time is a median.
"""

import argparse
import copy
import statistics
import time

import element_loops
import numpy as np
import workloads

import branchwise as bw

SECONDS = 0.25

# For each program: the positions of the arguments to differentiate by, and of those that it writes.
ARRAY_LOOPS = {
    "call": ((0,), ()),
    "cg": ((0, 1), ()),
    "rnn": ((0, 1, 2), ()),
    "gelu": ((0, 1), ()),
    "softmax": ((0,), ()),
    "jacobi": ((0,), ()),
    "train": ((0, 1), ()),
    "kmeans": ((0,), ()),
    "nbody": ((0, 1), ()),
    "viterbi": ((0, 1), ()),
    "newton": ((0, 1), ()),
    "kalman": ((0, 1, 2), ()),
    "sinkhorn": ((0, 1), ()),
}
ELEMENT_LOOPS = {
    "saxpy_in_place": ((0, 1), (2,)),
    "pairwise_distances": ((0,), ()),
    "heat_by_element": ((0,), ()),
    "black_scholes": ((0, 1, 2), (3,)),
    "sparse_product": ((2, 3), (4,)),
    "forces_on_rows": ((0,), (1,)),
    "shortest_paths": ((1,), ()),
    "exponential_filter": ((0, 1), (2,)),
}


def make_loss(function, written):
    """Squares keep a sum that the program conserves, such as a softmax's, from having no gradient."""

    def loss(*args):
        total = 0.0
        for result in bw.tree.leaves([function(*args), *(args[position] for position in written)]):
            finite = np.where(np.isinf(result), 0, result)
            total = total + (finite * finite).sum()
        return total

    return loss


def seconds_for(function, args):
    given = copy.deepcopy(args)
    start = time.perf_counter()
    function(*given)
    return time.perf_counter() - start


def measure(name):
    """Return the time of the loss, and that of its value and gradient."""
    function, args = workloads.ALL[name](1) if name in ARRAY_LOOPS else element_loops.ALL[name]()
    positions, written = (ARRAY_LOOPS | ELEMENT_LOOPS)[name]
    loss = make_loss(function, written)
    both = bw.function(loss), bw.function(bw.value_and_grad(loss, positions))
    for staged in both:
        staged.trace(*copy.deepcopy(args)).compile()
    turns, deadline = [], time.perf_counter() + SECONDS
    while len(turns) < 7 or time.perf_counter() < deadline:
        turns.append([seconds_for(staged, args) for staged in both])
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main():
    names = [*ARRAY_LOOPS, *ELEMENT_LOOPS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options, ratios = parser.parse_args(), {}
    print("| Program | Function | Gradient | Ratio |\n| --- | ---: | ---: | ---: |")
    for name in options.only:
        plain, gradient = measure(name)
        ratios[name] = gradient / plain
        print(
            f"| `{name}` | {plain * 1e3:.3g} ms | {gradient * 1e3:.3g} ms | {ratios[name]:.2f} |", flush=True
        )
    for label, group in (("workloads.py", ARRAY_LOOPS), ("element_loops.py", ELEMENT_LOOPS)):
        if measured := [ratios[name] for name in group if name in ratios]:
            print(f"The geometric mean for {label} is {statistics.geometric_mean(measured):.2f}.")


if __name__ == "__main__":
    main()
