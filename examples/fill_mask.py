"""Fills each [MASK] with BERT, from one graph whose optional outputs are chosen by tensors.

Needs `pip install ".[models]"`. The first run downloads the model, 440 MB.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import branchwise as bw


def load_tokenizer(model):
    folder = Path(model)
    path = folder / "tokenizer.json" if folder.is_dir() else hf_hub_download(model, "tokenizer.json")
    return Tokenizer.from_file(str(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="The capital of France is [MASK].")
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a Hub name or a folder")
    options = parser.parse_args()
    if "[MASK]" not in options.text:
        parser.error("the text has no [MASK]")

    try:
        bert = bw.function(bw.models.BertForMaskedLM.from_pretrained(options.model))
        tokenizer = load_tokenizer(options.model)
        encoding = tokenizer.encode(options.text)
        ids = np.array([encoding.ids])
        logits, _, attentions = bert(ids, output_hidden_states=np.False_, output_attentions=np.True_)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")

    for position in np.flatnonzero(ids[0] == tokenizer.token_to_id("[MASK]")):
        chances, best = bw.top_k(bw.nn.softmax(logits[0, position]), 5)
        print(f"[MASK] at token {position}:")
        for chance, word in zip(chances, best, strict=True):
            print(f"  {tokenizer.id_to_token(word):16} {chance:6.1%}")
        attended = attentions[-1][0, :, position].mean(axis=0).argmax()
        print(f"  The last layer attends most to {encoding.tokens[attended]!r}.")

    flags = {"output_hidden_states": np.True_, "output_attentions": np.False_}
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        _, hidden_states, attentions = bert(ids, **flags)
        seconds.append(time.perf_counter() - start)
    print(
        f"\nWith the flags swapped: hidden states {hidden_states[0].shape}, attentions {attentions[0].shape}."
    )
    print(
        f"{bert.trace_count} trace, {bert.trace(ids, **flags).ops()['cond']} cond ops, "
        f"{min(seconds) * 1000:.0f} ms a call on {bw.get_num_threads()} threads."
    )


if __name__ == "__main__":
    main()
