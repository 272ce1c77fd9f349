"""The Universal Transformer: its halting rule, its gradients, its decoding and its example."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import branchwise as bw
from branchwise.models import UniversalTransformer, UniversalTransformerConfig

EXAMPLE = Path(__file__).parents[2] / "examples" / "universal_transformer.py"
SOURCE = np.array([[2, 3, 4, 5, 1], [6, 2, 1, 0, 0], [4, 4, 5, 1, 0]])
TARGET = np.array([[3, 6, 1], [5, 1, 0], [2, 2, 1]])


def make(**changes):
    bw.set_random_seed(0)
    sizes = {"hidden_size": 8, "filter_size": 12, "num_heads": 2, "max_steps": 5, "dropout": 0.0}
    return UniversalTransformer(UniversalTransformerConfig(7, **(sizes | {"adaptive": True} | changes)))


def reference_stack(stack, config, ids, table, memory=None):
    """Run one unpadded sequence in float64, deciding each position's halting with Python numbers."""

    def norm(x, layer):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * layer.gamma + layer.beta

    def attend(layer, x, source, is_causal):
        projections = ((x, layer.query), (source, layer.key), (source, layer.value))
        q, k, v = ((rows @ dense.kernel).reshape(-1, 2, 4) for rows, dense in projections)
        weights = np.exp(np.einsum("qhd,khd->hqk", q, k) / 2)
        weights = np.tril(weights) if is_causal else weights
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)
        return mixed.reshape(x.shape) @ layer.merge.kernel

    angles = np.outer(range(len(ids)), [10000 ** (-j / 3) for j in range(4)])
    x = np.array([table[token] * 8**0.5 * (token != 0) for token in ids], float)
    output, (sums, steps, remainders) = np.zeros_like(x), np.zeros((3, len(ids)))
    offered = np.zeros_like(x)
    for step in range(config.max_steps):
        before = x = x + np.hstack([np.sin(angles), np.cos(angles)]) + stack.step_signals[step] * 8**0.5
        normed = norm(x, stack.attention_norm)
        offered = np.where((remainders[:, None] > 0) & config.freeze_halted, offered, normed)
        x = x + attend(stack.attention, normed, offered, is_causal=memory is not None)
        if memory is not None:
            x = x + attend(stack.memory_attention, norm(x, stack.memory_norm), memory, is_causal=False)
        inner = np.maximum(norm(x, stack.feed_forward_norm) @ stack.expand.kernel + stack.expand.bias, 0)
        x = x + inner @ stack.contract.kernel + stack.contract.bias
        for at in np.flatnonzero(remainders == 0):
            weight = 1
            if config.adaptive:
                weight = 1 / (1 + np.exp(-(before[at] @ stack.halting.kernel + stack.halting.bias)[0]))
                if sums[at] + weight > 0.99:
                    weight = remainders[at] = 1 - sums[at]
            sums[at] += weight
            steps[at] += 1
            output[at] = weight * x[at] + (1 - weight) * output[at]
    return norm(output, stack.final_norm), steps, remainders


@pytest.mark.parametrize(
    "changes", [{"adaptive": False}, {}, {"halting_bias": -1.5}, {"freeze_halted": False}]
)
def test_each_item_gets_what_it_would_alone_and_unpadded(changes):
    model = make(**changes)
    table, depths = model.words.embeddings.numpy(), set()
    for wrap in (lambda f: f, bw.function):
        logits, costs = wrap(model)((SOURCE, TARGET))
        mean_steps = wrap(model.ponder_steps)((SOURCE, TARGET))
        assert logits.dtype == costs.dtype == np.float32
        for item, (source, target) in enumerate(zip(SOURCE, TARGET, strict=True)):
            source, target = source[source > 0], target[target > 0]
            memory, *encoder = reference_stack(model.encoder, model.config, source, table)
            hidden, *decoder = reference_stack(model.decoder, model.config, [0, *target[:-1]], table, memory)
            np.testing.assert_allclose(logits[item, : len(target)], hidden @ table.T, atol=1e-4)
            np.testing.assert_allclose(mean_steps[item], [encoder[0].mean(), decoder[0].mean()], 1e-6)
            np.testing.assert_allclose(costs[item], sum(encoder).mean() + sum(decoder).mean(), 1e-5)
            depths.update(encoder[0], decoder[0])
    assert (len(depths) > 1) == model.config.adaptive


def test_gradients_pass_through_the_halting_loops():
    model = make(halting_bias=-0.5)
    weights, rng = model.trainable_weights, np.random.default_rng(1)
    mixture = rng.normal(size=(*TARGET.shape, 7)).astype(np.float32) * (TARGET > 0)[:, :, None]

    def loss(_):
        logits, costs = model((SOURCE, TARGET))
        return (logits * mixture).sum() + costs.sum()

    differentiate, forward = bw.function(bw.grad(loss)), bw.function(loss)
    assert differentiate.trace(weights).ops()["while"] == 4
    for weight, gradient in zip(weights, differentiate(weights), strict=True):
        start, size = weight.numpy(), np.linalg.norm(gradient)
        ends = []
        for distance in (3e-4, -3e-4, 0):
            weight.assign(start + distance * gradient / size)
            ends.append(forward(None))
        assert (ends[0] - ends[1]) / 6e-4 == pytest.approx(size, rel=0.03, abs=0.03), weight.name


def test_dropout_applies_only_while_training():
    model = make(dropout=0.3)
    traced = bw.function(model)
    first, second = (traced((SOURCE, TARGET), training=True)[0] for _ in range(2))
    assert not np.allclose(first, second)
    np.testing.assert_allclose(traced((SOURCE, TARGET))[0], model((SOURCE, TARGET))[0], atol=1e-4)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_trained_model_decodes_its_targets_in_one_trace(adaptive):
    model = make(adaptive=adaptive, max_steps=3, hidden_size=16, dropout=0.02)
    loss = bw.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    model.compile(bw.optimizers.Adam(0.01), [loss, "mae"], loss_weights=[1, 0.01])
    model.fit((SOURCE, TARGET), (TARGET, np.zeros(3)), epochs=150, verbose=0)
    assert model.generate(SOURCE, max_new_tokens=6).tolist() == TARGET.tolist()
    assert model.generate(SOURCE[1:2, :3], max_new_tokens=9, num_beams=2).tolist() == [[5, 1]]
    assert model._decode_graph.trace_count == 1
    with bw.eager():
        assert model.generate(SOURCE, max_new_tokens=6).tolist() == TARGET.tolist()


def test_one_beam_is_greedy():
    model, target = make(), np.zeros((1, 0), np.int64)
    while target.shape[1] < 6 and 1 not in target:
        logits, _ = model((SOURCE[:1], np.hstack([target, [[2]]])))
        target = np.hstack([target, logits[:, -1:].argmax(axis=2)])
    assert model.generate(SOURCE[:1], max_new_tokens=6, num_beams=1).tolist() == target.tolist()


def test_a_config_that_was_pickled_without_freeze_halted_keeps_computing_every_position():
    old = UniversalTransformerConfig.tiny()
    assert pickle.loads(pickle.dumps(old)).freeze_halted
    del vars(old)["freeze_halted"]
    assert not pickle.loads(pickle.dumps(old)).freeze_halted


def test_each_step_computes_only_the_positions_that_still_run():
    model, rows = make(), []
    model.encoder.expand.activation = lambda x: rows.append(len(x)) or bw.nn.relu(x)
    mean_steps = model.ponder_steps((SOURCE, TARGET))[:, 0]
    assert sum(rows) == round(mean_steps @ (SOURCE > 0).sum(axis=1)) < rows[0] * len(rows)


def test_the_tiny_preset():
    fixed, adaptive = UniversalTransformerConfig.tiny(), UniversalTransformerConfig.tiny(20, adaptive=True)
    assert fixed == UniversalTransformerConfig(258, 128, 512, 4, max_steps=8)
    assert adaptive == UniversalTransformerConfig(20, 128, 512, 4, max_steps=4, adaptive=True)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: make(num_heads=3), ValueError, "hidden_size must be a multiple of num_heads"),
        (lambda: make(max_steps=0), ValueError, "max_steps must be a positive integer"),
        (lambda: make().generate([[]]), ValueError, "the source is empty"),
        (lambda: make().generate(SOURCE, num_beams=0), ValueError, "must be at least 1, not 0"),
        (lambda: make()((SOURCE, TARGET[:2])), ValueError, "the target must have the shape"),
        (lambda: make()((SOURCE, TARGET + 3)), IndexError, "'target' has 9"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_the_example_reports_and_fails_below_its_target():
    command = [sys.executable, EXAMPLE, "--low", "0", "--high", "3", "--epochs", "4", "--cooling-epochs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "346 lines to train on, 38 held out" in done.stdout, done.stderr
    assert re.search(r"mean ponder steps: .*\nexact match: \d+\.\d%\n$", done.stdout)
    assert done.returncode == 1
