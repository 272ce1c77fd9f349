"""GPT-2: a tiny random checkpoint against plain NumPy, and distilgpt2 against the transformers library."""

import copy
import gc
import itertools
import json
import math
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
            {"num_beams": 3, "alpha": 0.6},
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
    copied = copy.deepcopy(model)
    copied.transformer.final_norm.gamma.assign(np.zeros(8))
    favourite = (TENSORS["wte.weight"] @ TENSORS["ln_f.bias"]).argmax()
    assert (copied.generate(IDS, max_new_tokens=3, stop_at_eos=False)[:, 5:] == favourite).all()
    alive = weakref.ref(copied)
    del copied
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
        (IDS, {"num_return_sequences": 2}, ValueError, "num_return_sequences=2 needs"),
        (IDS, {"max_new_tokens": None, "max_length": 5}, ValueError, "no room under max_length=5"),
        (IDS, {"repetition_penalty": 0}, ValueError, "repetition_penalty must be above 0"),
        (IDS, {"no_repeat_ngram_size": -1}, ValueError, "no_repeat_ngram_size must be at least"),
        (IDS, {"eos_token_id": [1, 13]}, ValueError, "eos_token_id is 13"),
        (IDS, {"pad_token_id": 7}, ValueError, "a prompt ends in pad_token_id"),
        (IDS, {"num_beams": 2, "early_stopping": "soon"}, ValueError, "early_stopping must be"),
        (IDS, {"num_beams": 2, "alpha": 1, "length_penalty": 2}, ValueError, "alpha"),
        (IDS, {"suppress_tokens": [0.5]}, TypeError, "suppress_tokens"),
        (IDS, {"bad_words_ids": [[1]]}, ValueError, "does not support bad_words_ids"),
        (IDS, {"streamer": print}, TypeError, "streamer"),
        (IDS, {"generation_config": {}}, TypeError, "generation_config must be"),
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
        ({"is_causal": False}, "is_causal=False, which is not supported"),
        ({"add_cross_attention": True}, "add_cross_attention"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"tie_word_embeddings": False}, "lacks 1 weights, among them lm_head.weight"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        bw.models.GPT2.from_pretrained(write(tmp_path, **changes))


def load(folder, generation=None, **changes):
    write(folder, **changes)
    if generation is not None:
        (folder / "generation_config.json").write_text(json.dumps(generation))
    return bw.models.GPT2.from_pretrained(folder)


def plain_greedy(row, count, ends=(), adjust=lambda tokens, logits: None):
    tokens = list(row)
    for _ in range(count):
        logits = reference(tokens)[-1]
        adjust(tokens, logits)
        tokens.append(int(logits.argmax()))
        if tokens[-1] in ends:
            break
    return tokens


def test_generation_config_json_gives_the_defaults_and_a_call_overrides_them(tmp_path):
    end = plain_greedy(IDS[0], 4)[-1]
    model = load(tmp_path, {"max_new_tokens": 6, "eos_token_id": [END, end], "pad_token_id": 11})
    rows = [plain_greedy(row, 6, (END, end)) for row in IDS]
    assert len(rows[0]) < len(rows[1])
    assert model.generate(IDS).tolist() == [row + [11] * (len(rows[1]) - len(row)) for row in rows]
    assert model.generate(IDS[:1], eos_token_id=None).tolist() == [plain_greedy(IDS[0], 6)]
    shorter = bw.models.GenerationConfig(max_new_tokens=1)
    assert model.generate(IDS, generation_config=shorter).shape == (2, 6)
    model.generation_config.max_new_tokens = 0
    assert model.generate(IDS).shape == (2, 5)


def test_lengths(tmp_path):
    assert load(tmp_path, eos_token_id=50256).generate(IDS).shape == (2, 16)  # As many as there is room for.
    model = load(tmp_path, eos_token_id=None, max_length=8)  # Older files keep it in config.json.
    assert model.generate(IDS).shape == (2, 8)
    with pytest.warns(UserWarning, match="takes the place of max_length"):
        assert model.generate(IDS, max_length=9, max_new_tokens=1).shape == (2, 6)


def test_a_stored_setting_that_is_not_supported_is_refused_only_where_it_would_act(tmp_path):
    model = load(tmp_path, {"forced_eos_token_id": 3, "typical_p": 0.5, "max_new_tokens": 2})
    with pytest.raises(ValueError, match="pass forced_eos_token_id=None"):
        model.generate(IDS)
    assert model.generate(IDS, forced_eos_token_id=None).shape == (2, 7)
    with pytest.raises(ValueError, match="typical_p"):
        model.generate(IDS, forced_eos_token_id=None, do_sample=True)
    with pytest.raises(AttributeError, match="min_p"):
        model.generation_config.min_p = 0.1


def test_the_mask_is_inferred_from_pad_token_id(model):
    padded = model.generate([[11, 11, 9, 4]], max_new_tokens=6, pad_token_id=11)
    assert padded[0, 2:].tolist() == plain_greedy([9, 4], 6, [END])


def test_one_beam_is_greedy(model):
    for end in range(END):
        got = model.generate(IDS[:1], max_new_tokens=8, num_beams=1, eos_token_id=end)
        assert got.tolist() == [plain_greedy(IDS[0], 8, [end])]


def penalise(tokens, logits):
    for token in set(tokens):
        logits[token] *= 3 if logits[token] < 0 else 1 / 3


def forbid_repeated_pairs(tokens, logits):
    logits[[second for first, second in itertools.pairwise(tokens) if first == tokens[-1]]] = -np.inf


def forbid(ids, until):
    def adjust(tokens, logits):
        if len(tokens) < until:
            logits[ids] = -np.inf

    return adjust


@pytest.mark.parametrize(
    ("options", "adjust"),
    [
        ({"repetition_penalty": 3}, penalise),
        ({"no_repeat_ngram_size": 2}, forbid_repeated_pairs),
        ({"suppress_tokens": [2, 6]}, forbid([2, 6], 16)),
        ({"begin_suppress_tokens": [2, 11]}, forbid([2, 11], 6)),
        ({"min_new_tokens": 4, "eos_token_id": list(range(11))}, forbid(slice(11), 9)),
        ({"min_length": 8, "eos_token_id": list(range(11))}, forbid(slice(11), 8)),
    ],
)
def test_settings_that_change_the_scores(model, options, adjust):
    options = {"eos_token_id": []} | options
    expected = plain_greedy(IDS[0], 11, options["eos_token_id"], adjust)
    assert expected != plain_greedy(IDS[0], 11, options["eos_token_id"])
    assert model.generate(IDS[:1], max_new_tokens=11, **options).tolist() == [expected]


def plain_beams(row, count, ends, size, length_penalty):
    alive, finished = [(0.0, list(row))], []
    for made in range(1, count + 1):
        candidates = [
            (total + chance, [*tokens, token])
            for total, tokens in alive
            for token, chance in enumerate(bw.nn.log_softmax(reference(tokens)[-1]))
        ]
        candidates.sort(reverse=True)
        for total, tokens in candidates[:size]:
            if tokens[-1] in ends or made == count:
                finished.append((total / made**length_penalty, tokens))
        alive = [each for each in candidates if each[1][-1] not in ends][:size]
        finished = sorted(finished, reverse=True)[:size]
        if alive[0][0] / made**length_penalty <= (finished[-1][0] if len(finished) == size else -math.inf):
            break
    return [tokens for _, tokens in finished]


@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
def test_beams_are_ranked_by_length_penalty(model, length_penalty):
    options = {"num_beams": 3, "num_return_sequences": 2, "length_penalty": length_penalty}
    for ends in ([2, 6], [4, 9]):
        rows = [tokens for row in IDS for tokens in plain_beams(row, 7, ends, 3, length_penalty)[:2]]
        expected = [row + ends[:1] * (max(map(len, rows)) - len(row)) for row in rows]
        assert model.generate(IDS, max_new_tokens=7, eos_token_id=ends, **options).tolist() == expected


def test_sampling_keeps_fifty_tokens_unless_told_otherwise():
    flat = bw.models.GPT2(bw.models.GPT2Config(60, 4, 4, 1, 1))
    options = {"do_sample": True, "seed": 0, "max_new_tokens": 1, "num_return_sequences": 2000}
    for top_k, count in (({}, 50), ({"top_k": 0}, 60), ({"top_k": None}, 60)):
        assert len(set(flat.generate([[1]], **options, **top_k)[:, 1])) == count


def test_the_settings_of_generate_may_be_tensors(model):
    def continued(ids, count, beams, penalty):
        return model.generate(ids, max_new_tokens=count, num_beams=beams, repetition_penalty=penalty)

    arguments = IDS, np.int64(4), np.int64(2), np.float64(1.5)
    assert bw.function(continued)(*arguments).tolist() == continued(*arguments).tolist()


def test_padding_takes_up_positions_unless_position_ids_are_given(model):
    mask, positions = [[0, 0, 1, 1, 1]], [[0, 0, 0, 1, 2]]
    for f in (model, bw.function(model)):
        got = f(IDS[:1], mask, position_ids=np.array(positions))
        np.testing.assert_allclose(got[0, 2:], reference(IDS[0, 2:]), atol=1e-5)
        shifted = f(IDS[:1, 2:], position_ids=np.array([[2, 3, 4]]))
        np.testing.assert_allclose(f(IDS[:1], mask)[:, 2:], shifted, atol=1e-5)


@pytest.mark.parametrize("rate", ["resid_pdrop", "embd_pdrop", "attn_pdrop", None])
def test_each_dropout_rate_acts_in_training_alone(tmp_path, rate):
    rates = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 1e-9} | ({rate: 0.5} if rate else {})
    model, expected = load(tmp_path, **rates), [reference(row) for row in IDS]
    for f in (model, bw.function(model)):
        np.testing.assert_allclose(f(IDS), expected, atol=1e-5)
        assert np.allclose(f(IDS, training=True), expected, atol=1e-4) == (rate is None)


def test_a_stored_head_is_used(tmp_path):
    expected, tensors = reference(IDS[0]), TENSORS | {"lm_head.weight": -TENSORS["wte.weight"]}
    untied = load(tmp_path, tensors=tensors, tie_word_embeddings=False)
    with pytest.warns(UserWarning, match="ties lm_head.weight"):
        said_to_be_tied = load(tmp_path, tensors=tensors)
    for model in (untied, said_to_be_tied):
        np.testing.assert_allclose(model(IDS)[0], -expected, atol=1e-5)
    head_alone = {name.replace("wte", "lm_head"): tensor for name, tensor in TENSORS.items()}
    for tensors in (head_alone, TENSORS | head_alone):
        model = load(tmp_path, tensors=tensors)
        assert model.head is None
        np.testing.assert_allclose(model(IDS)[0], expected, atol=1e-5)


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
        for options in ({}, {"num_beams": 3, "no_repeat_ngram_size": 2}, {"repetition_penalty": 1.3}):
            options |= {"max_new_tokens": 30, "pad_token_id": tokenizer.eos_token_id}
            assert (
                ours.generate(**inputs, **options).tolist() == theirs.generate(**inputs, **options).tolist()
            )


@pytest.mark.download
def test_the_example_continues_its_prompt():
    command = [sys.executable, EXAMPLE, "Once upon a time", "--max-new-tokens", "5"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Once upon a time ")
    assert "5 new tokens" in done.stderr
