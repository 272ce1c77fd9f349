"""BERT: a tiny random checkpoint against plain NumPy, and the real ones against the transformers library."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import branchwise as bw

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = {
    "model_type": "bert",
    "vocab_size": 11,
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 6,
}
IDS = np.array([[1, 5, 10, 2], [1, 7, 0, 0]])
MASK, TYPES = np.minimum(IDS, 1), IDS % 2


def draw_tensors():
    matrices = {"pooler.dense": (8, 8), "cls.predictions.transform.dense": (8, 8)}
    norms = ["embeddings", "cls.predictions.transform"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            matrices[f"{layer}.attention.{part}"] = (8, 8)
        matrices |= {f"{layer}.intermediate.dense": (12, 8), f"{layer}.output.dense": (8, 12)}
        norms += [f"{layer}.attention.output", f"{layer}.output"]
    shapes = {"cls.predictions.bias": (11,)}
    for table, rows in {"word": 11, "position": 6, "token_type": 2}.items():
        shapes[f"embeddings.{table}_embeddings.weight"] = (rows, 8)
    for name, shape in (matrices | {f"{norm}.LayerNorm": (8,) for norm in norms}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


TENSORS = draw_tensors()


def write(folder, tensors=TENSORS, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    save_file(tensors, folder / "model.safetensors")
    return folder


def reference(ids, mask, types):
    """Return the logits, the pooled output, the hidden states and the attentions, in float64."""

    def dense(x, name):
        return x @ TENSORS[f"{name}.weight"].T + TENSORS[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * TENSORS[f"{name}.LayerNorm.weight"] + TENSORS[f"{name}.LayerNorm.bias"]

    def gelu(x):
        return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2

    words, positions, kinds = (
        TENSORS[f"embeddings.{name}_embeddings.weight"].astype(float)
        for name in ("word", "position", "token_type")
    )
    hidden, attentions = [norm(words[ids] + positions[: ids.shape[1]] + kinds[types], "embeddings")], []
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        x = hidden[-1]
        q, k, v = (
            dense(x, f"{layer}.attention.self.{name}").reshape(*ids.shape, 2, 4)
            for name in ("query", "key", "value")
        )
        weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / 2) * mask[:, None, None]
        attentions.append(weights / weights.sum(-1, keepdims=True))
        mixed = np.einsum("bhqk,bkhd->bqhd", attentions[-1], v).reshape(x.shape)
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        x = x + dense(gelu(dense(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
        hidden.append(norm(x, f"{layer}.output"))
    head = norm(gelu(dense(hidden[-1], "cls.predictions.transform.dense")), "cls.predictions.transform")
    logits = head @ words.T + TENSORS["cls.predictions.bias"]
    return logits, np.tanh(dense(hidden[-1][:, 0], "pooler.dense")), hidden, attentions


def assert_close(results, expected, tolerance=2e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert np.asarray(result).dtype == np.float32
        np.testing.assert_allclose(result, wanted, atol=tolerance)


def test_the_encoder_matches_numpy_decorated_or_not(tmp_path):
    model = bw.models.BertModel.from_pretrained(write(tmp_path))
    _, pooled, hidden, attentions = reference(IDS, MASK, TYPES)
    for f in (model, bw.function(model)):
        assert_close(f(IDS, MASK, TYPES, True, True), (hidden[-1], pooled, hidden, attentions))
        assert_close(f(IDS.tolist(), MASK.astype(bool), TYPES.astype(float)), (hidden[-1], pooled))
    _, pooled, hidden, _ = reference(IDS, IDS * 0 + 1, IDS * 0)
    assert_close(model.predict(IDS, batch_size=1), (hidden[-1], pooled))


def test_tensor_flags_share_one_graph_and_old_names_load(tmp_path):
    def old_name(name):
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        return name if name.startswith("cls") else f"bert.{name}"

    write(tmp_path, {old_name(name): tensor for name, tensor in TENSORS.items()})
    bert = bw.function(bw.models.BertForMaskedLM.from_pretrained(str(tmp_path)))
    logits, _, hidden, attentions = reference(IDS, MASK, TYPES)
    for first, second in np.array([[1, 1], [1, 0], [0, 1], [0, 0]], bool):
        padded = (
            hidden if first else np.zeros((3, 0, 4, 8)),
            attentions if second else np.zeros((2, 0, 2, 4, 4)),
        )
        assert_close(bert(IDS, MASK, TYPES, first, second), (logits, *padded))
    assert bert.trace(IDS, MASK, TYPES, first, second).ops()["cond"] >= 2
    assert bert.trace_count == 1


def test_changing_lengths_soon_share_a_trace():
    model = bw.models.BertModel(bw.models.BertConfig(9, 4, 1, 2, 4, 12))
    bert = bw.function(model)
    for length in range(1, 13):
        ids = np.arange(length)[None] % 9
        assert_close(bert(ids, ids < 5), model(ids, ids < 5))
    with pytest.raises(ValueError, match="13 tokens"):
        bert(np.ones((1, 13), int), np.ones((1, 13), bool))
    assert bert.trace_count == 4


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((IDS + 1,), IndexError, r"'input_ids' has 11 at \[0, 2\]"),
        ((IDS / 2,), bw.FeedError, "'input_ids'"),
        ((IDS[0],), ValueError, "batch, length"),
        ((np.ones((1, 7), int),), ValueError, "7 tokens.* 1 to 6"),
        ((IDS, MASK[:1]), ValueError, "attention_mask must have the shape"),
        ((IDS, IDS), ValueError, "'attention_mask' has 5"),
        ((IDS, MASK, TYPES * 2), IndexError, "'token_type_ids' has 2"),
    ],
)
def test_bad_inputs_are_named(tmp_path, inputs, error, message):
    model = bw.models.BertModel.from_pretrained(write(tmp_path))
    for f in (model, bw.function(model)):
        with pytest.raises(error, match=message):
            f(*inputs)
        assert f(IDS)[1].shape == (2, 8)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), FileNotFoundError, "no config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), FileNotFoundError, "no model.safetensors"),
        (lambda folder: folder.rename(f"{folder}-moved"), FileNotFoundError, "neither a folder"),
        (lambda folder: truncate(folder / "config.json"), ValueError, "config.json is truncated"),
        (lambda folder: truncate(folder / "model.safetensors"), ValueError, "safetensors is truncated"),
        (lambda folder: write(folder, model_type="gpt2"), ValueError, "type 'gpt2'"),
        (lambda folder: write(folder, is_causal=True), ValueError, "is_causal"),
        (lambda folder: write(folder, vocab_size=12), ValueError, r"\(11, 8\)"),
        (lambda folder: write(folder, num_hidden_layers=3), ValueError, "lacks 16 .*layer.2"),
        (lambda folder: write(folder, num_hidden_layers=1), ValueError, "more than the 1 layers"),
        (lambda folder: write(folder, num_attention_heads=3), ValueError, "multiple"),
        (lambda folder: write(folder, TENSORS | {"pooler.dense.bias": np.ones(8, "i1")}), ValueError, "I8"),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, damage, error, message):
    damage(write(tmp_path))
    with pytest.raises(error, match=message):
        bw.models.BertModel.from_pretrained(tmp_path)


def test_an_untied_decoder_is_used(tmp_path):
    logits, bias = reference(IDS, MASK, TYPES)[0], TENSORS["cls.predictions.bias"]
    head = {"weight": -TENSORS["embeddings.word_embeddings.weight"], "bias": 1 - bias}
    tensors = TENSORS | {f"cls.predictions.decoder.{name}": tensor for name, tensor in head.items()}
    model = bw.models.BertForMaskedLM.from_pretrained(write(tmp_path, tensors, tie_word_embeddings=False))
    assert_close(model(IDS, MASK, TYPES), [1 - logits])
    with pytest.warns(UserWarning, match="ties cls.predictions.decoder.weight"):
        model = bw.models.BertForMaskedLM.from_pretrained(write(tmp_path, tensors))
    assert_close(model(IDS, MASK, TYPES), [1 - logits])


HEAD = {"classifier.weight": TENSORS["pooler.dense.weight"][:3], "classifier.bias": np.float32([1, 2, 3])}
load_classifier = bw.models.BertForSequenceClassification.from_pretrained


def test_labels_are_kept_or_replaced(tmp_path):
    write(tmp_path, TENSORS | HEAD, id2label={0: "no", 1: "maybe", 2: "yes"})
    config = load_classifier(tmp_path, num_labels=3).config
    assert (config.num_labels, config.id2label[2], config.label2id["maybe"]) == (3, "yes", 1)
    assert load_classifier(tmp_path, id2label=dict(enumerate("abc"))).config.label2id["c"] == 2
    with pytest.warns(UserWarning, match="the head is random"):
        model = load_classifier(tmp_path, num_labels=2, ignore_mismatched_sizes=True)
    assert (model.config.id2label, model(IDS)[0].shape) == ({0: "LABEL_0", 1: "LABEL_1"}, (2, 2))
    with pytest.raises(ValueError, match="num_labels is 2, but id2label has 3"):
        load_classifier(tmp_path, num_labels=2, id2label=dict(enumerate("abc")))


@pytest.mark.parametrize(
    ("head", "changes", "message"),
    [
        ({name.replace(".", ".1."): tensor for name, tensor in HEAD.items()}, {}, "classifier.1.weight"),
        (HEAD, {"architectures": ["BertForTokenClassification"]}, "labels each token"),
        (HEAD, {"id2label": {0: "no", 1: "yes"}}, "3 labels, not 2"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(tmp_path, head, changes, message):
    with pytest.raises(ValueError, match=message):
        load_classifier(write(tmp_path, TENSORS | head, **changes))


def test_a_new_head_is_announced_and_drawn_with_initializer_range(tmp_path):
    tensors = {name: tensor for name, tensor in TENSORS.items() if "pooler" not in name}
    write(tmp_path, tensors | {"score.weight": HEAD["classifier.weight"]}, initializer_range=2.0)
    with pytest.warns(UserWarning) as caught:
        model = load_classifier(tmp_path, num_labels=200)
    assert "no classifier and no pooler" in str(caught[0].message)
    assert "not loaded: score.weight" in str(caught[1].message)
    assert {warning.filename for warning in caught} == {__file__}
    assert 1.8 < model.classifier.kernel.numpy().std() < 2.2
    write(tmp_path, tensors)
    with pytest.warns(UserWarning, match="the pooled output is random"):
        assert bw.models.AutoModel.from_pretrained(tmp_path)(IDS)[1].all()
    assert len(bw.models.AutoModel.from_pretrained(tmp_path, add_pooling_layer=False)(IDS)) == 1


def test_classifier_dropout_acts_in_training(tmp_path):
    write(tmp_path, TENSORS | HEAD, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    for rate in (None, 0.5):
        model = load_classifier(tmp_path, classifier_dropout=rate)
        assert np.allclose(model(IDS, training=True)[0], model(IDS)[0]) == (rate is None)


@pytest.mark.parametrize(("pad", "trained"), [(0, [1, 2, 5, 7, 10]), (None, [0, 1, 2, 5, 7, 10])])
def test_the_vector_of_pad_token_id_is_not_trained(tmp_path, pad, trained):
    model = bw.models.BertModel.from_pretrained(write(tmp_path, pad_token_id=pad))
    slope = bw.grad(lambda _: model(IDS)[1].sum())(model.words.embeddings)
    assert np.flatnonzero(slope.any(axis=1)).tolist() == trained


def test_the_config_gives_the_default_outputs(tmp_path):
    model = load_classifier(write(tmp_path, TENSORS | HEAD, output_hidden_states=True))
    for f in (model, bw.function(model)):
        assert_close(f(IDS, MASK, TYPES)[1], reference(IDS, MASK, TYPES)[2])
        assert len(f(IDS, output_hidden_states=False)) == 1


def test_position_ids_go_by_keyword(tmp_path):
    model = bw.models.BertForMaskedLM.from_pretrained(write(tmp_path))
    backwards = np.arange(4)[None, ::-1]
    for f in (model, bw.function(model)):
        (logits,) = f(IDS[:, ::-1], MASK[:, ::-1], TYPES[:, ::-1], position_ids=backwards)
        assert_close([logits[:, ::-1]], reference(IDS, MASK, TYPES)[:1])
        with pytest.raises(TypeError, match="Pass position_ids by keyword"):
            f(IDS, MASK, TYPES, backwards)


def run_example(name):
    return subprocess.run(
        [sys.executable, EXAMPLES / name], check=True, capture_output=True, text=True
    ).stdout


def test_the_quickstart_shows_a_cond_and_a_padded_output():
    output = run_example("quickstart.py")
    assert all(part in output for part in ("cond", "(0, 3, 64)", "FeedError", "traces: 1"))


@pytest.mark.download
def test_fill_mask_answers_paris():
    output = run_example("fill_mask.py")
    assert output.splitlines()[1].split()[0] == "paris"
    assert "1 trace, 12 cond ops" in output


@pytest.mark.download
@pytest.mark.peer
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("BertForMaskedLM", "google-bert/bert-base-uncased"),
        ("BertForSequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2"),
        ("BertModel", "sentence-transformers/all-MiniLM-L6-v2"),
    ],
)
def test_real_checkpoints_match_transformers(kind, name):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(
        ["A cat sat on the mat.", "Hello."], ["It purred.", "Hi."], padding=True, return_tensors="np"
    )
    peer = getattr(transformers, kind).from_pretrained(name, attn_implementation="eager")
    with torch.no_grad():
        tensors = {key: torch.tensor(value) for key, value in batch.items()}
        expected = peer(**tensors, output_hidden_states=True, output_attentions=True).to_tuple()
    bert = bw.function(getattr(bw.models, kind).from_pretrained(name))
    results = bert(**batch, output_hidden_states=np.True_, output_attentions=np.True_)
    assert_close(results, [np.stack([part.numpy() for part in item]) for item in expected if len(item)], 1e-3)
