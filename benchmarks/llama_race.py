"""Time a Llama with bfloat16 and int8 weights under branchwise, and with BF16 and Q8_0 under llama.cpp.

It needs the `gguf` package, and `llama-cpp-python` built for this machine's instructions. Both engines get
the same checkpoint, tokens and threads, and decode greedily. They take turns, and a time is a median.
llama.cpp runs with and without its flash attention, and the faster counts.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import gguf
import huggingface_hub
import llama_cpp
import numpy as np

import branchwise as bw

PROMPT, NEW_TOKENS = 256, 64
KINDS = {"bfloat16": gguf.GGMLQuantizationType.BF16, "int8": gguf.GGMLQuantizationType.Q8_0}
FILES = ["config.json", "generation_config.json", "model.safetensors"]
QUIET = llama_cpp.llama_log_callback(lambda *_: None)


def pair_halves(weight, heads):
    """Reorder a projection's rows: llama.cpp rotates neighbouring features, and not the halves of a head."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_gguf(folder, kind, path):
    """Convert a checkpoint, without its tokenizer."""
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weight, layer = tensor.float().numpy(), name.split(".")[-2]
        if layer in heads:
            weight = pair_halves(weight, heads[layer])
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Peer:
    """A model in llama.cpp, through its C interface."""

    def __init__(self, path, threads, flash_attention):
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = 512
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = flash_attention
        self.context = llama_cpp.llama_init_from_model(self.model, settings)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))

    def generate(self, prompt, count):
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        tokens, new = list(prompt), []
        for _ in range(count):
            ids = (llama_cpp.llama_token * len(tokens))(*tokens)
            if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(ids, len(tokens))):
                raise RuntimeError("llama.cpp could not decode")
            logits = llama_cpp.llama_get_logits_ith(self.context, -1)
            tokens = [int(np.ctypeslib.as_array(logits, (self.vocabulary,)).argmax())]
            new += tokens
        return new


def our_generate(model):
    """Return `model.generate` as a graph that is compiled now, and not while the engines are timed."""

    @bw.function(signature=(bw.TensorSpec((None,), np.int64), bw.TensorSpec((), np.int64)))
    def generate(prompt, count):
        ids, is_token = prompt[None], np.ones((1, len(prompt)), bool)
        made = model.generate(ids, is_token, max_new_tokens=count, do_sample=False, stop_at_eos=False)
        return made[0, len(prompt) :]

    graph = generate.trace()
    graph.compile()
    return lambda prompt, count: graph(prompt, count).tolist()


def seconds_of(generate, prompt, count):
    start = time.perf_counter()
    generate(prompt, count)
    return time.perf_counter() - start


def race(ours, peers, prompt, count, turns):
    """Return our time, and that of the faster peer."""
    rounds = [[seconds_of(each, prompt, count) for each in (ours, *peers)] for _ in range(turns)]
    our_time, *others = map(statistics.median, zip(*rounds, strict=True))
    return our_time, min(others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a Hub name"
    )
    parser.add_argument("--weights", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--threads", type=int, default=bw.get_num_threads())
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the converted files for the next run")
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(huggingface_hub.snapshot_download(options.model, allow_patterns=FILES))
    bw.set_num_threads(options.threads)
    llama_cpp.llama_log_set(QUIET, None)
    prompt = list(range(100, 100 + PROMPT))
    works = {f"Decoding {NEW_TOKENS} tokens": (prompt[:1], NEW_TOKENS), f"A prompt of {PROMPT}": (prompt, 1)}

    print(f"Tokens a second, on {options.threads} threads.\n")
    print("| Work | Weights | Ours | llama.cpp | Ours ÷ llama.cpp |\n| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.weights:
            path = Path(options.keep or scratch, f"{folder.name}-{name}.gguf")
            if not path.exists():
                write_gguf(folder, KINDS[name], path)
            peers = [Peer(path, options.threads, flash).generate for flash in (False, True)]
            ours = our_generate(bw.models.AutoModelForCausalLM.from_pretrained(folder, weights=name))
            first = [each(prompt[:16], 1) for each in (ours, *peers)]
            if first[0] not in first[1:]:
                raise SystemExit(f"the engines disagree about the next token: {first}")
            for work, (tokens, count) in works.items():
                times = race(ours, peers, tokens, count, options.turns)
                rates = [max(len(tokens), count) / seconds for seconds in times]
                print(
                    f"| {work} | {name} | {rates[0]:.0f} | {rates[1]:.0f} | {rates[0] / rates[1]:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
