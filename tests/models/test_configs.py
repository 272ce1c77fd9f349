"""A model, its config and the folder that it saves tell the same story."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
from families import IDS, make

import branchwise as bw
from branchwise.models import BertConfig

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = "AutoModelForSequenceClassification"


def classifier(family="bert", **changes):
    return make(TEXTS, family, num_hidden_layers=1, **changes)


def stored(folder, name="config.json"):
    return json.loads((folder / name).read_text())


def amend(folder, settings, name="config.json"):
    (folder / name).write_text(json.dumps(stored(folder, name) | settings))


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("bert", {"hidden_dropout_prob": 0.0}),
        ("bert", {"hidden_act": "gelu_new"}),
        ("bert", {"layer_norm_eps": 0.1}),
        ("bert", {"num_hidden_layers": 2}),
        ("bert", {"num_attention_heads": 2}),
        ("gpt2", {"scale_attn_weights": False}),
        ("llama", {"rope_theta": 5.0}),
    ],
)
def test_a_config_that_needs_other_layers_is_refused(family, change):
    model = classifier(family)
    before = model.config
    with pytest.raises(ValueError, match=f"do not fit the new {next(iter(change))}"):
        model.config = replace(before, **change)
    assert model.config is model.base_model.config is before


def test_other_settings_reach_the_whole_model(tmp_path):
    model = classifier("roberta")
    graph = bw.function(model)
    graph(IDS)
    names = {0: "no", 1: "yes"}
    model.config = replace(model.config, pad_token_id=4, output_attentions=True, id2label=names)
    want = classifier("roberta", pad_token_id=4)(IDS)[0]
    model.save_pretrained(tmp_path)
    for each in (model, graph, model.from_pretrained(tmp_path)):
        logits, _ = each(IDS)
        np.testing.assert_allclose(logits, want, atol=1e-5)
    assert stored(tmp_path)["label2id"] == {"no": 0, "yes": 1}


def test_new_token_ids_reach_generate():
    model = make("AutoModelForCausalLM", "gpt2")
    model.config = replace(model.config, eos_token_id=3)
    assert model.generation_config.eos_token_id == 3


def test_a_subclass_may_assign_its_config():
    class Own(bw.models.BertForSequenceClassification):
        def __init__(self, config, **kwargs):
            super().__init__(config, **kwargs)
            self.config = replace(config, problem_type="regression")

    config = Own(replace(classifier().config, num_labels=None, id2label=None, label2id=None)).config
    assert (config.num_labels, config.problem_type) == (2, "regression")


def test_a_universal_transformer_keeps_its_config():
    model = bw.models.UniversalTransformer(bw.models.UniversalTransformerConfig(4, 4, 4, 1, 1))
    with pytest.raises(ValueError, match="cannot be replaced"):
        model.config = replace(model.config, dropout=0.0)


def test_a_wider_head_is_saved_with_its_number_of_labels(tmp_path):
    model = copy.deepcopy(classifier(hidden_act="gelu_new"))
    model.classifier, model.dropout.rate = bw.layers.Dense(5), 0.5
    want = model(IDS)
    model.save_pretrained(tmp_path)
    np.testing.assert_equal(model.from_pretrained(tmp_path)(IDS), want)
    model.config = replace(model.config, num_labels=5, id2label=dict(enumerate("abcde")))
    model.save(tmp_path / "whole")
    np.testing.assert_equal(bw.load_model(tmp_path / "whole")(IDS), want)


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (
            lambda m: m,
            "classifier",
            lambda: bw.layers.Dense(2, "softmax"),
            "classifier.activation` is softmax",
        ),
        (lambda m: m, "classifier", lambda: bw.layers.Dense(2, use_bias=False), "use_bias"),
        (lambda m: m, "classifier", lambda: bw.Sequential([bw.layers.Dense(2)]), "is a Sequential"),
        (lambda m: m.bert.embedding_norm, "epsilon", lambda: 0.1, "embedding_norm.epsilon"),
        (lambda m: m.bert, "blocks", list, "blocks` is a list of 0"),
        (lambda m: m.bert, "config", lambda: classifier(pad_token_id=3).config, "pad_token_id"),
    ],
)
def test_a_model_that_no_config_describes_is_not_saved(tmp_path, owner, name, value, message):
    model = classifier()
    setattr(owner(model), name, value())
    model(IDS)
    with pytest.raises(ValueError, match=message):
        model.save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())


def test_unknown_settings_are_saved_again(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    make("AutoModelForCausalLM", "gpt2").save_pretrained(first)
    unknown = {"threshold": 0.3, "task_specific_params": {"a": [1]}, "unset": None, "extra": 1}
    wanted = {name: stored(first, name) | unknown for name in ("config.json", "generation_config.json")}
    for name in wanted:
        amend(first, unknown | {"transformers_version": "4.0"}, name)
    amend(first, {"torch_dtype": "float16", "pruned_heads": {"0": [1]}})
    model = bw.models.GPT2.from_pretrained(first, pruned_heads=None)
    assert model.config.extra == unknown
    model.save(tmp_path / "whole")
    bw.load_model(tmp_path / "whole").save_pretrained(second)
    assert {name: stored(second, name) for name in wanted} == wanted
    with pytest.raises(IsADirectoryError, match="from_pretrained"):
        bw.load_model(second)


def test_labels_follow_each_other(tmp_path):
    named = BertConfig(id2label=dict(enumerate(np.array([1, 5]))))
    assert json.loads(json.dumps(named.to_dict()))["label2id"] == {"1": 0, "5": 1}
    assert replace(BertConfig(num_labels=2), label2id={"1": np.int64(0), "5": 1}) == named
    named.id2label[0] = "one"
    assert named.to_dict()["label2id"] == {"one": 0, "5": 1}
    (tmp_path / "config.json").write_text(json.dumps(named.to_dict() | {"label2id": {"a": 0, "b": 1}}))
    assert BertConfig.from_pretrained(tmp_path, label2id={"b": 0, "a": 1}).id2label == {0: "b", 1: "a"}
    with pytest.warns(UserWarning, match="contradicts"):
        assert BertConfig.from_pretrained(tmp_path).label2id == {"one": 0, "5": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"problem_type": "foo"}, "problem_type 'foo'"),
        ({"problem_type": "single_label_classification", "num_labels": 1}, "at least 2"),
        ({"id2label": {0: "a", 1: "b"}, "label2id": {"a": 1, "b": 0}}, "Give None for one"),
        ({"extra": {"hidden_act": "relu"}}, "extra cannot hold hidden_act"),
        ({"extra": {"add_cross_attention": True}}, "add_cross_attention"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        BertConfig(**settings)


def test_inputs_in_another_form_are_named():
    model = classifier()
    with pytest.raises(TypeError, match="as a dict"):
        model([IDS, IDS > 1])
    with pytest.raises(TypeError, match=r"need the key 'input_ids', but have \['ids'\]"):
        model.predict({"ids": IDS})
    with pytest.raises(TypeError, match=r"generate\(\*\*inputs\)"):
        make("AutoModelForCausalLM", "gpt2").generate({"input_ids": IDS})


def test_outputs_without_labels_are_named_and_can_be_switched_off():
    model = classifier(output_hidden_states=True)
    model.compile("sgd", bw.losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="the config's output_hidden_states"):
        model.evaluate(IDS, np.arange(2), verbose=0)
    model.config = replace(model.config, output_hidden_states=False)
    assert model.evaluate(IDS, np.arange(2), verbose=0) > 0
