"""SciPy, PyTorch and JAX bring their own BLAS, threads and signal handlers into the process."""

import pytest
from isolation import run_script

pytestmark = pytest.mark.peer

NEIGHBOURS = """
import jax, scipy.linalg, torch

def theirs():
    return [
        scipy.linalg.solve(A, scipy.linalg.blas.dgemm(1, A, A)),
        torch.linalg.solve(torch.tensor(A), torch.tensor(A) @ torch.tensor(A)),
        jax.jit(lambda a: jax.numpy.linalg.solve(a, a @ a))(A),
    ]

theirs()
"""
OURS = """
import branchwise as bw

ours = bw.function(lambda a: np.linalg.solve(a, a @ a))
assert ours.trace(A).compile()
ours(A)
"""
TOGETHER = """
with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(work) for work in [theirs, lambda: [ours(A)]] * 3]
for future in futures:
    for result in future.result():
        np.testing.assert_allclose(result, A, atol=0.01)

for foreign in (torch.tensor(A), jax.numpy.asarray(A)):
    np.testing.assert_allclose(bw.function(lambda a: ours(np.asarray(a)))(foreign), A, atol=0.01)
np.testing.assert_allclose(torch.from_dlpack(ours(A)), A, atol=0.01)

# SciPy's OpenBLAS has the same symbols as ours, which we hold to one thread.
with threadpoolctl.threadpool_limits(2):
    ours(A)
    counts = {entry["filepath"]: entry["num_threads"] for entry in threadpoolctl.threadpool_info()}
assert all(count == (1 if "branchwise/_libs" in path else 2) for path, count in counts.items()), counts
"""
PROLOGUE = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import threadpoolctl

A = np.random.default_rng(0).normal(size=(1024, 1024)) + 100 * np.eye(1024)
"""


@pytest.mark.parametrize("order", [(OURS, NEIGHBOURS), (NEIGHBOURS, OURS)], ids=["ours first", "ours last"])
def test_in_one_process(order):
    done = run_script("".join([PROLOGUE, *order, TOGETHER]))
    assert done.returncode == 0, done.stderr
