"""Forges the documents of saved graphs: at random, and in ways that are likely to load."""

import contextlib
import functools
import itertools
import re

import numpy as np

from branchwise import _engine
from branchwise.base.dtypes import DTYPES
from branchwise.saving import reading

OPS = _engine.op_names()
DTYPE_NAMES = [dtype.name for dtype in DTYPES]
EXTREMES = [2**31 - 1, 2**31, -(2**31), 2**32, 2**40, 2**61, 2**62, -(2**62), 2**63 - 1, -(2**63)]
INTEGERS = [*EXTREMES, *range(-5, 18), *[0, 1] * 10, *[-1, 2, 3] * 3]
TAGS = """array array0 scalar number static object objects tuple list dict call choice absent items once
    keep feed variable any missing sequence constant placeholder empty_list cond while raise check
    callback handled""".split()
ODDITIES = [None, True, "", "eval", "\0", "\ud800", [], [[]], {}, 0.5, float("nan"), 2**64]


def integer(rng):
    return rng.choice(INTEGERS)


@functools.cache
def arities(op):
    """Return the numbers of inputs and of attributes that an op may take, up to a few."""
    builder, found = _engine.Builder(), []
    value = builder.parameter(np.dtype("float64"), (-1,), "x")
    for input_count, attr_count in itertools.product(range(6), range(4)):
        try:
            builder.emit(op, [value] * input_count, [0] * attr_count)
        except Exception as error:
            if re.search(r"cannot take \d", str(error)):
                continue
        found.append((input_count, attr_count))
    return found


def shape(rng):
    rank = rng.choice([0, 1, 1, 2, 2, 3, 4, _engine.MAX_RANK - 1, _engine.MAX_RANK])
    return rng.choices([0, 1, 1, 2, 3, 5, 17] if rank < 5 else [1] * 9 + [2], k=rank)


def array(rng, dtype, sizes):
    """Small numbers, which can serve as indices, and now and then an extreme one."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    values = numbers.integers(rng.choice([0, -2]), rng.choice([1, 2, 4]), sizes).astype(dtype)
    if values.size and rng.random() < 0.2:
        extremes = [np.nan, np.inf, -1e30] if values.dtype.kind == "f" else EXTREMES
        values.flat[rng.randrange(values.size)] = np.array(rng.choice(extremes)).astype(dtype)
    if values.dtype == bool and rng.random() < 0.2:
        values.view(np.uint8)[...] *= 7  # A file may hold any byte.
    return values


def places_in(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, (list, dict)):
            yield from places_in(item)


def regions_in(region):
    yield region
    for node in region["nodes"]:
        for inner in node[5]:
            yield from regions_in(inner)


def scramble(rng, document, tensors):
    """Change one item anywhere, with no regard for its meaning."""
    places = list(places_in(document))
    holder, key = rng.choice(places)
    item, chance = holder[key], rng.random()
    if type(item) is int and chance < 0.8:
        holder[key] = item + rng.randint(-3, 3) if chance < 0.5 else integer(rng)
    elif type(item) is bool and chance < 0.8:
        holder[key] = not item
    elif type(item) is str and chance < 0.8:
        holder[key] = rng.choice(next((words for words in (OPS, DTYPE_NAMES) if item in words), TAGS))
    elif type(holder) is list and chance < 0.4:
        holder[key : key + 1] = rng.choice([[], [item, item]])
    else:
        holder[key] = rng.choice([*ODDITIES, integer(rng)])


def change_constant(rng, document, tensors):
    if not document["leaves"]:
        return
    leaf = rng.choice(document["leaves"])
    if rng.random() < 0.2:
        leaf[4] = "placeholder"
    elif leaf[2] and leaf[4] == "constant":
        tensors[leaf[5]] = array(rng, leaf[1], leaf[2] if rng.random() < 0.5 else shape(rng))
    else:
        leaf[5] = np.array(integer(rng)).astype(leaf[1]).tobytes().hex()


def change_tensor(rng, document, tensors):
    dtype = rng.choice([*DTYPE_NAMES, "bfloat16"])
    sizes = rng.choice([shape(rng), [1] * (_engine.MAX_RANK + 1), [0, 2**40, 2**15]])
    tensors[rng.choice(sorted(tensors))] = array(rng, dtype, sizes)


def change_input(rng, document, tensors):
    """Give a parameter other sizes or another dtype, in the graph and in whatever feeds it."""
    parameters = document["body"]["parameters"]
    if not parameters:
        return
    position = rng.randrange(len(parameters))
    parameter = parameters[position]
    if rng.random() < 0.3:
        parameter[1] = rng.choice(DTYPE_NAMES)
    parameter[2] = [rng.choice([size, size, -1, -1, 0, 1, 33]) for size in parameter[2]]
    for holder, key in places_in(document["positional"]):
        if key == 0 and holder[0] in ("array", "scalar", "feed") and holder[1] == position:
            holder[:] = ["feed", position, "x", ["dtype", parameter[1]], ["tuple", *parameter[2]]]
            break
    for fed, _, name in document["captures"]:
        if fed == position:
            tensors[name] = array(rng, parameter[1], [abs(size) for size in parameter[2]])


def change_node(rng, document, tensors):
    nodes = [node for region in regions_in(document["body"]) for node in region["nodes"]]
    if not nodes:
        return
    node, other = rng.choice(nodes), rng.choice(nodes)
    if node[4] and rng.random() < 0.5:
        node[4][rng.randrange(len(node[4]))] = integer(rng)
    elif node[2] and other[2] and rng.random() < 0.7:
        node[2][rng.randrange(len(node[2]))] = rng.choice(other[2])
    else:
        node[0] = rng.choice(OPS)


def drop_a_value(rng, document, tensors):
    """Pass a placeholder where a branch or a loop passed a value that is used."""
    regions = list(regions_in(document["body"]))
    lists = [region["yields"] for region in regions]
    lists += [node[2] for region in regions for node in region["nodes"] if node[0] == "while"]
    if keys := rng.choice(lists):
        key = -rng.getrandbits(30)
        document["leaves"].append([key, "float64", [], False, "placeholder", None])
        keys[rng.randrange(len(keys))] = key


class Grower(reading._Reader):
    """Reads a document and edits it on the way: it adds ops that the engine accepts, and uses them."""

    def __init__(self, rng, document, tensors):
        super().__init__(document, tensors)
        self.rng = rng
        self.keys = itertools.count(10**6)
        self.rate = rng.choice([0, 1, 3, 8]) / sum(len(r["nodes"]) + 1 for r in regions_in(document["body"]))

    def define(self, key, saved_shape, value):
        if len(saved_shape) != len(value.shape):
            saved_shape[:] = [max(size, -1) for size in value.shape]
        super().define(key, saved_shape, value)

    def nodes(self, region):
        waiting, region["nodes"] = region["nodes"], []
        for node in [*waiting, None]:
            while self.rng.random() < min(self.rate, 0.8):
                self.grow(region, region["yields"] if node is None else node[2])
            if node is not None:
                region["nodes"].append(node)
                super().nodes({"nodes": [node]})

    def constant(self):
        key, rng = next(self.keys), self.rng
        dtype = rng.choice(["int64", "int64", rng.choice(DTYPE_NAMES)])
        if sizes := shape(rng) if rng.random() < 0.3 else []:
            contents = str(key)
            self.tensors[contents] = array(rng, dtype, sizes)
        else:
            contents = np.array(integer(rng)).astype(dtype).tobytes().hex()
        is_list = rng.random() < 0.05
        self.leaves[key] = [dtype, sizes, is_list, "empty_list" if is_list else "constant", contents]
        self.document["leaves"].append([key, *self.leaves[key]])
        return key

    def grow(self, region, next_inputs):
        rng = self.rng
        visible = [key for key, value in self.values.items() if self.builder.is_visible(value)]
        visible += [self.constant() for _ in range(3)]
        choices = [*visible, *visible[-7:] * (len(visible) // 7)]
        op = rng.choice(STRUCTURAL_OPS if rng.random() < 0.8 else OPS)
        for _ in range(15):
            input_count, attr_count = rng.choice(arities(op))
            keys, attrs = rng.choices(choices, k=input_count), rng.choices(INTEGERS, k=attr_count)
            with contextlib.suppress(Exception):
                results = self.builder.emit(op, list(map(self.value, keys)), attrs)
                break
        else:
            return
        declared = []
        for value in (results,) if isinstance(results, _engine.Value) else results:
            key = next(self.keys)
            self.values[key] = value
            declared.append([key, value.dtype.name, [-1] * len(value.shape), value.is_list])
            self.use(key, region, next_inputs)
        region["nodes"].append([op, 0, keys, declared, attrs, []])

    def use(self, key, region, next_inputs):
        def kind(value):
            return value.dtype, len(value.shape), value.is_list

        for at, used in enumerate(next_inputs):
            if kind(self.value(used)) == kind(self.values[key]) and self.rng.random() < 0.7:
                next_inputs[at] = key
                return
        if region is self.document["body"]:
            template = ["array" if self.values[key].shape else "scalar", len(region["yields"])]
            if self.values[key].is_list:
                template = ["list", [["items", [template[1]], [template[0], 0]]]]
            self.document["result"] = ["tuple", [self.document["result"], template]]
            region["yields"].append(key)


def _is_arithmetic(op):
    return isinstance(getattr(np, op, None), np.ufunc) and op != "matmul"


STRUCTURAL_OPS = [op for op in OPS if not _is_arithmetic(op)]
CHANGES = {
    scramble: 3,
    change_constant: 3,
    change_input: 3,
    change_node: 3,
    drop_a_value: 2,
    change_tensor: 1,
}


def forge(rng, document, tensors):
    """Change a document and its tensors in place."""
    # A change may trip over an earlier one. What it did until then is a forgery too.
    for change in rng.choices(list(CHANGES), list(CHANGES.values()), k=rng.choice([0, 1, 1, 1, 2, 3])):
        with contextlib.suppress(Exception):
            change(rng, document, tensors)
    with contextlib.suppress(Exception):
        Grower(rng, document, tensors).build_body()
