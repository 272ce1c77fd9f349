"""bw.decoding, on a small recurrent language model whose every sequence can be scored directly."""

import collections
import itertools

import numpy as np
import pytest

import branchwise as bw
from branchwise.decoding import beam_search, greedy, sample

VOCABULARY, END, PAD = 4, 1, 0
EMBEDDING, MIXING, OUTPUT = (
    np.random.default_rng(seed).normal(size=shape)
    for seed, shape in enumerate([(VOCABULARY, 6), (6, 6), (6, VOCABULARY)])
)
PROMPTS = np.array([[2, 3], [0, 0], [3, 1], [2, 2]])
ANY_PROMPT = [bw.TensorSpec((None, None), "int64")]
Memory = collections.namedtuple("Memory", "hidden seen")


def rereading(tokens, state):
    hidden = np.zeros((len(tokens), 6))
    for column in tokens.T:
        hidden = np.tanh(hidden @ MIXING + EMBEDDING[column])
    return hidden @ OUTPUT, state


def remembering(tokens, state):
    """The same model, with a state that starts as None and is right only if it follows the beams."""
    hidden, seen = Memory(np.zeros((len(tokens), 6)), 0) if state is None else state["memory"]
    for column in tokens[:, seen:].T:
        hidden = np.tanh(hidden @ MIXING + EMBEDDING[column])
    return hidden @ OUTPUT, {"memory": Memory(hidden, tokens.shape[1]), "unused": None}


def always(logits):
    return lambda tokens, state: (np.zeros((len(tokens), 1)) + logits, state)


def log_probability(prompt, continuation):
    total = 0.0
    for at, token in enumerate(continuation):
        logits = rereading(np.array([[*prompt, *continuation[:at]]]), None)[0][0]
        total += logits[token] - np.log(np.exp(logits).sum())
    return total


def exhaustive(prompt, limit, alpha, must_end):
    others = [token for token in range(VOCABULARY) if token != END]
    endings = [(*body, END) for n in range(limit) for body in itertools.product(others, repeat=n)]
    if not must_end:
        endings += itertools.product(others, repeat=limit)
    scored = [(log_probability(prompt, e) / ((5 + len(e)) / 6) ** alpha, list(e)) for e in endings]
    return sorted(scored, reverse=True)


def padded(tokens, length):
    return [*tokens, *[PAD] * (length - len(tokens))]


@pytest.fixture(params=["plain", "graph"])
def wrap(request):
    return bw.function if request.param == "graph" else lambda f: f


@pytest.mark.parametrize("end", range(VOCABULARY))
def test_greedy_takes_the_likeliest_token_until_the_end(wrap, end):
    got = wrap(greedy)(remembering, PROMPTS, max_new_tokens=6, end_id=end)
    expected = []
    for prompt in PROMPTS.tolist():
        new = []
        while len(new) < 6 and end not in new:
            new.append(max(range(VOCABULARY), key=lambda token: log_probability(prompt, [*new, token])))
        expected.append(prompt + new)
    assert got.tolist() == [padded(row, max(map(len, expected))) for row in expected]


@pytest.mark.parametrize("alpha", [0.0, 0.6, 3.0])
@pytest.mark.parametrize("must_end", [True, False])
def test_a_wide_beam_is_an_exhaustive_search(wrap, alpha, must_end):
    sequences, scores = wrap(beam_search)(
        remembering,
        PROMPTS,
        max_new_tokens=4,
        end_id=END,
        beam_size=130,
        alpha=alpha,
        stop_early=False,
        must_end=must_end,
    )
    for prompt, found, found_scores in zip(PROMPTS.tolist(), sequences, scores, strict=True):
        expected = exhaustive(prompt, 4, alpha, must_end)
        assert found[: len(expected)].tolist() == [padded(prompt + ending, 6) for _, ending in expected]
        np.testing.assert_allclose(found_scores[: len(expected)], [score for score, _ in expected])
        assert (found_scores[len(expected) :] == -np.inf).all()


@pytest.mark.parametrize("alpha", [0.0, 0.6])
def test_stopping_early_keeps_the_best_sequence(alpha):
    options = {"max_new_tokens": 40, "end_id": END, "beam_size": 8, "alpha": alpha}
    early, early_scores = beam_search(remembering, PROMPTS, **options)
    late, late_scores = beam_search(remembering, PROMPTS, stop_early=False, **options)
    assert early.shape[2] < late.shape[2] < 42
    assert [padded(row, late.shape[2]) for row in early[:, 0]] == late[:, 0].tolist()
    np.testing.assert_array_equal(early_scores[:, 0], late_scores[:, 0])


def test_any_of_several_end_ids_ends_a_sequence(wrap):
    endless = greedy(remembering, PROMPTS, max_new_tokens=6).tolist()
    stops = [next((at for at in range(2, 8) if row[at] in (1, 3)), 7) + 1 for row in endless]
    got = wrap(greedy)(remembering, PROMPTS, max_new_tokens=6, end_id=[1, 3])
    assert got.tolist() == [padded(row[:stop], max(stops)) for row, stop in zip(endless, stops, strict=True)]

    step = always(np.log([0.1, 0.4, 0.2, 0.3]))
    options = {"max_new_tokens": 5, "beam_size": 3, "alpha": 0, "stop_early": False}
    _, scores = wrap(beam_search)(step, PROMPTS[:1], end_id=np.array([1, 3]), **options)
    np.testing.assert_allclose(np.exp(scores), [[0.4, 0.3, 0.2 * 0.4]])


def test_one_beam_without_an_end_is_greedy(wrap):
    sequences, _ = wrap(beam_search)(remembering, PROMPTS, max_new_tokens=7, beam_size=1)
    np.testing.assert_array_equal(sequences[:, 0], greedy(rereading, PROMPTS, max_new_tokens=7))


def test_an_item_in_which_nothing_ends_gets_its_unfinished_beams(wrap):
    logits = np.array([[0.0, -np.inf, 1.0], [0.0, 5.0, 1.0]])
    sequences, scores = wrap(beam_search)(
        lambda tokens, state: (state, state), [[0], [0]], logits, max_new_tokens=3, end_id=END, beam_size=2
    )
    assert sequences[:, 0].tolist() == [[0, 2, 2, 2], [0, END, PAD, PAD]]
    likely, unlikely = bw.nn.log_softmax(logits[0])[[2, 0]]
    np.testing.assert_allclose(scores[0], [3 * likely, 2 * likely + unlikely])


def test_a_beam_with_no_way_on_is_dropped(wrap):
    table = np.array([[-np.inf, -np.inf, 5, 0], [0, 0, 0, 0], [-np.inf] * 4, [-np.inf, 0, -np.inf, -np.inf]])
    sequences, scores = wrap(beam_search)(
        lambda tokens, state: (table[tokens[:, -1]], state), [[0]], max_new_tokens=9, end_id=END, beam_size=2
    )
    assert sequences[0, 0].tolist() == [0, 3, END]
    assert scores[0, 0] > scores[0, 1] == -np.inf


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.1, 0.5, 0, 0.15, 0.25]),
        ({"temperature": 0.5}, np.square([0.1, 0.5, 0, 0.15, 0.25])),
        ({"top_k": 2}, [0, 0.5, 0, 0, 0.25]),
        ({"top_k": 99, "top_p": 1.0}, [0.1, 0.5, 0, 0.15, 0.25]),
        ({"top_p": 0.8}, [0, 0.5, 0, 0.15, 0.25]),
        ({"top_p": 0.01}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.8}, [0, 0.5, 0, 0, 0.25]),
    ],
)
def test_samples_have_the_asked_distribution(options, weights):
    step = always(np.array([np.log(0.1), np.log(0.5), -np.inf, np.log(0.15), np.log(0.25)]))
    tokens = sample(step, np.zeros((2000, 1), int), max_new_tokens=10, seed=0, **options)[:, 1:]
    shares = np.bincount(tokens.ravel(), minlength=5) / tokens.size
    np.testing.assert_allclose(shares, np.divide(weights, np.sum(weights)), rtol=0.06)


def test_only_a_seed_makes_samples_repeat(wrap):
    draw, step = wrap(sample), always(np.zeros(50))
    first, second, other = (draw(step, PROMPTS, max_new_tokens=9, seed=np.int64(s)) for s in (1, 1, 2))
    assert first.tolist() == second.tolist() != other.tolist()
    assert draw(step, PROMPTS, max_new_tokens=9).tolist() != draw(step, PROMPTS, max_new_tokens=9).tolist()


@pytest.mark.parametrize("step", [rereading, remembering])
@pytest.mark.parametrize(
    ("decoder", "options"),
    [
        (greedy, {}),
        (sample, {"seed": 3}),
        (sample, {"seed": 3, "temperature": 2.0, "top_k": 3, "top_p": 0.9}),
        (beam_search, {"beam_size": 3}),
    ],
)
def test_one_graph_decodes_every_prompt_as_plain_python_does(step, decoder, options):
    def decode(prompt, limit):
        result = decoder(step, prompt, max_new_tokens=limit, end_id=END, **options)
        return result if decoder is beam_search else (result,)

    traced = bw.function(decode, signature=[*ANY_PROMPT, bw.TensorSpec((), "int64")])
    for batch, length, limit in [(1, 1, 5), (3, 4, 0), (2, 9, 1), (5, 2, 12), (1, 6, 3)]:
        prompt = np.random.default_rng(length).integers(0, VOCABULARY, (batch, length))
        for got, expected in zip(traced(prompt, limit), decode(prompt, limit), strict=True):
            np.testing.assert_allclose(got, expected, strict=True)
    assert traced.trace_count == 1
    assert decoder is sample or "callback" not in traced.trace().ops()


@pytest.mark.parametrize(
    ("decoder", "options", "error", "message"),
    [
        (greedy, {"prompt": [[]]}, ValueError, "the prompt is empty"),
        (beam_search, {"prompt": np.zeros((0, 3), int)}, ValueError, "the prompt is empty"),
        (greedy, {"prompt": [1, 2]}, ValueError, r"\(batch, length\)"),
        (sample, {"prompt": [[1.5]]}, TypeError, "must hold integers"),
        (greedy, {"max_new_tokens": -1}, ValueError, "max_new_tokens must be at least 0, not -1"),
        (greedy, {"max_new_tokens": 2.5}, TypeError, "max_new_tokens must be an integer"),
        (greedy, {"end_id": -1}, ValueError, "end_id must be at least 0"),
        (beam_search, {"beam_size": 0}, ValueError, "beam_size must be at least 1, not 0"),
        (beam_search, {"beam_size": np.int64(-2)}, ValueError, "beam_size must be at least 1, not -2"),
        (beam_search, {"alpha": -0.5}, ValueError, "alpha must be at least 0"),
        (sample, {"temperature": 0}, ValueError, "temperature must be above 0"),
        (sample, {"temperature": np.float64("nan")}, ValueError, "temperature must be above 0"),
        (sample, {"top_k": 0}, ValueError, "top_k must be at least 1"),
        (sample, {"top_p": 1.5}, ValueError, "top_p must be above 0 and at most 1"),
    ],
)
def test_bad_input_is_refused_before_the_first_step(wrap, decoder, options, error, message, capsys):
    def step(tokens, state):
        print("stepped")
        return rereading(tokens, state)

    with pytest.raises(error, match=message):
        wrap(decoder)(step, **({"prompt": PROMPTS, "max_new_tokens": 3} | options))
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("decoder", "step", "error", "message"),
    [
        (greedy, lambda tokens, state: np.zeros((4, 3)), TypeError, "must return a pair"),
        (greedy, lambda tokens, state: (np.zeros((4, 2, 3)), state), ValueError, "the logits that step"),
        (greedy, always(np.zeros(1)), ValueError, "end_id is 1, but step returns only 1 logits"),
        (sample, always(np.full(3, -np.inf)), ValueError, "forbids every token"),
        (beam_search, always(np.array([0, np.nan])), ValueError, "has NaN"),
        (beam_search, lambda t, _: rereading(t, np.zeros(7)), ValueError, "4 sequences, but one has 7"),
        (beam_search, lambda t, _: rereading(t, range(3)), TypeError, "not a range"),
    ],
)
def test_a_faulty_step_is_named(wrap, decoder, step, error, message):
    with pytest.raises(error, match=message):
        wrap(decoder)(step, PROMPTS, max_new_tokens=3, end_id=END)
