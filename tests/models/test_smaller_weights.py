"""`from_pretrained(..., weights=...)`."""

import pickle
import re
import tracemalloc

import numpy as np
import pytest
from families import IDS, SIZES

import branchwise as bw
from branchwise.models import checkpoints

load = bw.models.AutoModelForCausalLM.from_pretrained


def saved(folder, family="llama", **changes):
    settings = SIZES[family] | {"hidden_size": 72, "vocab_size": 70, "num_hidden_layers": 1} | changes
    model = bw.models.AutoModelForCausalLM.from_config(bw.models.AutoConfig.for_model(family, **settings))
    model.save_pretrained(folder)
    return model


@pytest.fixture
def short_bands(monkeypatch):
    monkeypatch.setattr(checkpoints, "_BAND_ELEMENTS", 1)


@pytest.mark.parametrize(("family", "weights"), [("llama", "int8"), ("gpt2", "bfloat16"), ("gpt2", "int8")])
def test_matrices_are_rounded_and_nothing_else(tmp_path, short_bands, family, weights):
    full = saved(tmp_path / "full", family)
    small = load(tmp_path / "full", weights=weights)
    for ours, original in zip(small.weights, full.weights, strict=True):
        storage = weights if ours.ndim == 2 and min(ours.shape) >= 32 else "float32"
        assert ours.storage == storage
        np.testing.assert_array_equal(ours, bw.Variable(original, storage=storage))
    small.save_pretrained(tmp_path / "small")
    decoded = load(tmp_path / "small")
    np.testing.assert_equal(decoded.get_weights(), small.get_weights())
    np.testing.assert_allclose(pickle.loads(pickle.dumps(small))(IDS), decoded(IDS), atol=1e-5)


def test_generating_never_decodes_a_whole_matrix(tmp_path):
    saved(tmp_path, tie_word_embeddings=True)
    model = load(tmp_path, weights="int8")
    graph = bw.function(lambda ids: model.generate(ids, max_new_tokens=3)).trace(IDS[:1])
    rest, readers = re.subn(r"compact_read \{.*?\}", "", str(graph), flags=re.DOTALL)
    assert readers > 0
    assert "decode(" not in rest
    tokens = graph(IDS[:1])
    np.testing.assert_array_equal(model(tokens).argmax(-1)[:, -4:-1], tokens[:, -3:])


def test_loading_holds_no_whole_tensor(tmp_path, short_bands, monkeypatch):
    size = saved(tmp_path, vocab_size=8000).base_model.words.embeddings.numpy().nbytes
    fill, peaks = checkpoints._fill, []

    def measured(*args):
        tracemalloc.start()
        fill(*args)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(checkpoints, "_fill", measured)
    load(tmp_path, weights="int8")
    assert 0.25 * size < max(peaks) < 0.45 * size


def test_what_cannot_be_stored_is_named(tmp_path):
    model = saved(tmp_path)
    with pytest.raises(ValueError, match="weights must be 'float32', 'bfloat16' or 'int8', not 'int4'"):
        load(tmp_path, weights="int4")
    model.base_model.words.embeddings[3, 4] = np.nan
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"embed_tokens\.weight cannot be stored as int8"):
        load(tmp_path, weights="int8")
