"""Tiny settings of every family, its heads, and inputs for it.

Run as a script, this records what the transformers library makes of each, for the tests that go without it.
"""

import json
import pathlib
import tempfile

import numpy as np

import branchwise as bw

RECORDED = pathlib.Path(__file__).with_name("recorded.json")

WIDTHS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
WORDS = WIDTHS | {"vocab_size": 20, "max_position_embeddings": 24, "pad_token_id": 1}
ENDLESS = {"bos_token_id": None, "eos_token_id": None}
SIZES = {
    "bert": WORDS | {"intermediate_size": 12},
    "roberta": WORDS | ENDLESS | {"intermediate_size": 12, "type_vocab_size": 1},
    "distilbert": WORDS | {"hidden_dim": 12},
    "gpt2": WORDS | ENDLESS,
    "llama": WORDS | ENDLESS | {"intermediate_size": 12, "num_key_value_heads": 2},
    "qwen2": WORDS | {"intermediate_size": 12, "num_key_value_heads": 1},
    "vit": WIDTHS | {"intermediate_size": 12, "image_size": 16, "patch_size": 4},
    "resnet": {"embedding_size": 4, "hidden_sizes": [4, 8], "depths": [2, 1], "layer_type": "basic"},
}
ENCODERS, DECODERS = ("bert", "roberta", "distilbert"), ("gpt2", "llama", "qwen2")
VISION = ("vit", "resnet")
PAIRINGS = [
    (auto, family)
    for auto, families in {
        "AutoModel": SIZES,
        "AutoModelForCausalLM": (*DECODERS, "bert", "roberta"),
        "AutoModelForMaskedLM": ENCODERS,
        "AutoModelForSequenceClassification": ENCODERS + DECODERS,
        "AutoModelForTokenClassification": ENCODERS + DECODERS,
        "AutoModelForImageClassification": VISION,
    }.items()
    for family in families
]

SHORT = {"original_max_position_embeddings": 9}
ROPES = [
    {"rope_type": "default", "rope_theta": 30.0},
    {"rope_type": "linear", "factor": 3.0},
    {"rope_type": "proportional", "partial_rotary_factor": 0.5, "factor": 2.0},
    {"rope_type": "dynamic", "factor": 4.0},
    {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 0.1, "high_freq_factor": 1.0, **SHORT},
    {"rope_type": "yarn", "factor": 4.0, "beta_fast": 1.0, "beta_slow": 0.05, "truncate": False, **SHORT},
    {"rope_type": "yarn", "factor": 4.0, "mscale": 2.0, "mscale_all_dim": 0.5},
    {"rope_type": "longrope", "short_factor": [1, 2, 3, 4], "long_factor": [2, 3, 5, 9], **SHORT},
]
WINDOWED = {"use_sliding_window": True, "sliding_window": 3}
VARIANTS = [
    (
        "AutoModelForCausalLM",
        "llama",
        {"attention_bias": True, "tie_word_embeddings": True, "hidden_act": "gelu"},
    ),
    ("AutoModelForCausalLM", "llama", {"mlp_bias": True, "num_key_value_heads": None, "rms_norm_eps": 0.1}),
    ("AutoModelForCausalLM", "qwen2", WINDOWED | {"max_window_layers": 1, "head_dim": 6}),
    ("AutoModelForCausalLM", "qwen2", WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}),
    ("AutoModelForCausalLM", "qwen2", {"sliding_window": 3, "max_window_layers": 0}),
    ("AutoModelForTokenClassification", "llama", {"token_classification_bias": False}),
    ("AutoModelForMaskedLM", "roberta", {"hidden_act": "relu", "pad_token_id": 4}),
    ("AutoModelForMaskedLM", "distilbert", {"activation": "relu", "sinusoidal_pos_embds": True}),
    ("AutoModelForSequenceClassification", "bert", {"is_decoder": True}),
    ("AutoModel", "vit", {"qkv_bias": False, "head_dim": 6, "pooler_output_size": 5, "pooler_act": "relu"}),
    ("AutoModel", "vit", {"patch_size": [3, 8], "image_size": [16, 16]}),
    (
        "AutoModel",
        "resnet",
        {"layer_type": "bottleneck", "downsample_in_first_stage": True, "hidden_act": "gelu"},
    ),
    ("AutoModel", "resnet", {"layer_type": "bottleneck", "downsample_in_bottleneck": True}),
]

IDS = np.array([[5, 9, 3, 7, 11, 13, 4], [8, 2, 6, 4, 1, 1, 1]])
PROMPTS = np.array([[5, 9, 3, 7, 11, 13, 4], [1, 1, 1, 8, 2, 6, 4]])
PIXELS = np.random.default_rng(0).normal(size=(2, 3, 16, 16)).astype(np.float32)


def settings_for(auto, family, **changes):
    is_decoder = auto == "AutoModelForCausalLM" and family in ENCODERS
    return SIZES[family] | ({"is_decoder": True} if is_decoder else {}) | changes


def inputs_for(family):
    if family in VISION:
        return {"pixel_values": PIXELS}
    return {"input_ids": IDS, "attention_mask": (IDS != 1).astype(np.int64)}


def make(auto, family, **changes):
    """Return a model in which every weight and statistic is random, and always the same."""
    config = bw.models.AutoConfig.for_model(family, **settings_for(auto, family, **changes))
    model, rng = getattr(bw.models, auto).from_config(config, initializer="zeros"), np.random.default_rng(0)
    for _, weight in sorted(model._named_weights().items()):
        noise = rng.uniform(-0.5, 0.5, weight.shape) / (3 if weight.shape[:2] == (7, 7) else 1)
        weight.assign((noise + (weight.numpy() == 1)).astype(np.float32))
    return model


def cases():
    """Return the settings and the inputs of each recorded case, by its name."""
    found = {f"{auto}-{family}": (auto, family, {}, inputs_for(family)) for auto, family in PAIRINGS}
    for number, (auto, family, changes) in enumerate(VARIANTS):
        inputs = {"input_ids": IDS} if "sliding_window" in changes else inputs_for(family)
        found[f"variant{number}-{family}"] = auto, family, changes, inputs
    for number, rope in enumerate(ROPES):
        changes = {"rope_scaling": rope, "rope_theta": 100.0, "head_dim": 8, "max_position_embeddings": 12}
        found[f"rope{number}-{rope['rope_type']}"] = (
            "AutoModel",
            "llama",
            changes,
            {"input_ids": np.tile(IDS, 2)},
        )
    return found


def digest(output):
    """Return three numbers that depend on every element, each in another way."""
    mixture = np.random.default_rng(0).normal(size=(3, output.size))
    return mixture @ output.ravel() / output.size**0.5


def record():
    import torch
    import transformers

    lines = []
    for name, (auto, family, changes, inputs) in cases().items():
        with tempfile.TemporaryDirectory() as folder:
            make(auto, family, **changes).save_pretrained(folder)
            theirs = getattr(transformers, auto).from_pretrained(folder, attn_implementation="eager")
            output = theirs(**{key: torch.tensor(value) for key, value in inputs.items()})[0]
        lines.append(f"{json.dumps(name)}: {digest(output.detach().numpy()).round(6).tolist()}")
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
