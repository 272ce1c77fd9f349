"""How an adaptive Universal Transformer's time falls with its mean depth: `python benchmarks/halting.py`.

The models are random, with tensor2tensor's tiny sizes and at most 8 steps. Their halting bias sets the depth.
"""

import timeit

import numpy as np

import branchwise as bw

BATCH, LENGTH, MAX_STEPS = 16, 32, 8
BIASES = (-9.0, -2.0, -0.5, 1.0, 3.0, 9.0)


def milliseconds(function, *args):
    return 1e3 * min(timeit.repeat(lambda: function(*args), number=1, repeat=5))


def main():
    inputs = tuple(np.random.default_rng(0).integers(2, 258, (2, BATCH, LENGTH)))
    bw.set_random_seed(0)
    fixed, adaptive = (
        bw.models.UniversalTransformer(
            bw.models.UniversalTransformerConfig.tiny(adaptive=adaptive, max_steps=MAX_STEPS)
        )
        for adaptive in (False, True)
    )
    print(f"{MAX_STEPS} fixed steps: {milliseconds(bw.function(fixed), inputs):.1f} ms")
    forward, steps = bw.function(adaptive), bw.function(adaptive.ponder_steps)
    for bias in BIASES:
        for stack in (adaptive.encoder, adaptive.decoder):
            stack.halting.bias.assign([bias])
        print(f"mean depth {steps(inputs).mean():.2f}: {milliseconds(forward, inputs):.1f} ms")


if __name__ == "__main__":
    main()
