"""Measure what each way of storing a language model's weights saves in memory, and costs in perplexity.

Each runs in a process of its own. The peak is that of loading the model, reading 256 tokens and writing 64.
The text is the start of Python's language reference, as `pydoc` ships it, in windows of 512 tokens.
"""

import argparse
import multiprocessing
from pydoc_data import topics

import huggingface_hub
import memory
import numpy as np
import tokenizers

import branchwise as bw

WINDOW = 512


def measure(name, weights, windows):
    """Return the peak in bytes, and the perplexity."""
    model = bw.models.AutoModelForCausalLM.from_pretrained(name, weights=weights)
    model.generate(windows[:1, :256], max_new_tokens=64, do_sample=False, stop_at_eos=False)
    peak = memory.peak_bytes()

    @bw.function
    def surprise(ids):
        scores = bw.nn.log_softmax(model(ids[None])[0, :-1])
        return -scores[np.arange(WINDOW - 1), ids[1:]].mean()

    return peak, np.exp(np.mean([surprise(ids) for ids in windows], dtype=np.float64))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--windows", type=int, default=8)
    options = parser.parse_args()
    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(options.model, "tokenizer.json")
    )
    ids = tokenizer.encode("\n".join(topics.topics.values())).ids
    windows = np.reshape(ids[: options.windows * WINDOW], (-1, WINDOW))
    print("| Weights | Peak memory | Perplexity |\n| --- | ---: | ---: |")
    for weights in ("float32", "bfloat16", "int8"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak, perplexity = pool.apply(measure, (options.model, weights, windows))
        print(f"| {weights} | {peak / 1e6:.0f} MB | {perplexity:.3f} |", flush=True)


if __name__ == "__main__":
    main()
