"""GPT-2: a tiny random checkpoint against plain NumPy, and distilgpt2 against the transformers library."""

import copy
import gc
import json
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import branchwise as bw
from branchwise import _engine

EXAMPLE = Path(__file__).parents[2] / "examples" / "generate.py"
DISTILGPT2 = "distilbert/distilgpt2"
END = 12
CONFIG = {
    "model_type": "gpt2",
    "vocab_size": 13,
    "n_positions": 16,
    "n_embd": 8,
    "n_layer": 2,
    "n_head": 2,
    "eos_token_id": END,
}
IDS = np.array([[1, 5, 10, 2, 7], [3, 3, 0, 9, 4]])


def draw_tensors():
    layers = {"ln_1": (8,), "attn.c_attn": (8, 24), "attn.c_proj": (8, 8)}
    layers |= {"ln_2": (8,), "mlp.c_fc": (8, 32), "mlp.c_proj": (32, 8)}
    named = {f"h.{number}.{name}": shape for number in range(2) for name, shape in layers.items()}
    shapes = {"wte.weight": (13, 8), "wpe.weight": (16, 8), "h.0.attn.bias": (1, 1, 16, 16)}
    for name, shape in (named | {"ln_f": (8,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return {name: tensor + ("ln_" in name and "weight" in name) for name, tensor in tensors.items()}


TENSORS = draw_tensors()


def write(folder, tensors=TENSORS, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return bw.models.GPT2.from_pretrained(write(tmp_path_factory.mktemp("gpt2")))


def reference(ids):
    """Return the logits of one sequence in float64, with no cache."""

    def dense(x, name):
        return x @ TENSORS[f"{name}.weight"] + TENSORS[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * TENSORS[f"{name}.weight"] + TENSORS[f"{name}.bias"]

    x = TENSORS["wte.weight"][ids].astype(float) + TENSORS["wpe.weight"][: len(ids)]
    for block in ("h.0", "h.1"):
        projected = dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = (projected[:, start : start + 8].reshape(-1, 2, 4) for start in (0, 8, 16))
        weights = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / 2))
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)
        x = x + dense(mixed.reshape(x.shape), f"{block}.attn.c_proj")
        h = dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + dense(h, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ TENSORS["wte.weight"].T


def reference_step(tokens, state):
    return np.array([reference(row)[-1] for row in tokens]), state


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_logits_match_numpy_decorated_or_not(tmp_path, prefix):
    model = bw.models.GPT2.from_pretrained(write(tmp_path, {prefix + k: v for k, v in TENSORS.items()}))
    for f in (model, bw.function(model)):
        assert f(IDS).dtype == np.float32
        np.testing.assert_allclose(f(IDS), [reference(row) for row in IDS], atol=1e-5)


def test_a_cache_continues_a_sequence_and_is_left_unchanged(model):
    for f in (model, bw.function(model)):
        _, cache = f(IDS[:, :2], use_cache=True)
        for ending in (IDS[:, 2:], IDS[::-1, 2:]):
            expected = [reference(row)[2:] for row in np.hstack([IDS[:, :2], ending])]
            np.testing.assert_allclose(f(ending, cache=cache), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "decode"),
    [
        ({}, bw.decoding.greedy),
        (
            {"do_sample": True, "seed": 5, "top_k": 6, "top_p": 0.9, "temperature": 1.5},
            lambda *a, **k: bw.decoding.sample(*a, **k, seed=5, top_k=6, top_p=0.9, temperature=1.5),
        ),
        (
            {"num_beams": 3},
            lambda *a, **k: bw.decoding.beam_search(*a, **k, beam_size=3, must_end=False)[0][:, 0],
        ),
    ],
)
def test_one_trace_generates_what_the_reference_does(model, options, decode):
    traces = model._decode_graph.trace_count
    for batch, length, count in [(1, 1, 15), (2, 5, 7), (3, 2, 1), (1, 16, 0), (4, 9, 4)]:
        prompt = np.random.default_rng(length).integers(0, END, (batch, length))
        expected = decode(reference_step, prompt, max_new_tokens=count, end_id=END, pad_id=END).tolist()
        assert model.generate(prompt, max_new_tokens=count, **options).tolist() == expected
        with bw.eager():
            assert model.generate(prompt, max_new_tokens=count, **options).tolist() == expected
    assert model._decode_graph.trace_count == traces + 1


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}])
def test_padding_on_the_left_changes_nothing(model, options):
    options = options | {"max_new_tokens": 8, "stop_at_eos": False}
    both = model.generate(IDS, [[1, 1, 1, 1, 1], [0, 0, 0, 1, 1]], **options)
    assert both[0].tolist() == model.generate(IDS[:1], **options)[0].tolist()
    assert both[1, 3:].tolist() == model.generate(IDS[1:, 3:], **options)[0].tolist()


def test_the_cache_is_copied_only_when_its_capacity_doubles(monkeypatch):
    monkeypatch.setenv("BRANCHWISE_NATIVE", "0")
    deep = bw.models.GPT2(bw.models.GPT2Config(13, n_positions=64, n_embd=8, n_layer=5, n_head=2))

    def allocations(steps):
        deep.generate(IDS, max_new_tokens=steps, stop_at_eos=False)  # Fills the pool, whose misses count too.
        _engine.fail_nth_allocation(10**9)
        deep.generate(IDS, max_new_tokens=steps, stop_at_eos=False)
        return 10**9 - _engine.fail_nth_allocation(0)

    lengths = np.arange(6, 50)  # Of the cache, after a step.
    per_step = np.diff([allocations(steps) for steps in range(1, 46)])
    # Each of the ten arrays takes an allocation to move. If they moved at every step, none would stand out.
    assert lengths[per_step >= per_step.min() + 10].tolist() == [6, 11, 21, 41]


def test_generate_can_be_part_of_a_larger_graph(model):
    def last_tokens(ids):
        return model.generate(ids, max_new_tokens=4, stop_at_eos=False)[:, -1]

    assert bw.function(last_tokens)(IDS).tolist() == last_tokens(IDS).tolist()


def test_a_copy_generates_with_its_own_weights_and_is_freed(model):
    twin = copy.deepcopy(model)
    twin.final_norm.gamma.assign(np.zeros(8))
    favourite = (TENSORS["wte.weight"] @ TENSORS["ln_f.bias"]).argmax()
    assert (twin.generate(IDS, max_new_tokens=3, stop_at_eos=False)[:, 5:] == favourite).all()
    alive = weakref.ref(twin)
    del twin
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        ([[]], {}, ValueError, "the prompt is empty"),
        ([1, 2], {}, bw.FeedError, "input_ids"),
        ([[1, 13]], {}, IndexError, r"input_ids' has 13 at \[0, 1\]"),
        (IDS, {"max_new_tokens": 12}, ValueError, "make 17 tokens, and this model has 16 positions"),
        (IDS, {"max_new_tokens": -1}, ValueError, "max_new_tokens must be at least 0"),
        (IDS, {"num_beams": 0}, ValueError, "must be at least 1, not 0"),
        (IDS, {"top_k": 3}, ValueError, "top_k can be used only with do_sample=True"),
        (IDS, {"num_beams": 2, "do_sample": True}, ValueError, "cannot be combined"),
        (IDS, {"attention_mask": [[1, 1]]}, ValueError, "attention_mask must have the shape"),
        ([[1, 2]], {"attention_mask": [[1, 0]]}, ValueError, "pad prompts on the left"),
    ],
)
def test_bad_input_to_generate_is_named(model, prompt, options, error, message):
    with pytest.raises(error, match=message):
        model.generate(prompt, **({"max_new_tokens": 2} | options))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "of type 'bert'"),
        ({"n_layer": 1}, "more than the 1 layers"),
        ({"n_layer": 3}, "lacks 12"),
        ({"n_head": 3}, "n_embd must be a multiple of n_head"),
        ({"n_inner": 16}, "c_fc.weight has the shape"),
        ({"scale_attn_by_inverse_layer_idx": True}, "is not supported"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        bw.models.GPT2.from_pretrained(write(tmp_path, **changes))


@pytest.mark.download
@pytest.mark.peer
def test_distilgpt2_gives_the_tokens_of_transformers():
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILGPT2, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    theirs = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    ours = bw.models.GPT2.from_pretrained(DISTILGPT2)
    for prompts in (["The capital of France is"], ["Once upon a time, in a small village,", "Hello"]):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        expected = theirs.generate(**inputs, max_new_tokens=30, pad_token_id=tokenizer.eos_token_id)
        got = ours.generate(inputs["input_ids"], inputs["attention_mask"], max_new_tokens=30)
        assert got.tolist() == expected.tolist()


@pytest.mark.download
def test_the_example_continues_its_prompt():
    command = [sys.executable, EXAMPLE, "Once upon a time", "--max-new-tokens", "5"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Once upon a time ")
    assert "5 new tokens" in done.stderr
