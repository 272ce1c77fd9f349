"""How a run shares a generator: with Python, with other threads, and with its own next call."""

import _thread
import math
import random
import threading

import numpy as np
import pytest
from test_streams import GENERATORS, state_of

import branchwise as bw
from branchwise.base import listing

KINDS = pytest.mark.parametrize("kind", GENERATORS)


def normal(g):
    return g.gauss(0, 1) if isinstance(g, random.Random) else g.standard_normal()


def assert_same_run(function, kind, *args, traced=None):
    traced = traced or bw.function(function)
    real, lent = GENERATORS[kind](1), GENERATORS[kind](1)
    for _ in range(2):
        np.testing.assert_equal(traced(lent, *args), function(real, *args))
        np.testing.assert_equal(state_of(lent), state_of(real))


def test_native_code_draws_the_same_stream_and_fails_at_the_same_draw():
    def walk(new, legacy, python, path):
        for i in range(len(path)):
            step = new.integers(-2, 3) + new.random(dtype=np.float32) + new.integers(2, dtype=bool)
            path[i] = step + legacy.randn() + python.gauss(0, 1) + python.randrange(40 - i)

    graph = bw.function(walk, host_calls=False).trace(
        *(make(0) for make in GENERATORS.values()), np.zeros(50)
    )
    if not graph.compile():
        pytest.skip("there is no compiler")
    runs = [([make(1) for make in GENERATORS.values()], np.zeros(50)) for _ in range(2)]
    for function, (generators, path) in zip((walk, graph), runs, strict=True):
        with pytest.raises(ValueError, match="empty range"):
            function(*generators, path)
    np.testing.assert_equal(*(([*map(state_of, generators)], path) for generators, path in runs))


def test_the_modules_functions_follow_reseeding_and_a_new_bit_generator():
    def draws(n):
        return np.random.randn(), np.random.randint(n), random.gauss(0, 1), random.randint(0, int(n))

    traced, bits, state = bw.function(draws), np.random.get_bit_generator(), random.getstate()
    try:
        for make in (np.random.MT19937, np.random.PCG64):
            seen = []
            for function in (draws, traced):
                np.random.set_bit_generator(make(4))
                random.seed(4)
                seen.append([function(np.int64(9)), np.random.randn(), random.gauss(0, 1)])
            assert seen[0] == seen[1]
    finally:
        np.random.set_bit_generator(bits)
        random.setstate(state)
    assert traced.trace_count == 1


@KINDS
def test_another_generator_needs_no_other_trace(kind):
    traced = bw.function(normal, host_calls=False)
    for seed in range(3):
        assert traced(GENERATORS[kind](seed)) == normal(GENERATORS[kind](seed))
    assert traced.trace_count == 1


@KINDS
def test_one_generator_under_two_names(kind):
    outer = GENERATORS[kind](2)

    def both(g):
        return [normal(each) for each in (g, outer, outer, g, outer)]

    drawn, outer_state = bw.function(both)(outer), state_of(outer)
    outer = GENERATORS[kind](2)
    assert drawn == both(outer)
    np.testing.assert_equal(outer_state, state_of(outer))


def test_more_generators_than_a_run_holds_at_once():
    def rounds(generators):
        return [[normal(g) for g in generators] for _ in range(2)]

    def make():
        bits = np.random.PCG64(0)
        sharing = [np.random.Generator(bits), np.random.RandomState(bits)]
        return sharing + [make(seed) for seed in range(6) for make in GENERATORS.values()]

    assert bw.function(rounds)(make()) == rounds(make())


@KINDS
def test_a_callback_may_draw(kind):
    def mixed(g, n):
        total = 0.0
        for _ in range(n):
            total = total * 2 + normal(g)
            total = total * 2 + float(bw.callback(normal, bw.TensorSpec((), "float64"), g))
        return total

    assert_same_run(mixed, kind, np.int64(3))


@KINDS
def test_a_generator_that_the_function_makes(kind):
    def trials(g, seed):
        totals = np.zeros(3)
        for trial in range(3):
            own = GENERATORS[kind](int(seed) + trial)
            for _ in range(seed):
                totals[trial] += normal(own) * g.random()
        return totals

    assert_same_run(trials, kind, np.int64(5))
    assert bw.function(trials).trace(GENERATORS[kind](0), np.int64(5)).ops()["draw"]


def test_each_level_of_a_recursion_keeps_the_generator_that_it_made():
    def levels(g, n):
        own = np.random.default_rng(n)
        return g.random() if n == 0 else own.random() * levels(g, n - 1) + own.random()

    assert_same_run(levels, "new", np.int64(4))


def test_an_except_catches_a_draws_error():
    def careful(g, scales):
        drawn = []
        for scale in scales:
            try:
                drawn.append(g.normal(0, scale, int(scale) - 1).sum())
            except ValueError:
                drawn.append(np.float64(0))
        return np.array(drawn)

    assert_same_run(careful, "new", np.array([3.0, -1.0, 0.5, 2.0]))


def test_an_op_that_fails_before_a_draw_leaves_the_generator_alone():
    def late(g, x, y):
        total = (x + y) * 2
        return np.exp(total * g.random())

    g, specs = np.random.default_rng(0), [bw.TensorSpec((None,), "float64")] * 2
    with pytest.raises(ValueError, match="broadcast"):
        bw.function(late).trace(g, *specs)(g, np.ones(2), np.ones(3))
    assert state_of(g) == state_of(np.random.default_rng(0))


def test_a_list_that_draws_filter_has_its_true_length():
    assert_same_run(lambda g, x: [each for each in (x, x, x, x) if g.random() < 0.5], "new", np.ones(2))


def test_a_loop_that_draws_still_hoists_its_reads():
    def noisy(g, x, n):
        total = 0.0
        for _ in range(n):
            total += np.exp(x).sum() * g.random()
        return total

    graph = bw.function(noisy).trace(np.random.default_rng(0), np.ones(5), np.int64(3))
    (loop,) = (node for node in listing.of(graph._traced.program).walk() if node.op == "while")
    assert {"draw", "exp"} & {node.op for node in loop.regions[0].walk()} == {"draw"}


def test_a_subclass_keeps_its_own_methods():
    class Halved(random.Random):
        def random(self):
            return super().random() / 2

    class Shifted(np.random.Generator):
        def normal(self):
            return super().normal() + 10

    def draws(a, b):
        return a.uniform(0, 1), a.randrange(9), b.normal(), b.random()

    assert bw.function(draws)(Halved(1), Shifted(np.random.SFC64(1))) == draws(
        Halved(1), Shifted(np.random.SFC64(1))
    )


def test_a_subclasss_own_choice_is_refused():
    class Greedy(random.Random):
        def choice(self, items):
            return max(items)

    with pytest.raises(bw.TraceError, match="own version of `choice`"):
        bw.function(lambda g: g.choice([3, 1]))(Greedy())


def test_a_subclass_may_count_its_draws():
    class Counting(random.Random):
        def __init__(self, seed):
            super().__init__(seed)
            self.calls = 0

        def random(self):
            self.calls += 1
            return super().random()

    def counted(g):
        before = g.calls
        g.calls = before + 10
        return g.gauss(0, 1), g.calls - before

    traced, real, lent = bw.function(counted), Counting(1), Counting(1)
    assert [traced(lent) for _ in range(3)] == [counted(real) for _ in range(3)]
    assert lent.calls == real.calls


def test_a_bit_generator_is_the_real_one():
    def rewinds(g, n):
        state = g.bit_generator.state
        first = g.random()
        g.bit_generator.state = state
        g.bit_generator.advance(int(n))
        bits = np.random.PCG64(n)
        bits.advance(2)
        return first, np.random.Generator(g.bit_generator).random(), np.random.Generator(bits).random()

    assert_same_run(rewinds, "new", np.int64(3))


def test_a_replaced_method_of_an_argument_is_refused():
    traced, g = bw.function(normal), random.Random(0)
    g.label = "harmless"
    assert traced(g) == normal(random.Random(0))
    g.random = lambda: 0.5
    with pytest.raises(bw.TraceError, match=r"test_random_generators.py:\d+: a method of this"):
        traced(g)


@KINDS
def test_threads_that_share_generators_split_their_streams(kind):
    def fill(first, second, out):
        for i in range(len(out)):
            out[i, 0], out[i, 1] = first.random(), second.random()

    a, b, outs = GENERATORS[kind](1), GENERATORS[kind](2), np.zeros((3, 20_000, 2))
    traced = bw.function(fill)
    traced.trace(a, b, outs[0])
    jobs = [(traced, (a, b, outs[0])), (traced, (b, a, outs[1, :, ::-1])), (fill, (a, b, outs[2]))]
    threads = [threading.Thread(target=job, args=args, daemon=True) for job, args in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    for column, seed in enumerate((1, 2)):
        real = GENERATORS[kind](seed)
        assert sorted(outs[..., column].flat) == sorted(real.random() for _ in range(60_000))


@KINDS
def test_another_thread_draws_during_an_endless_run_and_ctrl_c_stops_it(kind, ctrl_c_works):
    def endless(g, has_started):
        while g.random() < 2:
            has_started[0] = True

    def interrupt():
        while not has_started[0]:
            pass
        g.random()
        _thread.interrupt_main()

    g, has_started = GENERATORS[kind](0), np.zeros(1, bool)
    traced = bw.function(endless)
    traced.trace(g, has_started)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        traced(g, has_started)
    after = threading.Thread(target=g.random, daemon=True)
    after.start()
    after.join(60)
    assert not after.is_alive()


def test_gradients_see_each_draw_once_and_stop_at_its_parameters():
    def loss(x, g):
        for _ in range(int(x[0])):
            x = x * g.normal(size=2)
        return x.sum()

    expected = np.random.default_rng(0).normal(size=(3, 2)).prod(0)
    np.testing.assert_allclose(bw.grad(loss)(np.array([3.0, 1.0]), np.random.default_rng(0)), expected)
    with pytest.raises(bw.TraceError, match=r"test_random_generators.py:\d+"):
        bw.grad(lambda x, g: g.gamma(x).sum())(np.ones(2), np.random.default_rng(0))


def test_a_graph_that_draws_is_not_saved(tmp_path):
    graph = bw.function(lambda x: x + np.random.normal(0, x)).trace(np.ones(2))
    with pytest.raises(bw.TraceError, match="a draw from a random generator"):
        bw.save(graph, tmp_path / "noise.bw")


def test_a_lognormal_differs_by_rounding_at_most():
    real, lent = random.Random(0), random.Random(0)
    traced = bw.function(lambda g: g.lognormvariate(1, 2), host_calls=False)
    assert math.isclose(traced(lent), real.lognormvariate(1, 2), rel_tol=1e-15)
    assert lent.getstate() == real.getstate()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_choice_of_negative_sizes_draws_before_it_fails(make):
    def pick(generator, rows, columns):
        try:
            generator.choice(5, size=(rows, columns), replace=False)
        except ValueError:
            return -generator.random()
        return generator.random()

    decorated = bw.function(pick)
    for sizes in np.array([(-1, -1), (-2, -2), (-1, 2), (0, -1), (-2, -3), (2, 2)]):
        assert decorated(make(0), *sizes) == pick(make(0), *sizes)
