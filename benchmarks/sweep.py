"""Time single NumPy calls, decorated and plain, and list those that lose.

A speed is NumPy's time over ours. Each call takes milliseconds at most, and runs on the VM, without native
code. Set OMP_NUM_THREADS=1 to compare the kernels of one thread.
"""

import argparse
import functools
import linecache
import os
import re
import statistics
import time

import numpy as np

os.environ.setdefault("BRANCHWISE_NATIVE", "0")
import branchwise as bw

SIZE, SIDE, SMALL_SIDE = 100_000, 320, 100
SECONDS, FEWEST_ROUNDS = 0.004, 3  # For each call.


@functools.cache
def operands():
    rng = np.random.default_rng(0)
    made = {name: rng.random(SIZE) + 0.01 for name in "xy"}
    made |= {name: rng.random(SIZE, np.float32) + 0.01 for name in "fg"}
    made |= {name: rng.random(SIZE, np.float32).astype(np.float16) for name in "h"}
    made |= {name: rng.integers(1, 1000, SIZE) for name in "ij"}
    made |= {name: rng.integers(1, 256, SIZE, np.uint8) for name in "uv"}
    made |= {name: rng.random(SIZE) < 0.5 for name in "pq"}
    made |= {name: rng.random(SIZE // 10) + 1j * rng.random(SIZE // 10) for name in "zw"}
    made |= {name: rng.random((SIDE, SIDE)) for name in "AB"}
    square = rng.random((SMALL_SIDE, SMALL_SIDE))
    return made | {
        "S": square @ square.T + np.eye(SMALL_SIDE),
        "Z": square + 1j * square.T,
        "I": rng.integers(100, size=(SMALL_SIDE, SMALL_SIDE)),
        "U": rng.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8),
        "points": rng.random((SIZE // 3, 3)),
        "stack": rng.random((2000, 3, 3)) + np.eye(3),
        "cube": rng.random((46, 46, 46)),
        "taps": rng.random(64),
        "knots": np.sort(rng.random(1000)),
        "rising": np.sort(rng.random(SIZE)),
        "same": np.ones(SIZE),
        "gaps": np.where(rng.random(SIZE) < 0.1, np.nan, rng.random(SIZE)),
        "wide": rng.integers(2**62, size=SIZE),
        "order": rng.permutation(SIZE),
        "rows": rng.permutation(SIDE),
        "starts": np.arange(0, SIZE, 10),
    }


CALLS = """
x.sum(); x.prod(); x.max(); x.argmax(); x.mean(); x.std(); x.cumsum(); x.cumprod(); np.ptp(x); f.sum()
f.argmin(); i.sum(); i.max(); i.argmax(); i.cumsum(); i.mean(); u.sum(); u.max(); u.argmax(); u.mean()
h.sum(); z.sum(); p.sum(); p.any(); p.all(); p.argmax(); p.cumsum(); np.count_nonzero(p); np.count_nonzero(x)
x.any(); A.sum(0); A.sum(1); A.max(0); A.max(1); A.argmax(0); A.argmax(1); A.std(0); A.cumsum(0); A.cumsum(1)
A.T.sum(1); points.sum(0); points.sum(1); points.min(0); points.argmax(1); cube.sum(1); cube.max((0, 2))
U.mean(2); np.nansum(gaps); np.nanmean(gaps); np.nanmax(gaps); np.nanstd(gaps); np.nanargmax(gaps)
np.nan_to_num(gaps); np.nanmedian(gaps); np.nanpercentile(gaps, 30); np.nancumsum(gaps)
np.average(x, weights=y); x.sum(where=p); np.maximum.accumulate(x); np.bitwise_xor.reduce(i)
np.bitwise_or.accumulate(i); np.logaddexp.reduce(x); np.add.reduceat(x, starts)
np.maximum.reduceat(x, starts); np.add.reduceat(A, starts[:32]); np.add.outer(taps, knots); np.median(x)
np.median(same); np.median(f); np.median(i); np.median(u); np.median(rising); np.median(A, 0); np.median(A, 1)
np.median(points, 1); np.percentile(x, 90); np.quantile(x, [0.25, 0.5, 0.75]); np.sort(x); np.sort(f)
np.sort(i); np.sort(u); np.sort(wide); np.sort(same); np.sort(rising); np.sort(z); np.sort(A, 0); np.sort(A)
np.sort(points); np.argsort(x); np.argsort(f); np.argsort(i); np.argsort(u); np.argsort(A); np.lexsort((i, j))
np.partition(x, 100); np.argpartition(x, 100); np.searchsorted(knots, x); np.searchsorted(rising, x)
np.searchsorted(rising, rising); np.searchsorted(knots, rising); np.digitize(x, knots); np.unique(x)
np.unique(i); np.unique(u); np.unique(i, return_counts=True); np.unique(i, return_inverse=True)
np.isin(i, j[:100]); np.isin(x, knots); np.isin(i, [1, 5, 9]); np.intersect1d(i, j); np.setdiff1d(i, j[:100])
np.histogram(x, 100); np.histogram(f, 100); np.histogram(x, 100, weights=y); np.histogram(x, knots)
np.histogram(u, 256, (0, 256)); np.histogram(x, knots, weights=y); np.histogram2d(x, y, 30); np.bincount(i)
np.bincount(u); np.bincount(i, x); np.cov(A); np.cov(A.T); np.cov(x, y); np.corrcoef(A); np.convolve(x, taps)
np.convolve(x, taps[:3], "same"); np.convolve(f, f[:9], "valid"); np.convolve(i, j[:16])
np.correlate(knots, knots, "full"); np.correlate(x, x); np.correlate(x, x[:-20]); np.convolve(z, w[:64])
np.interp(x, knots, knots); np.interp(rising, knots, knots); np.diff(x); np.gradient(x); np.gradient(A)
np.trapezoid(x); np.polyval(taps[:8], x); np.unwrap(x); np.sinc(x); np.round(x, 2); np.clip(x, 0.2, 0.8)
np.angle(z); np.where(p, x, y); np.where(p, u, v); np.select([p, q], [x, y]); np.choose(i % 2, [x, y])
np.isclose(x, y); np.allclose(x, x); np.array_equal(x, y); x**2; x**0.5; x**1.5; x**-1; 2**x; i**2; f**2.2
i // 7; i % 7; x % 0.1; np.nonzero(p); np.nonzero(x); np.nonzero(A > 0.5); np.argwhere(A > 0.5); x[p]; u[p]
A[A > 0.5]; np.compress(p, x); x[order]; u[order]; A[rows]; A[:, rows]; A[rows, rows]; A[np.ix_(rows, rows)]
x.take(i); knots[u]; points[i]; np.take_along_axis(S, I, 1); np.delete(x, i); np.insert(x, 5, 1.0)
np.repeat(x, 3); np.repeat(knots, i[:1000]); np.repeat(A, 2, 0); np.repeat(A, 2, 1); np.tile(knots, 100)
np.tile(A, (2, 2)); np.roll(x, 7); np.roll(A, 7, 1); np.concatenate([x, y]); np.stack([x, y], 1)
np.hstack([A, B]); np.pad(A, 2); np.pad(A, 2, "edge"); np.pad(A, 2, "reflect"); np.triu(A); np.tril(A, -1)
np.diag(A[0]); np.kron(S[:18, :18], S[:18, :18]); np.trace(A); x.copy(); x[::-1].copy(); x[::2].copy()
A.T.copy(); A.T.ravel(); np.rot90(A).copy(); U.transpose(2, 0, 1).copy(); U[..., ::-1].copy()
cube.transpose(2, 1, 0).copy(); points.T.copy(); Z.T.copy(); np.asfortranarray(A); A.T + 1; A.T + B.T; A.T + B
A.T.astype(np.float32); np.exp(A.T); A.T > 0.5; A.T.cumsum(0); A.T.argmax(); A.T.std(1); A + B[0]
A + B[:, :1]; points - points[0]; points * points[:, :1]; x[::2] + y[::2]; cube.T * 2; A.T.copy("K")
x.astype(np.float32); x.astype(int); x.astype(np.uint8); x.astype(np.float16); x.astype(bool)
x.astype(complex); f.astype(float); f.astype(np.int32); f.astype(np.float16); h.astype(np.float32)
i.astype(float); u.astype(np.float32); np.packbits(p); np.packbits(U, 1); np.unpackbits(u); i.byteswap()
np.unravel_index(order, (400, 250)); np.zeros_like(x); np.full_like(x, 3); np.arange(len(x)) + i[0]
np.linspace(x[0], 2, len(x)); np.meshgrid(A[0], B[0]); np.eye(len(A)) * x[0]; np.vander(knots, 20)
np.cross(points, points); np.linalg.norm(x); np.linalg.norm(points, axis=1); x @ y; f @ g; i @ j; z @ w
np.vdot(z, w); A @ B[0]; B[0] @ A; A @ B; A.T @ B; A @ B.T; A.T @ B.T; A.T @ A; A @ A.T; points.T @ points
points @ stack[0]; stack @ stack; I @ I; Z @ Z; Z[:2, :2] @ z.reshape(2, -1); np.outer(A[0], B[0])
np.einsum("ij,ij->i", A, B); np.einsum("ij,ij", A, B); np.einsum("ij,ji", A, B)
np.einsum("bij,bj->bi", stack, stack[:, 0]); np.tensordot(cube, cube[0], 1); np.vecdot(points, points)
np.linalg.matrix_power(S, 5); np.linalg.solve(S, S[0]); np.linalg.solve(S, S); np.linalg.solve(Z, Z)
np.linalg.inv(S); np.linalg.cholesky(S); np.linalg.det(S); np.linalg.qr(S); np.linalg.eigh(S)
np.linalg.eigvalsh(S); np.linalg.svd(S); np.linalg.svdvals(S); np.linalg.lstsq(points, points[:, 0])
np.linalg.inv(stack); np.linalg.det(stack); np.linalg.solve(stack, stack); np.fft.fft(z); np.fft.rfft(x)
np.fft.fft2(Z); np.fft.fftshift(A)
"""


def ufunc_calls():
    """Yield a call of each ufunc on each kind of operand that it takes without a cast."""
    for name, ufunc in sorted(vars(np).items()):
        if not isinstance(ufunc, np.ufunc) or ufunc.signature or name != ufunc.__name__:
            continue
        for pair in ("xy", "fg", "ij", "uv", "pq", "zw"):
            inputs = operands()[pair[0]].dtype.char * ufunc.nin
            if any(types.startswith(f"{inputs}->") for types in ufunc.types):
                yield f"np.{name}({', '.join(pair[: ufunc.nin])})"


def as_function(call):
    """Return a function whose source the tracer can find, and its arguments."""
    names = [name for name in compile(call, "", "eval").co_names if name in operands()]
    source, filename, scope = f"def call({', '.join(names)}):\n    return {call}\n", f"<{call}>", {"np": np}
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), scope)
    return scope["call"], [operands()[name] for name in names]


def best_time(function, args):
    times = []
    while len(times) < FEWEST_ROUNDS or sum(times) < SECONDS / 2:
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time the calls that this pattern is found in")
    parser.add_argument("--below", type=float, default=0.9, help="list the calls whose speed is lower")
    options = parser.parse_args()
    calls = [*re.split(r"; |\n", CALLS.strip()), *ufunc_calls()]
    rows = []
    for call in filter(re.compile(options.only).search, calls):
        plain, args = as_function(call)
        with np.errstate(all="ignore"):
            theirs, ours = best_time(plain, args), best_time(bw.function(plain), args)
        rows.append((theirs / ours, call, theirs, ours))

    print(f"{'':48}{'NumPy µs':>10}{'ours µs':>10}{'speed':>8}")
    losers = sorted(row for row in rows if row[0] < options.below)
    for speed, call, theirs, ours in losers:
        print(f"{call:48}{theirs * 1e6:10.0f}{ours * 1e6:10.0f}{speed:8.2f}")
    mean = statistics.geometric_mean(row[0] for row in rows)
    print(f"{len(losers)} of {len(rows)} are below {options.below}; the geometric mean is {mean:.2f}")


if __name__ == "__main__":
    main()
