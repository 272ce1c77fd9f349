"""A forged file is refused, or its graph runs within bounds. Each kind that once did neither has a test."""

import collections
import os

import fuzz_loader
import numpy as np
import originals
import pytest

import branchwise as bw
from branchwise.saving import container


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.safetensors"


@pytest.mark.filterwarnings("ignore")
def test_random_forgeries(path):
    files = []
    for function in (originals.indexing, originals.listing, originals.looping):
        bw.save(bw.function(function).trace(bw.TensorSpec((None, 3), "float32"), np.int64(1)), path)
        files.append(originals.read(path))
    count = int(100 * float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1")))
    seen = collections.Counter(
        outcome for number in range(count) for outcome in fuzz_loader.attempt(number, files, path)
    )
    assert count > seen["loaded"] >= seen["ran to the end"] > count / 10


def forged(path, function, args, change):
    bw.save(bw.function(function).trace(*args), path)
    document, tensors = container.read(path, "graph")
    change(document)
    container.write(path, "graph", document, tensors)
    return bw.load(path)


def test_a_placeholder_cannot_be_reshaped_into_a_size_that_it_lacks(path):
    """It has no rows, whatever its type says, so the size left to work out is not the inferred one."""

    def f(x):
        y = x * 2 if x.sum() > 0 else x * 3
        return y.reshape(len(x), -1)[0] * 2 + 1

    def drop_one_side(document):
        cond = next(node for node in document["body"]["nodes"] if node[0] == "cond")
        cond[5][1]["yields"] = [999]
        document["leaves"].append([999, "float64", [-1, 2, 32], False, "placeholder", None])

    graph = forged(path, f, [bw.TensorSpec((None, 2, 32), "float64")], drop_one_side)
    graph.compile()
    assert graph(np.ones((3, 2, 32))).tolist() == [5] * 64
    with pytest.raises(ValueError, match="cannot reshape"):
        graph(-np.ones((3, 2, 32)))


def test_a_graph_prints_whatever_its_file_was_called(path):
    def rename(document):
        for line in document["lines"]:
            line[0] = os.fsdecode(b"caf\xe9.py")

    assert "caf?.py:" in str(forged(path, lambda x: x * 2, [np.ones(2)], rename))
