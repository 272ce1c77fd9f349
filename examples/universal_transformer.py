"""Teach an adaptive Universal Transformer two-variable arithmetic: `y=7,x=-3,y*x` gives `-21`.

How deep the model goes is a `while` loop that depends on the data. Training differentiates through it, and
decoding runs it inside the loop of a beam search.
"""

import argparse
import itertools
import math
import operator
import sys

import numpy as np

import branchwise as bw

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
CHARACTERS = "0123456789xy=,+-*"
PAD, END, FIRST_CHARACTER = 0, 1, 2
MAX_LINES = 200_000
INFERENCE_BATCH = 256
PONDER_WEIGHT = 0.001
LEARNED_SHARE = 0.97  # Of the lines. It is above every plateau.
PLAIN_EPOCHS = 3
WARMING_STEPS = 100


def make_lines(low, high, rng):
    """Return (question, answer) pairs in random order, none twice: all there are, or `MAX_LINES`."""
    forms = list(itertools.product(("xy", "yx"), "xy", OPERATORS, "xy"))
    sizes = (high - low + 1, high - low + 1, len(forms))
    lines = []
    for number in rng.choice(math.prod(sizes), min(math.prod(sizes), MAX_LINES), replace=False):
        x, y, form = map(int, np.unravel_index(number, sizes))
        values = {"x": low + x, "y": low + y}
        (first, second), left, symbol, right = forms[form]
        question = f"{first}={values[first]},{second}={values[second]},{left}{symbol}{right}"
        lines.append((question, str(OPERATORS[symbol](values[left], values[right]))))
    return lines


def to_ids(texts):
    ids = np.full((len(texts), max(map(len, texts)) + 1), PAD)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text) + 1] = [FIRST_CHARACTER + CHARACTERS.index(c) for c in text] + [END]
    return ids


def to_text(ids):
    symbols = "?\n" + CHARACTERS
    return "".join(symbols[token] for token in ids).partition("\n")[0]


def attend_to_likes(attention):
    """Start with keys that equal the queries, so that a token attends to its neighbours and to its repeats.

    Looking a variable up takes both steps. Neither helps alone, so from random weights they come late.
    """
    attention.query.kernel *= 1.5
    attention.key.kernel.assign(attention.query.kernel)


def examine(model, questions, answers):
    """Return each line's loss, and whether the model has it right."""
    logits, _ = model.predict((questions, answers), INFERENCE_BATCH, verbose=0)
    surprise = -np.take_along_axis(bw.nn.log_softmax(logits), answers[..., None], axis=-1)[..., 0]
    is_token = answers != PAD
    is_right = (logits.argmax(axis=-1) == answers).all(axis=1, where=is_token)
    return surprise.sum(axis=1, where=is_token, dtype=np.float64), is_right


def train(model, questions, answers, options, rng):
    """Learn the task at full depth and at full rate, and then learn to halt while the rate falls to 0.

    The loss rests on plateaus: at one of them the model is right but for the sign of `x-y`, which is 88% of
    the lines. How long they last is chance, so the rate does not fall until the last is left behind.
    """

    def start(learning_rate, ponder_weight):
        # Adam stalls for thousands of steps before it learns which value belongs to which variable.
        optimizer = bw.optimizers.Muon(learning_rate, beta_2=0.98, weight_decay=0.05, global_clipnorm=1.0)
        # The second output is the ponder cost. Its distance from 0 is its loss.
        entropy = bw.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PAD)
        model.compile(optimizer, loss=[entropy, "mae"], loss_weights=[1.0, ponder_weight])

    def fit(rows, epochs, initial_epoch=0):
        inputs, labels = (questions[rows], answers[rows]), (answers[rows], np.zeros(len(rows), np.float32))
        model.fit(inputs, labels, options.batch_size, epochs, verbose=1, initial_epoch=initial_epoch)

    def steady(step):
        return options.learning_rate * min((step + 0.5) / WARMING_STEPS, 1.0)

    def falling(step):
        steps = options.cooling_epochs * math.ceil(len(questions) / options.batch_size)
        return steady(step) * (1 - step / steps)

    # A model that may halt does so within an epoch, before it finds out what depth is good for.
    deciders = [model.encoder.halting, model.decoder.halting]
    for decider in deciders:
        decider.kernel[...] = 0
        decider.trainable = False
    attend_to_likes(model.encoder.attention)
    start(steady, 0.0)
    rows = every_row = np.arange(len(questions))
    for epoch in range(options.epochs):
        fit(rows, epoch + 1, epoch)
        if epoch + 1 >= PLAIN_EPOCHS:
            losses, is_right = examine(model, questions, answers)
            print(f"{is_right.mean():.1%} of the lines are right", file=sys.stderr)
            if is_right.mean() >= LEARNED_SHARE:
                break
            # On a plateau few lines have anything to teach, so half of the next epoch is drawn by loss.
            chances = losses + losses.mean()
            rows = rng.choice(every_row, len(every_row), p=chances / chances.sum())

    for decider in deciders:
        decider.trainable = True
    start(falling, PONDER_WEIGHT)
    fit(every_row, options.cooling_epochs)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--low", type=int, default=-10, help="the least value of a variable")
    parser.add_argument("--high", type=int, default=9, help="the greatest value of a variable")
    parser.add_argument("--epochs", type=int, default=60, help="the most, before the rate falls")
    parser.add_argument("--cooling-epochs", type=int, default=3, help="those in which the rate falls")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=6e-3)
    parser.add_argument("--beams", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--min-accuracy", type=float, default=0.9, help="exit with status 1 below this")
    options = parser.parse_args()
    if not -(10**8) <= options.low <= options.high <= 10**8:
        parser.error("--low must not exceed --high, and neither may exceed 10^8 in size")
    counts = (options.epochs, options.cooling_epochs, options.batch_size, options.beams)
    if min(counts) < 1 or not options.learning_rate > 0:
        parser.error("the epochs, --batch-size, --beams and --learning-rate must be positive")
    return options


def main():
    options = parse_options()
    bw.set_random_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    lines = make_lines(options.low, options.high, rng)
    questions, answers = map(to_ids, zip(*lines, strict=True))
    held = len(lines) // 10
    print(f"{len(lines) - held} lines to train on, {held} held out")

    config = bw.models.UniversalTransformerConfig(
        vocab_size=FIRST_CHARACTER + len(CHARACTERS),
        hidden_size=64,
        filter_size=128,
        num_heads=4,
        max_steps=3,
        adaptive=True,
        halting_bias=-2.0,  # So low that no position halts before the last step.
        dropout=0.0,
    )
    model = bw.models.UniversalTransformer(config)
    train(model, questions[held:], answers[held:], options, rng)

    decoded, depths = [], []
    for rows in np.array_split(np.arange(held), math.ceil(held / INFERENCE_BATCH)):
        decoded.extend(
            model.generate(questions[rows], max_new_tokens=answers.shape[1], num_beams=options.beams)
        )
        depths.extend(model.ponder_steps((questions[rows], answers[rows])))
    results = [(*line, to_text(ids)) for line, ids in zip(lines[:held], decoded, strict=True)]
    for question, answer, guess in results[:10]:
        print(f"{question:>20} -> {guess}" + ("" if guess == answer else f"  (should be {answer})"))
    encoder, decoder = np.mean(depths, axis=0)
    print(f"mean ponder steps: {encoder:.2f} in the encoder, {decoder:.2f} in the decoder")
    accuracy = np.mean([guess == answer for _, answer, guess in results])
    print(f"exact match: {accuracy:.1%}")
    return 0 if accuracy >= options.min_accuracy else 1


if __name__ == "__main__":
    sys.exit(main())
