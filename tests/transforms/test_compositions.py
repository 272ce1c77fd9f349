"""Random programs that write to arrays with several names, under stacks of transforms.

The oracle is differences of the plain function. BRANCHWISE_FUZZ_SCALE multiplies the number of programs.
"""

import os
import random
import textwrap

import numpy as np
import pytest
from differences import assert_close, with_any_sizes
from program_support import compile_program, load

import branchwise as bw

SCALE = float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1"))
FIRST_SEED = int(os.environ.get("BRANCHWISE_FUZZ_SEED", "0"))

# `{a}` and `{b}` are any of `u`, `v` and `w`, which may name the same elements.
STATEMENTS = [
    "u, v = v, u",
    "u, v, w = v, w, u",
    "{a} = {b}",
    "{a} = {b}[::-1]",
    "{a} = np.sin({b} * x)",
    "{a} = made_of({a}, {b})",
    "{a} = grid[k % 2]",
    "{a} = {a} if s > 0.3 else {b}",
    "{a}[1:] = np.sin({b}[:-1] + x[1:])",
    "{a}[k % 4] = s * np.cos({b}[2])",
    "{a}[:2] = 0.25",
    "{a} *= np.cos({b})",
    "{a}[[0, 2, 0]] = np.tanh({b}[1:] * s)",
    "{a}[{b} > 0.21] *= x[0]",
    "{a}[:] = np.fft.irfft(np.fft.rfft({b}) * np.exp(1j * s), 4)",
    "{a}[:] = np.linalg.solve(np.outer({b}, {b}) + np.eye(4), x)",
    "{a}[:] = bw.checkpoint(np.sin)({b})",
    "{a}[:] = bw.vmap(lambda t: t * s if t > 0.13 else np.cos(t))({b})",
    "np.multiply(np.cos({b}), x, out={a})",
    "np.add.at({a}, [1, 1], np.sin({b}[:2]))",
    "np.maximum.at({a}, [1, 1, 3], np.cos({b}[:3] + x[1:]))",
    "np.multiply.at({a}, [1, 1, 3], np.cos({b}[:3]))",
    "grid.T[k % 4] += np.sin({a}[:2])",
    "grid.reshape(-1)[2:6] = np.sin({a})",
    "s = np.sin({a} @ {b})",
    "s = 0.5 * s + {a}[k % 4]",
    "k = k + 1",
    "seen.append({a})",
    "{a} = seen[k % len(seen)]",
    "mix({a}, k % 3)",
    "z.real += np.sin({a}); {b}[:] = (z * z).imag / (1 + abs(z) ** 2)",
    "z = z[::-1] if k % 2 else z; z.view(complex).imag *= np.cos({a}); s = np.sin(abs(z[0] + 3))",
    "{a}[:] = sine({b})",
    "{a} = product({a}, {b})",
    "{a}[:] = bw.checkpoint(relax)({b}, n)",
    "{a}[:] = relax({b}, n)",
    "bw.checkpoint(mix)({a}, k % 3)",
    "{a}[:] = bw.grad(lambda y, z: np.sin(y @ z))({a}, {b})",
    "bw.vmap(lambda row, k: mix(row, k) or k)(grid, np.array([k % 3, 1]))",
    "STATE.assign(np.sin({a})); {b}[:] = STATE * x",
    "s = np.sin({a}[{a} > 0.11].sum() + {b}[: k % 4].sum())",
    "try:\n    s = s + {a}[k]\nexcept IndexError:\n    {b}[0] = np.cos(s)",
]
TESTS = ["s > 0.17", "u[0] < v[1] + 0.05", "k % 2", "n > 1"]
BLOCKS = [
    "if {test}:\n{0}",
    "if {test}:\n{0}\nelse:\n{1}",
    "for _ in range(n):\n{0}",
    "for _ in range(n + 1):\n{0}\n    if {test}:\n        break",
]
START = """
import branchwise as bw

def mix(part, depth):
    if depth > 0:
        mix(part[::-1], depth - 1)
        part[0] = np.sin(part[1] + part[0])

def made_of(y, z):
    return np.cos(y - 2 * z)

def relax(start, steps):
    start = np.tile(start, 20)  # Large enough for a `checkpoint` to split an inner loop.
    now, new = start.copy(), np.zeros(80)
    for _ in range(steps):
        new[1:] = 0.5 * now[:-1] + start[1:]
        now, new = new, now
    return np.sin(now[4:8])

sine = bw.custom_jvp(lambda y: np.sin(y))
sine.defjvps(lambda tangent, result, y: tangent * np.cos(y))
product = bw.custom_gradient(lambda y, z: (y * z / 2, lambda upstream: (upstream * z / 2, upstream * y / 2)))
STATE = bw.Variable(np.zeros(4))

def main(x, spare, n):
    grid, z = np.outer(x[:2], x), x * (1 + 0.5j)
    u, v, w, s, k = x * 1.5, spare, np.full(4, 0.4), x[0], n
    seen = [u]
"""
END = "    return np.sin(u @ v + s) + w @ x + np.sin(grid).sum() + spare[1] ** 2 + seen[0][2]\n"


def write_program(seed):
    rng = random.Random(seed)
    statements = rng.sample(STATEMENTS, 7)

    def block(depth):
        lines = []
        for _ in range(rng.randint(1, 3)):
            if depth == 2 or rng.random() < 0.6:
                lines.append(rng.choice(statements).format(a=rng.choice("uvw"), b=rng.choice("uvw")))
            else:
                inner = block(depth + 1), block(depth + 1)
                lines.append(rng.choice(BLOCKS).format(*inner, test=rng.choice(TESTS)))
        return textwrap.indent("\n".join(lines), "    ")

    return f"{START}{block(0)}\n{block(0)}\n{END}"


# Each takes a function of `(x, spare, n)` that returns a scalar, and gives another.

WAY = np.array([0.6, -0.9, 0.4, 0.7])


def reverse(f):
    return lambda x, spare, n: bw.grad(f)(x, spare, n) @ WAY


def forward(f):
    return lambda x, spare, n: bw.jvp(lambda x: f(x, spare, n), (x,), (WAY,))[1]


def columns(f):
    def wide(y, spare, n):
        return f(y[:4] + y[8:], spare, n)

    return lambda x, spare, n: bw.jacfwd(wide)(np.concatenate([x, x, 0 * x]), spare, n)[:4] @ WAY


def rows(f):
    return lambda x, spare, n: bw.jacrev(lambda x: f(x, spare, n) * WAY)(x).trace()


def pushed(f):
    def slope(x, spare, n):
        pushforward = bw.linearize(lambda x: f(x, spare, n), x)[1]
        return sum(pushforward(WAY) for _ in range(n + 1)) / (n + 1)

    return slope


def pulled(f):
    def slope(x, spare, n):
        pullback = bw.vjp(lambda x: f(x, spare, n), x)[1]
        return sum(pullback(1.0)[0] @ WAY for _ in range(n + 1)) / (n + 1)

    return slope


def mapped(f):
    def total(x, spare, n):
        spares = np.stack([spare, spare[::-1]])
        results = bw.vmap(f)(np.stack([x, np.cos(x)]), spares, np.array([n, n // 2]))
        spare[:] = spares[0]
        return results[0] + 0.5 * results[1]

    return total


def mapped_on_copies(f):
    def total(x, spare, n):
        return bw.vmap(lambda x, n: f(x, spare * 1, n))(np.stack([x, np.cos(x)]), np.array([n, 1])) @ WAY[:2]

    return total


def on_a_view(f):
    return lambda x, spare, n: spare[0] + f(x, spare[::-1], n)


def in_a_loop(f):
    def total(x, spare, n):
        result = 0.0
        for at in range(n):
            result += f(x + 0.1 * at, spare, n - at)
        return result

    return total


DERIVATIVES = [reverse, reverse, forward, columns, rows, pushed, pulled]
OTHERS = [bw.checkpoint, mapped, mapped_on_copies, on_a_view, in_a_loop]


def by_differences(f, step):
    def slope(x, spare, n):
        ahead, behind = (f(x + distance * WAY, spare.copy(), n) for distance in (step, -step))
        f(x, spare, n)
        return (ahead - behind) / (2 * step)

    return slope


def plain_vmap(f):
    return lambda *args: np.stack([f(*item) for item in zip(*args, strict=True)])


def expected(main, stack, args, step):
    f = main
    for transform in stack:
        f = by_differences(f, step) if transform in DERIVATIVES else transform(f)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bw, "vmap", plain_vmap)
        return f(*args)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + round(12 * SCALE)))
def test_a_stack_of_transforms_matches_differences(seed):
    source, rng = write_program(seed), random.Random(seed)
    stack = rng.choices(DERIVATIVES, k=rng.randint(1, 2)) + rng.sample(OTHERS, rng.randint(0, 2))
    rng.shuffle(stack)
    f = main = load(compile_program(source))["main"]
    for transform in stack:
        f = transform(f)
    x, spare = np.random.default_rng(seed).uniform(-1, 1, (2, 4))
    staged = with_any_sizes(f, (x, spare, np.int64(0))) if seed % 4 == 3 else bw.function(f)
    try:
        for n in np.array([1, 3]):
            ours, theirs = spare.copy(), spare.copy()
            got = staged(x, ours, n)
            coarse = expected(main, stack, (x, spare.copy(), n), 2e-4)
            fine = expected(main, stack, (x, theirs, n), 3e-5)
            assert_close(ours, theirs, 1e-9)
            if np.isclose(coarse, fine, rtol=1e-4, atol=1e-4):  # Or else there is a jump nearby.
                assert_close(got, fine, 3e-4)
    except Exception as error:
        if pushed in stack and "would have to repeat" in str(error):
            return  # A pushforward cannot replay all writes.
        error.add_note(f"From the inside out: {[each.__name__ for each in stack]}\n{source}")
        raise
