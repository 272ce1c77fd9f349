"""Random nests of branches and loops, optimised and run, against the same statements run in NumPy.

A statement maps a dict of variables to a new one, through a machine that either computes or builds.
"""

import random

import numpy as np
import pytest
from control import INT64, as_value, cond, op, repeat
from graphs import Graph

from branchwise import _engine

INTEGERS, VECTORS, FLAGS, LISTS = ["i", "j", "k"], ["u", "v", "w"], ["p", "q"], ["r", "s"]
PAIRS = ["y", "z"]  # Complex scalars, which take two registers.
NAMES = INTEGERS + VECTORS + FLAGS + PAIRS + LISTS


def updated(vector, value, position):
    result = vector.copy()
    result[position] = value
    return result


# For each op: what it assigns, its operands, its attributes, and NumPy's version.
OPS = [
    ("add", INTEGERS, [INTEGERS, INTEGERS], [], np.add),
    ("subtract", INTEGERS, [INTEGERS, [1, 3]], [], np.subtract),
    ("remainder", INTEGERS, [INTEGERS, [2, 3]], [], np.remainder),
    ("less", FLAGS, [INTEGERS, [*INTEGERS, 1]], [], np.less),
    ("invert", FLAGS, [FLAGS], [], np.invert),
    ("add", VECTORS, [VECTORS, INTEGERS], [], np.add),
    ("add", VECTORS, [VECTORS, VECTORS], [], np.add),
    ("subtract", PAIRS, [PAIRS, [*PAIRS, 1 + 2j]], [], np.subtract),
    ("py_multiply", PAIRS, [PAIRS, [1j, -1j]], [], np.multiply),
    ("where", PAIRS, [FLAGS, PAIRS, PAIRS], [], lambda *operands: np.where(*operands)[()]),
    ("less", FLAGS, [PAIRS, PAIRS], [], np.less),
    ("load", VECTORS, [VECTORS], [], lambda x: x),
    ("index", VECTORS, [VECTORS, [-1]], [12], lambda x, step: x[::step]),
    ("index", INTEGERS, [VECTORS, [0, -1, 1, 0, "k"]], [0], lambda x, i: x[i]),
    ("update", VECTORS, [VECTORS, INTEGERS, [0, 1, -1]], [0], updated),
    ("dim", INTEGERS, [VECTORS], [0], lambda x: np.int64(len(x))),
    ("list_append", LISTS, [LISTS, VECTORS], [], lambda items, x: [*items, x]),
    ("list_length", INTEGERS, [LISTS], [], lambda items: np.int64(len(items))),
]


class Computer:
    def apply(self, name, operands, attrs, function):
        return function(*operands)

    def constant(self, value):
        return np.asarray(value)[()]

    def branch(self, test, if_true, if_false, variables):
        return (if_true if test else if_false)(self, variables)

    def repeat(self, count, body, variables):
        for _ in range(count):
            variables = body(self, variables)
        return variables


class Emitter:
    def __init__(self, builder):
        self.b = builder

    def apply(self, name, operands, attrs, function):
        try:
            return op(self.b, name, *operands, attrs=attrs)
        except IndexError:
            # Hidden from the builder, the constants fail only in a run that gets here.
            return op(self.b, name, *cond(self.b, True, lambda: operands, lambda: operands), attrs=attrs)

    def constant(self, value):
        return as_value(self.b, value)

    def branch(self, test, if_true, if_false, variables):
        sides = [lambda side=side: side(self, variables).values() for side in (if_true, if_false)]
        return dict(zip(NAMES, cond(self.b, test, *sides), strict=True))

    def repeat(self, count, body, variables):
        def iterate(_, *state):
            return body(self, dict(zip(NAMES, state, strict=True))).values()

        results = repeat(self.b, count, iterate, variables.values(), sizes_vary=True)
        return dict(zip(NAMES, results, strict=True))


def random_op(rng):
    name, targets, choices, attrs, function = rng.choice(OPS)
    target, operands = rng.choice(targets), [rng.choice(choice) for choice in choices]
    return lambda machine, variables: (
        variables | {target: machine.apply(name, [variables.get(o, o) for o in operands], attrs, function)}
    )


def random_statement(rng, depth):
    kind = rng.choice(["op"] * 6 + ["alias", "swap", "constant"] + ["branch", "branch", "loop"] * (depth > 0))
    if kind == "op":
        return random_op(rng)
    if kind == "constant":
        name, value = rng.choice(
            [("i", 2), ("p", True), ("p", False), ("q", True), ("u", np.array([7, 8, 9]))]
        )
        return lambda machine, variables: variables | {name: machine.constant(value)}
    if kind in ("alias", "swap"):
        a, b = rng.sample(rng.choice([INTEGERS, VECTORS, FLAGS, PAIRS, LISTS]), 2)
        return lambda machine, variables: (
            variables | {b: variables[a if kind == "swap" else b], a: variables[b]}
        )
    first, second = random_block(rng, depth - 1), random_block(rng, depth - 1)
    if kind == "branch":
        flag = rng.choice(FLAGS)
        return lambda machine, variables: machine.branch(variables[flag], first, second, variables)
    counter = rng.choice(INTEGERS)
    return lambda machine, variables: machine.repeat(
        machine.apply("remainder", [variables[counter], 3], [], np.remainder), first, variables
    )


def random_block(rng, depth, longest=4):
    statements = [random_statement(rng, depth) for _ in range(rng.randint(0, longest))]

    def run(machine, variables):
        for statement in statements:
            variables = statement(machine, variables)
        return variables

    return run


def random_inputs(rng):
    integers = [np.int64(rng.randint(-2, 2)) for _ in INTEGERS]
    vectors = [np.array(rng.sample(range(-2, 3), 3)) for _ in VECTORS]
    pairs = [np.complex128(rng.randint(-2, 2), rng.randint(-2, 2)) for _ in PAIRS]
    return integers + vectors + [np.bool_(rng.random() < 0.5) for _ in FLAGS] + pairs


def outcome(function, *arguments):
    try:
        return [np.asarray(value).tolist() for value in function(*arguments)]
    except IndexError as error:
        return str(error)


def check_program(seed):
    rng = random.Random(seed)
    program = random_block(rng, depth=3, longest=12)
    returned = rng.choices(NAMES, k=rng.randint(1, 6))

    def run(machine, inputs):
        variables = program(machine, dict(zip(NAMES, inputs, strict=True)))
        return [variables[name] for name in returned]

    def build(b, *parameters):
        return run(Emitter(b), [*parameters, *[b.empty_list(INT64, (-1,))] * len(LISTS)])

    graph = Graph(build, random_inputs(rng), dynamic=True)
    for _ in range(4):
        inputs = random_inputs(rng)
        before = repr(inputs)
        assert outcome(graph, *inputs) == outcome(run, Computer(), [*inputs, [], []]), seed
        assert repr(inputs) == before


@pytest.mark.parametrize("batch", range(4))
def test_random_graphs_match_numpy_and_leak_nothing(batch):
    live = _engine.live_allocations()
    for seed in range(250 * batch, 250 * (batch + 1)):
        check_program(seed)
    assert _engine.live_allocations() <= live
