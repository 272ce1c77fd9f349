"""Every op on a batch against that op on each item, whichever of its inputs vary."""

import contextlib
import itertools

import numpy as np
import pytest
import test_rules
from graphs import Graph
from test_rules import FLOAT64, INT64, INTEGER, NEW_AXIS, SLICE, WHOLE, Items, case, ints, matrices, signed

from branchwise import _engine

ITEMS = 3
ONE, TWO = np.int64(1), np.int64(2)
COMPLEX = signed(2, 3) + 1j * signed(2, 3)

# Beside those of the gradients: the ops that have none, and integers that may vary.
MORE_CASES = {
    **{name: [case(signed(2, 3), attrs=[1])] for name in ("argmax", "argmin")},
    **{name: [case(signed(2, 3))] for name in ("argsort", "isfinite", "stop_gradient")},
    **{name: [case(np.uint8([[5, 0, 9]]), attrs=[0])] for name in ("pack_bits", "unpack_bits")},
    "power": [case(ints(3, -2), ints([1], [2]))],
    "py_int": [case(signed()), case(np.int32(7))],
    "py_remainder": [case(np.int64(-7), np.int64(5))],
    "py_add": [case(ONE, TWO)],
    "part": [case(COMPLEX, attrs=[1])],
    "with_part": [case(COMPLEX, signed(2, 3), attrs=[0])],
    "searchsorted": [case(np.arange(-1.0, 2), signed(2, 2), attrs=[0])],
    "surrogate": [case(signed(3), signed(3))],
    "length": [case(signed(2), signed(2, 3), attrs=[1])],
    "solve": [case(matrices(3, 3), signed(3, 2))],
    "triangular_solve": [case(matrices(3, 3), signed(3, 2), attrs=[1, 1, 0])],
    "matmul": [case(signed(2, 3), signed(3, 17)), case(ints(1, 2), ints(3, 4)), case(COMPLEX, COMPLEX.T)],
    "index": [
        case(signed(3, 4, 3), TWO, 1, ONE, attrs=[INTEGER, NEW_AXIS, SLICE + 1, INTEGER]),
        case(signed(2, 3), TWO, attrs=[WHOLE, INTEGER]),
    ],
    "update": [
        case(signed(3, 4, 3), signed(3), TWO, 1, ONE, attrs=[INTEGER, SLICE + 1, INTEGER]),
        case(signed(2, 3), signed(1, 2), TWO, attrs=[WHOLE, INTEGER]),
        case(signed(3), signed(1), TWO, attrs=[NEW_AXIS, INTEGER]),
    ],
    "gather": [case(signed(3, 3, 2), ints([0], [2]), TWO, attrs=[0, 1])],
    "list_get": [case(Items(signed(3, 2)), TWO)],
    "list_length": [case(Items(signed(3, 2)))],
    "list_sizes": [case(Items(signed(3, 2)), attrs=[0])],
}
CASES = {
    name: test_rules.CASES.get(name, []) + MORE_CASES.get(name, []) for name in test_rules.CASES | MORE_CASES
}

# These must not fall back to a loop, whichever inputs vary.
ALWAYS_BATCHED = """add where cast matmul reduce_sum accumulate softmax concatenate transpose reshape index
    update gather scatter solve cholesky sort list_stack py_divide""".split()


def applying(name, inputs, attrs):
    def build(builder, *parameters):
        remaining = iter(parameters)
        values = []
        for given in inputs:
            value = builder.constant(given, INT64) if type(given) is int else next(remaining)
            values.append(builder.emit("list_split", [value]) if isinstance(given, Items) else value)
        results = builder.emit(name, values, attrs)
        results = results if isinstance(results, tuple) else [results]
        return [builder.emit("list_stack", [value], [1]) if value.is_list else value for value in results]

    return build


def batched(build, varies):
    def build_loop(builder, *parameters):
        zero, count = builder.constant(0, INT64), builder.emit("dim", [parameters[varies.index(True)]], [0])
        first_test, body = builder.emit("less", [zero, count]), builder.new_region()
        builder.enter(body)
        position = builder.carried(INT64, (), False)
        pairs = zip(parameters, varies, strict=True)
        outputs = build(
            builder, *(builder.emit("index", [x, position], [INTEGER]) if v else x for x, v in pairs)
        )
        following = builder.emit("add", [position, builder.constant(1, INT64)])
        next_test = builder.emit("less", [following, count])
        builder.leave()
        (counter,) = builder.loop(body, first_test, [zero], next_test, [following])
        return builder.batch(counter, count, outputs, 0, True)

    return build_loop


def items_like(name, x):
    """Other values that suit the op as well."""
    if x.dtype == bool:
        return np.stack([x, ~x, x])
    if x.dtype.kind in "fc":
        return np.stack([x, x * 0.95, x * 1.02])
    return np.stack([x, x[::-1] if x.ndim else x - 1, x if name in ("list_split", "power") else x // 2])


@pytest.mark.parametrize("name", CASES)
def test_batch_matches_items(name):
    for number, (inputs, attrs) in enumerate(CASES[name]):
        args = [np.asarray(getattr(given, "array", given)) for given in inputs if type(given) is not int]
        build = applying(name, inputs, attrs)
        one = Graph(build, args)
        choices = [varies for varies in itertools.product([True, False], repeat=len(args)) if any(varies)]
        for varies, dynamic in itertools.product(choices[:15], (False, True)):
            batch = [items_like(name, x) if v else x for x, v in zip(args, varies, strict=True)]
            rows = [[x[at] if v else x for x, v in zip(batch, varies, strict=True)] for at in range(ITEMS)]
            graph = Graph(
                batched(build, varies), batch, dynamic=dynamic, hosts=[(RuntimeError, ("tuple", []))]
            )
            for got, want in zip(graph(*batch), zip(*(one(*row) for row in rows), strict=True), strict=True):
                got = np.broadcast_to(got, np.shape(want)) if np.ndim(got) < np.ndim(want) else np.array(got)
                message = f"case {number}, varying {varies}, {dynamic=}"
                np.testing.assert_allclose(
                    got, np.stack(want), rtol=1e-11, atol=1e-13, err_msg=message, strict=True
                )
            counts = graph.program.op_counts()
            if name in ALWAYS_BATCHED:
                assert counts.get("while", 0) == counts.get("raise", 0), "the only loop may be a replay"


def test_running_out_of_memory_anywhere_in_a_rewrite_is_an_error():
    def body(builder, x, k):
        for _ in range(8):
            x = builder.emit("add", [x, builder.emit("index", [x, k], [INTEGER])])
            x = builder.emit("gather", [x, builder.emit("argsort", [x])], [0])
        return [test_rules.squared_while_small(builder, x, depth=1, size=20), builder.emit("nonzero", [x])]

    class Failing:
        def __init__(self, nth):
            self.builder, self.nth = _engine.Builder(), nth

        def __getattr__(self, name):
            return getattr(self.builder, name)

        def batch(self, *args):
            _engine.fail_nth_allocation(self.nth)
            try:
                return self.builder.batch(*args)
            finally:
                _engine.fail_nth_allocation(0)

    for nth in itertools.count(1):
        builder = Failing(nth)
        parameters = builder.parameter(FLOAT64, (-1, 20), "x"), builder.parameter(INT64, (-1,), "k")
        with contextlib.suppress(MemoryError):
            batched(body, (True, True))(builder, *parameters)
            break
    assert nth > 5
