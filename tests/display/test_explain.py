"""What `explain()` says of loops."""

import heapq
import pathlib
import re
import threading

import numpy as np
import pytest
from tiers import needs_compiler, tier

import branchwise as bw
from branchwise.display import causes, loops

VECTOR, MATRIX = np.linspace(0, 1, 100_000), np.ones((300, 300))
POSITIONS = np.arange(100_000) % 7


def flat(text):
    """Join the lines, and put each line's source in the place of its number."""
    source = pathlib.Path(__file__).read_text().splitlines()
    text = re.sub(
        r"line (\d+)", lambda found: f"<{source[int(found[1]) - 1].strip()}>", " ".join(text.split())
    )
    return re.sub(r"test_explain.py:\d+ ", "", text)


def plan(function, *args):
    """The decisions need no compiler."""
    with tier("1"):
        return flat("\n".join(loops.describe(bw.function(function).trace(*args)._traced)))


@pytest.fixture(autouse=True)
def two_threads():
    before = bw.get_num_threads()
    bw.set_num_threads(2)
    yield
    bw.set_num_threads(before)


def scale(a, out):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            out[i, j] = 2 * a[i, j]


def running_sum(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


def histogram(positions):
    counts = np.zeros(7)
    for k in positions:
        counts[k] += 1
    return counts


def search(x):
    for i in range(len(x)):
        if x[i] > 2:
            break
    return i


def by_twos(x):
    i = 0
    while i < x[0]:
        i += 2
    return i


def draws(x):
    for i in range(len(x)):
        x[i] = np.random.random()


def prints(x):
    for i in range(len(x)):
        print(x[i])


def appends(x):
    kept = []
    for value in x:
        kept.append(value)
    return kept


def tabulates(positions):
    seen = {}
    for k in positions:
        seen[k] = 1
    return seen


def sorts(x):
    for i in range(len(x) - 5):
        x[i] = np.sort(x[i : i + 5])[2]


def smooths(a, steps):
    for _ in range(steps):
        a[1:] = a[:-1] * 0.5


def swaps(x, y, steps):
    for _ in range(steps):
        x[0] = y[0] + 1
        x, y = y, x


def column(a):
    for i in range(len(a)):
        a[i, 1] = a[i, 0]


def gathers(x, positions, out):
    for i in range(len(x)):
        if positions[i] > 0:
            out[i] = x[positions[positions[i]]]


def substitutes(lower, x):
    for i in range(len(x)):
        x[i] -= lower[i, :i] @ x[:i]
        x[:i] *= 0.5


def multiplies(a, b):
    c = np.zeros(a.shape)
    for j in range(len(a)):
        for k in range(len(a)):
            c[0, j] += a[0, k] * b[k, j]
    return c


def unrolls(x):
    for k in range(3):
        x = x * k
    return x


def halvings(x):
    count = 0
    while x > 1:
        x, count = np.sqrt(x), count + 1
    return count


def batches(x, a):
    counts = bw.vmap(halvings)(x)
    return counts, bw.vmap(lambda row: row @ a)(a)


def decays(x):
    while x.sum() > 1:
        x = np.sin(x)
    return x.sum()


STEPS = np.int64(3)
CASES = [
    (
        scale,
        (MATRIX, MATRIX.copy()),
        r"within it\. .*Ready for threads.* Vectorised, \d+ passes at a time\. Shares",
    ),
    (scale, (np.ones((40, 40)), np.ones((40, 40))), "within it. Not threaded: it is too little work"),
    (
        running_sum,
        (VECTOR,),
        "Not vectorised or threaded: `total` is carried.*store the terms.*C compiler may",
    ),
    (histogram, (POSITIONS,), r"<counts\[k\] \+= 1> writes elements of `counts` that another pass may use"),
    (search, (VECTOR,), "Not vectorised or threaded: it may end early"),
    (by_twos, (POSITIONS,), "not known when it starts. Write it as a `for`"),
    (halvings, (np.float64(9),), r"not known when it starts\.$"),
    (draws, (VECTOR,), r"draws of <x\[i\] = np.random.random\(\)> come from one stream"),
    (prints, (VECTOR,), r"<print\(x\[i\]\)> calls Python"),
    (appends, (VECTOR,), "uses a list. Make an array"),
    (tabulates, (POSITIONS,), r"<seen\[k\] = 1> uses a set, a dict"),
    (sorts, (VECTOR,), r"does not take the `sort` of <x\[i\] = np.sort"),
    (smooths, (MATRIX, STEPS), r"it holds whole-array ops, at <a\[1:\] = .* sizes at run time"),
    (swaps, (np.ones(2), np.ones(2), STEPS), "is not always the same array"),
    (column, (MATRIX,), "elements of `a` that are far apart"),
    (
        gathers,
        (VECTOR, POSITIONS, VECTOR.copy()),
        "indexes `(x|positions)` at positions that follow no simple pattern",
    ),
    (
        substitutes,
        (MATRIX, np.ones(300)),
        r"`matmul` is the engine's own.* \*= 0.5 - Vectorised, \d+ elements",
    ),
    (
        multiplies,
        (MATRIX, MATRIX.copy()),
        "for j .* Vectorised, .* for k .* changed places with the loop around it",
    ),
    (unrolls, (VECTOR,), "^Unrolled while tracing"),
    (
        batches,
        (VECTOR, MATRIX),
        r"\(the loop over its items\).*Ready for threads.*row @ a\)\(a\) - Its items run together",
    ),
    (bw.grad(decays), (VECTOR,), "^while x.sum.* a gradient keeps the values"),
]


@pytest.mark.parametrize(("function", "args", "wanted"), CASES)
def test_a_loop_has_its_verdict_and_its_cause(function, args, wanted):
    assert re.search(wanted, plan(function, *args))


def test_every_reason_has_words():
    header = (pathlib.Path(__file__).parents[2] / "csrc/loops/causes.h").read_text()
    for reason in set(re.findall(r"X\((\w+)\)", header)) - {"none", "in_threads", "X"}:
        assert causes.words_for(reason, None, has_tapes=False, has_containers=False).problem


def test_a_function_without_loops_says_nothing_of_them():
    assert plan(lambda x: x + 1, VECTOR) == ""


@needs_compiler
def test_it_tells_what_the_calls_have_done():
    f, out = bw.function(scale), MATRIX.copy()
    with tier("1"):
        graph = f.trace(MATRIX, out)
    assert graph.compile()
    assert "None has used them yet" in flat(f.explain())
    f(MATRIX, out)
    assert "Threaded." in f.explain()
    assert "Some calls" not in f.explain()
    f(MATRIX.T, out)
    assert "not contiguous along its last axis" in flat(f.explain())
    bw.set_num_threads(1)
    assert "`bw.get_num_threads()` is 1" in flat(f.explain())
    assert "Timed on the VM" in str(graph.profile(MATRIX, out))


def test_a_cold_graph_says_how_to_see_its_loops():
    f = bw.function(search)
    assert "another decorated function" in f.explain()
    with tier("1"):
        f.trace(np.ones(77))
    assert "once it is hot" in f.explain()


def test_without_native_code_only_whole_array_ops_are():
    f = bw.function(smooths)
    with tier("0"):
        f(np.ones(300), STEPS)
        f(np.ones(3), STEPS)
    text = flat(f.explain())
    assert text.count("that takes native code") == 2
    assert re.search(r"for which `a` is float64\[300\].* The whole-array ops of <a\[1:\] =", text)


def test_a_small_stack_is_not_overrun():
    traced, lines = bw.function(search).trace(np.ones(78))._traced, []
    before = threading.stack_size(512 << 10)
    try:
        thread = threading.Thread(target=lambda: lines.extend(loops.describe(traced)))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert lines


def test_the_loops_that_the_user_did_not_write_say_so():
    def smallest(x):
        heap = []
        for value in x.tolist():
            heapq.heappush(heap, value)
        return heap[0]

    def widen(x):
        items = [int(value) for value in x]
        items[int(x[0])] = None
        return items[int(x[1])] is None

    assert "heappush(heap, value) (a loop within what it calls)" in plan(smallest, VECTOR)
    assert "(a loop that branchwise adds) - It converts the items" in plan(widen, VECTOR)
