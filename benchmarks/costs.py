"""Measure how costs grow: tracing, writes, appends, gradients, memory and the import.

Each measurement runs in a process of its own. Name some to run only those.
"""

import compileall
import importlib.util
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import numpy as np
import workloads
from memory import peak_bytes, resident_bytes
from report import duration

import branchwise as bw
from branchwise.data.examples import serialize_example


def best_time(action, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def warm_time(f, *args):
    deadline = time.perf_counter() + 1.5
    while time.perf_counter() < deadline:
        f(*args)
    return best_time(lambda: f(*args), 20)


def first_trace_time(source, *args):
    """Time the trace of a function that was never converted before."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "generated.py")
            path.write_text("import numpy as np\n" + source)
            spec = importlib.util.spec_from_file_location("generated", path)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            times.append(best_time(lambda: bw.function(module.f).trace(*args), 1))
    return min(times)


def tracing():
    x, step = np.ones(4), "x = np.sin(x) * 1.5 + x\n"
    for ops in (1_000, 10_000):
        written = "def f(x):\n" + f"    {step}" * (ops // 3) + "    return x\n"
        label = f"Tracing {ops:,} ops that are written out, conversion included, per op"
        yield label, duration(first_trace_time(written, x) / ops)


def nesting():
    for header in ("if x[0] < 9:", "while x[0] < 9:"):
        times = []
        for depth in (5, 10):
            levels = (f"{'    ' * k}{header}\n{'    ' * (k + 1)}x = x * 2\n" for k in range(1, depth + 1))
            times.append(
                duration(first_trace_time(f"def f(x):\n{''.join(levels)}    return x\n", np.ones(4)))
            )
        yield f"Tracing 5 and 10 nested `{header.split()[0]}`s", ", ".join(times)


def writes():
    @bw.function
    def fill(table, steps):
        own = table.copy()
        for i in range(steps):
            own[i] = own[i - 1] + 1
        return own[0]

    table = np.zeros((12_500, 1_000))
    extra = warm_time(fill, table, np.int64(10_000)) - warm_time(fill, table, np.int64(0))
    yield "Writing one row of a 100 MB array in a loop, per step", duration(extra / 10_000)


def appends():
    @bw.function
    def collect(x, steps):
        items = []
        for _ in range(steps):
            x = x + 1
            items.append(x)
        return np.stack(items)

    times = (warm_time(collect, np.ones(4), np.int64(steps)) for steps in (10_000, 100_000))
    yield "10,000 and 100,000 appends, then `np.stack`", ", ".join(map(duration, times))


def gradients():
    def loss(xs, w, u):
        return rnn(xs, w, u).sum()

    rnn, args = workloads.rnn(1)
    gradient = bw.function(bw.grad(loss, argnums=(1, 2)))
    ratio = warm_time(gradient, *args) / warm_time(bw.function(loss), *args)
    yield "The gradient of `rnn` in its weights ÷ its forward pass", f"{ratio:.1f}"


def tapes():
    def decay(x, steps):
        for _ in range(steps):
            x = np.sin(x)
        return x.sum()

    gradient, x, sizes = bw.function(bw.grad(decay)), np.ones(100), []
    gradient(x, np.int64(1))
    before = peak_bytes()
    for steps in (20_000, 200_000):
        gradient(x, np.int64(steps))
        sizes.append(f"{(peak_bytes() - before) / 1e6:.0f} MB")
    yield "The tape of 20,000 and of 200,000 trips, of 800 bytes each", ", ".join(sizes)


def calls():
    f, args = workloads.call(1)
    g = bw.function(f)
    warm_time(g, *args)
    before = resident_bytes()
    for _ in range(1_000_000):
        g(*args)
    yield "Growth of memory over a million calls", f"{(resident_bytes() - before) / 1e3:.0f} kB"


def records():
    rows = np.random.default_rng(0).integers(30_000, size=(1_000, 14))
    examples = [serialize_example({"input_ids": ids, "label": ids[0] % 2}) for ids in rows]
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "records")
        count = bw.data.write_tfrecord(path, examples * 200)
        dataset = bw.data.TFRecordDataset(path)
        yield f"Counting {count:,} records", duration(best_time(dataset.cardinality, 1))
        batches = dataset.map(bw.data.parse_example).shuffle(1_000).batch(32).prefetch(2)
        tenth, start = len(batches) // 10, time.perf_counter()
        sizes = [resident_bytes() for number, _ in enumerate(batches, 1) if number % tenth == 0]
        yield "Parsing, shuffling and batching them, each", duration((time.perf_counter() - start) / count)
        growth = max(sizes) - sizes[0]
        yield "Growth of memory after the first tenth of them", f"{growth / 1e3:.0f} kB"
        assert growth < 2e6, "reading records must take constant memory"


def idling():
    f, args = workloads.gelu(1)
    warm_time(bw.function(f), *args)
    time.sleep(0.1)
    before = time.process_time()
    time.sleep(1)
    yield "CPU time in one idle second after threaded work", duration(time.process_time() - before)


def importing():
    compileall.compile_dir(pathlib.Path(bw.__file__).parent, quiet=1)  # As `pip install` does.
    steps = {
        "`import branchwise`, after NumPy": "import branchwise",
        "With the first call of a small function": "branchwise.function(f)(x)",
    }
    script = "import time, numpy\ndef f(x):\n    return x * 2 if x.sum() > 0 else x - 1\n"
    script += "x, start = numpy.ones(8), time.perf_counter()\n"
    script += "".join(f"{step}\nprint(time.perf_counter() - start)\n" for step in steps.values())
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "first.py")
        path.write_text(script)
        runs = [subprocess.check_output([sys.executable, path]).split() for _ in range(7)]
    for position, what in enumerate(steps):
        yield what, duration(min(float(run[position]) for run in runs))


def bert():
    model = bw.models.BertModel.from_pretrained(workloads.CHECKPOINT)
    f, args = bw.function(model), workloads.pretrained(1)[1]
    yield "Tracing and compiling BERT-base", duration(best_time(lambda: f.trace(*args), 1))
    warm_time(f, *args)
    weights = sum(w.dtype.itemsize * np.prod(w.shape) for w in model.weights)
    yield "The process's peak memory ÷ BERT-base's weights", f"{peak_bytes() / weights:.2f}"


ALL = {
    f.__name__: f
    for f in (tracing, nesting, writes, appends, gradients, tapes, calls, records, idling, importing, bert)
}

if __name__ == "__main__":
    os.environ["BRANCHWISE_CACHE"] = "0"
    if sys.argv[1:2] == ["--child"]:
        for what, figure in ALL[sys.argv[2]]():
            print(f"| {what} | {figure} |")
    else:
        print("| What | Measured |\n| --- | ---: |", flush=True)
        for name in sys.argv[1:] or ALL:
            subprocess.run([sys.executable, __file__, "--child", name])
