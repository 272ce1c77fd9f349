"""Over random pipelines: a known count is the true one, and only the documented steps lose it."""

import dataclasses
import itertools
import random

import numpy as np
import pytest

from branchwise.data import INFINITE, UNKNOWN, Dataset

LIMIT = 400  # An infinite dataset is read this far.


@dataclasses.dataclass
class Pipeline:
    dataset: Dataset
    text: str
    may_lose: bool = False
    may_be_endless: bool = False
    is_batched: bool = False
    sizes_known: bool = True

    def then(self, step, *args, **changes):
        dataset = getattr(self.dataset, step)(*args)
        return dataclasses.replace(self, dataset=dataset, text=f"{self.text}.{step}{args}", **changes)


def draw_source(draw, is_batched):
    n = draw.choice([0, 1, 2, 5, 6, 11])
    if is_batched:
        rows = draw.randrange(1, 4)
        return Pipeline(
            Dataset.from_tensor_slices(np.ones((n, rows))), f"slices({n}, {rows})", is_batched=True
        )
    return draw.choice(
        [
            Pipeline(Dataset.range(n), f"range({n})"),
            Pipeline(Dataset.from_sequence(range(n)), f"sequence({n})"),
            Pipeline(Dataset.from_generator(lambda: range(n), n), f"generator({n}, {n})"),
            Pipeline(Dataset.from_generator(lambda: range(n)), f"generator({n})", may_lose=True),
        ]
    )


def draw_join(draw, p):
    other = draw_source(draw, p.is_batched)
    if draw.random() < 0.3:
        other = other.then("repeat", may_be_endless=True)
    first, second = draw.sample([p, other], 2)
    if p.is_batched or draw.random() < 0.5:
        dataset, text = first.dataset.concatenate(second.dataset), "concatenate"
    else:
        dataset, text = Dataset.zip(first.dataset, second.dataset).map(max), "zip"
    return dataclasses.replace(
        p,
        dataset=dataset,
        text=f"{text}({first.text}, {second.text})",
        may_lose=p.may_lose or other.may_lose,
        may_be_endless=p.may_be_endless or other.may_be_endless,
    )


def draw_step(draw, p):
    k = draw.randrange(1, 5)
    steps = [
        lambda: p.then("map", lambda x: x[1:] if p.is_batched and len(x) > 1 else x, sizes_known=False),
        lambda: p.then("shuffle", k, 0, sizes_known=False),
        lambda: p.then("repeat", k - 1),
        lambda: p.then("repeat", may_be_endless=True),
        lambda: p.then("take", draw.randrange(-1, 14)),
        lambda: p.then("skip", draw.randrange(-1, 7)),
        lambda: p.then("shard", k, draw.randrange(k)),
        lambda: p.then("cache"),
        lambda: p.then("prefetch", k),
        lambda: draw_join(draw, p),
    ]
    if p.is_batched:
        steps += [lambda: p.then("unbatch", is_batched=False, may_lose=p.may_lose or not p.sizes_known)] * 3
    else:
        kind = draw.choice(["batch", "padded_batch"])
        args = (k, draw.random() < 0.3) if kind == "batch" else (k,)
        steps += [lambda: p.then(kind, *args, is_batched=True, sizes_known=True)] * 4
    if not p.may_be_endless and draw.random() < 0.3:  # Filtering an endless dataset may never yield.
        steps.append(lambda: p.then("filter", lambda x: np.sum(x) % k, may_lose=True))
        steps.append(
            lambda: p.then("flat_map", lambda x: Dataset.from_sequence([x] * (k - 1)), may_lose=True)
        )
    return draw.choice(steps)()


def check(p):
    claimed = p.dataset.cardinality()
    assert claimed != UNKNOWN or p.may_lose, p.text
    if claimed != UNKNOWN:
        limit = LIMIT if claimed == INFINITE else claimed + 1
        true = sum(1 for _ in itertools.islice(p.dataset, limit))
        assert true == (LIMIT if claimed == INFINITE else claimed), p.text


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_a_known_cardinality_is_the_true_count(first_seed):
    for seed in range(first_seed, first_seed + 100):
        draw = random.Random(seed)
        p = draw_source(draw, draw.random() < 0.2)
        for _ in range(draw.randrange(1, 8)):
            p = draw_step(draw, p)
        if p.is_batched:
            check(p.then("take", 9).then("unbatch", may_lose=p.may_lose or not p.sizes_known))
        check(p)


def test_shuffled_batches_keep_their_rows_unless_the_short_one_may_be_left_out():
    assert len(Dataset.range(10).batch(4).shuffle(3).unbatch()) == 10
    assert len(Dataset.range(12).batch(4).shuffle(3).take(2).unbatch()) == 8
    assert Dataset.range(10).batch(4).shuffle(3).take(2).unbatch().cardinality() == UNKNOWN


def test_huge_counts_cost_nothing():
    assert Dataset.range(10**12).batch(7).unbatch().repeat(10**9).cardinality() == 10**21
