"""Each instruction set that the machine has, forced by BRANCHWISE_ISA, on both tiers."""

from pathlib import Path

import numpy as np
import pytest
from isolation import passes_alone, run_python
from oracle import assert_same
from tiers import assert_tiers_agree, needs_compiler

import branchwise as bw
from branchwise import _engine

X86 = ["baseline", "avx2", "avx512"]
BEST = _engine.instruction_set()
AVAILABLE = X86[: X86.index(BEST) + 1] if BEST in X86 else [BEST]


def sampler(x, w, ids):
    """Every family of kernels, at sizes that leave tails."""
    hidden = x @ w
    steps, small = 0, x[:3, :3]
    while np.abs(small).max() > 0.01 and steps < 20:
        small = np.tanh(small @ small) * 0.5
        steps += 1
    shifted = np.exp(hidden - hidden.max(axis=-1, keepdims=True))
    return (
        shifted / shifted.sum(axis=-1, keepdims=True),
        np.log1p(np.abs(x)) * np.sin(x) + np.sqrt(x * x + 1),
        (x[0] @ w, w @ w[0], (x * x).sum(), x.mean(axis=0), x.argmax(axis=1), np.sort(x)),
        (ids * 3 + (ids > 4)).astype(np.int16),
        small,
    )


def compare_on(isa):
    assert _engine.instruction_set() == isa
    rng = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        x, w = (rng.normal(scale=0.5, size=shape).astype(dtype) for shape in [(13, 67), (67, 35)])
        args = x, w, rng.integers(0, 9, 71, np.int32)
        assert_tiers_agree(sampler, [args])
        assert_same(bw.function(sampler)(*args), sampler(*args))


@needs_compiler
@pytest.mark.parametrize("isa", AVAILABLE)
def test_the_tiers_agree_with_each_other_and_with_numpy(isa):
    passes_alone(compare_on, isa, BRANCHWISE_ISA=isa)


def run_kernel_tests():
    engine = Path(__file__).parent.parent / "engine"
    files = [
        str(engine / f"test_{name}.py")
        for name in ("elementwise", "reductions", "accuracy", "shortcuts", "convolution", "compact")
    ]
    assert pytest.main(["-q", "-x", "-p", "no:cacheprovider", *files]) == 0


@pytest.mark.parametrize("isa", AVAILABLE[:-1])
def test_the_kernels_own_tests_pass_on_a_lower_instruction_set(isa):
    passes_alone(run_kernel_tests, BRANCHWISE_ISA=isa)


def test_a_name_that_is_not_lower_gives_the_best():
    code = "from branchwise import _engine; print(_engine.instruction_set())"
    choices = {run_python("-c", code, BRANCHWISE_ISA=name).stdout for name in ("avx512", "unknown", "")}
    assert choices in ({f"{name}\n"} for name in [*X86, BEST])
