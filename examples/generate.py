"""Continue a prompt, or chat. Each answer is decoded by one graph, and printed as it comes.

    python examples/generate.py "Once upon a time"
    python examples/generate.py --chat

Needs the `models` extra.
"""

import argparse
import datetime
import json
import pathlib
import sys
import time

import jinja2.sandbox
from huggingface_hub import errors, hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import branchwise as bw

TEXT_MODEL, CHAT_MODEL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


def read(model, name):
    """Return the text of one of a model's files, or None."""
    try:
        path = pathlib.Path(model, name) if pathlib.Path(model).is_dir() else hf_hub_download(model, name)
        return pathlib.Path(path).read_text(encoding="utf-8")
    except (FileNotFoundError, errors.EntryNotFoundError):
        return None


def refuse(message):
    raise ValueError(message)


def load_chat_template(model):
    """Return the template that writes a conversation as the model saw them in training, or None."""
    settings = json.loads(read(model, "tokenizer_config.json") or "{}")
    source = read(model, "chat_template.jinja") or settings.get("chat_template")
    if isinstance(source, list):
        source = {each["name"]: each["template"] for each in source}.get("default")
    if source is None:
        return None
    names = {"raise_exception": refuse, "strftime_now": datetime.datetime.now().strftime}
    for name, token in settings.items():
        if name.endswith("_token") and token:
            names[name] = token["content"] if isinstance(token, dict) else token
    # A template is a stranger's code, so it runs in a sandbox.
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return sandbox.from_string(source, names)


class Printer:
    """A streamer for one sequence. It holds back a token that ends in part of a character."""

    def __init__(self, tokenizer, skip_prompt):
        self.tokenizer, self.skip_prompt = tokenizer, skip_prompt
        self.stream = DecodeStream(skip_special_tokens=True)

    def put(self, ids):
        """Print the prompt, which has two axes, or a new token."""
        if ids.ndim == 1 or not self.skip_prompt:
            for token in ids.ravel().tolist():
                print(self.stream.step(self.tokenizer, token) or "", end="", flush=True)

    def end(self):
        """End the line."""
        print(flush=True)


def continue_text(model, tokenizer, text, is_chat, options):
    """Print what follows a text, and return it."""
    ids = tokenizer.encode(text, add_special_tokens=not is_chat).ids  # A template writes its own.
    is_search = options.get("num_beams", 1) > 1  # It knows its best text only at the end.
    streamer = None if is_search else Printer(tokenizer, skip_prompt=is_chat)
    start = time.perf_counter()
    (tokens,) = model.generate([ids], [[1] * len(ids)], streamer=streamer, **options).tolist()
    seconds = time.perf_counter() - start
    if is_search:
        print(tokenizer.decode(tokens[len(ids) :] if is_chat else tokens))
    print(f"{len(tokens) - len(ids)} new tokens in {seconds:.2f} s, any tracing included", file=sys.stderr)
    return tokenizer.decode(tokens[len(ids) :])


def questions():
    """Yield the lines that the user types, until Ctrl-D."""
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def run(prompt=None, model=None, chat=None, system=None, weights="float32", **options):
    if prompt is None or system is not None:
        if chat is False:
            refuse("--no-chat needs a prompt, and takes no --system")
        chat = True
    name = model or (CHAT_MODEL if chat else TEXT_MODEL)
    model = bw.models.AutoModelForCausalLM.from_pretrained(name, weights=weights)
    tokenizer = Tokenizer.from_str(read(name, "tokenizer.json") or refuse(f"{name} has no tokenizer.json"))
    template = None if chat is False else load_chat_template(name)
    if chat and template is None:
        refuse(f"{name} has no chat template: give it a prompt to continue")
    options["do_sample"] = any(key in options for key in ("temperature", "top_k", "top_p", "seed"))
    options.setdefault("max_new_tokens", 40 if template is None else 256)
    if template is None:
        continue_text(model, tokenizer, prompt, False, options)
        return

    messages = [] if system is None else [{"role": "system", "content": system}]
    for question in questions() if prompt is None else [prompt]:
        messages.append({"role": "user", "content": question})
        text = template.render(messages=messages, add_generation_prompt=True)
        messages.append(
            {"role": "assistant", "content": continue_text(model, tokenizer, text, True, options)}
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", help="without one, chat about each line of the input")
    parser.add_argument(
        "--model", help=f"a folder or a name on the Hub: {TEXT_MODEL}, or to chat {CHAT_MODEL}"
    )
    chat = "take the prompt as a question; by default, if the model has a chat template"
    parser.add_argument("--chat", action=argparse.BooleanOptionalAction, help=chat)
    parser.add_argument("--system", help="instructions that start the chat")
    parser.add_argument("--weights", choices=["float32", "bfloat16", "int8"], help="smaller ones are faster")
    parser.add_argument("--max-new-tokens", type=int, help="40, or 256 in a chat")
    parser.add_argument("--num-beams", type=int, help="search with this many beams")
    sampling = parser.add_argument_group("sampling", "Any of these turns it on. The default is greedy.")
    sampling.add_argument("--temperature", type=float)
    sampling.add_argument("--top-k", type=int)
    sampling.add_argument("--top-p", type=float)
    sampling.add_argument("--seed", type=int)
    try:
        run(**{name: value for name, value in vars(parser.parse_args()).items() if value is not None})
    except (OSError, ValueError, jinja2.TemplateError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
