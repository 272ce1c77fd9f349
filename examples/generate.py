"""Continue a prompt with GPT-2. The whole decode is one graph. Needs the `models` extra."""

import argparse
import pathlib
import sys
import time

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import branchwise as bw


def load_tokenizer(model):
    if pathlib.Path(model).is_dir():
        return Tokenizer.from_str(pathlib.Path(model, "tokenizer.json").read_text(encoding="utf-8"))
    return Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hub, or a folder")
    parser.add_argument("--max-new-tokens", type=int, default=40)
    parser.add_argument("--num-beams", type=int, help="search with this many beams")
    sampling = parser.add_argument_group("sampling", "Any of these turns it on. The default is greedy.")
    sampling.add_argument("--temperature", type=float)
    sampling.add_argument("--top-k", type=int)
    sampling.add_argument("--top-p", type=float)
    sampling.add_argument("--seed", type=int)
    options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    prompt, name = options.pop("prompt"), options.pop("model")
    do_sample = any(key in options for key in ("temperature", "top_k", "top_p", "seed"))

    try:
        model = bw.models.GPT2.from_pretrained(name)
        tokenizer = load_tokenizer(name)
        ids = tokenizer.encode(prompt).ids
        start = time.perf_counter()
        (tokens,) = model.generate([ids], do_sample=do_sample, **options)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    seconds = time.perf_counter() - start
    print(tokenizer.decode(tokens.tolist()))
    print(f"{len(tokens) - len(ids)} new tokens in {seconds:.2f} s, tracing included", file=sys.stderr)


if __name__ == "__main__":
    main()
