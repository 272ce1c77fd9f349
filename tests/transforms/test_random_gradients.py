"""The gradients of random programs. BRANCHWISE_FUZZ_SCALE multiplies their number."""

import copy
import os

import numpy as np
import pytest
from comparing import check
from differences import assert_close, numeric_gradient, weighted_sum
from generator import generate
from program_support import compile_program, draw_arguments, load

import branchwise as bw

COUNT = int(60 * float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1")))


def check_where_smooth(function, args):
    """Differences at two step sizes disagree near a kink or a jump, and then say nothing."""
    actual = bw.grad(function)(*args)
    coarse, fine = (numeric_gradient(function, args, step=step) for step in (1e-6, 1e-7))
    if np.allclose(coarse, fine, rtol=1e-4, atol=1e-5):
        assert_close(actual, fine, tolerance=2e-4)
        return True
    return False


@pytest.mark.parametrize("seed", range(COUNT))
def test_two_orders_match_differences(seed):
    source = generate(seed, smooth=True)
    main = load(compile_program(source))["main"]
    gradient = bw.grad(main)

    def of_gradient(*args):
        return weighted_sum(gradient(*args))

    points = [draw_arguments(main, seed + 1000 * point, smooth=True) for point in range(3)]
    for args in points:
        try:
            main(*copy.deepcopy(args))
        except RuntimeError as error:  # The program may add a key to a dict that it loops over.
            with pytest.raises(RuntimeError, match=str(error)):
                gradient(*args)
            return
    try:
        for function in (main, of_gradient):
            assert sum(check_where_smooth(function, args) for args in points) > 0
    except bw.TraceError:
        # Only a listed refusal of the program itself excuses one of its gradient.
        if check(source, smooth=True).kind != "refused":
            raise
