"""Every family and head against the transformers library: tiny random checkpoints, and real ones."""

import json

import numpy as np
import pytest
from families import DECODERS, IDS, PAIRINGS, PIXELS, PROMPTS, ROPES, VARIANTS, inputs_for, settings_for

import branchwise as bw
from branchwise.base import nests

pytestmark = [pytest.mark.peer, pytest.mark.filterwarnings("error::UserWarning:test_families")]


def load(auto, source, **options):
    import torch
    import transformers

    kind = getattr(transformers, auto)
    return kind.from_pretrained(source, attn_implementation="eager", dtype=torch.float32, **options)


def both(folder, auto, family, stored=None, **changes):
    """Load one checkpoint with each library. `stored` goes into `config.json` as it is."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings_for(auto, family, **changes))
    model = getattr(transformers, auto).from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += (0.05 if family == "resnet" else 0.3) * torch.randn_like(weight)
        for name, statistic in model.named_buffers():
            if "running_" in name:
                statistic += torch.rand_like(statistic)
    model.save_pretrained(folder)
    if stored:
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | stored))
    return getattr(bw.models, auto).from_pretrained(folder), load(auto, folder)


def tensors(inputs):
    import torch

    return {name: torch.tensor(x) if isinstance(x, np.ndarray) else x for name, x in inputs.items()}


def assert_agree(ours, theirs, inputs, tolerance=1e-4):
    want = theirs(**tensors(inputs))
    want = [x.detach().numpy() for name in want if "cache" not in name for x in nests.flatten(want[name])]
    for got, expected in zip(nests.flatten(ours(**inputs)), want, strict=True):
        np.testing.assert_allclose(got, expected, atol=tolerance, rtol=tolerance, strict=True)


def assert_same_tokens(ours, theirs, **options):
    inputs = {"input_ids": PROMPTS, "attention_mask": (PROMPTS != 1).astype(np.int64)}
    want = theirs.generate(**tensors(inputs), **options)
    assert ours.generate(**inputs, **options).tolist() == want.tolist()


@pytest.mark.parametrize(("auto", "family"), PAIRINGS)
def test_every_pairing_gives_all_outputs_and_saves_for_transformers(tmp_path, auto, family):
    untied = {"tie_word_embeddings": False} if auto == "AutoModelForMaskedLM" else {}
    ours, theirs = both(tmp_path / "theirs", auto, family, num_labels=3, **untied)
    flags = {"output_hidden_states": True} | ({} if family == "resnet" else {"output_attentions": True})
    assert_agree(bw.function(ours), theirs, inputs_for(family))
    assert_agree(ours, theirs, inputs_for(family) | flags)

    ours.save_pretrained(tmp_path / "ours")
    again, report = load(auto, tmp_path / "ours", output_loading_info=True)
    assert not any(report.values()), report
    assert type(again).__name__ == again.config.architectures[0]
    assert_agree(ours, again, inputs_for(family))


@pytest.mark.parametrize("family", [*DECODERS, "bert", "roberta"])
def test_generate(tmp_path, family):
    ours, theirs = both(tmp_path, "AutoModelForCausalLM", family)
    assert_same_tokens(ours, theirs, max_new_tokens=12)
    assert_same_tokens(ours, theirs, max_new_tokens=6, num_beams=3)


@pytest.mark.parametrize("family", [*DECODERS, "bert", "roberta", "distilbert"])
def test_positions_that_start_again(tmp_path, family):
    ours, theirs = both(tmp_path, "AutoModel", family)
    inputs = {"input_ids": IDS, "position_ids": np.array([[2, 3, 4, 2, 3, 2, 3], [0, 1, 2, 3, 9, 10, 0]])}
    assert_agree(ours, theirs, inputs)
    assert_agree(bw.function(ours), theirs, inputs | {"use_cache": False})


@pytest.mark.parametrize("rope", ROPES, ids=lambda rope: rope["rope_type"])
@pytest.mark.parametrize("is_old", [False, True])
def test_rotary_positions(tmp_path, rope, is_old):
    stored = {"rope_parameters": {"rope_theta": 100.0} | rope}
    if is_old:
        scaling = {name.replace("rope_type", "type"): value for name, value in rope.items()}
        stored = {"rope_parameters": None, "rope_theta": 100.0, "rope_scaling": scaling}
    ours, theirs = both(
        tmp_path, "AutoModelForCausalLM", "llama", stored, head_dim=8, max_position_embeddings=12
    )
    assert_agree(ours, theirs, {"input_ids": IDS})
    if is_old:
        assert_same_tokens(ours, theirs, max_new_tokens=10)
    assert_agree(ours, theirs, {"input_ids": np.tile(IDS, 3)})


@pytest.mark.parametrize(("auto", "family", "changes"), VARIANTS)
def test_settings(tmp_path, auto, family, changes):
    ours, theirs = both(tmp_path, auto, family, **changes)
    is_windowed = "sliding_window" in changes  # There, padding may see no token at all.
    assert_agree(ours, theirs, {"input_ids": IDS} if is_windowed else inputs_for(family))
    if is_windowed:
        assert_same_tokens(ours, theirs, max_new_tokens=8)


def test_vit_on_images_of_another_size(tmp_path):
    ours, theirs = both(tmp_path, "AutoModel", "vit")
    for pixels in (PIXELS, np.tile(PIXELS, (1, 1, 2, 1))[..., :27, :9]):
        for f in (ours, bw.function(ours)):
            assert_agree(f, theirs, {"pixel_values": pixels, "interpolate_pos_encoding": True})


NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


@pytest.mark.parametrize(
    ("auto", "family", "changes"),
    [
        ("AutoModelForImageClassification", "resnet", {}),
        ("AutoModelForImageClassification", "vit", {}),
        ("AutoModelForSequenceClassification", "llama", {}),
        ("AutoModelForSequenceClassification", "roberta", NO_DROPOUT),
    ],
)
def test_a_step_of_fine_tuning(tmp_path, auto, family, changes):
    import torch

    ours, theirs = both(tmp_path / "before", auto, family, num_labels=3, **changes)
    inputs, labels = inputs_for(family), np.array([2, 0])
    theirs.train()(**tensors(inputs | {"labels": labels})).loss.backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    theirs.save_pretrained(tmp_path / "after")

    ours.compile(bw.optimizers.SGD(0.1), bw.losses.SparseCategoricalCrossentropy(from_logits=True))
    ours.fit(inputs, labels, verbose=0)
    for got, want in zip(ours.weights, ours.from_pretrained(tmp_path / "after").weights, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4, err_msg=got.path)


@pytest.mark.download
@pytest.mark.parametrize(
    ("auto", "name"),
    [
        ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("AutoModelForMaskedLM", "FacebookAI/roberta-base"),
        ("AutoModelForMaskedLM", "distilbert/distilbert-base-uncased"),
        ("AutoModelForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
        ("AutoModelForTokenClassification", "dslim/bert-base-NER"),
        ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
        ("AutoModelForImageClassification", "microsoft/resnet-50"),
    ],
)
def test_real_checkpoints(auto, name):
    ours, theirs = getattr(bw.models, auto).from_pretrained(name), load(auto, name)
    inputs = {"input_ids": np.where(IDS == 1, 1, IDS * 211), "attention_mask": (IDS != 1).astype(np.int64)}
    if auto == "AutoModelForImageClassification":
        inputs = {"pixel_values": PIXELS[:1].repeat(14, axis=2).repeat(14, axis=3)}
    assert_agree(bw.function(ours), theirs, inputs, tolerance=1e-3)
    if auto == "AutoModelForCausalLM":
        assert_same_tokens(ours, theirs, max_new_tokens=8)
