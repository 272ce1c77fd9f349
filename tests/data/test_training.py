"""`fit`, `evaluate` and `predict` on datasets, against the same on arrays."""

import dataclasses
import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import branchwise as bw
from branchwise.data import Dataset
from branchwise.optimizers import schedules

RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.normal(size=(10, 3)), RANDOM.integers(2, size=10), RANDOM.random(10)
BATCHES = Dataset.from_tensor_slices((X, Y)).batch(4)
UNCOUNTED = BATCHES.filter(lambda x, y: True)
CROSS_ENTROPY = bw.losses.SparseCategoricalCrossentropy(from_logits=True)


def make_model(rate=0.1):
    bw.set_random_seed(0)
    model = bw.Sequential([bw.layers.Dense(2)])
    model.compile(bw.optimizers.SGD(rate), CROSS_ENTROPY, metrics=["accuracy"])
    return model


@pytest.mark.parametrize("step", [lambda d: d, lambda d: d.filter(lambda *_: True).prefetch(1)])
def test_a_dataset_gives_what_its_arrays_give(step):
    dataset = step(Dataset.from_tensor_slices((X, Y, WEIGHTS)).batch(4))
    streamed = make_model()
    found = streamed.fit(dataset, epochs=2, validation_data=step(BATCHES), verbose=0)
    plain = make_model()
    expected = plain.fit(X, Y, 4, 2, 0, validation_data=(X, Y), shuffle=False, sample_weight=WEIGHTS)
    assert found.history == expected.history
    assert streamed.evaluate(dataset, verbose=0) == plain.evaluate(X, Y, 4, 0, WEIGHTS)
    for inputs in (dataset, dataset.map(lambda x, *_: x)):
        np.testing.assert_array_equal(streamed.predict(inputs, verbose=0), plain.predict(X, 4, 0))


@pytest.mark.parametrize(
    "dataset, options, expected",
    [
        (BATCHES, {}, [4, 4, 2] * 2),
        (BATCHES.repeat(), {"steps_per_epoch": 2}, [4, 4, 2, 4]),
        (UNCOUNTED, {"steps_per_epoch": 3}, [4, 4, 2] * 2),
    ],
)
def test_each_batch_is_made_once(dataset, options, expected):
    sizes = []
    make_model().fit(dataset.map(lambda x, y: sizes.append(len(y)) or (x, y)), epochs=2, verbose=0, **options)
    assert sizes == expected


def test_an_epoch_ends_where_the_dataset_does():
    sizes = []
    dataset = BATCHES.map(lambda x, y: sizes.append(len(y)) or (x, y))
    with pytest.warns(UserWarning, match="ran out after 1 of the 2"):
        make_model().fit(dataset, epochs=3, steps_per_epoch=2, verbose=0)
    assert sizes == [4, 4, 2, 4, 4]


def test_the_bar_has_the_count_or_learns_it(capsys):
    make_model().fit(BATCHES, verbose=1)
    assert "0/3 [" in capsys.readouterr().out
    make_model().fit(UNCOUNTED, epochs=2, verbose=1)
    first, second = capsys.readouterr().out.split("Epoch 2/2", 1)
    assert "/3 [" not in first and "3/3 [" in second


@pytest.mark.parametrize(
    "make, steps",
    [
        (lambda steps: schedules.PolynomialDecay(0.1, steps), 6),
        (lambda steps: schedules.CosineDecay(0.0, steps, warmup_target=0.1, warmup_steps=2), 4),
    ],
)
def test_a_schedule_without_a_length_ends_with_fit(make, steps):
    losses = [make_model(make(n)).fit(BATCHES, epochs=2, verbose=0).history["loss"] for n in (None, steps, 9)]
    assert losses[0] == losses[1] != losses[2]
    with pytest.raises(ValueError, match=r"decay_steps.*`filter`.*assert_cardinality"):
        make_model(make(None)).fit(UNCOUNTED)
    with pytest.raises(ValueError, match="needs its decay_steps"):
        make(None)(3)


def read_once():
    iterator = iter(BATCHES)
    return Dataset.from_generator(lambda: iterator)


@pytest.mark.parametrize(
    "dataset, options, message",
    [
        (BATCHES.repeat(), {}, "infinite"),
        (BATCHES.take(0), {}, "empty"),
        (read_once(), {"epochs": 2}, "start anew"),
        (BATCHES.unbatch(), {}, r"\.batch\(32\)"),
        (BATCHES.map(lambda x, y: x), {}, "labels"),
        (BATCHES.map(lambda x, y: (x, x, x, y)), {}, "tuple of 4"),
        (BATCHES.map(lambda x, y: (x, y[:2])), {}, "same number of samples"),
        (BATCHES.concatenate(BATCHES.map(lambda x, y: (x, y + 2))), {}, "outside the range"),
        (BATCHES, {"batch_size": 4}, "batch_size"),
        (BATCHES, {"y": Y}, "y cannot"),
        (BATCHES, {"validation_split": 0.5}, "validation_split"),
    ],
)
def test_mistakes_are_explained(dataset, options, message):
    with pytest.raises(ValueError, match=message):
        make_model().fit(dataset, verbose=0, **options)


CONFIG = bw.models.BertConfig(12, 16, 1, 2, 16, 16)


def test_bert_learns_to_classify_batches_of_any_length():
    bw.set_random_seed(0)
    random = np.random.default_rng(0)
    rows = [np.r_[1, 2 + i % 2, random.integers(4, 12, i // 8)] for i in range(64)]
    features = Dataset.from_sequence(rows).map(
        lambda ids: ({"input_ids": ids, "attention_mask": np.ones_like(ids)}, ids[1] - 2)
    )
    model = bw.models.BertForSequenceClassification(CONFIG)
    model.compile(bw.optimizers.AdamW(0.005), CROSS_ENTROPY, metrics=["accuracy"])
    model.fit(features.shuffle(16, seed=0).padded_batch(8), epochs=20, verbose=0)
    (logits,) = model.predict(features.padded_batch(64), verbose=0)
    assert logits.argmax(axis=1).tolist() == [0, 1] * 32


def test_the_head_gives_the_same_logits_whatever_else_is_asked_for():
    model, ids = bw.models.BertForSequenceClassification(CONFIG), np.array([[1, 5, 7], [1, 4, 0]])
    expected = model.classifier(model.bert(ids, ids > 0)[1])
    logits, states, attentions = bw.function(model)(ids, ids > 0, None, np.True_, np.True_)
    assert (states[-1].shape, attentions[-1].shape) == ((2, 3, 16), (2, 2, 3, 3))
    for found in (logits, *model(ids, ids > 0)):
        np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.peer
def test_a_step_of_fine_tuning_equals_pytorchs(tmp_path):
    import torch
    import transformers

    settings = dataclasses.asdict(CONFIG) | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    torch.manual_seed(0)
    changes = {"num_hidden_layers": 2, "num_labels": 3, "initializer_range": 0.3}
    config = transformers.BertConfig(**settings | changes)
    theirs = transformers.BertForSequenceClassification(config)
    theirs.save_pretrained(tmp_path / "before")
    ids, labels = np.array([[1, 5, 7], [1, 4, 0]]), np.array([2, 0])
    theirs(torch.tensor(ids), torch.tensor(ids > 0), labels=torch.tensor(labels)).loss.backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    theirs.save_pretrained(tmp_path / "after")

    load = bw.models.BertForSequenceClassification.from_pretrained
    ours = load(tmp_path / "before")
    ours.compile(bw.optimizers.SGD(0.1), CROSS_ENTROPY)
    ours.fit({"input_ids": ids, "attention_mask": ids > 0}, labels, verbose=0)
    for found, expected in zip(ours.get_weights(), load(tmp_path / "after").get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_checkpoint_keeps_its_head_or_gets_a_new_one(tmp_path):
    load = bw.models.BertForSequenceClassification.from_pretrained
    model, ids = bw.models.BertForSequenceClassification(CONFIG, 3), np.array([[1, 5, 7]])
    tensors = {
        name: weight.numpy().T.copy() if "kernel" in weight.name else weight.numpy()
        for name, weight in model._named_weights().items()
    }
    (tmp_path / "config.json").write_text(json.dumps(dataclasses.asdict(CONFIG)))
    save_file(tensors, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(load(tmp_path)(ids)[0], model(ids)[0])
    with pytest.raises(ValueError, match="3 labels, not 2"):
        load(tmp_path, num_labels=2)

    save_file({k: v for k, v in tensors.items() if "classifier" not in k}, tmp_path / "model.safetensors")
    with pytest.warns(UserWarning, match="the head is random"):
        fresh = load(tmp_path, num_labels=5, hidden_dropout_prob=0.5)
    assert fresh(ids)[0].shape == (1, 5) and fresh(ids)[0].all()
    np.testing.assert_array_equal(fresh.bert(ids)[1], model.bert(ids)[1])
    assert (fresh(ids, training=True)[0] != fresh(ids)[0]).all()
