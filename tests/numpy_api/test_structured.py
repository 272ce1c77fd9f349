"""Structured arrays, against NumPy: packed and aligned, by column and by record."""

import numpy as np
import pytest
from oracle import assert_same, check

import branchwise as bw

FIELDS = [
    ("id", np.int16),
    ("mass", np.float64),
    ("position", np.float32, 2),
    ("state", [("alive", np.bool_), ("charge", np.int64), ("spin", np.float64, (2, 2))]),
]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
PAIR = np.dtype([("key", np.int8), ("value", np.float64)])
NAMED = np.dtype([("name", "U4"), ("score", np.float32)])


def particles(dtype=PACKED, count=5):
    result = np.zeros(count, dtype)
    steps = np.arange(count)
    result["id"] = steps * 3 % 5
    result["mass"] = 1.5 + steps % 3
    result["position"] = np.arange(2 * count).reshape(count, 2) - 3
    result["state"]["alive"] = steps % 2
    result["state"]["charge"] = -steps
    result["state"]["spin"] = np.arange(4 * count).reshape(count, 2, 2) / 4
    return result


def pairs():
    return np.array([(3, 0.5), (1, 2.0), (3, -1.0), (2, 4.0), (1, 2.0), (0, 7.0)], PAIR)


def by_column(p, n):
    p["position"] += 0.5 * p["mass"][:, None]
    p["state"]["spin"][:, 0, ::-1] *= n
    p["id"][n:] = 7
    p["mass"][p["state"]["alive"]] = -1
    p["mass"][[0, 2]] += 2
    np.add.at(p["id"], [0, 0, 1], 1)
    p["position"].T[0] = p["mass"]
    return p["position"].sum(axis=0), p["state"]["spin"].diagonal(axis1=1, axis2=2), p["id"].reshape(-1, 1)


def by_record(p, n):
    for i in range(n):
        one = p[i]
        if one["position"][0] < 0:
            one["position"][1] *= -1
            one["state"]["charge"] += one[0]
        p["mass"][i] += p[i - 1]["mass"]
    return p[n], len(p[0]), p[1]["state"], type(p[0]).__name__, isinstance(p[0], np.ndarray)


def iterated(p, n):
    heaviest, kept = p[0], []
    for one in p:
        number, mass, position, _ = one
        position[0] = number + mass
        if mass > heaviest["mass"]:
            heaviest = one
        if number >= n:
            kept.append(one)
    heaviest["id"] = 99
    return heaviest, kept, np.array(kept), np.stack([one["position"] for one in kept])


def whole_records(p, n):
    p[0], p[1] = p[1], p[0]  # The records are views, so this is no swap.
    p[2] = (n, 0.25, (1, n), (True, 4, 0))
    p[3:] = p[2:-1]
    p[p["id"] == n] = 0
    p[[4, 0]] = p[[2, 1]]
    return p


def selections(p, n):
    chosen = p[p["id"] > n]
    chosen["mass"] = 0
    return (
        chosen,
        p[np.argsort(p["mass"], kind="stable")],
        p[::-2],
        p[None][0, n],
        p[n : n + 2].copy(),
        p[n, ...],
    )


def copies_of_a_record(p, n):
    for step, made in enumerate(
        [p[n].copy(), np.array(p[n]), np.array(p[n], p.dtype), np.copy(p[n]), p[[n]]]
    ):
        made["id"] += 10**step


def several_fields(p, n):
    p[["id", "mass"]] = p[["mass", "id"]]
    p[["mass", "id"]][n] = (0.5, 2)
    return p[["position", "id"]]


def facts(p, n):
    return (
        p.shape,
        len(p),
        p.ndim,
        p.size,
        p.itemsize,
        p.nbytes,
        p[:n].shape,
        [p[name].shape for name in p.dtype.names],
    )


def made_inside(p, n):
    out = np.zeros(n, p.dtype)
    for i in range(n):
        out[i] = p[-i]
        out["mass"][i] *= i
    grid = np.ones((2, n), dtype=[("x", "f4"), ("y", "i1", 3)])
    grid["y"][1, :, 0] = 5
    return out, grid, grid.T, np.zeros_like(p), np.empty(2, "i1,f8").shape, np.full(2, p[1]), grid.ravel()


def carried(p, n):
    while len(p) > n:
        p = p[p["id"] != p["id"].max()]
        p["mass"] *= 2
    return p


def field_or_plain(p, n):
    plain = np.ones(len(p))
    column = p["mass"] if n > 2 else plain
    column[0] = 42
    p["mass"][1] = plain[1] = -3
    return column.copy(), plain


def field_carried(p, n):
    mass = p["mass"]
    while mass.sum() > 4 * n:
        mass = mass / 2
    return mass


def rows_of_a_loop(p, n):
    rows = []
    for i in range(n):
        rows.append((i, p["mass"][i] / 2))
    return np.array(rows, dtype=PAIR), np.array([(n, 1.0), (2, n / 4)], PAIR), np.array([(1, 2)], PAIR)


def as_python(p, n):
    print(p[n], f"{p[:2]} {p['mass']}")
    return p[n].item(), p[:2].tolist(), p["mass"].tolist()


PROGRAMS = [
    by_column,
    by_record,
    iterated,
    whole_records,
    selections,
    copies_of_a_record,
    several_fields,
    facts,
    made_inside,
    carried,
    field_or_plain,
    field_carried,
    rows_of_a_loop,
    as_python,
]


@pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])
@pytest.mark.parametrize("function", PROGRAMS)
def test_programs(function, dtype):
    check(
        function, *((particles(dtype, count), np.int64(n)) for count, n in ((5, 1), (5, 3), (6, 4), (7, 2)))
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda p: (np.concatenate([p, p[:2]]), np.append(p, p[0]), np.stack([p, p[::-1]], axis=1)),
        lambda p: (np.delete(p, 1), np.insert(p, 2, p[0]), np.roll(p, 2), np.tile(p, 2), p.repeat(2)),
        lambda p: (
            p.take([0, 2]),
            np.take(p, 1),
            np.where(p["key"] > 1, p, p[0]),
            np.flip(p),
            np.split(p, 2),
        ),
        lambda p: (np.sort(p), np.sort(p, order="value"), p.argsort(order=["value"], kind="stable")),
        lambda p: (p.sort(order="key"), np.sort(p.reshape(2, 3), axis=0), p.reshape(3, 2).T.flatten()),
        lambda p: (p == p[1], p != p[::-1], p[1] == p[4], p[0] in p),
        lambda p: (p.astype([("a", "f4"), ("b", "i2")]), np.asarray(p[0]), np.array(p), np.copy(p)),
        lambda p: (p[2:].fill(p[0]), p[:1].fill((4, 0.5)), p[0].copy(), np.broadcast_to(p[1], 3).copy()),
        lambda p: np.concatenate([p[["value"]], p[["value"]]]),
        lambda p: (np.ones_like(p), np.array_equal(p, p[::-1]), np.array_equal(p, p), np.copyto(p, p[::-1])),
        lambda p: np.lib.stride_tricks.sliding_window_view(p["value"], 2).sum(axis=1),
        lambda p: p["missing"],
        lambda p: p[["key", "missing"]],
        lambda p: p[0][2],
        lambda p: p[p["key"][0] * 3],
        lambda p: p.__setitem__(0, (1, 2, 3)),
        lambda p: p.__setitem__(0, (300, 2)),
        lambda p: p[0].__setitem__("key", int(p["value"][5]) * 100),
    ],
)
def test_functions_and_errors(function):
    check(function, (pairs(),))


def test_results_are_views_of_the_argument():
    def views(p):
        return p, p["mass"], p[1:3], p[2], p[0]["position"]

    p = particles()
    whole, column, part, record, position = bw.function(views)(p)
    assert whole is p
    column[1], part["id"][1], record["mass"], position[0] = 10, 11, 12, 13
    assert (p["mass"][1], p["id"][2], p["mass"][2], p["position"][0, 0]) == (10, 11, 12, 13)


def test_a_result_shares_memory_with_its_field():
    @bw.function
    def made(n):
        out = np.zeros(n, PAIR)
        return out, out["value"]

    out, value = made(np.int64(3))
    value[1] = 2
    assert out[1].item() == (0, 2.0)


def test_overlapping_arguments():
    def shift(p, first, positions):
        first["position"][0] = 8
        p["position"] += 1
        return positions.sum() + first["position"][1]

    ours, theirs = particles(ALIGNED), particles(ALIGNED)
    assert bw.function(shift)(ours, ours[0], ours["position"]) == shift(theirs, theirs[0], theirs["position"])
    assert_same(ours, theirs)


def test_a_capture_is_read_and_written_on_every_call():
    table = particles()[::2]

    @bw.function
    def step(i):
        table[i]["mass"] += 1
        return table["mass"].sum()

    assert step(np.int64(0)) == 7.5 + 1
    table["mass"] = 0
    assert step(np.int64(1)) == 1
    assert table["mass"].tolist() == [0, 1, 0]


def test_each_dtype_has_its_own_trace():
    swapped = np.dtype([("value", np.float64), ("key", np.int8)])
    check(lambda p: p["value"] * p["key"], (pairs(),), (pairs().astype(swapped),), (pairs(),))


def test_fields_of_other_dtypes_are_carried_along():
    def best(people):
        people[0] = ("zoe", people["score"].max() + 1)
        return people[np.argsort(people["score"])]

    people = np.array([("ann", 3), ("bob", 1), ("cy", 2)], NAMED)
    check(best, (people,))
    with pytest.raises(bw.TraceError, match="the field `name` has the dtype <U4"):
        bw.function(lambda people: people["name"])(people)


def test_a_read_only_array_raises():
    p = pairs()
    p.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        bw.function(lambda p: p["key"].fill(0))(p)


def test_a_graph_takes_structured_arrays():
    assert bw.function(lambda p: p["value"].sum()).trace(pairs())(pairs()) == 14.5


@pytest.mark.parametrize(
    "function",
    [
        np.unique,
        lambda p: p.astype(float),
        lambda p: p["value"].astype(PAIR),
        lambda p: np.concatenate([p, p["value"]]),
        lambda p: bool(p[0]),
    ],
)
def test_refusals(function):
    with pytest.raises(bw.TraceError, match=r"test_structured.py:\d+.*(structured|records)"):
        bw.function(lambda p: function(p))(pairs())


def test_a_gradient_through_a_field_is_refused():
    def through(x):
        p = np.zeros(2, PAIR)
        p["value"] = x
        return p["value"].sum()

    with pytest.raises(bw.TraceError, match="gradient cannot pass through a field"):
        bw.grad(through)(np.ones(2))
    data = pairs()
    assert bw.grad(lambda w: (w * data["value"]).sum())(np.float64(2)) == 14.5
