"""Tiny random checkpoints, written by the transformers library and run by both."""

import json

import numpy as np
import pytest

import branchwise as bw
from branchwise.models import parts
from branchwise.models.generation import config as generation_config

pytestmark = pytest.mark.peer

SIZES = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
IDS = np.array([[5, 9, 3, 7, 11], [1, 1, 6, 4, 10], [1, 2, 2, 2, 8]])


def both(folder, name, **settings):
    import torch
    import transformers

    kind = getattr(transformers, "GPT2LMHeadModel" if name == "GPT2" else name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**SIZES | settings))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return getattr(bw.models, name).from_pretrained(folder), kind.from_pretrained(folder)


def tensors(inputs):
    import torch

    return {name: torch.tensor(value) for name, value in inputs.items()}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(("GPT2", {"activation_function": name}) for name in parts.ACTIVATIONS),
        ("GPT2", {"scale_attn_weights": False}),
        ("GPT2", {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True}),
        ("GPT2", {"tie_word_embeddings": False, "n_inner": 5}),
        ("BertModel", {"tie_word_embeddings": False, "intermediate_size": 8}),
        ("BertForMaskedLM", {"tie_word_embeddings": False, "intermediate_size": 8}),
        ("BertForMaskedLM", {"hidden_act": "silu", "intermediate_size": 8, "layer_norm_eps": 0.1}),
        ("BertForSequenceClassification", {"num_labels": 1, "intermediate_size": 8}),
    ],
)
def test_outputs(tmp_path, name, settings):
    ours, theirs = both(tmp_path, name, **settings)
    mask = (IDS != 1).astype(np.int64)
    for extra in ({}, {"position_ids": IDS[::-1].copy()}):
        inputs = {"input_ids": IDS, "attention_mask": mask} | extra
        got = ours(**inputs) if name == "GPT2" else ours(**inputs)[0]
        want = theirs(**tensors(inputs))[0].detach().numpy()
        rows = mask == 1 if want.ndim == 3 else ...
        np.testing.assert_allclose(got[rows], want[rows], atol=1e-4)


CHOICES = {
    "eos_token_id": [None, 3, 7, [4, 13], [0, 7, 15, 17]],
    "pad_token_id": [None, 0, 1],
    "num_beams": [1, 1, 2, 4],
    "length_penalty": [1.0, 0.0, 2.0, -1.0],
    "early_stopping": [False, True, "never"],
    "repetition_penalty": [1.0, 1.0, 1.7],
    "no_repeat_ngram_size": [0, 0, 1, 2, 9],
    "min_new_tokens": [None, None, 3],
    "min_length": [0, 7],
    "suppress_tokens": [None, None, [5, 12]],
    "begin_suppress_tokens": [None, None, [3, 7, 13]],
    "max_new_tokens": [None, 1, 9],
    "max_length": [12, 14],
}


@pytest.mark.filterwarnings("ignore")
def test_generate_with_random_settings(tmp_path):
    ours, theirs = both(tmp_path, "GPT2")
    rng = np.random.default_rng(0)
    for _ in range(60):
        settings = {name: values[rng.integers(len(values))] for name, values in CHOICES.items()}
        settings["num_return_sequences"] = int(rng.integers(settings["num_beams"])) + 1
        inputs = {"input_ids": IDS} | ({"attention_mask": (IDS != 1) * 1} if rng.integers(2) else {})
        want = theirs.generate(**tensors(inputs), **settings)
        assert ours.generate(**inputs, **settings).tolist() == want.tolist(), settings


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
@pytest.mark.parametrize(
    "stored", [{}, {"max_length": 9, "num_beams": 2}, {"eos_token_id": 13, "pad_token_id": 1}]
)
def test_stored_generation_settings(tmp_path, file, stored):
    ours, theirs = both(tmp_path, "GPT2", eos_token_id=7)
    (tmp_path / "generation_config.json").unlink()
    others = json.loads((tmp_path / file).read_text()) if file == "config.json" else {}
    (tmp_path / file).write_text(json.dumps(others | stored))
    want = theirs.from_pretrained(tmp_path).generate(**tensors({"input_ids": IDS}))
    assert ours.from_pretrained(tmp_path).generate(IDS).tolist() == want.tolist()


def test_every_generation_setting_is_known():
    import transformers

    known = {*generation_config._NAMES, *generation_config._OFF}
    # These choose how the same tokens are computed, or belong to other kinds of model.
    harmless = (
        "cache",
        "compile",
        "assistant",
        "lookbehind",
        "batching",
        "prefill",
        "version",
        "_from_model",
    )
    harmless += ("decoder_start_token_id", "max_matching_ngram_size", "speculation_type")
    others = transformers.GenerationConfig().to_dict().keys() - known
    assert [name for name in others if not any(word in name for word in harmless)] == []
