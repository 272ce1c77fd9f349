"""Random programs under `vmap`, against the loop. BRANCHWISE_FUZZ_SCALE multiplies their number."""

import os
import random
import textwrap

import numpy as np
import pytest
from generator import generate
from program_support import compile_program, draw_arguments, load

import branchwise as bw

SCALE = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))
FIRST_SEED = int(os.environ.get("BRANCHWISE_FUZZ_SEED", "0"))
ITEMS = 6

# The items' `v`, `s` and `k` vary. `w`, `table`, `u` and `n` start the same for all.
STATEMENTS = [
    "v = np.tanh(v @ w)",
    "v = np.sin(w @ v) + s",
    "v = v * 0.5 + u",
    "v = np.cos(u * w[1])",
    "v = v[::-1] - v.mean()",
    "v = v.copy(); v[k % 3] = s",
    "v = v.copy(); v[1:3] *= u",
    "v = np.sort(v) * 0.9",
    "v = v + table[k % 4]",
    "s = np.sin(v @ v)",
    "s = s * 0.7 + v[k % 3]",
    "s = np.sin(v[v > 0.1].sum())",
    "s = np.sin(v[: k % 4].sum() + s)",
    "s = max(s, v[0])",
    "s = s + (np.log(s) if s > 0.5 else np.sqrt(1 - s))",
    "s = np.float64(float(s) / (2 + float(v[0]) ** 2))",
    "u = np.cos(u + n)",
    "u = u * 0.5 + w[0, 0]",
    "k = k + 1",
    "k = np.argmax(v + np.arange(len(v)) * 1e-3)",
    "n = (n + 1) % 3",
    "count += 1",
    "seen.append(v)",
    "v = v + 0.1 * np.stack(seen).sum(0)",
    "v = seen[-1] - v * 0.5",
]
FAILURES = [
    "v = v + table[k]",
    "s = s + v[3 * k - 4]",
    "if s > 0.9:\n    raise ValueError(f'item {k}')",
    "if v[1] < -0.8 and k > 0:\n    raise KeyError(int(k))",
    "assert k != 3, 'three'",
    "s = s + 1 / (int(k) - 2)",
    "s = s + 1.5 / float(k - 1)",
    "s = s + np.linalg.cholesky(np.eye(2) * (s + 0.8))[0, 0]",
    "v = v.copy(); v[[0, 2 * k]] = 0.5",
]
TESTS = ["s > 0.2", "v[0] < v[1]", "k % 2", "v.sum() > 0.1", "n > 0", "u > 0.3", "k > 0 and s < 0.5"]
BLOCKS = [
    "if {test}:\n{0}",
    "if {test}:\n{0}\nelse:\n{1}",
    "if {test}:\n{0}\n    return s + v[2], v",
    "for _ in range(n + 1):\n{0}",
    "for _ in range(k % 4):\n{0}",
    "for _ in range(n + 3):\n{0}\n    if {test}:\n        break",
    "{name} = 0\nwhile {name} < 4 and {test}:\n    {name} += 1\n{0}",
]


def write_program(seed, may_fail):
    """Half the programs have vectors so short that their loops stay loops over scalars."""
    rng = random.Random(seed)
    statements = rng.sample(STATEMENTS, 9) + rng.sample(FAILURES, 3 * may_fail)

    def block(depth):
        lines = []
        for _ in range(rng.randint(1, 4 - depth)):
            if depth == 2 or rng.random() < 0.5:
                lines.append(rng.choice(statements))
                continue
            inner = block(depth + 1), block(depth + 1)
            lines.append(rng.choice(BLOCKS).format(*inner, test=rng.choice(TESTS), name=f"turn{depth}"))
        return textwrap.indent("\n".join(lines), "    ")

    start = "def main(w, v, s, k, table, u, n):\n    count, seen = 0, [v]\n"
    return f"{start}{block(0)}\n{block(0)}\n    return s + u + count + v[0], v\n"


def draw_batch(seed, point):
    rng = np.random.default_rng([seed, point])
    width = 20 if seed % 2 else 3
    w, table = rng.normal(size=(width, width)) / width**0.5, rng.normal(size=(4, width))
    items = rng.uniform(-1, 1, (ITEMS, width)), rng.uniform(-1, 1, ITEMS), rng.integers(0, 5, ITEMS)
    return w, *items, table, np.float64(rng.random()), np.int64(point)


def looped(function, in_axes):
    def loop(*args):
        count = len(args[in_axes.index(0)])
        pairs = list(zip(args, in_axes, strict=True))
        results = [function(*(x if axis is None else x[at] for x, axis in pairs)) for at in range(count)]
        if isinstance(results[0], tuple):
            return tuple(np.stack(column) for column in zip(*results, strict=True))
        return np.stack(results)

    return loop


def outcome(function, args):
    try:
        return function(*args)
    except bw.TraceError:
        raise
    except Exception as error:
        return type(error), str(error)


def assert_agree(got, want, source):
    if isinstance(want, tuple) and isinstance(want[0], type):
        assert got == want, source
        return
    for mine, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-8, atol=1e-9, err_msg=source)


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + round(count * SCALE))


AXES = (None, 0, 0, 0, None, None, None)


@pytest.mark.parametrize("seed", seeds(16))
def test_values_and_errors_are_the_loops(seed):
    source = write_program(seed, may_fail=seed % 3 > 0)
    main = load(compile_program(source))["main"]
    mapped, reference = bw.vmap(main, AXES), looped(main, AXES)
    if seed % 8 >= 6:  # Run-time sizes.
        specs = [bw.TensorSpec((None,) * x.ndim, x.dtype) for x in draw_batch(seed, 0)]
        mapped = bw.function(lambda *args, inner=mapped: inner(*args), signature=specs)
    elif seed % 8 >= 4:  # An outer batch, in which only `s` varies.
        outer = (None, None, 0, None, None, None, None)
        mapped, reference = bw.vmap(mapped, outer), looped(reference, outer)
    for point in range(3):
        args = list(draw_batch(seed, point))
        if seed % 8 in (4, 5):
            args[2] = np.stack([args[2], -args[2], args[2] / 3])
        assert_agree(outcome(mapped, args), outcome(reference, args), source)


@pytest.mark.parametrize("seed", seeds(6))
def test_gradients_are_the_loops_in_either_order(seed):
    source = write_program(seed, may_fail=False)
    main = load(compile_program(source))["main"]

    def loss(*args):
        first, second = main(*args)
        return first + np.sin(second).sum()

    each = bw.grad(loss, (0, 1, 2))
    inside = bw.vmap(each, AXES)
    outside = bw.grad(lambda *args: bw.vmap(loss, AXES)(*args).sum(), (0, 1, 2))
    for point in range(2):
        args = draw_batch(seed, point)
        by_w, *others = want = looped(each, AXES)(*args)
        assert_agree(inside(*args), want, source)
        assert_agree(outside(*args), (by_w.sum(0), *others), source)
    slope = bw.jvp(lambda w: bw.vmap(loss, AXES)(w, *args[1:]), args[:1], args[:1])[1]
    assert_agree([slope], [(by_w * args[0]).sum((1, 2))], source)


@pytest.mark.parametrize("seed", seeds(8))
def test_programs_with_objects_and_aliases(seed):
    source = generate(seed, smooth=True)
    main = load(compile_program(source))["main"]
    items = [draw_arguments(main, seed + 1000 * item, smooth=True) for item in range(ITEMS)]
    xs, js = map(np.stack, zip(*items, strict=True))
    axes, args = ((0, 0), (xs, js)) if seed % 2 else ((0, None), (xs, js[0]))
    assert_agree(outcome(bw.vmap(main, axes), args), outcome(looped(main, axes), args), source)
