"""The list ops, against Python's lists."""

import numpy as np
import pytest
from graphs import DTYPES, run_graph
from layouts import (
    INT64,
    assert_same,
    encode_key,
    integers,
    outcome,
    pick,
    random_array,
    random_shape,
    random_slice,
)


def emit_list(builder, items):
    result = builder.empty_list(items[0].dtype, items[0].shape)
    for item in items:
        result = builder.emit("list_append", [result, item])
    return result


def apply_random_change(rng, builder, staged, plain, value, item):
    """Change both lists alike, mostly at their ends. The plain one is copied, since lists are values."""
    plain = list(plain)
    position = pick(rng, [0, 0, -1, int(rng.integers(-len(plain), len(plain) + 1)) // 2])
    name = pick(rng, ["append", "insert"] * 3 + (["set", "delete", "delete", "delete"] if plain else []))
    if name == "append":
        plain.append(item)
        operands = [value]
    elif name == "insert":
        position = pick(rng, [position, position, position, 999, -999])
        plain.insert(position, item)
        operands = [position, value]
    elif name == "set":
        plain[position] = item
        operands = [position, value]
    else:
        del plain[position]
        operands = [position]
    return builder.emit(f"list_{name}", [staged, *integers(builder, *operands)]), plain


@pytest.mark.parametrize("rank", [0, 1, 3])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_random_changes(dtype, rank):
    rng = np.random.default_rng([DTYPES.index(dtype), rank])
    items = [random_array(rng, random_shape(rng, rank, rank), dtype) for _ in range(12)]
    expected = []

    def build(builder, *values):
        staged, plain = builder.empty_list(dtype, values[0].shape), []
        outputs = []
        for step in range(200):
            chosen = rng.integers(len(items))
            staged, plain = apply_random_change(rng, builder, staged, plain, values[chosen], items[chosen])
            if step % 66 == 1:
                outputs += [
                    staged,
                    builder.emit("list_length", [staged]),
                    builder.emit("list_extend", [staged, staged]),
                ]
                expected.extend([plain, len(plain), plain + plain])
        return outputs

    assert_same(run_graph(build, items), expected)


@pytest.mark.parametrize("position", [0, 2, 3, -1, -3, -4, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    ("name", "method"), [("get", "__getitem__"), ("set", "__setitem__"), ("delete", "__delitem__")]
)
def test_positions(name, method, position):
    def build(builder, index):
        staged = emit_list(builder, integers(builder, 5, 6, 7))
        return builder.emit(f"list_{name}", [staged, index, *integers(builder, *extra)])

    def reference():
        plain = [5, 6, 7]
        result = getattr(plain, method)(position, *extra)
        return plain if result is None else result

    extra = [9] if name == "set" else []
    assert_same(outcome(lambda: run_graph(build, [position])), outcome(reference))


def test_slices():
    rng = np.random.default_rng(0)

    def build(builder, *bounds):
        return builder.emit("list_slice", [emit_list(builder, integers(builder, *range(6))), *bounds], items)

    for _ in range(200):
        part = random_slice(rng)
        operands, items = encode_key([part])
        assert_same(outcome(lambda: run_graph(build, operands)), outcome(lambda: list(range(6))[part]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_stack_and_concatenate(dynamic):
    rng = np.random.default_rng(1)

    def join(name, attr):
        def build(builder, *values):
            return builder.emit(name, [emit_list(builder, values)], [attr])

        return outcome(lambda: run_graph(build, items, dynamic=dynamic))

    for _ in range(150):
        shape, dtype = random_shape(rng, 0, 4), pick(rng, DTYPES)
        items = [
            random_array(rng, [size + (rng.random() < 0.1) for size in shape], dtype)
            for _ in range(rng.integers(1, 5))
        ]
        axis = int(rng.integers(max(len(shape), 1)))
        assert_same(join("list_stack", 0), outcome(lambda: np.stack(items)))
        assert_same(join("list_concatenate", axis), outcome(lambda: np.concatenate(items, axis)))


def test_joining_nothing():
    def join(name, attr):
        def build(builder, x):
            return builder.emit(name, [builder.empty_list(INT64, (3, -1, x.shape[0]))], [attr])

        return outcome(lambda: run_graph(build, [np.zeros(5)], dynamic=True))

    assert_same(join("list_stack", 1), np.zeros((0, 3, 0, 0), INT64))
    assert_same(join("list_stack", 0), outcome(lambda: np.stack([])))
    assert_same(join("list_concatenate", 0), outcome(lambda: np.concatenate([])))


def test_an_update_of_an_item_leaves_the_list_alone():
    def build(builder, x):
        staged = emit_list(builder, [builder.emit("copy", [x])])
        item = builder.emit("list_get", [staged, *integers(builder, 0)])
        return builder.emit("update", [item, *integers(builder, 9, 0)], [0]), staged

    assert_same(run_graph(build, [np.arange(2)]), ([9, 1], [[0, 1]]))
