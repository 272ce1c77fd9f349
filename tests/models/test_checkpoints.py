"""How `from_pretrained` finds and reads files, and models that 0.1.0 saved."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import branchwise as bw
from branchwise.models import parts

RELEASED = Path(__file__).parent / "released"
CONFIG = bw.models.GPT2Config(7, 16, 4, 1, 2, eos_token_id=6)
load = bw.models.GPT2.from_pretrained


def draw(seed=0):
    weights = parts.named_weights(bw.models.GPT2(CONFIG)._names())
    rng = np.random.default_rng(seed)
    return {name: rng.integers(-99, 99, each.shape).astype(np.float32) / 64 for name, each in weights.items()}


def write(folder, tensors, filename="model.safetensors"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(dataclasses.asdict(CONFIG)))
    save_file(tensors, folder / filename)
    return folder


def write_shards(folder, tensors):
    files = {name: f"part{number % 3}.safetensors" for number, name in enumerate(tensors)}
    for file in set(files.values()):
        write(folder, {name: tensors[name] for name in tensors if files[name] == file}, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def assert_holds(model, tensors):
    for name, weight in parts.named_weights(model._names()).items():
        np.testing.assert_array_equal(weight.numpy(), tensors[name])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_layer": 2**40}, "far more weights than its file holds"),
        ({"n_embd": 2**40}, "far more weights than its file holds"),
        ({"num_labels": 2**40}, "num_labels may be at most"),
        ({"label2id": 3}, "label2id must map"),
        ({"initializer_range": None}, "initializer_range must be a number"),
    ],
)
def test_a_senseless_config_is_refused_at_once(tmp_path, change, message):
    (write(tmp_path, draw()) / "config.json").write_text(json.dumps(dataclasses.asdict(CONFIG) | change))
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


def test_shards(tmp_path):
    assert_holds(load(write_shards(tmp_path, draw())), draw())
    (tmp_path / "part1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"no part1\.safetensors"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("index", "message"),
    [({}, "needs a weight_map"), ([], "JSON object"), ({"weight_map": {"a": "../b"}}, "not inside it")],
)
def test_a_bad_index_is_named(tmp_path, index, message):
    (write_shards(tmp_path, draw()) / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


def test_bfloat16(tmp_path):
    halves = {name: (tensor.view(np.uint32) >> 16).astype(np.uint16) for name, tensor in draw().items()}
    path = write(tmp_path, halves) / "model.safetensors"
    contents = path.read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    header = contents[8:end].replace(b'"U16"', b'"BF16"')
    path.write_bytes(len(header).to_bytes(8, "little") + header + contents[end:])
    assert_holds(load(tmp_path), draw())


def test_subfolder_and_variant(tmp_path):
    write(tmp_path / "inner", draw(0))
    write(tmp_path / "inner", draw(1), "model.fp16.safetensors")
    assert_holds(load(tmp_path, subfolder="inner"), draw(0))
    assert_holds(load(tmp_path, subfolder="inner", variant="fp16"), draw(1))


def test_keywords_replace_settings(tmp_path):
    model = load(write(tmp_path, draw()), pad_token_id=3, num_attention_heads=1, dtype=np.float32)
    assert (model.config.n_head, model.generation_config.pad_token_id) == (1, 3)
    assert load(tmp_path, config=dataclasses.replace(CONFIG, attn_pdrop=0.3)).config.attn_pdrop == 0.3


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"dtype": "float16"}, ValueError),
        ({"revision": "v1"}, ValueError),
        ({"is_causal": False}, ValueError),
        ({"trust_remote_code": True}, ValueError),
        ({"load_in_8bit": True}, TypeError),
        ({"config": {}}, TypeError),
    ],
)
def test_other_keywords_are_refused_by_name(tmp_path, keywords, error):
    with pytest.raises(error, match=next(iter(keywords))):
        load(write(tmp_path, draw()), **keywords)


def test_no_stored_weight_is_dropped_in_silence(tmp_path):
    extra = np.ones(4, np.float32)
    with pytest.raises(ValueError, match=r"no place for: h\.0\.attn\.c_attn\.lora_A"):
        load(write(tmp_path, draw() | {"h.0.attn.c_attn.lora_A": extra}))
    with pytest.raises(ValueError, match="two values for one weight"):
        load(write(tmp_path, draw() | {"transformer.ln_f.bias": extra}))
    with pytest.warns(UserWarning, match=r"not loaded: score\.weight"):
        load(write(tmp_path, draw() | {"score.weight": extra}))


@pytest.mark.filterwarnings("error")
def test_revision_chooses_a_version_in_the_hubs_cache(tmp_path):
    pytest.importorskip("huggingface_hub")
    cached = tmp_path / "models--example--tiny"
    (cached / "refs").mkdir(parents=True)
    for seed, revision in enumerate(["main", "v1"]):
        (cached / "refs" / revision).write_text(str(seed) * 40)
        write_shards(cached / "snapshots" / (str(seed) * 40), draw(seed))
    options = {"cache_dir": tmp_path, "local_files_only": True}
    assert_holds(load("example/tiny", **options), draw(0))
    assert_holds(load("example/tiny", revision="v1", **options), draw(1))
    with pytest.raises(FileNotFoundError, match=r"config\.json"):
        load("example/tiny", revision="v2", **options)


@pytest.mark.parametrize("name", ["gpt2", "bert", "masked", "classifier"])
def test_a_pickle_of_0_1_0_opens(name):
    saved = pickle.loads((RELEASED / "models.pickle").read_bytes())[name]
    model, ids = saved["model"], np.array(saved["ids"])
    for f in (model, bw.function(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(f(ids) if name == "gpt2" else f(ids)[0], saved["output"], atol=1e-5)
    if name == "gpt2":
        np.testing.assert_allclose(model(ids, training=True), saved["output"], atol=1e-5)
        assert model.generate(ids, max_new_tokens=5).tolist() == saved["tokens"]


def test_weights_of_0_1_0_load():
    saved, model = pickle.loads((RELEASED / "models.pickle").read_bytes())["gpt2"], bw.models.GPT2(CONFIG)
    model.load_weights(RELEASED / "gpt2.safetensors")
    np.testing.assert_allclose(model(np.array(saved["ids"])), saved["output"], atol=1e-5)


@pytest.mark.parametrize("name", ["gpt2", "bert", "masked", "classifier"])
def test_a_pickle_of_0_1_0_makes_a_checkpoint(tmp_path, name):
    saved = pickle.loads((RELEASED / "models.pickle").read_bytes())[name]
    saved["model"].save_pretrained(tmp_path)
    output = saved["model"].from_pretrained(tmp_path)(np.array(saved["ids"]))
    np.testing.assert_allclose(output if name == "gpt2" else output[0], saved["output"], atol=1e-5)
