"""float16 against NumPy, which rounds the float32 result of each op."""

import numpy as np
import pytest
from graphs import DTYPES, run_graph, run_op
from kernel_inputs import assert_identical, edge_values, layouts, random_values

from branchwise.numpy_api.common.elementwise import PRIMITIVES

HALF = DTYPES.index(np.dtype(np.float16))
EVERY_VALUE = np.arange(2**16, dtype=np.uint16).view(np.float16)
EXACT = "add subtract multiply divide sqrt floor_divide remainder fmod nextafter copysign rint sign".split()


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_casts_round_once_and_to_even(wide):
    with np.errstate(all="ignore"):
        exact = EVERY_VALUE.astype(wide)
        assert_identical(run_op("cast", [EVERY_VALUE], [DTYPES.index(np.dtype(wide))]), exact)
        ties = np.append((exact[:-1] + exact[1:]) / 2, wide([65520, -65520, 1e30, 1e-30]))
        for x in (exact, ties, np.nextafter(ties, wide(0)), np.nextafter(ties, wide(np.inf))):
            assert_identical(run_op("cast", [x], [HALF]), x.astype(np.float16))


@pytest.mark.parametrize(
    "ufunc", [each for each in PRIMITIVES if each.types and "e" in "".join(each.types)], ids=str
)
def test_elementwise(ufunc):
    name = PRIMITIVES[ufunc]
    grids = np.meshgrid(*[edge_values(np.float16)] * ufunc.nin)
    inputs = [np.append(grid, random_values(np.float16, 500, seed)) for seed, grid in enumerate(grids)]
    with np.errstate(all="ignore"):
        expected = ufunc(*inputs)
    if name == "nextafter":  # Between two zeros, NumPy's versions differ.
        expected = np.where(inputs[0] == inputs[1], inputs[0], expected)
    actual = run_op(name, inputs)
    if name in EXACT or expected.dtype == bool:
        assert_identical(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-7, strict=True)


def test_a_fused_chain_rounds_after_each_op():
    def build(b, x, y):
        return b.emit("subtract", [b.emit("divide", [b.emit("add", [x, y]), y]), x])

    x, y = (random_values(np.float16, 3000, seed) for seed in (0, 1))
    with np.errstate(all="ignore"):
        assert_identical(run_graph(build, [x, y]), (x + y) / y - x)


def test_totals_are_wide_along_rows_and_rounded_at_each_step_down_columns():
    ones = np.ones((5000, 3), np.float16)
    for x in list(layouts(ones))[:2]:
        assert_identical(run_op("reduce_sum", [x], [0, 0]), x.sum(0))
        assert_identical(run_op("reduce_sum", [x], [0, 0, 1]), x.sum())
    assert_identical(run_op("accumulate", [ones[:, 0]], [0, 1]), ones[:, 0].cumsum())
    assert_identical(run_op("matmul", [ones.T, ones]), ones.T @ ones)


def test_layers_and_int_take_it():
    x = random_values(np.float16, (3, 20))
    assert_identical(run_op("softmax", [x]), run_op("softmax", [x.astype(np.float32)]).astype(np.float16))
    assert run_op("py_int", [np.float16(-7.5)]) == -7
    with pytest.raises(OverflowError):
        run_op("py_int", [np.float16(np.inf)])
