"""Locks exclude, and what other threads change is seen where Python would see it."""

import dataclasses
import itertools
import queue
import threading
import time
import types

import numpy as np
import pytest

import branchwise as bw

X = np.arange(3.0)
PATIENCE = 60  # Seconds.


def in_threads(*actions):
    """Start each action in a thread. The returned function waits for them, and gives their outcomes."""
    outcomes = [None] * len(actions)

    def run(position):
        try:
            outcomes[position] = actions[position]()
        except Exception as error:
            outcomes[position] = error

    threads = [threading.Thread(target=run, args=(at,), daemon=True) for at in range(len(actions))]
    for thread in threads:
        thread.start()

    def finish():
        for thread in threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()
        return outcomes

    return finish


@dataclasses.dataclass
class Tally:
    lock: object
    count: int = 0
    total: float = 0
    vector: object = None

    @bw.function
    def add(self, x):
        with self.lock:
            count = self.count
            y = np.sort(np.tile(x, 2000))[-3:]  # Long enough for the others to run.
            self.count = count + 1
            self.total += y[0]
            self.vector = y if self.vector is None else self.vector + y


@pytest.mark.parametrize("lock", [threading.Lock, threading.RLock, threading.Semaphore, threading.Condition])
def test_no_update_of_an_attribute_is_lost(lock):
    tally = Tally(lock())
    assert in_threads(*[lambda: {tally.add(X) for _ in range(50)}] * 4)() == [{None}] * 4
    assert (tally.count, tally.total, tally.vector.tolist()) == (200, 400, [400] * 3)


def test_no_update_of_a_container_or_a_variable_is_lost():
    lock, stats, cell, passed, calls = threading.Lock(), {"n": 0, "name": "a"}, [0], {"n": 0}, 0

    @bw.function
    def add(x, passed):
        nonlocal calls
        lock.acquire()
        try:
            step = int(np.sort(np.tile(x, 2000))[-1]) - 1
            stats["n"] += step
            cell[0] += step
            passed["n"] += step
            calls += step
        finally:
            lock.release()

    assert in_threads(*[lambda: {add(X, passed) for _ in range(50)}] * 4)() == [{None}] * 4
    assert (stats["n"], cell[0], passed["n"], calls) == (200,) * 4


def test_what_was_published_under_a_lock_is_read_after_it():
    shared, lock = types.SimpleNamespace(weights=np.ones(3), scale=1.0), threading.Lock()
    entered = threading.Event()

    @bw.function
    def predict(x):
        entered.set()
        with lock:
            return x @ shared.weights * shared.scale

    assert predict(X) == 3
    entered.clear()
    with lock:
        finish = in_threads(lambda: predict(X))
        assert entered.wait(PATIENCE)
        shared.weights, shared.scale = np.full(3, 2.0), 10.0
    assert finish() == [60]


@pytest.mark.parametrize("fail", [lambda x: x[x.astype(int) + 5], lambda x: 1 // int(x[0])])
def test_an_error_releases_the_lock(fail):
    lock = threading.Lock()

    @bw.function
    def f(x):
        with lock:
            return fail(x)

    with pytest.raises((IndexError, ZeroDivisionError)):
        f(X)
    assert not lock.locked()


def by_attribute(state, x):
    while state.running:
        state.passes[0] = 1
        x = np.cos(x)


def by_flag_or_count(state, x):
    count = 0
    while count < 10**15 and state.running:
        state.passes[0] = 1
        count += 1


def by_break(state, x):
    while True:
        state.passes[0] = 1
        if state.level > 0:
            break


def by_break_from_a_count(state, x):
    for _ in itertools.count():
        state.passes[0] = 1
        if state.level > 0:
            break


def by_break_from_a_range(state, x):
    for _ in range(10**15):
        state.passes[0] = 1
        if not state.running:
            break


def by_return_beside_another_exit(state, x):
    count = 0
    while count < 10**15:
        state.passes[0] = 1
        count += 1
        if x[0] > 1e9 or state.table["stop"]:
            return


def by_sentinel(state, x):
    for _ in iter(lambda: state.level, 1):
        state.passes[0] = 1


def by_dict(state, x):
    while not state.table["stop"]:
        state.passes[0] = 1


def by_list(state, x):
    while not state.items[0]:
        state.passes[0] = 1


def by_array(state, x):
    state.passes[0] = 1
    while not state.array[0]:
        x = np.cos(x)


def by_event(state, x):
    while not state.event.is_set():
        state.passes[0] = 1


def by_polling(state, x):
    while state.level == 0:
        state.passes[0] = 1
        time.sleep(0.001)


def by_string(state, x):
    while state.command != "stop":
        state.passes[0] = 1


@pytest.mark.parametrize(
    "loop",
    [
        by_attribute,
        by_flag_or_count,
        by_break,
        by_break_from_a_count,
        by_break_from_a_range,
        by_return_beside_another_exit,
        by_sentinel,
        by_dict,
        by_list,
        by_array,
        by_event,
        by_polling,
        by_string,
    ],
)
def test_another_thread_ends_the_loop(loop):
    state = types.SimpleNamespace(running=True, level=0, table={"stop": False}, items=[False], command="go")
    state.array, state.passes, state.event = np.zeros(1, bool), np.zeros(1), threading.Event()
    finish = in_threads(lambda: bw.function(loop)(state, X))
    deadline = time.monotonic() + PATIENCE
    while not state.passes[0]:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    state.running, state.level, state.command = False, 1, "stop"
    state.table["stop"] = state.items[0] = state.array[0] = True
    state.event.set()
    (outcome,) = finish()
    if loop is by_string:
        assert isinstance(outcome, bw.TraceError) and "`state.command`" in str(outcome)
    else:
        assert outcome is None


def test_a_setting_that_cannot_end_a_loop_alone_costs_no_host_call():
    state = types.SimpleNamespace(stops_early=False, is_verbose=False)

    @bw.function
    def f(x):
        for _ in range(1000):
            x = np.cos(x)
            if state.is_verbose:
                x = x + 1
            if state.stops_early and x[0] > 0:
                break
        return x

    assert "callback" not in f.trace(X).ops()


@pytest.mark.parametrize("is_set_on_class", [False, True])
def test_a_flag_may_start_as_the_classs_default(is_set_on_class):
    started = threading.Event()

    class Worker:
        running = True

        @bw.function
        def work(self, x):
            started.set()
            while self.running:
                x = np.cos(x)

    worker = Worker()
    finish = in_threads(lambda: worker.work(X))
    assert started.wait(PATIENCE)
    (Worker if is_set_on_class else worker).running = False
    assert finish() == [None]


def test_a_loop_that_ends_by_itself_makes_no_host_call():
    settings = types.SimpleNamespace(limit=100, tolerance=1e-3, verbose=False)

    @bw.function(host_calls=False)
    def f(x):
        count = 0
        while count < settings.limit and x.max() > settings.tolerance:
            x, count = x / 2, count + 1
            if settings.verbose:
                print(x)
        return count

    assert f(X) == 11


def test_a_worker_serves_a_queue():
    inbox, outbox = queue.Queue(), queue.Queue()

    @bw.function
    def serve(x):
        while (item := inbox.get()) is not None:
            outbox.put(x.sum() * float(item))

    finish = in_threads(lambda: serve(X))
    for item in (1, 2, None):
        inbox.put(item)
    assert (finish(), list(outbox.queue)) == ([None], [3, 6])
