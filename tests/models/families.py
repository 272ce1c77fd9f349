"""Tiny settings of every family, its heads, and inputs for it."""

import numpy as np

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
}
ENCODERS, DECODERS = ("bert", "roberta", "distilbert"), ("gpt2", "llama", "qwen2")
PAIRINGS = [
    (auto, family)
    for auto, families in {
        "AutoModel": SIZES,
        "AutoModelForCausalLM": (*DECODERS, "bert", "roberta"),
        "AutoModelForMaskedLM": ENCODERS,
        "AutoModelForSequenceClassification": ENCODERS + DECODERS,
        "AutoModelForTokenClassification": ENCODERS + DECODERS,
    }.items()
    for family in families
]

IDS = np.array([[5, 9, 3, 7, 11, 13, 4], [8, 2, 6, 4, 1, 1, 1]])
PROMPTS = np.array([[5, 9, 3, 7, 11, 13, 4], [1, 1, 1, 8, 2, 6, 4]])


def settings_for(auto, family, **changes):
    is_decoder = auto == "AutoModelForCausalLM" and family in ENCODERS
    return SIZES[family] | ({"is_decoder": True} if is_decoder else {}) | changes


def inputs_for(family):
    return {"input_ids": IDS, "attention_mask": (IDS != 1).astype(np.int64)}
