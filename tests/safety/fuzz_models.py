"""Loads forged and damaged models, weights and checkpoints. safety.md says how to run it.

A forgery depends on its number alone, so `--first N --count 1` repeats one.
"""

import argparse
import collections
import functools
import json
import pathlib
import random
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings

import branchwise as bw
from branchwise import layers
from branchwise.saving import container

sys.path.extend(str(pathlib.Path(__file__).parents[1] / name) for name in ("", "models", "saving"))
import families
import forging
import whole_model
from fuzz_loader import Overdue, patience

PATIENCE_SECONDS = 3
MOST_GROWTH_KB = 300_000
VALUES = [*forging.EXTREMES, *forging.ODDITIES, -1, 0, 1, 3, 10**5, 10**8, 1e30, float("inf"), "2", [2, 2]]


def image_model():
    model = bw.Sequential(
        [
            layers.Input((6, 6, 2)),
            layers.Conv2D(4, 3, padding="same"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Reshape((9, 4)),
            layers.LSTM(2),
            layers.Dense(40),
        ]
    )
    model.compile("adam", "mse", metrics=["mae"])
    model.layers[-1].kernel.set_storage("int8")
    return model


MODELS = [
    whole_model.make,
    image_model,
    lambda: families.make("AutoModel", "llama", num_hidden_layers=1),
]


@functools.cache
def saved_model(position, folder):
    path = folder / f"original{position}"
    (model := MODELS[position]()).save(path)
    return model, path


@functools.cache
def saved_checkpoint(name, folder):
    auto, family, changes, _ = families.cases()[name]
    families.make(auto, family, **changes).save_pretrained(folder / name)
    return folder / name


def change_item(rng, document):
    """Sizes are numbers, and few of the items, so they get more than their share."""
    places = list(forging.places_in(document))
    numbers = [(holder, key) for holder, key in places if type(holder[key]) is int]
    holder, key = rng.choice(numbers if numbers and rng.random() < 0.6 else places)
    if rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return f"{key!r} of {holder!r:.300}"


def damage(rng, contents):
    """Most of the harm goes to the header, since that is what gets parsed."""
    header = 8 + int.from_bytes(contents[:8], "little")
    at = rng.randrange(min(len(contents), rng.choice([8, header, header, len(contents)])))
    replacement = rng.choice([b"", b"\0", b"9", b"-", b'"', b"\xff", bytes([contents[at] ^ 1])])
    return contents[:at] + replacement + (contents[at + 1 :] if rng.random() < 0.8 else b"")


def forged_file(rng, folder, notes):
    position, path = rng.randrange(len(MODELS)), folder / "forged"
    model, original = saved_model(position, folder)
    document, tensors = container.read(original, "model")
    if rng.random() < 0.3:
        part = {key: document.pop(key) for key in ("optimizer", "trained", "shuffle")}
        notes.append(change_item(rng, part))
        if rng.random() < 0.3:
            del tensors[rng.choice(sorted(tensors))]
        container.write(path, "weights", part, tensors)
        return lambda: model.load_weights(path)
    if rng.random() < 0.1:
        tensors[rng.choice(sorted(tensors))] = forging.array(rng, rng.choice(forging.DTYPE_NAMES), [0, 3])
    else:
        notes.append(change_item(rng, document[rng.choice(["objects", "objects", "builds", "state"])]))
    if document["compile"] and rng.random() < 0.2:
        notes.append(change_item(rng, document["compile"]))
    container.write(path, "model", document, tensors)
    return lambda: bw.load_model(path, whole_model.CUSTOM)


def damaged_file(rng, folder, notes):
    model, original = saved_model(rng.randrange(len(MODELS)), folder)
    (path := folder / "damaged").write_bytes(damage(rng, original.read_bytes()))

    def load():
        weights = bw.load_model(path, whole_model.CUSTOM).get_weights()
        assert [each.shape for each in weights] == [each.shape for each in model.weights]
        assert container.read(path, "model")[0] == container.read(original, "model")[0]

    return load


def forged_checkpoint(rng, folder, notes):
    name, (auto, *_) = rng.choice(list(families.cases().items()))
    copy = shutil.copytree(saved_checkpoint(name, folder), folder / "checkpoint", dirs_exist_ok=True)
    path = rng.choice([copy / "config.json"] * 8 + sorted(saved_checkpoint(name, folder).iterdir()))
    path = copy / path.name
    notes.append(f"{name}/{path.name}")
    if path.suffix != ".json" or rng.random() < 0.05:
        path.write_bytes(damage(rng, path.read_bytes()))
    else:
        settings = {"num_labels": None} | json.loads(path.read_text())
        before = json.loads(json.dumps(settings))
        change_item(rng, settings)
        notes.append(repr({key: value for key, value in settings.items() if value != before[key]}))
        path.write_text(json.dumps(settings))
    storage = rng.choice(["float32", "float32", "int8"])
    return lambda: getattr(bw.models, auto).from_pretrained(copy, weights=storage)


FORGERS = [forged_file, forged_file, damaged_file, forged_checkpoint, forged_checkpoint]


def attempt(number, folder):
    """Return "loaded" or "refused". Any other end is a fault, and raises."""
    rng, notes = random.Random(number), []
    forger = rng.choice(FORGERS)
    load = forger(rng, folder, notes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        with patience(PATIENCE_SECONDS), warnings.catch_warnings(action="ignore"):
            load()
    except (ValueError, FileNotFoundError):
        return "refused"
    except (Exception, Overdue) as error:
        error.add_note(f"Forgery {number}, a {forger.__name__}: {'; '.join(notes)}")
        raise
    finally:
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        assert growth < MOST_GROWTH_KB, f"forgery {number} took {growth} KB: {notes}"
    return "loaded"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time")
    parser.add_argument("--first", type=int, default=0, help="the number of the first forgery")
    parser.add_argument("--count", type=int, default=sys.maxsize, help="the most forgeries to try")
    options, seen = parser.parse_args(), collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        while time.process_time() < 60 * options.minutes and seen.total() < options.count:
            try:
                seen[attempt(options.first + seen.total(), pathlib.Path(folder))] += 1
            except (Exception, Overdue):
                traceback.print_exc(-3)
                seen["faults"] += 1
    print(dict(seen))
    return seen["faults"] > 0


if __name__ == "__main__":
    sys.exit(main())
