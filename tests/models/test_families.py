"""Every family and head, against what was recorded of the transformers library, and against itself."""

import collections
import contextlib
import json

import families
import numpy as np
import pytest
from families import IDS, PIXELS, PROMPTS, inputs_for, make

import branchwise as bw
from branchwise.base import nests

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CASES, RECORDED = families.cases(), json.loads(families.RECORDED.read_text())
CAUSAL, TEXTS = "AutoModelForCausalLM", "AutoModelForSequenceClassification"
ONE_BLOCK = {"num_hidden_layers": 1}


def assert_close(got, want):
    for mine, wanted in zip(nests.flatten(got), nests.flatten(want), strict=True):
        np.testing.assert_allclose(mine, wanted, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_gives_what_transformers_does(tmp_path, name):
    auto, family, changes, inputs = CASES[name]
    make(auto, family, **changes).save_pretrained(tmp_path)
    output = nests.flatten(getattr(bw.models, auto).from_pretrained(tmp_path)(inputs))[0]
    np.testing.assert_allclose(families.digest(output), RECORDED[name], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("auto", "family", "flags"),
    [
        (CAUSAL, "qwen2", ["use_cache", "output_hidden_states", "output_attentions"]),
        ("AutoModelForImageClassification", "vit", ["output_hidden_states", "output_attentions"]),
        ("AutoModelForImageClassification", "resnet", ["output_hidden_states"]),
    ],
)
def test_tensors_choose_the_optional_outputs_of_one_graph(auto, family, flags):
    model = make(auto, family, **({} if family == "resnet" else ONE_BLOCK))
    graph, inputs = bw.function(model), inputs_for(family)
    for place, chosen in enumerate(flags):
        logits, *optional = graph(**inputs, **{flag: np.bool_(flag == chosen) for flag in flags})
        assert_close((logits, optional.pop(place)), model(**inputs, **{chosen: True}))
        assert not any(absent.size for absent in nests.flatten(optional))
    assert graph.trace_count == 1


@pytest.mark.parametrize(
    ("family", "changes"),
    [("llama", {}), ("qwen2", families.WINDOWED | {"max_window_layers": 1}), ("bert", {}), ("roberta", {})],
)
def test_a_cache_continues_a_text(family, changes):
    model = make(CAUSAL, family, **changes)
    _, cache = model(IDS[:1, :4], use_cache=True)
    assert_close(model(IDS[:1, 4:], cache=cache), model(IDS[:1])[:, 4:])


class Collector:
    def __init__(self):
        self.items = []

    def put(self, value):
        self.items.append(value)

    def end(self):
        self.items.append(None)


def test_llama_streams_the_likeliest_tokens_of_padded_prompts_from_one_trace():
    model = make(CAUSAL, "llama", max_position_embeddings=8)  # Rotary positions do not end there.
    for count in (5, 2):
        streamer = Collector()
        tokens = model.generate(PROMPTS, max_new_tokens=count, streamer=streamer)
        for row, start in zip(tokens, (0, 3), strict=True):
            assert model(row[None, start:-1])[0, -count:].argmax(axis=1).tolist() == row[-count:].tolist()
        np.testing.assert_equal(streamer.items, [PROMPTS, *tokens[:, -count:].T, None])
    assert model._decode_graph.trace_count == 1
    streamer.put = lambda ids: 1 // (ids.ndim - 1)
    with pytest.raises(ZeroDivisionError):
        model.generate(PROMPTS, max_new_tokens=2, streamer=streamer)
    with pytest.raises(ValueError, match="streamer cannot be combined with a beam search"):
        model.generate(PROMPTS, num_beams=2, streamer=streamer)


def test_a_larger_graph_streams_on_every_call():
    model, streamer = make(CAUSAL, "gpt2", **ONE_BLOCK), Collector()

    def sample(ids):
        return model.generate(ids, max_new_tokens=2, do_sample=True, seed=0, streamer=streamer)

    graph = bw.function(sample)
    for f in (graph, graph, sample):
        with bw.eager() if f is sample else contextlib.nullcontext():
            tokens = f(PROMPTS)
        np.testing.assert_equal(streamer.items, [PROMPTS, *tokens[:, -2:].T, None])
        streamer.items.clear()


def test_texts_packed_in_a_row_do_not_see_each_other():
    for family, options in (("bert", {}), ("llama", {"use_cache": False})):
        model = make("AutoModel", family)
        packed = model(IDS[:1], position_ids=[[0, 1, 2, 0, 1, 2, 3]], **options)[0]
        assert_close(packed, np.hstack([model(IDS[:1, :3])[0], model(IDS[:1, 3:])[0]]))


@pytest.mark.parametrize("family", ["roberta", "distilbert", "gpt2", "llama"])
def test_a_language_model_gets_a_new_head_and_keeps_its_base(tmp_path, family):
    source = make(CAUSAL if family in families.DECODERS else "AutoModelForMaskedLM", family)
    source.save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="the head is random"):
        model = getattr(bw.models, TEXTS).from_pretrained(tmp_path, num_labels=3)
    assert_close(model.base_model(IDS), source.base_model(IDS))
    assert model(IDS)[0].shape == (2, 3) and model(IDS)[0].all()


def test_another_number_of_labels_replaces_the_last_layer_alone(tmp_path):
    source = make(TEXTS, "roberta", num_labels=3)
    source.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="3 labels, not 4"):
        source.from_pretrained(tmp_path, num_labels=4)
    with pytest.raises(ValueError, match="labels whole texts"):
        bw.models.AutoModelForTokenClassification.from_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="the head is random"):
        model = source.from_pretrained(tmp_path, num_labels=4, ignore_mismatched_sizes=True)
    assert_close(model.transform.get_weights(), source.transform.get_weights())


def test_what_a_tokenizer_returns_is_taken_as_a_dict():
    model, inputs = make(TEXTS, "distilbert", **ONE_BLOCK), inputs_for("distilbert")
    encoded, want = collections.UserDict(inputs), model(**inputs)
    assert_close((model(encoded), model.predict(encoded)), (want, want))
    declared = {name: bw.Input((None,), dtype="int64", name=name) for name in inputs}
    wired = bw.Model(declared, declared["input_ids"] * declared["attention_mask"])
    np.testing.assert_equal([wired(encoded), wired.predict(encoded)], [IDS * (IDS != 1)] * 2)


@pytest.mark.parametrize(
    ("auto", "family", "extra"), [(TEXTS, "bert", {"token_type_ids": IDS % 2}), (CAUSAL, "llama", {})]
)
def test_an_exported_model_takes_its_tokenizers_outputs(tmp_path, auto, family, extra):
    model, inputs = make(auto, family, **ONE_BLOCK), inputs_for(family) | extra
    model.save(tmp_path / "model")
    bw.export_onnx(bw.load_model(tmp_path / "model"), tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    assert [each.name for each in session.get_inputs()] == list(inputs)
    assert_close(session.run(None, inputs), model(**inputs))


def test_saving_leaves_out_no_weight_in_silence(tmp_path):
    model = make("AutoModel", "llama")
    model.blocks[0].adapter = bw.Variable([1.0], name="adapter")
    with pytest.raises(ValueError, match="no place for adapter"):
        model.save_pretrained(tmp_path)


def test_generation_settings_are_saved(tmp_path):
    model = make(CAUSAL, "qwen2")
    model.generation_config = bw.models.GenerationConfig.from_dict({"top_k": np.int64(3), "min_p": 0.1})
    model.save_pretrained(tmp_path)
    again = model.from_pretrained(tmp_path)
    assert (again.config, again.generation_config) == (model.config, model.generation_config)


def test_training_moves_a_resnets_statistics_unless_it_is_frozen():
    model = make("AutoModelForImageClassification", "resnet", hidden_sizes=[4], depths=[1])
    stem, before = model.base_model.stem, model.base_model.stem.moving_variance.numpy()
    model.compile(bw.optimizers.SGD(0.0), bw.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(PIXELS, np.array([0, 1]), verbose=0)
    seen = bw.nn.conv(PIXELS.transpose(0, 2, 3, 1), stem.kernel, 2, 3)
    assert_close(stem.moving_variance.numpy(), 0.9 * before + 0.1 * seen.var(axis=(0, 1, 2), ddof=1))
    model.base_model.trainable = False
    assert_close(model(PIXELS, training=True), model(PIXELS))


def test_vit_resizes_its_positions_for_another_image():
    model = make("AutoModel", "vit")
    assert_close(model(PIXELS, interpolate_pos_encoding=True), model(PIXELS))
    assert model(PIXELS[..., :9], interpolate_pos_encoding=True)[0].shape == (2, 1 + 4 * 2, 16)


def test_a_keyword_wins_over_the_other_spelling_of_rotary_positions(tmp_path):
    stored = {"rope_type": "linear", "factor": 2, "rope_theta": 50}
    make("AutoModel", "llama", rope_parameters=stored).save_pretrained(tmp_path)
    for keywords, expected in [
        ({"rope_theta": 7}, ("linear", 2, 7)),
        ({"rope_scaling": {"type": "dynamic", "factor": 3}}, ("dynamic", 3, 50)),
    ]:
        rope = bw.models.AutoModel.from_pretrained(tmp_path, **keywords).rope
        assert (rope["rope_type"], rope["factor"], rope["rope_theta"]) == expected


@pytest.mark.parametrize(
    ("family", "stored", "message"),
    [
        ("llama", {"model_type": "zebra"}, "zebra"),
        ("llama", {"model_type": None}, "no model_type"),
        ("llama", {"rope_scaling": {"type": "mrope"}}, "rope_type 'mrope'"),
        ("llama", {"rope_scaling": {"type": "llama3", "factor": 8}}, "needs low_freq_factor"),
        ("llama", {"rope_parameters": {"mrope_section": [1, 1]}}, "mrope_section"),
        ("llama", {"rope_theta": -1}, "rope_theta must be a positive number"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"sliding_window": 4}, "sliding_window"),
        ("llama", {"num_key_value_heads": 3}, "multiple of num_key_value_heads"),
        ("llama", {"hidden_act": "prelu"}, "hidden_act 'prelu'"),
        ("qwen2", {"layer_types": ["sliding_attention"] * 2}, "needs use_sliding_window"),
        ("qwen2", {"layer_types": ["linear_attention"] * 2}, "linear_attention"),
        ("roberta", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("roberta", {"pad_token_id": None}, "pad_token_id"),
        ("vit", {"patch_size": 17}, "patch_size"),
        ("resnet", {"depths": [1]}, "one item for each stage"),
        ("resnet", {"output_attentions": True}, "output_attentions"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused_by_name(tmp_path, family, stored, message):
    settings = families.SIZES[family] | {"model_type": family} | stored
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match=message):
        bw.models.AutoConfig.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: make(CAUSAL, "vit"), ValueError, "AutoModelForCausalLM does not support .*'vit'"),
        (lambda: bw.models.LlamaModel(bw.models.GPT2Config()), TypeError, "takes a LlamaConfig"),
        (
            lambda: make(CAUSAL, "bert", is_decoder=False).generate(PROMPTS, max_new_tokens=1),
            ValueError,
            "is_decoder",
        ),
        (lambda: make(CAUSAL, "llama")(IDS, None, IDS), TypeError, "cache must be"),
        (lambda: make(TEXTS, "llama", pad_token_id=None)(IDS), ValueError, "needs a pad_token_id"),
        (lambda: make(TEXTS, "distilbert")(IDS, None, IDS % 2), ValueError, "no token types"),
        (lambda: make(TEXTS, "roberta")(np.full((1, 23), 3)), ValueError, "23 tokens.* 1 to 22"),
        (lambda: make("AutoModel", "resnet")(PIXELS.transpose(0, 2, 3, 1)), ValueError, "batch, channels"),
        (lambda: make("AutoModel", "vit")(PIXELS[..., :8]), ValueError, "interpolate_pos_encoding"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()
